"""Shrinking bands that are never stored, eight columns at a time."""

from __future__ import annotations

import numpy as np

from ...compiled.kernels import borrowed, compiled
from ...compiled.simd import SPLIT, VECTOR_LENGTH, aligned_array
from ...statistics.local_shrinkage import (
    PANEL_SPARES,
    LocalShrinkage,
    panel_change,
)
from ...statistics.model import Denoiser
from ...transform.bands import zero_spectra
from ...transform.bank import Bank
from ...transform.fft.panels import forward, inverse
from ...transform.fft.vector_fft import (
    Joined,
    fetch_columns,
    forward_rows,
    inverse_rows,
    put_columns,
    tables_among,
    workspace,
)


def streamed_denoising(
    spectra: np.ndarray, bank: Bank, denoiser: Denoiser
) -> np.ndarray:
    """Return the spectra of what `LocalShrinkage` changes in some planes."""
    levels = np.zeros((len(bank.bands), 3), np.float32)
    for number, shrinkage in enumerate(denoiser.bands):
        if isinstance(shrinkage, LocalShrinkage):
            levels[number] = shrinkage.levels
    change = zero_spectra(spectra)
    size = spectra.shape[1] * VECTOR_LENGTH
    _stream(
        spectra.view(SPLIT),
        change.view(SPLIT),
        levels,
        bank.joined,
        aligned_array((2, 2, size), np.float32),
        aligned_array((PANEL_SPARES, size), np.float32),
        bank.room(1),
    )
    return change


@compiled
def _stream(
    spectra: np.ndarray,
    change: np.ndarray,
    levels: np.ndarray,
    joined: Joined,
    ring: np.ndarray,
    spares: np.ndarray,
    room: np.ndarray,
) -> None:
    """`ring` holds two panels, each with its real and imaginary parts."""
    joined, ring, spares, room = borrowed((joined, ring, spares, room))
    planes, height, width = spectra.shape
    panels = width // VECTOR_LENGTH
    for plane, number in np.ndindex(planes, len(levels)):
        if not levels[number, 0]:
            continue
        tables = tables_among(joined, number)
        strips, down, across = tables
        works, middles = workspace(room, tables, 1)
        work, middle = works[0], middles[0]
        inverse_rows(spectra[plane], strips, across, work, middle)
        # Shrinkage looks into the next panel, so that is made a turn early.
        for panel in range(-1, panels):
            ahead = min(panel + 1, panels - 1)
            if ahead > panel:
                x = ahead * VECTOR_LENGTH
                fetch_columns(middle, x, strips[0], height, work)
                inverse(work, down, ring[ahead % 2], 0, VECTOR_LENGTH)
            if panel >= 0:
                current, following = ring[panel % 2], ring[ahead % 2]
                panel_change(current, following, panel, levels[number], spares)
                forward(current, 0, VECTOR_LENGTH, down, work)
                put_columns(work, strips[0], middle, panel * VECTOR_LENGTH)
        forward_rows(middle, strips, across, work, change[plane], True)
