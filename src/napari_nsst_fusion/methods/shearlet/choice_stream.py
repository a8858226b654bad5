"""Choosing among bands that are never stored, which is the quickest way.

Eight columns at a time are analysed, shrunk, chosen and synthesised while they
are in the fastest cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...compiled.kernels import borrowed, compiled, inlined, unmasked
from ...compiled.simd import SPLIT, VECTOR_LENGTH, load, longer, scaled, store
from ...statistics.model import Denoiser
from ...statistics.shrinkage import shrink_vectors, spline_of
from ...transform.bands import zero_spectra
from ...transform.bank import Bank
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
from .rules import TIE_MARGIN, Choice, absolute_max, energy_max

STREAMED_CHOICES = absolute_max, energy_max


def streamed_choice(
    spectra: np.ndarray,
    bank: Bank,
    weights: np.ndarray,
    denoisers: Sequence[Denoiser | None],
    choose: Choice,
) -> np.ndarray:
    """Return the spectra of the chosen detail. Denoisers are the paper's."""
    fused = zero_spectra(spectra[0])
    splines = _splines(tuple(denoisers), len(bank.bands))
    _stream(
        spectra.view(SPLIT),
        fused.view(SPLIT),
        splines if any(denoisers) else None,
        _in_panel_order(weights, spectra.shape),
        bank.joined,
        bank.room(len(spectra) + 1),
        choose is energy_max,
    )
    return fused


@lru_cache(maxsize=16)
def _splines(denoisers: tuple[Denoiser | None, ...], bands: int) -> np.ndarray:
    """Return them by band and source."""
    return np.array(
        [
            [spline_of(d and d.bands[number]) for d in denoisers]
            for number in range(bands)
        ]
    )


def _in_panel_order(
    weights: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return (map, plane, panel, value) weights, and each source's map.

    That is -1 for a source whose weight is 1 throughout.
    """
    count, planes, height, width = shape
    muted = np.flatnonzero(weights.min(axis=(1, 2, 3)) < 1)
    places = np.full(count, -1)
    places[muted] = range(len(muted))
    panels = width // VECTOR_LENGTH
    maps = np.broadcast_to(weights[muted], (len(muted), *shape[1:]))
    maps = maps.reshape(*maps.shape[:3], panels, VECTOR_LENGTH).swapaxes(2, 3)
    # The lines of a panel stay in the order that its FFT leaves them in.
    maps = maps.take(line_order(height), axis=3)
    size = height * VECTOR_LENGTH
    return maps.reshape(len(muted), planes, panels, size), places


@compiled
def _stream(
    spectra: np.ndarray,
    fused: np.ndarray,
    splines: np.ndarray | None,
    weights: tuple[np.ndarray, np.ndarray],
    joined: Joined,
    room: np.ndarray,
    by_parts: bool,
) -> None:
    """Without `splines`, shrinkage is not even compiled."""
    weights, joined, room = borrowed((weights, joined, room))
    sources, planes, height, width = spectra.shape
    maps, places = weights
    for plane, number in np.ndindex(planes, len(joined[1]) - 1):
        tables = tables_among(joined, number)
        strips, down, across = tables
        panels, middles = workspace(room, tables, sources + 1)
        size, spare = height * VECTOR_LENGTH, panels[-1]
        best, other = panels[0][:size], panels[1][:size]
        for i in range(sources):
            inverse_rows(spectra[i, plane], strips, across, spare, middles[i])
        for x in range(0, width, VECTOR_LENGTH):
            for i in range(sources):
                panel = other if i else best
                fetch_columns(middles[i], x, strips[0], height, panel)
                inverse_in_place(panel, down)
                if splines is not None:
                    shrink_vectors(panel, splines[number, i], spare)
                if places[i] >= 0:
                    _weigh(panel, maps[places[i], plane, x // VECTOR_LENGTH])
                if i and by_parts:
                    _keep_stronger_parts(best, panel)
                elif i:
                    _keep_stronger_numbers(best, panel)
            forward_in_place(best, down)
            put_columns(best, strips[0], middles[0], x)
        forward_rows(middles[0], strips, across, spare, fused[plane], True)


@inlined
def _weigh(numbers: np.ndarray, weights: np.ndarray) -> None:
    for i in range(0, len(weights), VECTOR_LENGTH):
        store(numbers, i, scaled(load(numbers, i), load(weights, i)))


@inlined
def _keep_stronger_parts(best: np.ndarray, other: np.ndarray) -> None:
    olds, news = best.view(np.float32), other.view(np.float32)
    for i in range(len(olds)):
        old, new = olds[i], news[i]
        olds[i] = unmasked(new if abs(new) > TIE_MARGIN * abs(old) else old)


@inlined
def _keep_stronger_numbers(best: np.ndarray, other: np.ndarray) -> None:
    for i in range(0, len(best), VECTOR_LENGTH):
        store(best, i, longer(load(best, i), load(other, i), TIE_MARGIN))
