"""Tasks that cut any boxes out of a dask array, reading each chunk once.

dask's own rechunk and overlap take a dozen tasks a tile, and one more for each
plane of each chunk. Here the graph stays small however the array is chunked.
"""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from ..device import Array
from .chunks import (
    Box,
    Chunks,
    Index,
    Region,
    Spans,
    box_at,
    chunk_edges,
    chunks_of,
    overlap,
    slices_of,
    within,
)
from .layers import from_tasks

#: What one task may hold of the chunks around its box.
_MAX_HELD_BYTES = 2**24
_MAX_SHALLOW_CHUNKS = 16
#: The function that makes a block, and the box that it takes, if any.
BoxStep = tuple[Callable[..., Any], Box | None]


def view(block: Array, region: Any) -> Array:
    return block[region]


def cut(array: Array, spans: Spans, depth: int = 1) -> Array:
    """Return a lazy array in blocks that may overlap, or be empty."""
    # dask takes ten times as long over a list as over its text.
    name = f'cut-{tokenize(array.name, str(spans))}'
    task = partial(_Regions(array, name).span_task, spans)
    return from_tasks(
        name, task, chunks_of(spans), array, [array], depth=depth
    )


def from_boxes(
    name: str,
    array: Array,
    prepare: Callable[[Array], Array],
    step: Callable[[Index], BoxStep],
    chunks: Chunks,
    depth: int,
) -> Array:
    """Make each float32 block from a box of `array`, as `step` says for it.

    Blocks that take the same box share one call to `prepare` its values.
    """
    task = partial(_Regions(array, name).prepared_task, prepare, step)
    meta = np.empty(0, np.float32)
    return from_tasks(name, task, chunks, meta, [array], depth=depth)


class _Regions:
    """Makes the tasks that cut boxes out of `array`, for the layer `name`.

    A box of many or large chunks is cut from bricks, which neighbouring boxes
    share. A brick is joined from copied pieces of chunks, so that no task
    holds all those chunks at once.
    """

    def __init__(self, array: Array, name: str) -> None:
        self._source, self._name = array.name, name
        self._itemsize = array.dtype.itemsize
        self._edges = list(map(chunk_edges, array.chunks))

    def span_task(self, spans: Spans, key: Any) -> Task:
        if isinstance(key[1], str):
            return self._part_task(key)
        return self._box_task(key, box_at(spans, key[1:]))

    def prepared_task(self, prepare: Any, step: Any, key: Any) -> Task:
        if key[1] == 'region':
            return Task(key, prepare, self._box_task(None, key[2]))
        if isinstance(key[1], str):
            return self._part_task(key)
        function, box = step(key[1:])
        region: Any = self._name, 'region', box
        return Task(key, function, *([TaskRef(region)] if box else []))

    def _box_task(self, key: Any, box: Box) -> Task:
        """Return the task, under `key`, that gives the values in `box`."""
        chunks = self._touched(box)
        count = math.prod(map(len, chunks))
        if not count:
            return Task(key, np.empty, [stop - start for start, stop in box])
        if count == 1 or (
            count <= _MAX_SHALLOW_CHUNKS and not self._is_heavy(chunks)
        ):
            return _joined(key, box, self._chunks(box))
        bricks = {b: (self._name, 'brick', b) for b in self._bricks(box)}
        return _joined(key, box, bricks)

    def _part_task(self, key: Any) -> Task:
        """Return the task of a brick or a piece that another refers to."""
        _, kind, box = key
        chunks = self._chunks(box)
        if kind == 'piece':
            ((whole, chunk),) = chunks.items()
            return Task(key, _copied, TaskRef(chunk), _relative(box, whole))
        if self._is_heavy(self._touched(box)):
            for whole in list(chunks):
                if (piece := overlap(whole, box)) and piece != whole:
                    del chunks[whole]
                    chunks[piece] = self._name, 'piece', piece
        return _joined(key, box, chunks)

    def _touched(self, box: Box) -> list[range]:
        return [
            range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
            for edges, (start, stop) in zip(self._edges, box, strict=True)
        ]

    def _chunks(self, box: Box) -> dict[Box, Any]:
        """Return the keys of the chunks that `box` touches, by their boxes."""
        keys = {}
        for index in itertools.product(*self._touched(box)):
            places = zip(self._edges, index, strict=True)
            whole = tuple((edges[i], edges[i + 1]) for edges, i in places)
            keys[whole] = self._source, *index
        return keys

    def _is_heavy(self, chunks: list[range]) -> bool:
        spans = zip(self._edges, chunks, strict=True)
        size = math.prod(e[r.stop] - e[r.start] for e, r in spans)
        return size * self._itemsize > _MAX_HELD_BYTES

    def _bricks(self, box: Box) -> list[Box]:
        """Deepen a thin box within its chunks, for its neighbours to share."""
        lengths = [high - low for low, high in box]
        spans = list(
            zip(self._edges, self._touched(box), lengths, strict=True)
        )
        excess = [(e[r.stop] - e[r.start]) / n for e, r, n in spans]
        axis = excess.index(max(excess))
        edges, touched, length = spans[axis]
        layer = math.prod(lengths) // length * self._itemsize
        depth = _MAX_HELD_BYTES // layer
        if excess[axis] < 2 or depth < 2 * length:
            return [box]
        low, high = box[axis]
        return [
            (*box[:axis], (start, stop), *box[axis + 1 :])
            for i in touched
            for start in range(edges[i], edges[i + 1], depth)
            if start < high
            and (stop := min(start + depth, edges[i + 1])) > low
        ]


def _joined(key: Any, box: Box, parts: dict[Box, Any]) -> Task:
    boxes, blocks = list(parts), list(map(TaskRef, parts.values()))
    if len(parts) > 1:
        return Task(key, partial(_join, box, boxes), *blocks)
    return Task(key, view, blocks[0], _relative(box, boxes[0]))


def _relative(inner: Box, outer: Box) -> Region:
    return slices_of(within(inner, outer))


def _copied(block: Array, region: Region) -> Array:
    return block[region].copy(order='K')


def _join(box: Box, boxes: Sequence[Box], *blocks: Array) -> Array:
    joined = np.empty_like(blocks[0], shape=[b - a for a, b in box])
    for whole, block in zip(boxes, blocks, strict=True):
        if shared := overlap(whole, box):
            joined[_relative(shared, box)] = block[_relative(shared, whole)]
    return joined
