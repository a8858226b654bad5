"""Mixing two sources by the share that each has won."""

from __future__ import annotations

from typing import Any

from ...device.arrays import library
from ...device.kernels import Kernel, Routine, each, inlined
from ...image import Array
from .filters import ONE, index, new_like


def blended(first: Array, second: Array, share: Array) -> Array:
    """Mix (plane, y, x[, channel]) arrays by the second's (plane, y, x) share.

    A share of 0 or 1 copies a value exactly, and so does a NaN in the other.
    """
    xp = library(share)
    first, second = in_common_shape(first, second)
    out = new_like(first)
    flat = first.ravel(), second.ravel(), out.ravel()
    share = xp.ascontiguousarray(share).ravel()
    channels = out.size // share.size
    if channels == 1:
        _blend_grey(share, *flat)
    elif channels == 3:
        _blend_rgb(share, *flat)
    else:
        _blend_grey(share.repeat(channels), *flat)
    return out


def blended_maps(first: Array, second: Array, share: Array) -> Array:
    """Mix (map, plane, y, x) arrays of one shape."""
    out = new_like(first)
    _blend_each(
        share.ravel(), *(a.reshape(len(a), -1) for a in (first, second, out))
    )
    return out


@Routine
def _blend_each(share: Array, first: Array, second: Array, out: Array) -> None:
    for i in range(len(out)):
        _blend_grey(share, first[i], second[i], out[i])


def in_common_shape(first: Array, second: Array) -> tuple[Array, Array]:
    """Spread a lone plane or channel over those of the other array."""
    if first.shape == second.shape:
        return first, second
    first, second = library(first).broadcast_arrays(first, second)
    return first.copy(), second.copy()


@inlined
def _mixed(first: Any, second: Any, share: Any) -> Any:
    mixed = first * (ONE - share) + second * share
    mixed = mixed if first == first else second
    return mixed if second == second else first


@Kernel
def _blend_grey(share: Array, first: Array, second: Array, out: Array) -> None:
    for i in each(share.size):
        out[i] = _mixed(first[i], second[i], share[i])


@Kernel
def _blend_rgb(share: Array, first: Array, second: Array, out: Array) -> None:
    for i in each(share.size):
        for channel in range(3):
            j = index(3 * i + channel)
            out[j] = _mixed(first[j], second[j], share[i])
