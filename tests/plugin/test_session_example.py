import runpy
import sys
from pathlib import Path

import napari
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin import phantom, sample

EXAMPLE = Path(__file__).parents[2] / 'examples' / 'napari_session.py'


@pytest.mark.parametrize('paths', [[], ['T1.nii', 'PET.nii']])
def test_the_scripted_session(viewer, qtbot, monkeypatch, tmp_path, paths):
    small = phantom.head_phantom(spacing=6)
    monkeypatch.chdir(tmp_path)
    for scan in small:
        nf.write(f'{scan.name}.nii', scan)
    monkeypatch.setattr(sample, 'head_phantom', lambda: small)
    monkeypatch.setattr(napari, 'Viewer', lambda: viewer)
    monkeypatch.setattr(napari, 'run', lambda: None)
    monkeypatch.setattr(sys, 'argv', [EXAMPLE.name, *paths])
    made = runpy.run_path(str(EXAMPLE))
    assert made['colour'].rgb
    (dock,) = viewer.window.dock_widgets.values()
    qtbot.waitUntil(lambda: dock.idle, timeout=60_000)
    assert [row.layer for row in dock.table.rows if row.scores][:2] == [
        'as published',
        made['colour'].name,
    ]
