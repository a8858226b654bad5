"""Windowed 2-D FFTs, compiled for the processor at hand.

The wheels of scipy.fft are built for the oldest processors of their kind, and
cannot skip the rows that a window leaves empty.

A spectrum is kept in strips of eight rows, with a vector for each column. So
both directions are transformed as columns, and only what lies between them is
transposed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.kernels import compiled, inlined
from ...device.simd import (
    SPLIT,
    VECTOR_LENGTH,
    clear,
    load,
    load_square,
    scaled,
    store,
    store_square,
    transposed,
)
from ..buffers import scratch
from .panels import Plan, forward, inverse, plan

_LINE = VECTOR_LENGTH


class VectorFft:
    """FFTs under one window, for the sizes that `panels.supports`."""

    def __init__(self, window: np.ndarray) -> None:
        height, width = window.shape
        by_strip = window.reshape(-1, _LINE, width)
        strips, columns = np.nonzero(by_strip.any(axis=1))
        used, starts = np.unique(strips, return_index=True)
        self._window = (
            used * _LINE,
            np.append(starts, len(strips)),
            (columns * _LINE).astype(np.uint32),
            np.ascontiguousarray(by_strip[strips, :, columns]),
        )
        self._plans = plan(height), plan(width)
        self._room = max(height, width) * _LINE + width * _stride(len(used))

    def analyse(self, spectra: np.ndarray, band: np.ndarray) -> None:
        _windowed_ifft2(*self._arguments(spectra, band))

    def synthesise(
        self, band: np.ndarray, spectra: np.ndarray, adding: bool
    ) -> None:
        planes = np.ascontiguousarray(band)
        _windowed_fft2(*self._arguments(spectra, planes), adding)

    def _arguments(self, spectra: np.ndarray, planes: np.ndarray) -> Any:
        return (
            spectra.view(SPLIT).reshape(-1),
            planes.reshape(-1, *planes.shape[-2:]),
            self._window,
            *self._plans,
            scratch(self._room, SPLIT),
        )


def _stride(strips: int) -> int:
    """Odd in lines, so that a column does not evict itself from the cache."""
    return (strips | 1) * _LINE


@compiled
def _windowed_ifft2(
    spectra: Any, planes: Any, window: Any, down: Plan, across: Plan, room: Any
) -> None:
    count, height, width = planes.shape
    tops, starts, lines, values = window
    panel, middle = room, room[max(height, width) * _LINE :]
    stride = len(middle) // width
    for origin in range(0, count * height * width, height * width):
        for strip in range(len(tops)):
            first = origin + tops[strip] * width
            _clear(panel, 0, width)
            for i in range(starts[strip], starts[strip + 1]):
                line = lines[np.uintp(i)]
                bins = load(spectra, first + line)
                store(panel, line, scaled(bins, load(values, i * _LINE)))
            inverse(panel, across, middle, strip * _LINE, stride)
        for x in range(0, width, _LINE):
            filled = 0
            for strip in range(len(tops)):
                _clear(panel, filled, tops[strip])
                square = load_square(
                    middle, x * stride + strip * _LINE, stride
                )
                store_square(
                    panel, tops[strip] * _LINE, _LINE, transposed(square)
                )
                filled = tops[strip] + _LINE
            _clear(panel, filled, height)
            inverse(panel, down, planes, origin + x, width)


@compiled
def _windowed_fft2(
    spectra: Any,
    planes: Any,
    window: Any,
    down: Plan,
    across: Plan,
    room: Any,
    adding: bool,
) -> None:
    count, height, width = planes.shape
    tops, starts, lines, values = window
    panel, middle = room, room[max(height, width) * _LINE :]
    stride = len(middle) // width
    for origin in range(0, count * height * width, height * width):
        for x in range(0, width, _LINE):
            forward(planes, origin + x, width, down, panel)
            for strip in range(len(tops)):
                square = load_square(panel, tops[strip] * _LINE, _LINE)
                at = x * stride + strip * _LINE
                store_square(middle, at, stride, transposed(square))
        for strip in range(len(tops)):
            first = origin + tops[strip] * width
            forward(middle, strip * _LINE, stride, across, panel)
            for i in range(starts[strip], starts[strip + 1]):
                line = lines[np.uintp(i)]
                bins = scaled(load(panel, line), load(values, i * _LINE))
                if adding:
                    bins = bins + load(spectra, first + line)
                store(spectra, first + line, bins)


@inlined
def _clear(panel: Any, first: int, stop: int) -> None:
    for line in range(first, stop):
        clear(panel, line * _LINE)
