"""The whole transform of one plane, for users to look at and change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..device import Array, library, on_gpu
from ..errors import FusionError
from ..options import OPTIONS
from .bands import band_of, planes_of, spectra_of, synthesise, zero_spectra
from .bank import Window, counted_rows, window_of
from .windows import band_powers, lowpass_power


@dataclass(frozen=True)
class Coefficients:
    """A plane's NSST.

    Attributes
    ----------
    lowpass : (y, x) float32 array
    bands : list of (direction, y, x) complex64 arrays
        One per scale, from coarse to fine. Of D directions, number k answers
        to waves that travel k / D of a half turn from the x axis towards the
        y axis. The real part is the usual NSST band, and the imaginary part
        its quadrature partner.
    """

    lowpass: Array
    bands: list[Array]


def nsst(image: Array, *, directions: Sequence[int] = (6, 10)) -> Coefficients:
    """Take the nonsubsampled shearlet transform of a plane.

    The plane is mirrored at its borders. The coefficients hold exactly its
    energy, and `insst` restores it.

    Parameters
    ----------
    image : (y, x) array
        Real and finite, of any size.
    directions : sequence of int
        An even number of directions for each scale, from coarse to fine.

    References
    ----------
    Easley, Labate and Lim (2008), "Sparse directional image representations
    using the discrete shearlet transform", :doi:`10.1016/j.acha.2007.09.003`.

    Examples
    --------
    >>> [scale.shape for scale in nsst(np.eye(32), directions=(2, 4)).bands]
    [(2, 32, 32), (4, 32, 32)]
    """
    counts = OPTIONS['directions'].checked('directions', directions)
    plane = _checked_plane(image)
    xp = library(plane)
    whole, low, windows = _mirror_bank(plane.shape, counts, xp)
    doubled = xp.pad(plane, [(0, n) for n in plane.shape], 'symmetric')
    spectrum = spectra_of(doubled, whole)
    bands = [xp.empty((count, *plane.shape), np.complex64) for count in counts]
    for window, scale, numbers in windows:
        quadrants = _quadrants(band_of(spectrum, window))
        for number, quadrant in zip(numbers, quadrants, strict=False):
            bands[scale][number] = quadrant
    return Coefficients(_quadrants(planes_of(spectrum, low))[0].copy(), bands)


def insst(coefficients: Coefficients) -> Array:
    """Return the float32 plane that `coefficients` describe.

    Examples
    --------
    >>> np.allclose(insst(nsst(np.eye(32))), np.eye(32), atol=1e-5)
    True
    """
    lowpass, bands = coefficients.lowpass, coefficients.bands
    counts = OPTIONS['directions'].checked('directions', map(len, bands))
    if any(scale.shape[1:] != lowpass.shape for scale in bands):
        raise FusionError(
            f'Every band must have the shape of the low band, {lowpass.shape}.'
        )
    xp = library(lowpass)
    whole, low, windows = _mirror_bank(lowpass.shape, counts, xp)
    doubled = xp.pad(lowpass.real, [(0, n) for n in lowpass.shape])
    spectrum = zero_spectra(doubled)
    synthesise(doubled.astype(np.float32), low, spectrum)
    for window, scale, numbers in windows:
        band = zero_spectra(doubled)
        for number, quadrant in zip(numbers, _quadrants(band), strict=False):
            quadrant[...] = bands[scale][number]
        synthesise(band, window, spectrum)
    # Adding up the four images is the adjoint of mirroring.
    return sum(_quadrants(planes_of(spectrum, whole)))


def _quadrants(doubled: Array) -> list[Array]:
    """Return views of the plane and its three mirror images, turned back."""
    height, width = (length // 2 for length in doubled.shape)
    flips = doubled, doubled[:, ::-1], doubled[::-1], doubled[::-1, ::-1]
    return [flipped[:height, :width] for flipped in flips]


@lru_cache(maxsize=4)
def _mirror_bank(
    shape: tuple[int, int], counts: tuple[int, ...], xp: Any
) -> tuple[Window, Window, list[tuple[Window, int, list[int]]]]:
    """Return the whole, low and directional windows for a mirrored plane.

    One direction's band of the mirror image is another's of the plane, so
    most windows come with their scale and two directions.
    """
    doubled, windows = (2 * shape[0], 2 * shape[1]), []
    powers = band_powers(doubled, counts)
    for scale, count in enumerate(counts):
        for n, (_, power) in zip(range(count), powers, strict=False):
            if n <= count - n:
                numbers = [n, count - n] if 0 < n < count - n else [n]
                windows.append((window_of(power, xp), scale, numbers))
    low = lowpass_power(doubled, len(counts)) * counted_rows(doubled) ** 2
    return window_of(np.ones(doubled), xp), window_of(low, xp), windows


def _checked_plane(image: Array) -> Array:
    plane = image if on_gpu(image) else np.asarray(image)
    if plane.ndim != 2 or plane.size == 0 or plane.dtype.kind not in 'biuf':
        raise FusionError(
            f'nsst takes one plane of real numbers, not {plane.dtype} of '
            f'shape {plane.shape}; pass a single slice and channel.'
        )
    with np.errstate(over='ignore'):
        plane = plane.astype(np.float32, order='C')
    # Sums over the plane must fit float32 too.
    if not float(abs(plane).max()) < 1e37 / plane.size:
        raise FusionError(
            'The plane holds NaN, infinite or huge values; fill or rescale '
            'them first.'
        )
    return plane
