"""How strong a source's noise is, judged from (plane, y, x) samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: Noise between these shares of the source's contrast is removed more and
#: more fully. Fainter noise is worth less than the detail it would cost.
_VISIBLE = (0.015, 0.025)
MEDIAN_OF_UNIT_NOISE = 0.6745
_QUIET_PERCENTILE = 10
#: What that percentile of 8x8 blocks is for white noise of deviation 1.
_QUIET_OF_UNIT_NOISE = 0.81
#: Noise that is cut off at black keeps at least this much of its deviation.
_CUT_OFF = 0.58
#: Roughness that grows less than this with the step is noise, not anatomy.
_PLATEAU = 1.2


class NoiseSample(NamedTuple):
    """Planes that hold nothing but noise `where` is set."""

    planes: np.ndarray
    where: np.ndarray


def content_mask(planes: np.ndarray) -> np.ndarray:
    """Mark pixels that are present and differ from some neighbour.

    Masked background and saturated regions would drag every estimate to zero.
    """
    differs = np.zeros(planes.shape, bool)
    down = np.abs(planes[..., 1:, :] - planes[..., :-1, :]) > 0
    right = np.abs(planes[..., 1:] - planes[..., :-1]) > 0
    differs[..., 1:, :] |= down
    differs[..., :-1, :] |= down
    differs[..., 1:] |= right
    differs[..., :-1] |= right
    return differs


def white_noise(planes: np.ndarray) -> float:
    """Return the deviation of the white noise that is worth removing.

    It is read from the quietest blocks, where anatomy adds least.
    """
    curvature = _curvature(planes, 1)
    roughness = _block_rms(curvature, 8)
    found = np.isfinite(roughness)
    if not found.any():
        return 0.0
    # Magnitude images understate their noise near black, so ask the tissue.
    brightness = block_means(planes[:, 1:-1, 1:-1], 8) - np.nanmin(planes)
    lit = brightness > 3 * roughness
    lit = lit if lit.any() else found
    quiet = min(_quiet(roughness[lit]), _quiet(roughness[found]) / _CUT_OFF)
    # Where every block holds an edge, most of its pixels still do not.
    pixels = blocks_of(curvature, 8).swapaxes(2, 3)[..., ::2, ::2][lit]
    typical = float(np.median(np.abs(pixels))) / MEDIAN_OF_UNIT_NOISE
    noise = min(quiet / _QUIET_OF_UNIT_NOISE, typical)
    return noise * _visibility(noise, planes)


def correlated_noise(planes: np.ndarray) -> NoiseSample | None:
    """Find empty regions whose noise an earlier resampling has smoothed.

    Such noise looks faint between neighbours, and levels off at longer steps,
    where anatomy keeps growing.
    """
    side, levels = 16, [0.0]
    for step in (1, 2, 4, 8):
        roughness = _block_rms(_curvature(planes, step), side)
        if not np.isfinite(roughness).any():
            return None
        levels.append(_quiet(roughness[np.isfinite(roughness)]))
        if levels[-1] < _PLATEAU * levels[-2]:
            break
    else:
        return None
    if step == 2 or _visibility(levels[-1], planes) < 0.5:
        return None
    quiet = roughness < 1.3 * levels[-1]
    # Tissue can be as evenly textured, but it is not the darkest thing there.
    brightness = block_means(planes[:, step:-step, step:-step], side)
    quiet &= brightness < np.nanmin(brightness) + levels[-1]
    if quiet.sum() < 0.05 * quiet.size:
        return None
    quiet = quiet.repeat(side, 1).repeat(side, 2)
    where = np.zeros(planes.shape, bool)
    where[:, step:, step:][:, : quiet.shape[1], : quiet.shape[2]] = quiet
    return NoiseSample(planes, where)


def _quiet(roughness: np.ndarray) -> float:
    rank = len(roughness) * _QUIET_PERCENTILE // 100
    return float(np.partition(roughness, rank)[rank])


def _visibility(noise: float, planes: np.ndarray) -> float:
    means = block_means(planes, 8).ravel()
    contrast = np.fmax.reduce(means) - np.fmin.reduce(means)
    return float(np.interp(noise, np.multiply(_VISIBLE, contrast), (0, 1)))


def _curvature(planes: np.ndarray, step: int) -> np.ndarray:
    """Filter by [1, -2, 1] along both axes, keeping white noise's strength."""
    for _ in range(2):
        planes = planes[:, step:] - planes[:, :-step]
        planes = planes[:, :, step:] - planes[:, :, :-step]
    return planes / 6


def _block_rms(planes: np.ndarray, side: int) -> np.ndarray:
    """Return NaN for blocks that are incomplete, or partly constant."""
    varied = block_means((planes != 0).astype(np.float32), side) > 0.75
    return np.where(varied, np.sqrt(block_means(planes**2, side)), np.nan)


def block_means(planes: np.ndarray, side: int) -> np.ndarray:
    return blocks_of(planes, side).sum(axis=2).sum(axis=3) / side**2


def blocks_of(planes: np.ndarray, side: int) -> np.ndarray:
    """Return whole blocks, as (plane, row, y, column, x)."""
    rows, columns = (length // side for length in planes.shape[1:])
    whole = planes[:, : rows * side, : columns * side]
    return whole.reshape(len(planes), rows, side, columns, side)
