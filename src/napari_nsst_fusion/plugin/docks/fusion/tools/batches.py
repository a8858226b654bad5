"""Running the dock's settings over many cases."""

from __future__ import annotations

from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, LineEdit, TextEdit
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from .....errors import FusionError
from .....lazy.execution import execution, report
from .....recipe import Recipe
from .....workflow.batch import Outcome, run_batch, tally
from .....workflow.batch.folder import REPORT_NAME
from .....workflow.patterns import cases_from
from ....qt.widgets import Fold, ask_path, button, side_by_side, wrapped
from ..settings import IncompleteError
from .base import Workbench, reported


class BatchTool:
    """Fuses, scores and reports on cases from patterns or a CSV file."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.settings = bench, bench.settings
        self.cases = TextEdit(
            tooltip=wrapped(
                'A file pattern for each source, a line each, in the order of '
                'the sources above. Braces name what differs between cases, '
                'and * is any other text. Or the path of a CSV file of cases.'
            )
        )
        self.cases.native.setAcceptRichText(False)
        self.cases.native.setFixedHeight(72)
        self.cases.native.setPlaceholderText(
            '/study/{case}/ct.nii.gz\n/study/{case}/pet.nii.gz'
        )
        self.folder = LineEdit(
            tooltip=wrapped('For the results, metrics.csv and report.html.')
        )
        self.overwrite = CheckBox(
            text='Fuse again, and replace results',
            tooltip=wrapped(
                'Otherwise those that are up to date are skipped.'
            ),
        )
        table = button('CSV of cases…', 'Choose a list.', self.ask_table)
        folder = button('Folder…', 'For the results.', self.ask_folder)
        run = button(
            'Run batch', 'Fuse every case with the settings above.', self.run
        )
        show = button('Open report', 'In a browser.', self.open_report)
        self.fold = Fold('Batch')
        self.fold.form.add('', self.cases)
        self.fold.form.add('Results in', self.folder)
        self.fold.form.add('', side_by_side(table, folder))
        self.fold.form.add('', self.overwrite)
        self.fold.form.add('', side_by_side(run, show))
        self.settings.add_fold(self.fold)

    def ask_table(self) -> None:
        if path := ask_path(self.settings, 'Cases', 'CSV (*.csv *.tsv *.txt)'):
            self.cases.native.setPlainText(path)

    def ask_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self.settings, 'Results'):
            self.folder.value = path

    @reported
    def run(self) -> None:
        lines = self.cases.native.toPlainText().splitlines()
        if not (typed := list(filter(None, map(_unquoted, lines)))):
            raise FusionError(
                'The batch has no cases; type a pattern for each source, or '
                'choose a CSV file.'
            )
        work = partial(
            _run,
            typed,
            self._folder(),
            self._recipe(),
            source_maps=self.settings.source_map.value,
            overwrite=self.overwrite.value,
            device=self.settings.device.chosen,
        )
        self.bench.run(work, self._on_done)

    @reported
    def open_report(self) -> None:
        if not (path := self._folder() / REPORT_NAME).is_file():
            raise FusionError('That folder has no report; run the batch.')
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

    def _folder(self) -> Path:
        if not (typed := _unquoted(self.folder.value)):
            raise FusionError('The results need a folder; choose one.')
        return Path(typed).expanduser().absolute()

    def _recipe(self) -> Recipe:
        try:
            recipe = self.settings.job().recipe
        except IncompleteError:
            # No example is open, so nothing is set for single sources.
            options = self.settings.options.options()
            recipe = Recipe(**options | {'registration_region': None})
        # Consent was given for the open sources alone.
        return recipe.replace(accept_patients=False, accept_frames=False)

    def _on_done(self, outcomes: list[Outcome]) -> None:
        said = tally(outcomes)
        if warned := sum(bool(outcome.notes) for outcome in outcomes):
            said += f'; {warned} with warnings'
        failures = [f' {o.case.name}: {o.error}' for o in outcomes if o.error]
        self.bench.say(
            f'Batch: {said}. See the report.{"".join(failures[:1])}',
            problem=bool(failures or warned),
        )


def _unquoted(text: str) -> str:
    """Windows' "Copy as path" adds quotes, and so do shell commands."""
    return text.strip().strip('"\'')


def _run(
    typed: list[str], folder: Path, recipe: Recipe, **options: Any
) -> list[Outcome]:
    cases = cases_from(typed)
    done: list[Outcome] = []
    outer = copy_context()

    def show(*_: object) -> None:
        outer.copy().run(report, f'{len(cases)} cases', len(done) / len(cases))

    with execution(progress=show):
        return run_batch(cases, folder, recipe, on_case=done.append, **options)
