"""Finding the series under a path, and choosing among them."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ....errors import FusionError, FusionWarning
from ....image import SpatialImage
from ....lazy.execution import report
from .grouping import split_into_stacks
from .headers import BadFile, Slice, read_slices
from .patients import digest
from .recognising import dicom_files
from .volumes import to_image

_LISTED_SERIES = 40


class SkippedSeriesWarning(FusionWarning):
    """One series of several could not be opened."""


@dataclass(frozen=True)
class _Choice:
    """An image that a path holds."""

    #: The series number, with '.1', '.2' and so on where several share it.
    key: str
    stack: list[Slice]
    fault: FusionError | None

    @property
    def modality(self) -> str:
        return self.stack[0].series.metadata.get('modality', 'DICOM')

    @property
    def name(self) -> str:
        description = self.stack[0].series.description
        return f'{self.modality} {self.key} {description}'.strip()

    def matches(self, wanted: str) -> bool:
        series = self.stack[0].series
        names = [self.key, self.name, self.modality, series.description]
        names += [series.number, series.uid]
        wanted = wanted.casefold()
        typed = wanted.removeprefix(f'{self.modality} {self.key} '.casefold())
        return (
            wanted in [name.casefold() for name in names]
            or digest(typed) == series.description_digest
        )

    def image(self, path: Path) -> SpatialImage:
        if self.fault:
            raise self.fault
        return to_image(self.stack, self.name, f'Series {self.key} in {path}')


def read(
    path: str | PathLike[str], series: int | str | None = None
) -> SpatialImage:
    """Read one series, chosen by number, modality, description or UID."""
    path = Path(path)
    choices, orphans = _survey(path)
    found = [c for c in choices if series is None or c.matches(str(series))]
    unreadable = len(orphans) * (series is None)
    # A reformatted series often includes one scout image, which is left out.
    volumes = [choice for choice in found if len(choice.stack) > 1]
    if len(volumes) == len({c.stack[0].series.uid for c in found}) == 1:
        found = volumes
    if len(found) == 1 and not unreadable:
        return found[0].image(path)

    listed = [
        f'{c.key} ({c.modality} {c.stack[0].series.description}'.strip()
        + f', {len(c.stack)} slice{"s" * (len(c.stack) > 1)})'
        for c in found or choices
    ]
    if len(listed) > _LISTED_SERIES:
        listed[_LISTED_SERIES:] = ['and more']
    cause = f'holds {len(found) + unreadable or "no"} series'
    also = f' Not listed: {orphans[0]}' if orphans else ''
    matching = '' if series is None else f' matching {series!r}'
    raise FusionError(
        f'{path} {cause}{matching}; choose one with series= (--series on the '
        f'command line): {", ".join(listed)}.{also}'
    )


def read_all(path: str | PathLike[str]) -> list[SpatialImage]:
    """Read every series; one that is damaged is skipped with a warning."""
    path = Path(path)
    choices, faults = _survey(path)
    images = []
    for choice in choices:
        try:
            images.append(choice.image(path))
        except FusionError as error:
            faults.append(error)
    if not images:
        raise faults[0]
    for fault in dict.fromkeys(map(str, faults)):
        warnings.warn(f'Skipped: {fault}', SkippedSeriesWarning, stacklevel=2)
    return images


def _survey(path: Path) -> tuple[list[_Choice], list[FusionError]]:
    """Return the images under a path, and errors of files outside them."""
    files = dicom_files(path)
    slices: list[Slice] = []
    # By series, or by folder where a file is too short to name its series.
    faults: dict[str | Path, FusionError] = {}
    for done, file in enumerate(files):
        report('Reading DICOM headers', done / len(files))
        try:
            slices += read_slices(file)
        except BadFile as error:
            culprit = error.series_uid or file.resolve().parent
            faults.setdefault(culprit, FusionError(*error.args))
    if not slices:
        raise next(iter(faults.values()), None) or FusionError(
            f'{path} holds no DICOM images; give a folder or file that does.'
        )

    stacks = split_into_stacks(slices)
    stacks.sort(key=lambda stack: int(stack[0].series.number))
    totals = Counter(stack[0].series.number for stack in stacks)
    counted: Counter[str] = Counter()
    choices = []
    for stack in stacks:
        series = stack[0].series
        counted[series.number] += 1
        suffix = f'.{counted[series.number]}' * (totals[series.number] > 1)
        folder = stack[0].file.source.path.parent
        fault = faults.get(series.uid) or faults.get(folder)
        choices.append(_Choice(series.number + suffix, stack, fault))
    claimed = [choice.fault for choice in choices]
    return choices, [f for f in faults.values() if f not in claimed]
