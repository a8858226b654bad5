"""What a photograph has beside its pixels: profile, camera, orientation."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import Base as Tag

from ..image import SpatialImage
from .layout import upright

#: The EXIF tags that are kept, with their types. Listing them leaves out the
#: place, serial numbers, and maker notes, which may hold either.
CAMERA_TAGS: dict[str, type] = {
    **dict.fromkeys(('Make', 'Model', 'Artist', 'Copyright'), str),
    **dict.fromkeys(('LensMake', 'LensModel', 'DateTimeOriginal'), str),
    **dict.fromkeys(('ExposureTime', 'FNumber', 'FocalLength'), float),
    **dict.fromkeys(('ISOSpeedRatings', 'FocalLengthIn35mmFilm'), int),
    'ColorSpace': int,
}
#: Where an ICC profile's header names its colour space.
_PROFILE_SPACE = slice(16, 20)
#: Only the two quarter turns do not undo themselves.
_INVERSE_ORIENTATION = {6: 8, 8: 6}
_THUMBNAIL_SIDE = 64


def camera_details(tags: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of some EXIF tags, by name, that are kept and valid."""
    details: dict[str, Any] = {}
    for name, kind in CAMERA_TAGS.items():
        value = tags.get(name)
        if kind is float and isinstance(value, tuple) and len(value) == 2:
            value = value[1] and value[0] / value[1]
        if kind is str and isinstance(value, str):
            details[name] = value.strip('\0 ')
        elif kind is not str and isinstance(value, numbers.Real):
            details[name] = 0 < float(value) < 2**16 and kind(value)
    return {name: value for name, value in details.items() if value}


def camera_tags(image: SpatialImage) -> dict[Tag, Any]:
    details = camera_details(image.metadata.get('camera') or {})
    return {Tag[name]: value for name, value in details.items()}


def profile_of(image: SpatialImage) -> bytes | None:
    """Return the ICC profile, unless it is for another kind of pixel."""
    profile = image.metadata.get('icc_profile') or b''
    space = b'RGB ' if image.is_colour else b'GRAY'
    return profile if profile[_PROFILE_SPACE] == space else None


def turned_like(frame: SpatialImage, first: SpatialImage) -> SpatialImage:
    """Give a frame the first one's orientation tag, if it then fits better.

    A camera that points down tags its frames at random. But a frame may also
    have been turned by an editor, so the pixels decide.
    """
    tag, wanted = (i.metadata.get('orientation') or 1 for i in (frame, first))
    if tag == wanted or frame.has_geometry:
        return frame
    stored = upright(
        frame.data, frame.axes, _INVERSE_ORIENTATION.get(tag, tag)
    )
    turned = replace(frame, data=upright(stored, frame.axes, wanted))
    best = max(frame, turned, key=lambda image: _likeness(image, first))
    return replace(best, metadata=frame.metadata | {'orientation': wanted})


def _likeness(image: SpatialImage, other: SpatialImage) -> float:
    if image.spatial_shape != other.spatial_shape:
        return -math.inf
    return float(np.vdot(_thumbnail(image), _thumbnail(other)))


def _thumbnail(image: SpatialImage) -> np.ndarray:
    """Return a few grey pixels, with a mean of 0 and a norm of 1."""
    step = math.ceil(max(image.spatial_shape) / _THUMBNAIL_SIDE)
    index = [slice(None, None, step) if a in 'xy' else 0 for a in image.axes]
    grey = np.asarray(image.data[*index], float)
    grey = grey - grey.mean()
    return grey / (np.linalg.norm(grey) or 1)
