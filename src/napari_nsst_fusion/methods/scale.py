"""Mapping a source's values to levels in 0..1, and back.

A curve is two (value, level) points. It is straight between them, and from
there bends smoothly to reach 0 and 1 at the limits, so it clips nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..device.kernels import Kernel, clipped, each
from ..image import Array
from ..options import CT_WINDOWS, Curve, Pair
from ..statistics.tissue import in_hounsfield_units, typical_tissue

#: The soft-tissue window gets these levels; lung and bone share the rest.
_SOFT_TISSUE_LEVELS = (0.1, 0.7)
#: Uptake is scaled as if this many times the typical tissue's were the most.
#: In seven FDG scans of sarcomas that was an SUV of 6 to 11.
_USUAL_PEAK = 14
#: The level above which uptake is compressed.
_KNEE = 0.6


def normalised(
    block: Array, limits: Pair, curve: Curve | None = None
) -> Array:
    """Return a float32 copy with `limits` at 0 and 1; infinity is NaN."""
    low, high = limits
    half_width = high / 2 - low / 2
    # float32 is quicker, where it neither overflows nor rounds away detail.
    plain = 1e-30 < half_width < 1e30 and abs(low) < 100 * half_width
    exact = np.float32 if plain and block.dtype.itemsize <= 4 else np.float64
    # Otherwise in halves, so that no difference overflows.
    factor = 1 if plain else 0.5
    numbers = map(exact, (factor, factor * low, 2 * factor * half_width))
    scaled = block.astype(exact, order='C')
    _scale(scaled.reshape(-1), *numbers)
    if curve:
        scaled = _bent(scaled, *_knees(limits, curve))
    return scaled.astype(np.float32, copy=False)


@Kernel
def _scale(values: Array, factor: Any, low: Any, width: Any) -> None:
    for i in each(values.size):
        value = values[i]
        share = clipped(
            (value * factor - low) / width, np.float32(0), np.float32(1)
        )
        # Infinity less itself is NaN.
        values[i] = share + (value - value)


def source_values(
    levels: Array, limits: Pair, curve: Curve | None = None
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


def automatic_curve(
    sample: np.ndarray, limits: Pair, *, functional: bool, is_ct: bool
) -> Curve | None:
    """Return the curve for a grey source, or None if a line serves it."""
    if functional:
        return _uptake_curve(sample, limits)
    if in_hounsfield_units(sample, is_ct):
        first, second = zip(
            CT_WINDOWS['soft-tissue'], _SOFT_TISSUE_LEVELS, strict=True
        )
        return first, second
    return None


def _uptake_curve(sample: np.ndarray, limits: Pair) -> Curve | None:
    """Scale by the typical tissue, which no bladder or brain changes."""
    low, high = limits
    zero = max(low, 0)
    heights = sample[np.isfinite(sample) & (sample > zero)] - zero
    if not heights.size:
        return None
    typical, _ = typical_tissue(heights)
    # After a threshold, the faintest that is left is already a finding.
    if heights.size < sample.size / 6 and heights.min() > typical / 4:
        typical = float(heights.min()) / 4
    peak = zero + _USUAL_PEAK * typical
    knee = low + _KNEE * (peak - low)
    return ((low, 0.0), (knee, _KNEE)) if zero < knee < peak < high else None


def _knees(limits: Pair, curve: Curve) -> tuple[Pair, Pair, Pair]:
    """Return the knees as shares of the limits, their levels and bends."""
    low, high = limits
    (start, bottom), (end, top) = (
        ((value / 2 - low / 2) / (high / 2 - low / 2), level)
        for value, level in curve
    )
    slope = (top - bottom) / (end - start)
    below, above = (
        max(slope / room - 1 / rest, 0) if room > 0 and rest > 0 else 0
        for room, rest in ((bottom, start), (1 - top, 1 - end))
    )
    return (start, end), (bottom, top), (below, above)


def _bent(shares: Array, ends: Pair, heights: Pair, bends: Pair) -> Array:
    """Return contiguous `shares`, changed in place."""
    slope = (heights[1] - heights[0]) / (ends[1] - ends[0])
    numbers = map(shares.dtype.type, (*ends, *bends, slope, heights[0]))
    _bend(shares.reshape(-1), *numbers)
    return shares


@Kernel
def _bend(
    shares: Array,
    start: Any,
    end: Any,
    below: Any,
    above: Any,
    slope: Any,
    bottom: Any,
) -> None:
    for i in each(shares.size):
        inside = clipped(shares[i], start, end)
        beyond = shares[i] - inside
        bend = above if beyond > 0 else -below
        bent = inside + beyond / (np.float32(1) + bend * beyond)
        level = bottom + slope * (bent - start)
        shares[i] = clipped(level, np.float32(0), np.float32(1))
