"""Settling roles, scales, colour and noise, from one sample of the sources."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..geometry.alignment import Alignment, Layout
from ..geometry.orientation import nearest_orientation
from ..image import Array, SpatialImage
from ..lazy.memory import as_dask
from ..lazy.sampling import sample_patches
from ..methods.base import Method, Sample
from ..methods.colour import luma
from ..methods.roles import judged_roles
from ..options import Pair
from ..recipe import Recipe
from ..statistics.noise import NoiseSample, white_noise
from .appearance import (
    described_sources,
    may_colour,
    with_automatic_colour,
    with_automatic_scales,
)
from .inputs import in_own_planes, with_channel_axis

#: The axis of an aligned (..., y, x, channel) array across its planes.
NORMAL = -4
#: Thinner planes are mostly border, and their noise cannot be measured.
_THINNEST_PLANE = 12
#: Made-up noise repeats no sooner than this many voxels away.
_PERIOD = 31

Roles = Sequence[str | None]


class Survey(NamedTuple):
    """What one sample of the sources showed."""

    #: The surveyed method, by the axis that is normal to its planes.
    passes: dict[int, Method]
    roles: Roles
    #: The method's, with the scales and the colour filled in.
    recipe: Recipe
    #: Patches of some sources, `in_own_planes` and in their own units.
    stored: dict[int, np.ndarray]


def survey(
    alignment: Alignment,
    method: Method,
    limits: Sequence[Pair],
    roles: Roles,
    unscaled: Sequence[int],
    inspected: Sequence[int] = (),
    *,
    bare: bool = False,
) -> Survey:
    """Judge the roles that are None, and find scales for `unscaled` sources.

    The `inspected` sources are sampled as stored, for the caller.
    """
    layout, count, recipe = alignment.layout, len(limits), method.recipe
    colouring = not bare and may_colour(method, layout.images)
    noisy = alignment.resampled if method.needs_noise else ()
    wanted = [
        i
        for i, curve in enumerate(recipe.per_source('curves', count))
        if None in roles
        or colouring
        or curve
        or i in (*unscaled, *noisy, *inspected)
    ]
    aligned, stored = _patches(alignment, method, wanted)
    if None in roles:
        judged = judged_roles(layout.images, [*stored.values()])
        roles = [role or own for role, own in zip(roles, judged, strict=True)]

    functional = [role == 'functional' for role in roles] or [False] * count
    recipe = with_automatic_scales(
        recipe, layout.images, functional, stored, limits, unscaled
    )
    if colouring:
        recipe = with_automatic_colour(
            recipe, layout.images, functional, stored
        )
    method = replace(method, recipe=recipe)
    sources = described_sources(recipe, layout.images, functional, stored)

    def scaled(i: int, patches: np.ndarray) -> np.ndarray:
        return patches if method.keeps_units else sources[i].levels(patches)

    # Interpolation smooths noise until it passes for anatomy. So it is read
    # on a source's own grid, and white noise that strong takes the same way.
    noises = {
        (NORMAL, i): _resampled_noise(layout, i, level)
        for i in noisy
        if (level := white_noise(luma(scaled(i, stored[i]))))
    }
    samples = {
        normal: {
            i: Sample(scaled(i, patches), noises.get((normal, i)))
            for i, patches in group.items()
        }
        for normal, group in aligned.items()
    }
    settled = method.settle(sources, [*samples.values()])
    passes = {n: method.survey(settled, own) for n, own in samples.items()}
    return Survey(passes, roles, recipe, stored)


def turned(array: Array, normal: int) -> Array:
    """Swap the axis `normal` with the one across the planes."""
    return array if normal == NORMAL else array.swapaxes(NORMAL, normal)


def _normals(layout: Layout, three_plane: bool) -> list[int]:
    if not three_plane:
        return [NORMAL]
    depth, height, width = layout.working.spatial_shape
    sides = {-3: min(depth, width), -2: min(depth, height)}
    return [NORMAL, *(n for n in sides if sides[n] >= _THINNEST_PLANE)]


def _patches(
    alignment: Alignment, method: Method, wanted: Sequence[int]
) -> tuple[dict[int, dict[int, np.ndarray]], dict[int, np.ndarray]]:
    """Sample the aligned sources by normal, and the `wanted` ones as stored.

    On a PET's grid, or across thick slices, anatomy is as blurred as uptake,
    so a source as stored is sampled in its own finest plane.
    """
    layout, arrays = alignment.layout, alignment.for_sampling()
    sampled = method.sampled(len(arrays))
    normals = _normals(layout, method.recipe.three_plane)
    groups = [{i: turned(arrays[i], n) for i in sampled} for n in normals]
    for i in wanted:
        image = layout.images[i]
        other_plane = image.has_geometry and method.recipe.plane_axes
        # A series of frames beside it would spread its sample otherwise.
        alone = other_plane or len(layout.grid.axes) > len(
            layout.grid.spatial_axes
        )
        if i in alignment.resampled or alone or i not in sampled:
            groups.append({i: in_own_planes(image)})
    read = sample_patches(*([*group.values()] for group in groups))
    patches = [
        dict(zip(group, own, strict=True))
        for group, own in zip(groups, read, strict=True)
    ]
    stored = ChainMap(*patches[len(normals) :], patches[0])
    by_normal = dict(zip(normals, patches, strict=False))
    return by_normal, {i: stored[i] for i in wanted}


def _resampled_noise(layout: Layout, index: int, level: float) -> NoiseSample:
    image = layout.images[index]
    orientation = nearest_orientation(image)
    noise = orientation.undo(_white_noise_like(orientation.apply(image)))
    resampled = layout.resampled(noise, layout.transforms[index])
    ((patches,),) = sample_patches([with_channel_axis(resampled, image)])
    planes = level * patches[..., 0]
    return NoiseSample(planes, np.isfinite(planes))


def _white_noise_like(image: SpatialImage) -> SpatialImage:
    """Return noise of the image's shape, as views of one short sequence."""
    steps = np.zeros(image.data.ndim, int)
    steps[list(image.spatial_axes)] = (
        _PERIOD ** np.arange(len(image.spatial_axes))[::-1]
    )
    values = np.random.default_rng(0).standard_normal(
        steps @ image.shape, np.float32
    )
    views = np.lib.stride_tricks.as_strided(
        values, image.shape, steps * values.itemsize, writeable=False
    )
    return replace(image, data=as_dask(views, 256))
