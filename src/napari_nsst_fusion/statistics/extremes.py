"""The few most extreme voxels of an array, with their indices.

Those of the blocks pool to exactly those of the whole, so neither chunks nor
storage order has any effect on what is found from them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: Shorter axes hold colours or channels.
_MIN_SPATIAL_LENGTH = 5


class Extremes(NamedTuple):
    """Every value above `floor`. The lowest values are held negated."""

    floor: float = -math.inf
    values: np.ndarray = np.empty(0)
    #: Flat indices into the whole array.
    indices: np.ndarray = np.empty(0, np.int64)

    @property
    def extreme(self) -> float:
        return self.highest_up_to(math.inf)

    def highest_up_to(self, limit: float) -> float:
        return float(self.values[self.values <= limit].max(initial=self.floor))

    def shared(self, shape: Sequence[int]) -> float:
        """Return the highest value that neighbouring voxels both reach.

        In a volume that takes two axes, for a camera's hot pixel recurs in
        every plane.
        """
        order = np.argsort(self.indices)
        indices, values = self.indices[order], self.values[order]
        reached = []
        for axis, length in enumerate(shape):
            if length < _MIN_SPATIAL_LENGTH:
                continue
            step = math.prod(shape[axis + 1 :])
            other = np.searchsorted(indices[:-1], indices + step)
            paired = indices[other] == indices + step
            paired &= indices // step % length < length - 1
            lesser = np.minimum(values, values[other])[paired]
            reached.append(float(lesser.max(initial=self.floor)))
        if not reached:
            return self.extreme
        return sorted(reached)[-2 if len(reached) > 2 else -1]


def outlier_count(size: int) -> int:
    """Return how many voxels of an array may be faulty at either end."""
    return min(max(size // 2**14, 16), 2**12)


def extremes_of(
    values: np.ndarray, sign: int, floor: float, length: int, has_nan: bool
) -> Extremes:
    """Return the highest (`sign` 1) or lowest (-1) values beyond `floor`."""
    if floor == -math.inf:
        known = values[~np.isnan(values)] if has_nan else values
        if known.size > length:
            # A close bound; `partition` is slow on a flat background.
            count = min(known.size, 8 * length + 512)
            groups = known[: known.size // count * count].reshape(-1, count)
            peaks = groups.max(axis=0) if sign > 0 else groups.min(axis=0)
            floor = sign * float(np.sort(peaks)[::-sign][length])
    beyond = values > floor if sign > 0 else values < -floor
    indices = np.flatnonzero(beyond)
    found = sign * values[indices].astype(float)
    return Extremes(floor, found, indices)


def pooled(ends: Sequence[Extremes], length: int) -> Extremes:
    floors, values, indices = zip(*ends, strict=True)
    floor, joined = max(floors), np.concatenate(values)
    if joined.size > length:
        floor = max(floor, float(np.sort(joined)[-length - 1]))
    above = joined > floor
    return Extremes(floor, joined[above], np.concatenate(indices)[above])
