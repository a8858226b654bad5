"""Images of labels: telling them from scans, and naming their regions."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..errors import FusionError
from ..geometry.orientation import is_anatomical
from ..image import SpatialImage
from ..lazy.execution import is_lazy
from ..lazy.memory import in_memory

_WORDS = 'mask|[ad]?seg|segmentation|label|roi|atlas|aparc|tumou?r|lesion|gtv'
_NAME = re.compile(rf'(?<![a-z])({_WORDS})s?(?![a-z])')
#: A file with such a name is read to make sure, up to this many bytes.
_MOST_READ = 2**28
#: An unnamed mask has labels up to this. A scan's values run far higher.
_HIGHEST_LABEL = 32
#: At least this share of a mask's labelled voxels equal their neighbour.
_EVEN = 0.5
_SAMPLE_STEP = 997
#: Unlike those of uptake, so that they stand out from it.
COLOURS = ('00FF7F', '00C8FF', 'FF64FF', 'FFFFFF', '9696FF', 'C8FF00')


class Region(NamedTuple):
    """What a file says of one label."""

    label: int
    name: str
    #: 'RRGGBB'.
    colour: str | None = None
    #: Regions that overlap lie at different indices of the axis 'c'.
    layer: int = 0


def regions_of(image: SpatialImage) -> list[Region]:
    return [Region(*entry) for entry in image.metadata.get('regions', ())]


def with_regions(
    image: SpatialImage, regions: Iterable[Region]
) -> SpatialImage:
    about = {'labels': True, 'regions': list(regions)}
    return replace(image, metadata=image.metadata | about)


def layers_of(image: SpatialImage) -> list[SpatialImage]:
    """Split overlapping regions into images that each name their own."""
    if not ((regions := regions_of(image)) and 'c' in image.axes):
        return [image]
    return [
        with_regions(
            image.sliced('c', layer),
            (r._replace(layer=0) for r in regions if r.layer == layer),
        )
        for layer in range(image.length('c'))
    ]


def as_labels(image: SpatialImage) -> SpatialImage:
    """Return a mask in memory, as whole numbers."""
    (data,) = in_memory(image.data, stage='Reading')
    if image.is_colour:
        data = data[..., :3].any(axis=-1)
    if data.dtype.kind == 'f':
        data = np.nan_to_num(data, posinf=-1, neginf=-1)
    is_whole = data.dtype.kind != 'f' or abs(data - data.round()).max() < 0.01
    if not is_whole or data.min() < 0 or int(data.max()) >= 2**63:
        raise FusionError(
            f'{image.name or "The mask"} holds fractions or negative values, '
            'and so no labels; threshold it first.'
        )
    if data.dtype.kind in 'fb':
        kind = np.min_scalar_type(int(data.max()) + 1)
        data = np.rint(data).astype(kind)
    axes, metadata = image.axes.rstrip('s'), image.metadata | {'labels': True}
    return replace(image, data=data, axes=axes, metadata=metadata)


def together(mask: SpatialImage) -> SpatialImage:
    """Return all regions as one, labelled 1."""
    first, *rest = layers_of(mask)
    inside = reduce(operator.or_, (abs(m.data) > 0 for m in (first, *rest)))
    if mask.is_colour:
        inside = inside[..., :3].any(axis=-1)
    data, axes = inside.astype(np.uint8), first.axes.rstrip('s')
    return with_regions(replace(first, data=data, axes=axes), ())


def region_colours(mask: SpatialImage, labels: Iterable[int]) -> list[str]:
    """Return the colour of each label in one layer, stated or else ours."""
    stated = {region.label: region.colour for region in regions_of(mask)}
    return [
        stated.get(label) or COLOURS[(label - 1) % len(COLOURS)]
        for label in labels
    ]


def hex_colour(levels: Sequence[float]) -> str | None:
    """Return 'RRGGBB' for three levels of 0 to 255."""
    bytes_ = np.rint(levels).clip(0, 255).astype(np.uint8)
    return bytes_.tobytes().hex().upper() if len(levels) == 3 else None


def marked(image: SpatialImage) -> SpatialImage:
    """Mark a scan's mask as labels. Floats must be named as one, too."""
    is_plausible = image.data.dtype.kind != 'f' or _is_named(image)
    is_scan = is_anatomical(image) and 'recipe' not in image.metadata
    if is_scan and is_plausible and is_mask(image):
        return replace(image, metadata=image.metadata | {'labels': True})
    return image


def _is_named(image: SpatialImage) -> bool:
    return bool(_NAME.search(image.name.lower()))


def is_mask(image: SpatialImage) -> bool:
    """Tell by its metadata, or by even patches of whole numbers."""
    if image.metadata.get('labels') or image.data.dtype == bool:
        return True
    if image.is_colour or image.data.dtype.kind not in 'iuf':
        return False
    is_named = _is_named(image)
    if is_lazy(image.data):
        if not (is_named and image.data.nbytes <= _MOST_READ):
            return is_named and image.data.dtype.kind != 'f'
        image = replace(image, data=in_memory(image.data, stage='Reading')[0])
    if not (is_named or is_anatomical(image)):
        return False
    if not image.data.max() <= (2**31 if is_named else _HIGHEST_LABEL):
        return False
    values = np.ravel(image.data, order='K')
    # A few voxels rule out a scan scaled to 0..1, without a copy of it.
    if values.min() != 0 or (values[::_SAMPLE_STEP] % 1).any():
        return False
    labelled = np.flatnonzero(values[:-1])
    labels = values[labelled]
    return bool(
        labels.size
        and (labels == np.rint(labels)).all()
        and np.mean(labels == values[labelled + 1]) >= _EVEN
    )
