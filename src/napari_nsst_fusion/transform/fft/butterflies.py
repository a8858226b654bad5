"""Short DFTs of vectors, unrolled when the FFT is compiled.

`sign` is that of the exponent: 1 for the inverse transform, which decimates in
frequency, and -1 for the forward one, which decimates in time. So one leaves
its lines in the order that the other takes them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from numba import types
from numba.core.cgutils import for_range_slice

from ...compiled.kernels import intrinsic
from ...compiled.simd import (
    VECTOR_LENGTH,
    Memory,
    Vector,
    align_stack,
    emitting,
    indices,
)

#: The cost of a pass of each, as measured with AVX2. Larger ones need more
#: than its sixteen registers.
RADICES = {2: 0.5, 3: 0.7, 4: 0.6, 5: 0.9, 6: 0.88}


def _dft(values: Sequence[Vector], sign: int) -> list[Vector]:
    length = len(values)
    if length == 2:
        return [values[0] + values[1], values[0] - values[1]]
    factors = [n for n in range(2, length) if length % n == 0]
    if not factors:
        return _prime_dft(values, sign)
    coprime = [n for n in factors if math.gcd(n, length // n) == 1]
    inner = (coprime or factors)[-1]
    outer = length // inner
    # Good and Thomas's order for coprime factors needs no twiddles; else it
    # is Cooley and Tukey's.
    skew = inner if coprime else 1
    parts = [
        _dft(
            [values[(j * skew + i * outer) % length] for i in range(inner)],
            sign,
        )
        for j in range(outer)
    ]
    sums = [
        _dft(
            [
                _rotated(part[k], 0 if coprime else j * k / length, sign)
                for j, part in enumerate(parts)
            ],
            sign,
        )
        for k in range(inner)
    ]
    return [
        sums[k % inner][k % outer if coprime else k // inner]
        for k in range(length)
    ]


def _prime_dft(values: Sequence[Vector], sign: int) -> list[Vector]:
    """Pair each input and each output with its mirror image."""
    length = len(values)
    half = range(1, length // 2 + 1)
    even = {j: values[j] + values[-j] for j in half}
    odd = {j: (values[j] - values[-j]).times_i(sign) for j in half}
    outputs = [sum(even.values(), values[0])] * length
    for k in half:
        angle = 2 * math.pi * k / length
        cosines = sum((even[j] * math.cos(j * angle) for j in half), values[0])
        first, *others = (odd[j] * math.sin(j * angle) for j in half)
        sines = sum(others, first)
        outputs[k], outputs[-k] = cosines + sines, cosines - sines
    return outputs


def _rotated(value: Vector, turns: float, sign: int) -> Vector:
    if turns == 0:
        return value
    if turns == 0.25:
        return value.times_i(sign)
    angle = 2 * math.pi * turns
    return value.turned(math.cos(angle), math.sin(angle), sign)


def _square_dft(sign: int) -> Any:
    def emit(rows: list[Vector]) -> list[Vector]:
        align_stack(rows[0].builder)
        return _dft(rows, sign)

    @intrinsic
    def square_dft(_: Any, square: Any) -> Any:
        return square(square), emitting(emit)

    return square_dft


def _butterfly(
    panel: Memory, lines: list[Any], roots: Memory, root: Any, sign: int
) -> None:
    """Transform some lines, with twiddles from `roots[root]` on."""
    places = indices(roots.builder, root, root.type(1), 2 * len(lines) - 2)
    parts = map(roots.number, places)

    def twiddled(values: Iterator[Vector]) -> Iterator[Vector]:
        # One at a time, so that few registers are taken at once.
        yield next(values)
        for value in values:
            yield value.turned(next(parts), next(parts), sign)

    values: Iterator[Vector] = map(panel.load, lines)
    if sign > 0:
        values = twiddled(iter(_dft([*values], sign)))
    else:
        values = iter(_dft([*twiddled(values)], sign))
    for line, value in zip(lines, values, strict=True):
        panel.store(line, value)


def _butterflies(
    panel: Memory, end: Any, radix: int, step: Any, roots: Memory, sign: int
) -> None:
    builder, number = panel.builder, end.type
    span, line = builder.mul(step, number(radix)), number(VECTOR_LENGTH)
    with (
        for_range_slice(builder, number(0), end, span) as (start, _),
        for_range_slice(builder, number(0), step, line) as (offset, count),
    ):
        lines = indices(builder, builder.add(start, offset), step, radix)
        root = builder.mul(count, number(2 * radix - 2))
        _butterfly(panel, lines, roots, root, sign)


def _pass(sign: int) -> Any:
    def emit(
        panel: Memory, end: Any, radix: Any, step: Any, roots: Memory
    ) -> None:
        align_stack(builder := panel.builder)
        done = builder.append_basic_block()
        cases = builder.switch(radix, done)
        for known in RADICES:
            cases.add_case(known, case := builder.append_basic_block())
            builder.position_at_end(case)
            _butterflies(panel, end, known, step, roots, sign)
            builder.branch(done)
        builder.position_at_end(done)

    @intrinsic
    def one_pass(
        _: Any, panel: Any, end: Any, radix: Any, step: Any, roots: Any
    ) -> Any:
        """Combine each `radix` lines that lie `step` apart, up to `end`.

        `roots` has each butterfly's twiddles, as cosine and sine.
        """
        call = types.void(panel, types.intp, types.intp, types.intp, roots)
        return call, emitting(emit)

    return one_pass


forward_square, inverse_square = _square_dft(-1), _square_dft(1)
forward_pass, inverse_pass = _pass(-1), _pass(1)
