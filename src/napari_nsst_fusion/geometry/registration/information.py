"""The loops of mutual information."""

from __future__ import annotations

import math

import numpy as np

from ...compiled.kernels import clipped, compiled, inlined


@compiled
def interpolate(
    volume: np.ndarray, matrix: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    """Fill rows with the linear value and its three slopes; NaN outside.

    The matrix takes the points to the volume's indices.
    """
    depth, height, width = volume.shape
    for n in range(len(points)):
        point = points[n, 0], points[n, 1], points[n, 2]
        i, above, z = _neighbours(matrix, 0, point, depth)
        j, below, y = _neighbours(matrix, 1, point, height)
        k, right, x = _neighbours(matrix, 2, point, width)
        a, da = _between(volume[i, j, k], volume[i, j, right], x)
        b, db = _between(volume[i, below, k], volume[i, below, right], x)
        c, dc = _between(volume[above, j, k], volume[above, j, right], x)
        d, dd = _between(
            volume[above, below, k], volume[above, below, right], x
        )
        near, near_slope = _between(a, b, y)
        far, far_slope = _between(c, d, y)
        out[n, 0], out[n, 1] = _between(near, far, z)
        out[n, 2] = _between(near_slope, far_slope, z)[0]
        across = _between(da, db, y)[0], _between(dc, dd, y)[0]
        out[n, 3] = _between(across[0], across[1], z)[0]


@inlined
def _neighbours(
    matrix: np.ndarray, axis: int, point: tuple, length: int
) -> tuple:
    """Return the voxels around a point, and its place between them."""
    position = matrix[axis, 3]
    for column in range(3):
        position += matrix[axis, column] * point[column]
    held = clipped(position, 0.0, length - 1.0)
    first = int(held)
    place = held - first if abs(position - held) <= 0.5 else np.nan
    return np.uintp(first), np.uintp(min(first + 1, length - 1)), place


@inlined
def _between(first: float, second: float, place: float) -> tuple:
    return first + place * (second - first), second - first


@compiled
def information(
    volume: np.ndarray,
    matrices: np.ndarray,
    points: np.ndarray,
    levels: np.ndarray,
    bins: int,
    with_slopes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compare the points' levels with a volume's, under each matrix.

    Returns, for each, the mutual information, the mean of the two entropies
    and the share of points inside; the information's slope along each entry
    of each matrix; and, for the last, its slope along each point's indices.
    """
    totals = np.zeros((len(matrices), 3))
    slopes = np.zeros(matrices.shape)
    found = np.empty((len(points), 4))
    for m in range(len(matrices)):
        interpolate(volume, matrices[m], points, found)
        # The last row and column hold the margins. A quadratic window on the
        # volume's side makes the counts vary smoothly.
        joint, count = np.zeros((bins + 1, bins + 2)), 0
        for n in range(len(points)):
            if not math.isnan(found[n, 0]):
                i, j, t = _cell(levels[n], found[n, 0], bins)
                joint[i, j] += (1 - t) ** 2 / 2
                joint[i, j + 1] += 0.5 + t * (1 - t)
                joint[i, j + 2] += t**2 / 2
                count += 1
        for i in range(bins):
            for j in range(bins + 1):
                joint[i, -1] += joint[i, j]
                joint[-1, j] += joint[i, j]
        apart = together = 0.0
        for i in range(bins + 1):
            for j in range(bins + 2):
                share = joint[i, j] / max(count, 1)
                joint[i, j] = math.log(share + 1e-12)
                if i < bins and j <= bins:
                    together -= share * joint[i, j]
                else:
                    apart -= share * joint[i, j]
        totals[m, 0], totals[m, 1] = apart - together, apart / 2
        totals[m, 2] = count / len(points)
        for n in range(len(points) * with_slopes):
            known, pull = not math.isnan(found[n, 0]), 0.0
            if known:
                i, j, t = _cell(levels[n], found[n, 0], bins)
                for k, rate in enumerate((t - 1, 1 - 2 * t, t)):
                    pull += rate * (joint[i, j + k] - joint[-1, j + k])
                pull *= (bins - 1) / count
            for axis in range(3):
                force = pull * found[n, axis + 1] if known else 0.0
                found[n, axis + 1] = force
                slopes[m, axis, 3] += force
                for column in range(3):
                    slopes[m, axis, column] += force * points[n, column]
    return totals, slopes, found[:, 1:]


@inlined
def _cell(level: float, other: float, bins: int) -> tuple:
    position = other * (bins - 1)
    return int(level * bins), int(position), position - int(position)
