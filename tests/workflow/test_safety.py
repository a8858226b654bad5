"""Different patients are refused, and idle options are reported."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.plugin.layers.conversion import image_to_layer_data


def series(folder, patient, frame=None):
    folder.mkdir()
    rng, own = np.random.default_rng(len(folder.name)), uid.generate_uid()
    for z in range(2):
        file = pydicom.Dataset()
        file.file_meta = pydicom.FileMetaDataset()
        file.SOPClassUID, file.Modality = uid.MRImageStorage, 'MR'
        file.PatientID, file.PatientName = f'ID{patient}', f'Phantom^{patient}'
        file.StudyInstanceUID = file.SeriesInstanceUID = own
        if frame:
            file.FrameOfReferenceUID = frame
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, z], [1, 1]
        file.set_pixel_data(
            rng.integers(0, 99, (16, 16), 'u2'), 'MONOCHROME2', 16
        )
        file.save_as(folder / f'{z}.dcm', enforce_file_format=True)
    return nf.read(folder)


@pytest.fixture
def two_patients(tmp_path):
    return [series(tmp_path / 'a', 71, '1.2'), series(tmp_path / 'bb', 82)]


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'registration': 'rigid'},
        {'accept_frames': True},
        {'transforms': [None, np.eye(4)]},
        {'preset': 'focus'},
    ],
)
def test_two_patients_are_refused_and_not_named(two_patients, options):
    with pytest.raises(nf.FusionError, match='different patients') as caught:
        nf.fuse_images(two_patients, **options)
    assert not any(
        word in str(caught.value) for word in ('71', '82', 'Phantom')
    )


def test_layers_the_command_and_batches_refuse_them(
    two_patients, tmp_path, monkeypatch, capsys
):
    from napari.layers import Layer

    layers = [Layer.create(*image_to_layer_data(i)) for i in two_patients]
    with pytest.raises(nf.FusionError, match='different patients'):
        nf.fuse_layers(layers)
    monkeypatch.chdir(tmp_path)
    Path('cases.csv').write_text('case,source1,source2\nx,a,bb\n')
    for command in ('fuse a bb -o f.nii', 'batch cases.csv -o out'):
        assert main(command.split()) == 1
        assert '--accept-patients' in capsys.readouterr().err
        assert main([*command.split(), '--accept-patients']) == 0


def test_consent_is_not_passed_on_to_other_scans(two_patients):
    recipe = nf.fuse_images(two_patients, accept_patients=True).recipe
    assert nf.fuse_images(two_patients, recipe=recipe).recipe == recipe
    with pytest.raises(nf.FusionError, match='different patients'):
        nf.fuse_images(two_patients, recipe=recipe.for_other_sources())


@pytest.mark.parametrize('version', [1, 2, None])
def test_a_stored_consent_holds_for_its_own_scans_alone(tmp_path, version):
    first, second, third = (
        series(tmp_path / ('a' * n), 1, f'1.{n}') for n in (1, 2, 3)
    )
    third = replace(third, data=np.asarray(third.data) + 1)
    stored = nf.fuse_images([first, second], accept_frames=True).image
    stored = stored.metadata['recipe']
    if version:
        stored |= {'format_version': version}
        stored['automatic'].remove('accept_frames')
    recipe = nf.Recipe.from_dict(stored)
    assert nf.fuse_images([second, first], recipe=recipe).recipe.accept_frames
    assert not recipe.for_other_sources().accept_frames
    with pytest.raises(nf.FusionError, match='different DICOM frames'):
        nf.fuse_images([first, third], recipe=recipe)


def test_one_frame_of_reference_is_one_patient(two_patients, tmp_path):
    first, other = two_patients
    renamed = series(tmp_path / 'ccc', 93, '1.2')
    fused = nf.fuse_images([first, renamed]).image
    assert len(fused.metadata['dicom_sources']) == 2
    with pytest.raises(nf.FusionError, match='different patients'):
        nf.fuse_images([fused, other])


@pytest.mark.parametrize(
    ('idle', 'options'),
    [
        ('lowpass', {'preset': 'focus', 'lowpass': 'max'}),
        ('colormap', {'preset': 'focus', 'colormap': 'hot'}),
        ('colormap', {'colormap': 'hot', 'roles': ['anatomical'] * 2}),
        ('noise_model', {'denoise': False, 'noise_model': 'paper'}),
        ('roles', {'preset': 'paper', 'roles': [None, 'functional']}),
        ('three_plane', {'three_plane': True}),
    ],
)
def test_an_option_that_cannot_take_effect_is_named(rng, idle, options):
    a, b = rng.random((2, 2, 24, 24))
    with pytest.warns(nf.FusionWarning, match=f'^{idle} has no effect'):
        fused = nf.fuse([a, b], **options)
    without = {name: options[name] for name in options.keys() - {idle}}
    with warnings.catch_warnings(action='error'):
        np.testing.assert_array_equal(fused, nf.fuse([a, b], **without))
