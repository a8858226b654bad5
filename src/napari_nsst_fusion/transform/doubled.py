"""Bands of a mirrored plane, from FFTs of the plane and its three images."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..image import Array
from .bands import analyse, complex_buffer, planes_of, spectra_of, synthesise
from .bank import Window, window_of


class Doubled:
    """Transforms planes of any size, in arrays of the library `xp`.

    A paired window's `bands` are two: its own, and that of the mirror image.
    """

    def __init__(self, shape: tuple[int, int], xp: Any) -> None:
        self._shape, self._xp = (2 * shape[0], 2 * shape[1]), xp
        self._whole = window_of(np.ones(self._shape), xp)

    def window(self, power: np.ndarray, *, paired: bool) -> Window:
        return window_of(power, self._xp)

    def zeros(self) -> Array:
        return complex_buffer(self._shape, self._xp, zeroed=True)

    def spectrum_of(self, plane: Array) -> Array:
        doubled = self._xp.pad(
            plane, [(0, n) for n in plane.shape], 'symmetric'
        )
        return spectra_of(doubled, self._whole)

    def plane_of(self, spectrum: Array) -> Array:
        """Add up the four images, which is the adjoint of mirroring."""
        planes = planes_of(spectrum, self._whole)
        return sum(
            [*_upper_quadrants(planes), *_upper_quadrants(planes[::-1])]
        )

    def analyse(self, spectrum: Array, window: Window, bands: Any) -> None:
        analyse(
            spectrum, window, doubled := complex_buffer(self._shape, self._xp)
        )
        for band, quadrant in zip(
            bands, _upper_quadrants(doubled), strict=False
        ):
            band[...] = quadrant

    def synthesise(self, bands: Any, window: Window, spectrum: Array) -> None:
        doubled = self.zeros()
        for band, quadrant in zip(
            bands, _upper_quadrants(doubled), strict=False
        ):
            quadrant[...] = band
        synthesise(doubled, window, spectrum)


def _upper_quadrants(doubled: Array) -> tuple[Array, Array]:
    """Return views of the plane and of its mirror image, turned back."""
    height, width = (length // 2 for length in doubled.shape)
    return doubled[:height, :width], doubled[:height, : width - 1 : -1]
