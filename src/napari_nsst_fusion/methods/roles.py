"""Telling functional sources from anatomical ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..image import SpatialImage
from ..statistics.tissue import (
    bulk_range,
    edge_width,
    in_hounsfield_units,
    sharpness,
    typical_tissue,
)
from .colour import luma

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
_STATISTIC = r'[zt](stats?|maps?|scores?)|spm[tf]|statmap'
_CONTRAST = re.compile(
    r'(?<![a-z])(flair|t1(?:w?[-_ ]?(?:ce?|gd|gad)(?![a-z]))?|t2|pd)'
)
#: What names another scan, as in 'space-T1w' or 'pet_to_t1'.
_OTHER_SCAN = re.compile(r'space-[a-z0-9]+|[-_ ](to|in|on)[-_ ].*')
#: Finer pixels than this, in mm, come from a microscope.
_MICROSCOPIC = 0.02
#: The signs of uptake. They were set on seven PET/CT/MR patients (as stored,
#: resampled, smoothed and thresholded), 44 atlas pairs and brain MR.
#: A threshold leaves less than this share of the field.
_SPARSE = 0.07
#: Anatomy is seldom stored in pixels this large, in mm.
_COARSE = 2.5
#: No edge in uptake is narrower than this, in mm.
_SOFT = 7.5
#: Uptake on a fine grid has less `sharpness` than this.
_BLURRED = 0.2
#: Hot spots are this many times the typical tissue.
_HOT = 4


def modality_of(image: SpatialImage) -> str | None:
    """Return the DICOM modality that the metadata or the name suggests."""
    return _stated_modality(image) or _named_modality(image.name)


def contrast_of(image: SpatialImage) -> str:
    """Return the MR contrast that the name suggests, such as 'T1C', or ''."""
    found = _CONTRAST.findall(_OTHER_SCAN.sub('', image.name.lower()))
    word = found[-1].upper() if found else ''
    return 'T1C' if word.startswith('T1') and word != 'T1' else word


def is_microscopic(image: SpatialImage) -> bool:
    return _pixel_size(image) < _MICROSCOPIC


def stated_role(image: SpatialImage) -> str | None:
    """Return the role that the metadata settles, if it does."""
    if modality := _stated_modality(image):
        return _ROLE_OF_MODALITY[modality]
    return 'anatomical' if is_microscopic(image) else None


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
    for image, sample, this in zip(images, samples, traits, strict=True):
        if in_hounsfield_units(sample):
            roles.append('anatomical')
        elif modality := _named_modality(image.name):
            roles.append(_ROLE_OF_MODALITY[modality])
        elif any(
            re.fullmatch(_STATISTIC, w) for w in _words(image.name)
        ) or any(_looks_like_uptake(this, other) for other in traits):
            roles.append('functional')
        else:
            roles.append('anatomical')
    return roles


def _stated_modality(image: SpatialImage) -> str | None:
    if (modality := image.metadata.get('modality')) in [*_ROLE_OF_MODALITY]:
        return modality
    units = str(image.metadata.get('value_units')).lower()
    return _sole_match(_MODALITY_OF_UNITS, [units])


def _named_modality(name: str) -> str | None:
    return _sole_match(_MODALITY_OF_WORD, _words(name))


def _words(name: str) -> list[str]:
    return re.findall('t[12][a-z]*|[a-z]+', _OTHER_SCAN.sub('', name.lower()))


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
    #: The share of it that is not blank.
    filled: float
    sharpness: float = np.nan
    #: In mm.
    edge_width: float = np.nan
    #: Its brightest tissue over its typical tissue.
    peak: float = np.nan


def _traits(image: SpatialImage, sample: np.ndarray) -> _Traits:
    size, (low, high) = _pixel_size(image), bulk_range(sample)
    # In halves, so that no difference overflows.
    blank = (0 if low < 0 <= high else low) / 2
    planes = luma((sample / 2.0 - blank) / (high / 2 - low / 2))
    known = np.isfinite(planes)
    # A mask or a threshold draws an edge of its own.
    shown = known & (planes != 0)
    if not shown.any():
        # The sample may have missed the little that a threshold has left.
        missed = sample.size < image.data.size
        return _Traits(size, 0 if missed else np.nan)
    planes = np.where(shown, planes.clip(-1, 1), np.nan)
    typical, brightest = typical_tissue(abs(planes[shown]))
    return _Traits(
        size,
        shown.sum() / known.sum(),
        sharpness(planes),
        edge_width(planes) * size,
        brightest / typical,
    )


def _looks_like_uptake(this: _Traits, other: _Traits) -> bool:
    """Tell whether a source shows any one sign, where another does not."""
    sparse = this.filled < min(_SPARSE, other.filled / 3)
    coarse = this.pixel_size >= max(_COARSE, 1.15 * other.pixel_size)
    # Smoothed anatomy is blurred too, but by far fewer millimetres.
    blurred = this.sharpness < min(_BLURRED, 0.6 * other.sharpness) and not (
        this.edge_width < _SOFT
    )
    hot = this.peak > max(_HOT, 1.5 * other.peak) and this.edge_width >= _SOFT
    return sparse or coarse or blurred or hot
