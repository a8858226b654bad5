"""Finding where tiles belong, from the shifts between their overlaps."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...geometry.alignment import Alignment
from ...geometry.extents import overlapping_pairs
from .overlaps import reconciled, samples

#: A narrower overlap holds too little to match.
_THINNEST = 8
#: Detail must correlate this well, and this many times better than noise does.
_MATCH, _OVER_CHANCE = 0.3, 20
#: A match that is not this much better than the headers' confirms them.
_CLEARLY = 1.1
#: The weights of a measured shift, and of a header where nothing matches.
_MEASURED, _ASSUMED = 1e9, 1e6
#: Each fit gives less weight to the shifts that the one before contradicted.
_FITS = 8


def fitted_moves(alignment: Alignment) -> np.ndarray:
    """Return the whole rows and columns by which each tile should move.

    The reference stays. A tile with blank overlaps follows its neighbours.
    """
    boxes, layout = alignment.boxes, alignment.layout
    shifts = {
        pair: shift
        for pair, both in samples(alignment.parts, boxes, layout.working.axes)
        if (shift := _shift(both)) is not None
    }
    if not np.any([*shifts.values()]):
        return np.zeros((len(boxes), 2))
    pairs = overlapping_pairs(boxes, touching=True)
    wanted = np.array([shifts.get(pair, (0, 0)) for pair in pairs], float)
    trust = np.where([pair in shifts for pair in pairs], _MEASURED, _ASSUMED)
    first, second = np.transpose(pairs)
    misfit = np.ones(len(pairs))
    for _ in range(_FITS):
        moves = reconciled(pairs, wanted, trust / misfit, len(boxes))
        left = moves[second] - moves[first] - wanted
        misfit = np.hypot(*left.T).clip(min=0.5)
    return np.rint(moves - moves[layout.reference])


def as_transforms(
    moves: np.ndarray, alignment: Alignment
) -> Sequence[np.ndarray | None]:
    """Return the transforms that move tiles so, None for those that stay."""
    grid = alignment.layout.working
    steps = grid.affine[:3, : len(grid.spatial_axes)][:, -2:]
    transforms = np.tile(np.eye(4), (len(moves), 1, 1))
    transforms[:, :3, 3] -= moves @ steps.T
    pairs = zip(transforms, moves, strict=True)
    return [transform if move.any() else None for transform, move in pairs]


def _shift(both: np.ndarray) -> tuple[int, ...] | None:
    """Return the way from a place in the second to its match in the first.

    That is where their gradients correlate best, if they do anywhere.
    """
    from scipy import fft, ndimage

    shape = np.array(both.shape[-2:])
    if shape.min() < _THINNEST:
        return None
    planes = both.reshape(2, -1, *shape).astype(float)
    planes = ndimage.gaussian_filter(planes, 1, axes=(2, 3))
    slopes = np.concatenate(np.gradient(planes, axis=(2, 3)), axis=1)
    known = np.isfinite(slopes)
    slopes[~known] = 0
    # Shading is a steady slope, and differs between the two sides of a tile.
    slopes -= known * slopes.mean(axis=(2, 3), keepdims=True)
    scale = np.sqrt((slopes**2).sum(axis=(1, 2, 3))).prod()
    if not scale:
        return None
    reach = shape // 2
    padded = [fft.next_fast_len(n, real=True) for n in shape + reach]
    first, second = fft.rfft2(slopes, padded)
    match = fft.irfft2((first * second.conj()).sum(axis=0), padded) / scale
    unmoved = match[0, 0]
    match = match[np.ix_(*(np.arange(-n, n + 1) for n in reach))]
    chance = 1 / math.sqrt(known[0, 0].sum() or 1)
    if match.max() < np.clip(_OVER_CHANCE * chance, _MATCH, 0.9):
        return None
    if match.max() < _CLEARLY * unmoved:
        return 0, 0
    return tuple(np.unravel_index(match.argmax(), match.shape) - reach)
