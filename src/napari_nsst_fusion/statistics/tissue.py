"""What a sample of a scan says about the tissue in it."""

from __future__ import annotations

import numpy as np

#: More values than this tell no more.
_ENOUGH = 2**13
#: Air, fat to muscle, and the gap between them, in Hounsfield units.
_AIR, _GAP, _SOFT_TISSUE = (-1100, -850), (-500, -250), (-125, 125)
#: Values under this share of the typical tissue's are air or scatter.
_FAINTEST_TISSUE = 0.3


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


def sharpness(planes: np.ndarray) -> tuple[float, float]:
    """Return two ratios of a (plane, y, x) sample's curvature at 1 to 4 px.

    The first is its growth from 1 to 2 over that from 2 to 4, in which white
    noise cancels; it is NaN if there is only noise. The second is that at 1
    over that at 2, which sees a finer blur. Both are 0.06 for a smooth
    picture, and 0.5 for sharp edges. Pixels at 0 are left out, since a mask or
    a threshold draws an edge of its own.
    """
    inside = np.where(planes > 0, planes, np.nan)
    skip = max(np.count_nonzero(planes > 0) // _ENOUGH, 1)
    lines = [inside[:, ::skip], inside.swapaxes(1, 2)[:, ::skip]]
    energies = []
    for step in (1, 2, 4):
        slopes = (line[..., step:] - line[..., :-step] for line in lines)
        bends = np.concatenate(
            [(s[..., step:] - s[..., :-step]).ravel() for s in slopes]
        )
        bends = bends[~np.isnan(bends)]
        if bends.size < 32:
            return np.nan, np.nan
        energies.append(float(np.mean(bends**2)))
    near, middle, far = energies
    if far - middle <= 4 * middle / np.sqrt(bends.size) + 1e-10:
        return np.nan, np.nan
    return max((middle - near) / (far - middle), 0.06), near / middle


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
