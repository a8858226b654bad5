"""The layers that show the channels of one image, and that image."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import io
from ...fusion.stacks import are_tiles, has_depth
from ...image import SpatialImage
from ...io.channels import CHANNEL_KEYS, COLOURS, WHITE, colour_of_ramp
from ...lazy.execution import is_lazy
from ...lazy.memory import as_dask
from ...methods import method_for
from ...recipe import Recipe
from .conversion import Snapshot

#: How napari lays one channel over another.
SEE_THROUGH = ('additive', 'minimum')
_COLORMAPS = {code: name for name, code in COLOURS.items()} | {WHITE: 'gray'}


def colormap_of(colour: str) -> str:
    return _COLORMAPS.get(colour, f'#{colour.lower()}')


def colour_of(look: Mapping[str, Any]) -> str | None:
    """Return 'RRGGBB' for a layer that is shown in shades of one colour."""
    shades = look['colormap'].map(np.linspace(0, 1, 16))
    return colour_of_ramp(255 * shades[:, :3])


def channel_of(image: SpatialImage, index: int) -> SpatialImage:
    """Return one channel; an image without channels serves for all."""
    if 'c' not in image.axes:
        return image
    metadata = {
        k: v for k, v in image.metadata.items() if k not in CHANNEL_KEYS
    }
    channel = image.sliced('c', index % image.length('c'))
    return replace(channel, metadata=metadata)


def could_be_channels(sources: Sequence[Snapshot]) -> bool:
    """Tell whether there are several grey layers, all on one grid."""
    images = [source.image for source in sources]
    return len(images) > 1 and all(
        (i.axes, i.shape, i.units)
        == (images[0].axes, images[0].shape, images[0].units)
        and not set(i.axes) & set('cs')
        and np.allclose(i.affine, images[0].affine, rtol=1e-6, atol=0)
        for i in images
    )


def are_channels(sources: Sequence[Snapshot]) -> bool:
    """Tell whether layers were split from one image, to be seen together."""
    if not could_be_channels(sources):
        return False
    opaque = [
        s for s in sources if not s.channel and s.blending not in SEE_THROUGH
    ]
    return len({s.cut_from for s in sources}) == 1 and len(opaque) < 2


def by_tile(sources: Sequence[Snapshot]) -> list[Sequence[Snapshot]]:
    """Return the channel layers of each tile; if they are no tiles, of one."""
    places: dict[bytes, list[Snapshot]] = {}
    for source in sources:
        places.setdefault(source.image.affine.tobytes(), []).append(source)
    tiles: list[Sequence[Snapshot]] = [*places.values()]
    is_scan = (
        len(set(map(len, tiles))) == 1
        and are_tiles([tile[0].image for tile in tiles])
        and all(len(tile) == 1 or are_channels(tile) for tile in tiles)
    )
    return tiles if is_scan else [sources]


def is_for_focus(sources: Sequence[Snapshot]) -> bool:
    """Tell one stack, or the tiles of one file, which want no other preset."""
    if len(by_tile(sources)) == 1:
        return is_one_stack(sources)
    first, *others = {s.image.metadata.get('path') for s in sources}
    return bool(first) and not others


def is_one_stack(sources: Sequence[Snapshot]) -> bool:
    """Tell a microscope's z-stack, or its channels, from a scan."""
    if len(sources) != 1 and not are_channels(sources):
        return False
    first = sources[0]
    kind = first.foreign_path and io.format_of(first.foreign_path)
    is_scan = first.placement.anatomical or (kind and kind.space == 'RAS')
    return has_depth(first.image) and not is_scan


def fuse_as_channels(sources: Sequence[Snapshot], recipe: Recipe) -> bool:
    """Tell whether a recipe takes layers for channels, and fuses each."""
    if len(tiles := by_tile(sources)) > 1:
        return len(tiles[0]) > 1 and method_for(recipe).joins_tiles
    if recipe.stack_axis is not None:
        return could_be_channels(sources)
    fuses_stacks = method_for(recipe).fuses_stacks
    return fuses_stacks and len(sources) > 1 and is_one_stack(sources)


def images_of(
    sources: Sequence[Snapshot], recipe: Recipe
) -> list[SpatialImage]:
    """Return what a recipe is to fuse: the layers, or their stacks."""
    if fuse_as_channels(sources, recipe):
        return list(map(joined, by_tile(sources)))
    return [source.image for source in sources]


def channel_name(source: Snapshot) -> str:
    """Return the file's name for a channel, unless its layer was renamed."""
    name = source.image.name
    is_as_read = source.channel and source.channel in name
    return source.channel if is_as_read else name


def joined(sources: Sequence[Snapshot]) -> SpatialImage:
    """Return layers on one grid as the channels of one lazy image.

    The channels come last, so that the other axes keep their numbers.
    """
    from ...lazy.slicing import lazy_stack

    images = [source.image for source in sources]
    first = images[0]
    planes = tuple(-1 if axis in 'xy' else 1 for axis in first.axes)
    chunks = first.data.chunks if is_lazy(first.data) else planes
    dtype = np.result_type(*(image.data.dtype for image in images))
    arrays = [as_dask(image.data, chunks).astype(dtype) for image in images]
    metadata = {
        key: value
        for key, value in first.metadata.items()
        if all(repr(i.metadata.get(key)) == repr(value) for i in images)
    }
    names = list(map(channel_name, sources))
    common = os.path.commonprefix([image.name for image in images])
    return replace(
        first,
        data=lazy_stack(arrays),
        axes=first.axes + 'c',
        name=common.rpartition(' ')[0].rstrip(':') or first.name,
        metadata=metadata
        | {
            'channel_names': names,
            'channel_colours': [colour_of(s.look) for s in sources],
            'channel_ranges': [
                list(map(float, s.look['contrast_limits'])) for s in sources
            ],
        },
    )
