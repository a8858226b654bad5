"""Reopening scans that another reader has misplaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Layer

from ..... import io
from .....io.formats import DICOM
from ....layers.conversion import LayerData, Snapshot, finest_level
from ....qt.widgets import button, side_by_side
from ....reader import read_layers
from .base import Workbench


class ReopenTool:
    """The offer made when another reader has misplaced a scan."""

    def __init__(
        self, bench: Workbench, clear_preview: Callable[[], None]
    ) -> None:
        self.bench, self.settings = bench, bench.settings
        self._clear_preview = clear_preview
        self._misplaced: Sequence[Snapshot] = ()
        self.buttons = side_by_side(
            button(
                'Reopen correctly',
                'Replace these layers by their files, placed by the headers.',
                self.reopen,
            ),
            button(
                'Use as shown',
                'Ignore the headers, as when you have placed the layers by '
                'hand.',
                self.trust,
            ),
        )
        self.withdraw()

    def offer(self, misplaced: Sequence[Snapshot]) -> None:
        self._misplaced = misplaced
        self.buttons.native.show()

    def withdraw(self) -> None:
        self._misplaced = ()
        self.buttons.native.hide()

    def trust(self) -> None:
        self.settings.trusted |= {str(s.foreign_path) for s in self._misplaced}
        self.settings.changed.emit()

    def reopen(self) -> None:
        sources = list(self._misplaced)
        rows = {row.layer.name: row for row in self.settings.sources.filled}
        targets = [rows[source.image.name] for source in sources]
        self.bench.run(
            lambda: [_reopen(source) for source in sources],
            partial(self._replace, [(row, row.layer) for row in targets]),
        )

    def _replace(self, targets: list[Any], opened: list[Any]) -> None:
        viewer, sources = self.bench.window.viewer, self.settings.sources
        self._clear_preview()
        wanted = {row: row.layer for row in sources.rows if not row.lost}
        # First out, then in: napari warns while pixels and units are mixed.
        for (row, old), (_, double) in zip(targets, opened, strict=True):
            if row.layer is old:
                row.set_layer(None)
            # A duplicate may hold edits, so only the file's own layer goes.
            if double is not None and old.source.path and old in viewer.layers:
                viewer.layers.remove(old)
        for (row, old), (made, double) in zip(targets, opened, strict=True):
            new = [viewer.add_layer(Layer.create(*layer)) for layer in made]
            if wanted.get(row) is old:
                wanted[row] = None if double is None else new[double]
        for row, layer in wanted.items():
            row.set_layer(layer)
        sources.add_other_channels()
        viewer.reset_view()
        viewer.dims.current_step = [n // 2 for n in viewer.dims.nsteps]


def _reopen(source: Snapshot) -> tuple[list[LayerData], int | None]:
    """Read a file again, and name the old layer's double if it is clear."""
    path, size = Path(str(source.foreign_path)), source.image.data.size
    layers = read_layers(str(path))
    # Of slices that were opened as a stack, napari remembers only the first.
    kind = io.format_of(path)
    in_slices = kind is not None and (kind is DICOM or kind.is_stackable)
    if path.is_file() and in_slices and sum(_sizes(layers)) < size:
        layers = read_layers(str(path.parent))
    # One layer may have held all the channels.
    if sum(sizes := _sizes(layers)) == size:
        return layers, 0
    return layers, sizes.index(size) if sizes.count(size) == 1 else None


def _sizes(layers: list[LayerData]) -> list[int]:
    return [finest_level(layer).size for layer in layers]
