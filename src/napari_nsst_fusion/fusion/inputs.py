"""Turning what a caller passes into a checked recipe and sources."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..device import on_gpu
from ..errors import FusionError, Keyword
from ..geometry.alignment import lay_out
from ..image import Array, SpatialImage, as_image, as_sliceable
from ..io.formats.dicom.patients import PATIENT_KEY, same_patient
from ..io.formats.dicom.suv import can_convert_to_suv, to_suv
from ..lazy.execution import is_lazy
from ..lazy.memory import sliced
from ..recipe import Recipe
from .stacks import chosen_slices, lone_stack, slices_of


def make_recipe(
    preset: str | None, recipe: Recipe | None, options: dict[str, Any]
) -> Recipe:
    """Return the recipe that a fuse call's arguments describe."""
    if recipe is None:
        recipe = Recipe() if preset is None else Recipe(preset)
    if not isinstance(recipe, Recipe):
        raise FusionError(
            f'recipe must be a Recipe, not a {type(recipe).__name__}; open a '
            'saved one with Recipe.load(path) or Recipe.from_dict(stored).'
        )
    if preset not in (None, recipe.preset):
        raise FusionError(
            f'The recipe is for the {recipe.preset} preset, not {preset}; '
            'give only one of the two.'
        )
    return recipe.replace(**options) if options else recipe


def source_arrays(
    sources: Any,
    stack_axis: int | str | None,
    stack_range: tuple[int, int] | None = None,
) -> list[Array]:
    """Return the checked sources, with a stack split into its slices."""
    numbered = enumerate(listed(sources), 1)
    arrays = [as_array(source, f'Source {n}') for n, source in numbered]
    if stack_axis is not None:
        stack = lone_stack(arrays)
        axis = checked_axis('stack_axis', stack_axis, stack.ndim)
        indices = chosen_slices(stack.shape, axis, stack_range)
        stack = np.moveaxis(stack, axis, 0)
        arrays = [sliced(stack, index) for index in indices]
    check_sources(arrays)
    return arrays


def source_images(
    images: Sequence[SpatialImage] | SpatialImage, recipe: Recipe
) -> list[SpatialImage]:
    """Do for images what `source_arrays` does."""
    images = listed_images(images)
    if not all(isinstance(image, SpatialImage) for image in images):
        raise FusionError(
            'fuse_images takes paths, SpatialImages, and images of nibabel or '
            'SimpleITK; give plain arrays to fuse.'
        )
    images = [
        replace(image, data=as_array(image.data, f'Source {number}'))
        for number, image in enumerate(images, 1)
    ]
    if recipe.suv:
        images = in_suv(images)
    if recipe.stack_axis is not None:
        stack = lone_stack(images)
        images = slices_of(stack, recipe.stack_axis, recipe.stack_range)
    check_sources([image.data for image in images])
    for image in images:
        _check_colour_is_marked(image, recipe)
    return images


def in_suv(images: Sequence[SpatialImage]) -> list[SpatialImage]:
    """Convert each PET among the images; there must be one."""
    if not any(map(is_pet, images)):
        raise FusionError(
            Keyword('suv'),
            " needs a PET, and no source's header says that it is one; open "
            "the PET's DICOM series, keep its BIDS sidecar beside it, or "
            'leave it off.',
        )
    return [to_suv(image) if is_pet(image) else image for image in images]


def is_pet(image: SpatialImage) -> bool:
    return image.metadata.get('modality') == 'PT' or can_convert_to_suv(image)


def as_array(source: Any, label: str) -> Array:
    """Return a NumPy, dask or CuPy array, leaving stored data on disk."""
    if isinstance(source, str | os.PathLike):
        raise FusionError('A path is not an array; give files to fuse_images.')
    if hasattr(source, 'affine') or hasattr(source, 'GetPixelID'):
        raise FusionError(
            'This call takes plain arrays; give images to fuse_images, or '
            'layers to fuse_layers, which align them first.'
        )
    # xarray wraps one of the three.
    source = source.data if hasattr(source, 'coords') else source
    if getattr(source, 'chunks', None):
        from dask.array.utils import meta_from_array

        source = as_sliceable(source)
        empty, convert = meta_from_array(source), partial(_as_floats, label)
        if np.ma.isMaskedArray(empty) or _is_long_double(empty):
            return source.map_blocks(convert, meta=convert(empty))
        return source
    if on_gpu(source):
        return source
    try:
        array = np.asanyarray(source)
    except ValueError:
        raise FusionError(
            f'{label} has parts of different shapes; give it as one array.'
        ) from None
    if np.ma.is_masked(array) or _is_long_double(array):
        return _as_floats(label, array)
    return np.asarray(array)


def check_sources(arrays: Sequence[Array]) -> None:
    if len(arrays) < 2:
        raise FusionError(
            f'Fusion needs two or more sources, and got {len(arrays)}; add '
            'another, or give ',
            Keyword('stack_axis'),
            ' to fuse the slices of one.',
        )
    for number, array in enumerate(arrays, 1):
        if array.dtype.kind not in 'biuf':
            raise FusionError(
                f'Source {number} holds {array.dtype} values; convert it to '
                'real numbers first.'
            )
        if array.ndim < 2 or not array.size > 0:
            raise FusionError(
                f'Source {number} has shape {array.shape}; give an image of '
                'two or more axes, none of them empty.'
            )


def checked_axis(name: str, axis: int | str, count: int) -> int:
    if isinstance(axis, str):
        raise FusionError(
            Keyword(name),
            f" names the axis {axis!r}, and an array's axes have no names; "
            'give its number, or a SpatialImage to fuse_images.',
        )
    if not -count <= axis < count:
        raise FusionError(
            Keyword(name),
            f' names axis {axis}, and the data has {count} axes; give 0 to '
            f'{count - 1}.',
        )
    return axis % count


def check_patients(images: Sequence[SpatialImage]) -> None:
    """Refuse series of different patients, without saying who they are.

    One frame of reference means one session on the table, whatever an
    anonymiser has made of the names.
    """
    numbered = [
        (n, i) for n, i in enumerate(images, 1) if PATIENT_KEY in i.metadata
    ]
    for (m, first), (n, second) in itertools.combinations(numbered, 2):
        frames = {
            i.metadata.get('frame_of_reference') for i in (first, second)
        }
        one_session = len(frames) == 1 and None not in frames
        if not one_session and same_patient(first, second) is False:
            raise FusionError(
                f'The headers of sources {m} and {n} name different patients; '
                'check that you have opened the right series, or give ',
                Keyword('accept_patients', True),
                ' if they are to be fused all the same.',
            )


def check_channels(counts: Iterable[int]) -> None:
    if len(several := sorted(set(counts) - {1})) > 1:
        raise FusionError(
            f'The sources have {" and ".join(map(str, several))} channels; '
            'give sources with as many, or with only one.'
        )


def visible_part(image: SpatialImage, label: str) -> SpatialImage:
    """Return RGBA as RGB, with NaN where it is wholly transparent."""
    if image.length('s') != 4:
        return image
    colours = sliced(image.data, np.s_[..., :3])
    shown = sliced(image.data, np.s_[..., 3:]) > 0
    if not is_lazy(shown):
        if shown.all():
            return replace(image, data=colours)
        if not shown.any():
            raise FusionError(
                f'{label} is wholly transparent; drop its alpha channel if '
                'that means nothing.'
            )
    kind = np.promote_types(image.data.dtype, np.float32)
    return replace(image, data=np.where(shown, colours.astype(kind), np.nan))


def in_own_planes(image: SpatialImage) -> Array:
    """Return an image as (..., y, x, channel), with its finest plane last."""
    return with_channel_axis(lay_out([image]).on_grid(image, None), image)


def with_channel_axis(array: Array, image: SpatialImage) -> Array:
    return array if image.is_colour else sliced(array, (..., None))


def _is_long_double(array: Array) -> bool:
    return array.dtype.kind == 'f' and array.dtype.itemsize > 8


def _as_floats(label: str, block: np.ndarray) -> np.ndarray:
    """Return float32 or float64 values, NaN where they were masked."""
    kind = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
    try:
        with np.errstate(over='raise', under='ignore'):
            return np.asarray(np.ma.filled(block.astype(kind), np.nan))
    except FloatingPointError:
        raise FusionError(
            f'{label} has values too large for float64; rescale it first.'
        ) from None


def listed_images(images: Any) -> list[Any]:
    return list(map(as_image, listed(images)))


def listed(sources: Any) -> list[Any]:
    if isinstance(sources, Mapping):
        return list(sources.values())
    one = isinstance(sources, str) or any(
        hasattr(sources, name) for name in ('shape', 'GetPixelID')
    )
    return (
        [sources] if one or not isinstance(sources, Iterable) else [*sources]
    )


def _check_colour_is_marked(image: SpatialImage, recipe: Recipe) -> None:
    if image.is_colour or image.data.ndim == 2:
        return
    if recipe.channel_axis is not None:
        raise FusionError(
            Keyword('channel_axis', recipe.channel_axis),
            " is for plain arrays; an image marks colour with a last axis 's',"
            " as in SpatialImage(data, axes='yxs').",
        )
    # These are the default axes, which SpatialImage(rgb) gets too.
    unnamed = image.axes.endswith('zyx') and not image.has_geometry
    if unnamed and image.shape[-1] in (3, 4) and not recipe.plane_axes:
        raise FusionError(
            f'The last axis has length {image.shape[-1]}, which may be '
            "colour; name it 's' if it is, as in SpatialImage(data, "
            "axes='yxs'), and give ",
            Keyword('plane_axes'),
            ' if it is not.',
        )
