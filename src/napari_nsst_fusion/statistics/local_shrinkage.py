"""Shrinking a coefficient by what its neighbours say about its variance.

Under a Student's t prior a coefficient is Gaussian, with a variance drawn
from an inverse gamma distribution. Neighbours share that variance, so their
energy updates it, and the Wiener gain for the updated variance applies. This
keeps faint edges that shrinking each coefficient alone would lose.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..compiled.kernels import inlined, larger, subroutine
from ..compiled.simd import SPLIT, VECTOR_LENGTH, load, slid, store
from ..device import Array, library
from .student import StudentT

#: The neighbours form a 3x3 grid with this step; adjacent ones are too alike.
_STEP = 2
#: Their real and imaginary parts.
_PARTS = 18
#: So few parts overstate the energy of pure noise half of the time. Tuned
#: on a quarter of the atlas pairs, with noise added.
_CAUTION = 1.38
#: The real panels that `panel_change` works in.
PANEL_SPARES = 3
_LEFT = VECTOR_LENGTH - _STEP


class LocalShrinkage(NamedTuple):
    """One band's prior, and the deviation of its noise."""

    prior: StudentT
    noise: float

    @property
    def levels(self) -> tuple[float, float, float]:
        """The energies of the noise, of the prior, and of half the gain."""
        dof, _, scale = self.prior
        noise = _CAUTION * self.noise**2
        return _PARTS * noise, dof * scale**2, (_PARTS + dof) * noise

    def shrunk(self, band: Array) -> Array:
        """Return periodic complex64 planes with less noise."""
        xp, seen = library(band), band.real**2 + band.imag**2
        for axis in (-2, -1):
            seen = sum(xp.roll(seen, n * _STEP, axis) for n in (-1, 0, 1))
        noise, prior, half_gain = map(np.float32, self.levels)
        signal = xp.maximum(seen - noise, 0) + prior
        return band * (signal / (signal + half_gain))


@subroutine
def panel_change(
    parts: np.ndarray,
    following: np.ndarray,
    number: int,
    levels: np.ndarray,
    spares: np.ndarray,
) -> None:
    """Replace eight columns by what shrinkage adds, given the next eight.

    Panels come in turn, and `spares` hands on the energies of the last two.
    """
    reals, imaginaries = parts[0], parts[1]
    if number == 0:
        for i in range(len(reals)):
            spares[0, i] = spares[1, i] = reals[i] ** 2 + imaginaries[i] ** 2
    around = (
        following[0].view(SPLIT),
        following[1].view(SPLIT),
        spares[number % 2].view(SPLIT),
        spares[1 - number % 2].view(SPLIT),
    )
    seen = spares[2].view(SPLIT)
    last = len(seen) - VECTOR_LENGTH
    # A vector is two rows here, so a step down leads to the next one.
    above = level = _across(*around, 0)
    for i in range(0, last, VECTOR_LENGTH):
        below = _across(*around, i + VECTOR_LENGTH)
        store(seen, i, above + level + below)
        above, level = level, below
    store(seen, last, above + level + level)
    energies, (noise, prior, half_gain) = spares[2], levels
    for i in range(len(reals)):
        signal = larger(energies[i] - noise, np.float32(0)) + prior
        loss = -half_gain / (signal + half_gain)
        reals[i] *= loss
        imaginaries[i] *= loss


@inlined
def _across(
    reals: np.ndarray,
    imaginaries: np.ndarray,
    current: np.ndarray,
    other: np.ndarray,
    i: int,
) -> Any:
    """Sum three energies, and put the right panel's in place of the left's."""
    real, imaginary = load(reals, i), load(imaginaries, i)
    left, middle = load(other, i), load(current, i)
    right = real * real + imaginary * imaginary
    store(other, i, right)
    return slid(left, middle, _LEFT) + middle + slid(middle, right, _STEP)
