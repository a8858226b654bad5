"""Visiting every block of some arrays, a slab of them at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..device import Array
from .chunks import Region, Spans, box_at, chunk_spans, slices_of
from .execution import report
from .workers import worker_count

#: Tuned on the growth study of benchmarks/large_data.py.
MAX_SLAB_TASKS = 4096
#: Workers idle at the end of a slab, for half a block each.
MIN_BLOCKS_PER_WORKER = 8


class Visit(NamedTuple):
    """A `function` to call with the region and the values of each block."""

    array: Array
    function: Callable[[Region, Array], Any] = lambda _, block: block
    #: Given a block's index, says whether it is needed.
    needs: Callable[[tuple[int, ...]], bool] = lambda _: True


def visit_blocks(
    visits: Sequence[Visit], stage: str, slab_blocks: int | None = None
) -> Iterator[tuple[int, Region, Any]]:
    """Give the visit's number, the region and the result for each block.

    The arrays advance together, so that work which they share is done once. A
    slab's results are held until it ends; give `slab_blocks` if they are
    large.
    """
    if not visits:
        return
    from dask.highlevelgraph import HighLevelGraph

    from .layers import from_blocks, shared_depth
    from .schedulers import run_slabs

    arrays = [visit.array for visit in visits]
    spans = [list(map(chunk_spans, array.chunks)) for array in arrays]
    visiting = [
        from_blocks(
            'visit',
            partial(_step, function, cuts),
            [array],
            array.chunks,
            array,
            by_content=False,
        )
        for (array, function, _), cuts in zip(visits, spans, strict=True)
    ]
    names = [array.name for array in visiting]
    graph = HighLevelGraph.merge(*(array.dask for array in visiting))
    size = slab_blocks or MAX_SLAB_TASKS // len(graph.layers) * len(visits)
    size = max(size, MIN_BLOCKS_PER_WORKER * worker_count())
    count = math.ceil(sum(array.npartitions for array in arrays) / size)
    planned, running = itertools.tee(
        _slabs(visits, count, shared_depth(graph))
    )
    keys = ([(names[n], *index) for n, index in slab] for _, slab in planned)
    report(stage, 0.0)
    results = run_slabs(
        graph, keys, lambda done: report(stage, (position + done) / count)
    )
    with closing(results):
        for position, slab in running:  # noqa: B007
            for (n, index), result in zip(slab, next(results), strict=True):
                yield n, slices_of(box_at(spans[n], index)), result
    report(stage, 1.0)


def plane_order(array: Array) -> list[int]:
    """Return the axes of a dask array, those that count planes first."""
    axes = range(array.ndim)
    counting = [axis for axis in axes if array.chunksize[axis] == 1]
    # Where the plane comes first, as in NIfTI, the slowest axis is the last.
    counting.sort(reverse=0 not in counting)
    return counting + [axis for axis in axes if axis not in counting]


def _slabs(
    visits: Sequence[Visit], count: int, depth: int
) -> Iterator[tuple[int, Any]]:
    """Cut the blocks of each array into `count` runs; skip empty slabs."""
    sweeps = [_sweep(visit.array, depth) for visit in visits]
    for position in range(count):
        slab = []
        for number, (array, _, needs) in enumerate(visits):
            done = array.npartitions * position // count
            due = array.npartitions * (position + 1) // count
            indices = itertools.islice(sweeps[number], due - done)
            slab += [(number, index) for index in indices if needs(index)]
        if slab:
            yield position, slab


def _sweep(array: Array, depth: int) -> Iterator[tuple[int, ...]]:
    """Give the blocks' indices by rows of tiles, `depth` planes at a time."""
    order = plane_order(array)
    stacked = [a for a in order if array.chunksize[a] == 1 < array.shape[a]]
    *frames, z = stacked or order[:1]
    depth = depth if stacked else 1
    within = [axis for axis in order if axis not in (*frames, z)]
    places = np.argsort([*frames, z, *within]).tolist()
    counts = array.numblocks
    for *frame, first in itertools.product(
        *(range(counts[axis]) for axis in frames), range(0, counts[z], depth)
    ):
        for *tile, plane in itertools.product(
            *(range(counts[axis]) for axis in within),
            range(first, min(first + depth, counts[z])),
        ):
            index = *frame, plane, *tile
            yield tuple(index[place] for place in places)


def _step(function: Any, spans: Spans, index: tuple[int, ...]) -> Any:
    return partial(function, slices_of(box_at(spans, index))), [0]
