"""Opening a file or folder, whatever its format."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..errors import FusionError
from ..image import SpatialImage
from . import faults, labels
from .formats import registry
from .formats.registry import Format, stem_of
from .storage import unfinished


def read(
    path: str | PathLike[str], *, series: int | str | None = None
) -> SpatialImage:
    """Read one image, lazily where its format allows.

    Parameters
    ----------
    path : path
        A file, an OME-Zarr store, or a folder of DICOM files or of pictures.
    series : int or str, optional
        Which image to take where there are several. Without it, the error
        lists the choices.

    Examples
    --------
    >>> import numpy as np
    >>> from napari_nsst_fusion import SpatialImage, write
    >>> scan = SpatialImage(np.ones((8, 8, 4)), np.diag([1, 1, 3, 1]), 'xyz')
    >>> _ = write('scan.nii.gz', scan)
    >>> image = read('scan.nii.gz')
    >>> image.axes, image.spacing.tolist(), image.units
    ('xyz', [1.0, 1.0, 3.0], 'mm')
    """
    path = Path(path).expanduser()
    with faults.reading(path):
        found = _readable_format(path)
        if found.read_series:
            return _labelled(found.read_series(path, series), path, found)
    images = read_all(path)
    if series is None and len(images) == 1:
        return images[0]
    for index, image in enumerate(images):
        if str(series) in (str(index), image.name):
            return image
    choices = ', '.join(
        f'{index}: {image.name} {image.shape}'
        for index, image in enumerate(images[:20])
    )
    cause = 'holds several images' if series is None else f'has no {series!r}'
    raise FusionError(f'{path} {cause}; choose a series from {choices}.')


def read_all(path: str | PathLike[str]) -> list[SpatialImage]:
    """Read every series in a file or folder.

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> with tifffile.TiffWriter('wells.ome.tif') as file:
    ...     _ = file.write(np.ones((8, 8), 'uint8'))
    ...     _ = file.write(np.ones((6, 6), 'uint8'))
    >>> [image.shape for image in read_all('wells.ome.tif')]
    [(8, 8), (6, 6)]
    """
    path = Path(path).expanduser()
    with faults.reading(path):
        found = _readable_format(path)
        try:
            images = found.read(path)
        except FusionError as error:
            if stem_of(path) in str(error):
                raise
            raise FusionError(f'{path}: {error}') from None
    return [_labelled(image, path, found) for image in images]


def can_read(path: str | PathLike[str]) -> bool:
    """Tell cheaply whether a path looks like something that `read` opens."""
    try:
        _readable_format(Path(path).expanduser())
    except (FusionError, OSError):
        return False
    return True


def source_files(path: str | PathLike[str]) -> list[Path]:
    """List every file that reading `path` may touch, reading no pixels."""
    path = Path(path).expanduser()
    with faults.reading(path):
        if path.is_dir():
            return sorted(file for file in path.rglob('*') if file.is_file())
        others = _readable_format(path).source_files(path)
        return list(dict.fromkeys([path, *others]))


def _readable_format(path: Path) -> Format:
    unfinished.refuse_reading(path)
    if not path.exists():
        raise FusionError(f'{path} does not exist; check the path.')
    if path.is_dir():
        found = registry.format_by_content(path)
        cause = 'holds no DICOM, Zarr or pictures'
    elif path.stat().st_size:
        found, cause = registry.format_of(path), 'is in no known format'
    else:
        raise faults.damaged(path, 'it is empty')
    if found is None:
        raise FusionError(
            f'{path} {cause}; give a DICOM file or one of '
            f'{" ".join(registry.READ_SUFFIXES)}.'
        )
    return found


def _labelled(image: SpatialImage, path: Path, found: Format) -> SpatialImage:
    if image.data.dtype.kind not in 'buif':
        raise FusionError(
            f'{path} holds {image.data.dtype} values; save their magnitude '
            'or another real part, and open that.'
        )
    defaults = {'path': str(path.absolute()), 'space': found.space}
    given = {k: v for k, v in image.metadata.items() if v is not None}
    name = image.name or stem_of(path.resolve() if path.is_dir() else path)
    return labels.marked(replace(image, name=name, metadata=defaults | given))
