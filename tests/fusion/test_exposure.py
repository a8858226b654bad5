import numpy as np
import pytest
from engine_scenes import field
from scipy import ndimage

import napari_nsst_fusion as nf

SHARP = 110 + 20 * field(0, 1, (96, 200))
DEPTH = np.arange(200) // 40
BLURRED = ndimage.gaussian_filter(SHARP, 2)
FRAMES = np.array([np.where(z == DEPTH, SHARP, BLURRED) for z in range(5)])


def exposed(gains, dtype='u1', frames=FRAMES):
    return np.rint(frames * np.reshape(gains, (-1, 1, 1))).astype(dtype)


def band_gains(stack, **options):
    axes = 'zyxs'[: stack.ndim]
    image = nf.SpatialImage(stack, axes=axes)
    result = nf.fuse_images(image, preset='focus', stack_axis=0, **options)
    ratio = result.image.data.reshape(96, 200, -1) / SHARP[..., None]
    return np.median(ratio.reshape(96, 5, 40, -1), axis=(0, 2))


@pytest.mark.parametrize(
    'gains', [[1, 1, 0.6, 1, 1], [1.4, 1, 1, 1, 1], [0.9, 1.1, 1, 1.2, 0.8]]
)
def test_flicker_is_evened_out(gains):
    with pytest.warns(nf.FusionWarning, match='was multiplied by'):
        np.testing.assert_allclose(band_gains(exposed(gains)), 1, atol=0.02)


def test_colour_photographs_are_matched_in_drift_and_white_balance():
    drift = np.linspace(0.8, 1.2, 5)
    stack = np.stack([exposed(drift**power) for power in (1, 1, 1.5)], -1)
    with pytest.warns(nf.FusionWarning, match='by 1.25, 1.25, 1.40'):
        np.testing.assert_allclose(band_gains(stack), 1, atol=0.02)


@pytest.mark.parametrize(
    'stack',
    [
        exposed([1, 1, 0.6, 1, 1], 'u2'),
        exposed(0.85 ** np.arange(5)),
        exposed([0.5, 0.85, 1, 0.85, 0.5]),
        exposed([1, 1, 0.6, 1, 1], frames=FRAMES * (0.05 + (DEPTH == 2))),
        exposed([1, 1.01, 1, 0.99, 1]),
    ],
    ids=['16 bits', 'bleaching', 'a layer', 'dark ground', 'too slight'],
)
def test_brightness_that_may_be_real_is_kept(stack):
    np.testing.assert_array_equal(
        band_gains(stack), band_gains(stack, match_exposure=False)
    )


def test_a_recipe_of_version_1_keeps_exposure():
    stored = {'format_version': 1, 'preset': 'focus', 'stack_axis': 0}
    stack = exposed([1, 1, 0.6, 1, 1])
    fused = nf.fuse(stack, recipe=nf.Recipe.from_dict(stored))
    options = {'preset': 'focus', 'stack_axis': 0, 'match_exposure': False}
    np.testing.assert_array_equal(fused, nf.fuse(stack, **options))
    assert fused[:, 80:120].std() < 0.8 * SHARP[:, 80:120].std()
