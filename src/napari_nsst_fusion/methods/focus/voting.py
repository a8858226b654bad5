"""Deciding, pixel by pixel, between two sources.

The constants were tuned together on the five Lytro pairs, the spots of a real
confocal stack, crops of a brightfield one, and stacks made as in
benchmarks/focus_scenes.py from other pictures and seeds than it is scored on.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.kernels import Kernel, Routine, clipped, each, inlined, rising
from ...image import Array
from .filters import (
    FINEST,
    HALF,
    ONE,
    POOLING,
    ZERO,
    blur,
    lines_for,
    new_like,
)

#: A pixel votes by its lead, (b - a) / (b + a), up to this. The cap keeps the
#: blur around a strong edge from outvoting fine texture beside it.
_FULL_VOTE = np.float32(0.35)
#: Ratios of coarse to fine detail: mostly noise, a clean picture, and one with
#: more pixels than its optics resolve.
_NOISY, _CLEAN, _SOFT = np.array([0.45, 1.0, 1.8], np.float32)
#: In noise the coarse scale has more of the say, and votes count for less,
#: which averages the planes nearest to focus.
_NOISY_SAY, _CLEAN_SAY = np.array([0.7, 0.2], np.float32)
_NOISY_STRENGTH, _SOFT_STRENGTH = np.array([0.58, 1.6], np.float32)
#: Beside a sharp edge, a blurred source has the more detail, as its glow is
#: all there is. So where two sources differ by so many times their detail,
#: the wider neighbourhood votes instead.
_SOME_GLOW, _ALL_GLOW = np.array([3.7, 6.0], np.float32)
#: Fine detail that leads by more than this decides without the neighbours,
#: which sharpens the boundaries between depths.
_DECISIVE, _DECISIVE_SAY = np.array([0.45, 3], np.float32)
#: Closer votes blend, so regions with nothing in focus are averaged.
_STEEPNESS = np.float32(1.9)
#: A spot counts once it is this many times both sources' coarse detail around
#: it, and more where they are soft. That leaves out the bright fringes of
#: brightfield and the blurred highlights of photographs.
_SPOT_THRESHOLD, _SOFT_SPOT_THRESHOLD = np.array([2, 6], np.float32)
_SPOT_SAY = np.float32(4)
#: Detail under this share of the brightness is rounding error.
_ROUNDING, _TINY = np.array([3e-6, 1e-37], np.float32)


def share_of_second(first: Array, second: Array) -> Array:
    """Return the second source's share of each pixel, from 0 to 1.

    Each source is given by its maps of `Sharpness`.
    """
    share = new_like(first[0])
    flat = (maps.reshape(len(maps), -1) for maps in (first, second))
    _decide(share, *flat, new_like(share, 2), lines_for(share))
    return share


@Routine
def _decide(
    share: Array, a: Array, b: Array, spares: Array, lines: Array
) -> None:
    leads, spots = spares[0], spares[1]
    _vote(leads.ravel(), a, b)
    blur(share, leads, POOLING, spots, lines)
    _decide_locally(leads.ravel(), spots.ravel(), share.ravel(), a, b)
    blur(share, leads, FINEST, leads, lines)
    blur(leads, spots, FINEST, spots, lines)
    _settle(share.ravel(), leads.ravel(), a[0], b[0])


@inlined
def _maps(own: Array) -> Any:
    return own[0], own[1], own[2], own[3], own[4], own[5]


@inlined
def _floor(grey_a: Any, grey_b: Any) -> Any:
    return _ROUNDING * (abs(grey_a) + abs(grey_b)) + _TINY


@inlined
def _ballot(a: Any, b: Any, floor: Any) -> Any:
    return clipped((b - a) / (_FULL_VOTE * (a + b) + floor), -ONE, ONE)


@inlined
def _unless_missing(value: Any, grey_a: Any, grey_b: Any) -> Any:
    """Side wholly with a source that is the only one present."""
    if grey_a != grey_a:
        return ONE if grey_b == grey_b else ZERO
    return value if grey_b == grey_b else -ONE


@inlined
def _between(first: Any, second: Any, share: Any) -> Any:
    return first + share * (second - first)


@Kernel
def _vote(votes: Array, first: Array, second: Array) -> None:
    grey_a, fine_a, coarse_a, fine_around_a, coarse_around_a, _ = _maps(first)
    grey_b, fine_b, coarse_b, fine_around_b, coarse_around_b, _ = _maps(second)
    for i in each(votes.size):
        a, b = grey_a[i], grey_b[i]
        floor = _floor(a, b)
        wide_a, wide_b = coarse_around_a[i], coarse_around_b[i]
        noise = fine_around_a[i] + fine_around_b[i] + floor
        ratio = (wide_a + wide_b) / noise
        vote = _between(
            _ballot(fine_a[i], fine_b[i], floor),
            _ballot(coarse_a[i], coarse_b[i], floor),
            _between(_NOISY_SAY, _CLEAN_SAY, rising(ratio, _NOISY, _CLEAN)),
        )
        unexplained = abs(b - a) / (max(coarse_a[i], coarse_b[i]) + floor)
        glow = rising(unexplained, _SOME_GLOW, _ALL_GLOW)
        vote = _between(vote, _ballot(wide_a, wide_b, floor), glow)
        vote *= _between(
            _NOISY_STRENGTH, _SOFT_STRENGTH, rising(ratio, _NOISY, _SOFT)
        )
        votes[i] = _unless_missing(vote, a, b)


@Kernel
def _decide_locally(
    leads: Array, spots: Array, votes: Array, first: Array, second: Array
) -> None:
    """Add decisive leads to the votes; find spots' claims, from -1 to 1."""
    grey_a, fine_a, _, fine_around_a, coarse_around_a, peak_a = _maps(first)
    grey_b, fine_b, _, fine_around_b, coarse_around_b, peak_b = _maps(second)
    for i in each(leads.size):
        floor = _floor(grey_a[i], grey_b[i])
        fine = fine_around_a[i] + fine_around_b[i] + floor
        coarse = coarse_around_a[i] + coarse_around_b[i]
        # Fine detail ripples in a soft picture, and would leave specks.
        softness = max(coarse - fine, ZERO)
        a, b = fine_a[i], fine_b[i]
        lead = (b - a) / (a + b + softness + floor)
        lead -= clipped(lead, -_DECISIVE, _DECISIVE)
        lead = _DECISIVE_SAY * lead if fine == fine else ZERO
        leads[i] = clipped(lead + votes[i], -HALF, HALF)
        least = _SPOT_THRESHOLD * coarse + _SOFT_SPOT_THRESHOLD * softness
        claim = (max(peak_b[i], least) - max(peak_a[i], least)) / fine
        spots[i] = clipped(claim, -ONE, ONE) if fine == fine else ZERO


@Kernel
def _settle(shares: Array, spots: Array, grey_a: Array, grey_b: Array) -> None:
    """Turn votes into shares. A spot wins wherever it is the brighter."""
    for i in each(shares.size):
        a, b = grey_a[i], grey_b[i]
        share = clipped(HALF + _STEEPNESS * shares[i], ZERO, ONE)
        claim = clipped(_SPOT_SAY * spots[i], -ONE, ONE)
        share = max(share, claim) if b > a else share
        share = min(share, ONE + claim) if a > b else share
        shares[i] = max(_unless_missing(share, a, b), ZERO)
