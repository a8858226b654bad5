"""Projecting a focus stack by energy-max, band by band.

Each band of a frame's Laplacian pyramid weighs as the eighth power of its
local energy. Weighted means can be gathered in any order, so frames are merged
in a binary tree, and a stack is never in memory at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...errors import FusionError, Keyword
from ...image import Array
from ...lazy.chunks import Margins
from ...lazy.execution import is_lazy
from ...lazy.memory import sliced
from ...lazy.tiling import Blocks, Request
from ..base import Method, Sample, Source
from .bands import LEVELS
from .projection import Projection, Settings, merged, picture_of, projection_of

#: One task projects so many sources at most, and holds so much of them.
_MAX_LEAF_SOURCES, _MAX_LEAF_BYTES = 8, 2**27


@dataclass(frozen=True)
class Focus(Method):
    """Takes each band of detail from the frames that show it best."""

    keeps_units = fuses_stacks = finds_heights = joins_tiles = True
    options = frozenset({'weights', 'focus_channel', 'match_exposure'})
    period = 2**LEVELS

    #: A power of two that brings values near 1, where their squares are safe.
    scale: float = 1.0

    @property
    def halo(self) -> int:
        # With two periods, tiles of real stacks differed by 6 grey levels.
        return 3 * self.period

    def check(self, dtypes: Sequence[np.dtype]) -> None:
        if self.recipe.denoise:
            raise FusionError(
                'The focus method lowers noise by itself, and cannot denoise '
                'further; turn denoise off, or use the multimodal preset.'
            )
        if {'uint8', 'uint16'} <= {dtype.name for dtype in dtypes}:
            raise FusionError(
                'The focus method compares values as they are, and the '
                'sources mix 8 and 16 bits; convert them to one bit depth.'
            )

    def sampled(self, count: int) -> Sequence[int]:
        # Frames that are registered come in the order of their depth.
        if self.recipe.registration != 'none':
            return (count // 2,)
        is_stack = self.recipe.stack_axis is not None
        return (0, count - 1) if is_stack else range(count)

    def survey(
        self, sources: Sequence[Source], samples: Mapping[int, Sample]
    ) -> Self:
        # The order of merging changes the rounding, so content decides it.
        content = {index: s.checksum() for index, s in samples.items()}
        if len(content) == len(sources):
            sources = sorted(sources, key=lambda s: content[s.index])
        elif len(content) == 2 and content[0] > content[len(sources) - 1]:
            sources = sources[::-1]
        sizes = (
            abs(s.patches[np.isfinite(s.patches)]) for s in samples.values()
        )
        _, exponent = math.frexp(max(size.max(initial=0) for size in sizes))
        # The samples may be all but blank, and other frames far brighter. So
        # frames that are all under 1e-19 are weighed less exactly.
        scale = 2.0 ** -min(max(exponent, -36), 120)
        return replace(self, sources=tuple(sources), scale=scale)

    def fuse(self, arrays: Sequence[Array], request: Request) -> Array:
        request = request.on_cpu('focus')
        blocks = Blocks.of(arrays, self.halo, request, period=self.period)
        blocks = _in_larger_tiles(blocks, self.halo)
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        arrays = [
            array if array.shape == shape else np.broadcast_to(array, shape)
            for array in arrays
        ]
        inputs = self._with_deciding_channel(arrays, request.channel_axis)
        settings = Settings(self.scale, request.labelled, request.heights)
        finish = partial(picture_of, settings=settings, count=len(arrays))

        def project(sources: Sequence[Source], last: bool = False) -> Any:
            owners = [s.index for s in sources for _ in inputs[s.index]]
            step: Any = partial(
                _projected, sources=sources, owners=owners, settings=settings
            )
            given = [array for s in sources for array in inputs[s.index]]
            step = partial(_finished, step, finish) if last else step
            return blocks.measure(step, given, owners)

        def merge(first: Any, second: Any) -> Any:
            return blocks.combine(partial(_on_copy, merged), first, second)

        size = _leaf_size(arrays, blocks)
        # A block of a mosaic meets only a few of the sources.
        if size >= len(arrays) or request.boxes:
            picture = project(self.sources, last=True)
        else:
            whole = _in_tree(self.sources, size, project, merge)
            picture = blocks.combine(partial(_on_copy, finish), whole)
        return blocks.assemble(
            picture, shape[-1] + request.labelled + 2 * request.heights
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


def _in_larger_tiles(blocks: Blocks, halo: int) -> Blocks:
    """Join tiles two by two, since their halos would outweigh them."""
    plane = []
    for parts in blocks.chunks[-2:]:
        # The last is the shortest, so it is never the one left over.
        odd = len(parts) % 2
        pairs = zip(parts[odd::2], parts[odd + 1 :: 2], strict=True)
        plane.append((*parts[:odd], *map(sum, pairs)))
    return replace(
        blocks,
        chunks=(*blocks.chunks[:-2], *plane),
        halos=tuple(min(halo, *parts) * (len(parts) > 1) for parts in plane),
    )


def _leaf_size(arrays: Sequence[Array], blocks: Blocks) -> int:
    """Return how many sources one task may project.

    A chunk is read once for all its tiles, so projections wait for their
    partners in each of them, and mostly on disk. The fewer the better.
    """
    block = math.prod(map(max, blocks.chunks)) * arrays[0].shape[-1]
    room = (
        _MAX_LEAF_BYTES // (max(math.prod(a.chunksize), block) * a.itemsize)
        for a in filter(is_lazy, arrays)
    )
    return max(min([_MAX_LEAF_SOURCES, *room]), 1)


def _in_tree(
    sources: Sequence[Source],
    size: int,
    leaf: Callable[[Sequence[Source]], Any],
    join: Callable[[Any, Any], Any],
) -> Any:
    """Halve the sources down to `size`, and join what is not None."""
    if len(sources) <= size:
        return leaf(sources)
    middle = len(sources) // 2
    first = _in_tree(sources[:middle], size, leaf, join)
    second = _in_tree(sources[middle:], size, leaf, join)
    if first is None or second is None:
        return second if first is None else first
    return join(first, second)


def _projected(
    blocks: list[np.ndarray],
    margins: Margins,
    sources: Sequence[Source],
    owners: Sequence[int],
    settings: Settings,
    present: Sequence[int] = (),
) -> Projection:
    """Project a few sources, given the owner of each block."""
    owners = [owners[n] for n in present] or owners

    def project(leaf: Sequence[Source]) -> Projection | None:
        (source,) = leaf
        pairs = zip(blocks, owners, strict=True)
        frame = [block for block, owner in pairs if owner == source.index]
        if not frame:
            return None
        deciding = frame[1] if len(frame) > 1 else None
        return projection_of(frame[0], deciding, margins, source, settings)

    return _in_tree(sources, 1, project, merged)


def _finished(
    project: Callable[..., Projection],
    finish: Callable[[Projection], np.ndarray],
    *arguments: Any,
    **keywords: Any,
) -> np.ndarray:
    return finish(project(*arguments, **keywords))


def _on_copy(step: Callable[..., Any], first: Projection, *rest: Any) -> Any:
    """Spare another task's result, which a cache may still hold."""
    return step(deepcopy(first), *rest)
