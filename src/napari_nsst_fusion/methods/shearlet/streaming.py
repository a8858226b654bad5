"""Energy-max of a band that is never stored, which is the quickest way.

Eight columns at a time are analysed, shrunk, chosen and synthesised while they
are in the fastest cache. The arithmetic is that of the steps taken apart.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...device.kernels import compiled
from ...device.simd import SPLIT, VECTOR_LENGTH
from ...statistics.shrinkage import MapShrinkage, shrink_vectors, spline_of
from ...transform.bank import Window
from ...transform.buffers import scratch
from ...transform.fft import vector_fft
from ...transform.fft.panels import Plan, forward_in_place, inverse_in_place
from ...transform.fft.vector_fft import Strips, VectorFft
from .rules import keep_stronger_part

_keep_stronger = keep_stronger_part.on_cpu


def stream_energy_max(
    spectra: np.ndarray,
    window: Window,
    shrinkages: Sequence[Any],
    fused: np.ndarray,
) -> bool:
    """Add one band to `fused`, or return False if this way does not suit."""
    fft, splines = window.fft, _splines(tuple(shrinkages))
    if splines is None or not isinstance(fft, VectorFft):
        return False
    sources, planes = spectra.shape[:2]
    panels, middles = 3 * fft.panel_size, (sources, *fft.middle_shape)
    room = scratch(panels + math.prod(middles), SPLIT)
    _stream(
        spectra.view(SPLIT).reshape(sources, planes, -1),
        fused.view(SPLIT).reshape(planes, -1),
        splines,
        fft.strips,
        *fft.plans,
        room[:panels].reshape(3, -1),
        room[panels:].reshape(middles),
    )
    return True


@lru_cache(maxsize=256)
def _splines(shrinkages: tuple[Any, ...]) -> np.ndarray | None:
    """Return None for a shrinkage that needs a coefficient's neighbours."""
    if not all(isinstance(own, MapShrinkage | None) for own in shrinkages):
        return None
    return np.stack([spline_of(own, np) for own in shrinkages])


@compiled
def _stream(
    spectra: Any,
    fused: Any,
    splines: Any,
    strips: Strips,
    down: Plan,
    across: Plan,
    panels: Any,
    middles: Any,
) -> None:
    sources, width, _ = middles.shape
    height = fused.shape[1] // width
    size = height * VECTOR_LENGTH
    best, other, spare = panels[0][:size], panels[1][:size], panels[2]
    for plane in range(len(fused)):
        for i in range(sources):
            spectrum = spectra[i, plane]
            vector_fft.inverse_rows(
                spectrum, strips, across, spare, middles[i]
            )
        for x in range(0, width, VECTOR_LENGTH):
            for i in range(sources):
                own = other if i else best
                vector_fft.fetch_columns(middles[i], x, strips[0], height, own)
                inverse_in_place(own, down)
                shrink_vectors(own, splines[i], spare)
                if i:
                    _keep_stronger(best.view(np.float32), own.view(np.float32))
            forward_in_place(best, down)
            vector_fft.put_columns(best, strips[0], middles[0], x)
        vector_fft.forward_rows(
            middles[0], strips, across, spare, fused[plane], True
        )
