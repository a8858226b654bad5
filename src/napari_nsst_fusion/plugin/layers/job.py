"""A fusion of layers that has been asked for, and how large it will be."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import psutil

from ...errors import FusionError
from ...fusion.outline import outline
from ...geometry.alignment import reference_index
from ...image import SpatialImage
from ...lazy.execution import is_lazy
from ...recipe import Recipe
from .channels import by_tile, fuse_as_channels, images_of
from .conversion import Snapshot
from .edits import digest_of, frozen

#: The rest is for working, aligned sources, showing and scoring.
_SHARE_OF_FREE_MEMORY = 1 / 3
#: A result keeps the copy. In larger stacks the planes outweigh their tasks.
_MAX_JOINED_BYTES = 128 * 2**20


@dataclass(frozen=True)
class ResultSize:
    """The extent of a result, in the order that napari shows it."""

    shape: tuple[int, ...]
    #: None while it depends on roles that are yet to be found.
    colour: bool | None
    #: Values in all the aligned sources, which is what takes the time.
    source_values: int

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * 4 * (1 if self.colour is False else 3)

    @property
    def fits_in_memory(self) -> bool:
        return has_room_for(self.bytes)

    def __str__(self) -> str:
        shape = '×'.join(map(str, self.shape)) + ' RGB' * bool(self.colour)
        amount = f'{math.ceil(self.bytes / 1e6)} MB'
        if self.bytes >= 1e9:
            amount = f'{self.bytes / 1e9:,.1f} GB'
        return f'{shape} ({"up to " * (self.colour is None)}{amount})'


@dataclass(frozen=True)
class Job:
    """All that decides a result; safe to hand to another thread."""

    sources: tuple[Snapshot, ...]
    recipe: Recipe
    device: str = 'cpu'
    #: Files whose layers are taken as shown, whatever their headers say.
    trusted: frozenset[str] = frozenset()
    #: Of sources that were too large to copy, when the run began.
    digests: tuple[object, ...] = ()

    @cached_property
    def images(self) -> list[SpatialImage]:
        """What is fused: each layer's image, or the stack of them all."""
        return images_of(self.sources, self.recipe)

    def images_to_fuse(self) -> list[SpatialImage]:
        """Return `images`, with small channel layers joined in memory.

        That takes a moment, and spares dask several tasks for each plane.
        """
        arrays = [source.image.data for source in self.sources]
        if (
            not self.has_channel_layers
            or any(map(is_lazy, arrays))
            or sum(array.nbytes for array in arrays) > _MAX_JOINED_BYTES
        ):
            return self.images
        stacks = (
            np.stack([source.image.data for source in tile])
            for tile in by_tile(self.sources)
        )
        return [
            replace(image, data=np.moveaxis(stack, 0, -1))
            for image, stack in zip(self.images, stacks, strict=True)
        ]

    @property
    def channels(self) -> Sequence[Snapshot]:
        """A layer for each channel, if it `has_channel_layers`."""
        return by_tile(self.sources)[0]

    @cached_property
    def has_channel_layers(self) -> bool:
        return fuse_as_channels(self.sources, self.recipe)

    @property
    def reference(self) -> int:
        """The layer that gives the grid. A stack is its own."""
        if (count := len(self.sources)) == 1 or self.has_channel_layers:
            return 0
        transforms = self.recipe.per_source('transforms', count)
        return reference_index(self.images, self.recipe.reference, transforms)

    def frozen(self, digests: Sequence[object]) -> Job:
        """Return the job on copies of its sources, if there is room."""
        pairs = list(zip(self.sources, digests, strict=True))
        if not has_room_for(sum(s.image.data.nbytes for s, d in pairs if d)):
            return replace(self, digests=tuple(digests))
        sources = (replace(s, image=frozen(s.image, d)) for s, d in pairs)
        return replace(self, sources=tuple(sources))

    def check_unedited(self) -> None:
        for source, digest in zip(self.sources, self.digests, strict=False):
            if digest_of(image := source.image) != digest:
                raise FusionError(
                    f'{image.name!r} was edited during the run, and was too '
                    'large to copy before it; fuse again.'
                )

    def size(self) -> ResultSize:
        """Return the result's size, from the headers alone."""
        images = self.images
        is_stack = len(images) == 1 or self.recipe.stack_axis is not None
        if is_stack and not self.recipe.suv:
            # dask would take long to cut a deep stack into its slices.
            images = list(map(_blank, images))
        start = outline(images, self.recipe)
        grid, shown = start.layout.grid, self.sources[self.reference].placement
        order = 'tcq' + shown.orientation.order
        shape = tuple(grid.length(a) for a in order if a in grid.axes)
        channels = [min(source.length('s'), 3) for source in start.sources]
        colour = max(channels) > 1 or start.method.adds_colour
        return ResultSize(shape, colour, math.prod(shape) * sum(channels))


def _blank(image: SpatialImage) -> SpatialImage:
    zero = np.zeros((), image.data.dtype)
    return replace(image, data=np.broadcast_to(zero, image.shape))


def has_room_for(size: int) -> bool:
    return size <= _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
