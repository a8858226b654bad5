"""Photon noise: measuring it in each frame, and shrinking it in the result.

Its variance is taken to be proportional to brightness. Optics pass next to
nothing of a checkerboard of pixels, so that measures it, and the frame with
the least for its brightness is the one in which detail adds least.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from ...lazy.chunks import Margins
from .pyramid import blurred, checkered, cut, eroded, expanded, reduced

#: Noise is measured on this level of the pyramid, in cells of 8 px.
NOISE_LEVEL = 3
#: Detail with up to this share of the noise's variance is removed whole. The
#: highest frequencies hold 0.64, and the least of many cells reads too low.
_REMOVED = 1.3
_TINY = f32(1e-30)


class Noise(NamedTuple):
    """What the frames so far tell of noise, each as (plane, y, x)."""

    #: The least variance for a brightness of 1, in each cell.
    gain: np.ndarray
    #: The sum of their finest bands, and how many are not missing.
    total: np.ndarray
    frames: np.ndarray | int


def variance_in(finest: np.ndarray) -> np.ndarray:
    """Return the variance of white noise in each cell of the finest band."""
    squares = checkered(finest)
    return reduced(np.square(squares, out=squares), NOISE_LEVEL)


def noise_of(
    finest: np.ndarray,
    variance: np.ndarray,
    brightness: np.ndarray,
    covers: list[np.ndarray] | None,
    margins: Margins,
) -> Noise:
    """Return that of one frame, without the `margins`."""
    # Values below 0 are no counts of light, and are left unshrunk.
    gain = variance * (brightness > 0) / np.maximum(brightness, _TINY)
    if covers:
        gain[covers[NOISE_LEVEL] == 0] = np.nan
    frames = cut(covers[0], margins) if covers else 1
    return Noise(cut(gain, margins, NOISE_LEVEL), cut(finest, margins), frames)


def pooled_noise(first: Noise, second: Noise) -> Noise:
    """Return that of both, and overwrite the first."""
    return Noise(
        np.fmin(first.gain, second.gain),
        np.add(first.total, second.total, out=first.total),
        first.frames + second.frames,
    )


def noise_in(
    finest: np.ndarray, brightness: np.ndarray, noise: Noise
) -> np.ndarray:
    """Return the part of the result's finest band that is only noise.

    It is a Wiener filter on the highest frequencies. It shrinks them towards
    the frames' mean instead of 0, so texture that all frames share is kept.
    """
    highest = finest - noise.total / np.maximum(noise.frames, f32(1))
    highest -= blurred(highest)
    energy = blurred(blurred(np.square(highest)))
    energy += _TINY
    # Where two depths meet, every frame has some detail in a cell.
    gain = _REMOVED * np.nan_to_num(eroded(noise.gain))
    variance = expanded(gain, finest.shape)
    variance *= blurred(brightness)
    highest *= np.clip(variance, 0, energy, out=variance) / energy
    return highest
