"""The fusion dock: previews and runs the job that its settings describe."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QSize

from ....errors import FusionError, Keyword
from ....fusion.result import FusionResult
from ....geometry import AlignmentCheck
from ....io.faults import collected_losses
from ....recipe import Recipe
from ....workflow.files import is_resumable
from ...gui import PLUGIN
from ...layers.conversion import FUSION_KEY, MADE_KEY, LayerData
from ...layers.headers import MisplacedError
from ...layers.job import Job
from ...layers.results import fused_layers, present, stacking_order
from ...qt.runner import Runner
from ...qt.watching import WatchingDock
from ...qt.widgets import Choice, Form, Note, ask_path, column
from ...session import Session
from .options import in_dock_words
from .preview import Preview
from .run_bar import RunBar
from .settings import IncompleteError, Settings
from .slices import Slice
from .tools.base import Workbench
from .tools.batches import BatchTool
from .tools.figures import FigureTool
from .tools.maps import MapTool
from .tools.recipes import RecipeTool
from .tools.registering import RegisterTool
from .tools.reopening import ReopenTool
from .tools.saving import SaveTool
from .tools.transforms import TransformTool
from .warm_up import WarmUp

_MAX_LISTED = 3
#: With no pause, Qt may take two steps before it draws or takes any input.
_DRAW_MILLISECONDS = 5
_VIEWS = {
    'fused slice': 'fused',
    'alignment: checkerboard': 'checkerboard',
    'alignment: overlay': 'overlay',
    'off': None,
}


class FusionDock(WatchingDock):
    """Fuses the viewer's image layers, with a live preview."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        #: The latest job that ran, and its layer.
        self._done: tuple[Job, Any] | None = None
        #: What is left to do to show it.
        self._waiting: list[Callable[[], Any]] = []
        #: The sources at the moment when the user deleted the preview.
        self._dismissed: list[Any] = []
        self._announced: Recipe | None = None
        self._stale = self._preview_spoke = False
        self._has_offered_reading = False

        self.settings = settings = Settings(self)
        self.sources, self.options = settings.sources, settings.options
        self.runner = Runner(self)
        self.preview = Preview(self, settings)
        self.view = Choice(
            _VIEWS,
            'What to show for the slice in view. In the overlay the first '
            'source is green and the second magenta; edges that agree are '
            'grey. In the checkerboard, edges should run on across squares.',
        )
        self.status = Note()
        bench = Workbench(self, settings, self.say, self.run)
        self.saving = SaveTool(bench)
        self.figures = FigureTool(bench)
        self.bar = RunBar(
            self.fuse, self.cancel, self.saving.button, self.figures.button
        )
        self.recipes = RecipeTool(bench)
        self.transforms = TransformTool(bench)
        self.maps = MapTool(bench, self._turn_preview_off)
        self.batch = BatchTool(bench)
        self.reopen = ReopenTool(bench, self.preview.clear)
        self.registering = RegisterTool(bench, self.fuse)
        self.warm_up = WarmUp(self)
        self._lay_out()

        self._show_soon = self.delayed(self._show_more, _DRAW_MILLISECONDS)
        self._connect()
        self.refresh_soon()

    def fuse(self) -> None:
        settings, store = self.settings, {}
        try:
            job = settings.job()
            fresh = self.sources.snapshots(fresh=True)
        except FusionError as error:
            self._refuse(error)
            return
        to_disk = settings.goes_to_disk(settings.size_of(job))
        if to_disk and not (store := self._ask_store()):
            return
        if self.preview.runner.busy:
            self.preview.hide()
        copied = partial(settings.session.for_run, job, fresh)
        outputs = settings.maps | store | {'aligned': settings.aligned.chosen}

        def work() -> tuple[list[LayerData], list[str]]:
            with collected_losses() as losses:
                return fused_layers(copied(), **outputs), losses

        layers = [row.layer for row in self.sources.filled]
        self.run(work, partial(self._on_fused, job, layers, time.monotonic()))

    def run(self, work: Any, on_done: Any) -> None:
        """Start work with the progress bar, unless a run is in the way."""
        if self.runner.busy or self._waiting:
            self.say('Wait for the run to end, or cancel it.')
        else:
            self.say('')
            self.runner.start(work, on_done)

    def cancel(self) -> None:
        self.runner.cancel()
        self.say('Cancelled.')

    def say(self, text: str, *, problem: bool = False) -> None:
        self.reopen.withdraw()
        self.registering.offer_for(())
        self.status.say(text, problem=problem)
        self._preview_spoke = False

    def on_change(self) -> None:
        """Take up a change, once control returns to the event loop."""
        self.say('')
        if self.runner.busy:
            self.preview.hide()
        self.refresh_soon()

    @property
    def idle(self) -> bool:
        is_due = self.preview.following.isActive() or self._waiting
        return super().idle and not is_due

    def sizeHint(self) -> QSize:
        return QSize(340, 600)

    def enterEvent(self, event: Any) -> None:
        # A rule may have been registered from napari's console.
        self.options.offer_choices()

    def changeEvent(self, event: Any) -> None:
        super().changeEvent(event)
        if self.closed:
            self._waiting.clear()
            self._forget()

    def reopened(self) -> None:
        self.sources.offer_layers()
        self.registering.offer_regions()
        self.on_change()

    def _forget(self) -> None:
        """Let go of the sources and the result, which may be large."""
        self.preview.clear()
        self.settings.session, self._done = Session(), None

    def _turn_preview_off(self) -> None:
        self.view.chosen = None

    def _lay_out(self) -> None:
        view = Form()
        view.add('Preview', self.view)
        column(
            self,
            self.settings,
            self.status,
            self.reopen.buttons,
            self.registering.button,
            view,
            self.preview.caveat,
            self.bar,
            self.recipes.buttons,
        ).setContentsMargins(6, 4, 6, 6)
        self.setMinimumWidth(330)

    def _connect(self) -> None:
        self.settings.changed.connect(self.on_change)
        self.sources.failed.connect(self.fail)
        self.view.changed.connect(self.on_change, max_args=0)
        self.runner.busy_changed.connect(self._on_busy)
        self.runner.progressed.connect(self.bar.show_progress)
        self.runner.failed.connect(self.fail)
        self.preview.runner.failed.connect(self._on_preview_failed)
        self.preview.slow.connect(self._on_slow_preview)
        self.preview.updated.connect(self._on_preview)
        self.preview.dismissed.connect(self._on_preview_dismissed)
        self.preview.recalled.connect(self._on_preview_recalled)

    def fail(self, sentence: str) -> None:
        error = self.runner.error or self.preview.runner.error
        if isinstance(error, MisplacedError):
            self.say(f'{error.cause}.', problem=True)
            self.reopen.offer(error.sources)
        elif isinstance(error, FusionError):
            self._refuse(error)
        else:
            self.say(sentence, problem=True)

    def _refuse(self, error: FusionError) -> None:
        is_fault = not isinstance(error, IncompleteError)
        self.say(in_dock_words(error), problem=is_fault)
        self.registering.offer_for([error])

    def refresh(self) -> None:
        # Only the first waits, for the dock to be drawn. Later ones just
        # gather the widgets that a preset or a recipe changes at once.
        self.pending.setInterval(0)
        self._stale = self.runner.busy or bool(self._waiting)
        if self.closed or self._stale:
            return
        dismissed, self._dismissed = self._dismissed, []
        if dismissed and all(
            layer in self.viewer.layers for layer in dismissed
        ):
            self.view.chosen = None
        self.sources.forget_closed_case()
        try:
            job = self.settings.job()
        except FusionError as error:
            # A mistyped option keeps the registration; lost sources do not.
            if self.sources.complete and not isinstance(
                error, IncompleteError
            ):
                self.preview.hide()
            else:
                self._forget()
            self.bar.estimate.say('')
            self._refuse(error)
            return
        finally:
            self.transforms.offer_sources()
        self._announce(job)
        on_screen = (
            self._done is not None
            and self._done[0] == job
            and self._done[1] in self.viewer.layers
        )
        mode = self.view.chosen
        if mode is None:
            self.preview.clear()
        elif mode == 'fused' and on_screen:
            self.preview.hide()
        else:
            self.preview.show(job, mode)

    def _announce(self, job: Job) -> None:
        known, size = (
            self.settings.session.resolved(job),
            self.settings.size_of(job),
        )
        self.bar.announce(known, size, self.settings.goes_to_disk(size))
        self.sources.show_found(known.recipe)
        self._announced = known.recipe

    def _ask_store(self) -> dict[str, Any]:
        name = ask_path(self, 'Fuse to', 'OME-Zarr (*.zarr)', 'fused.ome.zarr')
        # The dialog has asked before replacing only the name as it was typed.
        if name and is_resumable(name):
            return {'output': Path(name), 'overwrite': True}
        return {'output': Path(f'{name}.ome.zarr')} if name else {}

    def _on_busy(self, busy: bool) -> None:
        self.bar.set_running(busy)
        if not busy and self._stale:
            self.refresh_soon()

    def _on_fused(
        self,
        job: Job,
        sources: list[Any],
        started: float,
        outcome: tuple[list[LayerData], list[str]],
    ) -> None:
        made, losses = outcome
        took = time.monotonic() - started
        layers = [Layer.create(*layer) for layer in made]
        recipe = layers[0].metadata[FUSION_KEY]['recipe']
        self.settings.session.note(job, recipe)
        self._done = job, layers[0]
        self.bar.learn(job, took)
        if self.view.chosen is not None:
            self.view.chosen = 'fused'
        result = layers[0].metadata[FUSION_KEY]['result']
        said = f'Fused in {took:.1f} s.{_about_hidden(layers)}'
        checks, notes = result.alignment, ' '.join(_notes(result))
        moves = _moves(checks, notes)
        self.say(
            ' '.join(
                filter(None, [said, *moves, _used(result), notes, *losses])
            ),
            problem=any(c.overlaps and c.warning() for c in checks),
        )
        self.registering.offer_for(result.notes)
        add = self.viewer.add_layer
        *lower, top = sorted(layers, key=stacking_order)

        def finish() -> None:
            add(top)
            present(self.viewer, layers, sources)

        self._waiting = [*(partial(add, layer) for layer in lower), finish]
        if job.sources[0].placement.anatomical:
            self._waiting.append(self._offer_reading)
        self._show_soon.start()

    def _show_more(self) -> None:
        """Take one step per turn of the event loop, so the window draws."""
        if self._waiting:
            self._waiting.pop(0)()
        if self._waiting:
            self._show_soon.start()
        else:
            self.refresh_soon()

    def _offer_reading(self) -> None:
        """Open the reading dock once, as a fused scan needs it to be read."""
        window = getattr(self.viewer, 'window', None)
        if window and not self._has_offered_reading:
            self._has_offered_reading = True
            window.add_plugin_dock_widget(PLUGIN, 'Reading')

    def _on_preview(self, found: Slice) -> None:
        if self._preview_spoke:
            self.say('')
        if found.recipe != self._announced:
            self.refresh_soon()

    def _on_slow_preview(self, stage: str, fraction: float) -> None:
        done = f' {fraction:.0%}' if 0 < fraction < 1 else ''
        self.say(f'Preview: {stage.lower()}…{done}')
        self._preview_spoke = True

    def _on_preview_failed(self, sentence: str) -> None:
        self.fail(sentence)
        self._preview_spoke = True

    def _on_preview_dismissed(self) -> None:
        # Deleted with the sources, it is wanted again for the next case.
        self._dismissed = [row.layer for row in self.sources.filled]
        self.refresh_soon()

    def _on_preview_recalled(self) -> None:
        self._done = None
        self.refresh_soon()


def _moves(checks: Sequence[AlignmentCheck], notes: str) -> Iterator[str]:
    """Tell each move once, and none that the notes tell."""
    named: dict[str, list[str]] = {}
    for check in checks:
        if check.registered:
            named.setdefault(str(check), []).append(check.name)
    for move, names in named.items():
        if move not in notes:
            verb = 'are' if names[1:] else 'is'
            yield f'{" and ".join(names)} {verb} {move}.'


def _notes(result: FusionResult) -> list[str]:
    # The dock always has a colour map ready, in case there is uptake.
    unasked = Keyword('colormap')
    return [in_dock_words(n) for n in result.notes if n.args[0] != unasked]


def _used(result: FusionResult) -> str:
    pairs = zip(result.sources, result.coverage, strict=True)
    parts = [
        f'{source.name} is {part}.' for source, part in pairs if part.used < 1
    ]
    if len(parts) > _MAX_LISTED:
        least = min(result.coverage, key=lambda part: part.used)
        return f'Each source is at least {least}.'
    if parts or result.recipe.stack_axis is not None:
        return ' '.join(parts)
    return 'All of each source is used.'


def _about_hidden(layers: list[Any]) -> str:
    made = {layer.metadata[MADE_KEY] for layer in layers}
    names = {
        'map': 'the source map',
        'height': 'the height map',
        'surface': 'its surface for the 3-D view',
        'warp': 'a map of how the warp changes volumes',
        'aligned': 'aligned sources',
    }
    hidden = ', '.join(names[kind] for kind in names if kind in made)
    return f' Also added, hidden: {hidden}.' if hidden else ''
