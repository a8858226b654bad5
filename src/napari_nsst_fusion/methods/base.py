"""What the engine needs of a way to fuse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from isal.isal_zlib import crc32

from ..image import Array
from ..lazy.chunks import MIN_BLOCK_PIXELS
from ..lazy.tiling import Blocks, Request
from ..options import Curve, Pair
from ..recipe import Recipe
from ..statistics.model import Denoiser
from ..statistics.noise import NoiseSample
from ..transform.borders import Margins
from .scale import is_signed, normalised, uptake_level


@dataclass(frozen=True)
class Source:
    """What is known about one source as a whole."""

    #: Its place among the sources as the user gave them, from 0.
    index: int
    limits: Pair
    functional: bool = False
    #: Relative to the heaviest source.
    weight: float = 1.0
    #: Whether it is an MR on the scale of its own tissue.
    is_contrast: bool = False
    has_colour: bool = False
    #: One for each channel that is fused.
    denoisers: tuple[Denoiser | None, ...] = (None,)
    curve: Curve | None = None
    #: Whether it is shown through the recipe's colour map.
    is_mapped: bool = False
    #: The chroma that it gives the result where it is the brightest.
    tint: tuple[float, float] | None = None
    #: What evens its tissue's level with that of other tinted sources.
    tint_gain: float = 1.0

    def levels(self, block: Array) -> Array:
        """Return its values on the result's scale, 0..1."""
        return normalised(block, self.limits, self.curve)

    def uptake(self, levels: Array) -> Array:
        """Return how much a functional source's levels add to the anatomy."""
        uptake = uptake_level(levels, self.zero)
        # Near white there is no room for a blue that tells the sign.
        return (
            uptake / 4 if self.is_mapped and is_signed(self.zero) else uptake
        )

    @cached_property
    def zero(self) -> float:
        """The level of the value 0, if its limits reach to either side."""
        low, high = self.limits
        return float(self.levels(np.zeros(1))[0]) if low < 0 < high else 0.0


class Sample(NamedTuple):
    """A few (patch, y, x, channel) patches of a source, on the result's scale.

    If resampling has smoothed its noise, `noise` shows what became of it.
    """

    patches: np.ndarray
    noise: NoiseSample | None = None

    def checksum(self) -> int:
        """Order sources by content, so that their order decides no tie."""
        with np.errstate(over='ignore'):
            return crc32(np.ascontiguousarray(self.patches, np.float32).data)


@dataclass(frozen=True)
class Method:
    """A way to fuse arrays of layout (..., y, x, channel) on one grid.

    `survey` settles all that holds for whole sources, so that planes do not
    flicker. The surveyed method is small, and is sent along with each block.
    """

    #: Whether the result is in the sources' units, instead of in 0..1.
    keeps_units: ClassVar[bool] = False
    #: Whether its sources are the slices of a stack, and so differ in depth.
    fuses_stacks: ClassVar[bool] = False
    #: Whether it can say at what height each pixel is in focus.
    finds_heights: ClassVar[bool] = False
    #: Whether its sources are parts of one picture. The result then holds them
    #: all by default, and their overlaps are made to agree.
    joins_tiles: ClassVar[bool] = False
    #: Whether it gains from a grid as fine along each axis as any source.
    finest_grid: ClassVar[bool] = False
    #: The options of its own that it follows.
    options: ClassVar[frozenset[str]] = frozenset()
    #: Its blocks start at multiples of this, along each axis with a halo.
    period: ClassVar[int] = 1

    recipe: Recipe
    #: Once surveyed, in order of precedence: the earlier wins a tie.
    sources: tuple[Source, ...] = ()
    #: Whether it is asked to work on a GPU. Its blocks are NumPy's even so.
    on_gpu: bool = False

    @property
    def halo(self) -> int:
        """How many pixels of its neighbours a tile needs."""
        return 0

    @property
    def batch(self) -> int:
        """How many of the least blocks to take at once, if all are wanted."""
        return 1

    @property
    def tile_side(self) -> int | None:
        """The largest tile that suits it, if that is below the usual."""
        return None

    @property
    def depth_halo(self) -> int:
        """How many planes of its neighbours a block of a volume needs.

        With any, such a block's margins have a pair for z as well.
        """
        return 0

    @property
    def fuses_subsets(self) -> bool:
        """Whether sources with no data in a block may be left out of it."""
        return self.joins_tiles

    @property
    def needs_roles(self) -> bool:
        return 'roles' in self.options

    @property
    def needs_noise(self) -> bool:
        return False

    @property
    def adds_colour(self) -> bool | None:
        """Whether grey sources give colour; None until roles are known."""
        return False

    def check(self, dtypes: Sequence[np.dtype]) -> None:
        """Refuse sources that do not suit, before any is read."""

    def sampled(self, count: int) -> Sequence[int]:
        """Return which of so many sources `survey` needs a sample of."""
        return range(count)

    def settle(
        self, sources: Sequence[Source], passes: Sequence[Mapping[int, Sample]]
    ) -> Sequence[Source]:
        """Settle what passes along all axes must share, before `survey`."""
        return sources

    def survey(
        self, sources: Sequence[Source], samples: Mapping[int, Sample]
    ) -> Self:
        return replace(self, sources=tuple(sources))

    def idle_options(self) -> dict[str, list[Any]]:
        """Give the parts of a reason for each option that is left idle."""
        return {}

    def channels(self, counts: Sequence[int]) -> int:
        """Return the result's number of channels, given the sources'."""
        return max(counts)

    def fuse_block(
        self, blocks: Sequence[Array], margins: Margins, labelled: bool
    ) -> Array:
        """Fuse (plane, y, x, channel) blocks, and leave out their `margins`.

        The blocks are in the order of `sources`. If `labelled`, a further
        channel numbers the source of each pixel's detail, from 1.
        """
        raise NotImplementedError

    def fuse(self, arrays: Sequence[Array], request: Request) -> Array:
        """Fuse whole sources, given in the user's order, block by block."""
        order = [source.index for source in self.sources]
        arrays = [arrays[index] for index in order]
        blocks = Blocks.of(
            arrays,
            self.halo,
            request,
            MIN_BLOCK_PIXELS * (1 if request.lazy else self.batch),
            depth_halo=self.depth_halo,
            period=self.period,
            side=self.tile_side,
        )
        method = replace(self, on_gpu=blocks.uses_gpu)
        fuse = partial(method._fuse_present, labelled=request.labelled)
        channels = self.channels([array.shape[-1] for array in arrays])
        return blocks.assemble(
            blocks.measure(fuse, arrays, order), channels + request.labelled
        )

    def _fuse_present(
        self,
        blocks: Sequence[Array],
        margins: Margins,
        labelled: bool,
        present: Sequence[int] = (),
    ) -> Array:
        sources = tuple(self.sources[n] for n in present) or self.sources
        method = replace(self, sources=sources) if present else self
        return method.fuse_block(blocks, margins, labelled)
