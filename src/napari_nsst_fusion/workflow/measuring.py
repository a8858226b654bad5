"""Reading each source's own values at places in a result.

A result's values are not quantitative, and its aligned sources are clipped
and interpolated. So every number here is that of a voxel in a source's file.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from ..lazy.workers import thread_count
from ..methods import method_for
from ..methods.colour import luma
from ..recipe import Recipe
from ..spatial.warps import Warp, linear_part, mapped, mapped_back

#: Points that are looked up at once; about 200 MB of working memory.
_POINTS_AT_ONCE = 2**21
#: Of a sphere of 1 ml, in millimetres; and the most voxels that it may span.
_RADIUS, _LONGEST_REACH = (750 / math.pi) ** (1 / 3), 64
_Way = Callable[[np.ndarray], np.ndarray]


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
    sd: float = math.nan
    #: The highest mean of a 1 ml sphere around one of its voxels.
    sphere: float = math.nan


class _Tally(NamedTuple):
    """Sums for each of some points, or for each of some labels."""

    labels: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    #: Of the differences from the mean.
    squares: np.ndarray
    highest: np.ndarray
    #: Of the highest, in the mask's indices.
    places: np.ndarray
    spheres: np.ndarray

    def pooled(self) -> _Tally:
        labels, group = np.unique(self.labels, return_inverse=True)
        counts = np.bincount(group, self.counts)
        means = np.bincount(group, self.counts * self.means) / counts
        between = self.counts * (self.means - means[group]) ** 2
        highest, spheres = np.full((2, len(labels)), np.nan)
        np.fmax.at(highest, group, self.highest)
        np.fmax.at(spheres, group, self.spheres)
        tops = np.flatnonzero(self.highest == highest[group])
        places = self.places[tops[np.unique(group[tops], True)[1]]]
        squares = np.bincount(group, self.squares + between)
        return _Tally(labels, counts, means, squares, highest, places, spheres)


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

    def in_region(
        self, mask: SpatialImage, drawn_on: Original | None = None
    ) -> dict[int, RegionValues]:
        """Measure under each label of a mask, which may lie on any grid.

        Each voxel of the source counts by how much of it a label covers. The
        mask lies in the result's world, or in that of the source `drawn_on`.
        """
        to_result, to_source, parts = self._ways_from(mask, drawn_on)
        offsets = (np.indices([*parts]).reshape(3, -1).T + 0.5) / parts - 0.5
        tallies = []
        for labels, voxels in _marked(mask, _POINTS_AT_ONCE // len(offsets)):
            points = (voxels[:, None] + offsets).reshape(-1, 3)
            values, spheres = self._with_spheres(to_source(points))
            known = ~np.isnan(values)
            values, ones = values[known], np.ones(known.sum())
            labels = labels.repeat(len(offsets))[known]
            each = labels, ones, values, 0 * ones, values, points[known]
            tallies.append(_Tally(*each, spheres[known]).pooled())
        if not tallies:
            return {}
        tally = _Tally(*map(np.concatenate, zip(*tallies, strict=True)))
        tally = tally.pooled()
        steps = mask.affine[:3, : len(mask.spatial_axes)]
        size = math.sqrt(np.linalg.det(steps.T @ steps)) / len(offsets)
        values = map(
            RegionValues,
            map(Peak, tally.highest.tolist(), to_result(tally.places)),
            tally.means.tolist(),
            (size * tally.counts).tolist(),
            np.sqrt(tally.squares / tally.counts).tolist(),
            tally.spheres.tolist(),
        )
        return dict(zip(tally.labels.tolist(), values, strict=True))

    def narrowed(
        self, mask: SpatialImage, share: float, drawn_on: Original
    ) -> SpatialImage:
        """Keep what reaches a share of the maximum under its label."""
        found = self.in_region(mask, drawn_on)
        floors = [share * values.peak.value for values in found.values()]
        _, to_source, parts = self._ways_from(mask, drawn_on)
        finer = np.diag([*1 / parts, 1])
        finer[:3, 3] = (1 / parts - 1) / 2
        data = np.array(mask.data)
        for axis in np.flatnonzero(parts > 1):
            data = data.repeat(parts[axis], axis)
        fine = replace(mask, data=data, affine=mask.affine @ finer)
        for labels, voxels in _marked(fine, _POINTS_AT_ONCE):
            values = luma(self._values(to_source(mapped(finer, voxels))))
            floor = np.interp(labels, [*found] or [0], floors or [0])
            data[*voxels[~(values >= floor)].T[: data.ndim]] = 0
        return fine

    def _ways_from(
        self, mask: SpatialImage, scan: Original | None
    ) -> tuple[_Way, _Way, np.ndarray]:
        """Map a mask's indices to the result's, and to this source's.

        Also return the parts into which a voxel of the mask must be cut
        along each axis, to meet every voxel of the source.
        """
        if scan is None or scan.result is not self.result:
            scan = Original(self.result, self.result, np.eye(4))
        grid, mask = in_one_world([scan.image, mask], [False, False])
        count = len(mask.spatial_axes)
        if count < len(self.result.spatial_axes):
            raise FusionError(
                'The region is one plane and the image a volume; draw the '
                'region over the volume.'
            )
        to_scan = np.linalg.solve(grid.affine, mask.affine_in(grid.units))
        back = np.linalg.solve(linear_part(scan.to_source), to_scan)
        matrix = linear_part(self.to_source) @ back
        parts = np.ceil(abs(matrix[:3, :3]).sum(axis=0) - 0.01).clip(1)
        parts[count:] = 1
        if parts.prod() > _POINTS_AT_ONCE:
            raise FusionError(
                "The mask's voxels are far larger than the image's; check the "
                'units of both.'
            )

        def to_result(points: np.ndarray) -> np.ndarray:
            return mapped_back(scan.to_source, mapped(to_scan, points))

        def to_source(points: np.ndarray) -> np.ndarray:
            # A warp that both share cancels out.
            ours, its = (
                getattr(s.to_source, 'shifts', 0) for s in (self, scan)
            )
            if np.array_equal(ours, its):
                return mapped(matrix, points)
            return mapped(self.to_source, to_result(points))

        return to_result, to_source, parts.astype(int)

    def _values(self, points: np.ndarray) -> np.ndarray:
        """Return (point, sample) values of the nearest voxels."""
        inside, box, voxels = self._around(points, 0)
        values = np.full((len(points), box.shape[-1]), np.nan)
        values[inside] = self._with_nan(box[*voxels.T])
        return values

    def _with_spheres(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest voxels' values, and the means of 1 ml there."""
        ball, found = _ball(self.image), np.full((2, len(points)), np.nan)
        margin = 0 if ball is None else np.array(ball.shape) // 2
        inside, box, voxels = self._around(points, margin)
        found[0, inside] = luma(self._with_nan(box[*voxels.T]))
        if ball is not None and len(voxels):
            means = _local_means(luma(self._with_nan(box)), ball)
            found[1, inside] = means[*voxels.T]
        return found

    def _around(
        self, points: np.ndarray, margin: np.ndarray | int
    ) -> tuple[np.ndarray, ...]:
        """Return which points are inside, a box, and their voxels in it."""
        # Reductions along the points are ten times as fast in this order.
        data, points = _voxels(self.image), np.asfortranarray(points)
        inside = _is_inside(points, self.image)
        voxels = _nearest(points.T.compress(inside, axis=1).T)
        if not len(voxels):
            return inside, np.empty((0, 0, 0, data.shape[-1])), voxels
        low = np.maximum(voxels.min(axis=0) - margin, 0)
        high = voxels.max(axis=0) + margin + 1
        box = sliced(data, tuple(map(slice, low.tolist(), high.tolist())))
        if is_lazy(box):
            (box,) = compute(box, stage='Measuring')
        return inside, box, voxels - low

    def _with_nan(self, stored: np.ndarray) -> np.ndarray:
        values = stored.astype(float)
        padding = self.image.metadata.get('padding_value', np.nan)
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


def _marked(
    mask: SpatialImage, most: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give the labels and indices of up to `most` voxels at a time."""
    for start, slab in _slabs(mask, _POINTS_AT_ONCE, 'Measuring'):
        # Several times as fast as argwhere.
        flat = np.flatnonzero(slab[..., 0] != 0)
        marked = np.transpose(np.unravel_index(flat, slab.shape[:-1]))
        for first in range(0, len(marked), most):
            part = marked[first : first + most]
            yield slab[*part.T, 0].astype(int), part + start.astype(int)


def _ball(grid: Grid) -> np.ndarray | None:
    """Return the voxels whose centres lie within a sphere of 1 ml."""
    if len(grid.spatial_axes) < 3 or grid.units == 'pixel':
        return None
    steps = grid.affine_in('mm')[:3, :3]
    reach = (_RADIUS * np.linalg.norm(np.linalg.inv(steps), axis=1)) // 1
    if reach.max() > _LONGEST_REACH:
        return None
    offsets = np.indices(2 * reach.astype(int) + 1).transpose(1, 2, 3, 0)
    return np.linalg.norm((offsets - reach) @ steps.T, axis=-1) <= _RADIUS


def _local_means(values: np.ndarray, ball: np.ndarray) -> np.ndarray:
    """Average what is known within a ball around each voxel."""
    # scipy.signal would do this, but takes longer to import than this to run.
    from scipy import fft

    reach = np.array(ball.shape) // 2
    shape = [fft.next_fast_len(n, True) for n in values.shape + 2 * reach]
    kept = tuple(map(slice, reach, reach + values.shape))
    known = np.isfinite(values).astype(float)
    with fft.set_workers(thread_count()):
        spectrum = fft.rfftn(ball.astype(float), shape)
        sums, counts = (
            fft.irfftn(fft.rfftn(each, shape) * spectrum, shape)[kept]
            for each in (np.nan_to_num(values), known)
        )
    return sums / counts.round().clip(1)


def _nearest(points: np.ndarray) -> np.ndarray:
    # Rounding halves to even would count alternate voxels twice.
    return np.floor(points + 0.5 + 1e-6).astype(int)


def _is_inside(points: np.ndarray, grid: Grid) -> np.ndarray:
    voxels = _nearest(points)
    shape = (*grid.spatial_shape, 1)[:3]
    return np.all((voxels >= 0) & (voxels < shape), axis=1)
