"""Energy-max, band by band: weighing a frame's bands, and averaging them.

Arrays are (channel, plane, y, x), or (plane, y, x) where they hold for all
channels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from ...compiled.kernels import compiled, larger, smaller
from .pyramid import (
    add_expanded,
    blurred,
    eroded,
    expanded,
    levels_of,
    reduced,
)

#: Bands of detail above the low one. With fewer, the glow of a frame far from
#: focus shows as a pale band inside a dark outline.
LEVELS = 6
#: A band's energy includes that of all finer ones, and the finest band's so
#: many times. A blurred frame's glow would otherwise win beside a sharp edge.
_FINEST_SAY = 8
#: The finest band also counts this much of the energy within about 5 px, but
#: at most so many times its own: a nucleus must not outvote spots beside it.
_AROUND, _MOST_AROUND = 0.7, 5
#: So much of a frame's noise variance is added to its energy, which is far
#: more than noise gives. Frames without detail then weigh alike.
_NOISE_FLOOR = 0.8
#: Blank frames weigh alike too, and an outlier's weight stays finite.
_LEAST_ENERGY, _MOST_ENERGY = 1e-28, 1e37
#: Energy fades as the fourth power of the share of a band's pixels that the
#: frame has, so that its border is no seam; but to no less than this of it.
_LAST_RESORT = 1e-4


class Band(NamedTuple):
    """One band of a frame, or the weighted mean of several frames'."""

    values: np.ndarray
    #: As float64, which holds the eighth power of any float32.
    weight: np.ndarray
    #: The source of the heavier side, from 1; of length 0 unless wanted.
    labels: np.ndarray


def known_levels(
    values: np.ndarray, covers: list[np.ndarray] | None
) -> list[np.ndarray]:
    """Return ever smaller copies, which leave out the missing pixels.

    Those are 0 in `values`, and `covers` has the share of known ones.
    """
    levels = levels_of(values, LEVELS)
    for level, cover in zip(levels[1:], (covers or [])[1:], strict=False):
        level /= np.maximum(cover, np.finfo(f32).tiny)
    return levels


def to_bands(
    levels: list[np.ndarray], covers: list[np.ndarray] | None
) -> None:
    """Leave in each level but the last only what the next one lacks."""
    for n in range(LEVELS):
        add_expanded(levels[n], levels[n + 1], -1)
        if covers:
            levels[n] *= covers[n] > 0


def energies_of(
    greys: list[np.ndarray], noise: np.ndarray, is_colour: bool
) -> list[np.ndarray]:
    """Return the energy of each band of detail, and one for the low band.

    All but the first of `greys` are overwritten.
    """
    # The very highest frequencies hold most of the noise and little else,
    # unless a colour camera has smoothed its noise.
    finest = blurred(np.square(greys[0] if is_colour else blurred(greys[0])))
    finer = reduced(finest)
    around = blurred(reduced(finer))
    add_expanded(finer, around, _AROUND)
    borrowed = expanded(around * f32(_AROUND / _MOST_AROUND), finest.shape)
    np.minimum(borrowed, finest, out=borrowed)
    finest += np.multiply(borrowed, _MOST_AROUND, out=borrowed)
    # Eroded, since the noise of something bright ends where it does.
    floor = expanded(eroded(noise) * f32(_NOISE_FLOOR), finer.shape)
    add_expanded(finest, floor)
    finer += floor
    finer *= _FINEST_SAY
    energies = [finest]
    for grey in greys[1:]:
        energies.append(np.add(np.square(grey, out=grey), finer, out=grey))
        finer = reduced(energies[-1])
    return [*energies, finer]


def low_cover(cover: np.ndarray) -> np.ndarray:
    """Keep the low band further from a border, where brightness must agree."""
    return np.maximum(eroded(cover), cover / 4)


def weights_of(
    energy: np.ndarray, preference: float, cover: np.ndarray | None
) -> np.ndarray:
    weights = np.empty(energy.shape, np.float64)
    covered = energy[:0] if cover is None else cover
    _weigh(energy.ravel(), covered.ravel(), preference**2, weights.ravel())
    return weights


def add_band(first: Band, second: Band) -> None:
    """Make `first` the weighted mean of both."""
    size = first.weight.size
    _average(
        *(part.reshape(-1, size) for part in first),
        *(part.reshape(-1, size) for part in second),
    )


@compiled
def _weigh(
    energy: np.ndarray, cover: np.ndarray, factor: float, weights: np.ndarray
) -> None:
    for i in range(energy.size):
        strength = smaller(energy[i] + _LEAST_ENERGY, _MOST_ENERGY)
        if cover.size:
            strength *= larger(cover[i] ** 4, _LAST_RESORT * cover[i])
        weights[i] = (factor * strength) ** 8


# Without fused multiply-adds, two frames give the same in either order.
@compiled(fastmath=False)
def _average(
    values: np.ndarray,
    weight: np.ndarray,
    labels: np.ndarray,
    other_values: np.ndarray,
    other_weight: np.ndarray,
    other_labels: np.ndarray,
) -> None:
    # A stretch at a time, so that its shares stay in the cache.
    kept, shares = np.empty(1024, f32), np.empty(1024, f32)
    for start in range(0, weight.size, len(shares)):
        total, added = weight[0, start:], other_weight[0, start:]
        count = min(len(total), len(shares))
        for i in range(count):
            inverse = 1 / (total[i] + added[i] + 1e-300)
            kept[i], shares[i] = total[i] * inverse, added[i] * inverse
            total[i] += added[i]
        for n in range(len(values)):
            mean, other = values[n, start:], other_values[n, start:]
            for i in range(count):
                mean[i] = mean[i] * kept[i] + other[i] * shares[i]
        for n in range(len(labels)):
            winners, other = labels[n, start:], other_labels[n, start:]
            for i in range(count):
                wins = f32(shares[i] > f32(0.5))
                winners[i] = winners[i] * (f32(1) - wins) + other[i] * wins
