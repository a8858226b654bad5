"""Finding the grid that a stack of slices lies on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....errors import FusionError
from ....geometry.transforms import LPS_TO_RAS
from .headers import CLOCKS, Slice

#: Slices nearer than this, in millimetres, are at one position.
_SAME_POSITION = 0.005
#: Errors below these fractions of a step, and of a pixel, count as rounding.
_EVEN_TOLERANCE = 0.03
_SIDEWAYS_TOLERANCE = 0.25
#: Resampling an uneven series makes at most this many times its slices.
_MAX_GROWTH = 8
#: A step this many times the slice thickness, and the steps beside it, spans
#: anatomy that was not scanned.
_WIDE_GAP = 2.5


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the planes of an image come from."""

    #: Indexed by time point, then by position.
    slices: list[list[Slice]]
    #: For each plane, its fractional index among the positions.
    planes: np.ndarray
    affine: np.ndarray | None
    frame_axis: str = 'q'
    metadata: dict[str, Any] = field(default_factory=dict)


def lay_out(stack: list[Slice], label: str) -> Layout:
    """Order slices by position, and then by volume."""
    first = min(stack, key=lambda one: one.order)
    if first.cosines is None or first.spacing is None:
        return _without_geometry(stack)
    normal = _normal(first)
    places = _by_position(stack, label)
    frames = _frames(places)
    points = np.array([one.position for one in frames[0]])
    depths = (points - points[0]) @ normal
    if len(places) == 1:
        step, planes = normal * (first.thickness or 1), np.zeros(1)
    elif not is_in_line(stack):
        raise FusionError(
            f'The slices of {label} do not lie along one line, so they are '
            'no single volume; put each stack in a folder of its own.'
        )
    else:
        pitch, planes = _even_planes(depths, places, label)
        # With a tilted gantry this is not the normal, and the grid is sheared.
        step = pitch * (points[-1] - points[0]) / depths[-1]
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [step, *(first.cosines[::-1].T * first.spacing).T, points[0]]
    )
    times = np.array([frame[0].clocks for frame in frames])
    is_timed = first.stack_axis == 't' or np.ptp(times, axis=0).any()
    metadata: dict[str, Any] = _time_step(times)
    if len(places) > 1 and not is_even(depths):
        # Contours lie on the slices as they were recorded.
        metadata['uneven_slices'] = (points @ LPS_TO_RAS[:3, :3]).tolist()
    axis = 't' if is_timed else 'q'
    return Layout(frames, planes, LPS_TO_RAS @ affine, axis, metadata)


def depths_of(stack: list[Slice]) -> np.ndarray:
    """Return distances along the normal, equal for slices at one position."""
    depths = np.array([one.position for one in stack]) @ _normal(stack[0])
    ordered = np.sort(depths)
    places = ordered[np.diff(ordered, prepend=-np.inf) > _SAME_POSITION]
    return places[np.searchsorted(places, depths, side='right') - 1]


def is_even(depths: np.ndarray) -> bool:
    """Whether sorted, distinct depths are evenly spaced."""
    even = np.linspace(depths[0], depths[-1], len(depths))
    error = abs(depths - even).max()
    return len(depths) < 3 or error <= _EVEN_TOLERANCE * (even[1] - even[0])


def is_in_line(stack: list[Slice]) -> bool:
    """Whether the slices' corners lie along one straight line."""
    points = np.array([one.position for one in stack])
    depths = depths_of(stack)
    offsets, depths = points - points[depths.argmin()], depths - depths.min()
    course = offsets[depths.argmax()] / (depths.max() or 1)
    sideways = abs(offsets - np.outer(depths, course)).max()
    pixel = min(stack[0].spacing or (1,))
    return sideways <= max(_SIDEWAYS_TOLERANCE * pixel, 0.1)


def wide_gaps(steps: np.ndarray, stack: list[Slice]) -> np.ndarray:
    """Tell which steps are too wide to interpolate across."""
    if len(steps) < 2:
        return np.zeros(len(steps), bool)
    padded = np.pad(steps, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    thickness = max(one.thickness or 0 for one in stack)
    return steps > _WIDE_GAP * np.maximum(beside, thickness)


def skips_instances(stack: list[Slice]) -> bool:
    if stack[0].is_numbering_whole:
        return False
    strides = np.diff(np.unique([one.instance or 0 for one in stack]))
    return len(set(strides)) > 1


def _normal(one: Slice) -> np.ndarray:
    assert one.cosines is not None
    normal = np.cross(*one.cosines)
    return normal / np.linalg.norm(normal)


def _without_geometry(stack: list[Slice]) -> Layout:
    stack = sorted(stack, key=lambda s: (s.instance or 0, s.index))
    first = stack[0]
    affine = None
    if first.spacing is not None:
        steps = [first.thickness or 1, *first.spacing, 1]
        affine = np.eye(4)[:, [2, 1, 0, 3]] * steps
    if first.stack_axis == 'z' or first.file.frame_count == 1:
        planes = np.arange(len(stack), dtype=float)
        is_guess = first.spacing and len(stack) > 1 and not first.thickness
        metadata = {'z_step_assumed': True} if is_guess else {}
        return Layout([stack], planes, affine, metadata=metadata)
    return Layout(
        [[one] for one in stack], np.zeros(1), affine, first.stack_axis
    )


def _by_position(stack: list[Slice], label: str) -> list[list[Slice]]:
    depths = depths_of(stack)
    order = np.argsort(depths)
    breaks = np.flatnonzero(np.diff(depths[order])) + 1
    places = [[stack[i] for i in sorted(g)] for g in np.split(order, breaks)]
    counts = [len(place) for place in places]
    if min(counts) != max(counts):
        raise FusionError(
            f'{label} has {max(counts)} slices at some positions and '
            f'{min(counts)} at others, so a slice is missing or repeated; '
            'export the whole series again.'
        )
    return places


def _frames(places: list[list[Slice]]) -> list[list[Slice]]:
    """Match the slices at each position with those of the same volume."""
    # Labels with the same values at every position mark the volumes, and
    # are safer than clocks and instance numbers.
    labels = [
        label
        for label in places[0][0].labels
        if len({tuple(sorted(s.labels[label] for s in p)) for p in places})
        == 1
    ]
    matched = [
        sorted(place, key=lambda s: ([s.labels[k] for k in labels], s.order))
        for place in places
    ]
    frames = map(list, zip(*matched, strict=True))
    return sorted(frames, key=lambda frame: frame[0].order)


def _even_planes(
    depths: np.ndarray, places: list[list[Slice]], label: str
) -> tuple[float, np.ndarray]:
    """Return an even step, and where its planes fall among the slices."""
    indices = np.arange(len(depths), dtype=float)
    pitch = depths[-1] / indices[-1]
    if is_even(depths):
        return pitch, indices
    steps = np.diff(depths)
    _check_complete(steps, places, label)
    # The lower quartile keeps thin slices, and ignores a single short step.
    pitch = max(np.sort(steps)[len(steps) // 4], pitch / _MAX_GROWTH)
    even = pitch * np.arange(round(depths[-1] / pitch) + 1)
    return pitch, np.interp(even, depths, indices).round(4)


def _check_complete(
    steps: np.ndarray, places: list[list[Slice]], label: str
) -> None:
    """Refuse a gap where instance numbers are skipped too."""
    stack = [one for place in places for one in place]
    if not skips_instances(stack):
        return
    is_wide = wide_gaps(steps, stack)
    for index, gap in enumerate(steps):
        usual = np.array([*steps[max(index - 1, 0) : index + 2], steps.min()])
        ratios = gap / usual
        whole = ratios.round()[abs(ratios - ratios.round()) < 0.1]
        missing = whole.max(initial=1) - 1
        if missing or is_wide[index]:
            before, after = (p[0].instance for p in places[index : index + 2])
            raise FusionError(
                f'{label} is missing {int(missing) or "some"} slice(s) '
                f'between instances {before} and {after}, a gap of '
                f'{gap:.4g} mm; copy or export the whole series again.'
            )


def _time_step(times: np.ndarray) -> dict[str, float]:
    for clock in ('FrameReferenceTime', 'TriggerTime'):
        steps = np.diff(times[:, CLOCKS.index(clock)])
        if steps.size and steps[0] > 0 and np.allclose(steps, steps[0], 0.01):
            return {'time_step': float(steps.mean()) / 1000}
    return {}
