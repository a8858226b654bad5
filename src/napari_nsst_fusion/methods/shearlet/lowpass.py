"""How the sources' coarse brightness becomes one.

`lows` has the shape (source, plane, y, x). `weights` broadcasts against it,
and is 1 for the source that counts most in each pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, Routine, each, larger, unmasked
from ...image import Array
from ...transform.buffers import work_array
from ..base import Source

_ONE, _TINY = np.float32(1), 1e-30
#: How far 'blend' leans from the mean to the maximum in dark and middle greys.
_LEAN = 0.6
#: The share of a source that leads fully.
_LEAD_SHARE = 0.8
#: Bright anatomy is dimmed this much, to leave room for uptake.
_HEADROOM = 0.15
_UPTAKE = 0.7
#: Uptake that has a colour map needs less brightness, which leaves room for
#: that colour and for the anatomy. The most is then just white over white.
_COLOURED_UPTAKE = 0.5


def mean_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    return _mean_and_most(lows, weights)[0]


def max_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    return _mean_and_most(lows, weights)[1]


def _mean_and_most(lows: Array, weights: Array) -> Array:
    xp, count = library(lows), len(lows)
    found = work_array((2, *lows.shape[1:]), np.float32, xp)
    if weights.size > count:
        weights = xp.broadcast_to(weights, lows.shape)
    maps = (
        xp.ascontiguousarray(own, np.float32).reshape(count, -1)
        for own in (lows, weights)
    )
    _pool(
        found.reshape(2, -1),
        *maps,
        weights.sum(axis=0, dtype=np.float32).ravel(),
    )
    return found


@Routine
def _pool(found: Array, lows: Array, weights: Array, total: Array) -> None:
    for i in range(len(lows)):
        _add_source(found[0], found[1], lows[i], weights[i], total, i == 0)


@Kernel
def _add_source(
    mean: Array,
    most: Array,
    values: Array,
    weights: Array,
    total: Array,
    first: bool,
) -> None:
    weight, whole = weights[0], total[0]
    for i in each(mean.size):
        if total.size > 1:
            weight, whole = weights[i], total[i]
        own = values[i] * weight
        part = own / (whole + np.float32(_TINY))
        mean[i] = part if first else mean[i] + part
        most[i] = own if first else unmasked(larger(most[i], own))


def blend_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    """Lean to the brightest among like sources; screen uptake over anatomy."""
    if len({source.functional for source in sources}) == 1:
        return _blend_alike(lows, weights, sources)
    anatomy, anatomy_weight = _blend_role(
        lows, weights, sources, functional=False
    )
    uptake, uptake_weight = _blend_role(
        lows, weights, sources, functional=True
    )
    # Limits that reach below 0 must not make "no uptake" glow.
    zero = max(s.zero for s in sources if s.functional)
    in_colour = any(s.is_mapped for s in sources)
    gain = _COLOURED_UPTAKE if in_colour else _UPTAKE
    xp = library(lows)
    screened = xp.empty(anatomy.shape, np.float32)
    _screen(
        screened.reshape(-1),
        anatomy.ravel(),
        uptake.ravel(),
        np.float32(zero),
        np.float32(gain),
    )
    shared = xp.minimum(anatomy_weight, uptake_weight)
    if (shared == 1).all():
        return screened
    alone = anatomy * (anatomy_weight - shared)
    return shared * screened + alone + uptake * (uptake_weight - shared)


@Kernel
def _screen(
    out: Array, anatomy: Array, uptake: Array, zero: Any, gain: Any
) -> None:
    for i in each(out.size):
        dimmed = anatomy[i] * (_ONE - np.float32(_HEADROOM) * anatomy[i])
        room = _ONE - np.float32(_UPTAKE) * anatomy[i]
        out[i] = dimmed + gain * (uptake[i] - zero) * room


def _blend_alike(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    xp = library(lows)
    blend, most = _mean_and_most(lows, weights)
    led = most
    if lead := max(source.lead for source in sources):
        rest = (1 - _LEAD_SHARE) / (len(sources) - 1)
        shares = [_LEAD_SHARE if source.lead else rest for source in sources]
        tilt = xp.asarray(shares, np.float32).reshape(-1, *[1] * most.ndim)
        led = mean_lowpass(lows, weights * tilt, sources)
    _lean(blend.reshape(-1), most.ravel(), led.ravel(), np.float32(lead))
    return blend


@Kernel
def _lean(means: Array, maxima: Array, led: Array, lead: Any) -> None:
    for i in each(means.size):
        most = maxima[i]
        # White stays white, as bone must.
        room = _ONE - (most * most) * (most * most)
        blend = most - np.float32(1 - _LEAN) * room * (most - means[i])
        means[i] = blend + lead * (led[i] - blend)


def _blend_role(
    lows: Array, weights: Array, sources: Sequence[Source], *, functional: bool
) -> tuple[Array, Array]:
    """Return the blend of one role's sources, and the weight of that role."""
    chosen = [i for i, s in enumerate(sources) if s.functional == functional]
    if len(chosen) == 1:
        return lows[chosen[0]], weights[chosen[0]]
    most = weights[chosen].max(axis=0)
    alike = [sources[i] for i in chosen]
    return blend_lowpass(
        lows[chosen], weights[chosen] / (most + _TINY), alike
    ), most
