"""Fusing tiles and views that each cover a part of the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import FusionWarning, Keyword
from ...geometry.alignment import Alignment, Layout, onto_grid
from ...geometry.extents import finest_voxels, lie_apart
from ...geometry.placement import same_voxels
from ...image import Array
from ...methods import Method
from ...recipe import Recipe
from .brightness import fitted_gains, scaled
from .feathering import Feathering
from .overlaps import common_share, largest_share
from .positions import as_transforms, fitted_moves
from .sheets import Sheets

#: Sources that share less than this are tiles, which meet only to be joined.
_TILES = 0.5
#: Those that share more are one view, such as two slices of a stack.
_ONE_VIEW = 0.9


@dataclass(frozen=True, eq=False)
class Joins:
    """How a method's sources are made to meet without a seam."""

    #: Whether the sources are parts of a scene, and not slices of a stack.
    are_parts: bool = False
    #: The (source, channel) factors by which the aligned arrays were matched.
    gains: np.ndarray | None = None
    feathering: Feathering | None = None
    #: Whether a block can be fused from only the sources that reach it.
    is_sparse: bool = False
    notes: tuple[FusionWarning, ...] = ()

    def for_fusing(
        self, alignment: Alignment, kinds: Sequence[object]
    ) -> tuple[list[Array], Sheets | None]:
        """Return the arrays to fuse: the sources, or else the sheets given.

        Only tiles of one kind share a sheet.
        """
        if not self.feathering:
            return alignment.with_channel_axis(), None
        sheets = Sheets.of(alignment.boxes, kinds)
        parts = self.matched(alignment.parts, alignment)
        return self.feathering.apply(alignment, parts, sheets), sheets

    def matched(
        self, arrays: tuple[Array, ...], alignment: Alignment
    ) -> tuple[Array, ...]:
        if self.gains is None:
            return arrays
        axes = alignment.layout.working.axes
        pairs = zip(arrays, self.gains, strict=True)
        return tuple(scaled(array, gains, axes) for array, gains in pairs)


def with_extent(layout: Layout, method: Method) -> Layout:
    """Extend the grid to the union, if the recipe or the method wants it."""
    recipe = method.recipe
    if recipe.grid == 'union' or (
        recipe.grid is None and _needs_union(layout, method)
    ):
        return layout.united(
            finest=method.finest_grid, plane_axes=recipe.plane_axes
        )
    return layout


def joined(alignment: Alignment, method: Method) -> tuple[Alignment, Joins]:
    """Move tiles into place and match views, if the method joins them."""
    if not alignment.layout.is_union:
        return alignment, Joins()
    # A tile with fewer frames or colours than the rest gets them by mixing.
    is_alike = len({a.shape for a in alignment.with_channel_axis()}) == 1
    is_sparse = alignment.is_mosaic and is_alike
    share = largest_share(alignment.boxes)
    # Brightness that changes with depth in a stack is the specimen's own.
    if not method.joins_tiles or (method.fuses_stacks and share > _ONE_VIEW):
        return alignment, Joins(is_sparse=is_sparse)
    are_views = not method.fuses_stacks and (
        common_share(alignment.boxes) >= _TILES
    )
    notes: tuple[FusionWarning, ...] = ()
    if is_sparse and not are_views and share <= _ONE_VIEW:
        alignment, notes = _in_place(alignment, method.recipe)
    matches = method.recipe.match_exposure
    # Hounsfield units and uptake values mean the same in every scan.
    is_calibrated = any(
        image.metadata.get('value_units') for image in alignment.layout.images
    )
    gains = None
    if (
        is_alike
        and not is_calibrated
        and (are_views if matches is None else matches)
    ):
        gains = fitted_gains(alignment)
    feathering = Feathering(throughout=not are_views)
    joins = Joins(
        True, gains, feathering if is_sparse else None, is_sparse, notes
    )
    if gains is None:
        return alignment, joins
    arrays = joins.matched(alignment.arrays, alignment)
    return replace(alignment, arrays=arrays), joins


def _in_place(
    alignment: Alignment, recipe: Recipe
) -> tuple[Alignment, tuple[FusionWarning, ...]]:
    """Move misplaced tiles, unless the recipe says where they lie."""
    layout = alignment.layout
    is_given = any(recipe.wishes.get('transforms', ()))
    may_move = 'registration' in recipe.found.values and not is_given
    # Transforms that were found earlier from these tiles still hold.
    if not (may_move and any(recipe.transforms or ())):
        moves = fitted_moves(alignment)
        if not moves.any():
            return alignment, ()
        if not may_move:
            return alignment, (_misplaced(np.hypot(*moves.T), layout),)
        layout = layout.moved(as_transforms(moves, alignment))
        arrays, resampled = onto_grid(layout)
        alignment = replace(
            alignment, layout=layout, arrays=arrays, resampled=resampled
        )
    shifts = [t[:3, 3] for t in layout.transforms if t is not None]
    note = FusionWarning(
        f'To match their overlaps, {len(shifts)} of {len(layout.images)} '
        f'tiles were moved by up to {max(map(np.linalg.norm, shifts)):.3g} '
        f'{layout.grid.units} from their recorded positions; ',
        Keyword('registration', 'none'),
        ' leaves them there.',
    )
    return alignment, (note,)


def _misplaced(distances: np.ndarray, layout: Layout) -> FusionWarning:
    return FusionWarning(
        f'{layout.labels[int(distances.argmax())]} matches its neighbours '
        f'best {distances.max():.0f} pixels from where it lies, so overlaps '
        'may show things twice; leave ',
        Keyword('registration'),
        ' and ',
        Keyword('transforms'),
        ' out to have the tiles moved.',
    )


def _needs_union(layout: Layout, method: Method) -> bool:
    """Go by what is given, so that a registration changes nothing."""
    images, recipe = layout.images, method.recipe
    reference = images[layout.reference]
    if not method.joins_tiles or recipe.stack_axis is not None:
        return False
    refines = method.finest_grid and recipe.reference is None
    if refines and any(recipe.starts or ()):
        return True
    given = [
        None if recipe.found.for_source('transforms', index) else transform
        for index, transform in enumerate(layout.transforms)
    ]
    is_unmoved = all(transform is None for transform in given)
    if is_unmoved and all(same_voxels(image, reference) for image in images):
        return False
    registered = recipe.registration != 'none'
    moved = [registered or t is not None for t in layout.transforms]
    if lie_apart(images, reference, moved):
        return True
    if not refines:
        return False
    finer = finest_voxels(images, reference, given)
    return not np.array_equal(finer, np.eye(4))
