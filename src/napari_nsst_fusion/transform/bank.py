"""The filter bank for one plane size, kept sparse."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .fft.library_fft import LibraryFft
from .fft.panels import supports
from .fft.vector_fft import VectorFft
from .windows import lowpass_power, wedge_powers


@dataclass(frozen=True)
class Window:
    """A frequency window, which includes the FFT's normalisation."""

    fft: VectorFft | LibraryFft
    #: Standard deviation that unit white noise gives either part of the band.
    noise_gain: float
    #: Of a directional band, counted from the finest.
    scale: int = -1


@dataclass(frozen=True)
class Bank:
    """A Parseval frame. `scales` run from coarse to fine."""

    #: Passes everything, which turns planes into spectra and back.
    whole: Window
    lowpass: Window
    scales: tuple[tuple[Window, ...], ...]

    @cached_property
    def bands(self) -> tuple[Window, ...]:
        return sum(self.scales, ())


@lru_cache(maxsize=12)
def filter_bank(
    shape: tuple[int, int], directions: tuple[int, ...], xp: Any = np
) -> Bank:
    """Return the bank for planes of `shape`, in arrays of the library `xp`."""
    remaining = lowpass_power(shape, len(directions))
    lowpass = _sparse(remaining, xp)
    scales = []
    for level, count in zip(
        reversed(range(len(directions))), directions, strict=True
    ):
        wider = lowpass_power(shape, level)
        # Doubled, as an analytic band stands for its mirror image too.
        ring = 2 * np.maximum(wider - remaining, 0)
        wedges = wedge_powers(shape, count)
        scales.append(
            tuple(_sparse(ring * wedge, xp, level) for wedge in wedges)
        )
        remaining = wider
    return Bank(_sparse(np.ones(shape), xp), lowpass, tuple(scales))


@lru_cache(maxsize=12)
def gaussian_window(shape: tuple[int, int], sigma: float, xp: Any) -> Window:
    """Return the window that blurs by `sigma` pixels when applied twice."""
    rows, columns = (
        np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(n)) ** 2) for n in shape
    )
    return _sparse(np.outer(rows, columns), xp)


def _sparse(power: np.ndarray, xp: Any, scale: int = -1) -> Window:
    window = np.sqrt(power * (power > 1e-14) / power.size, dtype=np.float32)
    vectorised = xp is np and supports(power.shape)
    fft = VectorFft(window) if vectorised else LibraryFft(window, xp)
    return Window(fft, float(np.sqrt(power.mean() / 2)), scale)
