"""Sums for the metrics that model vision: VIF, MS-SSIM, Q_Y and Q_CB.

The functions take the planes that `pixels` describes. Missing data is NaN in
the fused plane, and so in every window that touches it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..image import halved
from .pixels import ROUNDING, SSIM_CONSTANTS, kernel

#: The sides of the windows, from the finest scale.
VIF_WINDOWS = (17, 9, 5, 3)
#: The least side that leaves a window at the coarsest scale.
VIF_MIN_SIDE = 41
#: The variance of the eye's own noise, in grey levels squared.
_VISUAL_NOISE = 2.0
#: From the finest scale, as Wang et al. measured them on observers.
MS_SSIM_EXPONENTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
#: Sources with this SSIM or more are taken to show the same thing.
_REDUNDANT = 0.75
#: Yang's SSIM has constants only so that 0 / 0 is 1.
_YANG_CONSTANTS = (2e-16, 2e-16)
_CONTRAST_RADIUS = 15


@dataclass(frozen=True)
class _Windows:
    """The mean and variance of each whole window of a plane."""

    plane: np.ndarray
    taps: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray, taps: np.ndarray) -> _Windows:
        mean = _filtered(plane, taps)
        variance = _filtered(plane * plane, taps) - mean * mean
        variance[variance < ROUNDING**2] = 0
        return cls(plane, taps, mean, variance)

    def covariance(self, other: _Windows) -> np.ndarray:
        product = _filtered(self.plane * other.plane, self.taps)
        varies = self.variance * other.variance > 0
        return (product - self.mean * other.mean) * varies

    def luminance(self, other: _Windows, constant: float) -> np.ndarray:
        return (2 * self.mean * other.mean + constant) / (
            self.mean**2 + other.mean**2 + constant
        )

    def structure(self, other: _Windows, constant: float) -> np.ndarray:
        return (2 * self.covariance(other) + constant) / (
            self.variance + other.variance + constant
        )


def add_vif(grey: np.ndarray, counted: np.ndarray, sums: np.ndarray) -> None:
    """Add for each source the windows, its information, and the part kept.

    Sheikh and Bovik (2006), :doi:`10.1109/TIP.2005.859378`, in the pixel
    domain: a window of the result is a gain times the source's, plus noise.
    """
    if min(counted.shape) < VIF_MIN_SIDE:
        return
    planes = _unframed(grey)
    for scale, side in enumerate(VIF_WINDOWS):
        taps = _gaussian(side, side / 5)
        if scale:
            planes = [_filtered(p, taps)[::2, ::2].copy() for p in planes]
            counted = _centres(counted, taps)[::2, ::2]
        fused = _Windows.of(planes[-1], taps)
        whole = _centres(counted, taps) & ~np.isnan(fused.mean)
        for plane, totals in zip(planes, sums, strict=False):
            source = _Windows.of(plane, taps)
            shared = source.covariance(fused)[whole].clip(0)
            sent = source.variance[whole]
            signal = shared * shared / sent.clip(ROUNDING**2)
            noise = (fused.variance[whole] - signal).clip(0) + _VISUAL_NOISE
            totals += (
                len(sent),
                np.log1p(sent / _VISUAL_NOISE).sum(),
                np.log1p(signal / noise).sum(),
            )


def add_ms_ssim(
    grey: np.ndarray, counted: np.ndarray, sums: np.ndarray
) -> None:
    """Add for each source and scale the windows, and their similarity.

    Wang, Simoncelli and Bovik (2003), :doi:`10.1109/ACSSC.2003.1292216`.
    """
    planes, share = _unframed(grey), counted.astype(float)
    taps = _gaussian(11, 1.5)
    for scale in range(len(MS_SSIM_EXPONENTS)):
        if scale:
            share, *planes = (halved(p, (0, 1)) for p in (share, *planes))
        if min(share.shape) < len(taps):
            return
        fused = _Windows.of(planes[-1], taps)
        whole = ~np.isnan(fused.mean)
        weights = _centres(share, taps)[whole]
        for plane, totals in zip(planes, sums, strict=False):
            source = _Windows.of(plane, taps)
            similarity = source.structure(fused, SSIM_CONSTANTS[1])
            if scale == len(MS_SSIM_EXPONENTS) - 1:
                similarity *= source.luminance(fused, SSIM_CONSTANTS[0])
            totals[scale] += weights.sum(), (weights * similarity[whole]).sum()


def add_qy(grey: np.ndarray, counted: np.ndarray, sums: np.ndarray) -> None:
    """Add the windows in which a source varies, and their quality.

    Yang, Zhang, Wang and Liu (2008), :doi:`10.1016/j.inffus.2006.09.001`.
    """
    taps = _gaussian(7, 1.5)
    if len(grey) != 3 or min(counted.shape) < len(taps):
        return
    a, b, fused = (_Windows.of(plane, taps) for plane in _unframed(grey))
    spread = a.variance + b.variance
    whole = _centres(counted, taps) & ~np.isnan(fused.mean) & (spread > 0)
    alike, from_a, from_b = (
        first.luminance(second, _YANG_CONSTANTS[0])[whole]
        * first.structure(second, _YANG_CONSTANTS[1])[whole]
        for first, second in ((a, b), (a, fused), (b, fused))
    )
    share = a.variance[whole] / spread[whole]
    quality = np.where(
        alike >= _REDUNDANT,
        share * from_a + (1 - share) * from_b,
        np.maximum(from_a, from_b),
    )
    sums += len(quality), quality.sum()


def add_qcb(grey: np.ndarray, counted: np.ndarray, sums: np.ndarray) -> None:
    """Add the pixels at which a source has contrast, and the part kept.

    Chen and Blum (2009), :doi:`10.1016/j.imavis.2007.12.002`.
    """
    from scipy import ndimage

    side = 2 * _CONTRAST_RADIUS + 1
    if min(counted.shape) < side:
        return
    planes = _unframed(grey)
    missing = np.isnan(planes[-1])
    if missing.any():
        # An FFT needs every pixel, and the nearest one adds no step.
        nearest = ndimage.distance_transform_edt(
            missing, return_distances=False, return_indices=True
        )
        planes = [plane[*nearest] for plane in planes]
        counted = counted & ~ndimage.maximum_filter(missing, side)
    *sources, fused = (seen[counted] for seen in _seen_contrasts(planes))
    saliency, kept = np.zeros((2, len(fused)))
    for source in sources:
        larger = np.maximum(source, fused).clip(np.finfo(float).tiny)
        saliency += source**2
        kept += source**2 * (np.minimum(source, fused) / larger)
    salient = saliency > 0
    sums += salient.sum(), (kept[salient] / saliency[salient]).sum()


def _seen_contrasts(planes: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Give each plane's local contrast as the eye weighs and masks it."""
    from scipy import fft

    height, width = shape = planes[0].shape
    # In cycles per degree, for a plane that spans 15 degrees each way.
    frequency = np.hypot(
        fft.fftfreq(height, 15 / height)[:, None],
        fft.rfftfreq(width, 15 / width),
    )
    sensitivity = np.exp(-((frequency / 15.3870) ** 2))
    sensitivity -= 0.7622 * np.exp(-((frequency / 1.3456) ** 2))
    offsets = np.arange(-_CONTRAST_RADIUS, _CONTRAST_RADIUS + 1)
    for plane in planes:
        low, high = plane.min(), plane.max()
        if high - low < ROUNDING:
            yield np.zeros(shape)
            continue
        levels = np.floor((plane - low) * 255 / (high - low) + 0.5)
        seen = fft.irfft2(fft.rfft2(levels) * sensitivity, shape)
        seen = np.pad(seen, _CONTRAST_RADIUS)
        # The published figures come from Gaussians that are cut off without
        # being scaled back to a sum of 1.
        centre, surround = (
            _filtered(seen, np.exp(-0.5 * (offsets / sigma) ** 2) / sigma)
            for sigma in (2, 4)
        )
        ratio = np.divide(
            centre, surround, out=np.ones(shape), where=surround != 0
        )
        contrast = abs(ratio - 1)
        squared = contrast * contrast
        yield squared * contrast / (squared + 1e-4)


def _unframed(grey: np.ndarray) -> list[np.ndarray]:
    return list(grey[:, 1:-1, 1:-1].astype(float))


def _gaussian(side: int, sigma: float) -> np.ndarray:
    taps = np.exp(-0.5 * ((np.arange(side) - side // 2) / sigma) ** 2)
    return taps / taps.sum()


def _centres(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    radius = len(taps) // 2
    return plane[radius:-radius, radius:-radius]


@kernel
def _filtered(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Apply a separable filter wherever it fits whole."""
    height, width = plane.shape
    out = np.zeros((height - len(taps) + 1, width - len(taps) + 1))
    columns = np.empty(width)
    for y in range(len(out)):
        columns[:] = 0
        for tap in range(len(taps)):
            weight, row = taps[tap], plane[y + tap]
            for x in range(width):
                columns[x] += weight * row[x]
        for tap in range(len(taps)):
            weight, row = taps[tap], columns[tap:]
            for x in range(out.shape[1]):
                out[y, x] += weight * row[x]
    return out
