"""One source: its layer, weight, role and range."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ....errors import FusionError
from ....image import SpatialImage
from ....io.formats.dicom.suv import (
    SUV_UNITS,
    can_convert_to_suv,
    typical_factor,
)
from ....options import CT_WINDOWS, OPTIONS, ROLES, Curve, Matrix, Pair
from ...qt.widgets import (
    Choice,
    Note,
    button,
    column,
    ignore_wheel,
    side_by_side,
    wrapped,
)
from .range_boxes import RangeBoxes

IN_ROWS = (
    *('roles', 'limits', 'curves', 'weights'),
    *('transforms', 'starts', 'moves_with'),
)
_LAYER_EVENTS = (
    *('data', 'name', 'units', 'axis_labels'),
    *('scale', 'translate', 'rotate', 'shear', 'affine'),
)
_CONTRAST, _TYPED = 'contrast limits', 'typed range'


class SourceRow(QWidget):
    """Holds its layer itself, so that no name or position can swap it."""

    changed = Signal()
    layer_changed = Signal()
    raised = Signal(object)
    removed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.layer: Any = None
        #: The name of a chosen layer that has since been deleted.
        self.lost: str | None = None
        self.transform: Matrix | None = None
        self.start: Matrix | str | None = None
        #: The layer whose transform this one takes.
        self.leader: Any = None
        #: A recipe's own curve, which goes when the range is changed.
        self._curve: Curve | None = None
        self.layer_box = Choice({'': None}, 'The image layer to fuse.')
        self.role = Choice(_roles(None), OPTIONS['roles'].help)
        self.range = Choice(
            {'auto range': None},
            "The values that map to black and white: the source's own range, "
            "the layer's contrast limits, or a CT window. Others are clipped.",
        )
        self.weight = FloatSpinBox(
            value=1.0,
            min=0.01,
            max=100,
            step=0.1,
            tooltip=wrapped(f'Weight. {OPTIONS["weights"].help}'),
        )
        self.weight.native.setPrefix('×')
        self.weight.native.setDecimals(2)
        self.weight.native.setFixedWidth(104)
        ignore_wheel(self.weight.native)
        self._weight = 1.0
        up = button('↑', 'Move this source up.', self._raise)
        drop = button('✕', 'Remove this row. The layer stays.', self._remove)
        for small in (up, drop):
            small.native.setFixedWidth(26)
        self._top = side_by_side(self.layer_box, self.weight, up, drop)
        self._details = side_by_side(self.role, self.range)
        self._details.native.layout().setStretch(0, 6)
        self._details.native.layout().setStretch(1, 5)
        self.numbers = RangeBoxes()
        #: From the layer's values to those that are fused.
        self._factor = 1.0
        self._note = Note()
        column(
            self, self._top, self._details, self.numbers, self._note
        ).setSpacing(2)
        self.set_mode(followed=OPTIONS, is_stack=False)
        self.layer_box.changed.connect(self._on_pick)
        self.role.changed.connect(self._on_setting)
        self.range.changed.connect(self._on_range)
        self.numbers.typed.connect(self._on_typed)
        self.weight.changed.connect(self._on_weight)

    def set_layer(self, layer: Any, lost: str | None = None) -> None:
        if layer is self.layer and lost == self.lost:
            return
        self._listen('disconnect')
        self.layer, self.lost = layer, lost
        self._listen('connect')
        # A transform or a CT window belongs to the scan it was chosen for.
        self.start = self.leader = self._curve = self.role.chosen = None
        self.weight.value = self._weight = 1.0
        self.set_transform(None)
        modality = layer and layer.metadata.get('modality')
        ranges: dict[str, Any] = {'auto range': None, _CONTRAST: _CONTRAST}
        if modality in ('CT', None):
            ranges |= {f'CT {name}': w for name, w in CT_WINDOWS.items()}
        self.range.offer(ranges, _CONTRAST if self._follows_contrast else None)
        self.numbers.problem = ''
        self.show_role(None)
        self.show_range(None)
        self.layer_changed.emit()

    def set_transform(self, transform: Matrix | None) -> None:
        self.transform, note = transform, ''
        if transform:
            note = 'Moved by an imported transform.'
        elif self.leader is not None and self.leader is not self.layer:
            note = f'Moves with {self.leader.name!r}.'
        elif self.start:
            start = self.start if isinstance(self.start, str) else 'a matrix'
            note = f'Registered from {start}.'
        self._note.say(note)
        self.changed.emit()

    def set_start(self, start: Matrix | str | None) -> None:
        self.start = start
        self.set_transform(self.transform)

    def set_leader(self, leader: Any) -> None:
        self.leader = leader
        self.set_transform(self.transform)

    def offer(self, layers: Sequence[Any]) -> None:
        if self.layer is not None and self.layer not in layers:
            self.set_layer(None, lost=self.layer.name)
        empty = (
            f'({self.lost} was deleted)' if self.lost else '(choose a source)'
        )
        named = {layer.name: layer for layer in reversed(layers)}
        # The blank keeps this entry apart from a layer of the same name.
        self.layer_box.offer({f'{empty} ': None} | named, self.layer)

    def set_mode(self, followed: Container[str], is_stack: bool) -> None:
        """Show only what applies; a focus stack's rows fit on a line each."""
        empty = self.layer is None
        self.weight.native.setHidden(empty or is_stack)
        self.role.native.setHidden('roles' not in followed)
        self._details.native.setHidden(
            empty
            or (
                'limits' not in followed
                and (is_stack or self.range.chosen is None)
            )
        )
        self.numbers.setHidden(self._details.native.isHidden())

    def show_role(self, found: str | None) -> None:
        self.role.offer(_roles(found), self.role.chosen)

    def show_range(self, found: Pair | None) -> None:
        self.numbers.show_limits(self._limits or found)

    def set_units(self, image: SpatialImage, suv: bool) -> None:
        units, self._factor = image.metadata.get('value_units') or '', 1.0
        if suv and can_convert_to_suv(image):
            units, self._factor = SUV_UNITS, typical_factor(image)
        self.numbers.units.setText(units)

    def forget_typed_range(self) -> None:
        if not self._follows_contrast:
            self.range.chosen = None

    def settings(self, layers: Sequence[Any]) -> dict[str, Any]:
        """Return this source's entry in each per-source option."""
        if self.numbers.problem and not self.numbers.isHidden():
            raise FusionError(
                f'In the range of {self.layer.name!r}, {self.numbers.problem}'
            )
        return {
            'roles': self.role.chosen,
            'limits': self._limits,
            'curves': self._curve,
            'weights': None if self._weight == 1 else self._weight,
            'transforms': self.transform,
            'starts': self.start,
            'moves_with': self.leader and layers.index(self.leader),
        }

    def apply(
        self,
        roles: str | None,
        limits: Pair | None,
        curves: Curve | None,
        weights: float | None,
        transforms: Matrix | None,
        starts: Matrix | str | None = None,
        moves_with: Any = None,
    ) -> None:
        self.role.chosen = roles
        self._choose_range(limits)
        self._curve = curves
        self.weight.value = min(max(weights or 1.0, 0.01), 100)
        # The box shows two decimals; the recipe's own value is the one used.
        self._weight = weights or 1.0
        self.start, self.leader = starts, moves_with
        self.set_transform(transforms)

    def _choose_range(self, limits: Pair | None) -> None:
        self.numbers.problem = ''
        offered = dict(self.range.offered)
        if limits not in offered.values():
            offered[_TYPED] = limits
        self.range.offer(offered, limits)

    @property
    def _limits(self) -> Pair | None:
        if self._follows_contrast and self.layer is not None:
            low, high = self.layer.contrast_limits
            return float(low) * self._factor, float(high) * self._factor
        return None if self._follows_contrast else self.range.chosen

    @property
    def _follows_contrast(self) -> bool:
        return self.range.chosen == _CONTRAST

    def _listen(self, action: str) -> None:
        if self.layer is not None:
            events = self.layer.events
            getattr(events.contrast_limits, action)(self._on_contrast)
            for name in _LAYER_EVENTS:
                getattr(events[name], action)(self._on_layer_event)

    def _on_pick(self) -> None:
        self.set_layer(self.layer_box.chosen)

    def _on_setting(self) -> None:
        self.changed.emit()

    def _on_typed(self) -> None:
        if not self.numbers.problem:
            self._choose_range(self.numbers.limits())
            self._curve = None
        self.changed.emit()

    def _on_range(self) -> None:
        self.numbers.problem = ''
        self._curve = None
        self.changed.emit()

    def _on_weight(self, value: float) -> None:
        self._weight = value
        self.changed.emit()

    def _on_contrast(self) -> None:
        if self._follows_contrast:
            self.changed.emit()

    def _on_layer_event(self) -> None:
        self.layer_changed.emit()

    def _raise(self) -> None:
        self.raised.emit(self)

    def _remove(self) -> None:
        self.removed.emit(self)


def _roles(found: str | None) -> dict[str, str | None]:
    automatic = f'{found} (auto)' if found else 'auto role'
    return {automatic: None} | {role: role for role in ROLES}
