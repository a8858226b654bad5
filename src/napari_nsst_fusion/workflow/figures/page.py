"""Laying panels out at one scale, with their marks and colour bars.

Lengths are in inches, and measured from the top left corner.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from ...geometry.sections import Section
from ...image import MILLIMETRES_PER_UNIT
from .outlines import Outline
from .panels import Key

DOTS_PER_INCH = 300
_POINTS = 7
#: About that of a character of that size.
_LETTER = 0.062
_GAP, _MARGIN, _HEADING = 0.03, 0.06, 0.17
_KEY_ROW, _BAR, _LEAST_KEY = 0.46, 0.08, 1.15
#: Room for a position such as 'y = -125.25 mm', which must not be cut short.
_LEAST_LETTERS, _LEAST_PANEL = 14, 0.85
#: As a share of the width; a page is not much taller.
_TALLEST = 1.2
#: No name is read as mathtext or TeX, whatever the user's settings.
_TEXT: dict[str, Any] = {
    'parse_math': False,
    'usetex': False,
    'fontsize': _POINTS,
}
_OUTLINE = [withStroke(linewidth=2.5, foreground='black')]
#: For the marks at the left, right, top and bottom: the place and alignment.
_SIDES = (
    ((0, 0.5), (2, 0), 'left', 'center'),
    ((1, 0.5), (-2, 0), 'right', 'center'),
    ((0.5, 1), (0, -2), 'center', 'top'),
    ((0.5, 0), (0, 2), 'center', 'bottom'),
)


class Panel(NamedTuple):
    """A picture, and the headings that it needs above it and to its left."""

    rgb: np.ndarray
    section: Section
    above: str
    left: str
    outlines: Sequence[Outline] = ()


def draw(
    rows: Sequence[Sequence[Panel]],
    keys: Sequence[Sequence[Key]],
    units: str,
    width: float,
    note: str = '',
) -> Figure:
    """Return a figure of at most `width` inches, with lines of keys below."""
    sizes = np.zeros((len(rows), len(rows[0]), 2))
    for r, row in enumerate(rows):
        sizes[r, : len(row)] = [panel.section.size for panel in row]
    heights, widths = sizes[..., 0].max(axis=1), sizes[..., 1].max(axis=0)
    left = _MARGIN + _HEADING * any(row[0].left for row in rows)
    room = width - left - _MARGIN - _GAP * (len(widths) - 1)
    scale = min(room / widths.sum(), _TALLEST * width / heights.sum())
    heights = np.maximum(heights * scale, _LEAST_PANEL)
    widths = widths * scale
    # Narrow planes get black beside them, so that their headings have room.
    spare = (room - widths.sum()) / len(widths)
    widths += np.clip(_LEAST_KEY - widths, 0, spare)
    lefts = left + np.r_[0, np.cumsum(widths + _GAP)]
    headings = [_HEADING * any(panel.above for panel in row) for row in rows]
    bottoms = _MARGIN + np.cumsum(headings + heights + _GAP)

    span = lefts[-1] - left
    # Where there is room, each bar lies under its own column.
    places = max(min(len(widths), int(span / _LEAST_KEY)), 1)
    if sum(map(len, keys)) <= places:
        keys = [[key for group in keys for key in group]]
    lines = [
        group[start : start + places]
        for group in keys
        for start in range(0, len(group), places)
    ]
    below = len(lines) * _KEY_ROW + _HEADING * bool(note)
    page = Figure(
        (lefts[-1] - _GAP + _MARGIN, bottoms[-1] + below + _MARGIN),
        DOTS_PER_INCH,
        facecolor='white',
    )
    page.set_layout_engine('none')
    for row, bottom, height in zip(rows, bottoms, heights, strict=True):
        for panel, start, across in zip(row, lefts, widths, strict=False):
            axes = _axes(page, start, bottom - _GAP, across, height)
            _show(axes, panel, across, height, scale)
    if units != 'pixel':
        _scale_bar(axes, units)
    step = span / places
    length = min(step, 2.5) - 0.35
    for number, line in enumerate(lines):
        bottom = bottoms[-1] + number * _KEY_ROW + _HEADING + _BAR
        for column, key in enumerate(line):
            start = left + column * step + (step - _GAP - length) / 2
            _show_key(_axes(page, start, bottom, length, _BAR), key, length)
    if note:
        place = left / page.get_figwidth(), _MARGIN / page.get_figheight()
        page.text(*place, note, color='black', **_TEXT)
    return page


def _axes(
    page: Figure, left: float, bottom: float, width: float, height: float
) -> Axes:
    x, y = page.get_size_inches()
    axes = page.add_axes((left / x, 1 - bottom / y, width / x, height / y))
    axes.set(xticks=[], yticks=[], facecolor='black')
    axes.spines[:].set_visible(False)
    axes.minorticks_off()
    axes.grid(False)
    return axes


def _show(
    axes: Axes, panel: Panel, width: float, height: float, scale: float
) -> None:
    """Centre a plane, with the axes in its units at `scale` inches each."""
    y, x = np.divide(panel.section.size, 2)
    axes.imshow(
        panel.rgb,
        extent=(-x, x, -y, y),
        origin='upper',
        aspect='auto',
        interpolation='antialiased',
    )
    for colour, lines in panel.outlines:
        ends = (lines - 0.5) * (2 * x, -2 * y)
        axes.add_collection(
            LineCollection(ends, color=colour, lw=0.5, capstyle='projecting')
        )
    axes.set_xlim(-width / scale / 2, width / scale / 2)
    axes.set_ylim(-height / scale / 2, height / scale / 2)
    axes.set_title(_fitted(panel.above, width), pad=3, color='black', **_TEXT)
    label = _fitted(panel.left, height)
    axes.set_ylabel(label, labelpad=2, color='black', **_TEXT)
    for mark, side in zip(panel.section.marks, _SIDES, strict=False):
        _write(axes, mark, *side)


def _write(
    axes: Axes, text: str, place: Any, offset: Any, ha: str, va: str
) -> None:
    axes.annotate(
        text,
        place,
        offset,
        xycoords='axes fraction',
        textcoords='offset points',
        ha=ha,
        va=va,
        color='white',
        # An outline would turn the letters into shapes in PDF and SVG.
        bbox={'facecolor': 'black', 'alpha': 0.5, 'pad': 0.6, 'linewidth': 0},
        **_TEXT,
    )


def _scale_bar(axes: Axes, units: str) -> None:
    """Add a bar of 1, 2 or 5 times a power of ten, up to 0.3 of the width."""
    left, right = axes.get_xlim()
    most = 0.3 * (right - left)
    power = 10.0 ** math.floor(math.log10(most))
    length = power * max(step for step in (1, 2, 5) if step * power <= most)
    share, lift = length / (right - left), 4 * DOTS_PER_INCH / 72
    lift /= axes.bbox.height
    axes.plot(
        (0.96 - share, 0.96),
        (lift, lift),
        transform=axes.transAxes,
        color='white',
        linewidth=1.5,
        solid_capstyle='butt',
        path_effects=_OUTLINE,
        label='scale bar',
    )
    _write(axes, _length(length, units), (0.96, 0), (0, 7), 'right', 'bottom')


def _length(length: float, units: str) -> str:
    millimetres = length * MILLIMETRES_PER_UNIT[units]
    if millimetres > 0.999:
        return f'{millimetres:g} mm'
    return f'{millimetres * 1e3:g} µm'


def _show_key(axes: Axes, key: Key, length: float) -> None:
    colours, ticks, positions = key.bar
    axes.imshow(
        colours[None].clip(0, 1),
        extent=(0, 1, 0, 1),
        aspect='auto',
        interpolation='nearest',
    )
    title = _fitted(key.title, length + 0.3)
    axes.set_title(title, pad=2, color='black', **_TEXT)
    axes.spines[:].set(visible=True, linewidth=0.4, color='black')
    shown: dict[float, str] = {}
    # The ends come first, as a curve may put much of the range near them.
    order = np.argsort((positions > 0) & (positions < 1), kind='stable')
    for tick, position in zip(ticks[order], positions[order], strict=True):
        label = _number(tick, np.ptp(ticks))
        if all(
            abs(position - other) * length
            >= (len(label) + len(text) + 1.5) * _LETTER / 2
            for other, text in shown.items()
        ):
            shown[position] = label
    axes.set_xticks([*shown], [*shown.values()], **_TEXT)
    axes.tick_params(length=2, width=0.4, pad=1, colors='black')


def _number(value: float, span: float) -> str:
    """Round to a hundredth of the span or finer, and to no whole tens."""
    digits = max(2 - math.floor(math.log10(span)), 0)
    return f'{round(float(value), digits):z.7g}'.replace('-', '−')


def _fitted(text: str, inches: float) -> str:
    """Keep both ends of a long name, where its kind and its number are."""
    text = ''.join(sign if sign.isprintable() else ' ' for sign in text)
    most = max(int(inches / _LETTER), _LEAST_LETTERS)
    if len(text) <= most:
        return text
    return f'{text[: most // 2]}…{text[-((most - 1) // 2) :]}'
