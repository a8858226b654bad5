"""Filling the holes in planes with the nearest values."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from ..compiled.kernels import compiled, inlined


def filled(planes: np.ndarray) -> np.ndarray:
    """Give each NaN of a stack the nearest value in its plane, in place.

    Planes with no value become 0.
    """
    area = math.prod(planes.shape[1:])
    for numbers, pairs in _nearest_present(np.isnan(planes)):
        if pairs.size:
            holes, nearest = pairs[:, None] + area * np.c_[numbers]
            planes.put(holes, planes.take(nearest))
        else:
            planes[numbers] = 0
    return planes


def per_mask(
    function: Callable[[np.ndarray], np.ndarray],
) -> Callable[[np.ndarray], Iterator[tuple[list[int], np.ndarray]]]:
    """Apply a function once to each mask of a stack that is not empty.

    Each result comes with the numbers of the planes that have that mask, as a
    volume's planes often share one.
    """

    @lru_cache(maxsize=8)
    def of_bits(bits: bytes, shape: tuple[int, int]) -> np.ndarray:
        mask = np.unpackbits(
            np.frombuffer(bits, np.uint8), count=shape[0] * shape[1]
        )
        return function(mask.view(bool).reshape(shape))

    def of_masks(masks: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
        planes = defaultdict(list)
        for number, mask in enumerate(masks):
            if mask.any():
                planes[np.packbits(mask).tobytes()].append(number)
        for bits, numbers in planes.items():
            yield numbers, of_bits(bits, masks.shape[1:])

    return of_masks


@per_mask
def _nearest_present(missing: np.ndarray) -> np.ndarray:
    """Return flat indices: of missing pixels, and of the nearest others."""
    count = np.count_nonzero(missing) % missing.size
    pairs = np.empty((2, count), np.intp)
    if count:
        _pair_up(pairs, missing)
    return pairs


@compiled
def _pair_up(pairs: np.ndarray, missing: np.ndarray) -> None:
    """Take the exact distance transform, of the holes alone.

    Felzenszwalb and Huttenlocher (2012), :doi:`10.4086/toc.2012.v008a019`.
    """
    height, width = missing.shape
    steps = steps_to(missing, False)
    hull, costs = np.empty(width, np.intp), np.empty(width, np.float64)
    done = 0
    for y in range(height):
        stop, down = 0, steps[y]
        while (start := stop) < width:
            stop += 1
            if not down[start]:
                continue
            while stop < width and down[stop]:
                stop += 1
            # Nothing beyond the pixels that end a hole can be nearer.
            count = 0
            for x in range(max(start - 1, 0), min(stop + 1, width)):
                if abs(down[x]) < height:
                    cost = float(down[x]) ** 2 + x * x
                    count = _added(hull, costs, count, x, cost)
            best = 0
            for x in range(start, stop):
                while best + 1 < count:
                    run = hull[best + 1] - hull[best]
                    if costs[best + 1] - costs[best] >= 2 * x * run:
                        break
                    best += 1
                pairs[0, done] = y * width + x
                pairs[1, done] = (y + down[hull[best]]) * width + hull[best]
                done += 1


@inlined
def _added(
    hull: np.ndarray, costs: np.ndarray, count: int, x: int, cost: float
) -> int:
    """Extend the lower convex hull of `count` points; return its new size."""
    while count > 1:
        rise = costs[count - 1] - costs[count - 2]
        run = hull[count - 1] - hull[count - 2]
        if rise * (x - hull[count - 1]) < (cost - costs[count - 1]) * run:
            break
        count -= 1
    hull[count], costs[count] = x, cost
    return count + 1


@compiled
def steps_to(mask: np.ndarray, wanted: bool) -> np.ndarray:
    """Return how many rows down the nearest `wanted` pixel in a column lies.

    Where there is none, it is at least 2^30 rows away.
    """
    height, width = mask.shape
    steps, last = np.empty(mask.shape, np.int32), np.empty(width, np.int32)
    last[:] = -(2**30)
    for y in range(height):
        for x in range(width):
            steps[y, x] = last[x] = (last[x] - 1) * (mask[y, x] != wanted)
    last[:] = 2**30
    for y in range(height - 1, -1, -1):
        for x in range(width):
            up = steps[y, x]
            last[x] = down = np.int32((last[x] + 1) * (up != 0))
            steps[y, x] = up + (down - up) * (down < -up)
    return steps
