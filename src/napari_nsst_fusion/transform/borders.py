"""Extending planes past their borders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiled.kernels import compiled, mirrored
from ..compiled.simd import aligned_array
from ..lazy.chunks import Margins as Margins
from .fft.panels import fast_length

_MAX_BORDER = 32


def reach(scales: int) -> int:
    """Return how far a pixel's influence on a fusion is still felt."""
    return max(3 * 2**scales, 16)


def mirror_padded(
    stacks: Sequence[np.ndarray],
    halo: int,
    margins: Margins = ((0, 0), (0, 0)),
) -> tuple[np.ndarray, tuple[Any, slice, slice]]:
    """Pad (plane, y, x) stacks to a fast size, as one float32 array.

    Return with it the index of the interior. Sides without `margins` are
    mirrored as far as a tile's `halo`, up to a limit, which keeps the FFT from
    wrapping one side onto the other. A stack of one plane is repeated.
    """
    border = min(halo, _MAX_BORDER)
    lengths, firsts, inside = [], [], []
    for length, (before, after) in zip(
        stacks[0].shape[1:], margins, strict=True
    ):
        least = [0 if margin else border for margin in (before, after)]
        lengths.append(fast_length(length + sum(least)))
        first = least[0] + (lengths[-1] - length - sum(least)) // 2
        firsts.append(first)
        inside.append(slice(first + before, first + length - after))
    shape = len(stacks), max(map(len, stacks)), *lengths
    padded = aligned_array(shape, np.float32)
    for planes, stack in zip(padded, stacks, strict=True):
        _pad(planes, np.ascontiguousarray(stack, np.float32), *firsts)
    return padded, (..., inside[0], inside[1])


@compiled
def _pad(padded: np.ndarray, planes: np.ndarray, top: int, left: int) -> None:
    count, height, width = planes.shape
    for n in range(len(padded)):
        for y in range(padded.shape[1]):
            row = padded[n, y]
            values = planes[n % count, mirrored(y - top, height)]
            for x in range(left):
                row[x] = values[mirrored(x - left, width)]
            for x in range(width):
                row[np.uintp(left + x)] = values[x]
            for x in range(left + width, len(row)):
                row[x] = values[mirrored(x - left, width)]


def without_margins(margins: Margins) -> tuple[slice, slice, slice]:
    """Return the index of the interior of a (plane, y, x, ...) block."""
    rows, columns = (slice(first, -last or None) for first, last in margins)
    return slice(None), rows, columns
