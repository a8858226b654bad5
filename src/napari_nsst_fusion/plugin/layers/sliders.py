"""Which of a layer's voxels the viewer's sliders point at."""

from __future__ import annotations

from typing import Any

import numpy as np


def data_to_world(layer: Any, dims: Any = None) -> np.ndarray:
    """Return a layer's whole transform, in the units of `dims` if given."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, -1] = origin
    for axis, step in enumerate(np.eye(layer.ndim)):
        matrix[:-1, axis] = layer.data_to_world(step) - origin
    if dims is not None and dims.units is not None:
        for axis in range(-layer.ndim, 0):
            unit, shown = layer.units[axis], dims.units[axis]
            if unit != shown and unit.is_compatible_with(shown):
                matrix[axis - 1] *= (1.0 * unit).m_as(shown)
    return matrix


def shown_axes(layer: Any, dims: Any) -> list[int]:
    """Return the two axes of a layer that are on screen in a 2-D view."""
    offset = dims.ndim - layer.ndim
    return sorted([a - offset for a in dims.order if a >= offset][-2:])


def voxel_in_view(layer: Any, dims: Any) -> np.ndarray:
    """Return the index at the sliders, which may lie outside the layer."""
    point = [*dims.point[-layer.ndim :], 1]
    found = np.linalg.solve(data_to_world(layer, dims), point)
    return found[:-1].round().astype(int)


def slice_in_view(layer: Any, dims: Any) -> tuple[int | None, ...] | None:
    """Return an index with None on the axes shown; None if off the layer."""
    shown = shown_axes(layer, dims)
    index = tuple(
        None if axis in shown else int(at)
        for axis, at in enumerate(voxel_in_view(layer, dims))
    )
    shape = layer.level_shapes[0]
    inside = (at is None or 0 <= at < shape[i] for i, at in enumerate(index))
    return index if all(inside) else None
