"""Turning the plane of best focus into a height, in the stack's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..device import library
from ..errors import FusionError, Keyword
from ..image import UNSTATED_Z_STEP, Array
from ..lazy.execution import is_lazy
from ..lazy.memory import block_library, sliced
from .mosaic.composites import Merge, highest, merged, topmost
from .survey import Plan

#: A height is given only where the confidence in it reaches this.
MIN_CONFIDENCE = 0.5


def check_finds_heights(plan: Plan) -> None:
    if not plan.method.finds_heights:
        raise FusionError(
            Keyword('height_map'),
            f' needs a focus stack, and the {plan.recipe.method} method finds '
            'no heights; use ',
            Keyword('preset', 'focus'),
            '.',
        )


def heights_of_tiles(
    tiles: Sequence[Any], plan: Plan
) -> tuple[Array, Array, dict[str, Any]]:
    """Do as `heights_of`, from the results of projecting each tile."""
    layout = plan.alignment.layout

    def joined(name: str, merge: Merge) -> Array:
        maps = [
            replace(getattr(tile, name), affine=image.affine)
            for tile, image in zip(tiles, layout.images, strict=True)
        ]
        return merged(maps, layout, merge)

    about = [tile.height_map.metadata for tile in tiles]
    if len({tile['value_units'] for tile in about}) > 1:
        raise FusionError(
            'The tiles give their depths in different units, so they have no '
            'one height map; give each the same z step.'
        )
    ends = [end for tile in about for end in tile['value_range']]
    return (
        joined('height_map', topmost),
        joined('height_confidence', highest),
        _about(ends, about[0]['value_units']),
    )


def heights_of(
    found: Array, plan: Plan
) -> tuple[Array, Array, dict[str, Any]]:
    """Return heights, confidence and metadata, for (..., source and trust)."""
    levels, units = _levels(plan)
    if is_lazy(found):
        heights = found.map_blocks(
            _heights,
            levels,
            chunks=(*found.chunks[:-1], (1,)),
            meta=block_library(found).empty(0, np.float32),
        )
    else:
        heights = _heights(found, levels)
    return heights, sliced(found, np.s_[..., 1:]), _about(levels, units)


def _about(levels: Sequence[float], units: str) -> dict[str, Any]:
    return {'value_range': [min(levels), max(levels)], 'value_units': units}


def _heights(found: Array, levels: list[float]) -> Array:
    xp = library(found)
    heights = xp.interp(
        found[..., :1], xp.arange(len(levels)), xp.asarray(levels)
    ).astype(np.float32)
    heights[found[..., 1:] < MIN_CONFIDENCE] = np.nan
    return heights


def _levels(plan: Plan) -> tuple[list[float], str]:
    """Return where each source lies along the planes' normal, or its index."""
    reference = plan.sources[plan.layout.reference]
    if len(reference.spatial_axes) == 2 and all(
        source.units != 'pixel'
        and not any(map(source.metadata.get, UNSTATED_Z_STEP))
        for source in plan.sources
    ):
        normal = np.cross(*reference.affine[:3, :2].T)
        normal *= np.sign(normal[abs(normal).argmax()]) / np.hypot.reduce(
            normal
        )
        units = reference.units
        levels = [normal @ s.affine_in(units)[:3, 3] for s in plan.sources]
        steps = np.diff(levels) / reference.spacing.min()
        if (steps > 1e-3).all() or (steps < -1e-3).all():
            return list(map(float, levels)), units
    first, _ = plan.recipe.stack_range or (0, None)
    return [float(first + i) for i in range(len(plan.sources))], 'plane'
