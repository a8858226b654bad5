"""Adding detail to a base without drawing relief that no source has.

Detail from one source over a low band from several draws a rim and a dark
band along every step that the two disagree on. A source's top-hats, its height
above its opening and its depth below its closing, are 0 along a step and full
on a spot, a line or a texture. So they bound what the detail may change.

Constants were tuned as those of `guided` were.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32 as f32

from ...device.arrays import library
from ...device.kernels import Kernel, Routine, each, larger, smaller, unmasked
from ...image import Array
from ...transform.buffers import work_array
from ...transform.morphology import octagons, open_or_close
from ..base import Source

#: How much of a peak of uptake a valley in the anatomy must leave.
_UPTAKE_KEPT = 0.7
#: No detail is added beside a step whose halo is half the texture's height.
_CLEARANCE = f32(2)
_ZERO, _ONE = f32(0), f32(1)


def with_bounded_detail(
    base: Array,
    low_band: Array,
    change: Array,
    shared: Array,
    planes: Array,
    weights: Array,
    sources: Sequence[Source],
) -> Array:
    """Return `base` plus as much of `change` as the sources' planes allow.

    `low_band` is the base's. Where `shared` is 1 the sources show the same
    structure, and the base is only rid of its own dips.
    """
    xp, count = library(base), len(planes)
    result = work_array(base.shape, f32, xp)
    # No weights stand for all being 1.
    if (weights == 1).all():
        weights = xp.empty(0, f32)
    else:
        weights = xp.ascontiguousarray(xp.broadcast_to(weights, planes.shape))
    _bound(
        result.reshape(-1),
        *(part.ravel() for part in (base, low_band, change, shared)),
        planes.reshape(count, -1),
        weights.reshape(count, weights.size // count),
        np.array([source.functional for source in sources]),
        work_array((4, base.size), f32, xp, zeroed=True),
        work_array((3, base.size), f32, xp),
        octagons(base.shape[-1]),
    )
    return result


@Routine
def _bound(
    result: Array,
    base: Array,
    low_band: Array,
    change: Array,
    shared: Array,
    planes: Array,
    weights: Array,
    functional: np.ndarray,
    sums: Array,
    spares: Array,
    steps: Any,
) -> None:
    floor, ceiling, spare = spares[0], spares[1], spares[2]
    peaks, valleys, total, brightest = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(planes)):
        values = planes[i]
        open_or_close(floor, values, spare, steps, True)
        open_or_close(ceiling, values, spare, steps, False)
        if weights.size:
            _weigh(spare, values, floor, ceiling, weights[i])
            values = spare
        kept = f32(_UPTAKE_KEPT * functional[i])
        _add_top_hats(peaks, valleys, values, floor, ceiling, kept)
        if not functional[i]:
            _add_anatomy(total, brightest, values)
    open_or_close(floor, base, spare, steps, True)
    open_or_close(ceiling, base, spare, steps, False)
    _add_bounded(
        result,
        base,
        floor,
        ceiling,
        low_band,
        change,
        shared,
        peaks,
        valleys,
        total,
        brightest,
    )


@Kernel
def _weigh(
    out: Array, values: Array, floor: Array, ceiling: Array, weights: Array
) -> None:
    for i in each(out.size):
        out[i] = values[i] * weights[i]
        floor[i] *= weights[i]
        ceiling[i] *= weights[i]


@Kernel
def _add_anatomy(total: Array, brightest: Array, values: Array) -> None:
    for i in each(total.size):
        total[i] += values[i]
        brightest[i] = unmasked(larger(brightest[i], values[i]))


@Kernel
def _add_top_hats(
    peaks: Array,
    valleys: Array,
    values: Array,
    floor: Array,
    ceiling: Array,
    kept: Any,
) -> None:
    for i in each(peaks.size):
        peak = values[i] - floor[i]
        valley = ceiling[i] - values[i]
        peaks[i] += peak - kept * valley
        valleys[i] += valley - kept * peak


@Kernel
def _add_bounded(
    result: Array,
    base: Array,
    floor: Array,
    ceiling: Array,
    low_band: Array,
    change: Array,
    shared: Array,
    peaks: Array,
    valleys: Array,
    total: Array,
    brightest: Array,
) -> None:
    """`floor` and `ceiling` are the base's; the last two, the anatomy's."""
    for i in each(result.size):
        peak, valley = larger(peaks[i], _ZERO), larger(valleys[i], _ZERO)
        # What the base shows of a peak already counts towards its height.
        up = smaller(larger(floor[i] + peak, ceiling[i]) - base[i], peak)
        down = smaller(
            base[i] - smaller(ceiling[i] - valley, floor[i]), valley
        )
        # Bone is not greyed by the gap that it leaves in an MR.
        squared = brightest[i] * brightest[i]
        down *= larger(_ONE - (squared * squared) * (squared * squared), _ZERO)
        # Beside a step, faint texture would let some of the halo through.
        halo = larger(
            larger(low_band[i] - ceiling[i], floor[i] - low_band[i]), _ZERO
        )
        clear = _ONE - _CLEARANCE * halo / (peak + valley + f32(1e-6))
        detail = change[i] * larger(clear, _ZERO) * (_ONE - shared[i])
        # The base dips where a falling source crosses a rising one.
        dip = smaller(ceiling[i] - base[i] - valley, total[i] - brightest[i])
        filling = shared[i] * larger(dip, _ZERO)
        result[i] = base[i] + smaller(larger(detail, -down), up) + filling
