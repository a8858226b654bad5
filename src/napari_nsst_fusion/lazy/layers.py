"""dask arrays whose tasks are made only when their blocks are asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Task, TaskRef

from ..device import Array
from .chunks import BlockStep, Chunks, Index, Spans


def from_tasks(
    name: str,
    task: Callable[[Any], Any],
    chunks: Chunks,
    meta: Array,
    inputs: Sequence[Array] = (),
    *,
    depth: int = 1,
) -> Array:
    """Return an array that costs nothing to build, whatever its size.

    `task` is given the key of a block, ``(name, *index)``, and returns its
    task. That may refer to blocks of `inputs`, and to further keys that begin
    with `name`, whose tasks it must give too. If the blocks are planes cut
    from deep chunks, `depth` says how many planes share a chunk.
    """
    layer = _OnDemand(name, task, tuple(map(len, chunks)), depth)
    graph = HighLevelGraph.from_collections(name, layer, inputs)
    return da.Array(graph, name, chunks, meta=meta)


def from_blocks(
    label: str,
    step: Callable[[Index], BlockStep],
    inputs: Sequence[Array],
    chunks: Chunks,
    meta: Array,
    *,
    by_content: bool = True,
) -> Array:
    """Make each block from blocks of the same index, as `step` says for it.

    With `by_content`, the same work gets the same name in any process.
    """
    sources = [(array.name, array.numblocks) for array in inputs]
    token = tokenize(step, sources, chunks) if by_content else uuid4().hex
    task = partial(_block_task, step, sources)
    return from_tasks(f'{label}-{token}', task, chunks, meta, inputs)


def _block_task(
    step: Callable[[Index], BlockStep],
    sources: list[tuple[str, Index]],
    key: Any,
) -> Task:
    function, numbers = step(index := key[1:])
    blocks = (_block_of(*sources[n], index) for n in numbers)
    return Task(key, function, *blocks)


def _block_of(name: str, counts: Sequence[int], index: Index) -> TaskRef:
    """Refer to a block of an array, whose axes of one block broadcast."""
    key: Any = (name, *map(operator.mod, index, counts))
    return TaskRef(key)


def with_own_tiles(array: Array, tiles: Callable[[Spans], Array]) -> Array:
    """Let an array from `from_tasks` make overlapping tiles itself.

    Tiles that are cut from their neighbours must keep those waiting, and for
    a stack of colour frames that goes to disk. `tiles` is given the spans of
    the blocks along each axis.
    """
    layer: Any = array.dask.layers[array.name]
    layer.tiles = tiles
    return array


def own_tiles(array: Array) -> Callable[[Spans], Array] | None:
    layer = array.dask.layers.get(array.name)
    return layer.tiles if isinstance(layer, _OnDemand) else None


def shared_depth(graph: HighLevelGraph) -> int:
    """Return the most planes that are cut from one chunk in the graph."""
    layers = graph.layers.values()
    return max(layer.depth for layer in layers if isinstance(layer, _OnDemand))


class _OnDemand(Layer):
    has_legacy_tasks = False
    tiles: Callable[[Spans], Array] | None = None

    def __init__(
        self,
        name: str,
        task: Callable[[Any], Any],
        counts: tuple[int, ...],
        depth: int,
    ) -> None:
        super().__init__()
        self.name, self.task, self.counts = name, task, counts
        self.depth = depth

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[Any]:
        return {(self.name, *index) for index in np.ndindex(self.counts)}

    def cull(self, keys: set[Any], all_hlg_keys: Any = ()) -> tuple[Any, Any]:
        tasks, pending = {}, list(keys)
        while pending:
            if (key := pending.pop()) in self and key not in tasks:
                tasks[key] = self.task(key)
                pending.extend(tasks[key].dependencies)
        needs = {key: set(task.dependencies) for key, task in tasks.items()}
        return MaterializedLayer(tasks, annotations=self.annotations), needs

    def __contains__(self, key: Any) -> bool:
        return isinstance(key, tuple) and key[:1] == (self.name,)

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            raise KeyError(key)
        return self.task(key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.cull(self.get_output_keys())[0])

    def __len__(self) -> int:
        return len(self.cull(self.get_output_keys())[0])
