"""Filters of 3x3 taps on contiguous float32 (plane, y, x) arrays.

Borders are mirrored. A missing (NaN) tap counts as the centre pixel, so holes
neither grow nor pass for edges. Cascades of these filters are several times
as fast as FFTs, and unlike pyramids they give a tile what a whole plane gets.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.arrays import library, on_gpu
from ...device.kernels import (
    Kernel,
    Routine,
    compiled,
    each,
    inlined,
    mirrored,
)
from ...image import Array
from ...transform.buffers import work_array

# Unsigned indices cannot count from the end, which lets loops vectorise.
index = np.uintp
ZERO, HALF, ONE = np.array([0, 0.5, 1], np.float32)
_SIDE, _CORNER = np.array([1 / 8, 1 / 16], np.float32)
#: Steps of `blur`. The last three give a sigma of about 6.5, 6.5 and 13 px.
FINEST, SECOND_FINEST, NEAR, POOLING, WIDE = (
    np.array(steps)
    for steps in ([1], [2], [2, 4, 8], [1, 2, 4, 8], [4, 8, 16])
)


def new_like(array: Array, *counts: int) -> Array:
    return work_array((*counts, *array.shape), np.float32, library(array))


def lines_for(planes: Array) -> Array:
    """Return the room that `blur` sums in."""
    count, height, width = planes.shape
    # A GPU works on all rows at once; the CPU keeps one line in its cache.
    shape = count * height if on_gpu(planes) else 1, width + 2 * WIDE[-1]
    return library(planes).empty(shape, np.float32)


@Routine
def blur(
    out: Array, planes: Array, steps: np.ndarray, spare: Array, lines: Array
) -> None:
    """Apply [1, 2, 1] / 4 along both axes, with taps each step apart.

    A step adds half its square to the variance of the blur. A single step
    leaves `spare` alone.
    """
    for i in range(len(steps)):
        target = out if (len(steps) - i) % 2 else spare
        _blur(planes, steps[i], lines, target)
        planes = target


@inlined
def rows_around(planes: Array, row: int, step: int) -> Any:
    """Return a row, counted through all planes, between its neighbours."""
    height = planes.shape[1]
    plane, y = planes[row // height], row % height
    above, below = mirrored(y - step, height), mirrored(y + step, height)
    return plane[above], plane[y], plane[below]


@inlined
def _rise(tap: Any, centre: Any) -> Any:
    return tap - centre if tap == tap else ZERO


@inlined
def _blur_at(rows: Any, left: Any, x: Any, right: Any) -> Any:
    above, row, below = rows
    own = row[x]
    sides = (_rise(row[left], own) + _rise(row[right], own)) + (
        _rise(above[x], own) + _rise(below[x], own)
    )
    corners = (_rise(above[left], own) + _rise(below[right], own)) + (
        _rise(above[right], own) + _rise(below[left], own)
    )
    return own + (_SIDE * sides + _CORNER * corners)


@compiled
def _blur_around_holes(planes: Array, row: int, step: int, out: Array) -> None:
    """Work out again the pixels of a row that a missing tap has made NaN."""
    _, height, width = planes.shape
    rows = rows_around(planes, row, step)
    target = out[row // height, row % height]
    for x in range(width - 2 * step):
        middle = index(x + step)
        value = _blur_at(rows, index(x), middle, index(x + 2 * step))
        plain = target[middle]
        target[middle] = plain if plain == plain else value
    for edge in range(min(step, width)):
        for x in (edge, width - 1 - edge):
            if target[x] != target[x]:
                left = mirrored(x - step, width)
                right = mirrored(x + step, width)
                target[x] = _blur_at(rows, left, x, right)


@Kernel
def _blur(planes: Array, step: int, lines: Array, out: Array) -> None:
    """Sum down the columns into one of `lines`, mirror that, and sum along."""
    count, height, width = planes.shape
    for row in each(count * height):
        above, level, below = rows_around(planes, row, step)
        line, target = (
            lines[row % len(lines)],
            out[row // height, row % height],
        )
        has_holes = False
        for x in range(width):
            total = (above[x] + below[x]) + (level[x] + level[x])
            line[index(x + step)] = total
            has_holes |= total != total
        # From the inside out, as the mirror of a short row is mirrored again.
        for x in range(step):
            line[index(step - 1 - x)] = line[index(step + x)]
            line[index(step + width + x)] = line[index(step + width - 1 - x)]
        for x in range(width):
            sides = line[x] + line[index(x + 2 * step)]
            target[x] = _SIDE * line[index(x + step)] + _CORNER * sides
        if has_holes:
            _blur_around_holes(planes, row, step, out)


@inlined
def _peak_at(near: Any, far: Any, columns: Any) -> Any:
    far_left, left, x, right, far_right = columns
    row, own = far[1], far[1][x]
    straight = max(
        _rise(row[far_left], own) + _rise(row[far_right], own),
        _rise(far[0][x], own) + _rise(far[2][x], own),
    )
    diagonal = max(
        _rise(near[0][left], own) + _rise(near[2][right], own),
        _rise(near[0][right], own) + _rise(near[2][left], own),
    )
    return -HALF * max(straight, diagonal)


@Kernel
def find_peaks(out: Array, planes: Array, weight: Any) -> None:
    """Weigh how far each pixel stands above those about 3 px from it.

    It is the least over four directions, so edges and ridges give nothing.
    """
    count, height, width = planes.shape
    for row in each(count * height):
        near, far = rows_around(planes, row, 2), rows_around(planes, row, 3)
        target = out[row // height, row % height]
        for x in range(3, width - 3):
            left, right = index(x - 2), index(x + 2)
            inner = index(x - 3), left, index(x), right, index(x + 3)
            target[index(x)] = weight * _peak_at(near, far, inner)
        for edge in range(min(3, width)):
            for x in (edge, width - 1 - edge):
                outer = (
                    mirrored(x - 3, width),
                    mirrored(x - 2, width),
                    x,
                    mirrored(x + 2, width),
                    mirrored(x + 3, width),
                )
                target[x] = weight * _peak_at(near, far, outer)
