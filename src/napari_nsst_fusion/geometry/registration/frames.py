"""The motion between neighbouring frames of a focus stack.

Robust least squares on band-passed pyramids, with the mean of both frames'
gradients (Malis 2004, "Improving vision-based control using efficient
second-order minimization techniques", doi:10.1109/ROBOT.2004.1308092).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...image import SpatialImage
from ...lazy.execution import report
from .pyramid import STAGE, centre

_MAX_STEPS = 30
#: In pixels of the level, at the corners.
_CONVERGED = 0.02
_MIN_CORRELATION = 0.3
#: At their best shift, N pixels of unrelated frames correlate by up to this
#: over the root of N.
_BY_CHANCE = 14
_BLOCKS = 8
#: Defocus alone seems to move a frame, which adds up along a stack. A motion
#: counts if it halves the squared difference between neighbours, or if the
#: blocks pull its way by so many standard errors. Real aligned stacks reach
#: 1.95 and 6.6, and a true shift of 0.15 px over a whole picture gives 7.
_CLEAR_GAIN, _UNANIMOUS = 2, 7


@dataclass(frozen=True)
class FrameSolver:
    """Finds a shift and a magnification, and a rotation if frames `turn`."""

    turn: bool

    MAX_VOXELS = 2**19
    LEVELS = 4
    #: Frames far apart in a stack share no sharp detail; neighbours do.
    CHAINED = True

    def solve(
        self, fixed: Sequence[SpatialImage], moving: Sequence[SpatialImage]
    ) -> np.ndarray | None:
        """Register two pyramids, given in the reference's axes and steps."""
        still = np.eye(4)
        still[2, 3] = (centre(moving[0]) - centre(fixed[0]))[2]
        matrix = np.eye(4)
        matrix[:3, 3] = centre(moving[0]) - centre(fixed[0])
        for level, pair in enumerate(zip(fixed, moving, strict=True)):
            report(STAGE, level / len(fixed))
            target, source = (replace(i, data=_detail(i.data)) for i in pair)
            if level == 0:
                matrix[:2, 3] += _whole_pixel_shift(target, source, matrix)
            for _ in range(_MAX_STEPS):
                sums = self._sums(target, source, matrix)
                motion = _best_motion(sums)
                matrix = matrix @ _as_matrix(motion, target)
                if abs(motion).sum() < _CONVERGED:
                    break
            if level == 0 and not _agree(target, source, matrix):
                return None
        unmoved = self._sums(target, source, still)
        misfit, before = (each[:, -1, -1].sum() for each in (sums, unmoved))
        is_clear = before > _CLEAR_GAIN * misfit
        is_shared = before > misfit and _unanimity(unmoved) > _UNANIMOUS
        return matrix if is_clear or is_shared else still

    def _sums(
        self, target: SpatialImage, source: SpatialImage, matrix: np.ndarray
    ) -> np.ndarray:
        """Return each block's normal equations, their right side last."""
        from .frame_kernels import add_normal_equations

        warped = _warped(source, target, matrix)
        squares = (target.data - warped)[::3, ::3] ** 2
        squares = squares[np.isfinite(squares)]
        # Outliers, as where a near edge blurs over a far one, count for less.
        spread = 4 * squares.sum() / max(squares.size, 1) + 1e-12
        grid = np.zeros((_BLOCKS, _BLOCKS, 7, 7))
        add_normal_equations(target.data, warped, np.float32(spread), grid)
        kept = [2, 3, 4, 5, 6] if self.turn else [2, 3, 4, 6]
        sums = grid.reshape(-1, 7, 7)
        # Each block has a change of contrast and blur of its own.
        shared = sums[:, kept, :2]
        own = np.linalg.pinv(sums[:, :2, :2], hermitian=True)
        rest = sums[:, kept][..., kept] - shared @ own @ shared.swapaxes(1, 2)
        # Against the detail in the overlap, which a wrong fit may leave out.
        return rest / (sums[:, 0, 0].sum() or 1)


SCALE_SHIFT = FrameSolver(turn=False)
SIMILARITY = FrameSolver(turn=True)


def _detail(values: np.ndarray) -> np.ndarray:
    """Remove noise, and the shading that changes with exposure."""
    from scipy import ndimage

    known = np.isfinite(values)
    # Sums of huge values would overflow.
    values = values / (abs(values[known]).max() or 1)
    values = np.where(known, values, values[known].mean())
    detail = ndimage.gaussian_filter(values, 1.0, truncate=3)
    detail -= ndimage.uniform_filter(detail, 15)
    detail /= detail.std() or 1
    return np.where(known, detail, np.nan).astype(np.float32, order='C')


def _warped(
    source: SpatialImage, target: SpatialImage, matrix: np.ndarray
) -> np.ndarray:
    from .frame_kernels import sample_linear

    to_source = np.linalg.solve(source.affine, matrix @ target.affine)
    warped = np.empty(target.shape, np.float32)
    sample_linear(source.data, to_source[:2, [0, 1, 3]].copy(), warped)
    return warped


def _whole_pixel_shift(
    target: SpatialImage, source: SpatialImage, matrix: np.ndarray
) -> np.ndarray:
    from scipy import fft

    a, b = map(np.nan_to_num, (_warped(source, target, matrix), target.data))
    shape = [fft.next_fast_len(2 * n, real=True) for n in a.shape]
    match = fft.irfft2(fft.rfft2(a, shape) * fft.rfft2(b, shape).conj(), shape)
    peak = np.unravel_index(np.argmax(match), match.shape)
    return target.affine[:2, :2] @ ((np.add(peak, a.shape)) % shape - a.shape)


def _agree(
    target: SpatialImage, source: SpatialImage, matrix: np.ndarray
) -> bool:
    warped = _warped(source, target, matrix)
    both = np.isfinite(warped + target.data)
    a, b = warped[both], target.data[both]
    norm = np.sqrt((a @ a) * (b @ b))
    least = max(_MIN_CORRELATION, _BY_CHANCE / math.sqrt(a.size or 1))
    return both.mean() > 0.25 and a @ b > least * norm


def _best_motion(sums: np.ndarray) -> np.ndarray:
    """Return the shifts along y and x, the growth and any turn.

    All are in pixels at the corners.
    """
    total = sums.sum(axis=0)
    return np.linalg.lstsq(total[:-1, :-1], total[:-1, -1])[0]


def _unanimity(sums: np.ndarray) -> float:
    """Return the blocks' mean pull towards a motion, in standard errors."""
    pulls = sums[:, :-1, -1]
    total, deviations = pulls.sum(axis=0), pulls - pulls.mean(axis=0)
    inverse = np.linalg.pinv(deviations.T @ deviations, hermitian=True)
    return math.sqrt(max(total @ inverse @ total, 0))


def _as_matrix(motion: np.ndarray, target: SpatialImage) -> np.ndarray:
    reach = math.hypot(*target.shape) / 2
    growth, turn = np.clip(np.append(motion, 0)[2:4] / reach, -0.05, 0.05)
    middle = (np.array(target.shape) - 1) / 2
    update = np.eye(4)
    update[:2, :2] = [[1 + growth, -turn], [turn, 1 + growth]]
    update[:2, 3] = middle + motion[:2] - update[:2, :2] @ middle
    return target.affine @ update @ np.linalg.inv(target.affine)
