"""Fusing into a file, through memory if the result is small."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil

from .. import io
from ..errors import FusionError
from ..fusion.fuse import fuse_sources
from ..fusion.result import FusionResult
from ..geometry import read_transform
from ..geometry.alignment import reference_index
from ..image import SpatialImage
from ..io.storage.byproduct import keeping
from ..io.values import storable
from ..lazy.execution import is_lazy
from ..metrics import Scores
from ..recipe import Recipe
from .comparison import compare_images, compare_result
from .outputs import PathName

#: A result that is held whole gives its map and scores without another pass.
MAX_BYTES_IN_MEMORY = 2**28
_WHOLE_NUMBERS_ONLY = ('PNG', 'JPEG', 'DICOM')


def fuse_to_file(
    images: Sequence[SpatialImage],
    recipe: Recipe,
    path: PathName,
    *,
    source_map: PathName | None = None,
    height_map: PathName | None = None,
    overwrite: bool = False,
    device: str = 'cpu',
) -> FusionResult:
    """Fuse and save. The result stays lazy if it was streamed."""
    io.check_writable(path, overwrite=overwrite)
    if source_map and (kind := io.format_of(source_map)) and kind.is_lossy:
        raise FusionError(
            f'{kind.name} would change the numbers in a source map; write '
            '.png.'
        )
    kind = io.format_of(height_map) if height_map else None
    if kind and kind.name in _WHOLE_NUMBERS_ONLY:
        raise FusionError(
            f'{kind.name} cannot hold the fractions and gaps of a height map; '
            'write .tif.'
        )
    resumable = is_resumable(path)
    given = {'source_map': source_map, 'height_map': height_map}
    maps = {name: Path(place) for name, place in given.items() if place}
    wanted = dict.fromkeys(maps, True)
    result = fuse_sources(
        images, recipe, lazy=resumable, device=device, **wanted
    )
    io.check_writable(path, result.image, overwrite=overwrite)
    for name, place in maps.items():
        io.check_writable(place, getattr(result, name), overwrite=overwrite)
    if not resumable and fits_in_memory(result.image):
        result = result.compute(sources=())
    _write_together(
        (path, result.image),
        {place: getattr(result, name) for name, place in maps.items()},
        overwrite,
    )
    return result


def _write_together(
    main: tuple[PathName, SpatialImage],
    maps: Mapping[Path, SpatialImage],
    overwrite: bool,
) -> None:
    """Write a result and its maps from one fusion, even if they are lazy."""
    (path, image), kept = main, {}
    with ExitStack() as stack:
        for place, other in maps.items():
            if is_lazy(other.data):
                keeper = keeping(image.data, other.data, place)
                kept[place] = stack.enter_context(keeper)
                image = replace(image, data=kept[place].main)
        io.write(path, image, overwrite=overwrite)
        for place, other in maps.items():
            data = kept[place].remembered() if kept else other.data
            io.write(place, replace(other, data=data), overwrite=overwrite)


def is_resumable(path: PathName) -> bool:
    kind = io.format_of(path)
    return kind is not None and kind.is_resumable


def with_transforms(
    recipe: Recipe,
    paths: Sequence[PathName | None],
    images: Sequence[SpatialImage],
) -> Recipe:
    """Give a recipe the transform of each source that has a file.

    An FSL matrix and an ITK spline mean something only with their `images`.
    """
    if not any(paths):
        return recipe
    reference = None
    each: Sequence[SpatialImage | None] = [None] * len(paths)
    if len(images) == len(paths):
        index = reference_index(images, recipe.reference, paths)
        reference, each = images[index], images
    transforms = [
        path and read_transform(path, reference=reference, image=image)
        for path, image in zip(paths, each, strict=True)
    ]
    return recipe.replace(transforms=transforms)


def score_file(
    images: Sequence[SpatialImage], result: FusionResult, path: PathName
) -> Scores:
    """Score what `fuse_to_file` made, without fusing it again."""
    if is_lazy(result.image.data):
        # Limits marked as found would be found again, to tell sources apart.
        recipe = Recipe(**result.recipe.options())
        stored = io.read(path)
        metadata = stored.metadata | {'recipe': recipe.to_dict()}
        stored = replace(stored, metadata=metadata)
        return compare_images(images, stored).score()
    comparison = compare_result(replace(result, image=storable(result.image)))
    if result.image.is_colour and io.read(path).data.dtype == 'uint8':
        comparison = comparison.at_8_bits()
    return comparison.score()


def fits_in_memory(*images: SpatialImage) -> bool:
    free = psutil.virtual_memory().available
    size = sum(image.data.nbytes for image in images)
    return size <= min(MAX_BYTES_IN_MEMORY, free / 8)
