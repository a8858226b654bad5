"""Fusing brightness alone, and giving the result the sources' hues."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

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
_ZERO, _ONE, _TINY = f32(0), f32(1), f32(1e-12)
#: A source's own colours give up this much chroma and brightness, to leave
#: room for a grey one's detail. Tuned on 28 atlas pairs of PET or SPECT.
_PALING, _DIMMING = f32(0.4), f32(0.12)


def luma(block: Array) -> Array:
    """Return the brightness of a block whose last axis holds its channels."""
    if block.shape[-1] == 3:
        return sum(block[..., i] * LUMA[i] for i in range(3))
    return block[..., 0] if block.shape[-1] == 1 else block.mean(axis=-1)


@inlined
def luma_of(red: float, green: float, blue: float) -> np.float32:
    return f32(LUMA[0]) * red + f32(LUMA[1]) * green + f32(LUMA[2]) * blue


@inlined
def _pixel(rgb: np.ndarray, i: int) -> tuple[float, float, float]:
    at = 3 * i
    return rgb[np.uintp(at)], rgb[np.uintp(at + 1)], rgb[np.uintp(at + 2)]


@compiled
def _fill_luma(grey: np.ndarray, rgb: np.ndarray) -> None:
    for i in range(grey.size):
        grey[i] = luma_of(*_pixel(rgb, i))


def has_colour(block: np.ndarray) -> bool:
    """Tell real colour from grey that was saved as RGB."""
    return any(
        (abs(block[..., channel] - block[..., 0]) > 0.02).any()
        for channel in range(1, block.shape[-1])
    )


def fused_channels(block: np.ndarray, recipe: Recipe) -> list[np.ndarray]:
    """Return the channels of a source that go through the transform."""
    if block.shape[-1] == 3 and recipe.colour == 'keep-hue':
        grey = np.empty(block.shape[:-1], f32)
        _fill_luma(grey.reshape(-1), block.ravel())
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
    fused: np.ndarray,
    blocks: Sequence[np.ndarray],
    method: Method,
    margins: Margins,
) -> np.ndarray:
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
    pairs = [*zip(levels, method.sources, strict=True)]
    if tinted := [
        (level, s.tint, s.tint_gain) for level, s in pairs if s.tint
    ]:
        chroma += tint_chroma(*zip(*tinted, strict=True))
    if mapped := [
        (level, uptake_table(method.recipe.colormap, s.zero, s.weight))
        for level, s in pairs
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
    shape = brightness.shape
    chroma, total = np.zeros((3, brightness.size), f32), np.zeros(shape, f32)
    for block, source in zip(blocks, method.sources, strict=True):
        if block.shape[-1] == 3:
            colours = np.broadcast_to(block[interior], (*shape, 3)).flatten()
            _add_chroma(chroma, total.ravel(), colours, f32(source.weight))
    shared = np.zeros(shape, f32)
    if (grey := _grey_presence(blocks, method)) is not None:
        shared[...] = grey[interior]
    rgb = np.empty((*shape, 3), f32)
    _paint(rgb.ravel(), brightness.ravel(), chroma, shared.ravel())
    return rgb


@compiled
def _add_chroma(
    mean: np.ndarray, total: np.ndarray, rgb: np.ndarray, factor: float
) -> None:
    """Add colours less their luma to a mean that favours the most vivid."""
    for i in range(rgb.size):
        # Missing values count as black.
        rgb[i] = factor * larger(rgb[i], _ZERO)
    for i in range(total.size):
        red, green, blue = _pixel(rgb, i)
        grey, (least, most) = (
            luma_of(red, green, blue),
            _range(red, green, blue),
        )
        weight = (most - least) ** 2 + _TINY
        total[i] += weight
        share = weight / total[i]
        mean[0, i] += share * (red - grey - mean[0, i])
        mean[1, i] += share * (green - grey - mean[1, i])
        mean[2, i] += share * (blue - grey - mean[2, i])


@compiled
def _paint(
    rgb: np.ndarray,
    brightness: np.ndarray,
    chroma: np.ndarray,
    shared: np.ndarray,
) -> None:
    """Add as much of the chroma as fits between black and white.

    Both are toned down as far as a pixel is `shared` with a grey source.
    """
    for i in range(brightness.size):
        least, most = _range(chroma[0, i], chroma[1, i], chroma[2, i])
        grey = brightness[i] * (_ONE - _DIMMING * shared[i] * (most - least))
        room = smaller((_ONE - grey) / (most + _TINY), grey / (_TINY - least))
        kept = clipped(room, _ZERO, _ONE - _PALING * shared[i])
        for channel in range(3):
            value = grey + chroma[channel, i] * kept
            rgb[np.uintp(3 * i + channel)] = clipped(value, _ZERO, _ONE)


@inlined
def _range(red: float, green: float, blue: float) -> tuple[float, float]:
    return smaller(smaller(red, green), blue), larger(larger(red, green), blue)


def _grey_presence(
    blocks: Sequence[np.ndarray], method: Method
) -> np.ndarray | None:
    """Return 1 where a grey source has data, fading to 0 where none has."""
    missing = [
        np.isnan(block[..., 0])
        for block, source in zip(blocks, method.sources, strict=True)
        if not source.has_colour
    ]
    if not missing:
        return None
    return fade(reduce(np.logical_and, missing))
