"""A numba type for eight complex64 numbers that move and add as one.

A vector holds its real parts and then its imaginary parts, so that arithmetic
needs no shuffles in registers of eight floats or fewer. LLVM maps it onto
whatever registers the processor has.

Vectors are read from and written to C-contiguous arrays of complex64, of
`SPLIT`, or of float32. Those hold the real parts alone if they are flat, and
otherwise a row of real parts and a row of imaginary ones. Indices count
numbers, and are not checked. In compiled code, arithmetic and `abs` work float
by float, and a float32 on either side counts for every float.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

from .kernels import intrinsic

VECTOR_LENGTH, CACHE_LINE = 8, 64
HAS_AVX2 = '+avx2' in get_host_cpu_features()
#: Stands for complex numbers that are stored as vectors hold them.
SPLIT = np.uint64
_FLOATS = 2 * VECTOR_LENGTH
_VECTOR = ir.VectorType(ir.FloatType(), _FLOATS)
_INTEGER = ir.IntType(32)
_WHOLES = ir.VectorType(_INTEGER, _FLOATS)
_REALS = ir.VectorType(ir.FloatType(), VECTOR_LENGTH)
_SEPARATED = [*range(0, _FLOATS, 2), *range(1, _FLOATS, 2)]
_FUSED = ('contract',)


def aligned_array(
    shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False
) -> np.ndarray:
    """Return an array that starts on a cache line, as its vectors then do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class _VectorType(types.Type):
    pass


vector_type = _VectorType('ComplexVector')
square_type = types.UniTuple(vector_type, VECTOR_LENGTH)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


@dataclass(frozen=True)
class Vector:
    """A vector while code is generated: its operators emit instructions."""

    builder: Any
    value: Any

    def __add__(self, other: Any) -> Vector:
        return self.combined('fadd', other)

    def __sub__(self, other: Any) -> Vector:
        return self.combined('fsub', other)

    def __mul__(self, other: Any) -> Vector:
        return self.combined('fmul', other)

    def combined(self, instruction: str, other: Any) -> Vector:
        """Apply an instruction to this, and a vector or one real number."""
        operand = _as_vector(self.builder, other).value
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(self.value, operand, flags=_FUSED))

    def times_i(self, sign: int) -> Vector:
        """Multiply by i, or by -i."""
        negative = Vector(self.builder, self.builder.fneg(self.value))
        imaginary, real = (negative, self)[::sign]
        return imaginary.shuffled(range(8, 8 + _FLOATS), real)

    def turned(self, cos: Any, sin: Any, sign: int = 1) -> Vector:
        return self * cos + self.times_i(sign) * sin

    def shuffled(
        self, order: Iterable[int], other: Vector | None = None
    ) -> Vector:
        """Pick floats by number, counting on into those of `other`."""
        picks = list(order)
        mask = ir.VectorType(_INTEGER, len(picks))(picks)
        picked = self.builder.shuffle_vector(
            self.value, (other or self).value, mask
        )
        return Vector(self.builder, picked)


def _as_vector(builder: Any, value: Any) -> Vector:
    if isinstance(value, Vector):
        return value
    if isinstance(value, float):
        return Vector(builder, _VECTOR([value] * _FLOATS))
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INTEGER(0))
    return Vector(builder, first).shuffled([0] * _FLOATS)


class Memory:
    """An array while code is generated."""

    def __init__(
        self, context: Any, builder: Any, array_type: Any, array: Any
    ) -> None:
        self.builder, self.dtype = builder, array_type.dtype
        kinds = types.complex64, types.float32, from_dtype(np.dtype(SPLIT))
        if self.dtype not in kinds or array_type.layout != 'C':
            raise TypeError(f'Vectors cannot lie in {array_type}.')
        made = context.make_array(array_type)(context, builder, array)
        self.data, self._row = made.data, None
        if self.dtype == types.float32 and array_type.ndim == 2:
            self._row = builder.extract_value(made.shape, 1)

    def number(self, index: Any) -> Any:
        return self.builder.load(self.builder.gep(self.data, [index]))

    def raw(self, index: Any) -> Vector:
        floats = self.builder.load(self._at(index), align=4)
        return Vector(self.builder, floats)

    def load(self, index: Any) -> Vector:
        raw = self.raw(index)
        if self.dtype != types.float32:
            return raw.shuffled(_SEPARATED) if self._interleaved else raw
        imaginary = Vector(self.builder, _REALS(None))
        if self._row is not None:
            imaginary = self.raw(self.builder.add(index, self._row))
        return raw.shuffled(range(_FLOATS), imaginary)

    def store(self, index: Any, vector: Vector) -> None:
        if self._row is not None:
            at = self._at(self.builder.add(index, self._row))
            imaginary = vector.shuffled(range(VECTOR_LENGTH, _FLOATS))
            self.builder.store(imaginary.value, at, align=4)
        if self.dtype == types.float32:
            vector = vector.shuffled(range(VECTOR_LENGTH))
        elif self._interleaved:
            vector = vector.shuffled(map(_SEPARATED.index, range(_FLOATS)))
        self.builder.store(vector.value, self._at(index), align=4)

    @property
    def _interleaved(self) -> bool:
        return self.dtype == types.complex64

    def _at(self, index: Any) -> Any:
        kind = _REALS if self.dtype == types.float32 else _VECTOR
        element = self.builder.gep(self.data, [index])
        return self.builder.bitcast(element, kind.as_pointer())


def emitting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of `Vector`s and `Memory` into a code generator."""

    def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
        def wrapped(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return Memory(context, builder, kind, value)
            if kind == square_type:
                return [
                    Vector(builder, builder.extract_value(value, row))
                    for row in range(VECTOR_LENGTH)
                ]
            return Vector(builder, value) if kind == vector_type else value

        result = function(*map(wrapped, call.args, values))
        if call.return_type == square_type:
            rows = [row.value for row in result]
            return context.make_tuple(builder, square_type, rows)
        return result and result.value

    return generate


def align_stack(builder: Any) -> None:
    """Make the function that is being built align the vectors it spills.

    One that happens to straddle two pages makes a loop twice as slow.
    """
    with builder.goto_entry_block():
        slot = builder.alloca(_INTEGER)
        slot.align = _FLOATS * 4
        # Empty assembly, which keeps the slot from being optimised away.
        kind = ir.FunctionType(ir.VoidType(), [slot.type])
        builder.asm(kind, '', 'r', [slot], side_effect=True)


def indices(builder: Any, first: Any, step: Any, count: int) -> list[Any]:
    return [
        builder.add(first, builder.mul(step, step.type(i)))
        for i in range(count)
    ]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return vector_type(array, types.intp), emitting(Memory.load)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    return types.void(array, types.intp, vector), emitting(Memory.store)


@intrinsic
def clear(_: Any, array: Any, index: Any) -> Any:
    def emit(memory: Memory, index: Any) -> None:
        memory.store(index, Vector(memory.builder, _VECTOR(None)))

    return types.void(array, types.intp), emitting(emit)


@intrinsic
def load_square(_: Any, array: Any, first: Any, step: Any) -> Any:
    """Return eight vectors that lie `step` apart."""

    def emit(memory: Memory, first: Any, step: Any) -> list[Vector]:
        rows = indices(memory.builder, first, step, VECTOR_LENGTH)
        return [memory.load(row) for row in rows]

    return square_type(array, types.intp, types.intp), emitting(emit)


@intrinsic
def store_square(_: Any, array: Any, first: Any, step: Any, rows: Any) -> Any:
    def emit(memory: Memory, first: Any, step: Any, square: Any) -> None:
        rows = indices(memory.builder, first, step, VECTOR_LENGTH)
        for row, vector in zip(rows, square, strict=True):
            memory.store(row, vector)

    return types.void(array, types.intp, types.intp, rows), emitting(emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for a vector to be read into the cache; it need not exist."""

    def emit(memory: Memory, index: Any) -> None:
        builder, byte = memory.builder, ir.IntType(8).as_pointer()
        function = builder.module.declare_intrinsic(
            'llvm.prefetch.p0',
            fnty=ir.FunctionType(ir.VoidType(), [byte, *[_INTEGER] * 3]),
        )
        at = builder.bitcast(builder.gep(memory.data, [index]), byte)
        # To be read, into the second level, as data.
        builder.call(function, [at, *map(_INTEGER, (0, 2, 1))])

    return types.void(array, types.intp), emitting(emit)


@intrinsic
def looked_up(_: Any, table: Any, row: Any, places: Any) -> Any:
    """Index a row of eight float32 by the whole part of floats in 0..8."""

    def emit(table: Memory, row: Any, places: Vector) -> Vector:
        builder = table.builder
        entries = table.raw(builder.mul(row, row.type(VECTOR_LENGTH)))
        numbers = builder.fptosi(places.value, _WHOLES)
        if HAS_AVX2:
            return Vector(builder, _picked(builder, entries.value, numbers))
        return _picked_by_bytes(entries, numbers)

    return places(table, types.intp, places), emitting(emit)


def _picked(builder: Any, entries: Any, numbers: Any) -> Any:
    """Index one vector by another, which LLVM knows as one permutation."""
    count = numbers.type.count
    found = ir.VectorType(entries.type.element, count)(ir.Undefined)
    for place in map(_INTEGER, range(count)):
        entry = builder.extract_element(
            entries, builder.extract_element(numbers, place)
        )
        found = builder.insert_element(found, entry, place)
    return found


def _picked_by_bytes(entries: Vector, numbers: Any) -> Vector:
    """Do the same in registers of 16 bytes, as Arm's and older ones are."""
    builder, sixteen = entries.builder, ir.VectorType(ir.IntType(8), 16)

    def quarters(value: Any) -> list[Any]:
        starts = range(0, value.type.count, 4)
        parts = (
            Vector(builder, value).shuffled(range(i, i + 4)) for i in starts
        )
        return [builder.bitcast(part.value, sixteen) for part in parts]

    # The four bytes of entry n are 4n to 4n + 3.
    first = builder.mul(numbers, _WHOLES([0x04040404] * _FLOATS))
    offsets = builder.add(first, _WHOLES([0x03020100] * _FLOATS))
    low, high = quarters(entries.value)
    found = []
    for quarter in quarters(offsets):
        is_low = builder.icmp_signed('<', quarter, sixteen([16] * 16))
        within = builder.and_(quarter, sixteen([15] * 16))
        halves = (_picked(builder, half, within) for half in (low, high))
        chosen = builder.select(is_low, *halves)
        floats = builder.bitcast(chosen, ir.VectorType(ir.FloatType(), 4))
        found.append(Vector(builder, floats))
    left, right = (found[i].shuffled(range(8), found[i + 1]) for i in (0, 2))
    return left.shuffled(range(_FLOATS), right)


@intrinsic
def scaled(_: Any, vector: Any, factors: Any) -> Any:
    """Multiply each number by the real part of one of `factors`."""

    def emit(vector: Vector, factors: Vector) -> Vector:
        reals = factors.shuffled([*range(VECTOR_LENGTH)] * 2)
        return vector * reals

    return vector(vector, factors), emitting(emit)


@intrinsic
def longer(_: Any, first: Any, second: Any, margin: Any) -> Any:
    """Take each number of `second` that is over `margin` times as long."""

    def emit(first: Vector, second: Vector, margin: Any) -> Vector:
        swapped = [*range(VECTOR_LENGTH, _FLOATS), *range(VECTOR_LENGTH)]
        old, new = (v * v + (v * v).shuffled(swapped) for v in (first, second))
        builder, needed = first.builder, old * margin * margin
        wins = builder.fcmp_ordered('>', new.value, needed.value)
        return Vector(builder, builder.select(wins, second.value, first.value))

    return first(first, second, margin), emitting(emit)


@intrinsic
def times_i(_: Any, vector: Any) -> Any:
    return vector(vector), emitting(lambda vector: vector.times_i(1))


@intrinsic
def conjugate(_: Any, vector: Any) -> Any:
    def emit(vector: Vector) -> Vector:
        negative = Vector(vector.builder, vector.builder.fneg(vector.value))
        return vector.shuffled([*range(8), *range(24, 32)], negative)

    return vector(vector), emitting(emit)


@intrinsic
def slid(_: Any, left: Any, right: Any, lanes: Any) -> Any:
    """Return the eight numbers that start so many `lanes` into `left`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(left: Vector, right: Vector, _: Any) -> Vector:
        reals = [*range(8), *range(_FLOATS, _FLOATS + 8)]
        picks = reals[lanes.literal_value :][:VECTOR_LENGTH]
        return left.shuffled([*picks, *(pick + 8 for pick in picks)], right)

    return left(left, right, lanes), emitting(emit)


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    return square(square), emitting(_transposed)


def _transposed(square: Sequence[Vector]) -> list[Vector]:
    """Swap ever smaller blocks, across the diagonal."""
    align_stack(square[0].builder)
    rows = [*square]
    for bit in (4, 2, 1):
        rows = [
            rows[row & ~bit].shuffled(
                (
                    _FLOATS * bool(place & bit) + (place & ~bit | row & bit)
                    for place in range(_FLOATS)
                ),
                rows[row | bit],
            )
            for row in range(VECTOR_LENGTH)
        ]
    return rows


@intrinsic
def _magnitudes(_: Any, vector: Any) -> Any:
    def emit(vector: Vector) -> Vector:
        builder = vector.builder
        fabs = builder.module.declare_intrinsic(
            f'llvm.fabs.v{_FLOATS}f32',
            fnty=ir.FunctionType(_VECTOR, [_VECTOR]),
        )
        return Vector(builder, builder.call(fabs, [vector.value]))

    return vector(vector), emitting(emit)


@overload(abs, strict=False)
def _abs(vector: Any) -> Any:
    if vector == vector_type:
        return lambda vector: _magnitudes(vector)
    return None


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(left: Any, right: Any) -> Vector:
            builder = (left if isinstance(left, Vector) else right).builder
            return _as_vector(builder, left).combined(instruction, right)

        return vector_type(left, right), emitting(emit)

    @overload(symbol, strict=False)
    def choose(left: Any, right: Any) -> Any:
        if {left, right} - {types.float32} == {vector_type}:
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, 'fadd')
_define(operator.sub, 'fsub')
_define(operator.mul, 'fmul')
_define(operator.truediv, 'fdiv')
