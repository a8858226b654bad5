"""OME-Zarr 0.4 to 0.6, and bare Zarr arrays."""

from __future__ import annotations

import hashlib
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from ...errors import FusionError, FusionWarning
from ...geometry.transforms import LPS_TO_RAS
from ...image import SPATIAL_AXES, Array, SpatialImage
from .. import annotation, faults, units
from ..channels import WHITE
from ..layout import grid_affine, samples_last, squeezed
from ..storage.sources import Region, Source, grown, lazy_array, listing
from . import is_zarr
from .ome_zarr_grid import axes_and_steps, scale_and_shift, turn_to_ras

_LETTERS = {'time': 't', 'channel': 'c'}


def read_all(path: Path) -> list[SpatialImage]:
    images = [
        replace(image_at(path, node), name=node.path)
        for node in images_in(open_node(path))
    ]
    if not images:
        raise FusionError(f'{path} holds no image; check that it is complete.')
    return images if len(images) > 1 else [replace(images[0], name='')]


def open_node(path: Path) -> Any:
    if not is_zarr(path):
        raise FusionError(f'{path} is no Zarr folder; give the folder itself.')
    return zarr.open(LocalStore(path, read_only=True), mode='r')


def _ome_fields(node: Any) -> dict[str, Any]:
    attributes = node.attrs.asdict()
    return attributes.get('ome', attributes)


def pyramid_of(node: Any) -> dict[str, Any]:
    return next(iter(_ome_fields(node).get('multiscales', [])), {})


def images_in(node: Any) -> Iterator[Any]:
    """Walk plates and multi-series stores down to their images."""
    if isinstance(node, zarr.Array):
        yield from [node] if node.ndim >= 2 else []
    elif pyramid_of(node):
        yield node
    else:
        folders = filter(is_zarr, (node.store.root / node.path).iterdir())
        for name in sorted(
            (f.name for f in folders), key=lambda n: (len(n), n)
        ):
            yield from images_in(node[name])


def image_at(root: Path, node: Any, level: int = 0) -> SpatialImage:
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, 'dimension_names', None) or '?'
        is_named = set(names) <= set('tczyx')
        return SpatialImage(
            _lazy(root, node), axes=''.join(names) if is_named else None
        )
    pyramid = pyramid_of(node)
    dataset = pyramid['datasets'][level]
    note = node.attrs.get(annotation.KEY, {})
    data = _lazy(
        root, node[dataset['path']], note.get('has_every_chunk', False)
    )
    described, transformations = axes_and_steps(pyramid, dataset)
    axes = _axes(described)
    if note.get('axes', '').endswith('s'):
        axes = axes.replace('c', 's')
    scale, shift = scale_and_shift(root, len(axes), transformations)
    by_letter = dict(zip(axes, described, strict=True))
    names = {letter: axis.get('unit') for letter, axis in by_letter.items()}
    unit = units.length_unit(names['x'])[0]
    steps, origin = (
        {
            axis: units.convert(value, names[axis], unit)
            for axis, value in zip(axes, values, strict=True)
            if axis in SPATIAL_AXES
        }
        for values in (scale, shift)
    )
    is_placed = (
        unit != 'pixel' or {*steps.values()} != {1} or any(origin.values())
    )
    metadata: dict[str, Any] = {}
    if unit != 'pixel' and 'z' in axes and not names['z']:
        metadata['z_step_assumed'] = True
    if 't' in axes:
        metadata['time_step'] = units.seconds(
            scale[axes.index('t')], names['t']
        )
    if 'c' in axes:
        channels = _ome_fields(node).get('omero', {}).get('channels', [])
        metadata |= _about_channels(channels)
    data, axes = samples_last(data, axes)
    affine = grid_affine(axes, steps, origin) if is_placed else None
    if (turn := turn_to_ras(by_letter)) is not None:
        affine = turn @ grid_affine(axes, steps, origin)
        metadata['space'] = 'RAS'
        if not note and level == 0:
            _warn_of_itk_origin(root, affine, origin)
    image = SpatialImage(data, affine, axes, unit, metadata=metadata)
    return annotation.restored(squeezed(image), note)


def _about_channels(channels: list[dict[str, Any]]) -> dict[str, Any]:
    """Return what the `omero` field says of every channel."""
    colours = (str(c.get('color')).lstrip('#').upper() for c in channels)
    windows = (c.get('window') or {} for c in channels)
    found: dict[str, list[Any]] = {
        'channel_names': [channel.get('label') for channel in channels],
        'channel_colours': [
            re.fullmatch('[0-9A-F]{6}', c) and c for c in colours
        ],
        'channel_ranges': [
            {'start', 'end'} <= w.keys() and [w['start'], w['end']]
            for w in windows
        ],
    }
    # The field requires a colour, so white throughout says nothing.
    if set(found['channel_colours']) == {WHITE}:
        del found['channel_colours']
    return {key: each for key, each in found.items() if each and all(each)}


def _axes(described: list[dict[str, Any]]) -> str:
    """Return a letter for each axis; oddly named space axes become zyx."""
    names = [axis['name'].lower() for axis in described]
    kinds = [
        axis.get('type', 'space' if name in SPATIAL_AXES else '')
        for axis, name in zip(described, names, strict=True)
    ]
    pairs = list(zip(names, kinds, strict=True))
    spatial = [name for name, kind in pairs if kind == 'space']
    by_place = 'zyx'[-len(spatial) :]
    in_space = iter(spatial if set(spatial) == set(by_place) else by_place)
    return ''.join(
        next(in_space)
        if kind == 'space'
        else _LETTERS.get(kind, name if name in ('t', 'c') else 'q')
        for name, kind in pairs
    )


def _warn_of_itk_origin(
    root: Path, affine: np.ndarray, origin: dict[str, float]
) -> None:
    """Warn where ITK's LPS origin, which some writers store, would differ."""
    in_lps = LPS_TO_RAS @ [*(origin.get(a, 0) for a in SPATIAL_AXES), 1]
    if not np.allclose(in_lps, affine[:, 3]):
        warnings.warn(
            f'The translation of {root} was read along its anatomical axes; '
            "if its writer stored ITK's LPS origin instead, the image is "
            'shifted, so check the overlay or register it.',
            FusionWarning,
            stacklevel=2,
        )


def _lazy(root: Path, array: Any, has_every_chunk: bool = False) -> Array:
    faults.check_size(root, array.shape, array.dtype)
    faults.check_size(
        root, array.chunks, array.dtype, faults.MAX_DECODED_BYTES
    )
    folder = root / array.path
    name = 'zarr.json' if array.metadata.zarr_format == 3 else '.zarray'
    source = Source(folder / name)
    files = list(listing(folder))
    # Zarr reads an absent chunk as zeros, so only a count shows the loss.
    if has_every_chunk and len(files) - 1 < math.prod(array.cdata_shape):
        raise faults.damaged(root, 'chunks are missing')
    contents = hashlib.sha256(ascii(files).encode()).hexdigest()
    dtype = array.dtype.newbyteorder('=')
    chunks = grown(array.chunks, array.shape, dtype.itemsize)
    load = partial(_load, source, dtype)
    return lazy_array(load, array.shape, dtype, chunks, (source, contents))


def is_whole_blosc(header: bytes, size: int) -> bool:
    return size >= max(int.from_bytes(header[12:16], 'little'), 16)


class _BloscStore(LocalStore):
    """Refuses truncated chunks, which Blosc would read past the end of."""

    async def get(
        self, key: str, prototype: Any = None, byte_range: Any = None
    ) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is None or key == 'zarr.json' or key.startswith('.'):
            return chunk
        if not is_whole_blosc(chunk[:16].to_bytes(), len(chunk)):
            raise EOFError(f'chunk {key} ends early')
        return chunk


@lru_cache(maxsize=32)
def _open_array(folder: Path, stamp: tuple[int, int]) -> Any:
    array = zarr.open_array(LocalStore(folder, read_only=True), mode='r')
    if array.shards or 'Blosc' not in repr(array.compressors[-1:]):
        return array
    return zarr.open_array(_BloscStore(folder, read_only=True), mode='r')


def _load(source: Source, dtype: np.dtype, region: Region) -> np.ndarray:
    with source.opened() as path:
        values = _open_array(path.parent, source.stamp)[region]
    return values.astype(dtype, copy=False)
