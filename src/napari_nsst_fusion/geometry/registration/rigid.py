"""Rigid registration by Mattes mutual information, through SimpleITK."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...image import SpatialImage
from ...lazy.execution import report
from ..transform_files import as_matrix
from .agreement import Agreement
from .pyramid import STAGE, centre

MAX_VOXELS = 2**20
LEVELS = 3
CHAINED = False

_SEED = 1
_SAMPLES = 40_000
_BINS = 32
#: The headers' placement is kept unless centring does this much better.
_CENTRING_GAIN = 1.1
#: A refinement has strayed if its start was this much better.
_STRAYED = 1.03


def solve(
    fixed: Sequence[SpatialImage], moving: Sequence[SpatialImage]
) -> np.ndarray | None:
    """Register two pyramids, given in the reference's axes and steps."""
    count = len(fixed[0].spatial_axes)
    levels = [
        (to_itk(f), to_itk(m), 2 ** (len(fixed) - 1 - level))
        for level, (f, m) in enumerate(zip(fixed, moving, strict=True))
    ]
    headers, centred = np.eye(4), np.eye(4)
    centred[:3, 3] = centre(moving[0]) - centre(fixed[0])
    headers[count:3, 3] = centred[count:3, 3]

    def refined(start: np.ndarray, through: Sequence[Any]) -> Any:
        about = overlap_centre(fixed[0], moving[0], start[:3, 3])
        transform = _euler(start, about, count)
        for done, level in enumerate(through):
            report(STAGE, done / len(through))
            if optimise(transform, *level) is None:
                return None
        matrix = as_matrix(transform)
        matrix[count:3, 3] = centred[count:3, 3]
        return matrix

    def similarity(matrix: np.ndarray) -> float:
        agreement = Agreement.of(fixed[-1], moving[-1], matrix)
        return agreement(matrix) if agreement else 0.0

    # Scans from different sessions may lie anywhere, so try two starts.
    # Gradient descent on a coarse copy reaches far, but may slide along a
    # limb; the climb stays near.
    guesses = []
    for start, handicap in ((headers, 1), (centred, _CENTRING_GAIN)):
        near = Agreement.of(fixed[-1], moving[-1], start)
        climbed = near.climb(start) if near else None
        for guess in (climbed, refined(start, levels[:1])):
            if guess is not None:
                guesses.append((similarity(guess) / handicap, guess))
    if not guesses:
        return None
    _, guess = max(guesses, key=lambda entry: entry[0])
    found = refined(guess, levels[1:] or levels)
    if found is None or similarity(found) * _STRAYED < similarity(guess):
        return guess if similarity(guess) else None
    return found


def _euler(matrix: np.ndarray, about: list[float], count: int) -> Any:
    """Return a rigid matrix as ITK's transform that turns about a point."""
    import SimpleITK as sitk

    transform = (sitk.Euler2DTransform, sitk.Euler3DTransform)[count - 2]()
    transform.SetCenter(about[:count])
    transform.SetMatrix(matrix[:count, :count].ravel().tolist(), 1e-6)
    shift = matrix[:3] @ (*about, 1) - about
    transform.SetTranslation(shift[:count].tolist())
    return transform


def overlap_centre(
    fixed: SpatialImage, moving: SpatialImage, shift: np.ndarray
) -> list[float]:
    """Turn about the smaller image, or a rotation would mostly shift it."""
    sizes = [(i.spacing * i.spatial_shape).prod() for i in (fixed, moving)]
    point = centre(fixed) if sizes[0] <= sizes[1] else centre(moving) - shift
    return point.tolist()


def to_itk(image: SpatialImage) -> tuple[Any, Any]:
    """Return the values, and a mask of those that are known if any is not."""
    import SimpleITK as sitk

    count = len(image.spatial_axes)
    known = np.isfinite(image.data)
    # One hot spot would otherwise squeeze all tissue into a bin or two.
    low, high = np.percentile(image.data[known], (0.1, 99.9))
    if low == high:
        low, high = image.data[known].min(), image.data[known].max()
    values = np.clip(np.where(known, image.data, low), low, high) - low
    values = (values / (high - low or 1)).astype(np.float32)
    spacing = image.spacing[::-1]
    itk_image = sitk.GetImageFromArray(values)
    itk_image.SetOrigin(image.affine[:count, 3].tolist())
    itk_image.SetSpacing(spacing.tolist())
    directions = image.affine[:count, count - 1 :: -1] / spacing
    itk_image.SetDirection(directions.ravel().tolist())
    if known.all():
        return itk_image, None
    mask = sitk.GetImageFromArray(known.astype(np.uint8))
    mask.CopyInformation(itk_image)
    return itk_image, mask


def optimise(
    transform: Any, fixed: tuple[Any, Any], moving: tuple[Any, Any], step: int
) -> float | None:
    """Improve `transform` in place; return its cost, or None on failure."""
    import SimpleITK as sitk

    method = sitk.ImageRegistrationMethod()
    # Sums over several threads come out differently from run to run.
    method.SetNumberOfWorkUnits(1)
    method.SetNumberOfThreads(1)
    method.SetMetricAsMattesMutualInformation(_BINS)
    method.SetMetricSamplingStrategy(method.RANDOM)
    share = min(_SAMPLES / fixed[0].GetNumberOfPixels(), 1.0)
    method.SetMetricSamplingPercentage(share, _SEED)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    if fixed[1] is not None:
        method.SetMetricFixedMask(fixed[1])
    if moving[1] is not None:
        method.SetMetricMovingMask(moving[1])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step / 2,
        # A coarser level need only bring the next within reach.
        minStep=step / (2000 if step == 1 else 200),
        numberOfIterations=200,
        relaxationFactor=0.7,
        gradientMagnitudeTolerance=1e-10,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed[0], moving[0])
    except RuntimeError:
        return None
    cost = method.GetMetricValue()
    return cost if cost < 0 else None
