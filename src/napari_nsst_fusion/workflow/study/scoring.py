"""Scoring every method on one case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import io
from ...errors import FusionError
from ...fusion.fuse import fuse_sources
from ...image import SpatialImage
from ...io.values import storable
from ...methods.scale import normalised
from ...metrics import Scores
from ...options import Pair
from ...recipe import Recipe
from ..cases import Case
from ..comparison import Comparison, compare_images, in_order_of, stored_recipe
from ..files import with_transforms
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
        sources, notes = case.read(), list[str]()
        mask = io.read(mask_path) if mask_path else None
        ranges = Ranges.of(sources, self.data_range)
        given = with_transforms(
            Recipe(limits=ranges.limits if self.data_range else None),
            [source.transform for source in case.sources],
            sources,
        )
        comparisons, scores, scales = {}, {}, {}
        for name in (*self.presets, *results):
            try:
                if name in results:
                    fused = io.read(results[name])
                else:
                    result = fuse_sources(sources, given.replace(preset=name))
                    fused = storable(result.image)
                    doubts = (check.warning() for check in result.alignment)
                    notes += map(str, filter(None, doubts))
                made, is_ours = given, bool(fused.metadata.get('recipe'))
                if is_ours:
                    made = in_order_of(sources, stored_recipe(fused))
                else:
                    fused, doubt = ranges.stated_for(fused)
                    notes += [f'{name} {doubt}'] * bool(doubt)
                if self.data_range or not is_ours:
                    fused = _with_limits(fused, made, ranges.limits)
                comparisons[name] = compare_images(sources, fused, mask=mask)
                scores[name] = self._scores(comparisons[name])
            except FusionError as error:
                raise FusionError(f'{name}: ', *error.args) from None
            scales[name] = _scales(made, ranges.limits)
        (leader, first), *_ = comparisons.items()
        usual = (
            _scales(given, ranges.limits)
            if self.data_range
            else scales[leader]
        )
        for name, own in comparisons.items():
            if not np.allclose(scales[name], usual, atol=1e-3):
                notes.append(
                    f'{name} was fused from other grey levels of the sources '
                    f'than {"those given" if self.data_range else leader}'
                )
            if _shape(own) != _shape(first):
                notes.append(
                    f'{name} lies on another grid than {leader}, and scores '
                    'depend on the grid'
                )
        for name, control in first.controls().items() if self.controls else ():
            # A method of the same name, such as the overlay preset, stays.
            if name not in scores:
                scores[name] = self._scores(control)
        return scores, list(dict.fromkeys(notes))

    def _scores(self, comparison: Comparison) -> Scores:
        comparison = comparison.at_8_bits()
        if self.luminance:
            comparison = comparison.on_luminance()
        return comparison.score(self.metrics)


def _with_limits(
    fused: SpatialImage, made: Recipe, limits: list[Pair]
) -> SpatialImage:
    """Have the sources placed as the method did, but scaled by `limits`."""
    common = Recipe(limits=limits, **{o: getattr(made, o) for o in _PLACING})
    metadata = fused.metadata | {'recipe': common.to_dict()}
    return replace(fused, metadata=metadata)


def _scales(recipe: Recipe, limits: list[Pair]) -> list[np.ndarray]:
    """Return the grey levels that a recipe gives values within `limits`."""
    count = max(len(recipe.limits or ()), len(limits))
    pairs = zip(recipe.scales(count), limits, strict=False)
    return [
        normalised(np.linspace(*common, 32), own or common, curve)
        for (own, curve), common in pairs
    ]


def _shape(comparison: Comparison) -> tuple[int, ...]:
    return comparison.fused.shape[: len(comparison.axes)]
