"""Putting every source on one grid, with the plane to fuse last.

`lay_out` chooses that grid from the headers, and `align` brings the sources
onto it. Only registration reads any voxels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import FusionError, Keyword
from ..image import UNSTATED_Z_STEP, Array, Grid, SpatialImage
from ..lazy.chunks import Box, slices_of
from ..lazy.memory import sliced
from ..spatial.masks import Mask
from .extents import TIE, box_on, cut_off, grid_of_box, index_map, union_grid
from .grid_map import match_grids
from .groups import chosen_leaders, leaders
from .orientation import (
    FRAME_AXES,
    Orientation,
    frame_axes,
    nearest_orientation,
)
from .placement import (
    at_one_depth,
    check_spaces,
    in_one_world,
    same_voxels,
    source_labels,
)
from .registration import is_checked, register_all
from .resampling import resampled_data
from .transforms import converted, world_between

_FRAME_NAMES = {'t': 'time points', 'c': 'channels', 'q': 'frames'}
#: A header in the wrong unit makes voxels about a thousand times another's.
#: Their true sizes may hide some of that; then the whole image is far off too.
_WRONG_UNIT, _DOUBTFUL_UNIT = 900, 150
_RIGID = Keyword('registration', 'rigid')


@dataclass(frozen=True, eq=False)
class Layout:
    """Sources in one world, and the grid that they are to share."""

    images: Sequence[SpatialImage]
    #: What messages call each.
    labels: Sequence[str]
    transforms: Sequence[Any]
    registration: str
    reference: int
    #: The frames of all the sources, then the reference's spatial axes, which
    #: a union extends.
    grid: Grid
    #: The plane to fuse, counted in the grid's spatial axes.
    plane_axes: tuple[int, ...]
    #: From the storage order to (*frames, [z,] y, x), with that plane last.
    orientation: Orientation
    #: The grid in that order.
    working: Grid
    #: Whether the grid holds every source, and is as fine as any of them.
    is_union: bool = False
    is_finest: bool = False
    #: What guides a registration, as in a recipe.
    starts: Sequence[Any] = ()
    moves_with: Sequence[int | None] = ()
    region: SpatialImage | None = None
    #: Once scans are registered, the source whose transform each has taken.
    leaders: Sequence[int] = ()

    def united(self, *, finest: bool, plane_axes: Any) -> Layout:
        """Return the layout on a grid that holds every source."""
        reference = self.images[self.reference]
        union = union_grid(
            self.images, reference, self.transforms, finest=finest
        )
        frames = {axis: self.grid.length(axis) for axis in self._frames}
        placed = _placed(union, frames, plane_axes)
        return replace(self, is_union=True, is_finest=finest, **placed)

    def moved(self, transforms: Sequence[Any]) -> Layout:
        """Return the layout with other transforms, which a union follows."""
        layout = replace(self, transforms=transforms)
        if not self.is_union:
            return layout
        return layout.united(finest=self.is_finest, plane_axes=self.plane_axes)

    def placed(self, image: SpatialImage, transform: Any) -> Array | None:
        """Return an image on the grid, resampled only if it must be."""
        view = self.on_grid(image, transform)
        return self.resampled(image, transform) if view is None else view

    def part(self, image: SpatialImage, transform: Any, box: Box) -> Array:
        """Return an image as (..., y, x, channel), in a box of the grid."""
        lengths = [stop - start for start, stop in box]
        array = None
        if all(lengths):
            working = grid_of_box(self.working, box)
            grid = self.orientation.undo(working)
            array = replace(self, grid=grid, working=working).placed(
                image, transform
            )
        if array is None:
            frames = map(image.length, self._frames)
            shape = *frames, *lengths, image.length('s')
            return np.broadcast_to(np.float32(np.nan), shape)
        return array if image.is_colour else sliced(array, (..., None))

    def on_grid(self, image: SpatialImage, transform: Any) -> Array | None:
        """Return a view of an image whose voxels are the grid's, or None."""
        if transform is None and same_voxels(image, self.grid):
            return self._with_frames(self.orientation.apply(image)).data
        source, mapping = match_grids(image, self.working, transform)
        if not mapping.is_identity:
            return None
        data = self._with_frames(source).data
        depth = (*[slice(None)] * len(self._frames), 0)
        return sliced(data, depth) if self._is_plane else data

    def resampled(self, image: SpatialImage, transform: Any) -> Array | None:
        """Return an image lazily on the grid, or None if it lies outside."""
        source, mapping = match_grids(image, self.working, transform)
        if not mapping.overlaps():
            return None
        source = self._with_frames(source)
        return resampled_data(source, mapping, plane=self._is_plane)

    @property
    def _frames(self) -> str:
        return frame_axes(self.working)

    @property
    def _is_plane(self) -> bool:
        return len(self.working.spatial_axes) == 2

    def _with_frames(self, image: SpatialImage) -> SpatialImage:
        own = frame_axes(image)
        if own == self._frames:
            return image
        index = tuple(slice(None) if a in own else None for a in self._frames)
        axes = self._frames + image.axes[len(own) :]
        return replace(image, data=sliced(image.data, index), axes=axes)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Sources on one grid, and the way back to the reference's layout."""

    #: Its transforms include those that registration found.
    layout: Layout
    #: Each laid out (*frames, [z,] y, x[, s]).
    arrays: tuple[Array, ...]
    #: The sources that were not on the grid already.
    resampled: tuple[int, ...]
    #: What an image on the grid inherits from the sources.
    metadata: dict[str, Any]
    #: The sources on which a registration that was not asked for failed.
    unregistered: tuple[int, ...] = ()

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        """Along ([z,] y, x), the voxels outside which each array is NaN."""
        layout = self.layout
        whole = tuple((0, n) for n in layout.working.spatial_shape)
        return tuple(
            box_on(layout.images[i], layout.working, layout.transforms[i])
            if i in self.resampled
            else whole
            for i in range(len(self.arrays))
        )

    @cached_property
    def parts(self) -> tuple[Array, ...]:
        """Each source as recorded, (..., y, x, channel) in its box alone."""
        layout = self.layout
        return tuple(
            map(layout.part, layout.images, layout.transforms, self.boxes)
        )

    @property
    def is_mosaic(self) -> bool:
        """Whether the grid is a union of sources that cover parts of it."""
        return self.layout.is_union and len(set(self.boxes)) > 1

    def with_channel_axis(self) -> list[Array]:
        """Return the arrays, the grey ones with a last axis of length 1."""
        grey = len(self.layout.working.axes)
        return [
            sliced(a, (..., None)) if a.ndim == grey else a
            for a in self.arrays
        ]

    def for_sampling(self) -> list[Array]:
        """Return `with_channel_axis`, a mosaic's cut to where they have data.

        That is their common part if they have one, and else equal middles.
        """
        if not self.is_mosaic:
            return self.with_channel_axis()
        starts, stops = np.transpose(self.boxes, (2, 0, 1))
        shape = stops.min(axis=0) - starts.max(axis=0)
        smallest = (stops - starts).min(axis=0)
        if (shape >= smallest / 4).all():
            starts = starts.max(axis=0) - starts
        else:
            starts, shape = (stops - starts - smallest) // 2, smallest
        boxes = np.stack([starts, starts + shape], axis=-1).tolist()
        return [
            sliced(part, (..., *slices_of(box), slice(None)))
            for part, box in zip(self.parts, boxes, strict=True)
        ]

    def restore(
        self, array: Array, colour: bool, name: str = '', **metadata: Any
    ) -> SpatialImage:
        """Return an array of this layout in the reference's storage order."""
        grid = self.layout.working
        image = grid.holding(
            array,
            grid.axes + 's' * colour,
            name=name,
            metadata=self.metadata | metadata,
        )
        return self.layout.orientation.undo(image)


def lay_out(
    images: Sequence[SpatialImage],
    *,
    reference: int | None = None,
    plane_axes: Sequence[int | str] | None = None,
    transforms: Sequence[Any] | None = None,
    registration: str = 'none',
    starts: Sequence[Any] = (),
    moves_with: Sequence[int | None] = (),
    region: Mask | None = None,
    coplanar: bool = False,
    labels: Sequence[str] = (),
) -> Layout:
    """Choose the grid and the plane; the keywords are those of a recipe.

    With `coplanar`, planes at different depths are laid on each other.
    """
    transforms = transforms or [None] * len(images)
    if moves_with:
        transforms = [
            transforms[leader if transforms[n] is None else n]
            for n, leader in enumerate(chosen_leaders(moves_with))
        ]
    labels = labels or source_labels(images)
    moved = [registration != 'none' or t is not None for t in transforms]
    images = in_one_world(images, moved, labels)
    index = reference_index(images, reference, transforms)
    transforms = [
        t if t is None else converted(t, world_between(images[index], image))
        for t, image in zip(transforms, images, strict=True)
    ]
    _check_voxel_sizes(images, index, transforms, labels)
    if coplanar:
        images = at_one_depth(images, images[index])
    placed = _placed(images[index], _shared_frames(images, labels), plane_axes)
    layout = Layout(images, labels, transforms, registration, index, **placed)
    mask = region.on(images[index]) if region else None
    return replace(layout, starts=starts, moves_with=moves_with, region=mask)


def align(
    layout: Layout, *, accept_frames: bool = False, must_register: bool = True
) -> Alignment:
    """Register the sources if asked, and bring them onto the grid lazily."""
    images, labels, reference = layout.images, layout.labels, layout.reference
    if not (accept_frames or any(layout.starts)):
        # Registration would not find the half turn between the two.
        free = [i for i, t in enumerate(layout.transforms) if t is None]
        check_spaces(
            [images[i] for i in free],
            [labels[i] for i in free],
            'pass ',
            Keyword('accept_frames'),
        )
        _check_z_steps([images[i] for i in free], [labels[i] for i in free])
    failed: list[int] = []
    if is_checked(layout.registration):
        found = leaders(images, layout.moves_with, layout.starts)
        layout = replace(layout, leaders=found)
    if layout.registration != 'none':
        transforms = register_all(
            images,
            reference,
            layout.transforms,
            method=layout.registration,
            labels=labels,
            on_failure=None if must_register else failed.append,
            region=layout.region,
            leaders=layout.leaders,
            starts=layout.starts,
        )
        layout = layout.moved(transforms)
    unmoved = [i for i, t in enumerate(layout.transforms) if t is None]
    unmoved.sort(key=lambda i: i != reference)
    if not accept_frames:
        _check_frames_of_reference(layout, unmoved)
    metadata = _grid_metadata(images, unmoved)
    alignment = Alignment(layout, *onto_grid(layout), metadata, tuple(failed))
    if layout.is_union and (apart := cut_off(alignment.boxes, reference)):
        others = ' and the sources that join it' * (len(images) > 2)
        raise _no_overlap(labels[apart[0]], labels[reference] + others)
    return alignment


def onto_grid(layout: Layout) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """Return the sources on the grid, and which of them were resampled."""
    images, labels = layout.images, layout.labels
    arrays = list(map(layout.on_grid, images, layout.transforms))
    resampled = tuple(i for i, array in enumerate(arrays) if array is None)
    for i in resampled:
        arrays[i] = layout.resampled(images[i], layout.transforms[i])
        if arrays[i] is None:
            raise _no_overlap(labels[i], labels[layout.reference])
    return tuple(arrays), resampled


def _no_overlap(label: str, other: str) -> FusionError:
    return FusionError(
        f'{label} and {other} do not overlap in space; check that they show '
        'one subject and that their units are right, or use ',
        _RIGID,
        '.',
    )


def reference_index(
    grids: Sequence[Grid], chosen: int | None, transforms: Sequence[Any]
) -> int:
    count = len(grids)
    if chosen is not None:
        if not -count <= chosen < count:
            raise FusionError(
                Keyword('reference', chosen),
                f' is not one of the {count} sources; give 0 to {count - 1}.',
            )
        return chosen % count
    # Transforms start from the reference, so it is a source that has none.
    candidates = [i for i in range(count) if transforms[i] is None]
    sizes = {i: _voxel_size(grids[i]) for i in candidates or range(count)}
    return next(i for i in sizes if sizes[i] <= TIE * min(sizes.values()))


def _voxel_size(grid: Grid) -> float:
    steps = grid.affine_in('mm')[:3, : len(grid.spatial_axes)]
    return float(np.exp(np.log(np.linalg.norm(steps, axis=0)).mean()))


def _check_voxel_sizes(
    grids: Sequence[Grid],
    reference: int,
    transforms: Sequence[Any],
    labels: Sequence[str],
) -> None:
    first = grids[reference]
    for grid, transform, label in zip(grids, transforms, labels, strict=True):
        if same_voxels(grid, first):
            continue
        steps = index_map(grid, first, transform)[:3, : len(grid.spatial_axes)]
        size = np.linalg.norm(first.affine[:3, :3] @ steps, axis=0)
        voxels = size.min() / first.spacing.min()
        whole = (size * grid.spatial_shape).max() / (
            first.spacing * first.spatial_shape
        ).max()
        voxels, whole = (max(ratio, 1 / ratio) for ratio in (voxels, whole))
        if voxels > _WRONG_UNIT or min(voxels, whole) > _DOUBTFUL_UNIT:
            raise FusionError(
                f'{label} has voxels of {grid.spacing.min():.3g} {grid.units} '
                f'and {labels[reference]} of {first.spacing.min():.3g} '
                f'{first.units}, a factor of {voxels:,.0f}; correct the units '
                'in the wrong header, or if both are right, give a coarser '
                'copy of the finer one.'
            )


def _placed(
    reference: Grid,
    frames: dict[str, int],
    plane_axes: Sequence[int | str] | None,
) -> dict[str, Any]:
    """Return the fields of a `Layout` that follow from its reference."""
    orientation, plane = _plane_last(reference, plane_axes)
    grid = Grid(
        (*frames.values(), *reference.spatial_shape),
        reference.affine,
        ''.join(frames) + reference.spatial_letters,
        reference.units,
        reference.has_geometry,
    )
    return {
        'grid': grid,
        'plane_axes': plane,
        'orientation': orientation,
        'working': orientation.apply(grid),
    }


def _plane_last(
    reference: Grid, chosen: Sequence[int | str] | None
) -> tuple[Orientation, tuple[int, ...]]:
    """Return the orientation that puts the plane last, and `plane_axes`."""
    orientation = nearest_orientation(reference)
    letters = reference.spatial_letters
    count = len(letters)
    if chosen is None:
        steps = reference.spacing if reference.has_geometry else 1
        thin = np.array(reference.spatial_shape) == 1
        spacing = np.where(thin, np.inf, steps)
        normal = next(
            axis
            for axis in map(letters.index, orientation.order)
            if spacing[axis] * TIE >= spacing.max()
        )
        plane = {0, 1} if count == 2 else {0, 1, 2} - {normal}
    else:
        plane = set(reference.plane(chosen))
    for axis in set(range(count)) - plane:
        position = orientation.order.index(letters[axis])
        orientation = orientation.with_first(position)
    return orientation, tuple(sorted(plane))


def _shared_frames(
    grids: Sequence[Grid], labels: Sequence[str]
) -> dict[str, int]:
    """Return the length of each frame axis that any source has."""
    frames = {}
    for axis in FRAME_AXES:
        owners = {
            grid.length(axis): label
            for grid, label in zip(grids, labels, strict=True)
            if axis in grid.axes
        }
        if owners:
            frames[axis] = max(owners)
        owners.pop(1, None)
        if len(owners) > 1:
            (m, first), (n, second), *_ = owners.items()
            raise FusionError(
                f'{first} has {m} {_FRAME_NAMES[axis]} and {second} has {n}; '
                'give sources with as many, or with only one.'
            )
    return frames


def _check_z_steps(
    images: Sequence[SpatialImage], labels: Sequence[str]
) -> None:
    """Refuse to place planes by a guess, unless all match one to one."""
    if all(_has_planes_of(image, images[0]) for image in images):
        return
    for image, label in zip(images, labels, strict=True):
        if 'z' in image.axes and image.metadata.get('z_step_unknown'):
            step = image.spacing[image.spatial_letters.index('z')]
            raise FusionError(
                f'{label} does not say how far apart its planes are; save it '
                'as one stack with its z step, or pass ',
                Keyword('accept_frames'),
                f' if that is {step:.3g} {image.units}.',
            )


def _has_planes_of(image: SpatialImage, other: SpatialImage) -> bool:
    """Tell whether two images differ at most in where they lie sideways."""
    ours, theirs = image.affine.copy(), other.affine
    ours[:2, 3] = theirs[:2, 3]
    return same_voxels(replace(image, affine=ours), other)


def _check_frames_of_reference(layout: Layout, unmoved: list[int]) -> None:
    frames = {
        uid: layout.labels[i]
        for i in unmoved
        if (uid := layout.images[i].metadata.get('frame_of_reference'))
    }
    if len(frames) > 1:
        first, second, *_ = frames.values()
        raise FusionError(
            f'{first} and {second} have different DICOM frames of reference, '
            'so their positions may not agree; use ',
            _RIGID,
            ', or ',
            Keyword('accept_frames'),
            ' if they do.',
        )


def _grid_metadata(
    images: Sequence[SpatialImage], unmoved: list[int]
) -> dict[str, Any]:
    """Inherit from the reference first; a moved source has another frame."""
    in_place = [images[i] for i in unmoved]
    volumes = [image for image in in_place if 'z' in image.axes]
    donors = {
        'frame_of_reference': in_place,
        'dicom_reference': [*in_place, *images],
        'dicom_patient': [*in_place, *images],
        'time_step': [image for image in images if 't' in image.axes],
        **dict.fromkeys(UNSTATED_Z_STEP, volumes[:1]),
    }
    return {
        key: image.metadata[key]
        for key in donors
        for image in reversed(donors[key])
        if image.metadata.get(key)
    }
