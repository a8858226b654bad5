"""Fourier sums of any length, as convolutions of a length that is fast.

This is Bluestein's algorithm, for a panel's eight columns. Its cost goes with
the number of inputs plus that of outputs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled.kernels import compiled
from ...compiled.simd import VECTOR_LENGTH, load_square, store_square, turned
from .panels import (
    Plan,
    clear_lines,
    convolve,
    fast_length,
    line_order,
    plan,
)

_LINE = VECTOR_LENGTH
#: The number of inputs; factors for them, for their FFT and for the outputs;
#: and the plan of that FFT.
Chirp = tuple[int, np.ndarray, np.ndarray, np.ndarray, Plan]


def chirp(inputs: np.ndarray, outputs: np.ndarray, period: int) -> Chirp:
    """Prepare sums of exp(2 pi i * input * output / period).

    Both count up in steps of 1, from any real number.
    """

    def waves(places: np.ndarray) -> np.ndarray:
        return np.exp(1j * np.pi / period * np.square(places))

    length = fast_length(len(inputs) + len(outputs) - 1)
    lags = np.arange(1 - len(inputs), len(outputs))
    kernel = np.zeros(length, complex)
    kernel[lags] = waves(lags + outputs[0] - inputs[0]).conj()
    factors = np.fft.ifft(kernel)[line_order(length)]
    before, between, after = (
        np.pad(own, (0, -len(own) % _LINE))
        .astype(np.complex64)
        .view(np.float32)
        for own in (waves(inputs), factors, waves(outputs))
    )
    return len(inputs), before, between, after, plan(length)


def lines_for(sums: Chirp) -> int:
    return len(sums[2]) // 2


@compiled
def transform(panel: Any, sums: Chirp) -> None:
    """Replace the inputs in a panel's first lines by the outputs."""
    inputs, before, between, after, fft = sums
    clear_lines(panel, inputs, len(between) // 2)
    _turn(panel, before)
    convolve(panel, fft, between)
    _turn(panel, after)


@compiled
def _turn(panel: Any, factors: Any) -> None:
    for i in range(0, len(factors) // 2, _LINE):
        lines = turned(load_square(panel, i * _LINE, _LINE), factors, 2 * i)
        store_square(panel, i * _LINE, _LINE, lines)
