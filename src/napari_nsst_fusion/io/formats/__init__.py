"""The built-in formats. Each is imported only when a file needs it."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .registry import Format, register_format


def is_zarr(folder: Path) -> bool:
    names = ('zarr.json', '.zgroup', '.zarray')
    return any((folder / name).is_file() for name in names)


def _deferred(function: str) -> Callable[..., Any]:
    """Return a 'module:function' that is imported when it is first called."""
    return lambda *args: pkgutil.resolve_name(f'{__name__}.{function}')(*args)


NIFTI = Format(
    'NIfTI',
    ('.nii.gz', '.nii', '.nii.bz2', '.hdr', '.img', '.hdr.gz', '.img.gz'),
    _deferred('nifti:read_all'),
    _deferred('nifti:write'),
    write_suffixes=('.nii.gz', '.nii'),
    space='RAS',
    source_files=_deferred('nifti:source_files'),
)
MGH = Format('MGH', ('.mgz', '.mgh'), _deferred('mgh:read_all'), space='RAS')
MINC = Format(
    'MINC', ('.mnc', '.mnc.gz'), _deferred('minc:read_all'), space='RAS'
)
NRRD = Format(
    'NRRD',
    ('.nrrd', '.nhdr'),
    _deferred('nrrd:read_all'),
    _deferred('nrrd:write'),
    write_suffixes=('.nrrd',),
    space='RAS',
    source_files=_deferred('nrrd:source_files'),
)
METAIMAGE = Format(
    'MetaImage',
    ('.mha', '.mhd'),
    _deferred('metaimage:read_all'),
    space='RAS',
    source_files=_deferred('metaimage:source_files'),
)
TIFF = Format(
    'TIFF',
    ('.ome.tif', '.ome.tiff', '.ome.btf', '.tif', '.tiff', '.btf'),
    _deferred('tiff:read_all'),
    _deferred('tiff_writer:write'),
    write_suffixes=('.ome.tif', '.ome.tiff', '.tif', '.tiff'),
    is_stackable=True,
    read_metadata=_deferred('tiff:read_metadata'),
    source_files=_deferred('tiff:source_files'),
    check_holds=_deferred('tiff_writer:check_holds'),
)
OME_ZARR = Format(
    'OME-Zarr',
    ('.ome.zarr', '.zarr'),
    _deferred('ome_zarr:read_all'),
    _deferred('ome_zarr_writer:write'),
    is_folder=True,
    is_resumable=True,
    recognises=is_zarr,
    check_holds=_deferred('ome_zarr_writer:check_holds'),
    check_replaceable=_deferred('ome_zarr_writer:check_replaceable'),
)
PNG = Format(
    'PNG',
    ('.png',),
    _deferred('pictures:read_all'),
    _deferred('pictures_writer:write_png'),
    is_stackable=True,
    read_metadata=_deferred('pictures:read_metadata'),
    check_holds=_deferred('pictures_writer:as_plane'),
)
JPEG = replace(
    PNG,
    name='JPEG',
    suffixes=('.jpg', '.jpeg'),
    write=_deferred('pictures_writer:write_jpeg'),
    is_lossy=True,
)
GIF = Format('GIF', ('.gif',), PNG.read, is_stackable=True)
BMP = Format('BMP', ('.bmp',), PNG.read, is_stackable=True)
DICOM = Format(
    'DICOM',
    ('.dcm', '.dicom', '.ima'),
    _deferred('dicom:read_all'),
    _deferred('dicom:write'),
    write_suffixes=('.dcm',),
    space='RAS',
    is_folder=True,
    recognises=_deferred('dicom:is_dicom'),
    read_series=_deferred('dicom:read'),
    check_holds=_deferred('dicom:check_holds'),
    check_replaceable=_deferred('dicom:check_replaceable'),
)
CZI = Format('CZI', ('.czi',), _deferred('vendor.zeiss:read_all'))
ND2 = Format('ND2', ('.nd2',), _deferred('vendor.nikon:read_all'))
LIF = Format('LIF', ('.lif',), _deferred('vendor.leica:read_all'))
DELTAVISION = Format(
    'DeltaVision', ('.dv', '.r3d'), _deferred('vendor.deltavision:read_all')
)
PICTURE_FOLDER = Format(
    'Folder of pictures',
    (),
    _deferred('folders:read_all'),
    recognises=_deferred('folders:frames_in'),
)

# In this order they are asked whether they recognise a folder.
for _record in (
    *(NIFTI, MGH, MINC, NRRD, METAIMAGE, TIFF, OME_ZARR),
    *(PNG, JPEG, GIF, BMP, DICOM, CZI, ND2, LIF, DELTAVISION, PICTURE_FOLDER),
):
    register_format(_record)
