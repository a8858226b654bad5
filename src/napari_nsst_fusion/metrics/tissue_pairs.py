"""Which tissues meet in a sample of the sources."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

#: The side of a cell in pixels. An edge's ends are two cells apart.
_GRID = 4
#: A difference counts as an edge from a third of the largest, held within
#: these heights. Less is noise, or what the median leaves of a spot.
_LEAST_HEIGHT = (0.06, 0.1)


def edge_ends(samples: Sequence[np.ndarray], most: int) -> np.ndarray:
    """Return the values at both ends of at `most` so many edges.

    `samples` holds each source's (plane, y, x) patches in 0..1. The result is
    (source, end, edge), and leaves out edges where a source is missing. A spot
    counts only if sources show it in opposite contrast.
    """

    def grid(top: int, left: int) -> np.ndarray:
        """Return one pixel of each whole cell, so far from its corner."""
        rows, columns = ((n - 1) // _GRID for n in samples[0].shape[1:])
        pixels = [s[:, top::_GRID, left::_GRID] for s in samples]
        return np.stack([p[:, :rows, :columns] for p in pixels])

    # The median of a cell's corners leaves out spots.
    a, b, c, d = (grid(y, x) for y in (0, _GRID) for x in (0, _GRID))
    low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    high = np.minimum(np.maximum(a, b), np.maximum(c, d))
    heights = np.nan_to_num(edge_heights(_paired((low + high) / 2)))
    least = np.clip(heights.max(initial=0) / 3, *_LEAST_HEIGHT)
    ends = _paired(np.mean([grid(y, x) for y in (1, 2) for x in (1, 2)], 0))
    steps = ends[:, 0] - ends[:, 1]
    rise, fall = steps.max(axis=0), -steps.min(axis=0)
    wide = (heights > least) & (np.maximum(rise, fall) > least)
    edges = np.flatnonzero(wide | (np.minimum(rise, fall) > least))
    return ends.take(edges[:: len(edges) // most + 1], axis=-1)


def edge_heights(ends: np.ndarray) -> np.ndarray:
    """Return each edge's largest step in any source."""
    return abs(ends[:, 0] - ends[:, 1]).max(axis=0)


def _paired(cells: np.ndarray) -> np.ndarray:
    """Return (source, end, pair) for the cells that are two apart."""
    down = cells[:, :, 2:], cells[:, :, :-2]
    right = cells[..., 2:], cells[..., :-2]
    return np.dstack(
        [np.stack(p, axis=1).reshape(len(cells), 2, -1) for p in (down, right)]
    )
