"""Numbers of regions, against values that are known beforehand."""

import json
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion import FusionResult, Recipe, SpatialImage
from napari_nsst_fusion.geometry import Warp
from napari_nsst_fusion.workflow import measuring
from napari_nsst_fusion.workflow.regions import outlines


def scan(data, step=2, name='', **metadata):
    affine = np.diag([*np.broadcast_to(step, 3), 1.0])
    about = {'space': 'RAS'} | metadata
    return SpatialImage(data, affine, 'xyzt'[: data.ndim], 'mm', name, about)


def noise(*frames):
    return np.random.default_rng(0).random((16, 14, 12, *frames), 'f4')


def cube(label=1):
    return np.pad(np.full((4, 4, 4), label), ((6, 6), (5, 5), (4, 4)))


def test_the_phantom_of_ibsi(real_data):
    paths = (
        real_data / f'regions/ibsi_{n}.nii.gz' for n in ('phantom', 'mask')
    )
    (row,) = nf.measure(*paths).itertuples()
    found = row.max, row.mean, row.sd, row.peak, row.volume_ml
    assert found == pytest.approx((6, 2.15, 1.745, 3.10, 74 * 0.008), 2e-3)


def test_each_of_many_labels_and_frames(monkeypatch):
    monkeypatch.setattr(measuring, '_POINTS_AT_ONCE', 900)
    data, labels = noise(2), (1200 * noise()[::-1]).astype(int)
    table = nf.measure(scan(data, (2, 3, 4)), scan(1.0 * labels, (2, 3, 4)))
    offsets = np.mgrid[-3:4, -2:3, -1:2].T * (2, 3, 4)
    ball = (np.linalg.norm(offsets, axis=-1).T <= 6.2035) * 1.0
    index = np.unique(labels)[1:]
    for frame, rows in table.groupby('frame'):
        values = data[..., frame].astype(float)
        sums, counts = (
            ndimage.convolve(each, ball, mode='constant')
            for each in (values, np.ones(values.shape))
        )
        expected = {
            'region': index,
            'max': ndimage.maximum(values, labels, index),
            'sd': [values[labels == label].std() for label in index],
            'peak': ndimage.maximum(sums / counts, labels, index),
            'total': 0.024 * ndimage.sum_labels(values, labels, index),
        }
        for column, wanted in expected.items():
            np.testing.assert_allclose(rows[column], wanted, atol=1e-9)
    assert table.frame.max() == 1


def test_a_share_of_the_maximum_narrows_every_source():
    pet = scan(np.ones((8, 7, 6)), 4, modality='PT')
    pet.affine[:3, 3] = 1
    pet.data[3, 3, 2:4] = 10, 5
    ct = scan(noise())
    table = nf.measure([pet, ct], scan(cube()), share=0.4)
    assert table.volume_ml.tolist() == pytest.approx([0.128] * 2)
    expected = [7.5, ct.data[6:8, 6:8, 4:8].mean()]
    assert table['mean'].tolist() == pytest.approx(expected)


@pytest.mark.parametrize('bent', [False, True])
def test_a_mask_follows_its_scan(bent):
    move = np.eye(4) + 4 * np.eye(4, k=3)
    if bent:
        shifts = np.broadcast_to([0.5, 0, 0], (4, 4, 4, 3))
        move = Warp(np.eye(4), np.diag([8, 8, 8, 1]), shifts)
    fixed = scan(noise())
    moving = replace(fixed, data=np.roll(fixed.data, 1, axis=0))
    moving = replace(moving, affine=fixed.affine + 2 * np.eye(4, k=3))
    moving.affine[1, 3] = 0.2
    recipe = Recipe(transforms=[None, move])
    result = FusionResult(fixed, (), recipe, inputs=(fixed, moving))
    on_moving = replace(moving, data=np.roll(cube(), 1, axis=0))
    expected = fixed.data[cube() > 0].mean()
    for mask in scan(cube()), on_moving:
        means = nf.measure(result, mask)['mean'].tolist()
        assert means == pytest.approx([expected] * 2)
        np.testing.assert_array_equal(outlines(result, mask).data, cube())


def test_masks_that_hold_nothing_to_measure():
    image, far = scan(noise()), scan(cube())
    with pytest.warns(nf.FusionWarning, match='outlines nothing'):
        (row,) = nf.measure(image, scan(cube(0))).itertuples()
    assert (row.volume_ml, row.total, np.isnan(row.max)) == (0, 0, True)
    far.affine[0, 3] = 500
    for mask, cause in (far, 'lie outside'), (image, 'fractions'):
        with pytest.raises(nf.FusionError, match=cause):
            nf.measure(image, mask)


def test_slicers_layers_keep_their_names_through_a_file(tmp_path):
    layers = np.stack([cube() + 2 * np.roll(cube(), 4, 0), cube()])
    header = {
        'space': 'right-anterior-superior',
        'space directions': np.vstack([[np.nan] * 3, 2 * np.eye(3)]),
        'kinds': ['list', 'domain', 'domain', 'domain'],
    }
    segments = ('liver', 0, 1), ('cyst', 0, 2), ('tumour', 1, 1)
    for n, values in enumerate(segments):
        keys = (f'Segment{n}_{k}' for k in ('Name', 'Layer', 'LabelValue'))
        header |= dict(zip(keys, map(str, values), strict=True))
    nrrd.write(
        str(path := tmp_path / 'a.seg.nrrd'), layers.astype('u1'), header
    )
    nf.write(tmp_path / 'b.nii', nf.resample(path, scan(noise())))
    for given in path, tmp_path / 'b.nii':
        table = nf.measure(scan(1.0 * cube(5)), given)
        assert table[['region', 'mean']].to_numpy().tolist() == [
            *(['liver', 5], ['cyst', 0], ['tumour', 5])
        ]


@pytest.mark.parametrize(
    ('name', 'kind', 'label'),
    [('tumour', 'u1', 3), ('dseg', 'f4', 41), ('atlas', 'i4', 614454277)],
)
def test_resampling_invents_no_label(tmp_path, name, kind, label):
    path = tmp_path / f'{name}.nii'
    nibabel.save(
        nibabel.Nifti1Image(cube(label).astype(kind), np.eye(4)), path
    )
    grid = scan(np.zeros((40, 30, 24)), 0.5)
    grid.affine[:3, 3] = -0.25
    expected = np.kron(cube(label), np.ones((2, 2, 2), int))
    found = np.asarray(nf.resample(path, grid).data)
    np.testing.assert_array_equal(found[:32, :28], expected)
    assert (found.dtype, found.sum()) == (kind, expected.sum())


@pytest.mark.parametrize('axes', ['zyx', 'tzyx', 'zyxs'])
def test_other_libraries_see_what_their_readers_see(tmp_path, axes):
    data = np.random.default_rng(0).integers(0, 255, (2, 5, 4, 3), 'u1')
    affine = [[0, 0, -2, 7], [0.6, 2.4, 0, 1], [0.8, -1.8, 0, 5], [0, 0, 0, 1]]
    image = SpatialImage(data[0] if axes == 'zyx' else data, affine, axes)
    nf.write(path := tmp_path / 'a.nii', image)
    ours, theirs = image.to_simpleitk(), sitk.ReadImage(path)
    assert sitk.Hash(ours) == sitk.Hash(theirs)
    for ask in ('GetOrigin', 'GetSpacing', 'GetDirection'):
        assert getattr(ours, ask)() == pytest.approx(getattr(theirs, ask)())
    for given in path, ours, image.to_nibabel(), nibabel.load(path):
        nf.write(tmp_path / 'b.nii', given)
        back = nf.read(tmp_path / 'b.nii').rearranged(axes)
        np.testing.assert_array_equal(back.data, image.data)
        np.testing.assert_allclose(back.affine, affine, atol=1e-6)


def test_any_kind_of_image_is_fused_and_scored(tmp_path):
    images = [scan(noise()), scan(noise()[::-1])]
    nf.write(path := tmp_path / 'a.nii', images[0])
    given = path, images[1].to_simpleitk()
    result = nf.fuse_images(given, preset='overlay')
    expected = nf.fuse_images(images, preset='overlay').image.data
    np.testing.assert_allclose(result.to_nibabel().dataobj, expected, 1e-6)
    scores = nf.score_images(given, result.to_nibabel(), metrics=['ssim'])
    assert scores == pytest.approx(nf.score_result(result, metrics=['ssim']))


def test_suv_from_a_sidecar_or_typed(tmp_path):
    nf.write(path := tmp_path / 'pet.nii', scan(np.full((2, 2, 2), 5.0)))
    sidecar = {
        'TracerName': 'PiB',
        'TracerRadionuclide': '11C',
        'Units': 'kBq/mL',
        'InjectedRadioactivity': 10,
        'InjectedRadioactivityUnits': 'mCi',
        'InjectionStart': -1000,
        'ImageDecayCorrected': True,
        'ImageDecayCorrectionTime': 223,
    }
    typed = nf.to_suv(path, weight=74, dose=0.037e3, minutes=109.77)
    assert typed.data == pytest.approx(0.02)
    with pytest.raises(nf.FusionError, match='minutes='):
        nf.to_suv(path, weight=74, dose=370)
    with pytest.raises(nf.FusionError, match='implausible'):
        nf.to_suv(path, weight=74, dose=370e6, minutes=60)
    (tmp_path / 'pet.json').write_text(json.dumps(sidecar))
    with pytest.raises(nf.FusionError, match='BodyWeight'):
        nf.to_suv(path)
    assert nf.to_suv(path, weight=74).data == pytest.approx(2)
    (tmp_path / 'pet.json').write_text(
        json.dumps(sidecar | {'BodyWeight': 37})
    )
    assert nf.to_suv(nibabel.load(path)).data == pytest.approx(1)
