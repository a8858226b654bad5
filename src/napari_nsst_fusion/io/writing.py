"""Saving an image in the format that its file name asks for."""

from __future__ import annotations

import importlib.metadata
import os
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import FusionError, Keyword
from ..image import ImageLike, SpatialImage, as_image
from ..lazy.memory import is_lazy
from . import annotation, faults
from .formats.registry import WRITE_SUFFIXES, Format, format_by_name, suffix_of
from .storage import atomic, unfinished
from .values import storable


def write(
    path: str | os.PathLike[str],
    image: ImageLike,
    *,
    overwrite: bool = True,
) -> list[str]:
    """Write an image; a write that fails leaves any old file whole.

    Parameters
    ----------
    path : path
        Its ending picks the format; see `WRITE_SUFFIXES`.
    image : SpatialImage
        Lazy data is computed once, piece by piece.
    overwrite : bool, optional
        Whether an output that exists, or appears meanwhile, may be replaced.

    Returns
    -------
    list of str
        A sentence for each thing that the format could not hold. Each is also
        issued as a `LossWarning`.

    Examples
    --------
    >>> write('scan.nrrd', SpatialImage(np.ones((4, 8, 8)), np.eye(4), 'xyz'))
    []
    """
    path, image = Path(path).expanduser(), as_image(image)
    if not isinstance(image, SpatialImage):
        raise FusionError(
            f'Cannot write a {type(image).__name__}; give a SpatialImage, '
            "such as SpatialImage(array) or a result's .image."
        )
    check_writable(path, image, overwrite=overwrite)
    found = _writable_format(path)
    assert found.write
    image = storable(image)
    with (
        faults.writing(path),
        _destination(path, image, found, overwrite) as to,
    ):
        with faults.collected_losses() as losses:
            losses += found.write(to, image) or []
        # The folder may have gained files in the meantime.
        if path.exists() and overwrite:
            found.check_replaceable(path)
    faults.report_losses(losses)
    return losses


def _destination(
    path: Path, image: SpatialImage, found: Format, overwrite: bool
) -> AbstractContextManager[Path]:
    """Write where a later run can resume, if that run could check the data."""
    if found.is_resumable and is_lazy(image.data):
        from .storage.provenance import fingerprint

        if sources := fingerprint(image.data):
            note = annotation.describe(image)
            job = {
                'release': importlib.metadata.version('napari-nsst-fusion'),
                'recipe': note['metadata'].get('recipe'),
                'image': [sources, image.data.chunksize, note],
            }
            return unfinished.resuming(path, job, overwrite)
    return atomic.replacing(path, overwrite=overwrite)


def check_writable(
    path: str | os.PathLike[str],
    image: SpatialImage | None = None,
    *,
    overwrite: bool = True,
) -> None:
    """Raise now what `write` would raise after a long run.

    With an `image`, which may be lazy, also check that the format can hold
    its axes. Nothing is computed or created.
    """
    path = Path(path).expanduser()
    found = _writable_format(path)
    atomic.check_place(path, overwrite, found.is_folder)
    if path.exists():
        with faults.writing(path):
            found.check_replaceable(path)
    if image is not None:
        _check_holds(as_image(image), found)


def _writable_format(path: Path) -> Format:
    found = format_by_name(path)
    if found is None or not suffix_of(path, WRITE_SUFFIXES):
        raise FusionError(
            f'Cannot tell which format to write {path} in; end its name with '
            f'one of {" ".join(WRITE_SUFFIXES)}.'
        )
    return found


def _check_holds(image: SpatialImage, found: Format) -> None:
    if image.is_colour and image.shape[-1] not in (3, 4):
        raise FusionError(
            f'A colour pixel has 3 or 4 samples, not {image.shape[-1]}; name '
            "that axis 'c' to write it as channels."
        )
    blank = np.broadcast_to(np.zeros((), image.data.dtype), image.shape)
    image = replace(image, data=blank)
    try:
        found.check_holds(image)
    except FusionError as error:
        if not image.is_colour or 'recipe' not in image.metadata:
            raise
        # This raises its own error if colour is not the only obstacle.
        found.check_holds(image.sliced('s'))
        grey = Keyword('grey', True)
        raise FusionError(*error.args, ' Or fuse with ', grey, '.') from None
