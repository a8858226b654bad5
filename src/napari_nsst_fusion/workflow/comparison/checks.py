"""Checks that a way of fusing keeps spots, uptake and plain edges.

Each brings the sources to 0..1, changes them and fuses them again.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...errors import FusionError
from ...fusion.arrays import steady_fusion
from ...fusion.fuse import fuse as fuse_arrays
from ...fusion.inputs import check_sources, checked_axis, make_recipe
from ...fusion.plan import plan
from ...image import Array, SpatialImage
from ...lazy.execution import report
from ...lazy.sampling import sample_patches
from ...methods import method_for
from ...methods.automatic_scale import CT_CURVE, CT_CURVE_BESIDE_MR
from ...methods.colour import luma
from ...methods.scale import normalised
from ...metrics import Scores, relief, retention
from ...metrics.catalogue import CHECKS
from ...recipe import Recipe
from . import ITSELF, Comparison, controls_for

#: Arguments of `fuse` that are not in a recipe.
_RUNNING = ('device', 'workers', 'scheduler')
#: The lower ends of three ranges of uptake, on the result's scale.
_UPTAKE_LEVELS = (0.25, 0.5, 0.75)


class _Trial(NamedTuple):
    """Grey sources in 0..1 with their planes last, and a way to fuse them."""

    sources: list[np.ndarray]
    fuse: retention.Fuse
    unscaled: list[np.ndarray]
    scales: list[Any]


def spots_kept(
    *cases: Sequence[Array], fuse: retention.Fuse | None = None, **options: Any
) -> float:
    """Return how much of a small finding survives fusion, from 0 to 1.

    Bright or dark Gaussian spots are added to one source at a time. Each
    source and sign is averaged over the cases, and the worst is returned.

    Parameters
    ----------
    *cases : sequence of arrays
        One or more sets of grey sources, each set on one grid.
    fuse : callable, optional
        Another method: takes a list of arrays in 0..1 and returns one.
    **options
        Those of `napari_nsst_fusion.fuse`. `limits` and `plane_axes` apply to
        another method too.

    Examples
    --------
    >>> grey = [np.full((64, 64), 0.5)] * 2
    >>> round(spots_kept(grey, fuse=lambda sources: sum(sources) / 2), 2)
    0.5
    """
    trials = (_prepared(case, fuse, options) for case in cases)
    kept = np.ma.masked_invalid(
        [retention.spot_retention(t.sources, t.fuse) for t in trials]
    )
    if not kept.count():
        raise FusionError(
            'No source has room for a spot; give planes of over 10x10 pixels '
            'with limits that leave them some middle grey.'
        )
    return float(kept.mean(axis=0).min())


def uptake_kept(
    sources: Sequence[Array],
    *,
    functional: int = -1,
    bands: Sequence[float] = retention.UPTAKE_BANDS,
    fuse: retention.Fuse | None = None,
    **options: Any,
) -> float:
    """Return how much of a change in uptake survives fusion, from 0 to 1.

    The source numbered `functional` is halved under fixed limits. `bands` are
    the lower ends of ranges of its values, by default in SUV, and the worst
    range is returned. The other parameters are those of `spots_kept`.

    Examples
    --------
    >>> ct, suv = np.zeros((32, 32)), np.linspace(0, 20, 1024).reshape(32, 32)
    >>> round(uptake_kept([ct, suv], fuse=lambda s: sum(s) / 2), 2)
    0.5
    """
    trial = _prepared(sources, fuse, options)
    index = range(len(sources))[functional]
    uptake = trial.unscaled[index]
    halved = normalised(uptake / 2, *trial.scales[index])
    kept = retention.uptake_retention(
        trial.sources, trial.fuse, index, halved, uptake, bands
    )
    if np.isnan(kept).all():
        raise FusionError(
            f'Source {index + 1} has no uptake of {bands[0]:g} or more within '
            'its limits; give it in SUV, or give bands in its own units.'
        )
    return float(np.nanmin(kept))


def false_relief(
    *cases: Sequence[Array], fuse: retention.Fuse | None = None, **options: Any
) -> float:
    """Return the worst rim or band that fusion draws along a plain step.

    A disc of one even tissue in another is fused. False relief is what a
    profile from its centre rises and falls beyond its one step, as a share of
    the largest step in a source; 0 is none. Read it beside `step_kept`, as a
    blank picture has none either.

    Parameters
    ----------
    *cases : sequence of arrays, optional
        Sets of grey sources, whose edges supply the tissues' values. By
        default there are twelve standard pairs of tissues in two sources.
    fuse, **options
        As for `spots_kept`.

    Examples
    --------
    >>> round(false_relief(fuse=lambda sources: sum(sources) / 2), 2)
    0.0
    >>> false_relief(preset='paper') > 0.1 > false_relief()
    True
    """
    return float(_relief_by_scene(cases, fuse, options)[0].max())


def step_kept(
    *cases: Sequence[Array], fuse: retention.Fuse | None = None, **options: Any
) -> float:
    """Return the least that fusion keeps of a step between two even tissues.

    It is a share of the largest step in a source. The scenes and parameters
    are those of `false_relief`.

    Examples
    --------
    >>> round(step_kept(fuse=lambda sources: sum(sources) / 2), 2)
    0.0
    """
    return float(_relief_by_scene(cases, fuse, options)[1].min())


def checks_of(
    comparison: Comparison,
    keys: Collection[str] = tuple(CHECKS),
    *,
    controls: bool = True,
) -> dict[str, Scores]:
    """Return the `CHECKS` of a comparison's recipe, and of its controls.

    They run on a bounded sample of the sources.
    """
    (patches,) = sample_patches(comparison.unit_sources())
    sources = [luma(patch).astype(np.float32) for patch in patches]
    roles = comparison.roles
    reason = 'the image holds no recipe to fuse with'
    found = {ITSELF: Scores.undefined(keys, reason)}
    methods: dict[str, retention.Fuse] = {}
    if (made := comparison.recipe) is not None:
        # The other options have done their work on the sources already.
        names = method_for(made).options | {'preset', 'method'}
        recipe = Recipe(**{name: getattr(made, name) for name in names})
        if 'roles' in names:
            recipe = recipe.replace(roles=roles, curves=recipe.curves)
        methods[ITSELF] = steady_fusion(_for_unit_sources(recipe, len(roles)))
        # What it finds in the sources themselves holds for every check.
        methods[ITSELF](sources)
    if controls:
        for name, control in controls_for(roles, patches).items():
            methods[name] = partial(_fused_as_grey, control)
    for name, method in methods.items():
        report('Checking', 0.0)
        found[name] = _checked(sources, roles, method, keys)
    return found


def _relief_by_scene(
    cases: Sequence[Sequence[Array]],
    fuse: retention.Fuse | None,
    options: dict[str, Any],
) -> np.ndarray:
    """Return false relief and step kept together, as (2, scene)."""
    found = []
    for case in cases or [list(relief.STANDARD_TISSUES)]:
        trial = _prepared(case, fuse, options, steady=False)
        tissues = relief.STANDARD_TISSUES
        if cases:
            tissues = relief.tissues_of(trial.sources)
        found.append(relief.relief_and_step(tissues, trial.fuse))
    if not np.hstack(found).size:
        raise FusionError(
            'The sources have no edge to take tissues from; give planes of '
            '16x16 pixels or more with some contrast, or give no sources.'
        )
    return np.hstack(found)


def _prepared(
    sources: Sequence[Array],
    fuse: retention.Fuse | None,
    options: dict[str, Any],
    steady: bool = True,
) -> _Trial:
    options = dict(options)
    running = {key: options.pop(key) for key in _RUNNING if key in options}
    recipe = make_recipe(
        options.pop('preset', None), options.pop('recipe', None), options
    )
    arrays = [np.asarray(source) for source in sources]
    check_sources(arrays)
    if recipe.channel_axis is not None or len({a.shape for a in arrays}) > 1:
        raise FusionError(
            f'The sources have shapes {[a.shape for a in arrays]}; this check '
            'takes grey arrays on one grid.'
        )
    plane = sorted(
        checked_axis('plane_axes', axis, arrays[0].ndim)
        for axis in recipe.plane_axes or (-2, -1)
    )
    arrays = [np.moveaxis(array, plane, (-2, -1)) for array in arrays]
    given = recipe.per_source('limits', len(arrays))
    limits = [
        pair or ((0, 1) if 0 <= np.nanmin(a) <= np.nanmax(a) <= 1 else None)
        for a, pair in zip(arrays, given, strict=True)
    ]
    recipe = recipe.replace(
        limits=limits, curves=recipe.curves, plane_axes=(-2, -1)
    )
    if None in limits:
        stacks = [SpatialImage(a.reshape(-1, *a.shape[-2:])) for a in arrays]
        recipe = plan(stacks, recipe).recipe
    scales = recipe.scales(len(arrays))
    if method_for(recipe).keeps_units:
        ends = np.array([pair for pair, _ in scales])
        scales = [((ends.min(), ends.max()), None)] * len(scales)
    recipe = _for_unit_sources(recipe, len(arrays))
    if fuse is None and steady:
        fuse = steady_fusion(recipe, **running)
    elif fuse is None:
        fuse = partial(fuse_arrays, recipe=recipe, **running)
    unit = [normalised(a, *s) for a, s in zip(arrays, scales, strict=True)]
    return _Trial(unit, fuse, arrays, scales)


def _for_unit_sources(recipe: Recipe, count: int) -> Recipe:
    """Return a recipe for sources that its own scales have brought to 0..1."""
    roles, curves = (recipe.per_source(n, count) for n in ('roles', 'curves'))
    # A straight line marks an MR contrast, and leaves its levels alone.
    lines = [
        ((0, 0), (1, 1))
        if curve not in (None, CT_CURVE, CT_CURVE_BESIDE_MR)
        and role == 'anatomical'
        else None
        for curve, role in zip(curves, roles, strict=True)
    ]
    return recipe.replace(limits=(0, 1), curves=lines, plane_axes=(-2, -1))


def _fused_as_grey(
    control: retention.Fuse, sources: list[np.ndarray]
) -> np.ndarray:
    return luma(control([source[..., None] for source in sources]))


def _checked(
    sources: list[np.ndarray],
    roles: tuple[str, ...],
    fuse: retention.Fuse,
    keys: Collection[str],
) -> Scores:
    found: dict[str, np.ndarray] = {}
    if {'false_relief', 'step_kept'}.intersection(keys):
        found['false_relief'], found['step_kept'] = relief.relief_and_step(
            relief.tissues_of(sources), fuse
        )
    if 'spots_kept' in keys:
        found['spots_kept'] = retention.spot_retention(sources, fuse)
    if 'uptake_kept' in keys:
        found['uptake_kept'] = np.array(
            [
                retention.uptake_retention(
                    sources, fuse, i, pet / 2, pet, _UPTAKE_LEVELS
                )
                for i, pet in enumerate(sources)
                if roles[i] == 'functional'
            ]
        )
    scores = Scores()
    for key in keys:
        values = found[key][np.isfinite(found[key])]
        worst = np.min if CHECKS[key].higher_is_better else np.max
        scores[key] = float(worst(values)) if values.size else math.nan
        if not values.size:
            scores.reasons[key] = 'the sources have nothing to test it on'
    return scores
