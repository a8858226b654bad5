"""The ordered sources, and how they are filled in from the layer list."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ....errors import FusionError
from ....fusion.appearance import is_scan
from ....fusion.inputs import is_pet
from ....fusion.stacks import are_tiles
from ....image import SpatialImage
from ....io.formats.dicom.suv import is_suv
from ....io.labels import is_mask
from ....recipe import Recipe
from ...layers.channels import are_channels
from ...layers.conversion import (
    MADE_KEY,
    Snapshot,
    layers_to_images,
    snapshots,
)
from ...qt.watching import WatchingDock
from ...qt.widgets import button, column, side_by_side
from .row import IN_ROWS, SourceRow


class SourceRows(QWidget):
    """Rows that follow the layer list, but never swap a source."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, dock: WatchingDock) -> None:
        super().__init__()
        self._viewer, self._images = dock.viewer, dock.image_layers
        self._snapshots: tuple[Snapshot, ...] | None = None
        self.rows: list[SourceRow] = []
        self._followed: Container[str] = ()
        self._is_stack = False
        #: Whether a lone stack may yet turn out to be one source of several.
        self.is_tentative = False
        self._buttons = side_by_side(
            button('Add source', 'Add a row for one more source.', self.add),
            button(
                'Use selected layers',
                'Make the image layers selected in the layer list the '
                'sources, bottom one first.',
                self.use_selection,
            ),
        )
        self._layout = column(self, self._buttons)
        self._layout.setSpacing(8)
        images = [i for i in self._images() if _is_original(i)]
        selected = self._selected()
        visible = [layer for layer in images if layer.visible]
        if len(selected) < 2:
            top = [i for i in selected if i in images] or visible or images
            channels = _with_tiles(_with_channels(top[-1:], images), images)
            images = visible if len(visible) > 1 else images
            together = _are_frames(images) or _are_scans(images)
            selected = images if together else images[-2:]
            selected = channels if len(channels) > 1 else selected
        self.use(selected)
        events = dock.viewer.layers.events
        dock.watch(events.inserted, self._on_inserted)
        for event in (events.removed, events.reordered, events.renamed):
            dock.watch(event, self.offer_layers)

    @property
    def filled(self) -> list[SourceRow]:
        return [row for row in self.rows if row.layer is not None]

    @property
    def complete(self) -> bool:
        return not any(row.lost for row in self.rows)

    def use(self, layers: Sequence[Any]) -> None:
        """Make these layers the sources; one that is keeps its settings."""
        old = list(self.rows)
        kept: dict[Any, Any] = {row.layer: row for row in self.filled}
        rows = [kept.pop(layer, None) or self._new(layer) for layer in layers]
        self._arrange(rows + [self._new(None) for _ in range(2 - len(rows))])
        for row in old:
            if row not in self.rows:
                self._discard(row)

    def use_selection(self) -> None:
        if selected := self._selected():
            self.use(selected)
        else:
            self.failed.emit('No image layer is selected; select some first.')

    def add_other_channels(self) -> None:
        """Give a row to each channel of the image that the rows hold."""
        used = [row.layer for row in self.filled]
        originals = filter(_is_original, self._images())
        if self.complete and len(
            every := _with_channels(used, [*originals])
        ) > len(used):
            self.use(every)

    def add(self) -> None:
        self._arrange([*self.rows, self._new(None)])

    def snapshots(self, *, fresh: bool = False) -> tuple[Snapshot, ...]:
        """Return the sources; the same tuple until one of them changes."""
        for row in self.rows:
            if row.lost:
                raise FusionError(
                    f'The source {row.lost!r} was deleted; choose another '
                    'layer in its row, or remove the row.'
                )
        if fresh or self._snapshots is None:
            taken = tuple(snapshots([row.layer for row in self.filled]))
            if fresh:
                return taken
            self._snapshots = taken
        return self._snapshots

    def options(self) -> dict[str, Any]:
        layers = [row.layer for row in self.filled]
        settings = [row.settings(layers) for row in self.filled]
        return {
            name: [each[name] for each in settings]
            for name in (settings[0] if settings else ())
            if any(each[name] is not None for each in settings)
            and (name not in ('roles', 'curves') or name in self._followed)
            and not self._is_stack
        }

    def apply(self, recipe: Recipe) -> None:
        """Take a recipe's per-source values, or none if any does not fit."""
        rows = self.filled
        values = {n: recipe.per_source(n, len(rows)) for n in IN_ROWS}
        layers = {number: row.layer for number, row in enumerate(rows)}
        values['moves_with'] = tuple(map(layers.get, values['moves_with']))
        for index, row in enumerate(rows):
            row.apply(**{name: values[name][index] for name in values})

    def set_mode(self, followed: Container[str], is_stack: bool) -> None:
        """Show only the options that the method follows."""
        self._followed, self._is_stack = followed, is_stack
        for row in self.rows:
            row.set_mode(followed, is_stack)

    def show_found(self, recipe: Recipe) -> None:
        """Show the roles and the ranges that were found from the data."""
        for index, row in enumerate(self.filled):
            row.show_role(recipe.found.for_source('roles', index))
            row.show_range(recipe.found.for_source('limits', index))

    def set_units(self, suv: bool) -> None:
        for row, source in zip(self.filled, self.snapshots(), strict=True):
            row.set_units(source.image, suv)

    def forget_pet_ranges(self) -> None:
        """Numbers that were typed in one unit mean nothing in the other."""
        for row, source in zip(
            self.filled, self._snapshots or (), strict=False
        ):
            if is_pet(source.image) and not is_suv(source.image):
                row.forget_typed_range()

    def forget_closed_case(self, but: Any = None) -> None:
        """Start afresh once every image is gone; nothing can be swapped."""
        others = [layer for layer in self._images() if layer is not but]
        if not others and not self.complete:
            self.use([])

    def _has_result(self) -> bool:
        return any(i.metadata.get(MADE_KEY) == 'fused' for i in self._images())

    def _selected(self) -> list[Any]:
        selection = self._viewer.layers.selection
        return [layer for layer in self._images() if layer in selection]

    def _new(self, layer: Any) -> SourceRow:
        row = SourceRow()
        row.set_layer(layer)
        row.changed.connect(self.changed)
        row.layer_changed.connect(self._on_sources_changed)
        row.raised.connect(self._raise)
        row.removed.connect(self._remove)
        return row

    def _arrange(self, rows: list[SourceRow]) -> None:
        self.rows = rows
        for position, row in enumerate(rows):
            self._layout.removeWidget(row)
            self._layout.insertWidget(position, row)
        self._on_sources_changed()

    def _discard(self, row: SourceRow) -> None:
        row.set_layer(None)
        row.hide()
        row.deleteLater()

    def _raise(self, row: SourceRow) -> None:
        rows = list(self.rows)
        index = rows.index(row)
        rows.insert(max(index - 1, 0), rows.pop(index))
        self._arrange(rows)

    def _remove(self, row: SourceRow) -> None:
        rows = [other for other in self.rows if other is not row]
        self._arrange(rows + [self._new(None) for _ in range(2 - len(rows))])
        self._discard(row)

    def _on_sources_changed(self) -> None:
        self._snapshots, layers = None, [row.layer for row in self.rows]
        for row in self.rows:
            if row.leader is not None and row.leader not in layers:
                row.set_leader(None)
        self.offer_layers()
        self.changed.emit()

    def offer_layers(self) -> None:
        images = self._images()
        for row in self.rows:
            row.offer(images)

    def _on_inserted(self, event: Any) -> None:
        layer, images = event.value, self._images()
        if layer in images and _is_original(layer):
            self.forget_closed_case(but=layer)
            free = [r for r in self.rows if r.layer is None and not r.lost]
            used = [row.layer for row in self.filled]
            is_settled = (
                self._is_stack
                and used
                and (not self.is_tentative or self._has_result())
            )
            if (
                used
                and self.complete
                and (
                    _is_next_tile(layer, used) or _are_channels([*used, layer])
                )
            ):
                self.use([*used, layer])
            elif free and not is_settled:
                free[0].set_layer(layer)
            elif (
                layer.source.path
                and len(used) > 1
                and (
                    _are_frames([*used, layer])
                    or (_are_scans([*used, layer]) and not self._has_result())
                )
            ):
                self._arrange([*self.rows, self._new(layer)])
        self.offer_layers()


def _is_original(layer: Any) -> bool:
    """Tell a layer that is neither a result nor a mask."""
    if {MADE_KEY, 'recipe'} & layer.metadata.keys():
        return False
    return not any(map(is_mask, _images_of([layer])))


def _are_scans(layers: Sequence[Any]) -> bool:
    images = _images_of(layers)
    return bool(images) and all(map(is_scan, images))


def _images_of(layers: Sequence[Any]) -> list[SpatialImage]:
    try:
        return [layers_to_images([layer])[0] for layer in layers]
    except FusionError:
        # It is reported once the layer is a source.
        return []


def _are_channels(layers: Sequence[Any]) -> bool:
    if len({layer.data.shape for layer in layers}) > 1:
        return False
    try:
        return are_channels(snapshots(layers))
    except FusionError:
        # It is reported once the layer is a source.
        return False


def _with_channels(layers: Sequence[Any], among: Sequence[Any]) -> list[Any]:
    """Return layers with the other channels of their image, in list order."""
    found = list(layers)
    for other in among:
        if found and other not in found and _are_channels([*found, other]):
            found.append(other)
    return [layer for layer in among if layer in found]


def _is_next_tile(layer: Any, tiles: Sequence[Any]) -> bool:
    """Tell a layer of the same file that lies beside these, and meets one."""
    first = tiles[0]
    if not first.metadata.get('path') or any(
        (each.metadata.get('path'), each.data.shape)
        != (first.metadata['path'], first.data.shape)
        for each in (layer, *tiles)
    ):
        return False
    low, high = layer.extent.world[:, -2:]
    corners = np.array([tile.extent.world[0, -2:] for tile in tiles])
    reach = high - low + 1.5 * layer.extent.step[-2:]
    meets = (abs(corners - low) < reach).all(axis=1).any()
    return meets and are_tiles(layers_to_images([first, layer]))


def _with_tiles(layers: Sequence[Any], among: Sequence[Any]) -> list[Any]:
    """Return layers with the other tiles of their scan, in list order."""
    found, count = list(layers), 0
    while len(found) > count:
        count = len(found)
        for other in among:
            if other not in found and _is_next_tile(other, found):
                found.append(other)
    return [layer for layer in among if layer in found]


def _are_frames(layers: Sequence[Any]) -> bool:
    """Tell whether these look like one series of pictures, all to be fused."""
    return len({layer.data.shape for layer in layers}) == 1 and all(
        layer.ndim == 2 for layer in layers
    )
