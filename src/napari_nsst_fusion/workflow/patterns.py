"""The cases of a batch, from file patterns with named parts."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from os.path import normcase
from pathlib import Path

from ..errors import FusionError, Keyword
from ..io.formats.registry import stem_of
from .cases import Case, read_cases
from .outputs import PathName

_PART = re.compile(r'\{(\w+)\}')
_TOKEN = re.compile(r'(\{\w+\}|\*\*/|\*)')
_EXAMPLE = 'study/{case}/pet.nii.gz'

#: The value of each named part.
Parts = frozenset[tuple[str, str]]


def find_cases(patterns: Sequence[PathName] | PathName) -> list[Case]:
    """Find cases by a pattern for each source.

    Files whose named parts agree make a case, named after those parts. A case
    that lacks a file, or has two for one source, has a `fault`. Beside a '*',
    a part takes all the words that it can, unless fewer are the whole of it
    in another source's file.

    Parameters
    ----------
    patterns : sequence of str
        Paths in which '{name}' stands for a part that tells cases apart, '*'
        for any other text within a name, and '**/' for any folders. One
        pattern must have every part; a file that matches fewer is shared.

    Examples
    --------
    >>> for name in 'A1_dapi.tif', 'A1_gfp.tif', 'B7_dapi.tif', 'B7_gfp.tif':
    ...     Path(name).touch()
    >>> cases = find_cases(['{well}_dapi.tif', '{well}_gfp.tif'])
    >>> [case.name for case in cases]
    ['A1', 'B7']
    """
    if isinstance(patterns, str | os.PathLike):
        patterns = [patterns]
    texts = [Path(p).expanduser().as_posix() for p in patterns]
    names = [list(dict.fromkeys(_PART.findall(text))) for text in texts]
    order = max(names, key=len, default=[])
    if not order:
        raise FusionError(
            'No pattern has a named part; put the text that differs between '
            f'cases in braces, as in {_EXAMPLE}.'
        )
    if stray := sorted(set().union(*names) - set(order)):
        braced = ', '.join(f'{{{name}}}' for name in (*order, *stray))
        raise FusionError(
            f'No pattern has all of {braced}; give a part the same name in '
            'every pattern.'
        )
    matches = _settled(list(map(_readings_of_files, texts)), names)
    cases = (
        _case(dict(parts), order, texts, matches)
        for parts in _distinct_cases(matches, names)
    )
    return sorted(cases, key=lambda case: case.name)


def cases_from(
    texts: Sequence[str],
    columns: Sequence[str] | None = None,
    encoding: str = 'utf-8-sig',
) -> list[Case]:
    """Return the cases of what a user typed: a CSV file, or patterns."""
    first, *more = texts
    if not more and (os.path.isfile(first) or not _PART.search(first)):
        return read_cases(first, columns, encoding)
    if columns:
        raise FusionError(
            Keyword('columns'), ' is for a CSV file; leave it out.'
        )
    return find_cases(texts)


def _readings_of_files(pattern: str) -> dict[Path, list[Parts]]:
    """Return each way to read each file that matches, the longest first."""
    tokens = list(filter(None, _TOKEN.split(pattern)))
    wildcards = ''
    for token in tokens:
        token = '*' if _PART.fullmatch(token) else token
        token = token if token in ('*', '**/') else glob.escape(token)
        # Two stars in a row would search every folder below.
        wildcards += '' if token == '*' == wildcards[-1:] else token
    found = {}
    for path in map(Path, sorted(glob.iglob(wildcards, recursive=True))):
        if readings := list(_readings(tokens, path.as_posix(), 0, {})):
            found[path.absolute()] = sorted(
                readings, key=_length, reverse=True
            )
    if not found:
        raise FusionError(
            f'No file matches {pattern}; check its spelling, and the folder '
            'that it starts from.'
        )
    return found


def _readings(
    tokens: list[str], text: str, start: int, parts: dict[str, str]
) -> Iterator[Parts]:
    """Give each set of parts with which the tokens match from `start` on."""
    if not tokens:
        if start == len(text):
            yield frozenset(parts.items())
        return
    token, *later = tokens
    name = token[1:-1] if _PART.fullmatch(token) else ''
    for stop in _stops(token, parts.get(name), text, start):
        if not _cuts_word(tokens[:2], text[stop - 1 : stop + 1]):
            own = {name: text[start:stop]} if name else {}
            yield from _readings(later, text, stop, own | parts)


def _stops(token: str, value: str | None, text: str, start: int) -> list[int]:
    """Return where a token may end; `value` is that of a part that recurs."""
    slashes = [n for n in range(start, len(text)) if text[n] == '/']
    if token == '**/':
        return [start, *(slash + 1 for slash in slashes)]
    if _TOKEN.fullmatch(token) and value is None:
        end = min(slashes, default=len(text))
        return list(range(start + (token != '*'), end + 1))
    stop = start + len(value or token)
    same = normcase(text[start:stop]) == normcase(value or token)
    return [stop] if same else []


def _cuts_word(tokens: list[str], characters: str) -> bool:
    """Tell whether a part would meet a wildcard in the middle of a word."""
    parts = sum(bool(_PART.fullmatch(token)) for token in tokens)
    if parts == 1 and '*' in tokens:
        return len(characters) == 2 and characters.isalnum()
    # Two parts may split B07, but not 07.
    return parts == 2 and (characters.isalpha() or characters.isdecimal())


def _length(parts: Parts) -> int:
    return sum(len(stem_of(Path(value))) for _, value in parts)


def _settled(
    readings: Sequence[Mapping[Path, list[Parts]]],
    names: Sequence[Sequence[str]],
) -> list[dict[Parts, list[Path]]]:
    """Read each file in the longest way that another source bears out.

    A name cut short in both files could be the start of two subjects' names.
    """
    matches = []
    for own, files in zip(names, readings, strict=True):
        commons = [frozenset(own).intersection(theirs) for theirs in names]
        known = {
            _only(longest, common)
            for common, others in zip(commons, readings, strict=True)
            if others is not files
            for longest, *_ in others.values()
        }
        found = defaultdict(list)
        for path, ways in files.items():
            shared = ({_only(way, c) for c in commons} & known for way in ways)
            lengths = [max(map(_length, parts), default=0) for parts in shared]
            found[ways[lengths.index(max(lengths))]].append(path)
        matches.append(dict(found))
    return matches


def _only(parts: Parts, names: Container[str]) -> Parts:
    return frozenset(part for part in parts if part[0] in names)


def _distinct_cases(
    matches: Sequence[Mapping[Parts, object]], names: Sequence[Sequence[str]]
) -> set[Parts]:
    """Drop the parts of shared files, unless no case has a use for them."""
    found = {parts for files in matches for parts in files}
    within = {
        fewer
        for parts in found
        for own in names
        if (fewer := _only(parts, own)) != parts
    }
    return found - within


def _case(
    parts: Mapping[str, str],
    order: Sequence[str],
    patterns: Sequence[str],
    matches: Sequence[Mapping[Parts, list[Path]]],
) -> Case:
    paths, faults = [], []
    for number, pattern in enumerate(patterns, 1):
        own = frozenset((n, parts.get(n, '')) for n in _PART.findall(pattern))
        filled = _PART.sub(lambda part: parts.get(part[1], part[0]), pattern)
        files = matches[number - 1].get(own, [])
        path = files[0] if files else Path(filled).absolute()
        paths.append(path)
        if not files:
            hint = ', or spell out what * stands for' * ('*' in pattern)
            faults.append(f'Source {number} has no file {path}; add it{hint}.')
        elif len(files) > 1:
            faults.append(
                f'Source {number} could be any of {len(files)} files, such as '
                f'{path.name} and {files[1].name}; name the part that differs.'
            )
    name = '_'.join(parts[n] for n in order if n in parts)
    return Case.of(name, paths, fault=' '.join(faults))
