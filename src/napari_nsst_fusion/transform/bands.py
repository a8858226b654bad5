"""From spectra to one band and back, on periodic planes.

Bands are complex64, or float32 for their real part alone. Spectra are laid out
as their FFT likes. Callers go band by band through one buffer, so all
coefficients are never held at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..compiled.buffers import work_array
from ..device.arrays import library
from ..image import Array
from .bank import Window, gaussian_window


def complex_buffer(
    shape: tuple[int, ...], xp: Any, *, zeroed: bool = False
) -> Array:
    return work_array(shape, np.complex64, xp, zeroed=zeroed)


def spectra_of(planes: Array, window: Window) -> Array:
    """Return the spectra of planes under `window`; other bins are unset."""
    spectra = complex_buffer(planes.shape, library(planes))
    window.fft.synthesise(planes, spectra, adding=False)
    return spectra


def planes_of(spectra: Array, window: Window) -> Array:
    """Return the real part of the band of `spectra` under `window`."""
    planes = work_array(spectra.shape, np.float32, library(spectra))
    analyse(spectra, window, planes)
    return planes


def band_of(spectra: Array, window: Window) -> Array:
    """Return the complex band of `spectra` under `window`."""
    band = complex_buffer(spectra.shape, library(spectra))
    analyse(spectra, window, band)
    return band


def analyse(spectra: Array, window: Window, band: Array) -> None:
    """Fill `band` with the coefficients of `spectra` under `window`."""
    window.fft.analyse(spectra, band)


def synthesise(band: Array, window: Window, spectra: Array) -> None:
    """Add the contribution of `band` to `spectra`."""
    window.fft.synthesise(band, spectra, adding=True)


def blurred(planes: Array, sigma: float) -> Array:
    """Return real planes under a periodic Gaussian blur."""
    window = gaussian_window(planes.shape[-2:], sigma, library(planes))
    return planes_of(spectra_of(planes, window), window)
