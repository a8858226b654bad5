"""Resampling one block of voxels in memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...errors import FusionError
from ...spatial.warps import mapped
from ..grid_map import REACH, GridMap

_FWHM_PER_SIGMA = 2.355
#: A Gaussian narrower than this, in voxels, changes nothing.
_MIN_SIGMA = 0.25
#: Lanczos keeps the finest detail, but its ripples show once magnified.
_LANCZOS_STEPS = (0.8, 1.25)


@dataclass(frozen=True, eq=False)
class Interpolator:
    """Samples a source volume on a target grid, a block at a time.

    Blocks are laid out (*frames, z, y, x, samples).
    """

    grid: GridMap
    #: Of the smoothing along each source axis, in voxels.
    sigma: np.ndarray

    @classmethod
    def for_grid(cls, grid: GridMap, *, plane: bool) -> Interpolator:
        """Smooth source voxels until they are as wide as the target's."""
        # A plane has no thickness to average over.
        along = np.linalg.norm(grid.linear[:, int(plane) :], axis=1)
        across = 1 / np.linalg.norm(np.linalg.inv(grid.linear), axis=0)
        width = np.maximum(np.minimum(along, across), 1)
        sigma = np.sqrt(width**2 - 1) / _FWHM_PER_SIGMA
        sigma = np.minimum(sigma, np.array(grid.source_shape) - 1)
        return cls(grid, np.where(sigma < _MIN_SIGMA, 0, sigma))

    @cached_property
    def radius(self) -> np.ndarray:
        """Source voxels that each axis reads on either side of a position."""
        return np.array(self._lobes) + self._blur_radius

    @cached_property
    def _blur_radius(self) -> np.ndarray:
        return np.ceil(3 * self.sigma).astype(int)

    @cached_property
    def _lobes(self) -> list[int]:
        return list(map(self._lobes_along, range(3)))

    def _lobes_along(self, axis: int) -> int:
        grid = self.grid
        row = np.where(np.array(grid.target_shape) > 1, grid.linear[axis], 0)
        if not (grid.warp or (np.append(row, grid.offset[axis]) % 1).any()):
            return 0
        low, high = _LANCZOS_STEPS
        return 3 if grid.is_separable and low <= row[axis] <= high else 2

    def prepared(self, region: np.ndarray) -> np.ndarray:
        """Return source voxels as contiguous volumes, samples leading."""
        try:
            with np.errstate(over='raise'):
                volumes = np.require(
                    np.moveaxis(region, -1, 0), 'f4', ['C', 'W', 'A']
                )
        except FloatingPointError:
            raise FusionError(
                'A source has values too large for float32; rescale it first.'
            ) from None
        if region.dtype.kind == 'f' and (infinite := np.isinf(volumes)).any():
            volumes = np.where(infinite, np.float32(np.nan), volumes)
        if not self.grid.is_separable:
            for axis in np.flatnonzero(self.sigma).tolist():
                positions = np.arange(volumes.shape[axis - 3], dtype=float)
                volumes = self._filtered(volumes, axis, positions, lobes=0)
        return volumes

    def sample(
        self,
        volumes: np.ndarray,
        origin: tuple[int, ...],
        start: tuple[int, ...],
        shape: tuple[int, ...],
    ) -> np.ndarray:
        """Return the target block at `start`, from a region at `origin`."""
        grid = self.grid
        offset = grid.linear @ start + grid.offset - origin
        last = np.array(grid.source_shape) - 1
        bounds = np.array([np.full(3, -REACH), last + REACH]) - origin
        if grid.is_separable:
            block = self._by_axis(volumes, offset, bounds, shape)
        else:
            bends = self._bends(start, shape)
            block = self._by_voxel(volumes, offset, bounds, shape, bends)
        return np.moveaxis(block, 0, -1)

    def _bends(
        self, start: tuple[int, ...], shape: tuple[int, ...]
    ) -> np.ndarray | None:
        """Return what any warp adds to each voxel's place in the source."""
        if not (warp := self.grid.warp):
            return None
        bends = np.empty((*shape, 3), np.float32)
        plane = np.indices((1, *shape[1:]))[:, 0].transpose(1, 2, 0) + start
        for depth, out in enumerate(bends):
            points = np.add(plane, (depth, 0, 0))
            out[:] = warp(points) - mapped(warp.matrix, points)
        return bends

    def _by_voxel(
        self,
        volumes: np.ndarray,
        offset: np.ndarray,
        bounds: np.ndarray,
        shape: tuple[int, ...],
        bends: np.ndarray | None,
    ) -> np.ndarray:
        from .kernels import sample_cubic

        out = np.empty((*volumes.shape[:-3], *shape), np.float32)
        linear = np.ascontiguousarray(self.grid.linear)
        for index in np.ndindex(volumes.shape[:-3]):
            sample_cubic(
                volumes[index], linear, offset, bounds, bends, out[index]
            )
        return out

    def _by_axis(
        self,
        volumes: np.ndarray,
        offset: np.ndarray,
        bounds: np.ndarray,
        shape: tuple[int, ...],
    ) -> np.ndarray:
        inside = []
        for axis, (low, high) in enumerate(bounds.T):
            step = self.grid.linear[axis, axis]
            positions = offset[axis] + step * np.arange(shape[axis])
            first, stop = np.searchsorted(positions, (low, high))
            inside.append(slice(first, stop))
            volumes = self._filtered(
                volumes, axis, positions[first:stop], self._lobes[axis]
            )
        if volumes.shape[-3:] == shape:
            return volumes
        out = np.full((*volumes.shape[:-3], *shape), np.nan, np.float32)
        out[..., inside[0], inside[1], inside[2]] = volumes
        return out

    def _filtered(
        self, volumes: np.ndarray, axis: int, positions: np.ndarray, lobes: int
    ) -> np.ndarray:
        taps, weights, nearest = _filter_table(
            positions.tobytes(),
            volumes.shape[axis - 3],
            lobes,
            self.sigma[axis],
            self._blur_radius[axis],
        )
        if taps.shape[1] == 1 or not volumes.size:
            return volumes.take(nearest, axis - 3)
        return filter_axis(volumes, axis - 3, taps, weights, nearest)


@lru_cache(maxsize=32)
def _filter_table(
    packed: bytes, length: int, lobes: int, sigma: float, radius: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return taps, weights and nearest voxels, which all planes share."""
    positions = np.frombuffer(packed)
    nearest = np.floor(positions + 0.5).astype(int).clip(0, length - 1)
    taps, weights = interpolation_taps(positions, lobes)
    if radius:
        steps = np.arange(-radius, radius + 1)
        bell = np.exp(-0.5 * (steps / sigma) ** 2)
        count = taps.shape[1]
        weights = weights @ [
            np.pad(bell / bell.sum(), (k, count - 1 - k)) for k in range(count)
        ]
        taps = taps[:, :1] - radius + np.arange(weights.shape[1])
    return taps, weights, nearest


def interpolation_taps(
    positions: np.ndarray, lobes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return indices and weights: nearest (0), cubic (2) or Lanczos (3)."""
    if lobes == 0:
        taps = positions.round().astype(int)[:, None]
        return taps, np.ones(taps.shape)
    below = np.floor(positions).astype(int)[:, None]
    taps = below + np.arange(1 - lobes, lobes + 1)
    d = abs(taps - positions[:, None])
    if lobes == 2:
        weights = np.where(
            d < 1, 1 + d * d * (1.5 * d - 2.5), -0.5 * (d - 1) * (d - 2) ** 2
        )
    else:
        weights = np.sinc(d) * np.sinc(d / lobes)
    return taps, weights / weights.sum(axis=1, keepdims=True)


def filter_axis(
    values: np.ndarray,
    axis: int,
    taps: np.ndarray,
    weights: np.ndarray,
    nearest: np.ndarray,
) -> np.ndarray:
    """Apply a table of taps along a (negative) axis, repeating the edges."""
    from .kernels import TAPS_AT_ONCE, filter_middle_axis

    if axis == -1:
        # The kernel is fast because it works on whole rows.
        turned = filter_axis(
            values.swapaxes(-1, -2), -2, taps, weights, nearest
        )
        return np.ascontiguousarray(turned.swapaxes(-1, -2))
    before, length = values.shape[:axis], values.shape[axis]
    after = values.shape[axis + 1 :]
    out = np.empty((*before, len(taps), *after), np.float32)
    count = int(np.prod(before))
    rows = np.ascontiguousarray(values).reshape(count, length, -1)
    # A tap with no weight reads the nearest value, and so changes nothing.
    used, size = taps.shape[1], taps.shape[1] + -taps.shape[1] % TAPS_AT_ONCE
    all_taps = nearest[:, None].repeat(size, axis=1)
    np.copyto(all_taps[:, :used], taps.clip(0, length - 1), where=weights != 0)
    all_weights = np.zeros(all_taps.shape, np.float32)
    all_weights[:, :used] = weights
    filter_middle_axis(
        rows,
        all_taps,
        all_weights,
        nearest,
        out.reshape(count, len(taps), -1),
        np.empty((2, rows.shape[2]), np.float32),
    )
    return out
