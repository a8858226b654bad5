"""Matrices that know the units and the spaces that they are meant for."""

from __future__ import annotations

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..image import MILLIMETRES_PER_UNIT, checked_affine


class World(NamedTuple):
    """A transform's units, and the spaces that it leads from and to."""

    units: str = 'pixel'
    fixed: str | None = None
    moving: str | None = None

    def checked(self) -> World:
        is_length = self.units in ('pixel', *MILLIMETRES_PER_UNIT)
        if not (is_length and {*self[1:]} <= {'RAS', 'picture', None}):
            raise ValueError
        return self


class Transform(np.ndarray):
    """A 4x4 array with a `world`, which its inverse and products keep.

    Like the tuples of a plain matrix in a recipe, it is compared as a whole.
    """

    world: World

    def __new__(cls, matrix: Any, world: World) -> Transform:
        """Check the matrix, and label it without converting it."""
        transform = checked_affine(matrix, 'A transform').view(cls)
        transform.world = world
        return transform

    def to_dict(self) -> dict[str, Any]:
        return {'matrix': self.tolist(), **self.world._asdict()}

    def __array_finalize__(self, origin: Any) -> None:
        self.world = getattr(origin, 'world', World())

    def __array_wrap__(self, array: Any, *context: Any) -> Any:  # type: ignore[override]
        if array.shape != (4, 4) or array.dtype != float:
            return np.asarray(array)[()]
        return super().__array_wrap__(array, *context)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Transform, (np.asarray(self), self.world)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Number):
            return np.asarray(self) == other
        return np.bool_(np.array_equal(self, other))

    def __ne__(self, other: Any) -> Any:
        return ~self.__eq__(other)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(map(tuple, self.tolist())))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return repr(self.to_dict())
