"""Whole jobs from files to files, beside another checkout of the project.

NSST_FUSION_BASELINE names that checkout, such as a worktree of the release.
Both sides run in this environment, as fresh processes on one thread.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import datasets
import nibabel

from .meters import best_times

BASELINE = 'NSST_FUSION_BASELINE'
HERE = Path(__file__).resolve().parents[2]


def measure():
    baseline = os.environ.get(BASELINE)
    if not baseline or not Path(baseline, 'src').is_dir():
        raise SystemExit(f'Set {BASELINE} to a checkout to compare with.')
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, words in jobs(folder).items():
            numbers = itertools.count()
            seconds = best_times(
                {
                    checkout: partial(run, checkout, words, folder, numbers)
                    for checkout in (HERE, baseline)
                },
                # The first round compiles, and writes Python's bytecode.
                rounds=4,
            )
            yield {
                'Job': title,
                'Now, s': f'{seconds[HERE]:.2f}',
                'Baseline, s': f'{seconds[baseline]:.2f}',
                'Ratio': f'{seconds[HERE] / seconds[baseline]:.2f}',
            }


def jobs(folder):
    """Return each job's words. An output's name is to be given a number."""
    volumes = datasets.folder().resolve() / 'volumes'
    scans = [volumes / f'ms01/{name}.nii.gz' for name in ('t1', 't2', 'flair')]
    cuts = [folder / scan.name for scan in scans]
    for scan, cut in zip(scans, cuts, strict=True):
        nibabel.load(scan).slicer[::8, ::8, ::8].to_filename(cut)
    patients = sorted(volumes.glob('sts*'))
    rows = [f'{p.name},{p}/ct.nii.gz,{p}/pet.nii.gz\n' for p in patients]
    table = folder / 'cases.csv'
    table.write_text('case,source1,source2\n' + ''.join(rows), 'utf-8')
    return {
        '`fuse`, T1, T2 and FLAIR of ms01': ['fuse', *scans, 'fused{}.nii.gz'],
        'The same, with every eighth voxel': ['fuse', *cuts, 'cut{}.nii.gz'],
        f'`batch`, {len(patients)} PET/CT pairs': ['batch', table, 'batch{}'],
    }


def run(checkout, words, folder, numbers):
    """Write under a new name each time, since a batch skips what is done."""
    *words, output = words
    words += ['-o', output.format(next(numbers)), '--workers', '1', '--quiet']
    # Users have bytecode; without it both sides mostly compile libraries.
    settings = {
        'PYTHONPATH': str(Path(checkout, 'src').resolve()),
        'PYTHONDONTWRITEBYTECODE': '',
        'OPENBLAS_NUM_THREADS': '1',
    }
    subprocess.run(
        [sys.executable, '-m', 'napari_nsst_fusion', *words],
        cwd=folder,
        env=os.environ | settings,
        check=True,
    )
