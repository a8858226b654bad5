import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import napari_nsst_fusion as nf
from napari_nsst_fusion.options import CT_WINDOWS, OPTIONS, PRESETS

each_preset = pytest.mark.parametrize('preset', PRESETS)
PLANE, VOLUME, RGB = np.ones((8, 9)), np.ones((5, 8, 9)), np.ones((8, 9, 3))


@pytest.fixture
def pair(texture):
    return [texture(40, 44), texture(40, 44, blur=2)]


@pytest.fixture
def volumes(texture):
    return [texture(6, 20, 22), texture(6, 20, 22, blur=2)]


@each_preset
def test_the_result_is_of_the_sources_kind(volumes, preset):
    expected = nf.fuse(volumes, preset=preset)
    assert type(expected) is np.ndarray
    assert not any(np.shares_memory(expected, v) for v in volumes)
    for lazy in da.from_array(volumes[0], 5), zarr.array(volumes[0]):
        fused = nf.fuse([lazy, volumes[1]], preset=preset)
        assert isinstance(fused, da.Array)
        assert_array_equal(fused.compute(), expected, strict=True)


def test_hdf5_datasets_are_sources(pair, tmp_path):
    with h5py.File(tmp_path / 'pair.h5', 'w') as file:
        file.create_dataset('first', data=pair[0], chunks=(9, 9))
        file.create_dataset('second', data=pair[1])
        assert_array_equal(nf.fuse(file).compute(), nf.fuse(pair))


def test_sources_come_in_any_container(pair):
    expected = nf.fuse(pair)
    for sources in (
        iter(pair),
        dict(enumerate(pair)),
        [a.tolist() for a in pair],
    ):
        assert_allclose(nf.fuse(sources), expected, atol=1e-3)


@pytest.mark.parametrize('wrap', [np.asanyarray, da.from_array])
def test_masked_values_are_missing(pair, wrap):
    hidden = np.ma.masked_greater(pair[0], 0.6)
    assert_array_equal(
        np.asarray(nf.fuse([wrap(hidden), pair[1]])),
        nf.fuse([hidden.filled(np.nan), pair[1]]),
    )


@each_preset
def test_where_one_source_is_missing_the_other_stands_alone(texture, preset):
    whole, part = texture(40, 200), texture(40, 200).copy()
    part[:, 60:] = np.nan
    fused = nf.fuse([part, whole], preset=preset, limits=(0, 1), denoise=False)
    assert_allclose(fused[:, 110:], whole[:, 110:], atol=2e-3)


@each_preset
def test_a_constant_source_and_an_empty_plane_just_work(volumes, preset):
    first, second = (v * (np.arange(6) != 2)[:, None, None] for v in volumes)
    # In views, a plane is not fused by itself; nor is inferno's foot black.
    if preset not in ('views', 'overlay'):
        assert not nf.fuse([first, second], preset=preset)[2].any()
    fused = nf.fuse([first, np.full_like(first, 7)], preset=preset)
    assert np.corrcoef(fused[0].ravel(), first[0].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    'option', ['directions', 'rule', 'lowpass', 'denoise', 'noise_model']
)
def test_every_value_of_an_option_has_its_own_effect(pair, rng, option):
    values = OPTIONS[option].choices or {
        'directions': [(2,), (4, 8), (2, 2, 2)],
        'denoise': [True, False],
    }.get(option)
    noisy = [a + rng.normal(0, 0.05, a.shape) for a in pair]
    fixed = {'denoise': False} if option == 'rule' else {}
    results = [nf.fuse(noisy, **fixed, **{option: v}) for v in values]
    assert len({fused.tobytes() for fused in results}) == len(values)


def test_limits_in_every_spelling(pair):
    ct, mr = pair[0] * 100, pair[1] * 100
    expected = nf.fuse([ct, mr], limits=[(0, 80), (0, 80)])
    window = CT_WINDOWS['brain']
    for limits in 'brain', window, np.array(window), ['brain', window]:
        assert_array_equal(nf.fuse([ct, mr], limits=limits), expected)
    assert_array_equal(
        nf.fuse([ct, mr], limits=np.array([(0, 80), (mr.min(), mr.max())])),
        nf.fuse([ct, mr], limits=['brain', None]),
    )
    clipped = [np.minimum(a, 80) / 80 for a in (ct, mr)]
    assert_allclose(nf.fuse(clipped, limits=(0, 1)), expected, atol=1e-4)


@each_preset
@pytest.mark.filterwarnings('ignore:roles has no effect')
def test_a_heavy_source_dominates(pair, preset):
    options = {'preset': preset, 'limits': (0, 1), 'denoise': False}
    options['roles'] = ['anatomical'] * 2
    fused = nf.fuse(pair, weights=[None, 1e4], **options)
    assert_allclose(fused, pair[1], atol=0.01)


@each_preset
@pytest.mark.filterwarnings('ignore:roles has no effect')
def test_options_follow_their_sources_in_any_order(pair, texture, preset):
    sources = [*pair, texture(40, 44, blur=3)]
    options = {
        'limits': [(0, 1), None, (0, 2)],
        'weights': [1, 2, 3],
        'roles': ['anatomical', None, 'functional'],
    }
    backwards = {name: values[::-1] for name, values in options.items()}
    assert_array_equal(
        nf.fuse(sources, preset=preset, **options),
        nf.fuse(sources[::-1], preset=preset, **backwards),
    )


@each_preset
@pytest.mark.parametrize('axis', [0, 1, 2])
def test_the_plane_may_lie_along_any_axes(volumes, preset, axis):
    moved = [np.moveaxis(v, 0, axis) for v in volumes]
    plane = [a - 3 for a in (2, 1, 0) if a != axis]
    assert_array_equal(
        np.moveaxis(nf.fuse(moved, preset=preset, plane_axes=plane), axis, 0),
        nf.fuse(volumes, preset=preset),
    )


@pytest.mark.parametrize('three_plane', [False, True])
@pytest.mark.parametrize('axis', [0, 1, 2])
@pytest.mark.filterwarnings('ignore:three_plane has no effect')
def test_a_one_slice_volume_is_fused_as_its_plane(pair, axis, three_plane):
    slabs = [np.expand_dims(a, axis) for a in pair]
    fused = nf.fuse(slabs, three_plane=three_plane)
    assert_array_equal(fused.squeeze(axis), nf.fuse(pair))


@pytest.mark.parametrize('depth', [3, 4])
def test_a_last_axis_like_colour_must_be_declared(texture, depth, error_of):
    slabs = [texture(20, 22, depth), texture(20, 22, depth)]
    assert 'channel_axis' in error_of(nf.fuse, slabs)
    assert_array_equal(
        nf.fuse(slabs, plane_axes=(0, 1)).transpose(2, 0, 1),
        nf.fuse([slab.transpose(2, 0, 1) for slab in slabs]),
    )


@pytest.mark.parametrize('preset', [p for p in PRESETS if p != 'views'])
@pytest.mark.filterwarnings('ignore:roles has no effect')
def test_three_planes_are_averaged(texture, preset):
    cubes = [texture(12, 20, 22), texture(12, 20, 22, blur=2)]
    options = {'preset': preset, 'roles': ['anatomical'] * 2}
    if preset == 'multimodal':
        # With 'blend' the three share one lead, and each alone has its own.
        options['lowpass'] = 'max'
    views = [
        nf.fuse(cubes, plane_axes=plane, **options)
        for plane in [(0, 1), (0, 2), (1, 2)]
    ]
    fused = nf.fuse(cubes, three_plane=True, **options)
    assert abs(fused - np.mean(views, axis=0)).mean() < 2e-3
    lazy = nf.fuse(map(da.from_array, cubes), three_plane=True, **options)
    assert_array_equal(lazy, fused)


@pytest.mark.filterwarnings('ignore:three_plane has no effect')
def test_three_planes_of_a_thin_volume_are_its_slices(volumes):
    assert_array_equal(nf.fuse(volumes, three_plane=True), nf.fuse(volumes))


def test_three_planes_leave_time_alone(texture):
    volumes = [texture(12, 13, 14), texture(12, 13, 14, blur=2)]
    options = {'three_plane': True, 'plane_axes': (0, 1), 'denoise': False}
    options |= {'limits': (0, 1), 'roles': ['anatomical'] * 2}
    series = [np.stack([v, v], axis=-1) for v in volumes]
    assert_allclose(
        nf.fuse(series, **options)[..., 1],
        nf.fuse(volumes, **options),
        atol=1e-5,
    )


@each_preset
@pytest.mark.parametrize('count', [1, 2, 3, 4, 7])
def test_channels_lie_first_or_last_against_grey(texture, preset, count):
    grey, colour = texture(24, 26), texture(24, 26, count)
    last = nf.fuse([grey, colour], preset=preset, channel_axis=-1)
    first = nf.fuse(
        [grey, np.moveaxis(colour, 2, 0)], preset=preset, channel_axis=0
    )
    assert last.shape == colour.shape
    assert_array_equal(np.moveaxis(first, 0, 2), last)


def test_hues_are_kept_or_channels_fused_apart(pair):
    red = pair[1][..., None] * [1, 0, 0]
    options = {'limits': (0, 1), 'denoise': False}
    options['roles'] = ['anatomical'] * 2
    kept = nf.fuse([pair[0], red], channel_axis=2, **options)
    assert (kept[..., 0] >= kept[..., 1]).all()
    assert_allclose(kept[..., 1], kept[..., 2], atol=1e-6)
    # With 'blend' the channels share one lead, chosen by brightness.
    options |= {'lowpass': 'max', 'roles': None}
    apart = nf.fuse(
        [pair[0], red], channel_axis=2, colour='per-channel', **options
    )
    assert_allclose(apart[..., 0], nf.fuse(pair, **options), atol=1e-4)


@pytest.mark.filterwarnings('ignore:colormap has no effect')
def test_a_colormap_colours_only_a_functional_source(texture):
    volumes = [texture(12, 13, 14), texture(12, 13, 14, blur=2)]

    def fused(role, **options):
        return nf.fuse(
            volumes, colormap='hot', roles=['anatomical', role], **options
        )

    assert fused('anatomical').shape == volumes[0].shape
    for rgb in fused('functional'), fused('functional', three_plane=True):
        assert rgb.shape == (*volumes[0].shape, 3)
        assert rgb[..., 0].mean() > rgb[..., 2].mean() + 0.1


@each_preset
@pytest.mark.parametrize('axes', [(0, 3), (3, 0), (1, 0), (-1, -2)])
def test_a_colour_stack_in_any_layout(stack, preset, axes):
    frames = stack[1][..., None] * np.float32([1, 0.5, 0.2])
    stack_axis, channel_axis = axes
    moved = np.moveaxis(frames, (0, 3), axes)
    options = {'stack_axis': stack_axis, 'channel_axis': channel_axis}
    fused = nf.fuse(moved, preset=preset, **options)
    fused = np.moveaxis(np.expand_dims(fused, stack_axis), axes, (0, 3))[0]
    listed = nf.fuse([*frames], preset=preset, channel_axis=2)
    assert_allclose(fused, listed, atol=1e-6)


def test_a_focus_stack_its_depth_and_another_channel(stack):
    sharp, frames = stack
    options = {'preset': 'focus', 'stack_axis': 0}
    fused = nf.fuse(frames * 4000, **options)
    assert np.median(abs(fused - sharp * 4000)) < 0.5
    depth = nf.source_map(frames, workers=1, **options)
    assert depth.dtype == np.uint8
    assert (depth[:, 20::40] == [1, 2, 3]).all()

    other = np.arange(6, dtype='u2').reshape(3, 2, 1, 1) * np.ones(
        sharp.shape, 'u2'
    )
    expected = np.stack([2 * depth - 2, 2 * depth - 1]).astype('u2')
    for labels in depth, da.from_array(depth, 30), nf.SpatialImage(depth):
        picked = nf.apply_source_map(
            labels, other, stack_axis=0, channel_axis=1
        )
        assert_array_equal(np.asarray(picked), expected, strict=True)


def test_three_views_in_any_memory_order(stack):
    frames = [*stack[1]]
    assert_array_equal(
        nf.fuse(map(np.asfortranarray, frames), preset='focus'),
        nf.fuse(frames, preset='focus'),
    )


def test_a_source_map_spreads_grey_over_colour():
    labels = np.array([[0, 1, 2]] * 3)
    picked = nf.apply_source_map(
        labels, [np.eye(3), np.full((3, 3, 3), [5, 6, 7])]
    )
    assert picked[0].tolist() == [[1, 1, 1], [0, 0, 0], [5, 6, 7]]


def test_a_source_map_counts_past_255(rng):
    frames = np.zeros((260, 8, 8), np.float32)
    frames[-1] = rng.random((8, 8))
    assert (nf.source_map(frames, preset='focus', stack_axis=0) == 260).all()


@pytest.mark.parametrize(
    ('sources', 'options', 'words'),
    [
        ([PLANE], {}, 'two or more sources'),
        (VOLUME, {}, 'stack_axis'),
        (None, {}, 'two or more sources'),
        ([PLANE, PLANE.T], {}, '(8, 9) and (9, 8)'),
        ([PLANE, VOLUME], {}, 'one grid'),
        ([PLANE, PLANE[:1]], {}, 'one grid'),
        ([PLANE, PLANE[:0]], {}, 'empty'),
        ([PLANE, PLANE * 1j], {}, 'complex128'),
        ([PLANE, PLANE * np.nan], {}, 'Source 2 has no finite values'),
        ([PLANE, [[1], [1, 2]]], {}, 'different shapes'),
        (['a.png', 'b.png'], {}, 'fuse_images'),
        ([nf.SpatialImage(PLANE)] * 2, {}, 'fuse_images'),
        ([PLANE] * 2, {'denoize': True}, "did you mean 'denoise'"),
        ([PLANE] * 2, {'automatic': ()}, 'Unknown option'),
        ([PLANE] * 2, {'preset': 'mri'}, 'multimodal'),
        ([PLANE] * 2, {'recipe': {}}, 'Recipe.from_dict'),
        ([PLANE] * 2, {'recipe': nf.Recipe(), 'preset': 'paper'}, 'only one'),
        ([PLANE] * 2, {'colormap': 'nope'}, 'inferno'),
        ([PLANE] * 2, {'device': 'tpu'}, 'cpu'),
        ([PLANE] * 2, {'weights': [1]}, '1 entries for 2'),
        ([PLANE] * 3, {'preset': 'focus', 'roles': [None] * 2}, '2 entries'),
        ([PLANE] * 2, {'preset': 'focus', 'denoise': True}, 'cannot denoise'),
        ([PLANE.astype(t) for t in 'BH'], {'preset': 'focus'}, 'bit depth'),
        ([PLANE] * 2, {'registration': 'rigid'}, 'fuse_images'),
        ([PLANE] * 2, {'three_plane': True}, 'needs volumes'),
        ([PLANE] * 2, {'plane_axes': (0, 2)}, 'has 2 axes'),
        ([PLANE] * 2, {'plane_axes': (1, -1)}, 'no plane'),
        ([PLANE] * 2, {'channel_axis': 0}, 'no plane'),
        ([RGB, np.ones((8, 9, 4))], {'channel_axis': 2}, '3 and 4 channels'),
        ([VOLUME] * 2, {'stack_axis': 0}, 'one source'),
        (PLANE, {'stack_axis': 0}, 'not a stack'),
        (VOLUME[:1], {'stack_axis': 0}, 'no two slices'),
        (RGB, {'stack_axis': 2, 'channel_axis': -1}, 'both name axis 2'),
    ],
)
def test_bad_input_is_named(error_of, sources, options, words):
    assert words in error_of(nf.fuse, sources, **options)


@pytest.mark.parametrize(
    ('labels', 'words'),
    [
        (PLANE.T, 'shape (9, 8)'),
        (PLANE[0], 'shape (9,)'),
        (PLANE * 3, 'only 2'),
        (PLANE / 2, 'whole numbers'),
        (-PLANE, 'whole numbers'),
    ],
)
def test_a_wrong_source_map_is_named(error_of, labels, words):
    assert words in error_of(nf.apply_source_map, labels, [PLANE] * 2)
