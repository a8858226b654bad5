import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Image, Labels, Points
from plugin.scans import (
    LESION,
    PLUGIN,
    allow_losses,
    as_layer,
    focus_stack,
    mr,
    pet,
    save,
)

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.shearlet.method import Shearlet
from napari_nsst_fusion.plugin.layers import job
from napari_nsst_fusion.plugin.layers.conversion import (
    layer_to_image,
    snapshots,
)
from napari_nsst_fusion.plugin.layers.edits import digest_of, frozen
from napari_nsst_fusion.plugin.layers.source_maps import applied_layer


def test_layers_fuse_as_their_images_do():
    images = [mr(), pet()]
    (fused,) = nf.fuse_layers(list(map(as_layer, images)), colormap='inferno')
    expected = nf.fuse_images(images, colormap='inferno')
    result = layer_to_image(fused)
    np.testing.assert_array_equal(result.data, expected.image.data)
    np.testing.assert_allclose(result.affine, images[0].affine, atol=1e-9)
    assert fused.metadata['nsst_fusion']['recipe'] == expected.recipe


def test_the_result_lies_over_its_reference(viewer_model):
    layers = [viewer_model.add_layer(as_layer(i)) for i in (pet(), mr())]
    (fused,) = nf.fuse_layers(layers, viewer=viewer_model, colormap='inferno')
    assert viewer_model.layers[-1] is viewer_model.layers.selection.active
    assert (fused.name, fused.rgb) == ('pet + mr', True)
    assert fused.contrast_limits == [0, 1]
    assert fused.units == layers[1].units
    assert fused.axis_labels == layers[1].axis_labels
    np.testing.assert_allclose(fused.extent.world, layers[1].extent.world)


def test_a_layer_moved_by_hand_is_fused_where_it_is_shown():
    anatomy, uptake = as_layer(mr()), as_layer(pet())
    uptake.translate = uptake.translate + [0, -9, 12]
    anatomy.data = np.full_like(anatomy.data, 0.2)
    (fused,) = nf.fuse_layers(
        [anatomy, uptake], limits=[(0, 1), None], grey=True
    )
    peak = np.unravel_index(fused.data.argmax(), fused.data.shape)
    expected = -LESION[::-1] + [0, -9, 12]
    np.testing.assert_allclose(fused.data_to_world(peak), expected, atol=2)


def test_a_source_at_another_tilt_is_also_given_aligned():
    layers = [as_layer(mr(tilt=15)), as_layer(pet())]
    fused, aligned = nf.fuse_layers(layers)
    assert (aligned.name, aligned.visible) == ('pet aligned', False)
    np.testing.assert_allclose(aligned.extent.world, fused.extent.world)
    assert len(nf.fuse_layers(layers, aligned=False)) == 1


def test_a_stack_gives_a_plane_and_a_depth_map_for_other_channels():
    stack, sharp = focus_stack()
    place = {'scale': (2, 0.5, 0.5), 'units': 'um'}
    layer = Image(stack, colormap='green', **place)
    fused, depth = nf.fuse_layers(
        layer, preset='focus', stack_axis=0, source_map=True
    )
    assert np.corrcoef(fused.data.ravel(), sharp.ravel())[0, 1] > 0.95
    assert (fused.colormap.name, list(fused.scale)) == ('green', [0.5, 0.5])
    assert isinstance(depth, Labels)
    assert list(depth.data[24, [10, 48, 85]]) == [1, 2, 3]

    other = Image(np.ones_like(stack) * [[[10]], [[20]], [[30]]], **place)
    labels, source = snapshots([depth, other])
    data, keywords, _ = applied_layer(labels, [source], ())
    np.testing.assert_allclose(data[24, [10, 48, 85]], [10, 20, 30])
    assert list(keywords['scale']) == [0.5, 0.5]


def test_a_map_follows_the_alignment_that_it_was_made_with():
    layers = [as_layer(mr()), as_layer(mr(seed=1))]
    shift = np.eye(4) + np.eye(4, k=3) * 2
    with pytest.warns(nf.FusionWarning, match='does not fit'):
        _, labels, _ = nf.fuse_layers(
            layers, transforms=[None, shift], source_map=True
        )
    labels.data[:] = 2
    chosen, *sources = snapshots([labels, *layers])
    data, _, _ = applied_layer(chosen, sources, ())
    np.testing.assert_allclose(
        data[..., 2:], layers[1].data[..., :-2], atol=0.01
    )
    with pytest.raises(nf.FusionError, match='among 2 sources'):
        applied_layer(chosen, [*sources, sources[0]], ())


def test_a_misplaced_layer_of_another_reader_is_refused(
    viewer_model, tmp_path
):
    paths = [save(mr(seed=n), tmp_path / f'{n}.nii') for n in range(2)]
    layers = viewer_model.open(paths, plugin='napari')
    with pytest.raises(
        nf.FusionError, match="disagrees with the file's header"
    ):
        nf.fuse_layers(layers)
    (fused,) = nf.fuse_layers(layers, trust_layers=True)
    assert fused.data.shape == layers[0].data.shape


def test_another_readers_layer_that_agrees_is_fused(viewer_model, tmp_path):
    affine = np.diag([1.0, 2, 3, 1])
    images = [replace(mr(seed=n), affine=affine) for n in range(2)]
    paths = [save(i, tmp_path / f'{n}.nii') for n, i in enumerate(images)]
    layers = viewer_model.open(paths, plugin='napari', scale=(3, 2, 1))
    (fused,) = nf.fuse_layers(layers)
    assert list(fused.scale) == [3, 2, 1]


def test_a_bare_array_beside_a_scan_is_refused():
    scan = as_layer(mr())
    with pytest.raises(nf.FusionError, match='no scale or position'):
        nf.fuse_layers([scan, Image(scan.data.copy())])


@pytest.mark.parametrize(
    'layers', [[], [np.eye(4), np.eye(4)], [Image(np.eye(4)), Points()]]
)
def test_only_image_layers_are_taken(layers):
    with pytest.raises(nf.FusionError, match='give napari Image layers'):
        nf.fuse_layers(layers)


@allow_losses
def test_a_result_too_big_for_memory_needs_a_store(tmp_path, monkeypatch):
    layers = [as_layer(mr()), as_layer(pet())]
    (expected,) = nf.fuse_layers(layers)
    monkeypatch.setattr(job, '_SHARE_OF_FREE_MEMORY', 0)
    with pytest.raises(nf.FusionError, match='too big for memory'):
        nf.fuse_layers(layers)
    store = tmp_path / 'fused.ome.zarr'
    fused, labels = nf.fuse_layers(layers, output=store, source_map=True)
    np.testing.assert_allclose(fused.data, expected.data, atol=1e-5)
    np.testing.assert_allclose(fused.extent.world, expected.extent.world)
    assert fused.metadata['nsst_fusion']['result'].image.axes == 'xyzs'
    assert isinstance(labels, Labels)
    with pytest.raises(nf.FusionError, match='exists'):
        nf.fuse_layers(layers, output=store)


@allow_losses
def test_a_source_is_never_overwritten(viewer_model, tmp_path):
    store = tmp_path / 'mr.ome.zarr'
    nf.write(store, mr())
    layers = [*viewer_model.open(store, plugin=PLUGIN), as_layer(pet())]
    with pytest.raises(nf.FusionError, match='the input'):
        nf.fuse_layers(layers, output=store, overwrite=True)


def test_no_qt_is_needed():
    code = (
        'import sys; sys.modules.update(qtpy=None); '
        'from napari_nsst_fusion.plugin import fuse_layers, reader, writer'
    )
    assert subprocess.run([sys.executable, '-c', code]).returncode == 0


@allow_losses
def test_a_stored_source_map_costs_no_second_fusion(tmp_path, monkeypatch):
    planes, original = [], Shearlet.fuse_block

    def counted(self, blocks, *more, **keywords):
        planes.append(len(blocks[0]))
        return original(self, blocks, *more, **keywords)

    monkeypatch.setattr(Shearlet, 'fuse_block', counted)
    layers = [as_layer(mr()), as_layer(pet())]
    output = tmp_path / 'fused.ome.zarr'
    fused, labels = nf.fuse_layers(layers, source_map=True, output=output)
    assert np.asarray(labels.data).max() == 2
    assert sum(planes) == len(fused.data)


def test_a_source_that_changes_as_it_is_copied_is_refused():
    image = nf.SpatialImage(np.zeros((4, 4)), name='scan')
    digest = digest_of(image)
    image.data[0, 0] = 1
    with pytest.raises(nf.FusionError, match="'scan' was edited while"):
        frozen(image, digest)
