"""How the sources' coarse brightness becomes one.

`lows` has the shape (source, plane, y, x). `weights` broadcasts against it,
and is 1 for the source that counts most in each pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, each
from ...image import Array
from ..base import Source

_TINY = 1e-30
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
    shares = weights / (weights.sum(axis=0) + _TINY)
    return library(lows).einsum('s...,s...->...', lows, shares)


def max_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    weighted = lows if (weights == 1).all() else lows * weights
    return reduce(library(lows).maximum, weighted)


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
    screened = anatomy * (1 - _HEADROOM * anatomy)
    screened += gain * (uptake - zero) * (1 - _UPTAKE * anatomy)
    shared = library(lows).minimum(anatomy_weight, uptake_weight)
    alone = anatomy * (anatomy_weight - shared) + uptake * (
        uptake_weight - shared
    )
    return shared * screened + alone


def _blend_alike(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    xp = library(lows)
    blend = xp.ascontiguousarray(mean_lowpass(lows, weights, sources))
    _lean(blend.reshape(-1), max_lowpass(lows, weights, sources).ravel())
    if lead := max(source.lead for source in sources):
        rest = (1 - _LEAD_SHARE) / (len(sources) - 1)
        shares = xp.stack(
            [
                weight * (_LEAD_SHARE if source.lead else rest)
                for weight, source in zip(weights, sources, strict=True)
            ]
        )
        blend += lead * (mean_lowpass(lows, shares, sources) - blend)
    return blend


@Kernel
def _lean(means: Array, maxima: Array) -> None:
    for i in each(means.size):
        most = maxima[i]
        # White stays white, as bone must.
        room = np.float32(1) - (most * most) * (most * most)
        means[i] = most - np.float32(1 - _LEAN) * room * (most - means[i])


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
