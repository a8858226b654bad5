"""The factor that turns a PET frame's values into body-weight SUV.

The rules follow the manual of Vácha et al., which `suv.to_suv` cites. No
message quotes a weight, a dose or a time.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydicom import datadict, valuerep

from .attributes import Attributes
from .scales import Scale
from .suv import HALF_LIVES

_DAY = 86_400
#: Stands in for a date that is not given.
_NO_DATE = '19000101'
_FIX = 'correct the header'
_IN_BECQUERELS = 'export the series in Bq/ml'
#: A dose below this is in MBq, and a weight above this is in grams.
_MAX_MEGABECQUERELS = 1e4
_MAX_KILOGRAMS = 1000
_MAX_METRES = 3
#: From a young mouse to a horse. Scanners are given 1 kg for no weight.
_KILOGRAMS, _PLACEHOLDER_KILOGRAMS = (0.005, 500), 1
#: Total-body scanners get by with 0.37 MBq/kg. A dose in mCi gives 0.1.
_MIN_MEGABECQUERELS_PER_KG = 0.2
#: For anyone over the second number of kg, a bare dose up to this is in mCi.
_MAX_MILLICURIES, _CHILD_KILOGRAMS = 25, 20
#: The most MBq in a PET: a rat's, and so much more for each kg.
_MAX_DOSE, _MAX_DOSE_PER_KG = 100, 60
#: Where Siemens and GE state the time that they corrected to.
_DECAY_TIMES = ('SIEMENS MED PT', 0x0071, 0x22), ('GEMS_PETD_01', 0x0009, 0x0D)
#: Enhanced PET has a yes or no for each term of CorrectedImage.
_CORRECTIONS = {
    'ATTN': 'AttenuationCorrected',
    'DCAL': 'SensitivityCalibrated',
}
#: A dynamic scan starts at most this many seconds before the injection.
_MAX_LEAD = 600
#: No scan is made later than this after the injection.
_MAX_HALF_LIVES = 10
#: Times in a header that are within this many seconds are the same.
_SAME_TIME = 2
#: By their SNOMED CT code and their older SNOMED RT code.
_NUCLIDES = {
    ('40565003', 'C-105A1'): 'c11',
    ('21576001', 'C-107A1'): 'n13',
    ('129504001', 'C-B1038'): 'o15',
    ('77004003', 'C-111A1'): 'f18',
    ('35337001', 'C-131A3'): 'ga68',
}


class _Unusable(Exception):
    """The header does not allow the conversion."""

    def __init__(
        self, cause: str, remedy: str = 'export the series with it'
    ) -> None:
        super().__init__(f'{cause}; {remedy}')


@dataclass(frozen=True, repr=False)
class FrameFactors:
    """Each is a factor, or else the cause and remedy of its absence."""

    factor: float | str
    #: None unless the frame began at the series' time. If all frames did,
    #: this holds, whatever their reference times say.
    at_series_time: float | str | None


def suv_factors(frame: Attributes, scale: Scale) -> FrameFactors:
    at_series_time = None
    with suppress(_Unusable, ValueError):
        series = _moment(frame, 'SeriesDate', 'SeriesTime')
        if series and abs(_acquired(frame) - series) <= _SAME_TIME:
            at_series_time = _factor_or_fault(frame, scale, series)
    return FrameFactors(_factor_or_fault(frame, scale, None), at_series_time)


def _factor_or_fault(
    frame: Attributes, scale: Scale, start: float | None
) -> float | str:
    try:
        return _factor(frame, scale, start)
    except _Unusable as error:
        return str(error)
    except (ValueError, TypeError, ArithmeticError):
        # A PET still opens if only its dose or times are malformed.
        return 'its dose, weight or times are malformed; export it again'


def _factor(frame: Attributes, scale: Scale, start: float | None) -> float:
    units = scale.units
    if units is None:
        raise _lacks('Units')
    if scale.intercept:
        raise _Unusable(
            f"its {_name('RescaleIntercept')} is not 0, as a PET's must be",
            'export the original series',
        )
    if frame.get('CorrectedImage') or frame.get('AttenuationCorrected'):
        _check_corrected(frame)
    if units.startswith('SUV '):
        return _weight(frame) / _normalising_size(frame, units)
    if units == 'counts' and (factor := _philips_factor(frame, 'SUV factor')):
        if frame.get('PatientWeight'):
            # The scanner's factor is as wrong as the weight that it was given.
            _weight(frame)
        return factor
    becquerels_per_ml = _activity_factor(frame, units)
    grams = 1000 * _weight(frame)
    return becquerels_per_ml * grams / _decayed_dose(frame, start)


def _normalising_size(frame: Attributes, units: str) -> float:
    """Return what stands for the weight in another SUV, in kg or 1000 cm²."""
    kilograms, metres = _weight(frame), _positive(frame, 'PatientSize')
    if metres > _MAX_METRES:
        raise _Unusable(f'its {_name("PatientSize")} is not in metres', _FIX)
    cm = 100 * metres
    if units == 'SUV (cm2/ml)':
        return 10 * 0.007184 * cm**0.725 * kilograms**0.425
    squared, bmi = (kilograms / cm) ** 2, kilograms / metres**2
    james_female = 1.07 * kilograms - 148 * squared
    by_kind = {
        'LBM': (1.1 * kilograms - 120 * squared, james_female),
        'LBMJAMES128': (1.1 * kilograms - 128 * squared, james_female),
        'LBMJANMA': (
            9270 * kilograms / (6680 + 216 * bmi),
            9270 * kilograms / (8780 + 244 * bmi),
        ),
        'IBW': (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
    }
    kind = units.split()[1]
    if kind not in by_kind:
        raise _Unusable(f'its {_name("SUVType")} is unknown', _IN_BECQUERELS)
    male, female = by_kind[kind]
    by_sex = {'M': male, 'F': female, 'O': (male + female) / 2}
    if frame.get('PatientSex') not in by_sex:
        raise _lacks('PatientSex')
    if (size := by_sex[frame.get('PatientSex')]) <= 0:
        raise _Unusable(f'{kind} is undefined at its size', _IN_BECQUERELS)
    return size


def _activity_factor(frame: Attributes, units: str) -> float:
    """Return the factor from the frame's units to Bq/ml."""
    if units == 'Bq/ml':
        return 1.0
    if units not in ('counts', 'counts/s'):
        raise _Unusable(f'its {_name("Units")} are {units}', _IN_BECQUERELS)
    factor = 1.0
    if units == 'counts':
        if stated := _philips_factor(frame, 'activity factor'):
            return stated
        factor /= _duration(frame)
    _check_corrected(frame)
    if not _is_corrected(frame, 'DCAL'):
        factor *= _positive(frame, 'DoseCalibrationFactor')
    pixel_area = math.prod(_required(frame, 'PixelSpacing'))
    return factor * 1000 / (pixel_area * _positive(frame, 'SliceThickness'))


def _is_corrected(frame: Attributes, term: str) -> bool:
    if answer := frame.get(_CORRECTIONS[term]):
        return answer == 'YES'
    return term in frame.values('CorrectedImage')


def _check_corrected(frame: Attributes) -> None:
    if not _is_corrected(frame, 'ATTN'):
        keyword = _CORRECTIONS['ATTN']
        keyword = keyword if frame.get(keyword) else 'CorrectedImage'
        raise _Unusable(
            f'its {_name(keyword)} names no attenuation correction',
            'open the corrected series',
        )


def _philips_factor(frame: Attributes, name: str) -> float:
    return float(frame.private(name) or 0)


def _weight(frame: Attributes) -> float:
    weight = _positive(frame, 'PatientWeight')
    weight /= 1000 if weight > _MAX_KILOGRAMS else 1
    least, most = _KILOGRAMS
    if not least <= weight <= most or weight == _PLACEHOLDER_KILOGRAMS:
        raise _Unusable(f'its {_name("PatientWeight")} is implausible', _FIX)
    return weight


def _dose(frame: Attributes, tracer: Attributes) -> float:
    """Return the injected Bq, unless they do not suit the weight."""
    stated = _positive(tracer, 'RadionuclideTotalDose')
    megabecquerels = stated if stated < _MAX_MEGABECQUERELS else stated / 1e6
    weight = _weight(frame)
    is_low = megabecquerels < _MIN_MEGABECQUERELS_PER_KG * weight or (
        stated <= _MAX_MILLICURIES and weight > _CHILD_KILOGRAMS
    )
    # SPECT also follows therapy, with far higher doses.
    is_high = frame.get('Modality') == 'PT' and (
        megabecquerels > _MAX_DOSE + _MAX_DOSE_PER_KG * weight
    )
    if is_low or is_high:
        raise _Unusable(
            f'its {_name("RadionuclideTotalDose")} is implausibly '
            f'{"low" if is_low else "high"} for its {_name("PatientWeight")}',
            f'{_FIX} to Bq (not mCi) and kg',
        )
    return megabecquerels * 1e6


def _decayed_dose(frame: Attributes, start: float | None) -> float:
    """Return the dose in Bq, at the time that the frame's values are for."""
    tracers = _required(frame, 'RadiopharmaceuticalInformationSequence')
    if len(tracers) > 1:
        raise _Unusable('it lists several tracers', 'export it as SUV')
    tracer = Attributes(tracers, frame.vendor)
    dose = _dose(frame, tracer)
    # Enhanced PET has DecayCorrected in place of DecayCorrection.
    correction = frame.get('DecayCorrection') or (
        {'YES': 'START', 'NO': 'NONE'}.get(frame.get('DecayCorrected'))
    )
    if correction == 'ADMIN':
        return dose
    half_life = _half_life(tracer)
    if correction == 'START':
        moment = (
            _stated_start(frame) or start or _worked_back(frame, half_life)
        )
    elif correction == 'NONE':
        moment = _acquired(frame) + _mean_activity_time(frame, half_life)
    else:
        raise _lacks('DecayCorrection')
    elapsed = _since_injection(frame, tracer, moment, half_life)
    return dose * 0.5 ** (elapsed / half_life)


def _half_life(tracer: Attributes) -> float:
    if not tracer.get('RadionuclideHalfLife'):
        for nuclide in tracer.get('RadionuclideCodeSequence') or []:
            for codes, name in _NUCLIDES.items():
                if nuclide.get('CodeValue') in codes:
                    return HALF_LIVES[name]
    return _positive(tracer, 'RadionuclideHalfLife')


def _stated_start(frame: Attributes) -> float | None:
    """Return the time that the scanner says it corrected to, if it does."""
    candidates = (
        *(frame.by_creator(*place) for place in _DECAY_TIMES),
        frame.private('decay time'),
        frame.get('DecayCorrectionDateTime'),
    )
    return next((_seconds(frame, text) for text in candidates if text), None)


def _worked_back(frame: Attributes, half_life: float) -> float:
    """Return the start of the scan, from a frame's own times."""
    acquired, offset = _acquired(frame), frame.number('FrameReferenceTime')
    series = _moment(frame, 'SeriesDate', 'SeriesTime')
    can_work_back = offset is not None and frame.get('ActualFrameDuration')
    # Post-processing may have replaced the series' time with a later one.
    if not can_work_back and series is not None and series <= acquired:
        return series
    if offset is None:
        raise _lacks('FrameReferenceTime')
    start = acquired - offset / 1000
    # GE's offset runs to the frame's start, as does any that leads back to
    # the series' time. Other scanners' run to the time of mean activity.
    if frame.vendor == 'GE' or abs(start - (series or 0)) <= _SAME_TIME:
        return start
    return start + _mean_activity_time(frame, half_life)


def _mean_activity_time(frame: Attributes, half_life: float) -> float:
    """Return the seconds into a frame at which activity equals its mean."""
    rate = math.log(2) / half_life
    decay = rate * _duration(frame)
    return math.log(decay / -math.expm1(-decay)) / rate


def _since_injection(
    frame: Attributes, tracer: Attributes, moment: float, half_life: float
) -> float:
    longest = _MAX_HALF_LIVES * half_life
    is_short_lived = longest < _DAY
    keyword = 'RadiopharmaceuticalStartDateTime'
    if len(tracer.get(keyword) or '') >= len('YYYYMMDDHHMM'):
        injected = _seconds(frame, tracer.get(keyword))
    elif is_short_lived:
        keyword = 'RadiopharmaceuticalStartTime'
        injected = _seconds(frame, _NO_DATE + _time(tracer, keyword))
    else:
        raise _lacks(keyword)
    elapsed = moment - injected
    if is_short_lived:
        # No tracer is left after a day, so times of day settle it. That
        # covers midnight, and anonymisers that shift only some of the dates.
        elapsed = (elapsed + _MAX_LEAD) % _DAY - _MAX_LEAD
        longest = min(longest, _DAY / 2)
    if not -_MAX_LEAD <= elapsed <= longest:
        raise _Unusable(
            f'its {_name(keyword)} is after the scan or too long before', _FIX
        )
    return elapsed


def _duration(frame: Attributes) -> float:
    enhanced = frame.number('FrameAcquisitionDuration')
    return (enhanced or _positive(frame, 'ActualFrameDuration')) / 1000


def _acquired(frame: Attributes) -> float:
    if stated := frame.get('FrameAcquisitionDateTime'):
        return _seconds(frame, stated)
    acquired = _moment(frame, 'AcquisitionDate', 'AcquisitionTime')
    if acquired is not None:
        return acquired
    if stated := frame.get('AcquisitionDateTime'):
        return _seconds(frame, stated)
    raise _lacks('AcquisitionTime')


def _moment(frame: Attributes, date: str, time: str) -> float | None:
    if not frame.get(time):
        return None
    day = frame.get(date) or frame.get('SeriesDate') or _NO_DATE
    return _seconds(frame, f'{day}{_time(frame, time)}')


def _time(attributes: Attributes, keyword: str) -> str:
    # Older files write a time with colons.
    return str(_required(attributes, keyword)).replace(':', '')


def _seconds(frame: Attributes, text: str | bytes) -> float:
    """Return a DICOM date and time as seconds on the scanner's clock."""
    text = text.decode() if isinstance(text, bytes) else str(text)
    moment: Any = valuerep.DT(text.strip())
    zone = frame.get('TimezoneOffsetFromUTC')
    if moment.tzinfo and zone:
        moment = moment.astimezone(datetime.strptime(zone, '%z').tzinfo)
    return (moment.replace(tzinfo=None) - datetime.min).total_seconds()


def _required(attributes: Attributes, keyword: str) -> Any:
    if (value := attributes.get(keyword)) is None:
        raise _lacks(keyword)
    return value


def _positive(attributes: Attributes, keyword: str) -> float:
    number = attributes.number(keyword)
    if number is None or not 0 < number < math.inf:
        raise _lacks(keyword)
    return number


def _lacks(keyword: str) -> _Unusable:
    return _Unusable(f'its header has no usable {_name(keyword)}')


def _name(keyword: str) -> str:
    group, element = divmod(datadict.keyword_dict[keyword], 2**16)
    return f'{keyword} ({group:04X},{element:04X})'
