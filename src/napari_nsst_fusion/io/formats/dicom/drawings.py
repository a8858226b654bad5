"""Regions that were drawn slice by slice, as one image of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....errors import FusionError
from ....image import Array, SpatialImage
from ...labels import Region, with_regions

MAX_VOXELS = 2**31
#: Millimetres within which drawings lie on one slice.
SAME_SLICE = 0.1
#: No slices are further apart than this; nothing was drawn in between.
_WIDEST_STEP = 10
#: Uneven slices are cut this much finer than the thinnest.
_FINER = 4


class Patch(NamedTuple):
    """What a region covers on one slice, from a row and a column on."""

    depth: float
    row: int
    column: int
    inside: np.ndarray


@dataclass(frozen=True)
class Sheets:
    """The parallel slices that regions were drawn on."""

    #: From a depth in millimetres, a row and a column to RAS.
    affine: np.ndarray
    #: The depths of all slices, drawn on or not, if those are known.
    depths: Array = ()
    #: Of a slice that has no neighbour.
    thickness: float = 1.0


def label_image(
    drawn: dict[Region, list[Patch]], sheets: Sheets, frame: str | None
) -> SpatialImage:
    """Return the box around all patches, with layers 'c' if any overlap."""
    patches = [patch for each in drawn.values() for patch in each]
    patches = patches or [Patch(0, 0, 0, np.zeros((1, 1)))]
    depths, bottoms, tops = _slabs([p.depth for p in patches], sheets)
    pitch = np.median(tops - bottoms)
    steps = (np.r_[bottoms, tops] - bottoms[0]) / pitch
    if abs(steps - steps.round()).max() > 0.1:
        pitch = max((tops - bottoms).min() / _FINER, 0.25)
    elif steps[-1]:
        pitch = (tops[-1] - bottoms[0]) / steps[-1].round()
    spans = ((np.c_[bottoms, tops] - bottoms[0]) / pitch).round().astype(int)
    # A blank rim lets outlines close, and makes even one slice a volume.
    spans += 1
    corners = np.array([(p.row, p.column) for p in patches])
    first = corners.min(axis=0) - 1
    ends = (corners + [p.inside.shape for p in patches]).max(axis=0) + 1
    shape = spans.max() + 1, *(ends - first)

    def place(patch: Patch) -> tuple[slice, ...]:
        start = patch[1:3] - first
        planes = slice(*spans[abs(depths - patch.depth).argmin()])
        return planes, *map(slice, start, start + patch.inside.shape)

    kind = np.min_scalar_type(max((r.label for r in drawn), default=0))
    layers: list[np.ndarray] = []
    regions = []
    for region, own in drawn.items():
        parts = [(place(patch), patch.inside) for patch in own]
        free = (
            number
            for number, layer in enumerate(layers)
            if not any(layer[box][:, inside].any() for box, inside in parts)
        )
        if (number := next(free, len(layers))) == len(layers):
            check_size((number + 1, *shape))
            layers.append(np.zeros(shape, kind))
        for box, inside in parts:
            layers[number][box][:, inside] = region.label
        regions.append(region._replace(layer=number))
    to_sheets = np.diag([pitch, 1.0, 1.0, 1.0])
    to_sheets[:3, 3] = bottoms[0] - pitch / 2, *first
    image = SpatialImage(
        np.stack(layers) if len(layers) > 1 else layers[0],
        sheets.affine @ to_sheets,
        'czyx' if len(layers) > 1 else 'zyx',
        metadata={'frame_of_reference': frame, 'space': 'RAS'},
    )
    return with_regions(image, regions)


def check_size(shape: Sequence[float]) -> None:
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise FusionError(
            f'The regions span more than {MAX_VOXELS:,} voxels; export fewer '
            'of them, and check their positions.'
        )


def slice_depths(scan: SpatialImage, affine: np.ndarray) -> np.ndarray:
    """Return the depths of a scan's slices; none if they are not parallel."""
    to_sheets = np.linalg.solve(affine, scan.affine_in('mm'))[0]
    lengths = np.array(scan.spatial_shape) - 1
    across = np.flatnonzero(abs(to_sheets[:3] * lengths) > 2 * SAME_SLICE)
    if len(across) != 1:
        return np.empty(0)
    if (corners := scan.metadata.get('uneven_slices')) is not None:
        rows = np.c_[corners, np.ones(len(corners))].T
        return np.sort(np.linalg.solve(affine, rows)[0])
    steps = to_sheets[across] * np.arange(lengths[across[0]] + 1)
    return np.sort(to_sheets[3] + steps)


def lie_on(drawn: Array, slices: Array, *, surely: bool) -> bool:
    """Whether drawings are on the slices, as far as those reach.

    Unless they `surely` belong together, some must be on neighbours: every
    third slice of a CT may be all the slices of a PET.
    """
    if len(slices) < 2:
        return False
    nearest = [abs(np.subtract(slices, depth)).argmin() for depth in drawn]
    on = abs(np.take(slices, nearest) - drawn) < SAME_SLICE
    within = np.clip(drawn, slices[0], slices[-1]) == drawn
    strides = np.diff(np.unique(np.compress(on, nearest)))
    is_dense = surely or not strides.size or strides.min() == 1
    return bool(on.any() and on[within].all() and is_dense)


def _slabs(drawn: Sequence[float], sheets: Sheets) -> tuple[np.ndarray, ...]:
    """Return each depth that was drawn on, and the ends of its slice.

    A slice reaches halfway to the next, but never across a gap.
    """
    known = np.asarray(sheets.depths)
    depths = np.sort(np.r_[drawn, known])
    depths = depths[np.diff(depths, prepend=-np.inf) > SAME_SLICE]
    steps = np.diff(depths)
    beside = np.maximum(np.r_[0, steps][:-1], np.r_[steps, 0][1:])
    is_gap = steps > np.minimum(
        1.25 * np.where(beside, beside, steps), _WIDEST_STEP + SAME_SLICE
    )
    if known.size:
        is_gap &= (depths[1:] < known[0] + SAME_SLICE) | (
            depths[:-1] > known[-1] - SAME_SLICE
        )
    steps[is_gap] = np.nan
    below, above = np.r_[np.nan, steps], np.r_[steps, np.nan]
    lone = min(steps[~is_gap], default=sheets.thickness)
    either = np.nan_to_num(np.fmin(below, above), nan=lone)
    below, above = (np.where(np.isnan(s), either, s) for s in (below, above))
    used = np.unique([abs(depths - depth).argmin() for depth in set(drawn)])
    return depths[used], (depths - below / 2)[used], (depths + above / 2)[used]
