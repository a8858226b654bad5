"""Adding rows to a batch's table, which a spreadsheet may have saved since."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from io import StringIO
from itertools import chain
from pathlib import Path

from ...io.formats.registry import stem_of
from ...metrics import METRICS, table
from ..spreadsheets import Sheet, heading_key

COLUMNS = (
    *('case', 'status', 'output', 'error'),
    *(*METRICS, 'notes', 'warnings', 'used'),
)
#: The cells of a case, as the batch writes them.
Row = dict[str, str]


def row_of(values: table.Row) -> Row:
    text = table.to_csv([dict.fromkeys(COLUMNS) | dict(values)])
    return next(csv.DictReader(text.splitlines(keepends=True)))


def merged(
    sheet: Sheet, written: Sequence[Row], new: Sequence[Row]
) -> tuple[str, list[Row]]:
    """Return the table's text, and its rows of cases.

    A spreadsheet rounds numbers, and turns names into numbers and dates. So
    the rows `written` before are restored, and only what the user added is
    taken from the `sheet`.
    """
    width = max(map(len, (sheet.header, *sheet.rows.values())))
    header = sheet.header + [''] * (width - len(sheet.header))
    columns = chain(COLUMNS, *written, *new)
    places = {c: _place(c, header) for c in dict.fromkeys(columns)}
    lines = [
        (cells + [''] * len(header))[: len(header)]
        for cells in sheet.rows.values()
    ]
    saved = [{key: line[n] for key, n in places.items()} for line in lines]
    earlier, waiting = _originals(saved, written), {r['case']: r for r in new}
    rows = []
    for number, row in enumerate(saved):
        before = earlier.get(number, row | {'case': _name(row)})
        now = waiting.pop(before['case'], before)
        typed = row['notes'].replace(before['notes'], '')
        rows.append(now | {'notes': f'{now["notes"]} {typed.strip()}'.strip()})
    rows += waiting.values()
    lines += [[''] * len(header) for _ in waiting]
    for line, row in zip(lines, rows, strict=True):
        for key, place in places.items():
            line[place] = row.get(key, '')
    text = StringIO()
    text.writelines(f'{t}\n' for t in sheet.titles if not t.startswith('sep='))
    csv.writer(text, lineterminator='\n').writerows([header, *lines])
    return text.getvalue(), [r for r in rows if r['output'] or r['error']]


def _place(column: str, header: list[str]) -> int:
    """Find a column, adding it to the header if it has been removed."""
    keys = list(map(heading_key, header))
    if heading_key(column) not in keys:
        header.append(column)
    if column in header:
        return header.index(column)
    return keys.index(heading_key(column))


def _originals(saved: Sequence[Row], written: Sequence[Row]) -> dict[int, Row]:
    """Tell which rows were written as which, by the cells that stay text."""
    found: dict[int, Row] = {}
    left = {row['case']: row for row in written}
    for keys in (
        ('output', 'error', 'case'),
        ('output', 'error', 'number'),
        ('output', 'error'),
        ('case',),
        ('number',),
    ):
        index = {_cells(row, keys): name for name, row in left.items()}
        for number, row in enumerate(saved):
            if number not in found and _cells(row, keys) in index:
                found[number] = left.pop(index.pop(_cells(row, keys)))
    return found


def _cells(row: Mapping[str, str], keys: Sequence[str]) -> tuple[str, ...]:
    row = {**row, 'number': row['case'].lstrip("'0")}
    return tuple(row[key] for key in keys)


def _name(row: Row) -> str:
    """Restore leading zeros in a row of which there is no record."""
    stem = stem_of(Path(row['output']))
    return stem if stem and stem.lstrip('0') == row['case'] else row['case']
