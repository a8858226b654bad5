"""Where in an image each of its scored planes lies."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ...image import SpatialImage

if TYPE_CHECKING:
    from . import Comparison


def plane_numbers(comparison: Comparison) -> SpatialImage:
    """Give each voxel of the fused image its plane's place in `score_slices`.

    The array is a broadcast view, which takes no memory.
    """
    *planes, height, width = comparison.fused.shape[: len(comparison.axes)]
    numbers = np.arange(math.prod(planes)).reshape(*planes, 1, 1)
    whole = np.broadcast_to(numbers, (*planes, height, width))
    return comparison.alignment.restore(whole, colour=False)


def stepping_axes(numbers: np.ndarray) -> list[int]:
    """Return the axes along which plane numbers change."""
    return [
        axis
        for axis, length in enumerate(numbers.shape)
        if length > 1 and numbers.strides[axis]
    ]
