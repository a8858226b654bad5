"""Looking up a frame's attributes, wherever in the header they are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import Dataset, datadict
from pydicom.multival import MultiValue

#: Sequences whose first item holds attributes of the frame.
_FUNCTIONAL_GROUPS = (
    'PixelMeasuresSequence',
    'PlaneOrientationSequence',
    'PlanePositionSequence',
    'PixelValueTransformationSequence',
    'FrameContentSequence',
    'FrameAnatomySequence',
    'CardiacSynchronizationSequence',
    'CTReconstructionSequence',
    'CTXRayDetailsSequence',
    'MREchoSequence',
    'MRImageFrameTypeSequence',
    'MRModifierSequence',
    'MRTimingAndRelatedParametersSequence',
    'MRArterialSpinLabelingSequence',
    'MRDiffusionSequence',
    'DiffusionGradientDirectionSequence',
    'UnassignedSharedConvertedAttributesSequence',
    'UnassignedPerFrameConvertedAttributesSequence',
)
_GROUP_TAGS = {datadict.keyword_dict[name] for name in _FUNCTIONAL_GROUPS}
#: Private attributes, by how the manufacturer's name starts. They go by tag,
#: since anonymisers often keep one and remove its private creator.
_PRIVATE_TAGS = {
    'SIEMENS': {
        'mosaic tiles': 0x0019100A,
        'b-value': 0x0019100C,
        'gradient': 0x0019100E,
        'decay time': 0x00711022,
    },
    'GE': {
        'decay time': 0x0009100D,
        'complex part': 0x0043102F,
        'b-value': 0x00431039,
        'gradient x': 0x001910BB,
        'gradient y': 0x001910BC,
        'gradient z': 0x001910BD,
    },
    'PHILIPS': {
        'b-value': 0x20011003,
        'gradient x': 0x200510B0,
        'gradient y': 0x200510B1,
        'gradient z': 0x200510B2,
        'SUV factor': 0x70531000,
        'activity factor': 0x70531009,
    },
    'UIH': {
        'mosaic tiles': 0x00651050,
        'b-value': 0x0065100A,
        'gradient': 0x00651037,
    },
}


class Attributes:
    """Gives each attribute from the first dataset that has a value for it."""

    def __init__(self, datasets: list[Dataset], vendor: str) -> None:
        self.vendor = vendor
        self._datasets = [(ds.keys(), ds) for ds in datasets]

    def get(self, keyword: str) -> Any:
        return self._value(datadict.keyword_dict[keyword])

    def private(self, name: str) -> Any:
        """Return a private attribute, if this frame's vendor defines it."""
        tag = _PRIVATE_TAGS.get(self.vendor, {}).get(name)
        return self._value(tag) if tag else None

    def by_creator(self, creator: str, group: int, element: int) -> Any:
        """Return a private attribute, whichever block and vendor has it."""
        for _, ds in self._datasets:
            with suppress(KeyError):
                return ds.get_private_item(group, element, creator).value
        return None

    def values(self, keyword: str) -> list[Any]:
        return as_list(self.get(keyword))

    def number(self, keyword: str) -> float | None:
        value = self.get(keyword)
        return float(value) if isinstance(value, int | float) else None

    def numbers(self, keyword: str, count: int) -> np.ndarray | None:
        value = self.get(keyword)
        if value is None:
            return None
        numbers = np.array(value, dtype=float).ravel()
        if len(numbers) != count or not np.isfinite(numbers).all():
            raise ValueError(f'{keyword} is not {count} numbers')
        return numbers

    def _value(self, tag: int) -> Any:
        for tags, ds in self._datasets:
            if tag in tags and not (element := ds[tag]).is_empty:
                return element.value
        return None


def frames_of(ds: Dataset) -> Iterator[Attributes]:
    """Give the attributes of each frame in turn."""
    maker = str(ds.get('Manufacturer') or '').upper()
    vendor = next(filter(maker.startswith, _PRIVATE_TAGS), '')
    common = [ds, *(ds.get('DetectorInformationSequence') or [])[:1]]
    for shared in ds.get('SharedFunctionalGroupsSequence') or []:
        common = _with_groups(shared) + common
    per_frame = ds.get('PerFrameFunctionalGroupsSequence')
    for index in range(max(int(ds.get('NumberOfFrames') or 1), 1)):
        groups = _with_groups(per_frame[index]) if per_frame else []
        yield Attributes(groups + common, vendor)


def as_list(value: Any) -> list[Any]:
    """Return an attribute's values, be there none, one or several."""
    if isinstance(value, list | MultiValue):
        return list(value)
    return [] if value is None else [value]


def _with_groups(item: Dataset) -> list[Dataset]:
    datasets = [item]
    for tag in _GROUP_TAGS.intersection(item.keys()):
        for group in item[tag].value[:1]:
            datasets += _with_groups(group)
    return datasets
