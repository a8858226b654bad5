"""How the sources' detail coefficients become one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...device import Array, library
from ...errors import FusionError

#: Takes one band of every source, (source, plane, y, x), and its scale counted
#: from the finest. Returns the fused band.
Choice = Callable[[Array, int], Array]
#: A later source must be this much stronger to win. Otherwise rounding would
#: decide between an image and its negative, in streaks.
TIE_MARGIN = np.float32(1.001)


class DetailRule(NamedTuple):
    """A choice among bands, and what it needs of the method."""

    choose: Choice
    #: Pixels of neighbours that it needs, however few scales there are.
    halo: int = 0
    #: The most pixels that it needs mirrored at a plane's own border.
    border: int = 32
    #: Whether its detail goes on a blend of the pixels, not of the low bands.
    on_base: bool = False


def absolute_max(bands: Array, scale: int) -> Array:
    """Take the whole coefficient from the strongest source."""
    best = bands[0]
    for other in bands[1:]:
        wins = abs(other) > TIE_MARGIN * abs(best)
        best = library(bands).where(wins, other, best)
    return best


def energy_max(bands: Array, scale: int) -> Array:
    """Take real and imaginary parts each from their strongest source."""
    return absolute_max(bands.view(np.float32), scale).view(np.complex64)


ABSOLUTE_MAX = DetailRule(absolute_max)
ENERGY_MAX = DetailRule(energy_max)
GUIDED = DetailRule(absolute_max, halo=32, border=16, on_base=True)


def rule_of_function(name: str, function: Choice, halo: int) -> DetailRule:
    """Return a rule that calls a user's `function`, and checks its answer."""

    def choose(bands: Array, scale: int) -> Array:
        fused = function(bands, scale)
        if np.shape(fused) != bands.shape[1:]:
            raise FusionError(
                f'The rule {name!r} returned shape {np.shape(fused)} for '
                f'bands of {bands.shape}; return one (plane, y, x) band.'
            )
        return library(bands).asarray(fused, np.complex64)

    return DetailRule(choose, halo)
