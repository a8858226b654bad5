"""Checks that a way of fusing keeps findings, on the arrays given."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import FusionError
from ...fusion.arrays import fuse as fuse_arrays
from ...fusion.arrays import steady_fusion
from ...fusion.inputs import check_sources, checked_axis, make_recipe
from ...fusion.plan import plan
from ...image import Array, SpatialImage
from ...methods import method_for
from ...methods.scale import normalised
from ...metrics import relief, retention

#: Arguments of `fuse` that are not in a recipe.
_RUNNING = ('device', 'workers', 'scheduler')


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
    kept = np.ma.masked_invalid(
        [spots_kept_by_case(case, fuse=fuse, **options) for case in cases]
    )
    if not kept.count():
        raise FusionError(
            'No source has room for a spot; give planes of over 10x10 pixels '
            'with limits that leave them some middle grey.'
        )
    return float(kept.mean(axis=0).min())


def spots_kept_by_case(
    sources: Sequence[Array],
    *,
    fuse: retention.Fuse | None = None,
    **options: Any,
) -> np.ndarray:
    """Return (bright, dark) spots kept for each source; NaN if none fits."""
    arrays, scales, fuse = _prepared(sources, fuse, options)
    return retention.spot_retention(_scaled(arrays, scales), fuse)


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
    arrays, scales, fuse = _prepared(sources, fuse, options)
    index = range(len(arrays))[functional]
    kept = retention.uptake_retention(
        _scaled(arrays, scales),
        fuse,
        index,
        normalised(arrays[index] / 2, *scales[index]),
        arrays[index],
        bands,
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
    return float(relief_by_scene(*cases, fuse=fuse, **options)[0].max())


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
    return float(relief_by_scene(*cases, fuse=fuse, **options)[1].min())


def relief_by_scene(
    *cases: Sequence[Array], fuse: retention.Fuse | None = None, **options: Any
) -> np.ndarray:
    """Return false relief and step kept together, as (2, scene)."""
    found = []
    for case in cases or [relief.STANDARD_TISSUES]:
        arrays, scales, method = _prepared(
            list(case), fuse, dict(options), steady=False
        )
        tissues = relief.STANDARD_TISSUES
        if cases:
            tissues = relief.tissues_of(_scaled(arrays, scales))
        found.append(relief.relief_and_step(tissues, method))
    if not np.hstack(found).size:
        raise FusionError(
            'The sources have no edge to take tissues from; give planes of '
            '16x16 pixels or more with some contrast, or give no sources.'
        )
    return np.hstack(found)


def _scaled(arrays: list[np.ndarray], scales: list[Any]) -> list[np.ndarray]:
    return [normalised(a, *own) for a, own in zip(arrays, scales, strict=True)]


def _prepared(
    sources: Sequence[Array],
    fuse: retention.Fuse | None,
    options: dict[str, Any],
    steady: bool = True,
) -> tuple[list[np.ndarray], list[Any], retention.Fuse]:
    """Return arrays with their planes last, fixed scales, and the method."""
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
    recipe = recipe.replace(limits=(0, 1), curves=None)
    if steady:
        own = steady_fusion(recipe, **running)
    else:
        own = partial(fuse_arrays, recipe=recipe, **running)
    return arrays, scales, fuse or own
