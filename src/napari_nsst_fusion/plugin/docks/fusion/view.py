"""What is on screen, and which voxels of a layer that is."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ....image import MILLIMETRES_PER_UNIT
from ...layers.placement import Placement
from ...overview import Screen

Index = tuple[slice, ...]


class Camera(NamedTuple):
    """The canvas in the world, along the two axes that are displayed."""

    centre: tuple[float, ...]
    size: tuple[float, ...]
    #: The side of one of the screen's pixels.
    pixel: float


@dataclass(frozen=True)
class View:
    """What is on screen: 'fused', 'checkerboard' or 'overlay', and where."""

    mode: str
    order: tuple[int, ...]
    point: tuple[float, ...]
    #: Millimetres in a unit of each axis, or None where it is no length.
    millimetres: tuple[float | None, ...]
    #: It matters to huge images alone.
    camera: Camera = field(compare=False)

    @classmethod
    def of(cls, viewer: Any, mode: str) -> View:
        dims, camera = viewer.dims, viewer.scene.camera
        canvas = viewer.canvas.viewbox_size(viewer.layers)
        return cls(
            mode,
            tuple(dims.order),
            tuple(
                0.0 if axis in dims.displayed else at
                for axis, at in enumerate(dims.point)
            ),
            tuple(
                (1.0 * unit).m_as('mm')
                if unit and unit.is_compatible_with('mm')
                else None
                for unit in dims.units or [None] * dims.ndim
            ),
            Camera(
                tuple(camera.center[-2:]),
                tuple(length / camera.zoom for length in canvas),
                1 / camera.zoom,
            ),
        )

    @property
    def screen(self) -> Screen:
        """The canvas in millimetres, or else in the layers' own units."""
        _, (height, width), pixel = self.camera
        unit = self.millimetres[self.order[-1]] or 1
        return Screen(height * width / pixel**2, pixel * unit)

    def locate(
        self, placement: Placement, shape: tuple[int, ...], *, cropped: bool
    ) -> tuple[Index, np.ndarray]:
        """Return the slice in view, and a transform to show it at any depth.

        Stretched over the whole depth, the last slice stays on screen while
        the next is computed, so scrolling does not flicker. If `cropped`, the
        slice ends where the canvas does.
        """
        matrix = placement.layer_matrix
        ndim = len(matrix) - 1
        # Frames from several sources can give a result more axes than these.
        offset = len(self.order) - ndim
        *hidden, rows, columns = (
            *range(-offset),
            *(axis - offset for axis in self.order if axis >= offset),
        )
        index, stretch = [slice(None)] * ndim, np.eye(ndim + 1)
        corners = self._corners(placement, ndim) - matrix[:-1, -1:]

        def positions(axes: list[int]) -> Any:
            found = np.linalg.solve(matrix[np.ix_(axes, axes)], corners[axes])
            return zip(axes, found.round(), strict=True)

        for axis, found in positions(hidden):
            at = int(np.clip(found[0], 0, shape[axis] - 1))
            index[axis] = slice(at, at + 1)
            stretch[axis, [axis, -1]] = shape[axis], (shape[axis] - 1) / 2
        for axis, found in positions([rows, columns] * cropped):
            first, last = np.sort(found)[[0, -1]].clip(0, shape[axis] - 1)
            index[axis] = slice(int(first), int(last) + 1)
            stretch[axis, -1] = first
        return tuple(index), matrix @ stretch

    def _corners(self, placement: Placement, ndim: int) -> np.ndarray:
        """Return the canvas's (axis, corner) positions in a layer's units."""
        points = np.tile(self.point, (4, 1))
        halves = list(itertools.product((-0.5, 0.5), repeat=2))
        centre, size, _ = self.camera
        points[:, self.order[-2:]] = centre + np.multiply(halves, size)
        if unit := MILLIMETRES_PER_UNIT.get(placement.units):
            points *= [(size or unit) / unit for size in self.millimetres]
        return np.hstack([np.zeros((4, ndim)), points])[:, -ndim:].T
