"""Images of nibabel and of SimpleITK, to ours and back."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FusionError
from ..geometry.orientation import as_volume, frame_axes
from ..geometry.transforms import LPS_TO_RAS
from ..image import SpatialImage
from ..lazy.memory import in_memory
from . import faults, labels
from .formats.registry import stem_of
from .layout import (
    affine_from_steps,
    arranged,
    as_xy_plane,
    is_itk_colour,
    is_sheared,
    squeezed,
)
from .values import storable


def from_nibabel(image: Any) -> SpatialImage:
    from .formats import nifti

    if image.affine is None or not 2 <= len(image.shape) <= 6:
        raise FusionError('A nibabel image needs an affine and 2 to 6 axes.')
    data, axes = np.asanyarray(image.dataobj), 'xyztcq'[: len(image.shape)]
    if data.dtype.names:
        data = np.stack([data[name] for name in data.dtype.names], axis=-1)
        axes += 's'
    data = data.astype(data.dtype.newbyteorder('='), copy=False)
    file = image.get_filename()
    units, metadata = nifti.described(image.header, file and Path(file))
    name = stem_of(Path(file)) if file else ''
    metadata = {'space': 'RAS'} | metadata
    made = SpatialImage(data, image.affine, axes, units, name, metadata)
    return labels.marked(squeezed(made))


def to_nibabel(image: SpatialImage) -> Any:
    from .formats import nifti

    losses: list[str] = []
    made = nifti.in_nibabel(_loaded(image), losses)
    faults.report_losses(losses)
    return made


def from_simpleitk(image: Any) -> SpatialImage:
    import SimpleITK as sitk

    data, count = sitk.GetArrayFromImage(image), image.GetDimension()
    axes = 'ctzyx'[-count:]
    if data.ndim > count:
        axes += 's' if is_itk_colour(data.dtype, data.shape[-1]) else 'q'
    steps = np.reshape(image.GetDirection(), (count, -1)) * image.GetSpacing()
    affine = LPS_TO_RAS @ affine_from_steps(steps, np.array(image.GetOrigin()))
    made = SpatialImage(data.T, affine, axes[::-1].replace('s', 'c'))
    if axes.endswith('s'):
        colours = np.moveaxis(made.data, 0, -1)
        made = replace(made, data=colours, axes=made.axes[1:] + 's')
    return labels.marked(replace(made, metadata={'space': 'RAS'}))


def to_simpleitk(image: SpatialImage) -> Any:
    import SimpleITK as sitk

    image = squeezed(as_xy_plane(_loaded(image)))
    frames = frame_axes(image)
    if frames or image.affine[2, :2].any() or image.affine[2, 3]:
        image = as_volume(image)
    image = arranged(image, 'xyztcqs')
    if len(frames) > 1 or is_sheared(image.affine):
        raise FusionError(
            'SimpleITK holds no sheared grid, nor two axes of frames; use '
            'to_nibabel.'
        )
    count, affine = len(image.spatial_axes), LPS_TO_RAS @ image.affine_in('mm')
    steps = np.eye(count + len(frames))
    steps[:count, :count] = affine[:count, :count]
    spacing = np.linalg.norm(steps, axis=0)
    data = arranged(image, 'tcqzyxs').data
    data = data.astype(np.uint8) if data.dtype == bool else data
    made = sitk.GetImageFromArray(data, isVector=image.is_colour)
    made.SetSpacing(spacing.tolist())
    made.SetDirection((steps / spacing).ravel().tolist())
    made.SetOrigin([*affine[:count, 3], *[0.0] * len(frames)])
    return made


def _loaded(image: SpatialImage) -> SpatialImage:
    image = storable(image)
    return replace(image, data=in_memory(image.data, stage='Reading')[0])
