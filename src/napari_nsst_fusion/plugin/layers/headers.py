"""Catches layers that are not where their files say."""

from __future__ import annotations

from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from ... import io
from ...errors import FusionError
from ...geometry.orientation import as_volume
from ...image import SpatialImage, corners_of
from ...io.formats import TIFF
from .conversion import Snapshot

_TOLERANCE_VOXELS = 0.1


class MisplacedError(FusionError):
    """Layers from another reader that disagree with their files."""

    def __init__(self, sources: Sequence[Snapshot]) -> None:
        self.sources = sources
        names = ' and '.join(repr(source.image.name) for source in sources)
        self.cause = (
            f'Another reader opened {names} with a position, voxel size '
            'or axis order '
            "that disagrees with the file's header"
        )
        super().__init__(
            f"{self.cause}; reopen with plugin='napari-nsst-fusion', or pass "
            'trust_layers=True to fuse the layers as they are shown.'
        )


def check_positions(
    sources: Sequence[Snapshot], trusted: Container[str] = ()
) -> None:
    """Refuse sources whose place is in doubt, but for `trusted` files."""
    doubted = [s for s in sources if s.foreign_path not in trusted]
    if wrong := [source for source in doubted if _misplaced(source)]:
        raise MisplacedError(wrong)
    # A scan is turned for display, so a bare array may have either order.
    images = [source.image for source in sources]
    placed = next((i for i in images if i.has_geometry), None)
    unplaced = next((i for i in images if not i.has_geometry), None)
    if placed is not None and unplaced is not None:
        raise FusionError(
            f'{unplaced.name!r} has no scale or position, but '
            f'{placed.name!r} is placed in {placed.units}; set its scale and '
            'translate, or open it with the NSST Fusion reader.'
        )


def _misplaced(source: Snapshot) -> bool:
    path = source.foreign_path
    if path is None or not Path(path).exists():
        return False
    kind = io.format_of(path)
    if kind is TIFF:
        scans = _described_tiffs(path)
    elif kind is not None and kind.space == 'RAS':
        scans = [scan for scan in io.read_all(path) if scan.has_geometry]
    else:
        return False
    return bool(scans) and not any(_agree(source.image, s) for s in scans)


def _described_tiffs(path: str) -> list[SpatialImage]:
    """Return those with a voxel size, or channels to mistake for depth."""
    try:
        images = io.read_all(path)
    except FusionError:
        # Such as CMYK, which another reader may have converted.
        return []
    return [i for i in images if i.has_geometry or {'z', 'c'} <= set(i.axes)]


def _agree(layer: SpatialImage, scan: SpatialImage) -> bool:
    layer, scan = as_volume(layer), as_volume(scan)
    if not scan.has_geometry:
        return layer.spatial_shape == scan.spatial_shape
    corners = corners_of(scan.spatial_shape)
    in_world = scan.affine_in(layer.units) @ corners
    found = (np.linalg.inv(layer.affine) @ in_world)[:3]
    # Readers keep the file's axes or reverse them, and none flips one.
    return any(
        layer.spatial_shape[::step] == scan.spatial_shape
        and np.abs(found[::step] - corners[:3]).max() < _TOLERANCE_VOXELS
        for step in (1, -1)
    )
