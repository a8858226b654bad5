"""Times the docks in a real napari window.

    python benchmarks/dock.py          (without a desktop: xvfb-run python ...)

Kernels compile into an empty cache, so the first preview includes that. A
stall is the longest gap between ticks of a 2 ms timer on the GUI thread.
"napari alone" is the stall of the same act with no plugin: adding an empty
dock, adding or changing the same layer, moving the slider, or just redrawing.
"""

import argparse
import gc
import os
import tempfile
import time
from functools import cache, partial
from pathlib import Path

from timings.stalls import Clock, Steps

PLUGIN = 'napari-nsst-fusion'
CHUNK = 512


class Window:
    """A viewer whose docks are timed; then another that has no plugin."""

    def __init__(self, paths):
        self._paths, self.docks = paths, []
        self._start()
        self.steps = Steps()

    def _start(self):
        self.viewer = new_viewer()
        self.viewer.open(self._paths, plugin=PLUGIN)
        Clock().measure()

    def time(self, name, action=None, alone=None):
        """Time a step until every dock is idle; see `Steps.time`."""
        self.steps.time(name, action, alone, self.is_idle)

    def is_idle(self):
        return all(dock.idle for dock in self.docks)

    def open(self, title):
        """Time the opening of a dock apart from the work that it starts."""
        from qtpy.QtWidgets import QWidget

        place = {}

        def action():
            window = self.viewer.window
            frame, dock = window.add_plugin_dock_widget(PLUGIN, title)
            place.update(area=frame.area, size=dock.sizeHint())
            self.docks.append(dock)

        def alone():
            empty = QWidget()
            empty.sizeHint = partial(place.get, 'size')
            self.viewer.window.add_dock_widget(
                empty, name=title, area=place['area'], tabify=True
            )

        self.steps.time(f'opening {title}', action, alone)
        return self.docks[-1]

    def slide(self, number):
        self.viewer.dims.set_current_step(0, 10 + 3 * number)

    def look(self, **camera):
        self.viewer.scene.camera.update(camera)

    def redraw(self):
        dock, *_ = self.viewer.window.dock_widgets.values()
        dock.window().update()

    def change_top_layer(self):
        self.viewer.layers[-1].data = self.viewer.layers[-1].data

    def print_table(self, title):
        self.viewer.close()
        self._start()
        gc.collect()
        self.steps.print_table(title)
        self.viewer.close()


def new_viewer():
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1366, 700)
    return viewer


def add_letter(viewer):
    from napari.components.overlays import TextOverlay

    viewer.canvas.overlays['letter'] = TextOverlay(text='L', visible=True)


def add_copy(viewer, layer):
    from napari.layers import Layer

    data, state, kind = layer.as_layer_data_tuple()
    viewer.add_layer(Layer.create(data, state | {'visible': True}, kind))


@cache
def volumes(depth):
    """Return an MR-like and a PET-like volume of 256x256 planes."""
    import numpy as np
    from scipy import ndimage

    noise = np.random.default_rng(0).random((2, depth, 256, 256), np.float32)
    return [
        ndimage.gaussian_filter(field, (0, sigma, sigma))
        for field, sigma in zip(noise, (1, 6), strict=True)
    ]


def scan_pair(folder):
    """Save the volumes as scans, whose sides the reading dock marks."""
    import nibabel
    import numpy as np

    paths = [f'{folder}/{name}.nii' for name in ('t1', 'pet')]
    for path, data in zip(paths, volumes(256), strict=True):
        nibabel.Nifti1Image(data.T, np.eye(4)).to_filename(path)
    return paths


def open_fusion(window):
    dock = window.open('Fusion')
    window.time('first preview', alone=lambda: add_copy(window.viewer, shown))
    shown = dock.preview.layer
    assert shown is not None, dock.status.text()
    return dock


def fusing(window, repeats):
    import numpy as np

    dock = open_fusion(window)
    for n in range(repeats):
        window.time('preview after the slider', partial(window.slide, n))
    weight, options = dock.sources.rows[1].weight, dock.options
    changes = {
        'a weight': lambda n: setattr(weight, 'value', 1.1 + n / 10),
        'the colour map': lambda n: options.__setitem__(
            'colormap', ('hot', 'inferno')[n % 2]
        ),
        'the preset': lambda n: options.__setitem__(
            'preset', ('paper', 'multimodal')[n % 2]
        ),
    }
    for name, change in changes.items():
        for n in range(2 * max(repeats // 2, 1)):
            window.time(
                f'preview after {name}',
                partial(change, n),
                window.change_top_layer,
            )
    for delay in np.linspace(0.05, 0.8, 4):
        until = time.perf_counter() + delay
        window.steps.time(
            'starting a run',
            dock.fuse,
            window.redraw,
            lambda at=until: time.perf_counter() > at,
        )
        if dock.runner.busy:
            window.time('cancel', dock.cancel, window.redraw)
    # As a run of scans would open it.
    window.open('Reading')
    window.time('marking the sides', alone=lambda: add_letter(window.viewer))
    window.time(
        'a whole run, with adding its layer',
        dock.fuse,
        lambda: add_copy(window.viewer, result),
    )
    result = window.viewer.layers.selection.active
    return result


def reading(window, result, repeats):
    from napari.components import ViewerModel
    from napari.qt import QtViewer

    window.open('Fusion metrics')
    window.time('scoring the result', alone=window.redraw)
    dock = window.docks[-2]

    def show_crosshair():
        window.viewer.scene.overlays['crosshair'].visible = True
        window.slide(0)

    def add_canvas(layer, ndisplay):
        canvas = QtViewer(model := ViewerModel())
        # As large as one of the three planes.
        canvas.setFixedSize(330, 170)
        canvas.dims.hide()
        add_copy(model, layer)
        model.dims.ndisplay = ndisplay
        model.scene.overlays['crosshair'].visible = True
        model.cursor.position = model.dims.point
        window.viewer.window.add_dock_widget(canvas, area='bottom')
        model.fit_to_view()
        others.append(canvas)

    def slide_all(number):
        window.slide(number)
        for model in (canvas.viewer for canvas in others):
            if model.dims.ndisplay == 2:
                model.dims.point = window.viewer.dims.point
            model.cursor.position = window.viewer.dims.point

    def empty_canvas():
        others[0].canvas.native.makeCurrent()
        others[0].viewer.layers.clear()

    window.time('going to the hottest', dock.go_to_hottest, show_crosshair)
    others, uptake = [], window.viewer.layers['pet']
    window.time(
        'showing three planes',
        partial(setattr, dock.linked, 'value', True),
        [
            *[partial(add_canvas, result, 2)] * 2,
            partial(add_canvas, uptake, 3),
        ],
    )
    for n in range(1, repeats + 1):
        window.time(
            'the slider, with those planes',
            partial(window.slide, n),
            partial(slide_all, n),
        )
    window.time(
        'hiding those planes',
        partial(setattr, dock.linked, 'value', False),
        empty_canvas,
    )


def inspecting(window):
    dock = window.open('Band inspector')
    window.time(
        'showing bands',
        partial(setattr, dock.show_bands, 'value', True),
        lambda: add_copy(window.viewer, bands),
    )
    bands = dock.layer


def responsiveness(folder, repeats):
    window = Window(scan_pair(folder))
    window.time('a full garbage collection', gc.collect)
    reading(window, fusing(window, repeats), repeats)
    inspecting(window)
    window.print_table('Step')


def overhead(repeats):
    import napari_nsst_fusion as nf

    viewer = new_viewer()
    for data, name in zip(volumes(256), ('MR', 'PT'), strict=True):
        viewer.add_image(data, name=name, metadata={'modality': name})
    layers, clock = list(viewer.layers), Clock()
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, 'Fusion')
    dock.view.chosen = None
    dock.options['colormap'] = None
    roles = ['anatomical', 'functional']
    calls = {
        'nf.fuse': lambda: nf.fuse([a.data for a in layers], roles=roles),
        'nf.fuse_layers': lambda: nf.fuse_layers(layers, viewer=viewer),
        'dock': dock.fuse,
    }
    best = dict.fromkeys(calls, float('inf'))
    for _ in range(repeats):
        for name, call in calls.items():
            del viewer.layers[2:]
            clock.measure(finished=lambda: dock.idle)
            sample = clock.measure(call, lambda: dock.idle)
            best[name] = min(best[name], sample.duration)
    print('\n| 256^3 pair through | Best s | Against nf.fuse |\n|---|---|---|')
    for name, seconds in best.items():
        print(f'| {name} | {seconds:.2f} | {seconds / best["nf.fuse"]:.2f} |')
    viewer.close()


def huge_pair(folder, side):
    """Write two OME-Zarr pyramids cheaply, by repeating one chunk file."""
    import numpy as np
    import zarr
    from scipy import ndimage

    paths = []
    for name, sigma in (('anatomy', 1), ('uptake', 12)):
        noise = np.random.default_rng(0).normal(size=(CHUNK, CHUNK))
        field = sum(
            s * ndimage.gaussian_filter(noise, s, mode='wrap')
            for s in (sigma, 40)
        )
        cell = 4000 * (field - field.min()) / np.ptp(field)
        root = zarr.open_group(path := Path(folder, f'{name}.ome.zarr'))
        datasets = []
        for level in range(int(np.ceil(np.log2(side / 256))) + 1):
            length, step = -(-side // 2**level), 2**level
            array = root.create_array(
                str(level),
                shape=(length, length),
                chunks=(CHUNK, CHUNK),
                dtype='uint16',
                dimension_names=('y', 'x'),
            )
            means = cell.reshape((CHUNK // step, step) * 2).mean(axis=(1, 3))
            array[:CHUNK, :CHUNK] = np.tile(means, (step, step))[
                :length, :length
            ]
            first = path / str(level) / 'c' / '0' / '0'
            for row, column in list(np.ndindex(array.cdata_shape))[1:]:
                (first.parents[1] / str(row)).mkdir(exist_ok=True)
                os.link(first, first.parents[1] / str(row) / str(column))
            scale = {'type': 'scale', 'scale': [0.5 * step] * 2}
            datasets.append(
                {'path': str(level), 'coordinateTransformations': [scale]}
            )
        axes = [
            {'name': axis, 'type': 'space', 'unit': 'micrometer'}
            for axis in 'yx'
        ]
        root.attrs['ome'] = {
            'version': '0.5',
            'multiscales': [{'axes': axes, 'datasets': datasets}],
        }
        paths.append(str(path))
    return paths


def huge_images(folder, side, repeats):
    """Time previews after jumps to unseen places, at each zoom."""
    import resource

    import numpy as np
    import psutil

    window = Window(huge_pair(folder, side))
    open_fusion(window)
    places = np.random.default_rng(0)
    # A view holds the most pixels at about 1.4 times a level's factor.
    for pixels in (22, 11, 8.2, 5.6, 3.9, 2.8, 1.4, 0.5):
        window.time('a zoom', partial(window.look, zoom=1 / (0.5 * pixels)))
        for centre in places.uniform(0.3, 0.7, (repeats, 2)) * 0.5 * side:
            pan = partial(window.look, center=(0, *centre))
            window.time(f'a pan, at {pixels} pixels to one on screen', pan)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    window.print_table(f'{side}x{side} pair')
    unit = 1 if psutil.MACOS else 1024
    print(f'\nPeak memory, with napari: {peak * unit / 2**20:.0f} MiB')


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--repeats', type=int, default=20)
    parser.add_argument(
        '--warm', action='store_true', help='use the kernels already compiled'
    )
    parser.add_argument(
        '--huge',
        type=int,
        nargs='?',
        const=20000,
        metavar='SIDE',
        help='only time previews of a huge OME-Zarr pair; implies --warm',
    )
    arguments = parser.parse_args()
    os.environ['NAPARI_CONFIG'] = ''
    with tempfile.TemporaryDirectory() as folder:
        if not (arguments.warm or arguments.huge):
            os.environ['NUMBA_CACHE_DIR'] = folder
        if arguments.huge:
            huge_images(folder, arguments.huge, max(arguments.repeats // 4, 1))
        else:
            responsiveness(folder, arguments.repeats)
            overhead(max(arguments.repeats // 7, 1))


if __name__ == '__main__':
    main()
