"""Small grey copies of an image, for registration to work on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...image import SpatialImage, corners_of
from ...lazy.execution import compute
from ...lazy.memory import sliced
from ..grid_map import CORNERS
from ..orientation import as_volume, frame_axes, to_world_axes
from ..resampling import resample

STAGE = 'Registering'


def upright_axes(image: SpatialImage) -> np.ndarray:
    """Return right-handed unit columns near the image's own x, y and z."""
    steps = as_volume(to_world_axes(image)).affine[:3, 2::-1]
    x = steps[:, 0] / np.linalg.norm(steps[:, 0])
    z = np.cross(x, steps[:, 1])
    z /= np.linalg.norm(z)
    return np.column_stack([x, np.cross(z, x), z])


def centre(image: SpatialImage) -> np.ndarray:
    volume = as_volume(image)
    middle = (np.array(volume.spatial_shape) - 1) / 2
    return volume.affine[:3] @ (*middle, 1)


def voxel_size(image: SpatialImage) -> float:
    """Return the geometric mean of the steps, a lone slice's aside."""
    steps = image.spacing[np.array(image.spatial_shape) > 1]
    return float(steps.prod() ** (1 / steps.size)) if steps.size else 0.0


def step_for(image: SpatialImage, voxels: int) -> float:
    """Return the least step at which the image has at most so many voxels."""
    step, shape = image.spacing.min(), np.array(image.spatial_shape)
    while (shape / np.maximum(step / image.spacing, 1)).prod() > voxels:
        step *= 1.05
    return float(step)


def box_around(
    other: SpatialImage, volume: SpatialImage, margin: float = 0
) -> np.ndarray:
    """Return the first and past-the-last index of `volume` near `other`."""
    to_indices = np.linalg.solve(volume.affine, other.affine)
    corners = (to_indices @ corners_of(other.spatial_shape))[:3]
    low, high = corners.min(axis=1), corners.max(axis=1)
    spare = margin * (high - low)
    box = np.round([low - spare, high + spare + 1])
    return np.clip(box, 0, volume.spatial_shape).astype(int)


def cropped(volume: SpatialImage, box: np.ndarray) -> SpatialImage:
    """Return a box of the middle time point, in the first channel."""
    frames = [volume.length(a) // 2 * (a == 't') for a in frame_axes(volume)]
    affine = volume.affine.copy()
    affine[:, 3] = affine @ (*box[0], 1)
    data = sliced(volume.data, (*frames, *map(slice, *box.tolist())))
    return replace(
        volume, data=data, affine=affine, axes=volume.axes[len(frames) :]
    )


def within(copy: SpatialImage, region: SpatialImage | None) -> SpatialImage:
    """Return a `shrunk` image that is missing outside any mask."""
    if region is None:
        return copy
    mask = replace(
        region, data=(region.data > 0).astype('f4'), has_geometry=True
    )
    (share,) = compute(resample(mask, copy).data, stage=STAGE)
    return replace(
        copy, data=np.where(share > 0.5, copy.data, np.float32('nan'))
    )


def shrunk(
    image: SpatialImage, step: float, stage: str = STAGE
) -> SpatialImage:
    """Return a grey copy in memory, unsheared and no finer than `step`.

    Frames and colours are averaged.
    """
    image = to_world_axes(replace(image, has_geometry=True))
    count = len(image.spatial_axes)
    volume, axes = as_volume(image), upright_axes(image)
    own = axes.T @ volume.affine[:3, :3]
    extent = np.ptp(CORNERS * volume.spatial_shape @ own.T, axis=0)
    steps = np.maximum(abs(own[:, ::-1].diagonal()), step)
    shape = np.maximum((extent / steps).round(), 1).astype(int)
    shape[count:] = 1
    affine = np.eye(4)
    affine[:3, :3] = axes * steps
    affine[:3, 3] = centre(image) - affine[:3, :3] @ (shape - 1) / 2
    grid = SpatialImage(
        np.broadcast_to(np.float32(0), shape[count - 1 :: -1]),
        affine[:, [2, 1, 0, 3] if count == 3 else [1, 0, 2, 3]],
        units=image.units,
    )
    if image.is_colour:
        samples = [image.data[..., s] for s in range(min(image.shape[-1], 3))]
        grey = samples[0].astype(np.float32)
        for sample in samples[1:]:
            grey += sample
        grey /= len(samples)
        image = replace(image, data=grey, axes=image.axes[:-1])
    small = resample(image, grid).data
    if frames := len(frame_axes(image)):
        small = small.mean(axis=tuple(range(frames)))
    return replace(grid, data=compute(small, stage=stage)[0])


def pyramid(
    image: SpatialImage, step: float, levels: int
) -> list[SpatialImage]:
    """Return copies from coarse to fine, the last no finer than `step`."""
    copies = [shrunk(image, step)]
    for level in range(1, levels):
        copies.append(shrunk(copies[-1], step * 2**level))
    return copies[::-1]
