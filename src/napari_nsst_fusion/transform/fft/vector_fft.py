"""Windowed 2-D FFTs, compiled for the processor at hand.

The wheels of scipy.fft are built for the oldest processors of their kind, and
cannot skip the rows that a window leaves empty.

A spectrum is kept in strips of eight rows, with a vector for each column. So
both directions are transformed as columns, and only what lies between them is
transposed. Real planes go sixteen columns at a time, as the real and the
imaginary parts of eight.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...compiled.kernels import compiled, inlined, subroutine
from ...compiled.simd import (
    SPLIT,
    VECTOR_LENGTH,
    aligned_array,
    conjugate,
    load,
    load_square,
    prefetch,
    scaled,
    store,
    store_square,
    times_i,
    transposed,
)
from .panels import Plan, clear_lines, forward, inverse, plan

_LINE, _HALF = VECTOR_LENGTH, np.float32(0.5)
#: For each strip that is in use, its top row and its first line; then for each
#: line, its place in the strip and the window's values.
Strips = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
#: A window, and the plans down and across its planes.
Tables = tuple[Strips, Plan, Plan]
#: The tables of several windows as one, and each window's first strip.
Joined = tuple[Tables, np.ndarray]
Workspace = tuple[np.ndarray, np.ndarray]


class VectorFft:
    """FFTs under one window, for the sizes that `panels.supports`."""

    def __init__(self, window: np.ndarray) -> None:
        height, width = window.shape
        by_strip = window.reshape(-1, _LINE, width)
        rows, columns = np.nonzero(by_strip.any(axis=1))
        used, starts = np.unique(rows, return_index=True)
        strips = (
            used * _LINE,
            np.append(starts, len(rows)),
            (columns * _LINE).astype(np.uint32),
            by_strip[rows, :, columns].ravel(),
        )
        self.tables: Tables = strips, plan(height), plan(width)
        self._lines = max(height, width) + width * (len(used) | 1)
        self._stack = -1, height, width

    def room(self, count: int = 1) -> np.ndarray:
        """Return the memory that `workspace` takes for so many sources."""
        return aligned_array((count * self._lines * _LINE,), SPLIT)

    def analyse(self, spectra: np.ndarray, band: np.ndarray) -> None:
        kernel = _windowed_ifft2 if band.dtype.kind == 'c' else _real_ifft2
        kernel(*self._arguments(spectra, band))

    def synthesise(
        self, band: np.ndarray, spectra: np.ndarray, adding: bool
    ) -> None:
        kernel = _windowed_fft2 if band.dtype.kind == 'c' else _real_fft2
        kernel(*self._arguments(spectra, np.ascontiguousarray(band)), adding)

    def _arguments(self, spectra: np.ndarray, band: np.ndarray) -> tuple:
        planes = band.reshape(self._stack)
        panels, middles = workspace(self.room(), self.tables, 1)
        return (
            spectra.reshape(self._stack).view(SPLIT),
            planes if band.dtype.kind == 'c' else planes.view(SPLIT),
            self.tables,
            (panels[0], middles[0]),
        )


def joined(ffts: Sequence[VectorFft]) -> Joined:
    """Let compiled code go through any number of windows."""
    tops, starts, lines, values = zip(
        *(f.tables[0] for f in ffts), strict=True
    )
    counts = np.concatenate([[0], *map(np.diff, starts)])
    strips = (
        np.hstack(tops),
        counts.cumsum(),
        np.hstack(lines),
        np.hstack(values),
    )
    _, down, across = ffts[0].tables
    return (strips, down, across), np.cumsum([0, *map(len, tops)])


@inlined
def tables_among(windows: Joined, number: int) -> Tables:
    ((tops, starts, lines, values), down, across), firsts = windows
    first, stop = firsts[number], firsts[number + 1]
    return (tops[first:stop], starts[first:], lines, values), down, across


@inlined
def workspace(room: np.ndarray, tables: Tables, count: int) -> Workspace:
    """Cut `room` into `count` panels, and as many `middle` arrays."""
    strips, down, across = tables
    height, width = len(down[2]) * _LINE, len(across[2]) * _LINE
    # An odd number of lines, so that a column does not evict itself.
    stride = (len(strips[0]) | 1) * _LINE
    edge = count * max(height, width) * _LINE
    middles = room[edge : edge + count * width * stride]
    return room[:edge].reshape(count, -1), middles.reshape(count, width, -1)


@compiled
def _windowed_ifft2(
    spectra: np.ndarray, planes: np.ndarray, tables: Tables, work: Workspace
) -> None:
    count, height, width = spectra.shape
    strips, down, across = tables
    panel, middle = work
    for i in range(count):
        inverse_rows(spectra[i], strips, across, panel, middle)
        for x in range(0, width, _LINE):
            fetch_columns(middle, x, strips[0], height, panel)
            inverse(panel, down, planes, i * height * width + x, width)


@compiled
def _windowed_fft2(
    spectra: np.ndarray,
    planes: np.ndarray,
    tables: Tables,
    work: Workspace,
    adding: bool,
) -> None:
    count, height, width = spectra.shape
    strips, down, across = tables
    panel, middle = work
    for i in range(count):
        for x in range(0, width, _LINE):
            forward(planes, i * height * width + x, width, down, panel)
            put_columns(panel, strips[0], middle, x)
        forward_rows(middle, strips, across, panel, spectra[i], adding)


@compiled
def _real_ifft2(
    spectra: np.ndarray, planes: np.ndarray, tables: Tables, work: Workspace
) -> None:
    count, height, width = spectra.shape
    strips, down, across = tables
    panel, middle = work
    for i in range(count):
        inverse_rows(spectra[i], strips, across, panel, middle)
        for start in range(0, width, 2 * _LINE):
            x = min(start, width - 2 * _LINE)
            _fetch_pair(middle, x, strips[0], height, panel)
            inverse(panel, down, planes[i], x // 2, width // 2)


@compiled
def _real_fft2(
    spectra: np.ndarray,
    planes: np.ndarray,
    tables: Tables,
    work: Workspace,
    adding: bool,
) -> None:
    count, height, width = spectra.shape
    strips, down, across = tables
    panel, middle = work
    for i in range(count):
        for start in range(0, width, 2 * _LINE):
            x = min(start, width - 2 * _LINE)
            forward(planes[i], x // 2, width // 2, down, panel)
            _put_pair(panel, strips[0], height, middle, x)
        forward_rows(middle, strips, across, panel, spectra[i], adding)


@subroutine
def inverse_rows(
    spectrum: np.ndarray,
    strips: Strips,
    across: Plan,
    panel: np.ndarray,
    middle: np.ndarray,
) -> None:
    """Fill `middle`, an (x, row in use) array, from a windowed spectrum."""
    tops, starts, lines, values = strips
    width, stride = middle.shape
    for strip in range(len(tops)):
        first = tops[strip] * width
        clear_lines(panel, 0, width)
        for i in range(starts[strip], starts[strip + 1]):
            line = lines[np.uintp(i)]
            bins = load(spectrum, first + line)
            prefetch(spectrum, first + line + width * _LINE)
            store(panel, line, scaled(bins, load(values, i * _LINE)))
        inverse(panel, across, middle, strip * _LINE, stride)


@subroutine
def forward_rows(
    middle: np.ndarray,
    strips: Strips,
    across: Plan,
    panel: np.ndarray,
    spectrum: np.ndarray,
    adding: bool,
) -> None:
    tops, starts, lines, values = strips
    width, stride = middle.shape
    for strip in range(len(tops)):
        first = tops[strip] * width
        forward(middle, strip * _LINE, stride, across, panel)
        for i in range(starts[strip], starts[strip + 1]):
            line = lines[np.uintp(i)]
            bins = scaled(load(panel, line), load(values, i * _LINE))
            prefetch(spectrum, first + line + width * _LINE)
            if adding:
                bins = bins + load(spectrum, first + line)
            store(spectrum, first + line, bins)


@inlined
def fetch_columns(
    middle: np.ndarray,
    x: int,
    tops: np.ndarray,
    height: int,
    panel: np.ndarray,
) -> None:
    """Fill a panel with eight columns, which are 0 in the other rows."""
    stride, filled = middle.shape[1], 0
    for strip in range(len(tops)):
        clear_lines(panel, filled, tops[strip])
        square = load_square(middle, x * stride + strip * _LINE, stride)
        store_square(panel, tops[strip] * _LINE, _LINE, transposed(square))
        filled = tops[strip] + _LINE
    clear_lines(panel, filled, height)


@inlined
def put_columns(
    panel: np.ndarray, tops: np.ndarray, middle: np.ndarray, x: int
) -> None:
    stride = middle.shape[1]
    for strip in range(len(tops)):
        square = transposed(load_square(panel, tops[strip] * _LINE, _LINE))
        store_square(middle, x * stride + strip * _LINE, stride, square)


@inlined
def _fetch_pair(
    middle: np.ndarray,
    x: int,
    tops: np.ndarray,
    height: int,
    panel: np.ndarray,
) -> None:
    """Fill a panel so that it gives the real parts of sixteen columns."""
    stride = middle.shape[1]
    clear_lines(panel, 0, height)
    for strip in range(len(tops)):
        at = x * stride + strip * _LINE
        lefts = transposed(load_square(middle, at, stride))
        rights = transposed(load_square(middle, at + _LINE * stride, stride))
        for row in range(_LINE):
            line, mirrored = _mirrored_lines(tops[strip] + row, height)
            left, right = lefts[row], times_i(rights[row])
            store(panel, line, load(panel, line) + _HALF * (left + right))
            twin = _HALF * conjugate(left - right)
            store(panel, mirrored, load(panel, mirrored) + twin)


@inlined
def _put_pair(
    panel: np.ndarray,
    tops: np.ndarray,
    height: int,
    middle: np.ndarray,
    x: int,
) -> None:
    """Take apart the spectra of sixteen real columns."""
    stride = middle.shape[1]
    for strip in range(len(tops)):
        at = x * stride + strip * _LINE
        for row in range(_LINE):
            line, mirrored = _mirrored_lines(tops[strip] + row, height)
            direct = _HALF * load(panel, line)
            twin = _HALF * conjugate(load(panel, mirrored))
            store(middle, at + row * stride, direct + twin)
            store(middle, at + (row + _LINE) * stride, times_i(twin - direct))
        for first in (at, at + _LINE * stride):
            square = transposed(load_square(middle, first, stride))
            store_square(middle, first, stride, square)


@inlined
def _mirrored_lines(row: int, height: int) -> tuple[int, int]:
    return row * _LINE, (height - row if row else 0) * _LINE
