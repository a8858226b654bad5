"""Going between arrays in memory and dask arrays, without spare copies."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..device import Array, library
from .chunks import box_at, chunk_spans, chunks_of, slices_of
from .execution import compute, is_lazy
from .slabs import Visit, plane_order, visit_blocks
from .workers import shares_memory


def as_dask(
    array: Array,
    chunks: Any,
    *,
    halos: Sequence[int] = (),
    by_content: bool = False,
) -> Array:
    """Return `array` in `chunks`, without the copy that `from_array` makes.

    Each chunk takes in `halos` of its neighbours, one for each axis. With
    `by_content`, equal arrays get equal names in any process.
    """
    from dask.array.core import normalize_chunks
    from dask.base import tokenize

    from .layers import from_tasks, own_tiles
    from .regions import cut

    chunks = normalize_chunks(chunks, array.shape, dtype=array.dtype)
    spans = list(map(chunk_spans, chunks, halos or itertools.repeat(0)))
    chunks = chunks_of(spans)
    if not is_lazy(array):
        token = tokenize(array, spans) if by_content else uuid.uuid4().hex
        task = partial(_view_task, array, spans)
        return from_tasks(f'source-{token}', task, chunks, array)
    if chunks == array.chunks:
        return array
    if any(halos) and (tiles := own_tiles(array)):
        return tiles(spans)
    pairs = zip(array.chunksize, chunks, strict=True)
    depth = max((size for size, new in pairs if max(new) == 1), default=1)
    return cut(array, spans, depth)


def _view_task(array: Array, spans: list[Any], key: Any) -> Any:
    from dask.task_spec import DataNode

    return DataNode(key, array[slices_of(box_at(spans, key[1:]))])


def sliced(array: Array, index: Any) -> Array:
    """Return ``array[index]``, without a task for each of dask's chunks.

    `index` holds integers, None, Ellipsis, and slices with a step of 1 or -1.
    """
    if not is_lazy(array):
        return array[index]
    from .slicing import lazy_slice

    return lazy_slice(array, index)


def block_library(array: Array) -> Any:
    """Return NumPy or CuPy, whichever holds the array or its blocks."""
    if not is_lazy(array):
        return library(array)
    from dask.array.utils import meta_from_array

    return library(meta_from_array(array))


def in_memory(*arrays: Array, stage: str) -> tuple[Array, ...]:
    """Compute lazy arrays together, each straight into its final place."""
    lazy = list(filter(is_lazy, arrays))
    if not lazy or not all(array.ndim for array in lazy):
        return compute(*arrays, stage=stage)
    targets = list(map(_empty_like, lazy))
    in_place = shares_memory()
    visits = [
        Visit(array, target.__setitem__) if in_place else Visit(array)
        for array, target in zip(lazy, targets, strict=True)
    ]
    # Each frame of a series needs all of a source that has no frames. Slabs
    # would make that source again and again.
    in_step = all(
        array.shape == lazy[0].shape
        or array.npartitions == lazy[0].npartitions
        for array in lazy
    )
    size = None if in_step else sum(array.npartitions for array in lazy)
    for number, region, block in visit_blocks(visits, stage, size):
        if not in_place:
            targets[number][region] = block
    return tuple(targets.pop(0) if is_lazy(a) else a for a in arrays)


def _empty_like(lazy: Array) -> Array:
    """Lay an array out so that planes are contiguous, whatever their axes."""
    order = plane_order(lazy)
    shape = [lazy.shape[axis] for axis in order]
    empty = block_library(lazy).empty(shape, lazy.dtype)
    return empty.transpose(np.argsort(order).tolist())
