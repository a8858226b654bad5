"""Bands of a mirrored plane of any size, from its cosine transform.

But for a shift of half a pixel, a mirrored plane's spectrum is real and even:
one quadrant of cosines holds it all. So sixteen of its columns go down a panel
at once, as the real and the imaginary parts of eight.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..compiled.buffers import scratch, work_array
from ..compiled.kernels import compiled, inlined
from ..compiled.simd import (
    SPLIT,
    VECTOR_LENGTH,
    conjugate,
    load,
    load_square,
    store,
    store_square,
    times_i,
    transposed,
)
from .bank import amplitudes, counted_rows
from .fft.chirps import Chirp, chirp, lines_for, transform
from .fft.panels import clear_lines

_LINE, _STRIP = VECTOR_LENGTH, 2 * VECTOR_LENGTH
_SQUARE = _LINE**2


class _Window(NamedTuple):
    """Indices count pairs of cosines, as `SPLIT` holds them."""

    #: For each frequency down, where its row of cosines starts.
    rows: np.ndarray
    #: For each strip of cosines in use, its first column.
    lefts: np.ndarray
    #: By strip and column, its line among the frequencies across; or else -1.
    places: np.ndarray
    #: By strip, row and column, with the signs that mirroring gives.
    values: np.ndarray
    #: Down and across, to bands and back.
    inverse: tuple[Chirp, ...]
    forward: tuple[Chirp, ...]


class Cosines:
    """Transforms planes on the CPU, if each side is at least a vector long."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = height, width = shape
        doubled = 2 * height, 2 * width
        whole = np.ones(doubled) * counted_rows(doubled) ** 2
        self._whole = self.window(whole, paired=False)

    def window(self, power: np.ndarray, *, paired: bool) -> _Window:
        (height, width), window = self._shape, amplitudes(power)
        down, across = _span(window.any(axis=1)), _span(window.any(axis=0))
        rows, row_signs = _folded(down, height)
        columns, signs = _folded(across, width)
        # A cosine serves two frequencies, which have strips of their own.
        places = np.full((2, width + -width % _STRIP), -1)
        used = np.flatnonzero(signs)
        places[across[used] // width % 2, columns[used]] = used
        strips = places.reshape(2, -1, _STRIP)
        kept = strips.max(axis=2) >= 0
        places = strips[kept]
        values = window[np.ix_(down % (2 * height), across % (2 * width))]
        # Halved, as each of a panel's two parts is then the sum of two lines.
        values = np.pad(
            values * np.outer(row_signs, signs / 2), [(0, 0), (0, 1)]
        )
        ys = np.arange(-height, height) + 0.5
        xs = np.arange(-width * paired, width) + 0.5
        sums = (down, ys, 2 * height), (across, xs, 2 * width)
        return _Window(
            rows * strips.shape[1] * _LINE,
            kept.nonzero()[1] * _LINE,
            places.ravel(),
            values[:, places]
            .swapaxes(0, 1)
            .astype('f4', order='C')
            .ravel()
            .view(SPLIT),
            tuple(chirp(k, n, period) for k, n, period in sums),
            tuple(chirp(n, k, -period) for k, n, period in sums),
        )

    def zeros(self) -> np.ndarray:
        height, width = self._shape
        shape = height, width + -width % _STRIP
        return work_array(shape, np.float32, zeroed=True)

    def spectrum_of(self, plane: np.ndarray) -> np.ndarray:
        self.synthesise([plane], self._whole, cosines := self.zeros())
        return _evened(cosines)

    def plane_of(self, cosines: np.ndarray) -> np.ndarray:
        plane = work_array(self._shape, np.complex64)
        self.analyse(_evened(cosines), self._whole, [plane])
        return plane.real.copy()

    def analyse(
        self, cosines: np.ndarray, window: _Window, bands: Any
    ) -> None:
        _analyse(
            cosines.view(SPLIT),
            bands[0],
            bands[-1],
            window,
            *self._room(window),
        )

    def synthesise(
        self, bands: Any, window: _Window, cosines: np.ndarray
    ) -> None:
        bands = [np.require(band, np.complex64, ['C', 'W']) for band in bands]
        _synthesise(
            cosines.view(SPLIT),
            bands[0],
            bands[-1],
            window,
            *self._room(window),
        )

    def _room(self, window: _Window) -> tuple[np.ndarray, np.ndarray]:
        """Return a panel, and a (group of rows, strip, lines) array."""
        edge = max(map(lines_for, window.inverse)) * _LINE
        shape = -(-self._shape[0] // _LINE), len(window.lefts), 2 * _SQUARE
        end = edge + shape[0] * shape[1] * shape[2]
        room = scratch(end * SPLIT().itemsize).view(SPLIT)
        return room[:edge], room[edge:end].reshape(shape)


def _evened(cosines: np.ndarray) -> np.ndarray:
    """Make up for the first row and column, which have no mirror images."""
    cosines[0] *= 2
    cosines[:, 0] *= 2
    return cosines


def _span(used: Any) -> np.ndarray:
    """Return the shortest run, wrapping around, that holds all in use."""
    indices = np.flatnonzero(used)
    if not indices.size:
        return np.arange(1)
    gaps = np.diff(indices, prepend=indices[-1] - len(used))
    return indices[gaps.argmax()] + np.arange(len(used) - gaps.max() + 1)


def _folded(frequencies: np.ndarray, length: int) -> tuple[Any, Any]:
    """Return the number of each one's cosine, and its sign; 0 at Nyquist."""
    turns, rest = np.divmod(frequencies + length, 2 * length)
    return abs(rest - length) % length, (-1) ** turns * (rest > 0)


@compiled
def _analyse(
    cosines: Any,
    band: Any,
    twin: Any,
    window: _Window,
    panel: Any,
    middle: Any,
) -> None:
    """Fill a band, and its `twin` in the mirror image if there is one."""
    rows, lefts, places, values, (down, across), (_, back) = window
    height, width = band.shape
    for strip in range(len(lefts)):
        for i in range(len(rows)):
            own = load(cosines, rows[i] + lefts[strip])
            own = own * load(values, (strip * len(rows) + i) * _LINE)
            store(panel, i * _LINE, own)
        transform(panel, down)
        for group in range(len(middle)):
            at = (group * len(lefts) + strip) * 2 * _SQUARE
            for row in range(_LINE):
                line, mirrored = _lines(_first(group, height) + row, height)
                own, other = (
                    load(panel, line),
                    conjugate(load(panel, mirrored)),
                )
                store(middle, at + row * _LINE, own + other)
                store(middle, at + row * _LINE + _SQUARE, times_i(other - own))
            _transpose_both(middle, at)
    origin = back[0] - width
    for group in range(len(middle)):
        clear_lines(panel, 0, across[0])
        for i in range(len(places)):
            if places[i] >= 0:
                own = load(middle, (group * len(places) + i) * _LINE)
                store(panel, places[i] * _LINE, own)
        transform(panel, across)
        for columns in range(-(-width // _LINE)):
            at = _first(group, height) * width + _first(columns, width)
            line, mirrored = _lines(_first(columns, width), origin)
            lines = transposed(load_square(panel, line, _LINE))
            store_square(band, at, width, lines)
            if origin:
                lines = transposed(load_square(panel, mirrored, -_LINE))
                store_square(twin, at, width, lines)


@compiled
def _synthesise(
    cosines: Any,
    band: Any,
    twin: Any,
    window: _Window,
    panel: Any,
    middle: Any,
) -> None:
    """Add to the cosines by the adjoint of `_analyse`."""
    rows, lefts, places, values, _, (down, across) = window
    height, width = band.shape
    origin = across[0] - width
    for group in range(len(middle)):
        for columns in range(-(-width // _LINE)):
            at = _first(group, height) * width + _first(columns, width)
            line, mirrored = _lines(_first(columns, width), origin)
            lines = transposed(load_square(band, at, width))
            store_square(panel, line, _LINE, lines)
            if origin:
                lines = transposed(load_square(twin, at, width))
                store_square(panel, mirrored, -_LINE, lines)
        transform(panel, across)
        for i in range(len(places)):
            # Any line will do where the window is 0.
            own = load(panel, max(places[i], 0) * _LINE)
            store(middle, (group * len(places) + i) * _LINE, own)
    for strip in range(len(lefts)):
        for group in range(len(middle)):
            at = (group * len(lefts) + strip) * 2 * _SQUARE
            _transpose_both(middle, at)
            for row in range(_LINE):
                line, mirrored = _lines(_first(group, height) + row, height)
                own = load(middle, at + row * _LINE)
                other = times_i(load(middle, at + row * _LINE + _SQUARE))
                store(panel, line, own + other)
                store(panel, mirrored, conjugate(own - other))
        transform(panel, down)
        for i in range(len(rows)):
            own = load(values, (strip * len(rows) + i) * _LINE)
            at = rows[i] + lefts[strip]
            store(
                cosines, at, load(cosines, at) + own * load(panel, i * _LINE)
            )


@inlined
def _lines(position: int, origin: int) -> tuple[int, int]:
    """Return where in a panel a pixel lies, and where its mirror image."""
    return (origin + position) * _LINE, (origin - 1 - position) * _LINE


@inlined
def _first(group: int, length: int) -> int:
    """Return where a group of eight starts; the last may repeat some."""
    return min(group * _LINE, length - _LINE)


@inlined
def _transpose_both(squares: Any, first: int) -> None:
    for at in range(first, first + 2 * _SQUARE, _SQUARE):
        lines = transposed(load_square(squares, at, _LINE))
        store_square(squares, at, _LINE, lines)
