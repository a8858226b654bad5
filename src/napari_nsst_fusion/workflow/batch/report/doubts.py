"""Why a case deserves a second look."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from .paths import without_folders

#: A row of the batch's table, with the 'scores' and 'summary' of its record.
Entry = Mapping[str, Any]

#: Fewer cases than this set no standard for each other.
_COHORT = 5
#: Robust standard deviations, as Iglewicz and Hoaglin (1993) advise.
_OUTLIER = 3.5
#: Like cases differ so little that a tiny drop could be an outlier.
_LEAST_DROP = 0.05


def doubts_of(entries: Sequence[Entry]) -> list[list[str]]:
    """Return the reasons for each case, some from comparing it to the rest."""
    roles, scores = list(map(_roles, entries)), list(map(_score, entries))
    usual, known = _usual(roles), [s for s in scores if math.isfinite(s)]
    middle, lowest = 0.0, -math.inf
    if len(known) >= _COHORT:
        middle = median(known)
        spread = 1.4826 * median(abs(score - middle) for score in known)
        lowest = middle - max(_OUTLIER * spread, _LEAST_DROP)
    found, shared = [], shared_notes(entries)
    for entry, given, score in zip(entries, roles, scores, strict=True):
        notes = entry['summary'].get('notes', ())
        reasons = [note for note in notes if note not in shared]
        if entry.get('error'):
            reasons = [entry['error'], entry['warnings']]
        if len(given) == len(usual) and given != usual:
            reasons.append(
                f'Its roles are {", ".join(given)}; in most cases they are '
                f'{", ".join(usual)}.'
            )
        if score < lowest:
            reasons.append(
                f'Its Q AB/F of {score:.2f} is far below the median of '
                f'{middle:.2f}.'
            )
        found.append([without_folders(why) for why in reasons if why])
    return found


def shared_notes(entries: Sequence[Entry]) -> list[str]:
    """Return the warnings that every case gave, and that single none out."""
    summaries = [entry['summary'] for entry in entries if entry['summary']]
    if len(summaries) < 2 or all(s.get('misaligned') for s in summaries):
        return []
    first, *rest = (summary['notes'] for summary in summaries)
    return [note for note in first if all(note in notes for notes in rest)]


def _roles(entry: Entry) -> tuple[str, ...]:
    sources = entry['summary'].get('sources', ())
    return tuple(source['role'] for source in sources if source['role'])


def _score(entry: Entry) -> float:
    return entry['scores'].get('qabf', math.nan)


def _usual(roles: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    counts = Counter(filter(None, roles))
    return next((r for r, n in counts.items() if 2 * n > counts.total()), ())
