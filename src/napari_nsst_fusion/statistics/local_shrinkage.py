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
from ..device.kernels import Kernel, Routine, each, inlined, larger
from ..image import Array
from ..transform.buffers import scratch
from ..transform.energy import energy
from .student import StudentT

#: The neighbours form a 3x3 grid with this step; adjacent ones are too alike.
_STEP = 2
#: Their real and imaginary parts.
_PARTS = 18
#: So few parts overstate the energy of pure noise half of the time. Tuned
#: on a quarter of the atlas pairs, with noise added.
_CAUTION = 1.38


class LocalShrinkage(NamedTuple):
    """One band's prior, and the deviation of its noise."""

    prior: StudentT
    noise: float

    def apply(self, band: Array, change: Array | None = None) -> None:
        """Shrink contiguous complex64 planes in place, but for their rim.

        The change in their real part is added to `change`.
        """
        dof, _, scale = self.prior
        noise = _CAUTION * self.noise**2
        xp = library(band)
        if change is None:
            change = xp.zeros(band.shape, np.float32)
        _shrink_band(
            band.reshape(-1),
            change.reshape(-1),
            scratch(band.nbytes, xp).view(np.float32),
            _STEP * band.shape[-1],
            (_PARTS * noise, dof * scale**2, (_PARTS + dof) * noise),
        )


@Routine
def _shrink_band(
    band: Array, change: Array, spare: Array, down: int, levels: Any
) -> None:
    _find_energies(spare[: band.size], band)
    rim = down + _STEP
    _shrink(
        band[rim:-rim],
        change[rim:-rim],
        spare,
        spare[down:],
        spare[2 * down :],
        np.float32(levels[0]),
        np.float32(levels[1]),
        np.float32(levels[2]),
    )


@Kernel
def _find_energies(energies: Array, band: Array) -> None:
    for i in each(energies.size):
        energies[i] = energy(band[i])


@inlined
def _three(row: Array, i: int) -> Any:
    return row[i] + row[i + _STEP] + row[i + 2 * _STEP]


@Kernel
def _shrink(
    band: Array,
    change: Array,
    above: Array,
    level: Array,
    below: Array,
    noise_energy: Any,
    prior_energy: Any,
    half_gain_energy: Any,
) -> None:
    for i in each(band.size):
        seen = _three(above, i) + _three(level, i) + _three(below, i)
        signal = larger(seen - noise_energy, np.float32(0)) + prior_energy
        gain = signal / (signal + half_gain_energy)
        real = band[i].real
        change[i] += real * gain - real
        band[i] = complex(real * gain, band[i].imag * gain)
