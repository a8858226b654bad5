"""Fusion of napari layers from a script."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import FusionError
from ..fusion.inputs import make_recipe
from ..lazy.execution import execution
from ..recipe import Recipe
from .layers.conversion import FUSION_KEY, layers_to_images, snapshots
from .layers.job import Job
from .layers.results import add_layers, fused_layers


def fuse_layers(
    layers: Sequence[Any],
    *,
    viewer: Any = None,
    preset: str | None = None,
    recipe: Recipe | None = None,
    source_map: bool = False,
    height_map: bool = False,
    aligned: bool | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    trust_layers: bool = False,
    device: str = 'cpu',
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> list[Any]:
    """Fuse napari Image layers where they lie on screen.

    Parameters
    ----------
    layers : sequence of napari.layers.Image
        Two or more; or one stack, or its channel layers, which 'focus'
        projects along z. Their values are never changed.
    viewer : napari.Viewer or ViewerModel, optional
        Gets the new layers, and hides sources that would show through them.
    source_map : bool, optional
        Also return a Labels layer of which source supplied each pixel.
    height_map : bool, optional
        With 'focus', also return the height at which each pixel is sharp, as
        an Image layer and as a Surface layer.
    aligned : bool, optional
        Whether to return the sources resampled onto the result's grid. By
        default only those whose own layers do not line up with the result,
        because they are tilted or were registered.
    output : path, optional
        An OME-Zarr store to fuse into, in place of memory.
    overwrite : bool, optional
        Whether `output` may be replaced.
    trust_layers : bool, optional
        Fuse a scan that another reader opened as it is shown, even where that
        disagrees with the header of its file.
    preset, recipe, device, workers, scheduler, **options
        As for `fuse_images`. Axes are numbered as in the file that a layer
        was read from, so a recipe means the same here as anywhere else.
        `registration_region` may be a Labels layer.

    Returns
    -------
    list of napari layers
        The fused one, or one for each channel layer; then any maps, those of
        how a warp changes volumes among them; then any aligned sources.

    Examples
    --------
    >>> import numpy as np
    >>> from napari.layers import Image
    >>> a, b = np.random.default_rng(0).random((2, 32, 32))
    >>> fuse_layers([Image(a, name='a'), Image(b, name='b')])[0].name
    'a + b'
    """
    from napari.layers import Image, Labels, Layer

    layers = [layers] if isinstance(layers, Layer) else list(layers)
    # A plugin's widget gets its layers wrapped in proxies.
    layers = [getattr(layer, '__wrapped__', layer) for layer in layers]
    if not layers or not all(isinstance(layer, Image) for layer in layers):
        kinds = ', '.join(type(layer).__name__ for layer in layers)
        raise FusionError(
            f'Cannot fuse {kinds or "nothing"}; give napari Image layers, or '
            'use fuse() for arrays.'
        )
    sources = tuple(snapshots(layers))
    if isinstance(region := options.get('registration_region'), Labels):
        _, options['registration_region'] = layers_to_images(
            [layers[0], region]
        )
    foreign = {s.foreign_path for s in sources if s.foreign_path}
    job = Job(
        sources,
        make_recipe(preset, recipe, options),
        device,
        frozenset(foreign if trust_layers else ()),
    )
    with execution(workers=workers, scheduler=scheduler):
        made = fused_layers(
            job,
            source_map=source_map,
            height_map=height_map,
            aligned=aligned,
            output=None if output is None else Path(output).expanduser(),
            overwrite=overwrite,
        )
    new = [Layer.create(*layer) for layer in made]
    new[0].metadata[FUSION_KEY]['result'].warn()
    if viewer is not None:
        add_layers(viewer, new, layers)
    return new
