"""Compiled versions of the steps of `reference` that take the time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import clipped, compiled, larger, smaller
from ...statistics.local_shrinkage import LocalShrinkage
from ...statistics.model import Denoiser
from ...transform.bands import planes_of, spectra_of
from ..morphology import octagons, open_and_close, top_hats
from .choice_stream import STREAMED_CHOICES, streamed_choice
from .denoising_stream import streamed_denoising
from .reference import DETAIL_GAIN, OPPOSITION, Reference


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
        """Change `detailed` in place, and find the top-hats in 16 bits."""
        size, steps = base[0].size, octagons(base.shape[-1])
        opposition = OPPOSITION * (sum(anatomy) > 1)
        # No weights stand for all being 1.
        if (weights == 1).all():
            weights = np.empty((*planes.shape[:2], 0), f32)
        else:
            weights = np.broadcast_to(weights, planes.shape).astype(f32, 'C')
        levels = np.empty((4, size), np.int16)
        # Plane by plane, so that `sums` and `levels` stay in the cache.
        for n in range(len(base)):
            sums = np.zeros((3, size), f32)
            for source, counted in enumerate(map(f32, anatomy)):
                values, weight = planes[source, n], weights[source, n]
                open_and_close(levels, values.ravel(), steps)
                _add(sums, levels, values.ravel(), weight.ravel(), counted)
            blend = np.asarray(base[n], f32).ravel()
            open_and_close(levels, blend, steps)
            _bound(detailed[n].ravel(), blend, sums, levels, opposition)
        return detailed


@compiled
def _add(
    sums: np.ndarray,
    levels: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    as_anatomy: float,
) -> None:
    """Add a source to the rows of peaks, of valleys and of anatomy."""
    for i in range(len(values)):
        peak, valley = top_hats(levels, i)
        weight = weights[i] if len(weights) else f32(1)
        sums[0, i] += weight * peak
        sums[1, i] += weight * valley
        sums[2, i] += as_anatomy * weight * values[i]


@compiled
def _bound(
    detailed: np.ndarray,
    base: np.ndarray,
    sums: np.ndarray,
    levels: np.ndarray,
    opposition: float,
) -> None:
    for i in range(len(base)):
        height, depth = top_hats(levels, i)
        peak, valley, total = sums[0, i], sums[1, i], sums[2, i]
        up = larger(peak - height - opposition * valley * valley, f32(0))
        down = larger(valley - depth - opposition * peak * peak, f32(0))
        change = clipped(DETAIL_GAIN * (detailed[i] - base[i]), -down, up)
        filled = smaller(base[i] + depth - valley, larger(total, base[i]))
        detailed[i] = larger(base[i] + change, filled)
