"""One slice's shearlet bands, made ready to show. Runs off the GUI thread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ....errors import FusionError
from ....image import Array
from ....io.values import display_range
from ....lazy.execution import compute
from ....methods.colour import luma
from ....transform import nsst
from ....transform.holes import filled

if TYPE_CHECKING:
    from ....statistics.goodness import BandFit

PARTS: dict[str, Any] = {
    'Real': np.real,
    'Imaginary': np.imag,
    'Magnitude': np.abs,
}


@dataclass(frozen=True)
class Bands:
    """The low band first, then each direction from coarse to fine."""

    plane: np.ndarray
    coefficients: np.ndarray
    names: list[str]
    part: str
    shown: np.ndarray
    contrast_limits: list[tuple[float, float]]

    def fit(self, number: int) -> BandFit:
        from ....statistics.goodness import band_samples, fit_band

        # The prior describes signed coefficients, not their magnitudes.
        band = self.coefficients[number]
        signed = band.imag if self.part == 'Imaginary' else band.real
        return fit_band(band_samples(signed, self.plane))


def decompose(plane: Array, directions: Sequence[int], part: str) -> Bands:
    """Transform a (y, x[, s]) plane; colour is taken as its brightness."""
    # Loaded at the first fit, it would hold the GIL while the bands are drawn.
    from ....statistics import goodness  # noqa: F401

    (plane,) = compute(plane, stage='Reading')
    plane = np.asarray(plane, np.float32)
    plane = luma(plane[..., :3]) if plane.ndim == 3 else plane
    known = np.isfinite(plane)
    if not known.any():
        raise FusionError('This slice holds no data; move the slider.')
    # Gaps would otherwise be edges.
    (whole,) = filled(np.where(known, plane, np.nan)[None])
    found = nsst(whole, directions=directions)
    coefficients = np.concatenate([found.lowpass[None], *found.bands])
    names = ['Low band'] + [
        f'Scale {scale + 1} of {len(directions)}, direction {number + 1} of '
        f'{count}'
        for scale, count in enumerate(directions)
        for number in range(count)
    ]
    shown = np.array(PARTS[part](coefficients))
    shown[0] = found.lowpass
    peaks = [float(np.quantile(abs(band), 0.998)) or 1.0 for band in shown]
    limits = [(0.0 if part == 'Magnitude' else -peak, peak) for peak in peaks]
    limits[0] = display_range([found.lowpass])
    return Bands(plane, coefficients, names, part, shown, limits)
