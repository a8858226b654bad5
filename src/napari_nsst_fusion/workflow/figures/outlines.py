"""Where to cut through regions, and the lines around them in a plane."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...geometry.orientation import at_frame
from ...geometry.sections import Section, cut
from ...image import SpatialImage
from ...io.labels import layers_of, region_colours, regions_of


class Outline(NamedTuple):
    """The edges of the regions of one colour."""

    #: '#RRGGBB'.
    colour: str
    #: (line, end, xy), as shares of the plane from its top left corner.
    lines: np.ndarray


def middle_of(labels: SpatialImage) -> list[float] | None:
    """Return a world point in the regions, where planes cut most of them."""
    depth = sum(at_frame(layer, {}).data > 0 for layer in layers_of(labels))
    voxel = []
    if not np.any(depth):
        return None
    while np.ndim(depth):
        sums = np.sum(depth, axis=tuple(range(1, np.ndim(depth))))
        best = np.flatnonzero(sums == sums.max())
        voxel.append(best[len(best) // 2])
        depth = np.take(depth, voxel[-1], axis=0)
    return list(labels.affine @ (*[*voxel, 0][:3], 1))[:3]


def outlines_in(
    labels: SpatialImage, sections: Sequence[Section], frame: Mapping[str, int]
) -> list[list[Outline]]:
    """Return the outlines in each section."""
    layers = layers_of(labels)
    found: list[list[Outline]] = [[] for _ in sections]
    for layer, planes in zip(
        layers, cut(layers, sections, frame), strict=True
    ):
        for own, plane in zip(found, planes, strict=True):
            owners, lines = _edges(plane[..., 0])
            colours = np.array(region_colours(layer, owners.tolist()))
            own += [Outline(f'#{c}', lines[colours == c]) for c in {*colours}]
    return [sorted(own, key=lambda outline: outline.colour) for own in found]


def named_colours(labels: SpatialImage) -> list[tuple[str, str]]:
    """Return the name and '#RRGGBB' of each region that a result shows."""
    found = []
    for layer in layers_of(labels):
        names = {region.label: region.name for region in regions_of(layer)}
        present = np.unique(layer.data[layer.data > 0]).tolist()
        for label, code in zip(
            present, region_colours(layer, present), strict=True
        ):
            found.append((names.get(label, f'region {label}'), f'#{code}'))
    return found


def _edges(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel side that bounds a label, and that label."""
    owners, lines, padded = [], [], np.pad(plane, 1)
    for y, x in (-1, 0), (1, 0), (0, -1), (0, 1):
        beside = np.roll(padded, (-y, -x), (0, 1))[1:-1, 1:-1]
        rows, columns = np.nonzero((plane > 0) & (plane != beside))
        middles = np.c_[columns + (x + 1) / 2, rows + (y + 1) / 2]
        lines.append(middles[:, None] + np.outer((-0.5, 0.5), (y, x)))
        owners.append(plane[rows, columns])
    return np.concatenate(owners), np.concatenate(lines) / plane.shape[::-1]
