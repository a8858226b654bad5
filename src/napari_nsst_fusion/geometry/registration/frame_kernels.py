"""The loops that register two frames."""

from __future__ import annotations

import numpy as np

from ...compiled.kernels import compiled


@compiled()
def sample_linear(
    source: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    """Sample a plane at matrix @ (y, x, 1); NaN outside it."""
    height, width = source.shape
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            y = matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 2]
            x = matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 2]
            if not (0 <= y < height - 1 and 0 <= x < width - 1):
                out[i, j] = np.nan
                continue
            top, left = int(y), int(x)
            down, across = np.float32(y - top), np.float32(x - left)
            upper, lower = source[np.uintp(top)], source[np.uintp(top + 1)]
            first, second = np.uintp(left), np.uintp(left + 1)
            above = upper[first] + across * (upper[second] - upper[first])
            below = lower[first] + across * (lower[second] - lower[first])
            out[i, j] = above + down * (below - above)


@compiled()
def add_normal_equations(
    target: np.ndarray, warped: np.ndarray, spread: float, sums: np.ndarray
) -> None:
    """Add to the (block, block, 7, 7) sums of products of these terms.

    They are what a change of contrast and one of blur would add to the frame;
    then a shift along y and x, a growth and a turn; and last the residual.
    A squared residual of `spread` has half the weight.
    """
    height, width = target.shape
    blocks, reach = len(sums), np.hypot(height, width) / 2
    terms = np.empty((8, width), np.float32)
    xs = ((np.arange(width) - (width - 1) / 2) / reach).astype(np.float32)
    quarter, zero = np.float32(0.25), np.float32(0)
    for i in range(1, height - 1):
        y = np.float32((i - (height - 1) / 2) / reach)
        for j in range(1, width - 1):
            left, at, right = np.uintp(j - 1), np.uintp(j), np.uintp(j + 1)
            above = target[i - 1, at] + warped[i - 1, at]
            below = target[i + 1, at] + warped[i + 1, at]
            before = target[i, left] + warped[i, left]
            after = target[i, right] + warped[i, right]
            level = target[i, at] + warped[i, at]
            along_y = quarter * (below - above)
            along_x = quarter * (after - before)
            bend = quarter * (above + below + before + after) - level
            residual = target[i, at] - warped[i, at]
            if np.isnan(bend):
                level = bend = along_y = along_x = residual = zero
            terms[0, at], terms[1, at] = level, bend
            terms[2, at], terms[3, at] = along_y, along_x
            terms[4, at] = along_y * y + along_x * xs[at]
            terms[5, at] = along_x * y - along_y * xs[at]
            terms[6, at] = residual
            terms[7, at] = spread / (spread + residual * residual)
        for block in range(blocks):
            start = 1 + block * (width - 2) // blocks
            stop = 1 + (block + 1) * (width - 2) // blocks
            _add_products(
                terms, start, stop, sums[i * blocks // height, block]
            )


@compiled(fastmath={'contract', 'reassoc'})
def _add_products(
    terms: np.ndarray, start: int, stop: int, sums: np.ndarray
) -> None:
    for a in range(7):
        for b in range(a, 7):
            total = np.float32(0)
            for j in range(start, stop):
                at = np.uintp(j)
                total += terms[7, at] * terms[a, at] * terms[b, at]
            sums[a, b] += total
            sums[b, a] = sums[a, b]
