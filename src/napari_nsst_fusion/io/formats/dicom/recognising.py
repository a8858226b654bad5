"""Recognising DICOM files among the other files in a folder."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from .. import DICOM

#: Files that `is_dicom` looks at in a folder before it gives up.
_PROBED_FILES = 2000


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """Whether a file is DICOM, or a folder holds some. Parses nothing."""
    files = itertools.islice(_files(Path(path)), _PROBED_FILES)
    try:
        return any(map(_looks_like_dicom, files))
    except OSError:
        return False


def dicom_files(path: Path) -> list[Path]:
    """Return the file itself, or those under a folder or beside a DICOMDIR."""
    if path.is_file() and path.name.upper() != 'DICOMDIR':
        return [path]
    folder = path.parent if path.is_file() else path
    return list(filter(_looks_like_dicom, _files(folder)))


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(f for f in folders if not f.startswith('.'))
        for name in sorted(names):
            if not name.startswith('.') and Path(folder, name).is_file():
                yield Path(folder, name)


def _looks_like_dicom(file: Path) -> bool:
    if file.suffix.lower() in DICOM.suffixes:
        return True
    with file.open('rb') as stream:
        start = stream.read(132)
    # Old exports have no preamble, and start on an early tag of group 8.
    return start[128:] == b'DICM' or (
        start[:2] == b'\x08\x00' and start[2:4] in (b'\0\0', b'\5\0', b'\10\0')
    )
