"""The rules and registration methods that options choose among, by name.

Built-in entries name their code instead of importing it, so that listing
them, as `nsst-fusion --help` does, loads no numerical library.
"""

from __future__ import annotations

import pkgutil
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """Some code, or its 'module:name' in this package; and what it does."""

    code: Any
    #: Follows the entry's name in a sentence.
    help: str

    def load(self) -> Any:
        if isinstance(self.code, str):
            return pkgutil.resolve_name(f'{__package__}.{self.code}')
        return self.code


#: Each is a `Method`, or a `DetailRule` for the shearlet method.
RULES = {
    'guided': Entry(
        'methods.shearlet.rules:GUIDED',
        'adds the strongest detail to a blend of the pixels, without halos',
    ),
    'energy-max': Entry(
        'methods.shearlet.rules:ENERGY_MAX',
        'takes the strongest real and imaginary parts',
    ),
    'absolute-max': Entry(
        'methods.shearlet.rules:ABSOLUTE_MAX',
        'takes the strongest coefficient',
    ),
    'focus': Entry(
        'methods.focus.method:Focus',
        'takes each band of detail from the sharpest frames',
    ),
    'views': Entry(
        'methods.views.method:Views',
        'takes each direction from the view that is sharp in it',
    ),
    'overlay': Entry(
        'methods.overlay:Overlay', 'blends whole pixels, as a viewer does'
    ),
}
LOWPASS_RULES = {
    'blend': Entry(
        'methods.shearlet.lowpass:blend_lowpass',
        'leans to the brightest, and screens functional sources over anatomy',
    ),
    'mean': Entry('methods.shearlet.lowpass:mean_lowpass', 'averages them'),
    'max': Entry(
        'methods.shearlet.lowpass:max_lowpass', 'takes the brightest'
    ),
}
#: Each is a module or an object with a `solve` function.
REGISTRATIONS = {
    'none': Entry(None, 'trusts the headers'),
    'rigid': Entry(
        'geometry.registration.linear:RIGID',
        'registers scans by mutual information',
    ),
    'affine': Entry(
        'geometry.registration.linear:AFFINE',
        'lets them scale and shear as well',
    ),
    'scale-shift': Entry(
        'geometry.registration.frames:SCALE_SHIFT',
        'aligns a focus stack whose frames shift and zoom',
    ),
    'similarity': Entry(
        'geometry.registration.frames:SIMILARITY',
        'aligns a hand-held focus stack, whose frames turn as well',
    ),
}
