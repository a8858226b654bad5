"""Choosing the planes and sources of a figure, and saving it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import io
from ...errors import FusionError, Keyword
from ...fusion.result import FusionResult
from ...geometry import sections as cutting
from ...geometry.orientation import frame_axes
from ...geometry.sections import PICTURE_PLANES, SCAN_PLANES, Section
from ...image import ImageLike, SpatialImage, corners_of
from ...methods import method_for
from ...methods.colour import has_colour
from ..legend import swatch
from ..measuring import is_projection, originals
from ..outputs import PathName
from ..regions import outlines
from .outlines import middle_of, named_colours, outlines_in
from .panels import Key, Look, channel_keys, colour_keys, look_of, source_key

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = ('.png', '.pdf', '.svg')
MAX_PANELS = 200
_MOST_ACROSS, _MOST_NAMED = 6, 12
_NORMALS = {
    name: normal
    for names in (SCAN_PLANES, PICTURE_PLANES)
    for normal, name in names.items()
}


def figure(
    result: FusionResult,
    *,
    plane: str | None = None,
    slices: int | None = None,
    point: Sequence[float] | str | None = None,
    frame: Mapping[str, int] | None = None,
    sources: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
    regions: ImageLike = None,
    width: float = 7.0,
) -> Figure:
    """Draw sources beside their result, with colour bars and a scale bar.

    Scans are shown as radiologists read them, with marks of orientation. No
    display is needed, and pyplot is not used. Of a lazy result, only the
    blocks that the planes cross are computed.

    Parameters
    ----------
    result : FusionResult
        From `fuse_images`.
    plane : {'axial', 'coronal', 'sagittal', 'xy', 'xz', 'yz'}, optional
        Show only this one. By default a volume shows all three.
    slices : int, optional
        Show a lightbox of so many evenly spread planes, by default axial.
    point : (x, y, z) or 'hottest', optional
        Where the planes cross, in the result's world and units; by default
        its middle. 'hottest' reads the functional source to find its peak.
    frame : dict, optional
        An index by axis letter, such as ``{'t': 4, 'c': 1}``. By default the
        first time point, with all channels in their colours.
    sources : sequence of int, optional
        Those to show, counted from 0; ``[]`` for the result alone. By default
        all of up to five, three slices of a stack, and none of a mosaic.
    names : sequence of str, optional
        What to call each of the result's sources.
    regions : image of labels or path, optional
        As for `measure`. They are outlined in every panel, and by default the
        planes cross in them.
    width : float
        The greatest width, in inches. Text is 7 points.

    Returns
    -------
    matplotlib.figure.Figure
        Its ``savefig`` writes PNG at 300 dots per inch, PDF or SVG.

    Examples
    --------
    >>> import napari_nsst_fusion as nf
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> t1, _, _, pet = head_phantom(spacing=6)
    >>> result = nf.fuse_images([t1, pet], colormap='inferno')
    >>> figure(result, point='hottest').savefig('figure.pdf')
    """
    from matplotlib.colors import to_rgb

    from .page import Panel, draw

    if not isinstance(result, FusionResult):
        raise FusionError(
            f'A figure needs a result with its sources, not a '
            f'{type(result).__name__}; give what fuse_images returns.'
        )
    if not (isinstance(width, Real) and 2 <= float(width) <= 30):
        raise _invalid('width', width, '2 to 30 inches')
    image, frame = result.image, _checked_frame(result.image, frame or {})
    names, chosen = _names(result, names), _chosen(result, sources)
    labels = None if regions is None else outlines(result, regions)
    if labels and point is None and slices is None:
        point = middle_of(labels)
    sections = _sections(result, plane, slices, point, frame)
    if len(sections) * (len(chosen) + 1) > MAX_PANELS:
        raise FusionError(
            f'A figure holds up to {MAX_PANELS} panels; give fewer ',
            *(Keyword('slices'), '.'),
        )
    images = [*(result.sources[index] for index in chosen), image]
    planes = cutting.cut(images, sections, frame)

    # Images in the same units must share their ranges.
    channel, shared = frame.get('c'), method_for(result.recipe).keeps_units
    look = look_of(image, list(chain(*planes)), channel, shared)
    looks = [
        look if shared else _source_look(source, cuts, look)
        for source, cuts in zip(images, planes, strict=True)
    ]
    keys = [
        [key for i in chosen if (key := source_key(result, i, names[i]))],
        _result_keys(result, look, names, sections, frame),
    ]
    lines = outlines_in(labels, sections, frame) if labels else None
    if labels and len(named := named_colours(labels)) <= _MOST_NAMED:
        keys[-1] += [Key(n, swatch(np.array(to_rgb(c)))) for n, c in named]

    titles = [*(names[index] for index in chosen), 'fused' * bool(chosen)]
    captions = [_caption(section, image.units) for section in sections]

    def panel(i: int, s: int, above: str, left: str) -> Panel:
        rgb = looks[i].rgb(planes[i][s])
        return Panel(rgb, sections[s], above, left, lines[s] if lines else ())

    numbers, places = range(len(images)), range(len(sections))
    if slices is None and chosen:
        rows = [
            [
                panel(i, s, titles[i] * (s == 0), captions[s] * (i == 0))
                for i in numbers
            ]
            for s in places
        ]
    else:
        across = _columns(len(sections))
        rows = [
            [
                panel(i, s, captions[s] * (i == 0), titles[i] * (s == start))
                for s in places[start : start + across]
            ]
            for start in places[::across]
            for i in numbers
        ]
    return draw(rows, keys, image.units, width, _frame_note(image, frame))


def check_figure_name(path: PathName) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise FusionError(
            f'{path} is no name for a figure; end it with one of '
            f'{" ".join(SUFFIXES)}.'
        )


def save_figure(page: Figure, path: PathName, *, overwrite: bool) -> None:
    """Write a figure whole or not at all, with text that can be edited."""
    from matplotlib import rc_context

    check_figure_name(path)
    with (
        rc_context({'pdf.fonttype': 42, 'svg.fonttype': 'none'}),
        io.atomic.replacing(path, overwrite=overwrite) as temporary,
    ):
        page.savefig(temporary, dpi='figure')


def _invalid(name: str, value: Any, wanted: str) -> FusionError:
    return FusionError(Keyword(name, value), f' is not valid; give {wanted}.')


def _checked_frame(
    image: SpatialImage, frame: Mapping[str, int]
) -> dict[str, int]:
    lengths = {letter: image.length(letter) for letter in frame_axes(image)}
    for letter, index in frame.items():
        if index not in range(lengths.get(letter, 0)):
            wanted = ', '.join(f'{a} under {n}' for a, n in lengths.items())
            raise _invalid('frame', frame, wanted or 'none for this result')
    return dict(frame)


def _names(result: FusionResult, given: Sequence[str] | None) -> list[str]:
    # A reopened result knows of its sources only through its recipe.
    count = len(result.sources) or len(result.recipe.limits or ())
    if given is None:
        stated = [source.name for source in result.sources] or [''] * count
        return [name or f'source {n}' for n, name in enumerate(stated, 1)]
    if isinstance(given, str) or len(given) != count:
        raise _invalid('names', given, f'one for each of the {count} sources')
    return list(map(str, given))


def _chosen(result: FusionResult, given: Sequence[int] | None) -> list[int]:
    count = len(result.sources)
    if given is not None:
        if not np.iterable(given) or any(i not in range(count) for i in given):
            raise _invalid('sources', given, f'a list of 0 to {count - 1}')
        return list(given)
    if count < _MOST_ACROSS:
        return list(range(count))
    if is_projection(result.recipe):
        return [count * quarter // 4 for quarter in (1, 2, 3)]
    return []


def _sections(
    result: FusionResult,
    plane: str | None,
    slices: int | None,
    point: Sequence[float] | str | None,
    frame: Mapping[str, int],
) -> list[Section]:
    image = result.image
    normals = cutting.normals_of(image)
    if plane is not None:
        fitting = [name for name in _NORMALS if _NORMALS[name] in normals]
        if plane not in fitting:
            raise _invalid('plane', plane, ' or '.join(fitting))
        normals = _NORMALS[plane]
    if slices is None:
        place = _crossing(result, point, frame)
        return cutting.sections_through(image, place, normals)
    if not isinstance(slices, Integral) or slices < 1:
        raise _invalid('slices', slices, 'a count of 1 or more')
    if point is not None:
        raise FusionError(
            'A lightbox spans the volume; give ',
            *(Keyword('slices'), ' or ', Keyword('point'), ', not both.'),
        )
    return cutting.sections_along(image, normals[0], slices)


def _crossing(
    result: FusionResult, point: Any, frame: Mapping[str, int]
) -> Sequence[float] | None:
    image = result.image
    if point is None:
        return None
    if isinstance(point, str) and point == 'hottest':
        return _hottest(result, frame)
    if np.shape(point) != (3,) or np.asarray(point).dtype.kind not in 'iuf':
        raise _invalid('point', point, 'x, y and z, or hottest')
    voxel = np.linalg.solve(image.affine, (*point, 1))[:3]
    last = corners_of(image.spatial_shape)[:3, -1]
    if not (abs(voxel - last / 2) <= last / 2 + 1).all():
        middle = (image.affine @ (*last / 2, 1))[:3]
        raise FusionError(
            Keyword('point', point),
            ' is outside the result; give one in its world, where its middle '
            'is {:.4g} {:.4g} {:.4g}.'.format(*middle),
        )
    return point


def _hottest(result: FusionResult, frame: Mapping[str, int]) -> list[float]:
    """Return the place of the highest uptake that the result shows."""
    roles = zip(result.inputs, result.recipe.roles or (), strict=False)
    uptake = [
        index
        for index, (source, role) in enumerate(roles)
        if role == 'functional' and not source.is_colour
    ]
    if not uptake:
        raise FusionError(
            Keyword('point', 'hottest'),
            ' needs a grey PET or SPECT among the sources; give x, y and z.',
        )
    source = originals(result.image, result.inputs, result.recipe)[uptake[0]]
    if (peak := source.at_frame(frame).hottest()) is None:
        raise FusionError(
            Keyword('point', 'hottest'),
            ' finds no uptake within the result; give x, y and z.',
        )
    return list(result.image.affine @ (*peak.voxel, 1))[:3]


def _source_look(
    source: SpatialImage, planes: Sequence[np.ndarray], fused: Look
) -> Look:
    """Give a source's channels the colours that they have in the result."""
    look = look_of(source, planes, None, False)
    is_alike = not source.is_colour and len(look.colours) == len(fused.colours)
    return look._replace(colours=fused.colours) if is_alike else look


def _result_keys(
    result: FusionResult,
    look: Look,
    names: Sequence[str],
    sections: Sequence[Section],
    frame: Mapping[str, int],
) -> list[Key]:
    if not result.image.is_colour:
        return channel_keys(result, look, frame.get('c'))
    if is_projection(result.recipe) or not (
        keys := colour_keys(result, names)
    ):
        return []
    # Where a source has colours of its own, fusion adds none.
    in_colour = [source for source in result.sources if source.is_colour]
    planes = cutting.cut(in_colour, sections, frame)
    return [] if any(has_colour(p) for cuts in planes for p in cuts) else keys


def _columns(count: int) -> int:
    """Spread planes evenly over as few rows as hold them."""
    lines = -(-count // _MOST_ACROSS)
    return -(-count // lines)


def _caption(section: Section, units: str) -> str:
    if section.position is None:
        return section.name * bool(section.marks)
    shown = {'pixel': '', 'um': ' µm'}.get(units, f' {units}')
    digits = 3 - int(np.log10(max(section.size)) // 1)
    position = round(section.position, digits)
    return f'{section.normal} = {position:z.7g}{shown}'


def _frame_note(image: SpatialImage, frame: Mapping[str, int]) -> str:
    words = {'t': 'time point', 'c': 'channel', 'q': 'image'}
    return ', '.join(
        f'{words[a]} {frame.get(a, 0) + 1} of {image.length(a)}'
        for a in frame_axes(image)
        if image.length(a) > 1 and (a != 'c' or a in frame or image.is_colour)
    )
