"""Which scans move as one when they are registered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import FusionError, Keyword
from ..image import SpatialImage
from ..methods.roles import declared_role, modality_of
from .registration.checking import check_alignment
from .registration.pyramid import voxel_size


def leaders(
    images: Sequence[SpatialImage],
    moves_with: Sequence[int | None] = (),
    starts: Sequence[Any] = (),
) -> list[int]:
    """Return, for each image, the one whose transform it takes.

    Unless `moves_with` says, that is the sharpest anatomy in its DICOM frame
    of reference, or for a PET or SPECT a CT that it already fits.
    """
    unset = [None] * len(images)
    given, starts = moves_with or unset, starts or unset
    chosen = chosen_leaders(given)

    def partner(index: int) -> int:
        other = _partner(images, index)
        # A start of its own frees a source from a partner that has none.
        is_free = starts[index] is not None and starts[other] is None
        return index if is_free else chosen[other]

    return chosen_leaders(
        [partner(n) if one is None else one for n, one in enumerate(given)]
    )


def chosen_leaders(moves_with: Sequence[int | None]) -> list[int]:
    """Follow each source's entry to one that moves by itself."""
    count = len(moves_with)
    ends = links = [n if to is None else to for n, to in enumerate(moves_with)]
    if all(0 <= leader < count for leader in links):
        for _ in range(count.bit_length()):
            ends = [ends[leader] for leader in ends]
        if all(links[end] == end for end in ends):
            return ends
    raise FusionError(
        Keyword('moves_with', tuple(moves_with)),
        f' must name sources from 0 to {count - 1}, and not in a circle.',
    )


def _partner(images: Sequence[SpatialImage], index: int) -> int:
    image = images[index]
    frames = [i.metadata.get('frame_of_reference') for i in images]
    # With one frame for all, what is asked for is to correct motion within it.
    if (
        frames[index]
        and len(set(frames)) > 1
        and frames.count(frames[index]) > 1
    ):
        return min(
            (n for n, frame in enumerate(frames) if frame == frames[index]),
            key=lambda n: (_is_functional(images[n]), _millimetres(images[n])),
        )
    if _is_functional(image) and len(images) > 2:
        for number, other in enumerate(images):
            if modality_of(other) == 'CT':
                check = check_alignment([other, image])[1]
                if check.related and not check.suspect:
                    return number
    return index


def _millimetres(image: SpatialImage) -> float:
    return voxel_size(replace(image, affine=image.affine_in('mm')))


def _is_functional(image: SpatialImage) -> bool:
    return declared_role(image) == 'functional'
