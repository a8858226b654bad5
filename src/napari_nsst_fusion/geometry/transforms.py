"""Converting transforms between units and spaces.

A plain matrix is in the reference's units and the images' own spaces. One from
an ITK file is in millimetres, and is converted once its images are known.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..image import MILLIMETRES_PER_UNIT, SpatialImage
from ..spatial.matrices import Transform, World
from ..spatial.warps import Warp
from .grid_map import checked_transform

#: Its own inverse.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
#: What `write_transform` takes a plain matrix to be in.
USUAL_WORLD = World('mm', 'RAS', 'RAS')
#: ITK takes a picture's x and y for those of LPS.
ITK_WORLD = World('mm', 'picture', 'picture')


def world_between(reference: SpatialImage, image: SpatialImage) -> World:
    fixed, moving = (i.metadata.get('space') for i in (reference, image))
    return World(reference.units, fixed, moving)


def converted(matrix: Any, wanted: World) -> Any:
    """Return a plain transform for `wanted`, as far as worlds are known."""
    own = getattr(matrix, 'world', World())
    result = checked_transform(matrix)
    if isinstance(result, Warp):
        result = replace(result, world=World())
    if {own.units, wanted.units} <= MILLIMETRES_PER_UNIT.keys():
        scale = (
            MILLIMETRES_PER_UNIT[own.units]
            / MILLIMETRES_PER_UNIT[wanted.units]
        )
        if isinstance(result, Warp):
            scaling = np.diag([scale, scale, scale, 1])
            result = scaling @ result @ np.linalg.inv(scaling)
        else:
            result[:3, 3] *= scale
    if {own.fixed, wanted.fixed} == {'RAS', 'picture'}:
        result = result @ LPS_TO_RAS
    if {own.moving, wanted.moving} == {'RAS', 'picture'}:
        result = LPS_TO_RAS @ result
    return result


def labelled(matrix: Any, world: World) -> Any:
    """Return a matrix for images in `world`, labelled unless that is usual."""
    if matrix is None:
        return None
    is_usual = world.units in ('mm', 'pixel') and 'picture' not in world
    if is_usual:
        return converted(matrix, world)
    is_plain = getattr(matrix, 'world', World()) == World()
    return in_world(matrix, world) if is_plain else matrix


def in_world(transform: Any, world: World) -> Any:
    """Label a matrix or a warp, without converting it."""
    if isinstance(transform, Warp):
        return replace(transform, world=world)
    return Transform(transform, world)
