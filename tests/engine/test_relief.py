"""`multimodal` draws a plain step where two even tissues meet."""

import numpy as np
import pytest
from engine_scenes import anatomy, noisy
from scipy import ndimage

import napari_nsst_fusion as nf

Y, X = np.mgrid[-48:48, -48:48]
RADIUS = np.hypot(Y, X)
SHAPES = {
    'small disc': RADIUS < 7,
    'large disc': RADIUS < 26,
    'bar': abs(X) < 9,
    'square': np.maximum(abs(X), abs(Y)) < 13,
    'slanted half': X + 0.4 * Y < 15,
}
#: Outside and inside, for each source.
TISSUES = {
    'cancelling': [(0.3, 0.7), (0.7, 0.3)],
    'crossing': [(0.55, 0.1), (0.25, 0.9)],
    'alike': [(0.2, 0.8), (0.5, 0.65)],
    'in the darker': [(0.75, 0.75), (0.25, 0.6)],
    'three contrasts': [(0.6, 0.1), (0.3, 0.95), (0.5, 0.05)],
}


def scene(tissues, inside, sigma=1):
    share = ndimage.gaussian_filter(1.0 * inside, sigma)
    return [out + (inner - out) * share for out, inner in tissues]


def fuse(sources, **options):
    roles = ['anatomical'] * len(sources)
    return nf.fuse(sources, **{'limits': (0, 1), 'roles': roles} | options)


def relief_of(profile, tissues):
    """Return the largest turn against the step, over the sources' step."""
    falling = profile * (np.sign(profile[0] - profile[-1]) or 1)
    turn = (falling - np.minimum.accumulate(falling)).max()
    return turn / np.ptp(tissues, 1).max()


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
@pytest.mark.parametrize('sigma', [0.7, 3])
def test_tissues_meet_in_one_step(tissues, sigma):
    for name, inside in SHAPES.items():
        profile = fuse(scene(tissues, inside, sigma))[48, 48:]
        # So blurred, that disc is a spot, and is tested below.
        if (name, sigma) != ('small disc', 3):
            assert relief_of(profile, tissues) < 0.05 * (1 + (sigma > 1)), name


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
def test_a_spot_or_a_tip_in_opposite_contrasts_leaves_a_faint_dip(tissues):
    for inside, sigma in (RADIUS < 7, 3), (abs(X) + abs(Y) < 18, 0.7):
        profile = fuse(scene(tissues, inside, sigma))[48, 48:]
        assert relief_of(profile, tissues) < 0.25


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
@pytest.mark.parametrize('deviation', [0.01, 0.05])
def test_noise_lets_no_halo_through(tissues, deviation):
    sources = scene(tissues, X < 0)
    fused = fuse([noisy(s, deviation, i) for i, s in enumerate(sources)])
    assert relief_of(fused.mean(axis=0), tissues) < 0.1


def test_weights_and_missing_data_draw_no_relief():
    tissues = TISSUES['three contrasts']
    sources = scene(tissues, RADIUS < 14)
    sources[2][:20] = np.nan
    profile = fuse(sources, weights=[1, 0.7, 0.4])[48, 48:]
    assert relief_of(profile, tissues) < 0.02


def test_a_structure_in_opposite_contrasts_never_turns_dark():
    wedge = (abs(Y) < (X + 40) / 5) & (X < 40)
    fused = fuse(scene([(0.55, 0.1), (0.7, 0.9)], wedge, 0.7))
    assert np.ptp(fused[48, 24:80]) < 0.12


def test_a_gap_that_is_dark_in_every_source_stays_dark():
    assert fuse([0.8 * (X < -2), 0.8 * (X > 2)])[48, 48] < 0.01


@pytest.mark.parametrize('height', [0.25, -0.25])
def test_a_spot_in_the_darker_source_keeps_its_height_and_no_more(height):
    spot = height * np.exp(-(RADIUS**2) / 4.5)
    outline = scene([(0.1, 0.7), (0.1, 0.3)], RADIUS < 40)
    added = fuse([outline[0], outline[1] + spot]) - fuse(outline)
    assert 0.9 < added[48, 48] / height < 1.01
    assert (added / height)[RADIUS < 30].min() > -0.02


def test_bone_stays_white_over_the_gap_in_an_mr():
    skull, brain = abs(RADIUS - 34) < 4, RADIUS < 30
    mr = anatomy(shape=RADIUS.shape) * brain + 0.6 * (abs(RADIUS - 41) < 3)
    assert fuse([mr, skull + 0.3 * brain])[skull].min() > 0.88


def test_wide_bone_stays_white_and_a_darker_source_still_shows():
    assert fuse([0 * X + 1, 0 * X]).min() > 0.99
    darker = fuse([0 * X + 0.5, 0.1 + 0.3 * (X > 0)])
    assert 0.03 < darker[48, -1] - darker[48, 0] < 0.1


@pytest.mark.parametrize('radius', [3, 6, 24])
def test_uptake_in_a_dark_mass_has_no_cold_centre(radius):
    (mr,) = scene([(0.8, 0.3)], radius > RADIUS)
    (pet,) = scene([(0, 0.9)], 0.8 * radius > RADIUS, 2)
    roles = ['anatomical', 'functional']
    fused, cold = (fuse([mr, u], roles=roles) for u in (pet, 0 * pet))
    assert (fused - cold).min() > -0.01
    assert (fused - cold)[48, 48] > 0.45 * pet.max()
    assert fused[0.6 * radius > RADIUS].max() < fused[48, 48] + 0.03
