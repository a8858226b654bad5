"""A flag for each fusion option, and the recipe that the flags describe."""

from __future__ import annotations

from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import FusionError
from ..options import OPTIONS, PRESETS, Curve, Option
from ..recipe import Recipe

if TYPE_CHECKING:
    from ..image import SpatialImage

#: Words that leave one source at its default.
UNSET = ('auto', 'none')
ORDER_HINT = 'name the sources before the options'


def flag_name(keyword: str) -> str:
    return '--' + keyword.replace('_', '-')


def add_recipe_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        'fusion',
        'An option with a value for each source takes them in the order of '
        'the sources; auto leaves one at its default.',
    )
    start = group.add_mutually_exclusive_group()
    start.add_argument(
        '--recipe',
        metavar='FILE',
        help='Start from a saved recipe (.json), or the one in a fused file. '
        'Values that were found from its own scans are found afresh.',
    )
    for name, option in OPTIONS.items():
        (start if name == 'preset' else group).add_argument(
            flag_name(name),
            help=_help(name, option),
            **_argument(name, option),
        )


def recipe_from(args: Namespace) -> Recipe:
    """Return the saved recipe or the preset, changed by the flags given."""
    given = {
        name: value
        for name in OPTIONS
        if (value := getattr(args, name, None)) is not None
    }
    if 'limits' in given:
        given['limits'] = paired(given['limits'], '--limits')
    # These are file names, which `with_transforms` reads.
    if 'transforms' in given:
        given['transforms'] = None
    if 'starts' in given:
        given['starts'] = list(map(_start, given['starts']))
    if path := given.get('registration_region'):
        from ..io import read

        given['registration_region'] = None if path in UNSET else read(path)
    if given.get('colormap') in UNSET:
        given['colormap'] = None
    if args.recipe is not None:
        return _load(args.recipe).for_other_sources().replace(**given)
    return Recipe(**given)


def recipe_inputs(args: Namespace) -> list[str]:
    """Return the files that the fusion flags name."""
    starts = [
        word for word in args.starts or () if word and Path(word).is_file()
    ]
    files = args.recipe, args.registration_region, *(args.transforms or ())
    return list(filter(None, (*files, *starts)))


def read_sources(args: Namespace) -> list[SpatialImage]:
    from ..io import read

    series = per_source(args.series, args.sources, '--series')
    return [
        read(path, series=chosen)
        for path, chosen in zip(args.sources, series, strict=True)
    ]


def or_unset(convert: Callable[[str], Any] = str) -> Callable[[str], Any]:
    # argparse names this function when it fails: "invalid number value".
    def number(word: str) -> Any:
        return None if word in UNSET else convert(word)

    return number


def axis(word: str) -> int | str:
    """Take a letter or a number; argparse names this function if neither."""
    return word.lower() if len(word) == 1 and word.isalpha() else int(word)


def per_source(
    values: Sequence[Any] | None, sources: Sequence[Any], flag: str
) -> list[Any]:
    count = len(sources)
    if values is not None and len(values) != count:
        raise FusionError(
            f'{flag} has {len(values)} values for {count} sources; give one '
            'for each, with auto or none where there is nothing to say.'
        )
    return list(values or [None] * count)


def _start(word: str | None) -> Any:
    """Read a word that names a transform file; leave any other as it is."""
    if word is None or not Path(word).is_file():
        return word
    from ..geometry import read_transform

    return read_transform(word)


def _load(path: str) -> Recipe:
    if path.lower().endswith('.json'):
        return Recipe.load(path)
    from ..io import read

    stored = read(path).metadata.get('recipe')
    if stored is None:
        raise FusionError(f'{path} holds no recipe; give a .json recipe.')
    return Recipe.from_dict(stored)


def _argument(name: str, option: Option) -> dict[str, Any]:
    def word(convert: Callable[[str], Any] | None) -> Callable[[str], Any]:
        def parse(text: str) -> Any:
            if text in option.choices:
                return text
            try:
                if convert is not None:
                    return convert(text)
            except ValueError:
                pass
            expects = option.expects.replace('None', 'auto')
            raise ArgumentTypeError(
                f'{text!r} is not valid; give {expects}, and {ORDER_HINT}'
            )

        return parse

    def each(metavar: str, convert: Callable[[str], Any]) -> dict[str, Any]:
        return {
            'nargs': '+',
            'action': 'extend',
            'metavar': metavar,
            'type': or_unset(convert),
        }

    arguments: dict[str, dict[str, Any]] = {
        'choice': {'choices': option.choices},
        'flag': {'action': BooleanOptionalAction},
        'text': {'metavar': 'NAME'},
        'integer': {'type': int, 'metavar': 'N'},
        'integers': {'type': word(int), 'nargs': '+', 'metavar': 'N'},
        'axis': {'type': axis, 'metavar': 'AXIS'},
        'axes': {'type': axis, 'nargs': 2, 'metavar': 'AXIS'},
        'mask': {'metavar': 'FILE'},
        'moves_with': each('N', word(int)),
        'limits': each('LIMIT', word(float)),
        # Here auto asks for something, and only none leaves a source alone.
        'tints': each('COLOUR', str)
        | {'type': lambda tint: None if tint == 'none' else tint},
        'curves': each('V,L,V,L', word(_points)),
        'roles': each('ROLE', word(None)),
        'weights': each('WEIGHT', word(float)),
        'transforms': each('FILE', str),
        'starts': each('START', str),
    }
    return arguments[name if option.per_source else option.kind]


def _points(text: str) -> Curve:
    start, bottom, end, top = map(float, text.strip('()').split(','))
    return (start, bottom), (end, top)


def _help(name: str, option: Option) -> str:
    text = {
        'limits': f'{option.help} Give LOW HIGH, or a CT window: '
        f'{", ".join(option.choices)}.',
        'roles': f'{option.help} Give {" or ".join(option.choices)}.',
        'curves': f'{option.help} Give VALUE,LEVEL,VALUE,LEVEL, in brackets '
        'if it starts with a minus sign.',
        'transforms': 'For each source, an ITK or FSL transform file or a '
        'displacement field that resamples it onto the reference, or none.',
        'starts': f'{option.help} Give such an angle, an ITK transform file, '
        'or none.',
    }.get(name, option.help)
    defaults = [
        f'{preset} {typed(values[name])}'
        for preset, values in PRESETS.items()
        if name in values
    ]
    if defaults:
        text += f' (Defaults: {", ".join(defaults)}.)'
    return text.replace('%', '%%')


def typed(value: Any) -> str:
    """Return an option's value as it is written on the command line."""
    if isinstance(value, bool):
        return 'on' if value else 'off'
    if isinstance(value, tuple | list):
        return ' '.join(map(typed, value))
    return 'auto' if value is None else str(value)


def paired(words: list[float | str | None], flag: str) -> list[Any]:
    """Join numbers into (low, high), and leave words as they are."""
    limits: list[Any] = []
    rest = iter(words)
    for word in rest:
        if not isinstance(word, float):
            limits.append(word)
        elif isinstance(high := next(rest, None), float):
            limits.append((word, high))
        else:
            raise FusionError(
                f'{flag} has a low of {word:g} without a high; give numbers '
                f'in pairs, as in {flag} -160 240.'
            )
    return limits


def data_range(words: list[Any] | None) -> Any:
    if words is None or len(words) == 1:
        return words and words[0]
    ranges = paired(words, '--data-range')
    return ranges[0] if len(ranges) == 1 else ranges
