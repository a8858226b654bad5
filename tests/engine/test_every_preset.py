import numpy as np
import pytest
from engine_scenes import anatomy, disc, noisy, psnr, uptake

import napari_nsst_fusion as nf
from napari_nsst_fusion.device import available_devices, require_gpu

#: These fuse each plane by itself.
by_plane = pytest.mark.parametrize('preset', ['paper', 'multimodal', 'focus'])


@pytest.fixture(params=['paper', 'multimodal', 'focus', 'views'])
def preset(request):
    return request.param


def fuse(sources, preset, **options):
    return nf.fuse(sources, preset=preset, limits=(0, 1), **options)


@pytest.mark.parametrize('copies', [2, 3])
def test_an_image_fused_with_itself_comes_back(preset, copies):
    colour = np.dstack([anatomy(), uptake(), anatomy(2)])
    for image, axis in [(anatomy(), None), (uptake(), None), (colour, -1)]:
        fused = fuse(
            [image] * copies, preset, denoise=False, channel_axis=axis
        )
        np.testing.assert_allclose(fused, image, atol=1e-5)


def test_the_order_of_sources_does_not_matter(preset):
    first, second, third = noisy(anatomy()), anatomy(2), uptake()
    for sources in (
        [first, second],
        [first, second, third],
        [second, 1 - second],
    ):
        np.testing.assert_allclose(
            fuse(sources[::-1], preset), fuse(sources, preset), atol=1e-5
        )


def test_an_image_and_its_negative_give_no_streaks(preset):
    image = anatomy()
    fused = fuse([image, 1 - image], preset, denoise=False)
    # A linear filter of one source commutes with transposing; chance does not.
    transposed = fuse([image.T, 1 - image.T], preset, denoise=False)
    assert psnr(transposed.T, fused) > 55


@pytest.mark.parametrize('preset', ['paper', 'multimodal'])
def test_shifted_sources_give_a_shifted_result(preset):
    sources = np.array([anatomy(seed, (200, 200)) for seed in (0, 1)])
    here = fuse(list(sources[:, :195, :193]), preset, denoise=False)
    there = fuse(list(sources[:, 5:, 7:]), preset, denoise=False)
    assert psnr(here[55:145, 57:147], there[50:140, 50:140]) > 60


def test_black_background_stays_black(preset):
    sources = [anatomy() * disc((128, 128), 30), 0.9 * disc((128, 128), 24)]
    fused = fuse(sources, preset)
    assert fused[~disc((128, 128), 40)].max() < 0.5 / 255


@by_plane
def test_empty_and_constant_planes_just_work(preset):
    volume = np.stack([anatomy(), np.zeros((128, 128)), anatomy(1)])
    fused = nf.fuse([volume, np.zeros_like(volume)], preset=preset)
    assert fused[1].max() < 1e-6
    assert np.corrcoef(fused[0].ravel(), volume[0].ravel())[0, 1] > 0.6


def test_where_a_source_is_missing_the_other_decides_alone(preset):
    whole, partial = anatomy(), anatomy(1)
    partial[:, 64:] = np.nan
    whole[:4, -4:] = np.nan
    fused = fuse([whole, partial], preset, denoise=False)
    np.testing.assert_array_equal(np.isnan(fused), np.isnan(whole))
    np.testing.assert_allclose(fused[8:, 84:], whole[8:, 84:], atol=0.01)


def test_the_end_of_a_field_of_view_is_no_edge(preset):
    dim = noisy(np.full((32, 512), 0.2), 0.002)
    bright = noisy(np.full((32, 512), 0.8), 0.002, seed=1)
    bright[:, 256:] = np.nan
    profile = fuse([dim, bright], preset, denoise=False).mean(axis=0)
    assert profile[0] > 0.4
    assert abs(np.diff(profile)).max() < 0.08


def test_the_source_map_names_the_source_with_the_detail(preset):
    left, right = np.full((2, 128, 128), 0.4, 'f4')
    left[:, :64], right[:, 64:] = anatomy()[:, :64], anatomy(1)[:, 64:]
    labels = nf.source_map([left, right], preset=preset, limits=(0, 1))
    assert (labels[:, :56] == 1).mean() > 0.95
    assert (labels[:, 72:] == 2).mean() > 0.95
    left[30:34, 30:34] = np.nan
    labels = nf.source_map([left, right], preset=preset, limits=(0, 1))
    assert (labels[30:34, 30:34] != 1).all()


def test_the_gpu_agrees_with_the_cpu(preset):
    try:
        cupy = require_gpu()
    except nf.FusionError as error:
        pytest.skip(str(error))
    sources = [
        noisy(np.stack([make(seed) for seed in range(4)]))
        for make in (anatomy, uptake)
    ]
    sources[1][:, :, 100:] = np.nan
    expected = fuse(sources, preset)
    assert psnr(fuse(sources, preset, device='gpu'), expected) > 50
    assert (
        psnr(fuse(list(map(cupy.asarray, sources)), preset).get(), expected)
        > 50
    )


@pytest.mark.skipif('gpu' in available_devices(), reason='CuPy is installed')
def test_asking_for_a_gpu_without_one_says_what_to_install(preset):
    with pytest.raises(nf.FusionError, match='"gpu" extra'):
        fuse([anatomy(), uptake()], preset, device='gpu')
