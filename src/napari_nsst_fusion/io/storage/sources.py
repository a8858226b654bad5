"""Lazy arrays that read from files, and notice when those change."""

from __future__ import annotations

import hashlib
import math
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FusionError
from ...image import Array
from ...lazy.chunks import Region as Region
from ...scratch import scratch_folder
from .. import faults

CHUNK_BYTES = 4 * 2**20
TILE_SIDE = 1024
MAX_SET_ASIDE_BYTES = 2**30


_IN_USE: weakref.WeakSet[Source] = weakref.WeakSet()
_LOCK = threading.Lock()


class Source:
    """A file with the size and time that it had when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = self.location = path.resolve()
        self.copy: _Copy | None = None
        self.stamp = _stamp(self.path)
        with _LOCK:
            _IN_USE.add(self)

    def __repr__(self) -> str:
        return f'{self.path} {self.stamp}'

    @contextmanager
    def opened(self) -> Iterator[Path]:
        """Give the path to read from, refusing a file that has changed."""
        with faults.reading(self.path):
            if _stamp(self.location) != self.stamp:
                raise FusionError(
                    f'{self.path} has changed since it was opened; open it '
                    'again.'
                )
            yield self.location


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class _Copy:
    """A temporary copy of a file or folder, which lasts while it is in use."""

    def __init__(self, original: Path) -> None:
        held = ExitStack()
        weakref.finalize(self, held.close)
        folder = scratch_folder(Path(tempfile.gettempdir()))
        self.path = held.enter_context(folder) / original.name
        copy = shutil.copytree if original.is_dir() else shutil.copy2
        copy(original, self.path)


def set_aside(target: Path) -> None:
    """Give lazy arrays a private copy of what is about to be replaced."""
    with _LOCK:
        known = list(_IN_USE)
    users = [s for s in known if s.location.is_relative_to(target)]
    if not users:
        return
    files = target.rglob('*') if target.is_dir() else [target]
    if sum(file.stat().st_size for file in files) > MAX_SET_ASIDE_BYTES:
        return
    # Without a copy, those arrays report that their file has changed.
    with suppress(OSError):
        copy = _Copy(target)
        for source in users:
            source.copy = copy
            source.location = copy.path / source.path.relative_to(target)


@dataclass(frozen=True, eq=False)
class FileArray:
    """Wraps a function that reads a region as an array for dask."""

    load: Callable[[Region], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        # dask may merge later indexing into the read, integers and steps too.
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        picked = [range(n)[k] for n, k in zip(self.shape, key, strict=True)]
        spans = [range(p, p + 1) if isinstance(p, int) else p for p in picked]
        if not all(spans):
            return np.broadcast_to(np.zeros((), self.dtype), self.shape)[key]
        ends = [sorted((span[0], span[-1])) for span in spans]
        block = self.load(tuple(slice(low, high + 1) for low, high in ends))
        return block[
            tuple(
                0 if isinstance(p, int) else slice(None, None, p.step)
                for p in picked
            )
        ]


def lazy_array(
    load: Callable[[Region], np.ndarray],
    shape: Sequence[int],
    dtype: np.dtype,
    chunks: Sequence[int],
    identity: object,
) -> Array:
    """Return a dask array whose name follows from the repr of `identity`."""
    import dask.array as da

    token = hashlib.sha256(ascii((identity, shape, dtype, chunks)).encode())
    return da.from_array(
        FileArray(load, tuple(shape), dtype),
        chunks=tuple(chunks),
        name=f'read-{token.hexdigest()[:32]}',
        fancy=False,
        meta=np.empty((0,) * len(shape), dtype),
    )


def plane_chunks(
    shape: Sequence[int], itemsize: int, samples: bool = False
) -> tuple[int, ...]:
    """Return chunks for (..., y, x[, s]): runs of planes, or tiles of one."""
    if samples:
        return *plane_chunks(shape[:-1], itemsize * shape[-1]), shape[-1]
    plane = tuple(shape[-2:])
    if math.prod(plane) > 4 * TILE_SIDE**2:
        plane = tuple(min(length, TILE_SIDE) for length in plane)
    leading = [1] * len(shape[:-2])
    if leading:
        depth = CHUNK_BYTES // (math.prod(plane) * itemsize)
        leading[-1] = min(max(depth, 1), shape[-3])
    return *leading, *plane


def grown(
    chunks: Sequence[int], shape: Sequence[int], itemsize: int
) -> tuple[int, ...]:
    """Join small stored chunks along the last three axes, last first."""
    sizes = [min(pair) for pair in zip(chunks, shape, strict=True)]
    for axis in range(len(sizes))[:-4:-1]:
        room = CHUNK_BYTES // 2 // (math.prod(sizes) * itemsize)
        count = max(min(room, TILE_SIDE // sizes[axis]), 1)
        sizes[axis] = min(sizes[axis] * count, shape[axis])
    return tuple(sizes)


def listing(folder: Path) -> Iterator[tuple[str, int, int]]:
    """Give the name, size and time of every file under a folder, in order."""
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir():
            yield from listing(Path(entry))
        elif not entry.name.startswith('.'):
            status = entry.stat()
            yield entry.name, status.st_size, status.st_mtime_ns
