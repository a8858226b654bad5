"""Shearlet fusion of blocks, from the sources' values to the result's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...device import ONE_BATCH, Array, require_gpu, to_host
from ...errors import Keyword
from ...lazy.execution import report, side_by_side
from ...statistics.model import Denoiser, noise_aware_denoiser, paper_denoiser
from ...statistics.noise import NoiseSample
from ...transform.borders import Margins, mirror_padded, reach, without_margins
from ...transform.holes import filled
from ..base import Method, Sample, Source
from ..colour import (
    coloured,
    fused_channels,
    gains_colour,
    has_colour,
    with_added_colour,
)
from ..colour_maps import colour_table
from ..missing import presence
from .fast import Fast
from .lowpass import blend_lowpass
from .reference import Reference
from .rules import DetailRule

#: Tuned with `paper` on photographs of 1024 pixels.
_TILE_IN_HALOS = 22
#: Of all sources together; tuned on planes of 256 pixels with two threads.
_PLANES_AT_ONCE = 8


@dataclass(frozen=True, kw_only=True)
class Shearlet(Method):
    """Denoises each band, and chooses its detail by a rule."""

    options = frozenset(
        {'directions', 'rule', 'lowpass', 'denoise', 'noise_model', 'weights'}
        | {'colour', 'colormap', 'tints', 'auto_colour', 'grey'}
        | {'limits', 'auto_curves', 'curves', 'roles'}
    )

    rule: DetailRule
    lowpass: Callable[..., Array]

    def __post_init__(self) -> None:
        if self.recipe.colormap is not None:
            colour_table(self.recipe.colormap)

    @property
    def halo(self) -> int:
        return max(reach(len(self.recipe.directions)), self.rule.halo)

    @property
    def batch(self) -> int:
        # Fewer blocks mean less Python, but larger ones fill the cache.
        return max(_PLANES_AT_ONCE // len(self.sources), 1)

    @property
    def tile_side(self) -> int:
        # Smaller tiles stay in the cache, but their halos add more.
        return _TILE_IN_HALOS * self.halo

    @property
    def fuses_subsets(self) -> bool:
        # Roles and colour make a source's look depend on which others exist.
        return not (
            self.needs_roles or any(s.has_colour for s in self.sources)
        )

    @property
    def needs_roles(self) -> bool:
        adds_hues = self.recipe.colormap or self.recipe.tints
        return self.lowpass is blend_lowpass or bool(adds_hues)

    @property
    def needs_noise(self) -> bool:
        return self.recipe.denoise and self.recipe.noise_model == 'noise-aware'

    @property
    def adds_colour(self) -> bool | None:
        if self.recipe.grey:
            return False
        roles = set(self.recipe.roles or [None])
        if any(self.recipe.tints or ()):
            return roles == {'anatomical'} or None
        if not self.recipe.colormap:
            return None if self.recipe.auto_colour else False
        if roles == {'anatomical'}:
            return False
        return 'functional' in roles or None

    def settle(
        self, sources: Sequence[Source], passes: Sequence[Mapping[int, Sample]]
    ) -> Sequence[Source]:
        def precedence(source: Source) -> tuple[float, int]:
            sample = passes[0][source.index]
            mean = float(np.nansum(sample.patches)) / sample.patches.size
            return -round(mean, 4), sample.checksum()

        return sorted(sources, key=precedence)

    def survey(
        self, sources: Sequence[Source], samples: Mapping[int, Sample]
    ) -> Self:
        def described(source: Source) -> Source:
            patches, noise = samples[source.index]
            channels = fused_channels(patches, self.recipe)
            return replace(
                source,
                has_colour=has_colour(patches),
                denoisers=tuple(self._denoiser(c, noise) for c in channels),
            )

        report('Estimating noise', 0.0)
        found = side_by_side(described, sources)
        return replace(
            self, sources=with_added_colour(found, self.recipe, samples)
        )

    def idle_options(self) -> dict[str, list[Any]]:
        idle: dict[str, list[Any]] = {}
        if not self.recipe.denoise:
            idle['noise_model'] = ['denoising is off']
        if not self.needs_roles:
            idle['roles'] = ['only the blend low band and colour use them']
        if self.recipe.grey:
            reason = ['the result is to be grey']
            return idle | {'colormap': reason, 'tints': reason}
        if any(source.has_colour for source in self.sources):
            reason = ['a source has colours of its own']
            return idle | {'colormap': reason, 'tints': reason}
        if not any(source.tint for source in self.sources):
            idle['tints'] = ['auto needs two or more anatomical sources']
        if not any(source.functional for source in self.sources):
            idle['colormap'] = [
                'no source is functional; see ',
                Keyword('roles'),
            ]
        return idle

    def channels(self, counts: Sequence[int]) -> int:
        if self.recipe.grey:
            return 1
        return 3 if gains_colour(self) else max(counts)

    def fuse_block(
        self, blocks: Sequence[np.ndarray], margins: Margins, labelled: bool
    ) -> np.ndarray:
        scaled = [
            source.levels(block)
            for block, source in zip(blocks, self.sources, strict=True)
        ]
        channels = [fused_channels(block, self.recipe) for block in scaled]
        interiors = [block[without_margins(margins)] for block in scaled]
        shape = np.broadcast_shapes(*(block.shape[:3] for block in interiors))
        supplied = (
            np.zeros((len(blocks), *shape), np.float32) if labelled else None
        )
        fused = [
            self._fuse_channel(
                [stacks[channel % len(stacks)] for stacks in channels],
                margins,
                channel,
                supplied,
            )
            for channel in range(max(map(len, channels)))
        ]
        joined = (
            fused[0][..., None] if len(fused) == 1 else np.stack(fused, -1)
        )
        result = coloured(joined, scaled, self, margins)
        if supplied is None:
            return result
        for share, block in zip(supplied, interiors, strict=True):
            share *= ~np.isnan(block).any(axis=-1)
        # Quicker than an argmax across the first axis.
        labels, most = np.zeros_like(supplied[0]), np.float32(1e-7)
        for share, source in zip(supplied, self.sources, strict=True):
            labels += (share > most) * (source.index + 1 - labels)
            most = np.maximum(most, share)
        return np.concatenate([result, labels[..., None]], -1)

    def _fuse_channel(
        self,
        stacks: Sequence[np.ndarray],
        margins: Margins,
        channel: int,
        supplied: np.ndarray | None,
    ) -> np.ndarray:
        """Fuse (plane, y, x) stacks in 0..1, and return them less `margins`.

        Where every source is NaN, so is the result. If `supplied` is given,
        the energy of the detail that each source supplies is added to it.
        """
        weights = np.array([[[[s.weight]]] for s in self.sources], np.float32)
        border = min(self.halo, self.rule.border)
        planes, inside = mirror_padded(stacks, border, margins)
        if incomplete := math.isnan(planes.max()):
            missing = np.isnan(planes)
            weights = presence(missing, weights)
            filled(planes.reshape(-1, *planes.shape[2:]))
        denoisers = [
            s.denoisers[channel % len(s.denoisers)] for s in self.sources
        ]
        for stack, denoiser in zip(planes, denoisers, strict=True):
            if denoiser and denoiser.floor:
                denoiser.floor.remove(stack)

        kind = Reference if self.on_gpu else Fast
        steps = kind(self.rule, self.lowpass, self.recipe, self.sources)
        xp = require_gpu() if self.on_gpu else np
        with ONE_BATCH if self.on_gpu else nullcontext():
            planes, weights = xp.asarray(planes), xp.asarray(weights)
            shares = None if supplied is None else xp.zeros_like(planes)
            fused = to_host(steps.fuse(planes, weights, denoisers, shares))
        if supplied is not None:
            supplied += to_host(shares)[inside]
        fused = np.clip(fused[inside], 0, 1)
        if incomplete:
            fused[missing[inside].all(axis=0)] = np.nan
        return fused

    def _denoiser(
        self, planes: np.ndarray, noise: NoiseSample | None
    ) -> Denoiser | None:
        if not self.recipe.denoise:
            return None
        if self.recipe.noise_model == 'paper':
            return paper_denoiser(planes, self.recipe.directions)
        return noise_aware_denoiser(planes, self.recipe.directions, noise)
