"""Finding a stored result's sources again, by the digests in its recipe."""

from __future__ import annotations

import itertools
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .. import io
from ..errors import FusionError
from ..fusion.matching import place_digest, scan_digests
from ..image import SpatialImage
from ..io.formats import DICOM
from ..io.formats.dicom.recognising import is_dicom
from ..io.formats.dicom.suv import can_convert_to_suv, to_suv
from ..io.formats.registry import format_by_name
from ..lazy.execution import report
from ..recipe import Recipe

#: No further file is opened after this long.
MAX_SECONDS = 10
#: Enough for the usual layout, study/modality/slices.
MAX_DEPTH = 2
#: In a folder; also the most that a folder of DICOM may hold.
MAX_ENTRIES = 5000


def can_be_found(recipe: Recipe) -> bool:
    return bool(recipe.made_for and recipe.made_for.places)


def find_sources(
    recipe: Recipe, beside: Path | None, at_hand: Iterable[SpatialImage] = ()
) -> list[SpatialImage | None]:
    """Return a result's sources in order, with None for each that is missing.

    Images `at_hand` are tried first, then the folder of the path `beside`,
    and folders in that. Only images whose headers fit have their values read.

    Examples
    --------
    >>> import numpy as np, napari_nsst_fusion as nf
    >>> a, b = (SpatialImage(v, np.eye(4)) for v in (np.eye(8), np.tri(8)))
    >>> _ = nf.write('renamed.nrrd', b)
    >>> recipe = nf.fuse_images([a, nf.read('renamed.nrrd')]).recipe
    >>> [s and s.name for s in find_sources(recipe, Path('fused.nrrd'))]
    [None, 'renamed']
    """
    if not (recipe.made_for and can_be_found(recipe)):
        return []
    places, scans = recipe.made_for.places, recipe.made_for.scans
    wanted = list(zip(places, scans, strict=True))
    found: dict[tuple[str, str], SpatialImage] = {}
    for image in itertools.chain(at_hand, _images_beside(beside)):
        place = place_digest(image)
        if place not in (key[0] for key in wanted if key not in found):
            continue
        # A file whose values cannot be read is no source.
        with suppress(FusionError, OSError):
            as_suv = recipe.suv and can_convert_to_suv(image)
            (scan,) = scan_digests([to_suv(image) if as_suv else image])
            found.setdefault((place, scan), image)
        if found.keys() >= set(wanted):
            break
    return list(map(found.get, wanted))


def _images_beside(result: Path | None) -> Iterator[SpatialImage]:
    deadline = time.monotonic() + MAX_SECONDS
    for path in _paths_under(result.parent) if result else ():
        if (left := deadline - time.monotonic()) < 0:
            return
        report('Looking for the sources', 1 - left / MAX_SECONDS)
        images = []
        with suppress(FusionError, OSError):
            images = [] if path in (None, result) else io.read_all(path)
        yield from images


def _paths_under(top: Path) -> Iterator[Path | None]:
    """Give what may be images, nearest first; and None after each folder."""
    folders = deque([(top, 0)])
    while folders:
        folder, depth = folders.popleft()
        paths = []
        with suppress(OSError), os.scandir(folder) as entries:
            listed = itertools.islice(entries, MAX_ENTRIES)
            paths = sorted(Path(e) for e in listed if e.name[0] != '.')
        has_dicom = False
        for path in paths:
            if format_by_name(path) not in (None, DICOM):
                yield path
            elif os.path.isdir(path):
                folders.extend([(path, depth + 1)] * (depth < MAX_DEPTH))
            else:
                has_dicom = has_dicom or is_dicom(path)
        yield folder if has_dicom and _is_small(folder) else None


def _is_small(folder: Path) -> bool:
    """Count the folders below too, which reading DICOM takes in."""
    counts = (len(inner) + len(files) for _, inner, files in os.walk(folder))
    return all(total <= MAX_ENTRIES for total in itertools.accumulate(counts))
