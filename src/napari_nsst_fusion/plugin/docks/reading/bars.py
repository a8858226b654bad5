"""Colour bars in the sources' units. napari's own knows only 0 to 1."""

from __future__ import annotations

from typing import Any

import numpy as np
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QSizePolicy, QWidget

from ....io.formats.dicom.suv import SUV_UNITS
from ....workflow.legend import ColourBar, tint_swatches, uptake_bars
from ...layers.contrast import contrast_limits
from ...layers.readout import Readout, number, range_ends
from ...qt.widgets import wrapped

_BAR_HEIGHT, _TICK_LENGTH = 12, 3


def bars_of(readout: Readout) -> list[tuple[str, ColourBar]]:
    """Return a title and a bar for each grey source that was coloured.

    This fuses, and so may have to wait for kernels to compile.
    """
    recipe, bars = readout.recipe, []
    if not (readout.image.is_colour and recipe.limits):
        return []
    # A result that was saved in 8 bits runs to 255.
    white = contrast_limits(readout.image)[1]
    for index, bar in uptake_bars(recipe).items():
        name, units = f'Source {index + 1}', SUV_UNITS * recipe.suv
        if readout.sources:
            source = readout.sources[index]
            name, units = source.image.name, source.units
            if source.image.is_colour:
                continue
        limits = recipe.per_source('limits', len(recipe.roles or ()))
        low, high = range_ends(limits[index])
        bars.append((f'{name}: {low} to {high} {units}'.rstrip(), bar))
    for index, bar in tint_swatches(recipe).items():
        name = f'source {index + 1}'
        if readout.sources:
            name = readout.sources[index].image.name
        bars.append((f'Brighter in {name}', bar))
    return [(t, bar._replace(colours=white * bar.colours)) for t, bar in bars]


class ColourBars(QWidget):
    """Draws bars one under another, as the layer's contrast shows them."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: list[tuple[str, ColourBar]] = []
        self.setSizePolicy(
            QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed
        )
        self.setToolTip(
            wrapped(
                'The colour of uptake over soft tissue, or the hue where a '
                'scan is the brightest. Anatomy shades it; the cursor gives '
                'the exact value.'
            )
        )
        self.hide()

    def show_bars(self, bars: list[tuple[str, ColourBar]], layer: Any) -> None:
        self.bars = []
        for title, bar in bars:
            colours = np.interp(bar.colours, layer.contrast_limits, (0, 1))
            shown = ColourBar(colours**layer.gamma, bar.ticks, bar.positions)
            self.bars.append((title, shown))
        self.setFixedHeight(sum(self._height_of(bar) for _, bar in bars))
        self.setVisible(bool(bars))
        self.update()

    def _height_of(self, bar: ColourBar) -> int:
        line = self.fontMetrics().height()
        below = line if len(bar.ticks) else 0
        return line + _BAR_HEIGHT + _TICK_LENGTH + below

    def paintEvent(self, event: Any) -> None:
        painter, font = QPainter(self), self.fontMetrics()
        width, line = self.width(), font.height()
        for title, bar in self.bars:
            title = font.elidedText(title, Qt.TextElideMode.ElideMiddle, width)
            painter.drawText(0, font.ascent(), title)
            pixels = np.rint(255 * bar.colours).astype(np.uint8).tobytes()
            count, kind = len(bar.colours), QImage.Format.Format_RGB888
            strip = QImage(pixels, count, 1, 3 * count, kind)
            painter.drawImage(QRect(0, line, width, _BAR_HEIGHT), strip)
            top = line + _BAR_HEIGHT
            for tick, position in zip(bar.ticks, bar.positions, strict=True):
                x, text = round(position * (width - 1)), number(tick)
                painter.drawLine(x, top, x, top + _TICK_LENGTH)
                length = font.horizontalAdvance(text)
                left = min(max(x - length // 2, 0), width - length)
                painter.drawText(
                    left, top + _TICK_LENGTH + font.ascent(), text
                )
            painter.translate(0, self._height_of(bar))
        painter.end()
