"""Fusing arrays that lie on one grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import FusionError, Keyword
from ..image import Array, SpatialImage
from ..lazy.execution import execution, is_lazy
from ..lazy.memory import sliced
from ..methods import method_for
from ..options import documents_options
from ..recipe import Recipe
from .inputs import (
    as_array,
    check_channels,
    checked_axis,
    make_recipe,
    source_arrays,
)
from .plan import Plan, plan
from .run import run

#: Names for the axes of an array once its plane and channels are last.
_AXES = 'tcqzyxs'


@documents_options
def fuse(
    sources: Sequence[Array] | Array,
    *,
    preset: str | None = None,
    recipe: Recipe | None = None,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Array:
    """Fuse two or more arrays that lie on one grid.

    Parameters
    ----------
    sources : sequence of arrays
        NumPy, dask or CuPy, with two or more axes; or one array, with
        `stack_axis`. NaN marks missing data.
    preset : {'multimodal', 'focus', 'views', 'paper'}
        'multimodal' by default. 'paper' follows Jabason, Ahmad and Swamy
        (2019), "Multimodal neuroimaging fusion in nonsubsampled shearlet
        domain using location-scale distribution by maximizing the high
        frequency subband energy".
    recipe : Recipe, optional
        In place of the preset.
    device : {'cpu', 'gpu'}
    workers, scheduler : optional
        As for `execution`.
    **options
        Any field of `Recipe`.

    Returns
    -------
    float32 array
        Lazy if a source is. In 0..1, or with 'focus' and 'views' in the
        sources' units.

    References
    ----------
    Easley, Labate and Lim (2008), "Sparse directional image representations
    using the discrete shearlet transform", :doi:`10.1016/j.acha.2007.09.003`.

    Examples
    --------
    >>> mr, ct = np.zeros((2, 64, 64))
    >>> mr[8:24, 8:24], ct[40:56, 40:56] = 900, 1200
    >>> fused = fuse([mr, ct])
    >>> fused.dtype, bool(fused[16, 16] > 0.5 and fused[48, 48] > 0.5)
    (dtype('float32'), True)
    """
    recipe = make_recipe(preset, recipe, options)
    with execution(workers=workers, scheduler=scheduler):
        return _fuse(sources, recipe, device, labelled=False)


def source_map(
    sources: Sequence[Array] | Array,
    *,
    preset: str | None = None,
    recipe: Recipe | None = None,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Array:
    """Return which source supplies each pixel's detail, counted from 1.

    For a focus stack this is its depth map. 0 marks pixels with no detail.
    The parameters are those of `fuse`.

    Examples
    --------
    >>> stack = np.full((2, 64, 128), 0.5)
    >>> texture = np.random.default_rng(0).random((64, 64))
    >>> stack[0, :, :64] = stack[1, :, 64:] = texture
    >>> source_map(stack, preset='focus', stack_axis=0)[32, [10, 120]]
    array([1, 2], dtype=uint8)
    """
    recipe = make_recipe(preset, recipe, options)
    with execution(workers=workers, scheduler=scheduler):
        return _fuse(sources, recipe, device, labelled=True)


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
            axis = _own_axis(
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
            return _fuse(sources, recipe, device, False, as_first)

    return fused


def _fuse(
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
    recipe = recipe.replace(plane_axes=(-2, -1))
    lazy = any(map(is_lazy, arrays))
    planned = amended(plan(images, recipe, bare=True))
    result = run(planned, lazy=lazy, source_map=labelled, device=device)
    result.warn()
    result = result if lazy else result.compute()
    fused = (result.source_map or result.image).data
    fused = (
        sliced(fused, (..., None)) if fused.ndim < arrays[0].ndim else fused
    )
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


def _own_axis(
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
    own = partial(_own_axis, count=len(shape), stack_axis=recipe.stack_axis)
    channel = len(shape)
    if recipe.channel_axis is not None:
        channel = own('channel_axis', recipe.channel_axis)
    elif len(shape) > 2 and shape[-1] in (3, 4) and not recipe.plane_axes:
        raise FusionError(
            f'The last axis has length {shape[-1]}, which may be colour; give '
            'channel_axis=-1 if it is, and plane_axes if it is not.'
        )
    spatial = [axis for axis in range(len(shape)) if axis != channel]
    # Axes of length 1, as in a one-slice volume, would leave only lines.
    plane = sorted(sorted(spatial, key=lambda axis: shape[axis] > 1)[-2:])
    if recipe.plane_axes:
        plane = sorted(own('plane_axes', axis) for axis in recipe.plane_axes)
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
