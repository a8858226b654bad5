"""Saving a result, in the format that the name's ending picks."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..... import io
from .....errors import FusionError
from .....io.faults import collected_losses
from .....io.formats.registry import FORMATS, WRITE_SUFFIXES
from .....workflow.outputs import OutputGuard
from ....layers.conversion import CHANNEL_KEY, snapshots
from ....layers.readout import is_result
from ....qt.widgets import ask_path, button
from ....writer import as_one_image
from .base import Workbench, reported


class SaveTool:
    """Writes the selected result, or else the top one, off the GUI thread."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self._layers = bench, bench.window.viewer.layers
        self.button = button(
            'Save…',
            'Save the result with its geometry and recipe. The ending picks '
            f'the format: {" ".join(WRITE_SUFFIXES)}.',
            self.save,
        )

    @reported
    def save(self) -> None:
        results = chosen_result(self._layers)
        taken = snapshots(results)
        ending = '.nii.gz' if taken[0].placement.anatomical else '.ome.tif'

        def write(path: Path, overwrite: bool) -> None:
            io.write(path, as_one_image(taken), overwrite=overwrite)

        save_as(self.bench, 'Save', _kinds(), ('fused', ending), write)


def save_as(
    bench: Workbench,
    title: str,
    kinds: str,
    suggestion: tuple[str, str],
    write: Callable[[Path, bool], None],
) -> None:
    """Ask for a file, and `write(path, overwrite)` off the GUI thread.

    The `suggestion` is a stem and an ending, which a name without one gets.
    """
    if not (name := ask_path(bench.window, title, kinds, ''.join(suggestion))):
        return
    # The dialog has asked before replacing only the name as it was typed.
    is_as_typed = bool(Path(name).suffix)
    path = Path(name if is_as_typed else name + suggestion[1])
    opened = _opened_files(bench.window.viewer.layers)

    def work() -> str:
        OutputGuard(opened).claim(path)
        with collected_losses() as losses:
            write(path, is_as_typed)
        return ' '.join([f'Saved {path.name}.', *losses])

    bench.run(work, bench.say)


def chosen_result(layers: Any) -> list[Any]:
    """Return one result, which has a layer for each of its channels."""
    results = list(filter(is_result, layers))
    if not results:
        raise FusionError('There is no result to save; press Fuse first.')
    selected = [each for each in results if each in layers.selection]
    chosen = (selected or [r for r in results if r.visible] or results)[-1]
    return [each for each in results if _whole(each) == _whole(chosen)]


def _opened_files(layers: Any) -> list[str]:
    return [
        file
        for layer in layers
        if 'recipe' not in layer.metadata
        and (file := layer.metadata.get('path') or layer.source.path)
    ]


def _whole(layer: Any) -> object:
    return layer.metadata.get(CHANNEL_KEY, [layer.unique_id])[0]


def _kinds() -> str:
    by_format = {
        kind.name: [s for s in kind.suffixes if s in WRITE_SUFFIXES]
        for kind in FORMATS.values()
    }
    return ';;'.join(
        f'{name} (*{" *".join(endings)})'
        for name, endings in ({'Images': WRITE_SUFFIXES} | by_format).items()
        if endings
    )
