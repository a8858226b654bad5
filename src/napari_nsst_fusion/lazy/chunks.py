"""Chunks and boxes, and the blocks that planes are worked in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

#: The lengths of the blocks along each axis, as dask gives them.
Chunks = tuple[tuple[int, ...], ...]
#: Start and stop along each axis. Unlike slices, it can be part of a key.
Box = tuple[tuple[int, int], ...]
#: Start and stop of each block, along each axis.
Spans = list[list[tuple[int, int]]]
Region = tuple[slice, ...]
#: The number of a block along each axis.
Index = tuple[int, ...]
#: The function that makes a block, and the numbers of the inputs it takes.
BlockStep = tuple[Callable[..., Any], Iterable[int]]
#: Pixels of real neighbours before and after the rows, then the columns. A
#: block with a halo in depth has those of its planes first.
Margins = tuple[tuple[int, int], ...]

#: Planes with more pixels than this are cut into tiles.
MAX_PLANE_PIXELS = 640 * 640
TILE_SIDE = 512
#: Smaller planes are batched up to this, so that a task outweighs its cost.
MIN_BLOCK_PIXELS = 256 * 256
#: Of blocks with a halo in depth. Larger ones repeat less, and hold more;
#: tuned on the views study of benchmarks/large_data.py.
CUBE_SIDE = 96


def working_chunks(
    shape: tuple[int, ...],
    batch_pixels: int = MIN_BLOCK_PIXELS,
    period: int = 1,
    side: int | None = None,
) -> Chunks:
    """Return dask chunks for an array of shape (..., y, x).

    They depend on the shape alone, so the input's own chunks never change a
    result. Tiles start at multiples of `period`, and may be held to a smaller
    `side` than usual.
    """
    *leading, height, width = shape
    if height * width > MAX_PLANE_PIXELS:
        side = min(side or TILE_SIDE, TILE_SIDE)
        plane = [_even_parts(n, side, period) for n in (height, width)]
    else:
        plane = [(height,), (width,)]
    batches = [(1,) * length for length in leading]
    if leading:
        depth = max(batch_pixels // (plane[0][0] * plane[1][0]), 1)
        batches[-1] = _even_parts(leading[-1], depth)
    return (*batches, *plane)


def cube_chunks(shape: tuple[int, ...], period: int = 1) -> Chunks:
    """Return chunks for (..., z, y, x) with little surface for their size."""
    *leading, depth, height, width = shape
    planes = _even_parts(depth, CUBE_SIDE, period)
    side = math.isqrt(CUBE_SIDE**3 // max(planes[0], period))
    tiles = (_even_parts(n, side, period) for n in (height, width))
    return (*((1,) * length for length in leading), planes, *tiles)


def _even_parts(length: int, at_most: int, period: int = 1) -> tuple[int, ...]:
    periods = math.ceil(length / period)
    count = math.ceil(periods / (at_most // period))
    size, larger = divmod(periods, count)
    parts = [period * (size + (i < larger)) for i in range(count - 1)]
    return (*parts, length - sum(parts))


def chunk_edges(sizes: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(sizes)]


def chunk_spans(sizes: Sequence[int], halo: int = 0) -> list[tuple[int, int]]:
    """Return where each chunk starts and stops, with its halo."""
    edges = chunk_edges(sizes)
    return [
        (max(start - halo, 0), min(stop + halo, edges[-1]))
        for start, stop in itertools.pairwise(edges)
    ]


def box_at(
    spans: Sequence[list[tuple[int, int]]], index: Sequence[int]
) -> Box:
    return tuple(along[i] for along, i in zip(spans, index, strict=True))


def chunks_of(spans: Spans) -> Chunks:
    return tuple(tuple(stop - start for start, stop in axis) for axis in spans)


def overlap(first: Box, second: Box) -> Box | None:
    shared = tuple(
        (max(a, c), min(b, d))
        for (a, b), (c, d) in zip(first, second, strict=True)
    )
    return shared if all(start < stop for start, stop in shared) else None


def reaching(boxes: np.ndarray, box: Box) -> list[int]:
    """Return which of (n, axis, 2) `boxes` overlap the last axes of `box`."""
    starts, stops = np.transpose(box[-boxes.shape[1] :])
    overlaps = (boxes[..., 0] < stops) & (boxes[..., 1] > starts)
    return np.flatnonzero(overlaps.all(axis=1)).tolist()


def within(inner: Box, outer: Box) -> Box:
    """Return `inner` as counted from the corner of `outer`."""
    pairs = zip(inner, outer, strict=True)
    return tuple((a - start, b - start) for (a, b), (start, _) in pairs)


def slices_of(box: Box) -> Region:
    return tuple(itertools.starmap(slice, box))
