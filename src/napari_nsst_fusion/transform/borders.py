"""Extending planes past their borders and into their holes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ..device.arrays import library, to_host
from ..image import Array
from ..lazy.chunks import Margins as Margins
from .buffers import work_array
from .fft.panels import fast_length

NO_MARGINS: Margins = ((0, 0), (0, 0))
_MAX_BORDER = 32


def reach(scales: int) -> int:
    """Return how far a pixel's influence on a fusion is still felt."""
    return max(3 * 2**scales, 16)


def mirror_padded(
    planes: Array, halo: int, margins: Margins = NO_MARGINS
) -> tuple[Array, tuple[Any, slice, slice]]:
    """Pad to a fast size, and return with it the index of the interior.

    Sides without `margins` are mirrored as far as a tile's `halo`, up to a
    limit, which keeps the FFT from wrapping one side onto the other.
    """
    border = min(halo, _MAX_BORDER)
    widths, inside = [], []
    for length, (before, after) in zip(
        planes.shape[-2:], margins, strict=True
    ):
        least = [0 if margin else border for margin in (before, after)]
        spare = fast_length(length + sum(least)) - length - sum(least)
        first = least[0] + spare // 2
        widths.append((first, least[1] + spare - spare // 2))
        inside.append(slice(first + before, first + length - after))
    xp = library(planes)
    lengths = np.add(planes.shape[-2:], np.sum(widths, axis=1)).tolist()
    padded = work_array((*planes.shape[:-2], *lengths), planes.dtype, xp)
    (top, _), (left, _) = widths
    height, width = planes.shape[-2:]
    rows = padded[..., top : top + height, :]
    rows[..., left : left + width] = planes
    _mirror(rows, left, width)
    _mirror(padded.swapaxes(-1, -2), top, height)
    return padded, (..., inside[0], inside[1])


def _mirror(lines: Array, first: int, length: int) -> None:
    """Fill the last axis outwards from `length` values; `pad` is slower."""
    for side in (lines, lines[..., ::-1]):
        for edge in range(first, 0, -length):
            count = min(edge, length)
            side[..., edge - count : edge] = side[..., edge : edge + count][
                ..., ::-1
            ]
        first = lines.shape[-1] - first - length


def filled(planes: Array) -> Array:
    """Give each NaN of a stack the nearest value in its plane, in place.

    Planes with no value become 0.
    """
    xp, area = library(planes), math.prod(planes.shape[1:])
    for numbers, pairs in _nearest_present(xp.isnan(planes)):
        if pairs.size:
            holes, nearest = pairs[:, None] + area * numbers[:, None]
            xp.put(planes, holes, planes.take(nearest))
        else:
            planes[numbers] = 0
    return planes


def per_mask(
    function: Callable[[np.ndarray], np.ndarray],
) -> Callable[[Array], Iterator[tuple[Array, Array]]]:
    """Apply a function once to each mask of a stack that is not empty.

    Each result comes with the numbers of the planes that have that mask, as a
    volume's planes often share one. A GPU is waited for only once.
    """

    @lru_cache(maxsize=8)
    def of_bits(bits: bytes, shape: tuple[int, int]) -> np.ndarray:
        mask = np.unpackbits(
            np.frombuffer(bits, np.uint8), count=shape[0] * shape[1]
        )
        return function(mask.view(bool).reshape(shape))

    def of_masks(masks: Array) -> Iterator[tuple[Array, Array]]:
        xp, planes = library(masks), defaultdict(list)
        for number, mask in enumerate(to_host(masks)):
            if mask.any():
                planes[np.packbits(mask).tobytes()].append(number)
        for bits, numbers in planes.items():
            found = of_bits(bits, masks.shape[1:])
            yield xp.asarray(numbers), xp.asarray(found)

    return of_masks


@per_mask
def _nearest_present(missing: np.ndarray) -> np.ndarray:
    """Return flat indices: of missing pixels, and of the nearest others."""
    from scipy import ndimage

    if missing.all():
        return np.empty((2, 0), np.intp)
    rows, columns = ndimage.distance_transform_edt(
        missing, return_distances=False, return_indices=True
    )
    nearest = rows[missing] * missing.shape[1] + columns[missing]
    return np.stack([np.flatnonzero(missing), nearest])


def without_margins(margins: Margins) -> tuple[slice, slice, slice]:
    """Return the index of the interior of a (plane, y, x, ...) block."""
    rows, columns = (slice(first, -last or None) for first, last in margins)
    return slice(None), rows, columns
