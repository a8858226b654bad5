"""Rough transforms, such as a view's known angle, to register from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import FusionError, Keyword
from ...image import SpatialImage
from ..transforms import converted, world_between
from .pyramid import centre


def start_matrices(
    images: Sequence[SpatialImage], reference: int, starts: Sequence[Any]
) -> list[np.ndarray]:
    """Return each start as a matrix from the reference's world.

    Starts count from the first source that has none. The reference may be
    another one, since by default it is the finest.
    """
    if not any(starts):
        return [np.eye(4)] * len(images)
    centres = list(map(centre, images))
    origin = centres[list(starts).index(None) if None in starts else 0]
    matrices = []
    for image, start, own in zip(images, starts, centres, strict=True):
        matrix = np.eye(4)
        if isinstance(start, str):
            matrix[:3, :3] = _turn(start, image)
            matrix[:3, 3] = own - matrix[:3, :3] @ origin
        elif start is not None:
            matrix = converted(start, world_between(images[reference], image))
        matrices.append(matrix)
    return [matrix @ np.linalg.inv(matrices[reference]) for matrix in matrices]


def _turn(text: str, image: SpatialImage) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    axis, degrees = text[0], float(text[1:])
    turn = Rotation.from_euler(axis, degrees, degrees=True).as_matrix()
    if len(image.spatial_axes) == 2:
        normal = np.cross(*image.affine[:3, :2].T)
        if not np.allclose(abs(normal @ turn @ normal), normal @ normal):
            raise FusionError(
                Keyword('starts'),
                f' has {text!r}, which turns a plane out of itself; turn it '
                'about the axis across it, usually z.',
            )
    return turn
