"""The compiled steps give what the plain statement of the method gives."""

import numpy as np
import pytest
from engine_scenes import anatomy, noisy, psnr

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.shearlet import method
from napari_nsst_fusion.methods.shearlet.reference import Reference

ANATOMY, UPTAKE = 'anatomical', 'functional'


@pytest.mark.parametrize(
    ('noises', 'options'),
    [
        ((0, 0), {}),
        ((0.05, 0.05), {}),
        ((0, 0.05), {'weights': [1, 0.6], 'roles': [ANATOMY, UPTAKE]}),
        ((0.05, 0, 0.05), {'roles': [ANATOMY, ANATOMY, UPTAKE]}),
        ((0.05, 0.05), {'directions': (4,)}),
        ((0.05, 0.05), {'rule': 'absolute-max'}),
        ((0.05, 0.05), {'noise_model': 'paper'}),
        ((0.05, 0.05, 0.05), {'preset': 'paper'}),
        ((0, 0), {'preset': 'paper', 'denoise': False}),
    ],
)
def test_the_fast_way_equals_the_reference(monkeypatch, noises, options):
    volumes = [
        noisy(
            np.stack([anatomy(seed + z, (41, 67)) for z in range(3)]),
            level,
            seed,
        )
        for seed, level in enumerate(noises)
    ]
    volumes[-1][1, :9] = np.nan
    fast = nf.fuse(volumes, limits=(0, 1), **options)
    monkeypatch.setattr(method, 'Fast', Reference)
    # Top-hats are found in 16 bits, and the padding's rim is shrunk otherwise.
    assert psnr(fast, nf.fuse(volumes, limits=(0, 1), **options)) > (
        65 if any(noises) else 90
    )
