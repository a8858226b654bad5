"""How sources differ where they overlap, from a sample of each overlap."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...device import to_host
from ...geometry.extents import overlapping_pairs
from ...image import Array
from ...lazy.chunks import Box, overlap, within
from ...lazy.execution import compute, execution, report
from ...lazy.memory import sliced

_STAGE = 'Comparing overlaps'
#: An overlap is sampled in so many planes, by so many pixels of each channel.
_PLANES, _SAMPLE_PIXELS = 3, 2**19
_PAIRS_AT_ONCE = 8

#: Two sources, by their indices.
Pair = tuple[int, int]


def largest_share(boxes: Sequence[Box]) -> float:
    """Return the most that two boxes share, as a part of the larger."""
    return max(
        (
            _size(overlap(boxes[i], boxes[j]))
            / max(_size(boxes[i]), _size(boxes[j]))
            for i, j in overlapping_pairs(boxes)
        ),
        default=0,
    )


def common_share(boxes: Sequence[Box]) -> float:
    """Return what all the boxes share, as a part of the smallest."""
    starts, stops = np.transpose(boxes, (2, 0, 1))
    sides = (stops.min(axis=0) - starts.max(axis=0)).clip(min=0)
    return math.prod(sides.tolist()) / min(map(_size, boxes))


def samples(
    parts: Sequence[Array], boxes: Sequence[Box], axes: str
) -> Iterator[tuple[Pair, np.ndarray]]:
    """Give each overlap as (source, channel, plane, y, x).

    The `parts` are (*axes, colour) arrays that fill their boxes. Colours count
    as channels. Values are NaN where either source has no data.
    """
    pairs = overlapping_pairs(boxes)
    shape = np.broadcast_shapes(
        *(p.shape[: -len(boxes[0]) - 1] for p in parts)
    )
    frames = dict(zip(axes, shape, strict=False))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        report(_STAGE, start / len(pairs))
        batch = pairs[start : start + _PAIRS_AT_ONCE]
        cuts = [
            [
                _patches(
                    parts[n], boxes[n], overlap(boxes[i], boxes[j]), frames
                )
                for n in (i, j)
            ]
            for i, j in batch
        ]
        with execution(progress=lambda *_: None):
            flat = (patch for pair in cuts for tile in pair for patch in tile)
            read = iter(compute(*flat))
        for pair, cut in zip(batch, cuts, strict=True):
            both = [[to_host(next(read)) for _ in tile] for tile in cut]
            yield pair, _side_by_side(both)


def reconciled(
    pairs: Sequence[Pair], differences: Any, weights: Any, count: int
) -> np.ndarray:
    """Fit a value to each source, by weighted least squares.

    A pair's difference is the second's value less the first's. Each value is
    also drawn to 0, with a weight of 1.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    identity = sparse.identity(count, format='csr')
    first, second = np.transpose(pairs)
    steps = identity[second] - identity[first]
    weighted = steps.T @ sparse.diags(weights)
    return spsolve(identity + weighted @ steps, weighted @ differences)


def _size(box: Any) -> int:
    return math.prod(stop - start for start, stop in box)


def _patches(
    part: Array, box: Box, shared: Any, frames: dict[str, int]
) -> list[Array]:
    """Cut the middle of `shared` from a few planes, with every channel."""
    *depth, rows, columns = within(shared, box)
    side = _SAMPLE_PIXELS // _PLANES
    side //= min(rows[1] - rows[0], columns[1] - columns[0], math.isqrt(side))
    window = [_middle(*span, side) for span in (rows, columns)]
    patches = {}
    for share in (np.arange(_PLANES) + 0.5) / _PLANES:
        times = {axis: int(share * length) for axis, length in frames.items()}
        plane = [start + int(share * (stop - start)) for start, stop in depth]
        index = [
            slice(None) if axis == 'c' else times[axis] % length
            for axis, length in zip(frames, part.shape, strict=False)
        ]
        times.pop('c', None)
        patches[*times.values(), *plane] = (*index, *plane, *window)
    return [sliced(part, index) for index in patches.values()]


def _middle(start: int, stop: int, length: int) -> slice:
    spare = max(stop - start - length, 0) // 2
    return slice(start + spare, stop - spare)


def _side_by_side(patches: list[list[np.ndarray]]) -> np.ndarray:
    """Arrange two sources' lists of ([channel,] y, x, colour) patches."""
    with np.errstate(over='ignore'):
        tiles = [np.stack(planes, axis=-4, dtype='f4') for planes in patches]
    both = np.moveaxis(np.stack(np.broadcast_arrays(*tiles)), -1, -4)
    both = both.reshape(2, -1, *both.shape[-3:])
    return np.where(np.isfinite(both).all(axis=0), both, np.nan)
