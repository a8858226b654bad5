"""Telling functional sources from anatomical ones.

The weights of the evidence were set on seven PET/CT/MR patients (as stored,
resampled and thresholded), 44 atlas pairs, brain MR and fluorescence stacks.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..image import SpatialImage
from ..statistics.tissue import (
    bulk_range,
    in_hounsfield_units,
    sharpness,
    typical_tissue,
)
from .colour import has_colour, luma
from .ramp import ramp
from .scale import normalised

_ROLE_OF_MODALITY = {
    'PT': 'functional',
    'NM': 'functional',
    'CT': 'anatomical',
    'MR': 'anatomical',
}
_MODALITY_OF_UNITS = {'PT': r'[km]?bq ?/? ?(ml|cc)|suv.*', 'CT': 'hu'}
_MODALITY_OF_WORD = {
    'PT': r'pet|fdg|psma|suv(r|bw)?',
    'NM': 'spect',
    'CT': r'ct(ac|res)?',
    'MR': r'mri?|(t1|t2|pd)(w|c|ce|gd|gad|star)?|flair|mprage|stir',
}
#: What names another scan, as in 'space-T1w' or 'pet_to_t1'.
_OTHER_SCAN = re.compile(r'space-[a-z0-9]+|[-_ ](to|in|on)[-_ ].*')
#: Finer pixels than this, in mm, come from a microscope.
_MICROSCOPIC = 0.02


def modality_of(image: SpatialImage) -> str | None:
    """Return the DICOM modality that the metadata or the name suggests."""
    return _stated_modality(image) or _named_modality(image.name)


def stated_role(image: SpatialImage) -> str | None:
    """Return the role that the metadata settles, if it does."""
    if modality := _stated_modality(image):
        return _ROLE_OF_MODALITY[modality]
    return 'anatomical' if _pixel_size(image) < _MICROSCOPIC else None


def declared_role(image: SpatialImage) -> str | None:
    """Return the role that the metadata or the name suggests."""
    return _ROLE_OF_MODALITY.get(modality_of(image) or '')


def judged_roles(
    images: Sequence[SpatialImage], samples: Sequence[np.ndarray]
) -> list[str]:
    """Judge sources by their names, and by how they differ from each other.

    Each sample is (patch, y, x, channel), in its source's own finest plane
    and own units, so that neither the result's grid nor a range has a say.
    """
    traits = list(map(_traits, images, samples))
    roles = []
    for image, sample, own in zip(images, samples, traits, strict=True):
        if in_hounsfield_units(sample):
            roles.append('anatomical')
        elif modality := _named_modality(image.name):
            roles.append(_ROLE_OF_MODALITY[modality])
        else:
            evidence = max(_evidence(own, other) for other in traits)
            roles.append('functional' if evidence >= 1 else 'anatomical')
    return roles


def _stated_modality(image: SpatialImage) -> str | None:
    if (modality := image.metadata.get('modality')) in [*_ROLE_OF_MODALITY]:
        return modality
    units = str(image.metadata.get('value_units')).lower()
    return _sole_match(_MODALITY_OF_UNITS, [units])


def _named_modality(name: str) -> str | None:
    words = re.findall('t[12][a-z]*|[a-z]+', _OTHER_SCAN.sub('', name.lower()))
    return _sole_match(_MODALITY_OF_WORD, words)


def _sole_match(patterns: dict[str, str], words: list[str]) -> str | None:
    found = [
        modality
        for modality, pattern in patterns.items()
        if any(re.fullmatch(pattern, word) for word in words)
    ]
    return found[0] if len(found) == 1 else None


def _pixel_size(image: SpatialImage) -> float:
    """Return it in mm for the finest plane, or NaN if it is not known."""
    if not image.has_geometry or image.units == 'pixel':
        return np.nan
    steps = image.affine_in('mm')[:3, : len(image.spatial_axes)]
    return float(np.sort(np.linalg.norm(steps, axis=0))[1])


class _Traits(NamedTuple):
    """What a source is like. NaN stands for what its sample does not show."""

    pixel_size: float
    has_colour: bool
    #: The share of it that is not blank.
    filled: float
    sharpness: float = np.nan
    fine_sharpness: float = np.nan
    #: Its brightest tissue over its typical tissue.
    peak: float = np.nan


def _traits(image: SpatialImage, sample: np.ndarray) -> _Traits:
    size = _pixel_size(image)
    scaled = normalised(sample, bulk_range(sample))
    planes = luma(scaled)
    values = planes[planes > 0]
    if not values.size:
        # The sample may have missed the little that a threshold has left.
        missed = sample.size < image.data.size
        return _Traits(size, False, 0 if missed else np.nan)
    typical, brightest = typical_tissue(values)
    return _Traits(
        size,
        sample.shape[-1] == 3 and has_colour(scaled),
        values.size / np.isfinite(planes).sum(),
        *sharpness(planes),
        brightest / typical,
    )


def _evidence(own: _Traits, other: _Traits) -> float:
    """Return how much a source looks like uptake beside another; 1 will do."""
    softer = own.sharpness / other.sharpness
    coarser = own.pixel_size / other.pixel_size
    blurred = ramp(own.sharpness, 0.28, 0.16) * (softer < 0.7)
    # Anatomy that is stored this coarsely is sharp from one voxel to the next.
    # A PET is not, though a brain's cortex gives it structure just above that.
    smoother = own.fine_sharpness / other.fine_sharpness < 0.8
    smooth_though_coarse = ramp(own.fine_sharpness, 0.26, 0.2) * max(
        ramp(own.pixel_size, 1.4, 2) * (coarser > 1.15),
        ramp(own.pixel_size, 3.5, 4) * smoother,
    )
    hot_spots = max(
        ramp(own.peak / other.peak, 1.5, 2.5),
        ramp(own.filled / (other.filled or np.nan), 0.3, 0.15),
    )
    return (
        max(blurred, smooth_though_coarse)
        + 0.4 * ramp(softer, 1.1, 0.8)
        + 0.6 * ramp(coarser, 1.2, 2.5)
        + 0.4 * ramp(own.pixel_size, 2.5, 4) * (coarser > 1.2)
        # Sharp spots, as in a fluorescence channel, are not enough.
        + (1 if np.isnan(own.sharpness) else 0.7) * hot_spots
        + 0.5 * (own.has_colour and not other.has_colour)
    )
