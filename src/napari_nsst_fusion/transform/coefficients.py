"""The whole transform of one plane, for users to look at and change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..device.arrays import library, on_gpu
from ..errors import FusionError
from ..image import Array
from ..options import OPTIONS
from .bands import analyse, complex_buffer, planes_of, spectra_of, synthesise
from .bank import Window, window_of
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
    height, width = plane.shape
    doubled = xp.pad(plane, [(0, height), (0, width)], 'symmetric')
    whole, low, pairs = _mirror_bank(plane.shape, counts, xp)
    buffer = complex_buffer(doubled.shape, xp)
    spectrum = spectra_of(doubled, whole)
    left, right = _upper_quadrants(buffer)
    analyse(spectrum, low, buffer)
    lowpass = left.real.copy()
    bands = [
        xp.empty((count, height, width), np.complex64) for count in counts
    ]
    for window, direction, mirrored in pairs:
        analyse(spectrum, window, buffer)
        scale = bands[-1 - window.scale]
        scale[direction] = left
        if mirrored:
            scale[mirrored] = right
    return Coefficients(lowpass, bands)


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
    height, width = lowpass.shape
    doubled = (2 * height, 2 * width)
    whole, low, pairs = _mirror_bank(lowpass.shape, counts, xp)
    spectrum, buffer = (
        complex_buffer(doubled, xp, zeroed=True) for _ in range(2)
    )
    left, right = _upper_quadrants(buffer)
    left[...] = lowpass
    synthesise(buffer, low, spectrum)
    # Those without a mirror image first, while the right is still 0.
    for window, direction, mirrored in sorted(pairs, key=lambda p: p[2]):
        scale = bands[-1 - window.scale]
        left[...] = scale[direction]
        if mirrored:
            right[...] = scale[mirrored]
        synthesise(buffer, window, spectrum)
    # The adjoint of mirroring, which for a Parseval frame is the inverse.
    planes = planes_of(spectrum, whole)
    return sum([*_upper_quadrants(planes), *_upper_quadrants(planes[::-1])])


def _upper_quadrants(doubled: Array) -> tuple[Array, Array]:
    """Return views of the plane and of its mirror image, turned back."""
    height, width = (length // 2 for length in doubled.shape)
    return doubled[:height, :width], doubled[:height, : width - 1 : -1]


@lru_cache(maxsize=8)
def _mirror_bank(
    shape: tuple[int, int], counts: tuple[int, ...], xp: Any
) -> tuple[Window, Window, list[tuple[Window, int, int]]]:
    """Return the whole, the low and the directional windows of doubled planes.

    One direction's band of the mirror image is another's of the plane, so a
    window comes with both numbers. The second is 0 if there is no other.
    """
    height, width = shape
    doubled, pairs = (2 * height, 2 * width), []
    numbers = ((n, count) for count in counts for n in range(count))
    for (scale, power), (direction, count) in zip(
        band_powers(doubled, counts), numbers, strict=True
    ):
        if direction <= count // 2:
            mirrored = count - direction if direction % (count // 2) else 0
            corner = (height, 2 * width) if mirrored else shape
            pairs.append(
                (window_of(power, xp, scale, corner), direction, mirrored)
            )
    low = window_of(lowpass_power(doubled, len(counts)), xp, corner=shape)
    return window_of(np.ones(doubled), xp), low, pairs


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
