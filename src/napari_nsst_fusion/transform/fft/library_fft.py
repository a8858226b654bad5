"""Windowed 2-D FFTs of any size, by scipy.fft or its CuPy counterpart."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device.arrays import Array, fft_module, library


class LibraryFft:
    """FFTs under one window, on arrays of the library `xp`."""

    def __init__(self, window: np.ndarray, xp: Any) -> None:
        bins = np.flatnonzero(window)
        self._bins, self._values = map(xp.asarray, (bins, window.take(bins)))

    def analyse(self, spectra: Array, band: Array) -> None:
        windowed = library(spectra).zeros_like(spectra)
        bins = _flat(spectra).take(self._bins, -1)
        _flat(windowed)[..., self._bins] = bins * self._values
        found = fft_module(band).ifft2(
            windowed, norm='forward', overwrite_x=True
        )
        band[...] = found if band.dtype.kind == 'c' else found.real

    def synthesise(self, band: Array, spectra: Array, adding: bool) -> None:
        bins = _flat(fft_module(band).fft2(band)).take(self._bins, -1)
        bins *= self._values
        if adding:
            bins += _flat(spectra).take(self._bins, -1)
        _flat(spectra)[..., self._bins] = bins


def _flat(planes: Array) -> Array:
    return planes.reshape(*planes.shape[:-2], -1)
