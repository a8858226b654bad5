"""Fusing brightness alone, and giving the result the sources' hues."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import clipped, compiled, inlined, larger, smaller
from ..image import Array
from ..recipe import Recipe
from ..statistics.tissue import typical_tissue
from ..transform.borders import Margins, without_margins
from .automatic_scale import TISSUE_LEVEL
from .base import Method, Sample, Source
from .colour_maps import lay_over, uptake_table
from .missing import fade
from .oklab import painted
from .tints import tint_chroma

#: ITU-R BT.601.
LUMA = (0.299, 0.587, 0.114)
_TINY = 1e-12
_ZERO, _ONE = f32(0), f32(1)
#: A source's own colours give up this much chroma and brightness, to leave
#: room for a grey one's detail. Tuned on 28 atlas pairs of PET or SPECT.
_PALING, _DIMMING = 0.4, 0.12


def luma(block: Array) -> Array:
    """Return the brightness of a block whose last axis holds its channels."""
    if block.shape[-1] == 3:
        return sum(block[..., i] * LUMA[i] for i in range(3))
    return block[..., 0] if block.shape[-1] == 1 else block.mean(axis=-1)


@inlined
def luma_at(rgb: Array, i: int) -> Any:
    """Return the brightness of one pixel among flat RGB."""
    red, green, blue = (
        rgb[np.uintp(3 * i)],
        rgb[np.uintp(3 * i + 1)],
        rgb[np.uintp(3 * i + 2)],
    )
    return f32(LUMA[0]) * red + f32(LUMA[1]) * green + f32(LUMA[2]) * blue


@compiled
def fill_luma(grey: Array, rgb: Array) -> None:
    for i in range(grey.size):
        grey[i] = luma_at(rgb, i)


def has_colour(block: Array) -> bool:
    """Tell real colour from grey that was saved as RGB."""
    return any(
        (abs(block[..., channel] - block[..., 0]) > 0.02).any()
        for channel in range(1, block.shape[-1])
    )


def fused_channels(block: Array, recipe: Recipe) -> list[Array]:
    """Return the channels of a source that go through the transform."""
    if block.shape[-1] == 3 and recipe.colour == 'keep-hue':
        grey = np.empty(block.shape[:-1], f32)
        fill_luma(grey.reshape(-1), block.ravel())
        return [grey]
    return [block[..., channel] for channel in range(block.shape[-1])]


def with_added_colour(
    sources: Sequence[Source], recipe: Recipe, samples: Mapping[int, Sample]
) -> tuple[Source, ...]:
    """Settle which sources get the colour map or a tint; all must be grey."""
    fused_as_grey = {1, 3} if recipe.colour == 'keep-hue' else {1}
    channels = {sample.patches.shape[-1] for sample in samples.values()}
    own_colours = channels - fused_as_grey or any(
        s.has_colour for s in sources
    )
    if own_colours or recipe.grey:
        return tuple(replace(source, tint=None) for source in sources)
    return tuple(
        replace(
            s,
            is_mapped=s.functional and not s.tint and bool(recipe.colormap),
            tint_gain=_tint_gain(s, samples[s.index]),
        )
        for s in sources
    )


def _tint_gain(source: Source, sample: Sample) -> float:
    """Weaken the tint of a source that is the brighter everywhere."""
    if source.is_contrast or not source.tint:
        return 1.0
    levels = sample.patches[sample.patches > 0]
    typical = typical_tissue(levels)[0] if levels.size else TISSUE_LEVEL
    return float(np.clip(TISSUE_LEVEL / typical, 0.5, 2))


def gains_colour(method: Method) -> bool:
    return any(source.tint or source.is_mapped for source in method.sources)


def coloured(
    fused: Array, blocks: Sequence[Array], method: Method, margins: Margins
) -> Array:
    """Give a fused brightness the colour of the sources' normalised blocks.

    The colours' own brightness is left out, so they can neither hide detail
    nor darken uptake. Hue is kept exactly, and chroma as far as RGB has room.
    """
    interior = without_margins(margins)
    if gains_colour(method):
        levels = [luma(block[interior]) for block in blocks]
        return _in_added_colour(fused[..., 0], levels, method)
    if method.recipe.grey:
        return luma(fused)[..., None]
    if fused.shape[-1] == max(block.shape[-1] for block in blocks):
        return fused
    return _in_own_colour(fused[..., 0], blocks, method, interior)


def _in_added_colour(
    grey: np.ndarray, levels: Sequence[np.ndarray], method: Method
) -> np.ndarray:
    """Tint the anatomy, and lay the colour map of the uptake over that."""
    grey = np.ascontiguousarray(grey)
    chroma = np.zeros((2, *grey.shape), f32)
    each = [*zip(levels, method.sources, strict=True)]
    if tinted := [(own, s.tint, s.tint_gain) for own, s in each if s.tint]:
        chroma += tint_chroma(*zip(*tinted, strict=True))
    if mapped := [
        (own, uptake_table(method.recipe.colormap, s.zero, s.weight))
        for own, s in each
        if s.is_mapped
    ]:
        lay_over(grey, chroma, *zip(*mapped, strict=True))
    return painted(grey, chroma)


def _in_own_colour(
    brightness: np.ndarray,
    blocks: Sequence[np.ndarray],
    method: Method,
    interior: tuple[slice, ...],
) -> np.ndarray:
    # Missing values count as black.
    chroma = _most_colourful(
        [
            _chroma(np.fmax(block[interior], 0) * source.weight)
            for block, source in zip(blocks, method.sources, strict=True)
            if block.shape[-1] == 3
        ]
    )
    if (grey := _grey_presence(blocks, method)) is not None:
        vividness = chroma.max(axis=0) - chroma.min(axis=0)
        shared = grey[interior]
        brightness = brightness * (1 - _DIMMING * shared * vividness)
        chroma = chroma * (1 - _PALING * shared)
    rgb = np.empty((*brightness.shape, 3), f32)
    chroma = np.ascontiguousarray(
        np.broadcast_to(chroma, (3, *brightness.shape)), f32
    )
    _paint(rgb.reshape(-1), brightness.ravel(), chroma.reshape(3, -1))
    return rgb


@compiled
def _paint(rgb: Array, brightness: Array, chroma: Array) -> None:
    """Add as much of the chroma as fits between black and white."""
    for i in range(brightness.size):
        grey, (least, most) = brightness[i], _extremes(chroma, i)
        room = smaller(
            (_ONE - grey) / (most + f32(_TINY)), grey / (f32(_TINY) - least)
        )
        for channel in range(3):
            value = grey + chroma[channel, i] * clipped(room, _ZERO, _ONE)
            rgb[np.uintp(3 * i + channel)] = clipped(value, _ZERO, _ONE)


@inlined
def _extremes(chroma: Array, i: int) -> Any:
    red, green, blue = chroma[0, i], chroma[1, i], chroma[2, i]
    return smaller(smaller(red, green), blue), larger(larger(red, green), blue)


def _chroma(rgb: Array) -> Array:
    """Return colours less their luma, with the channels first."""
    chroma = np.empty((3, *rgb.shape[:-1]), f32)
    _split(chroma.reshape(3, -1), np.ascontiguousarray(rgb, f32).ravel())
    return chroma


@compiled
def _split(chroma: Array, rgb: Array) -> None:
    for i in range(chroma.shape[1]):
        grey = luma_at(rgb, i)
        for channel in range(3):
            chroma[channel, i] = rgb[np.uintp(3 * i + channel)] - grey


def _grey_presence(blocks: Sequence[Array], method: Method) -> Array | None:
    """Return 1 where a grey source has data, fading to 0 where none has."""
    missing = [
        np.isnan(block[..., 0])
        for block, source in zip(blocks, method.sources, strict=True)
        if not source.has_colour
    ]
    if not missing:
        return None
    return fade(np.stack(np.broadcast_arrays(*missing)).all(axis=0))


def _most_colourful(chromas: list[Array]) -> Array:
    """Average (channel, ...) chromas, favouring each pixel's most vivid."""
    if len(chromas) == 1:
        return chromas[0]
    shape = np.broadcast_shapes(*(chroma.shape for chroma in chromas))
    mean, total = np.zeros(shape, f32), np.zeros(shape[1:], f32)
    for chroma in chromas:
        own = np.ascontiguousarray(np.broadcast_to(chroma, shape), f32)
        _mix(total.reshape(-1), mean.reshape(3, -1), own.reshape(3, -1))
    return mean


@compiled
def _mix(total: Array, mean: Array, chroma: Array) -> None:
    for i in range(total.size):
        least, most = _extremes(chroma, i)
        weight = (most - least) * (most - least) + f32(_TINY)
        total[i] += weight
        share = weight / total[i]
        for channel in range(3):
            mean[channel, i] += share * (chroma[channel, i] - mean[channel, i])
