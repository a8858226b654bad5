"""Registering at the press of a button, and choosing where it is judged."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from napari.layers import Labels

from .....errors import Keyword
from ....qt.widgets import button
from .base import Workbench

_OFFERS = {'rigid': 'Register and fuse', 'deformable': 'Bend to fit, and fuse'}


class RegisterTool:
    """The offer that comes with a doubt about alignment."""

    def __init__(self, bench: Workbench, fuse: Callable[[], None]) -> None:
        self.bench, self.settings, self._fuse = bench, bench.settings, fuse
        self.button = button(
            '',
            'Turn on the registration that is advised, and fuse again.',
            self.register,
        )
        self.offer_for(())
        self.region = self.settings.options.widgets['registration_region']
        self.region.changed.connect(self._on_region)
        events = bench.window.viewer.layers.events
        for event in (events.inserted, events.removed, events.renamed):
            bench.window.watch(event, self.offer_regions)
        self.offer_regions()

    def offer_for(self, messages: Iterable[BaseException]) -> None:
        """Show the button if any of these advises a registration."""
        parts = [part for message in messages for part in message.args]
        self._advised = next(
            (n for n in _OFFERS if Keyword('registration', n) in parts), None
        )
        self.button.text = _OFFERS.get(self._advised or '', '')
        self.button.native.setVisible(bool(self._advised))

    def register(self) -> None:
        self.settings.options['registration'] = self._advised
        self._fuse()

    def offer_regions(self) -> None:
        chosen: Any = self.region.chosen
        kept = {
            label: region
            for label, region in self.region.offered.items()
            if not isinstance(region, Labels)
        }
        drawn = {
            name: layer
            for name, layer in self.bench.window.region_layers().items()
            if isinstance(layer, Labels) and 'recipe' not in layer.metadata
        }
        for layer in drawn.values():
            layer.events.paint.connect(self._on_paint)
        self.region.offer(kept | drawn, chosen)
        if self.region.chosen is not chosen:
            self.settings.changed.emit()

    def _on_paint(self, event: Any) -> None:
        if not self.bench.window.closed and event.source is self.region.chosen:
            self.settings.changed.emit()

    def _on_region(self) -> None:
        if isinstance(self.region.chosen, Labels):
            self.settings.options.turn_registration_on()
