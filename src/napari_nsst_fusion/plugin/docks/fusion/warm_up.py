"""Compiling the usual fusions while the user is still choosing sources."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject

from ....fusion.fuse import fuse_sources
from ....lazy.execution import execution
from ....recipe import Recipe
from ...qt.runner import Runner
from ...qt.watching import WatchingDock

_LOOK_MILLISECONDS = 100


def _rehearse(preset: str, *scans: int) -> None:
    """Fuse some of the phantom's T1, T2, CT and PET, at a tiny size."""
    # Loading it on the GUI thread would hold up the dock's opening.
    from ...phantom import head_phantom

    phantom = head_phantom(spacing=8)
    images = [phantom[number] for number in scans]
    with execution(scheduler='synchronous'):
        fuse_sources(images, Recipe(preset)).compute()


#: Those that this process has yet to run, the most usual first.
REHEARSALS: list[Callable[[], None]] = [
    partial(_rehearse, 'multimodal', 0, 1),
    partial(_rehearse, 'multimodal', 2, 3),
    partial(_rehearse, 'focus', 0, 1),
]


class WarmUp(QObject):
    """Rehearses while the dock is idle, as numba compiles one at a time."""

    def __init__(self, dock: WatchingDock) -> None:
        super().__init__(dock)
        self._dock, self.runner = dock, Runner(self)
        self._look_again = dock.delayed(self._go_on, _LOOK_MILLISECONDS)
        self._look_again.start()

    def _go_on(self) -> None:
        if REHEARSALS and self._dock.idle and not self.runner.busy:
            self.runner.start(REHEARSALS.pop(0), lambda _: None)
        if REHEARSALS:
            self._look_again.start()
