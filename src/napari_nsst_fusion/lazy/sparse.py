"""Working in blocks on arrays that each cover only a part of their grid.

A dask layer for each step would have a task for every source in every block.
Here the steps are only noted, and a block's one task leaves out those of the
sources that do not reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..device import Array
from .chunks import Box, Chunks, Spans, box_at


class Step(NamedTuple):
    """A function of blocks that is noted, for each block's task to call."""

    function: Callable[..., Any]
    #: Arrays with halos, or earlier steps.
    inputs: Sequence[Any]
    #: For each input, the sources that it comes from.
    owners: Sequence[frozenset[int]]


def from_step(
    step: Step,
    boxes: np.ndarray,
    owners: Sequence[int],
    spans: Spans,
    chunks: Chunks,
) -> Array:
    """Return the float32 array that `step` makes of blocks with `spans`."""
    from dask.base import tokenize

    from .layers import from_tasks

    task = partial(_block_task, step, boxes, owners, spans, chunks)
    name = f'fuse-{tokenize(_named(step), chunks, boxes, owners)}'
    meta = np.empty((0,) * len(chunks), np.float32)
    return from_tasks(name, task, chunks, meta, _arrays(step))


def reaching(boxes: np.ndarray, box: Box) -> list[int]:
    """Return which of (n, axis, 2) `boxes` overlap the last axes of `box`."""
    starts, stops = np.transpose(box[-boxes.shape[1] :])
    overlaps = (boxes[..., 0] < stops) & (boxes[..., 1] > starts)
    return np.flatnonzero(overlaps.all(axis=1)).tolist()


def _block_task(
    step: Step,
    boxes: np.ndarray,
    owners: Sequence[int],
    spans: Spans,
    chunks: Chunks,
    key: Any,
) -> Any:
    from dask.task_spec import Task

    if near := reaching(boxes, box_at(spans, key[1:-1])):
        return _nested(step, {owners[box] for box in near}, key[1:], key)
    shape = tuple(sizes[i] for sizes, i in zip(chunks, key[1:], strict=True))
    return Task(key, np.full, shape, np.nan, 'f4')


def _nested(step: Step, present: set[int], index: Any, key: Any) -> Any:
    from dask.task_spec import Task

    from .layers import block_of

    kept = [n for n, owners in enumerate(step.owners) if owners & present]
    inputs = [step.inputs[n] for n in kept]
    some = len(kept) < len(step.inputs)
    if isinstance(inputs[0], Step):
        parts = [_nested(part, present, index, None) for part in inputs]
        if some and len(parts) == 1:
            return parts[0]
        return Task(key, step.function, *parts)
    measure = partial(
        step.function, block_id=index, **{'present': kept} if some else {}
    )
    blocks = (block_of(a.name, a.numblocks, index) for a in inputs)
    return Task(key, measure, *blocks)


def _arrays(step: Any) -> list[Array]:
    if not isinstance(step, Step):
        return [step]
    return [array for part in step.inputs for array in _arrays(part)]


def _named(step: Any) -> Any:
    if not isinstance(step, Step):
        return step.name
    return step.function, list(map(_named, step.inputs))
