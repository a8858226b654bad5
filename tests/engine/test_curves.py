from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from engine_scenes import anatomy, disc
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.oklab import to_oklab
from napari_nsst_fusion.methods.scale import normalised, source_values
from napari_nsst_fusion.workflow.legend import uptake_colours

SHAPE = (96, 96)
BODY, TUMOUR = disc(SHAPE, 44), disc(SHAPE, 8, (30, 48))
BONE, FAT = disc(SHAPE, 6, (48, 20)), BODY & ~disc(SHAPE, 38)


def ct():
    values = np.select([BONE, FAT, BODY], [1200, -100, 50], -1000)
    return nf.SpatialImage(values.astype('i2'))


def pet(bladder=0):
    hot = BODY + 11.0 * TUMOUR + bladder * disc(SHAPE, 8, (70, 48))
    smooth = ndimage.gaussian_filter(hot, 2)
    return nf.SpatialImage(smooth, metadata={'modality': 'PT'})


def levels(*images, **options):
    return [s.data for s in nf.fuse_images(images, **options).sources]


@pytest.mark.parametrize(
    ('limits', 'curve'),
    [
        ((-1000, 3000), ((-160, 0.1), (240, 0.7))),
        ((0, 500), ((0, 0), (5, 0.6))),
        ((-2, 9), ((-2, 0), (4, 0.6))),
    ],
)
def test_a_curve_rises_smoothly_and_has_an_inverse(limits, curve):
    values = np.linspace(*limits, 20_001)
    found = normalised(values, limits, curve)
    assert found[[0, -1]] == pytest.approx([0, 1], abs=1e-6)
    points, heights = np.transpose(curve)
    assert normalised(points, limits, curve) == pytest.approx(heights)
    slopes = np.diff(found)
    assert slopes.min() > 0
    assert abs(np.diff(slopes)).max() < 0.02 * slopes.max()
    assert np.isnan(normalised(np.array([np.nan]), limits, curve))
    assert source_values(heights[1], limits, curve) == pytest.approx(points[1])
    back = source_values(found, limits, curve)
    np.testing.assert_allclose(back, values, atol=1e-4 * np.ptp(limits))


@pytest.mark.parametrize('bladder', [50, 300])
def test_a_bladder_neither_dims_nor_flattens_a_tumour(bladder):
    results = [nf.fuse_images([ct(), pet(b)]) for b in (0, bladder)]
    alone, near = (
        np.hypot(*to_oklab(r.image.data[30, 48])[1:]) for r in results
    )
    assert near > 0.7 * alone
    beside = results[1].sources[1].data
    assert (np.diff(beside[30, 48:58]) < 0).all()
    assert beside[30, 48] < 0.9 < beside[70, 48]
    assert beside[48, 70] < 0.1


def test_each_doubling_of_a_hot_tumour_shows():
    recipe = nf.fuse_images([ct(), pet(40)]).recipe
    colours = to_oklab(uptake_colours(recipe, 1, [5, 10, 20, 40]))
    assert np.linalg.norm(np.diff(colours, axis=0), axis=1).min() > 0.12


def test_the_early_blood_peak_does_not_set_the_range():
    late = pet().data
    frames = np.stack([pet(400).data, pet(60).data, *[late] * 6])
    series = replace(pet(), data=frames, axes='tyx')
    static, dynamic = (
        nf.fuse_images([ct(), own]).image.data for own in (pet(), series)
    )
    np.testing.assert_allclose(dynamic[-1], static, atol=1e-4)


def test_even_uptake_stays_linear():
    brain = replace(pet(), data=ndimage.gaussian_filter(anatomy(0, SHAPE), 2))
    assert nf.fuse_images([ct(), brain]).recipe.curves[1] is None


def test_a_ct_shows_fat_muscle_and_bone_at_once():
    shown, _ = levels(ct(), pet())
    air, fat, muscle, bone = (
        shown[where].mean() for where in (~BODY, FAT, TUMOUR, BONE)
    )
    assert (air, bone) == pytest.approx((0, 1), abs=1e-6)
    assert 0.1 < fat < muscle - 0.2 < 0.3


def test_a_ct_does_not_wash_out_what_a_t1_shows_in_muscle():
    noise = np.random.default_rng(0).normal(0, 8, (2, *SHAPE))
    values = np.select([BONE, FAT, TUMOUR, BODY], [50, 900, 550, 250], 0)
    t1 = nf.SpatialImage(abs(values + noise[0]), metadata={'modality': 'MR'})
    # Fat in a tumour is bright in a T1, and dark in a CT.
    fatty = replace(ct(), data=ct().data - 50 * TUMOUR + noise[1])
    result = nf.fuse_images([t1, fatty])
    assert nf.findings_kept(result, TUMOUR)['finding_difference'] > 0.6
    assert result.image.data[BONE].mean() > 0.9


def test_a_ct_without_air_is_known_by_its_metadata():
    inside = replace(ct(), data=np.maximum(ct().data, -100))
    assert nf.fuse_images([inside, pet()]).recipe.curves is None
    known = replace(inside, metadata={'modality': 'CT'})
    assert nf.fuse_images([known, pet()]).recipe.curves[0]


@pytest.mark.parametrize(
    'options',
    [
        {'limits': [(-1000, 1200), (0, 200)]},
        {'auto_curves': False},
        {'preset': 'paper'},
        {'recipe': nf.Recipe.from_dict({'format_version': 1})},
    ],
)
def test_what_stays_linear(options):
    result = nf.fuse_images([ct(), pet(100)], **options)
    assert result.recipe.curves is None
    expected = (ct().data + 1000) / 2200
    np.testing.assert_allclose(result.sources[0].data, expected, atol=1e-6)


@pytest.mark.filterwarnings('ignore:.* possibly misaligned')
def test_8_bit_uptake_keeps_its_values():
    picture = replace(pet(), data=pet(200).data.astype('u1'))
    _, shown = levels(ct(), picture)
    np.testing.assert_allclose(shown, picture.data / 255, atol=1e-6)


def test_the_recipe_records_curves_for_these_sources_alone():
    images = [ct(), pet(100)]
    result = nf.fuse_images(images)
    recipe = nf.Recipe.from_json(result.recipe.to_json())
    assert all(recipe.curves)
    assert recipe.for_other_sources() == nf.Recipe()
    assert recipe.replace(limits=(0, 9)).curves is None
    assert recipe.replace(auto_curves=False).curves is None
    reused = nf.Recipe().reusing(recipe)
    lazy = [replace(i, data=da.from_array(i.data, 40)) for i in images]
    for same in recipe, reused, nf.Recipe(**recipe.options()):
        again = nf.fuse_images(lazy, recipe=same, lazy=False)
        np.testing.assert_array_equal(again.image.data, result.image.data)
    expected = pytest.approx(nf.score_result(result))
    assert nf.score_images(images[::-1], result.image) == expected
