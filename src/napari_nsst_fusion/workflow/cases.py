"""The cases of a batch or a comparison, and reading them from a table."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from itertools import product
from pathlib import Path

from .. import io
from ..errors import FusionError, Keyword
from ..image import SpatialImage
from ..options import OPTIONS
from .spreadsheets import Sheet, heading_key, read_sheet

_NUMBERED_SOURCE = re.compile(r'source(\d*)')
_EXTRAS = ('series', 'transform')
_REGION = heading_key('registration region')
_TRANSFORM_FILES = ('.tfm', '.mat', '.h5')
#: One wrong letter in 'source' or 'output', but not 'score' or 'outcome'.
_LIKENESS = 0.83


@dataclass(frozen=True)
class CaseSource:
    """One scan of a case. `path` is None where its cell is empty."""

    column: str
    path: Path | None
    series: str | None = None
    transform: Path | None = None


@dataclass(frozen=True)
class Case:
    """Sources to fuse. `line` is their table's, from 1; or 0 without one."""

    name: str
    line: int
    sources: tuple[CaseSource, ...]
    output: Path | None = None
    #: Why it cannot be fused, if that is known already.
    fault: str = ''
    #: The cases of a group are compared among themselves.
    group: str = ''
    #: The file that lists it.
    table: Path | None = None
    #: A mask of where its registration is judged.
    registration_region: Path | None = None
    #: What outlines the regions to measure.
    regions: Path | None = None
    #: The named parts of its pattern, or its cells by their column.
    parts: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f'{self.group}/{self.name}' if self.group else self.name

    @property
    def inputs(self) -> list[Path]:
        paths = (path for s in self.sources for path in (s.path, s.transform))
        others = self.registration_region, self.regions, self.table
        return [*filter(None, (*paths, *others))]

    def read(self) -> list[SpatialImage]:
        """Open the sources."""
        return [
            io.read(s.path, series=s.series) for s in self.sources if s.path
        ]


def read_cases(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    encoding: str = 'utf-8-sig',
) -> list[Case]:
    """Read a table with a row per case.

    Parameters
    ----------
    path : path
        A CSV file with the columns 'case' and 'source1', 'source2', ....
        Optional ones are 'output', 'registration region', and for any source,
        say 'source2', 'source2 series' and 'source2 transform'. Others are
        ignored, unless they look like one of these. Paths are relative to this
        file.
    columns : sequence of str, optional
        The columns of the sources, in order, where they have other names.
    encoding : str, optional
        Of the file.
    """
    path = Path(path).expanduser()
    try:
        sheet = read_sheet(path, encoding)
    except (UnicodeError, LookupError):
        raise FusionError(
            f'{path} is not {encoding.removesuffix("-sig")} text; save it as '
            '"CSV UTF-8", or name its encoding, as in ',
            Keyword('encoding', 'cp1252'),
            '.',
        ) from None
    names = _source_columns(path, sheet, columns)
    keys = _column_keys(path, sheet, names)

    file, cases = partial(file_in, table=path), []
    for line, cells in sheet.rows.items():
        if any(cells[len(keys) :]):
            raise FusionError(
                f'Line {line} of {path} has more cells than the header; put '
                'quotes around any cell that holds the separator.'
            )
        row = dict(zip(keys, cells, strict=False))
        sources = tuple(
            CaseSource(
                name,
                file(row.get(name)),
                row.get(f'{name}series') or None,
                file(row.get(f'{name}transform')),
            )
            for name in names
        )
        name, output = row.get('case', ''), file(row.get('output'))
        empty = [source.column for source in sources if not source.path]
        fault = ''
        if lacking := (empty if name else ['case']):
            fault = (
                f'Line {line} has no {lacking[0]}; fill it in, or remove it.'
            )
        case = Case(name, line, sources, output, fault, table=path, parts=row)
        cases.append(replace(case, registration_region=file(row.get(_REGION))))
    if not cases:
        raise FusionError(f'{path} lists no cases; add a row for each.')
    return cases


def file_in(cell: str | None, table: Path) -> Path | None:
    """Return the file that a cell names, relative to its table."""
    if not cell:
        return None
    # Windows' "Copy as path" adds quotes.
    cell = cell.strip('"').replace('\\', '/')
    return table.absolute().parent / os.path.expanduser(cell)


def _source_columns(
    path: Path, sheet: Sheet, chosen: Sequence[str] | None
) -> list[str]:
    keys = list(map(heading_key, sheet.header))
    found = ', '.join(filter(None, sheet.header))
    for name in chosen or ():
        if heading_key(name) not in keys:
            raise FusionError(
                f'{path} has no column "{name}"; choose among {found}.'
            )
    numbered = filter(None, map(_NUMBERED_SOURCE.fullmatch, keys))
    names = [m[0] for m in sorted(numbered, key=lambda m: int(m[1] or 0))]
    if not (chosen or names):
        raise FusionError(
            f'{path} has no source columns, only {found}; name them source1, '
            'source2, ..., or choose them with ',
            Keyword('columns'),
            '.',
        )
    return list(map(heading_key, chosen or names))


def _column_keys(path: Path, sheet: Sheet, sources: list[str]) -> list[str]:
    """Return what each column holds, and refuse any that is in doubt."""
    keys = list(map(heading_key, sheet.header))
    meant = {key: key for key in ('case', 'output', _REGION, *sources)}
    for number, source in enumerate(sources, 1):
        by_place = () if f'source{number}' in keys else (f'source{number}',)
        for name, extra in product((source, *by_place), _EXTRAS):
            meant[name + extra] = meant[extra + name] = source + extra
    # A source that was not chosen may have its own series and transform.
    unchosen = {k + e for k in keys if k and k not in meant for e in _EXTRAS}
    keys = [meant.get(key, key) for key in keys]
    for index, (key, heading) in enumerate(
        zip(keys, sheet.header, strict=True)
    ):
        cell = next(
            (c for r in sheet.rows.values() for c in r[index:][:1] if c), ''
        )
        if key in meant and keys.count(key) > 1:
            raise FusionError(
                f'{path} has {keys.count(key)} columns named "{heading}"; '
                'rename all but one.'
            )
        is_unused = cell and key not in (*meant, *unchosen)
        if is_unused and _looks_meant(key, cell, sources):
            raise FusionError(
                f'The column "{heading}" of {path} would not be used; name it '
                f'as in "{sources[-1]} transform", "{sources[-1]} series" or '
                '"output", or give it a name unlike those.'
            )
    return keys


def _looks_meant(key: str, cell: str, sources: list[str]) -> bool:
    """Judge an unused column by its heading, and the first cell under it."""
    of_source = '|'.join([*map(re.escape, sources), r'source\d+'])
    words = ['source', 'output', 'outputfile', 'outputpath', _REGION, *_EXTRAS]
    if re.match(of_source, key):
        words += [
            'file',
            'path',
            *(n for n in OPTIONS if OPTIONS[n].per_source),
        ]
    rest = re.sub(rf'{of_source}|\d|\W', '', key)
    return (
        'transform' in rest
        or cell.lower().endswith(_TRANSFORM_FILES)
        or bool(get_close_matches(rest, words, cutoff=_LIKENESS))
    )
