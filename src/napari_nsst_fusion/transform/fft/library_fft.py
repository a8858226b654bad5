"""Windowed 2-D FFTs of any size, by scipy.fft or its CuPy counterpart."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device import Array, scipy_module


class LibraryFft:
    """FFTs under one window, on arrays of the library `xp`."""

    def __init__(self, window: np.ndarray, xp: Any) -> None:
        self._window = xp.asarray(window)
        self._fft = scipy_module('fft', self._window)

    def analyse(self, spectra: Array, band: Array) -> None:
        windowed = spectra * self._window
        found = self._fft.ifft2(windowed, norm='forward', overwrite_x=True)
        band[...] = found if band.dtype.kind == 'c' else found.real

    def synthesise(self, band: Array, spectra: Array, adding: bool) -> None:
        found = self._fft.fft2(band) * self._window
        spectra[...] = spectra + found if adding else found
