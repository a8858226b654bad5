"""Finding the transforms that line images up."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import FusionError, Keyword
from ...image import SpatialImage
from ...options import OPTIONS
from ...registry import REGISTRATIONS, Entry
from ..grid_map import checked_transform
from ..placement import in_one_world, source_labels
from ..transforms import labelled, world_between
from .checking import check_alignment
from .pyramid import centre, pyramid, step_for, upright_axes, within

#: Voxels along an axis that the coarsest level should keep.
_COARSEST_SIDE = 16
#: A recipe cannot hold a warp, so `register` alone offers it.
_WARPS = {'deformable': Entry('geometry.registration.deformable', '')}


def register(
    image: SpatialImage,
    reference: SpatialImage,
    method: str = 'rigid',
    *,
    region: SpatialImage | np.ndarray | None = None,
) -> Any:
    """Return the transform from the reference's world to the image's.

    Parameters
    ----------
    image, reference : SpatialImage
        Two volumes or two planes. Frames and colours are averaged.
    method : {'rigid', 'affine', 'deformable', 'scale-shift', 'similarity'}
        Rotation and shift by mutual information, for scans of any modality;
        those with scale and shear, or with a smooth warp; or, for frames of a
        focus stack, magnification and shift, without or with rotation.
    region : SpatialImage or array, optional
        A mask of where the fit is judged: an image in the reference's world,
        or an array of the reference's spatial shape.

    Returns
    -------
    (4, 4) array, or Warp if one fits clearly better
        In the reference's units, for `resample` or the `transforms` option.
        The same images always give the same transform. It is the identity
        unless the fit is clearly better; `check_alignment` says how much. No
        clear fit is a `FusionError`, and a loose one gives a `FusionWarning`.

    References
    ----------
    Mattes et al. (2003), "PET-CT image registration in the chest using
    free-form deformations", :doi:`10.1109/TMI.2003.809072`, for the metric.

    Examples
    --------
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> t1, t2, ct, pet = head_phantom(spacing=6)
    >>> shift_in_mm = register(t2, t1)[:3, 3]
    >>> bool(abs(shift_in_mm).max() < 3)
    True
    """
    if (
        method not in _WARPS
        and OPTIONS['registration'].checked('method', method) == 'none'
    ):
        return np.eye(4)
    images = in_one_world([reference, image], [False, True])
    labels = 'The reference', 'The image'
    mask = None if region is None else _as_mask(region, images[0])
    found = register_all(
        images, 0, [None] * 2, method=method, labels=labels, region=mask
    )
    if is_checked(method) and (
        note := check_alignment(images, transforms=found, region=mask)[
            1
        ].warning(fitted=True)
    ):
        warnings.warn(note, stacklevel=2)
    return labelled(found[1], world_between(*images))


def _as_mask(region: Any, reference: SpatialImage) -> SpatialImage:
    if isinstance(region, SpatialImage):
        if region.has_geometry:
            return region
        region = region.data
    if np.shape(region) != reference.spatial_shape:
        raise FusionError(
            f'The region has shape {np.shape(region)}, and the reference '
            f'{reference.spatial_shape}; give a mask of that shape, or an '
            'image with a place in its world.'
        )
    return reference.holding(region, reference.spatial_letters)


def is_checked(method: str) -> bool:
    """Whether mutual information can judge what a method finds.

    It cannot for the frames of a focus stack, which differ in blur.
    """
    return (
        method != 'none'
        and not (REGISTRATIONS | _WARPS)[method].load().CHAINED
    )


def register_all(
    images: Sequence[SpatialImage],
    reference: int,
    transforms: Sequence[Any],
    *,
    method: str,
    labels: Sequence[str] = (),
    on_failure: Callable[[int], None] | None = None,
    region: SpatialImage | None = None,
    leaders: Sequence[int] = (),
) -> list[Any]:
    """Fill in the missing transforms, but for the reference's own.

    With `on_failure`, an image that cannot be registered is no error. Its
    index is passed on, and it stays with the image that it was compared with.
    Each image takes the transform of its entry in `leaders`.
    """
    from .. import groups

    found, solver = list(transforms), (REGISTRATIONS | _WARPS)[method].load()
    target, labels = images[reference], labels or source_labels(images)
    if not (leaders or solver.CHAINED) and sum(t is None for t in found) > 1:
        leaders = groups.leaders(images)
    leaders = leaders or range(len(images))
    base = (
        leaders[reference] if found[leaders[reference]] is None else reference
    )
    # A small scan keeps its detail, though the reference be a whole body.
    step = min(
        step_for(
            replace(i, affine=i.affine_in(target.units)), solver.MAX_VOXELS
        )
        for i in ([target] if solver.CHAINED else images)
    )
    # Working in the reference's axes and steps makes units irrelevant.
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = upright_axes(target) * step, centre(target)
    side = (target.spacing * target.spatial_shape).max() / step
    levels = int(np.clip(np.log2(side / _COARSEST_SIDE), 1, solver.LEVELS))

    def localised(image: SpatialImage) -> SpatialImage:
        affine = np.linalg.solve(frame, image.affine_in(target.units))
        return _without_thin_axis(
            replace(image, affine=affine, units='mm', has_geometry=True)
        )

    local = list(map(localised, images))

    @lru_cache(maxsize=2)
    def copies(index: int) -> list[SpatialImage]:
        finest = max(step_for(local[index], 8 * solver.MAX_VOXELS), 1)
        made = pyramid(local[index], finest, levels)
        label = labels[index]
        if region is not None and index == base:
            made = [within(copy, localised(region)) for copy in made]
            label += ', within the region,'
        values = made[-1].data[np.isfinite(made[-1].data)]
        if not values.size or values.min() == values.max():
            raise FusionError(
                f'{label} is blank, so it cannot be registered; '
                'leave it out, or use ',
                Keyword('registration', 'none'),
                '.',
            )
        return made

    def motion(anchor: int, index: int) -> Any:
        pair = f'{labels[index]} to {labels[anchor]}'
        _check_alike(local[anchor], local[index], method, pair)
        pyramids = copies(anchor), copies(index)
        try:
            matrix = solver.solve(*pyramids)
        except FusionError as cause:
            raise FusionError(
                f'Could not register {pair}, as {cause}; check that they show '
                'the same thing, and give a rough place in ',
                Keyword('starts'),
                ' or the right one in ',
                Keyword('transforms'),
                '.',
            ) from None
        if matrix is None:
            raise FusionError(
                f'Could not register {pair}; check that they show the same '
                'thing, or give a transform.'
            )
        if isinstance(matrix, np.ndarray) and (matrix == np.eye(4)).all():
            return matrix
        return frame @ matrix @ np.linalg.inv(frame)

    after = range(reference + 1, len(images))
    for index in (*after, *range(reference - 1, -1, -1)):
        if (
            found[index] is not None
            or leaders[index] != index
            or index == base
        ):
            continue
        neighbour = index - 1 if index > reference else index + 1
        anchor = neighbour if solver.CHAINED else base
        try:
            matrix = motion(anchor, index)
        except FusionError:
            if on_failure is None:
                raise
            on_failure(index)
            matrix = np.eye(4)
        found[index] = matrix @ checked_transform(
            found[anchor if solver.CHAINED else reference]
        )
    for index, leader in enumerate(leaders):
        if found[index] is None and index != reference:
            with_reference = leader == leaders[reference]
            found[index] = checked_transform(
                found[reference if with_reference else leader]
            )
    return found


def _without_thin_axis(image: SpatialImage) -> SpatialImage:
    """Return a volume of one slice as a plane."""
    if len(image.spatial_axes) == 2 or 1 not in image.spatial_shape:
        return image
    return image.sliced(image.spatial_letters[image.spatial_shape.index(1)])


def _check_alike(
    fixed: SpatialImage, moving: SpatialImage, method: str, pair: str
) -> None:
    counts = {len(fixed.spatial_axes), len(moving.spatial_axes)}
    if (REGISTRATIONS | _WARPS)[method].load().CHAINED and counts != {2}:
        raise FusionError(
            f'Cannot align {pair} by {method}, which is for planes; give ',
            Keyword('stack_axis'),
            ' for a focus stack, or use ',
            Keyword('registration', 'rigid'),
            '.',
        )
    if counts == {2, 3} or (
        counts == {2} and abs(upright_axes(moving)[2, 2]) < 1 - 1e-6
    ):
        raise FusionError(
            f'Cannot register {pair}; give two volumes, or two parallel '
            'planes.'
        )
