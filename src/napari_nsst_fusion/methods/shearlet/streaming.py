"""Energy-max of bands that are never stored, which is the quickest way.

Eight columns at a time are analysed, shrunk, chosen and synthesised while they
are in the fastest cache. The arithmetic is that of the steps taken apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ...device.kernels import borrowed, compiled
from ...device.simd import SPLIT, VECTOR_LENGTH
from ...statistics.model import Denoiser
from ...statistics.shrinkage import MapShrinkage, shrink_vectors, spline_of
from ...transform.buffers import scratch
from ...transform.fft.panels import (
    forward_in_place,
    inverse_in_place,
    line_order,
)
from ...transform.fft.vector_fft import (
    Joined,
    fetch_columns,
    forward_rows,
    inverse_rows,
    put_columns,
    tables_among,
    workspace,
)
from ...transform.panel_order import weigh
from ..base import Source
from .bands import Bands
from .rules import EnergyMax, keep_stronger_part


def stream_energy_max(
    bands: Bands,
    sources: Sequence[Source],
    fused: np.ndarray,
    shares: np.ndarray | None,
) -> EnergyMax | None:
    """Fill `fused` from all bands; return None if this way does not suit."""
    bank = bands.bank
    splines = _splines(tuple(bands.denoisers), len(bank.bands))
    if shares is not None or splines is None or not bank.joined:
        return None
    # The lines of a panel stay in the order that its FFT leaves them in.
    weights = bands.panel_weights(line_order(fused.shape[1]))
    room = scratch((len(sources) + 1) * bank.room_bytes)
    _stream(bands.spectra, fused, splines, weights, bank.joined, room)
    return EnergyMax((), sources)


@lru_cache(maxsize=16)
def _splines(
    denoisers: tuple[Denoiser | None, ...], bands: int
) -> np.ndarray | None:
    """Return them by band and source; None if any needs neighbours."""
    splines = []
    for number in range(bands):
        row = [own and own.bands[number] for own in denoisers]
        if not all(isinstance(own, MapShrinkage | None) for own in row):
            return None
        splines.append([spline_of(own, np) for own in row])
    return np.array(splines)


@compiled
def _stream(
    spectra: Any,
    fused: Any,
    splines: Any,
    weights: Any,
    joined: Joined,
    room: Any,
) -> None:
    splines, weights, joined, room = borrowed((splines, weights, joined, room))
    sources, planes, height, width = spectra.shape
    fused.ravel()[:] = 0
    for plane, number in np.ndindex(planes, len(splines)):
        tables = tables_among(joined, number)
        strips, down, across = tables
        panels, middles = workspace(room, tables, sources + 1)
        size, spare = height * VECTOR_LENGTH, panels[-1]
        best, other = panels[0][:size], panels[1][:size]
        for i in range(sources):
            spectrum = spectra[i, plane].view(SPLIT)
            inverse_rows(spectrum, strips, across, spare, middles[i])
        for x in range(0, width, VECTOR_LENGTH):
            for i in range(sources):
                own = other if i else best
                fetch_columns(middles[i], x, strips[0], height, own)
                inverse_in_place(own, down)
                shrink_vectors(own, splines[number, i], spare)
                weigh(own, weights, i, plane, x // VECTOR_LENGTH)
                if i:
                    keep_stronger_part(
                        best.view(np.float32), own.view(np.float32)
                    )
            forward_in_place(best, down)
            put_columns(best, strips[0], middles[0], x)
        spectrum = fused[plane].view(SPLIT)
        forward_rows(middles[0], strips, across, spare, spectrum, True)
