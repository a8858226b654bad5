"""Finding hot pixels and cosmic rays, which are sharper than any optics."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.kernels import Kernel, Routine, each, inlined
from ...image import Array
from .filters import ZERO, index, rows_around

#: A spike stands this many times further above the median of its 3x3 pixels
#: than their minimum lies below it. A Gaussian spot does so only if its sigma
#: is under 0.6 px. Whole numbers would tie with a rounder ratio.
_RATIO = np.float32(4.77)
#: So many spikes within the radius are a fine line or texture, and stay.
_CROWD, _RADIUS = 12, 11


@Routine
def lower_spikes(planes: Array, spare: Array) -> None:
    """Lower the spikes of (plane, y, x) to the median around, in place."""
    if min(planes.shape[1], planes.shape[2]) >= 3:
        _find(planes, spare)
        _lower(planes, spare)


@inlined
def _sorted(first: Any, second: Any, third: Any) -> Any:
    low, high = min(first, second), max(first, second)
    return min(low, third), max(low, min(high, third)), max(high, third)


@inlined
def _column(rows: Any, x: Any, own: Any) -> Any:
    above, level, below = rows[0][x], rows[1][x], rows[2][x]
    return _sorted(
        above if above == above else own,
        level if level == level else own,
        below if below == below else own,
    )


@inlined
def _excess_at(rows: Any, middle: Any, own: Any) -> Any:
    left = _column(rows, index(middle - 1), own)
    centre = _column(rows, index(middle), own)
    right = _column(rows, index(middle + 1), own)
    lows = _sorted(left[0], centre[0], right[0])
    median = _sorted(
        lows[2],
        _sorted(left[1], centre[1], right[1])[1],
        min(left[2], min(centre[2], right[2])),
    )[1]
    excess = own - median
    return excess if excess > _RATIO * (median - lows[0]) else ZERO


@Kernel
def _find(planes: Array, excess: Array) -> None:
    count, height, width = planes.shape
    for row in each(count * height):
        plane, y = row // height, row % height
        # The window stays inside, since a mirror would double a spike.
        rows = rows_around(planes, row - y + min(max(y, 1), height - 2), 1)
        own, target = planes[plane, y], excess[plane, y]
        for x in range(1, width - 1):
            target[index(x)] = _excess_at(rows, x, own[index(x)])
        target[0] = _excess_at(rows, 1, own[0])
        target[width - 1] = _excess_at(rows, width - 2, own[width - 1])


@inlined
def _is_alone(excess: Array, plane: int, y: int, x: int) -> bool:
    """Return whether few spikes of a like height are near this one."""
    _, height, width = excess.shape
    like, crowd = excess[plane, y, x] / np.float32(4), np.int32(0)
    top, bottom = max(y - _RADIUS, 0), min(y + _RADIUS, height - 1)
    left, right = max(x - _RADIUS, 0), min(x + _RADIUS, width - 1)
    # Loops of fixed lengths, without an early end, take whole vectors.
    for across in range(2 * _RADIUS + 2):
        if np.int32(across) <= np.int32(right - left):
            for down in range(2 * _RADIUS + 1):
                row = index(min(top + down, bottom))
                near = excess[index(plane), row, index(left + across)]
                counts = (near > like) & (top + down <= bottom)
                crowd = np.int32(crowd + np.int32(counts))
    return int(crowd) < _CROWD


@Kernel
def _lower(planes: Array, excess: Array) -> None:
    count, height, width = planes.shape
    for row in each(count * height):
        plane, y = row // height, row % height
        over = excess[plane, y]
        for x in range(width):
            if over[index(x)] > ZERO and _is_alone(excess, plane, y, x):
                planes[plane, y, x] -= over[index(x)]
