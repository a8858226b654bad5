"""The range of the frames' values at each pixel, which the result keeps to.

Bands from different frames can add up to more than any frame shows.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .pyramid import expanded

#: A frame widens the range in full where this level of it has no gaps.
_BORDER_LEVEL = 3


class Extremes(NamedTuple):
    """The least and the most, each as (channel, plane, y, x)."""

    low: np.ndarray
    high: np.ndarray
    #: Rises from 0 at the frames' border to 1 some 25 px inside.
    inwards: np.ndarray | float


def extremes_of(
    values: np.ndarray,
    covers: list[np.ndarray] | None,
    inside: tuple[slice, ...],
) -> Extremes:
    """Return those of one frame; given `covers`, they fade at its border."""
    if not covers:
        return Extremes(values, values, 1.0)
    whole = (covers[_BORDER_LEVEL] > 0.99).astype(np.float32)
    inwards = expanded(whole, covers[0].shape)[inside] * covers[0][inside]
    return Extremes(values, values, inwards)


def widened(first: Extremes, second: Extremes) -> Extremes:
    low, high = (
        np.fmin(first.low, second.low),
        np.fmax(first.high, second.high),
    )
    inwards = np.maximum(first.inwards, second.inwards)
    # A range that narrowed all at once where a frame ends would be a seam.
    if np.ndim(inwards):
        for inner, outer in (first, second), (second, first):
            places = np.flatnonzero(outer.inwards < inner.inwards)
            where = np.unravel_index(places, inwards.shape)
            share = np.broadcast_to(outer.inwards, inwards.shape)[where]
            share = share / inwards[where]
            pixels: Any = (slice(None), *where)
            for both, bound in (low, inner.low), (high, inner.high):
                start = bound[pixels].astype(np.float32)
                both[pixels] = start + share * (both[pixels] - start)
    return Extremes(low, high, inwards)
