"""A bounded sample of a volume, which its chunks have no effect on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..device import Array, to_host
from .execution import compute

_PATCH_SIDE = 256
_SAMPLE_PIXELS = 4 * _PATCH_SIDE**2
_MAX_PATCHES = 16
#: Steps of irrational size spread evenly, whatever their number.
_STEPS = (0.7548776662, 0.5698402910)


def sample_patches(*groups: Sequence[Array]) -> list[list[np.ndarray]]:
    """Return a few (patch, y, x, channel) patches of each array, in one pass.

    The arrays of a group lie on one grid, and are sampled at the same places.
    """
    cuts = [_patches(group) if group else [] for group in groups]
    flat = (patch for group in cuts for array in group for patch in array)
    read = map(to_host, compute(*flat, stage='Sampling'))
    return [
        [np.stack([next(read) for _ in array]) for array in group]
        for group in cuts
    ]


def _patches(arrays: Sequence[Array]) -> list[list[Array]]:
    shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    regions = _regions(shape)
    return [
        [
            array[(*np.mod(plane, array.shape[:-3]).tolist(), *patch)]
            for plane, patch in regions
        ]
        for array in arrays
    ]


def _regions(
    shape: tuple[int, ...],
) -> list[tuple[np.ndarray, tuple[slice, ...]]]:
    *leading, height, width = shape
    grid = [max(round(side / _PATCH_SIDE), 1) for side in (height, width)]
    sides = height // grid[0], width // grid[1]
    planes = math.prod(leading)
    count = min(max(_SAMPLE_PIXELS // math.prod(sides), 4), _MAX_PATCHES)
    if planes * math.prod(grid) <= count:
        places = list(np.ndindex(planes, *grid))
    else:
        places = sorted(
            {
                (
                    int((i + 0.5) / count * planes),
                    int((0.5 + i * _STEPS[0]) % 1 * grid[0]),
                    int((0.5 + i * _STEPS[1]) % 1 * grid[1]),
                )
                for i in range(count)
            }
        )
    return [
        (
            np.array(np.unravel_index(plane, leading or [1]))[: len(leading)],
            tuple(
                slice(cell * side, (cell + 1) * side)
                for cell, side in zip(cells, sides, strict=True)
            ),
        )
        for plane, *cells in places
    ]
