"""Saving OME-TIFF, or an ImageJ hyperstack under a plain .tif ending."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...errors import FusionError
from ...image import MILLIMETRES_PER_UNIT, SpatialImage
from .. import annotation
from ..channels import per_channel, ramp_of_colour, rgba_of_colour
from ..layout import arranged, as_ome, grid_of
from ..photographs import camera_tags, profile_of
from ..values import finite_extremes, slabs
from .registry import suffix_of

_MAX_CLASSIC_BYTES = 2**32 - 2**27


def check_holds(image: SpatialImage) -> None:
    as_ome(image, 'OME-TIFF')


def write(path: Path, image: SpatialImage) -> list[str]:
    for_imagej = '.ome.' not in suffix_of(path) and _suits_imagej(image)
    image, losses = as_ome(
        _narrowed(image), 'TIFF' if for_imagej else 'OME-TIFF'
    )
    image = arranged(image, 'tzcyxs') if for_imagej else image
    page_shape = image.shape[image.axes.index('y') :]
    pages = (
        page.tobytes()
        for slab in slabs(image.data, whole_axes=len(page_shape))
        for page in slab.reshape(-1, *page_shape)
    )
    tifffile.imwrite(
        path,
        pages,
        shape=image.shape,
        dtype=image.data.dtype,
        byteorder='<',
        bigtiff=_is_big(image),
        photometric='rgb' if image.is_colour else 'minisblack',
        iccprofile=profile_of(image),
        extratags=[_tag(*entry) for entry in camera_tags(image).items()],
        **_for_imagej(image) if for_imagej else _for_ome(image),
    )
    return losses


def _page_count(image: SpatialImage) -> int:
    return math.prod(image.shape) // math.prod(map(image.length, 'yxs'))


def _is_big(image: SpatialImage) -> bool:
    return image.data.nbytes + 1024 * _page_count(image) > _MAX_CLASSIC_BYTES


def _tag(code: int, value: Any) -> tuple[Any, ...]:
    """Describe a camera's tag for the first page, where TIFF/EP has it."""
    if isinstance(value, float):
        ratio = Fraction(value).limit_denominator(2**16).as_integer_ratio()
        return code, tifffile.DATATYPE.RATIONAL, 1, ratio, True
    if isinstance(value, str):
        return code, tifffile.DATATYPE.ASCII, 0, value.encode(), True
    return code, tifffile.DATATYPE.SHORT, 1, value, True


def _suits_imagej(image: SpatialImage) -> bool:
    if image.is_colour:
        fits = image.data.dtype == np.uint8 and image.length('s') == 3
    else:
        fits = image.data.dtype.name in ('uint8', 'uint16', 'float32')
    # Its pixel sizes are ratios of 32-bit integers, in a unit of length.
    has_steps = (
        image.units != 'pixel' and abs(np.log2(image.spacing)).max() < 16
    )
    return (
        fits and (has_steps or not image.has_geometry) and not _is_big(image)
    )


def _for_imagej(image: SpatialImage) -> dict[str, Any]:
    fields: dict[str, Any] = {
        'axes': image.axes.upper(),
        'Info': annotation.to_text(image),
    }
    if 't' in image.axes and image.metadata.get('time_step'):
        fields['finterval'] = image.metadata['time_step']
    if 'c' in image.axes and not image.is_colour:
        fields['mode'] = 'composite'
        if names := per_channel(image, 'channel_names'):
            fields['Labels'] = names * (_page_count(image) // len(names))
        if colours := per_channel(image, 'channel_colours'):
            fields['LUTs'] = [ramp_of_colour(c).T for c in colours]
        if ranges := per_channel(image, 'channel_ranges'):
            fields['Ranges'] = tuple(np.ravel(ranges).tolist())
    keywords = {'imagej': True, 'metadata': fields}
    if not image.has_geometry:
        return keywords
    steps, origin = grid_of(image)
    fields['unit'] = image.units.replace('um', 'micron')
    fields |= {f'{a}origin': -origin[a] / steps[a] for a in steps if origin[a]}
    if 'z' in steps:
        fields['spacing'] = steps['z']
    return keywords | {'resolution': (1 / steps['x'], 1 / steps['y'])}


def _for_ome(image: SpatialImage) -> dict[str, Any]:
    fields = _ome_fields(image, _page_count(image))
    return {'ome': True, 'metadata': fields, **_resolution(image)}


def _narrowed(image: SpatialImage) -> SpatialImage:
    """Convert 64-bit integers, NumPy's default, to the 32 bits OME has."""
    data = image.data
    if data.dtype.name not in ('int64', 'uint64'):
        return image
    limits = np.iinfo(f'{data.dtype.kind}4')
    low, high = finite_extremes(data)
    if low < limits.min or high > limits.max:
        raise FusionError(
            'OME-TIFF cannot hold integers past 32 bits; write .ome.zarr, '
            '.nrrd or .nii.gz.'
        )
    return replace(image, data=data.astype(limits.dtype))


def _ome_fields(image: SpatialImage, page_count: int) -> dict[str, Any]:
    fields: dict[str, Any] = {
        'axes': image.axes.upper(),
        'Description': annotation.to_text(image),
    }
    colours = per_channel(image, 'channel_colours')
    channels = {
        'Name': per_channel(image, 'channel_names'),
        'Color': list(map(rgba_of_colour, colours)),
    }
    if 'c' in image.axes:
        fields['Channel'] = {k: each for k, each in channels.items() if each}
    if 't' in image.axes and image.metadata.get('time_step'):
        fields['TimeIncrement'] = image.metadata['time_step']
    if not image.has_geometry:
        return fields
    unit = image.units.replace('um', 'µm')
    steps, origin = grid_of(image)
    depth = np.arange(page_count) % image.length('z')
    fields['Plane'] = {}
    for axis, step in steps.items():
        name = axis.upper()
        if axis == 'z' and image.metadata.get('z_step_unknown'):
            step = 0
        else:
            fields |= {
                f'PhysicalSize{name}': step,
                f'PhysicalSize{name}Unit': unit,
            }
        positions = origin[axis] + depth * step * (axis == 'z')
        fields['Plane'] |= {
            f'Position{name}': positions.tolist(),
            f'Position{name}Unit': [unit] * page_count,
        }
    return fields


def _resolution(image: SpatialImage) -> dict[str, Any]:
    """Repeat the pixel size in the tags that plain TIFF readers know."""
    if not image.has_geometry or image.units == 'pixel':
        return {}
    per_cm = 10 / MILLIMETRES_PER_UNIT[image.units] / image.spacing[:-3:-1]
    if per_cm.max() >= 2**32:
        return {}
    return {'resolution': tuple(per_cm), 'resolutionunit': 'CENTIMETER'}
