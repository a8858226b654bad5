"""Fusing one scale of the views in the spectra of small cubes.

The cubes overlap by half under a sine window, so each frequency of theirs is
a band of one direction and width. The spectra are Hartley transforms, which
are real. Buffers are (frequency, cube), so that loops run along the cubes.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from ...compiled.kernels import compiled

SIDE = 8
HOP = SIDE // 2
#: Cubes at a time, whose buffers then stay in the processor's cache.
_BATCH = 64

# Tuned on simulated views of a brain, rods, spots and a photograph.
#: Power below this share of the noise says nothing of a view's sharpness.
_FLOOR = np.float32(0.8)
#: A frequency with less than this many times the noise's power is removed.
_THRESHOLD = np.float32(1.3)
#: Each neighbouring frequency's part in that power, along each axis.
_NEIGHBOUR = 0.2
#: Keeps 0 / 0 away, for values that are scaled to about 1.
_TINY = np.float32(1e-18)


class Basis(NamedTuple):
    """The matrices and tables for cubes, or for squares."""

    #: Windowed, for one axis.
    forward: np.ndarray
    inverse: np.ndarray
    smoothing: np.ndarray
    #: For each frequency, itself with z, y, x and then all three negated.
    mirrors: np.ndarray


@cache
def basis_of(ndim: int) -> Basis:
    steps = np.arange(SIDE)
    angles = 2 * np.pi * np.outer(steps, steps) / SIDE
    window = np.sin(np.pi * (steps + 0.5) / SIDE)
    forward = (np.cos(angles) + np.sin(angles)) * window / np.sqrt(SIDE)
    apart = np.subtract.outer(steps, steps) % SIDE
    smoothing = _NEIGHBOUR * np.isin(apart, (1, SIDE - 1))
    np.fill_diagonal(smoothing, 1 - 2 * _NEIGHBOUR)
    bins = np.arange(SIDE**ndim).reshape(-1, SIDE, SIDE)
    mirrors = [
        np.roll(np.flip(bins, axes), 1, axes).ravel()
        for axes in (0, 1, 2, (0, 1, 2))
    ]
    matrices = np.array([forward, forward.T, smoothing], np.float32)
    return Basis(matrices[0], matrices[1], matrices[2], np.stack(mirrors, 1))


@compiled
def add_fused_cubes(
    views: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    presence: np.ndarray,
    variance: np.ndarray,
    noise_spectrum: np.ndarray,
    denoise: bool,
    basis: Basis,
    fused: np.ndarray,
) -> None:
    """Fuse the cubes of flattened (view, voxel) volumes, and add them up.

    A cube's voxels lie at `offsets` from its corner. `presence` and the
    noise's `variance` are (view, cube).
    """
    shape = len(offsets), _BATCH
    spectra = np.zeros((len(views), *shape), np.float32)
    cubes, spare = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    power, noise = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    present = np.ones((len(views), _BATCH), np.float32)
    noisy = np.zeros((len(views), _BATCH), np.float32)
    for first in range(0, len(corners), _BATCH):
        batch = corners[first : first + _BATCH]
        for v, view in enumerate(views):
            for c in range(len(batch)):
                present[v, c] = presence[v, first + c]
                noisy[v, c] = variance[v, first + c]
            # In a mosaic most views are elsewhere, and get no weight.
            if not present[v].any():
                continue
            for i, offset in enumerate(offsets):
                for c, corner in enumerate(batch):
                    cubes[i, c] = view[corner + offset]
            _along_each_axis(basis.forward, cubes, spare)
            _to_plane_waves(cubes, basis.mirrors, spectra[v])
        _combine(
            spectra, present, noisy, noise_spectrum, basis, spare, power, noise
        )
        if denoise:
            _along_each_axis(basis.smoothing, power, cubes)
            _shrink(spare, power, noise)
        _to_plane_waves(spare, basis.mirrors, cubes)
        _along_each_axis(basis.inverse, cubes, spare)
        for i, offset in enumerate(offsets):
            for c, corner in enumerate(batch):
                fused[corner + offset] += cubes[i, c]


@compiled
def _combine(
    spectra: np.ndarray,
    presence: np.ndarray,
    variance: np.ndarray,
    noise_spectrum: np.ndarray,
    basis: Basis,
    fused: np.ndarray,
    power: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Estimate each frequency at its strength in the view that keeps it best.

    A view passes `a` of it, relative to the best view. The least-squares
    weights are then a / sum(a**2), so views that agree average their noise,
    and a blurred one does not dilute a sharp one.
    """
    count, zero, half = len(spectra), np.float32(0), np.float32(0.5)
    typical = np.zeros(_BATCH, np.float32)
    trust = np.empty((count, _BATCH), np.float32)
    for c in range(_BATCH):
        total = _TINY
        for v in range(count):
            typical[c] += presence[v, c] * variance[v, c]
            total += presence[v, c]
        typical[c] = typical[c] / total + _TINY
        for v in range(count):
            ratio = variance[v, c] / typical[c]
            trust[v, c] = presence[v, c] / (np.float32(1) + ratio)
    sums = np.empty((5, _BATCH), np.float32)
    for i, colour in enumerate(noise_spectrum):
        j = basis.mirrors[i, 3]
        if j < i:
            continue
        sums.fill(0)
        for v in range(count):
            for c in range(_BATCH):
                ahead, back = spectra[v, i, c], spectra[v, j, c]
                own_noise = colour * variance[v, c]
                signal = half * (ahead * ahead + back * back) - own_noise
                signal = max(signal, zero) + _FLOOR * colour * typical[c]
                amplitude = np.sqrt(signal) if trust[v, c] > 0 else zero
                weight = trust[v, c] * amplitude
                sums[0, c] += weight * ahead
                sums[1, c] += weight * back
                sums[2, c] += weight * amplitude
                sums[3, c] = max(sums[3, c], amplitude)
                sums[4, c] += weight * weight * own_noise
        for c in range(_BATCH):
            scale = sums[3, c] / sums[2, c]
            sums[0, c] *= scale
            sums[1, c] *= scale
            sums[2, c] = half * (sums[0, c] ** 2 + sums[1, c] ** 2)
            sums[4, c] *= scale * scale
        for k, row in ((i, 0), (j, 1)):
            for c in range(_BATCH):
                fused[k, c] = sums[row, c]
                power[k, c] = sums[2, c]
                noise[k, c] = sums[4, c]


@compiled
def _shrink(fused: np.ndarray, power: np.ndarray, noise: np.ndarray) -> None:
    """Apply an empirical Wiener gain."""
    for i in range(len(fused)):
        for c in range(_BATCH):
            lost = _THRESHOLD * noise[i, c] / (power[i, c] + _TINY)
            fused[i, c] *= max(np.float32(1) - lost, np.float32(0))


@compiled
def _along_each_axis(
    matrix: np.ndarray, cubes: np.ndarray, spare: np.ndarray
) -> None:
    """Multiply the cubes by `matrix` along each of their axes, in place."""
    source, target, stride = cubes, spare, 1
    while stride < len(cubes):
        for i in range(len(cubes)):
            row = i // stride % SIDE
            first = i - row * stride
            for c in range(_BATCH):
                total = np.float32(0)
                for k in range(SIDE):
                    at = np.uintp(first + k * stride)
                    total += matrix[row, k] * source[at, c]
                target[i, c] = total
        source, target, stride = target, source, stride * SIDE
    for i in range(len(cubes)):
        for c in range(_BATCH):
            cubes[i, c] = source[i, c]


@compiled
def _to_plane_waves(
    source: np.ndarray, mirrors: np.ndarray, target: np.ndarray
) -> None:
    """Turn a transform along each axis into a true Hartley one, or back.

    Only the true one tells the two diagonals apart (Hao and Bracewell 1987).
    """
    for i in range(len(source)):
        z, y, x, opposite = mirrors[i]
        for c in range(_BATCH):
            total = source[z, c] + source[y, c] + source[x, c]
            target[i, c] = np.float32(0.5) * (total - source[opposite, c])
