"""Shrinking one source's bands, and finding what that took from its planes."""

from __future__ import annotations

import numpy as np

from ...device.arrays import library
from ...image import Array
from ...statistics.model import Denoiser
from ...transform.bands import complex_buffer, planes_of, synthesise
from ...transform.bank import filter_bank, summing_bank
from ...transform.buffers import work_array


class Denoising:
    """Shrinks the bands of some planes, each once and scale by scale."""

    def __init__(
        self, planes: Array, denoiser: Denoiser, directions: tuple[int, ...]
    ) -> None:
        self.shrinkages = denoiser.bands

    def shrink(self, number: int, band: Array) -> None:
        if shrinkage := self.shrinkages[number]:
            shrinkage.apply(band)

    def finish(self) -> None:
        pass


class PlaneDenoising(Denoising):
    """Also takes the noise out of the planes themselves, at the `finish`.

    Summing a scale's directions first saves most FFTs of a true inverse, and
    costs under 0.1 dB on noisy atlas scans.
    """

    def __init__(
        self, planes: Array, denoiser: Denoiser, directions: tuple[int, ...]
    ) -> None:
        super().__init__(planes, denoiser, directions)
        xp, shape = library(planes), planes.shape[-2:]
        self._planes = planes
        self._bank = summing_bank(shape, directions, xp)
        self._scales = [
            window.scale for window in filter_bank(shape, directions, xp).bands
        ]
        self._spectra = complex_buffer(planes.shape, xp, 0)
        self._removed = work_array(planes.shape, np.float32, xp)
        self._removed.fill(0)

    def shrink(self, number: int, band: Array) -> None:
        if shrinkage := self.shrinkages[number]:
            shrinkage.apply(band, self._removed)
        scale = self._scales[number]
        if scale not in self._scales[number + 1 :]:
            synthesise(self._removed, self._bank.scales[scale], self._spectra)
            self._removed.fill(0)

    def finish(self) -> None:
        self._planes -= planes_of(self._spectra, self._bank.whole)
