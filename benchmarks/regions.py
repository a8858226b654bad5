"""Checks regions against references, and times a batch with and without them.

    python benchmarks/regions.py [--repeats N]

It needs NSST_FUSION_DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_nsst_fusion as nf

DATA = Path(os.environ['NSST_FUSION_DATA'])
PATIENT = DATA / 'volumes/sts002'


def references():
    phantom = (DATA / f'regions/ibsi_{n}.nii.gz' for n in ('phantom', 'mask'))
    print(nf.measure(*phantom).to_string(index=False))
    contours = DATA / 'regions/sts002_ct_contours.dcm'
    mask = nf.read(PATIENT / 'ct_tumour_mask.nii.gz')
    volume = nf.measure(mask, mask).volume_ml[0]
    ours = np.asarray(nf.resample(contours, mask).data)
    dice = 2 * (ours & mask.data).sum() / (ours.sum() + mask.data.sum())
    print(f'Dice {dice:.4f}; the mask holds {volume:.3f} ml')
    for name in 'dicom/ct', 'dicom/pet':
        found = nf.measure(PATIENT / name, contours).volume_ml[0]
        print(f'The contours on {name}: {found:.3f} ml')


def odd_masks():
    ct, pet = (nf.read(PATIENT / f'{n}.nii.gz') for n in ('ct', 'pet'))
    blocks = np.indices(ct.shape) // np.reshape([6, 6, 4], (3, 1, 1, 1))
    many = np.ravel_multi_index(blocks, blocks.max(axis=(1, 2, 3)) + 1) + 1
    masks = {
        'Empty': replace(ct, data=0 * many),
        'Far away': replace(
            ct, data=many, affine=ct.affine + 900 * np.eye(4, k=3)
        ),
        f'{many.max()} labels': replace(ct, data=many),
    }
    for name, mask in masks.items():
        start = time.process_time()
        try:
            outcome = f'{len(nf.measure([ct, pet], mask))} rows'
        except nf.FusionError as error:
            outcome = str(error)
        print(f'{name}: {time.process_time() - start:.2f} s; {outcome}')


def seconds(*arguments):
    """Return the wall and the processor time of one batch."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, '-m', 'napari_nsst_fusion', 'batch']
        before, start = sum(os.times()[2:4]), time.perf_counter()
        subprocess.run([*command, *arguments, '-qo', folder], check=True)
        return time.perf_counter() - start, sum(os.times()[2:4]) - before


def batches(repeats):
    ct, pet, mask = (
        DATA / f'volumes/{{case}}/{name}.nii.gz'
        for name in ('ct', 'pet', 'ct_tumour_mask')
    )
    runs = [
        (seconds(ct, pet), seconds(ct, pet, '--regions', mask))
        for _ in range(repeats)
    ]
    for clock, (plain, full) in zip(
        ('Wall', 'Processor'), np.min(runs, axis=0).T, strict=True
    ):
        print(f'{clock}: {plain:.1f} s, and {full:.1f} s with regions')
        print(f'  ratio {full / plain:.2f}')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--repeats', type=int, default=3)
    repeats = parser.parse_args().repeats
    references()
    odd_masks()
    batches(repeats)
