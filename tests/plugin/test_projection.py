"""A microscope's stack, from its file or its layers to a saved projection."""

import numpy as np
import pytest
import tifffile
from napari.layers import Image, Layer
from PIL import Image as Picture
from PIL import ImageCms
from plugin.scans import PLUGIN, as_layer, mr
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.layers import job
from napari_nsst_fusion.plugin.layers.conversion import layer_to_image
from napari_nsst_fusion.plugin.reader import source_layers

ABOUT = {
    'channel_names': ['DAPI', 'actin'],
    'channel_colours': ['0000FF', 'FF8000'],
    'channel_ranges': [[0.0, 3000.0], [10.0, 3500.0]],
    'time_step': 30.0,
}


@pytest.fixture(scope='module')
def sharp():
    texture = np.random.default_rng(0).uniform(0, 1000, (3, 2, 40, 48))
    return texture + 1000 * np.arange(3)[:, None, None, None]


@pytest.fixture(scope='module')
def stack(sharp):
    """Channel 0 is sharp in plane 1, and channel 1 in plane 3."""
    data = np.stack([ndimage.gaussian_filter(sharp, (0, 0, 2, 2))] * 5, 2)
    data[:, 0, 1], data[:, 1, 3] = sharp[:, 0], sharp[:, 1]
    affine = np.diag([0.5, 0.5, 2, 1])[:, [2, 1, 0, 3]]
    affine[:3, 3] = 4, 8, 20
    return nf.SpatialImage(
        data.astype(np.uint16), affine, 'tczyx', 'um', metadata=ABOUT
    )


def errors(values, sharp):
    """Return each channel's mean error; a blurred plane's is 250."""
    return abs(np.asarray(values) - sharp).mean(axis=(0, 2, 3))


def as_tcyx(layers):
    return np.stack([layer_to_image(layer).data for layer in layers], 1)


@pytest.mark.parametrize(
    ('name', 'reader'),
    [('cells.tif', PLUGIN), ('cells.ome.zarr', 'napari-ome-zarr')],
)
def test_from_a_dropped_file_to_a_saved_projection(
    viewer, use, tmp_path, stack, sharp, name, reader
):
    pytest.importorskip(reader.replace('-', '_'))
    nf.write(tmp_path / name, stack)
    user = use(viewer)
    sources = viewer.open(tmp_path / name, plugin=reader)
    assert user.preview().shape == (40, 48, 3)
    assert user.dock.options['preset'] == 'focus'
    assert not any(r.role.native.isVisibleTo(r) for r in user.rows)
    assert not any(r.range.native.isVisibleTo(r) for r in user.rows)
    user.fuse()

    fused = [layer for layer in viewer.layers if layer.visible]
    assert set(fused) == viewer.layers.selection
    for layer, source, channel in zip(fused, sources, (0, 1), strict=True):
        assert layer.name == f'{source.name} fused'
        for same in ('colormap', 'blending', 'contrast_limits', 'units'):
            assert getattr(layer, same) == getattr(source, same)
        for t, z in [(0, 0), (2, 4), (1, 2)]:
            point = source.data_to_world((t, z, 20, 24))
            viewer.dims.point = point
            value = layer.get_value(point, world=True)
            assert value == pytest.approx(sharp[t, channel, 20, 24], abs=100)
    assert viewer.dims.nsteps[:2] == (3, 5)

    path = tmp_path / 'projection.tif'
    viewer.layers.save(str(path), selected=True, plugin=PLUGIN)
    saved = nf.read(path)
    assert (saved.axes, saved.units) == ('tcyx', 'um')
    assert errors(saved.data, sharp).max() < 20
    np.testing.assert_allclose(saved.spacing, 0.5)
    np.testing.assert_allclose(
        saved.affine[1::-1, 3], sources[0].extent.world[0, 2:]
    )
    names = saved.metadata.pop('channel_names')
    assert [name.removeprefix('image: ') for name in names] == [
        'DAPI',
        'actin',
    ]
    assert all(saved.metadata[key] == ABOUT[key] for key in [*ABOUT][1:])
    assert saved.metadata['recipe']['stack_axis'] == 'z'


def test_layers_split_by_napari_are_projected_and_two_views_are_not(
    viewer_model, stack, sharp
):
    channels = viewer_model.add_image(stack.data, channel_axis=1)
    fused = nf.fuse_layers(channels, preset='focus')
    assert errors(as_tcyx(fused), sharp).max() < 20
    views = [Image(volume) for volume in stack.data[0]]
    (merged,) = nf.fuse_layers(views, preset='focus')
    assert merged.data.shape == (5, 40, 48)
    assert len(nf.fuse_layers(views, preset='focus', stack_axis='z')) == 2


def test_channel_layers_stream_to_one_store(
    viewer_model, tmp_path, stack, sharp
):
    channels = viewer_model.add_image(
        stack.data, channel_axis=1, name=['a', 'b']
    )
    path = tmp_path / 'out.ome.zarr'
    *fused, _, depth = nf.fuse_layers(
        channels, preset='focus', output=path, source_map=True
    )
    assert errors(as_tcyx(fused), sharp).max() < 20
    assert np.median(np.asarray(layer_to_image(depth).data)) == 4
    stored = nf.read(path).metadata
    assert stored['channel_names'] == ['a', 'b']
    assert stored['channel_colours'] == ['FF00FF', '00FF00']


def test_the_dock_takes_every_channel_and_a_range(
    use, viewer_model, stack, sharp
):
    three = stack.data[:, [0, 1, 0]]
    viewer_model.add_image(three, channel_axis=1, visible=[False, True, True])
    user = use(viewer_model)
    assert len(user.rows) == 3
    user.dock.options.widgets['stack_range'].first.value = 2
    user.fuse()
    assert user.dock.settings.job().recipe.stack_range == (2, 5)
    found = errors(as_tcyx(user.layers[-3:-1]), sharp)
    assert found[1] < 20 < 150 < found[0]


def test_one_channel_decides_for_all(use, viewer_model, stack, sharp):
    viewer_model.add_image(stack.data, channel_axis=1, name=['DAPI', 'actin'])
    user = use(viewer_model)
    user.dock.options.widgets['focus_channel'].value = '2: actin'
    user.fuse()
    found = errors(as_tcyx(user.layers[-2:]), sharp)
    assert found[1] < 20 < 150 < found[0]
    user.dock.settings.apply(
        nf.Recipe('focus', stack_axis=1, stack_range=(1, 4))
    )
    recipe = user.dock.settings.job().recipe
    assert (recipe.stack_axis, recipe.stack_range) == ('z', (1, 4))
    assert recipe.focus_channel is None


def test_a_stack_is_offered_only_until_a_second_source_comes(
    use, viewer_model, stack
):
    user = use(viewer_model)
    user.dock.view.chosen = None
    user.dock.options['denoise'] = False
    for count, preset in [(1, 'focus'), (2, 'multimodal')]:
        viewer_model.add_image(stack.data[count, 0].copy())
        user.wait()
        assert user.dock.options['preset'] == preset
    assert user.dock.options['denoise'] is False
    viewer_model.layers.clear()
    viewer_model.add_layer(as_layer(mr()))
    user.wait()
    assert user.dock.options['preset'] == 'multimodal'


@pytest.mark.parametrize('calibration', [{}, {'unit': 'um', 'spacing': 2}])
def test_a_hyperstack_from_naparis_reader_is_checked_and_reopened(
    use, viewer_model, tmp_path, stack, sharp, calibration
):
    tifffile.imwrite(
        tmp_path / 'cells.tif',
        stack.data[0].swapaxes(0, 1),
        imagej=True,
        metadata={'axes': 'ZCYX', **calibration},
    )
    viewer_model.open(tmp_path / 'cells.tif', plugin='napari')
    user = use(viewer_model)
    assert "disagrees with the file's header" in user.status
    user.press('Reopen')
    user.fuse()
    fused = [[layer.data for layer in user.layers[-2:]]]
    assert errors(fused, sharp[:1]).max() < 20


def test_layers_on_different_grids_are_not_saved_as_channels(
    viewer_model, tmp_path
):
    viewer_model.add_image(np.ones((8, 8)))
    viewer_model.add_image(np.ones((8, 8)), scale=(2, 2))
    with pytest.raises(OSError, match='one by one'):
        viewer_model.layers.save(str(tmp_path / 'a.tif'), plugin=PLUGIN)


def test_frames_from_naparis_reader_keep_their_colour_profile(
    viewer_model, tmp_path
):
    profile = ImageCms.ImageCmsProfile(
        ImageCms.createProfile('sRGB')
    ).tobytes()
    frames = np.random.default_rng(0).integers(0, 255, (2, 40, 48, 3), 'u1')
    paths = [str(tmp_path / f'{number}.jpg') for number in (1, 2)]
    for path, frame in zip(paths, frames, strict=True):
        Picture.fromarray(frame).save(path, icc_profile=profile)
    layers = viewer_model.open(paths, plugin='napari')
    (fused,) = nf.fuse_layers(layers, preset='focus', registration='none')
    fused.save(str(tmp_path / 'sharp.png'), plugin=PLUGIN)
    with Picture.open(tmp_path / 'sharp.png') as saved:
        assert saved.info['icc_profile'] == profile


def test_the_sample_stack_is_sharper_projected_than_in_any_plane(viewer_model):
    channels = viewer_model.open_sample(PLUGIN, 'cells')
    fused = nf.fuse_layers(channels, preset='focus')
    assert [layer.colormap.name for layer in fused] == ['magenta', 'green']
    best_plane = channels[1].data.std(axis=(1, 2)).max()
    assert fused[1].data.std() > 1.2 * best_plane


def test_channel_layers_fuse_alike_however_they_are_joined(stack, monkeypatch):
    layers = [Layer.create(*layer) for layer in source_layers(stack)]
    in_memory = as_tcyx(nf.fuse_layers(layers, preset='focus'))
    monkeypatch.setattr(job, '_MAX_JOINED_BYTES', 0)
    lazily = as_tcyx(nf.fuse_layers(layers, preset='focus'))
    np.testing.assert_array_equal(in_memory, lazily)


def test_a_pair_fuses_after_a_stack_has_gone(viewer_model, use):
    planes = np.random.default_rng(0).random((4, 40, 40))
    viewer_model.add_image(planes)
    user = use(viewer_model)
    assert user.dock.options['preset'] == 'focus'
    user.dock.options['stack_range'] = 1, 3
    viewer_model.layers.clear()
    user.wait()
    for plane in planes[:2]:
        viewer_model.add_image(plane.copy())
    recipe = user.fuse().metadata['recipe']
    assert (recipe['preset'], recipe['stack_range']) == ('multimodal', None)


@pytest.mark.parametrize('dock_first', [False, True])
def test_a_tile_scan_is_one_press(viewer_model, use, tmp_path, dock_first):
    import tifffile
    from scipy import ndimage

    from napari_nsst_fusion.plugin.reader import read_layers

    scene = np.random.default_rng(0).integers(0, 999, (2, 40, 100), 'u2')
    blurred = ndimage.gaussian_filter(scene, (0, 2, 2))
    with tifffile.TiffWriter(path := tmp_path / 'scan.ome.tif') as file:
        for left in (0, 30, 60):
            planes = [scene, blurred][:: -1 if left == 30 else 1]
            sizes = {f'PhysicalSize{axis}': 1 for axis in 'XYZ'}
            place = {'PositionX': [left] * 4, 'PositionXUnit': ['µm'] * 4}
            file.write(
                np.stack(planes, axis=1)[..., left : left + 40],
                metadata={'axes': 'CZYX', 'Plane': place, **sizes},
            )
    user = dock_first and use(viewer_model)
    for layer in read_layers(str(path)):
        viewer_model.add_layer(Layer.create(*layer))
    user = user or use(viewer_model)
    assert user.preview().shape == (40, 100, 3)
    user.fuse()
    fused = [layer.data.squeeze() for layer in viewer_model.layers.selection]
    assert len(fused) == 2
    assert np.std(np.sum(fused, axis=0, dtype=float) - scene.sum(axis=0)) < 20


def test_the_dock_tells_of_a_frame_that_it_could_not_align(viewer_model, use):
    for frame in np.random.default_rng(0).random((2, 64, 64)):
        viewer_model.add_image(frame.copy())
    user = use(viewer_model)
    user.dock.options['preset'] = 'focus'
    user.preview()
    user.fuse()
    assert 'could not be aligned' in user.status
