"""The figures of ``nsst-fusion fuse``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import Any

from .. import io
from ..errors import FusionError, Keyword
from ..fusion.result import FusionResult
from ..io.layout import arranged
from ..lazy.execution import is_lazy
from ..workflow.figures.figure import check_figure_name, figure, save_figure
from ..workflow.files import is_resumable
from .terminal import say


def check_figure_flags(args: Namespace) -> None:
    """Refuse what can be told to be wrong before the fusion starts."""
    for path in args.figure:
        check_figure_name(path)
    if any(_choices(args).values()) and not args.figure:
        raise FusionError('There is no figure to lay out; add --figure FILE.')


def save_figures(args: Namespace, result: FusionResult, regions: Any) -> None:
    if is_lazy(result.image.data) and is_resumable(args.output):
        # Planes across those that were fused would each need a whole fusion.
        stored = arranged(io.read(args.output), result.image.axes)
        result = replace(result, image=replace(result.image, data=stored.data))
    try:
        page = figure(result, regions=regions, **_choices(args))
    except FusionError as error:
        raise FusionError(*map(_as_flag, error.args)) from None
    for path in args.figure:
        save_figure(page, path, overwrite=args.overwrite)
        if not args.quiet:
            say(f'wrote {path}')


def _choices(args: Namespace) -> dict[str, Any]:
    point = args.figure_point
    if point in (['hottest'], [None]):
        (point,) = point
    elif point and (len(point) != 3 or {*map(type, point)} != {float}):
        raise FusionError('Give --figure-point as X Y Z, or as hottest.')
    return {
        'plane': args.figure_plane,
        'slices': args.figure_slices,
        'point': point,
    }


def _as_flag(part: object) -> object:
    if isinstance(part, Keyword):
        return replace(part, name=f'figure_{part.name}')
    return part
