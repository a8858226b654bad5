"""The squared frequency windows of the transform, which sum to one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

#: Windows run this far past Nyquist (in units of it) and fold back. One that
#: is cut off there rings across the whole image.
NYQUIST_TAPER = 0.25


def lowpass_power(shape: tuple[int, int], level: int) -> np.ndarray:
    """Return the power that is left after splitting off `level` scales."""
    return np.outer(*(lowpass_profile(length, level) for length in shape))


@lru_cache(maxsize=64)
def lowpass_profile(length: int, level: int) -> np.ndarray:
    """Cascade the maximally flat half-band response of order 2."""
    frequency = np.abs(2 * np.fft.fftfreq(length))
    power = np.ones(length)
    for octave in range(level):
        dilated = np.minimum(frequency * 2**octave, 1)
        power *= 1 - _ramp(np.sin(dilated * np.pi / 2) ** 2)
    return power


def band_powers(
    shape: tuple[int, int], directions: tuple[int, ...]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each band's scale, counted from the finest, and its power."""
    (y, y_bins, y_taper), (x, x_bins, x_taper) = map(_past_nyquist, shape)
    angle = _shear_angle(y[:, None], x[None, :]).ravel()
    taper = np.outer(y_taper, x_taper).astype(np.float32).ravel()
    bins = (y_bins[:, None] * shape[1] + x_bins).ravel()
    remaining = lowpass_power(shape, len(directions))
    for scale, count in reversed([*enumerate(reversed(directions))]):
        wider = lowpass_power(shape, scale)
        # Doubled, as an analytic band stands for its mirror image too.
        ring = 2 * np.maximum(wider - remaining, 0, dtype=np.float32)
        for inside, share in _wedges(angle, count):
            power = np.zeros(shape, np.float32)
            np.add.at(power.ravel(), bins[inside], share * taper[inside])
            yield scale, np.multiply(power, ring, out=power)
        remaining = wider


def _wedges(
    angle: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield which angles are in each wedge, and their shares of it.

    With their mirror images the wedges sum to one. Wedge k is centred
    k / count of a half turn from the x axis towards the y axis.
    """
    turn = angle * count
    before = np.floor(turn)
    share_of_next = _ramp((turn - before).astype(np.float32))
    before = before.astype(np.int16)
    before[before < 0] += 2 * count
    rising = np.flatnonzero(before == 2 * count - 1)
    for wedge in range(count):
        falling = np.flatnonzero(before == wedge)
        share = np.r_[1 - share_of_next[falling], share_of_next[rising]]
        yield np.r_[falling, rising], share
        rising = falling


def _ramp(position: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1, such that ramp(t) + ramp(1 - t) is 1."""
    position = np.clip(position, 0, 1)
    return position**2 * (3 - 2 * position)


def _past_nyquist(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return frequencies, the FFT bins they fold to, and their tapers."""
    reach = int(length * (1 + NYQUIST_TAPER) / 2)
    steps = np.arange(-reach, reach + 1)
    frequency = 2 * steps / length
    inside = 1 + NYQUIST_TAPER - np.abs(frequency)
    return frequency, steps % length, _ramp(inside / (2 * NYQUIST_TAPER))


def _shear_angle(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the angle in half turns, linear in slope within each cone."""
    y, x = np.broadcast_arrays(y, x)
    horizontal = np.abs(x) >= np.abs(y)
    longer = np.where(horizontal, x, y)
    slope = np.where(horizontal, y, -x) / np.where(longer == 0, 1, longer)
    return slope / 4 + np.where(horizontal, 0, 0.5) + (longer < 0)
