"""Check an installation that has no Qt, with its own Python."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import npe2
import numpy as np

NAME = 'napari-nsst-fusion'
QT_BINDINGS = ('PyQt5', 'PyQt6', 'PySide2', 'PySide6')


def fuse_by_command(folder: Path) -> str:
    """Check that each source shows in the result; return numba's log."""
    sources = np.zeros((2, 48, 40, 6), np.float32)
    sources[0, 8:16, 8:16] = sources[1, 30:38, 20:28] = 1
    for name, data in zip('ab', sources, strict=True):
        nib.Nifti1Image(data, np.eye(4)).to_filename(folder / f'{name}.nii')
    command = Path(sys.executable).with_name('nsst-fusion')
    options = '--grey', '--overwrite'
    log = subprocess.check_output(
        [command, 'fuse', 'a.nii', 'b.nii', '-qo', 'c.nii.gz', *options],
        cwd=folder,
        env=os.environ | {'NUMBA_DEBUG_CACHE': '1'},
        text=True,
    )
    fused = nib.load(folder / 'c.nii.gz').get_fdata()
    background = np.median(fused)
    assert all(fused[s > 0].mean() > background + 0.4 for s in sources)
    return log


def check_contributions() -> None:
    manager = npe2.PluginManager.instance()
    manager.discover()
    found = manager.get_manifest(NAME).contributions
    assert list(manager.iter_compatible_readers(['scan.nii.gz']))
    assert manager.get_writer('fused.nii.gz', ['image'], NAME)[0]
    assert found.sample_data and found.widgets and found.menus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--cached',
        action='store_true',
        help='expect a cache of kernels, in place of a read-only install',
    )
    cached = parser.parse_args().cached
    assert not any(map(importlib.util.find_spec, QT_BINDINGS))
    with tempfile.TemporaryDirectory() as folder:
        assert ('data saved' in fuse_by_command(Path(folder))) == cached
        if cached:
            log = fuse_by_command(Path(folder))
            assert 'data loaded' in log and 'data saved' not in log, log
    check_contributions()
    print('The command fuses, and napari finds the plugin.')


if __name__ == '__main__':
    main()
