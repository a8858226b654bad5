"""Keeping a second result on disk while the first one is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...image import Array
from ...lazy.memory import as_dask, sliced
from ...scratch import scratch_folder
from .. import faults


class Byproduct:
    """A lazy array that shares its costly steps with a `main` one.

    Computing `main` saves its blocks, and `remembered` then reads them back.
    """

    def __init__(self, main: Array, other: Array, folder: Path) -> None:
        self._other = as_dask(other, main.chunks[: other.ndim])
        self._folder = folder
        # Blocks pair up by their last axes, so `other` may need the colours'.
        extra = (None,) * (main.ndim - other.ndim)
        self.main = main.map_blocks(
            partial(_keep, folder, other.ndim),
            sliced(self._other, (..., *extra)),
            name=f'keeping-{main.name}',
            meta=np.empty((0,) * main.ndim, main.dtype),
        )

    def remembered(self) -> Array:
        """Blocks that a resumed run passed over are computed afresh."""
        from ...lazy.layers import from_blocks

        other, step = self._other, partial(_loading, self._folder)
        return from_blocks('kept', step, [other], other.chunks, other)


@contextmanager
def keeping(main: Array, other: Array, beside: Path) -> Iterator[Byproduct]:
    parent = beside.expanduser().resolve().parent
    with faults.writing(beside), scratch_folder(parent) as folder:
        yield Byproduct(main, other, folder)


def _file(folder: Path, index: tuple[int, ...]) -> Path:
    return folder / f'{"-".join(map(str, index))}.npy'


def _keep(
    folder: Path,
    ndim: int,
    main: np.ndarray,
    other: np.ndarray,
    block_id: Any = None,
) -> np.ndarray:
    # A cluster's worker may not see the folder, or may be killed midway.
    if folder.exists():
        file = _file(folder, block_id[:ndim])
        with faults.writing(folder):
            unfinished = file.with_suffix('.part.npy')
            np.save(unfinished, other.reshape(other.shape[:ndim]))
            unfinished.replace(file)
    return main


def _loading(folder: Path, index: tuple[int, ...]) -> Any:
    if (file := _file(folder, index)).exists():
        return partial(np.load, file), []
    return np.asarray, [0]
