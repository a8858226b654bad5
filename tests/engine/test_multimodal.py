import dask.array as da
import numpy as np
import pytest
from engine_scenes import anatomy, disc, noisy, psnr, uptake
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.colour import luma

ROLES = ['anatomical', 'functional']


def fuse(sources, **options):
    return nf.fuse(sources, limits=(0, 1), **options)


def test_it_keeps_more_edges_and_spots_than_the_paper():
    sources = [anatomy(), uptake()]
    edges, spots = {}, {}
    for preset in ('multimodal', 'paper'):
        edges[preset] = nf.score(sources, fuse(sources, preset=preset))['qabf']
        spots[preset] = nf.spots_kept(sources, preset=preset, limits=(0, 1))
    assert edges['multimodal'] > edges['paper'] + 0.03
    assert spots['multimodal'] > spots['paper'] + 0.05


def test_real_pairs_keep_edges_and_spots_together(real_data):
    pairs = [
        [
            luma(np.atleast_3d(nf.read(path).data)[..., :3]).round() / 255
            for path in (
                mri,
                *(set(mri.parent.glob(f'{mri.stem[:-4]}_*')) - {mri}),
            )
        ]
        for mri in sorted(real_data.glob('atlas/*-mri/*_mri.png'))
    ]
    assert len(pairs) == 40
    edges = [nf.score(p, fuse(p), metrics='qabf')['qabf'] for p in pairs]
    assert np.mean(edges) >= 0.65
    assert nf.spots_kept(*pairs, limits=(0, 1)) >= 0.75


@pytest.mark.parametrize('tissue', [0.1, 0.5, 0.8])
def test_broad_uptake_shows_over_any_tissue(tissue):
    scan = tissue + (anatomy() - 0.45) / 5
    hot = 0.3 * ndimage.gaussian_filter(1.0 * disc((128, 128), 45), 4)
    gained = fuse([scan, hot], roles=ROLES) - fuse(
        [scan, 0 * hot], roles=ROLES
    )
    assert gained[disc((128, 128), 20)].mean() > 0.25 * 0.3


def test_a_weight_turns_a_source_down():
    sources = [anatomy(), anatomy(1)]
    likeness = [
        np.corrcoef(fuse(sources, weights=[1, w]).ravel(), sources[1].ravel())[
            0, 1
        ]
        for w in (0.25, 1, 4)
    ]
    assert likeness[0] + 0.2 < likeness[1] < likeness[2] - 0.1


def test_noise_is_removed_and_clean_scans_are_left_alone():
    clean = [anatomy(), uptake()]
    expected = fuse(clean, denoise=False)
    np.testing.assert_allclose(fuse(clean), expected, atol=1 / 255)
    sources = [noisy(source, seed=i) for i, source in enumerate(clean)]
    assert (
        psnr(fuse(sources), expected)
        > psnr(fuse(sources, denoise=False), expected) + 4
    )


def test_noise_is_followed_through_resampling():
    scan = nf.SpatialImage(anatomy(shape=(192, 192)), np.eye(4))
    coarse = uptake(shape=(96, 96))

    def fused(pet, **options):
        images = [scan, nf.SpatialImage(pet, np.diag([2, 2, 1, 1]))]
        result = nf.fuse_images(
            images, limits=(0, 1), roles=ROLES, grey=True, **options
        )
        return result.image.data

    expected = fused(coarse, denoise=False)
    kept_noise = psnr(fused(noisy(coarse), denoise=False), expected)
    assert psnr(fused(noisy(coarse)), expected) > kept_noise + 2


def test_three_planes_treat_every_axis_alike():
    sources = [anatomy(seed, (24, 28, 32)) for seed in (0, 1)]
    turned = [source.transpose(1, 2, 0) for source in sources]
    options = {'denoise': False, 'roles': ['anatomical'] * 2}

    def agreement(**more):
        fused = fuse(sources, **options, **more).transpose(1, 2, 0)
        return psnr(fuse(turned, **options, **more), fused)

    assert agreement(three_plane=True) > 55 > 40 > agreement()


def test_real_uptake_is_kept_without_any_hint(real_data):
    images = [
        nf.read(real_data / f'volumes/sts002/{name}.nii.gz')
        for name in ('t1', 'pet')
    ]
    pet = nf.resample(images[1], images[0]).data
    assert nf.uptake_kept([images[0].data.T, np.asarray(pet).T]) >= 0.35


def test_the_rician_floor_is_removed_but_a_grey_background_is_not():
    shape, air = (160, 160), ~disc((160, 160), 70)
    heads = [anatomy(seed, shape) * disc(shape, 50) for seed in (0, 1)]
    magnitudes = [
        np.hypot(noisy(h, seed=i), noisy(0 * h, seed=i + 2))
        for i, h in enumerate(heads)
    ]
    assert fuse(magnitudes, denoise=False)[air].mean() > 0.06
    assert fuse(magnitudes)[air].mean() < 0.015
    lifted = [noisy(head + 0.25, seed=i) for i, head in enumerate(heads)]
    assert fuse(lifted)[air].mean() == pytest.approx(0.25, abs=0.015)


def test_an_even_plane_comes_out_alike_alone_and_in_a_batch():
    shape = 256, 256
    volumes = []
    for seed in (0, 1):
        heads = np.stack([anatomy(seed, shape) * disc(shape, 80)] * 8)
        real, imaginary = (
            noisy(heads, seed=seed),
            noisy(0 * heads, seed=seed + 2),
        )
        volumes.append(np.hypot(real, imaginary))
        volumes[-1][0] = 0.06
    alone = fuse(list(map(da.from_array, volumes))).compute()
    assert alone[0].max() < 0.015
    np.testing.assert_allclose(fuse(volumes), alone, atol=1e-5)
