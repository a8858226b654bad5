"""Applying functions to batches of planes, or to tiles or cubes with halos.

Arrays here have the layout (..., y, x, channel). Leading axes of length 1
broadcast.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..device import Array, batch_pixels, require_gpu, to_host
from ..errors import FusionError, FusionWarning, Keyword
from .chunks import (
    MIN_BLOCK_PIXELS,
    BlockStep,
    Box,
    Chunks,
    Index,
    Margins,
    Region,
    Spans,
    box_at,
    chunk_spans,
    cube_chunks,
    reaching,
    working_chunks,
)
from .memory import as_dask, block_library, is_lazy
from .slabs import Visit, visit_blocks

#: A deeper stack is worth dask's threads, progress and cancelling.
_MAX_IMMEDIATE_VALUES = 2**23


@dataclass(frozen=True)
class Request:
    """What a caller wants of a fusion, beside the recipe."""

    #: A further last channel that maps the sources.
    labelled: bool = False
    #: A graph to keep, whose name is then the same in any process.
    lazy: bool = False
    device: str = 'cpu'
    #: Whether the axis before y is z, and not one of time or channels.
    volume: bool = False
    #: Two more: the source of best focus, with a fraction, and a trust in it.
    heights: bool = False
    #: The axis along which `focus_channel` counts.
    channel_axis: int = -1
    #: Where each source has data, if a block is to see only those near it.
    boxes: tuple[Box, ...] = ()
    #: The source of each box, if a source may have several.
    owners: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.device == 'gpu':
            require_gpu()
        elif self.device != 'cpu':
            raise FusionError(
                f"device={self.device!r} is not valid; give 'cpu' or 'gpu'."
            )

    def on_cpu(self, method: str) -> Request:
        """Return it for a method that has no GPU path, and say so."""
        if self.device == 'gpu':
            note = f' has no effect on {method}, which runs on the CPU.'
            warning = FusionWarning(Keyword('device', 'gpu'), note)
            warnings.warn(warning, stacklevel=2)
        return replace(self, device='cpu')


@dataclass(frozen=True, eq=False)
class Blocks:
    """How some arrays are cut up, and the steps that work on the pieces.

    `measure` starts from the arrays, `combine` goes on from earlier steps, and
    `assemble` turns the last step into an array. Between them a block may be
    any object. Steps are dask tasks, unless one small block is in memory.
    """

    chunks: Chunks
    #: For y and x, or for z, y and x.
    halos: tuple[int, ...]
    lazy: bool
    immediate: bool
    uses_gpu: bool
    stays_on_gpu: bool
    #: The request's, as (box, axis, start or stop), and the source of each.
    boxes: np.ndarray
    owners: Sequence[int]

    @classmethod
    def of(
        cls,
        arrays: Sequence[Array],
        halo: int,
        request: Request,
        batch: int = MIN_BLOCK_PIXELS,
        *,
        depth_halo: int = 0,
        period: int = 1,
        side: int | None = None,
    ) -> Blocks:
        """Cut at multiples of `period`; into cubes, given a `depth_halo`."""
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        stays = any(block_library(array) is not np for array in arrays)
        gpu = stays or request.device == 'gpu'
        if gpu:
            batch = batch_pixels(sum(array.shape[-1] for array in arrays))
        if depth_halo and request.volume and shape[-3] > 1:
            chunks = cube_chunks(shape, period)
            wanted = [depth_halo, halo, halo]
        else:
            chunks = working_chunks(shape, batch, period, side)
            wanted = [halo, halo]
        halos = tuple(
            min(width, *parts) * (len(parts) > 1)
            for width, parts in zip(
                wanted, chunks[-len(wanted) :], strict=True
            )
        )
        single = all(len(parts) == 1 for parts in chunks)
        immediate = (
            single
            and sum(array.size for array in arrays) <= _MAX_IMMEDIATE_VALUES
            and not (
                request.lazy or request.boxes or any(map(is_lazy, arrays))
            )
        )
        return cls(
            chunks,
            halos,
            request.lazy,
            immediate,
            gpu,
            stays,
            np.array(request.boxes),
            request.owners or range(len(request.boxes)),
        )

    @classmethod
    def whole(cls, shape: Sequence[int]) -> Blocks:
        """Return one block of `shape`, to be worked on at once on the CPU."""
        chunks = tuple((length,) for length in shape)
        return cls(chunks, (0, 0), False, True, False, False, np.empty(0), ())

    def measure(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Array],
        owners: Sequence[int] = (),
    ) -> Any:
        """Call `function` on (plane, y, x, channel) blocks and margins.

        A request with boxes needs `owners`, the source behind each array. The
        function then gets only the arrays that reach the block, and is told
        which are `present` unless all are. Its step cannot be combined.
        """
        if self.immediate:
            return _on_planes(function, ((0, 0),) * len(self.halos), *arrays)
        step = partial(self._measuring, function, owners or range(len(arrays)))
        return self._layer(step, list(map(self._with_halos, arrays)))

    def combine(self, function: Callable[..., Any], *steps: Any) -> Any:
        if self.immediate:
            return function(*steps)
        step = function, range(len(steps))
        return self._layer(partial(_everywhere, step), steps)

    def assemble(self, step: Any, channels: int) -> Array:
        """Return the float32 array of `step`'s blocks; NaN without sources."""
        if self.immediate:
            return _shaped(len(self.chunks) + 1, self.stays_on_gpu, step)
        assembling = partial(self._assembling, channels)
        return self._layer(assembling, [step], channels)

    def results(
        self, step: Any, stage: str, slab_blocks: int
    ) -> Iterator[tuple[Region, Any]]:
        """Compute `step`, and give each block's region with its result."""
        if self.immediate:
            yield tuple(slice(0, length) for (length,) in self.chunks), step
            return
        for _, region, result in visit_blocks(
            [Visit(step)], stage, slab_blocks
        ):
            yield region[:-1], result

    def _measuring(
        self, function: Callable[..., Any], owners: Sequence[int], index: Index
    ) -> BlockStep:
        near = self._near(index) if self.owners else set(owners)
        present = [n for n, owner in enumerate(owners) if owner in near]
        if len(present) < len(owners):
            function = partial(function, present=present)
        count = len(self.halos)
        margins = tuple(
            (halo * (place > 0), halo * (place < len(sizes) - 1))
            for halo, place, sizes in zip(
                self.halos,
                index[-count - 1 : -1],
                self.chunks[-count:],
                strict=True,
            )
        )
        return partial(_on_planes, function, margins), present

    def _assembling(self, channels: int, index: Index) -> BlockStep:
        if self.owners and not self._near(index):
            shape = map(operator.getitem, self.chunks, index)
            return partial(np.full, (*shape, channels), np.nan, 'f4'), []
        return partial(_shaped, len(index), self.stays_on_gpu), [0]

    def _near(self, index: Index) -> set[int]:
        """Return the sources that reach a block or its halo."""
        box = box_at(self._spans, index[:-1])
        return {self.owners[n] for n in reaching(self.boxes, box)}

    @cached_property
    def _spans(self) -> Spans:
        halos = (*(0,) * len(self.chunks), *self.halos)[-len(self.chunks) :]
        return list(map(chunk_spans, self.chunks, halos))

    def _layer(
        self,
        step: Callable[[Index], BlockStep],
        inputs: Sequence[Array],
        channels: int = 1,
    ) -> Array:
        from .layers import from_blocks

        xp = require_gpu() if self.stays_on_gpu else np
        sizes = [
            parts if any(array.shape[axis] > 1 for array in inputs) else (1,)
            for axis, parts in enumerate(self.chunks)
        ]
        meta = xp.empty((0,) * (len(sizes) + 1), np.float32)
        chunks = (*sizes, (channels,))
        return from_blocks(
            'fuse', step, inputs, chunks, meta, by_content=self.lazy
        )

    def _with_halos(self, array: Array) -> Array:
        sizes = [
            c if n > 1 else 1
            for c, n in zip(self.chunks, array.shape, strict=False)
        ]
        halos = (*(0,) * array.ndim, *self.halos, 0)[-array.ndim :]
        return as_dask(array, (*sizes, -1), halos=halos, by_content=self.lazy)


def _on_planes(
    function: Callable[..., Any], margins: Margins, *blocks: Array
) -> Any:
    stacks = [to_host(b).reshape(-1, *b.shape[-3:]) for b in blocks]
    return function(stacks, margins)


def _everywhere(step: BlockStep, _: Index) -> BlockStep:
    return step


def _shaped(ndim: int, stays_on_gpu: bool, planes: Array) -> Array:
    planes = require_gpu().asarray(planes) if stays_on_gpu else planes
    # Only the last of the leading axes holds more than one plane.
    return planes.reshape((*(1,) * ndim, *planes.shape)[-ndim:])
