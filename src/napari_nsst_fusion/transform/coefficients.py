"""The whole transform of one plane, for users to look at and change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..compiled.simd import VECTOR_LENGTH
from ..device.arrays import library, on_gpu
from ..errors import FusionError
from ..image import Array
from ..options import OPTIONS
from .bands import complex_buffer
from .bank import counted_rows
from .cosines import Cosines
from .doubled import Doubled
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
    mirror, low, windows = _mirror_bank(plane.shape, counts, xp)
    spectrum = mirror.spectrum_of(plane)
    lowpass = complex_buffer(plane.shape, xp)
    mirror.analyse(spectrum, low, [lowpass])
    bands = [xp.empty((count, *plane.shape), np.complex64) for count in counts]
    for window, scale, directions in windows:
        mirror.analyse(spectrum, window, [bands[scale][n] for n in directions])
    return Coefficients(lowpass.real.copy(), bands)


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
    mirror, low, windows = _mirror_bank(
        lowpass.shape, counts, library(lowpass)
    )
    mirror.synthesise([lowpass.real], low, spectrum := mirror.zeros())
    for window, scale, directions in windows:
        mirror.synthesise(
            [bands[scale][n] for n in directions], window, spectrum
        )
    return mirror.plane_of(spectrum)


@lru_cache(maxsize=8)
def _mirror_bank(
    shape: tuple[int, int], counts: tuple[int, ...], xp: Any
) -> tuple[Any, Any, list[tuple[Any, int, list[int]]]]:
    """Return a way to transform, its low window, and its directional ones.

    One direction's band of the mirror image is another's of the plane, so
    most windows come with their scale and two directions.
    """
    doubled, windows = (2 * shape[0], 2 * shape[1]), []
    by_cosines = xp is np and min(shape) >= VECTOR_LENGTH
    mirror = Cosines(shape) if by_cosines else Doubled(shape, xp)
    numbers = (
        (scale, n) for scale, count in enumerate(counts) for n in range(count)
    )
    for (_, power), (scale, n) in zip(
        band_powers(doubled, counts), numbers, strict=True
    ):
        if n <= (opposite := counts[scale] - n):
            paired = 0 < n < opposite
            window = mirror.window(power, paired=paired)
            windows.append((window, scale, [n, opposite] if paired else [n]))
    low = lowpass_power(doubled, len(counts)) * counted_rows(doubled) ** 2
    return mirror, mirror.window(low, paired=False), windows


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
