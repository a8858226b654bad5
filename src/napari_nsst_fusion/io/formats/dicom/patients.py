"""Telling whether two images show one patient, without keeping who it is."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....image import SpatialImage

if TYPE_CHECKING:
    from .attributes import Attributes

#: The key of `SpatialImage.metadata` that holds a `Patient`.
PATIENT_KEY = 'dicom_patient'
#: What anonymisers and scanners write in place of a name or an ID.
_PLACEHOLDER = re.compile(
    r'(anon|anonymous|anonymi[sz]ed|anonym|deidentified|removed|redacted'
    r'|unknown|none|null|na|noname|noid|patient|name|id|0|x)*'
)
#: Birth dates up to this one are defaults, such as 00010101 and 18581117.
_LAST_DEFAULT_BIRTH = '19010101'


@dataclass(frozen=True, repr=False)
class Patient:
    """Digests of a patient's details. Those that are unknown are empty."""

    identifier: str
    issuer: str
    birth_year: str
    birth_date: str
    #: The words of the family and given names, and their first letters.
    words: frozenset[str]
    initials: frozenset[str]

    def __repr__(self) -> str:
        return '<patient>'


def same_patient(a: SpatialImage, b: SpatialImage) -> bool | None:
    """Tell whether two images that were read from DICOM show one patient.

    Patient IDs decide, unless one is missing or their issuers differ; then
    names and birth dates do. docs/dicom.md has the whole rule.

    Returns
    -------
    bool or None
        None if it cannot be told, as for other formats or blanked headers.

    Examples
    --------
    >>> plane = SpatialImage([[0, 1], [2, 3]])
    >>> same_patient(plane, plane) is None
    True
    """
    one, other = a.metadata.get(PATIENT_KEY), b.metadata.get(PATIENT_KEY)
    if one is None or other is None:
        return None
    birth = _agree(one.birth_date, other.birth_date)
    if birth is None and _agree(one.birth_year, other.birth_year) is False:
        birth = False
    name = _names_agree(one, other)
    identifier = _agree(one.identifier, other.identifier)
    if _agree(one.issuer, other.issuer) is False:
        identifier = None

    if identifier is False or birth is False:
        return False
    if identifier:
        # Names change and are misspelt, but IDs such as '1' are also reused.
        return name is not False or birth is True
    if name is False:
        return False
    return True if name and birth else None


def patient_of(frame: Attributes) -> Patient:
    """Return what `same_patient` needs from a header."""
    birth = re.sub(r'\D', '', str(frame.get('PatientBirthDate') or ''))
    birth = birth if birth > _LAST_DEFAULT_BIRTH else ''
    # A name may be given in up to three scripts, of which the first is used.
    name = str(frame.get('PatientName') or '').lstrip('=').split('=')[0]
    words = words_of(' '.join(name.split('^')[:2]))
    return Patient(
        identifier=digest(
            ''.join(words_of(frame.get('PatientID'))).lstrip('0')
        ),
        issuer=digest(''.join(words_of(frame.get('IssuerOfPatientID')))),
        birth_year=digest(birth[:4]),
        # Anonymisers that keep only the year write the first of January.
        birth_date='' if birth.endswith('0101') else digest(birth),
        words=frozenset(digest(_consonants(word)) for word in words),
        initials=frozenset(digest(word[0]) for word in words),
    )


def words_of(value: object) -> list[str]:
    """Split text, less its case and accents; a placeholder has no words."""
    text = unicodedata.normalize('NFKD', str(value or '').casefold())
    text = ''.join(c for c in text if not unicodedata.combining(c))
    words = re.findall(r'[^\W_]+', text.replace("'", ''))
    return [] if _PLACEHOLDER.fullmatch(''.join(words)) else words


def _consonants(word: str) -> str:
    """Make spellings such as Müller, Mueller and Muler equal."""
    if len(word) == 1:
        return word
    rest = re.sub(r'[aeiouyhøæœ]', '', word[1:])
    # The full stop keeps a short name, such as Joe, from being an initial.
    return re.sub(r'(\D)\1+', r'\1', word[0] + rest) + '.'


def digest(text: str) -> str:
    return text and hashlib.sha256(text.encode()).hexdigest()


def _agree(one: str, other: str) -> bool | None:
    return one == other if one and other else None


def _names_agree(one: Patient, other: Patient) -> bool | None:
    if not (one.words and other.words):
        return None
    return (
        one.words <= other.words | other.initials
        or other.words <= one.words | one.initials
    )
