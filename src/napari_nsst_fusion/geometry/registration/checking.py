"""Whether images lie where they fit each other best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import FusionError, FusionWarning, Keyword
from ...image import SpatialImage, as_image
from ...lazy.execution import is_lazy
from ...spatial.warps import Warp, linear_part, mapped
from ..orientation import as_volume, to_world_axes
from ..placement import in_one_world, source_labels
from ..transforms import converted, world_between
from .pyramid import box_around, cropped, shrunk, step_for, voxel_size, within
from .similarity import NOISE, WORTH_MOVING, coarse_to_fine

STAGE = 'Checking alignment'
#: No more than this is read of a source, counted in whole chunks.
MAX_VOXELS_READ = 2**25
#: A better fit within so many voxels may be interpolation's doing.
_SUSPECT_STEPS = 2
#: A move shorter than this, in radii of the overlap, can do little harm.
_SHORT = 0.04
#: Below this a better fit may be chance, as between two stains of one cell.
_UNRELATED = 0.08


@dataclass(frozen=True)
class AlignmentCheck:
    """How one image fits the reference. Lengths are in `units`.

    Attributes
    ----------
    name : str
        What messages call the image.
    units : str
        The reference's.
    suspect : bool
        Whether it fits clearly better elsewhere, or does not overlap at all.
    shift : (x, y, z)
        How far it lies from its best fit, at the middle of the overlap.
    centre : (x, y, z)
        That middle, in the reference's world; empty if nothing was measured.
    degrees : float
        How far it is turned from that fit.
    distance : float
        From that fit, by shift and turn, on average over the overlap.
    similarity, best_similarity : float
        Normalised mutual information, 0 to 1, where it lies and at that fit.
    play : float
        How far that fit can move and be within 3 % as good.
    loose : bool
        Whether its transform moves it, and that play is long enough to matter.
    overlaps : bool
        If not, nothing else was measured.
    registered : bool
        Whether it has a transform.
    moved, turned, similarity_before : float
        The distance and degrees by which the transform moves it, and the
        similarity without the transform.
    volume_ratios : (low, high)
        Of the image's volumes to the reference's that the transform matches
        them with, from the 1st to the 99th percentile of the overlap.
    """

    name: str
    units: str
    suspect: bool = False
    shift: tuple[float, ...] = (0.0, 0.0, 0.0)
    centre: tuple[float, ...] = ()
    degrees: float = 0.0
    distance: float = 0.0
    similarity: float = 0.0
    best_similarity: float = 0.0
    play: float = 0.0
    loose: bool = False
    overlaps: bool = True
    registered: bool = False
    moved: float = 0.0
    turned: float = 0.0
    similarity_before: float = 0.0
    volume_ratios: tuple[float, ...] = (1.0, 1.0)

    @property
    def related(self) -> bool:
        """Whether the images have enough in common to judge by."""
        return self.best_similarity >= _UNRELATED

    @property
    def failed(self) -> bool:
        """Whether it was registered, and is not seen to fit."""
        return self.registered and (
            self.suspect or self.best_similarity < NOISE
        )

    def warning(
        self, *, fitted: bool = False, bends: bool | None = None
    ) -> FusionWarning | None:
        """Return any doubt; a loose fit is one only if it was `fitted`.

        `bends` says whether a warp was tried, if one would suit the image.
        """
        if self.failed:
            return FusionWarning(
                f'The transform of {self.name} does not fit, and it is '
                f'{self}; look at the result, and give one that does.'
            )
        if self.loose and fitted and bends is False:
            return FusionWarning(
                f'{self.name} is {self}; look at the result, and if the pose '
                'differs, use ',
                Keyword('registration', 'deformable'),
                '.',
            )
        if self.loose and fitted and bends:
            return FusionWarning(
                f'{self.name} is {self}, and no warp fits better; look at the '
                'result.'
            )
        if self.loose and fitted:
            return FusionWarning(
                f'{self.name} is {self}; look at the result, and if you can, '
                'register a sharper scan from its session instead.'
            )
        if self.suspect:
            return FusionWarning(
                f'{self.name} is {self}; look at the result, or use ',
                Keyword('registration', 'rigid'),
                '.',
            )
        return None

    def __str__(self) -> str:
        if not self.overlaps:
            return 'outside the reference'
        now = f'{self.similarity:.3f}'
        if self.suspect:
            move = self._move(self.distance, self.degrees)
            state = (
                f'possibly misaligned by {move} (similarity {now}, against '
                f'{self.best_similarity:.3f} at the best fit)'
            )
        elif not self.related:
            state = 'too unlike the reference to check its alignment'
        elif self.loose:
            state = f'fitted only to about {self._length(self.play)}'
        else:
            state = 'aligned' + f' (similarity {now})' * (not self.moved)
        if self.moved:
            move = self._move(self.moved, self.turned)
            changes = {f'{ratio - 1:+.0%}': 0 for ratio in self.volume_ratios}
            if changes.keys() - {'+0%', '-0%'}:
                move += f' that changes volumes by {" to ".join(changes)}'
            return (
                f'{state} after a move of {move} (similarity '
                f'{self.similarity_before:.3f} before, {now} after)'
            )
        return state + ', and left where it was' * self.registered

    def _move(self, distance: float, degrees: float) -> str:
        return f'{self._length(distance)} and {degrees:.1f} degrees'

    def _length(self, distance: float) -> str:
        units = 'px' if self.units == 'pixel' else self.units
        return f'{float(f"{distance:.2g}"):g} {units}'


def check_alignment(
    images: Sequence[SpatialImage],
    *,
    reference: int = 0,
    transforms: Sequence[Any] | None = None,
    region: SpatialImage | None = None,
) -> list[AlignmentCheck]:
    """Say of each image whether it lies where it fits the first one best.

    A few thousand points are compared over nearby shifts and turns. Of a
    series, that takes the middle time point and the first channel; of a very
    large image, the middle of the overlap.

    Parameters
    ----------
    images : sequence of SpatialImage
        Planes or volumes, of any modality.
    reference : int, optional
        The image that the others are compared with, counted from 0.
    transforms : sequence of (4, 4) arrays, warps or None, optional
        As in a recipe. The records then also say what each transform does.
    region : SpatialImage, optional
        A mask in the reference's world, of where the fit is judged.

    Returns
    -------
    list of AlignmentCheck
        One for each image, with `suspect`, and `shift` in the reference's
        world units. The reference's own is never suspect.

    References
    ----------
    Studholme, Hill and Hawkes (1999), "An overlap invariant entropy measure
    of 3D medical image alignment", :doi:`10.1016/S0031-3203(98)00091-0`.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> t1, t2, ct, pet = head_phantom(spacing=3)
    >>> affine = t2.affine.copy()
    >>> affine[0, 3] += 20
    >>> checks = check_alignment([t1, t2, replace(t2, affine=affine)])
    >>> [check.suspect for check in checks], round(checks[2].shift[0], -1)
    ([False, False, True], 20.0)
    """
    images = (
        list(map(as_image, images)) if isinstance(images, list | tuple) else []
    )
    count, region = len(images), as_image(region)
    if count < 2 or not all(isinstance(i, SpatialImage) for i in images):
        raise FusionError(
            'Alignment is checked between images; give a list of two or more, '
            'as read() gives them.'
        )
    if not -count <= reference < count:
        raise FusionError(
            Keyword('reference', reference),
            f' is not one of the {count} images; give 0 to {count - 1}.',
        )
    given = [None] * count if transforms is None else list(transforms)
    if len(given) != count:
        raise FusionError(
            Keyword('transforms'),
            f' has {len(given)} entries for {count} images; give one for '
            'each.',
        )
    labels = source_labels(images)
    placed = in_one_world(images, [t is not None for t in given], labels)
    fixed, checks = placed[reference], []
    plain = [
        converted(transform, world_between(fixed, image))
        for transform, image in zip(given, placed, strict=True)
    ]
    to_fixed = np.linalg.inv(linear_part(plain[reference]))
    for index, image in enumerate(placed):
        check = AlignmentCheck(labels[index], fixed.units)
        if index == reference % count:
            checks.append(replace(check, similarity=1.0, best_similarity=1.0))
            continue
        check = replace(check, registered=given[index] is not None)
        transform = plain[index] @ to_fixed
        checks.append(_measured(check, fixed, image, transform, region))
    return checks


def _measured(
    check: AlignmentCheck,
    fixed: SpatialImage,
    moving: SpatialImage,
    whole: np.ndarray | Warp,
    region: SpatialImage | None,
) -> AlignmentCheck:
    transform = linear_part(whole)
    # With the transform in its header, the image should lie where it fits.
    affine = np.linalg.solve(transform, moving.affine_in(fixed.units))
    copies = _overlap(fixed, replace(moving, affine=affine, units=fixed.units))
    if not copies:
        return replace(check, suspect=True, overlaps=False)
    copies[0] = within(copies[0], region)
    if min(np.isfinite(copy.data).sum() for copy in copies) < 64:
        return check
    levels = coarse_to_fine(*copies, count=6000)
    placed, headers = np.eye(4), np.linalg.inv(transform)
    before, points = levels[-1](headers), levels[-1].points
    ratios = np.full(2, abs(np.linalg.det(transform)))
    if isinstance(whole, Warp):
        ratios = np.percentile(abs(whole.volume_ratios(points)), (1, 99))
        levels = [
            replace(i, points=(headers @ whole)(i.points)) for i in levels
        ]
    coarse, middle, fine = levels
    fits = np.array([placed, coarse.first(1000).climb(placed, 25)])
    fits = np.array([placed, *middle.first(2000).climb(fits, 20)])
    best = fine.climb(fits[fine.merit(fits).argmax()], 10)
    check = replace(
        check,
        shift=tuple(
            ((transform @ best - transform)[:3] @ (*fine.centre, 1)).tolist()
        ),
        centre=tuple(fine.centre.tolist()),
        degrees=_degrees(best),
        distance=float(fine.length(best - placed)),
        similarity=float(fine(placed)),
        best_similarity=float(fine(best)),
        play=fine.play(best),
        moved=float(
            np.linalg.norm(mapped(whole, points) - points, axis=1).mean()
        ),
        turned=_degrees(transform),
        similarity_before=float(before),
        volume_ratios=tuple(ratios.tolist()),
    )
    short = _SHORT * fine.radius
    return replace(
        check,
        loose=bool(check.moved) and check.play > max(short, fine.step),
        suspect=check.related
        and check.distance > max(short, _SUSPECT_STEPS * fine.step)
        and bool(fine.merit(best) > WORTH_MOVING * fine.merit(placed)),
    )


def _overlap(fixed: SpatialImage, moving: SpatialImage) -> list[SpatialImage]:
    """Return small copies of the overlap, the second's with a margin."""
    step = max(map(voxel_size, (fixed, moving)))
    fixed, moving = (as_volume(to_world_axes(i)) for i in (fixed, moving))
    parts = [moving]
    for volume, margin in (fixed, 0), (moving, 0.5):
        box = box_around(parts[-1], volume, margin)
        if (box[1] <= box[0]).any():
            return []
        parts.append(cropped(volume, _readable(volume, box)))
    step = max(step, step_for(parts[1], 2**18))
    return [shrunk(part, step, STAGE) for part in parts[1:]]


def _readable(image: SpatialImage, box: np.ndarray) -> np.ndarray:
    """Shrink a box about its centre, until reading it is affordable."""
    chunks = np.ones(3, int)
    if is_lazy(image.data):
        chunks = np.take(image.data.chunksize, image.spatial_axes)
    while True:
        touched = -(-box[1] // chunks) - box[0] // chunks
        sides = (box[1] - box[0]) * image.spacing * (touched > 2)
        if (touched * chunks).prod() <= MAX_VOXELS_READ or not sides.any():
            return box
        axis = sides.argmax()
        cut = max((box[1, axis] - box[0, axis]) // 8, 1)
        box[:, axis] += cut, -cut


def _degrees(transform: np.ndarray) -> float:
    """Return the angle of the rotation that is nearest to a transform."""
    left, _, right = np.linalg.svd(transform[:3, :3])
    cosine = (np.trace(left @ right) - 1) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
