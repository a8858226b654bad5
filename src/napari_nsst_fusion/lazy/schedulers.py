"""Running a dask graph a slab at a time, on the scheduler in force."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.cache import Cache
from dask.callbacks import Callback
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.local import SynchronousExecutor, get_async, nested_get
from dask.task_spec import DataNode

from .graphs import Subgraph
from .spill import SpillingCache, owner
from .workers import (
    SYNCHRONOUS,
    THREADED,
    current_scheduler,
    is_client,
    task_context,
    thread_count,
)

_POLL_SECONDS = 0.1
#: Just under the most that glibc adapts to.
_LARGE_BLOCK_BYTES = 2**25 - 2**16


def run_slabs(
    graph: HighLevelGraph,
    slabs: Iterable[list[Any]],
    progress: Callable[[float], None],
) -> Generator[list[Any], None, None]:
    """Give the results of each list of keys, with `progress` through each.

    Tasks are written out for two slabs at a time. What both need is computed
    once and handed on, such as a deep chunk or the source of a halo.
    """
    scheduler, slabs = current_scheduler(), iter(slabs)
    with ExitStack() as stack:
        kind = _Cluster if is_client(scheduler) else _Local
        runner = kind(scheduler, stack)
        following = Subgraph(graph, next(slabs, []), None)
        while (slab := following).keys:
            following = Subgraph(graph, next(slabs, []), slab)
            yield runner.run(slab, following.shared, progress)
            if not all(key in runner.held for key in following.shared):
                # A scheduler of the user's own need not use our cache.
                following = Subgraph(graph, following.keys, None)


def run_together(
    collections: list[Any], progress: Callable[[float], None]
) -> Iterator[Any]:
    """Compute collections as one slab."""
    graph = HighLevelGraph.merge(*(c.__dask_graph__() for c in collections))
    keys = list(flatten([c.__dask_keys__() for c in collections]))
    (results,) = run_slabs(graph, [keys], progress)
    by_key = dict(zip(keys, results, strict=True))
    for collection in collections:
        finish, arguments = collection.__dask_postcompute__()
        yield finish(
            nested_get(collection.__dask_keys__(), by_key), *arguments
        )


class _Local:
    def __init__(self, scheduler: Any, stack: ExitStack) -> None:
        _reuse_freed_memory()
        self.held = stack.enter_context(closing(SpillingCache()))
        self._get = _local_get(scheduler, stack)

    def run(
        self, slab: Subgraph, kept: set[Any], progress: Callable[[float], None]
    ) -> list[Any]:
        held, tasks = self.held, slab.nested(kept)
        held.kept, held.outputs = kept, set(slab.keys)
        held.inputs = {
            id(owner(task.value))
            for task in slab.tasks.values()
            if isinstance(task, DataNode)
        }
        count, finished = sum(map(slab.computes, tasks)), itertools.count(1)

        def after_task(*_: Any) -> None:
            progress(next(finished) / count)

        tasks |= {key: DataNode(key, None) for key in slab.shared}
        callbacks = [*_users_callbacks(), (None, None, None, after_task, None)]
        results = self._get(tasks, slab.keys, cache=held, callbacks=callbacks)
        held.release()
        return list(results)


@cache
def _reuse_freed_memory() -> None:
    """Free one large array, which is never touched.

    glibc keeps twice the largest freed block for reuse; see mallopt(3). With
    less, each task faults its memory in afresh, which takes a quarter longer.
    """
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)


def _local_get(scheduler: Any, stack: ExitStack) -> Callable[..., Any]:
    if scheduler in THREADED and (given := dask.config.get('pool', None)):
        return partial(dask.threaded.get, pool=given)
    threads = thread_count()
    if scheduler in ('processes', 'multiprocessing'):
        get = get_scheduler(scheduler=scheduler)
        return partial(get, optimize_graph=False, num_workers=threads)
    if scheduler not in (*THREADED, *SYNCHRONOUS):
        return partial(
            get_scheduler(scheduler=scheduler), optimize_graph=False
        )
    if threads == 1:
        submit = partial(SynchronousExecutor().submit, task_context().run)
        return partial(get_async, submit, 1)
    pool = ThreadPoolExecutor(threads)
    # This waits for the tasks that have begun: none outlives an error.
    stack.callback(pool.shutdown, cancel_futures=True)
    # With one task waiting, a thread need not idle while dask picks the next.
    return partial(get_async, pool.submit, threads + 1)


def _users_callbacks() -> list[Any]:
    """Leave out an opportunistic cache: napari's races with its viewer."""
    return [
        hooks
        for hooks in Callback.active.copy()
        if not isinstance(getattr(hooks[0], '__self__', None), Cache)
    ]


class _Cluster:
    def __init__(self, client: Any, stack: ExitStack) -> None:
        import distributed

        with suppress(ValueError):
            distributed.get_worker()
            # A task that waits for others must give up its worker's thread.
            stack.enter_context(distributed.worker_client())
        self._client = client
        self.held: dict[Any, Any] = {}

    def run(
        self, slab: Subgraph, kept: set[Any], progress: Callable[[float], None]
    ) -> list[Any]:
        import distributed

        keys = [*slab.keys, *kept]
        tasks = da.optimize(slab.tasks | self.held, keys)
        futures = self._client.get(tasks, keys, sync=False)
        self.held = dict(zip(kept, futures[len(slab.keys) :], strict=True))
        try:
            while (done := sum(f.done() for f in futures)) < len(futures):
                progress(done / len(futures))
                with suppress(TimeoutError), self._client.as_current():
                    distributed.wait(futures, timeout=_POLL_SECONDS)
        except BaseException:
            self._client.cancel(futures)
            raise
        return self._client.gather(futures[: len(slab.keys)])
