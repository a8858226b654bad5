"""Matching the brightness of tiles and views, from where they overlap."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...geometry.alignment import Alignment
from ...image import Array
from ...lazy.chunks import MAX_PLANE_PIXELS, Box, working_chunks
from ...lazy.execution import is_lazy
from ...lazy.memory import as_dask
from .overlaps import Pair, reconciled, samples

#: As logarithms: the closest that a ratio is trusted, and how far sources are
#: expected to differ.
_PRECISION, _SPREAD = 0.01, 0.15
#: A smaller difference is left to feathering, so that values stay exact.
_VISIBLE = 0.01
#: Blur and a slight shift change little in the means of such squares.
_CELL = 16


def fitted_gains(alignment: Alignment) -> np.ndarray | None:
    """Return (source, channel) factors that even the sources out, if any.

    They are the least-squares gains of Brown and Lowe (2007), in logarithms.
    The median source's are 1.
    """
    boxes, axes = alignment.boxes, alignment.layout.working.axes
    measured = {
        pair: list(map(_log_ratio, both.swapaxes(0, 1)))
        for pair, both in samples(alignment.parts, boxes, axes)
    }
    if len({len(channels) for channels in measured.values()}) != 1:
        return None
    pairs, logs = list(measured), []
    for ratios, errors in np.transpose([*measured.values()], (1, 2, 0)):
        ratios = ratios - _shared_by_direction(ratios, errors, pairs, boxes)
        # A difference that chance explains is none.
        ratios *= abs(ratios) > 2 * errors
        weights = _SPREAD**2 / (errors**2 + _PRECISION**2)
        fitted = reconciled(pairs, ratios, weights, len(boxes))
        # Of two sources the dimmer is kept, so that no value overflows.
        logs.append(fitted - np.sort(fitted)[len(boxes) // 2])
    shown = np.transpose(logs) * (np.abs(logs).T > _VISIBLE)
    return np.exp(shown) if shown.any() else None


def scaled(array: Array, gains: np.ndarray, axes: str) -> Array:
    """Multiply an (*axes[, colour]) array; lazily, unless it is small."""
    if (gains == 1).all():
        return array
    count = len(axes)
    if not is_lazy(array) and array.size > MAX_PLANE_PIXELS:
        chunks = (*working_chunks(array.shape[:count]), -1)[: array.ndim]
        array = as_dask(array, chunks, by_content=True)
    shape = [-1 if axis == 'c' else 1 for axis in axes] + [
        *array.shape[count:]
    ]
    return array * gains.astype(np.float32).reshape(shape)


def _shared_by_direction(
    ratios: np.ndarray,
    errors: np.ndarray,
    pairs: Sequence[Pair],
    boxes: Sequence[Box],
) -> np.ndarray:
    """Return the ratio that all overlaps in one direction have in common.

    Shading and bleaching dim the same side of every tile. Taken for a
    difference between the tiles, that would add up across the mosaic.
    """
    first, second = np.array(boxes)[np.transpose(pairs)]
    offsets = (second - first).mean(axis=-1) / np.ptp(first, axis=-1)
    ways = np.sign(offsets) * (abs(offsets) > 0.1)
    # A pair that is listed the other way round has the opposite ratio.
    signs = np.sign(ways @ 3.0 ** np.arange(ways.shape[1]))
    ways = ways * signs[:, None]
    shared = np.zeros(len(pairs))
    for way in np.unique(ways, axis=0):
        alike = (ways == way).all(axis=1) & np.isfinite(errors)
        if alike.sum() > 1:
            shared[alike] = np.median([0, *(ratios * signs)[alike]])
    return shared * signs


def _log_ratio(both: np.ndarray) -> tuple[float, float]:
    """Compare two (plane, y, x) samples: first over second, and its error."""
    cells = np.nan_to_num(both).astype(float)
    for axis in (-2, -1):
        length = cells.shape[axis]
        starts = np.arange(0, length, np.clip(length // 4, 1, _CELL))
        cells = np.add.reduceat(cells, starts, axis)
    totals = cells.sum(axis=(1, 2, 3))
    # Values of both signs, such as a CT's, have no brightness to speak of.
    if not (totals > abs(cells).sum(axis=(1, 2, 3)) / 2).all():
        return 0.0, math.inf
    error = np.linalg.norm(cells[0] / totals[0] - cells[1] / totals[1])
    return math.log(totals[0] / totals[1]), float(error)
