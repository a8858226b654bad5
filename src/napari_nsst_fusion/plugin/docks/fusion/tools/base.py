"""What a tool may use of the dock that holds it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .....errors import FusionError
from .....io.faults import collected_losses
from .....workflow.outputs import OutputGuard
from ....qt.runner import one_sentence
from ....qt.watching import WatchingDock
from ....qt.widgets import ask_path
from ..settings import Settings


@dataclass(frozen=True)
class Workbench:
    """The window, the settings, the status line and the worker."""

    window: WatchingDock
    settings: Settings
    #: Shows a sentence; `problem=True` marks it.
    say: Callable[..., None]
    #: Runs work off the GUI thread, then a function of its result on it.
    run: Callable[[Callable[[], Any], Callable[[Any], Any]], None]

    def save_as(
        self,
        title: str,
        kinds: str,
        suggestion: str,
        write: Callable[[Path, bool], None],
    ) -> None:
        """Ask for a file, and `write(path, overwrite)` off the GUI thread.

        A name that is typed without an ending gets that of the `suggestion`.
        """
        if not (name := ask_path(self.window, title, kinds, suggestion)):
            return
        # The dialog has asked before replacing only the name as it was typed.
        is_as_typed = bool(Path(name).suffix)
        ending = ''.join(Path(suggestion).suffixes)
        path = Path(name if is_as_typed else name + ending)
        opened = _opened_files(self.window.viewer.layers)

        def work() -> str:
            OutputGuard(opened).claim(path)
            with collected_losses() as losses:
                write(path, is_as_typed)
            return ' '.join([f'Saved {path.name}.', *losses])

        self.run(work, self.say)


def reported(action: Callable[..., None]) -> Callable[..., None]:
    """Show a tool's refusal in the status line."""

    @functools.wraps(action)
    def guarded(tool: Any, *arguments: Any) -> None:
        try:
            action(tool, *arguments)
        except (FusionError, OSError) as error:
            tool.bench.say(one_sentence(error), problem=True)

    return guarded


def _opened_files(layers: Any) -> list[str]:
    return [
        file
        for layer in layers
        if 'recipe' not in layer.metadata
        and (file := layer.metadata.get('path') or layer.source.path)
    ]
