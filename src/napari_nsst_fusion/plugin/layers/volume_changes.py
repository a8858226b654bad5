"""What a warp does to volumes, as a picture to look through."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...fusion.result import FusionResult
from ...geometry.transforms import converted, world_between
from ...image import SpatialImage
from ...spatial.warps import Warp, mapped

LOOK = {'colormap': 'bwr', 'contrast_limits': (-50, 50), 'opacity': 0.6}
#: A warp is smooth, so a coarse grid shows all of it.
_MAX_SIDE = 64


def volume_changes(result: FusionResult) -> Iterator[SpatialImage]:
    """Give, for each warp, by how many per cent its sources are larger."""
    grid, bent = result.image, dict[Warp, list[SpatialImage]]()
    transforms = result.recipe.transforms or ()
    for image, transform in zip(result.inputs, transforms, strict=False):
        if isinstance(transform, Warp):
            bent.setdefault(transform, []).append(image)
    whole = np.array((*grid.spatial_shape, 1)[:3])
    shape, coarse = np.minimum(whole, _MAX_SIDE), np.eye(4)
    coarse[:3] = np.c_[np.diag(whole / shape), (whole / shape - 1) / 2]
    affine = grid.affine @ coarse
    for warp, images in bent.items():
        warp = converted(warp, world_between(grid, images[0]))
        points = mapped(affine, np.moveaxis(np.indices(shape), 0, -1))
        change = 100 * (abs(warp.volume_ratios(points)) - 1).astype('f4')
        names = ', '.join(image.name for image in images)
        yield SpatialImage(
            change.reshape(shape[: len(grid.spatial_axes)]),
            affine,
            grid.spatial_letters,
            grid.units,
            f'{names} volume change (%)',
            has_geometry=grid.has_geometry,
        )
