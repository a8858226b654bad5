"""Opening and closing planes, which leave every step as it is."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ..device.arrays import library
from ..device.kernels import Kernel, each, larger, smaller
from ..image import Array
from .buffers import work_array

#: Of the square that a diamond widens to an octagon 13 px across.
_REACH = 2


def opened(planes: Array) -> Array:
    """Return planes without the peaks and ridges that are under 13 px wide.

    What is left grows by a pixel within the planes, which gives back the
    corners that the octagon cut off. Rows wrap around, so the outer 14 px of a
    plane are of no use.
    """
    return _swept(planes, _least, _most, library(planes).minimum)


def closed(planes: Array) -> Array:
    """Like `opened`, but fill the pits and valleys."""
    return _swept(planes, _most, _least, library(planes).maximum)


def _swept(
    planes: Array,
    shrink: Callable[..., None],
    grow: Callable[..., None],
    last: Any,
) -> Array:
    xp, width = library(planes), planes.shape[-1]
    result, spare = (
        work_array(planes.shape, planes.dtype, xp) for _ in range(2)
    )
    whole = values = planes.reshape(-1)
    targets = itertools.cycle((result.reshape(-1), spare.reshape(-1)))
    for extreme, reach in (shrink, _REACH), (grow, _REACH + 1):
        for steps in _octagon(reach, width):
            out = next(targets)[: values.size - int(max(steps))]
            extreme(out, values, steps)
            values = out
    lost = (whole.size - values.size) // 2
    out = next(targets)
    out[:lost], out[-lost:] = whole[:lost], whole[-lost:]
    last(whole[lost:-lost], values, out=out[lost:-lost])
    return result


@lru_cache(maxsize=16)
def _octagon(reach: int, width: int) -> list[tuple[np.uintp, ...]]:
    """Return sets of steps through flat planes, to take extremes over in turn.

    They are unsigned, which spares compiled code a check of each index.
    """
    line = np.arange(2 * reach + 1)
    down, right = np.mgrid[:5:2, :5:2].reshape(2, -1)
    diamond = (down + right) * width + down - right
    return [tuple(map(np.uintp, s)) for s in (line, line * width, diamond)]


@Kernel
def _least(out: Array, values: Array, steps: tuple[np.uintp, ...]) -> None:
    for i in each(out.size):
        least = values[i]
        for n in range(1, len(steps)):
            least = smaller(least, values[np.uintp(i) + steps[n]])
        out[i] = least


@Kernel
def _most(out: Array, values: Array, steps: tuple[np.uintp, ...]) -> None:
    for i in each(out.size):
        most = values[i]
        for n in range(1, len(steps)):
            most = larger(most, values[np.uintp(i) + steps[n]])
        out[i] = most
