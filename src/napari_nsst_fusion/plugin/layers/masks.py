"""Masks as Labels layers, with their names and colours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...image import Array, SpatialImage
from ...io.labels import (
    COLOURS,
    as_labels,
    layers_of,
    region_colours,
    regions_of,
)
from .conversion import (
    MADE_KEY,
    PLACEMENT_KEY,
    LayerData,
    image_to_layer_data,
    scan_grid_around,
)
from .placement import Placement

#: A cyclic colormap has an entry for every label up to the highest.
_MOST_COLOURS = 255
_MOST_NAMES = 2


def mask_layers(
    mask: SpatialImage,
    coarser: Sequence[Array] = (),
    like: Placement | None = None,
) -> list[LayerData]:
    """Return a layer, or several where regions overlap."""
    made = []
    for image in layers_of(mask):
        regions = regions_of(image)
        if image.data.dtype.kind == 'f':
            image = as_labels(image)
        if names := [region.name for region in regions]:
            listed = ', '.join(names[:_MOST_NAMES])
            image = replace(
                image, name=listed + '…' * (len(names) > _MOST_NAMES)
            )
        place = like or scan_grid_around(image)
        layer = image_to_layer_data(
            image, like=place, labels=True, coarser=coarser
        )
        if labels := [region.label for region in regions]:
            layer[1]['features'] = {'index': labels, 'name': names}
        # For a direct colormap napari compiles code on the GUI thread.
        count = min(max(labels, default=len(COLOURS)), _MOST_COLOURS)
        codes = region_colours(image, range(1, count + 1))
        layer[1]['colormap'] = ['transparent', *(f'#{c}' for c in codes)]
        made.append(layer)
    return made


def masks_in(viewer: Any) -> list[Any]:
    """Return the Labels layers that were opened from files."""
    return [
        layer
        for layer in viewer.layers
        if hasattr(layer, 'contour')
        and PLACEMENT_KEY in layer.metadata
        and not {MADE_KEY, 'recipe'} & layer.metadata.keys()
    ]


def overlap(layer: Any, other: Any) -> bool:
    """Whether two layers' boxes meet on screen, as one case's do."""
    count = min(layer.ndim, other.ndim, 3)
    ours, theirs = (each.extent.world[:, -count:] for each in (layer, other))
    return bool(((ours[0] <= theirs[1]) & (theirs[0] <= ours[1])).all())


def outline_masks(viewer: Any) -> None:
    """Lift masks over the results, as outlines that hide nothing."""
    layers = viewer.layers
    for mask in masks_in(viewer):
        mask.contour, mask.opacity = mask.contour or 1, 1
        layers.move(layers.index(mask), len(layers))
