"""Reading a table of cases as a spreadsheet saves it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ..errors import FusionError

MAX_TABLE_BYTES = 20_000_000
_DELIMITERS = ',;\t|'


class Sheet(NamedTuple):
    """A table whose header has a "case" column."""

    #: The lines above the header.
    titles: list[str]
    header: list[str]
    #: The rows that hold anything, by their line, counted from 1.
    rows: dict[int, list[str]]


def read_sheet(path: Path, encoding: str = 'utf-8-sig') -> Sheet:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise FusionError(
            f'{path} is over {MAX_TABLE_BYTES // 10**6} MB; split the list.'
        )
    lines = path.read_text(encoding).replace('\0', '').split('\n')
    for (start, line), delimiter in product(enumerate(lines), _DELIMITERS):
        cells = line.split(delimiter)
        if len(cells) > 1 and 'case' in map(heading_key, cells):
            (_, header), *rows = _rows(path, lines, start, delimiter)
            return Sheet(lines[:start], header, dict(rows))
    raise FusionError(f'{path} has no "case" column; add one to its header.')


def heading_key(heading: str) -> str:
    """Make 'Source 2' and 'source_2' the same."""
    return re.sub(r'[\s_\-"]', '', heading.casefold())


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (f'{line.rstrip(" ")}\n' for line in lines[start:]),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    line = start + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise FusionError(
            f'Line {line} of {path} is not valid CSV ({error}); check its '
            'quotes.'
        ) from None
