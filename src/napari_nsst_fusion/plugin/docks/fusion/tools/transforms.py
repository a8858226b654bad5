"""ITK transforms to and from files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit

from ..... import geometry
from .....errors import FusionError
from .....geometry.transforms import converted, in_world, world_between
from .....io.storage.atomic import replacing
from .....options import OPTIONS, Matrix
from ....layers.conversion import PLACEMENT_KEY, Snapshot
from ....layers.job import Job
from ....qt.widgets import Choice, ask_path, button, side_by_side, wrapped
from .base import Workbench, reported

_FILE_KINDS = 'ITK transforms (*.tfm *.txt *.mat *.h5)'


class TransformTool:
    """Imports and exports ITK transforms, a source at a time."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.settings = bench, bench.settings
        self.source = Choice(
            {'': None},
            'The source whose ITK transform to import or export. It maps '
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
                    'layers by hand.',
                    self.save,
                ),
                button('Clear', 'Drop its transform and start.', self.clear),
            ),
        )
        self.start = LineEdit(tooltip=wrapped(OPTIONS['starts'].help))
        self.start.native.setPlaceholderText('such as y90')
        self.start.native.editingFinished.connect(self._on_start_typed)
        self.source.changed.connect(self._show_start)
        bench.settings.sources.changed.connect(self._show_start)
        from_file = button(
            'File…', 'Start from an ITK transform.', self.load_start
        )
        form.add('Start from', side_by_side(self.start, from_file))

    def offer_sources(self) -> None:
        rows, chosen = self.settings.sources.filled, self.source.chosen
        named = {
            f'{n}: {row.layer.name}': row for n, row in enumerate(rows, 1)
        }
        last = rows[-1] if rows else None
        keep = chosen in rows and len(self.source.offered) > 1
        self.source.offer(named or {'': None}, chosen if keep else last)

    @reported
    def load(self) -> None:
        self._import(self._row().set_transform)

    @reported
    def load_start(self) -> None:
        self._import(partial(self._set_start, self._row()))

    @reported
    def save(self) -> None:
        row, rows = self._row(), self.settings.sources.filled
        job = self.settings.session.resolved(self.settings.job())
        matrix = _between_files([r.layer for r in rows], job, rows.index(row))

        def write(path: Path, overwrite: bool) -> None:
            with replacing(path, overwrite=overwrite) as temporary:
                geometry.write_transform(temporary, matrix)

        self.bench.save_as('Export transform', _FILE_KINDS, 'moved.tfm', write)

    @reported
    def clear(self) -> None:
        self._row().set_start(None)
        self._row().set_transform(None)

    @reported
    def _on_start_typed(self) -> None:
        if self.start.native.isModified():
            self.start.native.setModified(False)
            typed = self.start.value.strip() or None
            (start,) = OPTIONS['starts'].checked('starts', [typed])
            self._set_start(self._row(), start)

    def _set_start(self, row: Any, start: Matrix | str | None) -> None:
        options = self.settings.options
        if start and options['registration'] in (None, 'none'):
            options['registration'] = 'rigid'
        row.set_start(start)

    def _show_start(self) -> None:
        start = self.source.chosen and self.source.chosen.start
        self.start.value = start if isinstance(start, str) else ''

    def _import(self, use: Callable[[Matrix], None]) -> None:
        row = self._row()
        layer = row.layer

        def load() -> Matrix:
            matrix = geometry.read_transform(path)
            return OPTIONS['transforms'].checked('transform', [matrix])[0]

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


def _between_files(layers: Sequence[Any], job: Job, index: int) -> np.ndarray:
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


def _move(layer: Any, source: Snapshot) -> np.ndarray:
    now = source.placement
    as_read = layer.metadata.get(PLACEMENT_KEY, now)
    if (as_read.shape, as_read.units) != (now.shape, now.units):
        return np.eye(4)
    return now.exact @ np.linalg.inv(as_read.exact)
