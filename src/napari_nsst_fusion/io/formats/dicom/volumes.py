"""Making a lazy image of a stack of slices."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ....image import SpatialImage, index_affine
from ...storage.sources import Region, lazy_array, plane_chunks
from .headers import Slice
from .stacks import Layout, lay_out
from .suv import SUV_KEY, SUV_UNITS, SuvFactors

#: Slices' factors within this fraction differ only by the rounding of times.
_SAME_SUV_FACTOR = 1e-3


def to_image(stack: list[Slice], name: str, label: str) -> SpatialImage:
    """Return a stack as ([t,] [z,] y, x[, s]), decoding nothing yet."""
    layout = lay_out(stack, label)
    first = layout.slices[0][0]
    counts = {layout.frame_axis: len(layout.slices), 'z': len(layout.planes)}
    leading = ''.join(axis for axis in counts if counts[axis] > 1)
    colour = len(first.file.shape) == 3
    shape = (*(counts[axis] for axis in leading), *first.file.shape)
    dtype = np.result_type(*{one.file.dtype for one in stack})
    rescaled = not all(one.scale.is_identity for one in stack)
    if rescaled or (layout.planes % 1).any():
        dtype = np.dtype(np.float32)

    # Frames are decoded whole, so chunks never cut one.
    chunks = plane_chunks(shape, dtype.itemsize, colour)[: len(leading)]
    if first.file.shape != plane_chunks(first.file.shape, 1, colour):
        chunks = (1,) * len(leading)
    data = lazy_array(
        _Planes(layout, leading, dtype),
        shape,
        dtype,
        (*chunks, *first.file.shape),
        [(s.file.source, s.index) for frame in layout.slices for s in frame],
    )
    affine = layout.affine
    if affine is not None and 'z' not in leading:
        affine = affine[:, [1, 2, 0, 3]]
    return SpatialImage(
        data,
        affine,
        leading + 'yx' + 's' * colour,
        name=name,
        metadata=_metadata(stack, layout),
        has_geometry=first.position is not None,
    )


def _metadata(stack: list[Slice], layout: Layout) -> dict[str, Any]:
    first = layout.slices[0][0]
    # A derived series copies its flags from this file, so it is the one that
    # most needs them.
    reference = max([first, *stack], key=lambda one: one.caution)
    metadata: dict[str, Any] = {
        'dicom_reference': str(reference.file.source.path)
    }
    if first.scale.units:
        metadata['value_units'] = first.scale.units
    metadata |= first.series.metadata | layout.metadata
    if first.suv is not None and first.scale.units != SUV_UNITS:
        metadata[SUV_KEY] = _suv_factors(layout, metadata)
    return metadata


def _suv_factors(layout: Layout, metadata: dict[str, Any]) -> SuvFactors:
    by_slice: Any = [[one.suv for one in frame] for frame in layout.slices]
    found = [[one.at_series_time for one in frame] for frame in by_slice]
    if any(None in frame for frame in found):
        found = [[one.factor for one in frame] for frame in by_slice]
    faults = [f for frame in found for f in frame if isinstance(f, str)]
    factors = np.array(np.nan if faults else found, float)
    if faults or np.ptp(factors) < _SAME_SUV_FACTOR * factors.min():
        factors = np.array(factors.mean())
    else:
        indices = range(factors.shape[1])
        factors = np.array(
            [np.interp(layout.planes, indices, row) for row in factors]
        )
    return SuvFactors(
        factors,
        fault=faults[0] if faults else '',
        affine=index_affine('zyx') if layout.affine is None else layout.affine,
        units=metadata.get('value_units'),
        frame_of_reference=metadata.get('frame_of_reference'),
    )


@dataclass(frozen=True, eq=False)
class _Planes:
    layout: Layout
    leading: str
    dtype: np.dtype

    def __call__(self, region: Region) -> np.ndarray:
        layout, count = self.layout, len(self.leading)
        wanted = dict(zip(self.leading, region, strict=False))
        frames = layout.slices[wanted.get(layout.frame_axis, slice(None))]
        planes = layout.planes[wanted.get('z', slice(None))]
        out = np.empty([cut.stop - cut.start for cut in region], self.dtype)
        rows = out.reshape(len(frames), len(planes), *out.shape[count:])

        @lru_cache(maxsize=2)
        def values(one: Slice) -> np.ndarray:
            return one.scale.apply(one.file.frame(one.index)[region[count:]])

        for slices, row in zip(frames, rows, strict=True):
            for index, plane in enumerate(planes):
                below, share = int(plane), plane % 1
                row[index] = values(slices[below])
                if share:
                    row[index] += share * (
                        values(slices[below + 1]) - row[index]
                    )
        return out
