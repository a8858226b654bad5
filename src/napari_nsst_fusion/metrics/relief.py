"""Whether a fusion draws a plain step where two even tissues meet.

Edge scores ignore an edge's sign, and reward a rim and a dark band along it.
This check fuses a disc of one tissue in another, and follows a radius.
"""

from __future__ import annotations

import itertools

import numpy as np

from .retention import Fuse, fused_brightness
from .tissue_pairs import edge_ends, edge_heights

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


def tissues_of(sources: list[np.ndarray]) -> np.ndarray:
    """Return tissues that meet at the higher half of the sources' edges.

    Sources are grey, in 0..1, with their planes last.
    """
    ends = edge_ends([s.reshape(-1, *s.shape[-2:]) for s in sources], 10_000)
    higher = edge_heights(ends).argsort()[ends.shape[-1] // 2 :]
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
        found.append(np.divide((relief, step), edge_heights(levels)))
    return np.reshape(found, (-1, 2)).T
