"""Windowed 2-D FFTs of any size, as convolutions of a size that is fast.

This is Bluestein's algorithm. Its cost goes with the number of inputs plus
that of outputs, so it gains from a narrow window, and from a small corner.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.kernels import compiled
from ...device.simd import (
    SPLIT,
    VECTOR_LENGTH,
    load,
    load_square,
    scaled,
    store,
    store_square,
    transposed,
    turned,
)
from ..buffers import scratch
from .panels import (
    Plan,
    clear_lines,
    convolve,
    line_order,
    plan,
    supported_length,
)

_LINE = VECTOR_LENGTH
#: The number of inputs; factors for them, for their FFT and for the outputs;
#: and the plan of that FFT.
Chirp = tuple[int, np.ndarray, np.ndarray, np.ndarray, Plan]


class ChirpFft:
    """FFTs under one window, between spectra and the top left of planes.

    There must be at least a vector's length of `rows` and of `columns`.
    """

    def __init__(self, window: np.ndarray, rows: int, columns: int) -> None:
        height, width = window.shape
        down = _span(window.any(axis=1))
        used = np.logical_or.reduceat(
            window.any(axis=0), range(0, width, _LINE)
        )
        # Last to first, so that a strip replaces what the next one repeats.
        firsts = np.flatnonzero(used)[::-1] * _LINE
        lefts = np.minimum(firsts, width - _LINE)
        start = min(_span(used).start * _LINE, width - _LINE)
        places = (lefts - start) % width
        across = range(start, start + places.max(initial=0) + _LINE)
        lanes = lefts[:, None, None] + np.arange(_LINE)
        values = window[np.mod(down, height)[:, None], lanes]
        values *= lanes >= firsts[:, None, None]
        self._strips = (
            np.mod(down, height) * width,
            lefts,
            places,
            values.ravel(),
        )
        self._groups = _groups(rows), _groups(columns)
        spans = (down, range(rows), height), (across, range(columns), width)
        self._inverse = [_chirp(k, n, period) for k, n, period in spans]
        self._forward = [_chirp(n, k, -period) for k, n, period in spans]

    def analyse(self, spectra: np.ndarray, band: np.ndarray) -> None:
        for i in np.ndindex(band.shape[:-2]):
            _chirp_ifft2(
                spectra[i], band[i].ravel(), *self._shared(), *self._inverse
            )

    def synthesise(
        self, band: np.ndarray, spectra: np.ndarray, adding: bool
    ) -> None:
        if not adding:
            spectra.fill(0)
        planes = np.ascontiguousarray(band, np.complex64)
        for i in np.ndindex(band.shape[:-2]):
            _add_chirp_fft2(
                spectra[i], planes[i], *self._shared(), *self._forward
            )

    def _shared(self) -> Any:
        panel = max(len(chirp[2]) // 2 for chirp in self._inverse) * _LINE
        middle = len(self._groups[0]) * len(self._strips[1]) * _LINE**2
        room = scratch((panel + middle) * SPLIT().itemsize).view(SPLIT)
        return self._strips, *self._groups, room[:panel], room[panel:]


def _span(used: Any) -> range:
    """Return the shortest run, wrapping around, that holds all in use."""
    indices = np.flatnonzero(used)
    if not indices.size:
        return range(1)
    gaps = np.diff(indices, prepend=indices[-1] - len(used))
    start = indices[gaps.argmax()]
    return range(start, start + len(used) - gaps.max() + 1)


def _groups(length: int) -> np.ndarray:
    """Return where each eight start; the last may repeat some."""
    return np.minimum(np.arange(0, length, _LINE), length - _LINE)


def _chirp(inputs: range, outputs: range, period: int) -> Chirp:
    """Prepare sums of exp(2 pi i * input * output / period)."""

    def chirp(indices: Any) -> np.ndarray:
        return np.exp(
            1j * np.pi / period * (np.square(indices) % (2 * period))
        )

    length = supported_length(len(inputs) + len(outputs) - 1)
    lags = np.arange(1 - len(inputs), len(outputs))
    kernel = np.zeros(length, complex)
    kernel[lags] = chirp(lags + outputs.start - inputs.start).conj()
    factors = np.fft.ifft(kernel)[line_order(length)]
    before, between, after = (
        np.pad(own, (0, -len(own) % _LINE))
        .astype(np.complex64)
        .view(np.float32)
        for own in (chirp(inputs), factors, chirp(outputs))
    )
    return len(inputs), before, between, after, plan(length)


@compiled
def _chirp_ifft2(
    spectrum: Any,
    plane: Any,
    strips: Any,
    tops: Any,
    starts: Any,
    panel: Any,
    middle: Any,
    down: Chirp,
    across: Chirp,
) -> None:
    rows, lefts, places, values = strips
    width, count = spectrum.shape[1], len(lefts)
    for strip in range(count):
        for i in range(len(rows)):
            bins = load(spectrum, rows[i] + lefts[strip])
            window = load(values, (strip * len(rows) + i) * _LINE)
            store(panel, i * _LINE, scaled(bins, window))
        _transform(panel, down)
        for i in range(len(tops)):
            square = transposed(load_square(panel, tops[i] * _LINE, _LINE))
            store_square(middle, (i * count + strip) * _LINE**2, _LINE, square)
    for i in range(len(tops)):
        clear_lines(panel, 0, across[0])
        for strip in range(count):
            square = load_square(middle, (i * count + strip) * _LINE**2, _LINE)
            store_square(panel, places[strip] * _LINE, _LINE, square)
        _transform(panel, across)
        for x in starts:
            square = transposed(load_square(panel, x * _LINE, _LINE))
            store_square(plane, tops[i] * width + x, width, square)


@compiled
def _add_chirp_fft2(
    spectrum: Any,
    plane: Any,
    strips: Any,
    tops: Any,
    starts: Any,
    panel: Any,
    middle: Any,
    down: Chirp,
    across: Chirp,
) -> None:
    rows, lefts, places, values = strips
    width, count = spectrum.shape[1], len(lefts)
    for i in range(len(tops)):
        for x in starts:
            square = transposed(load_square(plane, tops[i] * width + x, width))
            store_square(panel, x * _LINE, _LINE, square)
        _transform(panel, across)
        for strip in range(count):
            square = load_square(panel, places[strip] * _LINE, _LINE)
            store_square(middle, (i * count + strip) * _LINE**2, _LINE, square)
    for strip in range(count):
        for i in range(len(tops)):
            square = load_square(middle, (i * count + strip) * _LINE**2, _LINE)
            store_square(panel, tops[i] * _LINE, _LINE, transposed(square))
        _transform(panel, down)
        for i in range(len(rows)):
            at = rows[i] + lefts[strip]
            window = load(values, (strip * len(rows) + i) * _LINE)
            bins = scaled(load(panel, i * _LINE), window)
            store(spectrum, at, load(spectrum, at) + bins)


@compiled
def _transform(panel: Any, chirp: Chirp) -> None:
    inputs, before, between, after, fft = chirp
    clear_lines(panel, inputs, len(between) // 2)
    _turn(panel, before)
    convolve(panel, fft, between)
    _turn(panel, after)


@compiled
def _turn(panel: Any, factors: Any) -> None:
    for i in range(0, len(factors) // 2, _LINE):
        lines = turned(load_square(panel, i * _LINE, _LINE), factors, 2 * i)
        store_square(panel, i * _LINE, _LINE, lines)
