"""The table of what each source holds in a Labels or Shapes layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from napari.layers import Labels
from qtpy.QtWidgets import QTableWidgetItem

from ....geometry.orientation import at_frame
from ....geometry.placement import check_frame
from ....image import SpatialImage
from ....io.labels import as_labels
from ....metrics.table import to_csv
from ....workflow.measuring import Original, Peak
from ....workflow.regions import Measured, drawn_on, measured, narrowed
from ...layers.conversion import snapshots
from ...layers.readout import Readout, number
from ...qt.widgets import Table, copy_text
from ..metrics.regions import shapes_mask

Mask = Callable[[], SpatialImage]


def mask_of(
    readout: Readout, region: Any, dims: Any, share: float = 0, by: int = 0
) -> Mask:
    """Take the layers as they are; the call returned suits any thread.

    A `share` narrows the region by the maximum of the source `by`.
    """
    frame, sources = readout.frame(dims), readout.sources_in_view(dims)
    labels = [region] if isinstance(region, Labels) else []
    now, *drawn = snapshots([readout.layer, *labels])
    fill = (
        (lambda: drawn[0].image)
        if drawn
        else shapes_mask(region, readout.layer, now, dims)
    )

    def make() -> SpatialImage:
        mask = readout.as_made(at_frame(fill(), frame), now)
        check_frame(mask, [source.image for source in sources])
        if not share:
            return mask
        return narrowed(as_labels(mask), sources, sources[by], share)

    return make


def rows_in(sources: list[Original], make_mask: Mask) -> list[Measured]:
    return measured(sources, make_mask())


def hottest_in(
    sources: list[Original], index: int, make_mask: Mask
) -> Peak | None:
    mask = make_mask()
    found = sources[index].in_region(mask, drawn_on(mask, sources))
    peaks = (each.peak for each in found.values())
    return max(peaks, key=lambda peak: peak.value, default=None)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return number(cell).replace('nan', '')
    return '' if cell is None else str(cell)


class RegionTable(Table):
    """Keeps its text; magicgui's table would parse names and pad numbers."""

    def __init__(self) -> None:
        super().__init__(0)
        self.rows: list[Measured] = []
        self.setMinimumSize(200, 60)

    @property
    def cells(self) -> list[list[str]]:
        return [list(map(_text, row.cells.values())) for row in self.rows]

    def show_rows(self, rows: list[Measured]) -> None:
        self.rows = rows
        self.setRowCount(len(rows))
        if rows:
            self.setColumnCount(len(rows[0].cells))
            self.setHorizontalHeaderLabels(list(rows[0].cells))
        for row, texts in enumerate(self.cells):
            for column, text in enumerate(texts):
                self.setItem(row, column, QTableWidgetItem(text))
        self.resizeColumnsToContents()

    def copy(self) -> None:
        copy_text(to_csv([row.cells for row in self.rows], '\t'))
