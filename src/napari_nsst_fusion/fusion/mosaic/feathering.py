"""Hiding the borders of sources that each cover a part of the result.

In an overlap the coarse brightness passes evenly from one source to the next.
Detail stays each source's own, for the method to choose from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...geometry.alignment import Alignment
from ...geometry.extents import index_map
from ...image import Array, Grid
from ...lazy.chunks import (
    Box,
    Spans,
    box_at,
    chunk_spans,
    chunks_of,
    overlap,
    reaching,
    slices_of,
    within,
    working_chunks,
)
from ...lazy.execution import is_lazy
from ...lazy.memory import as_dask
from .sheets import Sheets

#: Coarse brightness is the mean over this many pixels to each side.
RADIUS = 12


class _Tile(NamedTuple):
    """What a task needs to know of a source."""

    #: Where it has data, in the grid or in a block of it.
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
        self, alignment: Alignment, parts: Sequence[Array], sheets: Sheets
    ) -> list[Array]:
        """Feather an alignment's `parts`, and return the sheets, lazily.

        A block with its halo comes straight from the tiles that reach it, so
        none waits in memory for its neighbours.
        """
        from ...lazy.layers import from_blocks, with_own_tiles
        from ...lazy.regions import cut

        layout, boxes = alignment.layout, alignment.boxes
        frames = parts[0].shape[: -len(boxes[0]) - 1]
        shape = *frames, *layout.working.spatial_shape
        parts = list(map(_in_blocks, parts))
        tiles = [
            _Tile(box, _to_source(image, layout.working, transform))
            for box, image, transform in zip(
                boxes, layout.images, layout.transforms, strict=True
            )
        ]

        # Not functools.cache, which a graph that is to resume cannot pickle.
        made: dict[Any, list[Array]] = {}

        def pieces(spans: Any) -> list[Array]:
            if spans not in made:
                made[spans] = [
                    cut(part, _clipped(spans, box))
                    for part, box in zip(parts, boxes, strict=True)
                ]
            return made[spans]

        def sheet(number: int, spans: Spans) -> Array:
            inputs = pieces(outer := _widened(spans, shape))
            on_sheet = np.equal(sheets.owners, number)
            known = tiles, np.array(boxes), on_sheet, spans, outer
            step, meta = partial(self._step, *known), np.empty(0, np.float32)
            return from_blocks('feather', step, inputs, chunks_of(spans), meta)

        chunks = (*working_chunks(shape), parts[0].shape[-1:])
        spans = list(map(chunk_spans, chunks))
        return [
            with_own_tiles(sheet(number, spans), partial(sheet, number))
            for number in range(max(sheets.owners) + 1)
        ]

    def _step(
        self,
        tiles: list[_Tile],
        boxes: np.ndarray,
        on_sheet: np.ndarray,
        inner: Spans,
        outer: Spans,
        index: tuple[int, ...],
    ) -> Any:
        block, padded = (box_at(spans, index) for spans in (inner, outer))
        padded = padded[-boxes.shape[1] - 1 : -1]
        near = {
            n: tiles[n]._replace(box=overlap(tiles[n].box, padded) or ())
            for n in reaching(boxes, padded)
        }
        shown = on_sheet[[*near]]
        return partial(self._sheet, block, [*near.values()], shown), [*near]

    def _sheet(
        self,
        block: Box,
        tiles: list[_Tile],
        on_sheet: np.ndarray,
        *values: np.ndarray,
    ) -> np.ndarray:
        """Return a block of a sheet, given the tiles that are near it."""
        sheet = np.full([b - a for a, b in block], np.nan, np.float32)
        for index in np.flatnonzero(on_sheet).tolist():
            box = tiles[index].box
            place = block[-len(box) - 1 : -1]
            if shown := overlap(box, place):
                feathered = self._feathered(index, tiles, values)
                sheet[_within(shown, place)] = feathered[_within(shown, box)]
        return sheet

    def _feathered(
        self, index: int, tiles: list[_Tile], values: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return one tile's values, blended with those that overlap them."""
        tile = tiles[index]
        shared = {
            n: box
            for n, other in enumerate(tiles)
            if n != index and (box := overlap(tile.box, other.box))
        }
        if not shared:
            return values[index]
        starts, stops = np.transpose([*shared.values()], (2, 0, 1))
        hull = tuple(zip(starts.min(axis=0), stops.max(axis=0), strict=True))
        result = np.array(values[index], np.float32)
        blended = result[_within(hull, tile.box)]
        share = np.broadcast_to(_weight(tile, hull), blended.shape)
        total, heaviest = share.copy(), share.copy()
        change, least, most = np.zeros((3, *blended.shape), np.float32)
        for n, box in shared.items():
            part = _within(box, hull)
            other = values[n][_within(box, tiles[n].box)]
            with np.errstate(invalid='ignore', over='ignore'):
                gap = other.astype(np.float32) - blended[part]
            known = np.isfinite(gap)
            gap = np.where(known, gap, 0)
            weight = _weight(tiles[n], box) * known
            change[part] += weight * _coarse(gap, known)
            total[part] += weight
            np.maximum(heaviest[part], weight, out=heaviest[part])
            np.minimum(least[part], gap, out=least[part])
            np.maximum(most[part], gap, out=most[part])
        change /= total
        if not self.throughout:
            change *= 1 - share / heaviest
        # Leaving the sources' range would draw smudges beside bright things.
        blended += change.clip(least, most)
        return result


def _clipped(spans: Spans, box: Box) -> Spans:
    """Count a grid's (..., y, x, channel) spans within a spatial box."""
    clipped = list(spans)
    for axis, (start, stop) in enumerate(box, -len(box) - 1):
        ends = np.clip(spans[axis], start, stop) - start
        clipped[axis] = list(map(tuple, ends.tolist()))
    return clipped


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
