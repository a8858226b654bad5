"""The views method as a fusion function for multiview-stitcher."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...device import Array, library, to_host
from .volumes import REACH, fuse_volumes


@dataclass(frozen=True)
class StitcherFusion:
    """A `fusion_func` that makes multiview-stitcher fuse as 'views' does.

    It does not import multiview-stitcher, which you install yourself.

    Parameters
    ----------
    dtype : dtype
        That of the views. multiview-stitcher casts the result to it, so
        integers are rounded and clipped first: a fused peak can be higher
        than in any view, and would wrap around to black.
    denoise : bool, optional

    Examples
    --------
    multiview-stitcher calls it with (view, [z,] y, x), NaN outside a view.

    >>> views = np.full((2, 32, 32), 200, np.float32)
    >>> views[0, :, 20:] = views[1, :, :10] = np.nan
    >>> np.unique(StitcherFusion(np.uint8)(views))
    array([200.], dtype=float32)
    """

    dtype: DTypeLike
    denoise: bool = True

    def __call__(self, transformed_views: Array) -> Array:
        views = to_host(transformed_views)
        volumes = views if views.ndim == 4 else views[:, None]
        fused = fuse_volumes(list(volumes), denoise=self.denoise)
        if (dtype := np.dtype(self.dtype)).kind in 'iu':
            limits = np.iinfo(dtype.name)
            # The largest of a wide type rounds up in float32, and would wrap.
            most = np.floor(np.nextafter(np.float32(limits.max + 1), 0))
            fused = fused.round().clip(limits.min, most)
        return library(transformed_views).asarray(
            fused.reshape(views[0].shape)
        )

    def required_overlap(self, options: Any) -> int:
        """Tell multiview-stitcher how many voxels chunks must share."""
        return REACH
