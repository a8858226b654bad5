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

from ...device.kernels import Kernel, each, inlined, larger, smaller
from ...image import Array
from ...transform.energy import dot, energy
from ..base import Source
from .relief import with_bounded_detail
from .rules import DetailRule
from .salience import salience_of

#: From this scale on, so much of the weaker source's own detail is added.
_FIRST_COARSE_SCALE, _ADDED = 2, f32(0.5)
#: As the share of the energy that sources have in common rises from the first
#: to the second, the base takes over.
_SHARED = f32(0.25), f32(0.65)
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
        self._salience = salience_of(guide_bands, sources)

    def choose(self, bands: Array, scale: int) -> None:
        best, *others = bands.reshape(len(bands), -1)
        keep = _keep_both if scale >= _FIRST_COARSE_SCALE else _keep_winner
        advantages = self._salience.advantages[1:]
        for other, advantage in zip(others, advantages, strict=True):
            keep(best, other, advantage)

    def on_base(
        self,
        detail: Array,
        base: Array,
        low_band: Array,
        planes: Array,
        weights: Array,
    ) -> Array:
        change, (_, gain, shared) = detail.reshape(-1), self._salience
        _amplify(change, low_band.ravel(), base.ravel(), gain, shared)
        return with_bounded_detail(
            base, low_band, change, shared, planes, weights, self.sources
        )


@Kernel
def _amplify(
    detail: Array, low_band: Array, base: Array, gain: Array, shared: Array
) -> None:
    """Replace the chosen detail by how much it would change the base.

    `shared` comes as a share of the energy, and leaves as the base's weight.
    """
    for i in each(detail.size):
        detail[i] = (low_band[i] + detail[i] - base[i]) * gain[i]
        rise = (shared[i] - _SHARED[0]) / (_SHARED[1] - _SHARED[0])
        shared[i] = smaller(larger(rise, _ZERO), _ONE)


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
