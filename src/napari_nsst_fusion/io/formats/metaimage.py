"""MetaImage: .mha, and .mhd with its data file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FusionError
from ...geometry.transforms import LPS_TO_RAS
from ...image import Array, SpatialImage
from .. import faults
from ..layout import affine_from_steps, arranged, is_itk_colour, squeezed
from ..storage.raw import read_voxels

_TYPES = {
    'CHAR': 'i1',
    'UCHAR': 'u1',
    'SHORT': 'i2',
    'USHORT': 'u2',
    'INT': 'i4',
    'UINT': 'u4',
    'LONG': 'i4',
    'ULONG': 'u4',
    'LONG_LONG': 'i8',
    'ULONG_LONG': 'u8',
    'FLOAT': 'f4',
    'DOUBLE': 'f8',
}
_SPACING = ('ElementSpacing', 'ElementSize')
_ORIGIN = ('Origin', 'Offset', 'Position')
_DIRECTION = ('TransformMatrix', 'Rotation', 'Orientation')
_MODALITIES = {'MET_MOD_CT': 'CT', 'MET_MOD_MR': 'MR', 'MET_MOD_NM': 'NM'}
_MAX_HEADER_LINES = 10_000


def read_all(path: Path) -> list[SpatialImage]:
    fields, start = _read_header(path)
    sizes = [int(size) for size in fields['DimSize'].split()]
    count = len(sizes)
    if not 2 <= count <= 5:
        raise FusionError(f'{path} has {count} axes; save two to five.')
    channels = int(fields.get('ElementNumberOfChannels', 1))
    data = _voxels(path, fields, start, [*sizes[::-1], channels])
    is_colour = is_itk_colour(data.dtype, channels)

    direction = _numbers(fields, _DIRECTION, np.eye(count)).T
    spacing = _numbers(fields, _SPACING, np.ones(count))
    origin = _numbers(fields, _ORIGIN, np.zeros(count))
    affine = LPS_TO_RAS @ affine_from_steps(direction * spacing, origin)
    affine = affine[:, [1, 0, 2, 3] if count == 2 else [2, 1, 0, 3]]
    has_geometry = any(n in fields for n in _SPACING + _ORIGIN + _DIRECTION)
    metadata: dict[str, Any] = {
        'modality': _MODALITIES.get(fields.get('Modality', ''))
    }
    if has_geometry and count > 2 and fields.keys().isdisjoint(_SPACING):
        metadata['z_step_assumed'] = True
    image = SpatialImage(
        data,
        affine if has_geometry else None,
        'qtzyx'[-count:] + ('s' if is_colour else 'c'),
        metadata=metadata,
    )
    return [squeezed(arranged(image, 'qtczyxs'))]


def _numbers(
    fields: dict[str, str], synonyms: tuple[str, ...], default: np.ndarray
) -> np.ndarray:
    given = (
        np.array(fields[n].split(), float) for n in synonyms if n in fields
    )
    return next(given, default).ravel()[: default.size].reshape(default.shape)


def source_files(path: Path) -> list[Path]:
    return _data_files(path, *_read_header(path))


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """Return the fields, and where they end.

    SimpleITK is not used for this. It unpacks a compressed file from its start
    for every region, and does not tell which data files it reads.
    """
    fields = {}
    with path.open('rb') as file:
        for _ in range(_MAX_HEADER_LINES):
            name, _, value = os.fsdecode(file.readline(2**16)).partition('=')
            fields[name.strip()] = value.strip()
            if name.strip() == 'ElementDataFile':
                return fields, file.tell()
    raise faults.damaged(path, 'its header has no ElementDataFile')


def _data_files(path: Path, fields: dict[str, str], start: int) -> list[Path]:
    name = fields['ElementDataFile']
    if name.upper() == 'LOCAL':
        return [path]
    if name.split()[0] == 'LIST':
        names = os.fsdecode(path.read_bytes()[start:]).strip().splitlines()
    elif '%' in name and not (path.parent / name).exists():
        pattern, *numbers = name.rsplit(maxsplit=3)
        first, last, step = map(int, numbers)
        indices = range(first, last + 1, step)[: faults.MAX_FILES]
        names = [pattern % index for index in indices]
    else:
        names = [name]
    return [path.parent / name.strip() for name in names]


def _voxels(
    path: Path, fields: dict[str, str], start: int, shape: list[int]
) -> Array:
    def is_true(name: str, default: str = 'F') -> bool:
        return fields.get(name, default).startswith(('T', 't', '1'))

    kind = fields['ElementType'].removeprefix('MET_').removesuffix('_ARRAY')
    if kind not in _TYPES or not is_true('BinaryData', 'T'):
        raise FusionError(
            f'{path} holds text or {kind} values; save it as binary numbers.'
        )
    big = is_true('BinaryDataByteOrderMSB') or is_true('ElementByteOrderMSB')
    dtype = np.dtype(('>' if big else '<') + _TYPES[kind])
    files = _data_files(path, fields, start)
    skip = int(fields.get('HeaderSize', 0)) or (
        start if files == [path] else 0
    )
    packed = is_true('CompressedData')
    parts = [
        read_voxels(
            file,
            0 if packed else skip,
            [shape[0] // len(files), *shape[1:]],
            dtype,
            codec='zlib' if packed else None,
            start=max(skip, 0) if packed else 0,
            samples=True,
        )
        for file in files
    ]
    if shape[0] % len(files):
        raise faults.damaged(path, 'it lists the wrong number of data files')
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
