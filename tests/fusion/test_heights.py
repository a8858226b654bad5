import dask.array as da
import numpy as np
import pytest
from engine_scenes import field
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.methods.focus import method
from napari_nsst_fusion.workflow.files import fuse_to_file

#: A sheet that rises from plane 2 to plane 5, with nothing below row 60.
DEPTH = np.broadcast_to(np.linspace(2, 5, 140), (120, 140))
SHEET = np.s_[:55, 10:-10]


@pytest.fixture(scope='module')
def image():
    sharp = 100.0 * (field(0, 2, DEPTH.shape) > 0)
    sharp[60:] = 0
    sigmas = np.hypot(1, np.arange(60) / 10)
    blurs = np.array([ndimage.gaussian_filter(sharp, s) for s in sigmas])
    away = np.rint(10 * abs(np.arange(8)[:, None, None] - DEPTH)).astype(int)
    photons = np.take_along_axis(blurs, away, 0) + 10
    affine = np.array(
        [[0, 0, 0.2, 0], [0, 0.2, 0, 0], [0.5, 0, 0, 30], [0, 0, 0, 1]]
    )
    stack = np.random.default_rng(0).poisson(photons).astype('u2')
    return nf.SpatialImage(stack, affine, 'zyx', 'um')


def projected(images, **options):
    return nf.fuse_images(images, preset='focus', height_map=True, **options)


@pytest.mark.parametrize('span', [None, (1, 7)])
def test_heights_are_finer_than_a_plane_and_in_the_stacks_units(image, span):
    heights = projected(image, stack_range=span).height_map
    assert heights.metadata['value_units'] == 'um'
    planes = (heights.data - 30) / 0.5
    assert np.sqrt(np.mean((planes - DEPTH)[SHEET] ** 2)) < 0.2


def test_empty_background_has_no_height(image):
    result = projected(image)
    assert np.isnan(result.height_map.data[80:]).all()
    assert np.median(result.height_confidence.data[80:]) < 0.1
    assert np.median(result.height_confidence.data[SHEET]) > 0.9


def test_separate_frames_are_counted_in_the_order_given(image):
    frames = [nf.SpatialImage(plane) for plane in image.data[::-1]]
    heights = projected(frames).height_map
    assert heights.metadata['value_units'] == 'plane'
    assert abs(heights.data - (7 - DEPTH))[SHEET].mean() < 0.2


def test_asking_for_heights_changes_nothing_else(image):
    plain = nf.fuse_images(image, preset='focus', source_map=True)
    both = projected(image, source_map=True)
    np.testing.assert_array_equal(both.image.data, plain.image.data)
    np.testing.assert_array_equal(both.source_map.data, plain.source_map.data)


def test_a_lazy_stack_is_measured_once_for_all_maps(image, monkeypatch):
    calls, measure = [], method.projection_of
    monkeypatch.setattr(
        method, 'projection_of', lambda *a: calls.append(a) or measure(*a)
    )
    lazy = nf.SpatialImage(da.from_array(image.data, (1, -1, -1)))
    projected(lazy, source_map=True).compute()
    assert len(calls) == 8


@pytest.mark.parametrize('output', ['sharp.tif', 'sharp.ome.zarr'])
def test_the_command_saves_heights(image, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    nf.write('stack.ome.tif', image)
    maps = '--height-map heights.ome.tif --source-map planes.tif'
    assert not main(
        f'fuse stack.ome.tif -o {output} --preset focus {maps}'.split()
    )
    saved = nf.read('heights.ome.tif')
    assert saved.metadata['value_units'] == 'um'
    np.testing.assert_allclose(
        saved.data, projected(image).height_map.data, rtol=1e-6
    )


def test_what_cannot_give_or_hold_heights_is_refused(image, tmp_path):
    with pytest.raises(nf.FusionError, match="preset='focus'"):
        nf.fuse_images([image, image], height_map=True)
    with pytest.raises(nf.FusionError, match=r'write \.tif'):
        fuse_to_file(
            [image],
            nf.Recipe('focus'),
            tmp_path / 'sharp.tif',
            height_map=tmp_path / 'heights.png',
        )
