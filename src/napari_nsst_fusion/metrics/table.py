"""Rows of scores as aligned text, CSV or JSON."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .catalogue import ALL_METRICS, CHECKS

Row = Mapping[str, Any]
_FORMULA_STARTS = ('=', '+', '-', '@')


def row(scores: Mapping[str, float], **labels: Any) -> dict[str, Any]:
    """Return the labels, the scores, and 'notes' on undefined values."""
    keys_by_reason: dict[str, list[str]] = {}
    for key, reason in getattr(scores, 'reasons', {}).items():
        keys_by_reason.setdefault(reason, []).append(key)
    notes = '; '.join(
        f'{", ".join(keys)}: {reason}'
        for reason, keys in keys_by_reason.items()
    )
    return {**labels, **scores, 'notes': notes}


def to_text(rows: Sequence[Row]) -> str:
    """Return columns for a terminal, leaving out those that are empty."""
    columns = []
    for key in _keys(rows):
        values = [entry.get(key) for entry in rows]
        cells = [_shown(value) for value in values]
        if any(cells):
            metric = ALL_METRICS.get(key) or CHECKS.get(key)
            cells.insert(0, metric.label if metric else key)
            textual = any(isinstance(value, str) for value in values)
            pad = str.ljust if textual else str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
    lines = zip(*columns, strict=True)
    return ''.join('  '.join(line).rstrip() + '\n' for line in lines)


def to_csv(rows: Sequence[Row], delimiter: str = ',') -> str:
    """Return CSV at full precision, in which text is never a formula."""
    keys, text = _keys(rows), io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator='\n')
    writer.writerow(map(_inert, keys))
    writer.writerows(
        [_inert(entry.get(key)) for key in keys] for entry in rows
    )
    return text.getvalue()


def to_json(rows: Sequence[Row]) -> str:
    """Return a list of objects, with null for what JSON has no number for."""
    finite = [
        {
            key: None if isinstance(v, float) and not math.isfinite(v) else v
            for key, v in entry.items()
        }
        for entry in rows
    ]
    return json.dumps(finite, indent=2) + '\n'


FORMATS = {'table': to_text, 'csv': to_csv, 'json': to_json}


def as_typed(cell: str) -> str:
    """Return a cell without the mark that keeps it from being a formula."""
    return cell[1:] if _inert(cell[1:]) == cell else cell


def _keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for entry in rows for key in entry))


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f'{value:.4f}'
    return '' if value is None else ' '.join(str(value).split())


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Before Python 3.13, csv leaves a lone carriage return unquoted.
    value = value.replace('\r\n', '\n').replace('\r', '\n')
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
