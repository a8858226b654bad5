"""Giving a place to images that have no geometry or no units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import FusionError
from ..image import Grid, SpatialImage, index_affine
from .grid_map import NEGLIGIBLE_SHIFT
from .orientation import to_world_axes


def in_one_world(
    images: Sequence[SpatialImage],
    moved: Sequence[bool],
    labels: Sequence[str] = ('The reference', 'The image'),
) -> list[SpatialImage]:
    """Return the images with affines and units that can be compared.

    Images without geometry align by index, so they need equal shapes unless
    a transform or a registration will move them. Messages call the images by
    their `labels`.
    """
    if not any(image.has_geometry for image in images):
        return _by_index(images, moved, labels)
    units = next((i.units for i in images if _has_units(i)), 'pixel')
    placed = [
        image
        if image.has_geometry
        else _on_grid_of_its_shape(image, images, label)
        for image, label in zip(images, labels, strict=True)
    ]
    return [i if _has_units(i) else replace(i, units=units) for i in placed]


def check_spaces(
    images: Sequence[SpatialImage], labels: Sequence[str], *to_accept: object
) -> None:
    """Refuse to guess how a calibrated picture lies in a scan."""
    spaces = {
        image.metadata.get('space'): label
        for image, label in zip(images, labels, strict=True)
        if image.has_geometry
    }
    if {'picture', 'RAS'} <= spaces.keys():
        raise FusionError(
            f'{spaces["picture"]} is a picture, which does not say where left '
            f'and front are, and {spaces["RAS"]} is a scan; give a transform '
            'between them, or ',
            *to_accept,
            " if the picture's x, y and z run right, forward and up.",
        )


def check_frame(mask: SpatialImage, scans: Sequence[SpatialImage]) -> None:
    """Refuse regions that were drawn in a frame that none of the scans has."""
    own = mask.metadata.get('frame_of_reference')
    frames = {s.metadata.get('frame_of_reference') or own for s in scans}
    if own and frames and own not in frames:
        raise FusionError(
            'The regions were drawn in another DICOM frame of reference than '
            f'that of {" and ".join(source_labels(scans))}; give the scan '
            'that they were drawn on too, and register the others to it.'
        )


def at_one_depth(
    images: Sequence[SpatialImage], first: SpatialImage
) -> list[SpatialImage]:
    """Slide planes onto `first`, since a focus stack's differ in depth."""
    has_volume = any(len(image.spatial_axes) == 3 for image in images)
    if has_volume or all(same_voxels(image, first) for image in images):
        return list(images)
    normal = np.cross(*first.affine[:3, :2].T)
    normal /= np.linalg.norm(normal)
    slid = []
    for image in images:
        affine = image.affine.copy()
        apart = first.affine_in(image.units)[:3, 3] - affine[:3, 3]
        affine[:3, 3] += (apart @ normal) * normal
        slid.append(replace(image, affine=affine))
    return slid


def source_labels(images: Sequence[SpatialImage]) -> list[str]:
    """Return what messages call each source: its name, or its number."""
    return [
        repr(image.name) if image.name else f'Source {number}'
        for number, image in enumerate(images, 1)
    ]


def same_voxels(grid: Grid, other: Grid) -> bool:
    """Tell whether two grids are exactly one, frames and colours aside."""
    return np.array_equal(grid.affine, other.affine) and all(
        getattr(grid, name) == getattr(other, name)
        for name in ('spatial_letters', 'spatial_shape', 'units')
    )


def _has_units(image: SpatialImage) -> bool:
    return image.has_geometry and image.units != 'pixel'


def _by_index(
    images: Sequence[SpatialImage],
    moved: Sequence[bool],
    labels: Sequence[str],
) -> list[SpatialImage]:
    anchor = moved.index(False) if False in moved else 0
    first = images[anchor]
    if all(same_voxels(image, first) for image in images):
        return list(images)
    shape = _trimmed(to_world_axes(first).spatial_shape)
    # The first image's stand-in affine, with its columns in x, y, z order.
    world = first.affine @ index_affine(first.axes).T
    for index, image in enumerate(images):
        its_shape = _trimmed(to_world_axes(image).spatial_shape)
        if its_shape != shape and not moved[index]:
            raise FusionError(
                f'{labels[anchor]} has shape {_shown(first)} and '
                f'{labels[index]} has {_shown(image)}, with no '
                'geometry to align them by; crop them to one shape, or give '
                'each a pixel size.'
            )
    return [
        replace(i, affine=world @ index_affine(i.axes), units=first.units)
        for i in images
    ]


def _on_grid_of_its_shape(
    image: SpatialImage, images: Sequence[SpatialImage], label: str
) -> SpatialImage:
    shape = image.spatial_shape
    alike = [i for i in images if i.has_geometry and i.spatial_shape == shape]
    if not alike:
        cause = f'its shape {_shown(image)} is not that of a source with one'
    elif any(_may_be_transposed(image, other) for other in alike):
        cause = 'its axes are in another order than those of the other source'
    elif not all(_coincide(other, alike[0]) for other in alike[1:]):
        cause = 'the sources of its shape lie on different grids'
    else:
        space = alike[0].metadata.get('space')
        return replace(
            image,
            affine=alike[0].affine,
            units=alike[0].units,
            has_geometry=True,
            metadata=image.metadata | {'space': space},
        )
    raise FusionError(
        f'{label} has no geometry, and {cause}; give it an '
        'affine, or save it in a format that holds one, such as NIfTI.'
    )


def _may_be_transposed(image: SpatialImage, other: SpatialImage) -> bool:
    """Whether matching the axes by name fits as well as by position."""
    ours, theirs = (
        [(i.axes[axis], i.shape[axis]) for axis in i.spatial_axes]
        for i in (image, other)
    )
    return ours != theirs and sorted(ours) == sorted(theirs)


def _coincide(image: SpatialImage, other: SpatialImage) -> bool:
    difference = abs(image.affine - other.affine_in(image.units))
    far = (*image.spatial_shape, 0)[:3]
    shift = (difference @ (*far, 1)).max()
    return bool(shift < NEGLIGIBLE_SHIFT * image.spacing.min())


def _trimmed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if len(shape) == 3 and shape[0] == 1 else shape


def _shown(image: SpatialImage) -> str:
    return 'x'.join(map(str, image.spatial_shape))
