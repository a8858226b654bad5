"""The dask graph of a resampling: source chunks, regions, target blocks.

Blocks that need the same region share the step that prepares it.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from dask.base import tokenize

from ...image import Array, SpatialImage
from ...lazy.chunks import Spans, box_at, chunks_of
from ...lazy.memory import as_dask, is_lazy
from ...lazy.regions import BoxStep, from_boxes
from .footprints import blocks_per_region, source_box
from .interpolation import Interpolator


def build_graph(
    source: SpatialImage, interpolator: Interpolator, spans: Spans
) -> Array:
    """Return (*frames, z, y, x[, s]) in blocks whose `spans` leave out 's'."""
    data, grid = source.data, interpolator.grid
    if is_lazy(data):
        stored = data.chunksize[source.spatial_axes[0]]
        depth = math.ceil(stored / np.linalg.norm(grid.linear[:, 0]))
    else:
        depth = 1
        data = as_dask(data, -1, by_content=True)
    mapping = grid.linear, grid.offset, grid.warp and grid.warp.to_dict()
    token = tokenize(data, mapping, interpolator.sigma, spans)
    name = f'resample-{token}'
    samples = data.shape[-1:] if source.is_colour else ()
    sharing = blocks_per_region(chunks_of(spans), interpolator)
    step = partial(_step, interpolator, spans, sharing, samples)
    prepare = partial(_prepare, interpolator, source.is_colour)
    chunks = chunks_of(spans) + tuple((count,) for count in samples)
    return from_boxes(name, data, prepare, step, chunks, depth)


def _step(
    interpolator: Interpolator,
    spans: Spans,
    sharing: int,
    samples: tuple[int, ...],
    index: tuple[int, ...],
) -> BoxStep:
    """Say how a block is sampled, from a region for `sharing` of them."""
    index = index[: len(spans)]
    target = box_at(spans, index)
    shape = tuple(stop - start for start, stop in target)
    first = index[-3] - index[-3] % sharing
    depths = spans[-3][first : first + sharing]
    depth = depths[0][0], depths[-1][1]
    source = source_box(interpolator, (depth, *target[-2:]))
    if source is None:
        return partial(np.full, shape + samples, np.nan, 'f4'), None
    origin, start = (tuple(a for a, _ in b) for b in (source, target[-3:]))
    place = origin, start, shape[-3:]
    box = (*target[:-3], *source, *((0, n) for n in samples))
    return partial(_sample, interpolator, bool(samples), *place), box


def _prepare(
    interpolator: Interpolator, colour: bool, region: np.ndarray
) -> np.ndarray:
    region = np.asarray(region)
    return interpolator.prepared(region if colour else region[..., None])


def _sample(
    interpolator: Interpolator,
    colour: bool,
    origin: tuple[int, ...],
    start: tuple[int, ...],
    shape: tuple[int, ...],
    volumes: np.ndarray,
) -> np.ndarray:
    block = interpolator.sample(volumes, origin, start, shape)
    return block if colour else block[..., 0]
