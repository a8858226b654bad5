"""What a file's header says about each of its frames.

Nothing that is returned holds a patient's name, ID or dates.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset, dcmread, uid

from ....errors import FusionError
from ... import annotation, faults
from ...storage.sources import Source
from .attributes import Attributes, as_list, frames_of
from .descriptions import description_of, safe_description
from .patients import PATIENT_KEY, digest, patient_of
from .pixels import PIXEL_KEYWORDS, PixelFile
from .scales import Scale, mappings_of, scale_of
from .suv_headers import FrameFactors, suv_factors

#: Where derived series keep their recipe: group, creator and element.
NOTE_TAG = (0x0071, 'napari-nsst-fusion', 0x01)
#: Slices at one position are sorted by these attributes, in this order.
CLOCKS = (
    'FrameReferenceTime',
    'TemporalPositionIndex',
    'TemporalPositionIdentifier',
    'TriggerTime',
    'NominalCardiacTriggerDelayTime',
    'TimeSlotVector',
    'AcquisitionNumber',
)
#: Slices that differ in one of these may belong to different volumes.
_LABELS = (
    'EchoTime',
    'InversionTime',
    'InversionTimes',
    'RepetitionTime',
    'FlipAngle',
    'SequenceName',
    'ASLContext',
    'ImageType',
    'FrameType',
    'ConvolutionKernel',
    'KVP',
    'StackID',
    'TemporalPositionIndex',
    'TemporalPositionIdentifier',
    'AcquisitionNumber',
    'FrameAcquisitionNumber',
)
_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
#: DICOM's own terms for MR images that share a series and a place.
_MR_PARTS = {'P', 'PHASE', 'R', 'REAL', 'I', 'IMAGINARY', 'WATER', 'FAT'}
_MR_PARTS |= {'W', 'F', 'IP', 'OP', 'IN_PHASE', 'OUT_PHASE', 'OPP_PHASE'}


@dataclass(frozen=True)
class Series:
    """What the slices of a series share."""

    uid: str
    number: str
    #: Only its words that name no person.
    description: str
    #: Of the whole description, by which a user may still choose the series.
    description_digest: str
    metadata: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame. Positions and directions are in DICOM's LPS millimetres."""

    series: Series
    file: PixelFile
    index: int
    uid: str
    instance: int | None
    position: np.ndarray | None
    #: The directions in which the column and the row number grow.
    cosines: np.ndarray | None
    #: Between rows, and between columns.
    spacing: tuple[float, ...] | None
    thickness: float | None
    scale: Scale
    #: For PET and SPECT only.
    suv: FrameFactors | None
    #: Slices that differ in this, such as echoes, form separate images.
    part: tuple[Any, ...]
    #: What may tell the volumes of one image apart, such as the b-value.
    labels: dict[str, str]
    clocks: tuple[float, ...]
    #: The axis letter for frames that have no position.
    stack_axis: str
    #: Higher if the file has burned-in text or was compressed with loss.
    caution: tuple[bool, ...]
    #: Set if instance numbers had no gaps before volumes were separated.
    is_numbering_whole: bool = False

    @property
    def order(self) -> tuple[Any, ...]:
        """A key that sorts slices by when they were acquired."""
        return self.clocks, self.instance or 0, self.index


class BadFile(FusionError):
    """An unreadable file, with the UID of its series if that was read."""

    def __init__(self, error: FusionError, series_uid: str | None) -> None:
        super().__init__(*error.args)
        self.series_uid = series_uid


@contextmanager
def header_of(path: Path) -> Iterator[Dataset]:
    """Give a file's attributes, leaving large ones on disk."""
    # pydicom's warnings quote values, which may be the patient's. It parses
    # a value when it is first used, so the caller's work is covered too.
    with faults.reading(path), warnings.catch_warnings(action='ignore'):
        yield dcmread(path, defer_size=2**16, force=True)


class Drawing(NamedTuple):
    """A file of regions."""

    path: Path
    modality: str
    number: str


def read_slices(path: Path) -> Sequence[Slice | Drawing]:
    """Return a file's frames; none if it is a report, a plan or an index."""
    series_uid = None
    try:
        with header_of(path) as ds:
            if 'StructureSetROISequence' in ds or 'SegmentSequence' in ds:
                kind = 'SEG' if 'SegmentSequence' in ds else 'RTSTRUCT'
                return [Drawing(path, kind, str(ds.get('SeriesNumber') or 0))]
            if 'Rows' in ds:
                series_uid = str(ds.get('SeriesInstanceUID') or path.parent)
            keyword = next((k for k in PIXEL_KEYWORDS if k in ds), None)
            if keyword is None and _is_other_object(ds):
                return []
            if keyword is None or series_uid is None:
                raise faults.damaged(path, 'it ends before its pixels do')
            first = next(frames_of(ds))
            _refuse_tiles(path, first)
            is_mapped = bool(mappings_of(first))
            file = PixelFile.describe(Source(path), ds, keyword, is_mapped)
            return list(
                _slices(ds, file, _series(first, series_uid, file, ds))
            )
    except FusionError as error:
        raise BadFile(error, series_uid) from None


def stored_note(ds: Dataset) -> dict[str, Any]:
    """Return what this package's writer left in a file, or {}."""
    group, creator, element = NOTE_TAG
    if creator not in ds.private_creators(group):
        return {}
    return annotation.from_text(
        ds.get_private_item(group, element, creator).value
    )


def _is_other_object(ds: Dataset) -> bool:
    kind = ds.file_meta.get('MediaStorageSOPClassUID') or ds.get('SOPClassUID')
    whole = 'SOPInstanceUID' in ds or 'DirectoryRecordSequence' in ds
    return whole and kind is not None and 'Image Storage' not in kind.name


def is_lossy(ds: Dataset) -> bool:
    """Whether a file's pixels were ever compressed with loss."""
    return (
        ds.get('LossyImageCompression') == '01'
        or ds.file_meta.get('TransferSyntaxUID') in _LOSSY_SYNTAXES
    )


def _refuse_tiles(path: Path, frame: Attributes) -> None:
    if (
        frame.get('TotalPixelMatrixRows')
        or frame.get('SOPClassUID') == uid.VLWholeSlideMicroscopyImageStorage
    ):
        raise FusionError(
            f'{path} is a whole slide, whose frames are tiles of one picture; '
            'convert it to OME-TIFF or OME-Zarr.'
        )
    kinds = ' '.join(frame.values('ImageType'))
    tiles = frame.private('mosaic tiles')
    if 'VFRAME' in kinds:
        layout = 'a United Imaging mosaic (VFRAME)'
    elif 'MOSAIC' in kinds or (isinstance(tiles, int | float) and tiles > 1):
        layout = 'a mosaic'
    else:
        return
    raise FusionError(
        f'{path} is {layout}, whose slices are tiles of one picture; convert '
        'it to NIfTI with dcm2niix.'
    )


def _series(
    first: Attributes, series_uid: str, file: PixelFile, ds: Dataset
) -> Series:
    metadata: dict[str, Any] = {
        'modality': str(first.get('Modality') or ''),
        'frame_of_reference': str(first.get('FrameOfReferenceUID') or ''),
        PATIENT_KEY: patient_of(first),
    }
    metadata = {key: value for key, value in metadata.items() if value}
    padding = first.get('PixelPaddingValue')
    if isinstance(padding, int) and file.white is None and file.table is None:
        # Its type is often written unsigned where the pixels are signed.
        padding = scale_of(first).apply(np.array(padding).astype(file.dtype))
        if np.isfinite(padding):
            metadata['padding_value'] = float(np.float32(padding))
    return Series(
        series_uid,
        str(int(first.number('SeriesNumber') or 0)),
        safe_description(first),
        digest(description_of(first).casefold()),
        metadata | annotation.metadata_in(stored_note(ds)),
    )


def _slices(ds: Dataset, file: PixelFile, series: Series) -> Iterator[Slice]:
    count = file.frame_count
    offsets = _offsets_along_normal(ds, count)
    is_emission = ds.get('Modality') in ('PT', 'NM')
    burned_in = ds.get('BurnedInAnnotation')
    caution = (burned_in == 'YES', is_lossy(ds), burned_in != 'NO')
    for index, frame in enumerate(frames_of(ds)):
        spacing = frame.numbers('PixelSpacing', 2)
        if spacing is not None and spacing.min() <= 0:
            spacing = None
        position = cosines = None
        if spacing is not None and offsets is not None:
            position, cosines = _plane(frame, offsets[index])
        step = frame.number('SpacingBetweenSlices')
        thickness = frame.number('SliceThickness') or step
        instance, scale = frame.number('InstanceNumber'), scale_of(frame)
        is_stacked = step or (offsets is not None and offsets[-1])
        yield Slice(
            series=series,
            file=file,
            index=index,
            uid=str(frame.get('SOPInstanceUID') or file.source.path),
            instance=None if instance is None else int(instance),
            position=position,
            cosines=cosines,
            spacing=None if spacing is None else tuple(spacing),
            thickness=abs(thickness) if thickness else None,
            scale=scale,
            suv=suv_factors(frame, scale) if is_emission else None,
            part=(scale.units, *_part(frame, index)),
            labels=_labels(frame),
            clocks=tuple(_for_frame(frame.get(c), index) for c in CLOCKS),
            stack_axis='z' if is_stacked else 't' if _is_cine(ds) else 'q',
            caution=caution,
        )


def _plane(
    frame: Attributes, offset: float
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    position = frame.numbers('ImagePositionPatient', 3)
    cosines = frame.numbers('ImageOrientationPatient', 6)
    if position is None or cosines is None:
        return None, None
    cosines = cosines.reshape(2, 3)
    if abs(cosines @ cosines.T - np.eye(2)).max() > 0.05:
        raise ValueError('its row and column directions are not valid')
    if offset:
        position += offset * np.cross(*cosines)
    return position, cosines


def _part(frame: Attributes, index: int) -> tuple[Any, ...]:
    return (
        str(frame.get('EffectiveEchoTime') or frame.get('EchoNumbers')),
        frame.get('ComplexImageComponent'),
        _text(frame.private('complex part')),
        *sorted(_MR_PARTS.intersection(frame.values('ImageType')[2:])),
        _for_frame(frame.get('EnergyWindowVector'), index),
    )


def _labels(frame: Attributes) -> dict[str, str]:
    weighting = [
        frame.get('DiffusionBValue'),
        frame.get('DiffusionGradientOrientation'),
        # GE's attribute has other settings after the b-value.
        as_list(frame.private('b-value'))[:1],
        frame.private('gradient'),
        *(frame.private(f'gradient {axis}') for axis in 'xyz'),
    ]
    labels = {'diffusion': '|'.join(map(_text, weighting))}
    return labels | {name: _text(frame.get(name)) for name in _LABELS}


def _text(value: Any) -> str:
    """Return text that is equal for values that differ only by rounding."""
    return ' '.join(
        str(round(float(one), 3) + 0.0)
        if isinstance(one, int | float)
        else str(one)
        for one in as_list(value)
    )


def _is_cine(ds: Dataset) -> bool:
    return 'FrameTime' in ds or 'FrameTimeVector' in ds


def _offsets_along_normal(ds: Dataset, count: int) -> np.ndarray | None:
    """Return each frame's distance from the stated position, if known."""
    if 'DetectorInformationSequence' in ds and not any(
        kind.startswith('RECON') for kind in as_list(ds.get('ImageType'))
    ):
        # These are projections, and the stated position is the detector's.
        return None
    if count == 1 or 'PerFrameFunctionalGroupsSequence' in ds:
        return np.zeros(count)
    if grid := ds.get('GridFrameOffsetVector'):
        return np.array(grid, float) - float(grid[0])
    numbers = np.array(ds.get('SliceVector') or range(1, count + 1)) - 1
    # The spacing's sign gives the direction of stacking.
    step = _number(ds.get('SpacingBetweenSlices'))
    if not step and ('SliceVector' in ds or not _is_cine(ds)):
        step = _number(ds.get('SliceThickness'))
    if step:
        return numbers * step
    return np.zeros(count) if _is_cine(ds) else None


def _for_frame(value: Any, index: int) -> float:
    if value is not None and not isinstance(value, str | int | float):
        value = value[index]
    return _number(value)


def _number(value: Any) -> float:
    return float(value) if isinstance(value, int | float) else 0.0
