"""Finding hot pixels and cosmic rays, which are sharper than any optics."""

from __future__ import annotations

import numpy as np

from .pyramid import blurred, expanded, reduced

#: A spike has this many times the mean detail within about 6 px. A track of
#: 7 px has about 19, a fine line 8, and noise less.
_LONE, _AROUND_LEVEL = 12, 3
#: It also stands this many times further above the median of its 3x3 pixels
#: than their minimum lies below it. A Gaussian spot does so only if its sigma
#: is under 0.6 px. Whole numbers would tie with a rounder ratio.
_RATIO = 4.77


def lower_spikes(planes: np.ndarray) -> None:
    """Lower the spikes of (plane, y, x) to the median around, in place."""
    _, height, width = planes.shape
    if min(height, width) < 3:
        return
    detail = planes - blurred(planes)
    around = _LONE * reduced(abs(detail), _AROUND_LEVEL)
    lone = np.flatnonzero(detail > expanded(around, planes.shape))
    plane, y, x = np.unravel_index(lone, planes.shape)
    # The window stays inside, since a mirror would double a spike.
    windows = np.lib.stride_tricks.sliding_window_view(planes, (3, 3), (1, 2))
    top, left = (y - 1).clip(0, height - 3), (x - 1).clip(0, width - 3)
    ranked = np.sort(windows[plane, top, left].reshape(-1, 9))
    value, least, median = planes[plane, y, x], ranked[:, 0], ranked[:, 4]
    is_spike = value - median > _RATIO * (median - least)
    planes[plane, y, x] = np.where(is_spike, median, value)
