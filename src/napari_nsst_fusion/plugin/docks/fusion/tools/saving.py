"""Saving a result, in the format that the name's ending picks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..... import io
from .....errors import FusionError
from .....io.formats.registry import FORMATS, WRITE_SUFFIXES
from ....layers.conversion import CHANNEL_KEY, snapshots
from ....layers.readout import is_result
from ....qt.widgets import button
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

        self.bench.save_as('Save', _kinds(), f'fused{ending}', write)


def chosen_result(layers: Any) -> list[Any]:
    """Return one result, which has a layer for each of its channels."""
    results = list(filter(is_result, layers))
    if not results:
        raise FusionError('There is no result to save; press Fuse first.')
    selected = [each for each in results if each in layers.selection]
    chosen = (selected or [r for r in results if r.visible] or results)[-1]
    return [each for each in results if _whole(each) == _whole(chosen)]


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
