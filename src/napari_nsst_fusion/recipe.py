"""A complete set of fusion options, which can be stored and replayed."""

from __future__ import annotations

import dataclasses
import difflib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from .errors import FusionError, Keyword, UnknownOptionError
from .options import (
    CONSENTS,
    CT_WINDOWS,
    OPTIONS,
    PRESETS,
    AxisPair,
    Curve,
    Matrix,
    MatrixInWorld,
    Pair,
)

#: Later versions added options. `from_dict` sets what earlier ones did.
FORMAT_VERSION = 3
#: The options that refer to sources by their place.
BY_SOURCE = ('reference', *(n for n in OPTIONS if OPTIONS[n].per_source))


class _Automatic(tuple[str, ...]):
    """Knows its recipe's options, so that `dataclasses.replace` is noticed."""

    options: dict[str, Any]


class MadeFor(NamedTuple):
    """What a recipe's sources were, to know them again in another order."""

    #: 'CT', 'functional', or 'anatomical' and any MR contrast; '' if unknown.
    kinds: tuple[str, ...]
    #: A digest of a sample of each.
    scans: tuple[str, ...] = ()
    #: The options whose values belong to these sources, not to positions.
    options: tuple[str, ...] = ()
    #: A digest of where each lies.
    places: tuple[str, ...] = ()


@dataclass(frozen=True, init=False)
class Recipe:
    """A complete, checked set of fusion options.

    Options left out take the preset's values; `OPTIONS` describes each. The
    recipe of a result also holds the values that were found from the data,
    and `automatic` lists those as 'option' or 'option.source_index'. Its
    `made_for` lets values per source follow their sources into another order.

    Examples
    --------
    >>> recipe = Recipe('paper', limits=['brain', None])
    >>> recipe.directions, recipe.limits
    ((6, 10), ((0.0, 80.0), None))
    >>> Recipe.from_json(recipe.to_json()) == recipe
    True
    """

    preset: str
    directions: tuple[int, ...]
    rule: str
    lowpass: str
    denoise: bool
    noise_model: str
    colour: str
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
    automatic: tuple[str, ...] = ()
    made_for: MadeFor | None = dataclasses.field(default=None, compare=False)

    def __init__(
        self,
        preset: str = 'multimodal',
        *,
        automatic: Iterable[str] = (),
        made_for: MadeFor | None = None,
        **options: Any,
    ) -> None:
        _check_names(options)
        preset = OPTIONS['preset'].checked('preset', preset)
        given = {
            name: OPTIONS[name].checked(name, value)
            for name, value in options.items()
            if value is not None
        }
        if isinstance(automatic, _Automatic):
            before = automatic.options
            kept = {name for name in given if given[name] == before[name]}
            automatic = [a for a in automatic if a.split('.')[0] in kept]
            if preset != before['preset']:
                for name in kept & PRESETS[preset].keys():
                    del given[name]
        found = _Automatic(sorted(_with_valid_curves(given, set(automatic))))
        vars(self).update(
            PRESETS[preset] | given, preset=preset, automatic=found
        )
        found.options = self.options()
        if made_for is not None:
            own = tuple(filter(self._tells_sources_apart, made_for.options))
            vars(self).update(made_for=made_for._replace(options=own))

    def _tells_sources_apart(self, name: str) -> bool:
        value = getattr(self, name)
        return (
            len(set(value)) > 1
            if isinstance(value, tuple)
            else value is not None
        )

    def options(self) -> dict[str, Any]:
        """Return the keywords that make any fuse call follow this recipe."""
        return {name: getattr(self, name) for name in OPTIONS}

    def replace(self, **changes: Any) -> Recipe:
        """Return a copy with some options set by hand.

        Another preset brings its own values for the options that it sets.
        """
        _check_names(changes)
        options = self.options()
        if (preset := changes.get('preset', self.preset)) != self.preset:
            options |= dict.fromkeys(PRESETS.get(preset, ()))
        kept = [a for a in self.automatic if a.split('.')[0] not in changes]
        if made_for := self.made_for:
            # What is set by hand goes by the order that sources are given in.
            own = tuple(n for n in made_for.options if n not in changes)
            made_for = made_for._replace(options=own)
        return Recipe(automatic=kept, made_for=made_for, **(options | changes))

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
        """Return a copy whose unset options take values found from data."""
        options, automatic = self.options(), list(self.automatic)
        for name, value in found.items():
            if OPTIONS[name].per_source:
                merged = list(self.per_source(name, len(value)))
                known = len(automatic)
                for index, entry in enumerate(value):
                    if merged[index] is None and entry is not None:
                        merged[index] = entry
                        automatic.append(f'{name}.{index}')
                # One pair for all must go on suiting any number of sources.
                if len(automatic) > known or not options[name]:
                    options[name] = merged
            elif options[name] is None and value is not None:
                options[name] = value
                automatic.append(name)
        return Recipe(automatic=automatic, made_for=self.made_for, **options)

    def with_consent_recorded(self) -> Recipe:
        """Return a copy whose consents hold only for what it was made for."""
        given = [name for name in CONSENTS if getattr(self, name)]
        return dataclasses.replace(self, automatic=(*self.automatic, *given))

    def for_other_sources(self) -> Recipe:
        """Return a copy without the values that were found from the data.

        One patient's ranges and registration are wrong for the next.
        """
        options = self.options()
        for name in OPTIONS:
            if name in self.automatic:
                options[name] = None
            elif OPTIONS[name].per_source and options[name]:
                kept = [
                    None if f'{name}.{index}' in self.automatic else value
                    for index, value in enumerate(options[name])
                ]
                options[name] = kept if any(kept) else None
        return Recipe(made_for=self.made_for, **options)

    def belonging_to(self, sources: MadeFor) -> Recipe:
        """Return a copy whose values per source are tied to these sources."""
        made_for = sources._replace(options=BY_SOURCE)
        return dataclasses.replace(self, made_for=made_for)

    def to_dict(self) -> dict[str, Any]:
        return json.loads(self.to_json())

    def to_json(self) -> str:
        stored = {'format_version': FORMAT_VERSION} | dataclasses.asdict(self)
        for name in filter(stored.get, ('transforms', 'starts')):
            stored[name] = [
                t.to_dict() if isinstance(t, MatrixInWorld) else t
                for t in getattr(self, name)
            ]
        stored['made_for'] = self.made_for and self.made_for._asdict()
        lines = [f'  "{key}": {json.dumps(stored[key])}' for key in stored]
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
        if str(version) == '1':
            options.setdefault('match_exposure', False)
            options.setdefault('auto_curves', False)
            options.setdefault('grid', 'reference')
        if str(version) in ('1', '2'):
            options.setdefault('registration', 'none')
            options.setdefault('match_exposure', True)
            options.setdefault('auto_colour', False)
        automatic = options.pop('automatic', None) or []
        if not isinstance(automatic, list | tuple) or not all(
            str(entry).split('.')[0] in OPTIONS for entry in automatic
        ):
            raise FusionError(
                'The recipe\'s "automatic" is not a list of options; correct '
                'it, or remove it.'
            )
        made_for = _stored_sources(options.pop('made_for', None))
        _check_names(options)
        recipe = cls(automatic=list(automatic), made_for=made_for, **options)
        recipe = recipe.with_consent_recorded()
        return (
            _with_kinds_of_version_1(recipe) if str(version) == '1' else recipe
        )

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


def _stored_sources(stored: Any) -> MadeFor | None:
    if stored is None:
        return None
    with suppress(AttributeError, TypeError):
        found = MadeFor(**{k: tuple(map(str, v)) for k, v in stored.items()})
        whole = len(found.scans) in (0, len(found.kinds))
        whole &= len(found.places) in (0, len(found.scans))
        if whole and set(found.options) <= set(BY_SOURCE):
            return found
    raise FusionError('The recipe\'s "made_for" is damaged; remove it.')


def _with_kinds_of_version_1(recipe: Recipe) -> Recipe:
    """Tell the sources by the roles that were found, and by CT windows."""
    kinds = []
    for index, role in enumerate(recipe.roles or ()):
        is_found = f'roles.{index}' in recipe.automatic
        limits = (recipe.limits or ())[index:][:1]
        is_ct = limits and limits[0] in CT_WINDOWS.values()
        is_uptake = is_found and role == 'functional'
        kinds.append('functional' if is_uptake else 'CT' if is_ct else '')
    return recipe.belonging_to(MadeFor(tuple(kinds))) if any(kinds) else recipe


def _with_valid_curves(given: dict[str, Any], found: set[str]) -> set[str]:
    """Drop each found curve that would no longer be looked for."""
    curves = list(given.pop('curves', ()))
    for index in range(len(curves)):
        wanted = given.get('auto_curves', True) and f'limits.{index}' in found
        if f'curves.{index}' in found and not wanted:
            curves[index] = None
            found.remove(f'curves.{index}')
    if any(curves):
        given['curves'] = tuple(curves)
    return found


def _check_names(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() - OPTIONS.keys()):
        close = difflib.get_close_matches(name, OPTIONS, n=1)
        hint = f'the options are {", ".join(OPTIONS)}.'
        if close:
            hint = f'did you mean {close[0]!r}?'
        raise UnknownOptionError(f'Unknown option {name!r}; {hint}')
