"""The filter bank for one plane size."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .fft import Fft, fft_under
from .fft.vector_fft import Joined, VectorFft, joined
from .windows import band_powers, lowpass_power


@dataclass(frozen=True)
class Window:
    """A frequency window, which includes the FFT's normalisation."""

    fft: Fft
    #: Standard deviation that unit white noise gives either part of the band.
    noise_gain: float
    #: Of a directional band, counted from the finest.
    scale: int = -1


@dataclass(frozen=True)
class Bank:
    """A Parseval frame. `bands` run from coarse to fine."""

    #: Passes everything, which turns planes into spectra and back.
    whole: Window
    lowpass: Window
    #: Synthesises from real planes what their low band would give.
    lowpass_twice: Window
    bands: tuple[Window, ...]

    @cached_property
    def joined(self) -> Joined | None:
        """The bands' tables, if they can be streamed."""
        ffts = [w.fft for w in self.bands if isinstance(w.fft, VectorFft)]
        return joined(ffts) if ffts else None

    def room(self, count: int) -> np.ndarray:
        """Return the memory that streaming takes for so many sources."""
        assert isinstance(self.whole.fft, VectorFft)
        return self.whole.fft.room(count)


@lru_cache(maxsize=12)
def filter_bank(
    shape: tuple[int, int],
    directions: tuple[int, ...],
    xp: Any = np,
) -> Bank:
    """Return the bank for planes of `shape`, in arrays of the library `xp`."""
    bands = tuple(
        window_of(power, xp, scale)
        for scale, power in band_powers(shape, directions)
    )
    low = lowpass_power(shape, len(directions))
    twice = (low * counted_rows(shape)) ** 2
    return Bank(
        window_of(np.ones(shape), xp),
        window_of(low, xp),
        window_of(twice, xp),
        bands,
    )


@lru_cache(maxsize=12)
def gaussian_window(shape: tuple[int, int], sigma: float) -> Window:
    """Return what blurs real planes by `sigma` pixels when applied twice."""
    rows, columns = (
        np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(n)) ** 2) for n in shape
    )
    return window_of(np.outer(rows, columns) * counted_rows(shape), np)


def counted_rows(shape: tuple[int, int]) -> np.ndarray:
    """Let half the rows of a real plane's spectrum stand for the others."""
    rows = np.arange(shape[0])[:, None]
    return 1.0 + np.sign(-rows % shape[0] - rows)


def window_of(power: np.ndarray, xp: Any, scale: int = -1) -> Window:
    amplitudes = np.sqrt(power, dtype=np.float32)
    amplitudes[amplitudes < 1e-7] = 0
    amplitudes /= math.sqrt(power.size)
    noise_gain = float(np.sqrt(power.mean() / 2))
    return Window(fft_under(amplitudes, xp), noise_gain, scale)
