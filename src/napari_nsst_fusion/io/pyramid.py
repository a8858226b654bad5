"""The coarser levels of a multiscale image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..image import SpatialImage, halved
from .layout import grid_of
from .storage.sources import Region

COARSEST_SIDE = 256


def factors(
    image: SpatialImage, axes: str, shape: Sequence[int]
) -> list[tuple[int, ...]]:
    """Return how much each level shrinks each axis, starting with ones.

    Planes are halved until they are small. Depth is halved too once its step
    is about as fine as the pixels, unless that step is unknown.
    """
    steps = grid_of(image)[0]
    lengths = dict(zip(axes, shape, strict=True))
    factor = dict.fromkeys(axes, 1)
    levels = [tuple(factor.values())]
    while max(lengths[a] / factor[a] for a in 'yx') > COARSEST_SIDE:
        finest = min(steps[a] * factor[a] for a in 'yx')
        is_fine = (
            'z' in axes
            and image.has_geometry
            and steps['z'] * factor['z'] < 1.5 * finest
        )
        for axis in 'zyx' if is_fine else 'yx':
            if lengths[axis] > factor[axis]:
                factor[axis] *= 2
        levels.append(tuple(factor.values()))
    return levels


def shrunk(
    finer: Any, steps: Sequence[int], pick: bool, region: Region
) -> np.ndarray:
    """Return a region of the next level: means, or picked labels."""
    block = finer[
        tuple(
            slice(r.start * s, r.stop * s)
            for r, s in zip(region, steps, strict=True)
        )
    ]
    if pick:
        return block[tuple(slice(None, None, step) for step in steps)]
    values = block.astype(np.result_type(block, np.float32), copy=False)
    means = halved(values, np.flatnonzero(np.greater(steps, 1)))
    means = means if block.dtype.kind == 'f' else np.rint(means)
    return means.astype(block.dtype, copy=False)
