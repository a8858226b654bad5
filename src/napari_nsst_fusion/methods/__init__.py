"""The ways to fuse sources that lie on one grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..errors import FusionError
from ..image import Array
from ..recipe import Recipe
from ..registry import EXTENSIBLE, LOWPASS_RULES, METHODS, RULES, Entry
from .base import Method, Source
from .shearlet.method import Shearlet
from .shearlet.rules import DetailRule, rule_of_function


def method_for(recipe: Recipe) -> Method:
    return METHODS[recipe.method].load()(recipe)


def shearlet_method(recipe: Recipe) -> Shearlet:
    rule = RULES[recipe.rule].load()
    if not isinstance(rule, DetailRule):
        rule = rule_of_function(recipe.rule, rule, getattr(rule, 'halo', 0))
    lowpass = LOWPASS_RULES[recipe.lowpass].load()
    return Shearlet(recipe, rule=rule, lowpass=lowpass)


def register_rule(
    name: str,
    rule: Callable[[Array, int], Array],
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
        returns the fused band, (plane, y, x).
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
    if isinstance(rule, type) or name in METHODS:
        raise FusionError(
            f'{name!r} is a method, not a rule; choose another name, or use '
            'register_method.'
        )
    _register('rule', name, rule_of_function(name, rule, halo), help)


def register_lowpass(
    name: str,
    rule: Callable[[Array, Array, Sequence[Source]], Array],
    *,
    help: str = 'is your own',  # noqa: A002
) -> None:
    """Add a value of the `lowpass` option, as `register_rule` adds a rule.

    `rule(lows, weights, sources)` makes one (plane, y, x) low band of the
    (source, plane, y, x) `lows`, pixel by pixel. `weights` broadcasts against
    them, and each of the `sources` tells whether it is `functional`.

    Examples
    --------
    >>> import numpy as np, napari_nsst_fusion as nf
    >>> nf.register_lowpass('min', lambda lows, *_: lows.min(axis=0))
    >>> greys = [np.full((32, 32), level) for level in (0.25, 0.75)]
    >>> f'{nf.fuse(greys, lowpass="min", limits=(0, 1)).mean():.2f}'
    '0.25'
    """
    _register('lowpass', name, rule, help)


def register_method(
    name: str,
    method: type[Method],
    *,
    help: str = 'is your own',  # noqa: A002
) -> None:
    """Add a subclass of `methods.Method` as a value of the `method` option.

    Examples
    --------
    >>> import numpy as np, napari_nsst_fusion as nf
    >>> class Darkest(Method):
    ...     keeps_units = True
    ...
    ...     def fuse_block(self, blocks, margins, labelled):
    ...         return np.min(blocks, axis=0).astype(np.float32)
    >>> nf.register_method('darkest', Darkest)
    >>> nf.fuse([[[1, 5]] * 2, [[3, 2]] * 2], method='darkest')[0]
    array([1., 2.], dtype=float32)
    """
    if name in RULES:
        raise FusionError(f'{name!r} is a rule; choose another name.')
    _register('method', name, method, help)


def _register(option: str, name: str, code: object, summary: str) -> None:
    table = EXTENSIBLE[option]
    if name in table and table[name].is_built_in:
        raise FusionError(f'{name!r} is built-in; choose another name.')
    table[name] = Entry(code, summary)
