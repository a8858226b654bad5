"""Checking the sources and choosing the result's grid, from headers alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import FusionError, Keyword
from ..geometry.alignment import Layout, lay_out
from ..geometry.registration import is_checked
from ..image import SpatialImage
from ..io.photographs import turned_like
from ..methods import Method, method_for
from ..options import OPTIONS
from ..recipe import Recipe
from .inputs import check_patients, listed, source_images
from .mosaic import with_extent
from .stacks import (
    are_photographs,
    is_tile_scan,
    mosaic_recipe,
    stack_recipe,
    with_stack_axis,
)


@dataclass(frozen=True, eq=False)
class Outline:
    """What the recipe and the sources' headers decide."""

    method: Method
    #: As stored, but with a stack split into its slices.
    sources: Sequence[SpatialImage]
    layout: Layout


def outline(images: Any, recipe: Recipe) -> Outline:
    """Check the images against the recipe, and choose the result's grid."""
    images, method = listed(images), method_for(recipe)
    if method.fuses_stacks:
        recipe = with_stack_axis(images, recipe)
    if is_tile_scan(images, recipe):
        # A slice of each tile stands for its projection.
        slices = [source_images(i, stack_recipe(recipe))[0] for i in images]
        return outline(slices, mosaic_recipe(recipe))
    sources, registration = source_images(images, recipe), 'none'
    if method.fuses_stacks:
        sources = [turned_like(source, sources[0]) for source in sources]
        is_placed = any(recipe.wishes.get('transforms', ()))
        if not is_placed and are_photographs(sources, recipe):
            registration = 'similarity'
    return outline_of(sources, recipe.resolved(registration=registration))


def outline_of(sources: Sequence[SpatialImage], recipe: Recipe) -> Outline:
    """Do the same for sources that are checked, and split if a stack."""
    method = method_for(recipe)
    for name in (name for name in OPTIONS if OPTIONS[name].per_source):
        recipe.per_source(name, len(sources))
    method.check([source.data.dtype for source in sources])
    if recipe.stack_axis is None and not recipe.accept_patients:
        check_patients(sources)
    _check_registration(recipe)
    layout = lay_out(
        sources,
        reference=recipe.reference,
        plane_axes=recipe.plane_axes,
        transforms=recipe.transforms,
        registration=recipe.registration or 'none',
        starts=recipe.starts or (),
        moves_with=recipe.moves_with or (),
        region=recipe.registration_region,
        coplanar=method.fuses_stacks or recipe.stack_axis is not None,
    )
    layout = with_extent(layout, method)
    if recipe.three_plane and len(layout.working.spatial_axes) < 3:
        raise FusionError(
            Keyword('three_plane'),
            ' needs volumes, not single planes; leave it off.',
        )
    return Outline(method, sources, layout)


def _check_registration(recipe: Recipe) -> None:
    """Refuse the options that guide a registration, where they cannot."""
    rigid = Keyword('registration', 'rigid')
    has_leaders = {*(recipe.moves_with or ())} - {None}
    if recipe.registration == 'none':
        if any(recipe.starts or ()):
            cause = ' are only where a registration begins; add '
            raise FusionError(Keyword('starts'), cause, rigid, '.')
        if has_leaders and not any(recipe.transforms or ()):
            cause = ' has no transform to pass on; add '
            raise FusionError(Keyword('moves_with'), cause, rigid, '.')
    elif (has_leaders or recipe.registration_region) and not is_checked(
        recipe.registration or 'none'
    ):
        raise FusionError(
            Keyword('moves_with' if has_leaders else 'registration_region'),
            f' does not apply to {recipe.registration}, which aligns whole '
            'frames in turn; leave it out, or use ',
            rigid,
            '.',
        )
