"""FFTs under a window, in the quickest way that suits a size and a device."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...compiled.simd import VECTOR_LENGTH
from .library_fft import LibraryFft
from .panels import supports
from .vector_fft import VectorFft

#: Each kind lays out its spectra as it likes, and does not normalise.
Fft = VectorFft | LibraryFft


def fft_under(window: np.ndarray, xp: Any) -> Fft:
    if xp is np and supports(window.shape) and window.shape[1] > VECTOR_LENGTH:
        return VectorFft(window)
    return LibraryFft(window, xp)
