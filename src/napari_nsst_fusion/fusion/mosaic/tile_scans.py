"""Tiles that are each a stack: they are projected first, and then joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import psutil

from ...image import SpatialImage
from ...io.values import storable
from ...lazy.execution import execution, report
from ...lazy.memory import in_memory
from ...options import BY_SOURCE
from ...recipe import Recipe
from ..run import run

if TYPE_CHECKING:
    from ..plan import Plan

_SHARE_OF_FREE_MEMORY = 1 / 8


def stack_recipe(recipe: Recipe) -> Recipe:
    """Return the part of a recipe that projects each tile."""
    of_mosaic = dict.fromkeys((*BY_SOURCE, 'grid', 'plane_axes'))
    return recipe.replace(
        registration='none', match_exposure=False, **of_mosaic
    )


def mosaic_recipe(recipe: Recipe) -> Recipe:
    """Return the part of a recipe that joins the projections."""
    return recipe.replace(stack_axis=None, stack_range=None)


def projections(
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
