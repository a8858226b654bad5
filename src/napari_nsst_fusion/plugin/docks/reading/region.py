"""Each source's maximum, mean and volume in a Labels or Shapes layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from napari.layers import Labels
from qtpy.QtWidgets import QTableWidgetItem

from ....geometry.orientation import at_frame
from ....image import MILLIMETRES_PER_UNIT, SpatialImage
from ....metrics.table import to_csv
from ....workflow.measuring import Original, Peak, RegionValues
from ...layers.conversion import snapshots
from ...layers.readout import Readout, number
from ...qt.widgets import Table, copy_text
from ..metrics.regions import shapes_mask

_COLUMNS = ('Label', 'Source', 'Max', 'Mean', 'Units', 'Size')
Mask = Callable[[], SpatialImage]


class Measured(NamedTuple):
    """One row of the table."""

    label: int
    source: Original
    values: RegionValues
    size: str


def mask_of(readout: Readout, region: Any, dims: Any) -> Mask:
    """Take the layers as they are; the call returned suits any thread."""
    frame = readout.frame(dims)
    labels = [region] if isinstance(region, Labels) else []
    now, *drawn = snapshots([readout.layer, *labels])
    fill = (
        (lambda: drawn[0].image)
        if drawn
        else shapes_mask(region, readout.layer, now, dims)
    )
    return lambda: readout.as_made(at_frame(fill(), frame), now)


def measured(sources: list[Original], make_mask: Mask) -> list[Measured]:
    mask = make_mask()
    rows = [
        Measured(label, source, values, _size(values.size, mask))
        for source in sources
        for label, values in source.in_region(mask).items()
    ]
    return sorted(rows, key=lambda row: row.label)


def hottest_in(source: Original, make_mask: Mask) -> Peak | None:
    peaks = (each.peak for each in source.in_region(make_mask()).values())
    return max(peaks, key=lambda peak: peak.value, default=None)


def _size(size: float, mask: SpatialImage) -> str:
    is_volume = len(mask.spatial_axes) == 3
    if mask.units == 'pixel':
        return f'{number(size)} {"voxels" if is_volume else "pixels"}'
    millimetres = MILLIMETRES_PER_UNIT[mask.units]
    if is_volume and millimetres >= 1:
        return f'{number(size * millimetres**3 / 1000)} ml'
    units = mask.units.replace('um', 'µm')
    return f'{number(size)} {units}{"³" if is_volume else "²"}'


def _entries(row: Measured) -> tuple[Any, ...]:
    label, source, values, size = row
    numbers = values.peak.value, float(values.mean)
    return str(label), source.image.name, *numbers, source.units, size


class RegionTable(Table):
    """Keeps its text; magicgui's table would parse names and pad numbers."""

    def __init__(self) -> None:
        super().__init__(len(_COLUMNS))
        self.rows: list[Measured] = []
        self.setHorizontalHeaderLabels(_COLUMNS)
        self.setMinimumSize(200, 60)

    @property
    def cells(self) -> list[list[str]]:
        return [
            [cell if isinstance(cell, str) else number(cell) for cell in row]
            for row in map(_entries, self.rows)
        ]

    def show_rows(self, rows: list[Measured]) -> None:
        self.rows = rows
        self.setRowCount(len(rows))
        for row, texts in enumerate(self.cells):
            for column, text in enumerate(texts):
                self.setItem(row, column, QTableWidgetItem(text))
        self.resizeColumnsToContents()

    def copy(self) -> None:
        rows = [
            dict(zip(_COLUMNS, _entries(row), strict=True))
            for row in self.rows
        ]
        copy_text(to_csv(rows, '\t'))
