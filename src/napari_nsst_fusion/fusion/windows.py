"""Carrying out a plan in one box of its grid, as a viewer needs."""

from __future__ import annotations

from dataclasses import replace

from ..geometry.extents import box_on, grid_of_box
from ..lazy.chunks import Box, slices_of
from ..lazy.memory import sliced
from .mosaic import feathering
from .survey import Plan


def with_halo(plan: Plan, box: Box) -> Box:
    """Widen a box on the result's spatial axes by all that it depends on."""
    method, layout = plan.method, plan.alignment.layout
    widened = []
    for axis, (start, stop) in enumerate(box):
        in_plane = axis in layout.plane_axes or len(plan.passes) > 1
        halo = method.halo if in_plane else method.depth_halo
        period = method.period if halo else 1
        if in_plane and plan.joins.feathering:
            halo += feathering.RADIUS
        length = layout.grid.spatial_shape[axis]
        start = max(start - halo, 0) // period * period
        widened.append((start, min(stop + halo, length)))
    return tuple(widened)


def windowed(plan: Plan, box: Box) -> Plan:
    """Return the plan for a box alone, with what was found from the whole."""
    alignment, layout = plan.alignment, plan.alignment.layout
    grid = grid_of_box(layout.grid, box)
    frames = len(layout.working.axes) - len(box)
    index = (*[slice(None)] * frames, *slices_of(box_on(grid, layout.working)))
    layout = replace(layout, grid=grid, working=layout.orientation.apply(grid))
    arrays = tuple(sliced(array, index) for array in alignment.arrays)
    return replace(
        plan, alignment=replace(alignment, layout=layout, arrays=arrays)
    )
