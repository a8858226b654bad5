"""The cases of a batch, from file patterns with named parts."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import FusionError, Keyword
from .cases import Case, CaseSource, read_cases
from .outputs import PathName

_PART = re.compile(r'\{(\w+)\}')
_TOKEN = re.compile(r'(\{\w+\}|\*\*/|\*)')
_EXAMPLE = 'study/{case}/pet.nii.gz'

#: The value of each named part.
Parts = frozenset[tuple[str, str]]


def find_cases(patterns: Sequence[PathName] | PathName) -> list[Case]:
    """Find cases by a pattern for each source.

    Files whose named parts agree make a case, named after those parts. A case
    that lacks a file, or has two for one source, has a `fault`.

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
        raise FusionError(
            f'No pattern has all of {_braced([*order, *stray])}; give a '
            'part the same name in every pattern.'
        )
    matches = list(map(_matches, texts))
    cases = (
        _case(dict(parts), order, texts, matches)
        for parts in _distinct_cases(matches, names)
    )
    return sorted(cases, key=lambda case: case.name)


def cases_from(
    texts: Sequence[str],
    columns: Sequence[str] | None = None,
    encoding: str = 'utf-8-sig',
) -> tuple[list[Case], list[Path]]:
    """Return the cases of what a user typed, and the table if that was one.

    The other parameters are those of `read_cases`.
    """
    if names_a_table(texts):
        table = Path(texts[0]).expanduser()
        return read_cases(table, columns, encoding), [table]
    if columns:
        raise FusionError(
            Keyword('columns'), ' is for a CSV file; leave it out.'
        )
    return find_cases(texts), []


def names_a_table(texts: Sequence[str]) -> bool:
    """Whether what a user typed is a CSV file's path, and not patterns."""
    return len(texts) == 1 and (
        os.path.isfile(texts[0]) or not _PART.search(texts[0])
    )


def _braced(names: Sequence[str]) -> str:
    return ', '.join(f'{{{name}}}' for name in names)


def _matches(pattern: str) -> dict[Parts, list[Path]]:
    """Return the files that match, by the values of their named parts."""
    wildcards = expression = ''
    groups: dict[str, str] = {}
    for token in _TOKEN.split(pattern):
        if named := _PART.fullmatch(token):
            again = named[1] in groups
            group = groups.setdefault(named[1], f'g{len(groups)}')
            expression += f'(?P={group})' if again else f'(?P<{group}>[^/]+?)'
            token = '*'
        elif token in ('*', '**/'):
            expression += '[^/]*' if token == '*' else '(?:.*/)?'
        else:
            expression += re.escape(token)
            token = glob.escape(token)
        # Two stars in a row would search every folder below.
        wildcards += '' if token == '*' == wildcards[-1:] else token
    matcher = re.compile(expression, re.IGNORECASE * (os.name == 'nt'))
    found = defaultdict(list)
    for path in map(Path, sorted(glob.iglob(wildcards, recursive=True))):
        if match := matcher.fullmatch(path.as_posix()):
            parts = frozenset((n, match[g]) for n, g in groups.items())
            found[parts].append(path.absolute())
    if not found:
        raise FusionError(
            f'No file matches {pattern}; check its spelling, and the folder '
            'that it starts from.'
        )
    return dict(found)


def _distinct_cases(
    matches: Sequence[Mapping[Parts, object]], names: Sequence[Sequence[str]]
) -> set[Parts]:
    """Drop the parts of shared files, unless no case has a use for them."""
    found = {parts for files in matches for parts in files}
    within = {
        fewer
        for parts in found
        for own in names
        if (fewer := frozenset(p for p in parts if p[0] in own)) != parts
    }
    return found - within


def _case(
    parts: Mapping[str, str],
    order: Sequence[str],
    patterns: Sequence[str],
    matches: Sequence[Mapping[Parts, list[Path]]],
) -> Case:
    sources, faults = [], []
    for number, pattern in enumerate(patterns, 1):
        own = frozenset((n, parts.get(n, '')) for n in _PART.findall(pattern))
        filled = _PART.sub(lambda part: parts.get(part[1], part[0]), pattern)
        files = matches[number - 1].get(own, [])
        path = files[0] if files else Path(filled).absolute()
        sources.append(CaseSource(f'source{number}', path))
        if not files:
            faults.append(f'Source {number} has no file {path}; add it.')
        elif len(files) > 1:
            faults.append(
                f'Source {number} could be any of {len(files)} files, such as '
                f'{path.name} and {files[1].name}; name the part that differs.'
            )
    name = '_'.join(parts[n] for n in order if n in parts)
    return Case(name, 0, tuple(sources), fault=' '.join(faults))
