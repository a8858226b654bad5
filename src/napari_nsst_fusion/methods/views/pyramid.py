"""Halving and doubling (z, y, x) volumes, as in a Laplacian pyramid.

A plane is a volume of depth 1, and `axes` then leaves z out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiled.kernels import compiled, inlined

Axes = Sequence[int]


def halved(volume: np.ndarray, axes: Axes, times: int = 1) -> np.ndarray:
    """Blur by [1, 4, 6, 4, 1], and keep every other voxel."""
    for axis in [*axes] * times:
        shape = list(volume.shape)
        shape[axis] //= 2
        coarse = np.empty(shape, np.float32)
        _filter(_halve, _halve_rows, volume, coarse, axis)
        volume = coarse
    return volume


def doubled(volume: np.ndarray, axes: Axes, times: int = 1) -> np.ndarray:
    """Interpolate by the same filter."""
    for axis in [*axes][::-1] * times:
        shape = list(volume.shape)
        shape[axis] *= 2
        fine = np.empty(shape, np.float32)
        _filter(_double, _double_rows, volume, fine, axis)
        volume = fine
    return volume


def blurred(volume: np.ndarray, axes: Axes, times: int) -> np.ndarray:
    return doubled(halved(volume, axes, times), axes, times)


def _filter(
    across_rows: Callable[..., None],
    along_rows: Callable[..., None],
    source: np.ndarray,
    target: np.ndarray,
    axis: int,
) -> None:
    """Run the kernel whose inner loop follows the memory."""
    lines = math.prod(source.shape[:axis])
    is_last = axis == source.ndim - 1
    arrays = (
        np.ascontiguousarray(array, np.float32).reshape(
            (lines, -1) if is_last else (lines, array.shape[axis], -1)
        )
        for array in (source, target)
    )
    (along_rows if is_last else across_rows)(*arrays)


@inlined
def _blur(a: float, b: float, c: float, d: float, e: float) -> Any:
    return (
        np.float32(1 / 16) * (a + e)
        + np.float32(4 / 16) * (b + d)
        + np.float32(6 / 16) * c
    )


@inlined
def _halves(before: float, voxel: float, after: float) -> tuple[Any, Any]:
    """Return the two voxels that take the place of one."""
    first = voxel + np.float32(1 / 8) * (before + after - voxel - voxel)
    return first, np.float32(1 / 2) * (voxel + after)


@compiled
def _halve(fine: np.ndarray, coarse: np.ndarray) -> None:
    last = fine.shape[1] - 1
    for i in range(coarse.shape[0]):
        for j in range(coarse.shape[1]):
            a, b, c = abs(2 * j - 2), abs(2 * j - 1), 2 * j
            d, e = c + 1, min(c + 2, last)
            for k in range(coarse.shape[2]):
                coarse[i, j, k] = _blur(
                    fine[i, a, k],
                    fine[i, b, k],
                    fine[i, c, k],
                    fine[i, d, k],
                    fine[i, e, k],
                )


@compiled
def _halve_rows(fine: np.ndarray, coarse: np.ndarray) -> None:
    padded = np.empty(fine.shape[1] + 3, np.float32)
    for i in range(len(coarse)):
        _mirror(fine[i], padded, 2)
        for j in range(coarse.shape[1]):
            at = 2 * j
            coarse[i, j] = _blur(
                padded[at],
                padded[at + 1],
                padded[at + 2],
                padded[at + 3],
                padded[at + 4],
            )


@compiled
def _double(coarse: np.ndarray, fine: np.ndarray) -> None:
    last = coarse.shape[1] - 1
    for i in range(coarse.shape[0]):
        for j in range(coarse.shape[1]):
            before, after = min(abs(j - 1), last), min(j + 1, last)
            for k in range(coarse.shape[2]):
                fine[i, 2 * j, k], fine[i, 2 * j + 1, k] = _halves(
                    coarse[i, before, k], coarse[i, j, k], coarse[i, after, k]
                )


@compiled
def _double_rows(coarse: np.ndarray, fine: np.ndarray) -> None:
    padded = np.empty(coarse.shape[1] + 2, np.float32)
    for i in range(len(coarse)):
        _mirror(coarse[i], padded, 1)
        for j in range(coarse.shape[1]):
            fine[i, 2 * j], fine[i, 2 * j + 1] = _halves(
                padded[j], padded[j + 1], padded[j + 2]
            )


@inlined
def _mirror(row: np.ndarray, padded: np.ndarray, before: int) -> None:
    """Copy a row, mirrored about its first voxel, and repeat its last."""
    for j in range(before):
        padded[j] = row[min(before - j, len(row) - 1)]
    for j in range(len(row)):
        padded[before + j] = row[j]
    padded[-1] = row[-1]
