"""Which source voxels each block of a resampled image needs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...lazy.chunks import Box, Chunks
from ..grid_map import REACH
from .interpolation import Interpolator

#: Source voxels that one block may need.
MAX_REGION_VOXELS = 2**23


def _footprint(interpolator: Interpolator, block: Sequence[int]) -> float:
    """Return about how many source voxels a block of target voxels needs."""
    grid = interpolator.grid
    extent = abs(grid.linear) @ (np.array(block) - 1)
    extent += 2 * (interpolator.radius + grid.slack) + 1
    return float(np.minimum(extent, grid.source_shape).prod())


def affordable(chunks: Chunks, interpolator: Interpolator) -> Chunks:
    """Split blocks that would need too much of a fine or tilted source."""
    spatial = list(chunks[-3:])
    while True:
        block = [max(sizes) for sizes in spatial]
        fits = _footprint(interpolator, block) <= MAX_REGION_VOXELS
        if fits or max(block) == 1:
            return (*chunks[:-3], *spatial)
        axis = int(np.argmax(block))
        halves = (h for n in spatial[axis] for h in (n - n // 2, n // 2))
        spatial[axis] = tuple(filter(None, halves))


def blocks_per_region(chunks: Chunks, interpolator: Interpolator) -> int:
    """Return how many blocks along z share one prepared region.

    A tilted plane crosses many source planes, and its neighbours cross nearly
    the same ones. Sharing at most doubles the cost of a lone plane.
    """
    if interpolator.grid.is_separable:
        return 1
    depth, *plane = (max(sizes) for sizes in chunks[-3:])
    allowed = 2 * _footprint(interpolator, (depth, *plane))
    count = 1
    while count < len(chunks[-3]) and allowed >= _footprint(
        interpolator, (2 * count * depth, *plane)
    ):
        count *= 2
    return count


def source_box(interpolator: Interpolator, target: Box) -> Box | None:
    """Return the source voxels that a box needs; None if it is outside."""
    shape = np.array(interpolator.grid.source_shape)
    low, high = interpolator.grid.span(*np.transpose(target))
    if not ((high >= -REACH) & (low <= shape - 1 + REACH)).all():
        return None
    radius = interpolator.radius
    first = np.floor(low - radius + (radius > 0)).clip(0, shape - 1)
    last = np.floor(high + radius).clip(0, shape - 1)
    return tuple(
        (int(a), int(b) + 1) for a, b in zip(first, last, strict=True)
    )
