"""Every fusion option, once: its name, default, help and allowed values."""

from __future__ import annotations

import inspect
import math
import numbers
import operator
import textwrap
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .errors import FusionError, Keyword
from .registry import LOWPASS_RULES, METHODS, REGISTRATIONS, RULES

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
#: Four rows as tuples, or a `Transform`; in `transforms` also a `Warp`.
Matrix = Any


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
    from .image import checked_affine
    from .spatial.matrices import Transform, World

    world = getattr(value, 'world', None)
    if isinstance(value, Mapping):
        world = World(**{key: value[key] for key in value.keys() - {'matrix'}})
        value = value['matrix']
    numbers = [list(map(_number, row)) for row in value]
    rows = tuple(map(tuple, checked_affine(numbers).tolist()))
    return rows if world is None else Transform(rows, world.checked())


def _transform(value: Any) -> Matrix:
    from .spatial.warps import Warp

    if isinstance(value, Mapping) and 'shifts' in value:
        return Warp.from_dict(value)
    return value if isinstance(value, Warp) else _matrix(value)


def _mask(value: Any) -> Any:
    from .spatial.masks import Mask

    return Mask.of(value)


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
    'mask' or 'per source'.
    """

    kind: str
    summary: str
    expects: str = ''
    convert: Callable[[Any], Any] = _text
    choices: Collection[str] = ()
    #: Its value unless the preset has another.
    default: Any = None
    #: Whether a lone value per source stands for them all.
    broadcasts: bool = False

    @property
    def help(self) -> str:
        """The summary, and what each registered choice does."""
        entries = self.choices if isinstance(self.choices, dict) else {}
        each = '; '.join(f'{name} {e.help}' for name, e in entries.items())
        return f'{self.summary} {each}.' if each else self.summary

    @property
    def per_source(self) -> bool:
        return self.kind == 'per source'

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


def _choice(text: str, choices: Collection[str], default: Any = None) -> Any:
    return Option('choice', text, choices=choices, default=default)


def _switch(text: str, default: bool = False) -> Any:
    return Option('flag', text, 'True or False', _flag, default=default)


# These are untyped, so that the table can state the types of the values.
_index: Any = partial(
    Option, 'integer', expects='a whole number', convert=_integer
)
_per_source: Any = partial(Option, 'per source')
_other: Any = Option


class OptionTable:
    """Declares the options. A `Recipe` has a value in place of each."""

    preset: str = _choice(
        'multimodal for MR, CT, PET and SPECT; focus for focus stacks; views '
        'for light-sheet views and thick-slice scans from several directions; '
        'paper for Jabason et al. (2019) as published; overlay for the plain '
        'alpha blend, to compare with.',
        tuple(PRESETS),
    )
    method: str = _choice('How the sources become one.', METHODS)
    directions: tuple[int, ...] = _other(
        'integers',
        'Number of directions at each scale, from coarse to fine.',
        f'1 to {MAX_SCALES} even numbers from 2 to {MAX_DIRECTIONS}',
        _directions,
    )
    rule: str = _choice('How shearlet detail is chosen.', RULES)
    lowpass: str = _choice(
        'How the coarse brightness of the sources is combined.', LOWPASS_RULES
    )
    denoise: bool = _switch('Remove noise while fusing.')
    noise_model: str = _choice(
        'noise-aware removes only noise that is visible, and keeps more '
        'detail; paper fits the prior to the noisy coefficients.',
        ('noise-aware', 'paper'),
    )
    colour: str = _choice(
        'keep-hue fuses brightness and carries the hues over; per-channel '
        'fuses red, green and blue separately.',
        ('keep-hue', 'per-channel'),
    )
    grey: bool = _switch(
        'Give one channel, where the result would be in colour.'
    )
    auto_colour: bool = _switch(
        'Where no colormap or tints are given, colour the uptake in scans, '
        'or else tint their MR contrasts.'
    )
    colormap: str | None = _other(
        'text',
        'Colour the functional source with this map (such as inferno), which '
        'makes the result RGB.',
        'the name of a colour map',
    )
    tints: tuple[str | None, ...] | None = _per_source(
        'Show by hue which anatomical source is bright, which makes the '
        'result RGB. The auto colours suit colour-blind readers.',
        'auto, or a colour, auto or None for each source',
        _tints,
        broadcasts=True,
    )
    limits: tuple[Pair | None, ...] | None = _per_source(
        'Values that map to 0 and 1, for all sources or for each; values '
        "outside are clipped. By default each source's own range. The focus "
        'and views methods keep the values as they are.',
        'low < high, or a CT window '
        f'({", ".join(CT_WINDOWS)}), once or for each source',
        _limits,
        tuple(CT_WINDOWS),
        broadcasts=True,
    )
    auto_curves: bool = _switch(
        'Where no limits are given, scale an MR by its own tissue, compress '
        'the top of uptake, and show soft tissue and bone at once in a CT.'
    )
    curves: tuple[Curve | None, ...] | None = _per_source(
        'Two (value, level) points that a source passes through in a straight '
        'line, before it bends to reach 0 and 1 at its limits.',
        'two rising (value, level) points with levels in 0..1, or None, for '
        'each source',
        _each(_curve),
    )
    roles: tuple[str | None, ...] | None = _per_source(
        'Uptake in a functional source stays visible over bright anatomy. By '
        'default taken from the metadata, the name, or else the content.',
        'anatomical, functional or None for each source',
        _each(_role),
        ROLES,
    )
    weights: tuple[float | None, ...] | None = _per_source(
        'How much each source counts against the others.',
        'a positive number for each source',
        _each(_weight),
    )
    plane_axes: AxisPair | None = _other(
        'axes',
        'The two axes of the planes that are fused. By default the last two '
        "of an array, or the reference image's two finest.",
        'two different axes, by number or, of an image, by letter',
        _axis_pair,
    )
    three_plane: bool = _switch(
        'Fuse a volume along each of its three axes and average, so that no '
        'view is privileged. Takes three times as long.'
    )
    channel_axis: int | None = _index(
        'The axis of an array that holds its colours.'
    )
    stack_axis: int | str | None = _other(
        'axis',
        'Fuse the slices of one source along this axis, as for extended '
        'depth of field. The focus preset takes z by default.',
        "an axis's number or, of an image, its letter, such as z",
        _axis,
    )
    stack_range: tuple[int, int] | None = _other(
        'integers',
        'The slices of the stack to use: from the first number, counted from '
        '0, up to but without the second. By default all.',
        'a start from 0 and a stop, two or more slices apart',
        _span,
    )
    focus_channel: int | None = _index(
        'The channel, counted from 0, whose focus decides for all channels.'
    )
    match_exposure: bool | None = _switch(
        'Even out the brightness of the sources, channel by channel. By '
        'default that is done to photographs and views, and not to tiles or '
        'to stacks whose brightness varies with depth.',
        default=True,
    )
    reference: int | None = _index(
        'The source, counted from 0, whose grid the result takes. By default '
        'the finest.'
    )
    grid: str | None = _choice(
        "The result's extent: the reference's own grid, or the union of all "
        'the sources. By default the union for tiles and views that lie '
        'apart, and otherwise the reference.',
        ('reference', 'union'),
    )
    registration: str | None = _choice(
        'How the sources are lined up. By default focus aligns separate '
        'photographs by similarity, focus and views move tiles to match '
        'their overlaps, and all else follows the headers.',
        REGISTRATIONS,
        default='none',
    )
    transforms: tuple[Matrix | None, ...] | None = _per_source(
        "For each source, a 4x4 matrix or a warp from the reference's world "
        'to its own. A source that has one is not registered again.',
        'an invertible 4x4 affine matrix, a warp, or None, for each source',
        _each(_transform),
    )
    starts: tuple[Matrix | str | None, ...] | None = _per_source(
        'For each source, a rough transform that registration then refines. '
        'y90 says that it shows the specimen turned by 90 degrees about y.',
        'an axis and degrees such as y90, a 4x4 matrix, or None, for each '
        'source',
        _each(_start),
    )
    moves_with: tuple[int | None, ...] | None = _per_source(
        'For each source, the one whose transform it takes, counted from 0; '
        'its own number registers it alone. By default scans from one frame '
        'of reference move as one, and so do a PET and a CT that already fit.',
        "a source's number, or None, for each source",
        _each(_integer),
    )
    registration_region: Any = _other(
        'mask',
        'A mask on the reference, within which the fit is judged.',
        "a mask of up to 2^30 voxels: an image in the reference's world, or "
        'an array of its spatial shape',
        _mask,
    )
    suv: bool = _switch(
        'Convert each PET to body-weight SUV by its DICOM header, so that one '
        'range serves every patient. Its limits are then in SUV.'
    )
    accept_frames: bool = _switch(
        'Fuse DICOM series from different frames of reference, a picture and '
        'a scan, or a folder of planes and a volume, as their coordinates say.'
    )
    accept_patients: bool = _switch(
        'Fuse DICOM series whose headers name different patients. A DICOM '
        "result is filed under the reference's."
    )


OPTIONS = {n: o for n, o in vars(OptionTable).items() if isinstance(o, Option)}
#: The options that refer to sources by their place.
BY_SOURCE = ('reference', *(n for n in OPTIONS if OPTIONS[n].per_source))
#: Each is given for certain scans, and holds for no others.
CONSENTS = ('accept_frames', 'accept_patients')
#: The options that every method follows. A method lists any others.
COMMON_OPTIONS = {
    *('preset', 'method', 'limits', 'plane_axes', 'three_plane'),
    *('stack_axis', 'stack_range', 'reference', 'registration', 'transforms'),
    *('channel_axis', 'grid', 'starts', 'suv', *CONSENTS),
    *('moves_with', 'registration_region'),
}
_Documented = TypeVar('_Documented')


def documents_options(item: _Documented) -> _Documented:
    """Add every option to a docstring, ahead of its examples."""
    section = 'Other Parameters\n----------------\n'
    for name, option in OPTIONS.items():
        text = textwrap.indent(textwrap.fill(option.help, 72), '    ')
        section += f'{name} : {option.allowed}\n{text}\n'
    text = inspect.cleandoc(item.__doc__ or '')
    item.__doc__ = text.replace('Examples\n', f'{section}\nExamples\n')
    return item
