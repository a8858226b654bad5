"""Transposing and flipping images, with no change to where they lie."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ..image import SPATIAL_AXES, Grid, SpatialImage, index_affine
from ..lazy.memory import sliced

#: Axes that are neither space nor colour, in the order that they lead in.
FRAME_AXES = 'tcq'
Placed = TypeVar('Placed', bound=Grid)


@dataclass(frozen=True)
class Orientation:
    """An order and a direction for the spatial axes of an image.

    Attributes
    ----------
    stored : str
        The image's axes as they are.
    order : str
        The letters of its spatial axes, in their new order.
    flipped : str
        The letters of those that are reversed.
    names : str
        What the axes in `order` are called afterwards.
    """

    stored: str
    order: str
    flipped: str
    names: str

    def apply(self, image: Placed) -> Placed:
        """Return a view laid out (*frames, *order[, s])."""
        frames = frame_axes(image)
        axes = frames + self.order + 's' * image.is_colour
        moved = image.rearranged(axes, self.flipped)
        return _renamed(moved, self.order, self.names)

    def undo(self, image: Placed) -> Placed:
        """Return a view in the stored order; frames and colour may differ."""
        image = _renamed(image, self.names, self.order)
        kept = ''.join(a for a in self.stored if a in image.axes and a != 's')
        new = ''.join(a for a in frame_axes(image) if a not in kept)
        # Formats that store x first, as NIfTI does, store frames last.
        axes = kept + new if kept[0] == 'x' else new + kept
        return image.rearranged(axes + 's' * image.is_colour, self.flipped)

    def with_first(self, position: int) -> Orientation:
        """Return this orientation with one of `order` moved to the front."""
        order, names = (
            text[position] + text[:position] + text[position + 1 :]
            for text in (self.order, self.names)
        )
        return replace(self, order=order, names=names)


def _renamed(image: Placed, old: str, new: str) -> Placed:
    if old == new:
        return image
    return replace(image, axes=image.axes.replace(old, new))


def nearest_orientation(image: Grid) -> Orientation:
    """Return the orientation that runs most nearly up world z, y and x.

    An image without geometry is ordered by the names of its axes.
    """
    affine = image.affine if image.has_geometry else index_affine(image.axes)
    return orientation_along(image.axes, affine[2::-1, :3])


def to_world_axes(image: SpatialImage) -> SpatialImage:
    """Return a view laid out (*frames, [z,] y, x[, s]), in the same place."""
    return nearest_orientation(image).apply(image)


def orientation_along(axes: str, steps: np.ndarray) -> Orientation:
    """Return the orientation that best follows three target axes.

    `steps[i, j]` is how far a step on spatial axis j goes along target i.
    """
    return _best_orientation(axes, tuple(map(tuple, steps.tolist())))


@lru_cache(maxsize=64)
def _best_orientation(axes: str, rows: tuple[Any, ...]) -> Orientation:
    steps = np.array(rows)
    letters = [a for a in axes if a in SPATIAL_AXES]
    cosines = dict(
        zip(letters, (steps / np.linalg.norm(steps, axis=0)).T, strict=False)
    )

    def closeness(pairs: list[tuple[int, str]]) -> tuple[float, ...]:
        fit = sum(abs(cosines[a][target]) for target, a in pairs)
        # At 45 degrees the directions decide, never the storage order.
        upward = [cosines[a] * np.copysign(1, cosines[a][t]) for t, a in pairs]
        return tuple(np.round([fit, *np.concatenate(upward)], 6))

    best = max(
        (
            sorted(zip(targets, letters, strict=True))
            for targets in itertools.permutations(range(3), len(letters))
        ),
        key=closeness,
    )
    return Orientation(
        stored=axes,
        order=''.join(a for _, a in best),
        flipped=''.join(a for target, a in best if cosines[a][target] < 0),
        names=''.join('zyx'[target] for target, _ in best),
    )


def frame_axes(image: Grid) -> str:
    return ''.join(a for a in FRAME_AXES if a in image.axes)


def at_frame(
    image: SpatialImage, frame: Mapping[str, int], keep: str = ''
) -> SpatialImage:
    """Return one frame. An axis of length one serves for every frame."""
    for letter in frame_axes(image).replace(keep, ''):
        last = image.length(letter) - 1
        image = image.sliced(letter, min(max(frame.get(letter, 0), 0), last))
    return image


def as_volume(image: SpatialImage) -> SpatialImage:
    """Return a plane as a volume one voxel thick, its normal first."""
    if len(image.spatial_axes) == 3:
        return image
    first = image.spatial_axes[0]
    (normal,) = set(SPATIAL_AXES) - set(image.axes)
    return replace(
        image,
        data=sliced(image.data, (slice(None),) * first + (None,)),
        axes=image.axes[:first] + normal + image.axes[first:],
        affine=image.affine[:, [2, 0, 1, 3]],
    )


def is_anatomical(image: SpatialImage) -> bool:
    """Tell a scan, whose world is RAS, from a picture."""
    if 'space' in image.metadata or not image.has_geometry:
        return image.metadata.get('space') == 'RAS'
    # A picture's rows and columns run along +y and +x; a scan's seldom do.
    count = len(image.spatial_axes)
    picture = index_affine('zyx'[-count:])[:3, :count] * image.spacing
    return image.units == 'mm' and not np.allclose(
        image.affine[:3, :count], picture
    )


def direction_letters(direction: Any) -> str:
    """Name a direction in RAS, with a second letter if it is oblique.

    Examples
    --------
    >>> direction_letters([-1, 0.1, 0]), direction_letters([0, 2, -3])
    ('L', 'IA')
    """
    lengths = np.abs(direction)
    return ''.join(
        ('LPI', 'RAS')[int(direction[axis] > 0)][axis]
        for axis in np.argsort(-lengths)[:2]
        if lengths[axis] > lengths.max() * np.tan(np.pi / 8)
    )
