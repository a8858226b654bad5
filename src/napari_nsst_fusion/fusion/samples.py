"""The one sample of the sources that roles, scales and noise are read from."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..geometry.alignment import Alignment, Layout
from ..geometry.orientation import nearest_orientation
from ..image import Array, SpatialImage
from ..lazy.memory import as_dask
from ..lazy.sampling import sample_patches
from ..methods.base import Method
from ..statistics.noise import NoiseSample
from .inputs import in_own_planes, with_channel_axis

#: The axis of an aligned (..., y, x, channel) array across its planes.
NORMAL = -4
#: Thinner planes are mostly border, and their noise cannot be measured.
_THINNEST_PLANE = 12
#: Made-up noise repeats no sooner than this many voxels away.
_PERIOD = 31

#: (patch, y, x, channel) values in their own units, by the source's index.
Samples = Mapping[int, np.ndarray]


def turned(array: Array, normal: int) -> Array:
    """Swap the axis `normal` with the one across the planes."""
    return array if normal == NORMAL else array.swapaxes(NORMAL, normal)


def _normals(layout: Layout, three_plane: bool) -> list[int]:
    if not three_plane:
        return [NORMAL]
    depth, height, width = layout.working.spatial_shape
    sides = {-3: min(depth, width), -2: min(depth, height)}
    return [NORMAL, *(n for n in sides if sides[n] >= _THINNEST_PLANE)]


def take_samples(
    alignment: Alignment, method: Method, wanted: Sequence[int]
) -> tuple[Mapping[int, Samples], Samples]:
    """Sample the aligned sources by normal, and the `wanted` ones as stored.

    On a PET's grid, or across thick slices, anatomy is as blurred as uptake,
    so a source as stored is sampled in its own finest plane.
    """
    layout, arrays = alignment.layout, alignment.for_sampling()
    sampled = method.sampled(len(arrays))
    normals = _normals(layout, method.recipe.three_plane)
    groups = [{i: turned(arrays[i], n) for i in sampled} for n in normals]
    for i in wanted:
        image = layout.images[i]
        other_plane = image.has_geometry and method.recipe.plane_axes
        # A series of frames beside it would spread its sample otherwise.
        alone = other_plane or len(layout.grid.axes) > len(
            layout.grid.spatial_axes
        )
        if i in alignment.resampled or alone or i not in sampled:
            groups.append({i: in_own_planes(image)})
    read = sample_patches(*([*group.values()] for group in groups))
    patches = [
        dict(zip(group, taken, strict=True))
        for group, taken in zip(groups, read, strict=True)
    ]
    stored = ChainMap(*patches[len(normals) :], patches[0])
    by_normal = dict(zip(normals, patches, strict=False))
    return by_normal, dict(sorted(stored.items()))


def resampled_noise(layout: Layout, index: int, level: float) -> NoiseSample:
    image = layout.images[index]
    orientation = nearest_orientation(image)
    noise = orientation.undo(_white_noise_like(orientation.apply(image)))
    resampled = layout.resampled(noise, layout.transforms[index])
    ((patches,),) = sample_patches([with_channel_axis(resampled, image)])
    planes = level * patches[..., 0]
    return NoiseSample(planes, np.isfinite(planes))


def _white_noise_like(image: SpatialImage) -> SpatialImage:
    """Return noise of the image's shape, as views of one short sequence."""
    steps = np.zeros(image.data.ndim, int)
    steps[list(image.spatial_axes)] = (
        _PERIOD ** np.arange(len(image.spatial_axes))[::-1]
    )
    values = np.random.default_rng(0).standard_normal(
        steps @ image.shape, np.float32
    )
    views = np.lib.stride_tricks.as_strided(
        values, image.shape, steps * values.itemsize, writeable=False
    )
    return replace(image, data=as_dask(views, 256))
