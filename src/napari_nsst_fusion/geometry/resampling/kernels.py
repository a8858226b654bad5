"""The loops of resampling.

Both keep a result within the values that it was made from, and give NaN only
where the nearest source voxel is NaN.
"""

from __future__ import annotations

import numpy as np

from ...compiled.kernels import compiled, inlined, larger, smaller

_Weights = tuple[np.float32, np.float32, np.float32, np.float32]
#: Pixels a line may stray from a row of the source, for each pixel along it.
#: Beyond this, runs are too short for vector instructions.
_MAX_DRIFT = 1 / 12
#: A pass over a row adds so many taps, which spares most of its stores.
TAPS_AT_ONCE = 4


@compiled
def filter_middle_axis(
    source: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    nearest: np.ndarray,
    out: np.ndarray,
    extremes: np.ndarray,
) -> None:
    """Sum weights[j, k] * source[i, taps[j, k]] over k, into out[i, j].

    Taps come in whole groups, and `extremes` has two rows to work in.
    """
    width, low, high = source.shape[2], extremes[0], extremes[1]
    for i, j in np.ndindex(out.shape[0], out.shape[1]):
        near, total = source[i, nearest[j]], out[i, j]
        for x in range(width):
            total[x] = low[x] = high[x] = near[x]
        for k in range(0, taps.shape[1], TAPS_AT_ONCE):
            a, b = source[i, taps[j, k]], source[i, taps[j, k + 1]]
            c, d = source[i, taps[j, k + 2]], source[i, taps[j, k + 3]]
            wa, wb = weights[j, k], weights[j, k + 1]
            wc, wd = weights[j, k + 2], weights[j, k + 3]
            for x in range(width):
                state = _tapped((total[x], low[x], high[x]), near[x], a[x], wa)
                state = _tapped(state, near[x], b[x], wb)
                state = _tapped(state, near[x], c[x], wc)
                total[x], low[x], high[x] = _tapped(state, near[x], d[x], wd)
        for x in range(width):
            total[x] = _clamped(total[x], low[x], high[x])


@inlined
def _tapped(state: tuple, near: float, value: float, weight: float) -> tuple:
    """Add a value to a sum and to its extremes; `near` stands in for NaN."""
    total, low, high = state
    value = near if np.isnan(value) else value
    total += weight * (value - near)
    return total, smaller(value, low), larger(value, high)


@compiled()
def sample_cubic(
    source: np.ndarray,
    linear: np.ndarray,
    offset: np.ndarray,
    bounds: np.ndarray,
    bends: np.ndarray | None,
    out: np.ndarray,
) -> None:
    """Sample at linear @ index + offset + any bend; NaN outside `bounds`."""
    depth, height, width = source.shape
    flat = source.ravel()
    drift = max(abs(linear[1, 2]), abs(linear[2, 2] - 1))
    in_runs = depth == 1 and linear[0, 2] == 0 and drift < _MAX_DRIFT
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            z0 = linear[0, 0] * i + linear[0, 1] * j + offset[0]
            y0 = linear[1, 0] * i + linear[1, 1] * j + offset[1]
            x0 = linear[2, 0] * i + linear[2, 1] * j + offset[2]
            quick = (
                in_runs
                and bends is None
                and bounds[0, 0] <= z0 <= bounds[1, 0]
            )
            if quick:
                steps = linear[1, 2], linear[2, 2]
                _sample_runs(source[0], (y0, x0), steps, out[i, j])
            for k in range(out.shape[2]):
                if quick and not np.isnan(out[i, j, k]):
                    continue
                z = z0 + linear[0, 2] * k
                y = y0 + linear[1, 2] * k
                x = x0 + linear[2, 2] * k
                if bends is not None:
                    z += bends[i, j, k, 0]
                    y += bends[i, j, k, 1]
                    x += bends[i, j, k, 2]
                if not (
                    bounds[0, 0] <= z <= bounds[1, 0]
                    and bounds[0, 1] <= y <= bounds[1, 1]
                    and bounds[0, 2] <= x <= bounds[1, 2]
                ):
                    out[i, j, k] = np.nan
                    continue
                zs, wz = _cubic_taps(z, depth, height * width)
                ys, wy = _cubic_taps(y, height, width)
                xs, wx = _cubic_taps(x, width, 1)
                near = _in_plane(flat, zs[1], ys, wy, xs, wx)
                if wz[1] != 1:
                    near = _blend(
                        _in_plane(flat, zs[0], ys, wy, xs, wx),
                        near,
                        _in_plane(flat, zs[2], ys, wy, xs, wx),
                        _in_plane(flat, zs[3], ys, wy, xs, wx),
                        wz,
                    )
                out[i, j, k] = near


@compiled()
def _sample_runs(
    plane: np.ndarray, start: tuple, steps: tuple, out: np.ndarray
) -> None:
    """Sample along a line that nearly follows a row, several times faster.

    Over long runs the taps then lie side by side. Near the plane's border and
    its missing values the result is NaN, to be sampled one by one.
    """
    height, width = plane.shape
    down, across = steps[0], steps[1] - 1
    out[:] = np.nan
    first = 0
    while first < len(out):
        y, x = start[0] + down * first, start[1] + steps[1] * first
        top, left = int(np.floor(y)), int(np.floor(x))
        count = min(
            _run_length(y - top, down),
            _run_length(x - left, across),
            len(out) - first,
        )
        if 1 <= top < height - 2:
            a, b = plane[top - 1], plane[top]
            c, d = plane[top + 1], plane[top + 2]
            ty, tx = np.float32(y - top), np.float32(x - left)
            for k in range(max(1 - left, 0), min(count, width - 2 - left)):
                wy = _cubic_weights(ty + np.float32(down) * np.float32(k))
                wx = _cubic_weights(tx + np.float32(across) * np.float32(k))
                out[np.uintp(first + k)] = _cubic(
                    _along(a, left + k, wx),
                    _along(b, left + k, wx),
                    _along(c, left + k, wx),
                    _along(d, left + k, wx),
                    wy,
                )
        first += count


@inlined
def _run_length(fraction: float, step: float) -> int:
    """Count the steps for which a fraction stays between 0 and 1."""
    room = 1 - fraction if step > 0 else fraction
    return int(min(room / max(abs(step), 1e-12), 1e9)) + 1


@inlined
def _along(row: np.ndarray, x: int, w: _Weights) -> np.float32:
    behind, near = row[np.uintp(x - 1)], row[np.uintp(x)]
    return _cubic(behind, near, row[np.uintp(x + 1)], row[np.uintp(x + 2)], w)


@inlined
def _cubic(
    a: np.float32, near: np.float32, c: np.float32, d: np.float32, w: _Weights
) -> np.float32:
    total = w[0] * a + w[1] * near + w[2] * c + w[3] * d
    low = near if near < c else c
    high = near if near > c else c
    return _clamped(total, low, high)


@inlined
def _cubic_weights(t: np.float32) -> _Weights:
    """Return Catmull-Rom weights, at `t` from the second tap to the third."""
    one, half = np.float32(1), np.float32(0.5)
    behind = -half * t * (one - t) * (one - t)
    beyond = -half * t * t * (one - t)
    ahead = t + behind - beyond - beyond
    return behind, one - behind - ahead - beyond, ahead, beyond


@compiled()
def _cubic_taps(position: float, length: int, stride: int) -> tuple:
    """Return Catmull-Rom taps, turned so that the second is the nearest."""
    nearest = int(np.floor(position + 0.5))
    toward = 1 if position >= nearest else -1
    t = np.float32(abs(position - nearest))
    last = length - 1
    return (
        np.uintp(min(max(nearest - toward, 0), last) * stride),
        np.uintp(min(max(nearest, 0), last) * stride),
        np.uintp(min(max(nearest + toward, 0), last) * stride),
        np.uintp(min(max(nearest + 2 * toward, 0), last) * stride),
    ), _cubic_weights(t)


@compiled()
def _in_plane(
    flat: np.ndarray, z: int, ys: tuple, wy: _Weights, xs: tuple, wx: _Weights
) -> np.float32:
    return _blend(
        _in_row(flat, z + ys[0], xs, wx),
        _in_row(flat, z + ys[1], xs, wx),
        _in_row(flat, z + ys[2], xs, wx),
        _in_row(flat, z + ys[3], xs, wx),
        wy,
    )


@compiled()
def _in_row(flat: np.ndarray, row: int, xs: tuple, wx: _Weights) -> np.float32:
    return _blend(
        flat[row + xs[0]],
        flat[row + xs[1]],
        flat[row + xs[2]],
        flat[row + xs[3]],
        wx,
    )


@compiled()
def _blend(
    a: np.float32, near: np.float32, c: np.float32, d: np.float32, w: _Weights
) -> np.float32:
    total = _cubic(a, near, c, d, w)
    if np.isnan(total):
        a = near if np.isnan(a) else a
        c = near if np.isnan(c) else c
        d = near if np.isnan(d) else d
        total = _cubic(a, near, c, d, w)
    return total


@inlined
def _clamped(
    value: np.float32, low: np.float32, high: np.float32
) -> np.float32:
    value = low if value < low else value
    return high if value > high else value
