"""Indexing and stacking dask arrays without a task for each chunk."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from typing import Any

from dask.array.slicing import normalize_index
from dask.base import tokenize
from dask.task_spec import Task, TaskRef

from ..device import Array
from .chunks import BlockStep, Index, chunk_edges, chunk_spans
from .layers import from_blocks, from_tasks
from .regions import view

#: A chunk's number along an axis, the index into it, and the length taken.
#: A new axis has no number, and an axis that is dropped has no length.
_Cut = tuple[int | None, Any, int | None]


def lazy_slice(array: Array, index: Any) -> Array:
    index = normalize_index(index, array.shape)
    axes = iter(array.chunks)
    cuts: list[list[_Cut]] = [
        [(None, None, 1)] if entry is None else _cuts(next(axes), entry)
        for entry in index
    ]
    if not all(cuts) or all(entry == slice(None) for entry in index):
        return array[index]
    lengths = (tuple(length for *_, length in along) for along in cuts)
    chunks: Any = tuple(along for along in lengths if None not in along)
    name = f'sliced-{tokenize(array, index)}'
    task = partial(_task, array.name, cuts)
    return from_tasks(name, task, chunks, array, [array])


def lazy_stack(arrays: Sequence[Array]) -> Array:
    """Stack arrays of one type and chunking along a new last axis."""
    chunks = (*arrays[0].chunks, (1,) * len(arrays))
    return from_blocks('stacked', _stacking, arrays, chunks, arrays[0])


def _stacking(index: Index) -> BlockStep:
    return partial(view, region=(..., None)), index[-1:]


def _cuts(sizes: tuple[int, ...], entry: Any) -> list[_Cut]:
    picked = range(sum(sizes))[entry]
    if isinstance(picked, int):
        edges = chunk_edges(sizes)
        number = bisect_right(edges, picked) - 1
        return [(number, picked - edges[number], None)]
    if abs(picked.step) != 1:
        return []
    rising = picked[:: picked.step]
    cuts: list[_Cut] = []
    for number, (start, stop) in enumerate(chunk_spans(sizes)):
        low = max(rising.start, start) - start
        high = min(rising.stop, stop) - start
        backward = slice(high - 1, low - 1 if low else None, -1)
        if low < high:
            inner = slice(low, high) if picked.step > 0 else backward
            cuts.append((number, inner, high - low))
    return cuts[:: picked.step]


def _task(source: str, cuts: list[list[_Cut]], key: Any) -> Task:
    index = iter(key[1:])
    chosen = [along[next(index) if along[0][2] else 0] for along in cuts]
    chunk: Any = (
        source,
        *(number for number, *_ in chosen if number is not None),
    )
    return Task(key, view, TaskRef(chunk), tuple(cut[1] for cut in chosen))
