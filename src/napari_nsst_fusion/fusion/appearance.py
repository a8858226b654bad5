"""The scale and the colour that suit each source, where none is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..geometry.orientation import is_anatomical
from ..image import SpatialImage
from ..lazy.memory import sliced
from ..lazy.sampling import sample_patches
from ..methods.automatic_scale import (
    CT_CURVE,
    CT_CURVE_BESIDE_MR,
    Scale,
    looks_like_mr,
    mr_scale,
    uptake_scale,
)
from ..methods.base import Source
from ..methods.colour import has_colour
from ..methods.colour_maps import UPTAKE_MAP
from ..methods.roles import contrast_of, is_microscopic, modality_of
from ..methods.tints import can_tint, tint_directions
from ..options import Pair
from ..recipe import Recipe
from ..statistics.ranges import automatic_limits
from ..statistics.tissue import in_hounsfield_units
from .inputs import in_own_planes
from .samples import Samples


def is_scan(image: SpatialImage) -> bool:
    """Tell a scan from a plain picture, an array or a microscope's."""
    is_picture = image.is_colour or image.data.dtype in (np.uint8, bool)
    named = modality_of(image) is not None and not is_picture
    return named or (is_anatomical(image) and not is_microscopic(image))


def _unscaled(recipe: Recipe, sources: Sequence[SpatialImage]) -> list[int]:
    """Return which sources may get a curve; given limits stay linear."""
    return [
        i
        for i, (limits, curve) in enumerate(recipe.scales(len(sources)))
        if not curve
        and (not limits or recipe.found.for_source('limits', i))
        and sources[i].length('s') == 1
        and sources[i].data.dtype != bool
        and (sources[i].data.dtype != np.uint8 or is_scan(sources[i]))
    ]


def with_automatic_scales(
    recipe: Recipe,
    images: Sequence[SpatialImage],
    functional: Sequence[bool],
    samples: Samples,
    limits: Sequence[Pair],
) -> Recipe:
    """Give MR, CT and uptake the limits and the curve that suit each."""
    # Multiples of the largest floats would overflow.
    to_scale = [
        i for i in _unscaled(recipe, images) if np.abs(limits[i]).max() < 1e300
    ]
    scales: list[Scale] = [(pair, None) for pair in limits]
    curves = recipe.per_source('curves', len(images))
    mr = [
        i
        for i in samples
        if not functional[i] and _is_mr(images[i], samples[i])
    ]
    is_alone = sum(i in to_scale or bool(curves[i]) for i in mr) == 1
    for i in to_scale:
        if functional[i]:
            scales[i] = _uptake_scale(images[i], samples[i], limits[i])
        elif i in mr:
            scales[i] = mr_scale(samples[i], limits[i], is_alone=is_alone)
        elif _is_ct(images[i], samples[i]):
            scales[i] = limits[i], CT_CURVE_BESIDE_MR if mr else CT_CURVE
    found_limits, found_curves = zip(*scales, strict=True)
    bent = found_curves if any(found_curves) else None
    return recipe.resolved(limits=found_limits, curves=bent)


def _uptake_scale(
    image: SpatialImage, sample: np.ndarray, limits: Pair
) -> Scale:
    # The early blood peak must not set the range of a dynamic PET.
    if image.length('t') > 1:
        late = _late_frames(image)
        ((late_sample,),) = sample_patches([in_own_planes(late)])
        if (late_sample > 0).any():
            sample, (limits,) = late_sample, automatic_limits([late])
    is_tracer = modality_of(image) in ('PT', 'NM')
    return uptake_scale(sample, limits, is_tracer=is_tracer)


def _late_frames(image: SpatialImage) -> SpatialImage:
    """Return the last quarter of a time series, when the blood has cleared."""
    count = image.length('t')
    index = [
        slice(count * 3 // 4 if a == 't' else None, None) for a in image.axes
    ]
    return replace(image, data=sliced(image.data, tuple(index)))


def with_automatic_colour(
    recipe: Recipe,
    images: Sequence[SpatialImage],
    functional: Sequence[bool],
    samples: Samples,
) -> Recipe:
    """Colour the uptake in scans, or else tint their MR contrasts."""
    is_chosen = recipe.grey or recipe.colormap or any(recipe.tints or ())
    if is_chosen or not any(map(is_scan, images)):
        return recipe
    if any(has_colour(sample) for sample in samples.values()):
        return recipe
    if any(functional):
        return recipe.resolved(colormap=UPTAKE_MAP)
    tints = [
        'auto' if is_scan(image) and _is_mr(image, samples[i]) else None
        for i, image in enumerate(images)
    ]
    suits = can_tint(tints.count('auto'))
    return recipe.resolved(tints=tints) if suits else recipe


def described_sources(
    recipe: Recipe,
    images: Sequence[SpatialImage],
    functional: Sequence[bool],
    samples: Samples,
) -> list[Source]:
    """Return what a method knows of each; those with curves need samples."""
    count = len(functional)
    weights = [weight or 1 for weight in recipe.per_source('weights', count)]
    tints = tint_directions(
        recipe.per_source('tints', count),
        functional,
        [*map(contrast_of, images)],
    )
    return [
        Source(
            i,
            limits,
            functional[i],
            weights[i] / max(weights),
            is_contrast=bool(curve)
            and not (functional[i] or _is_ct(images[i], samples[i])),
            curve=curve,
            tint=tints[i],
        )
        for i, (limits, curve) in enumerate(recipe.scales(count))
    ]


def _is_mr(image: SpatialImage, sample: np.ndarray) -> bool:
    # A CT that is not in Hounsfield units has been windowed already.
    if (
        modality_of(image) == 'CT'
        or is_microscopic(image)
        or _is_ct(image, sample)
    ):
        return False
    return is_scan(image) or looks_like_mr(sample)


def _is_ct(image: SpatialImage, sample: np.ndarray) -> bool:
    return in_hounsfield_units(sample, modality_of(image) == 'CT')
