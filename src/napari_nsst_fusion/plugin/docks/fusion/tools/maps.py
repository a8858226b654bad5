"""Applying a source map from the dock."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Labels, Layer

from .....errors import FusionError
from ....layers.conversion import MAPPED_KEY, LayerData, snapshots
from ....layers.source_maps import applied_layer, retouched_layer
from ....qt.widgets import Choice, button, side_by_side
from .base import Workbench, reported


class MapTool:
    """Retouches a fusion, or applies its map to other layers in the rows."""

    def __init__(
        self, bench: Workbench, on_applied: Callable[[], None]
    ) -> None:
        self.bench, self.settings = bench, bench.settings
        self._after = on_applied
        self.map = Choice(
            {'': None},
            'A source map, which you may have retouched with the brush.',
        )
        self._row = side_by_side(
            self.map,
            button(
                'Apply',
                'Redo the pixels that you painted, from the source that the '
                'map names. With another channel in the source rows, in the '
                'same order, take all its pixels by the map.',
                self.apply,
            ),
        )
        bench.settings.options.output.form.add('Apply a map', self._row)
        events = bench.window.viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            bench.window.watch(event, self._offer_maps)
        self._offer_maps()

    @reported
    def apply(self) -> None:
        if self.map.chosen is None:
            raise FusionError('Choose a source map first.')
        self.settings.sources.snapshots()
        layers = [row.layer for row in self.settings.sources.filled]
        labels, *sources = snapshots([self.map.chosen, *layers])
        work = partial(applied_layer, labels, sources, self.settings.trusted)
        result, fused = self.map.chosen.metadata.get(MAPPED_KEY, (None, ()))
        in_rows = {source.layer_id for source in sources}
        if result and {source.layer_id for source in fused} <= in_rows:
            work = partial(retouched_layer, labels, result, fused)
        self.bench.run(work, self._on_applied)

    def _offer_maps(self, event: Any = None) -> None:
        maps = {
            layer.name: layer
            for layer in self.bench.window.viewer.layers
            if isinstance(layer, Labels) and 'recipe' in layer.metadata
        }
        chosen = self.map.chosen
        if event is None or event.type == 'inserted':
            known = self.map.offered.values()
            chosen = next((m for m in maps.values() if m not in known), chosen)
        self.map.offer({'(choose) ': None} | maps, chosen)
        self.settings.options.output.form.show_row(self._row, bool(maps))

    def _on_applied(self, layer: LayerData) -> None:
        self.bench.window.viewer.add_layer(Layer.create(*layer))
        self._after()
