"""Reads the fused layer in view, in its sources' own units."""

from __future__ import annotations

from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox, Label, Slider
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QDockWidget, QGridLayout, QMainWindow, QWidget

from ....errors import FusionError
from ....lazy.execution import is_lazy
from ....workflow.measuring import Original, Peak
from ...layers.conversion import MADE_KEY
from ...layers.directions import add_mark, mark_sides, unmark_sides
from ...layers.masks import masks_in
from ...layers.readout import Readout, is_result, quantity, result_in_view
from ...qt.runner import Runner
from ...qt.watching import WatchingDock
from ...qt.widgets import Choice, Note, button, column, side_by_side, wrapped
from .bars import ColourBars, bars_of
from .cursor import CursorValues
from .overlays import Overlays
from .planes import Planes, mark_point
from .region import RegionTable, hottest_in, mask_of, rows_in
from .search import SourceSearch

_NO_REGION = '(no region)'
_MOVES = ('scale', 'translate', 'rotate', 'shear', 'affine')
_EDITS = ('data', 'paint', 'metadata', *_MOVES)
_LOOKS = ('visible', 'contrast_limits', 'gamma', 'colormap', 'interpolation2d')
_OVERLAY_LOOKS = ('opacity', 'contour')
_HEIGHT, _HEIGHT_WITH_PLANES = 145, 230


class ReadingDock(WatchingDock):
    """Cursor values, side marks, colour bars, regions and linked planes."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.readout: Readout | None = None
        self.planes = Planes(self.viewer)
        self._bars: list[Any] = []
        #: The result, region and frame that the table is for.
        self._measured: tuple[Any, ...] | None = None
        self._has_crosshair = False
        self.runner, self._measurer = Runner(self), Runner(self)
        self._bar_maker = Runner(self)
        self.overlays = Overlays(self)
        self.overlays.runner.busy_changed.connect(self.refresh_soon)
        self.values = CursorValues(self, lambda: self.readout)
        self._build()
        self.search = SourceSearch(self, self.status.say)
        self.search.runner.failed.connect(self._fail)
        viewer = self.viewer
        layers, dims = viewer.layers.events, viewer.dims.events
        camera = viewer.scene.camera.events
        self.watch(layers.inserted, self._on_inserted)
        self.watch(layers.removed, self._on_removed)
        self.watch(viewer.events.mouse_over_canvas, self._on_hover)
        for emitter in (layers.reordered, layers.renamed, dims.point):
            self.watch(emitter, self.refresh_soon)
        # At once: a frame with the wrong letters must never be drawn.
        turns = dims.order, dims.ndisplay, camera.angles, camera.orientation
        for emitter in turns:
            self.watch(emitter, self._on_turned)
        self.reopened()

    def _build(self) -> None:
        self.bars, self.status = ColourBars(), Note()
        self.table = RegionTable()
        self.source = Choice(
            {'': 0}, 'The source for "Go to hottest" and for the projection.'
        )
        self.hottest = button(
            'Go to hottest',
            "Go to this source's highest voxel, within the region if one is "
            'chosen.',
            self.go_to_hottest,
        )
        self.region = Choice(
            {_NO_REGION: None},
            "Measure each source's own values in a Labels or Shapes layer.",
        )
        self.linked = CheckBox(
            text='Three planes',
            tooltip=wrapped(
                'Show the other two planes and a maximum projection. Click in '
                'any plane to move them all.'
            ),
        )
        self.share = FloatSpinBox(
            max=100,
            step=5,
            tooltip=wrapped(
                'Narrow each region to where the source above reaches this '
                'share of its maximum there.'
            ),
        )
        self.share.native.setDecimals(0)
        self.share.native.setSuffix(' % of max')
        self.share.native.setSpecialValueText('whole region')
        self.fade = Slider(
            value=100,
            max=100,
            readout=False,
            tooltip=wrapped(
                'Fade from the anatomy alone to the fused result.'
            ),
        )
        for widget in (
            self.source,
            self.region,
            self.linked,
            self.share,
            self.fade,
        ):
            widget.changed.connect(self.refresh_soon)
        for runner in self.findChildren(Runner):
            runner.failed.connect(self._fail)
        self.table.cellDoubleClicked.connect(self._go_to_row)
        controls = QWidget()
        controls.setFixedWidth(340)
        column(
            controls,
            self.bars,
            side_by_side(self.source, self.hottest),
            side_by_side(self.region, self.share),
            side_by_side(Label(value='Uptake'), self.fade, self.linked),
            self.status,
        ).addStretch()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(4, 2, 4, 2)
        self._grid.addWidget(controls, 0, 0)
        self._grid.addWidget(self.table, 0, 1)
        self._grid.addWidget(self.planes, 0, 1, 2, 1)
        self.planes.hide()
        self._grid.setColumnStretch(1, 1)

    def sizeHint(self) -> QSize:
        return QSize(700, _HEIGHT)

    def reopened(self) -> None:
        for layer in self.viewer.layers:
            self._listen_to(layer)
        self.refresh_soon()

    def changeEvent(self, event: Any) -> None:
        super().changeEvent(event)
        if self.closed:
            # Letters that no longer follow the view would soon be wrong.
            unmark_sides(self.viewer)
            self._read(None)
            self.search.follow(None)
            self.overlays.follow(None)
            self._measured = None
            self._show_planes(None)
            while self.planes.release_more():
                pass

    def refresh(self) -> None:
        mark_sides(self.viewer)
        if add_mark(self.viewer):
            self.refresh_soon()
        layer = result_in_view(self.viewer)
        if layer is not (self.readout and self.readout.layer):
            self._read(layer)
        readout = self.readout
        if readout is None and not self.status.text():
            self.status.say('Fuse some layers, or open a result.')
        self.search.follow(readout)
        # A preview lies over the result, in colours of its own.
        is_covered = any(
            each.visible and each.metadata.get(MADE_KEY) == 'preview'
            for each in self.viewer.layers
        )
        self.bars.show_bars([] if is_covered else self._bars, layer)
        regions = {_NO_REGION: None} | self.region_layers()
        self.region.offer(regions, self.region.chosen)
        narrowing = self._narrowing()
        narrowing = (self.region.chosen, *narrowing) if narrowing else ()
        self.overlays.follow(readout, self.fade.value / 100, *narrowing)
        is_volume = readout and len(readout.image.spatial_axes) == 3
        self.linked.enabled = bool(is_volume)
        self._show_planes(readout if is_volume and self.linked.value else None)
        self._measure()

    def go_to_hottest(self) -> None:
        if not (self.readout and self.readout.sources):
            return
        dims, region = self.viewer.dims, self.region.chosen
        sources, index = self.readout.sources_in_view(dims), self.source.chosen
        source = sources[index]
        try:
            search = source.hottest
            if region is not None:
                mask = mask_of(self.readout, region, dims)
                search = partial(hottest_in, sources, index, mask)
        except FusionError as error:
            self._fail(str(error))
        else:
            self.runner.start(search, partial(self._go_to, source))

    def _narrowing(self) -> tuple[Any, ...]:
        """Return any share and source that narrow the region."""
        share = self.share.value / 100 * (self.region.chosen is not None)
        return (share, self.source.chosen) if share else ()

    def _go_to_row(self, number: int, _column: int) -> None:
        row = self.table.rows[number]
        self._go_to(row.source, row.hottest)

    def _go_to(self, source: Original, peak: Peak | None) -> None:
        if peak is None or self.readout is None:
            self.status.say(f'{source.image.name} has no data there.')
            return
        viewer = self.viewer
        point = self.readout.point_at(peak.voxel, viewer.dims)
        viewer.dims.point = point
        viewer.scene.camera.center = [point[a] for a in viewer.dims.displayed]
        self._has_crosshair |= not viewer.scene.overlays['crosshair'].visible
        mark_point(viewer, point)
        self.status.say(f'Hottest in {quantity(source, peak.value)}')

    def _read(self, layer: Any) -> None:
        self.runner.cancel()
        self._bar_maker.cancel()
        self.status.say('')
        self.readout, self._bars, sources = None, [], []
        try:
            if layer is not None:
                readout = Readout(layer)
                sources, self.readout = readout.sources, readout
                self._bar_maker.start(partial(bars_of, readout), self._on_bars)
        except FusionError as error:
            self._fail(str(error))
        names = {f'{i + 1}: {s.image.name}': i for i, s in enumerate(sources)}
        first = self.readout.functional[:1] if self.readout and names else []
        self.source.offer(names or {'': 0}, max(first, default=0))
        for widget in (self.source, self.hottest, self.region, self.share):
            widget.enabled = bool(sources)
        now = self.readout
        # The anatomy is held in memory, as the result must be too.
        self.fade.enabled = bool(
            now and first and now.anatomical and not is_lazy(now.image.data)
        )
        if not self.fade.enabled:
            self.fade.value = 100

    def _on_bars(self, bars: list[Any]) -> None:
        self._bars = bars
        self.refresh_soon()

    def _measure(self) -> None:
        readout, region = self.readout, self.region.chosen
        dims, wanted = self.viewer.dims, None
        if readout and readout.sources and region is not None:
            wanted = readout, region, readout.frame(dims), self._narrowing()
        if wanted == self._measured:
            return
        self._measured = wanted
        self._measurer.cancel()
        self.table.show_rows([])
        if readout and wanted:
            self.status.say('')
            try:
                mask = mask_of(readout, region, dims, *self._narrowing())
            except FusionError as error:
                self._fail(str(error))
            else:
                work = partial(rows_in, readout.sources, mask)
                self._measurer.start(work, self._on_measured)

    def _on_measured(self, rows: list[Any]) -> None:
        self.table.show_rows(rows)
        if not any(row.hottest for row in rows):
            self.status.say('The region is empty.')

    def _show_planes(self, readout: Readout | None) -> None:
        if (readout is not None) == self.planes.isHidden():
            self._make_room_for_planes(wanted=readout is not None)
        if readout is None:
            has_more = self.planes.release_more()
        else:
            has_more = self.planes.show_more(
                readout, self.source.chosen, self.overlays.over(readout)
            )
        if has_more:
            self.refresh_soon()
        self.table.setVisible(self.region.chosen is not None)

    def _make_room_for_planes(self, *, wanted: bool) -> None:
        clicks = self.viewer.mouse_drag_callbacks
        self.planes.setVisible(wanted)
        if wanted:
            clicks.append(self.planes.on_press)
            self._grid.addWidget(self.table, 1, 0)
            crosshair = self.viewer.scene.overlays['crosshair']
            self._has_crosshair |= not crosshair.visible
        else:
            clicks.remove(self.planes.on_press)
            self._grid.addWidget(self.table, 0, 1)
            self._drop_crosshair()
        self._resize(_HEIGHT_WITH_PLANES if wanted else _HEIGHT)

    def _resize(self, height: int) -> None:
        window, dock = self.window(), self.parent()
        if isinstance(window, QMainWindow) and isinstance(dock, QDockWidget):
            self._grid.activate()
            window.resizeDocks([dock], [height], Qt.Orientation.Vertical)

    def _drop_crosshair(self) -> None:
        if self._has_crosshair:
            self.viewer.scene.overlays['crosshair'].visible = False
        self._has_crosshair = False

    def _fail(self, sentence: str) -> None:
        self.status.say(sentence, problem=True)

    def _listen_to(self, layer: Any) -> None:
        emitters = layer.events.emitters
        for name in filter(emitters.get, _EDITS):
            emitters[name].connect(self._on_edited)
        for name in filter(emitters.get, _LOOKS + _OVERLAY_LOOKS):
            emitters[name].connect(self.refresh_soon)
        if is_result(layer) and layer.rgb:
            layer.colorbar.events.visible.connect(self._on_napari_bar)

    def _on_inserted(self, event: Any) -> None:
        self._listen_to(event.value)
        if self.readout and event.value in masks_in(self.viewer):
            event.value.contour, event.value.opacity = 1, 1
        self.refresh_soon()

    def _on_removed(self, event: Any) -> None:
        event.value.events.disconnect(self)
        self._on_edited(event)

    def _on_edited(self, event: Any) -> None:
        layer = event.value if event.type == 'removed' else event.source
        if self.readout and layer is self.readout.layer:
            self._read(None)
        elif layer is self.region.chosen:
            self._measured = ()
        self.overlays.forget(layer)
        self.planes.redraw(layer)
        self.refresh_soon()

    def _on_napari_bar(self, visible: bool) -> None:
        if visible and not self.closed:
            self.status.say(
                "napari's colour bar does not apply to an RGB result; read "
                'the one here.'
            )
            if dock := self.parentWidget():
                dock.raise_()

    def _on_turned(self) -> None:
        mark_sides(self.viewer)
        self.refresh_soon()

    def _on_hover(self) -> None:
        if not self.planes.isHidden():
            self.planes.follow()
        elif self.viewer.mouse_over_canvas:
            self._drop_crosshair()
