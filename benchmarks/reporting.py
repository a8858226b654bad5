"""Timing a study, and writing its tables and charts into the pages here."""

import time
import timeit
from pathlib import Path

import matplotlib.pyplot as plt

PAGES = Path(__file__).resolve().parent


def best_seconds(run):
    """Return the least CPU time of three runs, which leaves out warming up."""
    return min(timeit.repeat(run, timer=time.process_time, repeat=3, number=1))


def publish_table(page, name, header, rows):
    """Print a table, and put it between the page's two <!-- name --> marks."""
    lines = [header, ['---'] * len(header), *rows]
    table = ''.join(
        '| ' + ' | '.join(map(_cell, line)) + ' |\n' for line in lines
    )
    print(f'{name}\n{table}')
    path, mark = PAGES / page, f'<!-- {name} -->'
    before, _, after = path.read_text('utf-8').split(mark)
    path.write_text(f'{before}{mark}\n\n{table}\n{mark}{after}', 'utf-8')


def _cell(value):
    return str(value) if isinstance(value, str | int) else f'{value:.3f}'


def chart(rows=1, columns=1, size=(9, 3.4), **options):
    plt.switch_backend('agg')
    plt.rcParams.update(
        {'font.size': 9, 'axes.spines.top': False, 'axes.spines.right': False}
    )
    return plt.subplots(
        rows, columns, figsize=size, layout='constrained', **options
    )


def publish_chart(figure, name):
    figure.savefig(PAGES / 'images' / f'{name}.png', dpi=90)
    plt.close(figure)
