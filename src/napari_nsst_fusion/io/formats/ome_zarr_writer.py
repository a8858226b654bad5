"""Streaming an image into a multiscale OME-Zarr 0.5 store."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore

from ...errors import FusionError
from ...image import Array, SpatialImage
from ...lazy.chunks import Index
from ...lazy.execution import report
from ...lazy.memory import as_dask, is_lazy
from ...lazy.slabs import Visit, visit_blocks
from .. import annotation, faults, pyramid
from ..channels import COLOURS, WHITE, per_channel
from ..layout import as_ome, grid_of
from ..storage.sources import CHUNK_BYTES, TILE_SIDE, Region, grown, lazy_array
from ..values import STAGE, display_range, progress_between
from . import is_zarr
from .ome_zarr import is_whole_blosc, open_node, pyramid_of
from .ome_zarr_grid import anatomical_axes

_UNITS = {
    'm': 'meter',
    'cm': 'centimeter',
    'mm': 'millimeter',
    'um': 'micrometer',
    'nm': 'nanometer',
}
_RGBA = [(n, COLOURS.get(n, WHITE)) for n in ('red', 'green', 'blue', 'alpha')]
#: The share of the progress bar that the full-size level takes.
_FIRST_LEVEL_SHARE = 0.9

#: Along time and along depth, for the contrast limits of named channels.
_SAMPLED_PLANES = 8


def check_holds(image: SpatialImage) -> None:
    if {'c', 's'} <= set(as_ome(image, 'OME-Zarr')[0].axes):
        raise FusionError(
            'OME-Zarr stores colour as channels, and this image has both; '
            'write .ome.tif or .nrrd.'
        )


def check_replaceable(path: Path) -> None:
    """Allow only an OME-Zarr image with nothing else kept inside it."""
    levels: list[dict[str, str]] = []
    if is_zarr(path):
        with faults.reading(path):
            levels = pyramid_of(open_node(path)).get('datasets', [])
    expected = {Path(level['path']).parts[0] for level in levels}
    expected |= (
        {'zarr.json', '.zgroup', '.zattrs', '.zmetadata'}
        if expected
        else set()
    )
    for entry in path.iterdir():
        if entry.name not in expected | {'.DS_Store'}:
            raise FusionError(
                f'{path} is not just an OME-Zarr image (it holds '
                f'{entry.name}), so it is not replaced; choose another name.'
            )


def write(folder: Path, image: SpatialImage) -> list[str]:
    image, losses = as_ome(image, 'OME-Zarr')
    note = annotation.describe(image)
    axes = image.axes.replace('s', '')
    data = image.data
    if image.is_colour:
        data = np.moveaxis(data, -1, int('t' in axes))
        axes = ''.join(a for a in 'tczyx' if a in axes + 'c')
    chunks = _chunks(data, axes, image.is_colour)
    factors = pyramid.factors(image, axes, data.shape)
    _write_levels(folder, as_dask(data, chunks), axes, factors, image)
    coarsest = zarr.open_array(LocalStore(folder / str(len(factors) - 1)))
    for leftover in folder.rglob('*.partial'):
        leftover.unlink(missing_ok=True)
    # Without this last file, no program takes the folder for an image.
    (folder / 'zarr.json').unlink(missing_ok=True)
    zarr.create_group(
        LocalStore(folder),
        attributes={
            'ome': _ome_fields(image, axes, factors)
            | _rendering(image, coarsest, axes),
            annotation.KEY: note | {'has_every_chunk': True},
        },
    )
    return losses


def _chunks(data: Any, axes: str, is_colour: bool) -> Index:
    """Follow the lazy blocks, so that few are held to fill a stored chunk."""
    blocks = data.chunksize if is_lazy(data) else data.shape
    sizes = [
        (n if is_colour and axis == 'c' else 1)
        if axis in 'tc'
        else math.ceil(block / math.ceil(block / TILE_SIDE))
        for axis, block, n in zip(axes, blocks, data.shape, strict=True)
    ]
    itemsize = data.dtype.itemsize
    if 'z' in axes:
        z = axes.index('z')
        parts = math.ceil(math.prod(sizes) * itemsize / CHUNK_BYTES)
        sizes[z] = math.ceil(sizes[z] / parts)
    first = sum(axis in 'tc' for axis in axes)
    itemsize *= math.prod(sizes[:first])
    return *sizes[:first], *grown(sizes[first:], data.shape[first:], itemsize)


def _write_levels(
    folder: Path,
    data: Array,
    axes: str,
    factors: list[Index],
    image: SpatialImage,
) -> None:
    levels: list[Any] = []
    for number, factor in enumerate(factors):
        shape = tuple(
            -(-n // f) for n, f in zip(data.shape, factor, strict=True)
        )
        # Each level is a store of its own, or Zarr would add the root's file.
        store = LocalStore(folder / str(number))
        (store.root / 'zarr.json').unlink(missing_ok=True)
        level = zarr.create_array(
            store,
            shape=shape,
            dtype=data.dtype,
            chunks=tuple(map(min, data.chunksize, shape)),
            compressors=BloscCodec(cname='zstd', clevel=1, shuffle='shuffle'),
            dimension_names=tuple(axes),
            config={'write_empty_chunks': True},
        )
        if number == 0:
            with progress_between(0, _FIRST_LEVEL_SHARE):
                _fill(level, data)
        else:
            step = np.floor_divide(factor, factors[number - 1]).tolist()
            pick = bool(image.metadata.get('labels'))
            shrink = partial(pyramid.shrunk, levels[-1], step, pick)
            means = lazy_array(
                shrink, shape, data.dtype, level.chunks, store.root
            )
            rest = (1 - _FIRST_LEVEL_SHARE) / 2 ** (number - 1)
            with progress_between(1 - rest, 1 - rest / 2):
                _fill(level, means)
        levels.append(level)
    report(STAGE, 1.0)


def _is_missing(level: Any, index: Index) -> bool:
    """Zarr renames each chunk into place; only a power cut shortens one."""
    file = level.store.root / level.metadata.encode_chunk_key(index)
    if not file.is_file():
        return True
    with file.open('rb', buffering=0) as chunk:
        return not is_whole_blosc(chunk.read(16), file.stat().st_size)


def _fill(level: Any, data: Array) -> None:
    """Compute and store the chunks that are not there yet, and only those."""
    is_missing = partial(_is_missing, level)
    visit = Visit(data, partial(_store, level), is_missing)
    try:
        for _ in visit_blocks([visit], STAGE):
            pass
    except BaseException:
        # A cluster's last tasks would bring a removed folder back.
        (level.store.root / 'zarr.json').unlink(missing_ok=True)
        raise
    if any(map(is_missing, np.ndindex(level.cdata_shape))):
        raise FusionError(
            f'Chunks did not arrive in {level.store.root}; write to a folder '
            'that every worker sees, and that no other run is writing.'
        )


def _store(level: Any, region: Region, block: np.ndarray) -> None:
    # Absent once the run has stopped, and where a worker lacks the folder.
    if (level.store.root / 'zarr.json').exists():
        level[region] = block


def _ome_fields(
    image: SpatialImage, axes: str, factors: list[Index]
) -> dict[str, Any]:
    steps, origin = grid_of(image) if image.has_geometry else ({}, {})
    anatomy = anatomical_axes(image)
    kinds = {'t': 'time', 'c': 'channel'}
    described: list[dict[str, Any]]
    described = [{'name': a, 'type': kinds.get(a, 'space')} for a in axes]
    for axis in described:
        if axis['name'] in steps and image.units in _UNITS:
            axis['unit'] = _UNITS[image.units]
        if axis['name'] in anatomy:
            direction, origin[axis['name']] = anatomy[axis['name']]
            axis['orientation'] = {'type': 'anatomical', 'value': direction}
    if 't' in axes and image.metadata.get('time_step'):
        described[0]['unit'] = 'second'
        steps['t'] = float(image.metadata['time_step'])
    scale = np.array([steps.get(axis, 1.0) for axis in axes])
    shift = np.array([origin.get(axis, 0.0) for axis in axes])
    # The mean of several voxels lies between their centres.
    drift = 0 if image.metadata.get('labels') else 0.5
    datasets = [
        {
            'path': str(number),
            'coordinateTransformations': [
                {'type': 'scale', 'scale': (scale * factor).tolist()},
                {
                    'type': 'translation',
                    'translation': (
                        shift + scale * (factor - 1) * drift
                    ).tolist(),
                },
            ],
        }
        for number, factor in enumerate(np.array(factors))
    ]
    return {
        'version': '0.5',
        'multiscales': [
            {'name': 'image', 'axes': described, 'datasets': datasets}
        ],
    }


def _rendering(
    image: SpatialImage, coarsest: Any, axes: str
) -> dict[str, Any]:
    """Give viewers the channels' names, colours and contrast limits."""
    window, dtype = image.metadata.get('value_range'), image.data.dtype
    if window is None and image.is_colour and dtype.kind == 'u':
        window = 0, np.iinfo(dtype).max
    count = coarsest.shape[axes.index('c')] if 'c' in axes else 1
    labels = per_channel(image, 'channel_names') or [''] * count
    tints = per_channel(image, 'channel_colours') or [None] * count
    if window is None and not any(labels) and not any(tints):
        return {}
    # A channel cannot be named without a window.
    windows = per_channel(image, 'channel_ranges') or (
        [window] * count
        if window is not None
        else _sampled_ranges(coarsest, axes)
    )
    colours = [(n, c or WHITE) for n, c in zip(labels, tints, strict=False)]
    colours = _RGBA if image.is_colour else colours
    channels = [
        {
            'label': label,
            'color': colour,
            'active': number < 3 or not image.is_colour,
            'window': {'min': low, 'max': high, 'start': low, 'end': high},
        }
        for number, ((label, colour), (low, high)) in enumerate(
            zip(colours, np.array(windows, float).tolist(), strict=False)
        )
    ]
    return {'omero': {'channels': channels, 'rdefs': {'model': 'color'}}}


def _sampled_ranges(level: Any, axes: str) -> list[tuple[float, float]]:
    """Return each channel's range in a few planes of a stored level."""
    sample = level[
        tuple(
            slice(None, None, -(-length // _SAMPLED_PLANES))
            if axis in 'tz'
            else slice(None)
            for axis, length in zip(axes, level.shape, strict=True)
        )
    ]
    channels = (
        np.moveaxis(sample, axes.index('c'), 0) if 'c' in axes else [sample]
    )
    return [display_range([channel]) for channel in channels]
