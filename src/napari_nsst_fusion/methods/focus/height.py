"""Finding the plane of best focus, to a fraction of a plane.

A parabola through the logarithm of the three sharpest planes has its top
there (Nayar and Nakagawa 1994, "Shape from focus", doi:10.1109/34.308479).
Only those three are kept, so the planes may come in any number and order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...compiled.kernels import compiled
from ..base import Source
from ..ramp import ramp
from .pyramid import blurred, expanded, reduced

#: The levels of a pyramid that pool over a sigma of 6.5 and of 13 px.
_NEAR, _WIDE = 3, 4
#: Planes further than this from the sharpest belong to another surface.
_SAME_PEAK = 3
# Confidence is the least of three ratios, each of which gives 0 to 1 between
# two limits. They were tuned on made-up cells at 20 to 1000 photons.
#: The sharpest plane's detail to the mean of the others'.
_CONTRASTS = (1.15, 1.65)
#: That detail to the neighbourhood's. Beside an object there is only its glow.
_OWN_DETAIL = (0.5, 1.0)
#: Coarse to fine detail. White noise has 0.34, however strong it is.
_STRUCTURE = (0.4, 0.6)


class Ranking(NamedTuple):
    """The three sharpest planes so far, each as (rank, plane, y, x)."""

    #: In falling order; -1 where there are fewer than three.
    detail: np.ndarray
    planes: np.ndarray
    #: The detail of all planes so far, and how many are not missing.
    total: np.ndarray
    frames: np.ndarray
    #: The most detail that any plane has in the wider neighbourhood.
    around: np.ndarray
    #: The highest ratio of coarse to fine detail in any plane.
    structure: np.ndarray


def ranking_of(
    finest: np.ndarray,
    covers: list[np.ndarray] | None,
    source: Source,
    inside: tuple[slice, ...],
) -> Ranking:
    """Measure one frame by the brightness of its finest band."""

    def pool(band: np.ndarray, level: int) -> np.ndarray:
        cells = source.weight * reduced(abs(band), level)
        if not covers:
            return expanded(cells, band.shape)[inside]
        cells /= np.maximum(covers[level], np.finfo(np.float32).tiny)
        return np.where(covers[0], expanded(cells, band.shape), np.nan)[inside]

    coarse = blurred(finest)
    pooled = pool(coarse, _NEAR)
    present = ~np.isnan(pooled)
    detail = np.full((3, *pooled.shape), -1, np.float32)
    detail[0] = np.where(present, pooled, detail[0])
    planes = np.full(detail.shape, source.index, np.float32)
    total = np.maximum(detail[0], 0)
    around = pool(coarse, _WIDE)
    with np.errstate(all='ignore'):
        structure = pooled / pool(finest - coarse, _NEAR)
    frames = present.astype(np.float32)
    return Ranking(detail, planes, total, frames, around, structure)


def joined(first: Ranking, second: Ranking) -> Ranking:
    given = first.detail, second.detail, first.planes, second.planes
    detail, planes = np.empty((2, *given[0].shape), np.float32)
    _merge(*(a.reshape(3, -1) for a in (detail, planes, *given)))
    return Ranking(
        detail,
        planes,
        first.total + second.total,
        first.frames + second.frames,
        np.fmax(first.around, second.around),
        np.fmax(first.structure, second.structure),
    )


def height_and_confidence(ranking: Ranking, count: int) -> list[np.ndarray]:
    """Return the plane of best focus, counted from 0, and a trust in 0..1."""
    best, plane = ranking.detail[0], ranking.planes[0]
    first, second = ranking.planes[1:] - plane
    with np.errstate(all='ignore'):
        # The slopes from the sharpest plane to the others fix the parabola.
        drops = np.log(ranking.detail[1:] / best)
        slopes = drops[0] / first, drops[1] / second
        bend = (slopes[0] - slopes[1]) / (first - second)
        offset = (first - slopes[0] / bend) / 2
        others = np.maximum(ranking.total - best, 0) / (ranking.frames - 1)
        confidence = np.minimum(
            ramp(best / others, *_CONTRASTS),
            ramp(best / ranking.around, *_OWN_DETAIL),
        )
    confidence = np.minimum(confidence, ramp(ranking.structure, *_STRUCTURE))
    one_peak = (bend < 0) & (np.maximum(abs(first), abs(second)) <= _SAME_PEAK)
    offset = np.where(one_peak & np.isfinite(offset), offset, 0)
    height = np.clip(plane + np.clip(offset, -1, 1), 0, count - 1)
    return [height, np.where(best > 0, confidence, 0)]


@compiled
def _merge(
    detail: np.ndarray,
    planes: np.ndarray,
    detail_a: np.ndarray,
    detail_b: np.ndarray,
    planes_a: np.ndarray,
    planes_b: np.ndarray,
) -> None:
    for i in range(detail.shape[1]):
        a = b = 0
        for rank in range(3):
            if detail_a[a, i] >= detail_b[b, i]:
                detail[rank, i] = detail_a[a, i]
                planes[rank, i] = planes_a[a, i]
                a += 1
            else:
                detail[rank, i] = detail_b[b, i]
                planes[rank, i] = planes_b[b, i]
                b += 1
