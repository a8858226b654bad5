"""The values that are black and white, in the sources and in each result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import FusionError
from ...image import SpatialImage
from ...io.values import finite_extremes
from ...metrics.inputs import (
    RANGE_EXAMPLE,
    array_names,
    checked_scale,
    range_of_each,
)
from ...options import Pair
from ...statistics.ranges import automatic_limits

#: How tools save a picture.
_USUAL = ((0, 1), (-1, 1), (0, 255), (0, 65535))
#: How far a fusion may pass the ends of its range, as a share of it.
_OVERSHOOT = 0.5


@dataclass(frozen=True)
class Ranges:
    """The sources' limits, and the range that was given for results."""

    sources: list[SpatialImage]
    limits: list[Pair]
    given: Any

    @classmethod
    def of(cls, sources: list[SpatialImage], data_range: Any) -> Ranges:
        if data_range in (None, 'own'):
            limits = list(automatic_limits(sources))
            is_unit = np.min(limits) >= 0 and np.max(limits) <= 1
            if is_unit and data_range is None:
                limits = [(0.0, 1.0)] * len(sources)
            return cls(sources, limits, data_range)
        *each, last = range_of_each(data_range, len(sources) + 1)
        if last is not None:
            checked_scale(sources[0].data, last, 'the results')
        arrays = (source.data for source in sources)
        scales = map(checked_scale, arrays, each, array_names(len(sources)))
        limits = [(scale.low, scale.high) for scale in scales]
        return cls(sources, limits, last)

    def stated_for(self, fused: SpatialImage) -> tuple[SpatialImage, str]:
        """Give another tool's result its range; say so, if that is news."""
        if self.given == 'own':
            (found,) = (expected,) = automatic_limits([fused])
        elif fused.data.dtype == np.uint8:
            is_window = self.given and 1 < self.given[1] <= 255
            found = expected = self.given if is_window else (0, 255)
        else:
            stored = fused.metadata.get('value_range')
            expected = self.given or stored or (0, 1)
            found = self._found(fused, expected)
        metadata = fused.metadata | {'value_range': found}
        fused = replace(fused, data=fused.data.astype('f4'), metadata=metadata)
        news = 'was taken to run from {} to {}'.format(*found)
        return fused, '' if found == expected else news

    def _found(self, fused: SpatialImage, expected: Pair) -> Pair:
        """Return the range that makes a result as bright as its sources."""
        least, most = map(float, finite_extremes(fused.data))
        brightest = max(
            _level(float(finite_extremes(source.data)[1]), limits)
            for source, limits in zip(self.sources, self.limits, strict=True)
        )
        # The expected range gets the benefit of the doubt.
        for pair, share in (
            (expected, 0.25),
            *((usual, 0.5) for usual in _USUAL),
        ):
            low, high = _level(least, pair), _level(most, pair)
            if (
                low > -_OVERSHOOT
                and share * brightest < high < max(brightest, 1) + _OVERSHOOT
            ):
                return pair
        if self.given or expected[0] <= least <= most <= expected[1]:
            return expected
        raise FusionError(
            f'Its values run from {least:g} to {most:g}, which fits no usual '
            'range; give one, as in ',
            RANGE_EXAMPLE,
            '.',
        )


def _level(value: float, limits: Pair) -> float:
    low, high = limits
    return (value - low) / (high - low)
