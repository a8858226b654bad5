"""Outlined regions: the scan that they belong to, and their numbers."""

from __future__ import annotations

import itertools
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import io
from ..errors import FusionError, FusionWarning, Keyword
from ..fusion.inputs import is_pet, listed
from ..fusion.result import FusionResult
from ..geometry import resample
from ..geometry.orientation import at_frame, frame_axes
from ..geometry.placement import (
    check_frame,
    check_spaces,
    in_one_world,
    source_labels,
)
from ..image import MILLIMETRES_PER_UNIT, ImageLike, SpatialImage, as_image
from ..io.formats import DICOM
from ..io.labels import as_labels, layers_of, regions_of
from ..spatial.warps import Warp
from .measuring import Original, Peak, RegionValues, originals

if TYPE_CHECKING:
    import pandas as pd

NUMBERS = ('max', 'mean', 'sd', 'peak', 'volume_ml', 'total')
_NOTHING = RegionValues(Peak(math.nan, np.zeros(3)), math.nan, 0.0)


class Measured(NamedTuple):
    """One row of a table of regions."""

    #: By column.
    cells: dict[str, Any]
    source: Original
    hottest: Peak | None


def measure(
    images: Sequence[ImageLike] | ImageLike | FusionResult,
    regions: ImageLike,
    *,
    share: float | None = None,
) -> pd.DataFrame:
    """Measure each region in each source, from the source's own voxels.

    Parameters
    ----------
    images : images, a dict of them by name, or a FusionResult
        A result's sources are measured as it registered them.
    regions : image of labels, or path
        A mask on any grid, a .seg.nrrd, an RTSTRUCT or a DICOM SEG.
    share : float, optional
        Narrow each region to where the PET, or else the last source, reaches
        this share of its maximum there, such as 0.4. Of a series, the last
        frame decides.

    Returns
    -------
    pandas.DataFrame
        A row for each `region` and `source`, and for each `frame` of a series.
        `max`, `mean` and `sd` are in the source's `units`, and `peak` is the
        highest mean of a 1 ml sphere centred in the region. `volume_ml` is
        where the source has data, and `total` is that times the mean.

    Examples
    --------
    >>> pet = SpatialImage(np.ones((9, 9, 9)), np.diag([5, 5, 5, 1]), 'xyz')
    >>> pet.data[2:4, 2:4, 2:4] = 6
    >>> table = measure({'pet': pet}, pet.data > 3)
    >>> table[['region', 'source', 'max', 'volume_ml', 'total']]
       region source  max  volume_ml  total
    0       1    pet  6.0        1.0    6.0
    """
    import pandas as pd

    if isinstance(images, FusionResult):
        sources = sources_of(images)
        scans = [source.image for source in sources]
    else:
        scans = [as_image(image, strict=True) for image in listed(images)]
        if isinstance(images, Mapping):
            named = zip(scans, map(str, images), strict=True)
            scans = [replace(scan, name=name) for scan, name in named]
        if not scans:
            raise FusionError('There is nothing to measure; give an image.')
        sources = [Original(scan, scan, np.eye(4)) for scan in scans]
    mask = labels_for(regions, scans)
    for scan in () if isinstance(images, FusionResult) else scans:
        # Only a fusion brings scans of different frames together.
        check_frame(mask, [scan])
    if share is not None:
        if not 0 <= share <= 1:
            raise FusionError(
                Keyword('share', share), ' is not valid; give 0 to 1.'
            )
        pets = [source for source in sources if is_pet(source.image)]
        gate = (pets or sources)[-1].at_frame(dict.fromkeys('tq', 2**62))
        mask = narrowed(mask, sources, gate, share)
    rows = measured(sources, mask)
    table = pd.DataFrame([row.cells for row in rows])
    return table.astype({'frame': 'Int64'} if 'frame' in table else {})


def sources_of(result: FusionResult) -> list[Original]:
    if not result.inputs:
        return [Original(result.image, result.image, np.eye(4))]
    return originals(result.image, result.inputs, result.recipe)


def read_regions(regions: Any, scans: Sequence[SpatialImage]) -> SpatialImage:
    """Return whatever holds regions as an image in the scans' world."""
    is_file = isinstance(regions, str | PathLike) and io.can_read(regions)
    if is_file and io.format_of(regions) is DICOM:
        from ..io.formats.dicom.reading import read_drawing

        return read_drawing(Path(regions).expanduser(), scans)
    if isinstance(regions, np.ndarray):
        alike = (s for s in scans if s.spatial_shape == regions.shape)
        scan = next(alike, None)
        regions = (
            scan.holding(regions, scan.spatial_letters)
            if scan
            else SpatialImage(regions)
        )
    mask = as_image(regions, strict=True)
    check_frame(mask, scans)
    images, labels = [*scans, mask], [*source_labels(scans), 'The mask']
    check_spaces(images, labels, 'save the mask as NIfTI')
    if mask.has_geometry or not any(scan.has_geometry for scan in scans):
        return mask
    return in_one_world(images, [False] * len(images), labels)[-1]


def labels_for(regions: Any, scans: Sequence[SpatialImage]) -> SpatialImage:
    """Return regions as whole numbers in memory; warn if there are none."""
    mask = as_labels(read_regions(regions, scans))
    if not mask.data.any():
        message = f'{mask.name or "The mask"} outlines nothing.'
        warnings.warn(message, FusionWarning, stacklevel=3)
    return mask


def drawn_on(mask: SpatialImage, sources: Sequence[Original]) -> Original:
    """Return the source whose transform a mask follows.

    It has the mask's frame of reference, or else its grid. Failing that, and
    among equals, a mask stays where it is.
    """
    frame, result = mask.metadata.get('frame_of_reference'), sources[0].result

    def fit(source: Original) -> tuple[Any, ...]:
        image = source.image
        steps = np.linalg.solve(mask.affine_in(image.units), image.affine)[:3]
        # Where the edges of the scan's voxels fall among the mask's.
        edges = np.c_[steps[:, :3], steps @ (-0.5, -0.5, -0.5, 1) + 0.5]
        is_on_grid = np.allclose(edges, edges.round(), atol=0.01)
        its = image.metadata.get('frame_of_reference')
        return (
            0 if None in (frame, its) else 1 if frame == its else -1,
            -round(abs(np.linalg.det(steps[:, :3])))
            if is_on_grid
            else -np.inf,
            is_on_grid and sorted(mask.shape) == sorted(image.shape),
            transform_of(source) is None,
        )

    return max([*sources, Original(result, result, np.eye(4))], key=fit)


def transform_of(source: Original) -> np.ndarray | Warp | None:
    """Return the map from the result's world to a source's, if it moved."""
    image, result = source.image, source.result
    placed = image.affine_in(result.units) @ source.to_source
    moved = placed @ np.linalg.inv(result.affine)
    is_still = not isinstance(moved, Warp) and np.allclose(moved, np.eye(4))
    return None if is_still else moved


def on_result(mask: SpatialImage, sources: Sequence[Original]) -> SpatialImage:
    """Bring labels lazily onto the result's grid, as their scan was."""
    moved = transform_of(drawn_on(mask, sources))
    mask = replace(mask, metadata=mask.metadata | {'labels': True})
    # With no transform at all, frames that were accepted would be refused.
    moved = np.eye(4) if moved is None else moved
    return resample(mask, sources[0].result, transform=moved)


def outlines(result: FusionResult, regions: Any) -> SpatialImage:
    """Return regions as labels in memory, on the grid of a result."""
    sources = sources_of(result)
    mask = as_labels(read_regions(regions, [s.image for s in sources]))
    placed = as_labels(on_result(mask, sources))
    if mask.data.any() and not placed.data.any():
        message = (
            f'No region of {mask.name or "the mask"} shows in the result.'
        )
        warnings.warn(message, FusionWarning, stacklevel=3)
    return placed


def narrowed(
    mask: SpatialImage, sources: Sequence[Original], by: Original, share: float
) -> SpatialImage:
    """Keep what reaches a share of each region's maximum in one source."""
    scan = drawn_on(mask, sources)
    if frame_axes(mask) != 'c' * (len(layers := layers_of(mask)) > 1):
        raise FusionError('Only a mask of one frame can be narrowed.')
    first, *rest = (by.narrowed(layer, share, scan) for layer in layers)
    if not rest:
        return first
    data = np.stack([first.data, *(layer.data for layer in rest)])
    return replace(mask, data=data, axes='c' + first.axes, affine=first.affine)


def measured(
    sources: Sequence[Original], mask: SpatialImage, names: Sequence[str] = ()
) -> list[Measured]:
    """Return a row for each region, source and frame, in that order."""
    scan, layers = drawn_on(mask, sources), layers_of(mask)
    named = {(r.layer, r.label): r.name for r in regions_of(mask)}
    columns = []
    names = names or _source_names(sources)
    for name, source in zip(names, sources, strict=True):
        for cells, frame in _frames(name, source.image, layers[0]):
            one = source.at_frame(frame)
            found = {
                (number, label): values
                for number, layer in enumerate(layers)
                for label, values in one.in_region(
                    at_frame(layer, frame), scan
                ).items()
            }
            columns.append((cells, one, found))
    present = {key for *_, found in columns for key in found}
    if not present and np.any(mask.data):
        raise FusionError(
            f'The regions of {mask.name or "the mask"} lie outside the scans; '
            'check that they are of the same patient and visit.'
        )
    keys = [*named, *sorted(present - named.keys())] or [(0, 1)]
    titles = _distinct([named.get(key, key[1]) for key in keys])
    has_frames = any('frame' in cells for cells, *_ in columns)
    return [
        Measured(
            {'region': title, 'source': None}
            | ({'frame': None} if has_frames else {})
            | cells
            | _numbers(found.get(key, _NOTHING), mask, source.units),
            source,
            found[key].peak if key in found else None,
        )
        for key, title in zip(keys, titles, strict=True)
        for cells, source, found in columns
    ]


def _source_names(sources: Sequence[Original]) -> list[str]:
    numbered = enumerate(sources, 1)
    return _distinct([s.image.name or f'source {n}' for n, s in numbered])


def _distinct(names: Sequence[Any]) -> list[Any]:
    seen: Counter[Any] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f'{name} ({seen[name]})')
    return found


def _frames(
    name: str, image: SpatialImage, mask: SpatialImage
) -> Iterator[tuple[dict[str, Any], dict[str, int]]]:
    """Give the cells that name each frame, and its index on each axis."""
    lengths = {a: max(image.length(a), mask.length(a)) for a in 'ctq'}
    for axis, length in lengths.items():
        if {image.length(axis), mask.length(axis)} - {1, length}:
            raise FusionError(
                f'{name} has {image.length(axis)} frames and the mask '
                f'{mask.length(axis)}; give a mask with as many, or with one.'
            )
    channels = image.metadata.get('channel_names') or ()
    for c, t, q in itertools.product(*map(range, lengths.values())):
        cells: dict[str, Any] = {'source': name}
        if lengths['c'] > 1:
            channel = channels[c] if c < len(channels) else None
            cells['source'] = f'{name} {channel or f"channel {c + 1}"}'
        if lengths['t'] * lengths['q'] > 1:
            cells['frame'] = t * lengths['q'] + q
        yield cells, {'c': c, 't': t, 'q': q}


def _numbers(
    values: RegionValues, mask: SpatialImage, units: str
) -> dict[str, Any]:
    is_volume = len(mask.spatial_axes) == 3
    millimetres = MILLIMETRES_PER_UNIT.get(mask.units, math.nan)
    volume = values.size * millimetres**3 / 1000 if is_volume else math.nan
    total = values.mean * volume if values.size else volume
    numbers = values.peak.value, values.mean, values.sd, values.sphere
    cells = dict(zip(NUMBERS, (*numbers, volume, total), strict=True))
    if is_volume and millimetres >= 1:
        return cells | {'units': units}
    length = mask.units.replace('um', 'µm')
    size = f'size ({length}{"³" if is_volume else "²"})'
    return cells | {'units': units, size: values.size}
