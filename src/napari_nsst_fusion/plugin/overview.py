"""Plans for previews, made on coarse levels where the sources are huge."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..fusion.inputs import in_own_planes
from ..fusion.outline import Outline, outline
from ..fusion.plan import plan
from ..fusion.result import FusionResult
from ..fusion.run import run
from ..fusion.survey import Plan
from ..image import SpatialImage
from ..lazy.sampling import sample_patches
from ..options import Pair
from ..recipe import Recipe
from ..statistics.ranges import automatic_limits
from .layers.conversion import Snapshot
from .layers.job import Job
from .layers.levels import coarsened, overview_factor, pixel_size

#: `multimodal` takes about half a second of one core for so many pixels.
_LIVE_PIXELS = 800_000


class Screen(NamedTuple):
    """A canvas: its number of pixels, and the side of one in the world."""

    area: float
    pixel: float

    def factor(self, finest: float) -> int:
        """Return how much napari shrinks pixels of size `finest` to show them.

        If that leaves too many, the next level is taken where it is nearer.
        """
        level, excess = divmod(max(math.log2(self.pixel / finest), 0), 1)
        is_slow = self.area * 4**excess > _LIVE_PIXELS
        return 2 ** (int(level) + (is_slow and excess > 0.5))


@dataclass(frozen=True, eq=False)
class Prepared:
    """A lazy result to take previews from."""

    plan: Plan
    result: FusionResult
    #: Whether only the part in view is to be fused.
    is_huge: bool = False
    #: Pixels of the true result to one of this, along a side.
    factor: int = 1
    #: What was found from a coarse level, and a run will find afresh.
    rough: tuple[str, ...] = ()


class Overview:
    """Finds rough values for huge sources, and keeps them to itself."""

    def __init__(self, sources: tuple[Snapshot, ...]) -> None:
        self.sources = sources
        self._levels: dict[tuple[float, int], tuple[Snapshot, ...]] = {}
        self._job: Job | None = None
        self._prepared: dict[int, Prepared] = {}
        self._found: Recipe | None = None

    def prepared(self, job: Job, whole: Outline, screen: Screen) -> Prepared:
        """Plan the level that suits the screen, and first the coarsest."""
        if job != self._job:
            self._job, self._prepared = job, {}
        coarsest = overview_factor(whole.layout.grid)
        factor = min(screen.factor(pixel_size(job)), coarsest)
        for own in (coarsest, factor):
            if own not in self._prepared:
                self._prepared[own] = self._planned(job, whole, own)
        return self._prepared[factor]

    def _planned(self, job: Job, whole: Outline, factor: int) -> Prepared:
        key = factor * pixel_size(job), len(job.images)
        if key not in self._levels:
            self._levels[key] = coarsened(job, factor)
        images = replace(job, sources=self._levels[key]).images
        recipe, layout = job.recipe, whole.layout
        if self._found is not None:
            # Tiles move by whole pixels, which differ from level to level.
            rough = {'transforms'} if layout.registration == 'none' else set()
            recipe = recipe.reusing(self._found, but=rough)
        if not (whole.method.keeps_units or _has_limits(recipe, whole)):
            coarse = outline(images, recipe).sources
            recipe = recipe.resolved(
                limits=list(map(_rough_limits, coarse, whole.sources))
            )
        # Every level must have the grid of the true result.
        recipe = recipe.resolved(
            reference=layout.reference,
            plane_axes=layout.plane_axes,
            grid='union' if layout.is_union else 'reference',
        )
        if factor > 1:
            # Once shrunk, fine anatomy would pass for noise.
            recipe = recipe.replace(denoise=False)
        planned = plan(images, recipe)
        if not self._prepared:
            self._found = planned.recipe
        result = run(planned, device=job.device)
        return Prepared(planned, result, True, factor, _rough(job, whole))


def _has_limits(recipe: Recipe, whole: Outline) -> bool:
    return all(recipe.per_source('limits', len(whole.sources)))


def _rough(job: Job, whole: Outline) -> tuple[str, ...]:
    recipe = job.recipe
    known = {
        'ranges': whole.method.keeps_units or _has_limits(recipe, whole),
        'registration': whole.layout.registration == 'none'
        or recipe.transforms,
    }
    return tuple(name for name in known if not known[name])


def _rough_limits(coarse: SpatialImage, whole: SpatialImage) -> Pair:
    """Widen a level's range by a few patches, as averaging lowers peaks."""
    ((low, high),) = automatic_limits([coarse])
    ((patches,),) = sample_patches([in_own_planes(whole)])
    values = patches[np.isfinite(patches)].astype(float)
    if not values.size:
        return low, high
    least, most = np.percentile(values, (0.01, 99.99))
    # A CT's lowest values may be padding, which the level's range leaves out.
    is_ct = whole.metadata.get('modality') == 'CT'
    return low if is_ct else min(low, least), max(high, most)
