"""The rule of `multimodal`: shearlet detail on a base that has no halos.

The low-band rule is applied to the pixels, which gives each tissue one grey.
The chosen detail changes that base as far as `relief` allows.

Constants were tuned on every other one of the 40 atlas pairs, on made-up
discs, and by eye on T1, T2 and FLAIR scans.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from numpy import float32 as f32

from ...device.arrays import library
from ...device.kernels import Kernel, each, inlined, larger, smaller
from ...image import Array
from ...transform.bands import blurred
from ...transform.buffers import work_array
from ...transform.energy import add_products, dot, energy
from ..base import Source
from .relief import with_bounded_detail
from .rules import TIE_MARGIN, DetailRule

#: Energy too faint to see, which keeps flat regions from dividing by 0.
_FLOOR = f32(2e-5)
_SURROUND_SIGMA = 7.0
#: From this scale on, so much of the weaker source's own detail is added.
_FIRST_COARSE_SCALE, _ADDED = 2, f32(0.5)
#: Much of a spot lies in the low band. Detail whose energy is this many times
#: its surroundings' is amplified, up to the height that the sources give it.
_LONE, _LONE_GAIN = (f32(3), f32(6)), f32(3)
#: As the share of the energy that sources have in common rises from the first
#: to the second, the base takes over.
_SHARED, _SHARED_SIGMA = (0.25, 0.65), 1.5
_ZERO, _ONE = f32(0), f32(1)


class GuidedEnergyMax(DetailRule):
    """Energy-max, steered so that edges stay whole and findings stay visible.

    One map per source weighs all its bands, so an edge is not pieced together
    from several sources. The map favours detail that stands out from its own
    surroundings. A structure that several sources show is left to the base, as
    the choice would flip its sign from place to place if they are opposed.
    """

    halo = 32
    border = 16
    guide_scales = (1, 2)
    has_base = True

    def __init__(
        self, guide_bands: Iterable[Array], sources: Sequence[Source]
    ) -> None:
        super().__init__(guide_bands, sources)
        anatomy = [i for i, s in enumerate(sources) if not s.functional]
        pairs = [*itertools.combinations(anatomy, 2)]
        energies, products = _sums(guide_bands, pairs)
        xp = library(energies)
        self._shared = _shared(
            energies, dict(zip(pairs, products, strict=True))
        )
        leading, self._gain = work_array((2, energies[0].size), f32, xp, 0)
        # Each source's energy gives way to its advantage over earlier ones.
        self._advantages = energies.reshape(len(sources), -1)
        for local, flat in zip(energies, self._advantages, strict=True):
            surround = blurred(local, _SURROUND_SIGMA).ravel()
            _rank(flat, surround, leading, self._gain)

    def choose(self, bands: Array, scale: int) -> None:
        best, *others = bands.reshape(len(bands), -1)
        keep = _keep_both if scale >= _FIRST_COARSE_SCALE else _keep_winner
        for other, advantage in zip(others, self._advantages[1:], strict=True):
            keep(best, other, advantage)

    def on_base(
        self,
        detail: Array,
        base: Array,
        low_band: Array,
        planes: Array,
        weights: Array,
    ) -> Array:
        change = detail.reshape(-1)
        _amplify(change, low_band.ravel(), base.ravel(), self._gain)
        return with_bounded_detail(
            base, low_band, change, self._shared, planes, weights, self.sources
        )


def _sums(
    guide_bands: Iterable[Array], pairs: Sequence[tuple[int, int]]
) -> tuple[Array, Array]:
    """Return each source's energy, and the products of `pairs` of them."""
    for number, bands in enumerate(guide_bands):
        if number == 0:
            xp, shape = library(bands), bands.shape
            energies = work_array(shape, f32, xp, _FLOOR)
            products = work_array((len(pairs), *shape[1:]), f32, xp, 0)
        add_products(energies, bands, bands)
        for total, (i, j) in zip(products, pairs, strict=True):
            add_products(total, bands[i], bands[j])
    return energies, products


def _shared(energies: Array, products: dict[tuple[int, int], Array]) -> Array:
    """Return 1 where anatomical sources show one structure, of either sign."""
    xp = library(energies)
    share = work_array(energies.shape[1:], f32, xp, 0)
    if not products:
        return share
    for i in sorted({*itertools.chain(*products)}):
        share += abs(
            reduce(xp.add, (p for pair, p in products.items() if i in pair))
        )
    share /= reduce(xp.add, energies)
    low, high = _SHARED
    shared = blurred(share, _SHARED_SIGMA)
    shared -= low
    shared /= high - low
    return xp.clip(shared, 0, 1, out=shared)


@Kernel
def _rank(local: Array, surround: Array, leading: Array, gain: Array) -> None:
    """Replace a source's energy by its advantage over the `leading` salience.

    `gain` becomes that of the source with the advantage.
    """
    for i in each(local.size):
        standing_out = local[i] / larger(surround[i], _FLOOR)
        salience = local[i] * standing_out
        ratio = salience / (TIE_MARGIN * leading[i] + f32(1e-12))
        squared = smaller(ratio * ratio, f32(1e6))
        local[i] = advantage = squared * squared
        lone = (standing_out - _LONE[0]) / (_LONE[1] - _LONE[0])
        own = _ONE + (_LONE_GAIN - _ONE) * smaller(larger(lone, _ZERO), _ONE)
        gain[i] += (own - gain[i]) * advantage / (_ONE + advantage)
        leading[i] = larger(leading[i], salience)


@Kernel
def _amplify(detail: Array, low_band: Array, base: Array, gain: Array) -> None:
    """Replace the chosen detail by how much it would change the base."""
    for i in each(detail.size):
        detail[i] = (low_band[i] + detail[i] - base[i]) * gain[i]


@inlined
def _wins(new: Any, old: Any, advantage: Any) -> bool:
    return advantage * energy(new) > energy(old)


@Kernel
def _keep_winner(best: Array, other: Array, advantage: Array) -> None:
    for i in each(best.size):
        old, new = best[i], other[i]
        best[i] = new if _wins(new, old, advantage[i]) else old


@Kernel
def _keep_both(best: Array, other: Array, advantage: Array) -> None:
    for i in each(best.size):
        old, new = best[i], other[i]
        wins = _wins(new, old, advantage[i])
        # 1 where the two are equal or opposite; 0 where they are unrelated.
        overlap = abs(dot(old, new)) * f32(2)
        overlap /= energy(old) + energy(new) + f32(1e-20)
        weaker = _ADDED * (_ONE - overlap)
        of_old, of_new = (weaker if wins else _ONE), (_ONE if wins else weaker)
        best[i] = complex(
            of_old * old.real + of_new * new.real,
            of_old * old.imag + of_new * new.imag,
        )
