"""Telling a mask from a scan, since most files do not say which they hold."""

from __future__ import annotations

import re

import numpy as np

from ...geometry.orientation import is_anatomical
from ...image import SpatialImage
from ...lazy.execution import is_lazy

_NAME = re.compile(
    r'(?<![a-z])(mask|[ad]?seg(mentation)?|label|roi)s?(?![a-z])'
)
#: An unnamed mask has labels up to this. A scan's values run far higher.
_HIGHEST_LABEL = 32
#: At least this share of a mask's labelled voxels equal their neighbour.
_EVEN = 0.5


def is_mask(image: SpatialImage) -> bool:
    """Tell by its metadata, or by even patches of whole numbers."""
    if image.metadata.get('labels') or image.data.dtype == bool:
        return True
    if image.is_colour or image.data.dtype.kind not in 'iuf':
        return False
    is_named = bool(_NAME.search(image.name.lower()))
    if is_lazy(image.data):
        return is_named and image.data.dtype.kind != 'f'
    if not (is_named or is_anatomical(image)):
        return False
    values = np.ravel(image.data, order='K')
    if not values.max() <= (2**16 - 1 if is_named else _HIGHEST_LABEL):
        return False
    labelled = np.flatnonzero(values[:-1])
    labels = values[labelled]
    return bool(
        labels.size
        and values.min() == 0
        and (labels == np.rint(labels)).all()
        and np.mean(labels == values[labelled + 1]) >= _EVEN
    )
