"""Measuring how much detail one source shows at each pixel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, Routine, each
from ...image import Array
from .filters import (
    FINEST,
    NEAR,
    SECOND_FINEST,
    WIDE,
    blur,
    find_peaks,
    lines_for,
    new_like,
)
from .spikes import lower_spikes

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


def sharpness_of(brightness: Array, weight: float) -> Array:
    """Return the maps of float32 planes as one array, in the order above.

    `weight` multiplies their detail.
    """
    maps = new_like(brightness, len(Sharpness._fields))
    library(maps).multiply(brightness, _HEADROOM, out=maps[0])
    spares, lines = new_like(brightness, 2), lines_for(brightness)
    _measure(maps, np.float32(weight), spares, lines)
    return maps


@Routine
def _measure(maps: Array, weight: Any, spares: Array, lines: Array) -> None:
    grey, fine, coarse = maps[0], maps[1], maps[2]
    fine_around, coarse_around, peak = maps[3], maps[4], maps[5]
    smooth, spare = spares[0], spares[1]
    lower_spikes(grey, spare)
    blur(smooth, grey, FINEST, spare, lines)
    _fill_distance(spare.ravel(), grey.ravel(), smooth.ravel(), weight)
    blur(fine, spare, FINEST, spare, lines)
    blur(fine_around, fine, NEAR, spare, lines)
    _lend(fine.ravel(), fine_around.ravel())
    find_peaks(peak, smooth, weight)
    blur(coarse, smooth, SECOND_FINEST, spare, lines)
    _fill_distance(spare.ravel(), smooth.ravel(), coarse.ravel(), weight)
    blur(coarse, spare, SECOND_FINEST, spare, lines)
    blur(coarse_around, coarse, WIDE, spare, lines)


@Kernel
def _fill_distance(
    out: Array, first: Array, second: Array, weight: Any
) -> None:
    for i in each(out.size):
        out[i] = weight * abs(first[i] - second[i])


@Kernel
def _lend(fine: Array, around: Array) -> None:
    for i in each(fine.size):
        fine[i] += _BORROWED * around[i]
