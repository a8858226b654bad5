"""Fusing brightness alone, and giving the result the sources' hues."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32 as f32

from ..device.arrays import library
from ..device.kernels import Kernel, clipped, each, inlined, larger, smaller
from ..errors import FusionError
from ..image import Array
from ..recipe import Recipe
from ..transform.borders import Margins, without_margins
from .base import Method, Sample, Source
from .missing import fade

#: ITU-R BT.601.
LUMA = (0.299, 0.587, 0.114)
_TINY = 1e-12
_ZERO, _ONE = f32(0), f32(1)
#: Enough steps that smooth uptake shows no contours.
_TABLE_SIZE = 4096
#: Uptake gains its colour between these levels. An automatic range puts
#: typical tissue at 0.07, so that stays grey.
_COLD, _WARM = 0.07, 0.27
#: Many maps end in white, which would pass for bone; this much is used.
_HOTTEST = 0.9
#: Where brightness starts to bend, and where it ends, under a colour map and
#: under tints. Blue needs more room than the yellow of high uptake.
_MAPPED_SHOULDER, _TINTED_SHOULDER = (0.72, 0.88), (0.45, 0.8)
#: A source's own colours give up this much chroma and brightness, to leave
#: room for a grey one's detail. Tuned on 28 atlas pairs of PET or SPECT.
_PALING, _DIMMING = 0.4, 0.12
#: Chosen by eye on T1, T2 and FLAIR of a brain with lesions.
_TINT_STRENGTH = 1.5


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


@Kernel
def fill_luma(grey: Array, rgb: Array) -> None:
    for i in each(grey.size):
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
        grey = library(block).empty(block.shape[:-1], f32)
        fill_luma(grey.reshape(-1), block.ravel())
        return [grey]
    return [block[..., channel] for channel in range(block.shape[-1])]


def with_added_colour(
    sources: Sequence[Source], recipe: Recipe, samples: Mapping[int, Sample]
) -> tuple[Source, ...]:
    """Settle which sources get the colour map or a tint; all must be grey."""
    fused_as_grey = {1, 3} if recipe.colour == 'keep-hue' else {1}
    channels = {sample.patches.shape[-1] for sample in samples.values()}
    if channels - fused_as_grey or any(s.has_colour for s in sources):
        return tuple(replace(source, tint=None) for source in sources)
    return tuple(
        replace(
            s, is_mapped=s.functional and not s.tint and bool(recipe.colormap)
        )
        for s in _balanced(sources, samples)
    )


def _balanced(
    sources: Sequence[Source], samples: Mapping[int, Sample]
) -> Iterator[Source]:
    """Weaken the tint of a source that is the brighter everywhere."""
    means = {}
    for source in (source for source in sources if source.tint):
        patches = samples[source.index].patches
        known = max(np.isfinite(patches).sum(), 1)
        means[source.index] = float(np.nansum(patches) / known) + _TINY
    for source in sources:
        if source.tint:
            gain = np.mean([*means.values()]) / means[source.index]
            tint = np.multiply(source.tint, np.clip(gain, 0.5, 2))
            source = replace(source, tint=tuple(tint.tolist()))
        yield source


def gains_colour(method: Method) -> bool:
    return any(source.tint or source.is_mapped for source in method.sources)


def coloured(
    fused: Array, blocks: Sequence[Array], method: Method, margins: Margins
) -> Array:
    """Give a fused brightness the colour of the sources' normalised blocks.

    The colours' own brightness is left out, so they can neither hide detail
    nor darken uptake. Hue is kept exactly, and chroma as far as RGB has room.
    """
    xp, interior = library(fused), without_margins(margins)
    channels = [block.shape[-1] for block in blocks]
    added = gains_colour(method)
    if not added and fused.shape[-1] == max(channels):
        return fused
    # Missing values count as black.
    levels = [
        xp.fmax(block[interior], 0) * source.weight
        for block, source in zip(blocks, method.sources, strict=True)
    ]
    brightness = fused[..., 0]
    if added:
        chroma = _added_chroma([*map(luma, levels)], method)
        mapped = any(source.is_mapped for source in method.sources)
        shoulder = _MAPPED_SHOULDER if mapped else _TINTED_SHOULDER
        brightness = _below_white(brightness, *shoulder)
    else:
        own = [_chroma(rgb) for rgb in levels if rgb.shape[-1] == 3]
        chroma = _most_colourful(own)
        if (grey := _grey_presence(blocks, method)) is not None:
            vividness = chroma.max(axis=0) - chroma.min(axis=0)
            shared = grey[interior]
            brightness = brightness * (1 - _DIMMING * shared * vividness)
            chroma = chroma * (1 - _PALING * shared)
    rgb = xp.empty((*brightness.shape, 3), f32)
    chroma = xp.ascontiguousarray(
        xp.broadcast_to(chroma, (3, *brightness.shape)), f32
    )
    _paint(rgb.reshape(-1), brightness.ravel(), chroma.reshape(3, -1))
    return rgb


@Kernel
def _paint(rgb: Array, brightness: Array, chroma: Array) -> None:
    """Add as much of the chroma as fits between black and white."""
    for i in each(brightness.size):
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


def looked_up(table: np.ndarray, levels: Array) -> Array:
    """Return the rows of a table that spans the levels 0..1."""
    rows = (levels * (len(table) - 1)).astype(np.intp)
    return library(levels).asarray(table).take(rows, axis=0)


def _chroma(rgb: Array) -> Array:
    """Return colours less their luma, with the channels first."""
    xp = library(rgb)
    chroma = xp.empty((3, *rgb.shape[:-1]), f32)
    _split(chroma.reshape(3, -1), xp.ascontiguousarray(rgb, f32).ravel())
    return chroma


@Kernel
def _split(chroma: Array, rgb: Array) -> None:
    for i in each(chroma.shape[1]):
        grey = luma_at(rgb, i)
        for channel in range(3):
            chroma[channel, i] = rgb[np.uintp(3 * i + channel)] - grey


def _below_white(brightness: Array, start: float, top: float) -> Array:
    """Bend the brightest greys down, since white has no room for colour."""
    above = library(brightness).maximum(brightness - start, 0)
    return brightness - (1 - top) * (above / (1 - start)) ** 2


def _grey_presence(blocks: Sequence[Array], method: Method) -> Array | None:
    """Return 1 where a grey source has data, fading to 0 where none has."""
    xp = library(blocks[0])
    missing = [
        xp.isnan(block[..., 0])
        for block, source in zip(blocks, method.sources, strict=True)
        if not source.has_colour
    ]
    if not missing:
        return None
    return fade(xp.stack(xp.broadcast_arrays(*missing)).all(axis=0))


def _added_chroma(levels: Sequence[Array], method: Method) -> Array:
    """Return that of the tints, giving way to the colour map's in uptake."""
    xp, colormap = library(levels[0]), method.recipe.colormap
    tinted, mapped, warmth = [], [], 0
    for level, source in zip(levels, method.sources, strict=True):
        if source.tint:
            tint = _chroma(xp.asarray([source.tint], np.float32))
            tinted.append(_TINT_STRENGTH * tint[..., None, None] * level)
        elif source.is_mapped:
            uptake = xp.maximum(level - source.zero * source.weight, 0)
            onset = xp.clip((uptake - _COLD) / (_WARM - _COLD), 0, 1)
            shown = looked_up(colour_table(colormap), uptake * _HOTTEST)
            mapped.append(_chroma(shown) * onset)
            warmth = xp.maximum(warmth, onset)
    chroma = sum(tinted) * (1 - warmth) if tinted else 0
    return chroma + _most_colourful(mapped) if mapped else chroma


def _most_colourful(chromas: list[Array]) -> Array:
    """Average (channel, ...) chromas, favouring each pixel's most vivid."""
    if len(chromas) == 1:
        return chromas[0]
    xp = library(chromas[0])
    shape = np.broadcast_shapes(*(chroma.shape for chroma in chromas))
    mean, total = xp.zeros(shape, f32), xp.zeros(shape[1:], f32)
    for chroma in chromas:
        own = xp.ascontiguousarray(xp.broadcast_to(chroma, shape), f32)
        _mix(total.reshape(-1), mean.reshape(3, -1), own.reshape(3, -1))
    return mean


@Kernel
def _mix(total: Array, mean: Array, chroma: Array) -> None:
    for i in each(total.size):
        least, most = _extremes(chroma, i)
        weight = (most - least) * (most - least) + f32(_TINY)
        total[i] += weight
        share = weight / total[i]
        for channel in range(3):
            mean[channel, i] += share * (chroma[channel, i] - mean[channel, i])


@lru_cache(maxsize=8)
def colour_table(name: str) -> np.ndarray:
    import cmap

    try:
        return cmap.Colormap(name).lut(_TABLE_SIZE)[:, :3].astype(np.float32)
    except (ValueError, KeyError):
        raise FusionError(
            f'Unknown colormap {name!r}; use a name such as inferno, hot or '
            'turbo.'
        ) from None
