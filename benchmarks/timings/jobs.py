"""Whole jobs from files to a file, each in a fresh process on all cores."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import datasets

from .meters import best_times

#: Names a checkout to compare with, such as a worktree of the last release.
BASELINE = 'NSST_FUSION_BASELINE'
HERE = Path(__file__).resolve().parents[2]
JOBS = {
    'T1, T2 and FLAIR of ms01': ('ms01', ['t1', 't2', 'flair']),
    'CT and PET of sts002': ('sts002', ['ct', 'pet']),
}


def first_run():
    """Time the command with an empty cache of machine code."""
    baseline = os.environ.get(BASELINE)
    if not baseline or not Path(baseline, 'src').is_dir():
        raise SystemExit(f'Set {BASELINE} to a checkout to compare with.')
    for title in JOBS:
        jobs = {c: partial(fuse, title, c, True) for c in (HERE, baseline)}
        yield row(title, 'Baseline', *best_times(jobs, rounds=1).values())


def later_runs():
    mean = Path(__file__).with_name('simpleitk_mean.py')
    for title in JOBS:
        jobs = {
            'ours': partial(fuse, title, HERE),
            'peer': partial(run, title, [mean], [], {}),
        }
        yield row(title, 'SimpleITK', *best_times(jobs, rounds=6).values())


def row(title, peer, ours, theirs):
    return {
        'Sources': title,
        'Ours, s': f'{ours:.2f}',
        f'{peer}, s': f'{theirs:.2f}',
        'Ratio': f'{ours / theirs:.2f}',
    }


def fuse(title, checkout, is_first=False):
    settings = {'PYTHONPATH': str(Path(checkout, 'src').resolve())}
    if is_first:
        settings['NUMBA_CACHE_DIR'] = 'cache'
    run(title, ['-m', 'napari_nsst_fusion', 'fuse'], ['-qo'], settings)


def run(title, program, flags, settings):
    patient, names = JOBS[title]
    volumes = datasets.folder().resolve() / 'volumes' / patient
    scans = [volumes / f'{name}.nii.gz' for name in names]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, *program, *scans, *flags, 'fused.nii.gz'],
            cwd=folder,
            # Users have bytecode; without it, most of the time is Python's.
            env=os.environ | settings | {'PYTHONDONTWRITEBYTECODE': ''},
            check=True,
        )
