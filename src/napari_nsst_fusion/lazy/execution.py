"""Where dask graphs run, and how a caller follows and stops them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Protocol

from ..errors import Cancelled, FusionError

#: Called with the stage's name and the fraction of it that is done.
Progress = Callable[[str, float], None]
#: dask's names for its schedulers that run tasks in this process.
THREADED = ('threads', 'threading')
SYNCHRONOUS = ('synchronous', 'sync', 'single-threaded')
_LOCAL = ('threads', 'synchronous', 'processes')


class Flag(Protocol):
    """Such as a `threading.Event`."""

    def is_set(self) -> bool: ...


@dataclass(frozen=True)
class _Settings:
    workers: int | None = None
    scheduler: Any = None
    progress: Progress | None = None
    cancel: Flag | None = None


_SETTINGS: ContextVar[_Settings] = ContextVar('execution')


def _settings() -> _Settings:
    return _SETTINGS.get(_Settings())


@contextmanager
def execution(
    *,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    cancel: Flag | None = None,
) -> Iterator[None]:
    """Set how this thread's reading, fusing, scoring and writing run.

    Parameters
    ----------
    workers : int, optional
        Threads to use; by default one per core.
    scheduler : str or distributed.Client, optional
        A cluster or its address, or 'threads', 'synchronous' or 'processes'.
        By default the one that dask would use: that of `dask.config`, or the
        active `Client`, or else threads.
    progress : callable, optional
        Called with the name of the stage and its fraction done.
    cancel : threading.Event, optional
        Once it is set, the work stops with `Cancelled`.

    Examples
    --------
    >>> import numpy as np, napari_nsst_fusion as nf
    >>> stages = []
    >>> with execution(workers=1, progress=lambda s, _: stages.append(s)):
    ...     fused = nf.fuse([np.eye(32), np.eye(32)[::-1]])
    >>> stages[-1]
    'Fusing'
    """
    if not (
        workers is None or (isinstance(workers, Integral) and workers > 0)
    ):
        raise FusionError(
            f'workers={workers!r} is not valid; give an integer, 1 or more.'
        )
    with ExitStack() as stack:
        if isinstance(scheduler, str) and scheduler not in _LOCAL:
            scheduler = stack.enter_context(_connect(scheduler))
        given = {
            'workers': workers,
            'scheduler': scheduler,
            'progress': progress,
            'cancel': cancel,
        }
        given = {key: v for key, v in given.items() if v is not None}
        token = _SETTINGS.set(replace(_settings(), **given))
        stack.callback(_SETTINGS.reset, token)
        yield


def report(stage: str, fraction: float) -> None:
    """Tell the caller how far a stage is, and stop if it has cancelled."""
    settings = _settings()
    if settings.cancel is not None and settings.cancel.is_set():
        raise Cancelled
    if settings.progress is not None:
        settings.progress(stage, fraction)


def task_context() -> Context:
    """Return this thread's settings for a task, which reports no progress."""
    context = copy_context()
    context.run(_SETTINGS.set, replace(_settings(), progress=None))
    return context


def current_scheduler() -> Any:
    """Return a `Client`, or whatever else dask takes as a scheduler."""
    scheduler = _settings().scheduler or _configured('scheduler')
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

    return _threads() or CPU_COUNT


def worker_count() -> int:
    """Return how many tasks may run at once."""
    if is_client(scheduler := current_scheduler()):
        return max(sum(scheduler.nthreads().values()), 1)
    return thread_count()


def compute(*lazy: Any, stage: str = 'Computing') -> tuple[Any, ...]:
    """Compute dask collections in one graph; anything else passes through.

    That suits planes and samples. `in_memory` loads volumes slab by slab.
    """
    report(stage, 0.0)
    if collections := list(filter(is_lazy, lazy)):
        from .schedulers import run_together

        results = run_together(collections, partial(report, stage))
        lazy = tuple(next(results) if is_lazy(item) else item for item in lazy)
    report(stage, 1.0)
    return lazy


def is_lazy(array: Any) -> bool:
    return hasattr(array, '__dask_graph__')


def side_by_side(
    function: Callable[[Any], Any], items: Iterable[Any]
) -> list[Any]:
    """Map a few short jobs over this machine's threads, without dask."""
    if (threads := _threads()) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def _threads() -> int | None:
    settings = _settings()
    if (settings.scheduler or _configured('scheduler')) in SYNCHRONOUS:
        return 1
    return settings.workers or _configured('num_workers')


def _configured(key: str) -> Any:
    """Look in dask's settings, without importing it for a lone plane."""
    if 'dask' not in sys.modules:
        return None
    import dask

    return dask.config.get(key, None)


def _connect(address: str) -> Any:
    if ':' not in address:
        raise FusionError(
            f'scheduler={address!r} is not valid; give an address such as '
            f'tcp://127.0.0.1:8786, or one of {", ".join(_LOCAL)}.'
        )
    try:
        import distributed
    except ImportError:
        raise FusionError(
            'A cluster needs dask.distributed; install the "cluster" extra.'
        ) from None
    try:
        return distributed.Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError):
        raise FusionError(
            f'No dask scheduler answers at {address}; check the address.'
        ) from None
