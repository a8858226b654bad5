"""From a sample of a source's planes to the shrinkage of each of its bands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..transform.bands import spectra_of, zero_spectra
from ..transform.bank import Window, filter_bank
from ..transform.borders import mirror_padded
from ..transform.holes import filled
from .deconvolution import fit_noisy_student_t
from .histogram import Histogram
from .local_shrinkage import LocalShrinkage
from .noise import (
    MEDIAN_OF_UNIT_NOISE,
    NoiseSample,
    content_mask,
    correlated_noise,
    white_noise,
)
from .rician import RicianFloor
from .shrinkage import MapShrinkage
from .student import fit_student_t

#: Coefficients per band that a fit looks at; neighbours repeat each other.
_MAX_COEFFICIENTS = 8_000
_MIN_COEFFICIENTS = 32
#: As both presets pad their planes, so that their filters often serve.
_BORDER = 16
#: Noise below this, in a band of a source in 0..1, is rounding error.
_NEGLIGIBLE = 1e-5


class Denoiser(NamedTuple):
    """What to do about the noise in one channel of a source."""

    #: Coarse to fine. None leaves a band as it is.
    bands: tuple[MapShrinkage | LocalShrinkage | None, ...]
    floor: RicianFloor | None = None


def paper_denoiser(
    planes: np.ndarray, directions: tuple[int, ...]
) -> Denoiser | None:
    """Fit as Jabason et al. do, to a (plane, y, x) sample in 0..1.

    The noise follows from the finest scale's median, and each band's prior is
    fitted to its noisy coefficients.
    """
    bands = _band_histograms(planes, content_mask(planes), directions)
    if not bands:
        return None
    windows, (first, *others) = zip(*bands[-directions[-1] :], strict=True)
    gain = float(np.sqrt(np.mean([w.noise_gain**2 for w in windows])))
    level = _deviation(sum(others, first)) / (gain or np.inf)
    shrinkages = tuple(
        MapShrinkage(
            fit_student_t(*histogram.weighted_values(), tolerance=1e-3), noise
        )
        if (noise := level * window.noise_gain) > _NEGLIGIBLE
        else None
        for window, histogram in bands
    )
    return Denoiser(shrinkages)


def noise_aware_denoiser(
    planes: np.ndarray,
    directions: tuple[int, ...],
    noise_sample: NoiseSample | None = None,
) -> Denoiser | None:
    """Fit priors to what is left beside the noise; None if it is too faint."""
    noise_sample = noise_sample or correlated_noise(planes)
    level = 0.0 if noise_sample else white_noise(planes)
    if not (noise_sample or level):
        return None
    bands = _band_histograms(planes, content_mask(planes), directions)
    noises = [level * window.noise_gain for window, _ in bands]
    if noise_sample:
        noise_bands = _band_histograms(*noise_sample, directions)
        noises = [_deviation(histogram) for _, histogram in noise_bands]
    shrinkages = tuple(
        LocalShrinkage(fit_noisy_student_t(histogram, noise), noise)
        if noise > _NEGLIGIBLE
        else None
        for (_, histogram), noise in zip(bands, noises, strict=False)
    )
    floor = RicianFloor.find(planes, level) if level else None
    return Denoiser(shrinkages, floor) if shrinkages else None


def _deviation(histogram: Histogram) -> float:
    return histogram.median_magnitude() / MEDIAN_OF_UNIT_NOISE


def _band_histograms(
    planes: np.ndarray, usable: np.ndarray, directions: tuple[int, ...]
) -> list[tuple[Window, Histogram]]:
    """Return each band's histogram; nothing if too few pixels are usable."""
    if np.count_nonzero(usable) < _MIN_COEFFICIENTS:
        return []
    kept = usable.any(axis=(1, 2))
    (padded,), inside = mirror_padded([filled(planes[kept])], _BORDER)
    where = np.zeros(padded.shape, bool)
    where[inside] = usable[kept]
    indices = np.flatnonzero(where)
    # An odd step does not keep to the same few columns.
    indices = indices[:: -(-len(indices) // _MAX_COEFFICIENTS) | 1].copy()
    bank = filter_bank(padded.shape[1:], directions)
    spectra, band = spectra_of(padded, bank.whole), zero_spectra(padded)
    histograms = []
    for window in bank.bands:
        window.fft.analyse(spectra, band)
        histograms.append((window, Histogram.of(band, indices)))
    return histograms
