"""How the sources' detail coefficients become one.

A rule is made for one stack of planes. Its `choose` takes a band of every
source, (source, plane, y, x), and leaves the fused band in the first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...device.kernels import Kernel, each, larger, unmasked
from ...errors import FusionError
from ...image import Array
from ...transform.energy import energy, number_at
from ..base import Source

#: A later source must be this much stronger to win. Otherwise rounding would
#: decide between an image and its negative, in streaks.
TIE_MARGIN = np.float32(1.001)


class DetailRule:
    """What a rule must do, and what it may ask for."""

    #: Pixels of neighbours that it needs, however few scales there are.
    halo = 0
    #: The most pixels that it needs mirrored at a plane's own border.
    border = 32
    #: Scales, counted from the finest, that it is shown before choosing.
    #: Each band is made as it asks for the next.
    guide_scales: tuple[int, ...] = ()
    #: Whether the low-band rule is applied to the pixels, for `on_base`.
    has_base = False

    def __init__(
        self, guide_bands: Iterable[Array], sources: Sequence[Source] = ()
    ) -> None:
        self.sources = sources

    def choose(self, bands: Array, scale: int) -> None:
        raise NotImplementedError

    def on_base(
        self,
        detail: Array,
        base: Array,
        low_band: Array,
        planes: Array,
        weights: Array,
    ) -> Array:
        """Return the fused planes, if the rule `has_base`.

        `detail` is the sum of the chosen bands. `base` is what the low-band
        rule makes of the sources' denoised `planes` and their `weights`, and
        `low_band` is its low band.
        """
        return low_band + detail


class EnergyMax(DetailRule):
    """Real and imaginary parts each come from their strongest source."""

    def choose(self, bands: Array, scale: int) -> None:
        best, *others = _parts(bands)
        for other in others:
            keep_stronger_part(best, other)


class AbsoluteMax(DetailRule):
    """The whole coefficient comes from the strongest source."""

    def choose(self, bands: Array, scale: int) -> None:
        best, *others = bands.reshape(len(bands), -1)
        for other in others:
            _keep_stronger_number(best, other)


def rule_of_function(
    name: str, function: Callable[[Array, int], Array], pixels: int
) -> type[DetailRule]:
    """Return a rule that calls `function`, with a halo of `pixels`."""

    class FunctionRule(DetailRule):
        halo = pixels

        def choose(self, bands: Array, scale: int) -> None:
            fused = function(bands, scale)
            if np.shape(fused) != bands.shape[1:]:
                raise FusionError(
                    f'The rule {name!r} returned shape {np.shape(fused)} for '
                    f'bands of {bands.shape}; return one (plane, y, x) band.'
                )
            bands[0] = fused

    return FunctionRule


def _parts(bands: Array) -> Array:
    return bands.reshape(len(bands), -1).view(np.float32)


@Kernel
def keep_stronger_part(best: Array, other: Array) -> None:
    for i in each(best.size):
        old, new = best[i], other[i]
        best[i] = unmasked(new if abs(new) > TIE_MARGIN * abs(old) else old)


@Kernel
def _keep_stronger_number(best: Array, other: Array) -> None:
    for i in each(best.size):
        old, new = best[i], other[i]
        wins = energy(new) > TIE_MARGIN * TIE_MARGIN * energy(old)
        best[i] = new if wins else old


@Kernel
def credit(total: Array, own: Array, chosen: Array) -> None:
    """Add as much of the chosen energy as one source explains."""
    for i in each(total.size):
        fused = number_at(chosen, i)
        explained = energy(fused) - energy(fused - number_at(own, i))
        total[i] += larger(explained, np.float32(0))
