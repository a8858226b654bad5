"""Compiled versions of the steps of `reference` that take the time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import clipped, compiled, larger, smaller
from ...statistics.local_shrinkage import LocalShrinkage
from ...statistics.model import Denoiser
from ...transform.bands import planes_of, spectra_of
from ..morphology import Octagons, octagons, open_and_close, top_hats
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
        count, depth, size = len(planes), len(base), base[0].size
        # No weights stand for all being 1.
        if (weights == 1).all():
            weights = np.empty((count, depth, 0), f32)
        else:
            weights = np.broadcast_to(weights, planes.shape).astype(f32, 'C')
            weights = weights.reshape(count, depth, size)
        _bound(
            detailed.reshape(depth, size),
            np.ascontiguousarray(base, f32).reshape(depth, size),
            planes.reshape(count, depth, size),
            weights,
            np.array(anatomy, f32),
            np.empty((3, size), f32),
            np.empty((4, size), np.int16),
            octagons(base.shape[-1]),
        )
        return detailed


@compiled
def _bound(
    detailed: np.ndarray,
    base: np.ndarray,
    planes: np.ndarray,
    weights: np.ndarray,
    anatomy: np.ndarray,
    sums: np.ndarray,
    levels: np.ndarray,
    steps: Octagons,
) -> None:
    """Go plane by plane, so that `sums` and `levels` stay in the cache."""
    peaks, valleys, total = sums[0], sums[1], sums[2]
    opposition = OPPOSITION * f32(anatomy.sum() > 1)
    for n in range(len(base)):
        sums.ravel()[:] = 0
        for source in range(len(planes)):
            values, varying = planes[source, n], weights[source, n]
            counted = anatomy[source]
            open_and_close(levels, values, steps)
            for i in range(len(values)):
                peak, valley = top_hats(levels, i)
                weight = varying[i] if len(varying) else f32(1)
                peaks[i] += weight * peak
                valleys[i] += weight * valley
                total[i] += counted * weight * values[i]
        blend, result = base[n], detailed[n]
        open_and_close(levels, blend, steps)
        for i in range(len(blend)):
            height, depth = top_hats(levels, i)
            peak, valley = peaks[i], valleys[i]
            up = larger(peak - height - opposition * valley * valley, f32(0))
            down = larger(valley - depth - opposition * peak * peak, f32(0))
            change = clipped(DETAIL_GAIN * (result[i] - blend[i]), -down, up)
            filled = smaller(
                blend[i] + depth - valley, larger(total[i], blend[i])
            )
            result[i] = larger(blend[i] + change, filled)
