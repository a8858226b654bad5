"""The regions of a case: finding their file, and their cells in the tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...fusion.result import FusionResult
from ...image import SpatialImage
from ...io.formats.registry import stem_of
from ...io.labels import together
from ..cases import Case
from ..regions import NUMBERS, measured, sources_of
from ..spreadsheets import heading_key


def source_names(cases: Sequence[Case]) -> dict[str, str]:
    """Name each source by its file if all cases agree, else by its column."""
    stems: dict[str, set[str]] = {}
    for source in (source for case in cases for source in case.sources):
        if source.path:
            stems.setdefault(source.column, set()).add(stem_of(source.path))
    names = {c: min(own) if len(own) == 1 else c for c, own in stems.items()}
    is_distinct = len({*map(heading_key, names.values())}) == len(names)
    return names if is_distinct else {column: column for column in stems}


def numbers_of(
    result: FusionResult, mask: SpatialImage, names: Sequence[str]
) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """Return the rows of each region, and the cells of all as one region."""
    sources = sources_of(result)
    names = names if len(names) == len(sources) else ()
    rows = whole = [row.cells for row in measured(sources, mask, names)]
    if len({row['region'] for row in rows}) > 1:
        whole = [row.cells for row in measured(sources, together(mask), names)]
    cells = {
        f'{row["source"]}_{key}': row[key]
        for row in whole
        for key in NUMBERS
        if row.get('frame') is None
    }
    return rows, cells
