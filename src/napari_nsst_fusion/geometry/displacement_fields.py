"""Warps to and from ITK's images of vectors, which ANTs also uses."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..image import SpatialImage
from ..spatial.warps import Warp, mapped
from .transforms import ITK_WORLD, LPS_TO_RAS


def warp_of(field: Any) -> Warp:
    """Return the warp that passes through each vector of a SimpleITK image."""
    import SimpleITK as sitk
    from scipy import ndimage

    count, lattice = field.GetDimension(), np.eye(4)
    axes = np.reshape(field.GetDirection(), (count, count))
    lattice[:count, :count] = axes * field.GetSpacing()
    lattice[:count, 3] = field.GetOrigin()
    shifts = np.zeros((*(*field.GetSize(), 1)[:3], 3), np.float32)
    stored = sitk.GetArrayViewFromImage(field).reshape(
        *shifts.shape[2::-1], count
    )
    shifts[..., :count] = stored.transpose(2, 1, 0, 3)
    shifts = shifts @ np.linalg.inv(lattice[:3, :3]).T.astype(np.float32)
    # The matrix takes the linear part, which leaves short and precise shifts.
    nodes = np.moveaxis(np.indices(shifts.shape[:3], np.float32), 0, -1)
    some, ends = (a[::4, ::4, ::4].reshape(-1, 3) for a in (nodes, shifts))
    linear = np.eye(4)
    if np.isfinite(ends).all():
        linear[:3] += np.linalg.lstsq(np.c_[some, np.ones(len(some))], ends)[
            0
        ].T
    shifts = mapped(np.linalg.inv(linear).astype('f4'), nodes + shifts) - nodes
    for axis in range(count):
        # At the border, this is the mode of a spline whose outer nodes repeat.
        ndimage.spline_filter1d(shifts, 3, axis, shifts, 'reflect')
    matrix = lattice @ linear @ np.linalg.inv(lattice)
    return Warp(matrix, lattice, shifts, ITK_WORLD)


def field_of(transform: Any, reference: SpatialImage) -> Any:
    """Return a transform of ITK's world as vectors on a reference's grid."""
    import SimpleITK as sitk

    size, affine = itk_grid(reference)
    count = len(size)
    vectors = np.empty((*(*size, 1)[2::-1], count), np.float32)
    plane = np.zeros((*size[1::-1], 3))
    plane[..., 1], plane[..., 0] = np.indices(size[1::-1])
    for depth, out in enumerate(vectors):
        plane[..., 2] = depth
        points = mapped(affine, plane)
        out[:] = (mapped(transform, points) - points)[..., :count]
    field = sitk.GetImageFromArray(vectors.reshape(*size[::-1], count), True)
    spacing = np.linalg.norm(affine[:count, :count], axis=0)
    field.SetOrigin(affine[:count, 3].tolist())
    field.SetSpacing(spacing.tolist())
    field.SetDirection((affine[:count, :count] / spacing).ravel().tolist())
    return field


def itk_grid(image: SpatialImage) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the size along x, y and any z, and the affine in ITK's world."""
    letters = image.spatial_letters
    order = sorted(range(len(letters)), key=letters.__getitem__)
    size = tuple(image.spatial_shape[axis] for axis in order)
    affine = image.affine_in('mm')[:, [*order, *range(len(order), 4)]]
    if image.metadata.get('space') != 'picture':
        affine = LPS_TO_RAS @ affine
    is_tilted_plane = len(size) == 2 and affine[2, :2].any()
    return size + (1,) * int(is_tilted_plane), affine
