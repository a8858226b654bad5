"""Choosing the axis of a stack, and splitting it into its slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import FusionError, Keyword
from ..geometry.extents import index_map, lie_apart
from ..image import SpatialImage
from ..io.channels import CHANNEL_KEYS
from ..methods import method_for
from ..options import BY_SOURCE
from ..recipe import Recipe

_STACK_AXIS = Keyword('stack_axis')
#: Images that are offset by less of their side show one field, with drift.
_SIDE_BY_SIDE = 0.1
#: The metadata that describes an axis, and so goes with it.
_ABOUT_AXIS = {'c': CHANNEL_KEYS, 't': ('time_step',)}


def has_depth(image: Any) -> bool:
    """Tell whether this is an image with several planes along z."""
    return (
        isinstance(image, SpatialImage)
        and len(image.spatial_axes) == 3
        and image.length('z') > 1
    )


def lone_stack(sources: Sequence[Any]) -> Any:
    if len(sources) != 1:
        raise FusionError(
            _STACK_AXIS,
            f' fuses the slices of one source, and there are {len(sources)}; '
            'give one, or the tiles of a scan, or leave the option out.',
        )
    if len(shape := sources[0].shape) < 3:
        raise FusionError(
            _STACK_AXIS,
            f' needs a stack of pictures, and shape {shape} is not a stack; '
            'give one with three or more axes, or leave the option out.',
        )
    return sources[0]


def chosen_slices(
    shape: tuple[int, ...], axis: int, span: tuple[int, int] | None
) -> range:
    """Return the indices that `stack_range` leaves along an axis."""
    if (count := shape[axis]) < 2:
        raise FusionError(
            f'Shape {shape} has no two slices along axis {axis}; give ',
            _STACK_AXIS,
            ' the axis along which the pictures are stacked.',
        )
    if span and span[1] > count:
        raise FusionError(
            Keyword('stack_range', span),
            f" runs past the stack's {count} slices; stop at {count} or "
            'before.',
        )
    return range(*span or (count,))


def stack_letter(image: SpatialImage, axis: int | str) -> str:
    """Return the axis that `stack_axis` names or numbers."""
    option, axes = Keyword('stack_axis', axis), image.axes
    letters = {
        key: letter
        for number, letter in enumerate(axes)
        for key in (letter, number, number - len(axes))
    }
    if axis not in letters:
        raise FusionError(
            option,
            f' is not among the {len(axes)} axes {axes!r}; give the letter '
            'of one.',
        )
    letter, spatial = letters[axis], image.spatial_letters
    cause = f' is the {letter!r} axis of {axes!r}; give '
    if letter == 's' or (letter in spatial and len(spatial) == 2):
        raise FusionError(
            option, cause, 'the axis along which the pictures are stacked.'
        )
    # Formats order their axes differently, so a number is easily wrong.
    if axis != letter and letter in 'cxy' and has_depth(image):
        raise FusionError(
            option,
            cause,
            Keyword('stack_axis', 'z'),
            ' to project it, or ',
            Keyword('stack_axis', letter),
            ' if that is meant.',
        )
    return letter


def slices_of(
    image: SpatialImage, axis: int | str, span: tuple[int, int] | None
) -> list[SpatialImage]:
    """Return the slices of a stack, each at its own depth."""
    letter, spatial = stack_letter(image, axis), image.spatial_letters
    gone = _ABOUT_AXIS.get(letter, ())
    metadata = {k: v for k, v in image.metadata.items() if k not in gone}
    slices = []
    for index in chosen_slices(image.shape, image.axes.index(letter), span):
        part = image.sliced(letter, index)
        affine = part.affine.copy()
        if letter in spatial:
            affine[:, 3] += index * image.affine[:, spatial.index(letter)]
        name = f'{image.name} {index + 1}'.strip()
        slices.append(
            replace(part, affine=affine, name=name, metadata=metadata)
        )
    return slices


def are_photographs(sources: Sequence[SpatialImage], recipe: Recipe) -> bool:
    """Tell pictures that were taken one by one, and that no header places."""
    first = sources[0]
    is_one_file = recipe.stack_axis is not None and not first.metadata.get(
        'separate_files'
    )
    return not is_one_file and all(
        len(source.axes.removesuffix('s')) == 2
        and (
            not source.has_geometry
            or (source.is_colour and not lie_apart([source], first, [False]))
        )
        for source in sources
    )


def are_tiles(images: Sequence[Any]) -> bool:
    """Tell a microscope's images that lie side by side, and not in depth."""
    if len(images) < 2 or not all(
        isinstance(image, SpatialImage)
        and image.has_geometry
        and image.metadata.get('space') != 'RAS'
        and image.axes == images[0].axes
        and np.allclose(image.affine[:, :3], images[0].affine[:, :3], atol=0)
        for image in images
    ):
        return False
    first = images[0]
    sideways = [first.spatial_letters.find(axis) for axis in 'xy']
    offsets = [index_map(image, first)[sideways, 3] for image in images]
    sides = [first.length(axis) for axis in 'xy']
    return bool((np.abs(offsets) > _SIDE_BY_SIDE * np.array(sides)).any())


def with_stack_axis(sources: Sequence[Any], recipe: Recipe) -> Recipe:
    """Stack a lone source or each tile along z, if the recipe has no axis.

    Tiles with `plane_axes` are joined plane by plane instead.
    """
    is_scan = recipe.plane_axes is None and are_tiles(sources)
    are_stacks = (len(sources) == 1 or is_scan) and all(
        map(has_depth, sources)
    )
    return recipe.resolved(stack_axis='z') if are_stacks else recipe


def is_tile_scan(images: Sequence[Any], recipe: Recipe) -> bool:
    """Tell tiles that are each a stack, to be projected and then joined."""
    return (
        method_for(recipe).fuses_stacks
        and with_stack_axis(images, recipe).stack_axis is not None
        and are_tiles(images)
    )


def stack_recipe(recipe: Recipe) -> Recipe:
    """Return the part of a recipe that projects each tile."""
    of_mosaic = dict.fromkeys(
        (*BY_SOURCE, 'grid', 'plane_axes', 'registration_region')
    )
    return recipe.replace(
        registration='none', match_exposure=False, **of_mosaic
    )


def mosaic_recipe(recipe: Recipe) -> Recipe:
    """Return the part of a recipe that joins the projections."""
    return recipe.replace(stack_axis=None, stack_range=None)
