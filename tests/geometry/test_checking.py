from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from geometry.test_registration import motion, pair
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.geometry.registration import checking

VOLUME, PLANE = (34, 34, 34), (90, 80)
STILL = np.eye(4)


def moved(image, shift, degrees=(0, 0, 0)):
    return replace(image, affine=motion(degrees, shift) @ image.affine)


@pytest.mark.parametrize(
    ('shape', 'shift'), [(VOLUME, (0, -9, 6)), (PLANE, (12, -5, 0))]
)
def test_a_moved_image_is_suspect_and_its_shift_is_found(shape, shift):
    fixed, moving = pair(shape, STILL)
    own, still, off = nf.check_alignment([fixed, moving, moved(moving, shift)])
    assert not own.suspect
    assert not still.suspect
    assert still.distance < 1
    assert off.suspect
    np.testing.assert_allclose(off.shift, shift, atol=1.5)
    assert off.best_similarity > 2 * off.similarity


def test_a_turn_alone_is_suspect():
    fixed, moving = pair(PLANE, motion([0, 0, 7], [0, 0, 0]))
    check = nf.check_alignment([fixed, moving])[1]
    assert check.suspect
    assert check.degrees == pytest.approx(7, abs=1)


def test_units_storage_order_frames_and_holes_change_nothing():
    fixed, moving = pair(VOLUME, motion([0, 0, 0], [9, 0, 0]))
    data = np.stack([moving.data] * 3, axis=-1)
    data[:3] = np.nan
    other = nf.SpatialImage(
        da.from_array(data, 20), moving.affine_in('m'), 'xyzt', 'm'
    ).rearranged('tzxy', 'y')
    check = nf.check_alignment([fixed, other])[1]
    assert check.units == 'mm'
    np.testing.assert_allclose(check.shift, (9, 0, 0), atol=1.5)
    back = nf.check_alignment([fixed, other], reference=1)[0]
    np.testing.assert_allclose(back.shift, (-0.009, 0, 0), atol=0.0015)


def test_images_with_nothing_in_common_are_not_judged(rng):
    noise = nf.SpatialImage(rng.random((20, 60, 60)))
    others = (
        rng.random(noise.shape),
        np.zeros(noise.shape),
        np.full(noise.shape, np.nan),
    )
    images = [nf.SpatialImage(values) for values in others]
    for checks in (
        nf.check_alignment([noise, *images])[1:],
        [nf.check_alignment([image, noise])[1] for image in images],
    ):
        assert not any(check.suspect or check.related for check in checks)


def test_an_image_that_lies_elsewhere_is_suspect():
    check = nf.check_alignment(pair(VOLUME, motion([0] * 3, [500, 0, 0])))[1]
    assert check.suspect
    assert str(check) == 'outside the reference'


def test_little_is_read_of_a_huge_source(monkeypatch):
    monkeypatch.setattr(checking, 'MAX_VOXELS_READ', 2**18)
    sizes = []

    def read(block):
        sizes.append(block.size)
        return block

    data = da.zeros((5000, 256, 256), dtype='u2', chunks=(1, 128, 128))
    image = nf.SpatialImage(data.map_blocks(read, meta=np.empty(0, 'u2')))
    nf.check_alignment([image, image])
    assert 0 < sum(sizes) <= 2 * 2**18


@pytest.mark.parametrize(
    ('keywords', 'cause'),
    [
        ({'reference': 2}, 'not one of the 2'),
        ({'transforms': [None]}, 'has 1'),
    ],
)
def test_bad_arguments_name_the_cause(keywords, cause):
    images = pair(PLANE, STILL)
    with pytest.raises(nf.FusionError, match=cause):
        nf.check_alignment(images, **keywords)
    with pytest.raises(nf.FusionError, match='two or more'):
        nf.check_alignment([image.data for image in images])


def test_registration_reports_its_move_and_the_similarity():
    images = pair(PLANE, motion([0, 0, 5], [9, 0, 0]))
    check = nf.fuse_images(images, registration='rigid').alignment[1]
    assert not check.failed
    assert check.turned == pytest.approx(5, abs=0.2)
    assert 9 < check.moved < 14
    assert check.similarity > 2 * check.similarity_before
    assert 'mm and 5.0 degrees (similarity 0.' in str(check)


def test_stripes_stay_in_place_and_are_refused_if_they_must_move(rng):
    # They fit as well anywhere along their length.
    stripes = ndimage.gaussian_filter(rng.normal(size=(100, 100)), (900, 2))
    fixed, moving = (
        nf.SpatialImage(s + 0.1 * s.std() * rng.random(s.shape), STILL, 'xy')
        for s in (stripes, -stripes)
    )
    found = nf.register(moved(moving, (6, 0, 0)), fixed)
    np.testing.assert_array_equal(found, STILL)
    with pytest.raises(nf.FusionError, match='fits about as well'):
        nf.register(moved(moving, (0, 30, 0)), fixed)


def test_a_scene_that_repeats_is_refused():
    fixed, moving = pair((50, 50), motion([0, 0, 0], [900, 0, 0]))
    twice = replace(moving, data=np.vstack([moving.data] * 2))
    with pytest.raises(nf.FusionError, match='in several places.*starts'):
        nf.register(twice, fixed)
    start = motion([0, 0, 0], [905, 4, 0])
    options = {'starts': [None, start], 'grid': 'union'}
    fused = nf.fuse_images([fixed, twice], registration='rigid', **options)
    assert fused.recipe.transforms[1][0][3] == pytest.approx(900, abs=0.5)


def test_images_with_nothing_in_common_cannot_be_registered(rng):
    a, b = (nf.SpatialImage(rng.random((90, 90))) for _ in range(2))
    with pytest.raises(nf.FusionError, match='Could not register The image'):
        nf.register(b, a)


def test_a_scanners_pet_stays_and_a_moved_one_is_flagged(real_data):
    ct, pet = (
        nf.read(real_data / 'volumes' / 'sts010' / f'{name}.nii.gz')
        for name in ('ct', 'pet')
    )
    checks = nf.check_alignment([ct, pet, moved(pet, (0, 0, 20))])
    assert [check.suspect for check in checks] == [False, False, True]
    np.testing.assert_array_equal(nf.register(pet, ct), STILL)


@pytest.mark.parametrize(
    ('bends', 'advice'),
    [(None, 'a sharper scan'), (False, 'deformable'), (True, 'no warp')],
)
def test_a_loose_fit_gets_advice_that_has_not_been_tried(bends, advice):
    check = checking.AlignmentCheck(
        'T1', 'mm', loose=True, best_similarity=0.2
    )
    assert advice in str(check.warning(fitted=True, bends=bends))
