"""How much of each source the result's grid holds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..device import library, to_host
from ..errors import FusionWarning, Keyword
from ..geometry.alignment import Alignment, Layout
from ..geometry.extents import box_on, index_map
from ..image import Array
from ..lazy.chunks import Box, Region
from ..lazy.execution import is_lazy
from ..lazy.slabs import Visit, visit_blocks

#: Less of a source's signal than this on the grid is worth a warning.
_ENOUGH = 0.75
#: Signal is summed over about this many points along each axis.
_POINTS = 48
#: A lazy source with more values is looked at only during a pass for ranges.
_SMALL = 2**25


@dataclass(frozen=True)
class Coverage:
    """How much of one source lies on the result's grid.

    Attributes
    ----------
    used : float
        The share of its field of view, from 0 to 1.
    box : tuple of (start, stop)
        The result's voxels that it reaches, along each spatial axis.
    signal : float or None
        The share of its summed values above the lowest, which leaves empty
        margins out. None if that would have taken a pass over a large file.
    loses_peak : bool
        Whether it is functional, and its highest value lies outside.
    """

    used: float
    box: Box
    signal: float | None = 1.0
    loses_peak: bool = False

    def __str__(self) -> str:
        return f'{_percent(self.used)} used'

    def warning(self, label: str) -> FusionWarning | None:
        """Say what is lost, if that is much, or the hottest uptake."""
        kept = self.used if self.signal is None else self.signal
        if kept >= _ENOUGH and not self.loses_peak:
            return None
        lost = 'its hottest uptake' if self.loses_peak else ''
        if kept < _ENOUGH:
            what = 'it' if self.signal is None else 'its signal'
            lost = f'{_percent(1 - kept)} of {what}' + (
                lost and f', with {lost},'
            )
        return FusionWarning(
            f'{label} reaches beyond the result, and {lost} is left out; '
            'give ',
            Keyword('grid', 'union'),
            ' to keep all of it.',
        )


class _BlockSample(NamedTuple):
    """What one block of a source shows. Indices are (point, axis)."""

    peak: float
    peak_index: np.ndarray
    values: np.ndarray
    indices: np.ndarray


class CoverageSurvey:
    """Looks at the sources that reach beyond the grid, during another pass."""

    def __init__(self, alignment: Alignment, *, peaks: bool) -> None:
        """Without `peaks`, no source can be functional."""
        self._layout = layout = alignment.layout
        cropped = () if layout.is_union else alignment.resampled
        self._used = {i: _share_inside(layout, i) for i in cropped}
        self._samples: dict[int, list[_BlockSample]] = {}
        self._looks = {
            i: partial(_sample_block, layout.images[i].shape, peaks)
            for i, used in self._used.items()
            if used < (1 if peaks else _ENOUGH)
        }

    def visits(self, read: Sequence[int]) -> list[tuple[Visit, list[Any]]]:
        """Give visits to the lazy sources among `read`, and their results."""
        return [
            (Visit(data, look), self._samples.setdefault(i, []))
            for i, look in self._looks.items()
            if i in read and is_lazy(data := self._layout.images[i].data)
        ]

    def finish(self, roles: Sequence[str | None]) -> tuple[Coverage, ...]:
        """Look at the remaining sources that cost little, and conclude."""
        functional = {i for i, r in enumerate(roles) if r == 'functional'}
        for i in self._looks.keys() - self._samples.keys():
            data = self._layout.images[i].data
            look = partial(_sample_block, data.shape, i in functional)
            if not is_lazy(data):
                whole = tuple(slice(0, length) for length in data.shape)
                self._samples[i] = [look(whole, data)]
            elif data.size <= _SMALL:
                blocks = visit_blocks([Visit(data, look)], 'Checking coverage')
                self._samples[i] = [seen for *_, seen in blocks]
        return tuple(
            self._coverage(i, i in functional)
            for i in range(len(self._layout.images))
        )

    def _coverage(self, index: int, functional: bool) -> Coverage:
        layout, used = self._layout, self._used.get(index, 1.0)
        image = layout.images[index]
        box = box_on(image, layout.grid, layout.transforms[index])
        if not (samples := self._samples.get(index)):
            return Coverage(used, box, 1.0 if used == 1 else None)
        hottest = max(samples, key=lambda seen: seen.peak).peak_index
        values = np.concatenate([seen.values for seen in samples])
        indices = np.vstack([*(seen.indices for seen in samples), hottest])
        *_, has_peak = inside = _inside(
            layout, index, indices[:, image.spatial_axes]
        )
        known = np.isfinite(values)
        signal = values[known] / 2 - values[known].min(initial=np.inf) / 2
        share = None
        if signal.any():
            signal /= signal.max()
            share = 1 - float(signal[~inside[:-1][known]].sum() / signal.sum())
        return Coverage(used, box, share, functional and not has_peak)


def coverage_notes(
    coverage: Sequence[Coverage], layout: Layout
) -> Iterator[FusionWarning]:
    """Warn of what a union would keep: not the rest of a plane's volume."""
    rank = len(layout.grid.spatial_axes)
    for covered, image, label in zip(
        coverage, layout.images, layout.labels, strict=False
    ):
        if len(image.spatial_axes) <= rank and (
            note := covered.warning(label)
        ):
            yield note


def _share_inside(layout: Layout, index: int) -> float:
    image = layout.images[index]
    shape = np.array(image.spatial_shape)
    # Steps of irrational size spread evenly along every axis.
    steps = np.sqrt([2, 3, 5][: len(shape)])
    points = np.arange(1, 4097)[:, None] * steps % 1
    return float(_inside(layout, index, (points * shape).astype(int)).mean())


def _inside(layout: Layout, index: int, points: np.ndarray) -> np.ndarray:
    """Tell which (point, axis) voxels of a source touch the grid."""
    image, grid = layout.images[index], layout.grid
    matrix = index_map(image, grid, layout.transforms[index])[:3]
    steps = matrix[:, : points.shape[1]]
    middle = (np.array((*grid.spatial_shape, 1)[:3]) - 1) / 2
    offset = matrix[:, 3:] - middle[:, None]
    distance = abs(steps @ points.T.astype(float) + offset)
    reach = middle + 0.49 + abs(steps).sum(axis=1) / 2
    return (distance < reach[:, None]).all(axis=0)


def _sample_block(
    shape: tuple[int, ...], peaks: bool, region: Region, block: Array
) -> _BlockSample:
    lattice = [
        range(step // 2, length, step)
        for length in shape
        for step in [math.ceil(length / _POINTS)]
    ]
    chosen = [
        np.array([i for i in points if part.start <= i < part.stop], int)
        for points, part in zip(lattice, region, strict=True)
    ]
    corner = np.array([part.start for part in region])
    values = block[np.ix_(*map(np.subtract, chosen, corner))]
    indices = np.stack(np.meshgrid(*chosen, indexing='ij'), axis=-1)
    peak, place = -math.inf, corner
    if peaks:
        if block.dtype.kind == 'f' and not math.isfinite(block.max()):
            xp = library(block)
            block = xp.where(xp.isfinite(block), block, -np.inf)
        # A search in any order but that of memory would copy the block.
        order = np.argsort(np.abs(block.strides))[::-1].tolist()
        stored = block.transpose(order)
        found = np.unravel_index(int(stored.argmax()), stored.shape)
        within = tuple(found[axis] for axis in np.argsort(order))
        peak, place = float(block[within]), corner + within
    return _BlockSample(
        peak,
        place,
        to_host(values).astype(float).ravel(),
        indices.reshape(-1, len(shape)),
    )


def _percent(share: float) -> str:
    """Round, but never to none or all of it."""
    return f'{np.clip(share, 0.01, 0.99) if 0 < share < 1 else share:.0%}'
