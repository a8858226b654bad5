"""A hue for each anatomical source, which shows where it is the brightest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import compiled
from ..errors import FusionError, Keyword
from .oklab import to_oklab

#: Oklab's a and b.
Chroma = tuple[float, float]
#: Angles in Oklab: amber, blue, red, green, violet and pink. Sources of no
#: known contrast take those that are left, in this order. The first two differ
#: for readers with any common colour blindness.
_HUES = {'T1': 85, 'T2': 230, 'FLAIR': 15, 'T1C': 140, 'PD': 290, '': 335}
#: The chroma that a difference in level gives, and the most that any does.
_CHROMA_PER_LEVEL, MOST_CHROMA = f32(0.4), f32(0.14)
_ZERO, _ONE = f32(0), f32(1)


def tint_directions(
    tints: Sequence[str | None],
    functional: Sequence[bool],
    contrasts: Sequence[str],
) -> list[Chroma | None]:
    """Return the chroma towards which each source pulls, if it is tinted.

    Automatic tints go to the anatomical sources, if there are several. Two or
    more tints add up to grey, so that hue shows only where sources differ.
    """
    found = {
        i: _direction_of(t) for i, t in enumerate(tints) if t and t != 'auto'
    }
    automatic = [
        i for i, t in enumerate(tints) if t == 'auto' and not functional[i]
    ]
    if len(automatic) > 1:
        found |= _automatic_directions({i: contrasts[i] for i in automatic})
    centre = np.mean([*found.values()], axis=0) if len(found) > 1 else 0
    return [
        tuple((found[i] - centre).tolist()) if i in found else None
        for i in range(len(tints))
    ]


def can_tint(count: int) -> bool:
    return 1 < count <= len(_HUES)


def _automatic_directions(contrasts: dict[int, str]) -> dict[int, np.ndarray]:
    if not can_tint(len(contrasts)):
        raise FusionError(
            Keyword('tints', 'auto'),
            f' has {len(_HUES)} colours, and there are {len(contrasts)} '
            'sources to tint; give a colour for each, or fewer sources.',
        )
    free = dict(_HUES)
    named = {i: free.pop(c) for i, c in contrasts.items() if c and c in free}
    left = iter(free.values())
    hues = {i: np.radians(named.get(i) or next(left)) for i in contrasts}
    return {i: np.array([np.cos(h), np.sin(h)]) for i, h in hues.items()}


def _direction_of(tint: str) -> np.ndarray:
    import cmap

    try:
        chroma = to_oklab(np.array(cmap.Color(tint).rgba[:3]))[1:]
    except (ValueError, TypeError):
        raise FusionError(
            Keyword('tints'),
            f' has the unknown colour {tint!r}; give auto, a name such as '
            'orange, or a code such as #0072b2.',
        ) from None
    return chroma / max(np.hypot(*chroma), MOST_CHROMA)


def tint_chroma(
    levels: Sequence[np.ndarray],
    directions: Sequence[Chroma],
    gains: Sequence[float],
) -> np.ndarray:
    """Return the (2, ...) chroma for tinted sources' levels, times `gains`."""
    shape = np.broadcast_shapes(*(level.shape for level in levels))
    stacked = np.stack(np.broadcast_arrays(*levels), dtype=f32)
    chroma = np.zeros((2, *shape), f32)
    _tint(
        chroma.reshape(2, -1),
        stacked.reshape(len(levels), -1),
        np.array(directions, f32),
        np.array(gains, f32),
    )
    return chroma


@compiled
def _tint(
    chroma: np.ndarray,
    levels: np.ndarray,
    directions: np.ndarray,
    gains: np.ndarray,
) -> None:
    a, b = chroma[0], chroma[1]
    # A source counts as the mean of the others where it is missing. As black,
    # it would give tissue the colour of fluid or of a lesion.
    total, count = np.zeros_like(a), np.zeros_like(a)
    for n in range(len(levels)):
        row, gain = levels[n], gains[n]
        for i in range(len(a)):
            present = row[i] == row[i]
            total[i] += gain * row[i] if present else _ZERO
            count[i] += _ONE if present else _ZERO
    for n in range(len(levels)):
        row, gain = levels[n], gains[n]
        towards_a, towards_b = directions[n] * _CHROMA_PER_LEVEL
        for i in range(len(a)):
            mean = total[i] / (count[i] + f32(1e-12))
            level = gain * row[i] if row[i] == row[i] else mean
            a[i] += towards_a * level
            b[i] += towards_b * level
    for i in range(len(a)):
        share = (a[i] * a[i] + b[i] * b[i]) / (MOST_CHROMA * MOST_CHROMA)
        kept = _ONE / np.sqrt(_ONE + share)
        a[i] *= kept
        b[i] *= kept
