"""NRRD, with its voxels attached or in a file of their own."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...errors import FusionError
from ...geometry.orientation import as_volume
from ...geometry.transforms import LPS_TO_RAS
from ...image import MILLIMETRES_PER_UNIT, SPATIAL_AXES, Array, SpatialImage
from .. import annotation, faults, units
from ..labels import Region, hex_colour, with_regions
from ..layout import (
    affine_from_steps,
    arranged,
    as_xy_plane,
    is_itk_colour,
    samples_last,
    squeezed,
)
from ..storage.raw import read_voxels
from ..storage.streams import write_gzip
from ..values import slabs

_CODECS = {'gzip': 'gzip', 'gz': 'gzip', 'bzip2': 'bz2', 'bz2': 'bz2'}
_DOMAIN_KINDS = ('domain', 'space', 'none', '???')
_COLOUR_KINDS = ('rgb-color', 'rgba-color', '3-color', '4-color')
_STORED_AS = [f'Segmentation_{w}Representation' for w in ('Source', 'Master')]
_TYPES = {'float32': 'float', 'float64': 'double'}


def read_all(path: Path) -> list[SpatialImage]:
    header, data_path, start = _read_header(path)
    dtype = nrrd.reader._determine_datatype(header)
    axes = _axes(path, header, dtype)
    data = _voxels(header, data_path, start, dtype, axes[0] in 'cs').T
    affine = _affine(header, axes)
    data, axes = samples_last(data, axes)
    names = [
        *header.get('space units', []),
        *filter(None, header.get('units', [])),
    ]
    unit, count = units.length_unit(names[0] if names else 'mm')
    note = annotation.from_text(header.get(annotation.KEY))
    metadata = annotation.metadata_in(note)
    steps = dict(zip(axes, header.get('spacings', ()), strict=False))
    if 'space directions' not in header and np.isnan(steps.get('z', 1)):
        metadata['z_step_assumed'] = True
    image = SpatialImage(
        data,
        None if affine is None else np.diag([count] * 3 + [1]) @ affine,
        axes,
        None if affine is None else unit,
        metadata=metadata,
    )
    if image.units == 'mm' and note.get('units') in MILLIMETRES_PER_UNIT:
        noted = note['units']
        image = replace(image, affine=image.affine_in(noted), units=noted)
    if 'Segment0_ID' in header or 'Segment0_Name' in header:
        image = _segmentation(image, header)
    return [squeezed(annotation.flattened(image, note))]


def _segmentation(image: SpatialImage, header: dict[str, Any]) -> SpatialImage:
    """Name the segments of 3D Slicer's .seg.nrrd."""
    regions = []
    for number in itertools.count():
        prefix = f'Segment{number}_'
        name = header.get(prefix + 'Name', header.get(prefix + 'ID'))
        if name is None:
            break
        colour = np.array(header.get(prefix + 'Color', '').split(), float)
        # Slicer 4.10 gave each segment a layer, and stated neither of these.
        label = int(header.get(prefix + 'LabelValue', 1))
        layer = int(header.get(prefix + 'Layer', number * ('q' in image.axes)))
        regions.append(Region(label, name, hex_colour(255 * colour), layer))
    if any(header.get(key) == 'Fractional labelmap' for key in _STORED_AS):
        # Shares run from -108 to 108.
        image = replace(image, data=(image.data > 0).astype(np.uint8))
    layered = replace(image, axes=image.axes.replace('q', 'c'))
    return with_regions(layered, regions)


def source_files(path: Path) -> list[Path]:
    return [_read_header(path)[1]]


def _read_header(path: Path) -> tuple[dict[str, Any], Path, int]:
    """Return the header, and the file and position of its voxels."""
    with path.open('rb') as file:
        # Given bytes, pynrrd drops the accents from a data file's name.
        header = nrrd.read_header(map(os.fsdecode, iter(file.readline, b'')))
        start = file.tell()
    name = header.get('data file', header.get('datafile'))
    if name is not None and (name.startswith('LIST') or '%' in name):
        raise FusionError(
            f'{path} spreads its voxels over several files; save it as one '
            '.nrrd.'
        )
    data_path, start = (
        (path, start) if name is None else (path.parent / name, 0)
    )
    with data_path.open('rb') as file:
        file.seek(start)
        for _ in range(header.get('line skip', header.get('lineskip', 0))):
            if not file.readline():
                break
        return header, data_path, file.tell()


def _voxels(
    header: dict[str, Any],
    path: Path,
    start: int,
    dtype: np.dtype,
    samples: bool,
) -> Array:
    shape = tuple(header['sizes'][::-1])
    skip = header.get('byte skip', header.get('byteskip', 0))
    encoding = header['encoding'].lower()
    if encoding == 'raw' or (encoding in _CODECS and skip >= 0):
        codec = _CODECS.get(encoding)
        return read_voxels(
            path, skip, shape, dtype, codec=codec, start=start, samples=samples
        )
    faults.check_size(path, shape, dtype, faults.MAX_DECODED_BYTES)
    fields = {key: header[key] for key in ('dimension', 'type', 'sizes')}
    fields |= {'encoding': encoding, 'endian': header.get('endian')}
    with path.open('rb') as file:
        file.seek(start)
        data = nrrd.read_data(
            fields | {'byte skip': skip}, file, index_order='C'
        )
    return data.astype(dtype.newbyteorder('='))


def _steps(header: dict[str, Any]) -> list[np.ndarray | None]:
    """Return each axis's step in space, None for an axis that has none."""
    return [
        None if step is None or np.isnan(step).any() else np.asarray(step)
        for step in header['space directions']
    ]


def _axes(path: Path, header: dict[str, Any], dtype: np.dtype) -> str:
    """Return a letter for each axis, the fastest first."""
    sizes = header['sizes']
    kinds = [
        kind.lower() for kind in header.get('kinds', ['none'] * len(sizes))
    ]
    labels = header.get('labels', [''] * len(sizes))
    if 'space directions' in header:
        in_space = [step is not None for step in _steps(header)]
    else:
        in_space = [kind in _DOMAIN_KINDS for kind in kinds]
    axes = ''
    for size, kind, label, spatial in zip(
        sizes, kinds, labels, in_space, strict=True
    ):
        if spatial:
            wanted = 'xyztq'
        elif label in ('t', 'c', 'q'):
            wanted = label
        elif kind in _COLOUR_KINDS or (
            kind == 'vector' and is_itk_colour(dtype, size)
        ):
            wanted = 's'
        else:
            wanted = (
                'tq' if kind == 'time' else 'cq' if 'vector' in kind else 'qtc'
            )
        axes += next((axis for axis in wanted if axis not in axes), '?')
    if '?' in axes or 'y' not in axes:
        raise FusionError(
            f'{path} is no plane or volume, nor a series of them; check the '
            'kinds in its header.'
        )
    return axes


def _affine(header: dict[str, Any], axes: str) -> np.ndarray | None:
    spatial = [i for i, axis in enumerate(axes) if axis in SPATIAL_AXES]
    if 'space directions' in header:
        steps = _steps(header)
        columns = np.array([steps[axis] for axis in spatial]).T
        origin = header.get('space origin', np.zeros(3))
    elif 'spacings' in header:
        columns = np.diag(np.nan_to_num(header['spacings'][spatial], nan=1))
        origin = header.get('axis mins', np.zeros(len(axes)))[spatial]
        if 'axis mins' in header:
            centres = header.get('centerings', ['cell'] * len(axes))
            is_cell = [centres[axis] != 'node' for axis in spatial]
            origin = origin + columns.diagonal() / 2 * is_cell
    else:
        return None
    # Like ITK, assume left-posterior-superior unless the header says not.
    space = header.get('space', '').lower().replace(' ', '-')
    signs = np.diag(LPS_TO_RAS)
    if space.startswith(('right-anterior', 'ras')):
        signs = np.ones(4)
    elif space.startswith(('left-anterior', 'las')):
        signs = np.array([-1.0, 1, 1, 1])
    return np.diag(signs) @ affine_from_steps(columns, np.nan_to_num(origin))


def write(path: Path, image: SpatialImage) -> list[str]:
    image = arranged(as_xy_plane(image), 'xyztcqs')
    note = annotation.to_text(image)
    if image.has_geometry and 'z' not in image.axes:
        # ITK wants as many axes as the space has.
        image = arranged(as_volume(image), 'xyztcqs')
    stored = arranged(image, 'qctzyxs')
    axes, sizes = stored.axes[::-1], stored.shape[::-1]
    colour = 'RGBA-color' if sizes[0] == 4 else 'RGB-color'
    kinds = dict.fromkeys(SPATIAL_AXES, 'domain') | {'s': colour}
    fields = {
        'type': _TYPES.get(image.data.dtype.name, image.data.dtype.name),
        'dimension': len(axes),
        'sizes': ' '.join(map(str, sizes)),
        'kinds': ' '.join(kinds.get(axis, 'list') for axis in axes),
        'labels': ' '.join(f'"{axis}"' for axis in axes),
        'endian': 'little',
        'encoding': 'gzip',
    }
    if image.has_geometry:
        # ITK and 3D Slicer take any unit for millimetres.
        unit = 'pixel' if image.units == 'pixel' else 'mm'
        affine = LPS_TO_RAS @ image.affine_in(unit)
        *steps, origin = map(nrrd.format_vector, affine[:3].T)
        directions = dict(zip(SPATIAL_AXES, steps, strict=True))
        fields |= {
            'space': 'left-posterior-superior',
            'space directions': ' '.join(
                directions.get(a, 'none') for a in axes
            ),
            'space origin': origin,
            'space units': ' '.join([f'"{unit}"'] * 3),
        }
    lines = ['NRRD0004', *(f'{key}: {value}' for key, value in fields.items())]
    with path.open('wb') as file:
        file.write(
            '\n'.join([*lines, f'{annotation.KEY}:={note}\n\n']).encode()
        )
        write_gzip(file, slabs(stored.data))
    return []
