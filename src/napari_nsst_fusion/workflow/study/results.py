"""Finding which of a method's files belongs to which case."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import FusionError
from ...io.formats.registry import stem_of
from ..cases import Case
from .sources import Words, images_in, words_of


class _Match(NamedTuple):
    case: Case
    #: How many of the file's words name the case.
    length: int
    #: The words before and after them, such as 'fused'.
    rest: tuple[Words, Words]


def names_in(folder: Path) -> dict[Path, str]:
    return {
        path: str(path.parent.relative_to(folder) / stem_of(path))
        for path in images_in(folder)
    }


def files_by_case(
    cases: Sequence[Case], files: Mapping[Path, Case | str]
) -> dict[Case, Path]:
    """Match files to the cases whose names their own names hold.

    A tool adds the same words to every name, which settles a doubt such as
    whether 3_v2 is case 3 or case 2.
    """
    named, groups = _by_name(cases), {words_of(case.group) for case in cases}
    found = {c: path for path, c in files.items() if isinstance(c, Case)}
    matches = {
        path: [*_matches(words_of(name), named, groups)]
        for path, name in files.items()
        # Where sources tell, a like name is that of another case.
        if isinstance(name, str) and not found
    }
    usual = Counter(
        rest for fits in matches.values() for rest in {m.rest for m in fits}
    )

    def weight(match: _Match) -> tuple[int, int]:
        return match.length, usual[match.rest]

    def is_plausible(match: _Match) -> bool:
        # Another number in the name may be that of a case that is not here.
        numbered = any(w.isdecimal() for end in match.rest for w in end)
        return not numbered or usual[match.rest] >= min(2, len(cases))

    for path, fits in matches.items():
        fits = list(filter(is_plausible, fits))
        best = max(map(weight, fits), default=None)
        likeliest = [*dict.fromkeys(m.case for m in fits if weight(m) == best)]
        if len(likeliest) > 1:
            raise FusionError(
                f'{path} could be case {likeliest[0]} or {likeliest[1]}; name '
                'it after its case alone, in a folder named after its group.'
            )
        for case in likeliest:
            if found.setdefault(case, path) != path:
                raise FusionError(
                    f'Both {found[case]} and {path} match case {case}; keep '
                    'one file for each case in the folder.'
                )
    return found


def _by_name(cases: Sequence[Case]) -> dict[Words, list[Case]]:
    """Index cases by name, and by the part that differs: 1 for lytro-01."""
    groups: dict[str, dict[Case, Words]] = defaultdict(dict)
    named = defaultdict(list)
    for case in cases:
        groups[case.group][case] = words_of(case.name)
    for names in groups.values():
        start = len(os.path.commonprefix([*names.values()]))
        end = len(os.path.commonprefix([n[::-1] for n in names.values()]))
        for case, name in names.items():
            for spelling in {name, name[start : len(name) - end]}:
                named[spelling].append(case)
    return named


def _matches(
    words: Words, named: dict[Words, list[Case]], groups: set[Words]
) -> Iterator[_Match]:
    group: Words = ()
    for start, stop in _runs(words):
        if words[start:stop] in groups:
            group, words = words[start:stop], words[:start] + words[stop:]
            break
    for start, stop in _runs(words):
        for case in named.get(words[start:stop], ()):
            if group in ((), words_of(case.group)):
                rest = words[:start], words[stop:]
                yield _Match(case, stop - start, rest)


def _runs(words: Words) -> Iterator[tuple[int, int]]:
    """Give the start and stop of each run of words, the longest first."""
    for start in range(len(words)):
        for stop in range(len(words), start, -1):
            yield start, stop
