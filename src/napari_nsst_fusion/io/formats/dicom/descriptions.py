"""Keeping of a series description only the words that name no person.

People type names and birth dates into it, in more spellings than can be
searched for. So only listed words are kept.
"""

from __future__ import annotations

import re
import unicodedata

from .attributes import Attributes
from .patients import words_of

_SEQUENCES = """
    t1 t1w t1c t1ce t1gd t1map t2 t2w t2s t2star t2map pd pdw flair stir spair
    spir tirm dir psir dwi dti dki adc trace tracew diff diffusion swi swan
    qsm tof mra mrv mrcp bold fmri asl pcasl cbf cbv perf perfusion dce dsc
    mprage mp2rage spgr fspgr bravo vibe lava thrive haste ssfse space cube
    ciss fiesta trufi ssfp bssfp blade propeller dixon mdixon ute zte se tse
    fse gre ffe tfe tfl fl2d fl3d epi ep2d ir fs fatsat fat water phase
    magnitude opp cine mt
"""
_SCANS = """
    ct cta cbct ldct mr mri pet pt spect nm ac nac ctac mrac umap wb fdg psma
    fet flt dota dotatate dotatoc amyloid suv osem psf recon static dynamic
    gated scout localizer localiser survey topogram surview routine angio
    contrast ce gd km pre post native nativ arterial venous portal delayed
    dose soft tissue bone standard thin thick iso mip mpr fused fusion map
    2d 3d 4d ax axi axial tra transverse sag sagittal cor coronal obl oblique
    lat lateral ap left right
"""
_ANATOMY = """
    head brain neck orbit chest thorax lung heart cardiac breast abd abdomen
    liver kidney pelvis prostate spine cervical thoracic lumbar shoulder hip
    knee ankle wrist whole body
"""
_SAFE_WORDS = frozenset((_SEQUENCES + _SCANS + _ANATOMY).split())
#: A thickness or a b-value. A bare number may be part of a date.
_SAFE_NUMBER = re.compile(r'\d(\.\d{1,3})? ?mm|b(0|50|[1-9]00|[1-3][05]00)')
_WORD = re.compile(r'\d+(?:[.,]\d+)* ?mm(?![^\W_])|[^\W_]+', re.IGNORECASE)
#: A patient may be called Head or Lung, so these are searched for too.
_IDENTIFIERS = (
    'PatientName',
    'OtherPatientNames',
    'PatientBirthName',
    'PatientID',
    'OtherPatientIDs',
    'AccessionNumber',
)


def safe_description(frame: Attributes) -> str:
    """Return the words of the series description that are known to be safe."""
    text = description_of(frame)
    details = ' '.join(str(frame.get(key) or '') for key in _IDENTIFIERS)
    personal = {word for word in words_of(details) if len(word) > 1}
    if personal.intersection(words_of(text)):
        return ''
    words = _WORD.findall(text)
    kept = [
        word
        for word in words
        if word.lower() in _SAFE_WORDS or _SAFE_NUMBER.fullmatch(word.lower())
    ]
    return text if kept == words and text.isascii() else ' '.join(kept)


def description_of(frame: Attributes) -> str:
    text = ' '.join(frame.values('SeriesDescription'))
    return unicodedata.normalize('NFC', ' '.join(text.split()))
