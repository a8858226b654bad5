"""ITK transform files, which are in LPS and in millimetres."""

from __future__ import annotations

import codecs
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FusionError
from ..image import MILLIMETRES_PER_UNIT
from ..options import World
from ..scratch import scratch_folder
from .transforms import ITK_WORLD, USUAL_WORLD, Transform, converted

SUFFIXES = ('.tfm', '.txt', '.mat', '.h5')
#: ITK reads past the end of a shorter list for these.
_PARAMETER_COUNTS = {
    'Euler2D': 3,
    'Rigid2D': 3,
    'Similarity2D': 4,
    'Versor': 3,
    'Euler3D': 6,
    'VersorRigid3D': 6,
    'Similarity3D': 7,
    'QuaternionRigid': 7,
    'ScaleVersor3D': 9,
}


def read_transform(
    path: str | PathLike[str], *, space: str | None = None
) -> np.ndarray:
    """Return a linear ITK transform as a 4x4 matrix.

    Like ITK's, it maps the fixed (reference) world to the moving one. It is in
    RAS and millimetres and remembers that, so fusing and resampling convert it
    for images in other units, and for pictures.

    Parameters
    ----------
    path : path
        A .tfm, .txt, .mat or .h5 file.
    space : {'RAS', 'picture'}, optional
        The space to give the numbers in; by default RAS.

    Examples
    --------
    >>> write_transform('shift.tfm', np.eye(4) + 5 * np.eye(4, k=3))
    >>> read_transform('shift.tfm')[:3, 3].round() + 0
    array([5., 0., 0.])
    """
    import SimpleITK as sitk

    path = Path(path).expanduser()
    if not path.is_file():
        raise FusionError(f'{path} does not exist; check the path.')
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    suffix, transform = _suffix(path), None
    with _path_for_itk(suffix) as plain, suppress(RuntimeError):
        if _is_whole(content, suffix):
            plain.write_bytes(content)
            transform = sitk.ReadTransform(str(plain))
    if transform is None:
        raise FusionError(
            f'{path} cannot be read as an ITK transform, or has a line or a '
            'number missing; save it from ITK, ANTs or 3D Slicer (convert an '
            'FSL matrix first).'
        )
    if not transform.IsLinear():
        raise FusionError(
            f'{path} holds a deformable transform; give a rigid or affine '
            'one, or warp the image before fusing.'
        )
    world = _overridden(USUAL_WORLD, space)
    matrix = converted(Transform(as_matrix(transform), ITK_WORLD), world)
    return Transform(matrix, world)


def write_transform(
    path: str | PathLike[str],
    matrix: Any,
    *,
    space: str | None = None,
    units: str | None = None,
) -> None:
    """Save a matrix so that `read_transform` returns it, atomically.

    Parameters
    ----------
    path : path
        A .tfm, .txt, .mat or .h5 file.
    matrix : (4, 4) array
        From the reference's world to the other image's.
    space : {'RAS', 'picture'}, optional
    units : {'m', 'cm', 'mm', 'um', 'nm', 'pixel'}, optional
        Those of the images. A matrix from a result's recipe, `register` or
        `read_transform` knows both; for any other they are RAS and mm.

    Examples
    --------
    >>> write_transform('identity.tfm', np.eye(4))
    """
    import SimpleITK as sitk

    path = Path(path).expanduser()
    suffix = _suffix(path)
    world = _overridden(getattr(matrix, 'world', USUAL_WORLD), space, units)
    lps = converted(Transform(matrix, world), ITK_WORLD)
    transform = sitk.AffineTransform(
        lps[:3, :3].ravel().tolist(), lps[:3, 3].tolist()
    )
    try:
        with _path_for_itk(suffix) as plain:
            sitk.WriteTransform(transform, str(plain))
            with scratch_folder(path.parent) as folder:
                shutil.copyfile(plain, folder / plain.name).replace(path)
    except (RuntimeError, OSError):
        raise FusionError(
            f'Cannot write {path}; check the folder, its free space and its '
            'permissions, and that no other program has the file open.'
        ) from None


def as_matrix(transform: Any) -> np.ndarray:
    """Return any linear SimpleITK transform as a 4x4 matrix."""
    count = transform.GetDimension()
    origin, *ends = (
        np.array(transform.TransformPoint(point))
        for point in np.eye(count + 1, count, -1).tolist()
    )
    matrix = np.eye(4)
    matrix[:count, :count], matrix[:count, 3] = (ends - origin).T, origin
    return matrix


@contextmanager
def _path_for_itk(suffix: str) -> Iterator[Path]:
    """Give a temporary path, in ASCII where Windows' ITK opens no other."""
    parent = tempfile.gettempdir()
    if os.name == 'nt' and not parent.isascii():
        parent = os.environ['PROGRAMDATA']
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder, f'transform{suffix}')


def _is_whole(content: bytes, suffix: str) -> bool:
    """Look for the gaps that ITK would fill with the identity, or worse."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        if suffix == '.mat':
            return bool(loadmat(io.BytesIO(content)))
        return suffix == '.h5' or _is_whole_text(content.decode('latin-1'))
    except (MatReadError, OSError, TypeError, ValueError):
        return False


def _is_whole_text(text: str) -> bool:
    before, *parts = re.split(r'(?m)^\s*Transform\s*:\s*', text)
    if parts and parts[0].startswith('Composite'):
        before += parts.pop(0)
    elif len(parts) > 1:
        return False
    for part in parts:
        lines = sorted(re.findall(r'(?m)^\s*(Fixed)?Parameters\s*:(.*)', part))
        if [key for key, _ in lines] != ['', 'Fixed']:
            return False
        values, _ = (list(map(float, line.split())) for _, line in lines)
        wanted = _PARAMETER_COUNTS.get(part.partition('Transform')[0])
        if wanted not in (None, len(values)):
            return False
    return bool(parts) and 'Parameters:' not in before


def _overridden(
    world: World, space: str | None, units: str | None = None
) -> World:
    if space not in (None, 'RAS', 'picture'):
        raise FusionError(
            f"space={space!r} is not valid; give 'RAS' or 'picture'."
        )
    if units not in (None, 'pixel', *MILLIMETRES_PER_UNIT):
        raise FusionError(
            f'units={units!r} is not valid; give pixel or one of '
            f'{", ".join(MILLIMETRES_PER_UNIT)}.'
        )
    fixed, moving = (space or own or 'RAS' for own in world[1:])
    return World(units or world.units, fixed, moving)


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise FusionError(
            f'{path} is not named as an ITK transform; end its name with one '
            f'of {" ".join(SUFFIXES)}.'
        )
    return path.suffix.lower()
