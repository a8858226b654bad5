import numpy as np
import pytest
from engine_scenes import anatomy, field, noisy, psnr
from scipy import ndimage, stats

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.focus import pyramid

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


def test_the_result_stays_within_the_sources_and_near_the_sharp_one():
    stack = np.rint(stack_of(TRUTH) * 4000).astype('u2')
    fused = nf.fuse(stack, preset='focus', stack_axis=0)
    assert (fused >= stack.min(axis=0) - 1e-3).all()
    assert (fused <= stack.max(axis=0) + 1e-3).all()
    assert (abs(fused - TRUTH * 4000) < 10).mean() > 0.85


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
    both = np.stack([1 - stack / 2, stack], axis=1)
    # By itself the first channel would choose this plane's faint blur.
    both[0, 0, :, 120:] += 0.3 * field(1, 1, (96, 80))
    expected = project(both[:, 1])
    image = nf.SpatialImage(both, axes='zcyx')
    options = {'preset': 'focus', 'stack_axis': 0, 'focus_channel': 1}
    for fused in (
        nf.fuse_images(image, **options).image.data,
        nf.fuse(both, channel_axis=1, **options),
    ):
        assert psnr(fused[1], expected) > 45
        assert psnr(fused[0], 1 - expected / 2) > 45
    with pytest.raises(nf.FusionError, match='give 0 to 1'):
        nf.fuse_images(image, **options | {'focus_channel': 2})


def test_tiles_agree_with_a_whole_plane():
    truth = anatomy(0, (200, 2200)) + 0.04 * field(3, 0.6, (200, 2200))
    blurred = ndimage.gaussian_filter(truth, 2)
    near = field(5, 20, truth.shape) > 0
    stack = np.where([near, ~near, near & ~near], truth, blurred)
    stack = noisy(stack, 0.01)
    tiled, whole = project(stack), project(stack[..., :2000])
    assert psnr(tiled[:, :1750], whole[:, :1750]) > 70


def test_soft_planes_that_differ_leave_no_specks():
    # Brightfield: each plane has fringes and highlights of its own.
    planes = np.array([100 + 30 * field(z, 4, (128, 128)) for z in range(4)])
    planes = np.rint(planes)
    fused, brightest = project(planes), planes.max(axis=0)
    specks = [abs(p - ndimage.median_filter(p, 3)) for p in (fused, brightest)]
    assert specks[0].max() < specks[1].max()


@pytest.mark.parametrize('shape', [(2, 40, 71), (1, 3, 4), (1, 1, 1)])
def test_the_pyramids_filters_are_binomial(shape):
    def filtered(planes, taps):
        taps = np.outer(taps, taps)[None] / sum(taps) ** 2
        return ndimage.correlate(planes, taps, mode='nearest')

    planes = np.random.default_rng(0).random(shape, np.float32)
    coarse = pyramid.reduced(planes)
    spread = np.pad(coarse, [(0, 0), (1, 1), (1, 1)], 'edge')
    spread = np.kron(spread, [[4, 0], [0, 0]])
    spread = filtered(spread, [1, 4, 6, 4, 1])[:, 2:, 2:]
    for found, expected in [
        (pyramid.blurred(planes), filtered(planes, [1, 2, 1])),
        (coarse, filtered(planes, [1, 4, 6, 4, 1])[:, ::2, ::2]),
        (pyramid.expanded(coarse, shape), spread[:, : shape[1], : shape[2]]),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_hair_in_front_of_a_texture_keeps_both():
    body = 0.6 + 0.1 * field(0, 0.8, (96, 96))
    hair = np.zeros((96, 96))
    hair[:, 47:49] = 1
    frames = []
    for blur in range(8):
        front = ndimage.gaussian_filter(hair, blur)
        frames.append(ndimage.gaussian_filter(body, 7 - blur) * (1 - front))
    fused = project(np.array(frames))
    assert fused[:, 47:49].mean() < 0.1
    assert psnr(fused[:, :30], body[:, :30]) > 35


def test_dim_nuclei_beside_bright_ones_at_other_depths_stay_filled():
    y, x = np.mgrid[9:90:15, 9:90:15].reshape(2, -1)
    rng = np.random.default_rng(2)
    z, levels = rng.integers(2, 18, y.size), rng.uniform(60, 250, y.size)
    planes, rows, columns = np.ogrid[:20, :96, :96]
    stack = sum(
        level
        * (4 * (planes - k) ** 2 + (rows - i) ** 2 + (columns - j) ** 2 < 36)
        for level, k, i, j in zip(levels, z, y, x, strict=True)
    )
    stack = noisy(ndimage.gaussian_filter(stack, 1), 1)
    assert (project(stack)[y, x] > 0.8 * stack[z, y, x]).all()


def test_faint_spots_beside_a_bright_nucleus_at_another_depth_survive():
    planes, rows, columns = np.ogrid[:9, :80, :80]
    nucleus = (np.hypot(rows - 40, columns - 40) < 20) * (planes > 4)
    photons = 20 + 20000 * ndimage.gaussian_filter(1.0 * nucleus, (0, 1, 1))
    y, x = np.array([[12, 68, 40, 40], [40, 40, 12, 68]])
    spots = np.zeros((80, 80))
    spots[y, x] = 2000
    photons[1] += ndimage.gaussian_filter(spots, 1)
    fused = project(np.random.default_rng(0).poisson(photons))
    assert (fused[y, x] > photons[1, y, x] / 2).all()


def test_photon_noise_is_lowered_at_any_brightness_and_makes_no_spots():
    light = np.where(np.arange(128) < 64, 4, 400) * np.ones((12, 96, 1))
    fused = project(np.random.default_rng(0).poisson(light))
    for part, photons in (fused[:, 4:48], 4), (fused[:, 80:-4], 400):
        assert part.std() < 0.6 * np.sqrt(photons)
        assert part.max() - part.mean() < 5 * part.std()


def test_texture_that_all_frames_share_is_no_noise():
    texture = np.random.default_rng(0).random((64, 64))
    fused = project(np.array([texture + 1, texture + 2]))
    assert psnr(fused - fused.mean(), texture - texture.mean()) > 50


def test_a_wide_glow_leaves_no_pale_band_inside_a_dark_outline():
    dark = np.broadcast_to(abs(np.arange(500) - 250) < 120, (32, 500))
    sharp = np.where(dark, 0.15, 0.9)
    stack = [ndimage.gaussian_filter1d(sharp, s) for s in (1, 15, 30, 45)]
    assert abs(project(noisy(np.array(stack), 0.004)) - stack[0]).max() < 0.03


@pytest.mark.parametrize('gain', [0.7, 1.3])
@pytest.mark.parametrize('border', [150, 171, 192])
def test_a_frames_border_is_no_seam(gain, border):
    scene = 1 + 0.1 * field(0, 1, (64, 384))
    part = np.where(np.arange(384) < border, np.nan, gain * scene)
    ratio = (project(np.array([scene, part])) / scene).mean(axis=0)
    np.testing.assert_allclose(ratio[:border], 1, rtol=1e-5)
    assert abs(np.diff(ratio)).max() < 0.01


def test_a_photograph_that_ends_near_the_edge_leaves_no_seam():
    slope = np.linspace(60, 180, 200)[:, None] * np.ones((48, 1, 3))
    darker = 0.8 * slope + 4 * field(0, 1, (48, 200))[..., None]
    darker[:, 185:] = np.nan
    fused = nf.fuse([slope, darker], preset='focus', channel_axis=-1)
    assert abs(np.diff(fused.mean(axis=(0, 2)))).max() < 5


def test_a_grey_frame_joins_coloured_ones():
    colour = ndimage.gaussian_filter(TRUTH, 3)[..., None] * np.ones(3)
    fused = nf.fuse([TRUTH, colour, colour], preset='focus', channel_axis=-1)
    assert psnr(fused, TRUTH[..., None]) > 40


def test_eight_bit_colour_gives_what_its_floats_give():
    colours = np.stack([TRUTH, TRUTH[::-1], 1 - TRUTH]).clip(0, 1)
    stack = np.stack(list(map(stack_of, 255 * colours)), -1).astype(np.uint8)
    fused, expected = (
        nf.fuse(list(frames), preset='focus', channel_axis=-1)
        for frames in (stack, stack.astype(np.float32))
    )
    assert fused.dtype == np.float32
    np.testing.assert_allclose(fused, expected, atol=1e-3)


def real_stack(folder, name):
    return np.asarray(nf.read(folder / 'microscopy' / name).data)


def test_the_noise_of_real_nuclear_envelopes_makes_no_puncta(real_data):
    stack = real_stack(real_data, 'xyz_nuclear_envelope_drosophila.tif')
    fused = project(stack)
    rise = ndimage.gaussian_filter(fused, 0.7) - ndimage.median_filter(
        fused, 7
    )
    peaks = rise[rise == ndimage.maximum_filter(rise, 5)]
    deviation = stats.median_abs_deviation(rise, None, scale='normal')
    assert (peaks > 5 * deviation).sum() <= 25


def test_real_nuclei_at_many_depths_keep_their_brightness(real_data):
    stack = real_stack(real_data, 'xyz_8bit__nuclei_autothresh.tif') * 1.0
    smooth = ndimage.gaussian_filter(stack, 1.5)
    tops = (smooth == ndimage.maximum_filter(smooth, 5)) & (smooth > 12)
    both = stack, np.broadcast_to(project(stack), stack.shape)
    own, kept = (ndimage.uniform_filter(a, (1, 5, 5))[tops] for a in both)
    assert len(own) > 90
    assert (kept < own / 2).sum() <= 5


@pytest.mark.parametrize('method', ['scale-shift', 'similarity'])
@pytest.mark.parametrize(
    'name', ['made up', 'xyz_8bit__mitotic_plate_calibrated.tif']
)
def test_an_aligned_stack_is_left_exactly_as_it_is(request, name, method):
    stack = noisy(stack_of(TRUTH), 0.005)
    if name != 'made up':
        stack = real_stack(request.getfixturevalue('real_data'), name)
    plain, registered = (
        nf.fuse_images(
            nf.SpatialImage(stack), preset='focus', registration=own
        )
        for own in ('none', method)
    )
    np.testing.assert_array_equal(registered.image.data, plain.image.data)
