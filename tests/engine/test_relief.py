"""`multimodal` draws a plain step where two even tissues meet."""

import numpy as np
import pytest
from engine_scenes import anatomy, noisy
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.transform.morphology import (
    LEVEL,
    octagons,
    open_and_close,
    top_hats,
)

Y, X = np.mgrid[-48:48, -48:48]
RADIUS = np.hypot(Y, X)
SHAPES = {
    'small disc': RADIUS < 7,
    'large disc': RADIUS < 26,
    'bar': abs(X) < 9,
    'diamond': abs(X) + abs(Y) < 18,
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


def relief_and_step(profile, tissues):
    """Return the largest turn against the step, and the step."""
    falling = profile * np.sign(profile[0] - profile[-1])
    turn = (falling - np.minimum.accumulate(falling)).max()
    return (
        np.array([turn, falling[0] - falling[-1]]) / np.ptp(tissues, 1).max()
    )


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
@pytest.mark.parametrize('sigma', [0.7, 3])
def test_tissues_meet_in_one_step(tissues, sigma):
    for name, inside in SHAPES.items():
        profile = fuse(scene(tissues, inside, sigma))[48, 48:]
        relief, step = relief_and_step(profile, tissues)
        assert relief < 0.05, name
        assert step > 0.4, name


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
@pytest.mark.parametrize('deviation', [0.01, 0.05])
def test_noise_lets_no_halo_through(tissues, deviation):
    sources = scene(tissues, X < 0)
    fused = fuse([noisy(s, deviation, i) for i, s in enumerate(sources)])
    relief, step = relief_and_step(fused.mean(axis=0), tissues)
    assert relief < 0.1
    assert step > 0.4


@pytest.mark.parametrize('tissues', TISSUES.values(), ids=TISSUES)
def test_a_body_outline_does_not_outvote_a_lesion(tissues):
    sources = [s * (RADIUS < 42) for s in scene(tissues, RADIUS < 10)]
    relief, step = relief_and_step(fuse(sources)[48, 48:80], tissues)
    assert relief < 0.05
    assert step > 0.4


def test_tissues_that_need_different_leads_have_no_relief():
    pairs = [tissues for tissues in TISSUES.values() if len(tissues) == 2]
    pairs += [tissues[::-1] for tissues in pairs]
    fused = fuse(list(np.hstack([scene(t, RADIUS < 14) for t in pairs])))
    for profile, tissues in zip(fused[48::96, 48:], pairs, strict=True):
        assert relief_and_step(profile, tissues)[0] < 0.05


def test_weights_and_missing_data_draw_no_relief():
    tissues = TISSUES['three contrasts']
    sources = scene(tissues, RADIUS < 14)
    sources[2][:20] = np.nan
    profile = fuse(sources, weights=[1, 0.7, 0.4])[48, 48:]
    relief, step = relief_and_step(profile, tissues)
    assert relief < 0.02
    assert step > 0.1


def test_three_planes_agree_on_the_lead():
    # Edges across one axis favour the first source, and the rest the second.
    z, y, _ = np.indices((32, 32, 32)) >= 16
    sources = [0.3 + 0.4 * z - 0.15 * y, 0.7 - 0.3 * z + 0.25 * y]
    fused = fuse(sources, three_plane=True)
    steps = fused[-1, 0, 0] - fused[0, 0, 0], fused[0, -1, 0] - fused[0, 0, 0]
    assert np.abs(steps).max() > 0.2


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


@pytest.mark.parametrize('radius', [3, 6, 24])
def test_uptake_in_a_dark_mass_has_no_cold_centre(radius):
    (mr,) = scene([(0.8, 0.3)], radius > RADIUS)
    (pet,) = scene([(0, 0.9)], 0.8 * radius > RADIUS, 2)
    roles = ['anatomical', 'functional']
    fused, cold = (fuse([mr, u], roles=roles) for u in (pet, 0 * pet))
    assert (fused - cold).min() > -0.01
    assert (fused - cold)[48, 48] > 0.5 * pet.max()
    assert fused[0.6 * radius > RADIUS].max() < fused[48, 48] + 0.03


def test_opening_and_closing_agree_with_scipy():
    planes = noisy(anatomy(shape=(2, 60, 70))).astype('f4')
    corners = np.zeros((1, 9, 9), bool)
    corners[0, 4, ::4] = corners[0, ::4, 4] = corners[0, 2::4, 2::4] = True
    octagon = ndimage.maximum_filter(np.pad(corners[0], 2), 5)[None]
    levels = np.empty((4, planes.size), np.int16)
    open_and_close(levels, planes.ravel(), octagons(70))
    found = np.transpose([top_hats(levels, i) for i in range(planes.size)])
    rounded = np.floor(planes / LEVEL + np.float32(2**14 + 0.5)) * LEVEL
    for sign, ours in zip((1, -1), found, strict=True):
        opening = ndimage.grey_opening(sign * rounded, footprint=octagon)
        grown = ndimage.maximum_filter(opening, (1, 3, 3))
        expected = np.maximum(sign * rounded - grown, 0)
        inside = np.s_[:, 14:-14, 14:-14]
        np.testing.assert_array_equal(
            ours.reshape(planes.shape)[inside], expected[inside]
        )
