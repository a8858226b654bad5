"""`Reference.bounded`, compiled, with its top-hats found in 16 bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32 as f32

from ...compiled.buffers import work_array
from ...compiled.kernels import clipped, compiled, larger, smaller
from ..morphology import octagons, open_and_close, top_hats
from .reference import DETAIL_GAIN, OPPOSITION


def bounded(
    base: np.ndarray,
    detailed: np.ndarray,
    planes: np.ndarray,
    weights: np.ndarray,
    anatomy: Sequence[bool],
) -> np.ndarray:
    """Return `detailed`, changed in place."""
    count, depth, size = len(planes), len(base), base[0].size
    # No weights stand for all being 1.
    if (weights == 1).all():
        weights = np.empty((count, depth, 0), f32)
    else:
        weights = np.broadcast_to(weights, planes.shape).astype(f32, 'C')
        weights = weights.reshape(count, depth, size)
    _bound(
        detailed.reshape(depth, size),
        np.ascontiguousarray(base, f32).reshape(depth, size),
        planes.reshape(count, depth, size),
        weights,
        np.array(anatomy, f32),
        work_array((3, size), f32),
        work_array((4, size), np.int16),
        octagons(base.shape[-1]),
    )
    return detailed


@compiled
def _bound(
    detailed: Any,
    base: Any,
    planes: Any,
    weights: Any,
    anatomy: Any,
    sums: Any,
    levels: Any,
    steps: Any,
) -> None:
    """Go plane by plane, so that `sums` and `levels` stay in the cache."""
    peaks, valleys, total = sums[0], sums[1], sums[2]
    opposition = OPPOSITION * f32(anatomy.sum() > 1)
    for n in range(len(base)):
        sums.ravel()[:] = 0
        for source in range(len(planes)):
            values, own = planes[source, n], weights[source, n]
            counted = anatomy[source]
            open_and_close(levels, values, steps)
            for i in range(len(values)):
                peak, valley = top_hats(levels, i)
                weight = own[i] if len(own) else f32(1)
                peaks[i] += weight * peak
                valleys[i] += weight * valley
                total[i] += counted * weight * values[i]
        blend, result = base[n], detailed[n]
        open_and_close(levels, blend, steps)
        for i in range(len(blend)):
            height, depth = top_hats(levels, i)
            peak, valley = peaks[i], valleys[i]
            up = larger(peak - height - opposition * valley * valley, f32(0))
            down = larger(valley - depth - opposition * peak * peak, f32(0))
            change = clipped(DETAIL_GAIN * (result[i] - blend[i]), -down, up)
            filled = smaller(
                blend[i] + depth - valley, larger(total[i], blend[i])
            )
            result[i] = larger(blend[i] + change, filled)
