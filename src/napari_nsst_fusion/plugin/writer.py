"""Saves layers with their exact geometry, units, colours and recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .. import io
from ..errors import FusionError
from ..image import SpatialImage
from ..io.channels import WHITE
from ..io.faults import collected_losses
from .layers.channels import colour_of, could_be_channels, joined
from .layers.conversion import Snapshot, snapshot_of


def write_layers(path: str, layers: Sequence[Any]) -> list[str]:
    """Write a layer, or several on one grid as the channels of one image."""
    try:
        _write(
            path, as_one_image([snapshot_of(*layer[:2]) for layer in layers])
        )
    except FusionError as error:
        # napari takes any ValueError to mean that no writer was found.
        raise OSError(str(error)) from error
    return [path]


def as_one_image(layers: Sequence[Snapshot]) -> SpatialImage:
    if could_be_channels(layers) and all(layer.look for layer in layers):
        return joined(layers)
    if len(layers) > 1:
        raise FusionError(
            'Only grey images on one grid can be saved together, as '
            'channels; save these one by one.'
        )
    image, look = layers[0].image, layers[0].look
    metadata = dict(image.metadata)
    if look and not set(image.axes) & set('cs'):
        colour = colour_of(look)
        metadata['channel_colours'] = (
            None if colour in (None, WHITE) else [colour]
        )
    return replace(image, metadata=metadata)


def _write(path: str, image: SpatialImage) -> None:
    import napari
    from napari.utils.notifications import show_warning

    if napari.current_viewer() is None:
        io.write(path, image)
        return
    # napari's save dialog swallows Python warnings.
    with collected_losses() as losses:
        io.write(path, image)
    if losses:
        show_warning(' '.join(losses))
