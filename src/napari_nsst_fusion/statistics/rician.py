"""The grey floor that noise gives a magnitude MR image where there is air."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import compiled, larger, smaller
from ..transform.bands import blurred
from .noise import block_means, blocks_of

#: Of Rayleigh noise, in units of the noise in either of its two parts.
_MEAN, _DEVIATION = math.sqrt(math.pi / 2), math.sqrt(2 - math.pi / 2)
_TOLERANCE = 0.15
_MIN_AIR = 0.05
_SMOOTHING = 2.0


class RicianFloor(NamedTuple):
    """Where true black lies, and the noise that lifts air above it."""

    black: float
    noise: float

    @classmethod
    def find(cls, planes: np.ndarray, noise: float) -> RicianFloor | None:
        """Return the floor if the darkest regions hold Rayleigh noise."""
        black = float(np.nanmin(planes))
        means = block_means(planes, 8) - black
        air = means < 1.3 * _MEAN * noise
        if air.mean() < _MIN_AIR:
            return None
        blocks = blocks_of(planes, 8).swapaxes(2, 3)[air]
        found = np.median(means[air]) / _MEAN
        expected = np.median(blocks.std(axis=(1, 2))) / _DEVIATION
        if not abs(found - expected) < _TOLERANCE * expected:
            return None
        return cls(black, float(found))

    def remove(self, planes: np.ndarray) -> None:
        """Subtract the bias that goes with the local brightness, in place."""
        around = blurred(planes, _SMOOTHING).ravel()
        _remove(planes.reshape(-1), around, f32(self.black), f32(self.noise))


@compiled
def _remove(
    values: np.ndarray, around: np.ndarray, black: float, noise: float
) -> None:
    for i in range(values.size):
        level = (around[i] - black) / noise
        # All of the level in air, and 1 / (2 level) in tissue.
        airy = f32(_MEAN) / larger(level, f32(_MEAN))
        bias = f32(0.5 / _MEAN) * airy + f32(_MEAN - 0.5 / _MEAN) * airy**6
        values[i] -= noise * smaller(bias, level)
