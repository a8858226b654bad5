"""The methods, rules and registrations that options choose among, by name.

Entries name their code instead of importing it, so that listing them, as
`nsst-fusion --help` does, loads no numerical library.
"""

from __future__ import annotations

import pkgutil
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

from .errors import FusionError


class Entry(NamedTuple):
    """Some code, its entry point, or its 'module:name' in this package."""

    code: Any
    #: Follows the entry's name in a sentence.
    help: str

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.code, str)

    def load(self) -> Any:
        if self.is_built_in:
            return pkgutil.resolve_name(f'{__package__}.{self.code}')
        if not isinstance(self.code, EntryPoint):
            return self.code
        try:
            return self.code.load()
        except (ImportError, AttributeError) as error:
            raise FusionError(
                f'{self.code.name!r} {self.help}, and cannot be loaded '
                f'({error}); install that package again.'
            ) from error


#: Each makes a `Method` of a recipe.
METHODS = {
    'shearlet': Entry(
        'methods:shearlet_method', 'chooses detail band by band, by a rule'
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
#: The shearlet method's ways to choose detail, and to combine low bands.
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
    'deformable': Entry(
        'geometry.registration.deformable',
        'follows rigid with a smooth warp, for anatomy in another pose',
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
#: The tables that users add to, by the option that chooses from each.
EXTENSIBLE = {'method': METHODS, 'rule': RULES, 'lowpass': LOWPASS_RULES}


def _add_installed() -> None:
    points = entry_points()
    for option, table in EXTENSIBLE.items():
        for point in points.select(group=f'{__package__}.{option}'):
            origin = f'comes from {point.module}'
            table.setdefault(point.name, Entry(point, origin))


_add_installed()
