"""Fusing plain arrays, which have no place in the world and no record."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import FusionError, Keyword
from ..image import Array, SpatialImage
from ..lazy.execution import execution, is_lazy
from ..lazy.memory import in_memory, sliced
from ..lazy.tiling import Request
from ..methods import method_for
from ..recipe import Recipe
from .inputs import (
    as_array,
    check_channels,
    checked_axis,
    source_arrays,
)
from .outline import outline_of
from .run import fused_arrays
from .survey import Plan, survey

#: Names for the axes of an array once its plane and channels are last.
_AXES = 'tcqzyxs'


def apply_source_map(
    labels: Array,
    sources: Sequence[Array] | Array,
    *,
    stack_axis: int | None = None,
    channel_axis: int | None = None,
) -> Array:
    """Take each pixel from the source that `labels` names.

    This carries one channel's decisions over to another. The sources have
    the shape of `labels`, or a `channel_axis` more, by default the last.
    Label 0 takes the first source. The result keeps the sources' dtype.

    Examples
    --------
    >>> apply_source_map([[1, 2]], [[[10, 11]], [[20, 21]]])
    array([[10, 21]])
    """
    labels = labels.data if isinstance(labels, SpatialImage) else labels
    labels = as_array(labels, 'The source map')
    arrays = source_arrays(sources, stack_axis)
    _check_labels(labels, len(arrays))
    grids = [array.shape for array in arrays]
    given, shapes = labels.shape, _shown(grids)
    if any(array.ndim == labels.ndim + 1 for array in arrays):
        axis = labels.ndim
        if channel_axis is not None:
            axis = _axis_in_slice(
                'channel_axis', channel_axis, axis + 1, stack_axis
            )
        labels, *arrays = (
            np.expand_dims(a, axis) if a.ndim == labels.ndim else a
            for a in (labels, *arrays)
        )
        check_channels([a.shape[axis] for a in arrays if a.ndim > axis])
        grids = [(*a.shape[:axis], 1, *a.shape[axis + 1 :]) for a in arrays]
    if set(grids) != {labels.shape}:
        raise FusionError(
            f'The source map has shape {given}, and the sources {shapes}; '
            'give sources on the grid that was fused, and channel_axis if '
            'their channels are not last.'
        )
    result = arrays[0]
    for label, array in enumerate(arrays[1:], 2):
        result = np.where(labels == label, array, result)
    return result


def _check_labels(labels: Array, count: int) -> None:
    whole = labels.dtype.kind in 'iuf' and labels.size > 0
    if whole and is_lazy(labels):
        return
    if not whole or (labels < 0).any() or (labels != labels.round()).any():
        raise FusionError(
            'A source map holds whole numbers from 0; give the one that '
            'source_map returned, before any scaling or interpolation.'
        )
    if labels.max() > count:
        raise FusionError(
            f'The source map names source {labels.max():g}, and there are '
            f'only {count}; give as many as were fused.'
        )


def steady_fusion(
    recipe: Recipe, device: str = 'cpu', **running: Any
) -> Callable[[Sequence[Array]], Array]:
    """Return a fusion that keeps what it finds from the first sources given.

    A check can then change a source without moving roles or noise.
    It repeats no warning about the recipe.
    """
    first: list[Plan] = []

    def as_first(planned: Plan) -> Plan:
        first[:] = first or [planned]
        return replace(planned, passes=first[0].passes, notes=())

    def fused(sources: Sequence[Array]) -> Array:
        with execution(**running):
            return fuse_arrays(sources, recipe, device, False, as_first)

    return fused


def fuse_arrays(
    sources: Any,
    recipe: Recipe,
    device: str,
    labelled: bool,
    amended: Callable[[Plan], Plan] = lambda planned: planned,
) -> Array:
    if recipe.registers or any(recipe.transforms or ()):
        raise FusionError(
            'Arrays are fused as they lie; to register or move them, wrap '
            'each in a SpatialImage and call fuse_images.'
        )
    if recipe.suv:
        raise FusionError(
            Keyword('suv'),
            ' needs a header, which arrays lack; give images to fuse_images.',
        )
    arrays = source_arrays(sources, recipe.stack_axis, recipe.stack_range)
    order = _axis_order(arrays, recipe)
    arrays = [_laid_out(array, order) for array in arrays]
    if apart := not labelled and _decides_by_channel(arrays, recipe):
        # As frames, which never share a decision.
        arrays = [
            sliced(np.moveaxis(array, -1, 0), (..., None))
            for array in np.broadcast_arrays(*arrays)
        ]
    *leading, height, width, _ = arrays[0].shape
    surplus = arrays[0].ndim - len(_AXES)
    if surplus > 0:
        arrays = [a.reshape(-1, *a.shape[surplus + 1 :]) for a in arrays]
    images = [SpatialImage(a, axes=_AXES[-a.ndim :]) for a in arrays]
    recipe = recipe.replace(plane_axes=(-2, -1), registration='none')
    planned = amended(survey(outline_of(images, recipe)))
    lazy, volume = any(map(is_lazy, arrays)), 'z' in images[0].axes
    request = Request(labelled, lazy, device, volume)
    fused, labels, _ = fused_arrays(planned, request)
    for note in planned.notes:
        warnings.warn(note, stacklevel=3)
    fused = planned.alignment.restore(labels if labelled else fused, True).data
    if not lazy:
        (fused,) = in_memory(fused, stage='Fusing')
    fused = fused.reshape(*leading, height, width, -1)
    fused = np.moveaxis(sliced(fused, (..., 0)), 0, -1) if apart else fused
    fused = fused.transpose(np.argsort(order).tolist())
    is_grey = recipe.channel_axis is None and fused.shape[order[-1]] == 1
    channel = (*[slice(None)] * order[-1], 0)
    return sliced(fused, channel) if labelled or is_grey else fused


def _decides_by_channel(arrays: list[Array], recipe: Recipe) -> bool:
    """Tell whether channels that are no colours would share one choice."""
    counts = {array.shape[-1] for array in arrays}
    check_channels(counts)
    is_plane = arrays[0].ndim == 3
    return (
        max(counts) not in (1, 3)
        and 'focus_channel' in method_for(recipe).options
        and recipe.focus_channel is None
        # Single planes are refused that, and must not pass for a volume.
        and not (recipe.three_plane and is_plane)
    )


def _axis_in_slice(
    name: str, axis: int | str, count: int, stack_axis: int | str | None
) -> int:
    """Count an axis without the one that a stack was split along."""
    if stack_axis is None:
        return checked_axis(name, axis, count)
    axis = checked_axis(name, axis, count + 1)
    split = checked_axis('stack_axis', stack_axis, count + 1)
    if axis == split:
        raise FusionError(
            f'{name} and stack_axis both name axis {axis}; give each its own.'
        )
    return axis - (axis > split)


def _axis_order(arrays: list[Array], recipe: Recipe) -> list[int]:
    """Return the order that puts the plane and then the channels last.

    Without a channel axis, the last entry stands for one that is added.
    """
    shape = max((array.shape for array in arrays), key=len)
    in_slice = partial(
        _axis_in_slice, count=len(shape), stack_axis=recipe.stack_axis
    )
    channel = len(shape)
    if recipe.channel_axis is not None:
        channel = in_slice('channel_axis', recipe.channel_axis)
    elif len(shape) > 2 and shape[-1] in (3, 4) and not recipe.plane_axes:
        raise FusionError(
            f'The last axis has length {shape[-1]}, which may be colour; give '
            'channel_axis=-1 if it is, and plane_axes if it is not.'
        )
    spatial = [axis for axis in range(len(shape)) if axis != channel]
    # Axes of length 1, as in a one-slice volume, would leave only lines.
    plane = sorted(sorted(spatial, key=lambda axis: shape[axis] > 1)[-2:])
    if recipe.plane_axes:
        plane = sorted(
            in_slice('plane_axes', axis) for axis in recipe.plane_axes
        )
    if len(set(plane) - {channel}) < 2:
        raise FusionError(
            f'Shape {shape} leaves no plane to fuse; plane_axes must be two '
            'different axes, and neither may be channel_axis.'
        )
    grids = {
        a.shape if a.ndim < len(shape) else tuple(a.shape[i] for i in spatial)
        for a in arrays
    }
    if len(grids) > 1:
        raise FusionError(
            f'The sources have shapes {_shown([a.shape for a in arrays])}; '
            'put them on one grid, or give their geometry to fuse_images.'
        )
    others = [axis for axis in spatial if axis not in plane]
    if recipe.three_plane:
        # The volume's third axis is the one nearest to the plane's.
        others.sort(key=lambda axis: -sum(abs(axis - p) for p in plane))
    return [*others, *plane, channel]


def _shown(shapes: list[tuple[int, ...]]) -> str:
    return ' and '.join(map(str, dict.fromkeys(shapes)))


def _laid_out(array: Array, order: list[int]) -> Array:
    if array.ndim < len(order):
        array = sliced(array, (*[slice(None)] * order[-1], None))
    return array.transpose(order)
