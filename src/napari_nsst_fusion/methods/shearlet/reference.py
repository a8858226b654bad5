"""The shearlet method, stated plainly in array code.

This is the version to read. It is also what `fast` is tested against, what
serves users' rules and rare options, and what runs on a GPU, since CuPy has
every function that it uses.

Arrays are (source, plane, y, x), in 0..1, with no holes, and padded so that
they can be taken as periodic. `weights` broadcasts against them, and is 1 for
the source that counts most in each pixel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...device import Array, library, scipy_module
from ...recipe import Recipe
from ...statistics.model import Denoiser
from ...transform.bands import (
    band_of,
    planes_of,
    spectra_of,
    synthesise,
    zero_spectra,
)
from ...transform.bank import Bank, filter_bank
from ..base import Source
from ..morphology import OCTAGON
from .contrasts import Merger
from .lowpass import blend_lowpass, mean_lowpass
from .rules import DetailRule

#: Part of a spot lies in the low band, so its detail alone falls short.
DETAIL_GAIN = np.float32(1.25)
#: A spot of uptake is smooth, and would lose to the anatomy's sharper edges.
_UPTAKE_FAVOUR = 1.09
#: A peak in one anatomical source takes this times its square from a valley in
#: another, and the other way round. So texture takes little, and a ventricle
#: that is dark in one and bright in the other is left as the base has it.
OPPOSITION = np.float32(12)


@dataclass(frozen=True)
class Reference:
    """The steps from the sources' planes to the fused ones."""

    rule: DetailRule
    lowpass: Callable[..., Array]
    recipe: Recipe
    sources: Sequence[Source]

    def fuse(
        self,
        planes: Array,
        weights: Array,
        denoisers: Sequence[Denoiser | None],
        shares: Array | None = None,
    ) -> Array:
        """Return the fused (plane, y, x) array, and use up `planes`.

        The energy that each source supplies is added to `shares`, if given.
        """
        # The paper shrinks each band just before it chooses among them.
        if self.rule.on_base or self.recipe.noise_model != 'paper':
            for stack, denoiser in zip(planes, denoisers, strict=True):
                if denoiser:
                    stack += self.denoising_change(stack, denoiser)
            denoisers = [None] * len(planes)
        if self.lowpass is blend_lowpass:
            for stack, source in zip(planes, self.sources, strict=True):
                if source.functional and source.zero:
                    stack[...] = source.uptake(stack)
        if self.rule.on_base:
            return self._on_base(planes, weights, shares)
        return self._on_low_band(planes, weights, denoisers, shares)

    def _on_low_band(
        self,
        planes: Array,
        weights: Array,
        denoisers: Sequence[Denoiser | None],
        shares: Array | None,
    ) -> Array:
        """Fuse as the paper does: chosen detail over a blended low band."""
        bank = self.bank(planes)
        spectra = spectra_of(planes, bank.whole)
        fused = self.chosen_detail(spectra, weights, denoisers, shares)
        # An even mean commutes with the filter, and spares an FFT a source.
        if self.lowpass is mean_lowpass and weights.size == len(weights):
            lows, window = planes, bank.lowpass_twice
        else:
            lows, window = planes_of(spectra, bank.lowpass), bank.lowpass
        synthesise(self.lowpass(lows, weights, self.sources), window, fused)
        return planes_of(fused, bank.whole)

    def _on_base(
        self, planes: Array, weights: Array, shares: Array | None
    ) -> Array:
        """Blend the pixels, and let chosen detail restore spots and lines.

        Detail from one source over a low band from several would draw a rim
        along every step that the two disagree on.
        """
        merger = Merger(self.sources, planes, weights, self.lowpass)
        planes, weights = merger.planes, merger.weights
        merged_shares = merger.shares_for(shares)
        if len(planes) == 1:
            fused = planes[0]
        else:
            bank = self.bank(planes)
            base = self.lowpass(planes, weights, merger.sources)
            anatomy = [not source.functional for source in merger.sources]
            offered = spectra_of(planes, bank.whole)
            for spectrum, is_anatomy in zip(offered, anatomy, strict=True):
                if not is_anatomy:
                    spectrum *= _UPTAKE_FAVOUR
            spectra = self.chosen_detail(
                offered, weights, [None] * len(planes), merged_shares
            )
            synthesise(base, bank.lowpass_twice, spectra)
            detailed = planes_of(spectra, bank.whole)
            fused = self.bounded(base, detailed, planes, weights, anatomy)
        merger.hand_back(merged_shares, shares)
        return fused

    def bank(self, planes: Array) -> Bank:
        directions = self.recipe.directions
        return filter_bank(planes.shape[-2:], directions, library(planes))

    def denoising_change(self, planes: Array, denoiser: Denoiser) -> Array:
        """Return what shrinking its bands changes in one source's planes."""
        bank = self.bank(planes)
        spectra = spectra_of(planes, bank.whole)
        change = zero_spectra(planes)
        for window, shrinkage in zip(bank.bands, denoiser.bands, strict=True):
            if shrinkage:
                band = band_of(spectra, window)
                synthesise(shrinkage.shrunk(band) - band, window, change)
        return planes_of(change, bank.whole)

    def chosen_detail(
        self,
        spectra: Array,
        weights: Array,
        denoisers: Sequence[Denoiser | None],
        shares: Array | None,
    ) -> Array:
        """Return the spectra of the sum of the bands that the rule chooses."""
        xp, fused = library(spectra), zero_spectra(spectra[0])
        for number, window in enumerate(self.bank(spectra).bands):
            bands = band_of(spectra, window)
            for band, denoiser in zip(bands, denoisers, strict=True):
                if shrinkage := denoiser and denoiser.bands[number]:
                    band[...] = shrinkage.shrunk(band)
            bands *= weights
            chosen = self.rule.choose(bands, window.scale)
            if shares is not None:
                # As much of the chosen energy as each source explains.
                explained = abs(chosen) ** 2 - abs(chosen - bands) ** 2
                shares += xp.maximum(explained, 0)
            synthesise(chosen, window, fused)
        return fused

    def bounded(
        self,
        base: Array,
        detailed: Array,
        planes: Array,
        weights: Array,
        anatomy: Sequence[bool],
    ) -> Array:
        """Move `base` towards `detailed`, without drawing false relief.

        No peak gets higher, and no valley stays deeper, than those of the
        sources together. Along a plain step the sources have neither.
        """
        xp = library(base)
        peaks, valleys = ((weights * h).sum(axis=0) for h in top_hats(planes))
        height, depth = top_hats(base)
        opposition = OPPOSITION * (sum(anatomy) > 1)
        up = xp.maximum(peaks - height - opposition * valleys**2, 0)
        down = xp.maximum(valleys - depth - opposition * peaks**2, 0)
        moved = base + xp.clip(DETAIL_GAIN * (detailed - base), -down, up)
        # A blend dips where a falling source crosses a rising one, and this
        # fills the dip. A gap that is dark in all the anatomy stays dark.
        total = (weights * planes)[xp.asarray(anatomy)].sum(axis=0)
        return xp.maximum(
            moved, xp.minimum(base + depth - valleys, xp.maximum(total, base))
        )


def top_hats(planes: Array) -> tuple[Array, Array]:
    """Return each pixel's height over the opening and depth under the closing.

    Both are 0 along a step, and full on a spot, a line or a texture.
    """
    xp, ndimage = library(planes), scipy_module('ndimage', planes)
    stack = planes.reshape(-1, *planes.shape[-2:])
    footprint = xp.asarray(OCTAGON[None])

    def height(values: Array) -> Array:
        opening = ndimage.grey_opening(values, footprint=footprint)
        # One more pixel gives back the corners that the octagon cut off.
        grown = ndimage.maximum_filter(opening, (1, 3, 3))
        return xp.maximum(values - grown, 0).reshape(planes.shape)

    return height(stack), height(-stack)
