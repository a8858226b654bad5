"""Contrast limits. napari's own guess comes from the first slice alone."""

from __future__ import annotations

import math

import numpy as np

from ...image import SpatialImage
from ...io.values import display_range
from ...lazy.execution import compute

_SAMPLED_BLOCKS = 9


def contrast_limits(image: SpatialImage) -> tuple[float, float]:
    """Return the range of the values; of a sample, if the data is lazy."""
    if image.metadata.get('value_range') is not None:
        low, high = image.metadata['value_range']
        return float(low), float(high)
    if image.is_colour and image.data.dtype == np.uint8:
        return 0.0, 255.0
    blocks = (image.data,)
    if hasattr(image.data, 'blocks'):
        grid = image.data.numblocks
        spread = np.linspace(0, math.prod(grid), 2 * _SAMPLED_BLOCKS + 1)
        blocks = compute(
            *(
                image.data.blocks[np.unravel_index(index, grid)]
                for index in np.unique(spread[1::2].astype(int))
            ),
            stage='Finding the contrast',
        )
    low, high = display_range(blocks, image.metadata.get('padding_value'))
    return (min(low, 0.0), max(high, 1.0)) if image.is_colour else (low, high)
