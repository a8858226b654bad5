"""The dock that shows a slice's shearlet bands and their statistics."""

from __future__ import annotations

import html
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox, LineEdit
from qtpy.QtWidgets import QLabel

from ....errors import FusionError
from ....options import OPTIONS, PRESETS
from ...layers.conversion import MADE_KEY
from ...layers.sliders import data_to_world, slice_in_view
from ...qt.plotting import COLOURS, ThemedPlot, pg
from ...qt.runner import Runner
from ...qt.watching import WatchingDock
from ...qt.widgets import Choice, Form, Note, column, wrapped
from .decomposition import PARTS, Bands, decompose

if TYPE_CHECKING:
    from ....statistics.goodness import BandFit

#: Of a larger slice, only its middle is transformed.
MAX_SIDE = 1024
_NO_LAYER = '(none)'


class BandInspector(WatchingDock):
    """Follows the slice in view, and the band under the band slider."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.layer: Any = None
        self.bands: Bands | None = None
        self.fit: BandFit | None = None
        self._asked: Any = None
        self._fitted: tuple[Bands, int] | None = None
        self._transforming, self._fitting = Runner(self), Runner(self)
        self._build()
        self._transforming.failed.connect(self._on_failure)
        self._fitting.failed.connect(self.fit_note.say)
        layers, dims = self.viewer.layers.events, self.viewer.dims.events
        self.watch(layers.removed, self._on_removed)
        for emitter in (
            layers.inserted,
            layers.renamed,
            dims.point,
            dims.order,
        ):
            self.watch(emitter, self.refresh_soon)
        self.refresh()

    def _build(self) -> None:
        self.source = Choice({_NO_LAYER: None}, 'The layer to transform.')
        self.directions = LineEdit(
            value=' '.join(map(str, PRESETS['multimodal']['directions'])),
            tooltip=wrapped(OPTIONS['directions'].help),
        )
        self.part = Choice(
            {name: name for name in PARTS},
            'The real part is the usual NSST band, and the imaginary part '
            'its quadrature partner.',
        )
        self.show_bands = CheckBox(
            text='Show bands',
            tooltip=wrapped(
                'Add the bands of the slice in view as a layer, with a '
                'slider that steps through them.'
            ),
        )
        form = Form()
        form.add('Layer', self.source)
        form.add('Directions', self.directions)
        form.add('Part', self.part)
        form.add('', self.show_bands)
        for widget in (self.source, self.part, self.show_bands):
            widget.changed.connect(self.refresh_soon)
        self.directions.native.editingFinished.connect(self.refresh_soon)
        self.status, self.fit_note = Note(), Note()
        self.plot = ThemedPlot(self.viewer)
        self.plot.setLogMode(y=True)
        self.plot.setLabels(bottom='Coefficient', left='Share')
        self.plot.setMaximumHeight(260)
        self.legend = QLabel(wordWrap=True)  # type: ignore[call-overload]
        self.legend.setToolTip(
            wrapped(
                'The divergence is the symmetrised Kullback-Leibler one '
                'between a fit and the histogram; lower is better. Constant '
                'background is left out.'
            )
        )
        layout = column(
            self, form, self.status, self.plot, self.legend, self.fit_note
        )
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setStretchFactor(self.plot, 100)
        layout.addStretch(1)

    def reopened(self) -> None:
        self._asked = self._fitted = None
        if self.layer not in self.viewer.layers:
            self.layer = None
        self.refresh_soon()

    def refresh(self) -> None:
        self._offer_layers()
        source = self.source.chosen
        if source is None or not self.show_bands.value:
            self._clear('Choose a layer, and tick "Show bands".')
            return
        dims = self.viewer.dims
        asked = (
            source,
            slice_in_view(source, dims),
            self.directions.value,
            self.part.chosen,
        )
        if asked != self._asked:
            self._asked = asked
            try:
                self._transform(*asked)
            except FusionError as error:
                self._on_failure(str(error))
        elif self.layer is not None and not self._transforming.busy:
            self._show_band()

    def _offer_layers(self) -> None:
        layers = self.image_layers()
        chosen = self.source.chosen
        if chosen not in layers:
            self.show_bands.value &= chosen is None
            active = self.viewer.layers.selection.active
            chosen = active if active in layers else next(iter(layers), None)
        offered = {layer.name: layer for layer in layers}
        self.source.offer(offered or {_NO_LAYER: None}, chosen)

    def _transform(
        self, source: Any, index: Any, directions: str, part: str
    ) -> None:
        if index is None:
            raise FusionError(f'No slice of {source.name} is in view.')
        words = re.findall(r'[^\s,;()]+', directions)
        counts = OPTIONS['directions'].checked(
            'directions', [int(w) if w.isdecimal() else w for w in words]
        )
        starts = [
            max(length - MAX_SIDE, 0) // 2 if at is None else at
            for at, length in zip(index, source.level_shapes[0], strict=True)
        ]
        window = tuple(
            slice(start, start + MAX_SIDE) if at is None else at
            for at, start in zip(index, starts, strict=True)
        )
        data = source.data[0] if source.multiscale else source.data
        self._transforming.start(
            lambda: decompose(data[window], counts, part),
            partial(self._on_bands, source, index, starts),
        )

    def _on_bands(
        self, source: Any, index: Any, starts: list[int], bands: Bands
    ) -> None:
        self.bands = bands
        others = [
            layer for layer in self.viewer.layers if layer is not self.layer
        ]
        # The band axis must lead every other, to get a slider of its own.
        extra = 1 + max(layer.ndim for layer in others) - source.ndim
        lengths = iter(bands.shown.shape[1:])
        data = bands.shown.reshape(
            len(bands.names),
            *[1] * (extra - 1),
            *(next(lengths) if at is None else 1 for at in index),
        )
        affine = np.eye(data.ndim + 1)
        affine[extra:, extra:] = data_to_world(source)
        affine[extra:, -1] = affine[extra:, extra:] @ [*starts, 1]
        for axis in range(1, extra):
            affine[axis, -1] = self.viewer.dims.point[axis - data.ndim]
        name = f'{source.name} bands'
        layer = self.layer
        if layer is not None and (layer.ndim, layer.units[extra:]) == (
            data.ndim,
            source.units,
        ):
            layer.data, layer.affine, layer.name = data, affine, name
        else:
            self._remove_layer()
            labels = self.viewer.dims.axis_labels[1 - data.ndim :]
            self.layer = self.viewer.add_image(
                data,
                name=name,
                rgb=False,
                affine=affine,
                units=('pixel',) * extra + source.units,
                axis_labels=('band', *labels),
                contrast_limits=bands.contrast_limits[1],
                metadata={MADE_KEY: 'bands'},
            )
            self.viewer.dims.set_point(0, 1)
        self._show_band()

    def _show_band(self) -> None:
        bands: Any = self.bands
        position = self.viewer.dims.point[-self.layer.ndim]
        number = int(np.clip(round(position), 0, len(bands.names) - 1))
        if (
            self._fitted
            and self._fitted[0] is bands
            and self._fitted[1] == number
        ):
            return
        self._fitted = bands, number
        self.layer.contrast_limits_range = bands.contrast_limits[number]
        self.layer.contrast_limits = bands.contrast_limits[number]
        cropped = f' (the middle {MAX_SIDE} pixels)' * (
            MAX_SIDE in bands.plane.shape
        )
        self.status.say(bands.names[number] + cropped)
        self._show_fit(None)
        if number:
            self._fitting.start(partial(bands.fit, number), self._show_fit)
        else:
            self._fitting.cancel()
            self.fit_note.say('Move the band slider: the low band has no fit.')

    def _show_fit(self, fit: BandFit | None) -> None:
        self.fit = fit
        self.plot.clear()
        self.legend.clear()
        self.fit_note.say('')
        if fit is None:
            return
        floor = np.log10(fit.observed.min()) - 0.3
        self.plot.plot(
            fit.edges,
            fit.observed,
            stepMode='center',
            fillLevel=floor,
            brush=(138, 143, 152, 110),
            pen=None,
        )
        middles = (fit.edges[1:] + fit.edges[:-1]) / 2
        lines = []
        for (name, found), colour in zip(
            fit.fits.items(), COLOURS, strict=False
        ):
            self.plot.plot(
                middles, found.expected, pen=pg.mkPen(colour, width=2)
            )
            values = ', '.join(
                f'{key} {value:.3g}'
                for key, value in found.parameters.items()
                if key != 'location'
            )
            lines.append(
                f'<b style="color: {colour}">{html.escape(name)}</b>: {values}'
                f'; divergence {found.divergence:.4f}'
            )
        peak = max(f.expected.max() for f in fit.fits.values())
        self.plot.setYRange(floor, np.log10(max(peak, fit.observed.max())))
        self.legend.setText('<br>'.join(lines))

    def _on_failure(self, message: str) -> None:
        self._transforming.cancel()
        self._fitting.cancel()
        self._show_fit(None)
        self.bands = self._fitted = None
        self._remove_layer()
        self.status.say(message, problem=True)

    def _clear(self, hint: str) -> None:
        self._on_failure('')
        self._asked = None
        self.status.say(hint)

    def _remove_layer(self) -> None:
        layer, self.layer = self.layer, None
        if layer is not None and layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    def _on_removed(self, event: Any) -> None:
        if event.value is self.layer:
            self.layer = None
            self.show_bands.value = False
        if event.value is self.source.chosen:
            self._transforming.cancel()
        self.refresh_soon()
