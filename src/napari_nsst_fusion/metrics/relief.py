"""Whether a fusion draws a plain step where two even tissues meet.

Edge scores ignore an edge's sign, and reward a rim and a dark band along it.
This check fuses a disc of one tissue in another, and follows a radius.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from .retention import Fuse, fused_brightness

DISC_RADII, EDGE_SIGMA = (8, 20), 1.0
_HALF_SIDE, _PROFILE_PIXELS = 64, 56
#: (source, outside or inside, scene). One source rises by 0.4, and the other
#: falls by more, as much or less, stays, or rises, at two levels.
STANDARD_TISSUES = np.array(
    [
        [(0.3, 0.7), (level - step / 2, level + step / 2)]
        for level in (0.35, 0.65)
        for step in (-0.55, -0.4, -0.2, 0, 0.2, 0.55)
    ],
    np.float32,
).transpose(1, 2, 0)
#: The side of a cell in pixels, where tissues are sought. An edge's ends
#: are two cells apart.
_GRID = 4
#: A difference counts as an edge from a third of the largest, held within
#: these heights. Less is noise, or what the median leaves of a spot.
_LEAST_HEIGHT = (0.06, 0.1)
_MOST_EDGES = 10_000


def tissues_of(sources: list[np.ndarray]) -> np.ndarray:
    """Return tissues that meet at the higher half of the sources' edges.

    Sources are grey, in 0..1, with their planes last.
    """
    ends = _edge_ends([s.reshape(-1, *s.shape[-2:]) for s in sources])
    higher = _edge_heights(ends).argsort()[ends.shape[-1] // 2 :]
    return ends[..., higher[:: -(len(higher) // 12 + 1)]]


def relief_and_step(tissues: np.ndarray, fuse: Fuse) -> np.ndarray:
    """Return the false relief and the step kept, as (2, scene).

    `tissues` is (source, outside or inside, scene), and each has every radius.
    """
    from scipy import ndimage

    distance = np.hypot(*np.ogrid[(slice(-_HALF_SIDE, _HALF_SIDE),) * 2])
    discs = [
        ndimage.gaussian_filter(np.float32(distance < radius), EDGE_SIGMA)
        for radius in DISC_RADII
    ]
    found = []
    for disc, levels in itertools.product(discs, np.moveaxis(tissues, -1, 0)):
        scene = [out + (inner - out) * disc for out, inner in levels]
        profile = fused_brightness(fuse, scene)[_HALF_SIDE, _HALF_SIDE:]
        slopes = np.diff(profile[:_PROFILE_PIXELS])
        step = abs(slopes.sum())
        relief = (abs(slopes).sum() - step) / 2
        found.append(np.divide((relief, step), _edge_heights(levels)))
    return np.reshape(found, (-1, 2)).T


def _edge_ends(samples: Sequence[np.ndarray]) -> np.ndarray:
    """Return the values at both ends of some edges.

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
    heights = np.nan_to_num(_edge_heights(_paired((low + high) / 2)))
    least = np.clip(heights.max(initial=0) / 3, *_LEAST_HEIGHT)
    ends = _paired(np.mean([grid(y, x) for y in (1, 2) for x in (1, 2)], 0))
    steps = ends[:, 0] - ends[:, 1]
    rise, fall = steps.max(axis=0), -steps.min(axis=0)
    wide = (heights > least) & (np.maximum(rise, fall) > least)
    edges = np.flatnonzero(wide | (np.minimum(rise, fall) > least))
    return ends.take(edges[:: len(edges) // _MOST_EDGES + 1], axis=-1)


def _edge_heights(ends: np.ndarray) -> np.ndarray:
    """Return each edge's largest step in any source."""
    return abs(ends[:, 0] - ends[:, 1]).max(axis=0)


def _paired(cells: np.ndarray) -> np.ndarray:
    """Return (source, end, pair) for the cells that are two apart."""
    down = cells[:, :, 2:], cells[:, :, :-2]
    right = cells[..., 2:], cells[..., :-2]
    return np.dstack(
        [np.stack(p, axis=1).reshape(len(cells), 2, -1) for p in (down, right)]
    )
