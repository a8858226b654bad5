"""The table of scores: read-only, sortable, with the best values marked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QTableWidgetItem,
)

from ....metrics import METRICS, Scores, table
from ....metrics.catalogue import CHECKS, FINDINGS
from ...qt.widgets import Table, copy_text, wrapped

_LABEL_HELP = {
    'layer': 'The layer that is scored. Pixel mean, pixel maximum and '
    'overlay are controls: the same sources, fused in the simplest ways.',
    'sources': 'What it is scored against. Among rows with the same sources, '
    'the best value of each check is in bold, and the best layer by each '
    'other metric.',
    'settings': 'The preset, and the options that were changed from it.',
}
#: The settings of a row that is a control.
CONTROL = 'control'
_SCORES = FINDINGS | CHECKS | METRICS
COLUMNS = ('layer', *_SCORES, 'settings', 'sources')
_BEST = QColor(0, 163, 122, 80)
_MAX_COLUMN_WIDTH = 190
_ROW, _ORDER = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1


@dataclass(frozen=True)
class Row:
    """A layer or a control, as the table shows it."""

    layer: str
    sources: str
    settings: str = ''
    #: None while they are being found, or if `error` says why they were not.
    scores: Scores | None = None
    error: str = ''
    #: That of its curve in the plot.
    colour: str = ''


class _Cell(QTableWidgetItem):
    def __lt__(self, other: Any) -> bool:
        return self.data(_ORDER) < other.data(_ORDER)


class ScoreTable(Table):
    """Sorts numbers as numbers, which magicgui's table does not."""

    def __init__(self) -> None:
        super().__init__(len(COLUMNS))
        self.rows: Sequence[Row] = ()
        #: Columns that are added to every row of an export.
        self.context: dict[str, Any] = {}
        for column, key in enumerate(COLUMNS):
            self.setHorizontalHeaderItem(column, _heading(key))
        self.setMinimumSize(200, 70)
        self.header.setMaximumSectionSize(_MAX_COLUMN_WIDTH)
        self.header.setStretchLastSection(True)
        self.header.setSortIndicator(-1, Qt.SortOrder.DescendingOrder)
        self.header.sortIndicatorChanged.connect(self._fit_columns)

    def _fit_columns(self, *_: Any) -> None:
        """Leave room for a sort arrow in one column; Qt would in all."""
        for column, key in enumerate(COLUMNS):
            if key in _SCORES and column != self.header.sortIndicatorSection():
                texts = _SCORES[key].label, '888.88'
                width = max(map(self.fontMetrics().horizontalAdvance, texts))
                self.setColumnWidth(column, width + 10)
            else:
                self.resizeColumnToContents(column)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.setSortingEnabled(False)
        self.setRowCount(0)
        self.setRowCount(len(rows))
        for number, row in enumerate(rows):
            rivals = [r for r in rows if r.sources == row.sources]
            for column, key in enumerate(COLUMNS):
                if key in _SCORES:
                    cell = _score_cell(row, key, rivals)
                else:
                    cell = _label_cell(row, key)
                cell.setData(_ROW, number)
                self.setItem(number, column, cell)
        self.setSortingEnabled(True)
        for key in FINDINGS:
            outlined = any(key in (row.scores or ()) for row in rows)
            self.setColumnHidden(COLUMNS.index(key), not outlined)
        self._fit_columns()

    def exported(self, delimiter: str = ',', selected: bool = False) -> str:
        """Return the rows in the order shown, at full precision."""
        cells: list[Any] = [self.item(n, 0) for n in range(self.rowCount())]
        if selected and self.selectedItems():
            cells = [cell for cell in cells if cell.isSelected()]
        entries = []
        for row in (self.rows[cell.data(_ROW)] for cell in cells):
            labels = {key: getattr(row, key) for key in _LABEL_HELP}
            entry = table.row(row.scores or {}, **labels, **self.context)
            if row.scores is None:
                entry['notes'] = row.error or 'not scored yet'
            entries.append(entry)
        return table.to_csv(entries, delimiter)

    def copy(self) -> None:
        copy_text(self.exported('\t', selected=True))


def _heading(key: str) -> QTableWidgetItem:
    metric = _SCORES.get(key)
    heading = QTableWidgetItem(metric.label if metric else key.capitalize())
    heading.setToolTip(wrapped(metric.help if metric else _LABEL_HELP[key]))
    return heading


def _label_cell(row: Row, key: str) -> _Cell:
    text = getattr(row, key)
    cell = _Cell(text)
    cell.setData(_ORDER, text.casefold())
    cell.setToolTip(wrapped(row.error or text))
    if key == 'layer' and row.colour:
        cell.setData(Qt.ItemDataRole.DecorationRole, QColor(row.colour))
    return cell


def _score_cell(row: Row, key: str, rivals: list[Row]) -> _Cell:
    cell = _Cell('–' if row.error else '…')
    cell.setTextAlignment(
        Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
    )
    value = math.nan if row.scores is None else row.scores.get(key, math.nan)
    cell.setData(_ORDER, -math.inf if math.isnan(value) else value)
    if row.scores is None:
        cell.setToolTip(wrapped(row.error or 'Not scored yet.'))
        return cell
    digits = 3 if abs(value) < 10 else 2
    cell.setText('–' if math.isnan(value) else f'{value:.{digits}f}')
    cell.setToolTip(wrapped(row.scores.reasons.get(key, f'{value:.6g}')))
    # The usual metrics reward copying a source, which a control does best.
    if key in METRICS:
        rivals = [rival for rival in rivals if rival.settings != CONTROL]
    values = [r.scores.get(key, math.nan) for r in rivals if r.scores]
    values = [round(each, 3) for each in values if not math.isnan(each)]
    best = max if _SCORES[key].higher_is_better else min
    if (
        row in rivals
        and len(set(values)) > 1
        and round(value, 3) == best(values)
    ):
        font = cell.font()
        font.setBold(True)
        cell.setFont(font)
        cell.setBackground(_BEST)
    return cell
