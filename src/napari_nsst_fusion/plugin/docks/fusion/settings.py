"""The widgets that describe a job: sources, options and outputs."""

from __future__ import annotations

from typing import Any

from magicgui.widgets import CheckBox
from napari.layers import Labels
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QScrollArea, QWidget

from ....device import available_devices
from ....errors import FusionError
from ....fusion.stacks import stack_letter
from ....recipe import Recipe
from ....spatial.masks import Mask
from ...layers.conversion import layers_to_images
from ...layers.job import Job, ResultSize
from ...qt.watching import WatchingDock
from ...qt.widgets import Choice, Fold, column, wrapped
from ...session import Session
from .options import OptionPanel
from .rows import SourceRows

_ALIGNED = {'sources that differ': None, 'all sources': True, 'none': False}


class IncompleteError(FusionError):
    """The user has not finished choosing, which is no fault."""


class Settings(QScrollArea):
    """Turns its widgets into a `Job`, and a recipe into its widgets."""

    changed = Signal()

    def __init__(self, dock: WatchingDock) -> None:
        super().__init__()
        self.session = Session()
        self.trusted: frozenset[str] = frozenset()
        self.sources = SourceRows(dock)
        self.options = OptionPanel()
        self._add_output_widgets()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(
            Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        )
        self.setWidgetResizable(True)
        layout = column(inner := QWidget(), self.sources, self.options)
        layout.setSpacing(10)
        layout.addStretch()
        self.setWidget(inner)
        for fold in self.options.findChildren(Fold):
            fold.unfolded.connect(self._scroll_to)
        for part in (self.sources, self.options, self.device, self.to_disk):
            part.changed.connect(self._on_change)
        # A click only: a recipe brings its ranges in its own units.
        suv = self.options.widgets['suv'].native
        suv.clicked.connect(self.sources.forget_pet_ranges)

    def job(self) -> Job:
        """Return what the widgets ask for, or raise why they cannot."""
        sources, panel = self.sources.snapshots(), self.options
        panel.forget_for_others(sources)
        panel.suit_preset_to(sources)
        self.sources.is_tentative = panel.is_preset_automatic
        panel.offer_sources(self.sources.filled, sources)
        panel.output.form.show_row(self.height_map, panel.method.finds_heights)
        is_stack = panel['stack_axis'] is not None
        self.sources.set_mode(panel.method.options, is_stack)
        self.sources.set_units(panel['suv'])
        if len(sources) < 2 and not is_stack:
            raise IncompleteError(_what_to_add(sources))
        options = self.sources.options() | panel.options()
        if isinstance(region := panel['registration_region'], Labels):
            drawn = layers_to_images([self.sources.filled[0].layer, region])
            options['registration_region'] = Mask.of(drawn[1])
        panel.offer_planes(sources[Job(sources, Recipe(**options)).reference])
        recipe = Recipe(**options | {'plane_axes': panel['plane_axes']})
        return Job(sources, recipe, self.device.chosen, self.trusted)

    def apply(self, recipe: Recipe) -> None:
        """Show a recipe; one that does not fit the sources changes nothing."""
        if not (sources := self.sources.snapshots()):
            raise FusionError('Choose the sources first, then the recipe.')
        self.options.forget_for_others(sources)
        job = Job(sources, recipe)
        reference = job.reference
        if recipe.stack_axis is not None:
            letter = stack_letter(job.images[0], recipe.stack_axis)
            recipe = recipe.replace(stack_axis=letter)
        self.sources.apply(recipe)
        self.options.apply(recipe, self.sources.filled, sources, reference)

    def add_fold(self, fold: Fold) -> None:
        """Put a tool's own form under the options."""
        if layout := self.options.layout():
            layout.addWidget(fold)
        fold.unfolded.connect(self._scroll_to)

    def size_of(self, job: Job) -> ResultSize | None:
        """Return None for a job that will fail; running it tells why."""
        try:
            return self.session.resolved(job).size()
        except FusionError:
            return None

    @property
    def maps(self) -> dict[str, Any]:
        """The keywords that ask a fusion for its maps."""
        heights = self.height_map.value and self.options.method.finds_heights
        return {'source_map': self.source_map.value, 'height_map': heights}

    def goes_to_disk(self, size: ResultSize | None) -> bool:
        return self.to_disk.value or not (size is None or size.fits_in_memory)

    def _add_output_widgets(self) -> None:
        self.source_map = CheckBox(
            text='Source map',
            tooltip=wrapped(
                'Also make a Labels layer of which source supplied each '
                "pixel's detail; for a focus stack, the depth map."
            ),
        )
        self.height_map = CheckBox(
            text='Height map and 3-D surface',
            tooltip=wrapped(
                'Also add the height at which each pixel is sharp, and a '
                "Surface layer that shows it in napari's 3-D view."
            ),
        )
        self.to_disk = CheckBox(
            text='Write to OME-Zarr, not to memory',
            tooltip=wrapped('A result too big for memory always goes there.'),
        )
        self.aligned = Choice(
            _ALIGNED,
            "Add the sources on the result's grid, as hidden layers. The "
            'own layer of a tilted or registered source is not on that grid.',
        )
        self.device = Choice(
            {name: name for name in available_devices()},
            'gpu is offered where the "gpu" extra is installed.',
        )
        form = self.options.output.form
        form.add('Device', self.device)
        form.add('Add aligned', self.aligned)
        form.add('', self.to_disk)
        form.add('', self.source_map)
        form.add('', self.height_map)

    def _on_change(self) -> None:
        self.changed.emit()

    def _scroll_to(self, fold: QWidget) -> None:
        self.ensureWidgetVisible(fold, 0, 0)


def _what_to_add(sources: tuple[Any, ...]) -> str:
    if not sources:
        return 'Open two or more images, or one focus stack.'
    if len(sources[0].placement.axis_labels) > 2:
        return (
            'Choose a second source, or the focus preset to merge the slices '
            'of this one.'
        )
    return 'Choose a second source.'
