"""FFTs of eight columns at once.

They work in a panel: a `SPLIT` array with one vector, or line, for each
frequency. Neither direction is normalised.
"""

from __future__ import annotations

import itertools
from functools import lru_cache

import numpy as np

from ...compiled.kernels import inlined, subroutine
from ...compiled.simd import (
    CACHE_LINE,
    VECTOR_LENGTH,
    clear,
    load_square,
    prefetch,
    store_square,
)
from .butterflies import (
    RADICES,
    forward_pass,
    forward_square,
    inverse_pass,
    inverse_square,
)

#: A row (radix, step, first root) for every pass but that of radix eight; the
#: roots; and where in the panel each butterfly of radix eight lies.
Plan = tuple[np.ndarray, np.ndarray, np.ndarray]
_LINE, _SQUARE = VECTOR_LENGTH, VECTOR_LENGTH**2
#: A plane of up to so many numbers is near at hand anyway.
_CACHED = 2**17


def supports(shape: tuple[int, ...]) -> bool:
    return all(fast_length(length) == length for length in shape)


def fast_length(at_least: int) -> int:
    """Return the next multiple of eight with no prime factor above five."""
    # Any such number divides a high enough power of 2 * 3 * 5.
    lengths = itertools.count(
        at_least + -at_least % VECTOR_LENGTH, VECTOR_LENGTH
    )
    return next(length for length in lengths if pow(30, 32, length) == 0)


@lru_cache(maxsize=64)
def plan(length: int) -> Plan:
    passes, angles, span = [], np.empty(0), length
    for radix in _radices(length // VECTOR_LENGTH):
        powers = np.outer(np.arange(span // radix), np.arange(1, radix))
        passes.append((radix, span // radix * VECTOR_LENGTH, 2 * angles.size))
        angles = np.append(angles, 2 * np.pi / span * powers)
        span //= radix
    squares = np.arange(0, length * VECTOR_LENGTH, _SQUARE)
    return (
        np.array(passes, np.intp).reshape(-1, 3),
        np.exp(1j * angles).astype(np.complex64).view(np.float32),
        squares.reshape([radix for radix, *_ in passes]).T.flatten(),
    )


@lru_cache(maxsize=256)
def _radices(product: int) -> list[int]:
    """Return the quickest factors; small ones first suit the cache best."""
    ways = (
        sorted([radix, *_radices(product // radix)])
        for radix in RADICES
        if product % radix == 0
    )
    return min(ways, key=lambda way: sum(RADICES[r] for r in way), default=[])


@lru_cache(maxsize=64)
def line_order(length: int) -> np.ndarray:
    """Return which output each line holds after `inverse_in_place`."""
    rows = plan(length)[2].argsort()
    return (rows[:, None] + len(rows) * np.arange(_LINE)).ravel()


@inlined
def clear_lines(panel: np.ndarray, first: int, stop: int) -> None:
    for line in range(first, stop):
        clear(panel, line * _LINE)


@inlined
def inverse(
    panel: np.ndarray, fft: Plan, target: np.ndarray, top: int, stride: int
) -> None:
    """Use up a panel, and write the columns that start at `target[top]`."""
    passes, roots, squares = fft
    apart = len(squares) * stride
    _inverse_passes(panel, len(squares) * _SQUARE, passes, roots)
    for row in range(len(squares)):
        lines = inverse_square(load_square(panel, squares[row], _LINE))
        store_square(target, top + row * stride, apart, lines)
        _prefetch_next(target, top + row * stride, apart)


@inlined
def forward(
    source: np.ndarray, top: int, stride: int, fft: Plan, panel: np.ndarray
) -> None:
    """Fill a panel from the columns that start at `source[top]`."""
    passes, roots, squares = fft
    apart = len(squares) * stride
    for row in range(len(squares)):
        lines = load_square(source, top + row * stride, apart)
        store_square(panel, squares[row], _LINE, forward_square(lines))
        _prefetch_next(source, top + row * stride, apart)
    _forward_passes(panel, len(squares) * _SQUARE, passes, roots)


@inlined
def inverse_in_place(panel: np.ndarray, fft: Plan) -> None:
    """Leave the lines in the order that `forward_in_place` takes them."""
    passes, roots, squares = fft
    _inverse_passes(panel, len(squares) * _SQUARE, passes, roots)
    for at in range(0, len(squares) * _SQUARE, _SQUARE):
        lines = inverse_square(load_square(panel, at, _LINE))
        store_square(panel, at, _LINE, lines)


@inlined
def forward_in_place(panel: np.ndarray, fft: Plan) -> None:
    passes, roots, squares = fft
    for at in range(0, len(squares) * _SQUARE, _SQUARE):
        lines = forward_square(load_square(panel, at, _LINE))
        store_square(panel, at, _LINE, lines)
    _forward_passes(panel, len(squares) * _SQUARE, passes, roots)


@inlined
def _prefetch_next(array: np.ndarray, at: int, apart: int) -> None:
    """Ask for the next columns, which the processor does not foresee."""
    if apart * _LINE > _CACHED:
        for row in range(_LINE):
            prefetch(array, at + row * apart + CACHE_LINE // array.itemsize)


@subroutine
def _inverse_passes(
    panel: np.ndarray, end: int, passes: np.ndarray, roots: np.ndarray
) -> None:
    for i in range(len(passes)):
        twiddles = roots[passes[i, 2] :]
        inverse_pass(panel, end, passes[i, 0], passes[i, 1], twiddles)


@subroutine
def _forward_passes(
    panel: np.ndarray, end: int, passes: np.ndarray, roots: np.ndarray
) -> None:
    for i in range(len(passes) - 1, -1, -1):
        twiddles = roots[passes[i, 2] :]
        forward_pass(panel, end, passes[i, 0], passes[i, 1], twiddles)
