"""Transform files that are damaged, or lie in folders that ITK dislikes."""

import tempfile

import numpy as np
import pytest
import SimpleITK as sitk

import napari_nsst_fusion as nf

RIGID = sitk.Euler3DTransform((5, 6, 7), 0.1, 0.2, 0.3, (1, 2, 3))
SHIFT = sitk.TranslationTransform(3, (4, 5, 6))


@pytest.mark.parametrize('parts', [[RIGID], [SHIFT], [RIGID, SHIFT]])
def test_a_missing_line_or_number_is_refused(tmp_path, parts):
    path = tmp_path / 't.tfm'
    transform = sitk.CompositeTransform(parts) if parts[1:] else parts[0]
    sitk.WriteTransform(transform, str(path))
    whole, lines = nf.read_transform(path), path.read_text().splitlines()
    path.write_text('\r\n'.join(lines), 'utf-8-sig', newline='')
    assert np.array_equal(nf.read_transform(path), whole)
    for number, line in enumerate(lines):
        damaged = [] if line[0] == '#' else ['']
        damaged += [line.rpartition(' ')[0]] * line.startswith('Parameters')
        for rest in damaged:
            kept = [*lines[:number], rest, *lines[number + 1 :]]
            path.write_text('\n'.join(kept))
            with pytest.raises(nf.FusionError, match='missing'):
                nf.read_transform(path)


def test_a_cut_mat_file_is_refused(tmp_path):
    sitk.WriteTransform(RIGID, str(path := tmp_path / 't.mat'))
    path.write_bytes(path.read_bytes()[:-16])
    with pytest.raises(nf.FusionError, match='missing'):
        nf.read_transform(path)


@pytest.mark.parametrize('name', ['ü.tfm', 'ü.mat', 'ü.h5'])
def test_accents_in_every_folder(tmp_path, monkeypatch, name):
    (folder := tmp_path / 'Zoë 李').mkdir()
    monkeypatch.setattr(tempfile, 'tempdir', str(folder))
    shift = np.eye(4) + 5 * np.eye(4, k=3)
    nf.write_transform(folder / name, shift)
    assert np.allclose(nf.read_transform(folder / name), shift)
