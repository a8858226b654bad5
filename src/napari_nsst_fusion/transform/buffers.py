"""Work arrays that each thread uses again, block after block.

Fresh memory must be faulted in page by page, which adds up to a third to the
time that a plane takes.
"""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any

import numpy as np

from ..image import Array

#: Enough for a tile of two sources; what is larger is allocated afresh.
_MAX_SPARE_BYTES = 32 * 2**20
#: Enough for the FFTs of a tile. Pages that are never touched cost nothing.
_SCRATCH_BYTES = 8 * 2**20
CACHE_LINE = 64
_THREAD = threading.local()


def work_array(
    shape: tuple[int, ...], dtype: Any, xp: Any = np, *, zeroed: bool = False
) -> Array:
    """Return an array that starts on a cache line, and is unset or `zeroed`.

    Its memory goes back to this thread's spares when its last view is gone.
    """
    array = _recycled(shape, dtype) if xp is np else xp.empty(shape, dtype)
    if zeroed:
        # As bytes, it is several times as quick.
        array.view(np.uint8).fill(0)
    return array


def _recycled(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    spares = vars(_THREAD).setdefault('spares', [])
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    # The last to come back is the likeliest to be in the cache still.
    for place in reversed(range(len(spares))):
        if len(spares[place]) == nbytes:
            memory = spares.pop(place)
            break
    else:
        loose = np.empty(nbytes + CACHE_LINE, np.uint8)
        memory = loose[-loose.ctypes.data % CACHE_LINE :][:nbytes].data
    while sum(map(len, spares)) > _MAX_SPARE_BYTES:
        del spares[0]
    # From a memoryview, so that views refer to `array` and not to `loose`.
    array = np.frombuffer(memory, dtype)
    if 0 < nbytes < _MAX_SPARE_BYTES:
        weakref.finalize(array, spares.append, memory)
    return array.reshape(shape)


def scratch(nbytes: int, xp: Any = np) -> Array:
    """Return at least so many bytes, which last until the next call."""
    if xp is not np or nbytes > _SCRATCH_BYTES:
        return work_array((nbytes,), np.uint8, xp)
    if not hasattr(_THREAD, 'scratch'):
        _THREAD.scratch = work_array((_SCRATCH_BYTES,), np.uint8)
    return _THREAD.scratch
