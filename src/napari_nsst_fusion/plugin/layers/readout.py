"""A fused layer's sources, reached from places in the viewer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import FusionError
from ...geometry.orientation import frame_axes
from ...image import SpatialImage
from ...options import Pair
from ...recipe import Recipe
from ...workflow.measuring import Original, is_projection, originals
from .conversion import FUSION_KEY, MADE_KEY, PLACEMENT_KEY, Snapshot
from .sliders import data_to_world, voxel_in_view


def is_result(layer: Any) -> bool:
    """Tell a fused layer, new or reopened, from a map or a preview of one."""
    metadata = layer.metadata
    placement = metadata.get(PLACEMENT_KEY)
    return (
        'recipe' in metadata
        and hasattr(layer, 'rgb')
        and metadata.get(MADE_KEY, 'fused') == 'fused'
        and placement is not None
        and len(placement.axis_labels) == layer.ndim
        # Once it is cropped, its voxels are not where the sources expect.
        and placement.shape
        == tuple(layer.level_shapes[0][placement.spatial_positions])
    )


def result_in_view(viewer: Any) -> Any:
    """Return the top fused layer that is visible, or None."""
    layers = reversed(viewer.layers)
    return next((i for i in layers if i.visible and is_result(i)), None)


class Readout:
    """Works in the layer's voxels, so the sources follow if it is moved."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.recipe = Recipe.from_dict(layer.metadata['recipe'])
        self.images = layer.metadata.get(FUSION_KEY, {}).get('images')
        self._placement = placement = layer.metadata[PLACEMENT_KEY]
        data = layer.data[0] if layer.multiscale else layer.data
        self.image = placement.image(data, layer.name, layer.metadata)
        #: From the layer's spatial indices to those of `image`.
        self._to_stored = np.linalg.solve(self.image.affine, placement.exact)

    @cached_property
    def sources(self) -> list[Original]:
        """Empty for a reopened result whose sources have not been found."""
        if self.images is None and not is_projection(self.recipe):
            return []
        return originals(self.image, self.images or (), self.recipe)

    @property
    def functional(self) -> list[int]:
        return self._with_role('functional')

    @property
    def anatomical(self) -> list[int]:
        return self._with_role('anatomical')

    def _with_role(self, wanted: str) -> list[int]:
        roles = () if is_projection(self.recipe) else self.recipe.roles or ()
        return [i for i, role in enumerate(roles) if role == wanted]

    def frame(self, dims: Any) -> dict[str, int]:
        """Return where the sliders of time and the like stand."""
        at, axes = voxel_in_view(self.layer, dims), self._placement.axes
        return {a: int(at[axes.index(a)]) for a in frame_axes(self.image)}

    def sources_in_view(self, dims: Any) -> list[Original]:
        frame = self.frame(dims)
        return [source.at_frame(frame) for source in self.sources]

    def index_at(self, point: Sequence[float], dims: Any) -> Any:
        """Return the stored index of the voxel at a point; None if outside."""
        layer, spatial = self.layer, self._placement.spatial_positions
        world = [*point[-layer.ndim :], 1]
        voxel = np.linalg.solve(data_to_world(layer, dims), world)[:-1].round()
        # A projection is shown through the depth of its stack.
        voxel[layer.level_shapes[0] == 1] = 0
        if ((voxel < 0) | (voxel >= layer.level_shapes[0])).any():
            return None
        return (self._to_stored @ [*[*voxel[spatial], 0][:3], 1])[:3]

    def point_at(self, index: np.ndarray, dims: Any) -> tuple[float, ...]:
        """Return `dims.point`, moved to the voxel nearest a stored index."""
        spatial = self._placement.spatial_positions
        voxel = np.append(voxel_in_view(self.layer, dims), 1.0)
        shown = np.linalg.solve(self._to_stored, [*index, 1])[: len(spatial)]
        last = np.array(self._placement.shape) - 1
        voxel[spatial] = shown.round().clip(0, last)
        point = np.array(dims.point)
        world = data_to_world(self.layer, dims) @ voxel
        point[-self.layer.ndim :][spatial] = world[spatial]
        return tuple(point)

    def as_made(self, image: SpatialImage, now: Snapshot) -> SpatialImage:
        """Take a region back by whatever the layer was moved since."""
        if not image.has_geometry:
            if image.spatial_shape != self.image.spatial_shape:
                raise FusionError(
                    f'{image.name!r} has no position and another shape than '
                    'the result; draw the region over the result.'
                )
            return image
        back = self.image.affine @ np.linalg.inv(now.image.affine)
        affine = back @ image.affine_in(now.image.units)
        return replace(image, affine=affine, units=self.image.units)


def number(value: float) -> str:
    """Give four figures, and large values whole."""
    return f'{value:.0f}' if 1000 <= abs(value) < 1e9 else f'{value:.4g}'


def range_ends(limits: Pair) -> list[str]:
    """Give 0 for an end that is as good as that, such as a PET's lowest."""
    least = 1e-6 * (limits[1] - limits[0])
    return [number(end if abs(end) > least else 0) for end in limits]


def quantity(source: Original, values: Any) -> str:
    text = ', '.join(map(number, np.atleast_1d(values)))
    return f'{source.image.name}: {text} {source.units}'.rstrip()
