"""The sources' bands, as a rule is offered them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...device.arrays import library
from ...image import Array
from ...transform.bands import analyse, complex_buffer, spectra_of, synthesise
from ...transform.bank import filter_bank, summing_windows
from ...transform.buffers import work_array
from ...transform.panel_order import PanelWeights, in_panels, panels_like
from .rules import DetailRule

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
        self.weights, self.denoisers = weights, denoisers
        least = weights.min(axis=(1, 2, 3)).tolist()
        self.muted = [i for i, weight in enumerate(least) if weight < 1]
        noisy = [i for i, own in enumerate(denoisers) if own]
        #: The sources whose planes are wanted denoised, and any between them.
        self.noisy = range(0)
        if noisy and method.rule.has_base:
            self.noisy = range(noisy[0], noisy[-1] + 1)

    @cached_property
    def changes(self) -> Array:
        """What shrinkage changes in the finest scale, and in all others."""
        shape = 2, len(self.noisy), *self.spectra.shape[1:]
        return work_array(
            shape, np.float32, library(self.spectra), zeroed=True
        )

    def panel_weights(self, rows: Any = slice(None)) -> PanelWeights:
        """Return `rows` of the muted sources' weights, in panel order."""
        shape, places = self.spectra.shape, np.full(len(self.spectra), -1)
        if not self.muted:
            return panels_like(0, shape[1:]), places
        places[self.muted] = range(len(self.muted))
        weights = np.broadcast_to(self.weights, shape)[self.muted]
        return in_panels(weights[:, :, rows]), places

    def guides(self, rule: type[DetailRule]) -> list[int]:
        """Return the numbers of the bands that a rule asks to see first."""
        windows = self.bank.bands
        scales = {min(scale, windows[0].scale) for scale in rule.guide_scales}
        return [
            n for n, window in enumerate(windows) if window.scale in scales
        ]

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
            bands[i] *= self.weights[i]
        return bands

    def _shrink(self, band: Array, source: int, number: int) -> None:
        denoiser, change = self.denoisers[source], None
        if source in self.noisy:
            coarse = min(self.bank.bands[number].scale, 1)
            change = self.changes[coarse, self.noisy.index(source)]
        if shrinkage := denoiser and denoiser.bands[number]:
            shrinkage.apply(band, change)

    def denoise(self, planes: Array) -> None:
        """Change `planes` as shrinkage has changed all bands; do this last."""
        if not self.noisy:
            return
        own = slice(self.noisy.start, self.noisy.stop)
        shape, xp = planes.shape[2:], library(planes)
        windows = summing_windows(shape, self._directions, xp)
        for changes, window in zip(self.changes, windows, strict=False):
            synthesise(changes, window, self.spectra[own])
        analyse(self.spectra[own], self.bank.half, planes[own])
