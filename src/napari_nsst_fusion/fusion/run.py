"""Carrying out a plan, which gives a result that may still be lazy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..image import Array, SpatialImage
from ..lazy.chunks import Box, working_chunks
from ..lazy.execution import is_lazy
from ..lazy.memory import as_dask, sliced
from ..lazy.tiling import Request
from ..methods.scale import normalised
from ..options import Curve, Pair
from .heights import check_finds_heights, heights_of, heights_of_tiles
from .result import FusionResult
from .samples import NORMAL, turned
from .survey import Plan
from .transparency import with_alpha

FUSED_UNITS = 'fused, not quantitative'


def run(
    plan: Plan,
    *,
    lazy: bool = True,
    source_map: bool = False,
    height_map: bool = False,
    device: str = 'cpu',
) -> FusionResult:
    """Return the result. Unless `lazy`, a small one may be fused at once."""
    if height_map:
        check_finds_heights(plan)
    volume = len(plan.layout.working.spatial_axes) == 3
    axes = plan.layout.working.axes
    finds = height_map and not plan.stacks
    request = Request(source_map, lazy, device, volume, finds, axes.find('c'))
    fused, labels, found = fused_arrays(plan, request)
    world = _shared(
        [plan.layout.images[plan.layout.reference]], 'space', 'nifti_space'
    )

    def placed(array: Array, name: str, about: dict[str, Any]) -> SpatialImage:
        colour = array.shape[-1] > 1
        array = array if colour else sliced(array, (..., 0))
        return plan.alignment.restore(array, colour, name, **world, **about)

    scale, made, sources = _scale_metadata(plan), _provenance(plan), []
    arrays = plan.alignment.with_channel_axis()
    for source, array, (limits, curve) in zip(
        plan.sources, arrays, plan.recipe.scales(len(arrays)), strict=True
    ):
        if not plan.method.keeps_units:
            array = on_unit_scale(array, limits, curve, lazy=is_lazy(fused))
        about = _shared([source], 'modality', 'channel_names')
        about['source_units'] = source.metadata.get('value_units')
        sources.append(placed(array, source.name, scale | about))
    heights: dict[str, Any] = {}
    if height_map:
        tiles = [run(s, height_map=True, device=device) for s in plan.stacks]
        values, trust, about = (
            heights_of_tiles(tiles, plan) if tiles else heights_of(found, plan)
        )
        heights = {
            'height_map': placed(values, 'height', made | about),
            'height_confidence': placed(
                trust, 'height confidence', made | {'value_range': [0.0, 1.0]}
            ),
        }
    return FusionResult(
        placed(with_alpha(fused, plan), 'fused', scale | made),
        tuple(sources),
        plan.recipe,
        placed(labels, 'source map', made | {'labels': True})
        if source_map
        else None,
        plan.notes,
        coverage=plan.coverage,
        inputs=tuple(plan.sources),
        **heights,
    )


def on_unit_scale(
    array: Array,
    limits: Pair,
    curve: Curve | None = None,
    *,
    lazy: bool = False,
) -> Array:
    """Map `limits` to 0 and 1; lazily if asked, or if the array is lazy."""
    if lazy and not is_lazy(array):
        array = as_dask(array, (*working_chunks(array.shape[:-1]), -1))
    if not is_lazy(array):
        return normalised(array, limits, curve)
    scaled = partial(normalised, limits=limits, curve=curve)
    return array.map_blocks(scaled, meta=np.empty(0, np.float32))


def fused_arrays(
    plan: Plan, request: Request
) -> tuple[Array, Array | None, Array | None]:
    """Return the mean of the passes, and the first one's two maps."""
    passes, count = dict(plan.passes), len(plan.sources)
    # Heights are counted in sources, so they need a sheet for each.
    weights = plan.recipe.per_source('weights', count)
    kinds = range(count) if request.heights else weights
    arrays, sheets = plan.joins.for_fusing(plan.alignment, kinds)
    if sheets:
        passes = {n: sheets.method_for(passes[n]) for n in passes}
        request = replace(request, owners=sheets.owners)
    if plan.joins.is_sparse and passes[NORMAL].fuses_subsets:
        request = replace(request, boxes=plan.alignment.boxes)
    fused, labels = passes.pop(NORMAL).fuse(arrays, request), None
    heights = None
    if request.heights:
        heights = sliced(fused, np.s_[..., -2:])
        fused = sliced(fused, np.s_[..., :-2])
    if request.labelled:
        kind = np.min_scalar_type(count)
        # A block that no source reaches is NaN in every channel.
        labels = np.nan_to_num(sliced(fused, np.s_[..., -1:])).astype(kind)
        labels = sheets.tile_numbers(labels) if sheets else labels
        fused = sliced(fused, np.s_[..., :-1])
    for normal, method in passes.items():
        crossing = [turned(array, normal) for array in arrays]
        boxes = tuple(_turned_box(box, normal) for box in request.boxes)
        view = method.fuse(
            crossing,
            replace(request, labelled=False, heights=False, boxes=boxes),
        )
        view = turned(view, normal)
        # Planes that cross share no chunks; dask would cut them to lines.
        fused = fused + (
            as_dask(view, fused.chunks) if is_lazy(fused) else view
        )
    return fused / len(plan.passes) if passes else fused, labels, heights


def _turned_box(box: Box, normal: int) -> Box:
    spans, axis = list(box), normal - NORMAL
    spans[0], spans[axis] = spans[axis], spans[0]
    return tuple(spans)


def _provenance(plan: Plan) -> dict[str, Any]:
    with_channels = [source for source in plan.sources if 'c' in source.axes]
    names = _shared(with_channels, 'channel_names', 'channel_colours')
    made = {'recipe': plan.recipe.to_dict(), **names}
    if plan.joins.gains is not None:
        made['brightness_factors'] = plan.joins.gains.tolist()
    files = (source.metadata.get('dicom_reference') for source in plan.sources)
    if dicom := tuple(filter(None, files)):
        made['dicom_sources'] = dicom
    return made


def _scale_metadata(plan: Plan) -> dict[str, Any]:
    if not plan.method.keeps_units:
        return {'value_range': [0.0, 1.0], 'value_units': FUSED_UNITS}
    limits = np.array(plan.recipe.limits)
    metadata = _shared(
        plan.sources,
        'modality',
        'value_units',
        'channel_ranges',
        'icc_profile',
    ) | _shared([plan.sources[plan.layout.reference]], 'camera')
    metadata['value_range'] = [float(limits.min()), float(limits.max())]
    stored = np.result_type(
        *(
            s.metadata.get('storage_dtype') or s.data.dtype
            for s in plan.sources
        )
    )
    if stored.kind in 'iu':
        metadata['storage_dtype'] = stored.name
    return metadata


def _shared(images: Sequence[SpatialImage], *keys: str) -> dict[str, Any]:
    """Return the metadata that all the images have and agree on."""
    first, *rest = [image.metadata for image in images] or [{}]
    return {
        key: first[key]
        for key in keys
        if first.get(key) is not None
        and all(other.get(key) == first[key] for other in rest)
    }
