"""The examples run as they are printed."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import napari_nsst_fusion as nf

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, 'argv', [name, *arguments])
        return runpy.run_path(str(ROOT / 'examples' / name))

    return run


def test_a_volume_from_files(example, capsys):
    example('fuse_files.py')
    assert 'PET: functional' in capsys.readouterr().out
    scans = 'fused-volume/T1.nii.gz', 'fused-volume/PET.nii.gz'
    example('fuse_files.py', *scans, '--output', 'again')
    fused, t1 = nf.read('again/fused.nii.gz'), nf.read(scans[0])
    assert fused.shape == (*t1.shape, 3)
    assert np.allclose(fused.affine, t1.affine)
    assert nf.Recipe.load('again/recipe.json').preset == 'multimodal'


def test_a_focus_stack(example):
    stack = example('focus_stack.py')['stack']
    sharp = np.asarray(nf.read('fused-stack/sharp.ome.tif').data)
    assert sharp.dtype == np.uint8
    assert sharp.std() > 1.3 * stack.data.std(axis=(1, 2)).max()
    depth = np.asarray(nf.read('fused-stack/depth.ome.tif').data)
    assert list(np.median(depth[:, 19::38], axis=0)) == [1, 2, 3, 4, 5]
