"""The rule of `multimodal`: shearlet detail on a base that has no halos.

The low-band rule is applied to the pixels, which gives each tissue one grey.
The chosen detail changes that base as far as `relief` allows.

Constants were tuned on every other one of the 40 atlas pairs, on made-up
discs, and by eye on T1, T2 and FLAIR scans.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from numpy import float32 as f32

from ...device.kernels import (
    Kernel,
    Routine,
    each,
    inlined,
    unmasked,
)
from ...image import Array
from ...transform.energy import dot, energy, number_at, set_number
from ..base import Source
from .relief import with_bounded_detail
from .rules import DetailRule
from .salience import Salience, anatomy_pairs, guide_sums, salience_of

#: From this scale on, so much of the weaker source's own detail is added.
_FIRST_COARSE_SCALE, _ADDED = 2, f32(0.5)
_ONE = f32(1)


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
        self,
        guide_bands: Iterable[Array],
        sources: Sequence[Source],
        salience: Salience | None = None,
    ) -> None:
        """Take the guide bands, or else the salience found from them."""
        super().__init__(guide_bands, sources)
        if salience is None:
            pairs = anatomy_pairs(sources)
            salience = salience_of(guide_sums(guide_bands, pairs), pairs)
        self._salience = salience

    def choose(self, bands: Array, scale: int) -> None:
        flat = bands.reshape(len(bands), -1)
        keep_favoured(flat, self._salience.advantages, scale)

    def on_base(
        self,
        detail: Array,
        base: Array,
        low_band: Array,
        planes: Array,
        weights: Array,
    ) -> Array:
        return with_bounded_detail(
            base,
            low_band,
            detail,
            self._salience,
            planes,
            weights,
            self.sources,
        )


@Routine
def keep_favoured(bands: Array, advantages: Array, scale: int) -> None:
    """Leave the fused band in the first of the sources' bands."""
    for i in range(1, len(bands)):
        if scale >= _FIRST_COARSE_SCALE:
            _keep_both(bands[0], bands[i], advantages[i - 1])
        else:
            _keep_winner(bands[0], bands[i], advantages[i - 1])


@inlined
def _wins(new: Any, old: Any, advantage: Any) -> bool:
    return advantage * energy(new) > energy(old)


@Kernel
def _keep_winner(best: Array, other: Array, advantage: Array) -> None:
    for i in each(advantage.size):
        old, new = number_at(best, i), number_at(other, i)
        won = new if _wins(new, old, advantage[i]) else old
        set_number(best, i, unmasked(won.real), unmasked(won.imag))


@Kernel
def _keep_both(best: Array, other: Array, advantage: Array) -> None:
    for i in each(advantage.size):
        old, new = number_at(best, i), number_at(other, i)
        wins = _wins(new, old, advantage[i])
        # 1 where the two are equal or opposite; 0 where they are unrelated.
        overlap = abs(dot(old, new)) * f32(2)
        overlap /= energy(old) + energy(new) + f32(1e-20)
        weaker = _ADDED * (_ONE - overlap)
        of_old, of_new = (weaker if wins else _ONE), (_ONE if wins else weaker)
        set_number(
            best,
            i,
            of_old * old.real + of_new * new.real,
            of_old * old.imag + of_new * new.imag,
        )
