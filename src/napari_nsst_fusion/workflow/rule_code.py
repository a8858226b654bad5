"""Telling whether the code of a user's rule or method is still what it was."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dask.tokenize import tokenize

from ..recipe import Recipe
from ..registry import EXTENSIBLE

#: Code in these folders is known by its name and its file.
_INSTALLED = (
    str(Path(__file__).parents[1]),
    *map(sysconfig.get_path, ('stdlib', 'purelib', 'platlib')),
)


def rule_token(recipe: Recipe) -> str | None:
    """Return the same token in any process; None for built-in code alone."""
    chosen = (t.get(getattr(recipe, name)) for name, t in EXTENSIBLE.items())
    added = [e.load() for e in chosen if e and not e.is_built_in]
    return _token(added, {}) if added else None


def _token(item: Any, seen: dict[int, Any]) -> str:
    """Hash all that an object uses; a pickle would only name a function."""
    if isinstance(item, str | bytes | int | float | complex | None):
        return repr(item)
    if id(item) in seen:
        return ''
    if not isinstance(item, tuple):
        seen[id(item)] = item
    if isinstance(item, set | frozenset):
        return tokenize(sorted(_token(part, seen) for part in item))
    return tokenize([_token(part, seen) for part in _parts(item)])


def _parts(item: Any) -> list[Any]:
    if isinstance(item, tuple | list | dict):
        return list(item.items() if isinstance(item, dict) else item)
    if isinstance(item, CodeType):
        return [item.co_code, item.co_names, *item.co_consts]
    if isinstance(item, FunctionType | type | ModuleType):
        return _installed_parts(item) or _own_parts(item)
    # A property, a static method or a numba function holds another.
    for name in 'fget', '__wrapped__':
        if inner := getattr(item, name, None):
            return [inner]
    try:
        return [item.__reduce_ex__(4)]
    except TypeError:  # A lock or an open file, say.
        return [type(item)]


def _installed_parts(item: Any) -> list[Any]:
    name = getattr(item, '__qualname__', '')
    home = item.__module__ if name else item.__name__
    file = getattr(sys.modules.get(home), '__file__', None)
    if home in sys.builtin_module_names:
        return [home, name]
    if file and file.startswith(_INSTALLED) and '<locals>' not in name:
        return [home, name, Path(file).read_bytes()]
    return []


def _own_parts(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        return [
            item.__code__,
            item.__defaults__,
            item.__kwdefaults__,
            *(cell.cell_contents for cell in item.__closure__ or ()),
            *map(item.__globals__.get, _names(item.__code__)),
        ]
    return [
        *getattr(item, '__bases__', ()),
        *(
            (name, member)
            for name, member in vars(item).items()
            if callable(member) or not name.startswith('__')
        ),
    ]


def _names(code: CodeType) -> list[str]:
    inner = (c for c in code.co_consts if isinstance(c, CodeType))
    return [*code.co_names, *(name for c in inner for name in _names(c))]
