"""The energy of coefficients, which no phase makes ripple.

Kernels take a band as flat complex64, or as two rows of float32: the real
parts and the imaginary ones.
"""

from __future__ import annotations

from typing import Any

from ..device.kernels import Kernel, each, inlined
from ..image import Array


@inlined
def number_at(band: Array, i: int) -> Any:
    return band[i] if band.ndim == 1 else complex(band[0, i], band[1, i])


@inlined
def set_number(band: Array, i: int, real: Any, imaginary: Any) -> None:
    if band.ndim == 1:
        band[i] = complex(real, imaginary)
    else:
        band[0, i], band[1, i] = real, imaginary


@inlined
def energy(number: Any) -> Any:
    return dot(number, number)


@inlined
def dot(first: Any, second: Any) -> Any:
    return first.real * second.real + first.imag * second.imag


@Kernel
def add_products(total: Array, first: Array, second: Array) -> None:
    """Add the `dot` of two bands to `total`."""
    for i in each(total.size):
        total[i] += dot(number_at(first, i), number_at(second, i))
