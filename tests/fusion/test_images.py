import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.options import PRESETS

each_preset = pytest.mark.parametrize('preset', PRESETS)


def fused(images, **options):
    return nf.fuse_images(images, lazy=False, **options).image.data


def stored_as_xyz(image):
    """The same voxels in the same places, with axes reversed and x flipped."""
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = image.shape[2] - 1
    affine = image.affine[:, [2, 1, 0, 3]] @ flip
    data, axes = image.data.swapaxes(0, 2)[::-1], 'xyz' + image.axes[3:]
    return replace(image, data=data, affine=affine, axes=axes)


def picture(data):
    return nf.SpatialImage(data, axes='yxs'[: data.ndim])


@pytest.fixture
def scans(phantom):
    t1, _, _, pet = phantom
    return [t1, pet]


@each_preset
@pytest.mark.filterwarnings('ignore:roles has no effect')
def test_images_on_one_grid_fuse_like_arrays(phantom, preset):
    arrays = [image.data for image in phantom[:2]]
    options = {'preset': preset, 'roles': ['anatomical'] * 2}
    assert_array_equal(
        fused(phantom[:2], grey=preset == 'multimodal', **options),
        nf.fuse(arrays, **options),
    )


def test_a_result_is_lazy_if_a_source_is(scans):
    def arrays(result):
        return [
            i.data for i in (result.image, result.source_map, *result.sources)
        ]

    eager = arrays(nf.fuse_images(scans, source_map=True))
    assert {type(array) for array in eager} == {np.ndarray}
    scans[1] = replace(scans[1], data=da.from_array(scans[1].data, 7))
    lazy = nf.fuse_images(scans, source_map=True)
    assert {type(array) for array in arrays(lazy)} == {da.Array}
    sent = pickle.loads(pickle.dumps(lazy))
    np.testing.assert_equal(arrays(sent.compute()), eager)


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'preset': 'paper', 'limits': [None, (0, 9000)], 'reference': -1},
        {'preset': 'focus', 'plane_axes': (0, 2)},
        {'colormap': 'inferno', 'weights': [2, 1], 'three_plane': True},
        {'transforms': [np.eye(4) + 3 * np.eye(4, k=3), None], 'reference': 0},
    ],
)
@pytest.mark.filterwarnings('ignore:.* has no effect')
def test_a_recipe_replays_after_the_presets_change(
    scans, options, monkeypatch
):
    first = nf.fuse_images(scans, **options)
    stored = nf.Recipe.from_dict(first.image.metadata['recipe'])
    assert stored == first.recipe
    retuned = {'directions': (8,), 'rule': 'absolute-max', 'lowpass': 'max'}
    retuned = PRESETS['paper'] | retuned
    for preset, values in PRESETS.items():
        changed = {name: retuned.get(name, values[name]) for name in values}
        monkeypatch.setitem(PRESETS, preset, changed)
    for recipe in stored, stored.for_other_sources():
        again = nf.fuse_images(scans, recipe=recipe)
        assert_array_equal(again.image.data, first.image.data)
        assert again.recipe == stored


@pytest.mark.parametrize(
    ('preset', 'three_plane'),
    [(p, False) for p in PRESETS]
    + [(p, True) for p in PRESETS if p != 'views'],
)
def test_storage_order_never_changes_a_result(scans, rng, preset, three_plane):
    noise = rng.normal(0, 0.05 * scans[1].data.max(), scans[1].shape)
    scans[1] = replace(scans[1], data=scans[1].data + noise)
    options = {'preset': preset, 'three_plane': three_plane}
    expected = stored_as_xyz(nf.fuse_images(scans, **options).image)
    turned = nf.fuse_images(map(stored_as_xyz, scans), **options).image
    assert_allclose(turned.affine, expected.affine, atol=1e-9)
    assert_allclose(turned.data, expected.data, 1e-5, 1e-5)


@pytest.mark.parametrize('suffix', ['.nii.gz', '.nrrd', '.ome.tif', '.zarr'])
def test_file_format_never_changes_a_result(scans, tmp_path, suffix):
    for image in scans:
        nf.write(tmp_path / f'{image.name}{suffix}', image)
    read = [nf.read(tmp_path / f'{image.name}{suffix}') for image in scans]
    result = nf.resample(nf.fuse_images(read).image, scans[0])
    assert_allclose(result.data, fused(scans), atol=1e-4)


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'reference': 1},
        {'plane_axes': (0, 2)},
        {'reference': -1, 'transforms': [np.eye(4) + np.eye(4, k=3), None]},
    ],
)
@pytest.mark.filterwarnings('ignore:The transform of')
def test_roles_do_not_depend_on_the_grid_or_plane(texture, options):
    sharp = texture(12, 128, 128, blur=(0, 1, 1))
    anatomy = nf.SpatialImage(sharp.T, np.diag([1, 1, 5, 1]), 'xyz')
    uptake = nf.SpatialImage(texture(26, 26, 12), np.diag([5, 5, 5, 1]), 'xyz')
    result = nf.fuse_images([anatomy, uptake], lazy=True, **options)
    assert result.recipe.roles == ('anatomical', 'functional')


def test_the_order_of_sources_does_not_matter(scans):
    assert_array_equal(fused(scans), fused(scans[::-1]))


@each_preset
def test_a_series_is_fused_frame_by_frame_with_a_volume(scans, preset):
    t1, pet = scans
    frames = [replace(pet, data=pet.data * gain) for gain in (1, 0.5)]
    series = replace(
        pet,
        data=np.stack([frame.data for frame in frames]),
        axes='tzyx',
        metadata=pet.metadata | {'time_step': 30.0},
    )
    result = nf.fuse_images(
        [t1, series], preset=preset, denoise=False, source_map=True
    )
    assert result.image.axes.rstrip('s') == result.source_map.axes == 'tzyx'
    assert result.image.metadata['time_step'] == 30
    for frame, data in zip(frames, result.image.data, strict=True):
        assert_allclose(
            data, fused([t1, frame], recipe=result.recipe), 1e-5, 1e-5
        )


@pytest.mark.parametrize('depth', [1, 3, 4])
def test_a_thin_volume_is_fused_in_its_slices(texture, depth):
    arrays = [texture(20, 22, depth), texture(20, 22, depth)]
    images = [nf.SpatialImage(a, np.eye(4), 'xyz') for a in arrays]
    assert_array_equal(
        fused(images, limits=(0, 1), grey=True).T,
        nf.fuse([a.T for a in arrays], limits=(0, 1), plane_axes=(1, 2)),
    )


def test_colour_that_is_not_marked_is_refused(texture, error_of):
    images = [nf.SpatialImage(texture(20, 22, 3))] * 2
    assert "axes='yxs'" in error_of(nf.fuse_images, images)
    assert "axes='yxs'" in error_of(nf.fuse_images, images, channel_axis=-1)
    assert fused(images, plane_axes=(0, 1)).shape == (20, 22, 3)


@each_preset
@pytest.mark.parametrize('wrap', [np.asarray, da.from_array])
def test_transparent_pixels_are_missing(texture, preset, wrap):
    grey = (texture(30, 200) * 255).astype('u1')
    rgba = (texture(30, 200, 4) * 255).astype('u1')
    rgba[:, 60:, 3] = 0
    options = {'preset': preset, 'denoise': False, 'lazy': False}
    options['registration'] = 'none'
    result = nf.fuse_images([picture(wrap(rgba)), picture(grey)], **options)
    assert result.recipe.limits == ((0, 255), (0, 255))
    assert np.isnan(result.sources[0].data[:, 60:]).all()
    metadata = result.image.metadata
    stored = 'uint8' if preset in ('focus', 'views') else None
    assert metadata.get('storage_dtype') == stored
    levels = result.image.data * 255 / metadata['value_range'][1]
    assert_allclose(levels[:, 110:], np.dstack([grey[:, 110:]] * 3), atol=0.5)

    rgba[:, 60:, :3] = 255
    again = nf.fuse_images([picture(wrap(rgba)), picture(grey)], **options)
    assert_array_equal(again.image.data, result.image.data)


def test_an_opaque_alpha_changes_nothing(texture):
    rgb, grey = texture(20, 22, 3), picture(texture(20, 22))
    rgba = np.dstack([rgb, np.full((20, 22), 9)])
    assert_allclose(
        fused([picture(rgba), grey]), fused([picture(rgb), grey]), atol=1e-4
    )


def test_what_a_result_says_about_itself(scans):
    scans[0] = replace(scans[0], metadata=scans[0].metadata | {'path': 'x'})
    result = nf.fuse_images(scans, source_map=True)
    assert result.image.metadata == {
        'space': 'RAS',
        'value_range': [0, 1],
        'value_units': 'fused, not quantitative',
        'recipe': result.recipe.to_dict(),
    }
    assert result.source_map.metadata['labels']
    assert result.recipe.roles == ('anatomical', 'functional')
    for aligned, scan in zip(result.sources, scans, strict=True):
        assert aligned.name == scan.name
        assert aligned.shape == result.image.spatial_shape
        assert 0 <= np.nanmin(aligned.data) < np.nanmax(aligned.data) <= 1
        assert aligned.metadata['modality'] == scan.metadata['modality']
        assert aligned.metadata['value_units'] == 'fused, not quantitative'


@each_preset
def test_channels_keep_their_names(texture, preset):
    names = {'channel_names': ['DAPI', 'GFP']}
    cells = nf.SpatialImage(texture(3, 2, 20, 22), axes='zcyx', metadata=names)
    flat = nf.fuse_images(cells, preset=preset, stack_axis=0).image
    assert (flat.axes, flat.shape) == ('cyx', (2, 20, 22))
    assert flat.metadata['channel_names'] == ['DAPI', 'GFP']
    merged = nf.fuse_images(cells, preset=preset, stack_axis='c').image
    assert merged.axes == 'zyx'
    assert 'channel_names' not in merged.metadata


@pytest.mark.parametrize('dtype', ['uint8', 'uint16', 'int16', 'float32'])
def test_a_focus_stack_is_saved_in_its_own_depth(stack, tmp_path, dtype):
    sharp, frames = (np.rint(a * 250).astype(dtype) for a in stack)
    image = nf.SpatialImage(frames, np.diag([2, 0.5, 0.5, 1])[[2, 1, 0, 3]])
    flat = nf.fuse_images(image, preset='focus', stack_axis=0).image
    # Results that are fused further keep it too.
    nf.write(
        tmp_path / 'a.ome.tif',
        nf.fuse_images([flat] * 2, preset='focus').image,
    )
    saved = nf.read(tmp_path / 'a.ome.tif')
    assert saved.data.dtype == dtype
    assert list(saved.spacing) == [0.5, 0.5]
    assert (np.rint(saved.data) == sharp).mean() > 0.85


def test_a_hand_held_stack_is_registered_and_replays(texture):
    sharp = texture(96, 120, blur=2.5) + 0.2 * texture(96, 120, blur=0.8)
    halves = np.arange(120) < 60, np.arange(120) >= 60
    frames = [
        np.where(h, sharp, ndimage.gaussian_filter(sharp, 1.5)) for h in halves
    ]
    frames[1] = ndimage.shift(frames[1], (2, -3), mode='mirror')
    image = nf.SpatialImage(np.stack(frames))
    options = {'preset': 'focus', 'stack_axis': 0}
    result = nf.fuse_images(image, registration='scale-shift', **options)
    error = abs(result.image.data - sharp).mean()
    assert error < abs(fused(image, **options) - sharp).mean() / 5
    stored = nf.Recipe.from_json(result.recipe.to_json())
    assert_array_equal(fused(image, recipe=stored), result.image.data)


def test_a_stacks_recipe_suits_a_stack_of_another_height(stack):
    frames = stack[1]
    options = {'preset': 'focus', 'stack_axis': 0, 'limits': (0, 1)}
    recipe = nf.fuse_images(nf.SpatialImage(frames), **options).recipe
    shorter = nf.SpatialImage(frames[:2])
    assert_array_equal(
        fused(shorter, recipe=recipe.for_other_sources()),
        fused(shorter, **options),
    )


@pytest.mark.parametrize(
    ('gain', 'offset'), [(1e200, 0), (1e-200, 0), (1, 1e15)]
)
def test_values_that_resampling_would_flatten(scans, error_of, gain, offset):
    t1, pet = scans
    odd = replace(pet, data=pet.data.astype(float) * gain + offset)
    assert 'Source 2 runs from' in error_of(nf.fuse_images, [t1, odd])


@pytest.mark.parametrize(
    ('arguments', 'words'),
    [
        ({'affine': np.eye(3)}, '4x4'),
        ({'affine': 'RAS'}, '4x4'),
        ({'affine': np.diag([1, 0, 1, 1])}, 'invertible'),
        ({'affine': np.eye(4) + np.eye(4, k=-3)}, 'transpose'),
        ({'axes': 'zyx'}, 'one distinct letter'),
        ({'units': 'inch'}, 'mm'),
    ],
)
def test_a_bad_image_is_refused_at_once(error_of, arguments, words):
    assert words in error_of(nf.SpatialImage, np.ones((8, 9)), **arguments)


def test_bad_input_is_named(scans, error_of, tmp_path):
    t1, pet = scans
    far = replace(pet, affine=pet.affine + 900 * np.eye(4, k=3))
    planes = [picture(np.ones((8, 9))), picture(np.ones((9, 8)))]
    cases = [
        ('two or more sources', t1, {}),
        ('do not overlap', [t1, far], {}),
        ('one shape', planes, {}),
        ('does not exist', ['t1.nii', 'pet.nii'], {}),
        ('plain arrays', [t1.data, t1.data], {}),
        ("did you mean 'reference'", scans, {'referance': 0}),
        ('reference=2', scans, {'reference': 2}),
        ('plane_axes', scans, {'plane_axes': (1, 3)}),
        ('needs volumes', planes[:1] * 2, {'three_plane': True}),
        ("the 's' axis", picture(np.ones((8, 9, 3))), {'stack_axis': 2}),
        ('transparent', [planes[0], picture(np.zeros((8, 9, 4)))], {}),
    ]
    for words, images, options in cases:
        assert words in error_of(nf.fuse_images, images, **options)

    path = tmp_path / 'cut.nii'
    nf.write(path, t1)
    path.write_bytes(path.read_bytes()[:-999])
    assert 'cut.nii' in error_of(lambda: fused([nf.read(path), pet]))
