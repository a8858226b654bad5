"""Where each source is moved to, and transforms to and from files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit

from ..... import geometry
from .....errors import FusionError
from .....geometry.transform_files import FIELD_SUFFIXES, FSL_SUFFIX, SUFFIXES
from .....geometry.transforms import converted, in_world, world_between
from .....image import SpatialImage
from .....io.storage.atomic import replacing
from .....options import OPTIONS, Matrix
from .....spatial.warps import Warp
from ....layers.conversion import PLACEMENT_KEY, Snapshot
from ....layers.job import Job
from ....qt.widgets import Choice, ask_path, button, side_by_side, wrapped
from .base import Workbench, reported

_FILE_KINDS = (
    f'Transforms (*{" *".join((*SUFFIXES, *FIELD_SUFFIXES))});;'
    f'FSL matrices (*{FSL_SUFFIX})'
)


class TransformTool:
    """Sets how a source moves, and imports or exports its transform."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.settings = bench, bench.settings
        self.source = Choice(
            {'': None},
            'The source that the next rows are about. Its transform maps '
            'points of the source under "Grid of" to this one, as in ITK, '
            'ANTs and 3D Slicer.',
        )
        form = bench.settings.options.alignment.form
        form.add('Transform of', self.source)
        form.add(
            '',
            side_by_side(
                button('Import…', 'Move this source by a file.', self.load),
                button(
                    'Export…',
                    "Save this source's registration, with any move of the "
                    'layers by hand. The name says how: .tfm for ITK, .nii.gz '
                    'for a displacement field, .fsl.mat for FSL.',
                    self.save,
                ),
                button('Clear', 'Drop all that is set here.', self.clear),
            ),
        )
        self.start = LineEdit(tooltip=wrapped(OPTIONS['starts'].help))
        self.start.native.setPlaceholderText('such as y90')
        self.start.native.editingFinished.connect(self._on_start_typed)
        self.source.changed.connect(self._show_settings)
        bench.settings.sources.changed.connect(self._show_settings)
        from_file = button(
            'File…', 'Start from an ITK transform.', self.load_start
        )
        form.add('Start from', side_by_side(self.start, from_file))
        self.leader = Choice(
            {'auto': None},
            'The source whose transform it takes. With auto, scans from one '
            'frame of reference move as one, and so do a PET and a CT that '
            'already fit.',
        )
        self.leader.changed.connect(self._on_leader)
        form.add('Moves with', self.leader)

    def offer_sources(self) -> None:
        rows, chosen = self.settings.sources.filled, self.source.chosen
        named = {
            f'{n}: {row.layer.name}': row for n, row in enumerate(rows, 1)
        }
        last = rows[-1] if rows else None
        keep = chosen in rows and len(self.source.offered) > 1
        self.source.offer(named or {'': None}, chosen if keep else last)
        self._show_leader()

    @reported
    def load(self) -> None:
        self._import(self._row().set_transform, 'transforms')

    @reported
    def load_start(self) -> None:
        self._import(partial(self._set_start, self._row()), 'starts')

    @reported
    def save(self) -> None:
        row, rows = self._row(), self.settings.sources.filled
        job = self.settings.session.resolved(self.settings.job())
        layers, index = [r.layer for r in rows], rows.index(row)
        transform = _between_files(layers, job, index)
        images = _as_read(layers, job, index)

        def write(path: Path, overwrite: bool) -> None:
            with replacing(path, overwrite=overwrite) as temporary:
                geometry.write_transform(temporary, transform, **images)

        name = 'warp.nii.gz' if isinstance(transform, Warp) else 'moved.tfm'
        self.bench.save_as('Export transform', _FILE_KINDS, name, write)

    @reported
    def clear(self) -> None:
        row = self._row()
        row.start = row.leader = None
        row.set_transform(None)

    @reported
    def _on_start_typed(self) -> None:
        if self.start.native.isModified():
            self.start.native.setModified(False)
            typed = self.start.value.strip() or None
            (start,) = OPTIONS['starts'].checked('starts', [typed])
            self._set_start(self._row(), start)

    def _set_start(self, row: Any, start: Matrix | str | None) -> None:
        if start:
            self.settings.options.turn_registration_on()
        row.set_start(start)

    @reported
    def _on_leader(self, *_: Any) -> None:
        leader, sources = self.leader.chosen, self.settings.sources.filled
        if leader is not None and not any(row.transform for row in sources):
            self.settings.options.turn_registration_on()
        self._row().set_leader(leader)

    def _show_settings(self) -> None:
        start = self.source.chosen and self.source.chosen.start
        self.start.value = start if isinstance(start, str) else ''
        self._show_leader()

    def _show_leader(self) -> None:
        own = self.source.chosen
        layers = {
            'no other' if row is own else name: row.layer
            for name, row in self.source.offered.items()
            if row
        }
        self.leader.offer({'auto': None} | layers, own and own.leader)

    def _import(self, use: Callable[[Matrix], None], option: str) -> None:
        row, rows = self._row(), self.settings.sources.filled
        layer, index, job = row.layer, rows.index(row), self.settings.job()
        # Once it has a transform, this source no longer gives the grid.
        given = [
            r.transform or (np.eye(4) if r is row else None) for r in rows
        ]
        job = replace(job, recipe=job.recipe.replace(transforms=given))
        images = _as_read([r.layer for r in rows], job, index)

        def load() -> Matrix:
            transform = geometry.read_transform(path, **images)
            return OPTIONS[option].checked(option, [transform])[0]

        def on_loaded(matrix: Matrix) -> None:
            if row.layer is layer:
                use(matrix)

        if path := ask_path(self.settings, 'Import transform', _FILE_KINDS):
            self.bench.run(load, on_loaded)

    def _row(self) -> Any:
        if len(self.settings.sources.filled) < 2:
            raise FusionError('A transform needs two sources; choose them.')
        self.offer_sources()
        return self.source.chosen


def _between_files(layers: Sequence[Any], job: Job, index: int) -> Any:
    """Return a source's transform, with any moves of the layers by hand."""
    sources, recipe, reference = job.sources, job.recipe, job.reference
    if index == reference:
        raise FusionError(
            f'{layers[index].name!r} gives the grid, so it does not move; '
            'choose another source.'
        )
    found = recipe.per_source('transforms', len(sources))[index]
    if found is None and recipe.registers:
        raise FusionError(
            'The sources are not registered yet; wait for the preview, or '
            'press Fuse.'
        )
    fixed, moving = (_move(layers[i], sources[i]) for i in (reference, index))
    world = world_between(job.images[reference], job.images[index])
    matrix = np.linalg.inv(moving) @ converted(found, world) @ fixed
    return in_world(matrix, world)


def _as_read(layers: Sequence[Any], job: Job, index: int) -> dict[str, Any]:
    """Return the reference and a source, each where its file places it."""

    def unmoved(n: int) -> SpatialImage:
        image, move = job.sources[n].image, _move(layers[n], job.sources[n])
        return replace(image, affine=np.linalg.solve(move, image.affine))

    return {'reference': unmoved(job.reference), 'image': unmoved(index)}


def _move(layer: Any, source: Snapshot) -> np.ndarray:
    now = source.placement
    as_read = layer.metadata.get(PLACEMENT_KEY, now)
    if (as_read.shape, as_read.units) != (now.shape, now.units):
        return np.eye(4)
    return now.exact @ np.linalg.inv(as_read.exact)
