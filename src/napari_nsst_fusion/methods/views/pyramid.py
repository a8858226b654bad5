"""Halving and doubling (z, y, x) volumes, as in a Laplacian pyramid.

A plane is a volume of depth 1, and `axes` then leaves z out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import compiled

Axes = Sequence[int]
# Unsigned indices cannot count from the end, which spares a test for each.
index = np.uintp


def halved(volume: np.ndarray, axes: Axes, times: int = 1) -> np.ndarray:
    """Blur by [1, 4, 6, 4, 1], and keep every other voxel."""
    for axis in [*axes] * times:
        volume = _along(axis, _halve, volume)
    return volume


def doubled(volume: np.ndarray, axes: Axes, times: int = 1) -> np.ndarray:
    """Interpolate by the same filter."""
    for axis in [*axes][::-1] * times:
        volume = _along(axis, _double, volume)
    return volume


def blurred(volume: np.ndarray, axes: Axes, times: int) -> np.ndarray:
    return doubled(halved(volume, axes, times), axes, times)


def _along(
    axis: int, kernel: Callable[..., np.ndarray], volume: np.ndarray
) -> np.ndarray:
    """Run a kernel that resizes the middle one of three axes."""
    before, after = volume.shape[:axis], volume.shape[axis + 1 :]
    lines = np.ascontiguousarray(volume, np.float32)
    lines = lines.reshape(math.prod(before), -1, math.prod(after))
    # For None, numba compiles a version without the innermost loop.
    width = lines.shape[2] if after else None
    return kernel(lines, width).reshape(*before, -1, *after)


# Both mirror a line about its first voxel, and repeat its last.


@compiled
def _halve(fine: np.ndarray, width: int | None) -> np.ndarray:
    count, length, across = fine.shape
    coarse, last = np.empty((count, length // 2, across), f32), length - 1
    for i in range(count):
        for j in range(length // 2):
            a, b = index(min(abs(2 * j - 2), last)), index(abs(2 * j - 1))
            c, d, e = 2 * j, 2 * j + 1, index(min(2 * j + 2, last))
            for k in range(1 if width is None else width):
                coarse[i, j, k] = (
                    f32(1 / 16) * (fine[i, a, k] + fine[i, e, k])
                    + f32(4 / 16) * (fine[i, b, k] + fine[i, d, k])
                    + f32(6 / 16) * fine[i, c, k]
                )
    return coarse


@compiled
def _double(coarse: np.ndarray, width: int | None) -> np.ndarray:
    count, length, across = coarse.shape
    fine, last = np.empty((count, 2 * length, across), f32), length - 1
    for i in range(count):
        for j in range(length):
            a, c = index(min(abs(j - 1), last)), index(min(j + 1, last))
            for k in range(1 if width is None else width):
                voxel, after = coarse[i, j, k], coarse[i, c, k]
                bend = coarse[i, a, k] + after - voxel - voxel
                fine[i, 2 * j, k] = voxel + f32(1 / 8) * bend
                fine[i, 2 * j + 1, k] = f32(1 / 2) * (voxel + after)
    return fine
