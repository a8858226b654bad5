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
from ...device.kernels import (
    Kernel,
    Routine,
    clipped,
    each,
    larger,
    rising,
    smaller,
    unmasked,
)
from ...image import Array
from ...transform.buffers import work_array
from ...transform.morphology import octagons, open_and_close, top_hats
from ..base import Source
from .salience import Salience

#: How much of a peak of uptake a valley in the anatomy must leave.
_UPTAKE_KEPT = 0.7
#: No detail is added beside a step whose halo is half the texture's height.
_CLEARANCE = f32(2)
#: As the share of the energy that sources have in common rises from the first
#: to the second, the base takes over.
_SHARED = f32(0.25), f32(0.65)
_ZERO, _ONE = f32(0), f32(1)


def with_bounded_detail(
    base: Array,
    low_band: Array,
    detail: Array,
    salience: Salience,
    planes: Array,
    weights: Array,
    sources: Sequence[Source],
) -> Array:
    """Move `base` towards its `low_band` plus `detail`, as the planes allow.

    Where the sources show the same structure, it is only rid of its own dips.
    """
    xp, count = library(base), len(planes)
    result = work_array(base.shape, f32, xp)
    # No weights stand for all being 1.
    if (weights == 1).all():
        weights = xp.empty(0, f32)
    else:
        weights = xp.ascontiguousarray(xp.broadcast_to(weights, planes.shape))
    # A plane stays in the CPU's cache, but a GPU would rather have them all.
    parts = len(base) if xp is np else 1
    maps = result, base, low_band, detail, salience.gain, salience.common
    _bound(
        *(own.reshape(parts, -1) for own in maps),
        planes.reshape(count, parts, -1),
        weights.reshape(count, parts, weights.size // (count * parts)),
        np.array([source.functional for source in sources]),
        work_array((4, base.size // parts), f32, xp),
        work_array((4, base.size // parts), np.int16, xp),
        octagons(base.shape[-1]),
    )
    return result


@Routine
def _bound(
    result: Array,
    base: Array,
    low_band: Array,
    detail: Array,
    gain: Array,
    common: Array,
    planes: Array,
    weights: Array,
    functional: np.ndarray,
    sums: Array,
    levels: Array,
    steps: Any,
) -> None:
    peaks, valleys, total, brightest = sums[0], sums[1], sums[2], sums[3]
    for n in range(len(result)):
        sums.ravel()[:] = 0
        for i in range(len(planes)):
            open_and_close(levels, planes[i, n], steps)
            kept = f32(_UPTAKE_KEPT * functional[i])
            _add_top_hats(peaks, valleys, levels, weights[i, n], kept)
            if not functional[i]:
                _add_anatomy(total, brightest, planes[i, n], weights[i, n])
        open_and_close(levels, base[n], steps)
        _add_bounded(
            result[n],
            base[n],
            levels,
            low_band[n],
            detail[n],
            gain[n],
            common[n],
            peaks,
            valleys,
            total,
            brightest,
        )


@Kernel
def _add_anatomy(
    total: Array, brightest: Array, values: Array, weights: Array
) -> None:
    for i in each(total.size):
        value = values[i] * weights[i] if weights.size else values[i]
        total[i] += value
        brightest[i] = unmasked(larger(brightest[i], value))


@Kernel
def _add_top_hats(
    peaks: Array, valleys: Array, levels: Array, weights: Array, kept: Any
) -> None:
    for i in each(peaks.size):
        peak, valley = top_hats(levels, i)
        weight = weights[i] if weights.size else _ONE
        peaks[i] += weight * (peak - kept * valley)
        valleys[i] += weight * (valley - kept * peak)


@Kernel
def _add_bounded(
    result: Array,
    base: Array,
    levels: Array,
    low_band: Array,
    detail: Array,
    gain: Array,
    common: Array,
    peaks: Array,
    valleys: Array,
    total: Array,
    brightest: Array,
) -> None:
    """`levels` are the base's; the last two, the anatomy's."""
    for i in each(result.size):
        height, depth = top_hats(levels, i)
        peak, valley = larger(peaks[i], _ZERO), larger(valleys[i], _ZERO)
        # What the base shows of a peak already counts towards its height.
        up = smaller(larger(peak - height, depth), peak)
        down = smaller(larger(valley - depth, height), valley)
        # Bone is not greyed by the gap that it leaves in an MR.
        squared = brightest[i] * brightest[i]
        down *= larger(_ONE - (squared * squared) * (squared * squared), _ZERO)
        # Beside a step, faint texture would let some of the halo through.
        above = low_band[i] - base[i]
        halo = larger(larger(above - depth, -above - height), _ZERO)
        clear = _ONE - _CLEARANCE * halo / (peak + valley + f32(1e-6))
        shared = rising(common[i], *_SHARED)
        change = (
            (above + detail[i])
            * gain[i]
            * larger(clear, _ZERO)
            * (_ONE - shared)
        )
        # The base dips where a falling source crosses a rising one.
        dip = smaller(depth - valley, total[i] - brightest[i])
        filling = shared * larger(dip, _ZERO)
        result[i] = base[i] + clipped(change, -down, up) + filling
