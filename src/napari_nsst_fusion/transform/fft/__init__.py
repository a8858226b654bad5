"""FFTs under a window, in the quickest way that suits a size and a device."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from ...compiled.simd import VECTOR_LENGTH
from ...device.arrays import Array
from .library_fft import LibraryFft
from .panels import supports
from .vector_fft import VectorFft


class Fft(Protocol):
    """Each kind lays out its spectra as it likes, and does not normalise."""

    def analyse(self, spectra: Array, band: Array) -> None: ...

    def synthesise(
        self, band: Array, spectra: Array, adding: bool
    ) -> None: ...


def fft_under(window: np.ndarray, xp: Any) -> Fft:
    if xp is np and supports(window.shape) and window.shape[1] > VECTOR_LENGTH:
        return VectorFft(window)
    return LibraryFft(window, xp)
