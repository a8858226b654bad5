"""How an image's axes and world are laid out in napari's.

napari slices wrongly through any tilt or permutation. So a layer shows its
data on the nearest world axes, and keeps the exact affine beside it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...geometry.orientation import Orientation, frame_axes, orientation_along
from ...image import SPATIAL_AXES, Array, SpatialImage, index_affine
from ...lazy.memory import sliced

#: A slider is named after the slices that it steps through.
ANATOMICAL_LABELS = {'x': 'sagittal', 'y': 'coronal', 'z': 'axial'}


class Slider(NamedTuple):
    """Where a layer's frames lie along one of napari's axes."""

    label: str
    step: float = 1.0
    start: float = 0.0
    unit: str = 'pixel'


class Span(NamedTuple):
    """The depth that a projection is shown through.

    napari lines layers up by their last axes. So the frames `before` the
    depth reach their own sliders only if an axis of length one stands for it.
    """

    before: str
    slider: Slider


@dataclass(frozen=True, eq=False)
class Placement:
    """The link between an image's grid and a layer's.

    napari's axes run along world z, y, x. For an anatomical (RAS) image they
    run backwards, to inferior, posterior and left, which puts the head up and
    the patient's left on the right of the screen.
    """

    #: From the image's storage order to the layer's.
    orientation: Orientation
    #: A letter for each axis of the layer's data, and its spatial shape.
    axes: str
    shape: tuple[int, ...]
    #: From the layer's spatial indices to the image's world, and to napari's.
    exact: np.ndarray
    display: np.ndarray
    units: str
    anatomical: bool
    has_geometry: bool
    #: By the letter of a frame axis.
    sliders: Mapping[str, Slider] = field(default_factory=dict)
    span: Span | None = None
    #: The letter in `axes` that stands for the span; the image lacks it.
    spanned: str = ''

    @classmethod
    def nearest(cls, image: SpatialImage, anatomical: bool) -> Placement:
        """Lay an image along the nearest axes, true at its centre."""
        sign = -1 if anatomical else 1
        steps = sign * image.affine[2::-1, :3]
        orientation = orientation_along(image.axes, steps)
        shown = orientation.apply(image)
        count = len(orientation.names)
        middle = (np.array(shown.spatial_shape) - 1) / 2
        centre = shown.affine[:3, :count] @ middle + shown.affine[:3, 3]
        display = np.diag([*shown.spacing, 1.0])
        display[:count, count] = (
            sign * centre[_world_rows(orientation)] - shown.spacing * middle
        )
        return cls(
            orientation,
            shown.axes,
            shown.spatial_shape,
            shown.affine,
            display,
            image.units,
            anatomical,
            image.has_geometry,
        )

    @classmethod
    def plain(
        cls, axes: str, shape: tuple[int, ...], anatomical: bool
    ) -> Placement:
        """Describe an untransformed layer that came with no affine."""
        spatial = ''.join(a for a in axes if a in SPATIAL_AXES)
        exact = index_affine(axes)
        exact[:3] *= -1 if anatomical else 1
        return cls(
            Orientation(axes, spatial, '', spatial),
            axes,
            tuple(shape[axes.index(a)] for a in spatial),
            exact,
            np.eye(len(spatial) + 1),
            'pixel',
            anatomical,
            has_geometry=False,
        )

    @property
    def spatial_positions(self) -> list[int]:
        return [i for i, a in enumerate(self.axes) if a in SPATIAL_AXES]

    @property
    def axis_labels(self) -> tuple[str, ...]:
        labels = ANATOMICAL_LABELS if self.anatomical else {}
        return tuple(
            labels.get(a) or self.slider(a).label
            for a in self.axes.removesuffix('s')
        )

    def slider(self, letter: str) -> Slider:
        return self.sliders.get(letter) or Slider(letter)

    def on_sliders_of(self, source: Placement) -> Placement:
        """Follow the sliders of a layer that this may be a projection of."""
        span = source.span
        if len(self.shape) < len(source.shape):
            axis, count = source.spatial_positions[0], source.shape[0]
            step = source.display[0, 0] or 1.0
            middle = source.display[0, -1] + step * (count - 1) / 2
            label = source.axis_labels[axis]
            slider = Slider(label, step * count, middle, source.units)
            span = Span(source.axes[:axis], slider)
        return replace(self, sliders=source.sliders, span=span)

    def stored_letter(self, layer_axis: int) -> str:
        """Return what the image calls one of the layer's axes."""
        letters = str.maketrans(self.orientation.names, self.orientation.order)
        return self.axes[layer_axis].translate(letters)

    def image(self, data: Array, name: str, metadata: Any) -> SpatialImage:
        """Return the layer's data as an image in its storage order."""
        if self.spanned:
            data = sliced(data, self._at(self.axes.index(self.spanned), 0))
        return self.orientation.undo(
            SpatialImage(
                data,
                self.exact,
                self.axes.replace(self.spanned, ''),
                self.units,
                name,
                metadata,
                self.has_geometry,
            )
        )

    def holds(self, image: SpatialImage) -> bool:
        """Tell whether an image is on this grid, in this storage order."""
        order = self.orientation.order
        if {image.axes[axis] for axis in image.spatial_axes} != set(order):
            return False
        shown = self.orientation.apply(image)
        return shown.spatial_shape == self.shape and np.allclose(
            shown.affine, self.exact, atol=1e-3 * shown.spacing.min()
        )

    def carried_to(self, image: SpatialImage) -> Placement | None:
        """Place a grid with these very axes, such as a union or a level."""
        if set(image.spatial_letters) != set(self.orientation.order):
            return None
        shown, count = self.orientation.apply(image), len(self.shape)
        kept = np.ix_(*[[*range(count), 3]] * 2)
        to_indices = np.linalg.solve(self.exact, shown.affine)[kept]
        steps = to_indices[:count, :count]
        if not np.allclose(steps, np.diag(abs(np.diag(steps))), atol=1e-6):
            return None
        to_indices[:count, :count] = np.diag(np.diag(steps))
        return replace(
            self,
            shape=shown.spatial_shape,
            exact=shown.affine,
            display=self.display @ to_indices,
            has_geometry=image.has_geometry,
        )

    def show(self, image: SpatialImage) -> tuple[Array, Placement]:
        """Return a view for a layer, of an image that this grid holds.

        The image may have other frames and colour samples than the grid's.
        """
        shown = self.orientation.apply(image)
        data, axes, spanned, sliders = shown.data, shown.axes, '', self.sliders
        frames = frame_axes(shown)
        if self.span and (at := sum(a in self.span.before for a in frames)):
            spanned = next((a for a in 'qct' if a not in frames), '')
        if self.span and spanned:
            data = sliced(data, self._at(at, None))
            axes = axes[:at] + spanned + axes[at:]
            sliders = {spanned: self.span.slider, **sliders}
        if axes != self.axes and set(axes) == set(self.axes):
            data = data.transpose([axes.index(a) for a in self.axes])
            axes = self.axes
        orientation = replace(self.orientation, stored=image.axes)
        return data, replace(
            self,
            orientation=orientation,
            axes=axes,
            spanned=spanned,
            sliders=sliders,
        )

    @staticmethod
    def _at(axis: int, index: int | None) -> tuple[Any, ...]:
        return (*[slice(None)] * axis, index)

    def moved_to(self, display: np.ndarray, units: str) -> Placement:
        """Follow what the user did to the layer's transform and units."""
        if units == self.units and np.allclose(
            display, self.display, rtol=1e-12, atol=0
        ):
            return self
        change = _embedded(
            display @ np.linalg.inv(self.display),
            _world_rows(self.orientation),
        )
        change[:3, 3] *= -1 if self.anatomical else 1
        return replace(
            self,
            exact=change @ self.exact,
            display=display,
            units=units,
            has_geometry=True,
        )

    def regridded(
        self, display: np.ndarray, shape: tuple[int, ...]
    ) -> Placement:
        """Follow a crop or resize, whose new transform is not a move."""
        to_old = _embedded(
            np.linalg.inv(self.display) @ display, list(range(len(shape)))
        )
        return replace(
            self, shape=shape, exact=self.exact @ to_old, display=display
        )

    @property
    def layer_matrix(self) -> np.ndarray:
        """`display`, over the layer's frames as well."""
        ndim = len(self.axis_labels)
        matrix = _embedded(self.display, self.spatial_positions, ndim)
        for axis, letter in enumerate(self.axes):
            if slider := self.sliders.get(letter):
                matrix[axis, [axis, -1]] = slider.step, slider.start
        return matrix

    def keywords(self, matrix: np.ndarray | None = None) -> dict[str, Any]:
        """Return the layer keywords that put data here, or at `matrix`."""
        matrix = self.layer_matrix if matrix is None else matrix
        scale = np.diag(matrix)[:-1]
        keywords: dict[str, Any] = {
            'axis_labels': self.axis_labels,
            'units': tuple(
                self.units if a in SPATIAL_AXES else self.slider(a).unit
                for a in self.axes.removesuffix('s')
            ),
        }
        if np.array_equal(matrix[:-1, :-1], np.diag(scale)):
            return keywords | {'scale': scale, 'translate': matrix[:-1, -1]}
        return keywords | {'affine': matrix}


def _world_rows(orientation: Orientation) -> list[int]:
    return [SPATIAL_AXES.index(a) for a in orientation.names]


def _embedded(
    matrix: np.ndarray, axes: list[int], ndim: int = 3
) -> np.ndarray:
    """Return the affine that acts as `matrix` on some axes out of `ndim`."""
    whole = np.eye(ndim + 1)
    whole[np.ix_([*axes, ndim], [*axes, ndim])] = matrix
    return whole
