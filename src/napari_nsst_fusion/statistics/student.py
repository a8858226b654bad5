"""Student's t location-scale distribution, fitted by maximum likelihood."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..compiled.kernels import compiled, inlined
from ..errors import FusionError

DOF_BOUNDS = (1.0, 100.0)
#: Relative to the mean deviation. A spike of equal values drives it to zero.
_SCALE_FLOOR = 1e-9
_MAX_ITERATIONS = 500


class StudentT(NamedTuple):
    """Parameters in the order that `scipy.stats.t` takes them."""

    dof: float
    location: float
    scale: float


def fit_student_t(
    samples: ArrayLike,
    counts: np.ndarray | None = None,
    *,
    tolerance: float = 1e-6,
) -> StudentT:
    """Fit by EM, with the degrees of freedom held to `DOF_BOUNDS`.

    This is the ECME variant (Liu and Rubin 1995), which takes the degrees of
    freedom from the actual likelihood and so needs far fewer rounds.

    Parameters
    ----------
    samples : array
        Finite real numbers.
    counts : array, optional
        How often each occurs.
    tolerance : float
        The relative change at which to stop.
    """
    values = np.array(samples, np.float64).ravel()
    if values.size == 0 or not np.isfinite(values).all():
        raise FusionError('A fit needs finite samples, and at least one.')
    weights = np.ones_like(values) if counts is None else counts
    return StudentT(*_fit(values, weights / weights.sum(), tolerance))


@compiled
def _fit(
    values: np.ndarray, shares: np.ndarray, tolerance: float
) -> tuple[float, float, float]:
    location = spread = 0.0
    for i in range(values.size):
        location += shares[i] * values[i]
    for i in range(values.size):
        spread += shares[i] * abs(values[i] - location)
    if spread == 0:
        return DOF_BOUNDS[1], location, 0.0
    dof, scale = 3.0, spread
    for _ in range(_MAX_ITERATIONS):
        total = shift = square = 0.0
        for i in range(values.size):
            z = (values[i] - location) / scale
            weight = shares[i] * (dof + 1) / (dof + z * z)
            total += weight
            shift += weight * z
            square += weight * z * z
        shift /= total
        # Dividing by the weights and not the count has the same fixed point,
        # and gets there sooner (Kent, Tyler and Vardi 1994).
        stretch = math.sqrt(max(square / total - shift**2, 0.0))
        stretch = max(stretch, _SCALE_FLOOR * spread / scale)
        location, scale = location + shift * scale, scale * stretch
        before, dof = dof, _improve_dof(values, shares, dof, location, scale)
        if abs(shift) + abs(stretch - 1) + abs(dof / before - 1) < tolerance:
            break
    return dof, location, scale


@inlined
def _improve_dof(
    values: np.ndarray,
    shares: np.ndarray,
    dof: float,
    location: float,
    scale: float,
) -> float:
    """Take a Newton step on the log-likelihood, in log(dof)."""
    upper, upper_slope = _digamma((dof + 1) / 2)
    lower, lower_slope = _digamma(dof / 2)
    slope, curvature = upper - lower + 1, (upper_slope - lower_slope) / 2
    for i in range(values.size):
        square = ((values[i] - location) / scale) ** 2
        inverse = 1 / (dof + square)
        slope += shares[i] * (math.log(dof * inverse) - (dof + 1) * inverse)
        curvature += shares[i] * (
            1 / dof - inverse + (1 - square) * inverse**2
        )
    curvature = slope + dof * curvature
    step = -slope / curvature if curvature < 0 else math.copysign(1, slope)
    dof *= math.exp(min(max(step, -1.0), 1.0))
    return min(max(dof, DOF_BOUNDS[0]), DOF_BOUNDS[1])


@inlined
def _digamma(x: float) -> tuple[float, float]:
    """Return the digamma function and its slope; numba has neither."""
    value = slope = 0.0
    while x < 10:
        value, slope, x = value - 1 / x, slope + 1 / x**2, x + 1
    r = 1 / x**2
    value += math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252))
    slope += r / 2 + (1 + r * (1 / 6 - r * (1 / 30 - r / 42))) / x
    return value, slope
