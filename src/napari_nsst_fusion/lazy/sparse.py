"""Working in blocks on arrays that each cover only a part of their grid.

A dask layer for each step would have a task for every source in every block.
Here the steps are only noted, and a block's one task leaves out those of the
sources that do not reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from dask.task_spec import Task

from ..device import Array
from .chunks import Box, box_at, chunk_spans
from .layers import block_of, from_tasks
from .tiling import Blocks


class _Step(NamedTuple):
    function: Callable[..., Any]
    #: Arrays with halos, or earlier steps.
    inputs: Sequence[Any]
    #: For each input, the sources that it comes from.
    owners: Sequence[frozenset[int]]


@dataclass(frozen=True)
class SparseBlocks(Blocks):
    """Blocks of arrays that are NaN outside their `boxes`.

    `measure` tells its function which arrays are `present`, unless all are.
    `combine` passes on a step that is left alone, and `assemble` gives NaN
    where no source reaches.
    """

    #: Along the axes that have y and x last.
    boxes: Sequence[Box] = ()
    #: The source of each box; by default, they have one each.
    owners: Sequence[int] = ()

    def measure(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Array],
        owners: Sequence[int] = (),
    ) -> Any:
        return _Step(
            self._on_blocks(function),
            list(map(self._with_halos, arrays)),
            [frozenset([owner]) for owner in owners],
        )

    def combine(self, function: Callable[..., Any], *steps: Any) -> Any:
        owners = [frozenset().union(*step.owners) for step in steps]
        return _Step(function, steps, owners)

    def assemble(self, step: Any, channels: int) -> Array:
        step = self.combine(self._shaped, step)
        halos = (*(0,) * len(self.chunks), *self.halos)[-len(self.chunks) :]
        spans = list(map(chunk_spans, self.chunks, halos))
        chunks = (*self.chunks, (channels,))
        boxes, owners = (
            np.array(self.boxes),
            self.owners or range(len(self.boxes)),
        )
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
    step: _Step,
    boxes: np.ndarray,
    owners: Sequence[int],
    spans: list[Any],
    chunks: Any,
    key: Any,
) -> Task:
    if near := reaching(boxes, box_at(spans, key[1:-1])):
        return _nested(step, {owners[box] for box in near}, key[1:], key)
    shape = tuple(sizes[i] for sizes, i in zip(chunks, key[1:], strict=True))
    return Task(key, np.full, shape, np.nan, 'f4')


def _nested(step: _Step, present: set[int], index: Any, key: Any) -> Task:
    kept = [n for n, owners in enumerate(step.owners) if owners & present]
    inputs = [step.inputs[n] for n in kept]
    some = len(kept) < len(step.inputs)
    if isinstance(inputs[0], _Step):
        parts = [_nested(own, present, index, None) for own in inputs]
        if some and len(parts) == 1:
            return parts[0]
        return Task(key, step.function, *parts)
    measure = partial(
        step.function, block_id=index, **{'present': kept} if some else {}
    )
    blocks = (block_of(a.name, a.numblocks, index) for a in inputs)
    return Task(key, measure, *blocks)


def _arrays(step: Any) -> list[Array]:
    if not isinstance(step, _Step):
        return [step]
    return [array for own in step.inputs for array in _arrays(own)]


def _named(step: Any) -> Any:
    if not isinstance(step, _Step):
        return step.name
    return step.function, list(map(_named, step.inputs))
