"""A folder of pictures or TIFF files, as the stacks that their names make."""

from __future__ import annotations

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import FusionError
from ...image import SpatialImage
from ...lazy.execution import report
from ...lazy.memory import is_lazy
from .. import faults
from ..photographs import turned_like
from ..storage import raw
from ..storage.sources import Region, Source, lazy_array
from .pictures import stack_frames, with_samples
from .registry import Format, format_by_name

_DEPTH_IN_NAME = re.compile(r'(?<![a-z])z[ _-]?\d+', re.IGNORECASE)


def frames_in(folder: Path) -> dict[Path, Format]:
    """Find the pictures, in natural order, where 2 comes before 10."""

    def natural(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r'(\d+)', path.stem.casefold())
        return [int(p) if i % 2 else p for i, p in enumerate(parts)], path.name

    entries = folder.iterdir() if folder.is_dir() else ()
    return {
        path: found
        for path in sorted(entries, key=natural)
        if (found := format_by_name(path))
        and found.is_stackable
        and not path.name.startswith('.')
        and path.is_file()
    }


def read_all(folder: Path) -> list[SpatialImage]:
    formats = frames_in(folder)
    paths = list(formats)
    if len(paths) > faults.MAX_FILES:
        raise FusionError(
            f'{folder} holds over {faults.MAX_FILES} pictures; split it.'
        )
    kind = formats[paths[0]]
    # An OME-TIFF may be one image in many files, and a lone file is no stack.
    parts = [paths[0], *kind.source_files(paths[0])]
    if {path.resolve() for path in paths} <= {p.resolve() for p in parts}:
        return kind.read(paths[0])
    return [_stacked(*stack) for stack in _stacks(folder, paths).items()]


def _stacks(folder: Path, paths: list[Path]) -> dict[str, list[Path]]:
    """Group files by name, so that no stack mixes wells, channels or times."""
    numbers = [tuple(map(int, re.findall(r'\d+', p.stem))) for p in paths]
    varying = sum(len({*each}) > 1 for each in itertools.zip_longest(*numbers))
    # A number that recurs, as in A1_z2 and B1_z2, leaves a letter to vary.
    if not varying or (varying == 1 and len({*numbers}) == len(paths)):
        return {'': paths}
    stacks: dict[str, list[Path]] = {}
    for path in paths:
        rest = _DEPTH_IN_NAME.sub('', path.stem, count=1).strip(' _-.')
        stacks.setdefault(rest, []).append(path)
    if min(map(len, stacks.values())) == 1:
        raise FusionError(
            f'The names in {folder} vary in more than one place '
            f'({paths[0].name} to {paths[-1].name}), so they may mix wells, '
            'channels or times; mark the depth as in _z01, keep one stack in '
            'the folder, or give its files as the sources.'
        )
    return stacks


def _stacked(name: str, paths: list[Path]) -> SpatialImage:
    first = _read(paths[0])
    axis = next(axis for axis in 'ztq' if axis not in first.axes)
    stack = _Stack(
        tuple(map(Source, paths)),
        first.shape[: len(first.axes.removesuffix('s'))],
        first.data.dtype,
        first.shape[-1] if first.is_colour else 1,
        first.metadata.get('orientation'),
    )
    if len(paths) * first.data.nbytes <= raw.MAX_EAGER_BYTES:
        data = stack.whole()
    else:
        shape = (len(paths), *stack.shape, stack.samples)
        data = lazy_array(
            stack, shape, stack.dtype, (1, *shape[1:]), stack.sources
        )
    is_colour = data.shape[-1] > 1
    metadata = first.metadata | {'separate_files': True}
    if axis == 'z' and first.has_geometry:
        metadata['z_step_unknown'] = True
    return replace(
        first,
        data=data if is_colour else data[..., 0],
        axes=axis + first.axes.removesuffix('s') + 's' * is_colour,
        affine=_deepened(first) if axis == 'z' else first.affine,
        name=name,
        metadata=metadata,
    )


def _deepened(plane: SpatialImage) -> np.ndarray:
    """Use the pixel size as the step between planes, which is unknown."""
    affine = plane.affine[:, [2, 0, 1, 3]]
    affine[:3, 0] *= plane.spacing.max() / np.linalg.norm(affine[:3, 0])
    return affine


def _read(path: Path) -> SpatialImage:
    kind = format_by_name(path)
    assert kind
    with faults.reading(path):
        first, *others = kind.read(path)
    if others:
        raise FusionError(f'{path} holds several images; open it by itself.')
    return first


@dataclass(frozen=True)
class _Stack:
    sources: tuple[Source, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    samples: int
    orientation: int | None

    def __call__(self, region: Region) -> np.ndarray:
        frames = []
        for source in self.sources[region[0]]:
            frame = self.frame(source)
            if frame.shape[-1] > self.samples:
                raise self.mismatch(source, 'has colour or transparency')
            frames.append(with_samples(frame, self.samples)[region[1:]])
        return np.stack(frames)

    def whole(self) -> np.ndarray:
        frames: list[np.ndarray] = []
        with ThreadPoolExecutor() as pool:
            for frame in pool.map(self.frame, self.sources):
                report('Reading', len(frames) / len(self.sources))
                frames.append(frame)
        return stack_frames(frames)

    def frame(self, source: Source) -> np.ndarray:
        with source.opened() as path:
            image = _read(path)
        if image.metadata.get('orientation') != self.orientation:
            with self.sources[0].opened() as path:
                image = turned_like(image, _read(path))
        data = image.data if image.is_colour else image.data[..., None]
        if (data.shape[:-1], data.dtype) != (self.shape, self.dtype):
            raise self.mismatch(source, f'is {data.dtype} {data.shape[:-1]}')
        if is_lazy(data):
            return data.compute(scheduler='synchronous', callbacks=[])
        return data

    def mismatch(self, source: Source, difference: str) -> FusionError:
        return FusionError(
            f'{source.path} {difference}, unlike {self.sources[0].path.name} '
            f'({self.dtype} {self.shape}); keep only the pictures of one '
            'stack in the folder.'
        )
