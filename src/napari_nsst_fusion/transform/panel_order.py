"""Real maps in the order that streamed bands pass by: eight columns at a time.

In panel order, (map, plane, y, x) maps have the axes (plane, panel, map, and
each row's eight values in turn).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..device.kernels import compiled
from ..device.simd import VECTOR_LENGTH, load, store
from .buffers import work_array


def panel_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    maps, planes, height, width = shape
    return planes, width // VECTOR_LENGTH, maps, height * VECTOR_LENGTH


def in_panels(maps: np.ndarray) -> np.ndarray:
    panels = work_array(panel_shape(maps.shape), np.float32)
    if maps.size:
        _copy(panels, np.ascontiguousarray(maps), True)
    return panels


def in_rows(panels: np.ndarray) -> np.ndarray:
    planes, count, maps, size = panels.shape
    shape = maps, planes, size // VECTOR_LENGTH, count * VECTOR_LENGTH
    rows = work_array(shape, np.float32)
    if rows.size:
        _copy(panels, rows, False)
    return rows


@compiled
def _copy(panels: Any, maps: Any, to_panels: bool) -> None:
    count, planes, height, width = maps.shape
    apart = count * height * VECTOR_LENGTH
    for plane in range(planes):
        for i in range(count):
            rows, own = maps[i, plane].ravel(), panels[plane].ravel()
            # Eight rows at a time, so that both sides use whole cache lines.
            for top in range(0, height, VECTOR_LENGTH):
                first = (i * height + top) * VECTOR_LENGTH
                for x in range(0, width, VECTOR_LENGTH):
                    for y in range(VECTOR_LENGTH):
                        here = (top + y) * width + x
                        there = first + y * VECTOR_LENGTH
                        if to_panels:
                            store(own, there, load(rows, here))
                        else:
                            store(rows, here, load(own, there))
                    first += apart
