"""Fusing images that lie on any grids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..image import SpatialImage
from ..lazy.execution import execution, is_lazy
from ..options import documents_options
from ..recipe import Recipe
from .alignment_checks import with_alignment_checks
from .inputs import make_recipe
from .plan import plan
from .result import FusionResult
from .run import run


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

    The other parameters are those of `fuse`.

    Examples
    --------
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> t1, t2, ct, pet = head_phantom(spacing=6)
    >>> result = fuse_images([t1, pet])
    >>> result.image.shape == (*t1.shape, 3), result.recipe.roles
    (True, ('anatomical', 'functional'))
    """
    with execution(workers=workers, scheduler=scheduler):
        planned = plan(images, make_recipe(preset, recipe, options))
        if lazy is None:
            lazy = any(is_lazy(source.data) for source in planned.sources)
        result = run(
            planned,
            lazy=lazy,
            source_map=source_map,
            height_map=height_map,
            device=device,
        )
        if planned.recipe.registration != 'none':
            result = with_alignment_checks(result, planned)
        result.warn()
        return result if lazy else result.compute()
