"""What a user should be told about a fusion that goes ahead all the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..device import Array, library
from ..errors import FusionWarning, Keyword
from ..geometry.alignment import Alignment, Layout
from ..lazy.memory import in_memory
from ..methods import Method
from ..options import COMMON_OPTIONS, OPTIONS, Pair
from ..recipe import Recipe
from .mosaic import Joins
from .samples import Samples

#: Of a larger source, only the sample tells whether its limits leave it blank.
_MAX_SEARCHED_BYTES = 2**28


def idle_options(
    recipe: Recipe, passes: Mapping[int, Method]
) -> Iterator[FusionWarning]:
    """Name the options that were chosen, and cannot take effect."""
    method, *crossing = passes.values()
    reasons: dict[str, list[Any]] = {
        name: [f'the {recipe.method} method does not use it']
        for name in OPTIONS
        if name not in COMMON_OPTIONS | method.options
    } | method.idle_options()
    if recipe.stack_axis is None:
        reasons['stack_range'] = ['the sources are not the slices of one']
    if not crossing:
        reasons['three_plane'] = ['the volume is too thin for other planes']
    chosen, usual = recipe.for_other_sources(), Recipe(recipe.preset)
    for name, reason in reasons.items():
        if (value := getattr(chosen, name)) and value != getattr(usual, name):
            yield FusionWarning(
                Keyword(name), ' has no effect: ', *reason, '.'
            )


def alignment_notes(
    alignment: Alignment, joins: Joins
) -> Iterator[FusionWarning]:
    """Tell of frames that would not register, and of what was changed."""
    layout, gains = alignment.layout, joins.gains
    if labels := [layout.labels[i] for i in alignment.unregistered]:
        more = f' and {len(labels) - 1} more' * (len(labels) > 1)
        yield FusionWarning(
            f'{labels[0]}{more} could not be aligned with the frame beside '
            'it, and so moved as that one did; check that the frames show '
            'one subject, in the order of their depth.'
        )
    yield from joins.notes
    if gains is None:
        return
    changed = np.flatnonzero((gains != 1).any(axis=1))
    most = abs(np.log(gains)).max(axis=1).argmax()
    factors = ', '.join(f'{gain:.2f}' for gain in gains[most])
    others = f', and {len(changed) - 1} more changed less' * (len(changed) > 1)
    yield FusionWarning(
        f'To match brightness, {layout.labels[most]} was multiplied by '
        f'{factors}{others}; ',
        Keyword('match_exposure', False),
        ' keeps the recorded values.',
    )


def given_limits(method: Method, count: int) -> dict[int, Pair]:
    """Return the limits that the user set, if they clip anything."""
    limits = method.recipe.for_other_sources().per_source('limits', count)
    clips = not method.keeps_units
    return {index: pair for index, pair in enumerate(limits) if pair and clips}


def blank_sources(
    method: Method, layout: Layout, samples: Samples
) -> Iterator[FusionWarning]:
    """Name the sources that lie wholly outside the limits given for them."""
    for index, (low, high) in given_limits(method, len(layout.images)).items():
        data = layout.images[index].data
        least, most = _extremes(samples[index])
        if low < most and least < high:
            continue
        # The sample may have missed a small finding.
        if data.nbytes <= _MAX_SEARCHED_BYTES:
            least, most = _extremes(*in_memory(data, stage='Finding ranges'))
        if least < most and (most <= low or high <= least):
            yield FusionWarning(
                f'{layout.labels[index]} runs from {least:g} to {most:g}, so ',
                Keyword('limits', (low, high)),
                f' leaves it all {"black" if most <= low else "white"}; check '
                'its units.',
            )


def _extremes(values: Array) -> tuple[float, float]:
    known = values[library(values).isfinite(values)]
    return (float(known.min()), float(known.max())) if known.size else (0, 0)
