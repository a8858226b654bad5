"""Mapping a source's values to levels in 0..1, and back.

A curve is two (value, level) points. It is straight between them, and from
there bends smoothly to reach 0 and 1 at the limits, so it clips nothing.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..compiled.kernels import clipped, compiled
from ..device import Array, to_host
from ..options import Curve, Pair

#: Limits that put the value 0 this high are those of a map with two signs.
_SIGNED_FROM = 0.28
_ZERO, _ONE = np.float32(0), np.float32(1)


def normalised(
    block: Array, limits: Pair, curve: Curve | None = None
) -> np.ndarray:
    """Return a float32 copy with `limits` at 0 and 1; infinity is NaN."""
    low, high = limits
    half_width = high / 2 - low / 2
    # float32 is quicker, where it neither overflows nor rounds away detail.
    plain = 1e-30 < half_width < 1e30 and abs(low) < 100 * half_width
    exact = np.float32 if plain and block.dtype.itemsize <= 4 else np.float64
    # Otherwise in halves, so that no difference overflows.
    factor = 1 if plain else 0.5
    numbers = map(exact, (factor, factor * low, 2 * factor * half_width))
    scaled = to_host(block).astype(exact, order='C')
    _scale(scaled.reshape(-1), *numbers)
    if curve:
        scaled = _bent(scaled, *_knees(limits, curve))
    return scaled.astype(np.float32, copy=False)


@compiled
def _scale(
    values: np.ndarray, factor: float, low: float, width: float
) -> None:
    for i in range(values.size):
        share = clipped((values[i] * factor - low) / width, _ZERO, _ONE)
        # Infinity less itself is NaN.
        values[i] = share + (values[i] - values[i])


def source_values(
    levels: ArrayLike, limits: Pair, curve: Curve | None = None
) -> np.ndarray:
    """Return the values that `normalised` maps to `levels`.

    Examples
    --------
    >>> curve = (0, 0), (6, 0.6)
    >>> source_values([0.3, 0.8, 1], (0, 100), curve).round(1).tolist()
    [3.0, 9.8, 100.0]
    """
    shares = np.array(np.clip(levels, 0, 1), float, order='C')
    if curve:
        ends, heights, bends = _knees(limits, curve)
        slope = (heights[1] - heights[0]) / (ends[1] - ends[0])
        # The inverse of d / (1 + b d) is d / (1 - b d).
        back = -bends[0] / slope, -bends[1] / slope
        shares = _bent(shares, heights, ends, back)
    return limits[0] * (1 - shares) + limits[1] * shares


def is_signed(zero: float) -> bool:
    """Tell by the level of the value 0 whether values below it matter."""
    return zero > _SIGNED_FROM


def uptake_level(levels: Array, zero: float) -> Array:
    """Return how far levels lie from that of the value 0, up to 1."""
    if is_signed(zero):
        return abs(levels - zero) / max(zero, 1 - zero)
    return levels - zero


def _knees(limits: Pair, curve: Curve) -> tuple[Pair, Pair, Pair]:
    """Return the knees as shares of the limits, their levels and bends."""
    low, high = limits
    (start, bottom), (end, top) = (
        ((value / 2 - low / 2) / (high / 2 - low / 2), level)
        for value, level in curve
    )
    slope = (top - bottom) / (end - start)
    below, above = (
        slope / room - 1 / rest if room > 0 and rest > 0 else 0
        for room, rest in ((bottom, start), (1 - top, 1 - end))
    )
    # Air must be black, but a scan with nothing bright need not reach white.
    return (start, end), (bottom, top), (below, max(above, 0))


def _bent(
    shares: np.ndarray, ends: Pair, heights: Pair, bends: Pair
) -> np.ndarray:
    """Return contiguous `shares`, changed in place."""
    slope = (heights[1] - heights[0]) / (ends[1] - ends[0])
    curve = np.array([*ends, *bends, slope, heights[0]], shares.dtype)
    _bend(shares.reshape(-1), tuple(curve))
    return shares


@compiled
def _bend(shares: np.ndarray, curve: tuple[float, ...]) -> None:
    start, end, below, above, slope, bottom = curve
    for i in range(shares.size):
        inside = clipped(shares[i], start, end)
        beyond = shares[i] - inside
        bend = above if beyond > 0 else -below
        bent = inside + beyond / (_ONE + bend * beyond)
        shares[i] = clipped(bottom + slope * (bent - start), _ZERO, _ONE)
