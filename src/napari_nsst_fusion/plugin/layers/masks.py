"""Masks as Labels layers, with their names and colours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...image import Array, SpatialImage
from ...io.labels import as_labels, layers_of, region_colours, regions_of
from ...io.labels import is_mask as is_mask
from .conversion import LayerData, image_to_layer_data, scan_grid_around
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
        if 0 < max(labels, default=0) <= _MOST_COLOURS:
            # For a direct colormap napari compiles code on the GUI thread.
            codes = region_colours(image, range(1, max(labels) + 1))
            layer[1]['colormap'] = ['transparent', *(f'#{c}' for c in codes)]
        made.append(layer)
    return made
