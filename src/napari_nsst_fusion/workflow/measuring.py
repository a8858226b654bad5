"""Reading each source's own values at places in a result.

A result's values are not quantitative, and its aligned sources are clipped
and interpolated. So every number here is that of a voxel in a source's file.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import FusionError
from ..fusion.inputs import source_images
from ..geometry.alignment import lay_out
from ..geometry.extents import into_source
from ..geometry.orientation import at_frame
from ..geometry.placement import in_one_world
from ..image import Array, Grid, SpatialImage
from ..lazy.execution import compute, is_lazy, report
from ..lazy.memory import sliced
from ..methods import method_for
from ..methods.colour import luma
from ..recipe import Recipe
from ..spatial.warps import Warp, linear_part, mapped, mapped_back

#: Points that are looked up at once; about 200 MB of working memory.
_POINTS_AT_ONCE = 2**21


class Peak(NamedTuple):
    """A highest value, and its spatial indices in the result."""

    value: float
    voxel: np.ndarray


class RegionValues(NamedTuple):
    """What one source holds under one label."""

    peak: Peak
    mean: float
    #: Volume or area where the source has data, in the mask's units.
    size: float


@dataclass(frozen=True, eq=False)
class Original:
    """A source on its own grid and scale, and where it lies in a result."""

    image: SpatialImage
    result: SpatialImage
    #: From the result's spatial indices to the source's.
    to_source: np.ndarray | Warp

    @property
    def units(self) -> str:
        return self.image.metadata.get('value_units') or ''

    def at_frame(self, frame: Mapping[str, int]) -> Original:
        """Keep one time point or channel; `frame` is by axis letter."""
        return replace(self, image=at_frame(self.image, frame))

    def value_at(self, index: Sequence[float]) -> np.ndarray:
        """Return a value or colour; NaN where the source has none."""
        points = np.reshape([*index, 0][:3], (1, 3))
        return self._values(mapped(self.to_source, points))[0]

    def hottest(self) -> Peak | None:
        """Return the highest voxel of those that the result shows."""
        best = None
        for start, slab in _slabs(self.image, _POINTS_AT_ONCE, 'Searching'):
            floor = best.value if best else -np.inf
            if np.fmax.reduce(slab, axis=None) <= floor:
                continue
            values = luma(self._with_nan(slab))
            # The slab's highest usually lies within the result.
            for wanted in (np.fmax.reduce(values, axis=None), floor):
                found = np.argwhere((values >= wanted) & (values > floor))
                places = mapped_back(self.to_source, found + start)
                shown = _is_inside(places, self.result)
                if shown.any():
                    heights = values[*found[shown].T]
                    tops = np.flatnonzero(heights == heights.max())
                    top = tops[len(tops) // 2]
                    best = Peak(float(heights[top]), places[shown][top])
                    break
        return best

    def in_region(self, mask: SpatialImage) -> dict[int, RegionValues]:
        """Measure under each label of a mask, which may lie on any grid.

        Each voxel of the source counts by how much of it a label covers.
        """
        result, mask = in_one_world([self.result, mask], [False, False])
        count = len(mask.spatial_axes)
        if count < len(result.spatial_axes):
            raise FusionError(
                'The region is one plane and the result a volume; draw the '
                'region over the result.'
            )
        to_result = np.linalg.solve(
            result.affine, mask.affine_in(result.units)
        )
        to_source = self.to_source @ to_result
        offsets = _offsets_within_voxel(linear_part(to_source), count)
        parts = defaultdict(list)
        step = _POINTS_AT_ONCE // len(offsets)
        for start, slab in _slabs(mask, step, 'Measuring'):
            marked = np.argwhere(slab[..., 0])
            labels = slab[*marked.T, 0].astype(int).repeat(len(offsets))
            points = ((marked + start)[:, None] + offsets).reshape(-1, 3)
            values = luma(self._values(mapped(to_source, points)))
            known = np.flatnonzero(~np.isnan(values))
            for label, under in _grouped(known, labels[known]):
                top = under[values[under].argmax()]
                place = mapped(to_result, points[top])
                peak = Peak(float(values[top]), place)
                parts[label].append((peak, values[under].sum(), len(under)))
        steps = mask.affine[:3, :count]
        size = math.sqrt(np.linalg.det(steps.T @ steps)) / len(offsets)
        return {label: _pooled(parts[label], size) for label in sorted(parts)}

    def _values(self, points: np.ndarray) -> np.ndarray:
        """Return (point, sample) values of the nearest voxels."""
        data, inside = _voxels(self.image), _is_inside(points, self.image)
        values = np.full((len(points), data.shape[-1]), np.nan)
        voxels = _nearest(points[inside])
        if len(voxels):
            if is_lazy(data):
                low, high = voxels.min(axis=0), voxels.max(axis=0) + 1
                box = tuple(map(slice, low.tolist(), high.tolist()))
                (data,) = compute(sliced(data, box), stage='Measuring')
                voxels -= low
            values[inside] = self._with_nan(data[*voxels.T])
        return values

    def _with_nan(self, stored: np.ndarray) -> np.ndarray:
        values = stored.astype(float)
        padding = self.image.metadata.get('padding_value')
        values[np.isinf(values) | (stored == padding)] = np.nan
        return values


def originals(
    result: SpatialImage, images: Sequence[SpatialImage], recipe: Recipe
) -> list[Original]:
    """Place the sources of a result, as its `recipe` has registered them.

    A projection of a stack keeps the stack's units, so it stands for itself.

    Examples
    --------
    >>> import napari_nsst_fusion as nf
    >>> mr, pet = SpatialImage(np.eye(8)), SpatialImage(np.zeros((8, 8)))
    >>> pet.data[2, 5] = 40
    >>> fused = nf.fuse_images([mr, pet], limits=[(0, 1), (0, 10)])
    >>> originals(fused.image, [mr, pet], fused.recipe)[1].hottest()
    Peak(value=40.0, voxel=array([2., 5., 0.]))
    """
    if is_projection(recipe):
        return [Original(result, result, np.eye(4))]
    sources = source_images(images, recipe)
    layout = lay_out(
        [result, *sources],
        reference=0,
        transforms=[None, *recipe.per_source('transforms', len(sources))],
    )
    grid, *placed = layout.images
    return [
        Original(image, result, into_source(image, grid, moved))
        for image, moved in zip(placed, layout.transforms[1:], strict=True)
    ]


def is_projection(recipe: Recipe) -> bool:
    return recipe.stack_axis is not None or method_for(recipe).fuses_stacks


def _voxels(image: SpatialImage) -> Array:
    """Return a frame's data with three spatial axes and one of samples."""
    data = image.data if image.is_colour else sliced(image.data, (..., None))
    if len(image.spatial_axes) == 2:
        data = sliced(data, np.s_[:, :, None])
    return sliced(data, np.s_[..., :3])


def _slabs(
    image: SpatialImage, size: int, stage: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give slabs of about `size` voxels, and the index where each starts."""
    data, letters = _voxels(image), image.spatial_letters
    # Files store whole slices together.
    axis = letters.index('z') if 'z' in letters and len(letters) > 2 else 0
    length = data.shape[axis]
    step = max(size * length // math.prod(image.spatial_shape), 1)
    for start in range(0, length, step):
        report(stage, start / length)
        part = (*[slice(None)] * axis, slice(start, start + step))
        (slab,) = compute(sliced(data, part), stage=stage)
        yield start * np.eye(3)[axis], slab


def _offsets_within_voxel(to_source: np.ndarray, count: int) -> np.ndarray:
    """Divide a mask's voxel finely enough to meet each source voxel in it."""
    spans = np.abs(to_source[:3, :3]).max(axis=0)
    parts = np.ceil(spans - 1e-3).clip(1).astype(int)
    parts[count:] = 1
    return (np.indices(parts).reshape(3, -1).T + 0.5) / parts - 0.5


def _grouped(
    items: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(labels, kind='stable')
    names, starts = np.unique(labels[order], return_index=True)
    return zip(names.tolist(), np.split(items[order], starts)[1:], strict=True)


def _pooled(parts: list[tuple[Peak, float, int]], size: float) -> RegionValues:
    peaks, sums, counts = zip(*parts, strict=True)
    peak = max(peaks, key=lambda peak: peak.value)
    return RegionValues(peak, sum(sums) / sum(counts), size * sum(counts))


def _nearest(points: np.ndarray) -> np.ndarray:
    # Rounding halves to even would count alternate voxels twice.
    return np.floor(points + 0.5 + 1e-6).astype(int)


def _is_inside(points: np.ndarray, grid: Grid) -> np.ndarray:
    voxels = _nearest(points)
    shape = (*grid.spatial_shape, 1)[:3]
    return np.all((voxels >= 0) & (voxels < shape), axis=1)
