"""Scoring images with geometry."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import napari_nsst_fusion as nf
from napari_nsst_fusion.workflow.comparison import (
    compare_images,
    compare_result,
)
from napari_nsst_fusion.workflow.comparison.checks import checks_of
from napari_nsst_fusion.workflow.comparison.scores import (
    score_images,
    score_result,
)

#: For axes 'zyx', with thick slices.
AFFINE = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [4, 0, 0, 0], [0, 0, 0, 1.0]])


@pytest.fixture
def images(scene):
    sources, fused = scene(16, 30, 36)
    return [nf.SpatialImage(array, AFFINE) for array in (*sources, fused)]


def stored_otherwise(image):
    """The same voxels, in the order x, y, z and with y reversed."""
    affine = image.affine[:, [2, 1, 0, 3]]
    affine[:, 3] += affine[:, 1] * (image.shape[1] - 1)
    affine[:, 1] *= -1
    return nf.SpatialImage(image.data.T[:, ::-1], affine, 'xyz')


def test_storage_order_does_not_matter(images):
    a, b, fused = images
    expected = score_images([a, b], fused)
    assert expected['ssim'] == approx(
        nf.score([a.data, b.data], fused.data)['ssim']
    )
    turned = score_images([a, stored_otherwise(b)], stored_otherwise(fused))
    assert turned == approx(expected)


def test_a_source_and_a_mask_on_other_grids(images):
    a, b, fused = images
    cropped = replace(b, data=b.data[:, :20])
    coarse = np.diag([2, 2, 1, 1.0]) @ AFFINE
    coarse[:2, 3] = 0.5
    labels = np.zeros((16, 15, 18), np.int16)
    labels[:, :, :9] = 300
    scores = score_images(
        [a, cropped], fused, mask=nf.SpatialImage(labels, coarse)
    )
    box = np.s_[:, :20, :18]
    expected = nf.score([a.data[box], b.data[box]], fused.data[box])
    for key in ('psnr', 'mi', 'scd'):
        assert scores[key] == approx(expected[key])


def test_an_unknown_range_is_asked_for(images):
    deep = [replace(i, data=i.data.astype(np.int16) * 4 - 9) for i in images]
    with pytest.raises(nf.FusionError, match='data_range'):
        score_images(deep[:2], deep[2])
    own = score_images(deep[:2], deep[2], data_range='own')
    assert own == approx(score_images(images[:2], images[2]))


def test_alpha_is_not_a_colour(scene):
    sources, fused = scene(20, 20)
    rgba = np.dstack([fused] * 3 + [np.full_like(fused, 255)])
    grey = [nf.SpatialImage(source) for source in sources]
    scores = score_images(grey, nf.SpatialImage(rgba, axes='yxs'))
    assert scores == approx(nf.score(sources, fused))


def test_planes_and_controls(images):
    a, b, fused = images
    comparison = compare_images([a, b], fused)
    assert comparison.plane((3,)).score() == comparison.score_slices()[3,]
    controls = comparison.controls()
    arrays = {
        'pixel mean': a.data / 2 + b.data / 2,
        'pixel maximum': np.maximum(a.data, b.data),
    }
    for name, array in arrays.items():
        expected = score_images([a, b], replace(a, data=array), data_range=255)
        assert controls[name].score() == approx(expected)


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'limits': [(200, 600), None], 'plane_axes': (0, 2)},
        {'transforms': [None, np.eye(4) + 2.5 * np.eye(4, k=3)]},
        {'colormap': 'inferno', 'roles': ['anatomical', 'functional']},
        {'preset': 'focus'},
    ],
)
@pytest.mark.filterwarnings('ignore:The transform of')
def test_a_saved_result_scores_like_the_result(images, options):
    a, b = (
        replace(image, data=image.data.astype(np.int16) * gain)
        for image, gain in zip(images, (4, 3), strict=False)
    )
    result = nf.fuse_images([a, b], denoise=False, **options)
    scores = score_result(result)
    assert 0.1 < scores['qabf'] < 1
    expected = approx(scores, abs=1e-4)
    assert score_images([a, b], result.image) == expected
    assert score_images([b, a], result.image) == expected
    if not result.image.is_colour:
        saved = replace(
            stored_otherwise(result.image), metadata=result.image.metadata
        )
        assert score_images([a, b], saved) == expected
    with pytest.raises(nf.FusionError, match='from 2 sources'):
        score_images([a, b, b], result.image)
    kept = checks_of(compare_result(result), ['spots_kept'], controls=False)
    if result.recipe.method == 'focus':
        # Detail comes from the stronger source, over the other's spots.
        assert kept['']['spots_kept'] == approx(0, abs=0.1)
    else:
        assert 0 < kept['']['spots_kept'] < 1


def test_a_stack_is_scored_against_its_slices(images):
    result = nf.fuse_images(images[:1], preset='focus', stack_axis=0)
    expected = nf.score(
        list(images[0].data), result.image.data, data_range=255
    )
    assert score_result(result)['psnr'] == approx(expected['psnr'])
    assert score_images(images[:1], result.image) == approx(
        score_result(result)
    )
