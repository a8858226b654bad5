"""Retouching a fusion by its source map, or applying that to other layers."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from ...errors import FusionError
from ...fusion.arrays import apply_source_map
from ...fusion.inputs import source_images
from ...fusion.result import FusionResult
from ...geometry.alignment import align, lay_out
from ...geometry.placement import source_labels
from ...lazy.memory import in_memory
from ...recipe import Recipe
from .channels import images_of
from .conversion import MADE_KEY, LayerData, Snapshot, image_to_layer_data
from .headers import check_positions
from .job import has_room_for
from .results import as_shown, result_look, result_name, result_placement

_TOO_BIG = (
    'The result would be too big for memory; use apply_source_map on dask '
    'arrays in a script.'
)


def retouched_layer(
    labels: Snapshot, result: FusionResult, sources: Sequence[Snapshot]
) -> LayerData:
    """Return the fused picture, with painted pixels from the source named.

    Pixels that were erased, or that the source lacks, stay as they were.
    """
    like, before = result_placement(result, sources), result.source_map
    if before is None or labels.image.shape != before.shape:
        raise FusionError(
            f'{labels.image.name!r} no longer has the shape of its fusion; '
            'fuse again.'
        )
    if not has_room_for(result.image.data.nbytes):
        raise FusionError(_TOO_BIG)
    painted, unpainted, fused = in_memory(
        labels.image.data, before.data, result.image.data, stage='Applying'
    )
    strokes = np.where(painted != unpainted, painted, 0)
    if strokes.min() < 0 or strokes.max() > len(result.sources):
        raise FusionError(
            f'{labels.image.name!r} is painted with a number that is no '
            f'source; use 1 to {len(result.sources)}.'
        )
    fused = fused.astype(np.float32)
    colours = fused[..., :3] if result.image.is_colour else fused[..., None]
    for label in np.unique(strokes[strokes > 0]):
        source = result.sources[label - 1]
        (values,) = in_memory(source.data, stage='Applying')
        values = values if source.is_colour else values[..., None]
        taken = (strokes == label)[..., None] & np.isfinite(values)
        np.copyto(colours, values, where=taken)
    name = f'{result_name(sources)} retouched'
    image = as_shown(replace(result.image, data=fused, name=name))
    look = result_look(result, sources)
    layer = image_to_layer_data(image, like=like, look=look)
    layer[1]['metadata'][MADE_KEY] = 'applied'
    return layer


def applied_layer(
    labels: Snapshot, sources: Sequence[Snapshot], trusted: Container[str]
) -> LayerData:
    """Take each pixel from the source that the map names, once aligned."""
    check_positions(sources, trusted)
    recipe = Recipe.from_dict(labels.image.metadata['recipe'])
    images = source_images(images_of(sources, recipe), recipe)
    images = [
        replace(i, data=i.data[..., :3]) if i.is_colour else i for i in images
    ]
    transforms = recipe.transforms or (None,) * len(images)
    if len(transforms) != len(images):
        raise FusionError(
            f'{labels.image.name!r} chooses among {len(transforms)} sources, '
            f'and there are {len(images)}; give as many, in the same order.'
        )
    layout = lay_out(
        [labels.image, *images],
        reference=0,
        coplanar=True,
        transforms=[None, *transforms],
        labels=['The source map', *source_labels(images)],
    )
    alignment = align(layout, accept_frames=True)
    colour = any(image.is_colour for image in images)
    # One map serves every channel and time point, and grey spreads to RGB.
    chosen, *arrays = np.broadcast_arrays(
        *(
            array[..., None] if colour and not image.is_colour else array
            for array, image in zip(
                alignment.arrays, [labels.image, *images], strict=True
            )
        )
    )
    if not has_room_for(arrays[0].nbytes):
        raise FusionError(_TOO_BIG)
    (picked,) = in_memory(apply_source_map(chosen, arrays), stage='Applying')
    image = alignment.restore(picked, colour, f'{result_name(sources)} by map')
    look = sources[0].look if images[0].is_colour == colour else None
    layer = image_to_layer_data(image, like=labels.placement, look=look)
    layer[1]['metadata'][MADE_KEY] = 'applied'
    return layer
