"""Opening and closing planes, which leave every step as it is.

Planes are flat here, so rows wrap around and the outer 14 px are of no use.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ..device.kernels import Kernel, Routine, each, larger, smaller
from ..image import Array

#: Of the square that a diamond widens to an octagon 13 px across.
_REACH = 2
#: Unsigned, which spares compiled code a check of each index.
Steps = tuple[np.uintp, ...]


@lru_cache(maxsize=16)
def octagons(width: int) -> Any:
    """Return the steps through flat planes that `open_or_close` takes."""
    down, right = np.mgrid[:5:2, :5:2].reshape(2, -1)
    diamond = (down + right) * width + down - right
    lines = (np.arange(2 * reach + 1) for reach in (_REACH, _REACH + 1))
    return tuple(
        tuple(tuple(map(np.uintp, s)) for s in (line, line * width, diamond))
        for line in lines
    )


@Routine
def open_or_close(
    result: Array, planes: Array, spare: Array, steps: Any, opening: bool
) -> None:
    """Remove the peaks and ridges that are under 13 px wide, or fill the pits.

    What is left grows by a pixel within the planes, which gives back the
    corners that the octagon cut off.
    """
    across, down, diamond = steps[0]
    size = planes.size - int(across[-1])
    _extreme(result[:size], planes, across, opening)
    size -= int(down[-1])
    _extreme(spare[:size], result, down, opening)
    size -= int(diamond[-1])
    _extreme(result[:size], spare, diamond, opening)
    wider, taller, _ = steps[1]
    size -= int(wider[-1])
    _extreme(spare[:size], result, wider, not opening)
    size -= int(taller[-1])
    _extreme(result[:size], spare, taller, not opening)
    size -= int(diamond[-1])
    _extreme(spare[:size], result, diamond, not opening)
    lost = (planes.size - size) // 2
    _limit(result[lost:-lost], planes[lost:], spare, opening)
    _limit(result[:lost], planes, planes, opening)
    _limit(result[-lost:], planes[-lost:], planes[-lost:], opening)


@Kernel
def _extreme(out: Array, values: Array, steps: Steps, least: bool) -> None:
    # Two loops, as LLVM would take both extremes in one.
    if least:
        for i in each(out.size):
            found = values[i]
            for n in range(1, len(steps)):
                found = smaller(found, values[np.uintp(i) + steps[n]])
            out[i] = found
    else:
        for i in each(out.size):
            found = values[i]
            for n in range(1, len(steps)):
                found = larger(found, values[np.uintp(i) + steps[n]])
            out[i] = found


@Kernel
def _limit(out: Array, first: Array, second: Array, least: bool) -> None:
    for i in each(out.size):
        a, b = first[i], second[i]
        out[i] = smaller(a, b) if least else larger(a, b)
