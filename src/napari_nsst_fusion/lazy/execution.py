"""Where dask graphs run, and how a caller follows and stops them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from ..errors import Cancelled, FusionError
from .workers import SETTINGS, Flag, Progress, current_settings, given_threads

_LOCAL = ('threads', 'synchronous', 'processes')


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
        token = SETTINGS.set(replace(current_settings(), **given))
        stack.callback(SETTINGS.reset, token)
        yield


def report(stage: str, fraction: float) -> None:
    """Tell the caller how far a stage is, and stop if it has cancelled."""
    settings = current_settings()
    if settings.cancel is not None and settings.cancel.is_set():
        raise Cancelled
    if settings.progress is not None:
        settings.progress(stage, fraction)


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
    if (threads := given_threads()) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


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
