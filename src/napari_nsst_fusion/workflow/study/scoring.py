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
from ...metrics.inputs import array_names, checked_scale, range_of_each
from ...options import Pair
from ...recipe import Recipe
from ...statistics.ranges import automatic_limits
from ..comparison import Comparison, compare_images, in_order_of, stored_recipe
from ..plan import plan
from ..run import on_unit_scale, run


@dataclass(frozen=True)
class Scoring:
    """What is done with each case; `data_range` is that of `score_images`."""

    metrics: Sequence[str]
    presets: Sequence[str] = ()
    controls: bool = False
    data_range: Any = None

    def scores(
        self,
        paths: Sequence[Path],
        results: Mapping[str, Path],
        mask_path: Path | None = None,
    ) -> tuple[dict[str, Scores], list[str]]:
        """Return each method's scores, and what makes them less alike."""
        sources = list(map(io.read, paths))
        mask = io.read(mask_path) if mask_path else None
        limits, result_range = self._ranges(sources)
        comparisons, scores, notes = {}, {}, []
        for name in (*self.presets, *results):
            try:
                if name in results:
                    fused = _on_scale(io.read(results[name]), result_range)
                else:
                    fused = _fused(sources, name, limits)
                made = in_order_of(sources, stored_recipe(fused))
                comparisons[name] = _laid_out(
                    sources, fused, made, limits, mask
                )
                scores[name] = comparisons[name].score(self.metrics)
            except FusionError as error:
                raise FusionError(f'{name}: ', *error.args) from None
            if not _has_scale(made, limits):
                notes.append(
                    f'{name} was fused from other ranges of the sources than '
                    'all methods are scored on'
                )
        first = next(iter(comparisons.values()))
        for name, own in comparisons.items():
            if _shape(own) != _shape(first):
                notes.append(
                    f'{name} lies on another grid than {[*comparisons][0]}, '
                    'and scores depend on the grid'
                )
        for name, control in first.controls().items() if self.controls else ():
            # A method of the same name, such as the overlay preset, stays.
            if name not in scores:
                scores[name] = control.score(self.metrics)
        return scores, notes

    def _ranges(self, sources: list[SpatialImage]) -> tuple[list[Pair], Any]:
        """Return the sources' limits, and the range of others' results."""
        if self.data_range in (None, 'own'):
            limits = list(automatic_limits(sources))
            is_unit = np.min(limits) >= 0 and np.max(limits) <= 1
            if is_unit and self.data_range is None:
                limits = [(0.0, 1.0)] * len(sources)
            return limits, self.data_range
        *given, last = range_of_each(self.data_range, len(sources) + 1)
        arrays = (source.data for source in sources)
        scales = map(checked_scale, arrays, given, array_names(len(sources)))
        return [(scale.low, scale.high) for scale in scales], last


def _fused(
    sources: list[SpatialImage], preset: str, limits: list[Pair]
) -> SpatialImage:
    planned = plan(sources, Recipe(preset, limits=limits))
    result = run(planned, lazy=any(is_lazy(s.data) for s in sources))
    return storable(result.image)


def _on_scale(fused: SpatialImage, given: Any) -> SpatialImage:
    """Map another tool's result to 0..1, if it has been given a range."""
    if given is None or fused.metadata.get('recipe'):
        return fused
    if given == 'own':
        (given,) = automatic_limits([fused])
    scale = checked_scale(fused.data, given, 'the fused image')
    return replace(
        fused,
        data=on_unit_scale(fused.data, (scale.low, scale.high)),
        metadata=fused.metadata | {'value_range': (0, 1)},
    )


def _laid_out(
    sources: list[SpatialImage],
    fused: SpatialImage,
    made: Recipe,
    limits: list[Pair],
    mask: SpatialImage | None,
) -> Comparison:
    """Place the sources as the method did, but scale them as all do."""
    common = Recipe(
        limits=limits, roles=made.roles, transforms=made.transforms
    )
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
