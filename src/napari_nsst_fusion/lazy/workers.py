"""The scheduler and the threads that are in force on the calling thread."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, Protocol

#: Called with the stage's name and the fraction of it that is done.
Progress = Callable[[str, float], None]
#: dask's names for its schedulers that run tasks in this process.
THREADED = ('threads', 'threading')
SYNCHRONOUS = ('synchronous', 'sync', 'single-threaded')


class Flag(Protocol):
    """Such as a `threading.Event`."""

    def is_set(self) -> bool: ...


@dataclass(frozen=True)
class _Settings:
    workers: int | None = None
    scheduler: Any = None
    progress: Progress | None = None
    cancel: Flag | None = None


SETTINGS: ContextVar[_Settings] = ContextVar('execution')


def current_settings() -> _Settings:
    return SETTINGS.get(_Settings())


def task_context() -> Context:
    """Return this thread's settings for a task, which reports no progress."""
    context = copy_context()
    context.run(SETTINGS.set, replace(current_settings(), progress=None))
    return context


def current_scheduler() -> Any:
    """Return a `Client`, or whatever else dask takes as a scheduler."""
    scheduler = current_settings().scheduler or _configured('scheduler')
    is_open = scheduler in (None, 'dask.distributed', 'distributed')
    # dask's own search imports distributed, which takes half a second.
    if is_open and 'distributed' in sys.modules:
        import distributed  # Waits if another thread is still importing it.

        with suppress(ValueError):
            return distributed.get_client()
    return scheduler or 'threads'


def is_client(scheduler: Any) -> bool:
    return hasattr(scheduler, 'gather')


def shares_memory() -> bool:
    """Say whether tasks are sure to run in this process."""
    scheduler = current_scheduler()
    if scheduler in THREADED:
        return isinstance(_configured('pool'), ThreadPoolExecutor | None)
    return scheduler in SYNCHRONOUS


def thread_count() -> int:
    """Return how many of this machine's cores to use."""
    from dask.system import CPU_COUNT

    return given_threads() or CPU_COUNT


def worker_count() -> int:
    """Return how many tasks may run at once."""
    if is_client(scheduler := current_scheduler()):
        return max(sum(scheduler.nthreads().values()), 1)
    return thread_count()


def given_threads() -> int | None:
    settings = current_settings()
    if (settings.scheduler or _configured('scheduler')) in SYNCHRONOUS:
        return 1
    return settings.workers or _configured('num_workers')


def _configured(key: str) -> Any:
    """Look in dask's settings, without importing it for a lone plane."""
    if 'dask' not in sys.modules:
        return None
    import dask

    return dask.config.get(key, None)
