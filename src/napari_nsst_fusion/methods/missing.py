"""Letting a source fade out towards the places where it has no data."""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import (
    clipped,
    compiled,
    larger,
    mirrored,
    smaller,
    subroutine,
)
from ..transform.holes import filled, per_mask, steps_to

#: A hard boundary would show as a false edge.
FADE_PIXELS = 12
_SIDE = 2 * FADE_PIXELS + 1


def presence(missing: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return each source's weight in each pixel, the largest being 1.

    `missing` has the shape (source, plane, y, x), and the `given` weights
    broadcast against it.
    """
    planes = fade(missing.reshape(-1, *missing.shape[2:]))
    weights = planes.reshape(missing.shape)
    weights *= given
    most = weights.max(axis=0)
    with np.errstate(invalid='ignore'):
        weights /= most
    if not most.all():
        # A hole in every source must not darken its surroundings.
        filled(planes)
    return weights


def fade(missing: np.ndarray) -> np.ndarray:
    """Return planes that rise from 0 where data is `missing` to 1 inside."""
    levels = np.ones(missing.shape, f32)
    for numbers, ramp in _ramp(missing):
        levels[numbers] = ramp
    return levels


@per_mask
@compiled
def _ramp(holes: np.ndarray) -> np.ndarray:
    height, width = holes.shape
    steps, levels = steps_to(holes, True), np.empty(holes.shape, f32)
    # For each column of a mirrored row: the holes near it, and its depth.
    counts = np.zeros(width + _SIDE - 1, np.int16)
    depths, inside = np.empty_like(counts), counts[FADE_PIXELS:]
    for y in range(-_SIDE + 1, height):
        entering = holes[mirrored(y + FADE_PIXELS, height)]
        leaving = holes[mirrored(y - FADE_PIXELS - 1, height)]
        for x in range(width):
            inside[x] += np.int16(entering[x]) - np.int16(leaving[x] & (y > 0))
        if y < 0:
            continue
        least = most = inside[0]
        for x in range(width):
            least, most = smaller(least, inside[x]), larger(most, inside[x])
        # Most rows lie far from any boundary.
        if most == 0 or least == _SIDE:
            levels[y] = most == 0
            continue
        for x in range(width):
            depths[x + FADE_PIXELS] = min(abs(steps[y, x]), FADE_PIXELS) ** 2
        for x in range(FADE_PIXELS):
            for outer in (-1 - x, width + x):
                inner = FADE_PIXELS + mirrored(outer, width)
                counts[FADE_PIXELS + outer] = counts[inner]
                depths[FADE_PIXELS + outer] = depths[inner]
        _fill_row(levels[y], counts, depths)
    return levels


@subroutine
def _fill_row(
    levels: np.ndarray, counts: np.ndarray, depths: np.ndarray
) -> None:
    nearby, least = np.zeros_like(counts), np.full_like(depths, FADE_PIXELS**2)
    for step in range(_SIDE):
        aside = np.int16((step - FADE_PIXELS) ** 2)
        moved_counts, moved_depths = counts[step:], depths[step:]
        for x in range(len(levels)):
            nearby[x] += moved_counts[x]
            least[x] = smaller(least[x], np.int16(moved_depths[x] + aside))
    for x in range(len(levels)):
        depth = np.sqrt(f32(least[x])) * f32(1 / FADE_PIXELS)
        # Around a small hole the source keeps its full weight.
        kept = f32(1) - f32(nearby[x]) * f32(2 / _SIDE**2)
        levels[x] = clipped(depth, kept, f32(1)) * f32(least[x] > 0)
