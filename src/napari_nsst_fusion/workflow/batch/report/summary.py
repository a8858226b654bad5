"""What the report shows of one result, in a form that JSON can keep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....fusion.inputs import in_suv
from ....fusion.result import FusionResult
from ....image import SpatialImage
from ....methods import method_for
from ...figures.outlines import middle_of, named_colours
from ...legend import ColourBar, ramp_bar, tint_swatches, uptake_bars
from .pictures import pictures

#: Beyond this many sources, as in a stack, they are only counted.
_MOST_SOURCES = 8
_BAR_STEPS, _MOST_NAMED = 33, 30


def summary_of(
    result: FusionResult,
    images: Sequence[SpatialImage],
    labels: SpatialImage | None = None,
) -> dict[str, Any]:
    """Describe and draw a result; `images` are its sources as read."""
    recipe, checks = result.recipe, result.alignment
    count = len(result.sources)
    reference, listed = recipe.reference or 0, count <= _MOST_SOURCES
    names = [s.name or f'source {n}' for n, s in enumerate(result.sources, 1)]
    images = in_suv(images) if recipe.suv else images
    units = [image.metadata.get('value_units') or '' for image in images]
    sources = [
        {
            'name': names[i],
            'role': recipe.per_source('roles', count)[i],
            'limits': recipe.per_source('limits', count)[i],
            'units': units[min(i, len(units) - 1)],
            'coverage': _coverage(result, i),
            'alignment': 'gives the grid'
            if i == reference
            else str(checks[i] if checks else 'not checked'),
        }
        for i in range(count * listed)
    ]
    others = [i for i in range(len(checks) * listed) if i != reference]
    centres = [checks[i].centre for i in others if checks[i].centre]
    middle = np.mean(centres, axis=0) if centres else None
    rows = pictures(
        result.image,
        [result.sources[i] for i in (reference, *others) if others],
        (labels and middle_of(labels)) or middle,
        labels,
    )
    captions = [
        f'Fused from {count} sources',
        *(f'{names[i]}, with the edges of {names[reference]}' for i in others),
    ]
    return {
        'sources': sources,
        'misaligned': any(c.overlaps and c.warning() for c in checks),
        'figures': list(zip(captions, rows, strict=True)),
        'outlines': named_colours(labels)[:_MOST_NAMED] if labels else [],
        'bars': [
            (
                title,
                _codes(bar.colours),
                np.c_[bar.ticks, bar.positions].tolist(),
            )
            for title, bar in _bars(result, names, units).items()
        ],
    }


def _bars(
    result: FusionResult, names: Sequence[str], units: Sequence[str]
) -> dict[str, ColourBar]:
    """Return the bars by which values can be read from the picture."""
    image, recipe = result.image, result.recipe
    if image.is_colour:
        return {
            f'{names[i]} {units[min(i, len(units) - 1)]}': bar
            for i, bar in uptake_bars(recipe).items()
            if not result.sources[i].is_colour
        } | {
            f'more {names[i]}': bar for i, bar in tint_swatches(recipe).items()
        }
    if not method_for(recipe).keeps_units:
        return {}
    low, high = image.metadata['value_range']
    return {units[0] or 'value': ramp_bar(np.ones(3), (low, high))}


def _codes(colours: np.ndarray) -> list[str]:
    steps = colours[np.linspace(0, len(colours) - 1, _BAR_STEPS).astype(int)]
    levels = (255 * steps.clip(0, 1)).round().astype(np.uint8)
    return [f'#{level.tobytes().hex()}' for level in levels]


def _coverage(result: FusionResult, index: int) -> str:
    coverage = result.coverage[index]
    filled = np.diff(coverage.box).prod() / np.prod(result.image.spatial_shape)
    return f'{coverage}, fills {filled:.0%}'
