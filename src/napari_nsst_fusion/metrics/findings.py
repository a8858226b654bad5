"""How plain outlined findings are in a picture, to a reader who sees colour.

Pictures are grey or sRGB in 0..1, and are compared in Oklab.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..errors import FusionError
from ..methods.oklab import to_oklab

#: About the least difference that can be seen. Without it, a dim picture would
#: score as well as a bright one.
_JUST_VISIBLE = 0.01
#: A finding is set against the tissue from 2 to this many voxels around it.
_REACH = 4
#: Smaller findings are mostly border.
_LEAST_VOXELS = 10
#: More voxels of a finding, or of its surroundings, tell no more.
_ENOUGH = 2**12
#: Other tissue is thinned until a finding is as large as this many of its
#: samples, but to no fewer and no more than these.
_SAMPLES_IN_FINDING, _TISSUE_SAMPLES = 500, (2**14, 2**19)


class Findings:
    """Where the findings, their surroundings and all other tissue lie."""

    def __init__(self, mask: np.ndarray, tissue: np.ndarray) -> None:
        each = [*_with_surroundings(mask, tissue)]
        if not each:
            raise FusionError(
                f'The mask outlines no finding of {_LEAST_VOXELS} voxels or '
                'more with tissue around it; check that it lies on the scans.'
            )
        everywhere = np.flatnonzero(tissue)
        is_inside = mask.ravel()[everywhere]
        inside, rest = everywhere[is_inside], everywhere[~is_inside]
        #: An even sample of all tissue.
        self.tissue = np.unravel_index(_thinned(everywhere, 2**17), mask.shape)
        wanted = _SAMPLES_IN_FINDING * len(rest) // len(inside)
        parts = [
            _thinned(inside, 2 * _ENOUGH),
            _thinned(rest, np.clip(wanted, *_TISSUE_SAMPLES)),
            *(part for pair in each for part in pair),
        ]
        # Thinning must not make a finding count for more, or for less.
        self._weight = len(rest) / len(parts[1]) * len(parts[0]) / len(inside)
        self._starts = np.cumsum(list(map(len, parts)))[:-1]
        #: The voxels whose values `plainness` takes.
        self.voxels = np.unravel_index(np.concatenate(parts), mask.shape)

    def plainness(self, values: np.ndarray) -> np.ndarray:
        """Return the difference, contrast and Dice of (voxel, channel)."""
        rgb = np.broadcast_to(np.nan_to_num(values), (len(values), 3))
        inside, rest, *each = np.split(to_oklab(rgb), self._starts)
        steps = list(map(_step, each[::2], each[1::2]))
        return np.array([*np.median(steps, axis=0), self._dice(inside, rest)])

    def _dice(self, inside: np.ndarray, outside: np.ndarray) -> float:
        """Return how well the findings' colour alone picks them out.

        Voxels are taken by their nearness to that colour, or along Fisher's
        discriminant, up to whichever threshold does best.
        """
        seen, count = np.vstack([inside, outside]), len(inside)
        seen += np.random.default_rng(0).normal(0, _JUST_VISIBLE, seen.shape)
        found, rest = seen[:count], seen[count:]
        towards = np.linalg.solve(
            np.cov(found.T) + np.cov(rest.T),
            found.mean(axis=0) - rest.mean(axis=0),
        )
        distances = np.linalg.norm(seen - np.median(inside, axis=0), axis=1)
        best = 0.0
        for ranks in distances, -seen @ towards:
            is_hit = np.argsort(ranks) < count
            hits, misses = is_hit.cumsum(), self._weight * (~is_hit).cumsum()
            best = max(best, (2 * hits / (hits + misses + count)).max())
        return best


def grown(mask: np.ndarray, steps: int) -> np.ndarray:
    """Dilate as ndimage does by default, in a tenth of its time."""
    for _ in range(steps):
        before, mask = mask, mask.copy(order='K')
        for axis in range(mask.ndim):
            old, new = before.swapaxes(0, axis), mask.swapaxes(0, axis)
            new[1:] |= old[:-1]
            new[:-1] |= old[1:]
    return mask


def _thinned(voxels: np.ndarray, most: int) -> np.ndarray:
    """Pick one from each run; a fixed step could fall in line with rows."""
    if len(voxels) <= most:
        return voxels
    starts = np.linspace(0, len(voxels), most + 1).astype(int)
    return voxels[np.random.default_rng(0).integers(starts[:-1], starts[1:])]


def _step(inside: np.ndarray, around: np.ndarray) -> tuple[float, float]:
    """Return a colour distance, and that over the surroundings' spread."""
    step = inside.mean(axis=0) - around.mean(axis=0)
    distance = float(np.linalg.norm(step)) + 1e-9
    spread = np.hypot((around @ step).std() / distance, _JUST_VISIBLE)
    return distance, distance / spread


def _with_surroundings(
    mask: np.ndarray, tissue: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the flat indices of each finding, and of the tissue around it."""
    from scipy import ndimage

    labels = np.zeros(mask.shape, np.int32)
    # Findings fill little of a scan, and labelling all of it is slow.
    for box in ndimage.find_objects(mask.view(np.uint8)):
        labels[box] = ndimage.label(mask[box])[0]
    for number, tight in enumerate(ndimage.find_objects(labels), 1):
        corner = [max(part.start - _REACH - 1, 0) for part in tight]
        box = tuple(map(slice, corner, (s.stop + _REACH + 1 for s in tight)))
        inside = (labels[box] == number) & tissue[box]
        if inside.sum() < _LEAST_VOXELS:
            continue
        around = grown(inside, _REACH)
        around &= tissue[box] & ~grown(mask[box], 1)
        if around.any():
            picks = (
                _thinned(np.flatnonzero(m), _ENOUGH) for m in (inside, around)
            )
            places = (np.unravel_index(pick, inside.shape) for pick in picks)
            first, second = (
                np.ravel_multi_index([*map(np.add, at, corner)], mask.shape)
                for at in places
            )
            yield first, second
