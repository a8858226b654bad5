"""Resampling labels, by taking the nearest voxel."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ...image import Array, SpatialImage
from ..grid_map import GridMap

#: Of a block that is one plane deep.
_SIDE = 1024


def nearest_data(source: SpatialImage, grid: GridMap) -> Array:
    """Return (*frames, z, y, x) in the source's type, and 0 outside it."""
    shape = source.shape[:-3] + grid.target_shape
    if grid.is_identity:
        return source.data
    plane = [min(length, _SIDE) for length in shape[-2:]]
    chunks = *shape[:-3], _SIDE**2 // math.prod(plane), *plane
    import dask.array as da

    meta = np.empty((0,) * len(shape), source.data.dtype)
    blank = da.empty(shape, chunks=chunks, dtype=meta.dtype)
    block = partial(_block, grid)
    return blank.map_blocks(block, labels=source.data, meta=meta)


def _block(
    grid: GridMap, blank: np.ndarray, labels: np.ndarray, block_info: Any
) -> np.ndarray:
    spans = block_info[0]['array-location'][-3:]
    target = np.ogrid[tuple(slice(*span) for span in spans)]
    if grid.warp:
        points = np.stack(np.broadcast_arrays(*target), axis=-1)
        places: Any = np.moveaxis(grid.warp(points), -1, 0)
    else:
        # Without a tilt, each stays a line and costs nothing.
        places = [
            sum((k * t for k, t in zip(row, target, strict=True) if k), start)
            for row, start in zip(grid.linear, grid.offset, strict=True)
        ]
    inside, voxels = np.True_, []
    for place, length in zip(places, grid.source_shape, strict=True):
        voxel = np.floor(place + 0.5 + 1e-6).astype(int)
        voxels.append(voxel.clip(0, length - 1))
        inside = inside & (voxel == voxels[-1])
    return np.where(inside, labels[..., *voxels], labels.dtype.type(0))
