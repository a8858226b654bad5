"""Turning a measurement into a share, between two tuned limits."""

from __future__ import annotations

import numpy as np


def ramp(values: np.ndarray, none: float, full: float) -> np.ndarray:
    """Run from 0 at `none` to 1 at `full`, in either direction; NaN is 0."""
    return np.fmin(np.fmax((values - none) / (full - none), 0), 1)
