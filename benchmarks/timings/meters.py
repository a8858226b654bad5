"""Measuring time and memory, and printing them."""

import math
import time
import tracemalloc
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

import napari_nsst_fusion as nf

#: Quick jobs are repeated for at least this long, to steady their best time.
MIN_SECONDS = 0.3


def best_times(jobs, rounds=3, least_seconds=MIN_SECONDS):
    """Return each job's least wall-clock seconds.

    The jobs take turns, so that a slow spell of the machine hits them all.
    """
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            until, end = time.perf_counter() + least_seconds / rounds, 0
            while end < until:
                start = time.perf_counter()
                job()
                end = time.perf_counter()
                best[name] = min(best[name], end - start)
    return best


def peak_megabytes(job):
    """Return the most that Python and NumPy hold at once for `job`."""
    tracemalloc.start()
    try:
        job()
        return math.ceil(tracemalloc.get_traced_memory()[1] / 1e6)
    finally:
        tracemalloc.stop()


def cost(job, rounds=3):
    """Return the columns of time and memory that most tables have."""
    seconds = best_times({'job': job}, rounds)['job']
    return {'ms': milliseconds(seconds), 'Peak MB': peak_megabytes(job)}


@contextmanager
def one_thread():
    with nf.execution(workers=1), threadpool_limits(1):
        yield


def milliseconds(seconds):
    return f'{1e3 * seconds:.{1 if seconds < 0.1 else 0}f}'


def size(shape):
    return 'x'.join(map(str, shape))
