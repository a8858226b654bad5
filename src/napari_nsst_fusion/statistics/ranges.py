"""The range of a whole source, from one pass over it."""

from __future__ import annotations

import itertools
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..device import to_host
from ..errors import FusionError
from ..image import Array, SpatialImage
from ..lazy.chunks import Region
from ..lazy.execution import is_lazy, report, side_by_side
from ..lazy.slabs import Visit, visit_blocks
from ..options import Pair
from .extremes import Extremes, extremes_of, outlier_count, pooled

#: CT values below this are padding around the reconstructed circle.
_PADDING_BELOW, _AIR = -1500, (-1100, -900)
#: An extreme that alone would more than double the range is a faulty voxel.
_LONE_RATIO = 2
_SLAB_VOXELS = 2**19
#: A piece takes a few milliseconds; progress is reported between batches.
_PIECE_VOXELS, _PIECES_AT_ONCE = 2**22, 32
#: A block's summary takes up to 128 KiB.
_BLOCKS_PER_SLAB = 128
_STAGE = 'Finding ranges'


class _Summary(NamedTuple):
    low: Extremes = Extremes()
    high: Extremes = Extremes()
    #: The lowest value that cannot be CT padding.
    unpadded: float = math.inf


def automatic_limits(
    sources: Sequence[Array | SpatialImage],
    *,
    numbers: Sequence[int] | None = None,
    others: Sequence[tuple[Visit, list[Any]]] = (),
) -> list[Pair]:
    """Return, for each source, the values that map to 0 and 1.

    That is 0..255 for uint8, and otherwise the finite extremes, CT padding
    and lone hot or cold voxels aside. Errors call the sources by their
    `numbers`, which by default count from 1. `others` are further visits that
    share the pass, each with a list for its results.
    """
    images = [s if isinstance(s, SpatialImage) else None for s in sources]
    arrays = [s.data if isinstance(s, SpatialImage) else s for s in sources]
    paddings = [i.metadata.get('padding_value') if i else None for i in images]
    report(_STAGE, 0.0)
    summaries, visits, pieces = [_Summary()] * len(arrays), {}, []

    def add(i: int, summary: _Summary) -> None:
        length = outlier_count(arrays[i].size)
        summaries[i] = _pooled(length, summaries[i], summary)

    for i, array in enumerate(arrays):
        summarise = partial(_summarise, array.shape, paddings[i])
        if array.dtype == np.uint8 or array.dtype == bool:
            top = 1.0 if array.dtype == bool else 255.0
            summaries[i] = _Summary(Extremes(-0.0), Extremes(top), 0)
        elif is_lazy(array):
            visits[i] = Visit(array, summarise)
        else:
            pieces += [
                (i, partial(summarise, region, array[region]))
                for region in _pieces(array)
            ]
    # A thread is not worth starting for a plane.
    shared = sum(array.size for array in arrays) > _PIECE_VOXELS
    run_each: Any = side_by_side if shared else map
    for start in range(0, len(pieces), _PIECES_AT_ONCE):
        report(_STAGE, start / len(pieces))
        owners, jobs = zip(
            *pieces[start : start + _PIECES_AT_ONCE], strict=True
        )
        done = run_each(operator.call, jobs)
        for i, summary in zip(owners, done, strict=True):
            add(i, summary)
    every = [*visits.values(), *(visit for visit, _ in others)]
    for number, _, summary in visit_blocks(every, _STAGE, _BLOCKS_PER_SLAB):
        if number >= len(visits):
            others[number - len(visits)][1].append(summary)
        else:
            add(list(visits)[number], summary)
    report(_STAGE, 1.0)
    shapes = [array.shape for array in arrays]
    return list(map(_limits, summaries, shapes, numbers or itertools.count(1)))


def _pieces(array: Array) -> Iterator[Region]:
    """Cut an array in memory along its slowest axis, for threads to share."""
    whole = [slice(0, length) for length in array.shape]
    axis = int(np.argmax(np.abs(array.strides) * (np.array(array.shape) > 1)))
    length = array.shape[axis]
    depth = max(_PIECE_VOXELS * length // max(array.size, 1), 1)
    for start in range(0, length, depth):
        whole[axis] = slice(start, min(start + depth, length))
        yield tuple(whole)


def _summarise(
    shape: tuple[int, ...],
    padding: float | None,
    region: Region,
    block: Array,
) -> _Summary:
    """Summarise the block at `region` in an array of `shape`."""
    if block.size == 0:
        return _Summary()
    block = to_host(block)
    # Slabs along the slowest axis keep the work within the cache.
    order = np.argsort(np.abs(block.strides))[::-1].tolist()
    block = block.transpose(order)
    steps = [math.prod(shape[axis + 1 :]) for axis in order]
    corner = np.ravel_multi_index([along.start for along in region], shape)
    length, layer = outlier_count(math.prod(shape)), block.size // len(block)
    depth = max(_SLAB_VOXELS // layer, 1)
    ends, unpadded = {-1: Extremes(), 1: Extremes()}, math.inf
    for start in range(0, len(block), depth):
        values = block[start : start + depth].ravel()
        values, low, high, has_nan = _valid(values, padding)
        for sign, extreme in ((-1, -low), (1, high)):
            if extreme > ends[sign].floor:
                new = extremes_of(
                    values, sign, ends[sign].floor, length, has_nan
                )
                new = new._replace(indices=new.indices + start * layer)
                ends[sign] = pooled([ends[sign], new], length)
        if low < _PADDING_BELOW:
            kept = values >= _PADDING_BELOW
            low = float(np.where(kept, values, np.inf).min())
        unpadded = min(unpadded, low)
    lows, highs = (
        end._replace(
            indices=corner
            + np.dot(steps, np.unravel_index(end.indices, block.shape))
        )
        for end in ends.values()
    )
    return _Summary(lows, highs, unpadded)


def _valid(
    values: np.ndarray, padding: float | None
) -> tuple[np.ndarray, float, float, bool]:
    """Blank what is no data; give the extremes, and whether there was any."""
    low, high = float(values.min()), float(values.max())
    is_padded = padding is not None and low <= padding <= high
    if math.isfinite(low) and math.isfinite(high) and not is_padded:
        return values, low, high, False
    valid = np.isfinite(values)
    if padding is not None:
        valid &= values != padding
    if not valid.any():
        return values, math.inf, -math.inf, True
    values = np.where(valid, values, np.nan)
    return values, float(np.nanmin(values)), float(np.nanmax(values)), True


def _pooled(length: int, *summaries: _Summary) -> _Summary:
    lows, highs, unpadded = zip(*summaries, strict=True)
    return _Summary(pooled(lows, length), pooled(highs, length), min(unpadded))


def _limits(summary: _Summary, shape: tuple[int, ...], number: int) -> Pair:
    lows, highs, unpadded = summary
    if lows.extreme == -math.inf:
        raise FusionError(
            f'Source {number} has no finite values; check the file or array.'
        )
    if -lows.extreme < _PADDING_BELOW and _AIR[0] <= unpadded <= _AIR[1]:
        lows = Extremes(-unpadded)
    low, high = -lows.extreme, highs.extreme
    # Only a value far beyond the other extremes can be a lone one.
    if high - low > _LONE_RATIO * (highs.floor + lows.floor):
        shared_low, shared_high = -lows.shared(shape), highs.shared(shape)
        if (reach := _LONE_RATIO * (shared_high - shared_low)) > 0:
            low = -lows.highest_up_to(reach - shared_high)
            high = highs.highest_up_to(shared_low + reach)
    low += 0.0  # Not -0.0.
    # A constant source shows nothing, so it becomes black.
    above = min(low + max(abs(low) / 2, 1), sys.float_info.max)
    return low, high if low < high else above
