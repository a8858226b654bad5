"""Measuring how much detail one source shows at each pixel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, each
from ...image import Array
from .filters import blurred, new_like, peak_heights
from .spikes import lower_spikes

#: Steps of `blurred` that give a sigma of about 6.5 px, and of 13 px.
NEAR, WIDE = (2, 4, 8), (4, 8, 16)
#: A pixel borrows this share of the fine detail around it. Otherwise the flat
#: ground beside a sharp line would lose to any blur of that line.
_BORROWED = np.float32(0.12)
#: Keeps sums of the largest values finite.
_HEADROOM = np.float32(2**-6)


class Sharpness(NamedTuple):
    """Maps of shape (plane, y, x), NaN where the source is missing.

    Detail is a mean absolute value, whose square could overflow.
    """

    grey: Array
    #: Detail with periods of up to about 4 px, and of about 4 to 12 px.
    fine: Array
    coarse: Array
    #: `fine` over a sigma of 6.5 px: the noise or texture around a pixel.
    fine_around: Array
    #: `coarse` over a sigma of 13 px.
    coarse_around: Array
    #: The height of a bright spot; 0 or less on anything else.
    peak: Array


def sharpness_of(brightness: Array, weight: float) -> Sharpness:
    """Measure float32 planes; `weight` multiplies their detail."""
    grey = library(brightness).multiply(
        brightness, _HEADROOM, out=new_like(brightness)
    )
    lower_spikes(grey)
    smooth = blurred(grey, 1)
    fine = blurred(_distance(grey, smooth, weight), 1)
    coarse = blurred(_distance(smooth, blurred(smooth, 2), weight), 2)
    peak = peak_heights(smooth)
    if weight != 1:
        peak *= weight
    around = blurred(fine, *NEAR)
    _lend(fine.ravel(), around.ravel())
    return Sharpness(grey, fine, coarse, around, blurred(coarse, *WIDE), peak)


def _distance(first: Array, second: Array, weight: float) -> Array:
    out = new_like(first)
    _fill_distance(
        first.ravel(), second.ravel(), np.float32(weight), out.ravel()
    )
    return out


@Kernel
def _fill_distance(
    first: Array, second: Array, weight: float, out: Array
) -> None:
    for i in each(out.size):
        out[i] = weight * abs(first[i] - second[i])


@Kernel
def _lend(fine: Array, around: Array) -> None:
    for i in each(fine.size):
        fine[i] += _BORROWED * around[i]
