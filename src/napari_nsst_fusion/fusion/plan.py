"""Finding, once, all that a fusion needs to know of its sources.

`outline` goes as far as the headers do, and `plan` goes on to the voxels.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import FusionError, FusionWarning, Keyword
from ..found import MadeFor
from ..geometry.alignment import Alignment, Layout, align, lay_out
from ..geometry.registration.starts import register_from
from ..geometry.transforms import labelled, world_between
from ..image import SpatialImage
from ..io.photographs import turned_like
from ..methods import Method, method_for
from ..methods.roles import stated_role
from ..options import CONSENTS, OPTIONS, Pair
from ..recipe import Recipe
from ..statistics.ranges import automatic_limits
from .appearance import unscaled
from .coverage import Coverage, CoverageSurvey, coverage_notes
from .exposure import with_matched_exposure
from .inputs import (
    check_channels,
    check_patients,
    listed,
    source_images,
    visible_part,
)
from .matching import (
    can_match,
    described,
    matched,
    needs_matching,
    place_digest,
    recognised,
    scan_digests,
)
from .mosaic import Joins, joined, with_extent
from .mosaic.tile_scans import mosaic_recipe, projections, stack_recipe
from .notes import (
    applied_gains,
    blank_sources,
    given_limits,
    idle_options,
    unregistered_frames,
)
from .stacks import are_photographs, are_tiles, with_stack_axis
from .survey import Roles, survey

_STACK = ('stack_axis', 'stack_range')


@dataclass(frozen=True, eq=False)
class Outline:
    """What the recipe and the sources' headers decide."""

    method: Method
    #: As stored, but with a stack split into its slices.
    sources: Sequence[SpatialImage]
    layout: Layout


@dataclass(frozen=True, eq=False)
class Plan(Outline):
    """All that is found from the sources; `run` only carries it out."""

    alignment: Alignment
    #: With what was found filled in.
    recipe: Recipe
    #: The surveyed method, by the axis that is normal to its planes.
    passes: dict[int, Method]
    bare: bool
    notes: tuple[FusionWarning, ...]
    joins: Joins
    coverage: tuple[Coverage, ...]
    #: The (source, channel) factors that matched brightness, if any did.
    gains: np.ndarray | None = None
    #: Of a tile scan, the plans that projected its tiles into the `sources`.
    stacks: Sequence[Plan] = ()


def outline(images: Any, recipe: Recipe, *, bare: bool = False) -> Outline:
    """Check the sources against the recipe, and choose the result's grid."""
    images, method = listed(images), method_for(recipe)
    if method.fuses_stacks:
        method = method_for(recipe := with_stack_axis(images, recipe))
    if _is_tile_scan(images, recipe):
        # A slice of each tile stands for its projection.
        slices = [source_images(i, stack_recipe(recipe))[0] for i in images]
        return outline(slices, mosaic_recipe(recipe))
    sources = images if bare else source_images(images, recipe)
    return _outline(method, sources, bare)


def _is_tile_scan(images: Sequence[Any], recipe: Recipe) -> bool:
    return (
        method_for(recipe).fuses_stacks
        and with_stack_axis(images, recipe).stack_axis is not None
        and are_tiles(images)
    )


def _outline(
    method: Method, sources: Sequence[SpatialImage], bare: bool = False
) -> Outline:
    recipe = method.recipe
    if method.fuses_stacks:
        sources = [turned_like(source, sources[0]) for source in sources]
    is_placed = bare or any(recipe.for_other_sources().transforms or ())
    aligns = method.fuses_stacks and not is_placed
    recipe = recipe.resolved(
        registration='similarity'
        if aligns and are_photographs(sources, recipe)
        else 'none'
    )
    method = replace(method, recipe=recipe)
    for name in (name for name in OPTIONS if OPTIONS[name].per_source):
        recipe.per_source(name, len(sources))
    method.check([source.data.dtype for source in sources])
    if recipe.stack_axis is None and not recipe.accept_patients:
        check_patients(sources)
    if any(recipe.starts or ()) and recipe.registration == 'none':
        raise FusionError(
            Keyword('starts'),
            ' are only where a registration begins; add ',
            Keyword('registration', 'rigid'),
            '.',
        )
    layout = lay_out(
        sources,
        reference=recipe.reference,
        plane_axes=recipe.plane_axes,
        transforms=recipe.transforms,
        registration=recipe.registration or 'none',
        coplanar=method.fuses_stacks or recipe.stack_axis is not None,
    )
    layout = with_extent(layout, method)
    if recipe.three_plane and len(layout.working.spatial_axes) < 3:
        raise FusionError(
            Keyword('three_plane'),
            ' needs volumes, not single planes; leave it off.',
        )
    return Outline(method, sources, layout)


def plan(images: Any, recipe: Recipe, *, bare: bool = False) -> Plan:
    """Register, find ranges and survey a sample, as far as each is needed.

    `bare` images stand for plain arrays that have been checked. They have no
    alpha channel, and nothing is found only to be reported.
    """
    if _is_tile_scan(images := listed(images), recipe):
        return _tile_scan_plan(images, recipe)
    recipe = recipe if bare else _with_own_consent(images, recipe)
    start, known = _matched_outline(images, recipe, bare)
    method, sources, recipe = start.method, start.sources, start.method.recipe
    layout = _ready_to_align(start, bare)
    alignment = align(
        layout,
        accept_frames=recipe.accept_frames,
        must_register='registration' not in recipe.automatic,
    )
    alignment, joins = joined(alignment, method)
    gains, is_stack = joins.gains, method.fuses_stacks and not joins.are_parts
    if is_stack and recipe.match_exposure is not False:
        alignment, gains = with_matched_exposure(alignment, sources)
    cropping = CoverageSurvey(alignment, peaks='roles' in method.options)
    limits = _limits(start, alignment, cropping, bare)

    to_scale = unscaled(method, sources)
    wants_roles = method.needs_roles or (
        'roles' in method.options and not bare
    )
    roles = _stated_roles(start) if wants_roles or to_scale else ()
    recorded = not bare and can_match(recipe, len(sources))
    windowed = [] if method.keeps_units else given_limits(recipe, len(sources))
    inspected = range(len(sources)) if recorded and not known else windowed
    passes, roles, surveyed, stored = survey(
        alignment, method, limits, roles, to_scale, inspected, bare=bare
    )
    resolved, coverage = recipe, cropping.finish(roles) if not bare else ()
    if not bare:
        found = {'roles': roles} if roles else {}
        resolved = _placed(surveyed, alignment.layout).resolved(**found)
    if recorded:
        judged = None if any(recipe.roles or ()) else roles
        resolved = resolved.belonging_to(
            known._replace(places=tuple(map(place_digest, layout.images)))
            if known
            else described(layout.images, [*stored.values()], judged)
        )
    notes = (
        *coverage_notes(coverage, layout),
        *idle_options(recipe, passes),
        *unregistered_frames(alignment),
        *joins.notes,
        *applied_gains(gains, layout),
        *blank_sources(layout, limits, {i: stored[i] for i in windowed}),
    )
    return Plan(
        method,
        sources,
        layout,
        alignment,
        resolved,
        passes,
        bare,
        notes,
        joins,
        coverage,
        gains,
    )


def _tile_scan_plan(tiles: Sequence[SpatialImage], recipe: Recipe) -> Plan:
    each = stack_recipe(with_stack_axis(tiles, recipe))
    stacks = [plan(tile, each) for tile in tiles]
    mosaic = plan(projections(stacks, tiles), mosaic_recipe(recipe))
    asked = {name: getattr(recipe, name) for name in _STACK}
    whole = mosaic.recipe.replace(**asked).resolved(stack_axis=each.stack_axis)
    return replace(mosaic, recipe=whole, stacks=stacks)


def _with_own_consent(images: Sequence[Any], recipe: Recipe) -> Recipe:
    """Drop a recorded consent, unless these are the scans that it was for."""
    recorded = [name for name in CONSENTS if name in recipe.automatic]
    if not recorded:
        return recipe
    if (then := recipe.made_for) and len(then.scans) == len(images):
        now = scan_digests(source_images(images, recipe))
        if sorted(now) == sorted(then.scans):
            return recipe
    return recipe.replace(**dict.fromkeys(recorded, False))


def _matched_outline(
    images: Sequence[SpatialImage], recipe: Recipe, bare: bool
) -> tuple[Outline, MadeFor | None]:
    """Let a recipe's values follow their sources, and say what those are."""
    count = len(images)
    if bare or not (
        can_match(recipe, count) and needs_matching(recipe, count)
    ):
        return outline(images, recipe, bare=bare), None
    sources = source_images(images, recipe)
    known = recognised(sources)
    method = method_for(matched(recipe, sources, known=known))
    start = _outline(method, sources)
    # A photograph that has been turned has another sample.
    return start, known if all(
        map(operator.is_, start.sources, sources)
    ) else None


def _ready_to_align(start: Outline, bare: bool) -> Layout:
    """Drop what is transparent, and register from any starts."""
    layout, starts = start.layout, start.method.recipe.starts
    if not bare:
        visible = list(map(visible_part, layout.images, layout.labels))
        layout = replace(layout, images=visible)
    check_channels(image.length('s') for image in layout.images)
    if not (starts and any(starts)):
        return layout
    refined = register_from(
        starts,
        layout.images,
        layout.reference,
        layout.transforms,
        method=layout.registration,
        labels=layout.labels,
    )
    return replace(layout, transforms=refined)


def _limits(
    start: Outline, alignment: Alignment, cropping: CoverageSurvey, bare: bool
) -> tuple[Pair, ...]:
    images = alignment.layout.images
    limits = start.method.recipe.per_source('limits', len(images))
    if not (bare and start.method.keeps_units):
        # 8-bit values keep their range, though transparency made them floats.
        ranged = [
            stored if stored.data.dtype == np.uint8 else image
            for stored, image in zip(start.sources, images, strict=True)
        ]
        limits = completed_limits(ranged, limits, cropping)
    for index in alignment.resampled:
        _check_resampling(images[index], limits[index], index + 1)
    return limits


def _stated_roles(start: Outline) -> Roles:
    given = start.method.recipe.per_source('roles', len(start.sources))
    return [
        role or stated_role(source)
        for role, source in zip(given, start.sources, strict=True)
    ]


def _placed(recipe: Recipe, layout: Layout) -> Recipe:
    """Fill in the grid, the planes and the transforms."""
    recipe = recipe.with_consent_recorded().resolved(
        reference=layout.reference,
        grid='union' if layout.is_union else 'reference',
        plane_axes=layout.plane_axes,
        transforms=layout.transforms,
    )
    # So that they can be saved for ITK without the images at hand.
    between = partial(world_between, layout.images[layout.reference])
    return recipe.converted(
        'transforms',
        lambda each: [*map(labelled, each, map(between, layout.images))],
    )


def completed_limits(
    images: Sequence[SpatialImage],
    given: Sequence[Pair | None],
    cropping: CoverageSurvey | None = None,
) -> tuple[Pair, ...]:
    """Find the limits that were not given."""
    unset = {n: images[n - 1] for n, pair in enumerate(given, 1) if not pair}
    # The range of 8-bit values takes no pass to find.
    read = [n - 1 for n in unset if unset[n].data.dtype.itemsize > 1]
    riders = cropping.riders(read) if cropping else ()
    found = iter(
        automatic_limits([*unset.values()], numbers=[*unset], riders=riders)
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
