"""Saving a figure of a result beside its sources."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .....fusion.result import FusionResult
from .....workflow.figures.figure import figure, save_figure
from ....layers.conversion import FUSION_KEY, snapshots
from ....layers.readout import Readout
from ....qt.widgets import Choice, button
from ....writer import as_one_image
from .base import Workbench, reported
from .saving import chosen_result

_FILE_KINDS = 'Figures (*.pdf *.png *.svg)'
_LAYOUTS: dict[str, dict[str, Any]] = {
    'Three planes': {},
    'Lightbox': {'slices': 6},
    'Lightbox, result alone': {'slices': 24, 'sources': []},
}


class FigureTool:
    """Draws the result that Save would write, where the sliders stand."""

    def __init__(self, bench: Workbench) -> None:
        self.bench, self._viewer = bench, bench.window.viewer
        self.button = button(
            'Figure…',
            'Save the sources beside the result, with colour bars, a scale '
            'bar and orientation, as PDF, PNG or SVG.',
            self.save,
        )
        self.layout = Choice(
            {name: name for name in _LAYOUTS},
            'What Figure draws of a volume. Three planes cross where the '
            'sliders stand.',
        )
        bench.settings.options.output.form.add('Figure', self.layout)

    @reported
    def save(self) -> None:
        layers = chosen_result(self._viewer.layers)
        readout, dims = Readout(layers[0]), self._viewer.dims
        options = dict(_LAYOUTS[self.layout.chosen])
        options['frame'] = readout.frame(dims)
        result = layers[0].metadata.get(FUSION_KEY, {}).get('result')
        if result is None or len(layers) > 1:
            image = as_one_image(snapshots(layers))
            result = FusionResult(image, (), readout.recipe)
        index = readout.index_at(dims.point, dims)
        if index is not None and 'slices' not in options:
            options['point'] = (result.image.affine @ (*index, 1))[:3]

        def write(path: Path, overwrite: bool) -> None:
            save_figure(figure(result, **options), path, overwrite=overwrite)

        self.bench.save_as('Figure', _FILE_KINDS, 'figure.pdf', write)
