"""A widget for each option of a recipe, made from the options' own table."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from magicgui.widgets import CheckBox, LineEdit, Widget
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from ....errors import FusionError, Keyword, Message
from ....fusion.inputs import is_pet
from ....io.channels import per_channel
from ....io.formats.dicom.suv import can_convert_to_suv
from ....methods import Method, method_for
from ....options import COMMON_OPTIONS, CONSENTS, OPTIONS, PRESETS, Option
from ....recipe import Recipe
from ...layers.channels import (
    by_tile,
    channel_name,
    could_be_channels,
    is_for_focus,
    is_one_stack,
)
from ...layers.conversion import Snapshot
from ...qt.widgets import Choice, Fold, Form, column, wrapped
from .row import IN_ROWS
from .slice_range import SliceRange

COLORMAPS = ('inferno', 'hot', 'magma', 'viridis', 'turbo', 'green', 'bwr')

_ALIGNMENT = (
    *('registration', 'registration_region', 'reference', 'grid'),
    *('accept_frames', 'accept_patients'),
)
_STACK = ('stack_axis', 'stack_range', 'focus_channel')
_UP_FRONT = ('suv', 'preset', 'colormap', 'tints', 'grey', *_STACK)
_COLOURING = ('colormap', 'tints', 'grey')
#: Chosen among the sources or their axes, by name rather than by number.
_FROM_SOURCES = ('reference', 'plane_axes', *_STACK)
_LABELS = {
    'colormap': 'Colour map',
    'suv': 'PET in SUV',
    'lowpass': 'Low band',
    'plane_axes': 'Slices',
    'stack_axis': 'Stack along',
    'stack_range': 'From, to',
    'focus_channel': 'Focus on',
    'registration_region': 'Judge within',
    'transforms': 'Transform of',
    'starts': 'Start from',
    'reference': 'Grid of',
    'grid': 'Extent',
    'accept_frames': 'Accept different frames of reference',
    'accept_patients': 'Accept different patients',
    'auto_curves': 'Scale each scan by its tissue',
    'auto_colour': 'Colour scans by default',
    'grey': 'Grey result',
    'three_plane': 'Fuse in all three planes',
}
_HELP = {
    'focus_channel': 'Each channel may find its own focus, or one may decide '
    'for all, so that they take their detail from the same planes.',
    'registration_region': 'A Labels layer. The fit is then judged only where '
    'it is painted, as seen on the source under "Grid of".',
    'reference': 'The source whose grid the result takes; auto is the finest.',
    'plane_axes': 'The slices that are fused; auto takes those with the '
    'finest pixels.',
}
#: What suits the sources that it was chosen for, and may harm the next.
_FOR_THESE_SOURCES = (
    *_ALIGNMENT,
    *('suv', 'plane_axes', 'three_plane', 'stack_range', 'focus_channel'),
)
#: The options that choosing a preset sets.
_GOVERNED = {name for preset in PRESETS.values() for name in preset} - {
    *_ALIGNMENT
}


class OptionPanel(QWidget):
    """The preset and colour map up front; the rest folded away."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.front = Form()
        self.alignment = Fold('Alignment')
        self.details = Fold('Method')
        self.output = Fold('Output')
        column(self, self.front, self.alignment, self.details, self.output)
        self.widgets: dict[str, Any] = {}
        # A layer says for itself which axis is colour.
        for name in dict.fromkeys([*_UP_FRONT, *_ALIGNMENT, *OPTIONS]):
            if name not in (*IN_ROWS, 'channel_axis'):
                self._add(name, OPTIONS[name])
        self._rows: list[Any] = []
        self._was_stack = False
        #: What a preset that was chosen for a stack has replaced.
        self._displaced: dict[str, Any] = {}
        self._layers: frozenset[Hashable] = frozenset()
        #: For each option of `_FOR_THESE_SOURCES`, its value, and the layers
        #: that were the sources when it was chosen.
        self._chosen: dict[str, tuple[Any, frozenset[Hashable]]] = {}
        self._set(Recipe().options())
        self['registration'] = None
        self.widgets['preset'].changed.connect(self._on_preset)

    def __getitem__(self, name: str) -> Any:
        widget = self.widgets[name]
        if isinstance(widget, Choice):
            return widget.chosen
        if isinstance(widget, LineEdit):
            return _numbers(widget.value)
        return widget.value

    def __setitem__(self, name: str, value: Any) -> None:
        widget = self.widgets[name]
        if isinstance(widget, Choice):
            is_mask = OPTIONS[name].kind == 'mask'
            widget.admit(
                value, "the recipe's region " if is_mask else str(value)
            )
        elif isinstance(widget, LineEdit):
            widget.value = '' if value is None else str(value).strip('[(,)]')
            self.changed.emit()
        else:
            widget.value = value

    @property
    def method(self) -> Method:
        return method_for(Recipe(method=self['method']))

    @property
    def reference(self) -> int | None:
        chosen = self['reference']
        return self._rows.index(chosen) if chosen in self._rows else chosen

    @property
    def is_preset_automatic(self) -> bool:
        return bool(self._displaced)

    def turn_registration_on(self) -> None:
        if self['registration'] in (None, 'none'):
            self['registration'] = 'rigid'

    def forget_for_others(self, sources: Sequence[Snapshot]) -> None:
        """Unset what was chosen for sources that have all gone.

        Consent ends with any change of sources, and SUV with the last PET.
        """
        layers = frozenset(source.layer_id for source in sources)
        ended = set()
        if layers != self._layers:
            has_pet = any(is_pet(source.image) for source in sources)
            ended = {*CONSENTS, *['suv'] * (not has_pet)}
        for name in _FOR_THESE_SOURCES:
            value, owners = self._chosen.get(name, (None, frozenset()))
            if value != self[name] or not owners:
                owners = self._layers or layers
            if name in ended or (owners and owners.isdisjoint(layers)):
                self[name] = False if OPTIONS[name].kind == 'flag' else None
                owners = layers
            self._chosen[name] = self[name], owners
        self._layers = layers

    def suit_preset_to(self, sources: Sequence[Snapshot]) -> None:
        """Offer to project a stack, and undo that when the stack goes."""
        was_stack, self._was_stack = self._was_stack, is_for_focus(sources)
        if was_stack and not self._was_stack:
            displaced, self._displaced = self._displaced, {}
            self._set(displaced)
        elif self._was_stack and not (was_stack or self.method.fuses_stacks):
            displaced = {name: self[name] for name in ('preset', *_GOVERNED)}
            self['preset'] = next(
                p for p in PRESETS if method_for(Recipe(p)).fuses_stacks
            )
            self._displaced = displaced

    def options(self) -> dict[str, Any]:
        values = {name: self[name] for name in self.widgets}
        values['reference'] = self.reference
        for name in set(_COLOURING) - self.method.options:
            values[name] = None
        return values

    def apply(
        self,
        recipe: Recipe,
        rows: Sequence[Any],
        sources: Sequence[Snapshot],
        reference: int,
    ) -> None:
        values = recipe.options()
        late = {name: values.pop(name) for name in _FROM_SOURCES}
        for name in set(_COLOURING) - method_for(recipe).options:
            del values[name]
        self._set(values)
        self._was_stack, self._displaced = is_for_focus(sources), {}
        self.offer_sources(rows, sources)
        if late['stack_axis'] is not None and self._stacks(sources):
            self['stack_axis'] = late['stack_axis']
            self.offer_sources(rows, sources)
        self['stack_range'] = late['stack_range']
        self['focus_channel'] = late['focus_channel']
        self.offer_sources(rows, sources)
        _, *grids = self.widgets['reference'].offered.values()
        index = late['reference']
        known = index is not None and -len(grids) <= index < len(grids)
        self['reference'] = grids[index] if known else None
        self.offer_planes(sources[reference])
        self['plane_axes'] = None
        if late['plane_axes']:
            with suppress(FusionError):
                image = sources[reference].image
                plane = tuple(sorted(image.plane(late['plane_axes'])))
                if plane in self.widgets['plane_axes'].offered.values():
                    self['plane_axes'] = plane

    def offer_choices(self) -> None:
        """List each option's values as they are registered now."""
        for name, widget in self.widgets.items():
            if OPTIONS[name].kind == 'choice':
                widget.offer(_choices(name), widget.chosen)
                widget.tooltip = wrapped(OPTIONS[name].help)

    def offer_sources(
        self, rows: Sequence[Any], sources: Sequence[Snapshot]
    ) -> None:
        """List the sources as references, and a stack's axes and slices."""
        self._rows = list(rows)
        method, stacks = self.method, self._stacks(sources)
        axes, span = self.widgets['stack_axis'], self.widgets['stack_range']
        offered = stacks or {'': None}
        same = [*offered.values()] == [*axes.offered.values()]
        axes.offer(offered, axes.chosen if same else [*offered.values()][0])
        count = sources[0].image.length(axes.chosen) if axes.chosen else 0
        span.offer(count)
        self.front.show_row(axes, bool(stacks))
        self.front.show_row(span, count > 2)
        tile, *others = by_tile(sources)
        self._offer_channels(tile)
        has_pet = any(can_convert_to_suv(source.image) for source in sources)
        self.front.show_row(self.widgets['suv'], has_pet or self['suv'])
        for name in self.widgets.keys() - COMMON_OPTIONS - {*_STACK}:
            form = self.front if name in _UP_FRONT else self.details.form
            form.show_row(self.widgets[name], name in method.options)
        grids = {
            f'{n}: {row.layer.name}': row for n, row in enumerate(rows, 1)
        }
        if others and (count or len(tile) > 1):
            grids = {f'tile {n + 1}': n for n in range(len(others) + 1)}
        elif count:
            used = range(*span.value or (count,))
            grids = {f'slice {at + 1}': n for n, at in enumerate(used)}
        chosen = self['reference']
        self.widgets['reference'].offer(
            {'auto': None} | grids,
            chosen if chosen in grids.values() else None,
        )

    def offer_planes(self, reference: Snapshot) -> None:
        """List the reference's planes, and name it if it was found."""
        placement, image = reference.placement, reference.image
        if self['reference'] is None and self['stack_axis'] is None:
            grids = self.widgets['reference']
            _, *sources = grids.offered.items()
            grids.offer({f'{image.name} (auto)': None} | dict(sources), None)
        spatial = image.spatial_letters
        planes: dict[str, Any] = {'auto': None}
        if len(spatial) == 3 and self['stack_axis'] is None:
            for axis in placement.spatial_positions:
                normal = spatial.index(placement.stored_letter(axis))
                label = placement.axis_labels[axis]
                label = label if placement.anatomical else f'along {label}'
                planes[label] = tuple(a for a in range(3) if a != normal)
        self._offer('plane_axes', planes)

    def _offer_channels(self, sources: Sequence[Snapshot]) -> None:
        names: list[str] = []
        if self['stack_axis'] is not None and len(sources) > 1:
            names = list(map(channel_name, sources))
        elif sources and self['stack_axis'] != 'c':
            image = sources[0].image
            names = per_channel(image, 'channel_names') or [''] * image.length(
                'c'
            )
        applies = len(names) > 1 and 'focus_channel' in self.method.options
        channels = {
            f'{n + 1}: {name or "channel"}': n for n, name in enumerate(names)
        }
        self._offer(
            'focus_channel',
            {'each channel': None} | (channels if applies else {}),
        )
        self.front.show_row(self.widgets['focus_channel'], applies)

    def _stacks(self, sources: Sequence[Snapshot]) -> dict[str, str | None]:
        """Return the axes to fuse along, the likeliest first."""
        sources, *others = by_tile(sources)
        is_one = len(sources) == 1
        if not (
            self.method.fuses_stacks and (is_one or could_be_channels(sources))
        ):
            return {}
        axes = _stack_axes(sources[0])
        if (is_one and not others) or is_one_stack(sources) or not axes:
            return axes
        return {'the layers': None} | axes

    def _offer(self, name: str, offered: dict[str, Any]) -> None:
        """Keep the choice by name: 'axial' is other axes in another file."""
        widget = self.widgets[name]
        chosen = widget.chosen
        if chosen not in offered.values():
            chosen = next(iter(offered.values()))
        widget.offer(offered, offered.get(widget.value, chosen))

    def _add(self, name: str, option: Option) -> None:
        label, tooltip = _label(name), _HELP.get(name, option.help)
        widget: Widget
        if name == 'colormap':
            maps = {colormap: colormap for colormap in COLORMAPS}
            widget = Choice({'auto': None} | maps, tooltip)
        elif name == 'tints':
            tints = {'auto': None, 'always': ('auto',)}
            widget = Choice(tints, tooltip)
        elif name == 'stack_range':
            widget = SliceRange()
        elif option.kind == 'mask':
            # The blank keeps this entry apart from a layer of the same name.
            widget = Choice({'everywhere ': None}, tooltip)
        elif name in _FROM_SOURCES:
            widget = Choice({'auto': None}, tooltip)
        elif option.kind == 'choice':
            widget = Choice(_choices(name), tooltip)
        elif option.kind == 'flag' and _may_be_unset(name):
            widget = Choice({'auto': None, 'on': True, 'off': False}, tooltip)
        elif option.kind == 'flag':
            widget, label = CheckBox(text=label, tooltip=wrapped(tooltip)), ''
        else:
            widget = LineEdit(tooltip=wrapped(tooltip))
        if isinstance(widget, LineEdit):
            widget.native.editingFinished.connect(self.changed)
        else:
            widget.changed.connect(self._on_change)
        form = self.alignment.form if name in _ALIGNMENT else self.details.form
        (self.front if name in _UP_FRONT else form).add(label, widget)
        self.widgets[name] = widget

    def _set(self, values: dict[str, Any]) -> None:
        for name in self.widgets:
            if name in values:
                self[name] = values[name]

    def _on_change(self) -> None:
        self.changed.emit()

    def _on_preset(self) -> None:
        defaults = Recipe(self['preset']).options()
        self._set({name: defaults[name] for name in _GOVERNED})
        self._displaced = {}


def in_dock_words(message: Message) -> str:
    """Word a message with the options as the dock labels them."""
    return message.worded(_spelled)


def _spelled(keyword: Keyword) -> str:
    if keyword.name not in OPTIONS:
        return str(keyword)
    value = 'off' if keyword.value is False else keyword.value
    shown = f': {value}' * (value is not None and value is not True)
    return f'"{_label(keyword.name)}{shown}"'


def _label(name: str) -> str:
    return _LABELS.get(name, name.replace('_', ' ').capitalize())


def _may_be_unset(name: str) -> bool:
    return any(getattr(Recipe(preset), name) is None for preset in PRESETS)


def _choices(name: str) -> dict[str, str | None]:
    unset = {'auto': None} if _may_be_unset(name) else {}
    return {**unset, **{choice: choice for choice in OPTIONS[name].choices}}


def _stack_axes(source: Snapshot) -> dict[str, str | None]:
    placement, image = source.placement, source.image
    stacks: dict[str, str | None] = {}
    for axis, label in enumerate(placement.axis_labels):
        letter = placement.stored_letter(axis)
        in_plane = (
            image.spatial_letters if len(image.spatial_axes) == 2 else ''
        )
        if letter not in in_plane and (count := image.length(letter)) > 1:
            stacks[f'{label} ({count} slices)'] = letter
    # Depth is the likeliest stack, even where time or channels come first.
    return dict(sorted(stacks.items(), key=lambda s: s[1] in tuple('tcq')))


def _numbers(text: str) -> Any:
    """Read typed numbers; anything else goes on for the recipe to refuse."""
    try:
        return [*map(json.loads, re.findall(r'[^\s,()]+', text))] or None
    except ValueError:
        return text
