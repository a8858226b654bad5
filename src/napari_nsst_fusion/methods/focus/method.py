"""Taking each pixel from the source in which it is sharpest.

Sources are merged two at a time, in a binary tree, so a stack is never in
memory at once. One decision covers all scales and colours, so it is applied to
the pixels themselves, which keeps their units and cannot ring.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ...device.arrays import library
from ...errors import FusionError, Keyword
from ...image import Array
from ...lazy.chunks import Margins
from ...lazy.execution import is_lazy
from ...lazy.memory import sliced
from ...lazy.tiling import Blocks, Request
from ...transform.borders import without_margins
from ...transform.buffers import work_array
from ..base import Method, Sample, Source
from ..colour import fill_luma, luma
from .blending import blended, blended_maps, in_common_shape
from .filters import new_like
from .height import Ranking, height_and_confidence, joined, ranking_of
from .sharpness import Sharpness, sharpness_of
from .voting import share_of_second

#: The chunks that one task holds take at most a quarter of the cache.
_MAX_LEAF_BYTES = 2**24
#: A task of so many pixels, of all its sources, far outweighs its own cost.
_LEAF_PIXELS = 2**21


class Measured(NamedTuple):
    """A source with its sharpness, or several that have been merged."""

    #: (plane, y, x, channel), as `_contiguous` gives them.
    values: Array
    #: The maps of a `Sharpness`, until there is nothing left to compare with.
    sharpness: Array | None
    #: Cuts the margins off those two; the others have none.
    inside: tuple[slice, ...]
    labels: Array | None
    ranking: Ranking | None


class Focus(Method):
    """Keeps pixels as they are, and blends them only where votes are close."""

    keeps_units = fuses_stacks = finds_heights = joins_tiles = True
    blends_brightness = False
    options = frozenset({'weights', 'focus_channel', 'match_exposure'})

    @property
    def halo(self) -> int:
        return 32

    def check(self, dtypes: Sequence[np.dtype]) -> None:
        if self.recipe.denoise:
            raise FusionError(
                'The focus rule keeps pixels as they are, and cannot denoise; '
                'turn denoise off, or use the multimodal preset.'
            )
        if {'uint8', 'uint16'} <= {dtype.name for dtype in dtypes}:
            raise FusionError(
                'The focus rule compares values as they are, and the sources '
                'mix 8 and 16 bits; convert them to one bit depth.'
            )

    def sampled(self, count: int) -> Sequence[int]:
        # Frames that are registered come in the order of their depth.
        if count == 2 or self.recipe.registration != 'none':
            return ()
        is_stack = self.recipe.stack_axis is not None
        return (0, count - 1) if is_stack else range(count)

    def survey(
        self, sources: Sequence[Source], samples: Mapping[int, Sample]
    ) -> Self:
        # The order of merging matters a little, so content decides it.
        content = {index: s.checksum() for index, s in samples.items()}
        if len(content) == len(sources):
            sources = sorted(sources, key=lambda s: content[s.index])
        elif content and content[0] > content[len(sources) - 1]:
            sources = sources[::-1]
        return super().survey(sources, samples)

    def fuse(self, arrays: Sequence[Array], request: Request) -> Array:
        blocks = Blocks.of(arrays, self.halo, request)
        channels = self.channels([array.shape[-1] for array in arrays])
        inputs = self._with_deciding_channel(arrays, request.channel_axis)

        def measured(sources: Sequence[Source]) -> Any:
            owners = [s.index for s in sources for _ in inputs[s.index]]
            merge = partial(
                _merged,
                sources=sources,
                owners=owners,
                request=request,
                last=len(sources) == len(self.sources),
            )
            own = [array for s in sources for array in inputs[s.index]]
            return blocks.measure(merge, own, owners)

        def sharper(first: Any, second: Any, last: bool) -> Any:
            return blocks.combine(partial(_sharper, last=last), first, second)

        size = _leaf_size(arrays, blocks)
        best = _in_tree(self.sources, size, measured, sharper, last=True)
        picture = partial(_picture, count=len(arrays))
        return blocks.assemble(
            blocks.combine(picture, best),
            channels + request.labelled + 2 * request.heights,
        )

    def _with_deciding_channel(
        self, arrays: Sequence[Array], axis: int
    ) -> list[list[Array]]:
        """Follow each array by the channel that decides, if one does."""
        chosen = self.recipe.focus_channel
        if chosen is None:
            return [[array] for array in arrays]
        count = max(array.shape[axis] for array in arrays)
        if not 0 <= chosen < count:
            raise FusionError(
                Keyword('focus_channel', chosen),
                f' is not among the channels, of which there are {count}; '
                f'give 0 to {count - 1}, or leave the option out.',
            )
        before = (slice(None),) * (axis % arrays[0].ndim)
        channel = (*before, slice(chosen, chosen + 1))
        return [
            [array, sliced(array, channel)]
            if array.shape[axis] > 1
            else [array]
            for array in arrays
        ]


def _leaf_size(arrays: Sequence[Array], blocks: Blocks) -> int:
    """Return how many sources one task may measure and merge.

    A chunk is read once for all its tiles, so a source that is measured alone
    waits for its partner in each of them, and mostly on disk.
    """
    enough = max(_LEAF_PIXELS // math.prod(map(max, blocks.chunks)), 2)
    room = (
        _MAX_LEAF_BYTES // (math.prod(array.chunksize) * array.dtype.itemsize)
        for array in filter(is_lazy, arrays)
    )
    return max(min([enough, *room]), 1)


def _in_tree(
    sources: Sequence[Source],
    size: int,
    leaf: Callable[[Sequence[Source]], Any],
    join: Callable[[Any, Any, bool], Any],
    last: bool = False,
) -> Any:
    """Halve the sources down to `size`, and join what is not None."""
    if len(sources) <= size:
        return leaf(sources)
    middle = len(sources) // 2
    first = _in_tree(sources[:middle], size, leaf, join)
    second = _in_tree(sources[middle:], size, leaf, join)
    if first is None or second is None:
        return second if first is None else first
    return join(first, second, last)


def _merged(
    blocks: list[Array],
    margins: Margins,
    sources: Sequence[Source],
    owners: Sequence[int],
    request: Request,
    last: bool,
    present: Sequence[int] = (),
) -> Measured:
    """Measure and merge a few sources, given the owner of each block."""
    owners = [owners[n] for n in present] or owners

    def measured(leaf: Sequence[Source]) -> Measured | None:
        (source,) = leaf
        pairs = zip(blocks, owners, strict=True)
        own = [block for block, owner in pairs if owner == source.index]
        return _measured(own, margins, source, request) if own else None

    return _in_tree(sources, 1, measured, _sharper, last)


def _measured(
    blocks: list[Array], margins: Margins, source: Source, request: Request
) -> Measured:
    """Measure the last of a source's blocks, and keep the first's values."""
    xp, label = library(blocks[0]), source.index + 1
    copies = [_contiguous(block, label) for block in blocks]
    grey = xp.broadcast_to(_brightness(copies[-1]), copies[0].shape[:-1])
    sharpness = sharpness_of(grey, source.weight)
    inside = without_margins(margins)
    labels = ranking = None
    if request.labelled:
        labels = ~xp.isnan(grey[inside]) * np.float32(label)
    if request.heights:
        ranking = ranking_of(Sharpness(*sharpness), source.index, inside)
    return Measured(copies[0], sharpness, inside, labels, ranking)


def _sharper(first: Measured, second: Measured, last: bool) -> Measured:
    pair = in_common_shape(first.sharpness, second.sharpness)
    share = share_of_second(*pair)
    sharpness = None if last else blended_maps(*pair, share)
    labels = ranking = None
    if first.labels is not None:
        wins = share[first.inside] > 0.5
        labels = library(share).where(wins, second.labels, first.labels)
    if first.ranking and second.ranking:
        ranking = joined(first.ranking, second.ranking)
    values = blended(first.values, second.values, share)
    return Measured(values, sharpness, first.inside, labels, ranking)


def _picture(best: Measured, count: int) -> Array:
    """Return the values, with any maps as further channels."""
    maps = [] if best.labels is None else [best.labels]
    if best.ranking:
        maps += height_and_confidence(best.ranking, count)
    values = best.values[best.inside].astype(np.float32, copy=False)
    parts = [values, *(plane[..., None] for plane in maps)]
    return library(values).concatenate(parts, -1) if maps else values


def _brightness(values: Array) -> Array:
    if values.shape[-1] != 3:
        return luma(values)
    grey = new_like(values[..., 0])
    fill_luma(grey.ravel(), values.ravel())
    return grey


def _contiguous(block: Array, label: int) -> Array:
    """Return a float32 copy with NaN for infinities; 8-bit RGB stays so.

    Tiles of photographs outgrow the cache, so their bytes are their cost.
    """
    xp = library(block)
    stays = block.dtype == np.uint8 and block.shape[-1] == 3
    values = work_array(block.shape, np.uint8 if stays else np.float32, xp)
    with np.errstate(over='ignore'):
        if block.strides[-1] == block.itemsize:
            values[...] = block
        else:
            # NumPy would gather each pixel's channels in a loop of its own.
            for channel in range(block.shape[-1]):
                values[..., channel] = block[..., channel]
    if block.dtype.kind == 'f' and (infinite := xp.isinf(values)).any():
        if xp.isfinite(block[infinite]).any():
            raise FusionError(
                f'Source {label} has values too large for a float32 result; '
                'rescale it first.'
            )
        values[infinite] = np.nan
    return values
