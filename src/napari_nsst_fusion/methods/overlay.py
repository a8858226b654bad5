"""The alpha blend that viewers show, as a baseline for the other methods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import Keyword
from ..image import Array
from ..lazy.tiling import Request
from ..transform.borders import Margins, without_margins
from .base import Method, Sample, Source
from .colour import has_colour, luma
from .colour_maps import UPTAKE_MAP, colour_table, looked_up


@dataclass(frozen=True)
class Overlay(Method):
    """The weighted mean of the sources, with uptake in a colour map."""

    options = frozenset(
        {'colormap', 'limits', 'auto_curves', 'curves', 'roles', 'weights'}
        | {'grey'}
    )

    def __post_init__(self) -> None:
        colour_table(self._colormap)

    @property
    def batch(self) -> int:
        # A small block is so little work that threads wait for the GIL.
        return 4

    @property
    def adds_colour(self) -> bool | None:
        if self.recipe.grey:
            return False
        roles = set(self.recipe.roles or [None])
        return roles != {'anatomical'} and ('functional' in roles or None)

    def survey(
        self, sources: Sequence[Source], samples: Mapping[int, Sample]
    ) -> Self:
        described = [
            replace(s, has_colour=has_colour(samples[s.index].patches))
            for s in sources
        ]
        # Rounding must not depend on the order in which they were given.
        described.sort(key=lambda s: samples[s.index].checksum())
        return replace(self, sources=tuple(described))

    def idle_options(self) -> dict[str, list[Any]]:
        if any(s.functional and not s.has_colour for s in self.sources):
            return {}
        return {
            'colormap': ['no source is grey uptake; see ', Keyword('roles')]
        }

    def channels(self, counts: Sequence[int]) -> int:
        if self.recipe.grey:
            return 1
        in_colour = set(counts) <= {1, 3} and any(
            source.functional for source in self.sources
        )
        return 3 if in_colour else max(counts)

    def fuse(self, arrays: Sequence[Array], request: Request) -> Array:
        return super().fuse(arrays, request.on_cpu('overlay'))

    def fuse_block(
        self, blocks: Sequence[np.ndarray], margins: Margins, labelled: bool
    ) -> np.ndarray:
        channels = self.channels([block.shape[-1] for block in blocks])
        layers, opacities = [], []
        for block, source in zip(blocks, self.sources, strict=True):
            levels = source.levels(block[without_margins(margins)])
            opacity = ~np.isnan(levels) * np.float32(source.weight)
            levels = np.nan_to_num(levels)
            if source.functional and channels == 3 and not source.has_colour:
                table = colour_table(self._colormap)
                levels = looked_up(table, luma(levels))
            layers.append(levels * opacity)
            opacities.append(opacity)
        cover = sum(opacities)
        blend = sum(layers) / np.where(cover > 0, cover, np.nan)
        if self.recipe.grey:
            blend = luma(blend)[..., None]
        if not labelled:
            return blend
        shares = np.stack(np.broadcast_arrays(*map(luma, layers)))
        numbers = np.asarray([s.index + 1 for s in self.sources], np.float32)
        labels = numbers[shares.argmax(axis=0)] * (shares.max(axis=0) > 0)
        return np.concatenate([blend, labels[..., None]], -1)

    @property
    def _colormap(self) -> str:
        return self.recipe.colormap or UPTAKE_MAP
