"""Compiling loops with numba, and the small functions that they share."""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import event

from ..device import on_gpu

# Its type hints count the typing context as an argument that callers give.
intrinsic: Any = extending.intrinsic


_OPTIONS: dict[str, Any] = {'error_model': 'numpy', 'fastmath': {'contract'}}
_SUBROUTINES: set[Callable[..., Any]] = set()


def compiled(
    function: Callable[..., Any] | None = None, **options: Any
) -> Any:
    """Make serial code that leaves the threading to dask, compiled once."""
    if function is None:
        return partial(compiled, **options)
    options = _OPTIONS | options
    # numba names its cache after the function, and notices changes only in
    # the function's own file, not in those of the functions that it inlines.
    function.__qualname__ += f'_{_fingerprint(function.__module__)}'
    try:
        return numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:
        # No folder can be written, so each process compiles for itself. In a
        # shared temporary folder another user could replace the cached code.
        return numba.njit(nogil=True, **options)(function)


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """Compile for compiled callers alone, which takes far less time."""
    _SUBROUTINES.add(function)
    return extending.register_jitable(**_OPTIONS, **options)(function)


#: For the small functions that loops call.
inlined = partial(subroutine, forceinline=True)


@cache
def _fingerprint(name: str) -> str:
    """Hash a module's source, and the compiled code and numbers it imports."""
    module = sys.modules[name]
    files = filter(None, (__file__, getattr(module, '__file__', None)))
    digest = hashlib.sha256(b''.join(Path(f).read_bytes() for f in files))
    for value in vars(module).values():
        # A package's names depend on what has been imported so far.
        if isinstance(value, ModuleType) and not hasattr(value, '__path__'):
            origin = value.__name__
        elif _is_compiled(value):
            origin = getattr(value, '__module__', '')
        else:
            if _is_constant(value):
                digest.update(pickle.dumps(value))
            continue
        if origin != name and origin.split('.')[0] == name.split('.')[0]:
            digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()[:8]


def _is_compiled(value: object) -> bool:
    if isinstance(value, FunctionType):
        return value in _SUBROUTINES
    return type(value).__module__.startswith('numba.')


def _is_constant(value: object) -> bool:
    """Whether numba would build a global's value into the machine code."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, Number | np.ndarray)


class _Compilations(event.Listener):
    """Counts those under way; loading from the cache is none."""

    count = 0

    def on_start(self, _: object) -> None:
        self.count += 1

    def on_end(self, _: object) -> None:
        self.count -= 1


_COMPILATIONS = _Compilations()
event.register('numba:compile', _COMPILATIONS)


def is_compiling() -> bool:
    return _COMPILATIONS.count > 0


@intrinsic
def borrowed(_: Any, arguments: Any) -> Any:
    """Return a tuple whose arrays' views are not counted as references.

    Each count is an atomic instruction, which adds up in a short loop. The
    caller must keep the arrays alive, as Python does for its arguments.
    """

    def emit(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            kinds: Any = kind
            parts = [
                emit(context, builder, part, builder.extract_value(value, i))
                for i, part in enumerate(kinds)
            ]
            return context.make_tuple(builder, kind, parts)
        if isinstance(kind, types.Array):
            field = context.data_model_manager[kind].get_field_position(
                'meminfo'
            )
            nothing = value.type.elements[field](None)
            return builder.insert_value(value, nothing, field)
        return value

    return arguments(arguments), lambda context, builder, _, values: emit(
        context, builder, arguments, *values
    )


def by_pixel(formula: Callable[..., Any], *operands: Any) -> Any:
    """Apply an `inlined` formula to one or two arrays, and any numbers.

    That takes one pass, in float32. On a GPU it runs as array code.
    """
    if on_gpu(operands[0]):
        return formula(*operands)
    arrays = [np.require(a, 'f4', ['C', 'W']) for a in operands[:2]]
    out = np.empty_like(arrays[0])
    _loop(formula)(*(a.ravel() for a in (out, *arrays)), *operands[2:])
    return out


@cache
def _loop(formula: Callable[..., Any]) -> Any:
    # Unlike these, numba's ufuncs are partly compiled again in each process.
    def of_one(out: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(out)):
            out[i] = formula(values[i])

    def of_two(
        out: np.ndarray, first: np.ndarray, second: np.ndarray, *numbers: Any
    ) -> None:
        for i in range(len(out)):
            out[i] = formula(first[i], second[i], *numbers)

    loop: Any = of_one if formula.__code__.co_argcount == 1 else of_two
    loop.__module__, loop.__qualname__ = formula.__module__, formula.__name__
    return compiled(loop)


# `max` and `min` mind NaN, which makes each three instructions instead of one.
@inlined
def larger(first: Any, second: Any) -> Any:
    return first if first > second else second


@inlined
def smaller(first: Any, second: Any) -> Any:
    return first if first < second else second


@inlined
def clipped(value: Any, low: Any, high: Any) -> Any:
    """Return `value` held within limits; NaN stays NaN."""
    return smaller(high, larger(low, value))


@inlined
def mirrored(position: int, length: int) -> int:
    while not 0 <= position < length:
        position = -1 - position + (2 * length if position > 0 else 0)
    return position


@inlined
def unmasked(value: Any) -> Any:
    """Return a choice that may equal the float32 which it is to replace.

    LLVM would otherwise use a masked store, which is slow on AMD's chips.
    """
    return value + np.float32(0)
