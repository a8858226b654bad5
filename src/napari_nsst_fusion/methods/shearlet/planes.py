"""Fusing one channel of a stack of planes, band by band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, each
from ...image import Array
from ...transform.bands import (
    analyse,
    complex_buffer,
    filtered,
    planes_of,
    spectra_of,
    synthesise,
)
from ...transform.bank import Bank, filter_bank
from ...transform.borders import (
    Margins,
    filled,
    mirror_padded,
    without_margins,
)
from ...transform.energy import energy
from ..missing import presence
from .denoising import Denoising, PlaneDenoising

if TYPE_CHECKING:
    from ...statistics.model import Denoiser
    from .method import Shearlet
    from .rules import DetailRule


def fuse_planes(
    stacks: Sequence[Array],
    method: Shearlet,
    margins: Margins,
    channel: int = 0,
    supplied: Array | None = None,
) -> Array:
    """Fuse (plane, y, x) stacks in 0..1, and return them less `margins`.

    Where every source is NaN, so is the result. If `supplied` is given, the
    energy of the detail that each source supplies is added to it.
    """
    xp = library(stacks[0])
    border = min(method.halo, method.rule.border)
    planes = xp.stack(xp.broadcast_arrays(*stacks))
    own = [source.weight for source in method.sources]
    weights = xp.asarray(own, np.float32).reshape(-1, 1, 1, 1)
    missing = xp.isnan(planes)
    if incomplete := bool(missing.any()):
        weights, _ = mirror_padded(presence(missing, own), border, margins)
        filled(planes.reshape(-1, *planes.shape[2:]))
    flat = bool((planes == planes[..., :1, :1]).all())
    planes, inside = mirror_padded(planes, border, margins)

    if flat:
        fused = method.lowpass(planes, weights, method.sources)
    else:
        shares = None if supplied is None else xp.zeros_like(planes)
        fused = _fuse_padded(planes, weights, method, channel, shares)
        if shares is not None:
            supplied += shares[inside]
    fused = xp.clip(fused[inside], 0, 1)
    if incomplete:
        fused[missing.all(axis=0)[without_margins(margins)]] = np.nan
    return fused


def _fuse_padded(
    planes: Array,
    weights: Array,
    method: Shearlet,
    channel: int,
    shares: Array | None,
) -> Array:
    xp = library(planes)
    bank = filter_bank(planes.shape[2:], method.recipe.directions, xp)
    denoisers = [
        s.denoisers[channel % len(s.denoisers)] for s in method.sources
    ]
    for its_planes, denoiser in zip(planes, denoisers, strict=True):
        if denoiser and denoiser.floor:
            denoiser.floor.remove(its_planes)
    fused, rule = _fuse_bands(planes, weights, method, bank, denoisers, shares)
    if not rule.has_base:
        return fused
    base = method.lowpass(planes, weights, method.sources)
    low_band = filtered(base, bank.lowpass)
    return rule.on_base(fused, base, low_band, planes, weights)


def _fuse_bands(
    planes: Array,
    weights: Array,
    method: Shearlet,
    bank: Bank,
    denoisers: Sequence[Denoiser | None],
    shares: Array | None,
) -> tuple[Array, DetailRule]:
    """Return the sum of the fused bands, and the rule that chose them.

    If the rule has a base, the low band is left out and `planes` are denoised.
    """
    xp = library(planes)
    buffer = complex_buffer(planes.shape, xp)
    spectra = spectra_of(planes, bank.whole)
    fused = complex_buffer(planes.shape[1:], xp, 0)
    kind = method.rule
    denoising = PlaneDenoising if kind.has_base else Denoising
    denoisings = {
        i: denoising(planes[i], denoiser, method.recipe.directions)
        for i, denoiser in enumerate(denoisers)
        if denoiser
    }
    muted = [i for i in range(len(weights)) if weights[i].min() < 1]

    def prepared(number: int, bands: Array) -> Array:
        """Fill `bands` with denoised and weighted coefficients."""
        analyse(spectra, bank.bands[number], bands)
        for i, own in denoisings.items():
            own.shrink(number, bands[i])
        for i in muted:
            bands[i] *= weights[i]
        return bands

    coarsest = len(bank.scales) - 1
    guiding = {min(scale, coarsest) for scale in kind.guide_scales}
    # Guides come first, so that one of them can lie in the shared buffer.
    numbers = sorted(
        range(len(bank.bands)),
        key=lambda n: bank.bands[n].scale not in guiding,
    )
    guides = [
        prepared(number, complex_buffer(planes.shape, xp) if place else buffer)
        for place, number in enumerate(numbers)
        if bank.bands[number].scale in guiding
    ]
    rule = kind(guides, method.sources)
    for number in numbers:
        window = bank.bands[number]
        bands = guides.pop(0) if guides else prepared(number, buffer)
        # Choosing overwrites the first source's band.
        first = bands[0] if shares is None else bands[0].copy()
        rule.choose(bands, window.scale)
        if shares is not None:
            for share, band in zip(shares, [first, *bands[1:]], strict=True):
                _credit(share.ravel(), band.ravel(), bands[0].ravel())
        synthesise(bands[0], window, fused)

    if not kind.has_base:
        lows = planes_of(spectra, bank.lowpass)
        low = method.lowpass(lows, weights, method.sources)
        synthesise(low, bank.lowpass, fused)
    for own in denoisings.values():
        own.finish()
    return planes_of(fused, bank.whole), rule


@Kernel
def _credit(total: Array, own: Array, chosen: Array) -> None:
    """Add as much of the chosen energy as one source explains."""
    for i in each(total.size):
        explained = energy(chosen[i]) - energy(chosen[i] - own[i])
        total[i] += explained if explained > 0 else np.float32(0)
