"""Laplacian pyramids of contiguous float32 (..., y, x) arrays.

Burt and Adelson (1983), "The Laplacian pyramid as a compact image code",
doi:10.1109/TCOM.1983.1095851. Beyond a border its last pixel is repeated.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import compiled
from ...lazy.chunks import Margins

# Unsigned indices cannot count from the end, which lets loops vectorise.
index = np.uintp


def blurred(planes: np.ndarray) -> np.ndarray:
    """Filter by [1, 2, 1] / 4 along both axes."""
    out = np.empty(planes.shape, f32)
    _filter(_stacked(planes), f32(1 / 4), f32(1 / 2), _stacked(out))
    return out


def checkered(planes: np.ndarray) -> np.ndarray:
    """Filter by [1, -2, 1] along both axes, keeping white noise's strength."""
    out, side = np.empty(planes.shape, f32), f32(6**-0.5)
    _filter(_stacked(planes), side, -2 * side, _stacked(out))
    return out


def eroded(planes: np.ndarray) -> np.ndarray:
    """Return the least of each 3x3 pixels of (plane, y, x), but for NaN."""
    wide = np.pad(planes, [(0, 0), (1, 1), (1, 1)], 'edge')
    rows = np.fmin(np.fmin(wide[:, :-2], wide[:, 2:]), wide[:, 1:-1])
    return np.fmin(np.fmin(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])


def reduced(planes: np.ndarray, times: int = 1) -> np.ndarray:
    """Filter by [1, 4, 6, 4, 1] / 16, and keep the even rows and columns."""
    for _ in range(times):
        out = np.empty(_halved(planes.shape), f32)
        _reduce(_stacked(planes), _stacked(out))
        planes = out
    return planes


def add_expanded(
    fine: np.ndarray, coarse: np.ndarray, factor: float = 1
) -> None:
    """Interpolate `coarse`, from any level above `fine`, and add it."""
    if (between := _halved(fine.shape)) != coarse.shape:
        coarse = expanded(coarse, between)
    _add_expanded(_stacked(fine), _stacked(coarse), f32(factor))


def expanded(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    fine = np.zeros(shape, f32)
    add_expanded(fine, coarse)
    return fine


def levels_of(planes: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the planes themselves, and `count` ever smaller copies."""
    levels = [planes]
    for _ in range(count):
        levels.append(reduced(levels[-1]))
    return levels


def collapsed(bands: list[np.ndarray]) -> np.ndarray:
    """Return what bands add up to, given from fine to coarse and used up."""
    for fine, coarse in reversed(list(pairwise(bands))):
        add_expanded(fine, coarse)
    return bands[0]


def cut(planes: np.ndarray, margins: Margins, level: int = 0) -> np.ndarray:
    """Return a level without margins, which are given for the finest."""
    if not np.any(margins):
        return planes
    rows, columns = (
        slice(first >> level, length - (last >> level))
        for (first, last), length in zip(
            margins, planes.shape[-2:], strict=True
        )
    )
    return planes[..., rows, columns].copy()


def _halved(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-2], (shape[-2] + 1) // 2, (shape[-1] + 1) // 2)


def _stacked(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(-1, *planes.shape[-2:])


# Each loop sums down the columns into a line with a border, then along that.
@compiled
def _filter(
    planes: np.ndarray, side: float, centre: float, out: np.ndarray
) -> None:
    count, height, width = planes.shape
    line = np.empty(width + 2, f32)
    for n in range(count):
        for y in range(height):
            above, row = planes[n, max(y - 1, 0)], planes[n, y]
            below, target = planes[n, min(y + 1, height - 1)], out[n, y]
            for x in range(width):
                sides = above[x] + below[x]
                line[index(x + 1)] = side * sides + centre * row[x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                sides = line[x] + line[index(x + 2)]
                target[x] = side * sides + centre * line[index(x + 1)]


@compiled
def _reduce(planes: np.ndarray, out: np.ndarray) -> None:
    count, height, width = planes.shape
    line = np.empty(width + 4, f32)
    for n in range(count):
        for y in range(0, height, 2):
            top, above = planes[n, max(y - 2, 0)], planes[n, max(y - 1, 0)]
            below = planes[n, min(y + 1, height - 1)]
            bottom = planes[n, min(y + 2, height - 1)]
            row, target = planes[n, y], out[n, y // 2]
            for x in range(width):
                far, near = top[x] + bottom[x], above[x] + below[x]
                line[index(x + 2)] = far + f32(4) * near + f32(6) * row[x]
            line[0] = line[1] = line[2]
            line[width + 2] = line[width + 3] = line[width + 1]
            for x in range(len(target)):
                far = line[index(2 * x)] + line[index(2 * x + 4)]
                near = line[index(2 * x + 1)] + line[index(2 * x + 3)]
                total = far + f32(4) * near + f32(6) * line[index(2 * x + 2)]
                target[x] = f32(1 / 256) * total


@compiled
def _add_expanded(fine: np.ndarray, coarse: np.ndarray, factor: float) -> None:
    count, height, width = coarse.shape
    line = np.empty(width + 2, f32)
    for n in range(count):
        for y in range(fine.shape[1]):
            # On a coarse row the taps are 1, 6, 1; between two, 4 and 4.
            above = coarse[n, max((y - 1) // 2, 0)]
            below = coarse[n, min(y // 2 + 1, height - 1)]
            row, target = coarse[n, y // 2], fine[n, y]
            side = factor * f32(4 / 64 if y % 2 else 1 / 64)
            centre = factor * f32(0 if y % 2 else 6 / 64)
            for x in range(width):
                sides = above[x] + below[x]
                line[index(x + 1)] = side * sides + centre * row[x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(len(target) // 2):
                middle, right = line[index(x + 1)], line[index(x + 2)]
                target[index(2 * x)] += line[x] + right + f32(6) * middle
                target[index(2 * x + 1)] += f32(4) * (middle + right)
            if len(target) % 2:
                target[-1] += line[-3] + line[-1] + f32(6) * line[-2]
