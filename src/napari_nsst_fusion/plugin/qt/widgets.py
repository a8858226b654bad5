"""Small building blocks that keep the dock narrow and its text plain."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import ComboBox, Container, PushButton, Widget
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QLabel,
    QSizePolicy,
    QTableWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

_LABEL_WIDTH = 100
_TITLE_STYLE = 'background: transparent; text-align: left; font-weight: bold'


class Choice(ComboBox):
    """A list that shows exactly what it is offered, in that order.

    magicgui's own falls back to its first entry when the chosen one goes.
    """

    def __init__(self, offered: Mapping[str, Any], tooltip: str) -> None:
        self.offered = dict(offered)
        super().__init__(choices=_labels, tooltip=wrapped(tooltip))
        self.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.native.setMinimumContentsLength(4)
        self.native.setSizePolicy(
            QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed
        )
        ignore_wheel(self.native)

    @property
    def chosen(self) -> Any:
        return self.offered.get(self.value)

    @chosen.setter
    def chosen(self, value: Any) -> None:
        self.value = next(k for k, v in self.offered.items() if v == value)

    def offer(self, offered: Mapping[str, Any], chosen: Any) -> None:
        """Replace the entries silently; the first stands in for one gone."""
        self.offered = dict(offered)
        with self.changed.blocked():
            if self.choices != tuple(offered):
                self.choices = ()
                self.reset_choices()
            values = [*offered.values()]
            self.chosen = chosen if chosen in values else values[0]

    def admit(self, value: Any, label: str) -> None:
        """Choose a value, adding it to the list if need be."""
        if value not in self.offered.values():
            self.offer(self.offered | {label: value}, self.chosen)
        self.chosen = value


def _labels(choice: Any) -> list[str]:
    return list(choice.offered)


class Form(QWidget):
    """Labelled rows of magicgui widgets, in aligned columns."""

    def __init__(self) -> None:
        super().__init__()
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        self._layout.setFieldGrowthPolicy(
            QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow
        )

    def add(self, label: str, widget: Widget) -> None:
        if not label:
            self._layout.addRow(widget.native)
            return
        name = QLabel(label)
        name.setMinimumWidth(_LABEL_WIDTH)
        name.setToolTip(widget.tooltip)
        self._layout.addRow(name, widget.native)

    def show_row(self, widget: Widget, visible: bool) -> None:
        widget.native.setVisible(visible)
        if label := self._layout.labelForField(widget.native):
            label.setVisible(visible)


class Fold(QCollapsible):
    """A form that is folded away under its title."""

    #: With this widget, once the layout has made room for it.
    unfolded = Signal(QWidget)

    def __init__(self, title: str) -> None:
        # Its own arrows are pictures, which would not follow napari's theme.
        super().__init__(f'▸ {title}', expandedIcon=' ', collapsedIcon=' ')
        self.toggleButton().setIconSize(QSize(0, 0))
        self.toggleButton().setStyleSheet(_TITLE_STYLE)
        self.form = Form()
        self.addWidget(self.form)
        self.setDuration(0)
        if layout := self.layout():
            layout.setContentsMargins(0, 0, 0, 0)
        self.toggled.connect(self._on_toggled)

    def _on_toggled(self, unfolded: bool) -> None:
        self.setText('▸▾'[unfolded] + self.text()[1:])
        if unfolded:
            QTimer.singleShot(30, self._announce)

    def _announce(self) -> None:
        self.unfolded.emit(self)


class Note(QLabel):
    """A line of plain text that takes no room while it is empty."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
        )
        self.setWordWrap(True)
        # A long path must not widen the dock.
        self.setMinimumWidth(1)
        self.hide()

    def say(self, text: str, *, problem: bool = False) -> None:
        style = 'border-left: 3px solid #e5484d; padding-left: 4px' * problem
        if style != self.styleSheet():
            self.setStyleSheet(style)
        self.setText(text)
        self.setVisible(bool(text))


class Table(QTableWidget):
    """Read-only, with rows one line high. The copy key calls `copy`."""

    def __init__(self, columns: int) -> None:
        super().__init__(0, columns)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        side: Any = self.verticalHeader()
        side.hide()
        side.setMinimumSectionSize(0)
        side.setDefaultSectionSize(self.fontMetrics().height() + 4)
        header: Any = self.horizontalHeader()
        self.header = header
        header.setStyleSheet('QHeaderView::section { padding: 2px 0 }')

    def copy(self) -> None:
        """Put the rows on the clipboard, for a spreadsheet."""

    def keyPressEvent(self, event: Any) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)


def button(text: str, tooltip: str, action: Callable[[], Any]) -> PushButton:
    made = PushButton(text=text, tooltip=wrapped(tooltip))
    made.clicked.connect(action, max_args=0)
    return made


def side_by_side(*widgets: Widget) -> Container:
    row = Container(widgets=widgets, layout='horizontal', labels=False)
    row.margins = (0, 0, 0, 0)
    row.native.layout().setSpacing(3)
    return row


def column(parent: QWidget, *widgets: Any) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(getattr(widget, 'native', widget))
    return layout


def copy_text(text: str) -> None:
    clipboard: Any = QApplication.clipboard()
    clipboard.setText(text)


def wrapped(tooltip: str) -> str:
    """Qt wraps a tooltip only if it is rich text."""
    return f'<p>{html.escape(tooltip)}</p>'


def ask_path(
    parent: QWidget, title: str, kinds: str, save_as: str | None = None
) -> str:
    """Ask for a file to open, or to save if a name is suggested."""
    if save_as is None:
        return QFileDialog.getOpenFileName(parent, title, '', kinds)[0]
    return QFileDialog.getSaveFileName(parent, title, save_as, kinds)[0]


class _WheelGuard(QObject):
    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def ignore_wheel(widget: QWidget) -> None:
    """Scrolling the dock must not change the setting under the pointer."""
    widget.installEventFilter(_WheelGuard(widget))
