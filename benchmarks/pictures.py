"""Draws the manual's pictures, from the phantom and other made-up data.

    python benchmarks/pictures.py [NAME...]    (without a desktop: xvfb-run)

`report` needs chromium.
"""

import argparse
import os
import subprocess
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle
from nibabel.affines import apply_affine
from PIL import Image, ImageOps
from reporting import chart
from scipy import ndimage
from scipy.spatial.transform import Rotation
from timings.stalls import Clock

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main as command
from napari_nsst_fusion.io.labels import Region, with_regions
from napari_nsst_fusion.plugin.phantom import LESION_CENTRE, head_phantom
from napari_nsst_fusion.plugin.phantom.cells import cell_stack

IMAGES = Path(__file__).resolve().parents[1] / 'docs' / 'images'
PLUGIN = 'napari-nsst-fusion'
head = cache(head_phantom)


def fused(sources, **options):
    return nf.fuse_images(sources, **options).image


def axial(image):
    """Return the plane of the tumour, as radiologists view it."""
    plane = np.asarray(nf.resample(image, head()[0]).data[55])
    return np.nan_to_num(plane, nan=np.nanmin(plane))[::-1, ::-1]


def draw(path, *rows, height=2.4, **style):
    """Save rows of pictures, each row a dict by title."""
    size = (8.8, height * len(rows))
    figure, axes = chart(len(rows), len(rows[0]), size, squeeze=False)
    for row, pictures in zip(axes, rows, strict=True):
        for axis, (title, picture) in zip(row, pictures.items(), strict=True):
            axis.imshow(picture, cmap='gray', **style)
            axis.set_title(title)
            axis.set_axis_off()
    figure.savefig(path, dpi=100)
    plt.close(figure)


def scans(path):
    t1, t2, ct, pet = head()
    sources = {image.name: axial(image) for image in head()}
    pairs = [t1, pet], [t1, t2], [t1, ct], [ct, pet]
    results = {f'{a.name} + {b.name}': axial(fused([a, b])) for a, b in pairs}
    draw(path, sources, results, height=2.7)


def registration(path):
    t1, _, ct, _ = head()
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler('z', 12, degrees=True).as_matrix()
    motion[:3, 3] = 9, -6, 3
    moved = replace(ct, affine=motion @ ct.affine)
    pictures = {
        'T1': t1,
        'CT, turned and shifted': moved,
        'Fused by the headers': fused([t1, moved]),
        "registration='rigid'": fused([t1, moved], registration='rigid'),
    }
    draw(path, {k: axial(v) for k, v in pictures.items()}, height=2.7)


def views(path):
    t2 = head()[1]
    across, along = (
        replace(t2, data=ndimage.uniform_filter1d(t2.data, 7, axis))
        for axis in (1, 2)
    )
    pictures = {
        'Thick coronal slices': across,
        'Thick sagittal slices': along,
        'Fused': fused([across, along], preset='views'),
        'The truth': t2,
    }
    pictures = {title: axial(image) for title, image in pictures.items()}
    draw(path, pictures, height=2.7, vmin=0, vmax=t2.data.max())


def tiles(path):
    whole = fused(cell_stack(), preset='focus').data.max(axis=0)
    pasted, parts = np.zeros_like(whole), []
    errors = {(0, 0): 0, (0, 120): -7, (120, 0): -5, (120, 120): -9}
    for (y, x), error in errors.items():
        tile = whole[y : y + 200, x : x + 200]
        y, x = (place + error * bool(place) for place in (y, x))
        pasted[y : y + 200, x : x + 200] = tile
        affine = np.array([[0, 1, 0, x], [1, 0, 0, y], [0, 0, 1, 0]], float)
        affine = np.vstack([affine, [0, 0, 0, 1]])
        parts.append(nf.SpatialImage(tile, affine, 'yx', units='um'))
    pictures = {
        'One of four tiles': parts[0].data,
        'Pasted at the stage positions': pasted,
        'Fused': fused(parts, preset='focus').data,
    }
    draw(path, pictures, height=3.3, vmin=whole.min(), vmax=whole.max())


def methods(path):
    t1, _, ct, _ = head()
    pictures = {}
    for preset in 'multimodal', 'paper', 'overlay':
        result = nf.fuse_images([t1, ct], preset=preset)
        pictures[preset] = axial(result.image)
    pictures['pixel maximum'] = np.maximum(
        *map(axial, nf.fuse_images([t1, ct]).sources)
    )
    draw(path, pictures, height=2.7, vmin=0, vmax=1)


def source_map(path):
    stack = cell_stack().data[1]
    options = {'preset': 'focus', 'stack_axis': 0}
    pictures = {
        'stack[3]': stack[3],
        'stack[11]': stack[11],
        'nf.fuse': nf.fuse(stack, **options),
        'nf.source_map': nf.source_map(stack, **options),
    }
    draw(path, pictures)


def bands(path):
    plane = axial(head()[0])
    parts = nf.nsst(plane, directions=(2, 2))
    coarse, fine = map(np.abs, parts.bands)
    pictures = {'Low band': parts.lowpass}
    for name, scale in ('Coarse', coarse), ('Fine', fine):
        for number, band in enumerate(scale, 1):
            pictures[f'{name}, direction {number}'] = band
    draw(path, pictures, height=2.3)


def blocks(path):
    figure, axis = chart(size=(8.8, 2.9))
    plane = fused(cell_stack(), preset='focus').data[1]
    axis.imshow(np.tile(plane, (4, 13))[:1024, :4096], cmap='gray')
    axis.set(xticks=range(0, 4097, 512), yticks=range(0, 1025, 512))
    axis.grid(color='white')
    axis.add_patch(Rectangle((992, 480), 576, 544, color='orange', alpha=0.4))
    axis.set_title('Each thread holds one tile and a margin around it')
    figure.savefig(path, dpi=100)


def figure(path):
    t1, _, _, pet = head()
    result = nf.fuse_images([t1, pet])
    nf.figure(result, point='hottest').savefig(path, dpi=110)


def tumour():
    """Return a ball around the phantom's tumour, as a named region."""
    t1 = head()[0]
    places = apply_affine(t1.affine, np.moveaxis(np.indices(t1.shape), 0, -1))
    inside = np.linalg.norm(places - LESION_CENTRE, axis=-1) < 21
    mask = replace(t1, data=inside.astype('u1'), metadata={'space': 'RAS'})
    return with_regions(mask, [Region(1, 'tumour')])


def regions(path):
    t1, _, _, pet = head()
    result = nf.fuse_images([t1, pet])
    nf.figure(result, plane='axial', regions=tumour()).savefig(path, dpi=110)


def report(path):
    with tempfile.TemporaryDirectory() as folder:
        for seed in 1, 2:
            t1, _, _, pet = head_phantom(spacing=2, seed=seed)
            nf.write(f'{folder}/sub-0{seed}_t1.nii', t1)
            nf.write(f'{folder}/sub-0{seed}_pet.nii', pet)
        patterns = [f'{folder}/{{case}}_{name}.nii' for name in ('t1', 'pet')]
        command(['batch', *patterns, '-o', f'{folder}/results'])
        flags = ['--headless', '--no-sandbox', '--hide-scrollbars']
        flags += ['--window-size=1100,700', f'--screenshot={path}']
        page = f'{folder}/results/report.html'
        subprocess.run(['chromium', *flags, page], check=True)


def fused_in_napari(sample):
    """Return the window of `nsst-fusion gui`, once it has fused a sample."""
    from napari_nsst_fusion.plugin.gui import open_viewer

    viewer = open_viewer(sample=sample == 'head')
    viewer.window.resize(1366, 768)
    metrics, _, dock = viewer.window.dock_widgets.values()
    clock = Clock()
    if sample != 'head':
        clock.measure(partial(viewer.open_sample, PLUGIN, sample))
        clock.measure(finished=lambda: dock.idle)
        clock.measure(dock.fuse)
    clock.measure(finished=lambda: dock.idle and metrics.idle)
    # The time of one run is no figure for the docs.
    clock.measure(partial(dock.say, ''))
    return viewer, clock


def screenshot(viewer, clock, path):
    clock.measure(viewer.reset_view)
    clock.measure(
        partial(setattr, viewer.cursor, 'position', viewer.dims.point)
    )
    viewer.mouse_over_canvas = True
    clock.measure(viewer.update_status_from_cursor)
    viewer.window.screenshot(path, flash=False)
    viewer.close()


def workbench(path):
    viewer, clock = fused_in_napari('head')
    _, reading, _ = viewer.window.dock_widgets.values()
    reading.linked.value = True
    clock.measure(reading.go_to_hottest, lambda: reading.idle)
    screenshot(viewer, clock, path)


def reading(path):
    from napari.layers import Layer

    from napari_nsst_fusion.plugin.reader import source_layers

    viewer, clock = fused_in_napari('head')
    metrics, dock, fusion = viewer.window.dock_widgets.values()
    for other in metrics, fusion:
        clock.measure(other.parentWidget().hide)
    mask = Layer.create(*source_layers(tumour())[0])
    clock.measure(partial(viewer.add_layer, mask), lambda: dock.idle)
    dock.region.chosen, dock.linked.value, dock.share.value = mask, True, 60
    clock.measure(dock.go_to_hottest, lambda: dock.idle)
    screenshot(viewer, clock, path)


def scores(path):
    viewer, clock = fused_in_napari('head')
    metrics, _, _ = viewer.window.dock_widgets.values()
    clock.measure(metrics.parentWidget().raise_, lambda: metrics.idle)
    screenshot(viewer, clock, path)


def projection(path):
    viewer, clock = fused_in_napari('cells')
    metrics, reading, _ = viewer.window.dock_widgets.values()
    for dock in metrics, reading:
        clock.measure(dock.parentWidget().hide)
    screenshot(viewer, clock, path)


PICTURES = {
    picture.__name__: picture
    for picture in (
        scans,
        registration,
        views,
        tiles,
        methods,
        source_map,
        bands,
        blocks,
        figure,
        report,
        workbench,
        reading,
        regions,
        scores,
        projection,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('names', nargs='*', help=' '.join(PICTURES))
    os.environ['NAPARI_CONFIG'] = ''
    for name in parser.parse_args().names or PICTURES:
        path = IMAGES / f'{name.replace("_", "-")}.png'
        PICTURES[name](str(path))
        # Six bits a colour look the same, in a much smaller file.
        picture = ImageOps.posterize(Image.open(path).convert('RGB'), 6)
        ImageOps.autocontrast(picture, preserve_tone=True).save(
            path, optimize=True
        )


if __name__ == '__main__':
    main()
