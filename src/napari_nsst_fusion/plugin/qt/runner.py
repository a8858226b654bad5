"""Work off the GUI thread, with progress, cancel and one-sentence errors."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QEvent, QObject, QTimer, Signal

from ...compiled.kernels import is_compiling
from ...errors import Cancelled, FusionError
from ...lazy.execution import execution

#: Often at first, for previews; later seldom, as each look takes the GIL.
_POLL_MILLISECONDS = (5, 20)
#: Any repaint redraws napari's whole window, which without a graphics card
#: takes a core from the work.
_SECONDS_BETWEEN_PROGRESS = 0.5


@dataclass
class _Job:
    """All that the worker thread touches, so that a dock can close first."""

    work: Callable[[], Any]
    stop: threading.Event = field(default_factory=threading.Event)
    progress: tuple[str, float] | None = None
    shown_at: float = 0.0
    started_at: float = field(default_factory=time.monotonic)

    def run(self) -> Any:
        # A traceback that was kept would keep the unfinished result too.
        with (
            suppress(Cancelled),
            execution(progress=self._note, cancel=self.stop),
        ):
            return None if self.stop.is_set() else self.work()

    def _note(self, stage: str, fraction: float) -> None:
        self.progress = stage, fraction


class Runner(QObject):
    """Runs one job at a time for a widget, and stops when that is closed.

    Signals and `on_done` are delivered on the GUI thread.
    """

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, widget: QObject) -> None:
        super().__init__(widget)
        self._thread = ThreadPoolExecutor(1, 'nsst-fusion')
        self._current: tuple[_Job, Future, Callable] | None = None
        #: The exception behind the sentence, while `failed` is delivered.
        self.error: BaseException | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        widget.installEventFilter(self)

    @property
    def busy(self) -> bool:
        return self._current is not None

    def start(
        self, work: Callable[[], Any], on_done: Callable[[Any], Any]
    ) -> None:
        """Run `work()`, then `on_done(result)`; a running job is cancelled.

        `work` must not touch layers or widgets.
        """
        was_busy = self.busy
        self._drop()
        job = _Job(work)
        self.destroyed.connect(job.stop.set)
        self._current = job, self._thread.submit(job.run), on_done
        self._timer.start(_POLL_MILLISECONDS[0])
        if not was_busy:
            self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Ask the job to stop. `busy` turns false once it has."""
        if self._current is not None:
            self._current[0].stop.set()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        # napari closes a dock by orphaning its widget.
        if event.type() == QEvent.Type.ParentChange and not watched.parent():
            self.cancel()
        return False

    def _drop(self) -> None:
        if self._current is not None:
            self.cancel()
            self.destroyed.disconnect(self._current[0].stop.set)
        self._current = None
        self._timer.stop()

    def _poll(self) -> None:
        if self._current is None:
            return
        job, future, on_done = self._current
        if not future.done():
            now = time.monotonic()
            if now > job.started_at + _SECONDS_BETWEEN_PROGRESS:
                self._timer.setInterval(_POLL_MILLISECONDS[1])
            if is_compiling():
                job.progress = 'Compiling, only this once', 0.0
            if job.progress and now > job.shown_at + _SECONDS_BETWEEN_PROGRESS:
                progress, job.progress, job.shown_at = job.progress, None, now
                self.progressed.emit(*progress)
            return
        wanted = not job.stop.is_set()
        self._drop()
        try:
            self.error = future.exception()
            if wanted and self.error is not None:
                self.failed.emit(one_sentence(self.error))
            elif wanted:
                on_done(future.result())
        finally:
            self.error = None
            if not self.busy:
                self.busy_changed.emit(False)


def one_sentence(error: BaseException) -> str:
    """Word an error for a status line; log the traceback if it is a bug."""
    if isinstance(error, FusionError):
        return str(error)
    if isinstance(error, MemoryError):
        return 'There is not enough memory; close some layers and try again.'
    text = ' '.join(str(error).split()).rstrip('.')
    if isinstance(error, OSError):
        return f'{text}.'
    logging.getLogger(__name__).error('Unexpected failure', exc_info=error)
    return f'Unexpected {type(error).__name__}: {text}.'
