"""Scoring images that have geometry, whichever tool fused them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ... import metrics as scoring
from ...errors import FusionError, Keyword
from ...fusion.inputs import in_suv, listed_images, source_images, visible_part
from ...fusion.matching import matched, reordered
from ...fusion.mosaic.composites import composites, share_no_voxel
from ...fusion.plan import plan
from ...fusion.result import FusionResult
from ...fusion.run import on_unit_scale
from ...fusion.stacks import are_tiles, has_depth
from ...fusion.survey import completed_limits
from ...geometry.alignment import Alignment, align, lay_out
from ...geometry.extents import cropped
from ...geometry.placement import at_one_depth, source_labels
from ...image import Array, SpatialImage, as_image
from ...io.labels import together
from ...lazy.memory import sliced
from ...lazy.tiling import Blocks, Request
from ...methods import method_for
from ...methods.base import Source
from ...methods.colour import luma
from ...methods.overlay import Overlay
from ...methods.roles import declared_role
from ...metrics import Scores, SliceScores
from ...metrics.inputs import Scale, array_names, checked_scale, range_of_each
from ...options import BY_SOURCE, AxisPair, Pair
from ...recipe import Recipe
from ...registry import EXTENSIBLE
from ...statistics.ranges import automatic_limits

#: The key of a result's own scores, beside the names of the controls.
ITSELF = ''
#: Fuses (plane, y, x, channel) blocks in 0..1.
Control = Callable[[list[np.ndarray]], np.ndarray]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Sources and a fused image on one grid, ready to score.

    Every array is laid out (*frames, [z,] y, x[, s]) as `axes` says, where y
    and x are the plane that was fused. The order is canonical, so storage
    order changes no score.
    """

    sources: tuple[Array, ...]
    fused: Array
    #: For each source and then the fused image; None is `score`'s default.
    data_range: tuple[Pair | None, ...]
    mask: Array | None
    axes: str
    #: Its `restore` puts a whole array back in the fused image's own layout.
    alignment: Alignment
    roles: tuple[str, ...]
    #: That of the fused image, if it has one that can be run.
    recipe: Recipe | None

    def score(self, metrics: Iterable[str] | None = None) -> Scores:
        return scoring.score(metrics=metrics, **self._arguments())

    def score_slices(
        self, metrics: Iterable[str] | None = None
    ) -> SliceScores:
        return scoring.score_slices(metrics=metrics, **self._arguments())

    def plane(self, index: Sequence[int]) -> Comparison:
        """Return one plane, by its index along the axes before y and x."""

        def pick(array: Array) -> Array:
            lengths = zip(index, array.shape, strict=False)
            return array[tuple(i if n > 1 else 0 for i, n in lengths)]

        return replace(
            self,
            sources=tuple(map(pick, self.sources)),
            fused=pick(self.fused),
            mask=None if self.mask is None else pick(self.mask),
            axes=self.axes[len(index) :],
        )

    def plane_numbers(self) -> SpatialImage:
        """Give each fused voxel the place of its plane in `score_slices`.

        The array is a view that takes no memory; see `stepping_axes`.
        """
        *planes, height, width = self.fused.shape[: len(self.axes)]
        numbers = np.arange(math.prod(planes)).reshape(*planes, 1, 1)
        whole = np.broadcast_to(numbers, (*planes, height, width))
        return self.alignment.restore(whole, colour=False)

    def at_8_bits(self) -> Comparison:
        """Round the fused image to the 256 levels that a picture holds."""
        unit = _to_unit(self.fused, self._scales()[-1])
        ranges = (*self.data_range[:-1], (0.0, 255.0))
        levels = np.rint(255 * unit.clip(0, 1))
        return replace(self, fused=levels, data_range=ranges)

    def on_luminance(self) -> Comparison:
        """Replace each colour image by its BT.601 luma, as most papers do."""
        return replace(
            self,
            sources=tuple(map(luma, self.unit_sources())),
            fused=luma(self.unit_fused()),
            data_range=((0.0, 1.0),) * len(self.data_range),
        )

    def unit_sources(self) -> list[Array]:
        """Return the sources in 0..1, each with a last axis of channels."""
        return list(map(_to_unit, self._with_channels(), self._scales()))

    def unit_fused(self) -> Array:
        """Return the fused image in 0..1, with a last axis of channels."""
        unit = _to_unit(self.fused, self._scales()[-1])
        return unit if unit.ndim > len(self.axes) else unit[..., None]

    def controls(self) -> dict[str, Comparison]:
        """Return the same sources, fused in each of the simplest ways."""
        sources, scales = self._with_channels(), self._scales()
        ranges, controls = (*self.data_range[:-1], (0.0, 1.0)), {}
        blocks = Blocks.of(sources, 0, Request())
        for name, control in controls_for(self.roles, sources).items():
            # One task for a block, where arithmetic on dask would make ten.
            step = blocks.measure(partial(_fused, control, scales), sources)
            pixels = [np.zeros((1, 1, 1, s.shape[-1]), 'f4') for s in sources]
            fused = blocks.assemble(step, control(pixels).shape[-1])
            if fused.shape[-1] == 1:
                fused = sliced(fused, np.s_[..., 0])
            controls[name] = replace(self, fused=fused, data_range=ranges)
        return controls

    def _with_channels(self) -> list[Array]:
        return [
            sliced(s, np.s_[..., None]) if s.ndim == len(self.axes) else s
            for s in self.sources
        ]

    def _scales(self) -> list[Scale]:
        """Return that of each source, and then the fused image's."""
        arrays = *self.sources, self.fused
        names = array_names(len(self.sources))
        return list(map(checked_scale, arrays, self.data_range, names))

    def _arguments(self) -> dict[str, Any]:
        colour = any(
            array.ndim > len(self.axes)
            for array in (*self.sources, self.fused)
        )
        return {
            'sources': self.sources,
            'fused': self.fused,
            'data_range': self.data_range,
            'mask': self.mask,
            'channel_axis': -1 if colour else None,
        }


def stepping_axes(numbers: np.ndarray) -> list[int]:
    """Return the axes along which plane numbers change."""
    return [
        axis
        for axis, length in enumerate(numbers.shape)
        if length > 1 and numbers.strides[axis]
    ]


def controls_for(
    roles: Sequence[str], sources: Sequence[Array]
) -> dict[str, Control]:
    """Return the simplest ways to fuse, by name."""
    controls: dict[str, Control] = {
        'pixel mean': lambda unit: reduce(np.add, unit) / len(unit),
        'pixel maximum': partial(reduce, np.maximum),
    }
    # With no grey uptake to colour, an overlay is the pixel mean.
    mapped = [
        role == 'functional' and source.shape[-1] == 1
        for role, source in zip(roles, sources, strict=True)
    ]
    if any(mapped) and {source.shape[-1] for source in sources} <= {1, 3}:
        layers = tuple(
            Source(i, (0, 1), is_map) for i, is_map in enumerate(mapped)
        )
        overlay = Overlay(Recipe('overlay'), layers)
        controls['overlay'] = partial(
            overlay.fuse_block, margins=((0, 0), (0, 0)), labelled=False
        )
    return controls


def compare_result(
    result: FusionResult, *, mask: SpatialImage | None = None
) -> Comparison:
    """Lay out a `FusionResult`; a mask may lie on any grid."""
    count = len(result.sources)
    scale = result.image.metadata.get('value_range')
    sources, boxes = result.sources, [part.box for part in result.coverage]
    if boxes and result.image.has_geometry and share_no_voxel(boxes):
        sources = tuple(map(cropped, sources, boxes))
    comparison = _aligned(
        sources,
        result.image,
        [scale and tuple(scale)] * (count + 1),
        mask,
        result.recipe.plane_axes,
        [None] * count,
        result.recipe,
    )
    return _as_one_mosaic(comparison)


def compare_images(
    sources: Sequence[SpatialImage],
    fused: SpatialImage,
    *,
    data_range: Any = None,
    mask: SpatialImage | None = None,
    plane_axes: AxisPair | None = None,
    stack_axis: int | str | None = None,
) -> Comparison:
    """Resample sources and a mask onto the grid of any fused image.

    If `fused` carries a recipe, the sources get its limits, registration and
    plane. `data_range` is that of `score`, or 'own' for the limits that
    fusion would find for each image. `stack_axis` splits a single source.
    """
    sources, fused = listed_images(sources), as_image(fused)
    stored = fused.metadata.get('recipe') or {}
    recipe = stored_recipe(fused)
    if recipe.suv:
        sources = in_suv(sources)
    if recipe.stack_axis is not None and are_tiles(sources):
        sources = plan(sources, recipe).sources
    elif stack_axis is not None or len(sources) == 1:
        sources = _slices_under(fused, sources, stack_axis, recipe)
    count, images = len(sources), [*sources, fused]
    names = array_names(count)
    if data_range is not None and not any(recipe.transforms or ()):
        recipe = recipe.replace(limits=None, transforms=None)
    recipe = in_order_of(sources, recipe)

    windows: list[Any] = [(None, None)] * (count + 1)
    ranges = list(map(_stored_range, images))
    if isinstance(data_range, str) and data_range == 'own':
        windows = [(pair, None) for pair in automatic_limits(images)]
    elif data_range is not None:
        ranges = range_of_each(data_range, count + 1)
    elif method_for(recipe).keeps_units:
        given = recipe.per_source('limits', count)
        ends = np.array(completed_limits(sources, given))
        ranges[:count] = [(ends.min(), ends.max())] * count
    else:
        windows[:count] = recipe.scales(count)
    # Resampling makes floats, so ranges that follow from a type come first.
    for index, image in enumerate(images):
        given = (0, 1) if windows[index][0] else ranges[index]
        try:
            scale = checked_scale(image.data, given, names[index])
        except FusionError as error:
            option = Keyword('data_range', 'own')
            raise FusionError(
                *error.args, ' With ', option, ", each image's own is taken."
            ) from None
        ranges[index] = None if scale.assumed else (scale.low, scale.high)

    comparison = _aligned(
        sources,
        fused,
        ranges,
        mask,
        plane_axes or _fused_plane(sources, fused, recipe),
        recipe.per_source('transforms', count),
        recipe if stored and not _unregistered(stored) else None,
    )
    arrays = (*comparison.sources, comparison.fused)
    *scaled, result = (
        on_unit_scale(array, limits, curve) if limits else array
        for array, (limits, curve) in zip(arrays, windows, strict=True)
    )
    return _as_one_mosaic(
        replace(comparison, sources=tuple(scaled), fused=result)
    )


def _as_one_mosaic(comparison: Comparison) -> Comparison:
    """Replace tiles by two composites, if no pixel is in all of them."""
    sources = comparison.sources
    boxes = comparison.alignment.boxes[1 : len(sources) + 1]
    if not share_no_voxel(boxes) or len({s.shape for s in sources}) > 1:
        return comparison
    pair = composites(comparison.unit_sources(), boxes)
    if sources[0].ndim == len(comparison.axes):
        pair = tuple(sliced(array, (..., 0)) for array in pair)
    return replace(
        comparison,
        sources=pair,
        data_range=((0.0, 1.0), (0.0, 1.0), comparison.data_range[-1]),
        roles=('anatomical',) * 2,
    )


def _slices_under(
    fused: SpatialImage,
    sources: Sequence[SpatialImage],
    axis: int | str | None,
    recipe: Recipe,
) -> Sequence[SpatialImage]:
    """Split a stack as asked, or as it was fused, or else along z."""
    if axis is None:
        axis = recipe.stack_axis
        if isinstance(axis, int):
            # A stored number has been used, and is past doubt.
            axis = sources[0].axes[axis:][:1] or axis
    if axis is None and has_depth(sources[0]) and not has_depth(fused):
        axis = 'z'
    if axis is None:
        return sources
    split = Recipe(stack_axis=axis, stack_range=recipe.stack_range)
    return at_one_depth(source_images(sources, split), fused)


def in_order_of(sources: Sequence[SpatialImage], recipe: Recipe) -> Recipe:
    """Return a result's recipe with its sources in the order given now.

    In version 1, only the limits that were found tell which source is which.
    """
    count = max(len(recipe.limits or ()), len(recipe.transforms or ()))
    if count <= 1 or (len(sources) == 1 and recipe.stack_axis is not None):
        return recipe
    if count != len(sources):
        raise FusionError(
            f'The image was fused from {count} sources, not {len(sources)}; '
            'give them all.'
        )
    if recipe.made_for and recipe.made_for.scans:
        return matched(recipe, sources, strict=False)
    limits = recipe.per_source('limits', count)
    found = [n for n in range(count) if f'limits.{n}' in recipe.automatic]
    if not found or len(set(limits)) == 1:
        return recipe
    recognised: dict[int, int] = {}
    for index, pair in enumerate(automatic_limits(sources)):
        for slot in found:
            if np.allclose(pair, limits[slot], atol=0):
                recognised[index] = slot
                found.remove(slot)
                break
    others = (n for n in range(count) if n not in recognised.values())
    slots = [
        recognised[n] if n in recognised else next(others)
        for n in range(count)
    ]
    return reordered(recipe, slots, BY_SOURCE)


def stored_recipe(fused: SpatialImage) -> Recipe:
    """Return the recipe that an image carries, or else the default one."""
    stored = dict(fused.metadata.get('recipe') or {})
    # Scoring needs none of the code of a rule that its maker registered.
    return Recipe.from_dict(stored | dict.fromkeys(_unregistered(stored)))


def _unregistered(stored: dict[str, Any]) -> list[str]:
    """Return the options that name code which this process lacks."""
    known = {None, *(name for table in EXTENSIBLE.values() for name in table)}
    return [name for name in EXTENSIBLE if stored.get(name) not in known]


def _fused_plane(
    sources: Sequence[SpatialImage], fused: SpatialImage, recipe: Recipe
) -> tuple[int, int] | None:
    """Return the recipe's plane, counted in the fused image's own axes."""
    if not recipe.plane_axes or 'plane_axes' in recipe.automatic:
        return None
    reference = sources[(recipe.reference or 0) % len(sources)]
    if min(len(reference.spatial_axes), len(fused.spatial_axes)) < 3:
        return None
    steps = np.linalg.solve(fused.affine[:3, :3], reference.affine[:3, :3])
    first, second = abs(steps).argmax(axis=0)[
        [*reference.plane(recipe.plane_axes)]
    ]
    return int(first), int(second)


def _aligned(
    sources: Sequence[SpatialImage],
    fused: SpatialImage,
    ranges: Sequence[Pair | None],
    mask: SpatialImage | None,
    plane_axes: AxisPair | None,
    transforms: Sequence[Any],
    recipe: Recipe | None,
) -> Comparison:
    labels = ['The fused image', *source_labels(sources), 'The mask']
    images = list(map(visible_part, (fused, *sources), labels))
    if mask is not None:
        images.append(together(as_image(mask)))
    layout = lay_out(
        images,
        reference=0,
        plane_axes=plane_axes,
        transforms=[None, *transforms, None][: len(images)],
        labels=labels[: len(images)],
    )
    # The fused image exists, so whoever made it has accepted the frames.
    alignment = align(layout, accept_frames=True)
    first, *rest = alignment.arrays
    inside = None if mask is None else rest.pop() >= 0.5
    axes = layout.working.axes
    known: Sequence[str | None] = recipe and recipe.roles or ()
    if len(known) != len(sources):
        known = [None] * len(sources)
    roles = tuple(
        role or declared_role(source) or 'anatomical'
        for role, source in zip(known, sources, strict=True)
    )
    return Comparison(
        tuple(rest), first, (*ranges,), inside, axes, alignment, roles, recipe
    )


def _stored_range(image: SpatialImage) -> Any:
    if image.data.dtype == np.uint8 and 'storage_dtype' not in image.metadata:
        return None
    return image.metadata.get('value_range')


def _fused(
    control: Control,
    scales: Sequence[Scale],
    blocks: Sequence[np.ndarray],
    _margins: object,
) -> np.ndarray:
    return control(list(map(_to_unit, blocks, scales)))


def _to_unit(array: Array, scale: Scale) -> Array:
    if (scale.low, scale.high) == (0, 1):
        return array.astype(np.float32, copy=False)
    width = scale.high - scale.low
    return (array.astype(np.float32) - scale.low) / width
