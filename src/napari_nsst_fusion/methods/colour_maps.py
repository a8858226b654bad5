"""The hue that a colour map gives to uptake, or to either sign of a map."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import compiled
from ..errors import FusionError
from .oklab import to_oklab
from .ramp import ramp
from .scale import is_signed, uptake_level

UPTAKE_MAP, SIGNED_MAP = 'inferno', 'bwr'
#: Enough steps that smooth uptake shows no contours.
_TABLE_SIZE = 4096
#: Uptake gains its colour between these levels. An automatic range puts
#: typical tissue at 0.06, so that stays all but grey.
_COLD, _WARM = 0.05, 0.22
#: More chroma than a map has, which sets its steps further apart.
_VIVID = 1.6
#: Black and white have no room for colour, so the grey is drawn to the middle:
#: by this share under uptake, and under a map whose hue must tell its sign.
_MIDDLE, _DRAWN, _DRAWN_IF_SIGNED = f32(0.5), 0.2, 0.5
#: A colour with less chroma than this passes for grey or for bone.
_NEUTRAL = 0.08


@lru_cache(maxsize=8)
def colour_table(name: str) -> np.ndarray:
    import cmap

    try:
        return cmap.Colormap(name).lut(_TABLE_SIZE)[:, :3].astype(f32)
    except (ValueError, KeyError):
        raise FusionError(
            f'Unknown colormap {name!r}; use a name such as inferno, hot or '
            'turbo.'
        ) from None


def looked_up(table: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the rows of a table that spans the levels 0..1."""
    return table.take((levels * (len(table) - 1)).astype(np.intp), axis=0)


@lru_cache(maxsize=16)
def uptake_table(name: str, zero: float, weight: float) -> np.ndarray:
    """Return, by a source's level: a, b, their opacity, its pull, and uptake.

    `zero` is the level of the value 0.
    """
    levels = np.linspace(0, 1, _TABLE_SIZE)
    uptake = weight * np.maximum(uptake_level(levels, zero), 0)
    chroma, places = _chroma_of(name), uptake
    coloured = np.hypot(*chroma.T) > _NEUTRAL
    if is_signed(zero):
        # Only a map with a neutral middle is one for two signs.
        if coloured[_TABLE_SIZE // 2]:
            chroma = _chroma_of(SIGNED_MAP)
        places = (1 + np.sign(levels - zero) * uptake) / 2
    elif coloured.any():
        # Many maps end in white.
        chroma = chroma[: np.flatnonzero(coloured)[-1] + 1]
    chroma = _VIVID * looked_up(chroma, places)
    opacity = ramp(uptake, _COLD, _WARM)
    pull = opacity * (_DRAWN_IF_SIGNED if is_signed(zero) else _DRAWN)
    return np.c_[chroma, opacity, pull, uptake].astype(f32)


def _chroma_of(name: str) -> np.ndarray:
    return to_oklab(colour_table(name))[:, 1:]


def lay_over(
    grey: np.ndarray,
    chroma: np.ndarray,
    levels: Sequence[np.ndarray],
    tables: Sequence[np.ndarray],
) -> None:
    """Give contiguous `grey` and `chroma` the colour of the highest uptake."""
    stacked = np.stack(
        [np.broadcast_to(level, grey.shape) for level in levels]
    )
    _lay_over(
        grey.reshape(-1),
        chroma.reshape(2, -1),
        stacked.reshape(len(levels), -1),
        np.stack(tables),
    )


@compiled
def _lay_over(
    grey: np.ndarray,
    chroma: np.ndarray,
    levels: np.ndarray,
    tables: np.ndarray,
) -> None:
    last = f32(tables.shape[1] - 1)
    for i in range(len(grey)):
        a = b = opacity = pull = highest = f32(0)
        for n in range(len(levels)):
            # Missing values fail this test.
            if levels[n, i] >= 0:
                row = np.uintp(levels[n, i] * last)
                if tables[n, row, 4] > highest:
                    a, b = tables[n, row, 0], tables[n, row, 1]
                    opacity, pull = tables[n, row, 2], tables[n, row, 3]
                    highest = tables[n, row, 4]
        chroma[0, i] += opacity * (a - chroma[0, i])
        chroma[1, i] += opacity * (b - chroma[1, i])
        grey[i] += pull * (_MIDDLE - grey[i])
