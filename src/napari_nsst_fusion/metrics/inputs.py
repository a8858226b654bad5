"""Checking what is to be scored, and laying it out as planes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..device import on_gpu
from ..errors import FusionError, Keyword
from ..image import Array
from ..lazy.memory import sliced

ChannelAxis = int | Literal['auto'] | None
RANGE_EXAMPLE = Keyword('data_range', (0, 4095))
_RANGE_FORMS = (
    'give a width from 0, one (low, high), or one of those for each source '
    'and then the fused image'
)


@dataclass(frozen=True)
class Scale:
    """The values of an array that map to grey levels 0 and 255."""

    name: str
    low: float
    high: float
    #: Floats are taken to lie in 0..1, which is checked as they stream by.
    assumed: bool = False


@dataclass(frozen=True)
class Inputs:
    """Arrays laid out as (*leading, y, x, channel), with their scales.

    The sources come first, then the fused image, then the mask if any. An
    array has length 1 along any axis that it is broadcast over.
    """

    arrays: list[Array]
    scales: list[Scale]
    shape: tuple[int, ...]


def checked_inputs(
    sources: Sequence[Array],
    fused: Array,
    data_range: Any,
    mask: Array | None,
    channel_axis: ChannelAxis,
    plane_axes: Sequence[int] | None,
) -> Inputs:
    names = array_names(len(sources))
    arrays = list(map(_as_array, [*sources, fused], names))
    ranges = range_of_each(data_range, len(arrays))
    scales = list(map(checked_scale, arrays, ranges, names))

    fullest = max(reversed(arrays), key=lambda array: array.ndim)
    channel_axis = _channel_axis(channel_axis, fullest.shape)
    ndim = fullest.ndim - (channel_axis is not None)
    order = _plane_order(plane_axes, fullest.ndim, channel_axis)

    def laid_out(array: Array, name: str) -> Array:
        if np.ma.isMaskedArray(array):
            array = np.ma.filled(array.astype(float), np.nan)
        if channel_axis is not None and array.ndim == ndim + 1:
            array = np.moveaxis(array, channel_axis, -1)
        elif array.ndim == ndim:
            array = sliced(array, (..., None))
        else:
            raise _mismatch(name, array.shape, fullest.shape)
        return array.transpose(*order, ndim)

    planes = list(map(laid_out, arrays, names))
    shape = (*planes[-1].shape[:-1], max(p.shape[-1] for p in planes))
    if mask is not None:
        mask = _as_array(mask, 'the mask')
        names.append('the mask')
        arrays.append(mask)
        planes.append(
            laid_out(sliced(mask, (None,) * (ndim - mask.ndim)), names[-1])
        )
    for name, array, laid in zip(names, arrays, planes, strict=True):
        if laid.shape[-3:-1] != shape[-3:-1] or any(
            length not in (1, full)
            for length, full in zip(laid.shape, shape, strict=True)
        ):
            raise _mismatch(name, array.shape, arrays[len(sources)].shape)
    return Inputs(planes, scales, shape)


def array_names(sources: int) -> list[str]:
    if not sources:
        raise FusionError('There are no sources; give a list of them.')
    return [*(f'source {n + 1}' for n in range(sources)), 'the fused image']


def _mismatch(name: str, shape: Any, expected: Any) -> FusionError:
    return FusionError(
        f'The shape of {name} is {shape}, which does not match {expected}; '
        'resample everything onto one grid first.'
    )


def _as_array(array: Any, name: str) -> Array:
    if hasattr(array, 'affine'):
        raise FusionError(
            'score takes plain arrays; give images to score_images, which '
            'aligns them first.'
        )
    if on_gpu(array):
        array = array.get()
    elif hasattr(array, 'chunks') and not isinstance(array, np.ndarray):
        import dask.array as da

        array = da.asarray(array)
    elif not np.ma.isMaskedArray(array):
        array = np.asarray(array)
    if array.dtype.kind not in 'buif' or array.ndim < 2 or not array.size:
        raise FusionError(
            f'Cannot score {name}, of shape {array.shape} and type '
            f'{array.dtype}; give arrays of real numbers with two or more '
            'axes, the sources in a list.'
        )
    return array


def range_of_each(data_range: Any, count: int) -> list[Any]:
    if data_range is None or not np.iterable(data_range):
        return [data_range] * count
    ranges = list(data_range)
    if len(ranges) == 2 and all(isinstance(r, numbers.Real) for r in ranges):
        return [ranges] * count
    if len(ranges) != count:
        raise FusionError(
            Keyword('data_range'),
            f' has {len(ranges)} entries for {count} arrays; {_RANGE_FORMS}.',
        )
    return ranges


def checked_scale(array: Array, given: Any, name: str) -> Scale:
    if given is None:
        if array.dtype == np.uint8:
            return Scale(name, 0.0, 255.0)
        if array.dtype.kind in 'bf':
            return Scale(name, 0.0, 1.0, assumed=True)
        raise FusionError(
            f'The range of {name} cannot be told from its type, '
            f'{array.dtype}; give one, as in ',
            RANGE_EXAMPLE,
            '.',
        )
    try:
        low, high = map(float, given if np.iterable(given) else (0, given))
    except (TypeError, ValueError):
        low = high = math.nan
    if isinstance(given, str) or not 0 < high - low < math.inf:
        raise FusionError(
            Keyword('data_range', given),
            f' is not valid; {_RANGE_FORMS}, with low < high.',
        )
    return Scale(name, low, high)


def _channel_axis(axis: ChannelAxis, shape: tuple[int, ...]) -> int | None:
    if axis == 'auto':
        if len(shape) > 2 and shape[-1] == 4:
            raise FusionError(
                f'The last axis of shape {shape} may be RGBA or four slices; '
                'drop the alpha channel, or give channel_axis=-1 or None.'
            )
        return len(shape) - 1 if len(shape) > 2 and shape[-1] == 3 else None
    if axis is None:
        return None
    if len(shape) < 3 or axis not in range(-len(shape), len(shape)):
        raise FusionError(
            f'channel_axis={axis!r} does not fit shape {shape}; name an axis '
            'that leaves two for the plane.'
        )
    return axis % len(shape)


def _plane_order(
    plane_axes: Sequence[int] | None, ndim: int, channel_axis: int | None
) -> list[int]:
    """Return the order of a grey array's axes that puts the plane last."""
    axes = [axis for axis in range(ndim) if axis != channel_axis]
    if plane_axes is None:
        return list(range(len(axes)))
    plane = [a % ndim if a in range(-ndim, ndim) else -1 for a in plane_axes]
    if len(plane) != 2 or len(set(plane) & set(axes)) != 2:
        raise FusionError(
            Keyword('plane_axes', tuple(plane_axes)),
            f' is not valid; give two of the axes {axes}.',
        )
    order = [axis for axis in axes if axis not in plane] + plane
    return [axes.index(axis) for axis in order]
