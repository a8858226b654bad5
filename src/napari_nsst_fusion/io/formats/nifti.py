"""NIfTI 1 and 2, single or paired, and their forerunner Analyze."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from ...errors import FusionError, FusionWarning
from ...image import SpatialImage, corners_of
from .. import annotation, faults
from ..layout import (
    affine_from_steps,
    arranged,
    as_xy_plane,
    is_itk_colour,
    is_sheared,
    squeezed,
)
from ..storage.raw import read_voxels
from ..storage.streams import codec_of, open_decoded, write_gzip
from ..values import as_levels, slabs
from .bids import sidecar_metadata
from .registry import stem_of, suffix_of

_UNITS = {1: 'm', 2: 'mm', 3: 'um'}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_NEAREST_UNITS = {'cm': 'mm', 'nm': 'um'}
_RGB_INTENTS = (2003, 2004)
_VECTOR = 1007
_LABEL_INTENTS = (1002, 1003)
_COMMENT = 6
_SCANNER = 1
#: The bits of `xyzt_units` that hold the units of length and of time.
_LENGTH_BITS, _TIME_BITS = 0o7, 0o70


def read_all(path: Path) -> list[SpatialImage]:
    header_path, data_path = _pair(path)
    header = _read_header(header_path)
    is_nifti = isinstance(header, nib.Nifti1Header)
    note = _note(header) if is_nifti else {}
    shape, stored = header.get_data_shape(), header.get_data_dtype()
    shape += (1,) * (2 - len(shape))
    if len(shape) > 6:
        raise FusionError(f'{path} has {len(shape)} axes; save six or fewer.')
    samples = (len(stored.names),) if stored.names else ()
    slope, intercept = (None, None) if samples else header.get_slope_inter()
    offset = header.get_data_offset()
    if is_nifti and data_path == header_path:
        offset = offset or header.single_vox_offset
    data = read_voxels(
        data_path,
        offset,
        shape[::-1] + samples,
        np.dtype('u1') if samples else stored,
        codec=codec_of(data_path) if is_nifti or _zipped(path) else None,
        scaling=(slope or 1, intercept or 0),
        samples=bool(samples),
    )
    data = data.transpose(
        *reversed(range(len(shape))), *range(len(shape), data.ndim)
    )
    axes = 'xyztcq'[: len(shape)] + 's' * len(samples)
    intent = int(header['intent_code']) if is_nifti and not note else 0
    if axes == 'xyztc' and (
        intent in _RGB_INTENTS
        or (intent == _VECTOR and is_itk_colour(data.dtype, shape[-1]))
    ):
        axes = 'xyzts'
    space = is_nifti and _space(header)
    units, metadata = described(header, path)
    # nibabel has made 1 of a step of 0.
    if len(shape) > 2 and not space and header['pixdim'][3] == 1:
        metadata['z_step_assumed'] = True
    affine = _affine(header, is_placed=bool(space))
    if space and _forms_disagree(header):
        warnings.warn(
            f'The sform and qform of {path} disagree, and the sform was used; '
            'programs that use the qform place this image elsewhere.',
            FusionWarning,
            stacklevel=2,
        )
    has_matrix = not is_nifti and _beside(path, '.mat').exists()
    if has_matrix:
        # SPM keeps an Analyze image's orientation in a MATLAB file.
        affine = nib.Spm2AnalyzeImage.from_filename(header_path).affine
    image = SpatialImage(
        data,
        affine,
        axes,
        units,
        metadata=metadata,
        has_geometry=bool(space) or has_matrix,
    )
    return [squeezed(annotation.flattened(image, note))]


def _affine(header: Any, is_placed: bool) -> np.ndarray:
    if not is_placed:
        # Such a header gives voxel sizes, but not which side is left.
        return np.diag(
            [*(abs(size) or 1 for size in header['pixdim'][1:4]), 1]
        )
    affine = header.get_best_affine()
    if header.get_data_shape()[2:3] in ((), (1,)) and not affine[:3, 2].any():
        return affine_from_steps(affine[:3, :2], affine[:3, 3])
    return affine


def _forms_disagree(header: Any) -> bool:
    """Whether the two forms put a corner over half a voxel apart."""
    if not (header['sform_code'] and header['qform_code']):
        return False
    try:
        sform, qform = header.get_sform(), header.get_qform()
    except (ValueError, nib.spatialimages.HeaderDataError):
        return True
    corners = corners_of((*header.get_data_shape(), 1))
    apart = np.linalg.norm((sform - qform) @ corners, axis=0).max()
    return bool(apart > np.linalg.norm(sform[:3, :2], axis=0).min() / 2)


def source_files(path: Path) -> list[Path]:
    optional = _beside(path, '.json'), _beside(path, '.mat')
    return [*_pair(path), *filter(Path.exists, optional)]


def _zipped(path: Path) -> bool:
    return suffix_of(path).endswith('.gz')


def _pair(path: Path) -> list[Path]:
    """Return the files of the header and of the voxels, which may be one."""
    if suffix_of(path).startswith('.nii'):
        return [path, path]
    files = nib.Nifti1Pair.filespec_to_file_map(path)
    return [Path(str(files[part].filename)) for part in ('header', 'image')]


def _read_header(path: Path) -> Any:
    with open_decoded(path) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr)
        file.seek(0)
        for kind in (nib.Nifti2Header, nib.Nifti1Header):
            if kind.may_contain_header(start):
                return kind.from_fileobj(file)
        if nib.Spm2AnalyzeHeader.may_contain_header(start):
            return nib.Spm2AnalyzeHeader.from_fileobj(file)
    raise faults.damaged(path, 'it has no NIfTI header')


def _note(header: Any) -> dict[str, Any]:
    notes = (
        annotation.from_text(extension.content)
        for extension in header.extensions
        if extension.get_code() == _COMMENT
    )
    return next(filter(None, notes), {})


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(stem_of(path) + suffix)


def described(header: Any, path: Path | None) -> tuple[str, dict[str, Any]]:
    """Return the units and metadata of any header, and of a sidecar."""
    is_nifti = isinstance(header, nib.Nifti1Header)
    note = _note(header) if is_nifti else {}
    metadata = sidecar_metadata(_beside(path, '.json')) if path else {}
    metadata |= annotation.metadata_in(note)
    metadata.pop('nifti_space', None)
    if not is_nifti:
        return 'mm', metadata
    codes, shape = int(header['xyzt_units']), header.get_data_shape()
    if (space := _space(header)) > _SCANNER:
        metadata['nifti_space'] = space
    if header['intent_code'] in _LABEL_INTENTS:
        metadata['labels'] = True
    if len(shape) > 3 and shape[3] > 1 and codes & _TIME_BITS in _SECONDS:
        metadata['time_step'] = (
            float(header['pixdim'][4]) * _SECONDS[codes & _TIME_BITS]
        )
    unstated = 'pixel' if note.get('units') == 'pixel' else 'mm'
    return _UNITS.get(codes & _LENGTH_BITS, unstated), metadata


def _space(header: Any) -> int:
    return int(header['sform_code'] or header['qform_code'])


def in_nibabel(image: SpatialImage, losses: list[str]) -> Any:
    image = _as_stored(image, losses)
    header, data = _header(image, losses), image.data
    if image.is_colour:
        data = np.ascontiguousarray(data).view(header.get_data_dtype())
    is_long = isinstance(header, nib.Nifti2Header)
    affine = image.affine_in(_NEAREST_UNITS.get(image.units, image.units))
    return (nib.Nifti2Image if is_long else nib.Nifti1Image)(
        data.reshape(header.get_data_shape()), affine, header
    )


def _as_stored(image: SpatialImage, losses: list[str]) -> SpatialImage:
    if image.is_colour:
        image = as_levels(image, 'uint8', losses)
    return arranged(as_xy_plane(image), 'xyztcqs')


def write(path: Path, image: SpatialImage) -> list[str]:
    losses: list[str] = []
    image = _as_stored(image, losses)
    header = _header(image, losses)
    start = BytesIO()
    header.write_to(start)
    blocks: Iterable[Any] = itertools.chain(
        [start.getvalue().ljust(header.get_data_offset(), b'\0')],
        slabs(arranged(image, 'qctzyxs').data),
    )
    with path.open('wb') as file:
        if _zipped(path):
            write_gzip(file, blocks)
        else:
            file.writelines(blocks)
    return losses


def _header(image: SpatialImage, losses: list[str]) -> Any:
    samples = image.length('s') * image.is_colour
    count = 'xyztcq'.index(image.axes.removesuffix('s')[-1]) + 1
    fits = max(image.shape) < 2**15
    header = (nib.Nifti1Header if fits else nib.Nifti2Header)(endianness='<')
    header.set_data_shape([image.length(a) for a in 'xyztcq'[:count]])
    header.set_data_dtype('RGBA'[:samples] if samples else image.data.dtype)
    units = _NEAREST_UNITS.get(image.units, image.units)
    affine = image.affine_in(units)
    space = image.metadata.get('nifti_space', _SCANNER) * image.has_geometry
    sheared = is_sheared(affine)
    header.set_sform(affine, space)
    header.set_qform(affine, 0 if sheared else space)
    if sheared and space:
        losses.append(
            'The grid is sheared, which only the sform can hold; programs '
            'built on ITK refuse or straighten such a file.'
        )
    header['xyzt_units'] = {v: k for k, v in _UNITS.items()}.get(units, 0)
    if 't' in image.axes and image.metadata.get('time_step'):
        header['pixdim'][4] = image.metadata['time_step']
        header['xyzt_units'] += 8
    if image.metadata.get('labels') and count < 5:
        header.set_intent('label')
    elif count == 5 and not samples:
        header.set_intent('vector')
    if image.metadata.get('value_range') and not samples:
        header['cal_min'], header['cal_max'] = image.metadata['value_range']
    header.set_slope_inter(1, 0)
    header.extensions.append(
        nib.nifti1.Nifti1Extension(
            _COMMENT, annotation.to_text(image).encode()
        )
    )
    return header
