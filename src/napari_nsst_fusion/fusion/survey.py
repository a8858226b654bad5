"""Finding, once, all that a method needs to know of the sources' voxels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import FusionError, FusionWarning
from ..geometry.alignment import Alignment, align
from ..image import SpatialImage
from ..methods.base import Method, Sample, Source
from ..methods.colour import luma
from ..options import Pair
from ..recipe import Recipe
from ..statistics.noise import white_noise
from ..statistics.ranges import automatic_limits
from .appearance import (
    described_sources,
    with_automatic_colour,
    with_automatic_scales,
)
from .coverage import Coverage, CoverageSurvey
from .exposure import with_matched_exposure
from .inputs import check_channels
from .matching import can_match, found_roles
from .mosaic import Joins, joined
from .notes import alignment_notes, blank_sources, given_limits, idle_options
from .outline import Outline
from .samples import NORMAL, Samples, resampled_noise, take_samples


@dataclass(frozen=True, eq=False)
class Plan(Outline):
    """All that is found from the sources; `run` only carries it out."""

    alignment: Alignment
    joins: Joins
    #: With what was found filled in.
    recipe: Recipe
    #: The surveyed method, by the axis that is normal to its planes.
    passes: dict[int, Method]
    notes: tuple[FusionWarning, ...]
    #: What was seen on the way, for a result's record of its sources.
    samples: Samples
    cropping: CoverageSurvey
    coverage: tuple[Coverage, ...] = ()
    #: Of a tile scan, the plans that projected its tiles into the `sources`.
    stacks: Sequence[Plan] = ()


def survey(start: Outline) -> Plan:
    """Align, find ranges and read a sample, as far as the method needs."""
    method, recipe = start.method, start.method.recipe
    alignment, joins = _aligned(start)
    layout, images = alignment.layout, alignment.layout.images

    cropping = CoverageSurvey(alignment, peaks='roles' in method.options)
    limits = recipe.per_source('limits', len(images))
    if alignment.resampled or not method.keeps_units:
        limits = found_limits(start, limits, alignment, cropping)

    inspected = _inspected(start, alignment)
    by_normal, samples = take_samples(alignment, method, inspected)
    functional = [False] * len(images)
    if _uses_roles(method):
        recipe = with_roles(recipe, images, samples)
        functional = [role == 'functional' for role in recipe.roles or ()]

    if recipe.auto_curves and 'curves' in method.options:
        recipe = with_automatic_scales(
            recipe, images, functional, samples, limits
        )
    recipe = recipe.resolved(limits=limits)
    if recipe.auto_colour and 'auto_colour' in method.options:
        recipe = with_automatic_colour(recipe, images, functional, samples)

    sources = described_sources(recipe, images, functional, samples)
    method = replace(method, recipe=recipe)
    passes = _passes(method, sources, alignment, by_normal, samples)
    notes = (
        *idle_options(recipe, passes),
        *alignment_notes(alignment, joins),
        *blank_sources(method, layout, samples),
    )
    found = alignment, joins, recipe, passes, notes, samples, cropping
    return Plan(start.method, start.sources, start.layout, *found)


def _aligned(start: Outline) -> tuple[Alignment, Joins]:
    """Register, put the sources on the grid, and even out their brightness."""
    method, layout, recipe = start.method, start.layout, start.method.recipe
    check_channels(image.length('s') for image in layout.images)
    alignment = align(
        layout,
        accept_frames=recipe.accept_frames,
        must_register='registration' not in recipe.found.values,
    )
    alignment, joins = joined(alignment, method)
    is_stack = method.fuses_stacks and not joins.are_parts
    if is_stack and recipe.match_exposure is not False:
        alignment, gains = with_matched_exposure(alignment, start.sources)
        joins = replace(joins, gains=gains)
    return alignment, joins


def found_limits(
    start: Outline,
    given: Sequence[Pair | None],
    alignment: Alignment,
    cropping: CoverageSurvey | None = None,
) -> tuple[Pair, ...]:
    """Return the limits, having made sure that resampling can keep them."""
    images = alignment.layout.images
    # 8-bit values keep their range, though transparency made them floats.
    ranged = [
        original if original.data.dtype == np.uint8 else image
        for original, image in zip(start.sources, images, strict=True)
    ]
    limits = completed_limits(ranged, given, cropping)
    for index in alignment.resampled:
        _check_resampling(images[index], limits[index], index + 1)
    return limits


def completed_limits(
    images: Sequence[SpatialImage],
    given: Sequence[Pair | None],
    cropping: CoverageSurvey | None = None,
) -> tuple[Pair, ...]:
    """Find the limits that were not given."""
    unset = {n: images[n - 1] for n, pair in enumerate(given, 1) if not pair}
    # The range of 8-bit values takes no pass to find.
    read = [n - 1 for n in unset if unset[n].data.dtype.itemsize > 1]
    visits = cropping.visits(read) if cropping else ()
    found = iter(
        automatic_limits([*unset.values()], numbers=[*unset], others=visits)
    )
    return tuple(pair or next(found) for pair in given)


def _check_resampling(image: SpatialImage, limits: Pair, number: int) -> None:
    """Refuse a range that resampling, in float32, would flatten."""
    low, high = limits
    size, width = max(-low, high), high - low
    fits = width > 1e-30 and size < min(1e36, 1e4 * width)
    if not (fits or np.can_cast(image.data.dtype, np.float32)):
        raise FusionError(
            f'Source {number} runs from {low:.12g} to {high:.12g}, which is '
            'too much for resampling in float32; subtract its offset or '
            'rescale it first.'
        )


def with_roles(
    recipe: Recipe, images: Sequence[SpatialImage], samples: Samples
) -> Recipe:
    """Fill in the roles that were left open."""
    if all(recipe.per_source('roles', len(images))):
        return recipe
    return recipe.resolved(roles=found_roles(images, [*samples.values()]))


def _uses_roles(method: Method) -> bool:
    sets_look = method.recipe.auto_curves or method.recipe.auto_colour
    return method.needs_roles or (sets_look and 'roles' in method.options)


def _inspected(start: Outline, alignment: Alignment) -> Sequence[int]:
    """Return the sources that are needed as stored, and not only aligned."""
    method, count = start.method, len(start.sources)
    # A result's record needs them too, and a second pass would read again.
    shares = can_match(method.recipe, count) and method.sampled(count)
    if _uses_roles(method) or shares:
        return range(count)
    curves = enumerate(method.recipe.per_source('curves', count))
    noisy = alignment.resampled if method.needs_noise else ()
    bent = (index for index, curve in curves if curve)
    return sorted({*bent, *noisy, *given_limits(method, count)})


def _passes(
    method: Method,
    sources: Sequence[Source],
    alignment: Alignment,
    by_normal: Mapping[int, Samples],
    stored: Samples,
) -> dict[int, Method]:
    """Let the method survey the sample, for each axis that it fuses along."""

    def scaled(i: int, patches: np.ndarray) -> np.ndarray:
        return patches if method.keeps_units else sources[i].levels(patches)

    # Interpolation smooths noise until it passes for anatomy. So it is read
    # on a source's own grid, and white noise that strong takes the same way.
    noisy = alignment.resampled if method.needs_noise else ()
    noises = {
        (NORMAL, i): resampled_noise(alignment.layout, i, level)
        for i in noisy
        if (level := white_noise(luma(scaled(i, stored[i]))))
    }
    samples = {
        normal: {
            i: Sample(scaled(i, patches), noises.get((normal, i)))
            for i, patches in group.items()
        }
        for normal, group in by_normal.items()
    }
    settled = method.settle(sources, [*samples.values()])
    return {n: method.survey(settled, taken) for n, taken in samples.items()}
