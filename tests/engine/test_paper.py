import numpy as np
import oracle
import pytest
from engine_scenes import anatomy, disc, noisy, psnr, uptake

import napari_nsst_fusion as nf
from napari_nsst_fusion.registry import RULES


def paper(sources, **options):
    return nf.fuse(sources, preset='paper', limits=(0, 1), **options)


def test_the_fast_path_is_within_50_db_of_the_oracle():
    shape = (90, 101)
    masked = noisy(uptake(1, shape), 0.02, seed=1) * disc(shape, 40)
    sources = [np.clip(s, 0, 1) for s in (noisy(anatomy(0, shape)), masked)]
    assert psnr(paper(sources), oracle.fuse(sources)) > 50
    assert psnr(paper(sources), oracle.fuse(sources, denoise=False)) < 45


@pytest.mark.parametrize('directions', [(6, 10), (2, 4, 8)])
def test_three_sources_match_the_oracle(directions):
    sources = [anatomy(0), anatomy(1), uptake()]
    expected = oracle.fuse(sources, directions, denoise=False)
    assert (
        psnr(paper(sources, directions=directions, denoise=False), expected)
        > 50
    )


def test_a_real_pair_matches_the_oracle(real_data):
    paths = (real_data / 'atlas/ct-mri').glob('16010_*.png')
    sources = [nf.read(path).data / 255 for path in paths]
    assert psnr(paper(sources), oracle.fuse(sources)) > 50


def test_energy_max_never_holds_less_energy_than_absolute_max():
    bands = np.stack([nf.nsst(anatomy(seed)).bands[-1] for seed in range(3)])
    chosen = {}
    for name in ('energy-max', 'absolute-max'):
        chosen[name] = abs(RULES[name].load().choose(bands, 0)) ** 2
    # Only the margin that settles ties lets either fall short of the maximum.
    np.testing.assert_allclose(
        chosen['absolute-max'], (abs(bands) ** 2).max(axis=0), rtol=5e-3
    )
    assert (chosen['energy-max'] >= chosen['absolute-max'] / 1.001**2).all()
    assert chosen['energy-max'].sum() > 1.01 * chosen['absolute-max'].sum()


def test_colour_is_fused_channel_by_channel():
    colour = noisy(np.dstack([uptake(seed) for seed in range(3)]))
    fused = paper([anatomy(), colour], channel_axis=-1)
    for channel in range(3):
        assert (
            psnr(fused[..., channel], paper([anatomy(), colour[..., channel]]))
            > 55
        )
