"""Giving a result the transparency of its sources."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..image import Array
from ..lazy.execution import is_lazy
from ..lazy.memory import as_dask, in_memory, sliced
from .mosaic.composites import highest, merged
from .survey import Plan


def with_alpha(fused: Array, plan: Plan) -> Array:
    """Make (..., RGB) as opaque as the most opaque source, if all are RGBA."""
    if not plan.method.keeps_units:
        return fused
    if any(source.length('s') != 4 for source in plan.sources):
        return fused
    layout = plan.alignment.layout
    alphas = [
        replace(image, data=sliced(source.data, np.s_[..., 3:]))
        for image, source in zip(layout.images, plan.sources, strict=True)
    ]
    alpha = merged(alphas, layout, highest)
    if not is_lazy(fused):
        return _joined(fused, *in_memory(alpha, stage='Fusing'))
    chunks = fused.chunks[:-1]
    fused, alpha = (as_dask(part, (*chunks, -1)) for part in (fused, alpha))
    meta = np.empty(0, np.float32)
    return fused.map_blocks(_joined, alpha, chunks=(*chunks, (4,)), meta=meta)


def _joined(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = np.broadcast_to(alpha, (*colours.shape[:-1], 1))
    pixels = np.concatenate([colours, alpha], axis=-1)
    pixels[np.isnan(pixels).any(axis=-1)] = 0
    return pixels
