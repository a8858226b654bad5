"""Fusing one channel of a stack of planes, band by band."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...device.arrays import library
from ...image import Array
from ...transform.bands import (
    filtered,
    planes_of,
    synthesise,
)
from ...transform.borders import (
    Margins,
    mirror_padded,
)
from ...transform.holes import filled
from ..missing import presence
from .bands import Bands
from .detail import fuse_detail
from .lowpass import mean_lowpass

if TYPE_CHECKING:
    from ...statistics.model import Denoiser
    from .method import Shearlet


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
    own = [source.weight for source in method.sources]
    weights = xp.asarray(own, np.float32).reshape(-1, 1, 1, 1)
    planes, inside = mirror_padded(stacks, border, margins)
    if incomplete := math.isnan(contrast := _contrast(planes)):
        missing = xp.isnan(planes)
        weights = presence(missing, own)
        filled(planes.reshape(-1, *planes.shape[2:]))
        contrast = _contrast(planes)
    denoisers = [
        s.denoisers[channel % len(s.denoisers)] for s in method.sources
    ]
    for its_planes, denoiser in zip(planes, denoisers, strict=True):
        if denoiser and denoiser.floor:
            denoiser.floor.remove(its_planes)

    if contrast == 0:
        fused = method.lowpass(planes, weights, method.sources)
    else:
        shares = None if supplied is None else xp.zeros_like(planes)
        fused = _fuse_padded(planes, weights, denoisers, method, shares)
        if shares is not None:
            supplied += shares[inside]
    fused = xp.clip(fused[inside], 0, 1)
    if incomplete:
        fused[missing[inside].all(axis=0)] = np.nan
    return fused


def _contrast(planes: Array) -> float:
    """Return 0 only if each plane is even, and NaN if one holds it."""
    corners = planes[..., 0, 0]
    rise = (planes.max(axis=(2, 3)) - corners).max().tolist()
    return rise or (corners - planes.min(axis=(2, 3))).max().tolist()


def _fuse_padded(
    planes: Array,
    weights: Array,
    denoisers: Sequence[Denoiser | None],
    method: Shearlet,
    shares: Array | None,
) -> Array:
    bands = Bands(planes, weights, denoisers, method)
    whole, lowpass = bands.bank.whole, bands.bank.lowpass
    fused, rule = fuse_detail(bands, method, shares)
    if not rule.has_base:
        # An even mean commutes with the filter, and spares an FFT a source.
        if method.lowpass is mean_lowpass and weights.size == len(weights):
            lows, lowpass = planes, bands.bank.lowpass_twice
        else:
            lows = planes_of(bands.spectra, lowpass)
        low_band = method.lowpass(lows, weights, method.sources)
        synthesise(low_band, lowpass, fused)
        return planes_of(fused, whole)
    detail = planes_of(fused, whole)
    bands.denoise(planes)
    # Their memory serves what follows.
    del bands, fused
    base = method.lowpass(planes, weights, method.sources)
    return rule.on_base(detail, base, filtered(base, lowpass), planes, weights)
