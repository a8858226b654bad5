"""Coefficients boiled down to a histogram, on which every fit is quick."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..compiled.kernels import compiled

# The leading bits of a float32 are a logarithmic bin number for free: its
# exponent and three more give eight bins to the octave.
_SHIFT = 20
_FIRST, _LAST = (
    int(np.float32(limit).view(np.int32)) >> _SHIFT for limit in (2**-20, 4)
)
_BINS = _LAST - _FIRST + 1
_EDGES = (np.arange(_FIRST, _LAST + 2, dtype=np.int32) << _SHIFT).view('f4')


@dataclass(frozen=True)
class Histogram:
    """Counts and sums by sign and magnitude, each of shape (2, bins)."""

    counts: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, band: np.ndarray, where: np.ndarray) -> Histogram:
        """Pool the real and imaginary parts at the flat indices `where`."""
        parts = band.reshape(-1).take(where).view(np.float32)
        return cls(*_tally(parts, parts.view(np.uint32)))

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram(self.counts + other.counts, self.sums + other.sums)

    def weighted_values(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the count of each bin that is not empty."""
        filled = self.counts > 0
        return self.sums[filled] / self.counts[filled], self.counts[filled]

    def count_below(self, magnitudes: np.ndarray) -> np.ndarray:
        return np.interp(magnitudes, _EDGES, self._cumulative())

    def median_magnitude(self) -> float:
        below = self._cumulative()
        return float(np.interp(below[-1] / 2, below, _EDGES))

    def _cumulative(self) -> np.ndarray:
        return np.concatenate([[0], self.counts.sum(axis=0).cumsum()])


@compiled
def _tally(
    values: np.ndarray, bits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    counts, sums = np.zeros((2, _BINS)), np.zeros((2, _BINS))
    for i in range(values.size):
        magnitude = ((bits[i] & 0x7FFFFFFF) >> _SHIFT) - _FIRST
        cell = bits[i] >> 31, np.uintp(min(max(magnitude, 0), _BINS - 1))
        counts[cell] += 1
        sums[cell] += values[i]
    return counts, sums
