"""Filling the contours of an RTSTRUCT."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ....errors import FusionError
from ....geometry.transforms import LPS_TO_RAS
from ....image import SpatialImage
from ....spatial.warps import mapped
from ...labels import Region, hex_colour
from .drawings import (
    SAME_SLICE,
    Patch,
    Sheets,
    check_size,
    label_image,
    lie_on,
    slice_depths,
)
from .headers import header_of

#: With no scan at hand, pixels are this many millimetres, or this few across.
_FINEST, _ACROSS = 0.25, 512
#: Larger pixels are divided, unless the contours were drawn on them.
_COARSEST = 1.5


def contour_image(ds: Dataset, scans: Sequence[SpatialImage]) -> SpatialImage:
    """Label each pixel whose centre lies within a region's contours."""
    items = {i.ReferencedROINumber: i for i in ds.ROIContourSequence}
    outlines, frames = {}, set()
    for label, roi in enumerate(ds.StructureSetROISequence, 1):
        item = items.get(roi.ROINumber, Dataset())
        colour = hex_colour(item.get('ROIDisplayColor') or ())
        name = roi.get('ROIName') or f'ROI {roi.ROINumber}'
        outlines[Region(label, str(name), colour)] = _closed(item)
        frames.add(roi.get('ReferencedFrameOfReferenceUID') or None)
    if len(frames) > 1:
        raise FusionError(
            f'It has regions in {len(frames)} frames of reference; export '
            'those of one scan.'
        )
    frame = next(iter(frames), None)
    scans = [
        scan
        for scan in scans
        if scan.metadata.get('frame_of_reference', frame) == frame
    ]
    every = [points for own in outlines.values() for points in own]
    sheets = _sheets(every, scans, ds) if every else Sheets(np.eye(4))
    to_sheets = np.linalg.inv(sheets.affine)
    drawn = {
        region: _patches([mapped(to_sheets, p) for p in own], region.name)
        for region, own in outlines.items()
    }
    return label_image(drawn, sheets, frame)


def _closed(item: Dataset) -> list[np.ndarray]:
    """Return outlines in RAS. Points and open lines enclose nothing."""
    found = {}
    for contour in item.get('ContourSequence') or ():
        if contour.ContourGeometricType.startswith('CLOSED'):
            # pydicom would make an object of each of a million numbers.
            text = contour.get_item('ContourData').value or b''
            if len(numbers := text.rstrip(b'\0').split(b'\\')) >= 9:
                points = np.array(numbers, float).reshape(-1, 3)
                found[text] = mapped(LPS_TO_RAS, points)
    return list(found.values())


def _sheets(
    outlines: list[np.ndarray], scans: Sequence[SpatialImage], ds: Dataset
) -> Sheets:
    """Take the grid that was drawn on, or one that suits, or make one."""
    own = _own_grid(outlines)
    depths = mapped(np.linalg.inv(own), np.array([p[0] for p in outlines]))
    offered = []
    for scan in scans:
        if len(scan.spatial_axes) < 3 or not scan.has_geometry:
            continue
        affine = scan.affine_in('mm')
        rises = np.linalg.solve(own, affine)[0, :3]
        across = int(abs(rises).argmax())
        affine = affine[:, [across, *np.delete([2, 1, 0], 2 - across), 3]]
        affine[:, 0] /= rises[across]
        pixel = np.linalg.norm(affine[:, 1:3], axis=0)
        is_drawn_on = _is_referred_to(scan, ds)
        if not is_drawn_on and pixel.max() > _COARSEST:
            parts = np.ceil(pixel - 1e-3)
            affine[:, 3] -= affine[:, 1:3] @ ((1 - 1 / parts) / 2)
            affine[:, 1:3] /= parts
        slices = slice_depths(scan, affine)
        start = mapped(np.linalg.inv(affine), outlines[0][0])[0]
        if lie_on(
            depths[:, 0] - depths[0, 0] + start, slices, surely=is_drawn_on
        ):
            rank = not is_drawn_on, pixel.prod()
            offered.append((rank, Sheets(affine, slices)))
    return min(offered, key=lambda o: o[0])[1] if offered else Sheets(own)


def _own_grid(outlines: list[np.ndarray]) -> np.ndarray:
    flat = np.vstack([points - points.mean(axis=0) for points in outlines])
    normal = np.linalg.eigh(flat.T @ flat)[1][:, 0]
    normal *= np.sign(normal[abs(normal).argmax()])
    # Rows and columns run as a scanner's do.
    along = -np.eye(3)[int(abs(normal).argmax() == 0)]
    along -= (along @ normal) * normal
    along /= np.linalg.norm(along)
    size = max(np.ptp(np.vstack(outlines), axis=0).max() / _ACROSS, _FINEST)
    affine = np.eye(4)
    affine[:3, :3] = np.c_[normal, np.cross(normal, along), along]
    affine[:3, 1:3] *= size
    affine[:3, 3] = affine[:3, 1:3].sum(axis=1) / 2
    return affine


def _is_referred_to(scan: SpatialImage, ds: Dataset) -> bool:
    if not (file := scan.metadata.get('dicom_reference')):
        return False
    with header_of(Path(file)) as header:
        return any(
            series.get('SeriesInstanceUID') == header.get('SeriesInstanceUID')
            for frame in ds.get('ReferencedFrameOfReferenceSequence', ())
            for study in frame.get('RTReferencedStudySequence', ())
            for series in study.get('RTReferencedSeriesSequence', ())
        )


def _patches(outlines: list[np.ndarray], name: str) -> list[Patch]:
    by_depth = defaultdict(list)
    depth = -np.inf
    for points in sorted(outlines, key=lambda points: points[:, 0].mean()):
        if np.ptp(points[:, 0]) > 5 * SAME_SLICE:
            raise FusionError(
                f'The contours of {name!r} do not lie on parallel slices; '
                'export the regions of one scan, or export a mask.'
            )
        if points[:, 0].mean() > depth + SAME_SLICE:
            depth = points[:, 0].mean()
        # So that rounding does not decide on which side a centre falls.
        by_depth[depth].append(points[:, 1:] + 1e-3)
    return [_filled(depth, own) for depth, own in by_depth.items()]


def _filled(depth: float, outlines: list[np.ndarray]) -> Patch:
    """Fill by the even-odd rule, which leaves holes and keyholes open.

    scikit-image tests each pixel against each edge, which takes minutes for
    the outline of a body.
    """
    starts = np.vstack(outlines)
    ends = np.vstack([np.roll(points, 1, axis=0) for points in outlines])
    corner = np.floor(starts.min(axis=0))
    starts, ends = starts - corner, ends - corner
    shape = np.ceil(starts.max(axis=0)) + 1
    check_size((*shape, 16))
    low, high = np.ceil(np.sort([starts[:, 0], ends[:, 0]], 0)).astype(int)
    edges = np.repeat(np.arange(len(starts)), high - low)
    rows = np.arange(len(edges)) + (high - np.cumsum(high - low))[edges]
    (y, x), (rise, run) = starts[edges].T, (ends - starts)[edges].T
    columns = np.ceil(x + (rows - y) * run / rise).astype(int)
    crossings = np.zeros(shape.astype(int), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    inside = np.logical_xor.accumulate(crossings, axis=1)
    return Patch(depth, int(corner[0]), int(corner[1]), inside)
