"""The layer that shows the slice in view, and follows every change."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from ...layers.conversion import LayerData
from ...layers.job import Job
from ...qt.runner import Runner
from ...qt.watching import WatchingDock
from ...qt.widgets import Note
from .settings import Settings
from .slices import Slice, Slicer
from .view import View

#: A slice this close to done is let finish, so that a drag shows something.
_PATIENCE_MILLISECONDS = 250
#: napari reads and draws the sources' new view first, on the GUI thread, which
#: our own reading would hold up.
_FOLLOW_MILLISECONDS = 10


class Preview(QObject):
    """Keeps one layer up to date with a job, the sliders and the camera."""

    updated = Signal(object)
    #: The stage and fraction done of a slice that is taking a while.
    slow = Signal(str, float)
    #: The user deleted the layer.
    dismissed = Signal()
    #: The user showed the layer again after it was put away.
    recalled = Signal()

    def __init__(self, dock: WatchingDock, settings: Settings) -> None:
        super().__init__(dock)
        self.runner = Runner(dock)
        self._settings, self._slicer = settings, Slicer()
        self.layer: Any = None
        self._viewer = viewer = dock.viewer
        self._is_away = self._is_cropped = False
        #: Says when the preview is not the true result.
        self.caveat = Note()
        self._keywords: dict[str, Any] = {}
        self._wanted: tuple[Job, str] | None = None
        self._started: tuple[Job, View] | None = None
        self._patience = dock.delayed(self._on_overdue, _PATIENCE_MILLISECONDS)
        self.following = dock.delayed(self._update, _FOLLOW_MILLISECONDS)
        self._progress = 'Preparing', 0.0
        self.runner.busy_changed.connect(self._update)
        self.runner.failed.connect(self._hide_layer)
        self.runner.progressed.connect(self._on_progress)
        for name in ('point', 'order', 'ndisplay'):
            dock.watch(viewer.dims.events[name], self._update)
        camera = viewer.scene.camera.events
        for moved in (camera.center, camera.zoom, viewer.canvas.events.size):
            dock.watch(moved, self._on_camera)
        dock.watch(viewer.layers.events.removed, self._on_removed)

    def show(self, job: Job, mode: str) -> None:
        self._wanted = job, mode
        self._update()

    def hide(self) -> None:
        """Stop, but keep the layer: napari takes long to remove one."""
        self._wanted = None
        self._put_away()

    def clear(self) -> None:
        self.hide()
        self._remove_layer()

    def _remove_layer(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self._viewer.layers:
            selected = set(self._viewer.layers.selection) - {layer}
            self._viewer.layers.remove(layer)
            if selected:
                self._viewer.layers.selection = selected

    def _update(self, *_: Any) -> None:
        if self._wanted is None:
            return
        dims = self._viewer.dims
        if dims.ndisplay == 3:
            self._put_away()
            return
        job, mode = self._wanted
        view = View.of(self._viewer, mode)
        if self._started == (job, view) and not (
            self._is_cropped and self._started[1].camera != view.camera
        ):
            return
        if self.runner.busy and self._started is not None:
            same_work = self._started[0] == job
            if same_work or self._patience.isActive():
                return
        self._started = job, view
        self._progress = 'Preparing', 0.0
        self._patience.start()
        work = partial(
            self._slicer.slice_for, self._settings.session, job, view
        )
        self.runner.start(work, self._on_slice)

    def _on_camera(self) -> None:
        if self._is_cropped and not self.following.isActive():
            self.following.start()

    def _on_progress(self, stage: str, fraction: float) -> None:
        self._progress = stage, fraction
        if self._started is not None and not self._patience.isActive():
            self.slow.emit(stage, fraction)

    def _on_overdue(self) -> None:
        self._update()
        if self.runner.busy:
            self._on_progress(*self._progress)

    def _on_slice(self, found: Slice) -> None:
        self._is_cropped = found.is_cropped
        self._put(found.layer)
        self.caveat.say(found.caveat)
        self.updated.emit(found)

    def _put(self, layer_data: LayerData) -> None:
        data, keywords, _ = layer_data
        ndim = len(keywords['axis_labels'])
        keywords = {
            'scale': np.ones(ndim),
            'translate': np.zeros(ndim),
            'affine': np.eye(ndim + 1),
        } | keywords
        before, self._keywords = self._keywords, keywords
        layer, layers = self.layer, self._viewer.layers
        if layer is None or (layer.ndim, layer.rgb) != (ndim, keywords['rgb']):
            self._remove_layer()
            selected = set(layers.selection)
            self.layer = Image(data, **keywords)
            self.layer.events.visible.connect(self._on_visible)
            layers.append(self.layer)
            layers.selection = selected
        else:
            layer.data = data
            for key, value in keywords.items():
                if not _same(value, before.get(key)):
                    setattr(layer, key, value)
        was_away, self._is_away = self._is_away, False
        if was_away:
            selected = set(layers.selection)
            layers.move(layers.index(self.layer), len(layers))
            layers.selection = selected
            self.layer.visible = True

    def _put_away(self) -> None:
        self._started = None
        self.runner.cancel()
        self._slicer.drop_volume()
        self._hide_layer()

    def _hide_layer(self) -> None:
        self.caveat.say('')
        if self.layer is not None:
            self._is_away = True
            self.layer.visible = False

    def _on_visible(self) -> None:
        if self._is_away and self.layer.visible:
            self.recalled.emit()

    def _on_removed(self, event: Any) -> None:
        if event.value is self.layer:
            self.layer = None
            if self._wanted is not None and not self._is_away:
                self.hide()
                self.dismissed.emit()


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    return first == second
