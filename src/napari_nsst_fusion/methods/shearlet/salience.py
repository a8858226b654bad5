"""The maps that steer the guided rule, made from a few scales' bands.

Constants were tuned as those of `guided` were.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from ...device.arrays import library
from ...device.kernels import (
    Kernel,
    Routine,
    divide,
    each,
    larger,
    rising,
    smaller,
    unmasked,
)
from ...image import Array
from ...transform.bands import blurred
from ...transform.buffers import work_array
from ...transform.energy import add_products
from ..base import Source
from .rules import TIE_MARGIN

#: Energy too faint to see, which keeps flat regions from dividing by 0.
_FLOOR = f32(2e-5)
SURROUND_SIGMA, COMMON_SIGMA = 7.0, 1.5
#: Much of a spot lies in the low band. Detail whose energy is this many times
#: its surroundings' is amplified, up to the height that the sources give it.
_LONE, _LONE_GAIN = (f32(3), f32(6)), f32(3)
_ZERO, _ONE = f32(0), f32(1)


class Salience(NamedTuple):
    """Flat maps of a stack of planes."""

    #: How far each source but the first is favoured over the earlier ones;
    #: None once all bands are chosen.
    advantages: Array
    #: What the chosen detail is multiplied by.
    gain: Array
    #: The share of the energy that anatomical sources have in common.
    common: Array


def anatomy_pairs(sources: Sequence[Source]) -> np.ndarray:
    anatomy = [i for i, source in enumerate(sources) if not source.functional]
    return np.array([*itertools.combinations(anatomy, 2)], int).reshape(-1, 2)


def guide_sums(guide_bands: Iterable[Array], pairs: np.ndarray) -> Array:
    """Return (map, plane, y, x): each source's energy, each pair's product."""
    sums = None
    for bands in guide_bands:
        if sums is None:
            shape = len(bands) + len(pairs), *bands.shape[1:]
            sums = work_array(shape, f32, library(bands), zeroed=True)
        flat = (maps.reshape(len(maps), -1) for maps in (sums, bands))
        add_guide(*flat, pairs)
    return sums


@Routine
def add_guide(sums: Array, bands: Array, pairs: np.ndarray) -> None:
    for i in range(len(bands)):
        add_products(sums[i], bands[i], bands[i])
    for n in range(len(pairs)):
        first, second = bands[pairs[n, 0]], bands[pairs[n, 1]]
        add_products(sums[len(bands) + n], first, second)


def salience_of(sums: Array, pairs: np.ndarray) -> Salience:
    """Use up the `guide_sums`."""
    count, flat = len(sums) - len(pairs), sums.reshape(len(sums), -1)
    energies, products = flat[:count], flat[count:]
    common, spare, gain = work_array((3, flat.shape[1]), f32, library(sums))
    find_common(common, spare, energies, products, pairs)
    if len(pairs):
        common = blurred(common.reshape(sums.shape[1:]), COMMON_SIGMA).ravel()
    surrounds = blurred(sums[:count], SURROUND_SIGMA)
    rank_all(energies, surrounds.reshape(count, -1), spare, gain)
    return Salience(energies[1:], gain, common)


@Routine
def find_common(
    share: Array,
    total: Array,
    energies: Array,
    products: Array,
    pairs: np.ndarray,
) -> None:
    """Count structure of either sign."""
    share[:] = 0
    if not len(pairs):
        return
    total[:] = 0
    for i in range(len(energies)):
        for n in range(len(pairs)):
            if pairs[n, 0] == i or pairs[n, 1] == i:
                _add(total, products[n], _ZERO)
        _move_magnitude(share, total)
    for i in range(len(energies)):
        _add(total, energies[i], _FLOOR)
    divide(share, total)


@Kernel
def _add(total: Array, values: Array, constant: Any) -> None:
    for i in each(total.size):
        total[i] += values[i] + constant


@Kernel
def _move_magnitude(total: Array, values: Array) -> None:
    for i in each(total.size):
        total[i] += abs(values[i])
        values[i] = _ZERO


@Routine
def rank_all(
    energies: Array, surrounds: Array, leading: Array, gain: Array
) -> None:
    leading[:] = gain[:] = 0
    for i in range(len(energies)):
        _rank(energies[i], surrounds[i], leading, gain)


@Kernel
def _rank(local: Array, surround: Array, leading: Array, gain: Array) -> None:
    """Replace a source's energy by its advantage over the `leading` salience.

    `gain` becomes that of the source with the advantage.
    """
    for i in each(local.size):
        own_energy = local[i] + _FLOOR
        standing_out = own_energy / (larger(surround[i], _ZERO) + _FLOOR)
        salience = own_energy * standing_out
        ratio = salience / (TIE_MARGIN * leading[i] + f32(1e-12))
        squared = smaller(ratio * ratio, f32(1e6))
        local[i] = advantage = squared * squared
        own = _ONE + (_LONE_GAIN - _ONE) * rising(standing_out, *_LONE)
        gain[i] += (own - gain[i]) * advantage / (_ONE + advantage)
        leading[i] = unmasked(larger(leading[i], salience))
