"""Keeping outputs off the inputs, and off each other."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .. import io
from ..errors import FusionError

PathName = str | os.PathLike[str]


class OutputGuard:
    """Knows a run's inputs by what they are, so that no link hides one."""

    def __init__(self, inputs: Iterable[PathName]) -> None:
        self._inputs: dict[object, Path] = {}
        self._holders: dict[object, Path] = {}
        self._claimed: set[str] = set()
        for source in {Path(path).expanduser() for path in inputs}:
            files = {source}
            # One that cannot be read is reported when its turn comes.
            with suppress(FusionError):
                files.update(io.source_files(source))
            places = {
                (_real(f) if f.is_symlink() else f).parent for f in files
            }
            folders = set(map(_real, places))
            folders |= {up for folder in folders for up in folder.parents}
            self._inputs |= dict.fromkeys(map(_identity, files), source)
            self._holders |= dict.fromkeys(map(_identity, folders), source)

    def claim(self, path: PathName) -> None:
        """Refuse an output that would change an input or an earlier claim."""
        real = _real(Path(path).expanduser())
        relations = [
            ('would overwrite', self._inputs.get(_identity(real))),
            ('holds', self._holders.get(_identity(real))),
            *(
                ('is inside', self._inputs.get(_identity(folder)))
                for folder in real.parents
            ),
        ]
        for relation, source in relations:
            if source is not None:
                raise FusionError(
                    f'{path} {relation} the input {source}; write elsewhere.'
                )
        # Windows and macOS do not tell names apart by case.
        names = [str(place).casefold() for place in (real, *real.parents)]
        if self._claimed.intersection(names):
            raise FusionError(
                f'{path} is taken by another output; give each its own name.'
            )
        self._claimed.add(names[0])


def check_plain_file(path: PathName, *, overwrite: bool) -> None:
    """Do for a table, recipe or transform what `io.check_writable` does."""
    io.atomic.check_place(Path(path), overwrite)
    io.atomic.check_not_open(Path(path))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return _real(path)
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else _real(path)
