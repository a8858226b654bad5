"""What was found from the data, as against what a recipe asks for."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .errors import FusionError
from .options import BY_SOURCE, OPTIONS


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

    @classmethod
    def from_dict(cls, stored: Any) -> MadeFor:
        with suppress(AttributeError, TypeError):
            read = cls(**{k: tuple(map(str, v)) for k, v in stored.items()})
            whole = len(read.scans) in (0, len(read.kinds))
            whole &= len(read.places) in (0, len(read.scans))
            if whole and set(read.options) <= set(BY_SOURCE):
                return read
        raise FusionError('The recipe\'s "made_for" is damaged; remove it.')


@dataclass(frozen=True)
class Found:
    """The values that some sources gave to open options, and those sources."""

    #: By option. In a value per source, None marks one that was not found.
    values: Mapping[str, Any] = field(default_factory=dict)
    made_for: MadeFor | None = None

    def for_source(self, name: str, index: int) -> Any:
        """Return what was found for one source, or None."""
        values = self.values.get(name, ())
        return values[index] if index < len(values) else None

    def names(self) -> list[str]:
        """List the values as a file does: 'option' or 'option.source'."""
        names = [name for name in self.values if not OPTIONS[name].per_source]
        names += [
            f'{name}.{index}'
            for name in self.values.keys() - names
            for index, value in enumerate(self.values[name])
            if value is not None
        ]
        return sorted(names)

    def without(self, names: Container[str]) -> Found:
        """Forget options that are set anew: they go by the order given."""
        values = {n: v for n, v in self.values.items() if n not in names}
        if self.made_for is None:
            return replace(self, values=values)
        tied = tuple(n for n in self.made_for.options if n not in names)
        return Found(values, self.made_for._replace(options=tied))
