"""From spectra to one band and back, on periodic planes.

Bands are complex64, or float32 for their real part alone. Spectra are laid out
as their FFT likes. Callers go band by band, so all coefficients are never
held at once.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ..compiled.simd import aligned_array
from ..device import Array, library, on_gpu
from .bank import Window, gaussian_window


def zero_spectra(planes: Array) -> Array:
    """Return spectra to add to, with the shape and the device of `planes`."""
    return _array_like(planes, np.complex64, zeroed=True)


def spectra_of(planes: Array, window: Window) -> Array:
    """Return the spectra of planes under `window`; other bins are unset."""
    spectra = _array_like(planes, np.complex64)
    window.fft.synthesise(planes, spectra, adding=False)
    return spectra


def planes_of(spectra: Array, window: Window) -> Array:
    """Return the real part of the band of `spectra` under `window`."""
    planes = _array_like(spectra, np.float32)
    window.fft.analyse(spectra, planes)
    return planes


def band_of(spectra: Array, window: Window) -> Array:
    """Return the complex band of `spectra` under `window`."""
    band = _array_like(spectra, np.complex64)
    window.fft.analyse(spectra, band)
    return band


def synthesise(band: Array, window: Window, spectra: Array) -> None:
    """Add the contribution of `band` to `spectra`."""
    window.fft.synthesise(band, spectra, adding=True)


def blurred(planes: np.ndarray, sigma: float) -> np.ndarray:
    """Return real planes under a periodic Gaussian blur."""
    window = gaussian_window(planes.shape[-2:], sigma)
    return planes_of(spectra_of(planes, window), window)


def _array_like(array: Array, dtype: DTypeLike, zeroed: bool = False) -> Array:
    if on_gpu(array):
        return library(array).zeros(array.shape, dtype)
    return aligned_array(array.shape, dtype, zeroed=zeroed)
