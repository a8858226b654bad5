"""Opens images in napari, each series and channel as a layer of its own."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import io
from ..image import Array, SpatialImage
from ..io.channels import CHANNEL_KEYS, default_colours, per_channel
from ..io.formats import is_zarr
from ..io.labels import is_mask, regions_of
from ..lazy.execution import compute, is_lazy
from .layers.channels import channel_of, colormap_of
from .layers.conversion import (
    CHANNEL_KEY,
    ORIGIN_KEY,
    LayerData,
    Origin,
    finest_level,
    image_to_layer_data,
)
from .layers.edits import digest_of
from .layers.masks import mask_layers

#: Smaller images are loaded whole, so that scrolling and rolling are instant.
MAX_LOADED_BYTES = 512 * 2**20


def get_reader(path: str | list[str]) -> Callable[..., Any] | None:
    """Accept one file or folder; stacking several is left to napari."""
    # A damaged file is accepted, so that the user is told what is wrong.
    if isinstance(path, str) and (os.path.isfile(path) or io.can_read(path)):
        return read_layers
    return None


def read_layers(path: str) -> list[LayerData]:
    opened = []
    for series, image in enumerate(io.read_all(path)):
        if image.data.nbytes <= MAX_LOADED_BYTES:
            image = replace(
                image, data=compute(image.data, stage='Reading')[0]
            )
        layers = source_layers(image, coarser_levels(image, series))
        if 'c' not in image.axes:
            file = os.path.abspath(os.path.expanduser(path))
            origin = Origin(file, series, digest_of(image))
            (layer,) = layers
            layer[1]['metadata'][ORIGIN_KEY] = origin, finest_level(layer)
        opened += layers
    return opened


def coarser_levels(
    image: SpatialImage, series: int = 0, channel: int = 0
) -> list[Array]:
    """Return the rest of the pyramid, for an OME-Zarr that is not loaded.

    An image without the store's channel axis is that `channel` of it.
    """
    path = image.metadata.get('path')
    if not (is_lazy(image.data) and path and is_zarr(Path(path))):
        return []
    stored = io.read_all(path)[series]
    levels = (
        replace(stored, data=level)
        for level in io.ome_zarr.read_levels(path, series)[1:]
        if level.ndim == len(stored.axes)
    )
    if 'c' not in image.axes:
        levels = (channel_of(level, channel) for level in levels)
    return [level.rearranged(image.axes).data for level in levels]


def source_layers(
    image: SpatialImage, coarser: Sequence[Array] = ()
) -> list[LayerData]:
    """Return an image as layers, coloured so that they show through."""
    if 'c' in image.axes and not regions_of(image):
        return _channel_layers(image, coarser)
    if is_mask(image):
        return mask_layers(image, coarser)
    layer = image_to_layer_data(image, coarser=coarser)
    if not image.is_colour:
        if image.metadata.get('modality') in ('PT', 'NM'):
            layer[1].update(colormap='inferno', blending='additive')
        for colour in filter(None, per_channel(image, 'channel_colours')):
            layer[1].update(colormap=colormap_of(colour))
    return [layer]


def _channel_layers(
    image: SpatialImage, coarser: Sequence[Array]
) -> list[LayerData]:
    count, whole = image.length('c'), uuid.uuid4()
    names, colours, ranges = (
        per_channel(image, key) or [None] * count for key in CHANNEL_KEYS
    )
    levels = [replace(image, data=level) for level in coarser]
    layers = []
    for index in range(count):
        name = names[index] or f'channel {index + 1}'
        channel = replace(
            channel_of(image, index), name=f'{image.name} {name}'
        )
        pyramid = [channel_of(level, index).data for level in levels]
        layers += source_layers(channel, pyramid)
        _, keywords, kind = layers[-1]
        keywords['metadata'][CHANNEL_KEY] = whole, name
        if count == 1 or kind != 'image' or image.is_colour:
            continue
        colour = colours[index] or default_colours(count)[index]
        keywords.update(colormap=colormap_of(colour), blending='additive')
        if (ends := ranges[index]) and ends[0] < ends[1]:
            keywords['contrast_limits'] = tuple(ends)
    return layers
