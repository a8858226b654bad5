"""Making one channel of some planes ready for the transform, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...device.arrays import to_host
from ...device.gpu import ONE_BATCH, require_gpu
from ...transform.borders import Margins, mirror_padded
from ...transform.holes import filled
from ..missing import presence
from .fast import Fast
from .reference import Reference

if TYPE_CHECKING:
    from .method import Shearlet


def fuse_planes(
    stacks: Sequence[np.ndarray],
    method: Shearlet,
    margins: Margins,
    channel: int = 0,
    supplied: np.ndarray | None = None,
) -> np.ndarray:
    """Fuse (plane, y, x) stacks in 0..1, and return them less `margins`.

    Where every source is NaN, so is the result. If `supplied` is given, the
    energy of the detail that each source supplies is added to it.
    """
    own = [source.weight for source in method.sources]
    weights = np.array(own, np.float32).reshape(-1, 1, 1, 1)
    border = min(method.halo, method.rule.border)
    planes, inside = mirror_padded(stacks, border, margins)
    if incomplete := math.isnan(planes.max()):
        missing = np.isnan(planes)
        weights = presence(missing, own)
        filled(planes.reshape(-1, *planes.shape[2:]))
    denoisers = [
        s.denoisers[channel % len(s.denoisers)] for s in method.sources
    ]
    for its_planes, denoiser in zip(planes, denoisers, strict=True):
        if denoiser and denoiser.floor:
            denoiser.floor.remove(its_planes)

    if method.on_gpu:
        with ONE_BATCH:
            xp = require_gpu()
            planes, weights = xp.asarray(planes), xp.asarray(weights)
            shares = None if supplied is None else xp.zeros_like(planes)
            fused = Reference(method).fuse(planes, weights, denoisers, shares)
            fused = to_host(fused)
    else:
        shares = None if supplied is None else np.zeros_like(planes)
        fused = Fast(method).fuse(planes, weights, denoisers, shares)
    if supplied is not None:
        supplied += to_host(shares)[inside]
    fused = np.clip(fused[inside], 0, 1)
    if incomplete:
        fused[missing[inside].all(axis=0)] = np.nan
    return fused
