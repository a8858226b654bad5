import numpy as np
import pytest
from engine_scenes import anatomy, uptake
from pytest import approx

import napari_nsst_fusion as nf
from napari_nsst_fusion import FusionError, Recipe
from napari_nsst_fusion.fusion.arrays import steady_fusion
from napari_nsst_fusion.metrics.retention import spot_retention
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.workflow.comparison import ITSELF, compare_result
from napari_nsst_fusion.workflow.comparison.checks import (
    checks_of,
    false_relief,
    spots_kept,
    step_kept,
    uptake_kept,
)


def mean(sources):
    return np.mean(sources, axis=0)


def maximum(sources):
    return np.max(sources, axis=0)


def flat(level):
    return np.full((44, 44), level)


@pytest.fixture
def ct_and_pet():
    """Bone on the right hides the PET from a pixel maximum."""
    ct, pet = flat(0.0), flat(0.0)
    ct[:, 30:], pet[:10, :10], pet[20:, 34:], pet[0, 0] = 1000, 8, 4, 20
    return [ct, pet]


def test_a_mean_keeps_its_share_of_every_spot():
    sources = [flat(0.3), flat(0.5), flat(0.7)]
    kept = spot_retention(sources, fuse=mean)
    assert kept == approx(np.full((3, 2), 1 / 3), abs=1e-5)


def test_a_maximum_hides_the_darker_source():
    sources = [flat(0.3), flat(0.7)]
    kept = spot_retention(sources, fuse=maximum)
    assert kept == approx(np.array([[0, 0], [1, 1]]), abs=1e-5)
    assert spots_kept(sources, fuse=maximum) == 0
    assert spots_kept(sources, sources[::-1], fuse=maximum) == approx(0.5)


def test_spots_go_only_where_there_is_room():
    kept = spot_retention([flat(0.2), flat(0.9)], fuse=mean)
    assert np.isnan(kept).tolist() == [[False, True], [True, False]]
    with pytest.raises(FusionError, match='room for a spot'):
        spots_kept([flat(0.0), flat(0.0)], fuse=mean)


def test_limits_and_planes_apply_to_any_method():
    volumes = [flat(level)[..., None] for level in (300, 700)]
    options = {'limits': (0, 1000), 'plane_axes': (0, 1)}
    assert spots_kept(volumes, fuse=mean, **options) == approx(0.5)


def test_our_own_fusion_follows_the_recipe():
    sources = [flat(0.4), flat(0.6)]
    options = {'preset': 'paper', 'denoise': False, 'directions': (2,)}
    shallow = spots_kept(sources, **options)
    assert shallow == spots_kept(sources, recipe=Recipe(**options))
    deep = spots_kept(sources, **options | {'directions': (2, 2, 2, 2)})
    assert 0.5 < shallow < 0.9 < deep <= 1


def test_uptake_kept_reports_the_worst_band(ct_and_pet):
    assert uptake_kept(ct_and_pet, fuse=mean) == approx(0.5)
    assert uptake_kept(ct_and_pet, fuse=maximum) == 0
    assert uptake_kept(ct_and_pet, fuse=maximum, bands=[5]) == approx(1)
    assert uptake_kept(ct_and_pet[::-1], fuse=mean, functional=0) == approx(
        0.5
    )


def test_uptake_needs_suv(ct_and_pet):
    ct, pet = ct_and_pet
    with pytest.raises(FusionError, match='SUV'):
        uptake_kept([ct, pet / 20], fuse=mean)


def test_relief_and_step_of_plain_methods():
    assert false_relief(fuse=mean) == approx(0, abs=1e-5)
    assert step_kept(fuse=mean) == approx(0, abs=1e-5)
    # The first source steps by 0.4, and the second by up to 0.55.
    assert step_kept(fuse=lambda s: s[0]) == approx(0.4 / 0.55)


def test_relief_takes_its_tissues_from_the_sources():
    first, second = flat(200.0), flat(700.0)
    first[:, 22:], second[:, 22:] = 800, 100
    options = {'fuse': maximum, 'limits': (0, 1000)}
    # The maximum falls from 0.7 to 0.45, less between pixels, and ends at 0.8.
    assert 0.3 < false_relief([first, second], **options) <= 0.25 / 0.6
    assert step_kept([first, second], **options) == approx(0.1 / 0.6)
    assert false_relief([first, second, second], limits=(0, 1000)) < 0.12
    with pytest.raises(FusionError, match='no edge'):
        false_relief([flat(0.2), flat(0.5)])


def test_only_the_paper_draws_false_relief():
    assert false_relief() < 0.06 < 0.3 < false_relief(preset='paper')


def test_a_changed_source_does_not_move_the_roles():
    sharp, soft = anatomy(), uptake()
    steady = steady_fusion(Recipe(limits=(0, 1)))
    steady([sharp, soft])
    roles = ['anatomical', 'functional']
    expected = nf.fuse([soft, sharp], limits=(0, 1), roles=roles)
    np.testing.assert_allclose(steady([soft, sharp]), expected, atol=0.01)


def test_arrays_and_their_result_are_checked_alike():
    t1, t2, _, _ = head_phantom(spacing=3)
    middle = t1.length('z') // 2
    sources = [
        np.nan_to_num(nf.resample(scan, t1).sliced('z', middle).data)
        for scan in (t1, t2)
    ]
    result = nf.fuse_images(list(map(nf.SpatialImage, sources)))
    of_result = checks_of(compare_result(result), controls=False)[ITSELF]
    assert spots_kept(sources) == approx(of_result['spots_kept'], abs=0.03)
