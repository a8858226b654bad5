"""Converting a PET to standardised uptake values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....errors import FusionError
from ....geometry.orientation import as_volume, frame_axes
from ....image import ImageLike, SpatialImage, as_image

SUV_UNITS = 'SUV (g/ml)'
#: The key of `SpatialImage.metadata` that holds `SuvFactors`.
SUV_KEY = 'suv_factors'
#: Other programs' names for body-weight SUV, as BIDS sidecars may have them.
_SUV_NAMES = {SUV_UNITS.lower(), 'suv', 'suvbw', 'g/ml{suvbw}', '{suvbw}g/ml'}
#: In one of each unit, by its name in lower case.
BECQUERELS = {'bq': 1, 'kbq': 1e3, 'mbq': 1e6, 'gbq': 1e9}
BECQUERELS |= {'nci': 37, 'uci': 37e3, 'mci': 37e6}
#: In seconds.
HALF_LIVES = {'c11': 1223.0, 'n13': 597.9, 'o15': 122.24, 'f18': 6586.2}
HALF_LIVES |= {'cu64': 45_724, 'ga68': 4062.6, 'zr89': 282_276}
#: From a young mouse to a horse, and the doses that anyone is given.
_KILOGRAMS, _MEGABECQUERELS_PER_KG = (0.005, 500), (0.2, 5000)


class Injection(NamedTuple):
    """What a sidecar or a user states; None where neither does."""

    #: In kg and MBq.
    weight: float | None = None
    dose: float | None = None
    #: From the injection to the moment that the image is corrected to.
    minutes: float | None = None
    #: In seconds, or as the nuclide.
    half_life: float | str = 'f18'

    def factor(self, units: str | None) -> float | str:
        """Return the SUV of a value of 1, or else why there is none."""
        weight, dose, minutes, half_life = self
        text = (units or 'Bq/ml').lower().replace('bqml', 'bq/ml')
        activity, _, volume = text.partition('/')
        if activity not in BECQUERELS or volume not in ('ml', 'cc', 'cm3'):
            return f'its units are {units}; give it in Bq/ml'
        if weight is None or dose is None or minutes is None:
            return _UNSTATED[self.index(None)]
        least, most = _MEGABECQUERELS_PER_KG
        if not (
            _KILOGRAMS[0] <= weight <= _KILOGRAMS[1]
            and least <= dose / weight <= most
        ):
            return 'its weight or dose is implausible; give kg and MBq'
        if isinstance(half_life, str):
            half_life = HALF_LIVES.get(half_life, 0 if minutes else 1)
        if not half_life > 0:
            return 'its nuclide is unknown; give to_suv half_life= in seconds'
        if not -10 <= minutes <= 10 * half_life / 60 and minutes:
            return 'its time since the injection is implausible; give minutes'
        left = 1e6 * dose * 0.5 ** (60 * minutes / half_life)
        return BECQUERELS[activity] * 1000 * weight / left


_UNSTATED = (
    'it has no BodyWeight in a sidecar; give to_suv weight= in kg',
    'it has no InjectedRadioactivity with units; give to_suv dose= in MBq',
    'it has no InjectionStart and decay correction; give to_suv minutes=',
)


@dataclass(frozen=True, eq=False, repr=False)
class SuvFactors:
    """What multiplies a series into SUV, or why nothing does."""

    #: One number, or one for each frame and plane.
    factors: np.ndarray
    #: What the header lacks, if it does.
    fault: str
    #: Of the series as it was read, with its planes along the first axis.
    affine: np.ndarray
    units: str | None
    frame_of_reference: str | None
    #: What a sidecar stated, which a user may complete.
    stated: Injection = Injection()

    @classmethod
    def of(cls, stated: Injection, units: str | None) -> SuvFactors:
        """Return the one factor that follows from an injection."""
        found = stated.factor(units)
        factor, fault = (
            (np.nan, found) if isinstance(found, str) else (found, '')
        )
        return cls(np.array(factor), fault, np.eye(4), units, None, stated)

    def __repr__(self) -> str:
        return '<SUV factors>'


def to_suv(
    image: ImageLike,
    *,
    weight: float | None = None,
    dose: float | None = None,
    minutes: float | None = None,
    half_life: float | None = None,
) -> SpatialImage:
    """Return a PET as body-weight standardised uptake values (SUV).

    Parameters
    ----------
    image : SpatialImage
        A PET from DICOM, in Bq/ml, counts or any kind of SUV, or from NIfTI
        with a BIDS sidecar. One in body-weight SUV is returned as it is.
    weight, dose : float, optional
        In kg and injected MBq, where no sidecar states them or in its place.
        An image that states no units is taken to be in Bq/ml.
    minutes : float, optional
        From the injection to the moment that the image is decay-corrected to,
        which is usually the start of the scan.
    half_life : float, optional
        In seconds; by default that of the sidecar's nuclide, or of F-18.

    Returns
    -------
    SpatialImage
        In g/ml, as float32, and lazy if `image` is.

    Raises
    ------
    FusionError
        Naming what the header lacks.

    References
    ----------
    .. [1] M. Vácha, F. Hofheinz, A. Braune, S. Löck and A. Zwanenburg,
       "Comprehensive Manual for SUV Computation and Digital Reference Objects
       for its Verification", https://github.com/oncoray/suv_computation

    Examples
    --------
    >>> pet = SpatialImage([[0.2, 4.0]], metadata={'value_units': 'SUV'})
    >>> to_suv(pet) is pet
    True
    """
    image = as_image(image, strict=True)
    if is_suv(image):
        return image
    given = zip(
        Injection._fields, (weight, dose, minutes, half_life), strict=True
    )
    if typed := {name: float(v) for name, v in given if v is not None}:
        stated = getattr(image.metadata.get(SUV_KEY), 'stated', Injection())
        units = image.metadata.get('value_units')
        found = SuvFactors.of(stated._replace(**typed), units)
        about = {SUV_KEY: found, 'modality': 'PT'}
        image = replace(image, metadata=image.metadata | about)
    factors = _factors_for(image).astype(np.float32)
    metadata = image.metadata | {'value_units': SUV_UNITS}
    for key in (SUV_KEY, 'value_range', 'storage_dtype'):
        metadata.pop(key, None)
    if padding := metadata.get('padding_value'):
        scaled = float(np.float32(padding) * factors.flat[0])
        metadata['padding_value'] = scaled if factors.size == 1 else None
    data = image.data.astype(np.float32, copy=False) * factors
    return replace(image, data=data, metadata=metadata)


def is_suv(image: SpatialImage) -> bool:
    """Whether an image's values are body-weight SUV already."""
    return str(image.metadata.get('value_units')).lower() in _SUV_NAMES


def can_convert_to_suv(image: ImageLike) -> bool:
    """Whether `to_suv` would succeed. It reads no voxel of an open image.

    Examples
    --------
    >>> can_convert_to_suv(SpatialImage([[0, 1]], metadata={'modality': 'CT'}))
    False
    """
    image = as_image(image, strict=True)
    try:
        return is_suv(image) or _factors_for(image) is not None
    except FusionError:
        return False


def typical_factor(image: SpatialImage) -> float:
    """Return the SUV of a value of 1, in the median slice and frame."""
    return 1.0 if is_suv(image) else float(np.median(_factors_for(image)))


def _factors_for(image: SpatialImage) -> np.ndarray:
    """Return factors that broadcast against the image's data."""
    name = image.name or 'The image'
    found = image.metadata.get(SUV_KEY)
    if found is None or found.units != image.metadata.get('value_units'):
        raise FusionError(
            f'{name} has no PET header with a weight and a dose, so it cannot '
            "be converted to SUV; open the PET's DICOM series, or give to_suv "
            'weight=, dose= and minutes=.'
        )
    if found.fault:
        raise FusionError(f'{name} cannot be converted to SUV: {found.fault}.')
    factors = found.factors
    if factors.size > 1:
        factors = _along_own_axes(found, image)
    if factors is None:
        raise FusionError(
            f'{name} has an SUV factor for each slice or frame, and was '
            'cropped, moved or resampled after it was read; convert it first.'
        )
    return factors


def _along_own_axes(
    found: SuvFactors, image: SpatialImage
) -> np.ndarray | None:
    """Follow the planes through any flips and transposes, as layers have."""
    volume = as_volume(image)
    lengths = dict(zip(volume.axes, volume.shape, strict=True))
    frame_count, plane_count = found.factors.shape
    # The index of the plane as read, as a function of the image's indices.
    *steps, start = (np.linalg.inv(found.affine) @ volume.affine_in('mm'))[0]
    column = int(np.argmax(np.abs(steps)))
    across = volume.axes[volume.spatial_axes[column]]
    planes = start + steps[column] * np.arange(lengths[across])
    frames = frame_axes(image)
    if (
        len(planes) != plane_count
        or [lengths[axis] for axis in frames] not in ([frame_count], [])
        or (frame_count > 1 and not frames)
        or image.metadata.get('frame_of_reference') != found.frame_of_reference
        or not np.allclose(np.sort(np.abs(steps)), (0, 0, 1), atol=1e-4)
        or not np.allclose(np.sort(planes), range(plane_count), atol=0.01)
    ):
        return None
    factors = found.factors[:, planes.round().astype(int)]
    if frames and volume.axes.index(frames) > volume.axes.index(across):
        factors = factors.T
    varying = frames + across
    return factors.reshape(
        [lengths[axis] if axis in varying else 1 for axis in image.axes]
    )
