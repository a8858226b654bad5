"""Transforms that bend."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import FusionError
from ..image import checked_affine
from .matrices import World

#: Enough for a displacement field of 512x512x512 voxels.
MAX_NODES = 2**27
#: Half steps converge wherever a warp stretches less than fourfold.
_STEPS_BACK, _NEAR_ENOUGH = 60, 1e-4


@dataclass(frozen=True, eq=False)
class Warp:
    """A smooth map from the reference's world to an image's.

    It shifts each point by a cubic B-spline, and then applies a matrix. Call
    it with points (..., xyz) to map them; `@` composes it with a matrix.

    Attributes
    ----------
    matrix : (4, 4) array
        The linear part.
    lattice : (4, 4) array
        From the indices of the spline's nodes to the reference's world.
    shifts : (i, j, k, 3) array
        At the nodes, in steps of the lattice. Beyond it the outer ones hold.
    world : World
        Its units, and the spaces that it leads from and to.
    """

    matrix: np.ndarray
    lattice: np.ndarray = field(repr=False)
    shifts: np.ndarray = field(repr=False)
    world: World = field(default_factory=World)

    # So that NumPy leaves `matrix @ warp` to this class.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        # They are stored at half precision, which then changes nothing.
        shifts = self.shifts.astype(np.float16).astype(np.float32, order='C')
        if not (shifts.size and np.isfinite(shifts).all()):
            raise FusionError('A warp must have finite shifts.')
        vars(self).update(
            matrix=checked_affine(self.matrix, "A warp's matrix"),
            lattice=checked_affine(self.lattice, "A warp's lattice"),
            shifts=shifts,
        )

    def __call__(self, points: Any) -> np.ndarray:
        """Return where points of the reference's world lie in the image's."""
        from .splines import spline_values

        points = np.asarray(points, float)
        indices = mapped(np.linalg.inv(self.lattice), points.reshape(-1, 3))
        indices += spline_values(self.shifts, indices)
        return mapped(self.matrix @ self.lattice, indices).reshape(
            points.shape
        )

    def __matmul__(self, first: Any) -> Warp:
        first = checked_affine(first, 'A transform')
        lattice = np.linalg.solve(first, self.lattice)
        return replace(self, matrix=self.matrix @ first, lattice=lattice)

    def __rmatmul__(self, then: Any) -> Warp:
        return replace(self, matrix=np.asarray(then) @ self.matrix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Warp) and self._stored == other._stored

    def __hash__(self) -> int:
        return hash(self._stored['shifts'])

    @cached_property
    def reach(self) -> np.ndarray:
        """The most that it departs from its matrix along x, y and z."""
        steps = (self.matrix @ self.lattice)[:3, :3]
        return abs(self.shifts @ steps.T).max(axis=(0, 1, 2))

    def volume_ratios(self, points: Any) -> np.ndarray:
        """Return the image's volume over the reference's, at each point."""
        steps = 0.01 * self.lattice[:3, :3].T
        points = np.asarray(points, float)[..., None, :]
        spans = (self(points + steps) - self(points - steps)) / 2
        return np.linalg.det(spans) / np.linalg.det(steps)

    def to_dict(self) -> dict[str, Any]:
        """Return what JSON can hold, and `from_dict` restores exactly."""
        return dict(self._stored)

    @cached_property
    def _stored(self) -> dict[str, Any]:
        packed = zlib.compress(self.shifts.astype('<f2').tobytes())
        return {
            'matrix': self.matrix.tolist(),
            **self.world._asdict(),
            'lattice': self.lattice.tolist(),
            'shape': self.shifts.shape[:3],
            'shifts': base64.b64encode(packed).decode(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Warp:
        """Return the warp that `to_dict` stored."""
        try:
            (i, j, k), packed = stored['shape'], stored['shifts']
            raw = zlib.decompressobj().decompress(
                base64.b64decode(packed), 6 * MAX_NODES
            )
            shifts = np.frombuffer(raw, '<f2').reshape(i, j, k, 3)
            world = World(*(stored[key] for key in World._fields)).checked()
            return cls(stored['matrix'], stored['lattice'], shifts, world)
        except (KeyError, TypeError, ValueError, zlib.error):
            raise FusionError(
                'A stored warp is damaged; register the images again.'
            ) from None


def linear_part(transform: Any) -> np.ndarray:
    """Return the matrix of a warp, of a matrix, or of None."""
    if transform is None:
        return np.eye(4)
    if isinstance(transform, Warp):
        return transform.matrix
    return checked_affine(transform, 'A transform')


def mapped(transform: Any, points: np.ndarray) -> np.ndarray:
    """Apply a 4x4 matrix or a warp to points (..., 3)."""
    if isinstance(transform, Warp):
        return transform(points)
    matrix = np.asarray(transform)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def mapped_back(transform: Any, points: np.ndarray) -> np.ndarray:
    """Return the points (n, 3) that a matrix or a warp maps to these."""
    if not isinstance(transform, Warp):
        return mapped(np.linalg.inv(transform), points)
    from .splines import spline_values

    ends = mapped_back(transform.matrix @ transform.lattice, points)
    found = ends - spline_values(transform.shifts, ends)
    left = np.arange(len(ends))
    for _ in range(_STEPS_BACK):
        now = found[left]
        misses = now + spline_values(transform.shifts, now) - ends[left]
        found[left] -= misses / 2
        left = left[abs(misses).max(axis=1) > _NEAR_ENOUGH]
    return mapped(transform.lattice, found)
