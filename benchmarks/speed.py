"""Time every feature through every interface, into speed.md.

Run it with nothing else at work on the machine.
"""

import argparse
import os
import platform
import time
import warnings
from importlib.metadata import version

import alignment
import files
import psutil
import scoring
from reporting import publish_table
from timings import (
    features,
    headline,
    interfaces,
    jobs,
    peers,
    ratios,
    workflows,
)

from napari_nsst_fusion import LossWarning

#: Each returns rows, as dicts from a column's title to its cell.
SECTIONS = {
    'headline': headline.measure,
    'first': jobs.first_run,
    'jobs': jobs.later_runs,
    'threads': ratios.threads,
    'ratios': ratios.measure,
    'peers': peers.measure,
    'fusion': features.fusion,
    'workflows': workflows.measure,
    'transform': features.transform,
    'fft': features.band_fft,
    'scores': scoring.measure,
    'alignment': alignment.measure,
    'files': files.measure,
    'dock': lambda: interfaces.dock_tables()[0],
}


def machine():
    libraries = ('numpy', 'scipy', 'numba', 'dask', 'napari')
    yield {
        'Processor': processor(),
        'Cores': os.cpu_count(),
        'Memory, GiB': round(psutil.virtual_memory().total / 2**30),
        'System': f'{platform.system()}, Python {platform.python_version()}',
        'Libraries': ', '.join(f'{n} {version(n)}' for n in libraries),
    }


def processor():
    if platform.system() == 'Linux':
        with open('/proc/cpuinfo') as lines:
            for line in lines:
                if line.startswith('model name'):
                    return line.partition(':')[2].strip()
    return platform.processor() or platform.machine()


def publish(name, rows):
    rows = list(rows)
    cells = [row.values() for row in rows]
    publish_table('speed.md', name, list(rows[0]), cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'sections', nargs='*', help=f'{", ".join(SECTIONS)}; by default all'
    )
    parser.add_argument(
        '--only',
        metavar='PATTERN',
        help='just print the rows of `workflows` whose names match',
    )
    arguments = parser.parse_args()
    sections = arguments.sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f'no section is called {" or ".join(unknown)}')
    warnings.filterwarnings('ignore', category=LossWarning)
    if arguments.only:
        for row in workflows.measure(arguments.only):
            print(*row.values(), sep=' | ', flush=True)
        return
    publish('machine', machine())
    for name in sections:
        start = time.perf_counter()
        publish(name, SECTIONS[name]())
        print(f'({name} took {time.perf_counter() - start:.0f} s)', flush=True)


if __name__ == '__main__':
    main()
