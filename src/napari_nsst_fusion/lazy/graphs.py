"""Writing out the tasks behind a few keys of a large dask graph."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from dask.blockwise import Blockwise
from dask.core import keys_in_tasks
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

from .regions import view

#: Nested tasks run recursively, so this keeps well within Python's limit.
_MAX_NESTING = 24


class Subgraph:
    """The `tasks` that `keys` need, and the `dependencies` of each.

    The search stops at what an `earlier` subgraph computes. Those keys are
    listed as `shared`. `HighLevelGraph.cull` can do no such thing, and lists
    every key of the whole graph first.
    """

    def __init__(
        self, graph: HighLevelGraph, keys: list[Any], earlier: Subgraph | None
    ) -> None:
        self.keys = keys
        self.tasks: dict[Any, Any] = {}
        self.dependencies: dict[Any, Collection[Any]] = {}
        self.shared: set[Any] = set()
        pending = set(keys)
        while pending:
            if earlier is not None:
                self.shared.update(filter(earlier.computes, pending))
            found = _tasks_of(graph, pending - self.shared)
            self.tasks |= found
            pending = set()
            for key, task in found.items():
                self.dependencies[key] = _dependencies(graph, task)
                pending.update(self.dependencies[key])
            pending = {key for key in pending if key not in self.tasks}

    def computes(self, key: Any) -> bool:
        if key in self.tasks:
            return not isinstance(self.tasks[key], DataNode)
        return key in self.shared

    def nested(self, kept: Collection[Any]) -> dict[Any, Any]:
        """Nest data, views and chains inside the tasks that use them.

        Apart they make a cheap method, such as the overlay, a sixth slower.
        dask's own fusion sorts each chain again as it runs it, under the GIL.
        """
        tasks, outputs = dict(self.tasks), {*self.keys, *kept}
        users = Counter(k for keys in self.dependencies.values() for k in keys)
        data = {k for k, task in tasks.items() if isinstance(task, DataNode)}
        depths: Counter[Any] = Counter()

        def can_nest(key: Any, is_only_input: bool) -> bool:
            task = tasks.get(key)
            return (
                isinstance(task, Task)
                and users[key] == 1
                and key not in outputs
                and depths[key] < _MAX_NESTING
                and (is_only_input or task.func is view)
            )

        # What has a single user was found after it, so this nests it first.
        for key in reversed(self.tasks):
            if isinstance(task := tasks.get(key), Task):
                inputs = task.dependencies - data
                inner = [k for k in inputs if can_nest(k, len(inputs) == 1)]
                depths[key] = 1 + max((depths[k] for k in inner), default=0)
                parts = {k: tasks[k] for k in task.dependencies & data}
                parts |= {k: tasks.pop(k) for k in inner}
                users.subtract(parts.keys())
                tasks[key] = task.substitute(parts)
        unused = {key for key in data - outputs if not users[key]}
        return {key: task for key, task in tasks.items() if key not in unused}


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
