"""Recipes to and from files, layers and the clipboard."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from .....errors import FusionError
from .....fusion.matching import matched, tied_to
from .....io.storage.atomic import replacing
from .....recipe import Recipe
from ....layers.conversion import Snapshot
from ....qt.widgets import ask_path, button, copy_text, side_by_side
from ..script import as_python, is_as_read
from .base import Workbench, reported

_FILE_KINDS = 'Recipes (*.json)'


class RecipeTool:
    """Moves settings to and from files, layers and the clipboard."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self.settings = bench, bench.settings
        self.buttons = side_by_side(
            button('Load recipe', 'Take settings from a file.', self.load),
            button(
                'Save recipe',
                'Save these settings, for the command line or a batch too.',
                self.save,
            ),
            button(
                'Copy as Python',
                'Copy a script that fuses these sources with these settings.',
                self.copy_python,
            ),
        )
        bench.settings.options.output.form.add(
            '',
            button(
                "Take the selected result's settings",
                'Every fused layer carries its recipe, also once it has been '
                'saved and reopened.',
                self.take_from_layer,
            ),
        )

    @reported
    def load(self) -> None:
        if path := ask_path(self.settings, 'Load recipe', _FILE_KINDS):
            self._apply(Recipe.load(path))

    @reported
    def take_from_layer(self) -> None:
        layer = self.bench.window.viewer.layers.selection.active
        if layer is None or 'recipe' not in layer.metadata:
            raise FusionError('Select one fused layer first.')
        self._apply(Recipe.from_dict(layer.metadata['recipe']))

    @reported
    def save(self) -> None:
        job = self.settings.session.resolved(self.settings.job())

        def write(path: Path, overwrite: bool) -> None:
            with replacing(path, overwrite=overwrite) as temporary:
                tied_to(job.recipe, job.images).save(temporary)

        self.bench.save_as('Save recipe', _FILE_KINDS, 'recipe.json', write)

    @reported
    def copy_python(self) -> None:
        job = self.settings.job()
        script = as_python(
            job,
            **self.settings.maps,
            to_disk=self.settings.goes_to_disk(self.settings.size_of(job)),
        )
        copy_text(script)
        self.bench.say(
            'Copied a script that reads the files.'
            if is_as_read(job)
            else "Copied a script for napari's console."
        )

    def _apply(self, stored: Recipe) -> None:
        # Another patient's ranges and registration are wrong for this one.
        recipe = stored.for_other_sources()
        sources = self.settings.sources.snapshots()
        images = [source.image for source in sources]
        self.bench.run(
            partial(matched, recipe, images), partial(self._show, sources)
        )

    @reported
    def _show(self, sources: tuple[Snapshot, ...], recipe: Recipe) -> None:
        if sources is not self.settings.sources.snapshots():
            raise FusionError('The sources changed; load the recipe again.')
        self.settings.apply(recipe)
