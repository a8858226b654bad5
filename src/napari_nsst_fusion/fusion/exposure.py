"""Evening out the exposure of the photographs in a focus stack.

Defocus moves light about and keeps its sum, so frames that differ by one
factor all over were exposed differently. In fluorescence, brightness that
varies with depth is the specimen's own, so every doubt leaves a stack alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..device import library
from ..geometry.alignment import Alignment
from ..image import Array, SpatialImage
from ..lazy.chunks import working_chunks
from ..lazy.execution import is_lazy
from ..lazy.memory import as_dask, block_library
from ..lazy.sampling import sample_patches

#: Frames are compared by the means of squares of this many pixels a side.
_CELL, _MIN_CELLS = 16, 8
#: A smaller difference does not show, and is not worth changing values for.
_VISIBLE = 0.02
#: The cells must agree on a frame's factor to this share of its logarithm.
_AGREEMENT = 0.3
#: A scene is lit, rather than glowing in the dark, if its median cell has
#: this share of the brightness of its brightest.
_LIT = 0.15
#: Flicker makes the squares of a curve's second differences add up to three
#: times those of its first. Bleaching and a specimen's depth give under 0.5.
_ERRATIC = 0.7


def with_matched_exposure(
    alignment: Alignment, stored: Sequence[SpatialImage]
) -> tuple[Alignment, np.ndarray | None]:
    """Scale each frame to the exposure of the median one, by channel.

    The (frame, channel) factors are returned too, if any is not 1.
    """
    colour = all(image.is_colour for image in stored)
    colour = colour and all(a.shape[-1] == 3 for a in alignment.arrays)
    bytes_only = all(image.data.dtype == np.uint8 for image in stored)
    arrays = alignment.with_channel_axis()
    if not (colour or bytes_only) or len({a.shape for a in arrays}) > 1:
        return alignment, None
    if arrays[0].ndim > 3 or arrays[0].shape[-1] != (3 if colour else 1):
        return alignment, None
    # One frame at a time, so that a deep stack takes no more memory.
    cells = np.array([_cell_means(sample_patches([a])[0][0]) for a in arrays])
    gains = exposure_gains(cells, may_drift=colour and bytes_only)
    if (gains == 1).all():
        return alignment, None
    scaled = map(_scaled, alignment.arrays, gains, stored)
    return replace(alignment, arrays=tuple(scaled)), gains


def exposure_gains(cells: np.ndarray, may_drift: bool) -> np.ndarray:
    """Return (frame, channel) factors for (frame, cell, channel) means.

    Unless exposure `may_drift`, a smooth change along the stack is kept.
    """
    unchanged = np.ones(cells.shape[::2])
    cells = cells[:, np.isfinite(cells).all(axis=(0, 2))]
    if cells.shape[1] < _MIN_CELLS:
        return unchanged
    typical = cells[np.argsort(cells.mean(axis=(1, 2)))[len(cells) // 2]]
    brightness = typical.mean(axis=1)
    lit = (brightness > _LIT * brightness.max()) & (cells > 0).all(axis=(0, 2))
    if lit.mean() < 0.5:
        return unchanged
    ratios = np.log(typical[lit] / cells[:, lit])
    logs = np.median(ratios, axis=1)
    scatter = np.median(abs(ratios - logs[:, None]), axis=1).mean(axis=1)
    first, second = (np.diff(logs, n, axis=0) for n in (1, 2))
    if not may_drift and (second**2).sum() < _ERRATIC * (first**2).sum():
        return unchanged
    size = abs(logs).max(axis=1)
    differs = (size > _VISIBLE) & (scatter < _AGREEMENT * size)
    return np.exp(logs * differs[:, None])


def _cell_means(patches: np.ndarray) -> np.ndarray:
    """Return (cell, channel) means of (patch, y, x, channel) values."""
    count, height, width, channels = patches.shape
    rows, columns = height // _CELL, width // _CELL
    cells = patches[:, : rows * _CELL, : columns * _CELL].reshape(
        count * rows, _CELL, columns, _CELL, channels
    )
    with np.errstate(over='ignore', invalid='ignore'):
        sums = cells.sum(axis=1, dtype=float).sum(axis=2)
    return sums.reshape(-1, channels) / _CELL**2


def _scaled(array: Array, gains: np.ndarray, stored: SpatialImage) -> Array:
    if (gains == 1).all():
        return array
    if not is_lazy(array):
        tiles = working_chunks(array.shape[:2])
        array = as_dask(array, (*tiles, -1)[: array.ndim], by_content=True)
    kind = stored.data.dtype
    top = float(np.iinfo(kind).max) if kind.kind in 'iu' else np.inf
    empty = block_library(array).empty(0, np.float32)
    return array.map_blocks(_scaled_block, gains.tolist(), top, meta=empty)


def _scaled_block(block: Array, gains: list[float], top: float) -> Array:
    scaled = block * library(block).asarray(gains, np.float32)
    return scaled.clip(max=top).astype(np.float32, copy=False)
