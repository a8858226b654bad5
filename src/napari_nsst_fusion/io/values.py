"""Getting an image's values ready for a file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..device import on_gpu
from ..errors import FusionError
from ..image import Array, SpatialImage
from ..lazy.execution import execution, report
from ..lazy.memory import in_memory, is_lazy, sliced
from ..lazy.slabs import Visit, visit_blocks

STAGE = 'Writing'
#: Large enough for a clinical volume, since slabs repeat work that they share.
SLAB_BYTES = 512 * 2**20


def storable(image: SpatialImage) -> SpatialImage:
    """Return the image on the host, in a dtype that every format has."""
    data = image.data
    if on_gpu(data):
        data = data.get()
    elif not is_lazy(data) and not isinstance(data, np.ndarray):
        import dask.array as da

        data = da.from_array(data)
    if data.dtype.kind not in 'buif' or 0 in data.shape:
        raise FusionError(
            f'Cannot write {data.dtype} data of shape {data.shape}; give real '
            'numbers, and at least one along each axis.'
        )
    if data.dtype.itemsize > 8:
        raise FusionError(
            f'Cannot write {data.dtype} data; convert it to float64 first.'
        )
    dtype = np.dtype(image.metadata.get('storage_dtype') or data.dtype)
    dtype = np.dtype({'b1': 'u1', 'f2': 'f4'}.get(dtype.str[1:], dtype.name))
    if dtype.kind == 'f' or np.can_cast(data.dtype, dtype):
        return replace(image, data=data.astype(dtype, copy=False))
    return replace(image, data=_rounded(data, dtype))


def as_levels(
    image: SpatialImage, dtype: str, losses: list[str]
) -> SpatialImage:
    """Spread the image's range over an unsigned type, and say so."""
    data, top = image.data, np.iinfo(dtype).max
    if data.dtype == dtype:
        return image
    low, high = image.metadata.get('value_range') or _level_range(data)
    is_fused = image.metadata.get('value_units') == 'fused, not quantitative'
    # Colours that are only for the eye lose nothing in 8 bits.
    if not (is_fused and image.is_colour):
        losses.append(
            f'Values from {low:g} to {high:g} were rounded to 0..{top}; '
            'OME-TIFF, OME-Zarr and NRRD keep them as they are.'
        )
    gain = top / (high - low) if high > low else 0.0
    metadata = image.metadata | {'value_range': [0, top]}
    metadata.pop('padding_value', None)
    if not is_fused:
        metadata.pop('value_units', None)
    data = _rounded(data, np.dtype(dtype), low, gain)
    return replace(image, data=data, metadata=metadata)


def finite_extremes(data: Array) -> tuple[float, float]:
    if is_lazy(data):
        visit = Visit(data, lambda _, block: _extremes(block))
        blocks = visit_blocks([visit], 'Finding the range')
        ends = [end for *_, found in blocks for end in found]
    else:
        ends = _extremes(data)
    return min(ends, default=math.inf), max(ends, default=-math.inf)


def display_range(
    blocks: Iterable[np.ndarray], padding: float | None = None
) -> tuple[float, float]:
    """Return the range of the finite values but `padding`; never empty."""
    ends = [end for block in blocks for end in _extremes(block, padding)]
    low, high = (min(ends), max(ends)) if ends else (0.0, 1.0)
    return low, high if high > low else low + max(abs(low), 1.0)


def _extremes(values: np.ndarray, padding: float | None = None) -> list[float]:
    ends = [float(values.min()), float(values.max())]
    if np.isfinite(ends).all() and padding not in ends:
        return ends
    values = values[np.isfinite(values) & (values != padding)]
    return _extremes(values) if values.size else []


def _level_range(data: Array) -> tuple[float, float]:
    low, high = finite_extremes(data)
    if data.dtype.kind == 'f' and low >= 0 and high <= 1:
        return 0.0, 1.0
    if data.dtype.kind != 'f' and low >= 0 and high <= 255:
        return 0.0, 255.0
    return low, high


def _rounded(
    data: Array, dtype: np.dtype, low: float = 0, gain: float = 1
) -> Array:
    convert = partial(_round_block, to=dtype, low=low, gain=gain)
    if is_lazy(data):
        return data.map_blocks(convert, meta=np.empty((0,) * data.ndim, dtype))
    return convert(data)


def _round_block(
    block: np.ndarray, to: np.dtype, low: float, gain: float
) -> np.ndarray:
    limits = np.iinfo(to)
    values = np.subtract(block, low, dtype=np.result_type(block, to, 'f4'))
    values *= gain
    values[np.isnan(values)] = 0
    np.clip(values, limits.min, limits.max, out=values)
    return np.rint(values, out=values).astype(to)


def progress_between(start: float, stop: float) -> AbstractContextManager[Any]:
    """Report the work inside as one stretch of the whole write."""
    outside = copy_context()
    return execution(
        progress=lambda _, done: outside.run(
            report, STAGE, start + done * (stop - start)
        )
    )


def slabs(data: Array, whole_axes: int = 1) -> Iterator[np.ndarray]:
    """Give the values in C order, in little-endian pieces of bounded size.

    Pieces end where dask's chunks do, so that none is computed twice. The
    last `whole_axes` axes are never cut.
    """
    done = 0
    for part in _parts(data, whole_axes):
        share = part.size / data.size
        with progress_between(done / data.size, done / data.size + share):
            (values,) = in_memory(part, stage=STAGE)
        yield np.ascontiguousarray(values, data.dtype.newbyteorder('<'))
        done += part.size
    report(STAGE, 1.0)


def _parts(data: Array, whole_axes: int) -> Iterator[Array]:
    if data.nbytes <= SLAB_BYTES or data.ndim <= whole_axes:
        yield data
        return
    row_bytes = math.prod(data.shape[1:]) * data.dtype.itemsize
    lengths = data.chunks[0] if is_lazy(data) else (1,) * len(data)
    cuts, position = [0], 0
    for length in lengths:
        too_large = (position + length - cuts[-1]) * row_bytes > SLAB_BYTES
        if too_large and position > cuts[-1]:
            cuts.append(position)
        position += length
    for start, stop in zip(cuts, [*cuts[1:], position], strict=True):
        if stop - start == 1:
            yield from _parts(sliced(data, start), whole_axes)
        else:
            yield sliced(data, slice(start, stop))
