"""Turning planes into RGB, and saying what the colours stand for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...fusion.result import FusionResult
from ...image import SpatialImage
from ...io.channels import default_colours, per_channel
from ...io.values import display_range
from ...methods import method_for
from ..legend import (
    ColourBar,
    as_rgb,
    ramp_bar,
    swatch,
    tint_swatches,
    uptake_bars,
)

_WHITE = np.ones(3)


class Key(NamedTuple):
    """A colour bar, or one colour, and what it stands for."""

    title: str
    bar: ColourBar

    @classmethod
    def up_to(cls, title: str, bar: ColourBar, high: float) -> Key:
        """Give a bar a tick at its end, where no round value may lie."""
        inner = bar.positions < 1
        ticks, positions = bar.ticks[inner], bar.positions[inner]
        return cls(
            title,
            ColourBar(bar.colours, np.r_[ticks, high], np.r_[positions, 1]),
        )


class Look(NamedTuple):
    """The range of each sample of a plane, and the colour that it adds."""

    ranges: np.ndarray
    colours: np.ndarray

    def rgb(self, plane: np.ndarray) -> np.ndarray:
        low, high = self.ranges.T
        samples = plane[..., : len(low)].astype(np.float32)
        return as_rgb((samples - low) / (high - low), self.colours)


def look_of(
    image: SpatialImage,
    planes: Sequence[np.ndarray],
    channel: int | None,
    quantitative: bool,
) -> Look:
    """Return how to show an image; `planes` give channels their ranges."""
    without_alpha = (plane[..., :3] for plane in planes)
    whole = image.metadata.get('value_range') or display_range(without_alpha)
    if image.is_colour:
        is_8_bit = image.data.dtype == np.uint8
        return Look(np.array([(0, 255) if is_8_bit else whole] * 3), np.eye(3))
    count = planes[0].shape[-1]
    stated = per_channel(image, 'channel_ranges')
    ranges = [whole] * count
    if quantitative and stated:
        ranges = stated if channel is None else [stated[channel]]
    elif quantitative and image.length('c') > 1:
        ranges = [
            display_range(plane[..., c] for plane in planes)
            for c in range(count)
        ]
    if count == 1:
        return Look(np.array(ranges, float), _WHITE[None])
    codes = per_channel(image, 'channel_colours')
    if len(set(filter(None, codes))) < count:
        codes = default_colours(count)
    colours = np.array([[*bytes.fromhex(code)] for code in codes]) / 255
    return Look(np.array(ranges, float), colours)


def source_key(result: FusionResult, index: int, name: str) -> Key | None:
    """Return the bar of a grey source, unless the result's serves for it."""
    source, recipe = result.sources[index], result.recipe
    if source.is_colour or method_for(recipe).keeps_units:
        return None
    limits, curve = recipe.scales(len(result.sources))[index]
    bar = ramp_bar(_WHITE, limits, curve)
    return Key.up_to(_with_units(name, source), bar, limits[1])


def channel_keys(
    result: FusionResult, look: Look, channel: int | None
) -> list[Key]:
    """Return the bars of a result that keeps its units, or its colours."""
    image, count = result.image, result.image.length('c')
    titles = per_channel(image, 'channel_names') or [
        f'channel {number + 1}' if count > 1 else '' for number in range(count)
    ]
    shown = zip(titles[channel or 0 :], *look, strict=False)
    if not method_for(result.recipe).keeps_units:
        keys = [Key(title, swatch(colour)) for title, _, colour in shown]
        return keys if len(keys) > 1 else []
    units = image.metadata.get('value_units')
    return [
        Key.up_to(_titled(title, units), ramp_bar(colour, (low, high)), high)
        for title, (low, high), colour in shown
    ]


def colour_keys(result: FusionResult, names: Sequence[str]) -> list[Key]:
    """Return the keys to the colour map and the tints of a colour result."""
    recipe, sources = result.recipe, dict(enumerate(result.sources))
    limits = recipe.per_source('limits', len(names))
    keys = [
        Key.up_to(
            f'fused: {_with_units(names[i], sources.get(i))}',
            bar,
            limits[i][1],
        )
        for i, bar in uptake_bars(recipe).items()
        if not (i in sources and sources[i].is_colour)
    ]
    return keys + [
        Key(f'fused: more {names[index]}', bar)
        for index, bar in tint_swatches(recipe).items()
    ]


def _with_units(name: str, source: SpatialImage | None) -> str:
    units = source.metadata.get('source_units') if source else None
    return _titled(name, units)


def _titled(name: str | None, units: str | None) -> str:
    return f'{name} ({units})' if name and units else name or units or 'value'
