"""The MAP estimate of a coefficient, for a t prior and Gaussian noise.

With u the coefficient's distance from the prior's location in units of the
noise, the estimate's distance x minimises

    (u - x)^2 / 2 + (dof + 1) / 2 * log(1 + x^2 / width),

where width = dof * scale^2. So it is a root of

    x^3 - u x^2 + (width + dof + 1) x - u width.

Of three roots the middle one is a maximum. The cubic bends at u / 3, so
Newton's method closes in on the smallest root from 0, and on the largest from
u, without overshooting. Which of them is the better changes at a single u.

The estimate is read from a spline, so every band costs the same. Its pieces
meet at that u, and it is within 0.01 of the noise, except just beside a point
where the estimate all but jumps.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from ..compiled.kernels import compiled, inlined
from ..compiled.simd import SPLIT, VECTOR_LENGTH, load, looked_up, store
from ..device import Array, library, on_gpu
from .student import StudentT

#: Enough even at the triple root, where Newton's method only crawls.
_STEPS = 20
#: Of the spline's eight pieces, so many lie below the knee. With it
#: at u = s, a distance has the place (u - s) / (|u - s| + _SOFTNESS * s),
#: which runs from -_BELOW / _ABOVE to 1.
_BELOW, _ABOVE = 3, 5
_SOFTNESS = _ABOVE / _BELOW - 1
#: So that the place 1, to which huge distances round, is in the last piece.
_STRETCH = np.float32(_ABOVE - 1e-5)
#: The estimate begins to jump when (dof + 1) / width is 8. Within this range
#: it is too steep for the spline alone, and a step of Newton's is added.
_STEEP = (4, 12)
#: How many coefficients early their places are found; a power of two.
_AHEAD = 32


class MapShrinkage(NamedTuple):
    """One band's prior, and the deviation of its noise."""

    prior: StudentT
    noise: float

    def shrunk(self, band: Array) -> Array:
        """Return complex64 planes with both their parts shrunk."""
        band, spline = band.copy(), spline_of(self)
        if on_gpu(band) or band.size % VECTOR_LENGTH:
            return _estimates(band.view(np.float32), spline).view(band.dtype)
        spare = np.empty(_AHEAD, SPLIT)
        shrink_vectors(band.reshape(-1).view(SPLIT), spline, spare)
        return band


def _estimates(values: Array, spline: np.ndarray) -> Array:
    """Look values up in a spline, with the formulas run as array code."""
    centre, knee, width, linear, steps = _constants(spline)
    u = values - centre
    place = _place(u, knee)
    pieces = _piece(place).astype(np.int32) % VECTOR_LENGTH
    cubics = library(values).asarray(spline[:4])
    x = u * _cubic(place, *cubics[:, pieces])
    return centre + _root(x, u, width, linear, steps)


@compiled
def shrink_vectors(
    numbers: np.ndarray, spline: np.ndarray, spare: np.ndarray
) -> None:
    """Like `_estimates`, whose lookups LLVM does not vectorise by itself."""
    centre, knee, width, linear, steps = _constants(spline)
    if not knee:
        return
    # With places found early, no turn of the loop waits for a division.
    last = len(numbers) - VECTOR_LENGTH
    for i in range(0, _AHEAD, VECTOR_LENGTH):
        store(spare, i, _place(load(numbers, min(i, last)) - centre, knee))
    for i in range(0, len(numbers), VECTOR_LENGTH):
        slot, ahead = i & (_AHEAD - 1), min(i + _AHEAD, last)
        u = load(numbers, i) - centre
        x = u * _gains(load(spare, slot), spline)
        store(spare, slot, _place(load(numbers, ahead) - centre, knee))
        if steps:
            x = _root(x, u, width, linear, 1)
        store(numbers, i, centre + x)


@inlined
def _gains(place: Any, spline: np.ndarray) -> Any:
    piece = _piece(place)
    a, b = looked_up(spline, 0, piece), looked_up(spline, 1, piece)
    c, d = looked_up(spline, 2, piece), looked_up(spline, 3, piece)
    return _cubic(place, a, b, c, d)


@inlined
def _constants(spline: np.ndarray) -> Any:
    last = spline[4]
    return last[0], last[1], last[2], last[3], int(last[4])


@inlined
def _place(u: Any, knee: Any) -> Any:
    beyond = abs(u) - knee
    return beyond / (abs(beyond) + np.float32(_SOFTNESS) * knee)


@inlined
def _piece(place: Any) -> Any:
    """Return the number of the spline's piece, with a fraction."""
    return place * _STRETCH + np.float32(_BELOW)


@inlined
def _cubic(place: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return a + place * (b + place * (c + place * d))


@lru_cache(maxsize=256)
def spline_of(shrinkage: MapShrinkage | None) -> np.ndarray:
    """Return a column for each piece: its cubic for x / u, and a constant.

    For None it is all 0, which `shrink_vectors` takes as leaving a band alone.
    """
    spline = np.zeros((5, VECTOR_LENGTH), np.float32)
    if shrinkage is None:
        return spline
    (dof, location, scale), noise = shrinkage
    width = max(dof * (scale / noise) ** 2, 1e-12)
    linear = width + dof + 1
    knee = _knee(width, linear)
    places, fit = _nodes()
    u = knee * (1 + _SOFTNESS * places / (1 - abs(places)))
    # A lone root is approached from its own side of the bend.
    x = u * (u > (knee if linear > 9 * width else _bend(width, linear)))
    _solve(x.reshape(-1), u.reshape(-1), width, linear)
    spline[:4] = np.einsum('pcn,pn->cp', fit, x / u)
    spline[4, :2] = location, knee * noise
    spline[4, 2:4] = width * noise**2, linear * noise**2
    spline[4, 4] = _STEEP[0] < (dof + 1) / width < _STEEP[1]
    return spline


def _bend(width: float, linear: float) -> float:
    """Return the u at which a lone root is u / 3."""
    return math.sqrt(max(4.5 * (linear - 3 * width), 0.0))


@cache
def _nodes() -> tuple[np.ndarray, np.ndarray]:
    """Return four places in each piece, and what makes cubics through them."""
    within = np.tile(chebpts1(4) / 2 + 0.5, (VECTOR_LENGTH, 1))
    # Most coefficients lie near 0. Towards infinity, the gain's error counts
    # for ever more.
    within[0], within[-1] = (
        (0.04, 0.15, 0.42, 0.9),
        (0.08, 0.5, 0.85, 1 - 1e-8),
    )
    places = (np.arange(-_BELOW, _ABOVE)[:, None] + within) / _ABOVE
    return places, np.linalg.inv(places[..., None] ** np.arange(4))


@compiled
def _solve(x: np.ndarray, u: np.ndarray, width: float, linear: float) -> None:
    for _ in range(_STEPS):
        for i in range(len(x)):
            x[i] = _root(x[i], u[i], width, linear, 1)


@inlined
def _root(x: Any, u: Any, width: Any, linear: Any, steps: int) -> Any:
    for _ in range(steps):
        # Newton's step, rearranged so that nothing large cancels.
        rising = x * (x + x - u)
        x = (x * rising + u * width) / (rising + x * (x - u) + linear)
    return x


@compiled
def _knee(width: float, linear: float) -> float:
    """Return the u at which the estimate jumps, or else changes most."""
    pull = linear - width
    if pull > 8 * width:
        return _equal_cost(width, linear)
    # A wide prior has no steep part, and bends most at the root of its width.
    narrow = min(width, pull / 2)
    steepest = math.sqrt(3 * narrow) * (1 + pull / (4 * narrow))
    return max(steepest, math.sqrt(width))


@inlined
def _equal_cost(width: float, linear: float) -> float:
    """Bisect for the u at which the outer two of three roots cost the same."""
    pull = linear - width
    # The u that gives x is x + pull x / (width + x^2). Three roots exist
    # between its two turning points.
    gap = math.sqrt(pull * (pull - 8 * width))
    outer = math.sqrt((pull - 2 * width + gap) / 2)
    inner = math.sqrt(width * linear) / outer
    low = outer + pull * outer / (width + outer**2)
    high = inner + pull * inner / (width + inner**2)
    for _ in range(24):
        u = (low + high) / 2
        small = _root(0.0, u, width, linear, _STEPS)
        large = _root(u, u, width, linear, _STEPS)
        ratio = (width + large**2) / (width + small**2)
        if (u - large) ** 2 + pull * math.log(ratio) < (u - small) ** 2:
            high = u
        else:
            low = u
    return (low + high) / 2
