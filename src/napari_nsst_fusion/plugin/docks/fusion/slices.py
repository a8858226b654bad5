"""One slice of a fusion or of an alignment check. Runs off the GUI thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....errors import FusionError
from ....fusion.result import FusionResult
from ....fusion.run import run
from ....fusion.survey import Plan
from ....fusion.windows import windowed, with_halo
from ....geometry.extents import box_on, grid_of_box
from ....image import Array, Grid
from ....lazy.execution import compute, execution
from ....lazy.memory import in_memory
from ....lazy.workers import THREADED, current_scheduler, thread_count
from ....methods.colour import luma
from ....methods.scale import normalised
from ....recipe import Recipe
from ...layers.conversion import MADE_KEY, LayerData, Snapshot
from ...layers.job import Job
from ...layers.placement import Placement
from ...layers.results import (
    as_shown,
    by_channel,
    result_look,
    result_placement,
)
from ...overview import Prepared
from ...session import Session
from .view import Index, View

#: A preview that would have to fuse more pixels than this is not live.
MAX_PREVIEW_PIXELS = 2**25
_SQUARES = 8
_OVERLAY_COLOURS = np.array(
    [(0, 1, 0), (1, 0, 1), (0, 0.5, 1), (1, 0.5, 0)], np.float32
)


@dataclass(frozen=True)
class Slice:
    """A preview layer, and the recipe with what was found."""

    layer: LayerData
    recipe: Recipe
    #: Whether it holds only what the camera sees.
    is_cropped: bool
    #: How it may differ from the true result.
    caveat: str


class Slicer:
    """Keeps the whole volume, once a view has needed it."""

    def __init__(self) -> None:
        self._whole: tuple[Job, np.ndarray] | None = None
        self._threads = ThreadPoolExecutor(thread_count(), 'nsst-preview')

    def drop_volume(self) -> None:
        self._whole = None

    def slice_for(self, session: Session, job: Job, view: View) -> Slice:
        prepared = session.prepared(job, view.screen)
        result, data, placement = _as_layer(prepared.result, job)
        index, slab = view.locate(
            placement, data.shape, cropped=prepared.is_huge
        )
        # A method that works in cubes would fuse far more than one slice.
        if is_window := prepared.is_huge or prepared.plan.method.depth_halo:
            result, data, index = _window(prepared.plan, job, placement, index)
        look: dict[str, Any] = {'contrast_limits': (0.0, 1.0), 'gamma': 1.0}
        if view.mode == 'fused':
            if is_window:
                shown = self._computed(data[index])
            else:
                shown = self._fused(job, result, placement, data, index)
            if job.has_channel_layers:
                shown = _composite(shown, job.channels)
            else:
                look = result_look(result, job.sources)
        else:
            planes = _source_planes(result, placement, index)
            combine = _overlay if view.mode == 'overlay' else _checkerboard
            shown = combine(planes)
        # In colour throughout, so that one layer serves every setting.
        if shown.ndim == len(index) and 'colormap' not in look:
            shown = np.stack([shown] * 3, axis=-1)
        keywords = {
            'name': f'Preview ({view.mode})',
            'metadata': {MADE_KEY: 'preview'},
            'rgb': shown.ndim > len(index),
            **placement.keywords(slab),
            **look,
        }
        return Slice(
            (shown, keywords, 'image'),
            session.resolved(job).recipe,
            prepared.is_huge,
            _caveat(prepared),
        )

    def _computed(self, window: Array) -> np.ndarray:
        """Keep to the same threads: new ones would each hoard freed memory."""
        is_local = current_scheduler() in THREADED
        with execution(scheduler=self._threads if is_local else None):
            return compute(window, stage='Fusing')[0]

    def _fused(
        self,
        job: Job,
        result: FusionResult,
        placement: Placement,
        data: Array,
        index: Index,
    ) -> np.ndarray:
        """Fuse the slice; or all, once, if the slice runs through it all."""
        across = _cuts_across(result, placement, index)
        needed = data if across else data[index]
        _check_cost(math.prod(needed.shape[: len(index)]))
        if (whole := self._whole) is not None and whole[0] == job:
            return whole[1][index]
        self._whole = None
        if across:
            (fused,) = in_memory(
                data, stage='Fusing every slice for this view'
            )
        else:
            (fused,) = compute(needed, stage='Fusing')
        if fused.shape == data.shape:
            self._whole = job, fused
        return fused[index] if across else fused


def _as_layer(
    result: FusionResult, job: Job, like: Placement | None = None
) -> tuple[FusionResult, Array, Placement]:
    """Return the result of one channel, and the data and place of them all."""
    whole = as_shown(result.image)
    result, sources = next(by_channel(result, job))
    if job.has_channel_layers:
        # They take the place of a colour pixel's samples, until mixed.
        axes = whole.axes.replace('c', '')
        whole = replace(whole.rearranged(axes + 'c'), axes=axes + 's')
    return result, *(like or result_placement(result, sources)).show(whole)


def _window(
    plan: Plan, job: Job, placement: Placement, index: Index
) -> tuple[FusionResult, Array, Index]:
    """Return the result around `index` alone, and that index within it."""
    axes, grid = placement.spatial_positions, plan.alignment.layout.grid
    names = placement.orientation.names
    shown = Grid(placement.shape, placement.exact, names, grid.units, True)
    seen = tuple(
        index[axis].indices(length)[:2]
        for axis, length in zip(axes, placement.shape, strict=True)
    )
    box = with_halo(plan, box_on(grid_of_box(shown, seen), grid))
    _check_cost(math.prod(stop - start for start, stop in box))
    result = run(windowed(plan, box), device=job.device)
    result, data, _ = _as_layer(result, job, placement)
    inner, around = list(index), box_on(result.image, shown)
    for axis, (a, b), (start, _) in zip(axes, seen, around, strict=True):
        inner[axis] = slice(a - start, b - start)
    return result, data, tuple(inner)


def _check_cost(pixels: int) -> None:
    if pixels > MAX_PREVIEW_PIXELS:
        raise FusionError(
            'This view needs too much of the result for a live preview; '
            'look at the fused slices, or press Fuse.'
        )


def _caveat(prepared: Prepared) -> str:
    if prepared.factor > 1:
        return (
            f'The preview is approximate, at 1/{prepared.factor} of full '
            'resolution; zoom in for more.'
        )
    if prepared.rough:
        return (
            'The preview is at full resolution. Fuse will find the '
            f'{" and ".join(prepared.rough)} afresh, not from a coarse level.'
        )
    return ''


def _cuts_across(
    result: FusionResult, placement: Placement, index: Index
) -> bool:
    image, recipe = result.image, result.recipe
    if len(image.spatial_axes) == 2 or recipe.plane_axes is None:
        return False
    fused = {
        image.spatial_letters[axis] for axis in image.plane(recipe.plane_axes)
    }
    seen = {
        placement.stored_letter(axis)
        for axis, part in enumerate(index)
        if part.start is None
    }
    return recipe.three_plane or fused != seen


def _source_planes(
    result: FusionResult, placement: Placement, index: Index
) -> list[np.ndarray]:
    """Return each aligned source's slice in grey, stretched to be seen."""
    lazy = []
    for source in result.sources:
        data, placed = placement.show(source)
        parts = dict(zip(placement.axes, index, strict=False))
        part = tuple(
            parts[a] if a in parts and n > 1 else slice(None)
            for a, n in zip(placed.axes, data.shape, strict=True)
        )
        grey = data[part]
        grey = luma(grey) if source.is_colour else grey
        lazy.append(grey[(None,) * (len(index) - grey.ndim)])
    planes = []
    for plane in compute(*lazy, stage='Aligning'):
        plane = np.nan_to_num(np.asarray(plane, np.float32))
        low, high = np.percentile(plane, [0, 99.5])
        planes.append(np.clip((plane - low) / (high - low or 1), 0, 1))
    return planes


def _composite(values: np.ndarray, channels: Sequence[Snapshot]) -> np.ndarray:
    """Mix (..., channel) values into RGB, as their layers would be."""
    shades, colours = np.linspace(0, 1, 256), []
    for plane, channel in zip(
        np.moveaxis(values, -1, 0), channels, strict=True
    ):
        look = channel.look
        table = look['colormap'].map(shades ** look['gamma'])[:, :3]
        levels = np.nan_to_num(normalised(plane, look['contrast_limits']))
        colours.append(
            table.astype(np.float32)[(255 * levels).astype(np.uint8)]
        )
    is_inverted = channels[-1].blending == 'minimum'
    return (np.min if is_inverted else np.sum)(colours, axis=0).clip(0, 1)


def _checkerboard(planes: list[np.ndarray]) -> np.ndarray:
    shape = planes[0].shape
    side = math.ceil(max(shape) / _SQUARES)
    squares = sum(np.ix_(*(np.arange(length) // side for length in shape)))
    shown = planes[0].astype(np.float32)
    for number, plane in enumerate(planes):
        np.copyto(shown, plane, where=squares % len(planes) == number)
    return shown


def _overlay(planes: list[np.ndarray]) -> np.ndarray:
    colours = np.resize(_OVERLAY_COLOURS, (len(planes), 3))
    return np.stack(planes, axis=-1, dtype=np.float32) @ (
        colours / colours.sum(axis=0)
    )
