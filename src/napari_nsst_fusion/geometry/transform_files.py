"""Files of ITK and ANTs, which are in LPS and millimetres, and of FSL."""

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
from ..image import (
    MILLIMETRES_PER_UNIT,
    SpatialImage,
    as_image,
    checked_affine,
)
from ..scratch import scratch_folder
from ..spatial.matrices import World
from ..spatial.warps import Warp
from .displacement_fields import field_of, itk_grid, warp_of
from .transforms import ITK_WORLD, USUAL_WORLD, converted, in_world

SUFFIXES = ('.tfm', '.txt', '.mat', '.h5')
#: ITK and FSL both use .mat, and a file to write has only its name to tell.
FSL_SUFFIX = '.fsl.mat'
FIELD_SUFFIXES = ('.nii', '.nii.gz', '.nrrd', '.mha')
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
    path: str | PathLike[str],
    *,
    space: str | None = None,
    reference: SpatialImage | None = None,
    image: SpatialImage | None = None,
) -> Any:
    """Return a file's transform, as a 4x4 matrix or a `Warp`.

    Like ITK's, it maps the fixed (reference) world to the moving one. It is in
    RAS and millimetres and remembers that, so fusing and resampling convert it
    for images in other units, and for pictures.

    Parameters
    ----------
    path : path
        An ITK transform (.tfm, .txt, .mat or .h5), an ITK or ANTs displacement
        field (.nii, .nii.gz, .nrrd or .mha), or an FSL matrix (.mat or .txt).
    space : {'RAS', 'picture'}, optional
        The space to give the numbers in; by default RAS.
    reference, image : SpatialImage, optional
        The fixed and the moving image. An FSL matrix needs both, and an ITK
        transform that is not linear needs the first.

    Examples
    --------
    >>> write_transform('shift.tfm', np.eye(4) + 5 * np.eye(4, k=3))
    >>> read_transform('shift.tfm')[:3, 3].round() + 0
    array([5., 0., 0.])
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FusionError(f'{path} does not exist; check the path.')
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if _suffix(path) in FIELD_SUFFIXES:
        found: Any = warp_of(_read_field(path, content))
    elif (flirt := _fsl_matrix(content)) is not None:
        fixed, moving = _fsl_spaces(path, reference, image)
        found = moving @ np.linalg.inv(fixed @ flirt)
    else:
        found = _read_itk(path, content, as_image(reference))
    world = _overridden(USUAL_WORLD, space)
    return in_world(converted(in_world(found, ITK_WORLD), world), world)


def _read_field(path: Path, content: bytes) -> Any:
    import SimpleITK as sitk

    with _path_for_itk(_suffix(path)) as plain, suppress(RuntimeError):
        plain.write_bytes(content)
        field = sitk.ReadImage(str(plain))
        if field.GetNumberOfComponentsPerPixel() == field.GetDimension() < 4:
            return field
    raise FusionError(
        f'{path} cannot be read as a displacement field, with a vector at '
        'each voxel; save it from ITK, ANTs or 3D Slicer, not from FSL.'
    )


def _read_itk(
    path: Path, content: bytes, reference: SpatialImage | None
) -> Any:
    import SimpleITK as sitk

    suffix, transform = _suffix(path), None
    with _path_for_itk(suffix) as plain, suppress(RuntimeError):
        if _is_whole(content, suffix):
            plain.write_bytes(content)
            transform = sitk.ReadTransform(str(plain))
    if transform is None:
        raise FusionError(
            f'{path} cannot be read as an ITK transform, or has a line or a '
            'number missing; save it from ITK, ANTs or 3D Slicer.'
        )
    if transform.IsLinear():
        return as_matrix(transform)
    if (
        reference is None
        or len(itk_grid(reference)[0]) != transform.GetDimension()
    ):
        raise FusionError(
            f'{path} holds a deformable transform; save it as a displacement '
            'field, or give read_transform its fixed image as the reference.'
        )
    sampling = sitk.TransformToDisplacementFieldFilter()
    sampling.SetReferenceImage(field_of(np.eye(4), reference))
    return warp_of(sampling.Execute(transform))


def _fsl_matrix(content: bytes) -> np.ndarray | None:
    """Return a file that holds nothing but 16 numbers as a matrix."""
    try:
        numbers = np.array(content.split(), float).reshape(4, 4)
    except ValueError:
        return None
    return checked_affine(numbers, 'An FSL matrix')


def _fsl_spaces(path: Path, *images: SpatialImage | None) -> list[np.ndarray]:
    """Return matrices from FSL's coordinates for each image to ITK's world.

    They are indices times voxel sizes, the first reversed if right-handed.
    """
    spaces = []
    for image in map(as_image, images):
        if image is None:
            raise FusionError(
                f'{path} is an FSL matrix, which means nothing without its '
                'images; give both in Python, as reference= and image=.'
            )
        size, affine = itk_grid(image)
        scaled = np.diag([*np.linalg.norm(affine[:3, :3], axis=0), 1])
        if np.linalg.det(affine) > 0:
            scaled[0] = scaled[0, 0] * np.array([-1, 0, 0, size[0] - 1])
        spaces.append(affine @ np.linalg.inv(scaled))
    return spaces


def write_transform(
    path: str | PathLike[str],
    matrix: Any,
    *,
    space: str | None = None,
    units: str | None = None,
    reference: SpatialImage | None = None,
    image: SpatialImage | None = None,
) -> None:
    """Save a transform so that `read_transform` returns it, atomically.

    Parameters
    ----------
    path : path
        A .tfm, .txt, .mat or .h5 file for an ITK matrix; a .nii, .nii.gz,
        .nrrd or .mha file for a displacement field; or a .fsl.mat file for a
        matrix of FSL's flirt.
    matrix : (4, 4) array or Warp
        From the reference's world to the other image's.
    space : {'RAS', 'picture'}, optional
    units : {'m', 'cm', 'mm', 'um', 'nm', 'pixel'}, optional
        Those of the images. A matrix from a result's recipe, `register` or
        `read_transform` knows both; for any other they are RAS and mm.
    reference, image : SpatialImage, optional
        The fixed and the moving image. A field lies on the grid of the first,
        and an FSL matrix needs both.

    Examples
    --------
    >>> write_transform('identity.tfm', np.eye(4))
    """
    import SimpleITK as sitk

    path = Path(path).expanduser()
    suffix = _suffix(path)
    world = _overridden(getattr(matrix, 'world', USUAL_WORLD), space, units)
    lps = converted(in_world(matrix, world), ITK_WORLD)
    check_name(path, bends=isinstance(lps, Warp))
    try:
        with _path_for_itk(suffix) as plain:
            if path.name.lower().endswith(FSL_SUFFIX):
                fixed, moving = _fsl_spaces(path, reference, image)
                np.savetxt(
                    plain, np.linalg.solve(lps @ fixed, moving), '%.10f'
                )
            elif suffix not in FIELD_SUFFIXES:
                numbers = lps[:3, :3].ravel().tolist(), lps[:3, 3].tolist()
                sitk.WriteTransform(sitk.AffineTransform(*numbers), str(plain))
            elif reference is not None:
                sitk.WriteImage(field_of(lps, as_image(reference)), str(plain))
            else:
                raise FusionError(
                    f'{path} would be a displacement field, which needs a '
                    'grid; give the fixed image as reference=.'
                )
            with scratch_folder(path.parent) as folder:
                shutil.copyfile(plain, folder / plain.name).replace(path)
    except (RuntimeError, OSError):
        raise FusionError(
            f'Cannot write {path}; check the folder, its free space and its '
            'permissions, and that no other program has the file open.'
        ) from None


def check_name(path: Path, *, bends: bool) -> None:
    """Refuse a name that is not for a transform, or not for one that bends."""
    if _suffix(path) not in FIELD_SUFFIXES and bends:
        raise FusionError(
            f'{path} cannot hold a warp; save it as a displacement field, '
            f'whose name ends in one of {" ".join(FIELD_SUFFIXES)}.'
        )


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
    known = *SUFFIXES, *FIELD_SUFFIXES
    for suffix in filter(path.name.lower().endswith, known):
        return suffix
    raise FusionError(
        f'{path} is no name for an ITK transform; end it with one of '
        f'{" ".join(known)}.'
    )
