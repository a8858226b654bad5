"""What a BIDS sidecar says of a scan's units, and of a PET's dose."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from .dicom.suv import BECQUERELS, SUV_KEY, Injection, SuvFactors

_NUCLIDE = re.compile(r'([a-z]+)\W?(\d+)|(\d+)\W*([a-z]+)')


def sidecar_metadata(path: Path) -> dict[str, Any]:
    """Take nothing personal: weight and dose stay hidden in the factors."""
    try:
        fields = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    modality, units = fields.get('Modality'), fields.get('Units')
    found = {'modality': modality, 'value_units': units}
    metadata: dict[str, Any] = {
        key: value for key, value in found.items() if isinstance(value, str)
    }
    if modality in ('PET', 'PT') or 'TracerName' in fields:
        units = metadata.get('value_units')
        factors = SuvFactors.of(_injection(fields), units)
        if units is None:
            factors = replace(
                factors, fault='its sidecar has no Units; add them'
            )
        metadata |= {'modality': 'PT', SUV_KEY: factors}
    return metadata


def _injection(fields: dict[str, Any]) -> Injection:
    def number(*keys: str) -> float | None:
        values = (fields.get(key) for key in keys)
        return next((v for v in values if type(v) in (int, float)), None)

    dose, minutes = number('InjectedRadioactivity'), None
    unit = BECQUERELS.get(
        str(fields.get('InjectedRadioactivityUnits')).lower()
    )
    start, end = number('InjectionStart'), number('ImageDecayCorrectionTime')
    is_corrected = str(fields.get('ImageDecayCorrected')).lower() == 'true'
    if fields.get('DecayCorrection') == 'ADMIN':
        minutes = 0.0
    elif is_corrected and start is not None and end is not None:
        minutes = (end - start) / 60
    nuclide = str(fields.get('TracerRadionuclide', '')).lower()
    if match := _NUCLIDE.search(nuclide):
        nuclide = (match[1] or match[4]) + (match[2] or match[3])
    return Injection(
        number('BodyWeight', 'PatientWeight'),
        dose * unit / 1e6 if dose and unit else None,
        minutes,
        number('RadionuclideHalfLife') or nuclide.replace('fluorine', 'f'),
    )
