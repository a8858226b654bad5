"""Hiding the borders of sources that each cover a part of the result.

In an overlap the coarse brightness passes evenly from one source to the next.
Detail stays each source's own, for the method to choose from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ...geometry.alignment import Alignment
from ...geometry.extents import index_map, overlapping_pairs
from ...image import Array, Grid
from ...lazy.chunks import (
    Box,
    Spans,
    box_at,
    chunk_spans,
    chunks_of,
    overlap,
    slices_of,
    within,
    working_chunks,
)
from ...lazy.execution import is_lazy
from ...lazy.memory import as_dask, embedded

#: Coarse brightness is the mean over this many pixels to each side.
RADIUS = 12


class _Tile(NamedTuple):
    """What a task needs to know of a source."""

    box: Box
    #: From the grid's indices to shares of the source's length, axis by axis.
    to_source: np.ndarray


@dataclass(frozen=True)
class Feathering:
    """Brings sources to agree in their overlaps, before they are fused."""

    #: Whether sources get one brightness all over an overlap. If not, each
    #: keeps its own wherever it is the furthest from its border.
    throughout: bool

    def apply(
        self, alignment: Alignment, parts: Sequence[Array]
    ) -> list[Array]:
        """Feather an alignment's `parts`, and put each on the whole grid.

        A block with its halo comes straight from the tiles that reach it, so
        none waits in memory for its neighbours.
        """
        from dask.base import tokenize

        from ...lazy.layers import from_tasks, with_own_tiles

        layout, boxes = alignment.layout, alignment.boxes
        shape = (
            *parts[0].shape[: -len(boxes[0]) - 1],
            *layout.working.spatial_shape,
        )
        parts = list(map(_in_blocks, parts))
        tiles = [
            _Tile(box, _to_source(image, layout.working, transform))
            for box, image, transform in zip(
                boxes, layout.images, layout.transforms, strict=True
            )
        ]
        groups = [[index] for index in range(len(tiles))]
        for first, second in overlapping_pairs(boxes):
            groups[first].append(second)
            groups[second].append(first)

        @cache
        def padded(index: int, spans: Any) -> Array:
            whole = [(0, length) for length in parts[index].shape]
            whole[-len(boxes[index]) - 1 : -1] = boxes[index]
            return embedded(parts[index], tuple(whole), spans)

        def feathered(group: list[int], spans: Spans) -> Array:
            outer = _widened(spans, shape)
            inputs = [padded(index, outer) for index in group]
            near = [
                (a.name, tiles[i]) for a, i in zip(inputs, group, strict=True)
            ]
            return from_tasks(
                f'feather-{tokenize(self, near, spans)}',
                partial(self._task, near, spans, outer),
                chunks_of(spans),
                np.empty(0, np.float32),
                inputs,
            )

        chunks = (*working_chunks(shape), parts[0].shape[-1:])
        spans = list(map(chunk_spans, chunks))
        return [
            with_own_tiles(feathered(group, spans), partial(feathered, group))
            for group in groups
        ]

    def _task(
        self, group: list[tuple[str, _Tile]], inner: Any, outer: Any, key: Any
    ) -> Any:
        from dask.task_spec import Task, TaskRef

        (own, *others), index = group, key[1:]
        block, padded = (
            box_at(spans[:-1], index[:-1])[-len(own[1].box) :]
            for spans in (inner, outer)
        )
        covered = overlap(block, own[1].box)
        near = [n for n in others if covered and overlap(covered, n[1].box)]
        names, tiles = zip(own, *near, strict=True)
        return Task(
            key,
            partial(self._feathered, tiles, block, padded),
            *(TaskRef((name, *index)) for name in names),
        )

    def _feathered(
        self,
        tiles: Sequence[_Tile],
        block: Box,
        padded: Box,
        *values: np.ndarray,
    ) -> np.ndarray:
        """Return the first tile's `block`, given all on the `padded` one."""
        if len(tiles) == 1:
            return values[0][_within(block, padded)]
        covered: Any = overlap(padded, tiles[0].box)
        shared: Any = [overlap(covered, tile.box) for tile in tiles[1:]]
        starts, stops = np.transpose(shared, (2, 0, 1))
        hull = tuple(zip(starts.min(axis=0), stops.max(axis=0), strict=True))
        result = values[0].copy()
        own = result[_within(hull, padded)]
        weights = np.zeros((len(tiles), *own.shape), np.float32)
        weights[0] = _weight(tiles[0], hull)
        gaps = []
        for n, box in enumerate(shared, 1):
            part = _within(box, hull)
            with np.errstate(invalid='ignore', over='ignore'):
                gap = values[n][_within(box, padded)] - own[part]
            known = np.isfinite(gap)
            gap = np.where(known, gap, 0)
            weights[n][part] = _weight(tiles[n], box) * known
            gaps.append((n, part, gap, _coarse(gap, known)))
        weights /= weights.max(axis=0)
        shares = weights / weights.sum(axis=0)
        if not self.throughout:
            shares *= 1 - weights[0]
        change, least, most = np.zeros((3, *own.shape), np.float32)
        for n, part, gap, coarse in gaps:
            change[part] += shares[n][part] * coarse
            np.minimum(least[part], gap, out=least[part])
            np.maximum(most[part], gap, out=most[part])
        # Leaving the sources' range would draw smudges beside bright things.
        own += change.clip(least, most)
        return result[_within(block, padded)]


def _in_blocks(part: Array) -> Array:
    """Return a lazy part in planes, and one in memory as a single block."""
    chunks = (*working_chunks(part.shape[:-1]), -1) if is_lazy(part) else -1
    return as_dask(part, chunks, by_content=True)


def _widened(spans: Spans, shape: tuple[int, ...]) -> Any:
    """Add the rows and columns that coarse brightness needs, as tuples."""
    wide = list(map(tuple, spans))
    for axis, length in zip((-3, -2), shape[-2:], strict=True):
        wide[axis] = tuple(
            (max(start - RADIUS, 0), min(stop + RADIUS, length))
            for start, stop in spans[axis]
        )
    return tuple(wide)


def _to_source(source: Grid, grid: Grid, transform: Any) -> np.ndarray:
    rows = np.linalg.inv(index_map(source, grid, transform))
    rows[:, 3] += 0.5
    pairs = zip(rows, source.spatial_shape, strict=False)
    return np.array([row / length for row, length in pairs if length > 1])


def _weight(tile: _Tile, box: Box) -> np.ndarray:
    """Return a dome: 1 in a tile's middle, and nearly 0 at its border."""
    axes = np.ix_(*(np.arange(*span, dtype=np.float32) for span in box))
    weight = np.ones((1,) * len(box), np.float32)
    for *slopes, start in tile.to_source.tolist():
        terms = (s * a for s, a in zip(slopes, axes, strict=False) if s)
        share = sum(terms, np.float32(start))
        weight = weight * np.maximum(4 * share * (1 - share), 1e-5)
    return weight[..., None]


def _coarse(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    from scipy.ndimage import uniform_filter

    mean = partial(uniform_filter, size=2 * RADIUS + 1, axes=(-3, -2))
    if known.all():
        return mean(values)
    return known * mean(values) / mean(known, output='f4').clip(min=1e-4)


def _within(inner: Box, outer: Box) -> tuple[Any, ...]:
    return ..., *slices_of(within(inner, outer)), slice(None)
