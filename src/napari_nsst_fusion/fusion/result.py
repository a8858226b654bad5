"""What fusing images gives: the arrays in their places, with metadata."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import Any

from ..errors import FusionWarning
from ..geometry.registration.checking import AlignmentCheck
from ..image import SpatialImage
from ..lazy.memory import in_memory
from ..recipe import Recipe
from .coverage import Coverage

#: From slowest to fastest in memory, which is how files store them.
_MEMORY_ORDER = 'tcqzyxs'
_SMALL_TILE = 0.25


@dataclass(frozen=True, eq=False)
class FusionResult:
    """A fused image, and what it was made from.

    Attributes
    ----------
    image : SpatialImage
        On the reference's grid, or on the union of the sources'.
    sources : tuple of SpatialImage
        Aligned, on the result's scale, and NaN where they have no data.
    recipe : Recipe
        With every value that was found from the data.
    source_map : SpatialImage or None
        Which source supplied each pixel's detail, counted from 1.
    notes : tuple of FusionWarning
        What you should know before you trust it; each was also issued.
    alignment : tuple of AlignmentCheck
        How each source fits the reference, and what registration did to it.
        Empty for a focus stack, whose frames cannot be judged.
    height_map : SpatialImage or None
        Where each pixel is in focus, in its metadata's 'value_units': those of
        a calibrated stack, or else 'plane', counted from 0. NaN where the
        confidence is under 0.5, as on empty background.
    height_confidence : SpatialImage or None
        From 0, where no plane stands out, to 1.
    coverage : tuple of Coverage
        How much of each source was used: its `used` runs from 0 to 1.
    inputs : tuple of SpatialImage
        The sources on their own grids, with their own values.

    Examples
    --------
    >>> import napari_nsst_fusion as nf
    >>> from napari_nsst_fusion.plugin.phantom import head_phantom
    >>> lazy = nf.fuse_images(head_phantom(spacing=6)[:2], lazy=True)
    >>> type(lazy.compute().image.data)
    <class 'numpy.ndarray'>
    """

    image: SpatialImage
    sources: tuple[SpatialImage, ...]
    recipe: Recipe
    source_map: SpatialImage | None = None
    notes: tuple[FusionWarning, ...] = ()
    alignment: tuple[AlignmentCheck, ...] = ()
    height_map: SpatialImage | None = None
    height_confidence: SpatialImage | None = None
    coverage: tuple[Coverage, ...] = ()
    inputs: tuple[SpatialImage, ...] = field(default=(), repr=False)

    def warn(self) -> None:
        """Issue the notes to whoever called the calling function."""
        for note in self.notes:
            warnings.warn(note, stacklevel=3)

    def to_nibabel(self) -> Any:
        """Return the fused image as nibabel's."""
        return self.image.to_nibabel()

    def to_simpleitk(self) -> Any:
        """Return the fused image as SimpleITK's."""
        return self.image.to_simpleitk()

    def compute(self, sources: Iterable[int] | None = None) -> FusionResult:
        """Return the same result with its arrays in memory, from one pass.

        If `sources` lists some by their index, the others stay lazy. By
        default only the tiles of a large mosaic do, as each would take the
        memory of the whole.
        """
        if sources is None:
            sources = filterfalse(
                self._is_small_tile, range(len(self.sources))
            )
        chosen = [self.sources[index] for index in sources]
        maps = self.source_map, self.height_map, self.height_confidence
        loaded = _loaded([self.image, *maps, *chosen])
        return replace(
            self,
            image=loaded[self.image],
            sources=tuple(loaded.get(s, s) for s in self.sources),
            source_map=loaded.get(self.source_map),
            height_map=loaded.get(self.height_map),
            height_confidence=loaded.get(self.height_confidence),
        )

    def _is_small_tile(self, index: int) -> bool:
        if self.recipe.grid != 'union' or not self.coverage:
            return False
        size = math.prod(b - a for a, b in self.coverage[index].box)
        return size < _SMALL_TILE * math.prod(self.image.spatial_shape)


def _loaded(images: Iterable[SpatialImage | None]) -> dict[Any, SpatialImage]:
    views = {
        image: image.rearranged(
            ''.join(sorted(image.axes, key=_MEMORY_ORDER.index))
        )
        for image in filter(None, images)
    }
    arrays = in_memory(*(view.data for view in views.values()), stage='Fusing')
    return {
        image: replace(view, data=array).rearranged(image.axes)
        for (image, view), array in zip(views.items(), arrays, strict=True)
    }
