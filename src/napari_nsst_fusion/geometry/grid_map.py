"""How the voxels of one grid fall on those of another."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..image import Grid, SpatialImage
from ..spatial.warps import Warp, linear_part
from .orientation import as_volume, orientation_along

#: Headers round their numbers, so a shift of fewer voxels than this is none.
NEGLIGIBLE_SHIFT = 0.01
#: The field of view reaches half a voxel past the outer centres.
REACH = 0.501
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class GridMap:
    """A map from the indices of a target volume to those of a source."""

    linear: np.ndarray
    offset: np.ndarray
    source_shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    #: The whole map, where the above is only its linear part.
    warp: Warp | None = None

    @property
    def slack(self) -> np.ndarray:
        """The source voxels by which the map may leave its linear part."""
        return self.warp.reach if self.warp else np.zeros(3)

    @property
    def is_separable(self) -> bool:
        return not (self.warp or self.linear[~np.eye(3, dtype=bool)].any())

    @property
    def is_identity(self) -> bool:
        long = np.array(self.target_shape) > 1
        return (
            self.source_shape == self.target_shape
            and not (self.warp or self.offset.any())
            and np.array_equal(self.linear[:, long], np.eye(3)[:, long])
        )

    def overlaps(self) -> bool:
        """Whether any target voxel lies in the source's field of view."""
        last = np.array(self.source_shape) - 1
        if self._inside((np.array(self.target_shape) - 1) // 2):
            return True
        corners = np.where(CORNERS, last + REACH, -REACH)
        seen = (corners - self.offset) @ np.linalg.inv(self.linear).T
        top = np.array(self.target_shape) - 1
        low = np.clip(np.ceil(seen.min(axis=0)), 0, top)
        high = np.clip(np.floor(seen.max(axis=0)), 0, top)
        steps = np.linspace(low, high, 48).round().T
        lattice = np.meshgrid(*map(np.unique, steps))
        return self._inside(np.stack(lattice, axis=-1))

    def _inside(self, points: np.ndarray) -> bool:
        half = (np.array(self.source_shape) - 1) / 2
        distance = abs(points @ self.linear.T + self.offset - half)
        return bool((distance <= half + REACH).all(axis=-1).any())

    def span(
        self, start: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the extreme source positions of boxes of target voxels."""
        centre = (start + stop - 1) / 2 @ self.linear.T + self.offset
        half = (stop - 1 - start) / 2 @ abs(self.linear).T + self.slack
        return centre - half, centre + half


def match_grids(
    image: SpatialImage, target: Grid, transform: Any = None
) -> tuple[SpatialImage, GridMap]:
    """Turn `image` to follow the target's axes, and map between the two.

    Planes count as volumes one voxel thick.
    """
    image, shape, affine = (
        as_volume(image),
        target.spatial_shape,
        target.affine,
    )
    if len(shape) == 2:
        shape, affine = (1, *shape), affine[:, [2, 0, 1, 3]]
    to_world = linear_part(transform) @ affine

    def index_map(source: SpatialImage) -> np.ndarray:
        return np.linalg.solve(source.affine_in(target.units), to_world)

    steps = np.linalg.inv(index_map(image))[:3, :3]
    image = orientation_along(image.axes, steps).apply(image)
    matrix, warp = _snapped(index_map(image)[:3], shape), None
    if isinstance(transform, Warp):
        warp = (
            np.linalg.inv(image.affine_in(target.units)) @ transform @ affine
        )
        matrix = warp.matrix[:3]
    return image, GridMap(
        matrix[:, :3], matrix[:, 3], image.spatial_shape, shape, warp
    )


def checked_transform(transform: Any) -> Any:
    """Return a warp as it is, and anything else as a new 4x4 array."""
    return transform if isinstance(transform, Warp) else linear_part(transform)


def _snapped(matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Remove the rounding noise that would cost an interpolation."""
    lever = np.array([*shape, 1])
    snapped = matrix.copy()
    for axis, row in enumerate(snapped):
        across = np.arange(4) != axis
        across[3] = False
        if abs(row[across]) @ lever[across] < NEGLIGIBLE_SHIFT:
            row[across] = 0
        whole = row.round()
        if whole[axis] and abs(row - whole) @ lever < NEGLIGIBLE_SHIFT:
            row[:] = whole
        elif shape[axis] == 1 and abs(row[3] - whole[3]) < NEGLIGIBLE_SHIFT:
            row[3] = whole[3]
    return snapped
