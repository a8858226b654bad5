"""Fusing and scoring a list of cases, of which any may fail or be done."""

from __future__ import annotations

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ... import io
from ...errors import Cancelled, FusionError, FusionWarning, Keyword
from ...io.faults import collected_losses, report_losses
from ...io.formats import BMP, JPEG, OME_ZARR, PNG
from ...io.formats.registry import stem_of
from ...lazy.execution import is_lazy
from ...metrics import table
from ...recipe import Recipe
from ..cases import Case
from ..comparison.findings_kept import with_findings
from ..files import fits_in_memory, fuse_to_file, score_file, with_transforms
from ..outputs import OutputGuard, PathName
from ..patterns import with_regions
from ..regions import labels_for, outlines
from ..rule_code import rule_token
from .folder import BatchFolder, digest
from .regions import numbers_of, source_names
from .report.paths import without_folders
from .report.summary import summary_of

FUSED, SKIPPED, FAILED = 'fused', 'skipped', 'failed'
_COLUMNS_OF_ONE_CASE = {
    'transforms': 'source2 transform',
    'registration_region': 'registration region',
}


@dataclass(frozen=True)
class Outcome:
    """What became of a case. `scores` has the table's later columns too."""

    case: Case
    status: str
    scores: dict[str, Any] = field(default_factory=dict)
    cause: Exception | None = None
    #: The result's file, unless the case failed.
    output: Path | None = None
    #: Its warnings, but for what the format of the result could not hold.
    notes: tuple[FusionWarning, ...] = ()

    @property
    def error(self) -> str:
        """Why it failed, in one line; or ''."""
        expected = self.cause is None or isinstance(self.cause, FusionError)
        kind = '' if expected else type(self.cause).__name__
        return ' '.join(f'{kind} {self.cause or ""}'.split())


def run_batch(
    cases: Sequence[Case],
    folder: PathName,
    recipe: Recipe | None = None,
    *,
    suffix: str | None = None,
    source_maps: bool = False,
    regions: PathName | None = None,
    overwrite: bool = False,
    device: str = 'cpu',
    protect: Iterable[PathName] = (),
    on_case: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Fuse and score each case, and write 'metrics.csv' and 'report.html'.

    A case whose result is up to date is skipped, and one that fails does not
    stop the others.

    Parameters
    ----------
    cases : sequence of Case
        As `read_cases` or `find_cases` gives them.
    folder : path
        For the table, the report, and the results of cases that name none.
    recipe : Recipe, optional
        Values that it found from other scans are found afresh for each case.
    suffix : str, optional
        The format of results that are named after their case. By default
        '.nii.gz' for scans, '.png' for pictures, '.ome.zarr' if a source is
        Zarr, and otherwise '.ome.tif'.
    source_maps : bool, optional
        Whether to save each result's source map beside it.
    regions : str, optional
        What to measure and outline in each case: a pattern with the cases'
        named parts, a column of their table, or one file for all. The numbers
        go into 'regions.csv', and those of all regions as one into the table.
    overwrite : bool, optional
        Whether to fuse every case again. Otherwise a case whose result is not
        up to date fails.
    device : {'cpu', 'gpu'}, optional
        Where to fuse.
    protect : iterable of paths, optional
        Files that, like the sources, no output may replace.
    on_case : callable, optional
        Called with each outcome as it comes.
    """
    if suffix is not None:
        suffix = '.' + suffix.removeprefix('.')
    if suffix and suffix.lower() not in io.WRITE_SUFFIXES:
        raise FusionError(
            f'Results cannot be saved as {suffix}; give one of '
            f'{" ".join(io.WRITE_SUFFIXES)}.'
        )
    recipe = (recipe or Recipe()).for_other_sources()
    for name, column in _COLUMNS_OF_ONE_CASE.items():
        if getattr(recipe, name):
            raise FusionError(
                f"The recipe holds one case's {name}; remove that, and give "
                f'each case its own in a column such as "{column}".'
            )
    cases = with_regions(cases, regions) if regions else cases
    guard = OutputGuard([*protect, *(p for c in cases for p in c.inputs)])
    batch = _Batch(
        BatchFolder(Path(folder).expanduser().absolute(), overwrite),
        recipe,
        suffix,
        source_maps,
        device,
        guard,
        Counter(case.name.casefold() for case in cases),
        rule_token(recipe),
        source_names(cases),
    )
    batch.folder.prepare(guard, regions=any(c.regions for c in cases))
    rows, outcomes = [], []
    try:
        for case in cases:
            outcomes.append(batch.attempt(case))
            rows.append(batch.row(outcomes[-1]))
            if on_case is not None:
                on_case(outcomes[-1])
    finally:
        if rows:
            batch.folder.add_rows(rows)
    report_losses(list(dict.fromkeys(batch.losses)))
    return outcomes


def tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter(outcome.status for outcome in outcomes)
    return ', '.join(f'{count} {status}' for status, count in counts.items())


@dataclass(frozen=True)
class _Batch:
    folder: BatchFolder
    recipe: Recipe
    suffix: str | None
    source_maps: bool
    device: str
    guard: OutputGuard
    name_counts: Counter[str]
    rule_code: str | None
    #: What the tables call the source in each column.
    names: dict[str, str]
    losses: list[str] = field(default_factory=list)

    def attempt(self, case: Case) -> Outcome:
        try:
            with _collected_warnings() as notes:
                return self._run(case, notes)
        except Cancelled:
            raise
        except Exception as error:  # noqa: BLE001 - the other cases go on
            # The traceback would keep the case's images in memory.
            error.__context__ = error.__cause__ = None
            cause = error.with_traceback(None)
            scores = {'warnings': ' '.join(self._public(case, notes))}
            return Outcome(case, FAILED, scores, cause, notes=tuple(notes))

    def row(self, outcome: Outcome) -> dict[str, Any]:
        case, output = outcome.case, outcome.output
        return {
            'case': case.name,
            'status': FAILED if outcome.status == FAILED else FUSED,
            'output': self.folder.relative(output) if output else '',
            'error': self._public(case, [outcome.error])[0],
            **outcome.scores,
        }

    def _public(self, case: Case, messages: Iterable[object]) -> list[str]:
        """Word messages for the table and the report, which are passed on."""
        paths = [*case.inputs, case.output or self.folder.path / 'result']
        return [without_folders(str(text), paths) for text in messages]

    def _run(self, case: Case, notes: list[FusionWarning]) -> Outcome:
        self._check(case)
        folder, outputs = self.folder, self._outputs(case)
        output, record = outputs['output'], folder.record(case.name)
        wanted = self._inputs_of(case)
        ours = {
            key: path.exists() and record.get(key) == folder.stamp(path)
            for key, path in outputs.items()
        }
        changed = [key for key in wanted if record.get(key) != wanted[key]]
        is_done = all(ours.values()) and not changed and record.get('summary')
        if is_done and not folder.overwrite:
            told = tuple(map(FusionWarning, record['summary']['notes']))
            return Outcome(case, SKIPPED, record['scores'], None, output, told)
        # Other regions give the same result, which may be made again.
        changed = [key for key in changed if key != 'regions']
        if ours['output'] and changed and not folder.overwrite:
            raise FusionError(
                f'The {" and ".join(changed)} changed since {output.name} was '
                'made; pass ',
                Keyword('overwrite', True),
                ', or write to another folder.',
            )
        images = case.read()
        mask = labels_for(case.regions, images) if case.regions else None
        transforms = [source.transform for source in case.sources]
        recipe = with_transforms(self.recipe, transforms, images)
        if region := case.registration_region:
            recipe = recipe.replace(registration_region=io.read(region))
        output.parent.mkdir(parents=True, exist_ok=True)
        for key, path in outputs.items():
            io.check_writable(path, overwrite=folder.overwrite or ours[key])
        with collected_losses() as losses:
            result = fuse_to_file(
                images,
                recipe,
                output,
                source_map=outputs.get('source_map'),
                overwrite=folder.overwrite or any(ours.values()),
                device=self.device,
            )
        notes += result.notes
        self.losses.extend(losses)
        # Recorded before scoring, so that a run stopped then knows its file.
        record = {'row': record['row']} if 'row' in record else {}
        record |= wanted | {k: folder.stamp(p) for k, p in outputs.items()}
        record['files'] = folder.sources_token(case)
        folder.save_record(case.name, record)
        if is_lazy(result.image.data):
            # Drawing what was streamed would fuse it again.
            stored = io.read(output)
            shown = replace(result, image=stored)
        else:
            # Scores and pictures share the aligned sources.
            fits = fits_in_memory(*result.sources)
            shown = result = result.compute(None if fits else ())
        scored, cells = score_file(images, result, output), dict[str, float]()
        if mask:
            names = [self.names[source.column] for source in case.sources]
            record['measured'], cells = numbers_of(result, mask, names)
            scored = with_findings(scored, shown, mask)
        scores = table.row(scored, **cells)
        summary = summary_of(shown, images, mask and outlines(shown, mask))
        summary['notes'] = self._public(case, notes)
        summary['losses'] = self._public(case, losses)
        scores['warnings'] = ' '.join([*summary['notes'], *summary['losses']])
        scores['used'] = ' '.join(f'{c.used:.2f}' for c in result.coverage)
        record |= {'scores': scores, 'summary': summary}
        folder.save_record(case.name, record)
        return Outcome(case, FUSED, scores, None, output, tuple(notes))

    def _inputs_of(self, case: Case) -> dict[str, Any]:
        """Return all that a result is made from."""
        region = case.registration_region
        regions = case.regions and self.folder.stamp(case.regions)
        return ({'regions': regions} if regions else {}) | {
            'recipe': self.recipe.to_dict(),
            'release': version('napari-nsst-fusion'),
            "rule's code": self.rule_code,
            'sources': digest(self.folder.stamps(case)),
            'transforms': digest(
                s.transform and s.transform.read_bytes().hex()
                for s in case.sources
            ),
            'registration region': region and self.folder.stamp(region),
        }

    def _check(self, case: Case) -> None:
        if case.fault:
            raise FusionError(case.fault)
        if self.name_counts[case.name.casefold()] > 1:
            raise FusionError(
                f'Line {case.line} shares its case name with another line; '
                'give each its own.'
                if case.line
                else 'Another case gets the same name; list the cases in a '
                'CSV file, with a name for each.'
            )
        if case.output is None and set(case.name) & set('/\\'):
            raise FusionError(
                f'Line {case.line} has a slash in its case name, which names '
                'the result; remove it, or add an output column.'
            )

    def _outputs(self, case: Case) -> dict[str, Path]:
        output = case.output or self.folder.path / (
            case.name + (self.suffix or _suffix_for(case))
        )
        outputs = {'output': output}
        if self.source_maps:
            stem, kind = stem_of(output), io.format_of(output)
            ending = output.name.removeprefix(stem)
            ending = '.png' if kind and kind.is_lossy else ending
            outputs['source_map'] = output.with_name(f'{stem}-sources{ending}')
        for path in outputs.values():
            self.guard.claim(path)
        return outputs


def _suffix_for(case: Case) -> str:
    """Return the ending of a format that suits a case's sources."""
    paths = [source.path for source in case.sources if source.path]
    kinds = list(map(io.format_of, paths))
    if any(kind and kind.space == 'RAS' for kind in kinds):
        return '.nii.gz'
    if all(kind in (PNG, JPEG, BMP) for kind in kinds):
        return '.png'
    # A scan may have been saved in a microscope's format.
    headers = io.read(paths[0], series=case.sources[0].series).metadata
    if headers.get('space') == 'RAS':
        return '.nii.gz'
    return '.ome.zarr' if OME_ZARR in kinds else '.ome.tif'


@contextmanager
def _collected_warnings() -> Iterator[list[FusionWarning]]:
    """Gather what the readers warn of in this thread, each thing once."""
    notes: list[FusionWarning] = []
    thread, show = threading.current_thread(), warnings.showwarning

    def collect(message: Warning | str, *where: Any, **more: Any) -> None:
        is_ours = threading.current_thread() is thread
        if not (is_ours and isinstance(message, FusionWarning)):
            show(message, *where, **more)
        elif str(message) not in map(str, notes):
            notes.append(message)

    with warnings.catch_warnings(action='always', category=FusionWarning):
        warnings.showwarning = collect
        yield notes
