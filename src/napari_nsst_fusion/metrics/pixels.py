"""Kernels that sum over the pixels and windows of one plane.

All kernels take `grey`, the sources and then the fused plane as float32 grey
levels inside a frame of one pixel, and `counted`, the unframed pixels that
enter the sums. The fused plane is NaN wherever any plane is missing. Inner
loops run along a row without branches, so that LLVM vectorises them.
"""

from __future__ import annotations

import numpy as np

from ..compiled.kernels import compiled

#: Differences of grey level below this are float32 rounding, not content.
ROUNDING = 1e-4
SSIM_RADIUS = 5
SSIM_CONSTANTS = (0.01 * 255) ** 2, (0.03 * 255) ** 2

_TAPS = 2 * SSIM_RADIUS + 1
_WINDOW = np.exp(-0.5 * ((np.arange(_TAPS) - SSIM_RADIUS) / 1.5) ** 2)
_WINDOW /= _WINDOW.sum()
_C1, _C2 = SSIM_CONSTANTS
# Most cells of a joint histogram hold few counts, and logarithms are slow.
_COUNT_BITS = np.arange(256) * np.log2(np.arange(256).clip(1))

# Not fastmath=True: that assumes there is no NaN, and NaN marks missing data.
kernel = compiled(fastmath={'reassoc', 'contract', 'nsz'})


@kernel
def load_grey(
    values: np.ndarray, low: float, gain: float, grey: np.ndarray
) -> int:
    """Map one plane to grey levels; return how many lie outside 0..255."""
    outside = 0
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            level = (values[y, x] - low) * gain
            # 8-bit pictures stored as floats get their exact levels back, and
            # so does the mean of two, whose bin rounding must not decide.
            half = np.rint(level * 2) / 2
            level = half if abs(level - half) < ROUNDING / 3 else level
            level = level if abs(level) < np.inf else np.nan
            outside += abs(level - 127.5) > 127.5 + 10 * ROUNDING
            grey[y + 1, x + 1] = level
    return outside


@kernel
def drop_missing(grey: np.ndarray, counted: np.ndarray) -> None:
    for y in range(counted.shape[0]):
        fused = grey[-1, y + 1]
        for source in range(len(grey) - 1):
            row = grey[source, y + 1]
            for x in range(len(row)):
                fused[x] = fused[x] if row[x] == row[x] else row[x]
        for x in range(counted.shape[1]):
            counted[y, x] &= fused[x + 1] == fused[x + 1]


@kernel
def add_fused_moments(
    grey: np.ndarray, counted: np.ndarray, sums: np.ndarray
) -> None:
    """Add the count, F, F^2 and the squared steps between neighbours."""
    height, width = counted.shape
    count = total = squares = steps = 0.0
    for y in range(height):
        row, here = grey[-1, y + 1], counted[y]
        for x in range(width):
            value = np.float64(row[x + 1]) if here[x] else 0.0
            count += here[x]
            total += value
            squares += value * value
        steps += _squared_steps(row[1:-2], row[2:-1], here[:-1], here[1:])
        if y:
            above = grey[-1, y, 1:-1]
            steps += _squared_steps(above, row[1:-1], counted[y - 1], here)
    sums += np.array([count, total, squares, steps])


@kernel
def _squared_steps(
    first: np.ndarray,
    second: np.ndarray,
    first_counted: np.ndarray,
    second_counted: np.ndarray,
) -> float:
    total = 0.0
    for x in range(len(first)):
        step = np.float64(first[x]) - second[x]
        # Half belongs to each pixel, so masks and tiles favour no direction.
        share = 0.5 * first_counted[x] + 0.5 * second_counted[x]
        total += share * step * step if step == step else 0.0
    return total


@kernel
def add_source_moments(
    grey: np.ndarray, counted: np.ndarray, sums: np.ndarray
) -> None:
    """Add S, S^2, D, D^2, S D and (F - S)^2 for each source S.

    D is the fused plane minus the mean of the other sources.
    """
    height, width = counted.shape
    sources = len(grey) - 1
    share = 1 / max(sources - 1, 1)
    everyone = np.empty(width)
    for y in range(height):
        everyone[:] = 0
        for source in range(sources):
            for x in range(width):
                everyone[x] += grey[source, y + 1, x + 1]
        for source in range(sources):
            s = ss = d = dd = sd = errors = 0.0
            for x in range(width):
                value = np.float64(grey[source, y + 1, x + 1])
                fused = np.float64(grey[-1, y + 1, x + 1])
                rest = fused - (everyone[x] - value) * share
                error = fused - value
                if not counted[y, x]:
                    value = rest = error = np.float64(0)
                s += value
                ss += value * value
                d += rest
                dd += rest * rest
                sd += value * rest
                errors += error * error
            for index, total in enumerate((s, ss, d, dd, sd, errors)):
                sums[source, index] += total


@kernel
def add_joint_histograms(
    grey: np.ndarray, counted: np.ndarray, joint: np.ndarray
) -> None:
    """Count each source's levels against the fused plane's, 256 x 256."""
    height, width = counted.shape
    cells = np.empty(width, np.uint16)
    for source in range(len(grey) - 1):
        counts = joint[source].reshape(-1)
        for y in range(height):
            row, fused = grey[source, y + 1], grey[-1, y + 1]
            for x in range(width):
                cells[x] = _bin(row[x + 1]) * 256 + _bin(fused[x + 1])
            for x in range(width):
                counts[cells[x]] += counted[y, x]


@kernel
def _bin(level: np.float32) -> np.int32:
    level = level if level > 0 else np.float32(0)
    return np.int32(np.rint(min(level, np.float32(255))))


@kernel
def entropy_bits(counts: np.ndarray) -> float:
    total, bits = counts.sum(), 0.0
    for count in counts:
        small = count < len(_COUNT_BITS)
        bits += _COUNT_BITS[count] if small else count * np.log2(count)
    return np.log2(total) - bits / total if counts.max() < total else 0.0


@kernel
def add_ssim(grey: np.ndarray, counted: np.ndarray, sums: np.ndarray) -> None:
    """Add the number of whole windows in all sources, and their SSIM."""
    height, width = counted.shape
    # float32 variances of bright, flat regions would be off by 1e-4.
    mean_a, mean_f = np.empty(width), np.empty(width)
    squares, products = np.empty(width), np.empty(width)
    windows = total = 0.0
    for y in range(height - _TAPS + 1):
        centres = counted[y + SSIM_RADIUS, SSIM_RADIUS:]
        if not centres.any():
            continue
        for source in range(len(grey) - 1):
            for x in range(width):
                a = f = square = product = 0.0
                for tap in range(_TAPS):
                    value = np.float64(grey[source, y + tap + 1, x + 1])
                    fused = np.float64(grey[-1, y + tap + 1, x + 1])
                    a += _WINDOW[tap] * value
                    f += _WINDOW[tap] * fused
                    square += _WINDOW[tap] * (value * value + fused * fused)
                    product += _WINDOW[tap] * value * fused
                mean_a[x], mean_f[x] = a, f
                squares[x], products[x] = square, product
            for x in range(width - _TAPS + 1):
                a = f = square = product = 0.0
                for tap in range(_TAPS):
                    a += _WINDOW[tap] * mean_a[x + tap]
                    f += _WINDOW[tap] * mean_f[x + tap]
                    square += _WINDOW[tap] * squares[x + tap]
                    product += _WINDOW[tap] * products[x + tap]
                both, each = 2 * a * f, a * a + f * f
                similarity = ((both + _C1) * (2 * product - both + _C2)) / (
                    (each + _C1) * (square - each + _C2)
                )
                whole = centres[x] & (f == f)
                windows += whole
                total += similarity if whole else 0.0
    sums[0] += windows
    sums[1] += total
