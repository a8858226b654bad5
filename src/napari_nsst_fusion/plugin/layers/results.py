"""Fuses snapshots of layers, and turns the result into layers."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from ...errors import FusionError
from ...fusion.fuse import fuse_sources
from ...fusion.result import FusionResult
from ...geometry.transforms import converted, world_between
from ...image import SpatialImage, corners_of
from ...io.formats.registry import stem_of
from ...io.layout import arranged
from ...io.values import storable
from ...methods import method_for
from ...spatial.warps import Warp
from ...workflow.files import fuse_to_file, is_resumable
from ...workflow.outputs import OutputGuard
from ..reader import coarser_levels
from .channels import channel_name, channel_of
from .contrast import contrast_limits
from .conversion import (
    CHANNEL_KEY,
    FUSION_KEY,
    MADE_KEY,
    MAPPED_KEY,
    LayerData,
    Snapshot,
    image_to_layer_data,
    placement_for,
)
from .covering import cover
from .headers import check_positions
from .job import Job
from .masks import outline_masks
from .placement import Placement
from .surfaces import surface_layer
from .volume_changes import LOOK, volume_changes

#: The layers of a run, in the order that they are returned.
_KINDS = ('fused', 'map', 'height', 'surface', 'warp', 'aligned')
_MAP_FILES = {'source_map': 'sources', 'height_map': 'heights'}


def fused_layers(
    job: Job,
    *,
    aligned: bool | None = None,
    output: Path | None = None,
    overwrite: bool = False,
    **maps: bool,
) -> list[LayerData]:
    """Return the result, then the `maps` asked for, then aligned sources.

    They are in memory or on disk, never lazy fusions: napari would compute
    those whole, on the GUI thread, when the user rolls the axes.
    """
    sources = job.sources
    check_positions(sources, job.trusted)
    if output is not None:
        result = _fused_to_disk(job, maps, output, overwrite)
    elif (size := job.size()).fits_in_memory:
        images = job.images_to_fuse()
        result = fuse_sources(
            images, job.recipe, lazy=False, device=job.device, **maps
        )
    else:
        raise FusionError(
            f'A result of {size} is too big for memory; write it to OME-Zarr '
            "with output='fused.ome.zarr'."
        )
    shown = _to_show_aligned(result, sources, aligned)
    if output is None:
        # The others stay lazy, or each run would keep a copy of them.
        result = result.compute(sources=shown)
    job.check_unedited()
    layers = [
        layer
        for channel, (part, own) in enumerate(by_channel(result, job))
        for layer in _layers_of(part, own, shown, channel)
    ]
    if job.has_channel_layers:
        _mark_channels(layers, job.channels)
    return sorted(
        layers, key=lambda made: _KINDS.index(made[1]['metadata'][MADE_KEY])
    )


def by_channel(
    result: FusionResult, job: Job
) -> Iterator[tuple[FusionResult, Sequence[Snapshot]]]:
    """Give the result that each channel layer has; else the whole result."""
    if not job.has_channel_layers:
        yield result, job.sources
        return
    for index, source in enumerate(job.channels):
        if len(job.images) > 1:
            # A mosaic is not to be named for its first tile.
            image = replace(source.image, name=channel_name(source))
            source = replace(source, image=image)
        parts: dict[str, Any] = {
            name: channel_of(image, index)
            for name, image in vars(result).items()
            if isinstance(image, SpatialImage)
        }
        slices = tuple(channel_of(s, index) for s in result.sources)
        yield replace(result, sources=slices, **parts), [source]


def _mark_channels(
    layers: Sequence[LayerData], sources: Sequence[Snapshot]
) -> None:
    fused = [k for _, k, _ in layers if k['metadata'][MADE_KEY] == 'fused']
    whole = uuid.uuid4()
    for keywords, source in zip(fused, sources, strict=True):
        keywords['metadata'][CHANNEL_KEY] = whole, channel_name(source)


def _layers_of(
    result: FusionResult,
    sources: Sequence[Snapshot],
    shown: Sequence[int],
    channel: int,
) -> list[LayerData]:
    like, name = result_placement(result, sources), result_name(sources)

    def layer(image: SpatialImage, name: str, made: str, **how: Any) -> Any:
        new = image_to_layer_data(
            replace(image, name=name),
            like=like,
            coarser=coarser_levels(image, channel=channel),
            **how,
        )
        new[1]['metadata'][MADE_KEY] = made
        new[1]['visible'] = made == 'fused'
        return new

    look = result_look(result, sources)
    layers = [layer(as_shown(result.image), name, 'fused', look=look)]
    if len(sources) == 1:
        layers[0][1]['blending'] = sources[0].blending
    layers[0][1]['metadata'][FUSION_KEY] = {
        'recipe': result.recipe,
        'result': result,
        'images': [source.image for source in sources],
    }
    if result.source_map is not None:
        # napari needs it for labels; the window would freeze while it loads.
        import pandas  # noqa: F401

        title = f'{name} source map'
        # The brush gets a copy, so that its strokes can be told afterwards.
        labels = replace(result.source_map, data=result.source_map.data.copy())
        layers.append(layer(labels, title, 'map', labels=True))
        layers[-1][1]['metadata'][MAPPED_KEY] = result, tuple(sources)
        layers[-1][1]['colormap'] = _in_order_of_source(len(result.sources))
    if result.height_map is not None:
        heights = result.height_map
        ramp = {
            'colormap': 'turbo',
            'contrast_limits': contrast_limits(heights),
        }
        layers.append(layer(heights, f'{name} height', 'height', look=ramp))
        if len(heights.spatial_axes) == 2:
            layers.append(surface_layer(layers[-1], layers[0]))
            layers[-1][1].update(metadata={MADE_KEY: 'surface'}, visible=False)
    for change in () if channel else volume_changes(result):
        layers.append(layer(change, change.name, 'warp', look=LOOK))
    for index in shown:
        image = result.sources[index]
        layers.append(
            layer(image, f'{image.name} aligned', 'aligned', look=look)
        )
    return layers


def as_shown(image: SpatialImage) -> SpatialImage:
    """Return a result in the type that it is saved in, such as uint8."""
    stored = storable(image)
    metadata = dict(stored.metadata)
    metadata.pop('storage_dtype', None)
    return replace(stored, metadata=metadata)


def add_layers(
    viewer: Any, layers: Sequence[Any], sources: Sequence[Any]
) -> None:
    """Add hidden sources under the result, and the source map over it."""
    for layer in sorted(layers, key=stacking_order):
        viewer.add_layer(layer)
    present(viewer, layers, sources)


def present(
    viewer: Any, layers: Sequence[Any], sources: Sequence[Any]
) -> None:
    """Select the results, and hide their sources while they are shown."""
    fused = [
        layer
        for layer in layers
        if layer.metadata[MADE_KEY] == 'fused' and layer in viewer.layers
    ]
    if fused:
        cover(viewer, fused, sources)
        outline_masks(viewer)
        viewer.layers.selection.active = fused[-1]
        viewer.layers.selection.update(fused)


def stacking_order(layer: Any) -> int:
    made = layer.metadata[MADE_KEY]
    return -1 if made == 'aligned' else _KINDS.index(made)


def result_name(sources: Sequence[Snapshot]) -> str:
    first, *others = (source.image.name for source in sources)
    if len(others) > 2:
        return f'{first} + {len(others)} more'
    return ' + '.join([first, *others]) if others else f'{first} fused'


def result_placement(
    result: FusionResult, sources: Sequence[Snapshot]
) -> Placement:
    reference = _reference(result, sources)
    return placement_for(result.image, like=reference.placement)


def result_look(
    result: FusionResult, sources: Sequence[Snapshot]
) -> dict[str, Any]:
    """Make a result that keeps its sources' units look like them too."""
    reference = _reference(result, sources)
    if method_for(result.recipe).keeps_units and reference.look:
        return dict(reference.look)
    return {'contrast_limits': contrast_limits(result.image)}


def _in_order_of_source(count: int) -> Any:
    """Colour labels along a ramp, so that a stack's map reads as depth."""
    from napari.utils.colormaps import CyclicLabelColormap, ensure_colormap

    colours = ensure_colormap('turbo').map(np.linspace(0.1, 0.9, count))
    # For a direct colormap napari compiles code on the GUI thread.
    return CyclicLabelColormap(colors=np.vstack([np.zeros(4), colours]))


def _reference(result: FusionResult, sources: Sequence[Snapshot]) -> Snapshot:
    # The reference of a stack is one of its slices.
    return sources[result.recipe.reference or 0 if len(sources) > 1 else 0]


def _fused_to_disk(
    job: Job, maps: dict[str, bool], output: Path, overwrite: bool
) -> FusionResult:
    if not is_resumable(output):
        raise FusionError(
            f'{output} is not an OME-Zarr store; end its name with .ome.zarr.'
        )
    paths = {'image': output}
    for part in filter(maps.get, _MAP_FILES):
        name = f'{stem_of(output)}-{_MAP_FILES[part]}.ome.zarr'
        paths[part] = output.with_name(name)
    guard = OutputGuard(
        path
        for source in job.sources
        if (path := source.image.metadata.get('path') or source.foreign_path)
    )
    for path in paths.values():
        guard.claim(path)
    result = fuse_to_file(
        job.images,
        job.recipe,
        output,
        source_map=paths.get('source_map'),
        height_map=paths.get('height_map'),
        overwrite=overwrite and output.exists(),
        device=job.device,
    )
    # The recipe's plane counts axes in the reference's order.
    stored: dict[str, Any] = {
        part: arranged(io.read(path), getattr(result, part).axes)
        for part, path in paths.items()
    }
    return replace(result, **stored)


def _to_show_aligned(
    result: FusionResult, sources: Sequence[Snapshot], aligned: bool | None
) -> list[int]:
    """By default, the sources whose own layers do not match the result's."""
    if aligned is not None or method_for(result.recipe).fuses_stacks:
        return list(range(len(result.sources))) if aligned else []
    if len(sources) == 1:
        return []
    reference = _reference(result, sources)
    transforms = result.recipe.per_source('transforms', len(sources))
    return [
        index
        for index, source in enumerate(sources)
        if looks_misaligned(source, reference, transforms[index])
    ]


def looks_misaligned(
    moving: Snapshot, fixed: Snapshot, transform: Any
) -> bool:
    """Whether napari draws a layer elsewhere than its transform puts it."""
    source, grid = moving.placement, fixed.placement
    count = len(grid.shape)
    if len(source.shape) != count or source.units != grid.units:
        return transform is not None
    if isinstance(transform, Warp):
        return True
    corners = corners_of(grid.shape)
    moved = converted(transform, world_between(fixed.image, moving.image))
    in_source = np.linalg.inv(source.exact) @ moved @ grid.exact @ corners
    rows = [*range(count), 3]
    on_screen = np.linalg.inv(grid.display) @ source.display @ in_source[rows]
    return bool(np.abs(on_screen - corners[rows]).max() > 0.5)
