"""The method for several views of one specimen, from one sensor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...device import Array
from ...errors import FusionError, Keyword
from ...lazy.chunks import Margins
from ...lazy.tiling import Request
from ..base import Method
from .volumes import PERIOD, REACH, fuse_volumes, main_view


class Views(Method):
    """Takes each direction from the view that is sharp in it, and denoises.

    All that it needs it measures nearby, so it surveys nothing.
    """

    keeps_units = joins_tiles = finest_grid = True
    options = frozenset({'denoise', 'weights', 'match_exposure'})
    period = PERIOD

    @property
    def halo(self) -> int:
        return REACH

    @property
    def depth_halo(self) -> int:
        return REACH

    def check(self, dtypes: Sequence[np.dtype]) -> None:
        if self.recipe.three_plane:
            raise FusionError(
                'The views method already works along all three axes; leave ',
                Keyword('three_plane'),
                ' off.',
            )

    def sampled(self, count: int) -> Sequence[int]:
        return ()

    def fuse(self, arrays: Sequence[Array], request: Request) -> Array:
        return super().fuse(arrays, request.on_cpu('views'))

    def fuse_block(
        self, blocks: Sequence[np.ndarray], margins: Margins, labelled: bool
    ) -> np.ndarray:
        views = np.broadcast_arrays(*blocks)
        inside = [slice(first, -last or None) for first, last in margins]
        if len(margins) == 3:
            return self._fused(views, inside, labelled)
        planes = zip(*(view[:, None] for view in views), strict=True)
        inside.insert(0, slice(None))
        return np.concatenate(
            [self._fused(plane, inside, labelled) for plane in planes]
        )

    def _fused(
        self, views: Sequence[np.ndarray], inside: list[slice], labelled: bool
    ) -> np.ndarray:
        fuse = partial(
            fuse_volumes,
            inside=inside,
            weights=[source.weight for source in self.sources],
            denoise=self.recipe.denoise,
        )
        channels = [
            fuse([view[..., c] for view in views])
            for c in range(views[0].shape[-1])
        ]
        if labelled:
            numbers = np.array([0, *(s.index + 1 for s in self.sources)], 'f4')
            greys = [view.mean(axis=-1, dtype=np.float32) for view in views]
            channels.append(numbers[main_view(greys)[*inside]])
        return np.stack(channels, axis=-1)
