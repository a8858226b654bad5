"""The foot of the dock: what a run will take, how far it is, how it ended."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from magicgui.widgets import ProgressBar, Widget
from qtpy.QtWidgets import QSizePolicy, QWidget

from ...layers.job import Job, ResultSize
from ...qt.widgets import Note, button, column, side_by_side

#: For a pixel of one source on one core, until a run has been timed here.
_FIRST_GUESS_SECONDS = 5e-8
_REGISTRATION_SECONDS = {'rigid': 1, 'affine': 1, 'deformable': 3}
_STEPS = 1000


class RunBar(QWidget):
    """Fuse and Save, which give way to progress and Cancel."""

    def __init__(
        self,
        fuse: Callable[[], None],
        cancel: Callable[[], None],
        *saving: Widget,
    ) -> None:
        super().__init__()
        self.estimate = Note()
        self.fuse = button('Fuse', 'Fuse the sources into a new layer.', fuse)
        self.fuse.native.setStyleSheet('font-weight: bold; padding: 7px')
        self.progress = ProgressBar(max=_STEPS)
        self.progress.native.setSizePolicy(
            QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred
        )
        self.cancel = button('Cancel', 'Stop; nothing is changed.', cancel)
        self._running = side_by_side(self.progress, self.cancel)
        self._resting = side_by_side(self.fuse, *saving)
        self._resting.native.layout().setStretch(0, 2)
        for place, save in enumerate(saving, 1):
            save.native.setStyleSheet('padding: 7px')
            self._resting.native.layout().setStretch(place, 1)
        column(self, self.estimate, self._resting, self._running)
        self._seconds_per_unit = _FIRST_GUESS_SECONDS
        self._runs = 0
        self._stage, self._stage_start = '', 0.0
        self.set_running(False)

    def announce(
        self, job: Job, size: ResultSize | None, to_disk: bool
    ) -> None:
        self.fuse.text = 'Fuse to OME-Zarr…' if to_disk else 'Fuse'
        if size is None:
            self.estimate.say('')
            return
        seconds = _work(job, size) * self._seconds_per_unit
        each = _REGISTRATION_SECONDS.get(job.recipe.registration or '', 0.1)
        seconds += each * _unregistered(job)
        text = f'{size}, {rough_time(seconds)}'
        if not size.fits_in_memory:
            text += '. Too big for memory, so it goes to OME-Zarr.'
        self.estimate.say(text)

    def learn(self, job: Job, took: float) -> None:
        """Correct the estimate, by a run that was mostly fusing."""
        self._runs += 1
        if self._runs > 1 and took > 1 and not _unregistered(job):
            self._seconds_per_unit = took / _work(job, job.size())

    def set_running(self, running: bool) -> None:
        self._resting.native.setVisible(not running)
        self._running.native.setVisible(running)
        self.show_progress('Starting', 0.0)

    def show_progress(self, stage: str, fraction: float) -> None:
        now = time.monotonic()
        if stage != self._stage or fraction == 0:
            self._stage, self._stage_start = stage, now
        text, spent = stage, now - self._stage_start
        if spent > 2 and 0.02 < fraction < 1:
            text += f', {rough_time(spent / fraction - spent)} left'
        self.progress.native.setFormat(text)
        self.progress.native.setValue(round(fraction * _STEPS))


def rough_time(seconds: float) -> str:
    if seconds < 1:
        return 'under a second'
    for unit, length in (('h', 3600), ('min', 60), ('s', 1)):
        if seconds >= 1.5 * length or unit == 's':
            count = seconds / length
            break
    return (
        f'about {round(count) if count < 10 else 5 * round(count / 5)} {unit}'
    )


def _work(job: Job, size: ResultSize) -> float:
    """Return pixels to transform, for each core."""
    passes = 3 if job.recipe.three_plane else 1
    return size.source_values * passes / (os.cpu_count() or 1)


def _unregistered(job: Job) -> int:
    recipe = job.recipe
    if not recipe.registers:
        return 0
    count = max(len(job.sources), 2)
    return (recipe.transforms or (None,) * count).count(None) - 1
