"""Scoring every method on one case, against the same sources."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from ...errors import FusionError
from ...image import SpatialImage
from ...io.values import storable
from ...lazy.execution import is_lazy
from ...metrics import Scores
from ...options import Pair
from ...recipe import Recipe
from ..cases import Case
from ..comparison import Comparison, compare_images, in_order_of, stored_recipe
from ..files import with_transforms
from ..plan import plan
from ..run import run
from .ranges import Ranges

#: What says where the sources lie, and so goes with a method's result.
_PLACING = ('roles', 'transforms', 'stack_axis', 'stack_range')


@dataclass(frozen=True)
class Scoring:
    """What is done with each case; `data_range` is that of `score_images`."""

    metrics: Sequence[str]
    presets: Sequence[str] = ()
    controls: bool = False
    data_range: Any = None
    luminance: bool = False

    def scores(
        self, case: Case, results: Mapping[str, Path], mask_path: Path | None
    ) -> tuple[dict[str, Scores], list[str]]:
        """Return each method's scores, and what makes them less alike."""
        sources, notes = case.read(), []
        mask = io.read(mask_path) if mask_path else None
        ranges = Ranges.of(sources, self.data_range)
        given = with_transforms(
            Recipe(limits=ranges.limits if self.data_range else None),
            [source.transform for source in case.sources],
        )
        comparisons, scores = {}, {}
        for name in (*self.presets, *results):
            try:
                if name in results:
                    fused = io.read(results[name])
                else:
                    fused = _fused(sources, given.replace(preset=name))
                made = given
                if fused.metadata.get('recipe'):
                    made = in_order_of(sources, stored_recipe(fused))
                else:
                    fused, doubt = ranges.stated_for(fused)
                    notes += [f'{name} {doubt}'] * bool(doubt)
                own = _laid_out(sources, fused, made, ranges.limits, mask)
                comparisons[name], scores[name] = own, self._scores(own)
            except FusionError as error:
                raise FusionError(f'{name}: ', *error.args) from None
            if not _has_scale(made.for_other_sources(), ranges.limits):
                notes.append(
                    f'{name} was fused from other ranges of the sources than '
                    'all methods are scored on'
                )
        (leader, first), *others = comparisons.items()
        notes += [
            f'{name} lies on another grid than {leader}, and scores depend on '
            'the grid'
            for name, own in others
            if _shape(own) != _shape(first)
        ]
        for name, control in first.controls().items() if self.controls else ():
            # A method of the same name, such as the overlay preset, stays.
            if name not in scores:
                scores[name] = self._scores(control)
        return scores, notes

    def _scores(self, comparison: Comparison) -> Scores:
        comparison = comparison.at_8_bits()
        if self.luminance:
            comparison = comparison.on_luminance()
        return comparison.score(self.metrics)


def _fused(sources: list[SpatialImage], recipe: Recipe) -> SpatialImage:
    lazy = any(is_lazy(source.data) for source in sources)
    return storable(run(plan(sources, recipe), lazy=lazy).image)


def _laid_out(
    sources: list[SpatialImage],
    fused: SpatialImage,
    made: Recipe,
    limits: list[Pair],
    mask: SpatialImage | None,
) -> Comparison:
    """Place the sources as the method did, but scale them as all do."""
    common = Recipe(limits=limits, **{o: getattr(made, o) for o in _PLACING})
    metadata = fused.metadata | {'recipe': common.to_dict()}
    fused = replace(fused, metadata=metadata)
    return compare_images(sources, fused, mask=mask)


def _has_scale(recipe: Recipe, limits: list[Pair]) -> bool:
    return all(
        curve is None and (own is None or np.allclose(own, common))
        for (own, curve), common in zip(
            recipe.scales(len(limits)), limits, strict=True
        )
    )


def _shape(comparison: Comparison) -> tuple[int, ...]:
    return comparison.fused.shape[: len(comparison.axes)]
