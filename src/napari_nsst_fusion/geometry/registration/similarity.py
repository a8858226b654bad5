"""How well two images agree under a transform, judged at random points."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...image import SpatialImage
from ...spatial.warps import mapped
from ..orientation import as_volume
from .information import information, interpolate
from .pyramid import shrunk, voxel_size

#: Two images of noise stay below this similarity.
NOISE = 0.025
#: A PET's best fit to its CT scores up to 8 % more than where the scanner put
#: it, which is right.
WORTH_MOVING = 1.13
#: A smaller share of the points inside the other image agrees by chance.
_LEAST_OVERLAP = 0.1
#: A fit is as good as another if it keeps this much of its similarity.
_ALIKE = 0.97


def coarse_to_fine(
    own: SpatialImage,
    other: SpatialImage,
    *,
    count: int = 30_000,
    crowding: float = 0.5,
) -> list[Similarity]:
    """Compare two `shrunk` images on three scales, at points of the first."""
    step = max(map(voxel_size, (own, other)))
    halves = [shrunk(image, 2 * step) for image in (own, other)]
    fine, middle = (list(map(equalised, p)) for p in ((own, other), halves))
    points = detail_points(middle[0], count, crowding)
    coarsest = np.sqrt(points.var(axis=0).sum()) / 8
    if coarsest < 3 * step:
        halves, middle = [own, other], fine
    coarse = [equalised(shrunk(image, coarsest)) for image in halves]
    return [Similarity.of(a, b, points) for a, b in (coarse, middle, fine)]


def equalised(image: SpatialImage) -> SpatialImage:
    """Return a volume of levels from 0 to below 1, half linear and half rank.

    Ranks tell soft tissues apart beside bone or a hot spot, but alone they
    would spend most levels on the noise of the air.
    """
    volume = as_volume(image)
    values = np.ascontiguousarray(volume.data)
    known = values[np.isfinite(values)]
    if not known.size:
        return replace(volume, data=values)
    some = np.random.default_rng(0).choice(known, 8000)
    edges = np.unique(np.quantile(some, np.linspace(0.001, 0.999, 24)))
    if len(edges) == 1:
        edges = np.unique([known.min(), known.max()])
    levels = np.linspace(0, 1, len(edges))
    levels += (edges - edges[0]) / (np.ptp(edges) or 1)
    levels = np.interp(values, edges, 0.4999 * levels).astype(np.float32)
    levels[np.isnan(values)] = np.nan
    return replace(volume, data=levels)


def detail_points(
    volume: SpatialImage, count: int, crowding: float = 0.5
) -> np.ndarray:
    """Return seeded world points, as dense as a power of the gradient."""
    long = np.array(volume.shape) > 1
    change = np.zeros_like(volume.data)
    for axis in np.flatnonzero(long):
        change += (
            np.gradient(volume.data, volume.spacing[axis], axis=axis) ** 2
        )
    weights = np.nan_to_num(change ** (crowding / 2)) + 1e-9 * np.isfinite(
        volume.data
    )
    summed = weights.cumsum(dtype=float)
    random = np.random.default_rng(0)
    drawn = summed.searchsorted(np.linspace(0, summed[-1], count + 2)[1:-1])
    indices = np.transpose(np.unravel_index(drawn, volume.shape))
    indices = random.permutation(indices) + long * random.uniform(
        -0.5, 0.5, (count, 3)
    )
    return mapped(volume.affine, indices)


@dataclass(frozen=True, eq=False)
class Similarity:
    """Points of one image, to compare with another through transforms.

    Transforms go from the points' world to the other image's, and most
    methods take a stack of them.
    """

    points: np.ndarray
    levels: np.ndarray
    #: The gradient of the points' own image at each.
    gradients: np.ndarray
    other: SpatialImage
    #: Unit rows along which the points may move: three, or two in a plane.
    directions: np.ndarray
    #: The size of the detail that both images have.
    step: float

    @classmethod
    def of(
        cls, own: SpatialImage, other: SpatialImage, points: np.ndarray
    ) -> Similarity:
        """Compare two `equalised` volumes at points of the first."""
        to_indices, found = (
            np.linalg.inv(own.affine),
            np.empty((len(points), 4)),
        )
        interpolate(own.data, to_indices, points, found)
        known = np.isfinite(found[:, 0])
        axes = own.affine[:3, :3].T / own.spacing[:, None]
        return cls(
            points[known],
            found[known, 0],
            found[known, 1:] @ to_indices[:3, :3],
            other,
            axes[np.array(own.shape) > 1],
            max(voxel_size(own), voxel_size(other)),
        )

    def at(self, chosen: slice | np.ndarray) -> Similarity:
        """Return the comparison at some of the points."""
        return replace(
            self,
            points=self.points[chosen],
            levels=self.levels[chosen],
            gradients=self.gradients[chosen],
        )

    def first(self, count: int) -> Similarity:
        return self.at(slice(count))

    def inside(self, matrix: np.ndarray) -> Similarity:
        """Return the comparison at the points that reach the other image."""
        found = np.empty((len(self.points), 4))
        interpolate(
            self.other.data, self._to_indices @ matrix, self.points, found
        )
        return self.at(np.isfinite(found[:, 0]))

    def measure(
        self, transforms: np.ndarray, *, with_slopes: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what `information` does, with slopes along the indices."""
        bins = int(np.clip(np.sqrt(len(self.points) / 8), 6, 32))
        matrices = self._to_indices @ transforms.reshape(-1, 4, 4)
        totals, slopes, forces = information(
            self.other.data,
            matrices,
            self.points,
            self.levels,
            bins,
            with_slopes,
        )
        return totals.reshape(*transforms.shape[:-2], 3), slopes, forces

    def __call__(self, transforms: np.ndarray) -> np.ndarray:
        """Return the normalised mutual information, from 0 to 1."""
        shared, entropy, overlap = self.measure(transforms)[0].T
        return np.where(overlap > _LEAST_OVERLAP, shared / (entropy + 1e-6), 0)

    def merit(self, transforms: np.ndarray) -> np.ndarray:
        """Return a score that compares fits whose overlaps differ."""
        shared, _, overlap = self.measure(transforms)[0].T
        return shared * overlap

    @cached_property
    def centre(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        """The points' root mean square distance from their centre."""
        return float(np.sqrt(self.points.var(axis=0).sum()))

    def length(self, change: np.ndarray) -> np.ndarray:
        """Return how far a change of transform moves the points, as an RMS."""
        change = change[..., :3, :]
        return np.sqrt(abs((change @ self._moments * change).sum((-1, -2))))

    def climb(
        self, transforms: np.ndarray, steps: int, *, affine: bool = False
    ) -> np.ndarray:
        """Move each transform uphill, rigidly unless it may be `affine`."""
        motions = self._motions(affine)
        # Scaled by how much each motion changes the image, a slide along a
        # limb is found as quickly as a shift across it.
        points = np.column_stack([self.points, np.ones(len(self.points))])
        changes = ((points @ motions[:, :3].mT) * self.gradients).sum(axis=-1)
        stiffness = changes @ changes.T
        stiffness += np.eye(len(motions)) * (1e-3 * stiffness.trace() + 1e-30)
        ease = np.linalg.inv(stiffness)
        length = np.full(transforms.shape[:-2], self.step / 2)
        last = np.zeros(len(motions))
        for _ in range(steps):
            slope = self._slopes(transforms, motions)
            length *= np.where((slope * last).sum(axis=-1) < 0, 0.5, 1.2)
            length = length.clip(max=self.step)
            last = slope @ ease
            transforms = transforms @ self._moves(last, motions, length)
            if length.max() < self.step / 200:
                break
        return transforms

    def play(self, transform: np.ndarray) -> float:
        """Return how far a fit can move, its easiest way, and be as good."""
        from scipy.linalg import eigh

        motions = self._motions(affine=False)
        ways = np.eye(len(motions))
        ahead, behind = (
            self._slopes(
                transform @ self._moves(sign * ways, motions, self.step),
                motions,
            )
            for sign in (1, -1)
        )
        travel = np.einsum('aij,jk,bik->ab', motions, self._moments, motions)
        curvature = (behind - ahead) * self.length(motions)[:, None]
        easiest = eigh(curvature + curvature.T, travel)[1][:, 0]
        lengths = np.outer([-1, 1], np.geomspace(0.001, 0.5, 25)) * self.radius
        moves = self._moves(
            np.tile(easiest, (50, 1)), motions, lengths.ravel()
        )
        alike = self(transform @ moves) >= _ALIKE * self(transform)
        return float(abs(lengths.ravel()[alike]).max(initial=0))

    def _slopes(
        self, transforms: np.ndarray, motions: np.ndarray
    ) -> np.ndarray:
        slopes = self.measure(transforms, with_slopes=True)[1]
        slopes = (self._to_indices @ transforms).mT @ slopes
        slopes = slopes.reshape(*transforms.shape[:-2], 16)
        return slopes @ motions.reshape(-1, 16).T

    def _moves(
        self, ways: np.ndarray, motions: np.ndarray, length: float | np.ndarray
    ) -> np.ndarray:
        """Return matrices that go so far, each by its mix of the motions."""
        half = np.tensordot(ways, motions, 1)
        half *= (length / 2 / (self.length(half) + 1e-30))[..., None, None]
        # Cayley's form of the exponential keeps a rigid motion rigid.
        return np.linalg.solve(np.eye(4) - half, np.eye(4) + half)

    @cached_property
    def _to_indices(self) -> np.ndarray:
        return np.linalg.inv(self.other.affine)

    @cached_property
    def _moments(self) -> np.ndarray:
        points = np.column_stack([self.points, np.ones(len(self.points))])
        return points.T @ points / len(points)

    def _motions(self, affine: bool) -> np.ndarray:
        """Return the rates of shifts, and of turns or strains, as matrices."""
        pairs = itertools.combinations(self.directions, 2)
        linear = [np.outer(u, v) - np.outer(v, u) for u, v in pairs]
        if affine:
            linear = [
                np.outer(u, v)
                for u in self.directions
                for v in self.directions
            ]
        count = len(self.directions)
        motions = np.zeros((count + len(linear), 4, 4))
        motions[:count, :3, 3] = self.directions
        motions[count:, :3, :3] = np.reshape(linear, (-1, 3, 3)) / self.radius
        motions[count:, :3, 3] = -motions[count:, :3, :3] @ self.centre
        return motions
