import numpy as np
import pytest
from scipy import ndimage

from napari_nsst_fusion.methods.missing import FADE_PIXELS, fade
from napari_nsst_fusion.transform.holes import filled

SHAPES = [(1, 40), (40, 1), (5, 7), (61, 83)]


def masks(rng, shape):
    """Give specks, blobs, a tilted edge, and all but one pixel."""
    noise, (y, x) = rng.random(shape), np.indices(shape)
    blobs = ndimage.gaussian_filter(noise, 5)
    return np.stack(
        [
            noise > np.quantile(noise, 0.95),
            blobs > np.median(blobs),
            y + 0.3 * x < 0.6 * (y + 0.3 * x).max(),
            noise < noise.max(),
        ]
    )


@pytest.mark.parametrize('shape', SHAPES)
def test_each_hole_takes_a_nearest_pixel(rng, shape):
    holes = masks(rng, shape)
    numbers = np.arange(np.prod(shape), dtype='f4').reshape(shape)
    found = filled(np.where(holes, np.float32('nan'), numbers)).astype(int)
    for taken, mask in zip(found, holes, strict=True):
        assert not mask.take(taken).any()
        steps = np.unravel_index(taken, shape) - np.indices(shape)
        expected = ndimage.distance_transform_edt(mask)
        np.testing.assert_allclose(np.hypot(*steps), expected)


@pytest.mark.parametrize('shape', SHAPES)
def test_the_fade_follows_depth_but_not_beside_small_holes(rng, shape):
    holes = masks(rng, shape)
    for found, mask in zip(fade(holes), holes, strict=True):
        depth = ndimage.distance_transform_edt(~mask) / FADE_PIXELS
        nearby = ndimage.uniform_filter(mask, 2 * FADE_PIXELS + 1, float)
        expected = ~mask * np.clip(depth, 1 - 2 * nearby, 1)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    whole = np.stack([np.zeros(shape, bool), np.ones(shape, bool)])
    np.testing.assert_array_equal(fade(whole), ~whole)
