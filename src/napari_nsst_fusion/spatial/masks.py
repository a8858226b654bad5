"""A mask that is small enough for a recipe, and can be compared."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..errors import FusionError
from ..image import SpatialImage, as_image

MAX_VOXELS = 2**30


@dataclass(frozen=True)
class Mask:
    """The voxels of an image or an array that are above zero."""

    shape: tuple[int, ...]
    #: A bit for each, compressed and in base64.
    voxels: str = field(repr=False)
    #: The rest is None for a mask that goes by the reference's indices.
    affine: tuple[tuple[float, ...], ...] | None = None
    axes: str | None = None
    units: str | None = None

    @classmethod
    def of(cls, given: Any) -> Mask:
        """Pack an image or an array, or restore what `to_dict` gave."""
        given = as_image(given)
        if isinstance(given, Mask):
            return given
        if isinstance(given, Mapping):
            place = given['affine'], given['axes'], given['units']
            bits = _unpacked(given['voxels'], given['shape'])
            given = SpatialImage(bits, *place) if place[0] else bits
        elif not hasattr(given, 'shape'):
            given = np.asarray(given)
        if math.prod(given.shape) > MAX_VOXELS:
            raise ValueError
        is_placed = isinstance(given, SpatialImage) and given.has_geometry
        if not isinstance(given, SpatialImage):
            given = SpatialImage(given, axes='zyx'[-given.ndim :])
        others = {*range(len(given.shape))} - {*given.spatial_axes}
        marked: Any = np.asarray(given.data) > 0
        marked = marked.any(axis=tuple(others)) if others else marked
        packed = zlib.compress(np.packbits(marked).tobytes())
        voxels = base64.b64encode(packed).decode()
        if not is_placed:
            return cls(marked.shape, voxels)
        rows = tuple(map(tuple, given.affine.tolist()))
        letters = given.spatial_letters
        return cls(marked.shape, voxels, rows, letters, given.units)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def on(self, reference: SpatialImage) -> SpatialImage:
        """Return it as an image in the reference's world."""
        marked = _unpacked(self.voxels, self.shape)
        if not marked.any():
            raise FusionError(
                'The region is empty; mark where the fit is to be judged.'
            )
        if self.affine:
            return SpatialImage(marked, self.affine, self.axes, self.units)
        if self.shape != reference.spatial_shape:
            raise FusionError(
                f'The region has shape {self.shape}, and the reference '
                f'{reference.spatial_shape}; give a mask of that shape, or an '
                'image with a place in its world.'
            )
        return reference.holding(marked, reference.spatial_letters)


def _unpacked(voxels: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        packed = base64.b64decode(voxels)
        raw = zlib.decompressobj().decompress(packed, MAX_VOXELS // 8)
    except zlib.error:
        raise ValueError from None
    bits = np.unpackbits(np.frombuffer(raw, np.uint8))
    return bits[: math.prod(shape)].reshape(shape).view(bool)
