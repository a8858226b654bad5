"""What a sample of a scan says about the tissue in it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: More values than this tell no more.
_ENOUGH = 2**13
#: Air, fat to muscle, and the gap between them, in Hounsfield units.
_AIR, _GAP, _SOFT_TISSUE = (-1100, -850), (-500, -250), (-125, 125)
#: Values under this share of the typical tissue's are air or scatter.
_FAINTEST_TISSUE = 0.3
#: A scalp is thinner than this many pixels.
_THIN = 9
#: The narrowest half of a normal distribution, in deviations.
_IQR = 1.35


def bulk_range(sample: np.ndarray) -> tuple[float, float]:
    """Return the lowest value, and nearly the highest of the others.

    The top thousandth is left out, so that no faulty voxel sets the scale.
    """
    is_whole = sample.dtype.kind != 'f'
    values = sample.ravel() if is_whole else sample[np.isfinite(sample)]
    floor = float(values.min()) if values.size else 0.0
    raised = np.sort(_thinned(values[values > floor]))
    if not raised.size:
        return floor, floor + max(abs(floor) / 2, 1)
    return floor, float(raised[len(raised) * 999 // 1000])


def typical_tissue(values: np.ndarray) -> tuple[float, float]:
    """Return the median and 99th percentile of positive values, air aside."""
    values = np.sort(_thinned(values)).astype(float)
    # Air is the commonest, and a hot organ can outweigh the whole body, so
    # the search starts from the best of both: count times root of value.
    starts = values[:: len(values) // 256 + 1]
    alike = np.searchsorted(values, [starts / 2, starts * 2], side='right')
    typical = starts[np.argmax((alike[1] - alike[0]) * np.sqrt(starts))]
    for _ in range(3):
        tissue = values[np.searchsorted(values, _FAINTEST_TISSUE * typical) :]
        typical = tissue[len(tissue) // 2]
    return float(typical), float(tissue[len(tissue) * 99 // 100])


def deep_tissue(planes: np.ndarray) -> np.ndarray:
    """Return sorted values of the tissue in planes whose air is at 0.

    Thin parts are left out, so that a scalp has no say.
    """
    planes = np.where(np.isfinite(planes), planes, 0)
    values = planes[planes > 0]
    if not values.size:
        return values
    inside = planes > _FAINTEST_TISSUE * typical_tissue(values)[0]
    deep: Any = inside
    for _ in range(2):
        around: Any = sliding_window_view(deep, min(_THIN, deep.shape[-1]), -1)
        deep = around.all(axis=-1).swapaxes(1, 2)
    rows, columns = (
        slice((whole - part) // 2, (whole + part) // 2)
        for whole, part in zip(planes.shape[1:], deep.shape[1:], strict=True)
    )
    values = planes[:, rows, columns][deep]
    if values.size < inside.sum() / 10:
        values = planes[inside]
    return np.sort(_thinned(values))


def commonest(values: np.ndarray) -> tuple[float, float]:
    """Return the centre and spread of the bulk of sorted values.

    They are those of the narrowest range that holds half of them, which fluid
    and lesions do not move.
    """
    half = len(values) // 2
    widths = values[half:] - values[: len(values) - half]
    first = int(np.argmin(widths))
    return float(values[first + half // 2]), float(widths[first] / _IQR)


def edge_width(planes: np.ndarray) -> float:
    """Return in how many pixels the steepest slopes would cross the range."""
    steps = (
        planes[:, 2:] - planes[:, :-2],
        planes[..., 2:] - planes[..., :-2],
    )
    slopes = np.concatenate([_thinned(s[~np.isnan(s)]) for s in steps]) / 2
    if not slopes.any():
        return np.nan
    low, high = np.percentile(_thinned(planes[~np.isnan(planes)]), (0.5, 99.5))
    return float((high - low) / (np.percentile(abs(slopes), 99.5) or np.nan))


def sharpness(planes: np.ndarray) -> float:
    """Return 0.06 for smooth (plane, y, x) patches, and 0.5 for sharp edges.

    That is how much their curvature grows from a step of 1 px to 2, over its
    growth from 2 to 4. White noise cancels in it, and noise alone gives NaN.
    """
    skip = max(np.count_nonzero(~np.isnan(planes)) // _ENOUGH, 1)
    lines = [planes[:, ::skip], planes.swapaxes(1, 2)[:, ::skip]]
    energies = []
    for step in (1, 2, 4):
        slopes = (line[..., step:] - line[..., :-step] for line in lines)
        bends = np.concatenate(
            [(s[..., step:] - s[..., :-step]).ravel() for s in slopes]
        )
        bends = bends[~np.isnan(bends)]
        if bends.size < 32:
            return np.nan
        energies.append(float(np.mean(bends**2)))
    near, middle, far = energies
    if far - middle <= 4 * middle / np.sqrt(bends.size) + 1e-10:
        return np.nan
    return max((middle - near) / (far - middle), 0.06)


def in_hounsfield_units(sample: np.ndarray, is_ct: bool = False) -> bool:
    """Tell a CT by its peaks of air and soft tissue.

    One that `is_ct` need show no air, but may have been rescaled.
    """
    if sample.dtype.kind not in 'if' or sample.shape[-1] > 1:
        return False
    values = _thinned(sample.ravel())
    air, gap, soft = (
        np.mean((values >= low) & (values < high))
        for low, high in (_AIR, _GAP, _SOFT_TISSUE)
    )
    if is_ct and soft > 0.01 and (values < -30).any():
        return True
    return bool(min(air, soft) > 0.005 and gap < min(soft / 2, 2 * air))


def _thinned(values: np.ndarray) -> np.ndarray:
    # An odd step does not keep to a few columns of the usual widths.
    return values[:: len(values) // _ENOUGH | 1]
