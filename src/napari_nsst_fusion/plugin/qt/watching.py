"""A dock that follows the viewer for as long as it is open."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QWidget

from ..layers.conversion import MADE_KEY
from .runner import Runner

_SETTLE_MILLISECONDS = 30
#: Layers that the docks make and remove by themselves.
_PASSING = ('preview', 'bands', 'overlay')


class WatchingDock(QWidget):
    """What is connected through `watch` is silent while it is closed."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy would wrap layers too, and break `is`.
        self.viewer = getattr(napari_viewer, '__wrapped__', napari_viewer)
        self.closed = False
        self.pending = self.delayed(self.refresh, _SETTLE_MILLISECONDS)
        self._watched: list[tuple[Any, Callable[..., Any]]] = []

    @property
    def idle(self) -> bool:
        """Whether everything that was asked for is on screen."""
        runners = (r for r in self.children() if isinstance(r, Runner))
        return not (self.pending.isActive() or any(r.busy for r in runners))

    def watch(self, emitter: Any, callback: Callable[..., Any]) -> None:
        emitter.connect(callback)
        self._watched.append((emitter, callback))

    def delayed(
        self, callback: Callable[[], Any], milliseconds: int
    ) -> QTimer:
        """Return a timer that makes one call for a burst of starts."""
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.setInterval(milliseconds)
        timer.timeout.connect(callback)
        return timer

    def image_layers(self) -> list[Any]:
        """Return those that hold whole images, and not just a slice."""
        return [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, Image)
            and layer.metadata.get(MADE_KEY) not in _PASSING
        ]

    def region_layers(self) -> dict[str, Any]:
        return {
            layer.name: layer
            for layer in self.viewer.layers
            if isinstance(layer, Labels | Shapes)
            and layer.metadata.get(MADE_KEY) not in _PASSING
        }

    def refresh_soon(self, *_: Any) -> None:
        """Make one call to `refresh` for a burst of events."""
        if not self.closed and not self.pending.isActive():
            self.pending.start()

    def refresh(self) -> None:
        """Bring the dock in line with the viewer."""

    def reopened(self) -> None:
        """Catch up with what happened while the dock was closed."""

    def changeEvent(self, event: Any) -> None:
        # napari closes a dock by orphaning its widget.
        if event.type() != QEvent.Type.ParentChange:
            return
        was_closed, self.closed = self.closed, self.parent() is None
        if self.closed:
            for timer in self.children():
                if isinstance(timer, QTimer):
                    timer.stop()
            for emitter, callback in self._watched:
                emitter.disconnect(callback)
        elif was_closed:
            for emitter, callback in self._watched:
                emitter.connect(callback)
            self.reopened()
