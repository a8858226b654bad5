"""The ways to fuse sources that lie on one grid."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import FusionError
from ..image import Array
from ..recipe import Recipe
from ..registry import LOWPASS_RULES, RULES, Entry
from .base import Method
from .shearlet.method import Shearlet
from .shearlet.rules import DetailRule, rule_of_function


def method_for(recipe: Recipe) -> Method:
    """Return the method that the recipe's rule is, or belongs to."""
    rule = RULES[recipe.rule].load()
    if not isinstance(rule, DetailRule):
        return rule(recipe)
    lowpass = LOWPASS_RULES[recipe.lowpass].load()
    return Shearlet(recipe, rule=rule, lowpass=lowpass)


def register_rule(
    name: str,
    rule: Callable[[Array, int], Array] | type,
    *,
    halo: int = 0,
    help: str = 'is your own',  # noqa: A002
) -> None:
    """Add a value of the `rule` option, for every interface in this process.

    Parameters
    ----------
    name : str
        A rule that you registered under it before is replaced.
    rule : callable
        Called as `rule(bands, scale)` for each shearlet band. `bands` holds
        the sources' complex64 coefficients as (source, plane, y, x), after
        denoising and weighting, and `scale` counts from 0 at the finest. It
        returns the fused band, (plane, y, x). A subclass of `Method` is
        taken as it is.
    halo : int, optional
        How far the rule looks around a coefficient, in pixels.
    help : str, optional
        What it does, to follow its name in the dock's tooltip.

    Examples
    --------
    >>> import numpy as np, napari_nsst_fusion as nf
    >>> nf.register_rule('average', lambda bands, scale: bands.mean(axis=0))
    >>> a, b = np.random.default_rng(0).random((2, 32, 32))
    >>> plain = dict(lowpass='mean', denoise=False, limits=(0, 1))
    >>> fused = nf.fuse([a, b], rule='average', **plain)
    >>> np.allclose(fused, (a + b) / 2, atol=1e-5)
    True
    """
    if name in RULES and isinstance(RULES[name].code, str):
        raise FusionError(f'{name!r} is a built-in rule; choose another name.')
    is_method = isinstance(rule, type)
    code = rule if is_method else rule_of_function(name, rule, halo)
    RULES[name] = Entry(code, help)
