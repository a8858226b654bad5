"""The energy of coefficients, which no phase makes ripple."""

from __future__ import annotations

from typing import Any

from ..device.kernels import Kernel, each, inlined
from ..image import Array


@inlined
def energy(number: Any) -> Any:
    return dot(number, number)


@inlined
def dot(first: Any, second: Any) -> Any:
    return first.real * second.real + first.imag * second.imag


@Kernel
def add_products(total: Array, first: Array, second: Array) -> None:
    """Add the `dot` of two flat bands to `total`."""
    for i in each(total.size):
        total[i] += dot(first[i], second[i])
