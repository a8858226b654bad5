"""Writes that either finish or leave the old file whole."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import FusionError
from ...scratch import PREFIX, scratch_folder
from .. import faults
from . import sources


@contextmanager
def replacing(
    path: str | os.PathLike[str], *, overwrite: bool = True
) -> Iterator[Path]:
    """Give a temporary path, and move what is made there to `path`.

    The temporary path has the same name and does not exist yet. A folder made
    there replaces a folder at `path`, so the caller checks first that the old
    one may go. Without `overwrite`, nothing is replaced, even if it appears
    while the work is under way.
    """
    # Resolving keeps a symbolic link, and replaces what it points to.
    target = Path(path).resolve()
    with faults.writing(Path(path)), scratch_folder(target.parent) as folder:
        temporary = folder / Path(path).name
        yield temporary
        move_into_place(temporary, target, overwrite)


def write_text(
    path: str | os.PathLike[str], text: str, *, overwrite: bool = True
) -> None:
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_text(text, 'utf-8', 'replace')


def check_place(path: Path, overwrite: bool, is_folder: bool = False) -> None:
    """Refuse now a place where a file or folder could not be put later."""
    with faults.writing(path):
        folder = path.resolve().parent
        if not folder.is_dir():
            raise FusionError(f'There is no folder {folder}; create it first.')
        for place in (folder, path) if path.exists() else (folder,):
            if not os.access(place, os.W_OK):
                raise FusionError(f'{place} is read-only; write elsewhere.')
        _check_kind(path, is_folder)
        if path.exists() and not overwrite:
            raise faults.exists(path)


def _check_kind(path: Path, is_folder: bool) -> None:
    if path.exists() and path.is_dir() != is_folder:
        kind = 'folder' if path.is_dir() else 'file'
        raise FusionError(f'{path} is a {kind}; choose another name.')


def check_not_open(path: Path) -> None:
    """Refuse a file that another program has locked, as Excel does."""
    if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        return
    try:
        path.open('rb+').close()
    except PermissionError:
        raise _open_elsewhere(path) from None


def _open_elsewhere(path: Path) -> FusionError:
    return FusionError(f'{path} is open in another program; close it there.')


def move_into_place(finished: Path, target: Path, overwrite: bool) -> None:
    _check_kind(target, finished.is_dir())
    if finished.is_file():
        # Some file systems report a full disk only now.
        with finished.open('rb+') as file:
            os.fsync(file.fileno())
    if not overwrite:
        try:
            _move_to_new_name(finished, target)
        except FileExistsError:
            raise faults.exists(target) from None
        return
    if not target.exists():
        finished.replace(target)
        return
    shutil.copymode(target, finished)
    sources.set_aside(target)
    try:
        (os.replace if target.is_file() else _swap_folder)(finished, target)
    except PermissionError:
        # Windows moves nothing that is open, and gives no other reason.
        if os.name == 'nt' and os.access(target, os.W_OK):
            raise _open_elsewhere(target) from None
        raise


def _swap_folder(finished: Path, target: Path) -> None:
    # Folders cannot be swapped in one step. Should the process die between
    # the two, both are whole, and neither is in a folder that gets cleared.
    aside = Path(tempfile.mkdtemp('.old', f'{target.name}.', target.parent))
    old = aside / target.name
    try:
        target.replace(old)
        finished.replace(target)
    finally:
        if old.exists():
            # Beside `finished` it is cleared, even if this run is killed.
            discarded = finished.with_name(f'{PREFIX}old')
            old.replace(discarded if target.exists() else target)
        aside.rmdir()


def _move_to_new_name(finished: Path, target: Path) -> None:
    """Raise FileExistsError, with no gap between the check and the move."""
    if os.name == 'nt':
        finished.rename(target)
        return
    if finished.is_file():
        with suppress(OSError):
            target.hardlink_to(finished)
            return
    # Folders, and files where there are no hard links, claim the name first.
    is_folder = finished.is_dir()
    (target.mkdir if is_folder else target.touch)(exist_ok=False)
    try:
        finished.replace(target)
    except OSError:
        (target.rmdir if is_folder else target.unlink)()
        raise
