"""What is scored, and the scoring that happens off the GUI thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ....errors import FusionError
from ....image import SpatialImage
from ....metrics import Scores
from ....metrics.catalogue import CHECKS, FINDINGS
from ....options import OPTIONS
from ....recipe import Recipe
from ....workflow.comparison import (
    ITSELF,
    Comparison,
    compare_images,
    compare_result,
    stepping_axes,
)
from ....workflow.comparison.checks import checks_of
from ....workflow.comparison.findings_kept import findings_of
from ...layers.conversion import FUSION_KEY, snapshots
from ...layers.sliders import shown_axes, slice_in_view
from .regions import shapes_mask

#: Each source adds two fusions to the checks, and makes each one longer.
_MAX_CHECKED_SOURCES = 6


@dataclass(frozen=True)
class Scored:
    """Scores of a layer and of its controls, or why there are none."""

    whole: dict[str, Scores] = field(default_factory=dict)
    error: str = ''
    slices: dict[str, list[Scores]] = field(default_factory=dict)
    #: For each voxel of the layer, the place of its plane in `slices`.
    plane_numbers: np.ndarray | None = None
    #: The axis of the layer that steps through those planes.
    across: int | None = None


@dataclass(eq=False)
class Run:
    """A layer to score: against `sources`, or else its own result's."""

    layer: Any
    sources: list[Any] = field(default_factory=list)
    colour: str = ''
    #: By plane. Making one may take a pass over the sources.
    comparisons: dict[Any, Comparison] = field(default_factory=dict)
    #: Those of its method and its controls, which no slice or region changes.
    checks: dict[str, Scores] = field(default_factory=dict)
    volume: Scored | None = None
    in_view: Scored | None = None

    @property
    def result(self) -> Any:
        stored = self.layer.metadata.get(FUSION_KEY, {})
        return None if self.sources else stored.get('result')

    @property
    def found(self) -> list[SpatialImage]:
        """The sources of a reopened result, once they have been found."""
        stored = self.layer.metadata.get(FUSION_KEY, {})
        return [] if self.sources or self.result else stored.get('images', [])

    @property
    def source_names(self) -> str:
        names = sorted(
            s.name for s in self.sources or self.found or self.result.sources
        )
        if len(names) > 4:
            return f'{names[0]} and {len(names) - 1} more'
        return ', '.join(names)

    @property
    def settings(self) -> str:
        """The preset, and the options that were changed from it."""
        try:
            recipe = Recipe.from_dict(self.layer.metadata['recipe'])
        except (KeyError, FusionError):
            return ''
        recipe = recipe.for_other_sources()
        plain = Recipe(recipe.preset)
        changed = [
            name
            if name in ('transforms', 'registration_region')
            else f'{name} {value}'
            for name in OPTIONS
            if (value := getattr(recipe, name)) != getattr(plain, name)
        ]
        return ', '.join([recipe.preset, *changed])


class Scoring:
    """A run as it is now, safe to score in another thread."""

    def __init__(
        self, run: Run, region: Any, outlines: Any, dims: Any
    ) -> None:
        """`outlines` is a Labels layer of findings, and may be the region."""
        labels = [] if outlines is None else [outlines]
        self._fused, *others = snapshots([run.layer, *run.sources, *labels])
        self._outlines = others.pop().image if labels else None
        self._mask: Callable[[], SpatialImage | None] = lambda: None
        if region is outlines:
            self._mask = lambda: self._outlines
        elif region is not None:
            self._mask = shapes_mask(region, run.layer, self._fused, dims)
        self._sources = [source.image for source in others] or run.found
        self._result, self._comparisons = run.result, run.comparisons
        self._checks = run.checks
        self._index = slice_in_view(run.layer, dims)
        self._shown = shown_axes(run.layer, dims)

    def score_volume(self) -> Scored:
        comparison = self._comparison(None)
        scores = {
            name: each.score_slices()
            for name, each in _with_controls(comparison).items()
        }
        numbers = self._fused.placement.show(comparison.plane_numbers())[0]
        stepping = stepping_axes(numbers)
        pooled = {name: each.pooled for name, each in scores.items()}
        whole = self._checked(comparison, pooled)
        if self._outlines is not None:
            findings = self._findings(whole)
            whole = {n: findings[n].joined(whole[n]) for n in whole}
        return Scored(
            whole,
            slices={name: [*each.values()] for name, each in scores.items()},
            plane_numbers=numbers,
            across=stepping[-1] if stepping else None,
        )

    def score_slice(self) -> Scored:
        image = self._fused.image
        letters = image.spatial_letters
        shown = list(map(self._fused.placement.stored_letter, self._shown))
        if self._index is None or not set(shown) <= set(letters):
            raise FusionError('No slice of this layer is in view.')
        comparison = self._comparison(tuple(map(letters.index, shown)))
        numbers = self._fused.placement.show(comparison.plane_numbers())[0]
        planes = comparison.fused.shape[: len(comparison.axes) - 2]
        number = numbers[tuple(at or 0 for at in self._index)]
        plane = comparison.plane(np.unravel_index(number, planes))
        scores = {n: each.score() for n, each in _with_controls(plane).items()}
        return Scored(self._checked(comparison, scores))

    def _findings(self, names: Iterable[str]) -> dict[str, Scores]:
        try:
            outlined = self._compare(None, self._outlines)
            return findings_of(outlined, outlined.controls())
        except FusionError as error:
            # The other scores still hold.
            return dict.fromkeys(names, Scores.undefined(FINDINGS, str(error)))

    def _checked(
        self, comparison: Comparison, scores: dict[str, Scores]
    ) -> dict[str, Scores]:
        """Return the scores with the checks before them."""
        if len(comparison.sources) > _MAX_CHECKED_SOURCES:
            reason = 'too many sources; use nsst-fusion score --checks'
            self._checks |= dict.fromkeys(
                scores, Scores.undefined(CHECKS, reason)
            )
        elif not self._checks:
            self._checks |= checks_of(comparison)
        return {n: self._checks[n].joined(each) for n, each in scores.items()}

    def _comparison(self, plane_axes: Any) -> Comparison:
        if plane_axes not in self._comparisons:
            self._comparisons[plane_axes] = self._compare(
                plane_axes, self._mask()
            )
        return self._comparisons[plane_axes]

    def _compare(
        self, plane_axes: Any, mask: SpatialImage | None
    ) -> Comparison:
        fused, result = self._fused.image, self._result
        if result is None:
            return compare_images(
                self._sources,
                fused,
                data_range=None if 'recipe' in fused.metadata else 'own',
                mask=mask,
                plane_axes=plane_axes,
            )
        if fused.shape != result.image.shape:
            raise FusionError(
                'The layer has changed shape since it was fused; use "Score '
                'a layer" to name its sources.'
            )
        # Should the layer have been moved, its sources go with it.
        place = {
            name: getattr(fused, name)
            for name in ('affine', 'units', 'has_geometry')
        }
        result = replace(
            result,
            image=fused,
            sources=[replace(source, **place) for source in result.sources],
            recipe=result.recipe.replace(
                plane_axes=plane_axes or result.recipe.plane_axes
            ),
        )
        return compare_result(result, mask=mask)


def _with_controls(comparison: Comparison) -> dict[str, Comparison]:
    return {ITSELF: comparison, **comparison.controls()}
