"""Finding the series under a path, and choosing among them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from ....errors import FusionError, FusionWarning
from ....geometry.placement import check_frame
from ....image import SpatialImage
from ....lazy.execution import report
from ...faults import reading
from .contours import contour_image
from .grouping import split_into_stacks
from .headers import BadFile, Drawing, Slice, header_of, read_slices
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
    choices, drawings, orphans = _survey(path)
    found = [c for c in choices if series is None or c.matches(str(series))]
    key = str(series).upper()
    wanted = [d for d in drawings if series is None or key in d[1:]]
    if not found and (wanted or not choices):
        return _one_drawing(path, wanted, _images(path, choices, []))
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
    choices, drawings, faults = _survey(path)
    images = _images(path, choices, faults)
    scans = tuple(images)
    for drawing in drawings:
        try:
            images.append(_drawn(drawing, scans))
        except FusionError as error:
            faults.append(error)
    if not images:
        raise faults[0]
    for fault in dict.fromkeys(map(str, faults)):
        warnings.warn(f'Skipped: {fault}', SkippedSeriesWarning, stacklevel=2)
    return images


def read_drawing(path: Path, scans: Sequence[SpatialImage]) -> SpatialImage:
    """Read the one RTSTRUCT or SEG under a path, on the slices of its scan."""
    with reading(path):
        choices, drawings, faults = _survey(path)
    beside = _images(path, choices, faults)
    image = _one_drawing(path, drawings, [*beside, *scans])
    check_frame(image, scans)
    return image


def _images(
    path: Path, choices: Sequence[_Choice], faults: list[FusionError]
) -> list[SpatialImage]:
    images = []
    for choice in choices:
        try:
            images.append(choice.image(path))
        except FusionError as error:
            faults.append(error)
    return images


def _one_drawing(
    path: Path, drawings: Sequence[Drawing], scans: Sequence[SpatialImage]
) -> SpatialImage:
    if len(drawings) != 1:
        names = ', '.join(d.path.name for d in drawings[:_LISTED_SERIES])
        raise FusionError(
            f'{path} holds {len(drawings) or "no"} files of RTSTRUCT or SEG; '
            f'give the path of one{": " * bool(names)}{names}.'
        )
    return _drawn(drawings[0], scans)


def _drawn(drawing: Drawing, scans: Sequence[SpatialImage]) -> SpatialImage:
    path = drawing.path
    try:
        with header_of(path) as ds:
            if drawing.modality == 'SEG':
                from .segments import segment_image

                image = segment_image(path, scans)
            else:
                image = contour_image(ds, scans)
        check_frame(image, scans)
    except FusionError as error:
        named = f'{path}: ' * (str(path) not in str(error))
        raise FusionError(named, *error.args) from None
    return replace(image, name=f'{drawing.modality} {drawing.number}')


def _survey(
    path: Path,
) -> tuple[list[_Choice], list[Drawing], list[FusionError]]:
    """Return the scans and regions under a path, and other files' errors."""
    files = dicom_files(path)
    found: list[Slice | Drawing] = []
    # By series, or by folder where a file is too short to name its series.
    faults: dict[str | Path, FusionError] = {}
    for done, file in enumerate(files):
        report('Reading DICOM headers', done / len(files))
        try:
            found += read_slices(file)
        except BadFile as error:
            culprit = error.series_uid or file.resolve().parent
            faults.setdefault(culprit, FusionError(*error.args))
    if not found:
        raise next(iter(faults.values()), None) or FusionError(
            f'{path} holds no DICOM images; give a folder or file that does.'
        )

    drawings = [one for one in found if isinstance(one, Drawing)]
    stacks = split_into_stacks(s for s in found if isinstance(s, Slice))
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
    return choices, drawings, [f for f in faults.values() if f not in claimed]
