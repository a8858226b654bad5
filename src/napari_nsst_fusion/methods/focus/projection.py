"""The projection of a block of one frame, and how two of them become one."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import compiled
from ...errors import FusionError
from ...lazy.chunks import Margins
from ...transform.borders import without_margins
from ..base import Source
from ..colour import luma_of
from .bands import (
    LEVELS,
    Band,
    add_band,
    energies_of,
    known_levels,
    low_cover,
    to_bands,
    weights_of,
)
from .extremes import Extremes, extremes_of, widened
from .height import Ranking, height_and_confidence, joined, ranking_of
from .noise import (
    NOISE_LEVEL,
    Noise,
    noise_in,
    noise_of,
    pooled_noise,
    variance_in,
)
from .pyramid import collapsed, cut, index, levels_of
from .spikes import lower_spikes

#: The finest band is most of the work, and needs only so much of a margin.
_RIM = 24


class Settings(NamedTuple):
    """What holds for all frames."""

    #: Multiplies their values while they are bands.
    scale: float
    labelled: bool
    heights: bool


class Projection(NamedTuple):
    """All that is kept of some frames, however many they are."""

    #: From fine to coarse. Only the first has labels.
    bands: tuple[Band, ...]
    extremes: Extremes
    #: Those of the block. The extremes and the ranking have none, and the
    #: finest band and the noise only a rim.
    margins: Margins
    #: Only of a lone channel that decides for itself.
    noise: Noise | None
    ranking: Ranking | None


@np.errstate(over='ignore')
def projection_of(
    block: np.ndarray,
    deciding: np.ndarray | None,
    margins: Margins,
    source: Source,
    settings: Settings,
) -> Projection:
    """Split a (plane, y, x, channel) block into bands, and weigh them."""
    values, block = _scaled(block, source, settings.scale)
    channels, judged = len(values), slice(None)
    is_colour = channels == 3
    if deciding is not None:
        deciding, _ = _scaled(deciding, source, settings.scale)
        deciding = np.broadcast_to(_brightness(deciding), values.shape[1:])
        values = np.concatenate([values, deciding[None]])
        judged = slice(channels, None)

    covers, labels = None, values[:0]
    if block.dtype.kind == 'f' or deciding is not None:
        covers = _zero_missing(values)
    # A colour camera hides its hot pixels, and spreads out what it misses.
    if not is_colour:
        lower_spikes(values.reshape(-1, *values.shape[2:]))
    if settings.labelled:
        labels = np.full_like(values[:1], source.index + 1)
        labels *= covers[0] if covers else 1

    levels = known_levels(values, covers)
    light = _brightness(levels[NOISE_LEVEL][judged])
    to_bands(levels, covers)
    if covers:
        covers[-1] = low_cover(covers[-1])
    greys = [_brightness(level[judged]) for level in levels[:LEVELS]]
    variance = variance_in(greys[0])
    energies, bands = energies_of(greys, variance, is_colour), []
    for n, energy in enumerate(energies):
        trim = partial(cut, margins=_beyond_rim(margins) if n == 0 else ())
        cover = trim(covers[n]) if covers else None
        weight = weights_of(trim(energy), source.weight, cover)
        named = trim(labels[:0] if n else labels)
        bands.append(Band(trim(levels[n][:channels]), weight, named))

    inside, noise, ranking = without_margins(margins), None, None
    # Colour cameras smooth their noise, which then cannot be told from detail.
    if len(values) == 1:
        noise = noise_of(
            greys[0], variance, light, covers, _beyond_rim(margins)
        )
    if settings.heights:
        ranking = ranking_of(greys[0], covers, source, inside)
    given = np.moveaxis(block[inside], -1, 0)
    extremes = extremes_of(given, covers if is_colour else None, inside)
    return Projection(tuple(bands), extremes, margins, noise, ranking)


def merged(first: Projection, second: Projection) -> Projection:
    """Return the projection of both, and overwrite the first."""
    for pair in zip(first.bands, second.bands, strict=True):
        add_band(*pair)
    noise = ranking = None
    if first.noise and second.noise:
        noise = pooled_noise(first.noise, second.noise)
    if first.ranking and second.ranking:
        ranking = joined(first.ranking, second.ranking)
    extremes = widened(first.extremes, second.extremes)
    return Projection(first.bands, extremes, first.margins, noise, ranking)


@np.errstate(over='ignore')
def picture_of(
    projection: Projection, settings: Settings, count: int
) -> np.ndarray:
    """Return (plane, y, x, channel) values, with any maps as more channels.

    The projection, which is of `count` frames at most, is overwritten.
    """
    bands, (low, high, _), margins, noise, ranking = projection
    outer = _beyond_rim(margins)
    inside = without_margins(np.subtract(margins, outer).tolist())
    finest = bands[0].values[0].copy()
    coarse = collapsed([band.values for band in bands[1:]])
    values = collapsed([bands[0].values, cut(coarse, outer, 1)])
    if noise:
        values -= noise_in(finest, values[0], noise)
    maps = [labels[inside] for labels in bands[0].labels]
    if ranking:
        maps += height_and_confidence(ranking, count)
    values = values[:, *inside]
    values /= settings.scale
    np.minimum(np.maximum(values, low, out=values), high, out=values)
    return np.stack([*values, *maps], -1, dtype=f32)


def _beyond_rim(margins: Margins) -> Margins:
    """Return what the finest band can spare of margins, in whole cells."""
    cell = 2**NOISE_LEVEL
    spare = np.maximum(np.subtract(margins, _RIM), 0)
    return tuple(map(tuple, (spare // cell * cell).tolist()))


def _scaled(
    block: np.ndarray, source: Source, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy with channels first, and the block; infinities are NaN."""
    values = np.empty((block.shape[-1], *block.shape[:-1]), f32)
    if block.dtype == np.uint8 and len(values) == 3:
        # NumPy is slow to part the colours of a photograph.
        _split_colours(block.flatten(), f32(scale), values.reshape(3, -1))
        return values, block
    np.multiply(np.moveaxis(block, -1, 0), scale, out=values, dtype=f32)
    if block.dtype.kind == 'f' and (infinite := np.isinf(values)).any():
        values[infinite], infinite = np.nan, np.moveaxis(infinite, 0, -1)
        if np.isfinite(block[infinite]).any():
            raise FusionError(
                f'Source {source.index + 1} has values too large for a '
                'float32 result; rescale it first.'
            )
        block = np.where(infinite, np.nan, block)
    return values, block


def _zero_missing(values: np.ndarray) -> list[np.ndarray] | None:
    """Return the share of known pixels at each level, unless all are known."""
    if not np.isnan(values.max()):
        return None
    missing = np.isnan(values).any(axis=0)
    np.copyto(values, 0, where=missing)
    return levels_of((~missing).astype(f32), LEVELS)


def _brightness(values: np.ndarray) -> np.ndarray:
    if len(values) != 3:
        return values.mean(axis=0) if len(values) > 1 else values[0].copy()
    grey = np.empty(values.shape[1:], f32)
    _fill_luma(grey.ravel(), values.reshape(3, -1))
    return grey


@compiled
def _split_colours(rgb: np.ndarray, scale: float, out: np.ndarray) -> None:
    for i in range(out.shape[1]):
        for channel in range(3):
            out[channel, i] = scale * f32(rgb[index(3 * i + channel)])


@compiled
def _fill_luma(grey: np.ndarray, colours: np.ndarray) -> None:
    for i in range(grey.size):
        grey[i] = luma_of(colours[0, i], colours[1, i], colours[2, i])
