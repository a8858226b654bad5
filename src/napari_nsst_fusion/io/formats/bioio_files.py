"""Microscope makers' own formats, through bioio and its plugins."""

from __future__ import annotations

import importlib.util
import threading
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FusionError, FusionWarning
from ...image import Array, SpatialImage
from ...lazy.memory import sliced
from .. import faults
from ..channels import colour_of_rgba
from ..layout import grid_affine, squeezed
from ..storage.sources import Region, Source, lazy_array, plane_chunks
from . import BIOIO_PLUGINS
from .registry import suffix_of

#: CZI's only plugin is GPL, so it is not in the extra that has the others.
_EXTRAS = {'bioio_czi': 'czi'}
#: These plugins would read whole stacks at once. Without its letter for the
#: samples of a colour pixel, CZI's gives the first in place of each.
_PLANE = {'bioio_czi': 'YXA', 'bioio_lif': 'YX'}
#: bioio's letter for the tiles of a mosaic.
_TILES = 'M'
_READING = threading.Lock()


def read_all(path: Path) -> list[SpatialImage]:
    """Return each scene, and each tile of a mosaic, as an image."""
    plugin = BIOIO_PLUGINS[suffix_of(path)]
    if not all(map(importlib.util.find_spec, ('bioio', plugin))):
        raise FusionError(
            f'{path} needs bioio and {plugin.replace("_", "-")}; install '
            f'"napari-nsst-fusion[{_EXTRAS.get(plugin, "microscopy")}]".'
        )
    from bioio import BioImage

    reader = importlib.import_module(plugin).Reader
    # It raises the cause; BioImage would log it, and raise a list of readers.
    reader.is_supported_image(path.absolute())
    options: dict[str, Any] = {}
    if plugin in _PLANE:
        options['chunk_dims'] = list(_PLANE[plugin])
    file = BioImage(
        path.absolute(),
        reader=reader,
        reconstruct_mosaic=False,
        **options,
    )
    images, unplaced = [], []
    for index, scene in enumerate(file.scenes):
        file.set_scene(index)
        # This plugin lays tiles edge to edge, and not where the stage was.
        if plugin == 'bioio_lif' and _TILES in file.dims.order:
            unplaced.append(scene)
        else:
            images += _tiles(path, file, scene * (len(file.scenes) > 1))
    if unplaced:
        cause = (
            f'The tiles of {", ".join(unplaced)} in {path} cannot be placed, '
            'and are left out; merge them in LAS X first.'
        )
        if not images:
            raise FusionError(cause)
        warnings.warn(FusionWarning(cause), stacklevel=2)
    return images


def _tiles(path: Path, file: Any, name: str) -> list[SpatialImage]:
    from dask.highlevelgraph import HighLevelGraph

    axes = ''.join(a for a in 'tczyxs' if a.upper() in file.dims.order)
    axes = axes.replace('z', '') if file.dims.Z == 1 else axes
    data = file.get_image_dask_data(_TILES + axes.upper())
    faults.check_size(path, data.shape, data.dtype)
    # One layer, or each read would go through the layers of all planes. The
    # array is kept, since it may know how to open its file.
    data.dask = HighLevelGraph.from_collections(data.name, dict(data.dask))
    source = Source(path)
    chunks = plane_chunks(data.shape[1:], data.dtype.itemsize, 's' in axes)
    data = lazy_array(
        partial(_load, source, data),
        data.shape,
        data.dtype,
        (
            1,
            *chunks[: axes.index('y')],
            *data.chunksize[axes.index('y') + 1 :],
        ),
        (source, file.current_scene_index),
    )
    if axes.endswith('s') and suffix_of(path) == '.czi':
        # CZI's colour pixels are blue, green, red.
        data = data[..., [2, 1, 0, 3][: data.shape[-1]]]
    sizes = dict(zip('zyx', file.physical_pixel_sizes, strict=True))
    units = 'um' if sizes['x'] else 'pixel'
    steps = {a: abs(size or sizes['x'] or 1) for a, size in sizes.items()}
    is_mosaic = len(data) > 1
    corners = file.get_mosaic_tile_positions() if is_mosaic else [(0, 0)]
    metadata, images = _metadata(file), []
    for index, (top, left) in enumerate(corners):
        origin = {'y': top * steps['y'], 'x': left * steps['x']}
        image = SpatialImage(
            sliced(data, (index,)),
            grid_affine(axes, steps, origin),
            axes,
            units,
            f'{name} tile {index + 1}'.strip() if is_mosaic else name,
            metadata,
            has_geometry=is_mosaic or units != 'pixel',
        )
        images.append(squeezed(image))
    return images


def _load(source: Source, data: Array, region: Region) -> np.ndarray:
    # Some plugins open one shared file for each compute, and then close it.
    with _READING, source.opened():
        return data[region].compute(scheduler='synchronous', callbacks=[])


def _metadata(file: Any) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if file.dims.T > 1 and file.time_interval:
        metadata['time_step'] = file.time_interval.total_seconds()
    if file.dims.C > 1:
        metadata['channel_names'] = list(map(str, file.channel_names))
        # Not every plugin translates its metadata, nor every file's.
        with (
            suppress(NotImplementedError, ValueError, IndexError),
            warnings.catch_warnings(action='ignore'),
        ):
            pixels = file.ome_metadata.images[file.current_scene_index].pixels
            metadata['channel_colours'] = [
                colour_of_rgba(c.color.as_int32()) for c in pixels.channels
            ]
    return metadata
