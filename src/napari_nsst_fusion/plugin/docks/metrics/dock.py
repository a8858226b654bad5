"""Keeps a row of scores up to date for each fused layer."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QHBoxLayout, QSplitter

from ....errors import FusionError
from ....io.storage.atomic import write_text
from ....metrics import METRICS, Scores
from ....workflow.comparison import ITSELF
from ...qt.plotting import COLOURS
from ...qt.runner import Runner, one_sentence
from ...qt.watching import WatchingDock
from ...qt.widgets import Choice, Note, ask_path, button, column
from .picker import LayerPicker
from .plot import Curve, SlicePlot
from .runs import Run, Scored, Scoring
from .table import CONTROL, Row, ScoreTable

#: A layer with more pixels than this is scored whole only when asked.
MAX_UNASKED_PIXELS = 2**28
VOLUME, SLICE = 'Volume', 'Slice in view'
_EVERYWHERE = '(everywhere)'
_CONTROL_COLOURS = {
    'pixel mean': '#8a8f98',
    'pixel maximum': '#a9805b',
    'overlay': '#9a7fb0',
}
_EDITS = ('data', 'paint', 'scale', 'translate', 'rotate', 'shear', 'affine')
_HINT = 'Fuse some layers, or press "Score a layer".'


class MetricsDock(WatchingDock):
    """Scores each fused layer, beside the simplest ways to fuse."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.runs: list[Run] = []
        self.picker: LayerPicker | None = None
        self._colours = itertools.cycle(COLOURS)
        self._view: Any = None
        self._shown_part = ''
        #: The Labels layer whose findings are scored.
        self._outlines: Any = None
        self._scoring: tuple[Run, str] | None = None
        self.runner = Runner(self)
        self.runner.progressed.connect(self._on_progress)
        self.runner.failed.connect(self._on_failure)
        self.runner.busy_changed.connect(self._advance)
        self._build()
        layers, dims = self.viewer.layers.events, self.viewer.dims.events
        self.watch(layers.inserted, self._on_inserted)
        self.watch(layers.removed, self._on_removed)
        for emitter in (layers.renamed, dims.point, dims.order, dims.range):
            self.watch(emitter, self.refresh_soon)
        self.watch(self.viewer.events.theme, self.refresh_soon)
        self.reopened()

    def _build(self) -> None:
        self.scope = Choice(
            {VOLUME: VOLUME, SLICE: SLICE},
            'Score the whole layer, pooling its planes, or the slice in view.',
        )
        self.region = Choice(
            {_EVERYWHERE: None},
            'Count only the pixels inside a Labels or Shapes layer. Black '
            'background flatters some metrics.',
        )
        self.plotted = Choice(
            {f'Plot {metric.label}': key for key, metric in METRICS.items()},
            'The metric to plot across the slices.',
        )
        self.scope.changed.connect(self.refresh_soon)
        self.region.changed.connect(self._rescore_all)
        self.plotted.changed.connect(self.refresh_soon)
        self.table = ScoreTable()
        self.plot = SlicePlot(self.viewer)
        self.status = Note()
        self._buttons = [
            button(
                'Score a layer…',
                'Score any layer, such as the result of another tool.',
                self.pick_layer,
            ),
            button(
                'Copy',
                'Copy the selected rows, or all, for a spreadsheet.',
                self.table.copy,
            ),
            button('Export…', 'Save the table as CSV.', self._ask_export),
        ]
        bar = QHBoxLayout()
        for widget in (self.scope, self.region, *self._buttons):
            bar.addWidget(widget.native)
        bar.addWidget(self.status, stretch=100)
        bar.addStretch(1)
        bar.addWidget(self.plotted.native)
        for choice in (self.scope, self.region, self.plotted):
            choice.min_width = 140
        splitter = QSplitter(Qt.Orientation.Horizontal)
        splitter.addWidget(self.table)
        splitter.addWidget(self.plot)
        splitter.setSizes([740, 260])
        layout = column(self, splitter)
        layout.insertLayout(0, bar)
        layout.setStretch(1, 1)

    def sizeHint(self) -> QSize:
        return QSize(700, 150)

    def reopened(self) -> None:
        self._keep_runs_without(None)
        for layer in self.viewer.layers:
            self._adopt(layer)
        self._rescore_all()

    def score_layer(self, layer: Any, sources: list[Any]) -> None:
        """Add a row for any Image layer against the given ones."""
        self.runs = [
            run
            for run in self.runs
            if run.layer is not layer or run.sources != sources
        ]
        self._add(Run(layer, list(sources)))

    def pick_layer(self) -> None:
        layers = self.image_layers()
        if len(layers) < 2:
            self.status.say('Open a fused image and its sources first.')
            return
        active = self.viewer.layers.selection.active
        chosen = active if active in layers else layers[-1]
        self.picker = LayerPicker(self, layers, chosen, self.score_layer)
        self.picker.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.picker.open()

    def export(self, path: str | Path) -> None:
        try:
            # Without the byte-order mark, Excel garbles accents.
            write_text(path, '\ufeff' + self.table.exported())
        except (FusionError, OSError) as error:
            self.status.say(one_sentence(error), problem=True)
        else:
            self.status.say(f'Saved {path}')

    def _ask_export(self) -> None:
        if path := ask_path(self, 'Export', 'CSV (*.csv)', 'metrics.csv'):
            self.export(path)

    def _adopt(self, layer: Any) -> None:
        for name in _EDITS:
            if name in layer.events.emitters:
                layer.events[name].connect(self._on_edited)
        layer.events.metadata.connect(self._on_metadata)
        self._add_if_fused(layer)

    def _on_metadata(self, event: Any) -> None:
        if not self.closed:
            self._add_if_fused(event.source)

    def _add_if_fused(self, layer: Any) -> None:
        run = Run(layer)
        known = any(r.layer is layer and not r.sources for r in self.runs)
        if (run.result or run.found) and not known:
            self._add(run)

    def _add(self, run: Run) -> None:
        if _is_huge(run):
            self.scope.chosen = SLICE
        run.colour = next(self._colours)
        self.runs.append(run)
        self.refresh_soon()

    def _keep_runs_without(self, gone: Any) -> None:
        present = set(self.viewer.layers) - {gone}
        self.runs = [r for r in self.runs if {r.layer, *r.sources} <= present]

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        # Scoring would slow the adding of a run's other layers, so it waits.
        self.pending.start()

    def _on_removed(self, event: Any) -> None:
        event.value.events.disconnect(self)
        self._keep_runs_without(event.value)
        self.refresh_soon()

    def _on_edited(self, event: Any) -> None:
        if self.closed:
            return
        for run in self.runs:
            if event.source in run.sources:
                run.checks = {}
            masks = self.region.chosen, self._outlines
            if event.source in (run.layer, *run.sources, *masks):
                self._rescore(run)

    def _rescore_all(self, *_: Any) -> None:
        for run in self.runs:
            self._rescore(run)
        self.refresh_soon()

    def _rescore(self, run: Run) -> None:
        run.comparisons = {}
        self._forget(run, 'volume', 'in_view')

    def _forget(self, run: Run, *parts: str) -> None:
        for part in parts:
            setattr(run, part, None)
            if self._scoring == (run, part):
                self.runner.cancel()
        self.refresh_soon()

    def refresh(self) -> None:
        self._offer_regions()
        dims = self.viewer.dims
        sliders = [dims.point[axis] for axis in dims.order[:-2]]
        if (view := (dims.order, sliders)) != self._view:
            self._view = view
            for run in self.runs:
                if run.in_view or self._scoring == (run, 'in_view'):
                    self._forget(run, 'in_view')
        self._show()
        self._advance()

    def _offer_regions(self) -> None:
        regions = self.region_layers()
        chosen = self.region.chosen
        if chosen is not None and chosen not in regions.values():
            chosen = None
            self._rescore_all()
        drawn = [
            layer
            for layer in (*regions.values(), chosen)
            if isinstance(layer, Labels)
            and (layer is chosen or 'recipe' not in layer.metadata)
        ]
        if (outlines := drawn[-1] if drawn else None) is not self._outlines:
            self._outlines = outlines
            self._rescore_all()
        self.region.offer({_EVERYWHERE: None} | regions, chosen)

    def _next_job(self) -> tuple[Run, str] | None:
        """Return the first thing that lacks scores; the table comes first."""
        by_slice = self.scope.chosen == SLICE
        jobs = [(run, 'in_view') for run in self.runs if by_slice]
        jobs += [
            (run, 'volume')
            for run in self.runs
            if not (by_slice and _is_huge(run))
        ]
        return next((job for job in jobs if getattr(*job) is None), None)

    def _advance(self, *_: Any) -> None:
        job = None if self.closed else self._next_job()
        if self.runner.busy:
            if job != self._scoring:
                self.runner.cancel()
            return
        self._scoring = job
        if job is None:
            return
        run, part = job
        try:
            scoring = Scoring(
                run, self.region.chosen, self._outlines, self.viewer.dims
            )
        except FusionError as error:
            self._on_failure(str(error))
            return
        work = (
            scoring.score_volume if part == 'volume' else scoring.score_slice
        )
        self.runner.start(work, self._on_scored)

    def _on_scored(self, scored: Scored) -> None:
        if self._scoring is not None:
            run, part = self._scoring
            setattr(run, part, scored)
        self.refresh_soon()

    def _on_failure(self, message: str) -> None:
        self._on_scored(Scored(error=message))

    def _on_progress(self, stage: str, fraction: float) -> None:
        if self._scoring is not None:
            name = self._scoring[0].layer.name
            self.status.say(f'{stage} {name}: {fraction:.0%}')

    def _show(self) -> None:
        part = 'volume' if self.scope.chosen == VOLUME else 'in_view'
        rows = _rows(self.runs, part)
        # While the slider moves, the last slice's rows stay, and say so in
        # an export; blanking them would flicker.
        stepping = part == self._shown_part == 'in_view' and any(
            run.in_view is None for run in self.runs
        )
        if not stepping:
            self._shown_part, self.table.context = part, self._context()
            if rows != self.table.rows:
                self.table.show_rows(rows)
        self.plot.show_curves(_curves(self.runs), self.plotted.chosen)
        self.plotted.enabled = self.plot.axis is not None
        errors = [f'{row.layer}: {row.error}' for row in rows if row.error]
        if errors:
            self.status.say(errors[-1], problem=True)
        else:
            self.status.say('' if rows else _HINT)

    def _context(self) -> dict[str, str]:
        dims, region = self.viewer.dims, self.region.chosen
        place = ', '.join(
            f'{dims.axis_labels[axis]} {dims.current_step[axis]}'
            for axis in dims.order[:-2]
        )
        whole = self.scope.chosen == VOLUME
        return {
            'scope': 'volume' if whole else f'slice {place}'.strip(),
            'region': '' if region is None else region.name,
        }


def _digits(scores: Scores) -> str:
    return ' '.join(f'{value:.3f}' for value in scores.values())


def _is_huge(run: Run) -> bool:
    return math.prod(map(int, run.layer.level_shapes[0])) > MAX_UNASKED_PIXELS


def _rows(runs: list[Run], part: str) -> list[Row]:
    """Return a row for each run, then each distinct control once."""
    rows, controls = [], {}
    for run in runs:
        scored, sources = getattr(run, part) or Scored(), run.source_names
        row = Row(run.layer.name, sources, run.settings, colour=run.colour)
        rows.append(
            replace(row, scores=scored.whole.get(ITSELF), error=scored.error)
        )
        for name, scores in scored.whole.items():
            if name != ITSELF:
                controls[name, sources, _digits(scores)] = Row(
                    name,
                    sources,
                    CONTROL,
                    scores,
                    '',
                    _CONTROL_COLOURS[name],
                )
    return [*rows, *controls.values()]


def _curves(runs: list[Run]) -> list[Curve]:
    curves = {
        (name or run, _digits(scores)): Curve(
            run.layer, run.volume, name, _CONTROL_COLOURS.get(name, run.colour)
        )
        for run in runs
        if run.volume is not None
        for name, scores in run.volume.whole.items()
    }
    return list(curves.values())
