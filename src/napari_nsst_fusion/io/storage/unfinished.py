"""The folder beside an OME-Zarr output in which a run can be resumed.

It holds `unfinished.json`, which says what is being computed, and the store
so far in a folder named after the same. Tasks left over from an earlier run
therefore never write into another's store.
"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import locket

from ... import scratch
from ...errors import Cancelled, FusionError
from . import atomic

SUFFIX = '.partial'
MARKER = 'unfinished.json'
_OURS = re.compile(
    rf'{MARKER}|[0-9a-f]{{16}}|\.nsst-fusion-.*|\.lock|\.DS_Store'
)


def folder_for(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(target.name + SUFFIX)


def refuse_reading(path: Path) -> None:
    inside = (path.absolute(), *path.absolute().parents)
    folders = [folder for folder in inside if folder.name.endswith(SUFFIX)]
    if not path.exists():
        folders.append(folder_for(path))
    if any((folder / MARKER).is_file() for folder in folders):
        raise FusionError(
            f'{path} is an unfinished result; run the same fusion again to '
            'complete it.'
        )


@contextmanager
def resuming(
    path: Path, job: dict[str, Any], overwrite: bool
) -> Iterator[Path]:
    """Give the store in progress for `job`; at the end, move it to `path`."""
    folder, text = folder_for(path), json.dumps(job, sort_keys=True)
    store = folder / hashlib.sha256(text.encode()).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    if not _has_chunks(folder) and not all(
        _OURS.fullmatch(entry.name) for entry in folder.iterdir()
    ):
        raise FusionError(f'{folder} is in the way; move or rename it.')
    is_new = False
    try:
        with scratch.locked(folder):
            if is_new := not _has_chunks(folder):
                for earlier in filter(Path.is_dir, folder.iterdir()):
                    shutil.rmtree(earlier)
                atomic.write_text(folder / MARKER, text)
            _check_same(folder, json.loads(text))
            yield store
            atomic.move_into_place(store, path.resolve(), overwrite)
    except locket.LockError:
        raise FusionError(
            f'Another run is writing {path}; wait for it, or choose another '
            'name.'
        ) from None
    except BaseException as error:
        if is_new and (
            isinstance(error, Cancelled) or not _has_chunks(folder)
        ):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _has_chunks(folder: Path) -> bool:
    files = folder.glob(f'{"[0-9a-f]" * 16}/**/*')
    chunks = (f for f in files if f.is_file() and f.name != 'zarr.json')
    return (folder / MARKER).is_file() and any(chunks)


def _check_same(folder: Path, job: dict[str, Any]) -> None:
    try:
        begun = json.loads((folder / MARKER).read_bytes())
    except ValueError:
        begun = {}
    causes = {
        'release': 'another release',
        'recipe': 'another recipe or other sources',
        'image': 'other sources',
    }
    for key, cause in causes.items():
        if begun.get(key) != job[key]:
            raise FusionError(
                f'An unfinished run with {cause} is in {folder}; repeat that '
                'run to resume it, or delete that folder to start afresh.'
            )
