"""Placing the frames of a DICOM segmentation (SEG)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset
from scipy import ndimage

from ....errors import FusionError
from ....geometry.transforms import LPS_TO_RAS
from ....image import SpatialImage
from ...labels import Region, hex_colour
from .attributes import frames_of
from .drawings import (
    SAME_SLICE,
    Patch,
    Sheets,
    label_image,
    lie_on,
    slice_depths,
)


def segment_image(path: Path, scans: Sequence[SpatialImage]) -> SpatialImage:
    """Label each segment; a fractional one, where it is at least half."""
    ds = highdicom.imread(path)
    regions = {s.SegmentNumber: _region(s) for s in ds.SegmentSequence}
    sheets, places = _sheets(ds, scans)
    drawn: dict[Region, list[Patch]] = {
        region: [] for region in regions.values() if region.label
    }
    for index, (depth, *corner) in enumerate(places):
        pixels = _labels(ds, index)
        for label, box in _boxes(pixels):
            start = np.rint(corner).astype(int) + [s.start for s in box]
            patch = Patch(depth, start[0], start[1], pixels[box] == label)
            drawn[regions[label]].append(patch)
    return label_image(drawn, sheets, ds.get('FrameOfReferenceUID'))


def _region(segment: Dataset) -> Region:
    number, colour = int(segment.SegmentNumber), None
    if lab := segment.get('RecommendedDisplayCIELabValue'):
        stored = highdicom.color.CIELabColor.from_dicom_value(lab)
        colour = hex_colour(stored.to_rgb(clip=True))
    name = segment.get('SegmentLabel') or f'Segment {number}'
    return Region(number, str(name), colour)


def _labels(ds: highdicom.Image, index: int) -> np.ndarray:
    pixels = ds.get_stored_frame(index + 1)
    if ds.SegmentationType == 'LABELMAP':
        return pixels
    groups = (
        *ds.get('PerFrameFunctionalGroupsSequence', [])[index : index + 1],
        *ds.SharedFunctionalGroupsSequence,
    )
    named = next(g for g in groups if 'SegmentIdentificationSequence' in g)
    number = named.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    half = (ds.get('MaximumFractionalValue') or 1) / 2
    return (pixels >= half) * np.uint16(number)


def _boxes(pixels: np.ndarray) -> Iterator[tuple[int, tuple[slice, ...]]]:
    found = enumerate(ndimage.find_objects(pixels), 1)
    return ((label, box) for label, box in found if box)


def _sheets(
    ds: Dataset, scans: Sequence[SpatialImage]
) -> tuple[Sheets, np.ndarray]:
    """Return the slices, and the depth, row and column of each frame."""
    first, *_ = frames = list(frames_of(ds))
    cosines = first.numbers('ImageOrientationPatient', 6)
    pixel = first.numbers('PixelSpacing', 2)
    if cosines is None or pixel is None:
        raise FusionError(
            'Its frames have no position in a patient; export it as a mask.'
        )
    points = np.array([f.numbers('ImagePositionPatient', 3) for f in frames])
    along, down = cosines.reshape(2, 3)
    step = np.cross(along, down)
    depths = points @ step
    if np.ptp(depths) > SAME_SLICE:
        # With a tilted gantry, slices are not stacked along their normal.
        course = points[depths.argmax()] - points[depths.argmin()]
        step = course / np.ptp(depths)
    affine = np.eye(4)
    start = points[depths.argmin()]
    affine[:3] = np.c_[step, down * pixel[0], along * pixel[1], start]
    places = np.linalg.solve(affine[:3, :3], (points - start).T).T
    affine = LPS_TO_RAS @ affine
    thickness = first.number('SliceThickness') or 1
    # Empty frames are left out, so the others do not show the step.
    spacing = abs(first.number('SpacingBetweenSlices') or 0)
    pitch = max(spacing or thickness, 2 * SAME_SLICE)
    stated = np.arange(-pitch, np.ptp(depths) + 2 * pitch, pitch)
    trusted = [
        s for s in scans if not spacing or 'uneven_slices' in s.metadata
    ]
    offered = (slice_depths(s, affine) for s in trusted if 'z' in s.axes)
    known = (
        each
        for each in (*offered, stated)
        if lie_on(places[:, 0], each, surely=each is stated)
    )
    return Sheets(affine, next(known, ()), thickness), places
