"""Real maps in the order that streamed bands pass by: eight columns at a time.

In panel order, (map, plane, y, x) maps have the axes (plane, panel, map, and
each row's eight values in turn).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..device.kernels import compiled, inlined
from ..device.simd import VECTOR_LENGTH, load, scaled, store
from .buffers import work_array

#: Maps in panel order, and for each source the number of its own, or -1.
PanelWeights = tuple[np.ndarray, np.ndarray]


def panels_like(count: int, shape: Sequence[int]) -> np.ndarray:
    """Return `count` unset maps for planes of a (plane, y, x) `shape`."""
    planes, height, width = shape
    own = planes, width // VECTOR_LENGTH, count, height * VECTOR_LENGTH
    return work_array(own, np.float32)


def in_panels(maps: np.ndarray) -> np.ndarray:
    panels = panels_like(len(maps), maps.shape[1:])
    reorder(panels, np.ascontiguousarray(maps, np.float32), True)
    return panels


def in_rows(panels: np.ndarray) -> np.ndarray:
    planes, count, maps, size = panels.shape
    shape = maps, planes, size // VECTOR_LENGTH, count * VECTOR_LENGTH
    reorder(panels, rows := work_array(shape, np.float32), False)
    return rows


@compiled
def reorder(panels: Any, maps: Any, to_panels: bool) -> None:
    """Copy all `maps` to the first of those in `panels`, or back."""
    count, planes, height, width = maps.shape
    apart = panels[0, 0].size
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


@inlined
def weigh(
    numbers: Any, weights: PanelWeights, source: int, plane: int, panel: int
) -> None:
    maps, places = weights
    if places[source] >= 0:
        own = maps[plane, panel, places[source]]
        for i in range(0, len(own), VECTOR_LENGTH):
            store(numbers, i, scaled(load(numbers, i), load(own, i)))
