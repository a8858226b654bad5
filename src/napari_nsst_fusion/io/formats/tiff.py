"""TIFF, OME-TIFF and ImageJ stacks: their series, axes and calibration."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL.ExifTags import Base as Tag
from tifffile import PHOTOMETRIC

from ...errors import FusionError
from ...image import Array, SpatialImage
from .. import annotation, units
from ..channels import colour_of_ramp, colour_of_rgba
from ..layout import grid_affine, samples_last, squeezed, upright
from ..photographs import CAMERA_TAGS, camera_details
from .tiff_pages import check_complete, read_series

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)


@dataclass
class _Description:
    steps: dict[str, float] = field(default_factory=dict)
    origin: dict[str, float] = field(default_factory=dict)
    units: str = 'pixel'
    metadata: dict[str, Any] = field(default_factory=dict)
    note: dict[str, Any] = field(default_factory=dict)


def read_all(path: Path) -> list[SpatialImage]:
    with _opened(path) as tiff:
        check_complete(path, tiff)
        found = [
            (index, series)
            for index, series in enumerate(tiff.series)
            if index == 0 or not series.keyframe.is_reduced
        ]
        return [
            _image(path, tiff, series, index, named=len(found) > 1)
            for index, series in found
        ]


def read_metadata(path: Path) -> dict[str, Any]:
    with _opened(path) as tiff:
        return _from_camera(tiff.pages.first)


def source_files(path: Path) -> list[Path]:
    with _opened(path) as tiff, tifffile.TiffFile(path) as given:
        companion = _companion(path, given) or path
        pages = (
            page
            for series in tiff.series
            if tiff.is_ome or series.is_multifile
            for page in series
        )
        files = {Path(page.parent.filehandle.path) for page in pages if page}
    return [path, companion, *sorted(files)]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # tifffile logs damage and carries on; it is found and raised here instead.
    quiet = logging.NullHandler()
    tifffile.logger().addHandler(quiet)
    try:
        with tifffile.TiffFile(path) as tiff:
            if not (options := _reopening_options(path, tiff)):
                yield tiff
                return
        with tifffile.TiffFile(options.pop('file', path), **options) as tiff:
            yield tiff
    finally:
        tifffile.logger().removeHandler(quiet)


def _reopening_options(path: Path, tiff: Any) -> dict[str, Any]:
    """Return what tifffile needs to be told to find the right series."""
    if companion := _companion(path, tiff):
        if companion.suffix.lower() not in ('.ome', '.xml'):
            return {'file': companion, 'is_mmstack': False}
        return {
            'omexml': companion.read_text('utf-8-sig'),
            'is_mmstack': False,
        }
    # Micro-Manager's own index has no calibration, and merges the positions.
    if tiff.is_mmstack and 'TiffData' in (tiff.ome_metadata or ''):
        return {'is_mmstack': False}
    # A stack that was saved plane by plane has a series for each.
    is_loose = (
        tiff.is_shaped
        and 1 < len(tiff.series) == len(tiff.pages)
        and len({series.shape for series in tiff.series}) == 1
    )
    return {'is_shaped': False} if is_loose else {}


def _companion(path: Path, tiff: Any) -> Path | None:
    """Return the other file that holds an OME-TIFF's XML, if there is one."""
    if 'BinaryOnly' not in (tiff.ome_metadata or ''):
        return None
    pointer = ElementTree.fromstring(tiff.ome_metadata).find('{*}BinaryOnly')
    if pointer is None:
        return None
    companion = path.parent / pointer.get('MetadataFile', '')
    if companion.is_file():
        return companion
    if tiff.is_mmstack or len(tiff.pages) == 1:
        return None
    raise FusionError(
        f'The axes and voxel sizes of {path} are in {companion.name}, which '
        'is missing; keep the two files together.'
    )


def _image(
    path: Path, tiff: Any, series: Any, index: int, named: bool
) -> SpatialImage:
    page = series.keyframe
    data, axes = samples_last(read_series(path, series), _axes(path, series))
    found = _Description()
    if series.kind == 'ome':
        found = _from_ome(_ome_images(path, tiff)[index], axes)
    elif tiff.is_imagej:
        found = _from_imagej(tiff.imagej_metadata, page)
    else:
        # Only here is a palette applied: in OME and ImageJ files it is a
        # display setting for measured values.
        data, axes = _as_shown(data, axes, page)
        found.metadata['orientation'] = page.tags.valueof('Orientation')
    if 'z' in (noted := found.note.get('axes', '')) and 'z' not in axes:
        at = sum(axis in axes for axis in noted.partition('z')[0])
        data = data[(slice(None),) * at + (None,)]
        axes = f'{axes[:at]}z{axes[at:]}'
    image = SpatialImage(
        data,
        grid_affine(axes, found.steps, found.origin) if found.steps else None,
        axes,
        found.units,
        name=f'{series.name or "series"} {index}' if named else '',
        metadata=found.metadata | _from_camera(page),
    )
    return annotation.restored(squeezed(image), found.note)


def _axes(path: Path, series: Any) -> str:
    page = series.keyframe
    is_rgb = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR
        and 'JPEG' in str(getattr(page.compression, 'name', ''))
    )
    if not is_rgb and page.photometric not in _GREY:
        raise FusionError(
            f'{path} is neither grey nor RGB (CMYK, Lab or raw sensor data); '
            'save it as RGB.'
        )
    names = {'X': 'x', 'Y': 'y', 'Z': 'z', 'T': 't', 'C': 'c'}
    if series.kind == 'mmstack':
        # Stage positions are no depth.
        names['R'] = 'q'
    if is_rgb and page.samplesperpixel in (3, 4):
        names['S'] = 's'
    axes = [names.get(axis, '') for axis in series.axes]
    for position in reversed(range(len(axes))):
        is_sample = series.axes[position] == 'S' or position > axes.index('x')
        wanted = 'cqt' if is_sample else 'ztqc'
        free = (axis for axis in wanted if axis not in axes)
        axes[position] = axes[position] or next(free, '')
    if '' in axes:
        raise FusionError(
            f'{path} has the axes {series.axes}, which are too many; save '
            'one position or view to a file.'
        )
    return ''.join(axes)


def _as_shown(data: Array, axes: str, page: Any) -> tuple[Array, str]:
    top = 2**page.bitspersample - 1
    if data.dtype == bool:
        is_indexed = page.photometric == PHOTOMETRIC.PALETTE
        top = 1 if is_indexed else 255
        data = data * np.uint8(top)
    if page.photometric == PHOTOMETRIC.PALETTE:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        is_grey = (table == table[:, :1]).all()
        bands = [
            _looked_up(data, band) for band in table.T[: 1 if is_grey else 3]
        ]
        data = bands[0] if is_grey else np.stack(bands, axis=-1)
        axes += '' if is_grey else 's'
    elif page.photometric == PHOTOMETRIC.MINISWHITE and data.dtype.kind == 'u':
        data = top - data
    return upright(data, axes, page.tags.valueof('Orientation', 1)), axes


def _looked_up(indices: Array, table: np.ndarray) -> Array:
    if isinstance(indices, np.ndarray):
        return table[indices]
    return indices.map_blocks(partial(np.take, table), dtype=table.dtype)


def _from_camera(page: Any) -> dict[str, Any]:
    tags = {name: page.tags.valueof(Tag[name]) for name in CAMERA_TAGS}
    exif = page.tags.valueof('ExifTag') or {}
    return {
        'icc_profile': page.iccprofile,
        'camera': camera_details(tags | exif) or None,
    }


def _imagej_channels(fields: dict[str, Any]) -> dict[str, Any]:
    if (count := fields.get('channels', 1)) == 1:
        return {}
    found: dict[str, Any] = {}
    # A label is a plane's; it names a channel if all its planes share it.
    labels = list(fields.get('Labels', ()))
    names = labels[:count]
    if len({*names} - {''}) == count and labels == names * (
        len(labels) // count
    ):
        found['channel_names'] = names
    if len(tables := fields.get('LUTs', ())) == count:
        found['channel_colours'] = [colour_of_ramp(t.T) for t in tables]
    if len(ends := fields.get('Ranges', ())) == 2 * count:
        found['channel_ranges'] = np.reshape(ends, (-1, 2)).tolist()
    return found


def _from_imagej(fields: dict[str, Any], page: Any) -> _Description:
    step = units.seconds(fields.get('finterval'), fields.get('tunit', 's'))
    found = _Description(
        metadata={'time_step': step if 'frames' in fields else None}
        | _imagej_channels(fields),
        note=annotation.from_text(fields.get('Info')),
    )
    name = fields.get('unit')
    found.units = units.length_unit(name)[0]
    if found.units != 'pixel':
        across, down = (1 / (count or 1) for count in page.get_resolution())
        if (
            found.units == 'um'
            and page.resolutionunit == tifffile.RESUNIT.CENTIMETER
        ):
            # Micro-Manager names microns, and counts pixels per centimetre.
            fields = fields | {'xunit': 'cm', 'yunit': 'cm'}
        steps = {'x': across, 'y': down, 'z': fields.get('spacing', 1.0)}
        # ImageJ leaves out a step of 1, be it measured or never entered.
        if 'slices' in fields and not fields.get('spacing'):
            found.metadata['z_step_assumed'] = True
        for axis, value in steps.items():
            unit = fields.get(f'{axis}unit', name)
            found.steps[axis] = units.convert(value, unit, found.units)
            # ImageJ stores the index at which the coordinate is zero.
            zero = fields.get(f'{axis}origin', 0)
            found.origin[axis] = -zero * found.steps[axis]
    return found


def _ome_images(path: Path, tiff: Any) -> list[ElementTree.Element]:
    """Return the XML of each series: the images whose pixels are at hand."""
    root = ElementTree.fromstring(tiff.ome_metadata)
    images = root.findall('{*}Image/{*}Pixels/{*}TiffData/../..')
    if len(images) == len(tiff.series):
        return images
    return [
        image
        for image in images
        if any(
            file.text == root.get('UUID')
            or (path.parent / file.get('FileName', '')).is_file()
            for file in image.iterfind('.//{*}UUID')
        )
    ]


def _from_ome(image: ElementTree.Element, axes: str) -> _Description:
    pixels = image.findall('{*}Pixels')[0]
    channels = pixels.findall('{*}Channel') if 'c' in axes else []
    names = [channel.get('Name') for channel in channels]
    colours = [colour_of_rgba(channel.get('Color')) for channel in channels]
    step = units.seconds(
        float(pixels.get('TimeIncrement', 0)),
        pixels.get('TimeIncrementUnit', 's'),
    )
    found = _Description(
        metadata={
            'time_step': step if 't' in axes else None,
            'channel_names': names if names and all(names) else None,
            'channel_colours': colours if any(colours) else None,
        },
        note=annotation.from_text(image.findtext('{*}Description')),
    )
    if not float(pixels.get('PhysicalSizeX', 0)):
        return found
    found.units = units.length_unit(pixels.get('PhysicalSizeXUnit', 'um'))[0]
    planes = (p.attrib for p in pixels.iterfind('{*}Plane'))
    corner = next((p for p in planes if p.get('TheZ') == '0'), {})
    # Our own volumes stay volumes even when they are one plane thick.
    for axis in 'xyz' if 'z' in found.note.get('axes', '') + axes else 'xy':
        size, place = f'PhysicalSize{axis.upper()}', f'Position{axis.upper()}'
        found.steps[axis] = units.convert(
            float(pixels.get(size, 0)),
            pixels.get(f'{size}Unit', 'um'),
            found.units,
        ) or max(found.steps.values())
        if axis == 'z' and not float(pixels.get(size, 0)):
            found.metadata['z_step_unknown'] = True
        # A position without a unit of length is in the stage's own steps.
        unit = corner.get(f'{place}Unit')
        if units.length_unit(unit)[0] != 'pixel' or unit == found.units:
            found.origin[axis] = units.convert(
                float(corner.get(place, 0)), unit, found.units
            )
    return found
