"""Choosing the detail of padded planes, band by band."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, each, larger
from ...image import Array
from ...transform.bands import (
    analyse,
    complex_buffer,
    spectra_of,
    synthesise,
)
from ...transform.bank import Window, filter_bank, summing_windows
from ...transform.buffers import work_array
from ...transform.energy import energy
from .rules import DetailRule, EnergyMax
from .streaming import stream_energy_max

if TYPE_CHECKING:
    from ...statistics.model import Denoiser
    from .method import Shearlet


class Bands:
    """The denoised and weighted bands of (source, plane, y, x) planes."""

    def __init__(
        self,
        planes: Array,
        weights: Array,
        denoisers: Sequence[Denoiser | None],
        method: Shearlet,
    ) -> None:
        xp, self._directions = library(planes), method.recipe.directions
        self.bank = filter_bank(planes.shape[2:], self._directions, xp)
        self.spectra = spectra_of(planes, self.bank.whole)
        self._weights, self.denoisers = weights, denoisers
        least = weights.min(axis=(1, 2, 3)).tolist()
        self.muted = [i for i, weight in enumerate(least) if weight < 1]
        # What shrinkage changes in the finest scale, and in all others.
        self._changes = {
            i: work_array((2, *planes.shape[1:]), np.float32, xp, zeroed=True)
            for i, denoiser in enumerate(denoisers)
            if denoiser and method.rule.has_base
        }

    def filled(self, number: int) -> Array:
        """Return one band of every source."""
        bands = complex_buffer(self.spectra.shape, library(self.spectra))
        window = self.bank.bands[number]
        if any(self.denoisers):
            # Source by source, so that a band is still in the cache.
            for i, band in enumerate(bands):
                analyse(self.spectra[i], window, band)
                self._shrink(band, i, number)
        else:
            analyse(self.spectra, window, bands)
        for i in self.muted:
            bands[i] *= self._weights[i]
        return bands

    def _shrink(self, band: Array, source: int, number: int) -> None:
        denoiser, changes = self.denoisers[source], self._changes.get(source)
        if shrinkage := denoiser and denoiser.bands[number]:
            coarse = min(self.bank.bands[number].scale, 1)
            shrinkage.apply(band, None if changes is None else changes[coarse])

    def denoise(self, planes: Array) -> None:
        """Change `planes` as shrinkage has changed all bands; do this last."""
        shape, xp = planes.shape[2:], library(planes)
        for i, changes in self._changes.items():
            windows = summing_windows(shape, self._directions, xp)
            for change, window in zip(changes, windows, strict=False):
                synthesise(change, window, self.spectra[i])
            analyse(self.spectra[i], self.bank.whole, planes[i])


def fuse_detail(
    bands: Bands, method: Shearlet, shares: Array | None
) -> tuple[Array, DetailRule]:
    """Return the spectra of the fused detail, and the rule that chose it.

    The energy that each source supplies is added to `shares`, if given.
    """
    xp, shape, kind = library(bands.spectra), bands.spectra.shape, method.rule
    windows = bands.bank.bands
    fused = complex_buffer(shape[1:], xp, zeroed=True)
    if (
        kind is EnergyMax
        and shares is None
        and not bands.muted
        and stream_energy_max(bands.spectra, windows, bands.denoisers, fused)
    ):
        return fused, kind([], method.sources)
    guiding = {min(scale, windows[0].scale) for scale in kind.guide_scales}
    guides: dict[int, Array] = {}

    def shown() -> Iterator[Array]:
        for number, window in enumerate(windows):
            if window.scale in guiding:
                guides[number] = bands.filled(number)
                yield guides[number]

    rule = kind(shown(), method.sources)
    # The last guide is the likeliest to be in the cache still.
    for number in [
        *reversed(guides),
        *(n for n in range(len(windows)) if n not in guides),
    ]:
        window = windows[number]
        _choose(
            guides.pop(number) if guides else bands.filled(number),
            window,
            rule,
            fused,
            shares,
        )
    return fused, rule


def _choose(
    offered: Array,
    window: Window,
    rule: DetailRule,
    fused: Array,
    shares: Array | None,
) -> None:
    # Choosing overwrites the first source's band.
    first = offered[0] if shares is None else offered[0].copy()
    rule.choose(offered, window.scale)
    if shares is not None:
        for share, own in zip(shares, [first, *offered[1:]], strict=True):
            _credit(share.ravel(), own.ravel(), offered[0].ravel())
    synthesise(offered[0], window, fused)


@Kernel
def _credit(total: Array, own: Array, chosen: Array) -> None:
    """Add as much of the chosen energy as one source explains."""
    for i in each(total.size):
        explained = energy(chosen[i]) - energy(chosen[i] - own[i])
        total[i] += larger(explained, np.float32(0))
