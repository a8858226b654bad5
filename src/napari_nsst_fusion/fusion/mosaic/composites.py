"""Laying tiles over each other: their maps, or themselves for scoring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from ...geometry.alignment import Layout
from ...geometry.extents import box_on
from ...image import Array, SpatialImage
from ...lazy.chunks import (
    Box,
    Spans,
    box_at,
    chunk_spans,
    reaching,
    working_chunks,
)
from ...lazy.memory import as_dask, sliced

#: Makes one block of those that several tiles have there.
Merge = Callable[..., np.ndarray]


def share_no_voxel(boxes: Sequence[Box]) -> bool:
    starts, stops = np.transpose(boxes, (2, 0, 1))
    return bool((starts.max(axis=0) >= stops.min(axis=0)).any())


def composites(
    arrays: Sequence[Array], boxes: Sequence[Box]
) -> tuple[Array, ...]:
    """Lay (..., y, x, channel) tiles over each other, in opposite orders.

    The two differ only in the overlaps.
    """
    order = sorted(range(len(boxes)), key=boxes.__getitem__)
    return tuple(
        _laid([arrays[i] for i in way], np.array([boxes[i] for i in way]))
        for way in (order, order[::-1])
    )


def merged(
    images: Sequence[SpatialImage], layout: Layout, merge: Merge
) -> Array:
    """Move an image as each source was, and merge to (..., y, x, channel)."""
    arrays, boxes = [], []
    for image, transform in zip(images, layout.transforms, strict=True):
        if (array := layout.placed(image, transform)) is not None:
            arrays.append(
                array if image.is_colour else sliced(array, (..., None))
            )
            boxes.append(box_on(image, layout.working, transform))
    return _laid(arrays, np.array(boxes), merge)


def highest(*blocks: np.ndarray) -> np.ndarray:
    return reduce(np.fmax, blocks).astype(np.float32, copy=False)


def topmost(top: np.ndarray, *below: np.ndarray) -> np.ndarray:
    for block in below:
        top = np.where(np.isnan(top), block, top)
    return top.astype(np.float32, copy=False)


def _laid(
    arrays: Sequence[Array], boxes: np.ndarray, merge: Merge = topmost
) -> Array:
    from ...lazy.layers import from_blocks

    *shape, channels = arrays[0].shape
    chunks = (*working_chunks(tuple(shape)), (channels,))
    tiles = [as_dask(array, chunks, by_content=True) for array in arrays]
    step = partial(_step, merge, boxes, list(map(chunk_spans, chunks[:-1])))
    return from_blocks('composite', step, tiles, chunks, np.empty(0, 'f4'))


def _step(
    merge: Merge, boxes: np.ndarray, spans: Spans, index: tuple[int, ...]
) -> tuple[Merge, list[int]]:
    return merge, reaching(boxes, box_at(spans, index[:-1])) or [0]
