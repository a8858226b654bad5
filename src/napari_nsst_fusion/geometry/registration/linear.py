"""Rigid and affine registration, from a search over all turns and shifts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...errors import FusionError
from ...image import SpatialImage
from ...lazy.execution import report
from .pyramid import STAGE, centre
from .similarity import (
    NOISE,
    WORTH_MOVING,
    Similarity,
    coarse_to_fine,
    detail_points,
)

#: Starts in each round of the search, which ends once one fit stands out.
_ROUNDS = 4000, 30_000, 150_000
#: How many times its best rival a fit must score to end the search early, and
#: to be taken after the last round. Wrong winners reached 1.39 and 1.14.
_PLAIN, _CLEAR = 1.5, 1.3
#: A fit near the headers is unlikely to be chance, so its score counts more.
_TRUST = 1.5
#: In radii of the smaller image: how far from the headers is near, and how
#: far from a fit is another one.
_NEAR, _APART = 0.4, 0.2
#: Shrinking an image onto its brightest part can raise the similarity.
_MAX_STRETCH = 2.0


@dataclass(frozen=True)
class LinearSolver:
    """Finds a turn and a shift, and scale and shear if it is `affine`."""

    affine: bool

    MAX_VOXELS = 2**20
    LEVELS = 1
    CHAINED = False

    def solve(
        self, fixed: Sequence[SpatialImage], moving: Sequence[SpatialImage]
    ) -> np.ndarray:
        """Register two pyramids, given in the reference's axes and steps."""
        own, other = fixed[-1], moving[-1]
        # Points of the smaller image can all be found in the larger.
        if is_swapped := _size(other) < 0.9 * _size(own):
            own, other = other, own
        headers = np.eye(4)
        if len(own.spatial_axes) == 2:
            headers[2, 3] = (centre(other) - centre(own))[2]
        levels = _, middle, fine = coarse_to_fine(own, other)
        found = _search(levels, headers)
        if self.affine:
            found = middle.first(5000).climb(found, 60, affine=True)
        found = fine.climb(found, 40, affine=self.affine)
        stretches = np.linalg.svd(found[:3, :3], compute_uv=False)
        if abs(np.log(stretches)).max() > np.log(_MAX_STRETCH):
            raise FusionError('the best fit would halve or double its size')
        play = fine.first(8000).play(found)
        before, after = fine.merit(np.array([headers, found]))
        if (
            after < WORTH_MOVING * before
            and fine.length(found - headers) < 1.2 * play
        ):
            found = headers
        elif play > _APART * fine.radius:
            raise FusionError('it fits about as well over a wide range')
        return np.linalg.inv(found) if is_swapped else found


RIGID, AFFINE = LinearSolver(affine=False), LinearSolver(affine=True)


def _size(image: SpatialImage) -> float:
    return float(np.isfinite(image.data).sum() * image.spacing.prod())


def _search(levels: Sequence[Similarity], headers: np.ndarray) -> np.ndarray:
    """Return the one fit that stands out, thinning many starts to a few."""
    coarse, middle, fine = levels
    judge, random = fine.first(8000), np.random.default_rng(0)
    near = coarse.first(1500).climb(headers, 30)
    fits = middle.first(3000).climb(np.array([headers, near]), 30)
    fits = trusted = _best(judge, fits, 1)
    if judge.length(trusted[0] - headers) > _NEAR * judge.radius:
        trusted = trusted[:0]
    for done, count in enumerate(_ROUNDS):
        found = _starts(coarse, count, random)
        order = np.argsort(-coarse.first(120).merit(found))
        report(STAGE, (done + 0.3) / len(_ROUNDS))
        found = coarse.first(250).climb(found[order[: count // 25]], 10)
        for level, kept in (
            (coarse.first(600), count // 200),
            (middle.first(2000), 6),
        ):
            report(STAGE, (done + 0.7) / len(_ROUNDS))
            found = level.climb(_best(level, found, kept), 20)
        fits = _best(judge, np.concatenate([fits, found]), 6)
        merits = judge.merit(fits)
        for fit in trusted:
            merits[judge.length(fits - fit) < _APART * judge.radius] *= _TRUST
        best, rival = np.sort([0, *merits])[:-3:-1]
        if best > _PLAIN * rival:
            break
    winner = fits[merits.argmax()]
    if judge(winner) < NOISE:
        raise FusionError('they have next to nothing in common')
    if best < _CLEAR * rival:
        raise FusionError('it fits about as well in several places')
    return winner


def _starts(
    coarse: Similarity, count: int, random: np.random.Generator
) -> np.ndarray:
    """Return random placements, many of them unturned."""
    from scipy.spatial.transform import Rotation

    quaternions = random.normal(size=(count, 4))
    if len(coarse.directions) == 2:
        quaternions[:, :2] = 0
    quaternions[: 1500 + count // 8] = 0, 0, 0, 1
    turns = Rotation.from_quat(quaternions).as_matrix()
    # The centre ranges as widely as the other image has room for the points.
    places = detail_points(coarse.other, count)
    middle = places.mean(axis=0)
    spread = (turns @ np.cov(coarse.points.T) * turns).sum(axis=-1)
    room = np.sqrt((1 - spread / (places.var(axis=0) + 1e-9)).clip(0))
    room = np.maximum(room, random.random((count, 1)) ** 3)
    starts = np.tile(np.eye(4), (count, 1, 1))
    starts[:, :3, :3] = turns
    starts[:, :3, 3] = (
        middle + room * (places - middle) - turns @ coarse.centre
    )
    return starts


def _best(similarity: Similarity, fits: np.ndarray, count: int) -> np.ndarray:
    """Return the best fits that lie apart, in order."""
    fits = fits[np.argsort(-similarity.merit(fits))]
    kept: list[np.ndarray] = []
    while len(fits) and len(kept) < count:
        kept.append(fits[0])
        gaps = similarity.length(fits - fits[0])
        fits = fits[gaps > _APART * similarity.radius]
    return np.array(kept)
