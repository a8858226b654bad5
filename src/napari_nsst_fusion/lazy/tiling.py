"""Applying functions to batches of planes, or to tiles or cubes with halos.

Arrays here have the layout (..., y, x, channel). Leading axes of length 1
broadcast.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..device import Array, batch_pixels, require_gpu, to_host
from ..errors import FusionError, FusionWarning, Keyword
from .chunks import (
    MIN_BLOCK_PIXELS,
    Box,
    Chunks,
    Region,
    chunk_spans,
    cube_chunks,
    working_chunks,
)
from .memory import as_dask, block_library, is_lazy
from .slabs import Visit, visit_blocks
from .sparse import Step, from_step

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


@dataclass(frozen=True)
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
            and not (request.lazy or any(map(is_lazy, arrays)))
        )
        fields = chunks, halos, request.lazy, immediate, gpu, stays
        if request.boxes:
            return _SparseBlocks(*fields, request.boxes, request.owners)
        return cls(*fields)

    @classmethod
    def whole(cls, shape: Sequence[int]) -> Blocks:
        """Return one block of `shape`, to be worked on at once on the CPU."""
        chunks = tuple((length,) for length in shape)
        return cls(chunks, (0, 0), False, True, False, False)

    def measure(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Array],
        owners: Sequence[int] = (),
    ) -> Any:
        """Call `function` on (plane, y, x, channel) blocks and margins.

        A request with boxes needs `owners`, the source behind each array.
        """
        step = self._on_blocks(function)
        if self.immediate:
            return step(*arrays, block_id=(0, 0, 0, 0))
        return self._mapped(step, [self._with_halos(a) for a in arrays], 1)

    def combine(self, function: Callable[..., Any], *steps: Any) -> Any:
        if self.immediate:
            return function(*steps)
        return self._mapped(function, steps, 1)

    def assemble(self, step: Any, channels: int) -> Array:
        """Return the float32 array that `step`'s blocks make up."""
        if self.immediate:
            return self._shaped(step)
        return self._mapped(self._shaped, [step], channels)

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

    def _on_blocks(self, function: Callable[..., Any]) -> _Measure:
        counts = tuple(map(len, self.chunks[-len(self.halos) :]))
        return _Measure(function, self.halos, counts)

    @property
    def _shaped(self) -> _Shaped:
        return _Shaped(len(self.chunks) + 1, self.stays_on_gpu)

    def _mapped(
        self, function: Any, inputs: Sequence[Array], channels: int
    ) -> Array:
        from .layers import mapped

        xp = require_gpu() if self.stays_on_gpu else np
        sizes = [
            chunks if any(array.shape[axis] > 1 for array in inputs) else (1,)
            for axis, chunks in enumerate(self.chunks)
        ]
        return mapped(
            function,
            inputs,
            (*sizes, (channels,)),
            xp.empty((0,) * (len(sizes) + 1), np.float32),
            by_content=self.lazy,
            with_index=isinstance(function, _Measure),
        )

    def _with_halos(self, array: Array) -> Array:
        sizes = [
            c if n > 1 else 1
            for c, n in zip(self.chunks, array.shape, strict=False)
        ]
        halos = (*(0,) * array.ndim, *self.halos, 0)[-array.ndim :]
        return as_dask(array, (*sizes, -1), halos=halos, by_content=self.lazy)


@dataclass(frozen=True)
class _SparseBlocks(Blocks):
    """Blocks of arrays that are NaN outside their `boxes`.

    `measure` tells its function which arrays are `present`, unless all are.
    `combine` passes on a step that is left alone, and `assemble` gives NaN
    where no source reaches.
    """

    #: Along the axes that have y and x last.
    boxes: Sequence[Box] = ()
    #: The source of each box; by default, they have one each.
    owners: Sequence[int] = ()

    def measure(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Array],
        owners: Sequence[int] = (),
    ) -> Any:
        return Step(
            self._on_blocks(function),
            list(map(self._with_halos, arrays)),
            [frozenset([owner]) for owner in owners],
        )

    def combine(self, function: Callable[..., Any], *steps: Any) -> Any:
        owners = [frozenset().union(*step.owners) for step in steps]
        return Step(function, steps, owners)

    def assemble(self, step: Any, channels: int) -> Array:
        halos = (*(0,) * len(self.chunks), *self.halos)[-len(self.chunks) :]
        return from_step(
            self.combine(self._shaped, step),
            np.array(self.boxes),
            self.owners or range(len(self.boxes)),
            list(map(chunk_spans, self.chunks, halos)),
            (*self.chunks, (channels,)),
        )


@dataclass(frozen=True)
class _Measure:
    function: Callable[..., Any]
    halos: tuple[int, ...]
    counts: tuple[int, ...]

    def __call__(
        self, *blocks: Array, block_id: Any = None, **keywords: Any
    ) -> Any:
        indices = block_id[-len(self.halos) - 1 : -1]
        margins = tuple(
            (halo * (index > 0), halo * (index < count - 1))
            for halo, index, count in zip(
                self.halos, indices, self.counts, strict=True
            )
        )
        stacks = [to_host(b).reshape(-1, *b.shape[-3:]) for b in blocks]
        return self.function(stacks, margins, **keywords)


@dataclass(frozen=True)
class _Shaped:
    ndim: int
    stays_on_gpu: bool

    def __call__(self, planes: Array) -> Array:
        planes = require_gpu().asarray(planes) if self.stays_on_gpu else planes
        # Only the last of the leading axes holds more than one plane.
        return planes.reshape((*(1,) * self.ndim, *planes.shape)[-self.ndim :])
