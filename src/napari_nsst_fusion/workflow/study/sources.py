"""Grouping the images in some folders into cases, by their names."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from ... import io
from ...errors import FusionError
from ...io.faults import MAX_FILES
from ...io.formats.registry import format_by_name, stem_of
from ..cases import Case, CaseSource

#: More files than this that differ in one word are cases, not sources.
MAX_SOURCES = 8
MASK_WORDS = frozenset({'mask', 'seg', 'label', 'labels', 'roi'})
_NOT_SOURCES = MASK_WORDS | {'fused', 'gt'}
_SOURCE_IN_NAME = (
    r'(?:(?P<case>.*?)[-_ .]+)?(?P<source>[^-_ .]+)',
    r'(?P<source>[^-_ .]+)[-_ .]+(?P<case>.+)',
    r'(?P<case>.*\d)(?P<source>[^\W\d_]+)',
    r'(?P<source>[^\W\d_]+)(?P<case>\d.*)',
)
_PATTERNS = 'give a pattern for each source, as in "scans/{case}_ct.png"'

Words = tuple[str, ...]
#: The folders of a file's case, the name of the case, and that of the source.
Reading = tuple[tuple[str, ...], str, str]


def words_of(text: str) -> Words:
    """Split a name, so that 'Lytro-01' and 'lytro1' are the same."""
    words = re.findall(r'\d+|[^\W\d_]+', text.casefold())
    return tuple(word.lstrip('0') or '0' for word in words)


def images_in(folder: Path, skipped: Collection[Path] = ()) -> list[Path]:
    """List the images in and below a folder, leaving out hidden ones."""
    if not folder.is_dir():
        raise FusionError(f'{folder} is no folder; check the path.')
    found: list[Path] = []
    seen = {path.resolve() for path in (folder, *skipped)}
    waiting = [folder]
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            if path.name.startswith(('.', '__MACOSX')):
                continue
            if format_by_name(path) or _is_dicom_series(path):
                if not (found and _is_part_of(path, found[-1])):
                    found.append(path)
            elif path.is_dir() and path.resolve() not in seen:
                seen.add(path.resolve())
                waiting.append(path)
        if len(found) + len(seen) > MAX_FILES:
            raise FusionError(
                f'{folder} holds over {MAX_FILES} images and folders; give '
                'one that holds only the study.'
            )
    if not found:
        raise FusionError(f'{folder} holds no images; check the path.')
    return found


def _is_dicom_series(path: Path) -> bool:
    if not path.is_dir() or any(entry.is_dir() for entry in path.iterdir()):
        return False
    return bool(io.FORMATS['DICOM'].recognises(path))


def _is_part_of(path: Path, other: Path) -> bool:
    """Tell the second file of a format that has two, such as Analyze."""
    same = path.parent == other.parent and stem_of(path) == stem_of(other)
    return same and path in io.source_files(other)


def cases_in(
    folders: Sequence[Path], skipped: Collection[Path] = ()
) -> tuple[list[Case], list[Path]]:
    """Return the cases in some folders, and the images that are in none.

    The files of a case differ in one thing, which names the source: the last
    or first word of their names, their own folder, or the folder given.
    """
    root = Path(os.path.commonpath([os.path.abspath(f) for f in folders]))
    files, depths = {}, set()
    for folder in folders:
        above = Path(os.path.abspath(folder)).relative_to(root).parts
        depths.add(len(above) - 1)
        for path in images_in(folder, skipped):
            below = path.parent.relative_to(folder).parts
            files[path] = (*above, *below, stem_of(path))
    parts = {
        path: place
        for path, place in files.items()
        if not _NOT_SOURCES.intersection(words_of(place[-1])[-1:])
    }
    readers: list[Callable[[tuple[str, ...]], Reading | None]] = [
        *(partial(_source_in_name, pattern) for pattern in _SOURCE_IN_NAME),
        *(partial(_source_in_folder, depth) for depth in {-1, *depths}),
    ]
    ways = [
        _cases({p: r for p, place in parts.items() if (r := read(place))})
        for read in readers
    ]
    ways = [way for way in ways if 2 * len(_files(way)) >= len(parts) > 0]
    where = ', '.join(map(str, folders))
    if not ways:
        raise FusionError(
            f'The names in {where} do not show which files are one case; '
            f'name them as in 01_ct.png and 01_mri.png, or {_PATTERNS}.'
        )
    best = max(ways, key=_likelihood)
    tied = (way for way in ways if _likelihood(way) == _likelihood(best))
    if len({frozenset(tuple(c.inputs) for c in way) for way in tied}) > 1:
        raise FusionError(
            f'The files in {where} make cases in more than one way; '
            f'{_PATTERNS}.'
        )
    return best, sorted(files.keys() - _files(best))


def _source_in_name(pattern: str, parts: tuple[str, ...]) -> Reading | None:
    match = re.fullmatch(pattern, parts[-1])
    if not match:
        return None
    # Where the name is only that of the source, its folder is the case.
    *folders, case = filter(None, ('.', *parts[:-1], match['case']))
    return tuple(folders[1:]), case, match['source']


def _source_in_folder(depth: int, parts: tuple[str, ...]) -> Reading | None:
    folders = list(parts[:-1])
    if len(folders) <= max(depth, 0):
        return None
    source = folders.pop(depth)
    # The name may repeat the source, as in CT/01_ct.png and vis/VIS1.png.
    word = re.escape(source)
    again = rf'(?i)^{word}(?![a-z])[-_ .]*|[-_ .]*(?<![a-z]){word}$'
    return tuple(folders), re.sub(again, '', parts[-1]) or source, source


def _cases(readings: dict[Path, Reading]) -> list[Case]:
    """Return the cases that files make, each named as in its first file."""
    members = defaultdict(list)
    names: dict[Words, str] = {}
    for path, (folders, case, source) in sorted(readings.items()):
        name = names.setdefault((*folders, '/', *words_of(case)), case)
        members[folders, name].append(CaseSource(source, path))
    found = {
        key: tuple(sources)
        for key, sources in members.items()
        if 2
        <= len({source.column for source in sources})
        == len(sources)
        <= MAX_SOURCES
    }
    shared = len(os.path.commonprefix([folders for folders, _ in found]))
    return [
        Case(name, 0, found[folders, name], group='/'.join(folders[shared:]))
        for folders, name in sorted(found)
    ]


def _files(cases: list[Case]) -> set[Path]:
    return {path for case in cases for path in case.inputs}


def _likelihood(cases: list[Case]) -> tuple[float, ...]:
    """Prefer sources that are named by words, then more files and cases."""
    names = {source.column for case in cases for source in case.sources}
    digits = [
        sum(map(str.isdecimal, name)) + 0.5 * name.isdecimal()
        for name in names
    ]
    # Sources may be t1, t2 and flair, but all of p1 and p2 have a number.
    numbered = sum(map(bool, digits)) / len(digits)
    return -max(digits), len(_files(cases)), -numbered, len(cases)
