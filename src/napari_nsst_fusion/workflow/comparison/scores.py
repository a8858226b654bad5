"""Scores of a result, or of images that any tool has fused."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...fusion.result import FusionResult
from ...image import SpatialImage
from ...metrics import Scores
from . import compare_images, compare_result


def score_result(
    result: FusionResult,
    *,
    mask: SpatialImage | None = None,
    metrics: Sequence[str] | None = None,
) -> Scores:
    """Score a `FusionResult` in the plane and on the scale it was fused.

    `mask` may lie on any grid. `metrics` are those of `score`.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_nsst_fusion as nf
    >>> image = SpatialImage(np.random.default_rng(0).random((32, 32)))
    >>> result = nf.fuse_images([image, image], preset='focus')
    >>> round(score_result(result, metrics=['ssim'])['ssim'], 3)
    1.0
    """
    return compare_result(result, mask=mask).score(metrics)


def score_images(
    sources: Sequence[SpatialImage],
    fused: SpatialImage,
    *,
    metrics: Sequence[str] | None = None,
    **layout: Any,
) -> Scores:
    """Score images on any grids; `layout` is that of `compare_images`.

    Examples
    --------
    >>> import numpy as np
    >>> a, b = map(SpatialImage, np.random.default_rng(0).random((2, 32, 32)))
    >>> list(score_images([a, b], a, metrics=['qabf', 'mi']))
    ['qabf', 'mi']
    """
    return compare_images(sources, fused, **layout).score(metrics)
