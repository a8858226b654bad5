"""Opening and closing planes, which leave every step as it is.

Planes are flat here, so rows wrap around and the outer 14 px are of no use.
Their values, from -0.5 to 1.5, are rounded to 16 bits, which halves the work.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..compiled.kernels import (
    clipped,
    compiled,
    inlined,
    larger,
    smaller,
    subroutine,
)

_OFFSETS = (abs(np.arange(-6, 7)) + 1) // 2
#: Opening with it removes the peaks and ridges that are under 13 px wide.
OCTAGON = _OFFSETS[:, None] + _OFFSETS <= 4
#: Of the square that a diamond widens to an octagon 13 px across.
_REACH = 2
#: The difference between two levels.
LEVEL = np.float32(2**-15)
#: Unsigned, which spares compiled code a check of each index.
Steps = tuple[np.uintp, ...]
Octagons = tuple[tuple[Steps, ...], ...]


@lru_cache(maxsize=16)
def octagons(width: int) -> Octagons:
    """Return the steps through flat planes that `open_and_close` takes."""
    down, right = np.mgrid[:5:2, :5:2].reshape(2, -1)
    diamond = (down + right) * width + down - right
    lines = (np.arange(2 * reach + 1) for reach in (_REACH, _REACH + 1))
    return tuple(
        tuple(tuple(map(np.uintp, s)) for s in (line, line * width, diamond))
        for line in lines
    )


@compiled
def open_and_close(
    levels: np.ndarray, planes: np.ndarray, steps: Octagons
) -> None:
    """Fill four rows of int16 `levels`, from which `top_hats` reads.

    Opening removes the peaks and ridges that are under 13 px wide, and closing
    fills such pits. What is left grows by a pixel, which gives back the
    corners that the octagon cut off.
    """
    rounded, spare = levels[0], levels[3]
    (across, down, diamond), (wider, taller, _) = steps
    _round(rounded, planes)
    for row in range(1, 3):
        result, opening = levels[row], row == 1
        size = planes.size - int(across[-1])
        _extreme(spare[:size], rounded, across, opening)
        size -= int(down[-1])
        _extreme(result[:size], spare, down, opening)
        size -= int(diamond[-1])
        _extreme(spare[:size], result, diamond, opening)
        size -= int(wider[-1])
        _extreme(result[:size], spare, wider, not opening)
        size -= int(taller[-1])
        _extreme(spare[:size], result, taller, not opening)
        lost = (planes.size - size + int(diamond[-1])) // 2
        _extreme(result[lost:-lost], spare, diamond, not opening)
        # No top-hat is found in the first and last rows.
        for i in range(lost):
            result[i] = result[-1 - i] = 2**15 - 1 if opening else -(2**15)


@inlined
def top_hats(levels: np.ndarray, i: int) -> tuple[float, float]:
    """Return a pixel's height over the opening and depth under the closing."""
    value, zero = np.float32(levels[0, i]), np.float32(0)
    peak = value - np.float32(levels[1, i])
    valley = np.float32(levels[2, i]) - value
    return larger(peak, zero) * LEVEL, larger(valley, zero) * LEVEL


@subroutine
def _round(levels: np.ndarray, planes: np.ndarray) -> None:
    for i in range(levels.size):
        level = planes[i] / LEVEL + np.float32(2**14 + 0.5)
        level = clipped(level, np.float32(0), np.float32(2**16 - 1))
        levels[i] = np.int32(level) - 2**15


@subroutine
def _extreme(
    out: np.ndarray, values: np.ndarray, steps: Steps, least: bool
) -> None:
    # Two loops, as LLVM would take both extremes in one.
    if least:
        for i in range(out.size):
            found = values[i]
            for n in range(1, len(steps)):
                found = smaller(found, values[np.uintp(i) + steps[n]])
            out[i] = found
    else:
        for i in range(out.size):
            found = values[i]
            for n in range(1, len(steps)):
                found = larger(found, values[np.uintp(i) + steps[n]])
            out[i] = found
