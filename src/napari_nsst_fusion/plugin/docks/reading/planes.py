"""The other two planes and a maximum projection, in napari's own canvases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from napari.qt import QtViewer
from qtpy.QtWidgets import QHBoxLayout, QWidget

from ....lazy.execution import is_lazy
from ....methods.scale import source_values
from ....spatial.warps import linear_part
from ....workflow.measuring import Original, is_projection
from ...layers.conversion import PLACEMENT_KEY, image_to_layer_data
from ...layers.directions import add_mark, mark_sides
from ...layers.readout import Readout

_LOOK = ('contrast_limits', 'gamma', 'colormap', 'interpolation2d')
#: The level that is black in a projection of uptake. Only the hottest organs
#: lie above it, and they would leave all else pale.
_DARKEST_LEVEL = 0.8
_PROJECTION = 2


def mark_point(viewer: Any, point: tuple[float, ...]) -> None:
    """Put napari's crosshair at a point. It follows the mouse from there."""
    viewer.scene.overlays['crosshair'].visible = True
    if not viewer.mouse_over_canvas:
        viewer.cursor.position = point


class Pane(QtViewer):
    """A small canvas of one layer, which is kept in view."""

    def __init__(self) -> None:
        super().__init__(ViewerModel())
        self.setAcceptDrops(False)
        self.setMinimumSize(120, 170)
        self.dims.hide()
        self.hide()
        #: What its layer was made from.
        self.subject: object = None
        #: Its own copies of the layers that lie over the result.
        self.views: dict[Any, Any] = {}
        model = self.viewer
        model.canvas.overlay_tiling.padding = 2, 2
        crosshair = model.scene.overlays['crosshair']
        crosshair.gap, crosshair.blending = 10, 'translucent_no_depth'
        model.canvas.events.size.connect(self.fit)
        model.scene.camera.events.angles.connect(self._mark)

    def show_layer(self, layer: Any) -> None:
        self.views = {}
        # Even with no layer to remove, napari would collect all garbage.
        if self.viewer.layers:
            # napari frees the textures in whichever context drew last.
            self.canvas.native.makeCurrent()
            self.viewer.layers.clear()
        if layer is not None:
            self.viewer.add_layer(layer)
        self.setVisible(layer is not None)

    def show_over(self, layers: Sequence[Any]) -> bool:
        """Add or remove one layer; return whether that was needed."""
        own = self.viewer.layers
        for layer in self.views.keys() - set(layers):
            self.canvas.native.makeCurrent()
            own.remove(self.views.pop(layer))
            return True
        for index, layer in enumerate(layers, 1):
            if layer not in self.views:
                self.views[layer] = _view_of(layer)
                own.insert(index, self.views[layer])
                return True
        return False

    def fit(self) -> None:
        self.viewer.fit_to_view()
        self._mark()

    def _mark(self) -> None:
        mark_sides(self.viewer)


class Planes(QWidget):
    """Shares one point with the main canvas; a click in any plane moves it.

    napari takes long to make, fill or empty a canvas, so each call does that
    to one of them, and says whether more is left to do.
    """

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._readout: Readout | None = None
        #: The two planes, then the projection.
        self.panes: list[Pane] = []
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(0, 0, 0, 0)
        self._row.setSpacing(3)

    def show_more(
        self, readout: Readout, source: int, over: Sequence[Any]
    ) -> bool:
        """Work towards showing a result, and the projection of a source."""
        if len(self.panes) <= _PROJECTION:
            self._add_pane()
            return True
        projected = readout, source, readout.frame(self._viewer.dims)
        for pane in self.panes[:_PROJECTION]:
            if pane.subject is not readout:
                pane.subject, self._readout = readout, None
                pane.show_layer(_view_of(readout.layer))
                return True
        if self._readout is None:
            self._readout = readout
            _bring_into(readout, self._viewer)
            self.follow()
            return True
        if (pane := self.panes[_PROJECTION]).subject != projected:
            original = self._projectable(readout, source)
            if original and pane.isHidden():
                # This draws all panes anew, so it is a step of its own.
                pane.show()
                return True
            pane.subject = projected
            _project(
                pane, original and _projection_of(original, readout, source)
            )
            return True
        if any(pane.show_over(over) for pane in self.panes[:_PROJECTION]):
            return True
        self.follow()
        return any(add_mark(pane.viewer, font_size=8) for pane in self.panes)

    def redraw(self, layer: Any) -> None:
        """Show what was painted into a layer."""
        for pane in self.panes:
            if layer in pane.views:
                pane.views[layer].refresh()

    def release_more(self) -> bool:
        """Close the last pane."""
        self._readout = None
        if self.panes:
            pane = self.panes.pop()
            pane.show_layer(None)
            pane.close()
            pane.deleteLater()
        return bool(self.panes)

    def _add_pane(self) -> None:
        pane = Pane()
        self._row.addWidget(pane, stretch=1)
        pane.viewer.events.mouse_over_canvas.connect(self.follow)
        if len(self.panes) == _PROJECTION:
            pane.viewer.canvas.background_color_override = 'white'
            pane.viewer.dims.ndisplay = 3
        else:
            pane.viewer.mouse_drag_callbacks.append(self.on_press)
        self.panes.append(pane)

    def follow(self) -> None:
        """Take up the main canvas's point and axes, and the result's look."""
        readout = self._readout
        if readout is None or readout.layer not in self._viewer.layers:
            return
        dims, layer = self._viewer.dims, readout.layer
        spatial = layer.metadata[PLACEMENT_KEY].spatial_positions
        frames = [axis for axis in range(layer.ndim) if axis not in spatial]
        shown = [axis - dims.ndim + layer.ndim for axis in dims.order[-2:]]
        normals = [axis for axis in spatial if axis in shown]
        normals = normals if len(normals) == 2 else spatial[1:]
        point = dims.point[-layer.ndim :]
        *planes, projection = self.panes
        for pane, normal in zip(planes, normals, strict=True):
            model = pane.viewer
            order = (*frames, *sorted(spatial, key=lambda a: a != normal))
            if model.dims.order != order:
                model.dims.order = order
                pane.fit()
            model.dims.point = point
            _copy_look(layer, model.layers[0], _LOOK)
            for original, view in pane.views.items():
                _copy_look(original, view, ('opacity', 'contour'))
            mark_point(model, point)
        mark_point(self._viewer, dims.point)
        index = readout.index_at(dims.point, dims)
        if index is not None and (projected := projection.viewer.layers):
            placement = projected[0].metadata[PLACEMENT_KEY]
            world = readout.image.affine @ [*index, 1]
            place = placement.display @ np.linalg.solve(placement.exact, world)
            mark_point(projection.viewer, tuple(place[:3]))
        else:
            projection.viewer.scene.overlays['crosshair'].visible = False

    def on_press(self, model: Any, event: Any) -> Iterator[None]:
        """Move the point on a click; a drag pans, and a brush paints."""
        start, active = np.array(event.pos), model.layers.selection.active
        yield
        while event.type == 'mouse_move':
            yield
        is_click = np.abs(event.pos - start).max() < 3 and event.button == 1
        is_free = active is None or active.mode == 'pan_zoom'
        if is_click and is_free and model.dims.ndisplay == 2:
            dims, count = self._viewer.dims, model.dims.ndim
            for axis in model.dims.displayed:
                dims.set_point(axis - count, event.position[axis])

    def _projectable(self, readout: Readout, index: int) -> Original | None:
        if not readout.sources or is_projection(readout.recipe):
            return None
        source = readout.sources_in_view(self._viewer.dims)[index]
        image = source.image
        # napari would load a lazy volume whole, on the GUI thread.
        if image.is_colour or is_lazy(image.data) or len(image.axes) != 3:
            return None
        return source


def _copy_look(layer: Any, view: Any, names: Sequence[str]) -> None:
    for name in names:
        if getattr(view, name, None) != getattr(layer, name, None):
            setattr(view, name, getattr(layer, name))


def _bring_into(readout: Readout, viewer: Any) -> None:
    """Leave a point of another case, which no plane of this one could show."""
    dims = viewer.dims
    if readout.index_at(dims.point, dims) is None:
        middle = np.array(readout.image.spatial_shape) // 2
        dims.point = point = readout.point_at(middle, dims)
        viewer.scene.camera.center = [point[axis] for axis in dims.displayed]
    # A mouse that rests on the canvas would hold the crosshair where it was.
    viewer.cursor.position = dims.point


def _project(pane: Pane, layer: Any) -> None:
    pane.show_layer(layer)
    if layer is not None:
        if layer.metadata[PLACEMENT_KEY].anatomical:
            # From the front, head up.
            pane.viewer.scene.camera.set_view_direction((0, 1, 0), (-1, 0, 0))
        pane.fit()


def _view_of(layer: Any) -> Any:
    """Return a second layer on the same data; one cannot show two planes."""
    data, state, kind = layer.as_layer_data_tuple()
    return Layer.create(data, state | {'visible': True, 'opacity': 1}, kind)


def _projection_of(source: Original, readout: Readout, index: int) -> Any:
    """Project a source's own values: those of a fused RGB mix its hues."""
    image, result = source.image, readout.image
    affine = result.affine @ np.linalg.inv(linear_part(source.to_source))
    placed = replace(image, affine=affine, units=result.units)
    scale = readout.recipe.scales(len(readout.sources))[index]
    top = _DARKEST_LEVEL if index in readout.functional and scale[1] else 1
    look = {
        'contrast_limits': tuple(source_values([0, top], *scale)),
        'colormap': 'gray_r',
        'rendering': 'mip',
    }
    like = readout.layer.metadata[PLACEMENT_KEY]
    return Layer.create(*image_to_layer_data(placed, like=like, look=look))
