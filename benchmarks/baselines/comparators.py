"""Compact versions of the five methods that Jabason et al. compare with.

None is its authors' code. ../papers.md says how each is simplified.
"""

import math
from functools import cache

import numba
import numpy as np
from scipy import fft, ndimage
from skimage.filters import threshold_otsu

import napari_nsst_fusion as nf
from napari_nsst_fusion.transform import Coefficients

from .controls import guided_smoothing, pixel_mean
from .pyramids import collapse, gaussian, laplacian, strongest

_TINY = 1e-12
_PAD = 16


def curvelet(sources):
    """After Ali et al. (2010): the largest curvelet coefficient."""
    height, width = sources[0].shape
    padding = [(_PAD, _PAD + -length % 16) for length in (height, width)]
    padded = [np.pad(source, padding, 'symmetric') for source in sources]
    transform = _curvelets(padded[0].shape)
    each = [transform.forward(plane.astype(float)) for plane in padded]
    fused = transform.struct(strongest([transform.vect(c) for c in each]))
    fused[0][0][0] = pixel_mean([c[0][0][0] for c in each])
    return transform.backward(fused)[_PAD:, _PAD:][:height, :width]


@cache
def _curvelets(shape):
    from curvelets.numpy import UDCT

    return UDCT(shape=shape, num_scales=3, wedges_per_direction=3)


def contourlet(sources):
    """After Bhatnagar et al. (2013): phase congruency, directive contrast."""
    padded = np.pad(sources, [(0, 0), (_PAD, _PAD), (_PAD, _PAD)], 'symmetric')
    spectra = fft.fft2(padded)
    low, *bands = _contourlet_filters(padded.shape[1:])
    lows = fft.ifft2(spectra * low).real
    fused = low * fft.fft2(strongest(lows, _phase_congruency(lows)))
    for band in bands:
        details = fft.ifft2(spectra * band).real
        change = sum(
            abs(ndimage.correlate1d(details, [-1, 2, -1], axis))
            for axis in (1, 2)
        )
        contrast = _box(change, 3) / np.maximum(lows, 1 / 255)
        fused += band * fft.fft2(strongest(details, contrast))
    return fft.ifft2(fused).real[_PAD:-_PAD, _PAD:-_PAD]


def _frequencies(shape):
    return np.meshgrid(
        *(2 * np.pi * fft.fftfreq(n) for n in shape), indexing='ij'
    )


def _half_band(cosine):
    """The maxflat half-band power response, sharpened by nesting it."""
    for _ in range(3):
        cosine = cosine * (3 - cosine**2) / 2
    return np.clip((1 + cosine) / 2, 0, 1)


@cache
def _contourlet_filters(shape):
    """A nonsubsampled pyramid, split by a tree of fan filters into 4 and 8."""

    def split(band, u, v):
        fan = _half_band(np.sin(u / 2) * np.sin(v / 2))
        return band * fan, band * (1 - fan)

    low, bands = 1, []
    for scale in range(2):
        y, x = (2**scale * axis for axis in _frequencies(shape))
        passed = _half_band(np.cos(y)) * _half_band(np.cos(x))
        cones = split(low * (1 - passed), x + y, x - y)
        low = low * passed
        for cone, (u, v) in zip(cones, ((x, y), (y, x)), strict=True):
            for wedge, sign in zip(
                split(cone, 2 * u, 2 * v), (1, -1), strict=True
            ):
                bands += (
                    [wedge] if scale else split(wedge, u, 2 * sign * v - u)
                )
    return np.sqrt([low, *bands])


def _phase_congruency(planes):
    """Local energy over total amplitude, from monogenic log-Gabor filters."""
    y, x = _frequencies(planes.shape[1:])
    radius = np.maximum(np.hypot(y, x), _TINY)
    spectra = fft.fft2(planes)
    even = odd = amplitude = 0
    for wavelength in (6, 12, 24, 48):
        detuning = np.log(radius * wavelength / (2 * np.pi)) / np.log(0.55)
        band = spectra * np.exp(-(detuning**2) / 2)
        parts = fft.ifft2(band).real, fft.ifft2(band * (1j * x - y) / radius)
        even, odd = even + parts[0], odd + parts[1]
        amplitude = amplitude + np.hypot(parts[0], abs(parts[1]))
    return np.hypot(even, abs(odd)) / (amplitude + 1 / 255)


def guided_statistics(sources):
    """After Bavirisetti et al. (2017): weights from what guiding removes."""
    sources = np.array(sources, float)
    guides = (sources.sum(axis=0) - sources) / (len(sources) - 1)
    details = sources - [
        guided_smoothing(source, guide, 25, 2.1 / 255**2)
        for source, guide in zip(sources, guides, strict=True)
    ]
    # The eigenvalues of a window's covariance sum to its rows' variances.
    weights = 2 * _box(details**2, 5) - sum(
        _box(ndimage.uniform_filter1d(details, 5, axis) ** 2, 5, (3 - axis,))
        for axis in (1, 2)
    )
    return np.average(sources, axis=0, weights=np.maximum(weights, _TINY))


def local_laplacian(sources, levels=3):
    """After Du et al. (2017): local energy, in local Laplacian pyramids."""
    pyramids = [_local_pyramid(source, levels) for source in sources]
    fused = []
    for level in map(np.array, zip(*pyramids, strict=True)):
        fused.append(strongest(level, _box(level**2, 3)))
    return collapse(fused)


def _local_pyramid(plane, levels, steps=11, sigma=0.1, boost=0.5):
    """Interpolate between pyramids of the plane remapped about fixed greys."""
    smooth = gaussian(plane, levels)
    pyramid = laplacian(plane, levels)
    for grey in np.linspace(0, 1, steps):
        offset = plane - grey
        extra = boost * offset * np.exp(-0.5 * (offset / sigma) ** 2)
        for level, detail in enumerate(laplacian(extra, levels)[:-1]):
            nearness = 1 - abs(smooth[level] - grey) * (steps - 1)
            pyramid[level] += detail * np.maximum(nearness, 0)
    return pyramid


def nsst_pcnn(sources):
    """After Yin et al. (2019): the coefficient whose neuron fires most."""
    each = [nf.nsst(source, directions=(6, 10)) for source in sources]
    lows = np.array([coefficients.lowpass for coefficients in each])
    activity = _weighted(lows**2) * _weighted(_eight_way_laplacian(lows))
    scales = []
    for scale in zip(
        *(coefficients.bands for coefficients in each), strict=True
    ):
        bands = np.stack(scale, axis=1)
        firings = [list(map(_firings, abs(band.real))) for band in bands]
        scales.append(np.array(list(map(strongest, bands, firings))))
    return nf.insst(Coefficients(strongest(lows, activity), scales))


def _box(planes, size, axes=(1, 2)):
    return ndimage.uniform_filter(planes, size, axes=axes)


def _weighted(planes):
    return ndimage.correlate(planes, [np.outer([1, 2, 1], [1, 2, 1])])


def _eight_way_laplacian(planes):
    across, diagonal = np.outer([0, 1, 0], [-1, 2, -1]), np.diag([-1, 2, -1])
    diagonal = diagonal / math.sqrt(2)
    kernels = (across, across.T, diagonal, diagonal[::-1])
    return sum(abs(ndimage.correlate(planes, [kernel])) for kernel in kernels)


def _firings(stimulus):
    """Run the network with the parameters that the stimulus itself gives."""
    if not np.ptp(stimulus):
        return np.zeros_like(stimulus)
    otsu, decay = threshold_otsu(stimulus), stimulus.std()
    linking = (stimulus.max() / otsu - 1) / 6
    pulse = decay + 1 + 6 * linking
    recovery = otsu * (1 + decay + decay**2 + 6 * linking * decay) / pulse
    return _pulses(stimulus, *np.float32([decay, linking, pulse, recovery]))


@numba.njit(cache=True, nogil=True)
def _pulses(stimulus, decay, linking, pulse, recovery):
    height, width = stimulus.shape
    activity, threshold, count = np.zeros((3, height, width), np.float32)
    fired, firing = np.zeros((2, height + 2, width + 2), np.float32)
    for _ in range(110):
        for y in range(height):
            up, row, down = fired[y], fired[y + 1], fired[y + 2]
            for x in range(width):
                corners = up[x] + up[x + 2] + down[x] + down[x + 2]
                sides = up[x + 1] + down[x + 1] + row[x] + row[x + 2]
                link = linking * (sides + corners / np.float32(2))
                activity[y, x] *= decay
                activity[y, x] += stimulus[y, x] * (np.float32(1) + link)
            for x in range(width):
                fires = np.float32(activity[y, x] > threshold[y, x])
                threshold[y, x] = recovery * threshold[y, x] + pulse * fires
                firing[y + 1, x + 1] = fires
                count[y, x] += fires
        fired, firing = firing, fired
    return count
