"""The metadata that has an entry for each channel."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..image import SpatialImage

CHANNEL_KEYS = ('channel_names', 'channel_colours', 'channel_ranges')
WHITE = 'FFFFFF'
#: In the order that they are given to channels which state none.
COLOURS = {
    'magenta': 'FF00FF',
    'green': '00FF00',
    'cyan': '00FFFF',
    'yellow': 'FFFF00',
    'red': 'FF0000',
    'blue': '0000FF',
}


def per_channel(image: SpatialImage, key: str) -> list[Any]:
    """Return the entries, or none if they are not this image's channels'."""
    entries = list(image.metadata.get(key) or ())
    return entries if len(entries) == image.length('c') else []


def default_colours(count: int) -> list[str]:
    return np.resize([*COLOURS.values()], count).tolist()


def colour_of_ramp(table: np.ndarray) -> str | None:
    """Return 'RRGGBB' if (level, RGB) bytes fade from black to that colour."""
    ramp = np.linspace(0, table[-1], len(table))
    if abs(table - ramp).max() > 2 or not table[-1].any():
        return None
    return bytes(table[-1].round().astype(np.uint8)).hex().upper()


def ramp_of_colour(colour: str | None) -> np.ndarray:
    ramp = np.linspace(0, list(bytes.fromhex(colour or WHITE)), 256)
    return ramp.round().astype(np.uint8)


def colour_of_rgba(number: int | str | None) -> str | None:
    """Return 'RRGGBB' for OME-XML's signed 32-bit colour."""
    return None if number is None else f'{int(number) >> 8 & 0xFFFFFF:06X}'


def rgba_of_colour(colour: str | None) -> int:
    return int.from_bytes(bytes.fromhex(f'{colour or WHITE}FF'), signed=True)
