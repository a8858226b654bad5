"""Fusing grey views of one volume, scale by scale.

Views are (z, y, x) arrays on one grid, and a plane is a volume of depth 1.
Values that are not finite are missing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...errors import FusionError
from .cubes import HOP, SIDE, add_fused_cubes, basis_of
from .missing import fill_in
from .noise import CELL, cell_variances, noise_spectrum
from .pyramid import Axes, blurred, doubled, halved

_LEVELS = 3
#: Blocks that start at multiples of this share the whole's cubes and cells.
PERIOD = max(HOP << _LEVELS - 1, CELL)
#: How far a voxel's influence is still felt.
REACH = PERIOD

# Tuned on simulated views of a brain, rods, spots and boxes.
#: Coarse detail with less than this many times the noise's energy does not
#: decide which view gives the brightness.
_TELLING_ENERGY = 80
#: The side of the neighbourhood that bounds a value, in pairs of voxels.
_BOUNDING_SIDE = 5


class _Block(NamedTuple):
    """What holds at every scale."""

    axes: Axes
    #: The part that is wanted, as start and stop along each axis.
    wanted: Sequence[tuple[int, int]]
    #: (view, z, y, x) at every `HOP`th voxel: 0 where missing, and at most 1.
    presence: np.ndarray
    #: Of the noise, as (view, z, y, x) by cell.
    variances: np.ndarray
    denoise: bool


def fuse_volumes(
    views: Sequence[np.ndarray],
    inside: Sequence[slice] = (slice(None),) * 3,
    weights: Sequence[float] = (),
    denoise: bool = True,
) -> np.ndarray:
    """Return the part `inside` as float32, NaN where no view has data.

    The views' `weights` are at most 1.
    """
    shape = views[0].shape
    wanted = [s.indices(n)[:2] for s, n in zip(inside, shape, strict=True)]
    inside = [slice(*span) for span in wanted]
    used = [i for i, view in enumerate(views) if np.isfinite(view).any()]
    if not used:
        return np.full(np.diff(wanted).ravel(), np.nan, np.float32)
    # Rounding depends on the order of a sum, so content decides that order.
    used.sort(key=lambda i: np.nan_to_num(views[i][::7, ::7, ::7]).tolist())
    stack, known, axes, scale = _prepared([views[i] for i in used])
    weights = [weights[i] if weights else 1 for i in used]
    variances = np.stack([cell_variances(view, axes) for view in stack])
    presence = _thinned(fill_in(stack, known, axes, weights), axes, HOP)
    best = presence.max(axis=0)
    presence = np.divide(
        presence, best, np.ones_like(presence), where=best > 0
    )
    block = _Block(axes, wanted, presence, variances, denoise)
    coarse = np.stack([halved(view, axes) for view in stack])
    least, most = _bounds(stack, coarse, axes, inside)
    fused = _fused_level(stack, coarse, block, 0)[*inside].clip(least, most)
    # Sharpening must not take the largest values to infinity.
    largest = 0.9999 * float(np.finfo(np.float32).max) / max(float(scale), 1)
    fused.clip(-largest, largest, out=fused)
    fused *= scale
    fused[~known[:, *inside].any(axis=0)] = np.nan
    return fused


def main_view(views: Sequence[np.ndarray]) -> np.ndarray:
    """Return the view with the most detail at each voxel, from 1; else 0."""
    if not any(np.isfinite(view).any() for view in views):
        return np.zeros(views[0].shape, int)
    stack, known, axes, _ = _prepared(views)
    fill_in(stack, known, axes, [1] * len(views))
    for view, mask in zip(stack, known, strict=True):
        energy = blurred((view - blurred(view, axes, 2)) ** 2, axes, 2)
        view[...] = np.where(mask, energy, -1)
    numbers = (stack.argmax(axis=0) + 1) * known.any(axis=0)
    return numbers[*map(slice, views[0].shape)]


def _prepared(
    views: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray, Axes, float]:
    """Return a stack of whole periods, where it is known, its axes and scale.

    The scale is a power of two that brings the values near 1, so that their
    squares fit float32.
    """
    axes = (0, 1, 2) if len(views[0]) > 1 else (1, 2)
    try:
        with np.errstate(over='raise'):
            stack = np.stack(views, dtype=np.float32)
    except FloatingPointError:
        raise FusionError(
            'A source has values too large for a float32 result; rescale it '
            'first.'
        ) from None
    spare = [-n % PERIOD * (a in axes) for a, n in enumerate(stack.shape, -1)]
    if any(spare):
        stack = np.pad(stack, [(0, n) for n in spare], 'symmetric')
    stack = np.ascontiguousarray(stack)
    known = np.isfinite(stack)
    if not known.all():
        np.copyto(stack, np.nan, where=~known)
    largest = max(np.fmax.reduce(stack, None), -np.fmin.reduce(stack, None))
    scale = 2.0 ** int(np.clip(np.frexp(largest)[1], -126, 126))
    stack /= scale
    return stack, known, axes, scale


def _thinned(maps: np.ndarray, axes: Axes, step: int) -> np.ndarray:
    return maps[:, *(np.s_[:: step if a in axes else 1] for a in range(3))]


def _bounds(
    views: np.ndarray, coarse: np.ndarray, axes: Axes, inside: list[slice]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the most that each voxel of the result may be.

    No view holds the diagonal frequencies of a corner, and their lack rings.
    So nothing gets darker than the views are nearby, and an even background
    stays even. A bright spot may well be brighter than in any view.
    """
    darkest = ndimage.minimum_filter(coarse.min(axis=0), _BOUNDING_SIDE)
    darkest = doubled(darkest, axes)[*inside]
    is_even = doubled(coarse.max(axis=0), axes)[*inside] == darkest
    interiors = views[:, *inside]
    most = np.where(is_even, interiors.max(axis=0), np.inf)
    return np.minimum(darkest, interiors.min(axis=0)), most


def _fused_level(
    views: np.ndarray, coarse: np.ndarray, block: _Block, level: int
) -> np.ndarray:
    """Fuse the views and their halved copies, using both up."""
    axes = block.axes
    for view, low in zip(views, coarse, strict=True):
        view -= doubled(low, axes)
    if level + 1 < _LEVELS:
        coarser = np.stack([halved(view, axes) for view in coarse])
        low = _fused_level(coarse, coarser, block, level + 1)
    else:
        low = _brightness(coarse, views, block)
    fused = doubled(low, axes)
    fused += _fused_detail(views, block, level)
    return fused


def _brightness(
    lows: np.ndarray, details: np.ndarray, block: _Block
) -> np.ndarray:
    """Blend the low bands, leaning to the views that the detail comes from.

    Under a plain mean, a bright view's detail would leave a dark halo.
    """
    axes = block.axes
    noise = block.variances.mean(axis=0, dtype=float)
    noise *= noise_spectrum(len(axes), _LEVELS - 1).mean()
    for axis in axes:
        noise = noise.repeat(CELL >> _LEVELS, axis)
    energies = np.stack([halved(detail**2, axes) for detail in details])
    weights = (energies + _TELLING_ENERGY * noise + 1e-30) ** 2
    weights *= _thinned(block.presence, axes, (1 << _LEVELS) // HOP)
    return np.average(lows, 0, weights)


def _fused_detail(
    details: np.ndarray, block: _Block, level: int
) -> np.ndarray:
    """Fuse one level in those cubes that bear on the wanted part."""
    borders = [HOP * (axis in block.axes) for axis in range(3)]
    padded = np.pad(details, [(b, b) for b in (0, *borders)], 'symmetric')
    # Doubling a coarser level draws on two more of its voxels.
    spare = 2 * (level > 0)
    cubes = []
    for (start, stop), length, border in zip(
        block.wanted, details.shape[1:], borders, strict=True
    ):
        first = max((start >> level) - spare, 0)
        last = min((stop - 1 >> level) + spare, length - 1)
        cubes.append(np.arange(first // HOP, last // HOP + 1 + bool(border)))

    def flat(positions: Sequence[np.ndarray]) -> np.ndarray:
        indices = np.ravel_multi_index(np.ix_(*positions), padded.shape[1:])
        return indices.ravel().astype(np.uintp)

    def at_centres(maps: np.ndarray, step: int) -> np.ndarray:
        for axis, numbers in enumerate(cubes, 1):
            centres = HOP * numbers << level
            maps = maps.take(centres // step, axis, mode='clip')
        return maps.reshape(len(maps), -1)

    fused = np.zeros_like(padded[0])
    add_fused_cubes(
        padded.reshape(len(padded), -1),
        flat([HOP * numbers for numbers in cubes]),
        flat([np.arange(SIDE if border else 1) for border in borders]),
        at_centres(block.presence, HOP),
        at_centres(block.variances, CELL),
        noise_spectrum(len(block.axes), level),
        block.denoise,
        basis_of(len(block.axes)),
        fused.ravel(),
    )
    return fused[*(slice(border, -border or None) for border in borders)]
