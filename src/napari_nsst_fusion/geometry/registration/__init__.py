"""Finding the transforms that line images up."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...errors import FusionError, Keyword
from ...image import ImageLike, SpatialImage, as_image
from ...options import OPTIONS
from ...registry import REGISTRATIONS
from ..grid_map import checked_transform
from ..placement import in_one_world, source_labels
from ..transforms import labelled, world_between
from .checking import check_alignment
from .pyramid import centre, pyramid, step_for, upright_axes, within
from .starts import start_matrices

#: Voxels along an axis that the coarsest level should keep.
_COARSEST_SIDE = 16


def register(
    image: ImageLike,
    reference: ImageLike,
    method: str = 'rigid',
    *,
    region: ImageLike = None,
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
    if OPTIONS['registration'].checked('method', method) == 'none':
        return np.eye(4)
    given = [as_image(each, strict=True) for each in (reference, image)]
    images = in_one_world(given, [False, True])
    labels = 'The reference', 'The image'
    mask = None
    if region is not None:
        mask = OPTIONS['registration_region'].checked('region', region)
        mask = mask.on(images[0])
    found = register_all(
        images, 0, [None] * 2, method=method, labels=labels, region=mask
    )
    if is_checked(method):
        _, check = check_alignment(images, transforms=found, region=mask)
        if note := check.warning(fitted=True):
            warnings.warn(note, stacklevel=2)
    return labelled(found[1], world_between(*images))


def is_checked(method: str) -> bool:
    """Whether mutual information can judge what a method finds.

    It cannot for the frames of a focus stack, which differ in blur.
    """
    return method != 'none' and not REGISTRATIONS[method].load().CHAINED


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
    starts: Sequence[Any] = (),
) -> list[Any]:
    """Fill in the missing transforms, but for the reference's own.

    With `on_failure`, an image that cannot be registered is no error. Its
    index is passed on, and it stays with the image that it was compared with.
    Each image takes the transform of its entry in `leaders`.
    """
    found, solver = list(transforms), REGISTRATIONS[method].load()
    units, labels = images[reference].units, labels or source_labels(images)
    images = [
        replace(i, affine=i.affine_in(units), units=units) for i in images
    ]
    target, leaders = images[reference], leaders or range(len(images))
    base = (
        leaders[reference] if found[leaders[reference]] is None else reference
    )
    rough = [
        start if found[n] is None and n != base else np.eye(4)
        for n, start in enumerate(start_matrices(images, reference, starts))
    ]
    # A small scan keeps its detail, though the reference be a whole body.
    judged = [target] if solver.CHAINED else images
    step = min(step_for(image, solver.MAX_VOXELS) for image in judged)
    # Working in the reference's axes and steps makes units irrelevant.
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = upright_axes(target) * step, centre(target)
    side = (target.spacing * target.spatial_shape).max() / step
    levels = int(np.clip(np.log2(side / _COARSEST_SIDE), 1, solver.LEVELS))

    def localised(image: SpatialImage, start: np.ndarray) -> SpatialImage:
        affine = np.linalg.solve(start @ frame, image.affine_in(units))
        return _without_thin_axis(
            replace(image, affine=affine, units='mm', has_geometry=True)
        )

    local = list(map(localised, images, rough))

    @lru_cache(maxsize=2)
    def copies(index: int) -> list[SpatialImage]:
        finest = max(step_for(local[index], 8 * solver.MAX_VOXELS), 1)
        made = pyramid(local[index], finest, levels)
        label = labels[index]
        if region is not None and index == base:
            made = [within(i, localised(region, np.eye(4))) for i in made]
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
                ' (z0 matches their centres) or the right one in ',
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
        before = checked_transform(
            found[anchor if solver.CHAINED else reference]
        )
        matrix = rough[index] @ matrix @ np.linalg.inv(rough[anchor])
        found[index] = matrix @ before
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
    if REGISTRATIONS[method].load().CHAINED and counts != {2}:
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
