"""Laying many tiles out on a few sheets, on each of which none touch.

A method works on whole blocks of each source. Given the sheets as its sources,
it does about four times a mosaic's area, however many tiles a block holds.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...geometry.extents import overlapping_pairs
from ...image import Array
from ...lazy.chunks import (
    Box,
    box_at,
    chunk_spans,
    overlap,
    reaching,
    slices_of,
    within,
)
from ...methods import Method


@dataclass(frozen=True)
class Sheets:
    """Where each tile lies, and on which sheet, counted from 0."""

    boxes: tuple[Box, ...]
    owners: tuple[int, ...]

    @classmethod
    def of(cls, boxes: Sequence[Box], kinds: Sequence[object]) -> Sheets:
        """Put each tile on the first sheet of its kind that has room."""
        earlier: list[list[int]] = [[] for _ in boxes]
        for first, second in overlapping_pairs(boxes, touching=True):
            earlier[second].append(first)
        sheets: dict[tuple[object, int], int] = {}
        owners: list[int] = []
        for kind, near in zip(kinds, earlier, strict=True):
            taken = {owners[index] for index in near}
            free = (
                (kind, n)
                for n in itertools.count()
                if sheets.get((kind, n)) not in taken
            )
            owners.append(sheets.setdefault(next(free), len(sheets)))
        return cls(tuple(boxes), tuple(owners))

    def method_for(self, method: Method) -> Method:
        """Return a surveyed method with the sheets for its sources."""
        sources = {
            sheet: replace(source, index=sheet)
            for source in method.sources
            for sheet in [self.owners[source.index]]
        }
        return replace(method, sources=tuple(sources.values()))

    def tile_numbers(self, labels: Array) -> Array:
        """Turn a lazy map of sheets, counted from 1, into one of tiles."""
        spans = list(map(chunk_spans, labels.chunks[:-1]))
        boxes = np.array(self.boxes)
        renumber = partial(_renumbered, boxes, self.owners, spans)
        return labels.map_blocks(renumber, dtype=labels.dtype)


def _renumbered(
    boxes: np.ndarray,
    owners: Sequence[int],
    spans: Any,
    labels: np.ndarray,
    block_id: Any,
) -> np.ndarray:
    block = box_at(spans, block_id[:-1])[-boxes.shape[1] :]
    numbers = np.zeros_like(labels)
    for tile in reaching(boxes, block):
        shared: Any = overlap(block, boxes[tile])
        region: Any = ..., *slices_of(within(shared, block)), slice(None)
        numbers[region][labels[region] == owners[tile] + 1] = tile + 1
    return numbers
