"""What a batch keeps beside its results: records, the table and the report."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import io
from ...errors import FusionError
from ...io.storage.atomic import write_text
from ...metrics import table
from ..cases import Case
from ..outputs import OutputGuard, check_plain_file
from ..spreadsheets import Sheet, read_sheet
from .report.page import is_report, report_page
from .rows import COLUMNS, Row, merged, row_of

TABLE_NAME = 'metrics.csv'
REGIONS_NAME = 'regions.csv'
REPORT_NAME = 'report.html'
#: A folder with a JSON file for each case, which says what has been done.
RECORDS_NAME = '.nsst-fusion-batch'


@dataclass(frozen=True)
class BatchFolder:
    """The folder of a batch, and whether files of others may be replaced."""

    path: Path
    overwrite: bool = False

    def prepare(self, guard: OutputGuard, *, regions: bool) -> None:
        """Refuse, before any case is fused, what would fail at the end."""
        records, report = self.path / RECORDS_NAME, self.path / REPORT_NAME
        ours = {TABLE_NAME: records.is_dir(), REPORT_NAME: is_report(report)}
        if regions:
            ours[REGIONS_NAME] = self._has_regions()
        for name in ours:
            guard.claim(self.path / name)
        self.path.mkdir(parents=True, exist_ok=True)
        for name, is_ours in ours.items():
            check_plain_file(
                self.path / name, overwrite=self.overwrite or is_ours
            )
        try:
            self._sheet()
        except FusionError:
            # Ours may hold the user's columns, so it is never given up.
            if ours[TABLE_NAME]:
                raise
            (self.path / TABLE_NAME).unlink()
        records.mkdir(exist_ok=True)

    def record(self, name: str) -> dict[str, Any]:
        return _loaded(self._record_path(name))

    def save_record(self, name: str, record: dict[str, Any]) -> None:
        write_text(self._record_path(name), json.dumps(record))

    def add_rows(self, values: Sequence[dict[str, Any]]) -> None:
        """Add to the table, and report on every case that it then holds."""
        new = list(map(row_of, values))
        text, rows = merged(self._sheet(), self._written(), new)
        for name, row in zip((v['case'] for v in values), new, strict=True):
            self.save_record(name, self.record(name) | {'row': row})
        entries = list(map(self._entry, rows))
        write_text(self.path / REPORT_NAME, report_page(entries))
        # Without the byte-order mark, Excel garbles accents.
        write_text(self.path / TABLE_NAME, '\ufeff' + text)
        regions = [
            {'case': e['case']} | r for e in entries for r in e['measured']
        ]
        if regions:
            write_text(
                self.path / REGIONS_NAME, '\ufeff' + table.to_csv(regions)
            )

    def results(self, cases: Sequence[Case]) -> dict[Path, Case | str]:
        """Return each result's case, by its sources; or else only its name."""
        by_sources = {self.sources_token(case): case for case in cases}
        found: dict[Path, Case | str] = {}
        for row in merged(self._sheet(), self._written(), [])[1]:
            name, output = map(table.as_typed, (row['case'], row['output']))
            if output and (self.path / output).exists():
                token = self.record(name).get('files', '')
                found[self.path / output] = by_sources.get(token, name)
        return found

    def sources_token(self, case: Case) -> str:
        """Identify a case's sources, in whatever order."""
        return digest(sorted(map(digest, self.stamps(case))))

    def stamps(self, case: Case) -> list[tuple[str, str | None]]:
        return [(self.stamp(s.path), s.series) for s in case.sources if s.path]

    def relative(self, path: Path) -> str:
        if path.absolute().drive != self.path.drive:
            return path.as_posix()
        return Path(os.path.relpath(path, self.path)).as_posix()

    def stamp(self, path: Path) -> str:
        """Identify an image's files, in a way that survives moving a study."""
        files = sorted(f for f in io.source_files(path) if f.name[0] != '.')
        found = ((file, file.stat()) for file in files)
        return digest(
            (self.relative(file), status.st_size, status.st_mtime_ns)
            for file, status in found
        )

    def _record_path(self, name: str) -> Path:
        return self.path / RECORDS_NAME / f'{digest([name])}.json'

    def _entry(self, row: Row) -> dict[str, Any]:
        entry = {key: table.as_typed(cell) for key, cell in row.items()}
        # A failed case may have the record of an earlier result.
        record = {} if entry['error'] else self.record(entry['case'])
        kept = 'scores', 'summary', 'measured'
        return entry | {key: record.get(key) or {} for key in kept}

    def _has_regions(self) -> bool:
        files = self.path.glob(f'{RECORDS_NAME}/*.json')
        return any('measured' in _loaded(file) for file in files)

    def _written(self) -> list[Row]:
        records = map(
            _loaded, sorted(self.path.glob(f'{RECORDS_NAME}/*.json'))
        )
        return [record['row'] for record in records if 'row' in record]

    def _sheet(self) -> Sheet:
        path = self.path / TABLE_NAME
        try:
            return read_sheet(path)
        except FileNotFoundError:
            return Sheet([], list(COLUMNS), {})
        except UnicodeError:
            raise FusionError(
                f'{path} is no longer UTF-8 text; save it as "CSV UTF-8".'
            ) from None


def digest(parts: Iterable[Any]) -> str:
    """Return a token, since paths and names may identify a patient."""
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:32]


def _loaded(path: Path) -> dict[str, Any]:
    """Return what a record knows of a case: nothing, if it is damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
