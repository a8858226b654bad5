"""Writing out the tasks behind a few keys of a large dask graph."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from dask.blockwise import Blockwise
from dask.core import keys_in_tasks
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, TaskRef


class Subgraph:
    """The `tasks` that `keys` need.

    The search stops at what an `earlier` subgraph computes. Those keys are
    listed as `shared`. `HighLevelGraph.cull` can do no such thing, and lists
    every key of the whole graph first.
    """

    def __init__(
        self, graph: HighLevelGraph, keys: list[Any], earlier: Subgraph | None
    ) -> None:
        self.keys = keys
        self.tasks: dict[Any, Any] = {}
        self.shared: set[Any] = set()
        pending = set(keys)
        while pending:
            if earlier is not None:
                self.shared.update(filter(earlier.computes, pending))
            found = _tasks_of(graph, pending - self.shared)
            self.tasks |= found
            needs = (_dependencies(graph, task) for task in found.values())
            pending = {
                k for keys in needs for k in keys if k not in self.tasks
            }

    def computes(self, key: Any) -> bool:
        if key in self.tasks:
            return not isinstance(self.tasks[key], DataNode)
        return key in self.shared


def _tasks_of(graph: HighLevelGraph, keys: Iterable[Any]) -> dict[Any, Any]:
    by_name = defaultdict(set)
    for key in keys:
        by_name[key[0] if isinstance(key, tuple) else key].add(key)
    tasks: dict[Any, Any] = {}
    for name, group in by_name.items():
        layer: Any = graph.layers.get(name, {})
        if isinstance(layer, Blockwise):
            # Any look into it would write out all its tasks.
            layer, _ = layer.cull(group, ())
        elif not all(key in layer for key in group):
            layer = _every_layer(graph, group)
        # What no layer holds is a future, whose value is on a cluster.
        tasks |= {key: _node(key, layer[key]) for key in group if key in layer}
    return tasks


def _every_layer(graph: HighLevelGraph, keys: set[Any]) -> Any:
    layers: list[Any] = [
        layer.cull(keys, ())[0] if isinstance(layer, Blockwise) else layer
        for layer in graph.layers.values()
        if not isinstance(layer, Blockwise)
        or any(key[0] == layer.output for key in keys)
    ]
    return ChainMap(*layers)


def _node(key: Any, task: Any) -> Any:
    """Mark plain values as data; dask also takes tuples and keys as tasks."""
    is_task = isinstance(task, GraphNode | TaskRef | tuple | list | dict | str)
    return task if is_task else DataNode(key, task)


def _dependencies(graph: HighLevelGraph, task: Any) -> Collection[Any]:
    if isinstance(task, GraphNode):
        return task.dependencies
    if isinstance(task, TaskRef):
        return ()
    return keys_in_tasks(graph.get_all_external_keys(), [task])
