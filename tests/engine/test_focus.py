import numpy as np
import pytest
from engine_scenes import anatomy, field, noisy, psnr
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.focus.filters import blur, lines_for

SHAPE = (96, 200)
TRUTH = anatomy(0, SHAPE) + 0.04 * field(3, 0.6, SHAPE)
DEPTH = np.broadcast_to(np.arange(200) // 40, SHAPE)


def stack_of(truth):
    blurs = np.array(
        [ndimage.gaussian_filter(truth, 1.2 * n) for n in range(5)]
    )
    return np.concatenate(
        [np.take_along_axis(blurs, abs(DEPTH - n)[None], 0) for n in range(5)]
    )


def test_a_stack_comes_out_sharp_with_its_depth_map():
    stack = stack_of(TRUTH)
    options = {'preset': 'focus', 'stack_axis': 0}
    assert psnr(nf.fuse(stack, **options), TRUTH) > 40
    assert (nf.source_map(stack, **options) == DEPTH + 1).mean() > 0.97


@pytest.mark.parametrize('factor', [1e-20, 4000, 1e20])
def test_the_sources_units_are_kept(factor):
    stack = stack_of(TRUTH)
    fused = nf.fuse(list(stack * factor), preset='focus')
    assert psnr(fused / factor, TRUTH) > 40


def test_nothing_rings_and_sharp_pixels_are_copied():
    stack = np.rint(stack_of(TRUTH) * 4000).astype('u2')
    fused = nf.fuse(stack, preset='focus', stack_axis=0)
    assert (fused >= stack.min(axis=0) - 1e-3).all()
    assert (fused <= stack.max(axis=0) + 1e-3).all()
    assert (fused == np.rint(TRUTH * 4000)).mean() > 0.85


def test_where_nothing_is_in_focus_the_sources_are_averaged():
    frames = [noisy(np.full(SHAPE, 0.5), 0.02, seed) for seed in range(8)]
    assert nf.fuse(frames, preset='focus').std() < 0.6 * 0.02


def test_one_decision_serves_every_channel():
    stack = stack_of(TRUTH)
    colour = np.stack([stack, stack / 2, stack / 4], axis=-1)
    fused = nf.fuse(colour, preset='focus', stack_axis=0, channel_axis=-1)
    np.testing.assert_allclose(fused[..., 0], 4 * fused[..., 2], atol=1e-6)


def test_it_refuses_to_denoise():
    with pytest.raises(nf.FusionError, match='cannot denoise'):
        nf.fuse([TRUTH, TRUTH], preset='focus', denoise=True)


def test_a_blurred_source_leaves_no_glow_beside_sharp_edges():
    bars = np.broadcast_to(0.1 + 0.7 * (np.arange(200) // 30 % 2), SHAPE)
    sharp = ndimage.gaussian_filter(bars, 1)
    frames = [sharp, ndimage.gaussian_filter(bars, 9)]
    frames = [noisy(f, 0.01 * np.sqrt(f), i) for i, f in enumerate(frames)]
    assert abs(nf.fuse(frames, preset='focus') - frames[0]).max() < 0.03


def project(stack, **options):
    return nf.fuse(stack, preset='focus', stack_axis=0, **options)


def depths(stack, **options):
    return nf.source_map(stack, preset='focus', stack_axis=0, **options)


def test_close_puncta_at_different_depths_survive():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[10:60:6, 10:60:6].reshape(2, -1)
    z, peaks = rng.integers(0, 12, y.size), rng.uniform(300, 1500, y.size)
    planes, rows, columns = np.ogrid[:12, :70, :70]
    photons = 20.0
    for k in range(y.size):
        variance = 1.2**2 + (planes - z[k]) ** 2
        squares = (rows - y[k]) ** 2 + (columns - x[k]) ** 2
        spot = np.exp(-squares / (2 * variance)) * 1.2**2 / variance
        photons = photons + peaks[k] * spot
    stack = rng.poisson(photons).astype('u2')
    kept = project(stack)[y, x] / stack.max(axis=0)[y, x]
    assert (kept < 0.5).mean() <= 0.02
    assert (kept > 0.8).mean() > 0.9


@pytest.mark.parametrize(
    'place',
    [
        np.s_[40, 40],
        np.s_[0, 30],
        np.s_[40:42, 40:42],
        np.s_[40, 30:37],
        (np.arange(30, 36), np.arange(30, 36)),
    ],
)
def test_a_hot_pixel_or_a_cosmic_ray_moves_no_decision(place):
    texture = 100 + 25 * field(0, 2, (80, 80))
    blurs = [ndimage.gaussian_filter(texture, abs(z - 2)) for z in range(9)]
    stack = np.random.default_rng(0).poisson(blurs).astype('u2')
    before = depths(stack).astype(int)
    stack[7][place] = 60000
    assert (abs(depths(stack) - before) > 2).sum() < 5
    assert project(stack).max() < 300


def test_a_line_one_pixel_wide_is_no_cosmic_ray():
    sharp = np.zeros((64, 64))
    sharp[20] = sharp[:, 40] = 1
    fused = project(np.array([sharp, ndimage.gaussian_filter(sharp, 2)]))
    assert psnr(fused, sharp) > 40


def test_one_channel_can_decide_for_all():
    stack = stack_of(TRUTH)
    numbers = np.arange(5.0)[:, None, None] + 0 * stack
    both = np.stack([numbers + stack[::-1], stack], axis=1)
    expected = project(both[:, 1])
    image = nf.SpatialImage(both, axes='zcyx')
    options = {'preset': 'focus', 'stack_axis': 0, 'focus_channel': 1}
    for fused in (
        nf.fuse_images(image, **options).image.data,
        nf.fuse(both, channel_axis=1, **options),
    ):
        assert psnr(fused[1], expected) > 45
        assert (np.floor(fused[0]) == DEPTH).mean() > 0.9
    with pytest.raises(nf.FusionError, match='give 0 to 1'):
        nf.fuse_images(image, **options | {'focus_channel': 2})


def test_tiles_agree_with_a_whole_plane():
    truth = anatomy(0, (200, 2200)) + 0.04 * field(3, 0.6, (200, 2200))
    blurred = ndimage.gaussian_filter(truth, 2)
    near = field(5, 20, truth.shape) > 0
    stack = np.where([near, ~near, near & ~near], truth, blurred)
    stack = noisy(stack, 0.01)
    tiled, whole = project(stack), project(stack[..., :1000])
    assert psnr(tiled[:, :900], whole[:, :900]) > 70


def test_soft_planes_that_differ_leave_no_specks():
    # Brightfield: each plane has fringes and highlights of its own.
    planes = np.array([100 + 30 * field(z, 4, (128, 128)) for z in range(4)])
    planes = np.rint(planes)
    roughness = [abs(ndimage.laplace(p)).max() for p in planes]
    assert abs(ndimage.laplace(project(planes))).max() < 2 * max(roughness)


@pytest.mark.parametrize('shape', [(2, 40, 70), (1, 3, 5), (1, 1, 1)])
@pytest.mark.parametrize('step', [1, 4, 16])
def test_a_blur_mirrors_borders_and_passes_over_holes(shape, step):
    planes = np.random.default_rng(0).random(shape, np.float32)
    planes[planes < 0.02] = np.nan
    padded = np.pad(planes, [(0, 0), (step, step), (step, step)], 'symmetric')
    expected = 0
    for (y, x), weight in np.ndenumerate(np.outer([1, 2, 1], [1, 2, 1]) / 16):
        tap = padded[:, y * step :, x * step :][:, : shape[1], : shape[2]]
        expected += weight * np.where(np.isnan(tap), planes, tap)
    found = np.empty_like(planes)
    blur(found, planes, np.array([step]), found, lines_for(planes))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_eight_bit_colour_gives_what_its_floats_give():
    colours = np.stack([TRUTH, TRUTH[::-1], 1 - TRUTH]).clip(0, 1)
    stack = np.stack(list(map(stack_of, 255 * colours)), -1).astype(np.uint8)
    fused, expected = (
        nf.fuse(list(frames), preset='focus', channel_axis=-1)
        for frames in (stack, stack.astype(np.float32))
    )
    assert fused.dtype == np.float32
    np.testing.assert_allclose(fused, expected, atol=1e-3)
