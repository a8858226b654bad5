"""Compiled versions of the steps of `reference` that take the time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...statistics.local_shrinkage import LocalShrinkage
from ...statistics.model import Denoiser
from ...transform.bands import planes_of, spectra_of
from .choice_stream import STREAMED_CHOICES, streamed_choice
from .denoising_stream import streamed_denoising
from .reference import Reference
from .relief import bounded


class Fast(Reference):
    """For the CPU. What a stream cannot do is left to the reference."""

    def denoising_change(
        self, planes: np.ndarray, denoiser: Denoiser
    ) -> np.ndarray:
        if not all(
            isinstance(band, LocalShrinkage | None) for band in denoiser.bands
        ):
            return super().denoising_change(planes, denoiser)
        bank = self.bank(planes)
        spectra = spectra_of(planes, bank.whole)
        change = streamed_denoising(spectra, bank, denoiser)
        return planes_of(change, bank.whole)

    def chosen_detail(
        self,
        spectra: np.ndarray,
        weights: np.ndarray,
        denoisers: Sequence[Denoiser | None],
        shares: np.ndarray | None,
    ) -> np.ndarray:
        choose = self.rule.choose
        if shares is not None or choose not in STREAMED_CHOICES:
            return super().chosen_detail(spectra, weights, denoisers, shares)
        bank = self.bank(spectra)
        return streamed_choice(spectra, bank, weights, denoisers, choose)

    def bounded(
        self,
        base: np.ndarray,
        detailed: np.ndarray,
        planes: np.ndarray,
        weights: np.ndarray,
        anatomy: Sequence[bool],
    ) -> np.ndarray:
        return bounded(base, detailed, planes, weights, anatomy)
