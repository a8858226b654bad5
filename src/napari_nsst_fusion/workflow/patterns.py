"""The cases of a batch, from file patterns with named parts."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import FusionError, Keyword
from ..io.formats.registry import stem_of
from .cases import Case, CaseSource, file_in, read_cases
from .outputs import PathName
from .spreadsheets import heading_key

_PART = re.compile(r'\{(\w+)\}')
_TOKEN = re.compile(r'(\{\w+\}|\*\*/|\*)')
#: Beside a star a part ends with a word. Two parts may split B07, but not 07.
_BESIDE_STAR = r'(?!(?<=[^\W_])[^\W_])'
_BETWEEN_PARTS = r'(?!(?<=\d)\d|(?<=[^\W\d_])[^\W\d_])'
_WILDCARDS = {'*': '[^/]*?', '**/': '(?:.*/)?'}
_EXAMPLE = 'study/{case}/pet.nii.gz'

#: The value of each named part.
Parts = frozenset[tuple[str, str]]
Matches = dict[Parts, list[Path]]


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
    longest = list(map(_matches, texts))
    matches = [
        _borne_out(text, files, [o for o in longest if o is not files])
        for text, files in zip(texts, longest, strict=True)
    ]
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


def with_regions(cases: Sequence[Case], text: PathName) -> list[Case]:
    """Give each case its regions, by a pattern, a column or one file."""
    pattern, found = Path(text).expanduser().as_posix(), []
    for case in cases:
        parts = {'case': case.name, **case.parts}
        if unknown := {*_PART.findall(pattern)} - parts.keys():
            raise FusionError(
                f'The cases have no part {{{min(unknown)}}}; name their '
                f'regions with {" or ".join(f"{{{name}}}" for name in parts)}.'
            )
        if case.table and (column := heading_key(pattern)) in case.parts:
            wanted = f'in the column {pattern}'
            files = [*filter(None, [file_in(parts[column], case.table)])]
        else:
            wanted = f'at {_with_parts(pattern, parts)}'
            files = list(_filled(pattern, parts))
        if len(files) == 1:
            found.append(replace(case, regions=files[0].absolute()))
        else:
            count = len(files) or 'no'
            fault = f'It has {count} files of regions {wanted}; give it one.'
            found.append(replace(case, fault=case.fault or fault))
    return found


def _with_parts(pattern: str, parts: Mapping[str, str]) -> str:
    return _PART.sub(lambda part: parts.get(part[1], part[0]), pattern)


def _filled(pattern: str, parts: Mapping[str, str]) -> Iterator[Path]:
    """Give the files that match, with each part as it is in one case."""
    matcher = _matcher(pattern, {name: [v] for name, v in parts.items()})
    wildcards = ''.join(
        token
        if token in _WILDCARDS
        else glob.escape(_with_parts(token, parts))
        for token in _TOKEN.split(pattern)
    )
    for path in map(Path, glob.iglob(wildcards, recursive=True)):
        if _parts(matcher, path) is not None:
            yield path


def _matches(pattern: str) -> Matches:
    """Return the files that match, with each part as long as it can be."""
    wildcards = ''
    for token in _TOKEN.split(_PART.sub('*', pattern)):
        token = token if _TOKEN.fullmatch(token) else glob.escape(token)
        # Two stars in a row would search every folder below.
        wildcards += '' if token == '*' == wildcards[-1:] else token
    matcher, found = _matcher(pattern, {}), defaultdict(list)
    for path in map(Path, sorted(glob.iglob(wildcards, recursive=True))):
        if (parts := _parts(matcher, path)) is not None:
            found[parts].append(path)
    if not found:
        raise FusionError(
            f'No file matches {pattern}; check its spelling, and the folder '
            'that it starts from.'
        )
    return dict(found)


def _borne_out(pattern: str, files: Matches, others: list[Matches]) -> Matches:
    """Shorten a part only to what it is in another source's file.

    A name cut short in both files could be the start of two subjects' names.
    """
    values = defaultdict(set)
    for name, value in (p for other in others for ps in other for p in ps):
        values[name].add(value)
    matcher, found = _matcher(pattern, values), defaultdict(list)
    for parts, paths in files.items():
        is_known = all(v in values[n] for n, v in parts if n in values)
        for path in paths:
            shorter = None if is_known else _parts(matcher, path)
            found[shorter or parts].append(path)
    return dict(found)


def _matcher(
    pattern: str, values: Mapping[str, Collection[str]]
) -> re.Pattern[str]:
    """Translate a pattern; a part takes the longest of its `values`."""
    expression = before = ''
    for token in filter(None, _TOKEN.split(pattern)):
        kind = '{}' if _PART.fullmatch(token) else token
        if {before, kind} == {'{}', '*'}:
            expression += _BESIDE_STAR
        elif before == kind == '{}':
            expression += _BETWEEN_PARTS
        name, before = token[1:-1], kind
        if kind != '{}':
            expression += _WILDCARDS.get(token, re.escape(token))
        elif f'(?P<_{name}>' in expression:
            expression += f'(?P=_{name})'
        else:
            known = sorted(values.get(name, ()), key=len, reverse=True)
            text = '|'.join(map(re.escape, known)) or '[^/]+'
            expression += f'(?P<_{name}>{text})'
    return re.compile(expression, re.IGNORECASE * (os.name == 'nt'))


def _parts(matcher: re.Pattern[str], path: Path) -> Parts | None:
    text = path.as_posix()
    # Where a star can take the format's ending, no part does.
    stem = (path.parent / stem_of(path)).as_posix()
    stems = [stem, f'{stem}.'] if matcher.pattern.endswith('*?') else []
    for spelling in (*stems, text):
        if match := matcher.fullmatch(spelling):
            return frozenset((n[1:], v) for n, v in match.groupdict().items())
    return None


def _distinct_cases(
    matches: Sequence[Matches], names: Sequence[Sequence[str]]
) -> set[Parts]:
    """Drop the parts of shared files, unless no case has a use for them."""
    found = {parts for files in matches for parts in files}
    within = {
        fewer
        for parts in found
        for used in names
        if (fewer := frozenset(p for p in parts if p[0] in used)) != parts
    }
    return found - within


def _case(
    parts: Mapping[str, str],
    order: Sequence[str],
    patterns: Sequence[str],
    matches: Sequence[Matches],
) -> Case:
    sources, faults = [], []
    for number, pattern in enumerate(patterns, 1):
        key = frozenset((n, parts.get(n, '')) for n in _PART.findall(pattern))
        filled = _with_parts(pattern, parts)
        files = matches[number - 1].get(key, [])
        path = Path(files[0] if files else filled).absolute()
        sources.append(CaseSource(f'source{number}', path))
        if not files:
            hint = ', or spell out what * stands for' * ('*' in pattern)
            faults.append(f'Source {number} has no file {path}; add it{hint}.')
        elif len(files) > 1:
            faults.append(
                f'Source {number} could be any of {len(files)} files, such as '
                f'{path.name} and {files[1].name}; name the part that differs.'
            )
    name = '_'.join(parts[n] for n in order if n in parts)
    return Case(name, 0, tuple(sources), fault=' '.join(faults), parts=parts)
