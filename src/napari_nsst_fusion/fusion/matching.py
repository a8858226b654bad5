"""Telling which source is which, so that a recipe suits them in any order."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import FusionError, Keyword
from ..found import MadeFor
from ..geometry.placement import source_labels
from ..image import SpatialImage, corners_of
from ..lazy.sampling import sample_patches
from ..methods.roles import contrast_of, judged_roles, modality_of, stated_role
from ..options import CONSENTS
from ..recipe import Recipe
from ..statistics.tissue import in_hounsfield_units
from .inputs import in_own_planes, source_images, visible_part

#: More sources than this are frames or tiles, which go by their position.
MAX_MATCHED_SOURCES = 16
_NAMES = {
    'CT': 'a CT',
    'functional': 'a PET or SPECT',
    'anatomical': 'an MR or a picture',
}


def described(
    images: Sequence[SpatialImage],
    samples: Sequence[np.ndarray],
    roles: Sequence[str | None] = (),
) -> MadeFor:
    """Say what each image is, given a sample of it `in_own_planes`.

    Unless their `roles` have been found already, they are found here.
    """
    roles = roles or found_roles(images, samples)
    kinds = tuple(map(_kind, images, samples, roles))
    scans = tuple(map(_digest, images, samples))
    return MadeFor(kinds, scans, places=tuple(map(place_digest, images)))


def recognised(images: Sequence[SpatialImage]) -> MadeFor:
    """Sample the images, and say what each is."""
    return described(*_sampled(images))


def found_roles(
    images: Sequence[SpatialImage], samples: Sequence[np.ndarray]
) -> Sequence[str | None]:
    """Take each role from the metadata, or else from the content."""
    stated = list(map(stated_role, images))
    judged = judged_roles(images, samples) if None in stated else stated
    return [role or guess for role, guess in zip(stated, judged, strict=True)]


def tied_to(recipe: Recipe, images: Sequence[SpatialImage]) -> Recipe:
    """Return a recipe that knows its sources, as a result's does."""
    if recipe.made_for or not can_match(recipe, len(images)):
        return recipe
    return recipe.belonging_to(recognised(images))


def suited_to(recipe: Recipe, images: Sequence[SpatialImage]) -> Recipe:
    """Put a result's recipe in the order of these images.

    A consent that it records lapses, unless they are the very same scans.
    """
    then, count = recipe.made_for, len(images)
    if consents := [name for name in CONSENTS if name in recipe.found.values]:
        scans = sorted(then.scans) if then else []
        if len(scans) != count or scans != sorted(
            scan_digests(source_images(images, recipe))
        ):
            recipe = recipe.replace(**dict.fromkeys(consents, False))
    if can_match(recipe, count) and _needs_matching(recipe, count):
        return matched(recipe, source_images(images, recipe))
    return recipe


def can_match(recipe: Recipe, count: int) -> bool:
    return recipe.stack_axis is None and 1 < count <= MAX_MATCHED_SOURCES


def _needs_matching(recipe: Recipe, count: int) -> bool:
    then = recipe.made_for
    return bool(then and then.options and len(then.kinds) == count)


def scan_digests(images: Sequence[SpatialImage]) -> list[str]:
    """Return what `Recipe.made_for.scans` would hold for each image."""
    return list(map(_digest, *_sampled(images)))


def place_digest(image: SpatialImage) -> str:
    """Digest where an image's corners lie, in whatever order it is stored."""
    corners = []
    if image.has_geometry:
        world = (image.affine @ corners_of(image.spatial_shape))[:3].T
        # Round positions must not sit where rounding could go either way.
        tenths = 10 * world / image.spacing.min() + 1 / np.pi
        corners = sorted(np.floor(tenths).astype(int).tolist())
    text = str([sorted(image.spatial_shape), corners])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def matched(
    recipe: Recipe, images: Sequence[SpatialImage], *, strict: bool = True
) -> Recipe:
    """Return the recipe with its values per source in the order given now.

    If `strict`, limits that were set for another kind of source are refused.
    """
    then = recipe.made_for
    if not (then and _needs_matching(recipe, len(images))):
        return recipe
    now = recognised(images)
    count, scans = len(images), then.scans or [''] * len(images)

    def likeness(pair: tuple[int, ...]) -> float:
        index, slot = pair
        kind, old = now.kinds[index].split(), then.kinds[slot].split()
        same_scan = now.scans[index] == scans[slot]
        same_kind = (kind[:1] == old[:1]) + (kind == old) / 4
        # A CT is told surely, where a role may be misjudged.
        clash = bool(old) and (kind == ['CT']) != (old == ['CT'])
        return 4 * same_scan + same_kind - clash + (index == slot) / 8

    slots: dict[int, int] = {}
    pairs = itertools.product(range(count), repeat=2)
    for index, slot in sorted(pairs, key=likeness, reverse=True):
        if index not in slots and slot not in slots.values():
            slots[index] = slot
    order = [slots[index] for index in range(count)]
    recipe = reordered(recipe, order, then.options)
    if strict and 'limits' in then.options:
        _check_limits(
            recipe, images, now.kinds, [then.kinds[s] for s in order]
        )
    return recipe


def reordered(
    recipe: Recipe, slots: Sequence[int], names: Sequence[str]
) -> Recipe:
    """Give each source what the options `names` held at its old slot."""
    if list(slots) == sorted(slots):
        return recipe
    count = len(slots)

    def moved(old: Any) -> Any:
        if isinstance(old, int):
            return slots.index(old % count)
        each = [old[slot] for slot in slots] if len(old) == count else old
        return [moved(v) if isinstance(v, int) else v for v in each]

    for name in names:
        recipe = recipe.converted(name, moved)
    return recipe.belonging_to(None)


def _check_limits(
    recipe: Recipe,
    images: Sequence[SpatialImage],
    kinds: Sequence[str],
    expected: Sequence[str],
) -> None:
    for index, limits in enumerate(recipe.per_source('limits', len(images))):
        kind, old = (k[index].partition(' ')[0] for k in (kinds, expected))
        if limits and old and kind != old:
            label, (low, high) = source_labels(images)[index], limits
            raise FusionError(
                f"The recipe's limits of {low:g} to {high:g} were set for "
                f'{_NAMES.get(old, old)}, and {label} seems to '
                f'be {_NAMES[kind]}; check the sources, or give ',
                Keyword('limits'),
                ' for these.',
            )


def _sampled(
    images: Sequence[SpatialImage],
) -> tuple[list[SpatialImage], list[np.ndarray]]:
    visible = list(map(visible_part, images, source_labels(images)))
    groups = sample_patches(*([in_own_planes(image)] for image in visible))
    return visible, [sample for (sample,) in groups]


def _kind(image: SpatialImage, sample: np.ndarray, role: str | None) -> str:
    if role == 'functional':
        return role
    if modality_of(image) == 'CT' or in_hounsfield_units(sample):
        return 'CT'
    return f'anatomical {contrast_of(image)}'.strip()


def _digest(image: SpatialImage, sample: np.ndarray) -> str:
    with np.errstate(over='ignore'):
        values = sample.astype(np.float32, order='C')
    if sample.dtype.kind == 'f':
        np.nan_to_num(values, copy=False)
    digest = hashlib.sha256(str(sorted(image.spatial_shape)).encode())
    digest.update(values.data)
    return digest.hexdigest()[:16]
