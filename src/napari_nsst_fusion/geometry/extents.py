"""Where sources lie on a grid, and the grid that holds them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..image import Grid, SpatialImage
from ..lazy.chunks import Box, slices_of
from ..lazy.memory import sliced
from ..spatial.warps import Warp, linear_part
from .grid_map import CORNERS, NEGLIGIBLE_SHIFT, checked_transform

#: Voxel sizes within this ratio of each other are a tie.
TIE = 1.002


def into_source(source: Grid, target: Grid, transform: Any = None) -> Any:
    """Return the matrix or warp from a target's spatial indices to a source's.

    `mapped` and `mapped_back` apply either to points.
    """
    to_indices = np.linalg.inv(source.affine_in(target.units))
    return to_indices @ checked_transform(transform) @ target.affine


def index_map(source: Grid, target: Grid, transform: Any = None) -> np.ndarray:
    """Return the 4x4 matrix from a source's spatial indices to a target's.

    Of a warp it has the linear part.
    """
    to_world = linear_part(transform) @ target.affine
    return np.linalg.solve(to_world, source.affine_in(target.units))


def field_of_view(
    source: Grid, target: Grid, transform: Any = None
) -> np.ndarray:
    """Return the lowest and highest target positions that a source reaches."""
    shape = np.array((*source.spatial_shape, 1)[:3])
    matrix = index_map(source, target, transform)[: len(target.spatial_axes)]
    corners = CORNERS * shape - 0.5
    if isinstance(transform, Warp):
        slack = into_source(source, target, transform).reach
        corners += (2 * CORNERS - 1) * slack
    corners = corners @ matrix[:, :3].T + matrix[:, 3]
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def box_on(source: Grid, target: Grid, transform: Any = None) -> Box:
    """Return the target voxels outside which a source has no data."""
    low, high = field_of_view(source, target, transform)
    # Resampling rounds a source's position, and reaches a little further.
    ends = np.ceil(low - 0.1), np.floor(high + 0.1) + 1
    starts, stops = np.clip(ends, 0, target.spatial_shape).astype(int).tolist()
    return tuple(zip(starts, stops, strict=True))


def grid_of_box(grid: Grid, box: Box) -> Grid:
    """Return the part of a grid in a box along its spatial axes."""
    shape, shift = list(grid.shape), np.eye(4)
    for number, (start, stop) in enumerate(box):
        shape[grid.spatial_axes[number]], shift[number, 3] = (
            stop - start,
            start,
        )
    affine = grid.affine @ shift
    return Grid(tuple(shape), affine, grid.axes, grid.units, grid.has_geometry)


def cropped(image: SpatialImage, box: Box) -> SpatialImage:
    """Return a view of a box along the spatial axes, in the same place."""
    index = [slice(None)] * len(image.shape)
    for axis, part in zip(image.spatial_axes, slices_of(box), strict=True):
        index[axis] = part
    data = sliced(image.data, tuple(index))
    return replace(image, data=data, affine=grid_of_box(image, box).affine)


def lie_apart(
    sources: Sequence[Grid], reference: Grid, moved: Sequence[bool]
) -> bool:
    """Whether the headers put any of a source beyond the reference.

    A frame that is to be `moved` is not apart just for being larger.
    """
    shape = np.array(reference.spatial_shape)
    for source, is_moved in zip(sources, moved, strict=True):
        first, last = _centres_within(*field_of_view(source, reference))
        beyond = (first < 0).any() or (last >= shape).any()
        if beyond and (first.any() or not is_moved):
            return True
    return False


def finest_voxels(
    sources: Sequence[Grid], reference: Grid, transforms: Sequence[Any]
) -> np.ndarray:
    """Return the matrix from a finer grid's indices to the reference's.

    Each axis takes the step of the source that is finest along it, and its
    voxel centres too, which spares that source an interpolation.
    """
    finer = np.eye(4)
    for source, transform in zip(sources, transforms, strict=True):
        matrix = index_map(source, reference, transform)
        to_source = np.linalg.inv(matrix)[: len(source.spatial_axes)]
        for axis in range(len(reference.spatial_axes)):
            voxels = np.linalg.norm(to_source[:, axis])
            if voxels * finer[axis, axis] > TIE:
                finer[axis, [axis, 3]] = 1 / voxels, matrix[axis, 3]
    return finer


def union_grid(
    sources: Sequence[Grid],
    reference: Grid,
    transforms: Sequence[Any],
    *,
    finest: bool = False,
) -> Grid:
    """Extend the reference's grid along its own axes, to hold every source."""
    affine = reference.affine
    if finest:
        affine = affine @ finest_voxels(sources, reference, transforms)
    lattice = Grid(
        reference.spatial_shape,
        affine,
        reference.spatial_letters,
        reference.units,
        reference.has_geometry,
    )
    fields = np.array(
        [
            field_of_view(source, lattice, transform)
            for source, transform in zip(sources, transforms, strict=True)
        ]
    )
    first, last = _centres_within(fields.min((0, 1)), fields.max((0, 1)))
    shift = np.eye(4)
    shift[: len(first), 3] = first
    shape = tuple((last - first + 1).astype(int).tolist())
    return replace(lattice, shape=shape, affine=affine @ shift)


def overlapping_pairs(
    boxes: Sequence[Box], *, touching: bool = False
) -> list[tuple[int, int]]:
    """Return the indices of each two boxes that overlap, the lower first."""
    from scipy.spatial import KDTree

    starts, stops = np.transpose(boxes, (2, 0, 1))
    centres = (starts + stops) / 2 / ((stops - starts).max(axis=0) + 1)
    near = KDTree(centres).query_pairs(1, p=np.inf, output_type='ndarray')
    meet = starts[near].max(axis=1) < stops[near].min(axis=1) + touching
    return sorted(map(tuple, near[meet.all(axis=1)].tolist()))


def cut_off(boxes: Sequence[Box], start: int) -> list[int]:
    """Return the boxes that no chain of others joins to the one at `start`."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(boxes)))
    for pair in overlapping_pairs(boxes, touching=True):
        groups.merge(*pair)
    return [i for i in range(len(boxes)) if not groups.connected(i, start)]


def _centres_within(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.array(
        [np.ceil(low + NEGLIGIBLE_SHIFT), np.floor(high - NEGLIGIBLE_SHIFT)]
    )
