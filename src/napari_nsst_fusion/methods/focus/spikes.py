"""Finding hot pixels and cosmic rays, which are sharper than any optics."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.kernels import compiled, inlined, larger
from ...transform.buffers import work_array
from .pyramid import index

#: A spike stands this many times further above the median of its 3x3 pixels
#: than their minimum lies below it. A Gaussian spot does so only if its sigma
#: is under 0.6 px. Whole numbers would tie with a rounder ratio.
_RATIO = np.float32(4.77)
#: So many pixels like it within the radius are noise, texture or a fine line.
_CROWD, _RADIUS = 12, 11
_ZERO = np.float32(0)


def lower_spikes(values: np.ndarray) -> None:
    """Lower the spikes of (..., y, x) to the median around, in place."""
    if min(values.shape[-2:]) >= 3:
        planes = values.reshape(-1, *values.shape[-2:])
        excess = work_array(planes.shape, np.float32)
        _find(planes, excess)
        _lower(planes, excess)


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
    """Return the height above the median, negated unless it is a spike."""
    left = _column(rows, index(middle - 1), own)
    centre = _column(rows, index(middle), own)
    right = _column(rows, index(middle + 1), own)
    lows = _sorted(left[0], centre[0], right[0])
    median = _sorted(
        lows[2],
        _sorted(left[1], centre[1], right[1])[1],
        min(left[2], min(centre[2], right[2])),
    )[1]
    excess = larger(own - median, _ZERO)
    return excess if excess > _RATIO * (median - lows[0]) else -excess


@compiled
def _find(planes: np.ndarray, excess: np.ndarray) -> None:
    count, height, width = planes.shape
    for row in range(count * height):
        plane, y = row // height, row % height
        # The window stays inside, since a mirror would double a spike.
        whole, middle = planes[plane], min(max(y, 1), height - 2)
        rows = whole[middle - 1], whole[middle], whole[middle + 1]
        own, target = planes[plane, y], excess[plane, y]
        for x in range(1, width - 1):
            target[index(x)] = _excess_at(rows, x, own[index(x)])
        target[0] = _excess_at(rows, 1, own[0])
        target[width - 1] = _excess_at(rows, width - 2, own[width - 1])


@inlined
def _is_alone(excess: np.ndarray, plane: int, y: int, x: int) -> bool:
    """Return whether few pixels near a spike stand out a quarter as much."""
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
                counts = (abs(near) > like) & (top + down <= bottom)
                crowd = np.int32(crowd + np.int32(counts))
    return int(crowd) < _CROWD


@compiled
def _lower(planes: np.ndarray, excess: np.ndarray) -> None:
    count, height, width = excess.shape
    for row in range(count * height):
        plane, y = row // height, row % height
        over = excess[plane, y]
        for x in range(width):
            if over[index(x)] > _ZERO and _is_alone(excess, plane, y, x):
                planes[plane, y, x] -= over[index(x)]
