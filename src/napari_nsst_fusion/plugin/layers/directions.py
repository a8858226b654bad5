"""Which way the patient's left, front and head lie on screen."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...geometry.orientation import direction_letters
from .conversion import FUSION_KEY, PLACEMENT_KEY
from .sliders import data_to_world

_SIDES = ('middle_right', 'middle_left', 'top_center', 'bottom_center')


def add_mark(viewer: Any, font_size: float | None = None) -> bool:
    """Add one of the marks that are lacking; return whether one was.

    napari takes about a tenth of a second to set each one up.
    """
    from napari.components.overlays import TextOverlay

    overlays = viewer.canvas.overlays
    for side, text in side_letters(viewer).items():
        if text and (name := f'{FUSION_KEY}_{side}') not in overlays:
            overlays[name] = TextOverlay(position=side, font_size=font_size)
            mark_sides(viewer)
            return True
    return False


def mark_sides(viewer: Any) -> None:
    """Write the letters of the top scan in the marks at the canvas's edges."""
    overlays, letters = viewer.canvas.overlays, side_letters(viewer)
    for side in _SIDES:
        if (name := f'{FUSION_KEY}_{side}') in overlays:
            text = letters.get(side, '')
            overlays[name].text, overlays[name].visible = text, bool(text)


def unmark_sides(viewer: Any) -> None:
    for side in _SIDES:
        viewer.canvas.overlays.pop(f'{FUSION_KEY}_{side}', None)


def side_letters(viewer: Any) -> dict[str, str]:
    """Return letters by side; none unless a header says how the scan lies."""
    scans = [layer for layer in viewer.layers if _is_shown_scan(layer)]
    if not scans:
        return {}
    layer, dims = scans[-1], viewer.dims
    placement = layer.metadata[PLACEMENT_KEY]
    spatial = placement.spatial_positions
    steps = data_to_world(layer, dims)[np.ix_(spatial, spatial)]
    # Through the voxels, so that the letters follow a flipped layer too.
    to_ras = placement.exact[:3, : len(spatial)] @ np.linalg.inv(steps)
    letters = []
    for on_screen in _right_and_up(viewer):
        along = to_ras @ on_screen[-layer.ndim :][spatial]
        letters += [direction_letters(along), direction_letters(-along)]
    return dict(zip(_SIDES, letters, strict=True))


def _is_shown_scan(layer: Any) -> bool:
    placement = layer.metadata.get(PLACEMENT_KEY)
    return bool(
        layer.visible
        and placement
        and placement.anatomical
        and placement.has_geometry
        and len(placement.axis_labels) == layer.ndim
    )


def _right_and_up(viewer: Any) -> np.ndarray:
    """Return the screen's two directions, along napari's axes."""
    camera, dims = viewer.scene.camera, viewer.dims
    if len(dims.displayed) == 3:
        up = camera.up_direction
        right = np.cross(camera.view_direction, up)
        right *= 1 if camera.handedness == 'right' else -1
    else:
        vertical, horizontal = camera.orientation2d
        right = np.array([0, 1 if horizontal == 'right' else -1])
        up = (1 if vertical == 'up' else -1, 0)
    directions = np.zeros((2, dims.ndim))
    directions[:, list(dims.displayed)] = right, up
    return directions
