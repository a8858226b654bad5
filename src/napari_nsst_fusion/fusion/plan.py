"""Planning a fusion of images, with a record of all that was found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import psutil

from ..geometry.alignment import Layout
from ..geometry.transforms import labelled, world_between
from ..image import SpatialImage
from ..io.values import storable
from ..lazy.execution import execution, report
from ..lazy.memory import in_memory
from ..recipe import Recipe
from .coverage import coverage_notes
from .inputs import listed_images, visible_part
from .matching import can_match, described, recognised, suited_to
from .outline import Outline, outline
from .run import run
from .stacks import is_tile_scan, mosaic_recipe, stack_recipe, with_stack_axis
from .survey import Plan, found_limits, survey, with_roles

_SHARE_OF_FREE_MEMORY = 1 / 8


def plan(images: Any, recipe: Recipe) -> Plan:
    """Find all that fusing these images takes, and fuse nothing yet."""
    images = listed_images(images)
    if is_tile_scan(images, recipe):
        return _tile_scan_plan(images, recipe)
    recipe = suited_to(recipe, images)
    start = _without_transparent_parts(outline(images, recipe))
    return _recorded(survey(start))


def _without_transparent_parts(start: Outline) -> Outline:
    layout = start.layout
    visible = list(map(visible_part, layout.images, layout.labels))
    return replace(start, layout=replace(layout, images=visible))


def _recorded(planned: Plan) -> Plan:
    """Add what a result tells of its sources, though no method needs it."""
    method, recipe, samples = planned.method, planned.recipe, planned.samples
    images = planned.layout.images
    if method.keeps_units:
        given = recipe.per_source('limits', len(images))
        limits = found_limits(planned, given, planned.alignment)
        recipe = recipe.resolved(limits=limits)
    roles: Sequence[str | None] = ()
    if 'roles' in method.options:
        recipe = with_roles(recipe, images, samples)
        roles = recipe.per_source('roles', len(images))
    recipe = _placed(recipe, planned.alignment.layout)
    if can_match(recipe, len(images)):
        judged = () if any(method.recipe.roles or ()) else roles
        recipe = recipe.belonging_to(
            described(images, [*samples.values()], judged)
            if len(samples) == len(images)
            else recognised(images)
        )
    coverage = planned.cropping.finish(roles)
    notes = (*coverage_notes(coverage, planned.layout), *planned.notes)
    return replace(
        planned, recipe=recipe, coverage=coverage, notes=notes, samples={}
    )


def _placed(recipe: Recipe, layout: Layout) -> Recipe:
    """Fill in the grid, the planes and the transforms."""
    recipe = recipe.with_consent_recorded().resolved(
        reference=layout.reference,
        grid='union' if layout.is_union else 'reference',
        plane_axes=layout.plane_axes,
        transforms=layout.transforms,
    )
    # So that they can be saved for ITK without the images at hand.
    between = partial(world_between, layout.images[layout.reference])
    return recipe.converted(
        'transforms',
        lambda each: [*map(labelled, each, map(between, layout.images))],
    )


def _tile_scan_plan(tiles: Sequence[SpatialImage], recipe: Recipe) -> Plan:
    each = stack_recipe(with_stack_axis(tiles, recipe))
    stacks = [plan(tile, each) for tile in tiles]
    mosaic = plan(_projections(stacks, tiles), mosaic_recipe(recipe))
    asked = {
        'stack_axis': recipe.stack_axis,
        'stack_range': recipe.stack_range,
    }
    whole = mosaic.recipe.replace(**asked).resolved(stack_axis=each.stack_axis)
    return replace(mosaic, recipe=whole, stacks=stacks)


def _projections(
    stacks: Sequence[Plan], tiles: Sequence[SpatialImage]
) -> list[SpatialImage]:
    """Project each tile; into memory if they all fit.

    Ranges, overlaps and the mosaic would otherwise each project them again.
    """
    images = [
        replace(storable(run(stack).image), name=tile.name)
        for stack, tile in zip(stacks, tiles, strict=True)
    ]
    room = _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    if sum(image.data.nbytes for image in images) > room:
        return images
    for index, image in enumerate(images):
        report('Projecting tiles', index / len(images))
        with execution(progress=lambda *_: None):
            (data,) = in_memory(image.data, stage='Projecting tiles')
        images[index] = replace(image, data=data)
    return images
