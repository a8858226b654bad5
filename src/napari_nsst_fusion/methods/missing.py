"""Letting a source fade out towards the places where it has no data."""

from __future__ import annotations

import numpy as np

from ..device.arrays import library
from ..image import Array
from ..transform.borders import filled, per_mask

#: A hard boundary would show as a false edge.
FADE_PIXELS = 12


def presence(missing: Array, given: list[float]) -> Array:
    """Return each source's weight in each pixel, the largest being 1.

    `missing` has the shape (source, plane, y, x).
    """
    xp = library(missing)
    weights = xp.stack(
        [fade(m) * w for m, w in zip(missing, given, strict=True)]
    )
    most = weights.max(axis=0)
    weights /= xp.where(most > 0, most, np.nan)
    # A hole in every source must not darken its surroundings.
    filled(weights.reshape(-1, *weights.shape[2:]))
    return weights


def fade(missing: Array) -> Array:
    """Return planes that rise from 0 where data is `missing` to 1 inside."""
    levels = (~missing).astype(np.float32)
    for numbers, ramp in _ramp(missing):
        levels[numbers] *= ramp
    return levels


@per_mask
def _ramp(holes: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    if holes.all():
        return np.zeros(1, np.float32)
    depth = ndimage.distance_transform_edt(~holes) / FADE_PIXELS
    # Around a small hole the source keeps its full weight.
    nearby = ndimage.uniform_filter(holes, 2 * FADE_PIXELS + 1, np.float32)
    return np.clip(depth, 1 - 2 * nearby, 1).astype(np.float32)
