"""What the colours of a result mean."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..fusion.arrays import steady_fusion
from ..methods import method_for
from ..methods.colour import has_colour
from ..methods.oklab import painted
from ..methods.scale import normalised, source_values
from ..methods.tints import MOST_CHROMA, tint_directions
from ..options import Curve, Pair
from ..recipe import Recipe

#: RGB in 0..255. Not black, which would pass for air or for no uptake.
NO_DATA = (24, 40, 72)
#: Soft tissue in a CT, and much the same in an MR.
_NEUTRAL_LEVEL = 0.4
#: The grey that the key to tints is as light as.
_SWATCH_LEVEL = 0.65
_LOOK = ('method', 'rule', 'lowpass', 'colour', 'colormap')
#: As a share of a colour bar's length.
_LEAST_TICK_GAP = 0.15


class ColourBar(NamedTuple):
    """A bar that runs from 0 to 1, in even steps of the result's level."""

    #: RGB in 0..1, from the bar's start to its end.
    colours: np.ndarray
    #: Round values in the source's units, and where each lies along the bar.
    ticks: np.ndarray
    positions: np.ndarray


def as_rgb(levels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Mix (..., sample) levels in 0..1, with a colour each, into bytes."""
    rgb = (np.nan_to_num(levels).clip(0, 1) @ colours).clip(0, 1)
    missing = np.isnan(levels).all(axis=-1, keepdims=True)
    return np.where(missing, NO_DATA, 255 * rgb).round().astype(np.uint8)


def colour_bar(recipe: Recipe, source: int) -> ColourBar:
    """Return the bar of a functional source, given a result's recipe.

    Examples
    --------
    >>> recipe = Recipe(colormap='hot', limits=[(0, 1), (0, 10)])
    >>> colour_bar(recipe, 1).ticks.tolist()
    [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]
    """
    scale = recipe.scales(_source_count(recipe, source))[source]
    values = source_values(np.linspace(0, 1, 256), *scale)
    return _with_ticks(uptake_colours(recipe, source, values), *scale)


def uptake_bars(recipe: Recipe) -> dict[int, ColourBar]:
    """Return the bar of each source that a colour result shows in a map.

    The caller leaves out any source that has colours of its own.
    """
    roles = recipe.roles or ()
    tints = recipe.per_source('tints', len(roles))
    bars = {
        index: colour_bar(recipe, index)
        for index, role in enumerate(roles)
        if role == 'functional'
        and tints[index] in (None, 'auto')
        and not recipe.grey
    }
    return {i: bar for i, bar in bars.items() if has_colour(bar.colours)}


def tint_swatches(recipe: Recipe) -> dict[int, ColourBar]:
    """Return, by source, the hue that a result has where it is the brightest.

    Examples
    --------
    >>> swatches = tint_swatches(Recipe(tints=['red', None, 'blue']))
    >>> {n: int(bar.colours.argmax()) for n, bar in swatches.items()}
    {0: 0, 2: 2}
    """
    count = max(len(recipe.roles or ()), len(recipe.tints or ()))
    kinds = recipe.made_for.kinds if recipe.made_for else [''] * count
    directions = tint_directions(
        recipe.per_source('tints', count),
        [role == 'functional' for role in recipe.per_source('roles', count)],
        [kind.partition(' ')[2] for kind in kinds],
    )
    grey = np.full(1, _SWATCH_LEVEL)
    return {
        index: swatch(painted(grey, MOST_CHROMA * np.array(hue)[:, None])[0])
        for index, hue in enumerate(directions)
        if hue and not recipe.grey and 'tints' in method_for(recipe).options
    }


def swatch(colour: np.ndarray) -> ColourBar:
    """Return a bar of one colour, with no ticks."""
    return ColourBar(colour[None], np.empty(0), np.empty(0))


def ramp_bar(
    colour: np.ndarray, limits: Pair, curve: Curve | None = None
) -> ColourBar:
    """Return the bar of values that are shown from black to one colour."""
    return _with_ticks(np.linspace(0, colour, 256), limits, curve)


def _with_ticks(
    colours: np.ndarray, limits: Pair, curve: Curve | None
) -> ColourBar:
    ticks = np.array(_ticks(limits, curve))
    return ColourBar(colours, ticks, normalised(ticks, limits, curve))


def uptake_colours(recipe: Recipe, source: int, values: Any) -> np.ndarray:
    """Return the RGB that a result shows for uptake over neutral anatomy.

    `recipe` is the result's, `source` counts from 0, and `values` are in that
    source's units. `methods.scale.source_values` gives those for even steps.

    Examples
    --------
    >>> recipe = Recipe(colormap='hot', limits=[(0, 1), (0, 10)])
    >>> cold, hot = uptake_colours(recipe, 1, [0, 5])
    >>> bool(cold[0] == cold[2] and hot[0] > hot[2] + 0.2)
    True
    """
    count = _source_count(recipe, source)
    roles = [r or 'anatomical' for r in recipe.per_source('roles', count)]
    # Each value is a plane of its own, which no neighbour reaches.
    uptake = np.asarray(values, float).reshape(-1, 1, 1, 1)
    # Every source takes part, as each thins the colours of a blend.
    planes = [
        np.full(uptake.shape, _NEUTRAL_LEVEL * (role == 'anatomical'))
        for role in roles
    ]
    planes[source], roles[source] = uptake, 'functional'
    scales: list[Any] = [((0, 1), None)] * count
    scales[source] = recipe.scales(count)[source]
    limits, curves = zip(*scales, strict=True)
    look = Recipe(
        channel_axis=3,
        plane_axes=(1, 2),
        denoise=False,
        roles=roles,
        limits=limits,
        curves=curves,
        weights=recipe.weights,
        **{name: getattr(recipe, name) for name in _LOOK},
    )
    shown = steady_fusion(look)(planes)
    rgb = np.broadcast_to(shown[:, 0, 0], (len(uptake), 3))
    return rgb.reshape(*np.shape(values), 3)


def _source_count(recipe: Recipe, source: int) -> int:
    return max(
        len(recipe.roles or ()), len(recipe.limits or ()), source + 1, 2
    )


def _ticks(limits: Pair, curve: Curve | None) -> list[float]:
    """Step by 1, 2 or 5 times a power of ten; further where a curve bends."""
    low, high = limits
    power = math.floor(math.log10(high - low))
    steps = np.kron(10.0 ** np.arange(power - 6, power + 1), (1, 2, 5))
    ticks = [round(low, 4 - power) + 0.0]
    while True:
        later = (np.floor(ticks[-1] / steps + 1e-9) + 1) * steps
        last, *levels = normalised(np.r_[ticks[-1], later], limits, curve)
        fits = np.array(levels) >= last + _LEAST_TICK_GAP
        fits &= later <= high + 1e-9 * (high - low)
        if not fits.any():
            return ticks
        # Without the noise of binary fractions, 3 x 0.1 prints as 0.3.
        ticks.append(float(f'{later[fits][0]:.12g}'))
