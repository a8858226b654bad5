"""The docks, driven without a window, so that no drawing is timed."""

from functools import cache, cached_property
from unittest import mock

from napari.components import ViewerModel
from qtpy.QtCore import QEventLoop
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.docks.fusion.dock import FusionDock
from napari_nsst_fusion.plugin.session import Session


@cache
def _application():
    return QApplication(['benchmark', '-platform', 'offscreen'])


class Docks:
    """A viewer that holds some sources, and the docks that are open on it."""

    def __init__(self, sources):
        _application()
        self.viewer, self._sources = ViewerModel(), sources
        self._window = QWidget()
        for layer in sources:
            self.viewer.add_layer(layer)

    def open(self, kind):
        dock = kind(self.viewer)
        dock.setParent(self._window)
        self.wait()
        return dock

    def close(self, dock):
        dock.setParent(None)

    def wait(self):
        while not all(dock.idle for dock in self._window.children()):
            flag = QEventLoop.ProcessEventsFlag.WaitForMoreEvents
            _application().processEvents(flag)

    @cached_property
    def fusion(self):
        """The fusion dock, with all the sources and no preview."""
        dock = self.open(FusionDock)
        dock.view.chosen = None
        dock.sources.use(self._sources)
        self.wait()
        return dock

    def fuse(self, **options):
        return nf.fuse_layers(self._sources, viewer=self.viewer, **options)

    def doing(self, action, saved_as=''):
        """Return a job that presses a button, and waits for the outcome."""

        def job():
            answer = str(saved_as), ''
            with mock.patch.object(
                QFileDialog, 'getSaveFileName', return_value=answer
            ):
                action()
            self.wait()
            for dock in self._window.children():
                # Only a problem is marked.
                assert not dock.status.styleSheet(), dock.status.text()

        return job

    def previewing(self, options):
        """Return a job that shows a preview with nothing found beforehand."""
        dock = self.fusion
        dock.settings.apply(nf.Recipe(**options))
        dock.view.chosen = 'fused'
        self.wait()

        def start():
            dock.preview.hide()
            dock.settings.session = Session()
            dock.on_change()

        return self.doing(start)
