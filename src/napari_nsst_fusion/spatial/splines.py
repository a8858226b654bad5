"""The loops of cubic B-splines, whose nodes each hold a vector."""

from __future__ import annotations

import numpy as np

from ..compiled.kernels import clipped, compiled, inlined


@compiled(fastmath=True)
def spline_values(nodes: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the spline at each row of indices; the outer nodes repeat."""
    values, flat = np.empty(indices.shape), nodes.ravel()
    taps, weights = np.empty((3, 4), np.uintp), np.empty((3, 4))
    for n in range(len(indices)):
        _fill_taps(indices, n, nodes.shape, taps, weights)
        first = second = third = 0.0
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    node = taps[0, i] + taps[1, j] + taps[2, k]
                    weight = weights[0, i] * weights[1, j] * weights[2, k]
                    first += weight * flat[node]
                    second += weight * flat[node + np.uintp(1)]
                    third += weight * flat[node + np.uintp(2)]
        values[n, 0], values[n, 1], values[n, 2] = first, second, third
    return values


@compiled(fastmath=True)
def spread_to_nodes(
    values: np.ndarray, indices: np.ndarray, nodes: np.ndarray
) -> None:
    """Add values to the nodes around them: the transpose of the above."""
    flat = nodes.reshape(-1)
    taps, weights = np.empty((3, 4), np.uintp), np.empty((3, 4))
    for n in range(len(indices)):
        _fill_taps(indices, n, nodes.shape, taps, weights)
        first, second, third = values[n, 0], values[n, 1], values[n, 2]
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    node = taps[0, i] + taps[1, j] + taps[2, k]
                    weight = weights[0, i] * weights[1, j] * weights[2, k]
                    flat[node] += weight * first
                    flat[node + np.uintp(1)] += weight * second
                    flat[node + np.uintp(2)] += weight * third


@inlined
def _fill_taps(
    indices: np.ndarray,
    n: int,
    shape: tuple,
    taps: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Give four flat offsets along each axis, and their weights."""
    stride = 3
    for axis, length in ((2, shape[2]), (1, shape[1]), (0, shape[0])):
        position = clipped(indices[n, axis], -2.0, length + 1.0)
        below = int(position + 2) - 2
        t, rest = position - below, below + 1 - position
        weights[axis, 0], weights[axis, 3] = rest**3 / 6, t**3 / 6
        weights[axis, 1] = 2 / 3 - t**2 + t**3 / 2
        weights[axis, 2] = 2 / 3 - rest**2 + rest**3 / 2
        for k in range(4):
            taps[axis, k] = stride * clipped(below + k - 1, 0, length - 1)
        stride *= length
