"""Work arrays that each thread uses again, block after block.

Fresh memory must be faulted in page by page, which adds up to a third to the
time that a plane takes. And the less memory a block touches, the more cores
can share one cache.
"""

from __future__ import annotations

import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

#: Enough for a tile of two sources; what lies beyond is allocated afresh.
_MAX_ARENA_BYTES = 64 * 2**20
#: Enough for the FFTs of a tile. Pages that are never touched cost nothing.
_SCRATCH_BYTES = 8 * 2**20
CACHE_LINE = 64


class _Arena(threading.local):
    """A thread's memory, which grows between blocks to what they needed."""

    def __init__(self) -> None:
        self.memory, self.scratch = _aligned(0), np.empty(0, np.uint8)
        #: The size that would have served, and the bytes that found no room.
        self.wanted = self.missed = 0
        #: The start, end and array of each part that was given out, in order.
        self.parts: list[tuple[int, int, Any]] = []

    def take(self, size: int, dtype: np.dtype) -> np.ndarray:
        parts = self.parts = [p for p in self.parts if p[2]() is not None]
        # Results that outlive their blocks must not put off growing for ever.
        if self.missed > (self.wanted if parts else 0):
            # They keep the old memory, so it is left behind only a few times.
            twice = min(2 * len(self.memory), _MAX_ARENA_BYTES)
            self.wanted = max(self.wanted, twice if parts else 0)
            self.memory, self.missed = _aligned(self.wanted), 0
            parts.clear()
        nbytes, start, place = size * dtype.itemsize, 0, 0
        for first, end, _ in parts:
            if first - start >= nbytes:
                break
            start, place = end, place + 1
        end = start + nbytes + -nbytes % CACHE_LINE
        fits = end <= len(self.memory)
        memory = self.memory[start:end] if fits else _aligned(nbytes)
        # From a memoryview, so that views refer to `array` and keep it alive.
        array = np.frombuffer(memory, dtype, size)
        if end <= _MAX_ARENA_BYTES:
            self.wanted = max(self.wanted, end)
            self.missed += 0 if fits else nbytes
            parts.insert(place, (start, end, weakref.ref(array)))
        return array


def _aligned(nbytes: int) -> memoryview:
    loose = np.empty(nbytes + CACHE_LINE, np.uint8)
    return loose[-loose.ctypes.data % CACHE_LINE :][:nbytes].data


_ARENA = _Arena()


def work_array(
    shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False
) -> np.ndarray:
    """Return an array that starts on a cache line, and is unset or `zeroed`.

    Its memory is used again when its last view is gone.
    """
    array = _ARENA.take(math.prod(shape), np.dtype(dtype))
    if zeroed:
        # As bytes, it is several times as quick.
        array.view(np.uint8).fill(0)
    return array.reshape(shape)


def scratch(nbytes: int) -> np.ndarray:
    """Return at least so many bytes, which last until the next call."""
    if nbytes > _SCRATCH_BYTES:
        return work_array((nbytes,), np.uint8)
    if not len(_ARENA.scratch):
        _ARENA.scratch = np.asarray(_aligned(_SCRATCH_BYTES))
    return _ARENA.scratch
