"""Cutting planes from an image, turned as they are read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..device import to_host
from ..image import Array, SpatialImage
from ..lazy.execution import is_lazy
from ..lazy.memory import as_dask, in_memory, sliced
from .orientation import (
    as_volume,
    at_frame,
    direction_letters,
    is_anatomical,
    to_world_axes,
)

#: By the world axis that is nearest a plane's normal.
SCAN_PLANES = {'z': 'axial', 'y': 'coronal', 'x': 'sagittal'}
PICTURE_PLANES = {'z': 'xy', 'y': 'xz', 'x': 'yz'}
#: Planes are averaged down to this: 8 inches at 300 dots per inch.
_MAX_SIDE = 2400


@dataclass(frozen=True)
class Section:
    """One plane of voxels, of any image on the grid that it was made for."""

    name: str
    #: The world axis that it lies across, and the voxel along that.
    normal: str
    index: int
    #: Its world coordinate on that axis; None if there is no other plane.
    position: float | None
    #: Height and width, in the image's units.
    size: tuple[float, float]
    #: Where its left, right, top and bottom point; empty unless it is a scan.
    marks: tuple[str, ...]


def normals_of(image: SpatialImage) -> str:
    """Return the world axes across which an image has planes."""
    volume = _upright(image)
    thin = [a for a in volume.spatial_letters if volume.length(a) == 1]
    return thin[0] if thin else 'zyx'


def sections_through(
    image: SpatialImage, point: Sequence[float] | None, normals: str
) -> list[Section]:
    """Return the planes nearest a world point, or else through the middle."""
    volume = _upright(image)
    shape = np.array(volume.spatial_shape)
    voxel = shape // 2
    if point is not None:
        voxel = np.linalg.solve(volume.affine, (*point, 1))[:3].round()
    voxel = np.clip(voxel, 0, shape - 1).astype(int)
    return [_section(image, normal, voxel) for normal in normals]


def sections_along(
    image: SpatialImage, normal: str, count: int
) -> list[Section]:
    """Return evenly spread planes; fewer than `count` if that is all."""
    volume = _upright(image)
    length, axis = volume.length(normal), volume.spatial_letters.index(normal)
    count = min(count, length)
    voxels = np.tile(np.array(volume.spatial_shape) // 2, (count, 1))
    voxels[:, axis] = (np.arange(count) + 0.5) * length / count
    return [_section(image, normal, voxel) for voxel in voxels]


def cut(
    images: Sequence[SpatialImage],
    sections: Sequence[Section],
    frame: Mapping[str, int],
) -> list[list[np.ndarray]]:
    """Compute only these planes of each image, as (row, column, sample).

    `frame` gives an index by axis letter, and the first serves for the rest.
    Channels that it leaves open become the samples, unless there is colour.
    """
    planes = []
    for image in images:
        keep = '' if 'c' in frame or image.is_colour else 'c'
        volume = at_frame(_upright(image), frame, keep)
        data = volume.data
        data = np.moveaxis(data, 0, -1) if 'c' in volume.axes else data
        data = data if data.ndim == 4 else sliced(data, (..., None))
        for section in sections:
            axis = volume.spatial_letters.index(section.normal)
            plane = sliced(data, (*[slice(None)] * axis, section.index))
            planes.append(_reduced(plane, image.metadata.get('labels', False)))
    read = map(to_host, in_memory(*planes, stage='Drawing'))
    # Radiologists see a scan from the feet, the front and the left.
    ways = [-1 if section.marks else 1 for section in sections]
    return [[next(read)[::way, ::way] for way in ways] for _ in images]


def _upright(image: SpatialImage) -> SpatialImage:
    return as_volume(to_world_axes(image))


def _section(image: SpatialImage, normal: str, voxel: np.ndarray) -> Section:
    volume, is_scan = (
        _upright(image),
        image.has_geometry and is_anatomical(image),
    )
    axis = volume.spatial_letters.index(normal)
    down, across = np.delete(volume.affine[:3, :3].T, axis, 0)
    height, width = np.delete(volume.spatial_shape * volume.spacing, axis)
    position = float((volume.affine @ (*voxel, 1))['xyz'.index(normal)])
    sides = (across, -across, down, -down) if is_scan else ()
    return Section(
        (SCAN_PLANES if sides else PICTURE_PLANES)[normal],
        normal,
        int(voxel[axis]),
        position if volume.length(normal) > 1 else None,
        (height, width),
        tuple(map(direction_letters, sides)),
    )


def _reduced(plane: Array, labels: bool) -> Array:
    steps = [math.ceil(length / _MAX_SIDE) for length in plane.shape[:2]]
    if max(steps) == 1:
        return plane
    if labels:
        return plane[:: steps[0], :: steps[1]]
    import dask.array as da

    if not is_lazy(plane):
        plane = as_dask(plane, (steps[0] * 256, -1, -1))
    factors = dict(enumerate(steps))
    return da.coarsen(np.mean, plane.astype('f4'), factors, trim_excess=True)
