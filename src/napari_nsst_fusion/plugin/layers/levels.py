"""Coarser copies of a job's sources, for previews of huge images."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...image import Grid, SpatialImage, as_sliceable
from ...lazy.execution import is_lazy
from ...lazy.memory import in_memory
from .conversion import Snapshot
from .job import Job

#: Beyond either size, a slice or a pass for ranges is too slow to be live.
HUGE_PLANE, HUGE_FILE = 2**22, 2**28
#: Rough ranges come from planes of this side; of a volume, from that one.
_OVERVIEW_SIDES = 1024, 256
#: A level with so few values in all is read once and kept.
_KEPT_VALUES = 2**23


def is_huge(job: Job, result: Grid) -> bool:
    return any(
        math.prod(sorted(grid.spatial_shape)[-2:]) > HUGE_PLANE
        for grid in (result, *job.images)
    ) or any(is_lazy(i.data) and i.data.size > HUGE_FILE for i in job.images)


def overview_factor(result: Grid) -> int:
    """Return how much to shrink a result to see all of it at a glance."""
    *depth, _, longest = sorted(result.spatial_shape)
    side = _OVERVIEW_SIDES[math.prod(depth) > 16]
    return 2 ** max(math.ceil(math.log2(longest / side)), 0)


def pixel_size(job: Job) -> float:
    """Return the reference's, in millimetres or else in its own units."""
    return _pixel_size(job.sources[job.reference])


def coarsened(job: Job, factor: int) -> tuple[Snapshot, ...]:
    """Return sources whose pixels are `factor` times the reference's.

    A source that is that coarse already stays as it is.
    """
    size = factor * pixel_size(job)
    # Each slice of a stack is a source, so none may be averaged away.
    is_stack = len(job.images) == 1 or job.recipe.stack_axis is not None
    images = [
        _shrunk(source, max(size / _pixel_size(source), 1), is_stack)
        for source in job.sources
    ]
    if sum(image.data.size for image in images) <= _KEPT_VALUES:
        stage = 'Reading a coarse level'
        arrays = in_memory(*(image.data for image in images), stage=stage)
        images = [
            replace(i, data=a) for i, a in zip(images, arrays, strict=True)
        ]
    pairs = zip(job.sources, images, strict=True)
    return tuple(replace(source, image=image) for source, image in pairs)


def _pixel_size(source: Snapshot) -> float:
    placement = source.placement
    plane = source.image.plane(
        [placement.stored_letter(a) for a in placement.spatial_positions[-2:]]
    )
    steps = source.image.affine_in('mm')[:3, plane]
    return float(np.linalg.norm(steps, axis=0).min())


def _shrunk(
    source: Snapshot, factor: float, keeps_depth: bool
) -> SpatialImage:
    """Take the nearest level of a pyramid, and skip pixels for the rest."""
    placement, image = source.placement, source.image
    axes = placement.spatial_positions
    data, shrink = placement.show(image)[0], np.ones(len(axes))
    for level in map(as_sliceable, source.coarser):
        lengths = np.take(level.shape, axes)
        ratios = placement.shape / lengths
        # A level's length is rounded, but its steps are whole.
        error = abs(placement.shape / ratios.round() - lengths)
        ratios = np.where(error < 1, ratios.round(), ratios)
        if ratios[-2:].max() > 1.01 * factor or (
            keeps_depth and (ratios[:-2] > 1).any()
        ):
            break
        data, shrink = level, ratios
    index = [slice(None)] * data.ndim
    for place in (-2, -1):
        step = min(int(1.01 * factor / shrink[place]), data.shape[axes[place]])
        if step > 1:
            index[axes[place]] = slice(step // 2, None, step)
            shrink[place] *= step
    if index.count(slice(None)) < len(index):
        data = data[tuple(index)]
    to_finest = np.diag([*shrink, *np.ones(4 - len(axes))])
    to_finest[: len(axes), 3] = (shrink - 1) / 2
    coarse = replace(
        placement, exact=placement.exact @ to_finest, has_geometry=True
    )
    return coarse.image(data, image.name, image.metadata)
