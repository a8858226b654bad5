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
#: More voxels of tissue than this tell no more.
_ENOUGH = 2**19


class Findings:
    """Where the findings, their surroundings and all other tissue lie."""

    def __init__(self, mask: np.ndarray, tissue: np.ndarray) -> None:
        self._each = [*_with_surroundings(mask, tissue)]
        if not self._each:
            raise FusionError(
                f'The mask outlines no finding of {_LEAST_VOXELS} voxels or '
                'more with tissue around it; check that it lies on the scans.'
            )
        everywhere = np.flatnonzero(tissue)
        self._tissue = everywhere[:: len(everywhere) // _ENOUGH | 1]
        # Thinning must not lose a small finding, nor make it count for more.
        inside = np.flatnonzero(mask & tissue)
        self._tissue = self._tissue[~mask.ravel()[self._tissue]]
        self._weight = (len(everywhere) - len(inside)) / len(self._tissue)
        self._inside = inside

    def plainness(self, picture: np.ndarray) -> np.ndarray:
        """Return the difference, contrast and Dice; channels are last."""
        pixels = picture.reshape(-1, picture.shape[-1])

        def colours(voxels: np.ndarray) -> np.ndarray:
            values = np.nan_to_num(pixels[voxels])
            return to_oklab(np.broadcast_to(values, (len(voxels), 3)))

        steps = [_step(*map(colours, pair)) for pair in self._each]
        dice = self._dice(colours(self._inside), colours(self._tissue))
        return np.array([*np.median(steps, axis=0), dice])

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

    labels, _ = ndimage.label(mask)
    for number, tight in enumerate(ndimage.find_objects(labels), 1):
        corner = [max(part.start - _REACH - 1, 0) for part in tight]
        box = tuple(map(slice, corner, (s.stop + _REACH + 1 for s in tight)))
        inside = (labels[box] == number) & tissue[box]
        if inside.sum() < _LEAST_VOXELS:
            continue
        around = ndimage.binary_dilation(inside, iterations=_REACH)
        around &= tissue[box] & ~ndimage.binary_dilation(mask[box])
        if around.any():
            first, second = (
                np.ravel_multi_index(
                    (np.argwhere(part) + corner).T, mask.shape
                )
                for part in (inside, around)
            )
            yield first, second
