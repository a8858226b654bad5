"""Deformable registration: a rigid fit, and then a smooth warp."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft, optimize

from ...image import SpatialImage
from ...lazy.execution import report
from ...spatial.splines import spline_values, spread_to_nodes
from ...spatial.warps import Warp, mapped
from .linear import RIGID
from .pyramid import STAGE
from .similarity import WORTH_MOVING, Similarity, coarse_to_fine

MAX_VOXELS, LEVELS, CHAINED = RIGID.MAX_VOXELS, RIGID.LEVELS, RIGID.CHAINED

_NODES_PER_RADIUS = 8
#: What bending and a change of volume cost, against mutual information.
_STIFFNESS, _FIRMNESS = 0.05, 0.5
#: No part is squeezed to less than this share of its volume.
_LEAST_RATIO = 0.25
#: On a blurred copy, which reaches far but misleads, and on the fine one.
_STEPS = 10, 25


def solve(
    fixed: Sequence[SpatialImage], moving: Sequence[SpatialImage]
) -> np.ndarray | Warp:
    """Register two pyramids, given in the reference's axes and steps."""
    matrix = RIGID.solve(fixed, moving)
    # Points that crowd on edges would let a warp pull those out of place.
    levels = coarse_to_fine(fixed[-1], moving[-1], count=50_000, crowding=0.02)
    middle, fine = (level.inside(matrix) for level in levels[1:])
    unseen, fine = (
        fine.at(np.s_[::4]),
        fine.at(np.arange(len(fine.points)) % 4 > 0),
    )
    spacing = max(fine.radius / _NODES_PER_RADIUS, 4 * fine.step)
    extent = np.ptp(fine.points, axis=0)
    is_free = extent > fine.step / 100
    shape = 1 + is_free * (extent // spacing + 3).astype(int)
    lattice = np.diag([spacing, spacing, spacing, 1])
    lattice[:3, 3] = fine.points.min(axis=0) - spacing * is_free
    # The unknowns are cosine waves, in units that make all equally costly.
    # The search then takes the long ones first.
    squares = sum(np.ix_(*((np.pi * np.arange(n) / n) ** 2 for n in shape)))
    scales = np.multiply.outer(
        shape.prod() ** 0.5 / (1 + 2 * squares), is_free
    )

    def shifts_of(waves: np.ndarray) -> np.ndarray:
        waves = scales * waves.reshape(scales.shape)
        return fft.idctn(waves, axes=(0, 1, 2), norm='ortho')

    def cost(waves: np.ndarray, level: Similarity) -> tuple[float, np.ndarray]:
        report(f'{STAGE} a warp', next(done) / (sum(_STEPS) + 10))
        shifts = shifts_of(waves)
        strain, slopes = _volume_cost(shifts)
        shared = _information(level, matrix @ lattice, shifts, slopes)
        slopes = scales * fft.dctn(slopes, axes=(0, 1, 2), norm='ortho')
        total = strain - shared + _STIFFNESS * waves @ waves
        return total, slopes.ravel() + 2 * _STIFFNESS * waves

    waves, done = np.zeros(scales.size), itertools.count()
    for level, steps in zip((middle.first(12_000), fine), _STEPS, strict=True):
        level = replace(
            level, points=mapped(np.linalg.inv(lattice), level.points)
        )
        limits = {'maxfun': steps, 'maxls': 4}
        waves = optimize.minimize(
            cost, waves, level, 'L-BFGS-B', True, options=limits
        ).x
    warp = _unfolded(Warp(matrix, lattice, shifts_of(waves)))
    bent = replace(unseen, points=warp(unseen.points)).merit(np.eye(4))
    return warp if bent > WORTH_MOVING * unseen.merit(matrix) else matrix


def _information(
    level: Similarity,
    matrix: np.ndarray,
    shifts: np.ndarray,
    slopes: np.ndarray,
) -> float:
    """Measure at points of the lattice, and take the slopes off `slopes`."""
    bent = level.points + spline_values(shifts.astype('f4'), level.points)
    totals, _, forces = replace(level, points=bent).measure(
        matrix, with_slopes=True
    )
    to_indices = np.linalg.solve(level.other.affine, matrix)[:3, :3]
    spread_to_nodes(-forces @ to_indices, level.points, slopes)
    return float(totals[0])


def _volume_cost(shifts: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean squared log of the volume ratios, and its slopes."""
    differences: list[Any] = [
        np.gradient(np.eye(n), axis=0) if n > 1 else np.zeros((1, 1))
        for n in shifts.shape[:3]
    ]
    edges = [
        _along(differences[a], shifts, a) + np.eye(3)[a] for a in range(3)
    ]
    faces = [np.cross(edges[a - 2], edges[a - 1]) for a in range(3)]
    ratios = (edges[0] * faces[0]).sum(axis=-1, keepdims=True)
    held = ratios.clip(_LEAST_RATIO)
    logs = np.log(held) + ratios / held - 1
    pressure = 2 * _FIRMNESS * logs / held / logs.size
    slopes = np.zeros(shifts.shape)
    for axis, face in enumerate(faces):
        slopes += _along(differences[axis].T, pressure * face, axis)
    return _FIRMNESS * float((logs**2).mean()), slopes


def _along(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


def _unfolded(warp: Warp) -> Warp:
    """Weaken a warp that nearly folds, as seen at every half node."""
    halves = np.indices(2 * np.array(warp.shifts.shape[:3]) + 3) / 2 - 1
    points = mapped(warp.lattice, halves.reshape(3, -1).T)
    while warp.volume_ratios(points).min() < _LEAST_RATIO:
        warp = replace(warp, shifts=0.9 * warp.shifts)
    return warp
