"""Blending MR contrasts, which share a scale, into one picture of anatomy.

Their mean cancels much of the normal anatomy, and all the noise that they do
not share, while a lesion adds up. Choosing detail among them would undo both,
and makes normal cortex as bright as a lesion.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import by_pixel, inlined
from ...device import Array, library
from ..base import Source
from .lowpass import blend_lowpass, mean_lowpass

#: Levels rise steeply in this range, which starts just under typical tissue.
#: So a lesion that is bright in one contrast outweighs its dip in another.
_STEEP_FROM, _STEEP_TO = f32(0.35), f32(0.9)
#: The share of the rise that is even, and keeps dark structures visible.
_EVEN = f32(0.35)
#: A mean seldom nears white, so it is brightened by this factor.
_GAIN = f32(1.3)
_BLACK = 1e-4
_ZERO, _ONE = f32(0), f32(1)


@inlined
def emphasised(level: Array) -> Array:
    rise = (level - _STEEP_FROM) / (_STEEP_TO - _STEEP_FROM)
    rise = np.minimum(np.maximum(rise, _ZERO), _ONE)
    eased = rise * rise * (f32(3) - f32(2) * rise)
    return _EVEN * level + (_ONE - _EVEN) * eased


@inlined
def _brightened(mean: Array) -> Array:
    # It still ends at white, so nothing is clipped.
    return mean * (_GAIN - (_GAIN - _ONE) * mean * mean)


class Merger:
    """The sources of a fusion, with any two or more contrasts as the first."""

    def __init__(
        self,
        sources: Sequence[Source],
        planes: Array,
        weights: Array,
        lowpass: Callable[..., Array],
    ) -> None:
        self.planes, self.weights, self.sources = planes, weights, sources
        self._merged = [i for i, s in enumerate(sources) if s.is_contrast]
        if len(self._merged) < 2 or lowpass is not blend_lowpass:
            self._merged = []
            return
        xp, self._weights = library(planes), weights[self._merged]
        self._others = [i for i in range(len(planes)) if i not in self._merged]
        self._levels = by_pixel(emphasised, planes[self._merged])
        blend = by_pixel(
            _brightened, mean_lowpass(self._levels, self._weights, ())
        )
        self.planes = xp.stack([blend, *planes[self._others]])
        heaviest = self._weights.max(axis=0)
        self.weights = xp.stack([heaviest, *weights[self._others]])
        self.sources = (
            replace(sources[self._merged[0]], is_contrast=False),
            *(sources[i] for i in self._others),
        )

    def shares_for(self, shares: Array | None) -> Array | None:
        """Return what the merged sources' shares of the detail go into."""
        if shares is None or not self._merged:
            return shares
        # With no rival, the contrasts supply everything.
        return library(shares).full_like(self.planes, not self._others)

    def hand_back(self, merged: Array | None, shares: Array | None) -> None:
        """Credit the contrast that is highest with the share of them all."""
        if merged is not None and shares is not None and self._merged:
            levels = self._levels * self._weights
            highest = (levels == levels.max(axis=0)) & (levels > _BLACK)
            shares[self._merged] += merged[0] * highest
            shares[self._others] += merged[1:]
