"""How the sources' coarse brightness becomes one.

`lows` has the shape (source, plane, y, x). `weights` broadcasts against it,
and is 1 for the source that counts most in each pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from numpy import float32 as f32

from ...compiled.kernels import by_pixel, inlined
from ...device import Array, library
from ..base import Source
from ..scale import is_signed

TINY = f32(1e-30)
#: How far 'blend' leans from the mean to the maximum in dark and middle greys.
_LEAN = f32(0.6)
#: The most that uptake adds to black anatomy, and how much less over white.
_UPTAKE, _SCREENING = f32(0.6), f32(0.7)
#: White anatomy is dimmed this much, to leave room for uptake.
_HEADROOM = f32(0.15)
_ONE = f32(1)


def mean_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    return _total(_weighted(lows, weights)) / (weights.sum(axis=0) + TINY)


def max_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    return reduce(library(lows).maximum, _weighted(lows, weights))


def blend_lowpass(
    lows: Array, weights: Array, sources: Sequence[Source]
) -> Array:
    """Lean to the brightest among like sources; screen uptake over anatomy."""
    if len({source.functional for source in sources}) == 1:
        mean = mean_lowpass(lows, weights, sources)
        return by_pixel(_leaning, mean, max_lowpass(lows, weights, sources))
    anatomy, of_anatomy = _of_role(lows, weights, sources, functional=False)
    uptake, _ = _of_role(lows, weights, sources, functional=True)
    # Where there is no anatomy, uptake has all the room.
    uptake = uptake * (_ONE - (_ONE - _UPTAKE) * of_anatomy)
    # A signed map is told by hue alone, and leaves the anatomy as it is.
    dims = any(s.functional and not is_signed(s.zero) for s in sources)
    return by_pixel(_screened, anatomy, uptake, _HEADROOM * dims)


@inlined
def _leaning(mean: Array, most: Array) -> Array:
    # White stays white, as bone must.
    return most - (_ONE - _LEAN) * (_ONE - most**4) * (most - mean)


@inlined
def _screened(anatomy: Array, uptake: Array, headroom: Array) -> Array:
    dimmed = anatomy * (_ONE - headroom * anatomy)
    return dimmed + uptake * (_ONE - _SCREENING * anatomy)


def _of_role(
    lows: Array, weights: Array, sources: Sequence[Source], *, functional: bool
) -> tuple[Array, Array]:
    """Return the weighted blend of one role's sources, and its weight."""
    chosen = [i for i, s in enumerate(sources) if s.functional == functional]
    most = weights[chosen].max(axis=0)
    if len(chosen) == 1:
        return _weighted(lows[chosen[0]], most), most
    alike = [sources[i] for i in chosen]
    blend = blend_lowpass(lows[chosen], weights[chosen] / (most + TINY), alike)
    return blend * most, most


def _weighted(lows: Array, weights: Array) -> Array:
    return lows if (weights == 1).all() else lows * weights


def _total(lows: Array) -> Array:
    # Quicker than a sum across the first axis.
    return reduce(library(lows).add, lows)
