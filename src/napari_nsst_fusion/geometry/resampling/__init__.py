"""Lazy resampling in world coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...device import on_gpu
from ...errors import FusionError
from ...image import Array, ImageLike, SpatialImage, as_image
from ...lazy.chunks import Spans, chunk_spans, working_chunks
from ...lazy.memory import as_dask, sliced
from ...spatial.warps import Warp
from ..grid_map import GridMap, match_grids
from ..orientation import frame_axes, nearest_orientation
from ..placement import check_frame, check_spaces, in_one_world
from ..transforms import converted, world_between
from .footprints import affordable
from .interpolation import Interpolator


def resample(
    image: ImageLike,
    reference: ImageLike,
    *,
    transform: Sequence[Sequence[float]] | np.ndarray | Warp | None = None,
) -> SpatialImage:
    """Return `image` on the grid of `reference`.

    Parameters
    ----------
    image, reference : SpatialImage
        Planes or volumes, in any units and storage order. The result has the
        frames and colours of `image`.
    transform : (4, 4) array or Warp, optional
        From the reference's world to the image's, in the reference's units.

    Returns
    -------
    SpatialImage
        Lazy float32, NaN outside the field of view of `image`. Labels keep
        their type and their values, and are 0 outside.

    Examples
    --------
    >>> coarse = SpatialImage(np.ones((4, 4)), np.diag([2, 2, 2, 1]), 'xy')
    >>> fine = SpatialImage(np.zeros((7, 7)), np.eye(4), 'xy')
    >>> resample(coarse, fine).shape
    (7, 7)
    """
    image, reference = (as_image(i, strict=True) for i in (image, reference))
    reference, image = in_one_world([reference, image], [False, True])
    metadata = dict(image.metadata)
    if transform is not None:
        metadata.pop('frame_of_reference', None)
        transform = converted(transform, world_between(reference, image))
    else:
        if metadata.get('regions'):
            check_frame(image, [reference])
        labels = 'The reference', 'The image'
        check_spaces(
            [reference, image], labels, 'give np.eye(4) as the transform'
        )
    if 'space' in reference.metadata:
        metadata['space'] = reference.metadata['space']
    orientation = nearest_orientation(reference)
    target = orientation.apply(reference)
    source, grid = match_grids(image, target, transform)
    plane = len(orientation.names) == 2
    if metadata.get('labels') and not image.is_colour:
        from .nearest import nearest_data

        data = nearest_data(source, grid)
        data = sliced(data, np.s_[..., 0, :, :]) if plane else data
    else:
        data = resampled_data(source, grid, plane=plane)
    metadata.pop('uneven_slices', None)
    placed = replace(
        target,
        data=data,
        axes=frame_axes(image) + orientation.names + 's' * image.is_colour,
        name=image.name,
        metadata=metadata,
    )
    return orientation.undo(placed)


def resampled_data(
    source: SpatialImage, grid: GridMap, *, plane: bool
) -> Array:
    """Resample what `match_grids` gave, to (*frames, [z,] y, x[, s])."""
    from ...lazy.layers import with_own_tiles
    from .graph import build_graph

    if on_gpu(source.data):
        raise FusionError(
            'A CuPy array cannot be resampled; give it as a NumPy array.'
        )
    frames = source.shape[: source.spatial_axes[0]]
    chunks = working_chunks(frames + grid.target_shape[plane:])
    volume_chunks = (*chunks[:-2], (1,), *chunks[-2:]) if plane else chunks
    interpolator = Interpolator.for_grid(grid, plane=plane)
    spans = list(map(chunk_spans, affordable(volume_chunks, interpolator)))
    if not plane:
        lazy = build_graph(source, interpolator, spans)
        return as_dask(lazy, chunks + lazy.chunks[len(chunks) :])
    tiles = partial(_plane_tiles, source, interpolator)
    lazy = tiles([*spans[:-3], *spans[-2:]])
    lazy = as_dask(lazy, chunks + lazy.chunks[len(chunks) :])
    return with_own_tiles(lazy, tiles)


def _plane_tiles(
    source: SpatialImage, interpolator: Interpolator, spans: Spans
) -> Array:
    from .graph import build_graph

    frames = source.spatial_axes[0]
    in_volume = [*spans[:frames], [(0, 1)], *spans[frames : frames + 2]]
    lazy = build_graph(source, interpolator, in_volume)
    return sliced(lazy, (*[slice(None)] * frames, 0))
