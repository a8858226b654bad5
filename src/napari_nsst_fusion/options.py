"""Every fusion option, once: its name, default, help and allowed values."""

from __future__ import annotations

import inspect
import math
import numbers
import operator
import textwrap
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .errors import FusionError, Keyword
from .registry import LOWPASS_RULES, METHODS, REGISTRATIONS, RULES, Entry

MAX_SCALES = 8
MAX_DIRECTIONS = 64

ROLES = ('anatomical', 'functional')

#: What a method takes where the preset is one of another method.
METHOD_DEFAULTS: dict[str, dict[str, Any]] = {
    'shearlet': {
        'directions': (2, 2, 2, 2),
        'rule': 'guided',
        'lowpass': 'blend',
        'noise_model': 'noise-aware',
        'colour': 'keep-hue',
    }
}
#: None leaves it to the sources whether they are matched and registered.
_AS_NEEDED = {'match_exposure': None, 'registration': None}
PRESETS: dict[str, dict[str, Any]] = {
    'multimodal': {
        'method': 'shearlet',
        **METHOD_DEFAULTS['shearlet'],
        'denoise': True,
        'auto_curves': True,
        'auto_colour': True,
    },
    'paper': {
        'method': 'shearlet',
        'directions': (6, 10),
        'rule': 'energy-max',
        'lowpass': 'mean',
        'denoise': True,
        'noise_model': 'paper',
        'colour': 'per-channel',
    },
    'focus': {'method': 'focus', **_AS_NEEDED},
    'overlay': {'method': 'overlay', 'auto_curves': True},
    'views': {'method': 'views', 'denoise': True, **_AS_NEEDED},
}

#: Usual CT windows, as limits in Hounsfield units.
CT_WINDOWS = {
    'brain': (0.0, 80.0),
    'soft-tissue': (-160.0, 240.0),
    'lung': (-1350.0, 150.0),
    'bone': (-500.0, 1300.0),
}

Pair = tuple[float, float]
AxisPair = tuple[int | str, int | str]
#: Two (value, level) points.
Curve = tuple[Pair, Pair]
Matrix = tuple[tuple[float, ...], ...]


class World(NamedTuple):
    """A transform's units, and the spaces that it leads from and to."""

    units: str = 'pixel'
    fixed: str | None = None
    moving: str | None = None


class MatrixInWorld(Matrix):
    """A transform that is not simply in its images' own units and spaces."""

    world: World

    def to_dict(self) -> dict[str, Any]:
        return {'matrix': tuple(self), **self.world._asdict()}

    def __repr__(self) -> str:
        return repr(self.to_dict())


def _flag(value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise ValueError
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


def _number(value: Any) -> float:
    if isinstance(value, str) or not math.isfinite(value):
        raise ValueError
    return float(value)


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise ValueError
    return operator.index(value)


def _weight(value: Any) -> float:
    if _number(value) <= 0:
        raise ValueError
    return float(value)


def _role(value: Any) -> str:
    return ROLES[ROLES.index(value)]


def _pair(value: Any) -> Pair:
    if isinstance(value, str):
        return CT_WINDOWS[value]
    low, high = map(_number, value)
    if not low < high:
        raise ValueError
    return low, high


def _matrix(value: Any) -> Matrix:
    from .image import MILLIMETRES_PER_UNIT, checked_affine

    world = getattr(value, 'world', None)
    if isinstance(value, Mapping):
        world = World(**{key: value[key] for key in value.keys() - {'matrix'}})
        value = value['matrix']
    numbers = [list(map(_number, row)) for row in value]
    rows = tuple(map(tuple, checked_affine(numbers).tolist()))
    if world is None:
        return rows
    if world.units not in ('pixel', *MILLIMETRES_PER_UNIT) or not {
        *world[1:]
    } <= {'RAS', 'picture', None}:
        raise ValueError
    matrix = MatrixInWorld(rows)
    matrix.world = world
    return matrix


def _start(value: Any) -> Matrix | str:
    if not isinstance(value, str):
        return _matrix(value)
    axis, degrees = value.strip().lower()[0], _number(float(value.strip()[1:]))
    if axis not in 'xyz':
        raise ValueError
    return f'{axis}{degrees:.15g}'


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    """Convert a value per source, where None stands for the default."""

    def convert_each(values: Any) -> tuple[Any, ...]:
        # These can be iterated, but not in the order of the sources.
        if isinstance(values, str | Mapping | Set) or not len(values):
            raise ValueError
        return tuple(None if v is None else convert(v) for v in values)

    return convert_each


def _limits(value: Any) -> tuple[Pair | None, ...]:
    if isinstance(value, str) or isinstance(value[0], numbers.Real):
        value = [value]
    return _each(_pair)(value)


def _curve(value: Any) -> Curve:
    (start, bottom), (end, top) = (map(_number, point) for point in value)
    if not (start < end and 0 <= bottom < top <= 1):
        raise ValueError
    return (start, bottom), (end, top)


def _tints(value: Any) -> tuple[str | None, ...]:
    return _each(_text)([value] if isinstance(value, str) else value)


def _directions(value: Any) -> tuple[int, ...]:
    counts = tuple(map(_integer, value))
    if not 1 <= len(counts) <= MAX_SCALES or any(
        count % 2 or not 2 <= count <= MAX_DIRECTIONS for count in counts
    ):
        raise ValueError
    return counts


def _axis(value: Any) -> int | str:
    if isinstance(value, str) and value.lower() in tuple('xyztcq'):
        return value.lower()
    return _integer(value)


def _span(value: Any) -> tuple[int, int]:
    start, stop = map(_integer, value)
    if not 0 <= start < stop - 1:
        raise ValueError
    return start, stop


def _axis_pair(value: Any) -> AxisPair:
    first, second = map(_axis, value)
    if first == second:
        raise ValueError
    return first, second


@dataclass(frozen=True)
class Option:
    """What the dock, the command line and the docs need to offer an option.

    `kind` is 'choice', 'flag', 'text', 'integer', 'integers', 'axis', 'axes',
    or, for a value per source, the option's own name.
    """

    kind: str
    summary: str
    expects: str = ''
    convert: Callable[[Any], Any] = _text
    choices: Collection[str] = ()
    per_source: bool = False
    #: Whether a lone value per source stands for them all.
    broadcasts: bool = False

    @property
    def help(self) -> str:
        """The summary, and what each registered choice does."""
        entries = self.choices if isinstance(self.choices, dict) else {}
        each = '; '.join(f'{name} {e.help}' for name, e in entries.items())
        return f'{self.summary} {each}.' if each else self.summary

    @property
    def allowed(self) -> str:
        return self.expects or f'one of {", ".join(self.choices)}'

    def checked(self, name: str, value: Any) -> Any:
        try:
            if self.kind == 'choice':
                return {choice: choice for choice in self.choices}[value]
            return self.convert(value)
        except (TypeError, ValueError, LookupError, OverflowError):
            raise FusionError(
                Keyword(name, value), f' is not valid; give {self.allowed}.'
            ) from None


def _choice(text: str, *choices: str) -> Option:
    return Option('choice', text, choices=choices)


def _registered(text: str, entries: dict[str, Entry]) -> Option:
    return Option('choice', text, choices=entries)


def _switch(text: str) -> Option:
    return Option('flag', text, 'True or False', _flag)


def _index(text: str) -> Option:
    return Option('integer', text, 'a whole number', _integer)


OPTIONS: dict[str, Option] = {
    'preset': _choice(
        'multimodal for MR, CT, PET and SPECT; focus for focus stacks; views '
        'for light-sheet views and thick-slice scans from several directions; '
        'paper for Jabason et al. (2019) as published; overlay for the plain '
        'alpha blend, to compare with.',
        *PRESETS,
    ),
    'method': _registered('How the sources become one.', METHODS),
    'directions': Option(
        'integers',
        'Number of directions at each scale, from coarse to fine.',
        f'1 to {MAX_SCALES} even numbers from 2 to {MAX_DIRECTIONS}',
        _directions,
    ),
    'rule': _registered('How shearlet detail is chosen.', RULES),
    'lowpass': _registered(
        'How the coarse brightness of the sources is combined.', LOWPASS_RULES
    ),
    'denoise': _switch('Remove noise while fusing.'),
    'noise_model': _choice(
        'noise-aware removes only noise that is visible, and keeps more '
        'detail; paper fits the prior to the noisy coefficients.',
        'noise-aware',
        'paper',
    ),
    'colour': _choice(
        'keep-hue fuses brightness and carries the hues over; per-channel '
        'fuses red, green and blue separately.',
        'keep-hue',
        'per-channel',
    ),
    'grey': _switch('Give one channel, where the result would be in colour.'),
    'auto_colour': _switch(
        'Where no colormap or tints are given, colour the uptake in scans, '
        'or else tint their MR contrasts.'
    ),
    'colormap': Option(
        'text',
        'Colour the functional source with this map (such as inferno), which '
        'makes the result RGB.',
        'the name of a colour map',
    ),
    'tints': Option(
        'tints',
        'Show by hue which anatomical source is bright, which makes the '
        'result RGB. The auto colours suit colour-blind readers.',
        'auto, or a colour, auto or None for each source',
        _tints,
        per_source=True,
        broadcasts=True,
    ),
    'limits': Option(
        'limits',
        'Values that map to 0 and 1, for all sources or for each; values '
        "outside are clipped. By default each source's own range. The focus "
        'and views methods keep the values as they are.',
        'low < high, or a CT window '
        f'({", ".join(CT_WINDOWS)}), once or for each source',
        _limits,
        tuple(CT_WINDOWS),
        per_source=True,
        broadcasts=True,
    ),
    'auto_curves': _switch(
        'Where no limits are given, scale an MR by its own tissue, compress '
        'the top of uptake, and show soft tissue and bone at once in a CT.'
    ),
    'curves': Option(
        'curves',
        'Two (value, level) points that a source passes through in a straight '
        'line, before it bends to reach 0 and 1 at its limits.',
        'two rising (value, level) points with levels in 0..1, or None, for '
        'each source',
        _each(_curve),
        per_source=True,
    ),
    'roles': Option(
        'roles',
        'Uptake in a functional source stays visible over bright anatomy. By '
        'default taken from the metadata, the name, or else the content.',
        'anatomical, functional or None for each source',
        _each(_role),
        ROLES,
        per_source=True,
    ),
    'weights': Option(
        'weights',
        'How much each source counts against the others.',
        'a positive number for each source',
        _each(_weight),
        per_source=True,
    ),
    'plane_axes': Option(
        'axes',
        'The two axes of the planes that are fused. By default the last two '
        "of an array, or the reference image's two finest.",
        'two different axes, by number or, of an image, by letter',
        _axis_pair,
    ),
    'three_plane': _switch(
        'Fuse a volume along each of its three axes and average, so that no '
        'view is privileged. Takes three times as long.'
    ),
    'channel_axis': _index('The axis of an array that holds its colours.'),
    'stack_axis': Option(
        'axis',
        'Fuse the slices of one source along this axis, as for extended '
        'depth of field. The focus preset takes z by default.',
        "an axis's number or, of an image, its letter, such as z",
        _axis,
    ),
    'stack_range': Option(
        'integers',
        'The slices of the stack to use: from the first number, counted from '
        '0, up to but without the second. By default all.',
        'a start from 0 and a stop, two or more slices apart',
        _span,
    ),
    'focus_channel': _index(
        'The channel, counted from 0, whose focus decides for all channels.'
    ),
    'match_exposure': _switch(
        'Even out the brightness of the sources, channel by channel. By '
        'default that is done to photographs and views, and not to tiles or '
        'to stacks whose brightness varies with depth.'
    ),
    'reference': _index(
        'The source, counted from 0, whose grid the result takes. By default '
        'the finest.'
    ),
    'grid': _choice(
        "The result's extent: the reference's own grid, or the union of all "
        'the sources. By default the union for tiles and views that lie '
        'apart, and otherwise the reference.',
        'reference',
        'union',
    ),
    'registration': _registered(
        'How the sources are lined up. By default focus aligns separate '
        'photographs by similarity, focus and views move tiles to match '
        'their overlaps, and all else follows the headers.',
        REGISTRATIONS,
    ),
    'transforms': Option(
        'transforms',
        "For each source, a 4x4 matrix from the reference's world to its own. "
        'A source that has one is not registered again.',
        'an invertible 4x4 affine matrix, or None, for each source',
        _each(_matrix),
        per_source=True,
    ),
    'starts': Option(
        'starts',
        'For each source, a rough transform that registration then refines. '
        'y90 says that it shows the specimen turned by 90 degrees about y.',
        'an axis and degrees such as y90, a 4x4 matrix, or None, for each '
        'source',
        _each(_start),
        per_source=True,
    ),
    'suv': _switch(
        'Convert each PET to body-weight SUV by its DICOM header, so that one '
        'range serves every patient. Its limits are then in SUV.'
    ),
    'accept_frames': _switch(
        'Fuse DICOM series from different frames of reference, a picture and '
        'a scan, or a folder of planes and a volume, as their coordinates say.'
    ),
    'accept_patients': _switch(
        'Fuse DICOM series whose headers name different patients. A DICOM '
        "result is filed under the reference's."
    ),
}
#: The options that refer to sources by their place.
BY_SOURCE = ('reference', *(n for n in OPTIONS if OPTIONS[n].per_source))
#: Each is given for certain scans, and holds for no others.
CONSENTS = ('accept_frames', 'accept_patients')
#: The options that every method follows. A method lists any others.
COMMON_OPTIONS = {
    *('preset', 'method', 'limits', 'plane_axes', 'three_plane'),
    *('stack_axis', 'stack_range', 'reference', 'registration', 'transforms'),
    *('channel_axis', 'grid', 'starts', 'suv', *CONSENTS),
}
#: The value of an option that the preset's method does not have.
_UNUSED: Any = None
_Documented = TypeVar('_Documented')


class OptionValues:
    """Each option's type, and its value unless the preset has another."""

    preset: str
    method: str
    directions: tuple[int, ...] = _UNUSED
    rule: str = _UNUSED
    lowpass: str = _UNUSED
    denoise: bool = False
    noise_model: str = _UNUSED
    colour: str = _UNUSED
    grey: bool = False
    auto_colour: bool = False
    colormap: str | None = None
    tints: tuple[str | None, ...] | None = None
    limits: tuple[Pair | None, ...] | None = None
    auto_curves: bool = False
    curves: tuple[Curve | None, ...] | None = None
    roles: tuple[str | None, ...] | None = None
    weights: tuple[float | None, ...] | None = None
    plane_axes: AxisPair | None = None
    three_plane: bool = False
    channel_axis: int | None = None
    stack_axis: int | str | None = None
    stack_range: tuple[int, int] | None = None
    focus_channel: int | None = None
    match_exposure: bool | None = True
    reference: int | None = None
    grid: str | None = None
    registration: str | None = 'none'
    transforms: tuple[Matrix | None, ...] | None = None
    starts: tuple[Matrix | str | None, ...] | None = None
    suv: bool = False
    accept_frames: bool = False
    accept_patients: bool = False


def documents_options(item: _Documented) -> _Documented:
    """Add every option to a docstring, ahead of its examples."""
    section = 'Other Parameters\n----------------\n'
    for name, option in OPTIONS.items():
        text = textwrap.indent(textwrap.fill(option.help, 72), '    ')
        section += f'{name} : {option.allowed}\n{text}\n'
    text = inspect.cleandoc(item.__doc__ or '')
    item.__doc__ = text.replace('Examples\n', f'{section}\nExamples\n')
    return item
