"""Grids, and arrays that know where they lie in the world."""

from __future__ import annotations

import itertools
import os
import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from .device import Array as Array
from .errors import FusionError, Keyword
from .lazy.memory import sliced

SPATIAL_AXES = 'xyz'
#: Time, channel, any other series, and the samples of a colour pixel.
OTHER_AXES = 'tcqs'
MILLIMETRES_PER_UNIT = {
    'm': 1e3,
    'cm': 10.0,
    'mm': 1.0,
    'um': 1e-3,
    'nm': 1e-6,
}
#: Metadata for a z step that no file states. The pixel size stands in for an
#: unknown one, and an assumed one is the format's default.
UNSTATED_Z_STEP = ('z_step_unknown', 'z_step_assumed')
#: A SpatialImage, a path, or an image of nibabel or of SimpleITK.
ImageLike = Any
_DEFAULT_AXES = {2: 'yx', 3: 'zyx', 4: 'tzyx', 5: 'tczyx'}


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie. The fields are those of `SpatialImage`."""

    shape: tuple[int, ...]
    affine: np.ndarray
    axes: str
    units: str
    has_geometry: bool

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """Positions in `shape` of the two or three spatial axes."""
        return tuple(i for i, a in enumerate(self.axes) if a in SPATIAL_AXES)

    @property
    def spatial_letters(self) -> str:
        return ''.join(a for a in self.axes if a in SPATIAL_AXES)

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.spatial_axes)

    @property
    def spacing(self) -> np.ndarray:
        """Step along each spatial axis, in `units`."""
        columns = self.affine[:3, : len(self.spatial_axes)]
        return np.linalg.norm(columns, axis=0)

    @property
    def is_colour(self) -> bool:
        return self.axes.endswith('s')

    def affine_in(self, units: str) -> np.ndarray:
        """Return the affine in other units. 'pixel' converts to nothing."""
        if 'pixel' in (units, self.units):
            return self.affine
        factor = MILLIMETRES_PER_UNIT[self.units] / MILLIMETRES_PER_UNIT[units]
        return np.diag([factor, factor, factor, 1.0]) @ self.affine

    def length(self, letter: str) -> int:
        """Return the length of an axis; 1 if there is none of that name."""
        return dict(zip(self.axes, self.shape, strict=True)).get(letter, 1)

    def plane(self, axes: Sequence[int | str]) -> tuple[int, ...]:
        """Return two spatial axes, given by letter or number, as numbers."""
        letters = self.spatial_letters
        numbers = {
            key: number
            for number, letter in enumerate(letters)
            for key in (letter, number, number - len(letters))
        }
        plane = tuple(numbers[axis] for axis in axes if axis in numbers)
        if len(set(plane)) != 2:
            raise FusionError(
                Keyword('plane_axes', axes),
                ' is not a plane of the reference; give two of its spatial '
                f'axes, {letters!r}, by letter or counted 0 to '
                f'{len(letters) - 1}.',
            )
        return plane

    def rearranged(self, axes: str, flipped: str = '') -> Self:
        """Transpose to `axes` and reverse some, with the affine to match."""
        if axes == self.axes and not flipped:
            return self
        before, affine = self.spatial_letters, self.affine.copy()
        for letter in flipped:
            step = affine[:, before.index(letter)]
            affine[:, 3] += step * (self.length(letter) - 1)
            step *= -1
        columns = [before.index(a) for a in axes if a in SPATIAL_AXES]
        affine[:, : len(columns)] = affine[:, columns]
        changes = self._rearranged_voxels(axes, flipped)
        return replace(self, axes=axes, affine=affine, **changes)

    def _rearranged_voxels(self, axes: str, flipped: str) -> dict[str, Any]:
        return {'shape': tuple(map(self.length, axes))}

    def holding(self, data: Array, axes: str, **about: Any) -> SpatialImage:
        """Return an image here. Its frames and colours may be other ones."""
        about |= {'units': self.units, 'has_geometry': self.has_geometry}
        return SpatialImage(data, self.affine, axes, **about)


@dataclass(frozen=True, eq=False, init=False)
class SpatialImage(Grid):
    """Voxels with their geometry.

    Parameters
    ----------
    data : array
        NumPy or dask.
    affine : (4, 4) array, optional
        From the spatial indices, in the order that `data` has them, to world
        x, y, z (RAS for medical formats). A plane's third column is its
        normal. Without one the image has no geometry, and aligns by index.
    axes : str, optional
        A letter per axis of `data`: 'x', 'y' and 'z' are spatial, 't' is
        time, 'c' a channel, 'q' any other series, and 's' (last) the samples
        of a colour pixel. By default 'yx', 'zyx', 'tzyx' or 'tczyx'.
    units : {'m', 'cm', 'mm', 'um', 'nm', 'pixel'}, optional
        Of world coordinates. By default 'mm' with an affine, else 'pixel'.
    name : str, optional
        What messages and layers call the image.
    metadata : dict, optional
        See docs/files.md for the keys in use.
    has_geometry : bool, optional
        Whether `affine` places the image, and is not just a stand-in.

    Examples
    --------
    >>> image = SpatialImage(np.zeros((8, 6, 4)), np.diag([1, 1, 3, 1]), 'xyz')
    >>> image.spacing, image.units
    (array([1., 1., 3.]), 'mm')
    """

    shape: tuple[int, ...] = field(init=False)
    data: Array = field(repr=False)
    name: str
    metadata: dict[str, Any] = field(repr=False)

    def __init__(
        self,
        data: Array,
        affine: Any = None,
        axes: str | None = None,
        units: str | None = None,
        name: str = '',
        metadata: dict[str, Any] | None = None,
        has_geometry: bool | None = None,
    ) -> None:
        data = as_sliceable(data)
        axes = _checked_axes(axes, tuple(data.shape))
        units = units or ('pixel' if affine is None else 'mm')
        if units != 'pixel' and units not in MILLIMETRES_PER_UNIT:
            raise FusionError(
                f'Unknown units {units!r}; use pixel or one of '
                f'{", ".join(MILLIMETRES_PER_UNIT)}.'
            )
        if has_geometry is None:
            has_geometry = affine is not None
        vars(self).update(
            data=data,
            shape=tuple(data.shape),
            affine=(
                index_affine(axes)
                if affine is None
                else checked_affine(affine)
            ),
            axes=axes,
            units=units,
            name=name,
            metadata=dict(metadata or {}),
            has_geometry=has_geometry,
        )

    def _rearranged_voxels(self, axes: str, flipped: str) -> dict[str, Any]:
        steps = (-1 if a in flipped else None for a in self.axes)
        data = sliced(self.data, tuple(slice(None, None, s) for s in steps))
        if axes != self.axes:
            data = data.transpose([self.axes.index(a) for a in axes])
        return {'data': data}

    def sliced(self, letter: str, index: int = 0) -> SpatialImage:
        """Return one slice, without its axis, lying where the first does."""
        spatial = self.spatial_letters.ljust(3)
        columns = sorted(range(3), key=lambda i: spatial[i] == letter)
        return replace(
            self,
            data=sliced(
                self.data, (slice(None),) * self.axes.index(letter) + (index,)
            ),
            axes=self.axes.replace(letter, ''),
            affine=self.affine[:, [*columns, 3]],
        )

    def to_nibabel(self) -> Any:
        """Return a nibabel image in memory, as a NIfTI file would hold it."""
        return _in_io('foreign:to_nibabel')(self)

    def to_simpleitk(self) -> Any:
        """Return a SimpleITK image in memory, in LPS millimetres."""
        return _in_io('foreign:to_simpleitk')(self)


def as_image(image: ImageLike, *, strict: bool = False) -> Any:
    """Open a path, or convert an image of nibabel or of SimpleITK.

    Anything else is returned for the caller to judge, unless `strict`.
    """
    if isinstance(image, str | os.PathLike):
        return _in_io('reading:read')(image)
    if hasattr(image, 'dataobj') and hasattr(image, 'affine'):
        return _in_io('foreign:from_nibabel')(image)
    if hasattr(image, 'GetPixelID'):
        return _in_io('foreign:from_simpleitk')(image)
    if strict and not isinstance(image, SpatialImage):
        raise FusionError(
            f'A {type(image).__name__} is no image; give a path, a '
            'SpatialImage, or an image of nibabel or of SimpleITK.'
        )
    return image


def _in_io(function: str) -> Any:
    # By name, since io is built on this module.
    return pkgutil.resolve_name(f'{__package__}.io.{function}')


def as_sliceable(data: Any) -> Array:
    """Wrap stores such as Zarr's in dask, since slicing one reads it."""
    if not hasattr(data, 'shape'):
        return np.asarray(data)
    if hasattr(data, 'transpose'):
        return data
    import dask.array as da

    return da.from_array(data, getattr(data, 'chunks', None) or 'auto')


def halved(values: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    """Average pairs of floats along each axis; an odd last one stays."""
    for axis in axes:
        lines = np.moveaxis(values, axis, 0)
        means, odd = lines[::2].copy(order='K'), lines[1::2]
        with np.errstate(all='ignore'):
            means[: len(odd)] += odd
        means[: len(odd)] *= 0.5
        values = np.moveaxis(means, 0, axis)
    return values


def corners_of(shape: tuple[int, ...]) -> np.ndarray:
    """Return the indices of the corner voxels, as homogeneous columns."""
    ends = [(0, length - 1) for length in (*shape, 1)[:3]]
    return np.array(list(itertools.product(*ends, [1]))).T


def index_affine(axes: str) -> np.ndarray:
    """Return the affine that sends each index along the axis it is named."""
    spatial = [a for a in axes if a in SPATIAL_AXES]
    spatial += [a for a in SPATIAL_AXES if a not in spatial]
    return np.eye(4)[:, [*(SPATIAL_AXES.index(a) for a in spatial), 3]]


def _checked_axes(axes: str | None, shape: tuple[int, ...]) -> str:
    if axes is None and len(shape) not in _DEFAULT_AXES:
        raise FusionError(
            f'Data of shape {shape} has no default axes; an image has two to '
            'five, or names them with axes=.'
        )
    axes = _DEFAULT_AXES[len(shape)] if axes is None else ''.join(axes)
    if (
        len(axes) != len(shape)
        or len(set(axes)) != len(axes)
        or not set(axes) <= set(SPATIAL_AXES + OTHER_AXES)
        or sum(a in SPATIAL_AXES for a in axes) < 2
        or 's' in axes[:-1]
    ):
        raise FusionError(
            f'Axes {axes!r} do not describe shape {shape}; give one distinct '
            "letter per axis: two or three of 'xyz', any of 'tcq', and 's' "
            'last for colour.'
        )
    return axes


def checked_affine(affine: Any, name: str = 'The affine') -> np.ndarray:
    try:
        matrix = np.array(affine, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if fault := _fault_of(matrix.shape, matrix.tobytes()):
        raise FusionError(f'{name} {fault}.')
    return matrix


# Every view of an image is checked again, and a rank takes long to find.
@lru_cache(maxsize=256)
def _fault_of(shape: tuple[int, ...], values: bytes) -> str | None:
    matrix = np.frombuffer(values).reshape(shape)
    if (
        shape != (4, 4)
        or not np.isfinite(matrix).all()
        or np.linalg.matrix_rank(matrix[:3, :3]) < 3
    ):
        return (
            'must be a finite, invertible 4x4 matrix; check the voxel sizes '
            'and orientation'
        )
    if abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        return (
            'must be a 4x4 matrix whose last row is 0, 0, 0, 1; check that it '
            'is not transposed'
        )
    return None
