"""The limits and the curve that suit each kind of scan, from a sample."""

from __future__ import annotations

import numpy as np

from ..options import CT_WINDOWS, Curve, Pair
from ..statistics.tissue import (
    bulk_range,
    commonest,
    deep_tissue,
    typical_tissue,
)

Scale = tuple[Pair, Curve | None]
#: The soft-tissue window gets these levels; lung and bone share the rest.
CT_CURVE: Curve = (
    (CT_WINDOWS['soft-tissue'][0], 0.1),
    (CT_WINDOWS['soft-tissue'][1], 0.7),
)
#: As steep, but with muscle as dark as in a T1. Mid-grey muscle would hide
#: whatever is darker in the MR, and cancel what is fatty.
CT_CURVE_BESIDE_MR: Curve = (-40.0, 0.1), (360.0, 0.7)
#: The level of an MR's bulk tissue, and that of `_SPREADS` above it. An MR
#: alone has its brightest tissue there, be that white matter, fluid or fat.
TISSUE_LEVEL, _BRIGHT_LEVEL, _SPREADS = 0.45, 0.77, 4
#: As a share of the tissue's value. In even tissue the spread is only noise.
_LEAST_SPREAD = 0.12
#: Air is at least this share of an MR, and at most this share as bright.
_AIR = 0.05
#: Resampling overshoots 0 by less than this share of an MR's maximum.
_OVERSHOOT = 0.25
#: A map has two signs if it falls below 0 by this share of its maximum.
_SIGNED = 0.05
#: Uptake starts to rise as if this many times the typical tissue's were the
#: most. In seven FDG scans of sarcomas that was an SUV of 7 to 14.
_USUAL_PEAK = 17
#: The level from which it bends. So low a knee leaves each doubling about the
#: same step, and a hot tumour its inner structure.
_KNEE = 0.1


def looks_like_mr(sample: np.ndarray) -> bool:
    """Tell by values alone: there is air, and no window has made 8 bits."""
    values = sample[np.isfinite(sample)]
    low, high = bulk_range(values)
    air = values < max(low, 0) * (1 - _AIR) + high * _AIR
    return air.sum() > _AIR * air.size and len(np.unique(values[::7])) > 256


def mr_scale(sample: np.ndarray, limits: Pair, *, is_alone: bool) -> Scale:
    """Scale an MR by its own tissue, and make air black.

    Beside other contrasts, the bulk of its tissue gets their level and spread.
    """
    low, high = limits
    black = 0.0 if -_OVERSHOOT * high < low < 0 else low
    values = deep_tissue(sample[..., 0].astype(float) - black)
    centre, spread = commonest(values) if values.size else (0, 0)
    # A drawing has no tissue to go by.
    if not spread > 0:
        return limits, None
    if is_alone:
        start, bright = (black, 0.0), float(values[len(values) * 99 // 100])
    else:
        start = black + centre, TISSUE_LEVEL
        bright = centre + _SPREADS * max(spread, _LEAST_SPREAD * centre)
    return (black, high), (start, (black + bright, _BRIGHT_LEVEL))


def uptake_scale(
    sample: np.ndarray, limits: Pair, *, is_tracer: bool
) -> Scale:
    """Scale by the typical tissue, which no bladder or brain changes.

    A map with two signs, which a tracer never has, gets even limits instead.
    """
    low, high = limits
    if not is_tracer and -low > _SIGNED * high and low < 0:
        return (-max(-low, high), max(-low, high)), None
    zero = max(low, 0.0) if high > 0 else low
    heights = sample[np.isfinite(sample) & (sample > zero)] - zero
    if not heights.size:
        return (zero, high), None
    typical, _ = typical_tissue(heights)
    # After a threshold, the faintest that is left is already a finding.
    if heights.size < sample.size / 6 and heights.min() > typical / 4:
        typical = float(heights.min()) / 4
    peak = zero + _USUAL_PEAK * typical
    knee = zero + _KNEE * (peak - zero)
    curve = ((zero, 0.0), (knee, _KNEE)) if zero < knee < peak < high else None
    return (zero, high), curve
