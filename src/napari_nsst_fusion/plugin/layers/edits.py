"""Noticing edits in place, which napari sends no event for."""

from __future__ import annotations

from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xxhash

from ...errors import FusionError
from ...image import SpatialImage

#: By digest, so that the results of several runs share one copy of a source.
_COPIES: WeakValueDictionary[object, np.ndarray] = WeakValueDictionary()


def digest_of(image: SpatialImage) -> object:
    """Return what changes with the values; None if they are not in memory."""
    if not isinstance(data := image.data, np.ndarray):
        return None
    digest = xxhash.xxh3_128()
    # In memory order, and in pieces, so that no view is copied whole.
    flags: Any = ['external_loop', 'buffered', 'zerosize_ok']
    for piece in np.nditer(data, flags, buffersize=2**16, order='K'):
        digest.update(np.ascontiguousarray(piece).data)
    return digest.digest(), data.shape, data.strides, data.dtype


def frozen(image: SpatialImage, digest: object) -> SpatialImage:
    """Return an image on a copy of its values, which no edit reaches."""
    if digest is None:
        return image
    if (copy := _COPIES.get(digest)) is None:
        copy = image.data.copy(order='K')
        if digest_of(image) != digest:
            raise FusionError(
                f'{image.name!r} was edited while it was being copied; try '
                'again.'
            )
        _COPIES[digest] = copy
    return replace(image, data=copy)
