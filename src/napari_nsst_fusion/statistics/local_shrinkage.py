"""Shrinking a coefficient by what its neighbours say about its variance.

Under a Student's t prior a coefficient is Gaussian, with a variance drawn
from an inverse gamma distribution. Neighbours share that variance, so their
energy updates it, and the Wiener gain for the updated variance applies. This
keeps faint edges that shrinking each coefficient alone would lose.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..device.arrays import library
from ..device.kernels import Kernel, Routine, compiled, each, inlined, larger
from ..device.simd import SPLIT, VECTOR_LENGTH, load, slid, store
from ..image import Array
from ..transform.buffers import scratch
from ..transform.energy import energy, number_at, set_number
from .student import StudentT

#: The neighbours form a 3x3 grid with this step; adjacent ones are too alike.
_STEP = 2
#: Their real and imaginary parts.
_PARTS = 18
#: So few parts overstate the energy of pure noise half of the time. Tuned
#: on a quarter of the atlas pairs, with noise added.
_CAUTION = 1.38
#: The real panels that `shrink_panel` works in.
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

    def apply(self, band: Array, change: Array | None = None) -> None:
        """Shrink contiguous complex64 planes in place, but for their rim.

        The change in their real part is added to `change`.
        """
        xp = library(band)
        if change is None:
            change = xp.zeros(band.shape, np.float32)
        _shrink_band(
            band.reshape(-1),
            change.reshape(-1),
            scratch(band.nbytes, xp).view(np.float32),
            _STEP * band.shape[-1],
            tuple(map(np.float32, self.levels)),
        )


@Routine
def _shrink_band(
    band: Array, change: Array, spare: Array, down: int, levels: Any
) -> None:
    rim = down + _STEP
    seen = spare[band.size :][: band.size - 2 * rim]
    _find_energies(spare[: band.size], band)
    _sum_around(seen, spare, spare[down:], spare[2 * down :])
    _shrink(band[rim:-rim], change[rim:-rim], seen, *levels)


@Kernel
def _find_energies(energies: Array, band: Array) -> None:
    for i in each(energies.size):
        energies[i] = energy(band[i])


@Kernel
def _sum_around(seen: Array, above: Array, level: Array, below: Array) -> None:
    for i in each(seen.size):
        seen[i] = _three(above, i) + _three(level, i) + _three(below, i)


@inlined
def _three(row: Array, i: int) -> Any:
    return row[i] + row[i + _STEP] + row[i + 2 * _STEP]


@compiled
def shrink_panel(
    parts: Any,
    following: Any,
    number: int,
    change: Any,
    levels: Any,
    spares: Any,
) -> None:
    """Shrink each eight columns in turn, given the `following` eight.

    `spares` hands on the energies of the last two panels.
    """
    if number == 0:
        for i in range(len(change)):
            spares[0, i] = spares[1, i] = energy(number_at(parts, i))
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
    _shrink(parts, change, spares[2], levels[0], levels[1], levels[2])


@inlined
def _across(reals: Any, imaginaries: Any, own: Any, other: Any, i: int) -> Any:
    """Sum three energies, and put the right panel's in place of the left's."""
    real, imaginary = load(reals, i), load(imaginaries, i)
    left, middle = load(other, i), load(own, i)
    right = real * real + imaginary * imaginary
    store(other, i, right)
    return slid(left, middle, _LEFT) + middle + slid(middle, right, _STEP)


@Kernel
def _shrink(
    band: Array,
    change: Array,
    seen: Array,
    noise_energy: Any,
    prior_energy: Any,
    half_gain_energy: Any,
) -> None:
    for i in each(change.size):
        signal = larger(seen[i] - noise_energy, np.float32(0)) + prior_energy
        gain = signal / (signal + half_gain_energy)
        number = number_at(band, i)
        change[i] += number.real * gain - number.real
        set_number(band, i, number.real * gain, number.imag * gain)
