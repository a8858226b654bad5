"""A complete set of fusion options, which can be stored and replayed."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from .errors import FusionError, Keyword, UnknownOptionError
from .found import Found, MadeFor
from .options import (
    BY_SOURCE,
    CONSENTS,
    CT_WINDOWS,
    METHOD_DEFAULTS,
    OPTIONS,
    PRESETS,
    Curve,
    OptionTable,
    documents_options,
)
from .registry import METHODS

#: Later versions added options. `_upgraded` sets what earlier ones did.
FORMAT_VERSION = 3
_DEFAULTS = {name: option.default for name, option in OPTIONS.items()}
#: Another value for one of these asks for a new fit.
_FITTING = ('registration', 'moves_with', 'registration_region')
#: What takes long to find, and what it depends on besides the stack's slices.
_REUSABLE = {
    'limits': ('method', 'suv', 'roles', 'auto_curves'),
    'roles': ('method', 'suv', 'roles'),
    'transforms': (*_FITTING, 'reference', 'transforms', 'starts'),
}


@documents_options
@dataclass(frozen=True, init=False, eq=False)
class Recipe(OptionTable):
    """A complete, checked set of fusion options.

    Options left out take the preset's values. Each is an attribute, which
    gives the wish, or else what was found from the data.

    Attributes
    ----------
    wishes : dict
        What was asked for, by hand or through the preset.
    found : Found
        In a result's recipe, the values that its sources gave to the options
        left open, and which sources those were.

    Examples
    --------
    >>> recipe = Recipe('paper', limits=['brain', None])
    >>> recipe.directions, recipe.limits
    ((6, 10), ((0.0, 80.0), None))
    >>> Recipe.from_json(recipe.to_json()) == recipe
    True
    """

    wishes: Mapping[str, Any]
    found: Found

    def __init__(
        self,
        preset: str | None = None,
        *,
        wishes: Mapping[str, Any] | None = None,
        found: Found | None = None,
        **options: Any,
    ) -> None:
        """Change any `wishes` and `found` of another recipe by `options`."""
        given, wishes = _checked({'preset': preset, **options}), wishes or {}
        preset = given.get('preset', wishes.get('preset', 'multimodal'))
        changed = {*options}
        is_refitted = any(
            given.get(name, 'none') not in ('none', wishes.get(name))
            for name in _FITTING
        )
        if preset != wishes.get('preset', preset):
            changed |= {*PRESETS[preset], *PRESETS['multimodal']}
        kept = {name: wishes[name] for name in wishes.keys() - changed}
        wishes = {'preset': preset} | PRESETS[preset] | kept | given
        wishes = METHOD_DEFAULTS.get(wishes['method'], {}) | wishes
        found = (found or Found()).without(changed)
        if is_refitted:
            found = found.without({'transforms'})
        # A curve is found along with its limits, and only where it is wanted.
        if 'curves' in found.values and not (
            wishes.get('auto_curves') and 'limits' in found.values
        ):
            found = found.without({'curves'})
        vars(self).update(_DEFAULTS | wishes, wishes=wishes)
        for name, value in found.values.items():
            if OPTIONS[name].per_source:
                asked = self.per_source(name, len(value))
                pairs = zip(asked, value, strict=True)
                value = tuple(wish or entry for wish, entry in pairs)
            vars(self)[name] = value
        if sources := found.made_for:
            tied = tuple(filter(self._tells_sources_apart, sources.options))
            found = replace(found, made_for=sources._replace(options=tied))
        vars(self).update(found=found)

    def _tells_sources_apart(self, name: str) -> bool:
        if isinstance(value := getattr(self, name), tuple):
            # A whole number names a source, wherever it stands.
            return len(set(value)) > 1 or isinstance(value[0], int)
        return value is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return *self.options().values(), *self.automatic

    @property
    def automatic(self) -> tuple[str, ...]:
        """What was found from the data, as 'option' or 'option.source'."""
        return tuple(self.found.names())

    @property
    def made_for(self) -> MadeFor | None:
        """What lets values per source follow theirs into another order."""
        return self.found.made_for

    def options(self) -> dict[str, Any]:
        """Return the keywords that make any fuse call follow this recipe."""
        return {name: getattr(self, name) for name in OPTIONS}

    def replace(self, **changes: Any) -> Recipe:
        """Return a copy with some options set by hand.

        Another preset brings its own values for the options that it sets.
        """
        return replace(self, **changes)

    @property
    def registers(self) -> bool:
        """Whether a registration is chosen; a plan may choose one yet."""
        return self.registration not in (None, 'none')

    def per_source(self, name: str, count: int) -> tuple[Any, ...]:
        """Return an option's value for each source, None where it is unset."""
        values = getattr(self, name) or (None,) * count
        if OPTIONS[name].broadcasts and len(values) == 1:
            return values * count
        if len(values) != count:
            raise FusionError(
                Keyword(name),
                f' has {len(values)} entries for {count} sources; give one '
                'for each source.',
            )
        return values

    def scales(self, count: int) -> list[tuple[Any, Curve | None]]:
        """Return each source's limits and curve."""
        each = (self.per_source(name, count) for name in ('limits', 'curves'))
        return list(zip(*each, strict=True))

    def resolved(self, **found: Any) -> Recipe:
        """Return a copy whose open options take values found from data."""
        values = dict(self.found.values)
        for name, value in _checked(found).items():
            if OPTIONS[name].per_source:
                known = self.per_source(name, len(value))
                values[name] = tuple(
                    self.found.for_source(name, i) if known[i] else entry
                    for i, entry in enumerate(value)
                )
                # One pair for all must go on suiting any number of sources.
                if name in self.wishes and not any(values[name]):
                    del values[name]
            elif getattr(self, name) is None:
                values[name] = value
        return replace(self, found=Found(values, self.made_for))

    def reusing(self, earlier: Recipe, but: Container[str] = ()) -> Recipe:
        """Take over what was found from the same sources, where it holds."""
        then, now = earlier.for_other_sources().options(), self.options()
        changed = {name for name in OPTIONS if now[name] != then[name]}
        found = {
            name: earlier.found.values.get(name)
            for name, causes in _REUSABLE.items()
            if name not in but
            and changed.isdisjoint({*causes, 'stack_axis', 'stack_range'})
        }
        return self.resolved(**found)

    def converted(self, name: str, convert: Callable[[Any], Any]) -> Recipe:
        """Return a copy with an option restated, be it wished for or found."""
        wishes, values = dict(self.wishes), dict(self.found.values)
        for part in wishes, values:
            if part.get(name) is not None:
                part[name] = OPTIONS[name].checked(name, convert(part[name]))
        return Recipe(wishes=wishes, found=Found(values, self.made_for))

    def with_consent_recorded(self) -> Recipe:
        """Return a copy whose consents hold only for what it was made for."""
        given = {name: True for name in CONSENTS if getattr(self, name)}
        wishes = {n: v for n, v in self.wishes.items() if n not in given}
        found = Found({**self.found.values, **given}, self.made_for)
        return Recipe(wishes=wishes, found=found)

    def for_other_sources(self) -> Recipe:
        """Return a copy without the values that were found from the data.

        One patient's ranges and registration are wrong for the next.
        """
        wishes = {
            name: value
            for name, value in self.wishes.items()
            if not OPTIONS[name].per_source or set(value) != {None}
        }
        return Recipe(wishes=wishes, found=Found({}, self.made_for))

    def belonging_to(self, sources: MadeFor | None) -> Recipe:
        """Return a copy whose values per source are tied to these sources."""
        made_for = sources and sources._replace(options=BY_SOURCE)
        return replace(self, found=Found(self.found.values, made_for))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())

    def to_json(self) -> str:
        stored = {'format_version': FORMAT_VERSION} | self.options()
        stored['automatic'] = self.automatic
        stored['made_for'] = self.made_for and self.made_for._asdict()
        dumps = partial(json.dumps, default=lambda value: value.to_dict())
        lines = [f'  "{key}": {dumps(stored[key])}' for key in stored]
        return '{\n' + ',\n'.join(lines) + '\n}\n'

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Recipe:
        if not isinstance(stored, Mapping):
            raise FusionError('A recipe is a JSON object of options.')
        options = dict(stored)
        version = options.pop('format_version', FORMAT_VERSION)
        if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
            raise FusionError(
                f'The recipe has format version {version!r}, and this release '
                f'reads up to {FORMAT_VERSION}; upgrade napari-nsst-fusion.'
            )
        automatic = options.pop('automatic', None) or []
        if not isinstance(automatic, list | tuple) or not all(
            str(entry).split('.')[0] in OPTIONS for entry in automatic
        ):
            raise FusionError(
                'The recipe\'s "automatic" is not a list of options; correct '
                'it, or remove it.'
            )
        if (made_for := options.pop('made_for', None)) is not None:
            made_for = MadeFor.from_dict(made_for)
        options = _checked(_upgraded(options, int(version)))
        wishes, values = _wished_and_found(options, automatic)
        recipe = cls(wishes=wishes, found=Found(values, made_for))
        recipe = recipe.with_consent_recorded()
        return _with_kinds(recipe) if int(version) == 1 else recipe

    @classmethod
    def from_json(cls, text: str | bytes) -> Recipe:
        try:
            stored = json.loads(text)
        except ValueError as error:
            raise FusionError(
                f'The recipe is not valid JSON ({error}); correct it, or '
                'save it again.'
            ) from None
        return cls.from_dict(stored)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Recipe:
        return cls.from_json(Path(path).expanduser().read_bytes())

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).expanduser().write_text(self.to_json(), encoding='utf-8')


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are set, each in its one form."""
    for name in sorted(options.keys() - OPTIONS.keys()):
        close = difflib.get_close_matches(name, OPTIONS, n=1)
        hint = f'the options are {", ".join(OPTIONS)}.'
        if close:
            hint = f'did you mean {close[0]!r}?'
        raise UnknownOptionError(f'Unknown option {name!r}; {hint}')
    given = {n: value for n, value in options.items() if value is not None}
    # Earlier recipes, and scripts copied from the dock, name methods as rules.
    if str(given.get('rule')) in METHODS:
        given['method'] = given.pop('rule')
    return {name: OPTIONS[name].checked(name, given[name]) for name in given}


def _wished_and_found(
    options: dict[str, Any], automatic: Container[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part the options of a file by its list of those that were found."""
    wishes, found = dict(options), {}
    for name, value in options.items():
        if OPTIONS[name].per_source:
            marks = [f'{name}.{i}' in automatic for i in range(len(value))]
            if any(marks):
                pairs = list(zip(value, marks, strict=True))
                found[name] = tuple(v if mark else None for v, mark in pairs)
                wishes[name] = tuple(None if mark else v for v, mark in pairs)
                if not any(wishes[name]):
                    del wishes[name]
        elif name in automatic:
            found[name] = wishes.pop(name)
    return wishes, found


def _upgraded(options: dict[str, Any], version: int) -> dict[str, Any]:
    """Fill in what an earlier format did without an option for it."""
    if version == 1:
        then = {'match_exposure': False, 'auto_curves': False}
        options = then | {'grid': 'reference'} | options
    if version <= 2:
        then = {'match_exposure': True, 'auto_colour': False}
        options = then | {'registration': 'none'} | options
        if str(rule := options.get('rule')) in METHODS:
            # Every method was stored with the options of the shearlets.
            options |= dict.fromkeys(METHOD_DEFAULTS['shearlet'])
            options['method'] = rule
        elif rule:
            options['method'] = 'shearlet'
    return options


def _with_kinds(recipe: Recipe) -> Recipe:
    """Tell version 1's sources by the roles found, and by CT windows."""
    kinds = []
    for index in range(len(recipe.roles or ())):
        limits = (recipe.limits or ())[index:][:1]
        is_ct = limits and limits[0] in CT_WINDOWS.values()
        is_uptake = recipe.found.for_source('roles', index) == 'functional'
        kinds.append('functional' if is_uptake else 'CT' if is_ct else '')
    return recipe.belonging_to(MadeFor(tuple(kinds))) if any(kinds) else recipe
