"""Finding the plane of best focus, to a fraction of a plane.

A parabola through the logarithm of the three sharpest planes has its top
there (Nayar and Nakagawa 1994, "Shape from focus", doi:10.1109/34.308479).
Only those three are kept, so the planes may come in any number and order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...device.arrays import library
from ...device.kernels import Kernel, each
from ...image import Array
from ..ramp import ramp
from .blending import in_common_shape
from .filters import POOLING, blur, lines_for, new_like
from .sharpness import Sharpness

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
    detail: Array
    planes: Array
    #: The detail of all planes so far, and how many are not missing.
    total: Array
    count: Array
    #: The most detail that any plane has in the wider neighbourhood.
    around: Array
    #: The highest ratio of coarse to fine detail in any plane.
    structure: Array


def ranking_of(sharpness: Sharpness, plane: int, inside: tuple) -> Ranking:
    xp, coarse = library(sharpness.coarse), sharpness.coarse
    pooled = new_like(coarse)
    blur(pooled, coarse, POOLING, new_like(coarse), lines_for(coarse))
    pooled = pooled[inside]
    present = ~xp.isnan(pooled)
    detail = xp.full((3, *pooled.shape), -1, np.float32)
    detail[0] = xp.where(present, pooled, detail[0])
    planes = xp.full(detail.shape, plane, np.float32)
    total = xp.maximum(detail[0], 0)
    around = sharpness.coarse_around[inside]
    with np.errstate(all='ignore'):
        structure = pooled / sharpness.fine_around[inside]
    count = present.astype(np.float32)
    return Ranking(detail, planes, total, count, around, structure)


def joined(first: Ranking, second: Ranking) -> Ranking:
    xp = library(first.detail)
    given = (
        *in_common_shape(first.detail, second.detail),
        *in_common_shape(first.planes, second.planes),
    )
    detail, planes = xp.empty((2, *given[0].shape), np.float32)
    _merge(*(a.reshape(3, -1) for a in (detail, planes, *given)))
    return Ranking(
        detail,
        planes,
        first.total + second.total,
        first.count + second.count,
        xp.fmax(first.around, second.around),
        xp.fmax(first.structure, second.structure),
    )


def height_and_confidence(ranking: Ranking, count: int) -> list[Array]:
    """Return the plane of best focus, counted from 0, and a trust in 0..1."""
    xp = library(ranking.detail)
    best, plane = ranking.detail[0], ranking.planes[0]
    first, second = ranking.planes[1:] - plane
    with np.errstate(all='ignore'):
        # The slopes from the sharpest plane to the others fix the parabola.
        drops = xp.log(ranking.detail[1:] / best)
        slopes = drops[0] / first, drops[1] / second
        bend = (slopes[0] - slopes[1]) / (first - second)
        offset = (first - slopes[0] / bend) / 2
        others = xp.maximum(ranking.total - best, 0) / (ranking.count - 1)
        confidence = xp.minimum(
            ramp(best / others, *_CONTRASTS),
            ramp(best / ranking.around, *_OWN_DETAIL),
        )
    confidence = xp.minimum(confidence, ramp(ranking.structure, *_STRUCTURE))
    one_peak = (bend < 0) & (xp.maximum(abs(first), abs(second)) <= _SAME_PEAK)
    offset = xp.where(one_peak & xp.isfinite(offset), offset, 0)
    height = xp.clip(plane + xp.clip(offset, -1, 1), 0, count - 1)
    return [height, xp.where(best > 0, confidence, 0)]


@Kernel
def _merge(
    detail: Array,
    planes: Array,
    detail_a: Array,
    detail_b: Array,
    planes_a: Array,
    planes_b: Array,
) -> None:
    for i in each(detail.shape[1]):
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
