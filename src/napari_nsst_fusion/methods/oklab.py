"""Colour in Oklab, where equal distances look about equally different.

Ottosson (2020), "A perceptual color space for image processing". Its axes are
lightness, and a and b, which together are called chroma here.
"""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32

from ..compiled.kernels import compiled, inlined, larger, smaller

_TO_CONES = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_FROM_CONES = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
_CHROMA_TO_CONES = np.linalg.inv(_FROM_CONES)[:, 1:].astype(f32)
_CONES_TO_RGB = np.linalg.inv(_TO_CONES).astype(f32)
_ZERO, _ONE, _TINY = f32(0), f32(1), f32(1e-12)


def to_oklab(rgb: np.ndarray) -> np.ndarray:
    """Convert sRGB in 0..1, with its channels last."""
    rgb = np.clip(rgb, 0, 1).astype(f32)
    linear = np.where(
        rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4
    )
    return np.cbrt(linear @ _TO_CONES.T.astype(f32)) @ _FROM_CONES.T.astype(
        f32
    )


def painted(grey: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Return RGB as light as `grey`, with as much (2, ...) chroma as fits."""
    rgb = np.empty((*grey.shape, 3), f32)
    flat = (
        np.ascontiguousarray(part, f32).ravel() for part in (grey, *chroma)
    )
    _paint(rgb.reshape(-1), *flat)
    return rgb


@compiled
def _paint(
    rgb: np.ndarray, grey: np.ndarray, a: np.ndarray, b: np.ndarray
) -> None:
    """Work in ratios to the grey, so that no chroma leaves it as it is.

    A gamma of 2 stands in for sRGB's, and a line for the grey's lightness,
    since both only scale the chroma a little and a power would be slow.
    """
    to_cones, to_rgb = _CHROMA_TO_CONES, _CONES_TO_RGB
    for i in range(len(grey)):
        level = grey[i]
        scale = _ONE / (f32(0.16) + f32(0.86) * level)
        own_a, own_b = a[i] * scale, b[i] * scale
        long = (_ONE + to_cones[0, 0] * own_a + to_cones[0, 1] * own_b) ** 3
        medium = (_ONE + to_cones[1, 0] * own_a + to_cones[1, 1] * own_b) ** 3
        short = (_ONE + to_cones[2, 0] * own_a + to_cones[2, 1] * own_b) ** 3
        long, medium, short = long - _ONE, medium - _ONE, short - _ONE
        red = (
            to_rgb[0, 0] * long + to_rgb[0, 1] * medium + to_rgb[0, 2] * short
        )
        green = (
            to_rgb[1, 0] * long + to_rgb[1, 1] * medium + to_rgb[1, 2] * short
        )
        blue = (
            to_rgb[2, 0] * long + to_rgb[2, 1] * medium + to_rgb[2, 2] * short
        )
        # How far the colour would overshoot black, and white.
        under = -smaller(smaller(red, green), blue)
        light = level * level
        over = (
            larger(larger(red, green), blue) * light / (_ONE - light + _TINY)
        )
        kept = _ONE / larger(larger(under, over), _ONE)
        rgb[np.uintp(3 * i)] = _channel(level, red * kept)
        rgb[np.uintp(3 * i + 1)] = _channel(level, green * kept)
        rgb[np.uintp(3 * i + 2)] = _channel(level, blue * kept)


@inlined
def _channel(level: float, gain: float) -> float:
    return smaller(_ONE, level * np.sqrt(larger(_ONE + gain, _ZERO)))
