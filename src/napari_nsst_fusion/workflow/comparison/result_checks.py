"""Whether the method behind a result, and each control, keeps findings.

A check fuses again, so it runs on a bounded sample of the scaled sources.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from ...fusion.arrays import steady_fusion
from ...lazy.execution import report
from ...lazy.sampling import sample_patches
from ...methods import method_for
from ...methods.automatic_scale import CT_CURVE
from ...methods.colour import luma
from ...metrics import Scores, relief, retention
from ...metrics.catalogue import CHECKS
from ...options import Curve
from ...recipe import Recipe
from . import Comparison, controls_for

#: The key of a result's own checks, beside the names of the controls.
ITSELF = ''
#: The lower ends of three ranges of uptake, on the result's scale.
_UPTAKE_LEVELS = (0.25, 0.5, 0.75)


def checks_of(
    comparison: Comparison,
    keys: Collection[str] = tuple(CHECKS),
    *,
    controls: bool = True,
) -> dict[str, Scores]:
    """Return the `CHECKS` of a comparison's recipe, and of its controls."""
    (patches,) = sample_patches(comparison.unit_sources())
    sources = [luma(own).astype(np.float32) for own in patches]
    roles = comparison.roles
    found = {ITSELF: undefined(keys, 'the image holds no recipe to fuse with')}
    methods: dict[str, retention.Fuse] = {}
    if (made := comparison.recipe) is not None:
        # The other options have done their work on the sources already.
        names = method_for(made).options - {'curves'} | {'preset', 'rule'}
        recipe = Recipe(**{name: getattr(made, name) for name in names})
        recipe = recipe.replace(limits=(0, 1), plane_axes=(-2, -1))
        if 'roles' in names:
            recipe = recipe.replace(roles=roles)
        if 'curves' in method_for(made).options:
            recipe = recipe.replace(curves=_contrast_curves(made, roles))
        methods[ITSELF] = steady_fusion(recipe)
        # What it finds in the sources themselves holds for every check.
        methods[ITSELF](sources)
    if controls:
        for name, control in controls_for(roles, patches).items():
            methods[name] = partial(_fused_as_grey, control)
    for name, method in methods.items():
        report('Checking', 0.0)
        found[name] = _checked(sources, roles, method, keys)
    return found


def _contrast_curves(
    recipe: Recipe, roles: Sequence[str]
) -> list[Curve | None]:
    """Return lines that mark MR contrasts, and leave their levels alone."""
    curves = recipe.per_source('curves', len(roles))
    return [
        ((0, 0), (1, 1))
        if curve and curve != CT_CURVE and role == 'anatomical'
        else None
        for curve, role in zip(curves, roles, strict=True)
    ]


def undefined(keys: Collection[str], reason: str) -> Scores:
    scores = Scores()
    scores.update(dict.fromkeys(keys, math.nan))
    scores.reasons.update(dict.fromkeys(keys, reason))
    return scores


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
                    sources, fuse, i, own / 2, own, _UPTAKE_LEVELS
                )
                for i, own in enumerate(sources)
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
