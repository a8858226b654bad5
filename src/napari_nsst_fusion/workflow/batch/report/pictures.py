"""Three planes of a result, and of each source under the reference's edges."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from io import BytesIO
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ....geometry.sections import Section, cut, normals_of, sections_through
from ....image import SpatialImage
from ....methods.colour import luma
from ...figures.outlines import Outline, outlines_in
from ...legend import as_rgb

#: Pixels along the longest side of a volume; a lone plane gets twice as many.
_SIDE = 240
#: A larger share of red pixels hides what they are drawn on.
_MOST_EDGES = 0.04
_EDGE = (255, 64, 48)


class Picture(NamedTuple):
    """One plane, with its name and its marks of orientation."""

    plane: str
    left: str
    top: str
    #: In base 64.
    jpeg: str


def pictures(
    fused: SpatialImage,
    sources: Sequence[SpatialImage],
    point: Sequence[float] | None,
    labels: SpatialImage | None = None,
) -> list[list[Picture]]:
    """Draw the result, then each source but the first under the first's edges.

    The planes cross at a world `point`, or else in the middle. Regions are
    outlined on the result.
    """
    sections, (planes,) = _planes([fused], point)
    low, high = fused.metadata.get('value_range') or (0, 1)
    planes = [(plane - low) / (high - low) for plane in planes]
    lines = outlines_in(labels, sections, _frame(labels)) if labels else ()
    rows = [_named(sections, planes, lines)]
    if sources:
        sections, by_source = _planes(sources, point)
        edges, others = (
            list(map(_edges, by_source[0])),
            map(_stretched, by_source[1:]),
        )
        rows += [_named(sections, map(_under, grey, edges)) for grey in others]
    return rows


def _named(
    sections: Sequence[Section],
    planes: Iterable[np.ndarray],
    outlines: Sequence[Sequence[Outline]] = (),
) -> list[Picture]:
    named = []
    for section, plane, lines in zip_longest(sections, planes, outlines):
        left, _, top, _ = section.marks or [''] * 4
        named.append(
            Picture(section.name, left, top, _jpeg(plane, lines or ()))
        )
    return named


def _planes(
    images: Sequence[SpatialImage], point: Sequence[float] | None
) -> tuple[list[Section], list[list[np.ndarray]]]:
    """Cut images of one grid into (y, x, colour) planes of square pixels."""
    grid = images[0]
    sections = sections_through(grid, point, normals_of(grid))
    sizes = np.array([section.size for section in sections])
    side = _SIDE if len(sections) > 1 else 2 * _SIDE
    sizes = np.maximum(sizes * side / sizes.max(), 1).round()
    planes = cut(images, sections, _frame(grid))
    return sections, [list(map(_resized, cuts, sizes)) for cuts in planes]


def _frame(image: SpatialImage) -> dict[str, int]:
    return {'t': image.length('t') // 2, 'c': 0}


def _resized(plane: np.ndarray, shape: np.ndarray) -> np.ndarray:
    size = int(shape[1]), int(shape[0])
    channels = np.moveaxis(np.atleast_3d(plane)[..., :3], -1, 0)
    resized = (
        Image.fromarray(np.ascontiguousarray(channel, np.float32)).resize(
            size, Image.Resampling.BILINEAR
        )
        for channel in channels
    )
    return np.dstack([np.asarray(channel) for channel in resized])


def _stretched(planes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return grey planes in which faint tissue shows beside bone or uptake."""
    greys = [luma(plane) for plane in planes]
    values = np.concatenate([grey[np.isfinite(grey)] for grey in greys])
    if not values.size or values.min() == values.max():
        return [grey * 0 for grey in greys]
    # Half by rank, as in histogram equalisation, and half by value.
    knots = np.unique(np.quantile(values, [*np.linspace(0, 0.99, 12), 1]))
    by_value = np.interp(knots, knots[[0, max(len(knots) - 2, 1)]], (0, 1))
    levels = (np.linspace(0, 1, len(knots)) + by_value) / 2
    return [np.interp(grey, knots, levels) for grey in greys]


def _edges(plane: np.ndarray) -> np.ndarray:
    from skimage.feature import canny

    grey = luma(plane)
    known = np.isfinite(grey)
    # Not by rank, which would raise the noise of even tissue into edges.
    ends = np.percentile(grey[known], (0.5, 99.5)) if known.any() else (0, 1)
    scaled = np.interp(np.where(known, grey, 0), ends, (0, 1))
    for strength in (0.25, 0.45, 0.8):
        edges = canny(scaled, 2.5, strength / 2.5, strength, mask=known)
        if edges.mean() < _MOST_EDGES:
            break
    return edges


def _under(plane: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(edges[..., None], np.divide(_EDGE, 255), plane[..., None])


def _jpeg(plane: np.ndarray, outlines: Sequence[Outline]) -> str:
    colours = np.eye(3) if plane.shape[-1] == 3 else np.ones((1, 3))
    picture = Image.fromarray(as_rgb(plane, colours))
    pen, last = ImageDraw.Draw(picture), np.subtract(picture.size, 1)
    for colour, lines in outlines:
        for ends in np.minimum(lines * picture.size, last).reshape(-1, 4):
            pen.line(ends.tolist(), colour, width=2)
    picture.save(file := BytesIO(), 'JPEG', quality=80, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()
