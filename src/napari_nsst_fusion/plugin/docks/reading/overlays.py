"""Layers that lie over a result: its anatomy alone, and moved outlines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from napari.layers import Layer

from ....errors import FusionError
from ....fusion.run import on_unit_scale
from ....geometry import resample
from ....io.labels import as_labels
from ....lazy.memory import in_memory
from ....workflow.regions import drawn_on, on_result, transform_of
from ...layers.conversion import (
    MADE_KEY,
    PLACEMENT_KEY,
    LayerData,
    image_to_layer_data,
    snapshots,
)
from ...layers.covering import cover
from ...layers.masks import mask_layers, masks_in, overlap
from ...layers.readout import Readout
from ...layers.results import looks_misaligned
from ...qt.runner import Runner
from ...qt.watching import WatchingDock
from .region import Mask, mask_of

_PLACE = ('scale', 'translate', 'rotate', 'shear', 'affine')


class Overlays:
    """Makes each layer in the background, and removes it once it is stale."""

    def __init__(self, dock: WatchingDock) -> None:
        self._viewer = dock.viewer
        self.runner = Runner(dock)
        #: By kind, readout, frame and what else it was made from. None is one
        #: that is not needed, or that could not be made.
        self._made: dict[tuple[Any, ...], Any] = {}
        self._making: tuple[Any, ...] = ()
        self._stale: set[tuple[Any, ...]] = set()

    def over(self, readout: Readout) -> list[Any]:
        """Return all that is drawn over a result, from the bottom up."""
        ours = [*self._made.values(), *masks_in(self._viewer)]
        layers = self._viewer.layers[
            self._viewer.layers.index(readout.layer) :
        ]
        shown = [layer for layer in layers if layer.visible and layer in ours]
        return [layer for layer in shown if overlap(layer, readout.layer)]

    def forget(self, layer: Any) -> None:
        """Have what was made from a layer made anew."""
        self._stale.update(key for key in self._made if layer in key)

    def follow(
        self, readout: Readout | None, uptake: float = 1, *narrowing: Any
    ) -> None:
        """Take one step. `narrowing` is a region, a share and a source."""
        wanted = self._wanted(readout, uptake, narrowing) if readout else {}
        for key in self._made.keys() - (wanted.keys() - self._stale):
            self._drop(key)
        self._stale.clear()
        for key, prepare in wanted.items():
            if key not in self._made and not self.runner.busy:
                self._made[key] = None
                self._start(key, prepare)
            layer = self._made.get(key)
            if key[0] == 'anatomy' and layer and layer.opacity != 1 - uptake:
                layer.opacity = 1 - uptake

    def _wanted(
        self, readout: Readout, uptake: float, narrowing: tuple[Any, ...]
    ) -> dict[tuple[Any, ...], Callable[[], Any]]:
        if not readout.sources:
            return {}
        dims, wanted = self._viewer.dims, dict[tuple[Any, ...], Any]()
        now = readout, *readout.frame(dims).values()
        if uptake < 1 or ('anatomy', *now) in self._made:
            wanted['anatomy', *now] = lambda: _anatomy(readout, dims)
        for mask in masks_in(self._viewer):
            wanted['aligned', *now, mask] = partial(
                _moved, readout, mask, dims
            )
        if narrowing:
            region, share, by = narrowing
            wanted['narrowed', *now, *narrowing] = lambda: partial(
                _outline, readout, mask_of(readout, region, dims, share, by)
            )
        return wanted

    def _start(self, key: tuple[Any, ...], prepare: Callable[[], Any]) -> None:
        try:
            if work := prepare():
                self._making = key
                self.runner.start(work, partial(self._add, key))
        except FusionError as error:
            # Another case's mask would seem to outline this one.
            kind, readout, *_ = key
            if kind == 'aligned' and overlap(mask := key[-1], readout.layer):
                mask.visible = False
                self.runner.failed.emit(f'{mask.name} is hidden. {error}')

    def _add(self, key: tuple[Any, ...], made: LayerData) -> None:
        kind, readout = key[:2]
        layers, result = self._viewer.layers, readout.layer
        if key not in self._made or result not in layers:
            return
        data, keywords, layer_type = made
        if kind == 'narrowed':
            keywords['colormap'] = ['transparent', 'white']
        elif not data.any():
            return
        keywords['metadata'][MADE_KEY] = 'overlay'
        keywords['name'] = f'{keywords["name"] or "region"} {kind}'
        if len(keywords['axis_labels']) == result.ndim:
            keywords |= {name: getattr(result, name) for name in _PLACE}
        layer = self._made[key] = Layer.create(data, keywords, layer_type)
        selected = set(layers.selection)
        if kind == 'anatomy':
            layers.insert(layers.index(result) + 1, layer)
        else:
            layer.contour, layer.opacity, layer.editable = 1, 1, False
            layers.append(layer)
        if kind == 'aligned':
            cover(self._viewer, [layer], key[-1:])
        layers.selection = selected

    def _drop(self, key: tuple[Any, ...]) -> None:
        if key == self._making:
            self.runner.cancel()
        layer = self._made.pop(key)
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)


def _anatomy(readout: Readout, dims: Any) -> Callable[[], LayerData]:
    """Show the first anatomical source as it went into the fusion."""
    sources = readout.sources_in_view(dims)
    index = readout.anatomical[0]
    source, like = sources[index], readout.layer.metadata[PLACEMENT_KEY]

    def work() -> LayerData:
        moved = transform_of(source)
        image = resample(source.image, readout.image, transform=moved)
        scale = readout.recipe.scales(len(sources))[index]
        (data,) = in_memory(on_unit_scale(image.data, *scale), stage='Fading')
        look = {'contrast_limits': (0, 1), 'opacity': 0}
        shown = replace(image, data=data, metadata={})
        return image_to_layer_data(shown, like=like, look=look)

    return work


def _moved(
    readout: Readout, layer: Any, dims: Any
) -> Callable[[], LayerData] | None:
    """Bring a mask onto the result, if napari would draw it elsewhere."""
    make_mask = mask_of(readout, layer, dims)
    moved = transform_of(drawn_on(make_mask(), readout.sources))
    mask, result = snapshots([layer, readout.layer])
    if looks_misaligned(mask, result, moved):
        return partial(_outline, readout, make_mask)
    return None


def _outline(readout: Readout, make_mask: Mask) -> LayerData:
    labels = as_labels(on_result(make_mask(), readout.sources))
    return mask_layers(labels, like=readout.layer.metadata[PLACEMENT_KEY])[0]
