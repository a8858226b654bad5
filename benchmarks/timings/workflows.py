"""What people do beyond a plain fusion, through each interface that has it.

A feature takes a `Case`, and returns a job for each interface.
"""

import re
import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.docks.metrics.dock import MetricsDock
from napari_nsst_fusion.plugin.docks.reading.dock import ReadingDock
from napari_nsst_fusion.workflow.batch import run_batch
from napari_nsst_fusion.workflow.comparison import compare_result
from napari_nsst_fusion.workflow.comparison.checks import checks_of
from napari_nsst_fusion.workflow.finding import find_sources
from napari_nsst_fusion.workflow.measuring import originals
from napari_nsst_fusion.workflow.patterns import find_cases

from . import cases
from .docks import Docks
from .interfaces import flags, started_command
from .meters import best_times, milliseconds

SCRIPT, NAPARI, PREVIEW, COMMAND = INTERFACES = (
    'Script',
    'Layers or dock',
    'First preview',
    'Command',
)
COLOURED = {'colormap': 'inferno'}
SLOW_METRICS = ['vif', 'ms_ssim', 'qy', 'qcb']


def regional_energy(bands, scale):
    energy = ndimage.uniform_filter(abs(bands) ** 2, 5, axes=(-2, -1))
    return np.take_along_axis(bands, energy.argmax(0, keepdims=True), 0)[0]


def fuse_command(case, **options):
    options['output'] = case.folder / f'fused{case.suffix}'
    return started_command('fuse', *case.paths, *flags(options), '--overwrite')


def fusion(maps=(), **options):
    """Return the feature of fusing with some options, and making `maps`."""

    def jobs(case):
        wanted = dict.fromkeys(maps, True) | options
        files = {name: case.folder / f'{name}.ome.tif' for name in maps}
        docks = Docks(case.layers())
        made = {
            SCRIPT: partial(nf.fuse_images, case.images, **wanted),
            NAPARI: partial(nf.fuse_layers, case.layers(), **wanted),
            COMMAND: fuse_command(case, **options, **files),
        }
        return made if maps else made | {PREVIEW: docks.previewing(options)}

    return jobs


def stitching(case):
    views = np.array([image.data for image in case.images], np.float32)
    return {SCRIPT: partial(nf.StitcherFusion(np.uint16), views)}


def alignment_check(case):
    return {SCRIPT: partial(nf.check_alignment, case.images)}


def retouching(case):
    docks = Docks(case.layers())
    _, labels = docks.fuse(source_map=True)
    labels.data[..., :20, :20] = 1
    arrays = [image.data for image in case.images]
    return {
        SCRIPT: partial(nf.apply_source_map, labels.data, arrays),
        NAPARI: docks.doing(docks.fusion.maps.apply),
    }


def saving(case):
    result, path = nf.fuse_images(case.images, preset='focus'), 'saved.tif'
    docks = Docks(case.layers())
    docks.fuse(preset='focus')
    return {
        SCRIPT: partial(nf.write, case.folder / path, result.image),
        NAPARI: docks.doing(docks.fusion.saving.save, case.folder / path),
    }


def figure(case):
    path, docks = case.folder / 'figure.png', Docks(case.layers())
    draw = docks.doing(docks.fusion.figures.save, path)

    def in_napari():
        del docks.viewer.layers[len(case.images) :]
        docks.fuse(**COLOURED)
        draw()

    return {
        SCRIPT: lambda: nf.figure(
            nf.fuse_images(case.images, **COLOURED)
        ).savefig(path),
        NAPARI: in_napari,
        COMMAND: fuse_command(case, **COLOURED, figure=path),
    }


def reading(case):
    result, docks = nf.fuse_images(case.images), Docks(case.layers())
    inside = np.zeros(result.image.spatial_shape, np.uint8)
    inside[*(slice(n // 4, -n // 4) for n in inside.shape)] = 1
    mask = nf.SpatialImage(inside, result.image.affine)
    (layer,) = docks.fuse()
    region = docks.viewer.add_labels(inside, affine=layer.affine, units='mm')

    def script():
        sources = originals(result.image, case.images, result.recipe)
        sources[-1].hottest()
        return [source.in_region(mask) for source in sources]

    def in_napari():
        dock = docks.open(ReadingDock)
        docks.doing(dock.go_to_hottest)()
        docks.doing(partial(setattr, dock.region, 'chosen', region))()
        assert dock.table.rows, dock.status.text()
        docks.close(dock)

    return {SCRIPT: script, NAPARI: in_napari}


def reopening(case):
    fuse_command(case)()
    path = case.folder / f'fused{case.suffix}'
    recipe = nf.Recipe.from_dict(nf.read(path).metadata['recipe'])

    def in_napari():
        docks = Docks(cases.Case([nf.read(path)], case.folder).layers())
        dock = docks.open(ReadingDock)
        assert dock.readout.sources, dock.status.text()
        docks.close(dock)

    return {SCRIPT: partial(find_sources, recipe, path), NAPARI: in_napari}


def score_command(case, result, *words):
    fused = case.saved(f'fused{case.suffix}', result.image)
    return started_command('score', *case.paths, '--fused', fused, *words)


def scoring(case):
    result, docks = nf.fuse_images(case.images), Docks(case.layers())
    docks.fuse()

    def script():
        comparison = compare_result(result)
        every = comparison, *comparison.controls().values()
        return checks_of(comparison), [each.score_slices() for each in every]

    return {
        SCRIPT: script,
        NAPARI: lambda: docks.close(docks.open(MetricsDock)),
        COMMAND: score_command(
            case, result, '--checks', '--controls', '--per-slice'
        ),
    }


def slow_metrics(case):
    result = nf.fuse_images(case.images)
    return {
        SCRIPT: partial(nf.score_result, result, metrics=SLOW_METRICS),
        COMMAND: score_command(case, result, '--metrics', *SLOW_METRICS),
    }


def relief(case):
    arrays = [image.data for image in case.images]
    return {SCRIPT: lambda: (nf.false_relief(arrays), nf.step_kept(arrays))}


def study_patterns(case):
    """Save the sources as two cases, and return the patterns to find them."""
    for name in 'ab':
        for n, image in enumerate(case.images):
            case.saved(f'study/{name}/{n}{case.suffix}', image)
    return [f'{case.folder}/study/{{case}}/{n}{case.suffix}' for n in (0, 1)]


def batch(case):
    patterns, folder = study_patterns(case), case.folder / 'results'
    docks = Docks([])
    tool = docks.fusion.batch
    tool.cases.value, tool.folder.value = '\n'.join(patterns), str(folder)
    docks.fusion.options['colormap'] = None

    def afresh(job):
        shutil.rmtree(folder, ignore_errors=True)
        job()

    jobs = {
        SCRIPT: lambda: run_batch(find_cases(patterns), folder),
        NAPARI: docks.doing(tool.run),
        COMMAND: started_command('batch', *patterns, '-o', folder),
    }
    return {name: partial(afresh, job) for name, job in jobs.items()}


def comparing(case):
    words = '--presets', 'multimodal', 'overlay', '--controls'
    return {COMMAND: started_command('compare', *study_patterns(case), *words)}


#: What is done, its sources, and its jobs.
FEATURES = [
    ('MR contrasts, in colour', cases.mr_pair, fusion()),
    ('MR contrasts, in grey', cases.mr_pair, fusion(grey=True)),
    ('A rule of your own', cases.mr_pair, fusion(rule='regional')),
    ('CT and PET, in colour', cases.ct_and_pet, fusion()),
    ('CT and PET, in grey', cases.ct_and_pet, fusion(grey=True)),
    ('`overlay`', cases.ct_and_pet, fusion(preset='overlay')),
    ('SUV', cases.ct_and_dicom_pet, fusion(suv=True, **COLOURED)),
    ('Union of scans', cases.overlapping_slabs, fusion(grid='union')),
    *(
        (f'`{name}` registration', cases.moved_pair, fusion(registration=name))
        for name in ('rigid', 'affine', 'deformable')
    ),
    ('`check_alignment`', cases.ct_and_pet, alignment_check),
    ('`views`', cases.views, fusion(preset='views')),
    ('`StitcherFusion`', cases.views, stitching),
    ('Mosaic', cases.tiles, fusion(preset='views')),
    ('Stack projection', cases.stack, fusion(preset='focus')),
    (
        'Height map, from one channel',
        cases.stack,
        fusion(['height_map'], preset='focus', focus_channel=0),
    ),
    (
        'Similarity registration and exposure',
        cases.photographs,
        fusion(preset='focus', registration='similarity'),
    ),
    ('Saving a projection for ImageJ', cases.stack, saving),
    ('Applying a painted map', cases.mr_pair, retouching),
    ('Hottest voxel and a region', cases.ct_and_pet, reading),
    ("Finding a result's sources", cases.ct_and_pet, reopening),
    ('Scores, checks and controls', cases.ct_and_pet, scoring),
    ('`false_relief` and `step_kept`', cases.mr_pair, relief),
    ('`vif`, `ms_ssim`, `qy` and `qcb`', cases.pictures, slow_metrics),
    ('Fusion with a figure', cases.ct_and_pet, figure),
    ('Batch of two, with its report', cases.ct_and_pet, batch),
    ('`compare`, two presets and cases', cases.pictures, comparing),
]


def timed(jobs):
    """Take the best of two rounds, as the first may compile."""
    return best_times(jobs, rounds=2, least_seconds=0.1)


def measure(only=''):
    """Give a row for each feature whose name matches the pattern `only`."""
    nf.register_rule('regional', regional_energy, halo=2)
    for name, sources, feature in FEATURES:
        if not re.search(only, name, re.IGNORECASE):
            continue
        sizes, seconds = [], []
        for large in (False, True):
            with (
                tempfile.TemporaryDirectory() as folder,
                warnings.catch_warnings(action='ignore'),
            ):
                case = cases.Case(sources(large, Path(folder)), Path(folder))
                sizes.append(f'{case.megavoxels:.2f}')
                seconds.append(timed(feature(case)))
        yield {'Feature': name, 'Million voxels': ' / '.join(sizes)} | {
            f'{door}, ms': ' / '.join(
                milliseconds(own[door]) for own in seconds if door in own
            )
            for door in INTERFACES
        }
