"""The calls that fuse, and the driver behind every interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..image import Array, SpatialImage
from ..lazy.execution import execution, is_lazy
from ..options import documents_options
from ..recipe import Recipe
from .arrays import fuse_arrays
from .check import checked
from .inputs import make_recipe
from .plan import plan
from .result import FusionResult
from .run import run


def fuse_sources(
    images: Any, recipe: Recipe, *, lazy: bool | None = None, **request: Any
) -> FusionResult:
    """Plan, run and check. By default the result is lazy if a source is."""
    planned = plan(images, recipe)
    if lazy is None:
        lazy = any(is_lazy(source.data) for source in planned.sources)
    return checked(run(planned, lazy=lazy, **request), planned)


@documents_options
def fuse_images(
    images: Sequence[SpatialImage] | SpatialImage,
    *,
    preset: str | None = None,
    recipe: Recipe | None = None,
    lazy: bool | None = None,
    source_map: bool = False,
    height_map: bool = False,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> FusionResult:
    """Align images in world coordinates and fuse them.

    Parameters
    ----------
    images : sequence of SpatialImage
        Two or more; or one stack, which 'focus' projects along z unless
        `stack_axis` names another axis.
    lazy : bool, optional
        Whether the result holds dask arrays. By default, if a source does.
    source_map : bool
        Whether to record which source supplied each pixel's detail.
    height_map : bool
        Whether 'focus' is to record the height at which each pixel is sharp.
    recipe, device, workers, scheduler : optional
        As for `fuse`.

    Examples
    --------
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> t1, t2, ct, pet = head_phantom(spacing=6)
    >>> result = fuse_images([t1, pet])
    >>> result.image.shape == (*t1.shape, 3), result.recipe.roles
    (True, ('anatomical', 'functional'))
    """
    recipe = make_recipe(preset, recipe, options)
    with execution(workers=workers, scheduler=scheduler):
        result = fuse_sources(
            images,
            recipe,
            lazy=lazy,
            source_map=source_map,
            height_map=height_map,
            device=device,
        )
        result.warn()
        if lazy is None:
            lazy = any(is_lazy(source.data) for source in result.inputs)
        return result if lazy else result.compute()


@documents_options
def fuse(
    sources: Sequence[Array] | Array,
    *,
    preset: str | None = None,
    recipe: Recipe | None = None,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Array:
    """Fuse two or more arrays that lie on one grid.

    Parameters
    ----------
    sources : sequence of arrays
        NumPy, dask or CuPy, with two or more axes; or one array, with
        `stack_axis`. NaN marks missing data.
    recipe : Recipe, optional
        In place of the preset.
    device : {'cpu', 'gpu'}
    workers, scheduler : optional
        As for `execution`.

    Returns
    -------
    float32 array
        Lazy if a source is. In 0..1, or with 'focus' and 'views' in the
        sources' units.

    References
    ----------
    Jabason, Ahmad and Swamy (2019), "Multimodal neuroimaging fusion in
    nonsubsampled shearlet domain using location-scale distribution by
    maximizing the high frequency subband energy".

    Easley, Labate and Lim (2008), "Sparse directional image representations
    using the discrete shearlet transform", :doi:`10.1016/j.acha.2007.09.003`.

    Examples
    --------
    >>> import numpy as np
    >>> mr, ct = np.zeros((2, 64, 64))
    >>> mr[8:24, 8:24], ct[40:56, 40:56] = 900, 1200
    >>> fused = fuse([mr, ct])
    >>> fused.dtype, bool(fused[16, 16] > 0.5 and fused[48, 48] > 0.5)
    (dtype('float32'), True)
    """
    recipe = make_recipe(preset, recipe, options)
    with execution(workers=workers, scheduler=scheduler):
        return fuse_arrays(sources, recipe, device, labelled=False)


def source_map(
    sources: Sequence[Array] | Array,
    *,
    preset: str | None = None,
    recipe: Recipe | None = None,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Array:
    """Return which source supplies each pixel's detail, counted from 1.

    For a focus stack this is its depth map. 0 marks pixels with no detail.
    The parameters are those of `fuse`.

    Examples
    --------
    >>> import numpy as np
    >>> stack = np.full((2, 64, 128), 0.5)
    >>> texture = np.random.default_rng(0).random((64, 64))
    >>> stack[0, :, :64] = stack[1, :, 64:] = texture
    >>> source_map(stack, preset='focus', stack_axis=0)[32, [10, 120]]
    array([1, 2], dtype=uint8)
    """
    recipe = make_recipe(preset, recipe, options)
    with execution(workers=workers, scheduler=scheduler):
        return fuse_arrays(sources, recipe, device, labelled=True)
