"""One fusion, set up as a job for each way of asking for it."""

import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from io import StringIO
from pathlib import Path

import dask.array as da
import psutil

import napari_nsst_fusion as nf
from napari_nsst_fusion import cli

COMMAND = Path(sys.executable).with_name('nsst-fusion')


def run(*arguments, **options):
    return subprocess.run(
        arguments, stdout=subprocess.PIPE, text=True, check=True, **options
    ).stdout


def arrays(sources, colour=False, **options):
    axis = -1 if colour else None
    return partial(nf.fuse, sources, channel_axis=axis, **options)


def dask(sources, colour=False, **options):
    chunks = (8, -1, -1) if sources[0].ndim == 3 and not colour else -1
    job = arrays(
        [da.from_array(s, chunks) for s in sources], colour, **options
    )
    return lambda: job().compute()


def layers(sources, colour=False, **options):
    from napari.layers import Image

    images = [Image(source, rgb=colour) for source in sources]
    return partial(nf.fuse_layers, images, **options)


def command_arguments(folder, sources, colour=False, **options):
    """Save the sources uncompressed, and return the words that fuse them."""
    axes = 'yxs' if colour else 'zyx'[-sources[0].ndim :]
    suffix = '.nii' if axes == 'zyx' else '.ome.tif'
    paths = [f'{folder}/{n}{suffix}' for n in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        nf.write(path, nf.SpatialImage(source, axes=axes))
    words = ['fuse', *paths, '-o', f'{folder}/out{suffix}', '--overwrite']
    return [*words, *flags(options), '--quiet']


def flags(options):
    words = []
    for name, value in options.items():
        words.append('--' + name.replace('_', '-'))
        if value is not True:
            words += value if isinstance(value, list) else [str(value)]
    return words


def started_command(*words):
    """Return a job that runs the command in this process, silently."""

    def job():
        with redirect_stdout(said := StringIO()), redirect_stderr(said):
            status = cli.main(list(map(str, words)))
        assert status == 0, said.getvalue()

    return job


def command_megabytes(arguments):
    """Return the peak resident memory of the whole process."""
    peak = 0
    with psutil.Popen([COMMAND, *arguments]) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    return round(peak / 1e6)


@cache
def dock_tables():
    """Run dock.py, in a process of its own, and return its tables' rows."""
    has_display = sys.platform != 'linux' or os.environ.get('DISPLAY')
    screen = ('xvfb-run', '-a', '-s', '-screen 0 1366x768x24')
    script = Path(__file__).parents[1] / 'dock.py'
    output = run(
        *(() if has_display else screen), sys.executable, script, '--warm'
    )
    tables = []
    for table in output.strip().split('\n\n'):
        header, _, *rows = (
            [cell.strip() for cell in line.strip('|').split('|')]
            for line in table.splitlines()
        )
        tables.append([dict(zip(header, row, strict=True)) for row in rows])
    return tables
