"""What awkward sizes, threads and each interface cost, within one run."""

import os
import sys
import tempfile
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion import cli, options
from napari_nsst_fusion.lazy.memory import in_memory

from . import cases, interfaces, scenes
from .headline import PRESETS
from .meters import best_times, milliseconds, one_thread, size

#: Each beside a round shape whose planes have about the same area.
AWKWARD = {(48, 217, 181): (48, 192, 192), (12, 509, 521): (12, 512, 512)}
AWKWARD_PLANES = {(217, 181): (192, 192), (509, 521): (512, 512)}
THREADS = (2, 16)
ROUNDS = 5


def measure():
    with one_thread():
        yield from awkward_sizes()
        yield from awkward_transforms()
        yield from contents()
    yield from mosaics()
    yield from overheads()
    yield from start_up()


def row(case, value, seconds=()):
    return {
        'Case': case,
        'Measured': f'{value:.2f}',
        'From, ms': ' / '.join(map(milliseconds, seconds)),
    }


def ratio(case, first, second):
    return row(case, first / second, (first, second))


def per_million(prefix, jobs):
    """Compare two jobs, each under its shape, for their size."""
    seconds = best_times(jobs, ROUNDS)
    return ratio(
        f'{prefix}{" / ".join(map(size, jobs))}, per million voxels',
        *(1e6 * seconds[shape] / np.prod(shape) for shape in jobs),
    )


def awkward_sizes():
    for shapes in AWKWARD.items():
        yield per_million(
            '', {s: partial(nf.fuse, scenes.sources(s)) for s in shapes}
        )


def awkward_transforms():
    for shapes in AWKWARD_PLANES.items():
        planes = {shape: scenes.sources(shape, 1)[0] for shape in shapes}
        bands = {shape: nf.nsst(plane) for shape, plane in planes.items()}
        for call, given in ((nf.nsst, planes), (nf.insst, bands)):
            jobs = {shape: partial(call, given[shape]) for shape in shapes}
            yield per_million(f'`{call.__name__}`, ', jobs)


def contents():
    """Set noise, and a tilted field of view, against a clean pair."""
    noisy = scenes.sources((48, 256, 256))
    clean = [ndimage.gaussian_filter(volume, (0, 1, 1)) for volume in noisy]
    z, y, x = np.indices(clean[1].shape, sparse=True)
    tilted = [clean[0], np.where(y + 0.3 * x < 2 * z, np.nan, clean[1])]
    pairs = {'Clean': clean, 'Noisy': noisy, 'Partly missing': tilted}
    for preset in PRESETS:
        jobs = {
            n: partial(nf.fuse, p, preset=preset) for n, p in pairs.items()
        }
        seconds = best_times(jobs, 2 * ROUNDS)
        least = seconds.pop('Clean')
        for name, taken in seconds.items():
            case = f'{name} / clean, `{preset}`, {size(noisy[0].shape)}'
            yield ratio(case, taken, least)


def mosaics():
    """Set a mosaic against one with a tenth of its tiles."""
    scans = {count: cases.tile_scan(count, 256, 230) for count in (22, 7)}
    for preset in ('focus', 'views'):
        jobs = {
            count: partial(nf.fuse_images, tiles, preset=preset, workers=1)
            for count, tiles in scans.items()
        }
        seconds = best_times(jobs, rounds=2).values()
        yield ratio(f'484 / 49 tiles of 256x256, `{preset}`', *seconds)


@cache
def threaded_sources(preset, parts):
    """Return the slices of one stack, or a pair of volumes."""
    if preset == 'focus':
        return list(scenes.sources((12 * parts, 1024, 1024), 1)[0])
    return scenes.sources((64 * parts, 256, 256))


def fuse_parts(preset, parts, workers=1):
    nf.fuse(threaded_sources(preset, parts), preset=preset, workers=workers)


def threads():
    """Processes that each take a part show what the cores can give at all."""
    for count in (count for count in THREADS if count <= os.cpu_count()):
        with get_context('spawn').Pool(count) as pool:
            for preset in options.PRESETS:
                fuse = partial(fuse_parts, preset)
                jobs = {
                    'one': partial(fuse, count),
                    'threads': partial(fuse, count, count),
                    'processes': partial(pool.map, fuse, [1] * count, 1),
                }
                one, together, apart = best_times(jobs, 2 * ROUNDS).values()
                yield {
                    'Preset': f'`{preset}`',
                    'Workers': count,
                    'One thread, ms': milliseconds(one),
                    'Threads, ms': milliseconds(together),
                    'Processes, ms': milliseconds(apart),
                    "Share of the processes' speed": f'{apart / together:.2f}',
                }


def overheads():
    sources = scenes.sources((256, 256, 256))
    with tempfile.TemporaryDirectory() as folder:
        words = interfaces.command_arguments(folder, sources)

        def read_and_write():
            for path in words[1:3]:
                image = nf.read(path)
                in_memory(image.data.T, stage='Reading')
            nf.write(f'{folder}/copy.nii', fused)

        fused = nf.SpatialImage(nf.fuse(sources), axes='zyx')
        seconds = best_times(
            {
                'arrays': interfaces.arrays(sources),
                'files': read_and_write,
                'Command, already started': partial(cli.main, words),
                'Command, start-up included': partial(
                    interfaces.run, interfaces.COMMAND, *words
                ),
                'Layers': interfaces.layers(sources),
            }
        )
    arrays, files = seconds.pop('arrays'), seconds.pop('files')
    versus = '/ arrays, 256x256x256'
    yield ratio(f'Layers {versus}', seconds.pop('Layers'), arrays)
    in_window = [
        float(cells['Best s']) for cells in interfaces.dock_tables()[1]
    ]
    yield ratio(f'Dock {versus}', in_window[-1], in_window[0])
    for name, taken in seconds.items():
        case = f'{name}, less its files {versus}'
        yield ratio(case, taken - files, arrays)


def start_up():
    statement = 'import napari_nsst_fusion'
    jobs = {
        statement: partial(interfaces.run, sys.executable, '-c', statement),
        'nsst-fusion --help': partial(
            interfaces.run, interfaces.COMMAND, '--help'
        ),
    }
    for name, seconds in best_times(jobs, ROUNDS).items():
        yield row(f'`{name}`, seconds', seconds)
