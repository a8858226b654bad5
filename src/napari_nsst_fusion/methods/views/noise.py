"""How strong a view's noise is in each place, and at each frequency."""

from __future__ import annotations

import itertools
from functools import cache, reduce

import numpy as np

from ...statistics.noise import MEDIAN_OF_UNIT_NOISE
from .cubes import SIDE, basis_of
from .pyramid import Axes, doubled, halved

#: The side of the cells that noise is measured in.
CELL = 16
#: A median of fewer samples is too rough to denoise by.
_FEWEST_SAMPLES = 16


def cell_variances(view: np.ndarray, axes: Axes) -> np.ndarray:
    """Return the noise's variance in each cell of a (z, y, x) volume.

    It is the median curvature along two axes at once, which edges and spots
    leave alone. Resampling smooths noise along the view's coarse axis, so the
    pair of axes that shows the most counts.
    """
    sides = [CELL if axis in axes else 1 for axis in range(3)]
    counts = [n // side for n, side in zip(view.shape, sides, strict=True)]
    cells = view.reshape(*itertools.chain(*zip(counts, sides, strict=True)))
    # A volume's cells have samples to spare.
    step = len(axes) - 1
    deviation = np.zeros(counts, np.float32)
    for pair in itertools.combinations(axes, 2):
        probe = cells
        for axis in axes:
            before, middle, after = (
                probe[(*[slice(None)] * (2 * axis + 1), slice(i, stop, step))]
                for i, stop in enumerate((-2, -1, None))
            )
            probe = middle * (-2 if axis in pair else 2)
            probe += before
            probe += after
        samples = abs(probe).transpose(0, 2, 4, 1, 3, 5).reshape(*counts, -1)
        deviation = np.maximum(deviation, _median_of_known(samples))
    return (deviation / MEDIAN_OF_UNIT_NOISE) ** 2 / 6 ** len(axes)


def _median_of_known(samples: np.ndarray) -> np.ndarray:
    samples.sort()
    known = np.count_nonzero(samples == samples, axis=-1, keepdims=True)
    medians = np.take_along_axis(samples, known // 2, -1)
    return np.where(known < _FEWEST_SAMPLES, 0, medians)[..., 0]


@cache
def noise_spectrum(ndim: int, level: int) -> np.ndarray:
    """Return the power that unit white noise has in a level's cubes.

    Detail is the level less its blurred copy. Each of the two is separable,
    so their covariances along one axis give the whole.
    """
    impulses = np.eye(3 * SIDE << level, dtype=np.float32)
    fine = halved(impulses, [0], level)
    blurred = doubled(halved(fine, [0]), [0])
    hartley, mirror = basis_of(ndim).forward, -np.arange(SIDE)
    fourier = (
        hartley + hartley[mirror] + 1j * (hartley - hartley[mirror])
    ) / 2
    fine, blurred = (fourier @ x[SIDE : 2 * SIDE] for x in (fine, blurred))

    def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        along_one = (a * b.conj()).sum(axis=1)
        return reduce(np.multiply.outer, [along_one] * ndim).real.ravel()

    power = covariance(fine, fine) + covariance(blurred, blurred)
    return (power - 2 * covariance(fine, blurred)).astype(np.float32)
