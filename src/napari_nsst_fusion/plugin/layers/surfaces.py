"""A height map as a mesh, to see a projection in 3-D."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...lazy.execution import compute
from .conversion import PLACEMENT_KEY, LayerData, finest_level

#: In all the frames together; napari draws more only slowly.
_MAX_VERTICES = 2**19


def surface_layer(heights: LayerData, picture: LayerData) -> LayerData:
    """Drape a fused layer over its height layer, leaving out the gaps."""
    keywords, look = heights[1], picture[1]
    placement = keywords['metadata'][PLACEMENT_KEY]
    size = math.prod(finest_level(heights).shape)
    step = math.ceil(math.sqrt(size / _MAX_VERTICES))
    cut = (..., *[slice(None, None, step)] * 2)
    levels, values = compute(
        finest_level(heights)[cut],
        finest_level(picture)[(*cut, slice(None)) if look['rgb'] else cut],
        stage='Building the surface',
    )
    known = np.isfinite(levels)
    indices = np.argwhere(known).astype(float)
    indices[:, -2:] *= step
    matrix = placement.layer_matrix
    vertices = indices @ matrix[:-1, :-1].T + matrix[:-1, -1]
    labels, units = list(keywords['axis_labels']), list(keywords['units'])

    depth = _depth_axis(placement)
    if placement.spanned:
        vertices = np.delete(vertices, depth, axis=1)
        del labels[depth], units[depth]
    in_planes = keywords['metadata']['value_units'] == 'plane'
    z = _shown_depth(levels[known], placement, in_planes)
    vertices = np.insert(vertices, depth, z, axis=1)
    labels.insert(
        depth, placement.span.slider.label if placement.span else 'z'
    )
    units.insert(depth, units[-1])

    values = np.nan_to_num(values[known].astype(np.float32))
    shown: dict[str, Any] = {
        'name': f'{look["name"]} surface',
        'axis_labels': labels,
        'units': units,
        'shading': 'none',
    }
    if look['rgb']:
        low, high = look['contrast_limits']
        colours = np.clip((values - low) / (high - low), 0, 1)
        shown['vertex_colors'], values = colours, np.ones(len(values))
    else:
        kept = look.keys() & {'contrast_limits', 'colormap', 'gamma'}
        shown |= {key: look[key] for key in kept}
    return (vertices, _triangles(known), values), shown, 'surface'


def _depth_axis(placement: Any) -> int:
    """Return where z goes among the layer's axes, as it did in the stack."""
    if placement.spanned:
        return placement.axes.index(placement.spanned)
    return 0 if placement.span else len(placement.axes) - 2


def _shown_depth(
    heights: np.ndarray, placement: Any, in_planes: bool
) -> np.ndarray:
    """Return heights along napari's axis; bare planes are a pixel apart."""
    if in_planes:
        return heights * (
            placement.display[-2, -2] if placement.has_geometry else 1
        )
    return -heights if placement.anatomical else heights


def _triangles(known: np.ndarray) -> np.ndarray:
    """Join the known pixels, numbered in order, to their neighbours."""
    numbers = known.cumsum(dtype=np.int32).reshape(known.shape) - 1
    top, bottom, left, right = np.s_[:-1, 1:, :-1, 1:]
    a, b = np.s_[..., top, left], np.s_[..., top, right]
    c, d = np.s_[..., bottom, left], np.s_[..., bottom, right]
    triangles = []
    for corners in ((a, b, c), (b, d, c)):
        whole = np.logical_and.reduce([known[at] for at in corners])
        triangles.append(np.stack([numbers[at][whole] for at in corners], -1))
    return np.concatenate(triangles)
