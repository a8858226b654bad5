"""Reading a result: what shows, the numbers, the sides and the planes."""

import gc
import gzip
import warnings
from dataclasses import replace
from unittest.mock import Mock

import dask.array as da
import numpy as np
import pytest
from napari.layers import Layer
from plugin.dock_user import TIMEOUT
from plugin.scans import LESION, PLUGIN, allow_losses, as_layer, mr, pet, save
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication

import napari_nsst_fusion as nf
from napari_nsst_fusion.io.formats.dicom.suv import SUV_KEY, SuvFactors
from napari_nsst_fusion.io.labels import Region, with_regions
from napari_nsst_fusion.plugin.docks.metrics.dock import MetricsDock
from napari_nsst_fusion.plugin.docks.reading.dock import ReadingDock
from napari_nsst_fusion.plugin.layers.directions import side_letters
from napari_nsst_fusion.plugin.layers.readout import number
from napari_nsst_fusion.plugin.reader import source_layers

#: The centre of the PET's hottest voxel, and of the MR's voxel nearest it,
#: along napari's axes: inferior, posterior, left.
HOTTEST = np.array([-4.5, 4.5, -7.5])


def dosed_pet():
    """A PET with one hottest voxel, whose SUV is a quarter of its value."""
    image = pet()
    image.data[10, 10, 7] = 40
    factors = SuvFactors(np.full((1, 1), 0.25), '', np.eye(4), 'Bq/ml', None)
    about = {'value_units': 'Bq/ml', SUV_KEY: factors}
    return replace(image, metadata=image.metadata | about)


def fused_in(viewer, *images, **options):
    layers = [viewer.add_layer(as_layer(image)) for image in images]
    options = {'colormap': 'inferno', 'aligned': False} | options
    return nf.fuse_layers(layers, viewer=viewer, **options)[0]


def visible(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


class Reader:
    def __init__(self, viewer, qtbot, dock=None):
        self.viewer, self.qtbot = viewer, qtbot
        self.dock = dock or ReadingDock(viewer)
        if dock is None:
            qtbot.addWidget(self.dock)
        self.wait()

    def wait(self):
        self.qtbot.waitUntil(lambda: self.dock.idle, timeout=TIMEOUT)

    def hover(self, point):
        self.viewer.mouse_over_canvas = True
        self.viewer.cursor.position = tuple(point)
        self.viewer.update_status_from_cursor()
        self.wait()
        return self.viewer.status['coordinates']

    def measure(self, region):
        self.wait()
        self.dock.region.chosen = region
        self.wait()
        return self.dock.table.cells


def test_a_result_hides_its_sources_until_it_goes(viewer_model):
    viewer = viewer_model
    first = fused_in(viewer, mr(), pet())
    assert visible(viewer) == ['mr + pet']
    first.visible = False
    assert visible(viewer) == ['mr', 'pet']
    viewer.layers['pet'].visible = False
    first.visible = True
    (second,) = nf.fuse_layers(viewer.layers[:2], viewer=viewer)
    assert visible(viewer) == [second.name]
    viewer.layers.remove(second)
    assert visible(viewer) == [first.name]
    (third,) = nf.fuse_layers(viewer.layers[:2], viewer=viewer)
    viewer.layers.remove(first)
    assert visible(viewer) == [third.name]
    viewer.layers.remove(third)
    assert visible(viewer) == ['mr']


@pytest.mark.parametrize('lazy', [False, True])
def test_the_hottest_voxel_and_the_cursor(viewer_model, qtbot, lazy):
    source = dosed_pet()
    if lazy:
        source = replace(source, data=da.from_array(source.data, 8))
    limits = [None, (0, 2)]
    fused = fused_in(viewer_model, mr(), source, suv=True, limits=limits)
    reader = Reader(viewer_model, qtbot)
    reader.dock.hottest.native.click()
    reader.wait()
    np.testing.assert_allclose(viewer_model.dims.point, HOTTEST)
    own = f'mr: {number(mr().data[12, 19, 6])}    pet: 10 SUV (g/ml)'
    assert reader.hover(HOTTEST).endswith(f']    {own}')
    assert 'pet:' not in reader.hover(HOTTEST + 100)
    reader.hover(HOTTEST)
    viewer_model.status = ''
    assert viewer_model.status == ''
    ((title, bar),) = reader.dock.bars.bars
    assert (title, bar.ticks[-1]) == ('pet: 0 to 2 SUV (g/ml)', 2)

    fused.translate = fused.translate + np.array([0, 100, 0])
    reader.wait()
    assert reader.hover(HOTTEST + np.array([0, 100, 0])).endswith(own)


def test_regions_are_measured_as_they_are_drawn(viewer_model, qtbot):
    fused = fused_in(viewer_model, mr(), dosed_pet(), limits=[None, (0, 1)])
    reader = Reader(viewer_model, qtbot)
    mask = replace(pet(), data=np.zeros(pet().shape, np.uint8), name='mask')
    mask.data[10, 10, 7] = 2
    labels = viewer_model.add_layer(as_layer(mask, labels=True))
    anatomy, uptake = reader.measure(labels)
    assert uptake[:5] + uptake[6:] == [
        *['2', 'pet', '40', '40', '0', '0.027', '1.08', 'Bq/ml']
    ]
    under = mr().data[11:14, 18:21, 6]
    assert anatomy[2:4] == [number(under.max()), number(under.mean())]
    labels.fill(labels.world_to_data(HOTTEST).round(), 5)
    assert reader.measure(labels)[-1][:3] == ['5', 'pet', '40']

    qtbot.keyClick(reader.dock.table, 'c', Qt.KeyboardModifier.ControlModifier)
    assert '5\tpet\t40.0\t40.0\t0.0' in QApplication.clipboard().text()

    corners = [(0, -1.4, -1.4), (0, -1.4, 1.4), (0, 1.4, 1.4), (0, 1.4, -1.4)]
    shapes = viewer_model.add_shapes(
        [HOTTEST + corners], units=fused.units, axis_labels=fused.axis_labels
    )
    assert reader.measure(shapes)[1][2:] == uptake[2:]


def test_outlines_follow_their_scan_and_uptake_fades(viewer_model, qtbot):
    viewer, source = viewer_model, dosed_pet()
    source.data[10, 10, 8] = 30
    mask = replace(source, data=(source.data > 5).astype('u1'), metadata={})
    mask = with_regions(mask, [Region(1, 'mass', 'FF8000')])
    labels = viewer.add_layer(Layer.create(*source_layers(mask)[0]))
    np.testing.assert_allclose(labels.get_color(1), (1, 0.5, 0, 1), atol=0.01)
    move = np.eye(4) + 6 * np.eye(4, k=3)
    with warnings.catch_warnings(action='ignore', category=nf.FusionWarning):
        fused = fused_in(viewer, mr(), source, transforms=[None, move])
    assert (viewer.layers[-1], labels.contour) == (labels, 1)
    reader = Reader(viewer, qtbot)
    assert visible(viewer) == ['mr + pet', 'mass aligned']
    outline = viewer.layers[-1]
    middle = outline.data_to_world(np.argwhere(outline.data).mean(axis=0))
    np.testing.assert_allclose(middle, (0, 0, 6) - LESION[::-1], atol=0.5)

    assert reader.measure(labels)[1][:3] == ['mass', 'pet', '40']
    reader.dock.share.value = 70
    assert reader.measure(labels)[1][3:7:3] == ['35', '0.054']
    assert viewer.layers['mass narrowed'].data.sum() == 18
    reader.dock.fade.value = 25
    reader.wait()
    anatomy = viewer.layers[viewer.layers.index(fused) + 1]
    assert anatomy.opacity == 0.75
    shown = viewer.layers['mr'].data.ravel(), anatomy.data.ravel()
    assert np.corrcoef(*shown)[0, 1] > 0.95
    viewer.layers.remove(fused)
    reader.wait()
    assert visible(viewer) == ['mr', 'pet', 'mass']


def test_a_cropped_mask_lies_on_its_tilted_scan(viewer_model):
    scan = mr(tilt=20)
    layer = viewer_model.add_layer(as_layer(scan))
    corner = replace(scan, data=np.ones((4, 4, 2), 'u1'))
    (made,) = source_layers(with_regions(corner, []))
    extents = Layer.create(*made).extent.world, layer.extent.world
    assert np.isclose(*extents).any(axis=0).all()


def test_the_sides_follow_the_view_and_the_layer(viewer_model, qtbot):
    viewer = viewer_model
    layer = viewer.add_layer(as_layer(mr(tilt=8).rearranged('zxy', 'x')))
    reader = Reader(viewer, qtbot)

    def right_and_top():
        sides = ('middle_right', 'top_center')
        overlays = viewer.canvas.overlays
        return [overlays[f'nsst_fusion_{side}'].text for side in sides]

    assert right_and_top() == ['L', 'A']
    viewer.dims.order = (1, 0, 2)
    assert right_and_top() == ['L', 'S']
    viewer.dims.transpose()
    assert right_and_top() == ['I', 'R']
    viewer.scene.camera.orientation2d = 'up', 'left'
    assert right_and_top() == ['S', 'L']
    layer.scale = layer.scale * (1, 1, -1)
    reader.wait()
    assert right_and_top() == ['S', 'R']
    layer.visible = False
    viewer.add_image(np.zeros((4, 4, 4)), units=layer.units)
    assert side_letters(viewer) == {}


def test_the_planes_share_a_point_and_show_the_lesion_on_its_side(
    make_napari_viewer, qtbot, monkeypatch
):
    viewer = make_napari_viewer(show=True)
    fused_in(viewer, mr(), dosed_pet())
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, 'Reading')
    reader = Reader(viewer, qtbot, dock)
    dock.linked.value = True
    dock.go_to_hottest()
    with monkeypatch.context() as patch:
        # Each would hold the window up for a fifth of a second.
        patch.setattr(gc, 'collect', collect := Mock())
        reader.wait()
    collect.assert_not_called()
    coronal, sagittal, projection = dock.planes.panes
    assert [p.viewer.dims.order[0] for p in (coronal, sagittal)] == [1, 2]
    np.testing.assert_allclose(sagittal.viewer.dims.point, HOTTEST)

    # The lesion is on the right and towards the head, in any mirror.
    assert min(LESION[[0, 2]]) > 0
    model = projection.viewer
    qtbot.waitUntil(lambda: model.canvas.size[1] == projection.width())
    for horizontal in ('right', 'left'):
        model.scene.camera.orientation2d = 'down', horizontal
        letters = side_letters(model)
        for overlays in (model.canvas.overlays, model.scene.overlays):
            for overlay in overlays.values():
                overlay.visible = False
        grey = projection.screenshot(flash=False)[..., 0]
        row, column = np.argwhere(grey < 50).mean(0) / grey.shape
        side = 'middle_right' if column > 0.5 else 'middle_left'
        assert (letters[side], letters['top_center']) == ('R', 'S')
        assert row < 0.5

    canvas = coronal.canvas.native
    centre = QPoint(canvas.width() // 2, canvas.height() // 2)
    qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=centre)
    reader.wait()
    np.testing.assert_allclose(viewer.dims.point, (0, 4.5, 0), atol=1.6)
    assert sagittal.viewer.dims.point == viewer.dims.point

    far = np.eye(4, k=3) * 300
    fused_in(
        viewer, *(replace(i, affine=i.affine + far) for i in (mr(), pet()))
    )
    reader.wait()
    assert viewer.dims.point[2] == pytest.approx(-300, abs=1)
    for shown in viewer, *(pane.viewer for pane in dock.planes.panes):
        np.testing.assert_allclose(shown.cursor.position, viewer.dims.point)

    viewer.window.remove_dock_widget(dock)
    assert not any('nsst' in name for name in viewer.canvas.overlays)
    assert dock.planes.isHidden()
    assert not dock.planes.panes


def test_typed_ranges_and_suv_reach_the_recipe(use, viewer_model, qtbot):
    user = use(viewer_model, mr(), dosed_pet())
    row, suv = user.rows[1], user.dock.options.widgets['suv'].native

    def shown():
        user.wait()
        boxes = row.numbers
        return boxes.low.text(), boxes.high.text(), boxes.units.text()

    def type_high(text):
        row.numbers.high.selectAll()
        qtbot.keyClicks(row.numbers.high, text)
        qtbot.keyClick(row.numbers.high, Qt.Key.Key_Return)
        user.wait()

    found = nf.fuse_images([mr(), dosed_pet()]).recipe.limits[1][1]
    assert shown()[1:] == (number(found), 'Bq/ml')
    type_high('30')
    suv.click()
    assert shown()[1:] == (number(found / 4), 'SUV (g/ml)')
    for text, cause in (('2,5', 'not a number'), ('-1', 'not below')):
        type_high(text)
        assert cause in user.status
    type_high('2.5')
    recipe = user.fuse().metadata['nsst_fusion']['recipe'].for_other_sources()
    assert (recipe.suv, recipe.limits[1][1]) == (True, 2.5)

    row.layer.contrast_limits = 0, 20
    row.range.chosen = 'contrast limits'
    assert shown() == ('0', '5', 'SUV (g/ml)')
    assert user.dock.preview.layer.visible
    user.dock.settings.apply(recipe)
    assert shown()[1] == '2.5'


@allow_losses
def test_a_saved_result_finds_its_sources(use, viewer_model, qtbot, tmp_path):
    (tmp_path / 'raw').mkdir()
    paths = [
        save(mr(), tmp_path / 'mr.nii'),
        save(dosed_pet(), tmp_path / 'raw/pet.nii.gz'),
    ]
    # The same place with other values, and the same values in another place.
    save(pet(), tmp_path / 'a.nii')
    moved = replace(dosed_pet(), affine=pet().affine + np.eye(4, k=3) * 2)
    save(moved, tmp_path / 'b.nii')
    (tmp_path / 'c.nii').write_text('damaged')
    viewer_model.open(paths, plugin=PLUGIN)
    user = use(viewer_model)
    user.press('Save…', tmp_path / 'early.nrrd')
    assert 'press Fuse first' in user.status
    user.fuse()
    user.press('Save…', paths[0])
    assert 'would overwrite the input' in user.status
    user.press('Save…', tmp_path / 'out.xyz')
    assert '.ome.zarr' in user.status
    user.press('Save…', tmp_path / 'out.nii.gz')
    assert user.status.startswith('Saved out.nii.gz.')
    assert b'pet.nii' not in gzip.decompress(
        (tmp_path / 'out.nii.gz').read_bytes()
    )

    viewer = type(viewer_model)()
    viewer.open(tmp_path / 'out.nii.gz', plugin=PLUGIN)
    qtbot.addWidget(metrics := MetricsDock(viewer))
    reader = Reader(viewer, qtbot)
    viewer.dims.point = HOTTEST
    assert reader.hover(HOTTEST).endswith('pet: 40')
    ((_, bar),) = reader.dock.bars.bars
    assert bar.colours[-1, 0] > bar.colours[-1, 2] + 0.5
    qtbot.waitUntil(lambda: metrics.idle, timeout=TIMEOUT)
    assert metrics.table.rows[0].sources == 'mr, pet'
    assert metrics.table.rows[0].scores

    elsewhere = (tmp_path / 'raw').rename(tmp_path / '.hidden')
    viewer.layers.clear()
    viewer.open(tmp_path / 'out.nii.gz', plugin=PLUGIN)
    reader.wait()
    assert reader.dock.status.text().startswith('Source 2 of 2 was not found')
    viewer.open(elsewhere / 'pet.nii.gz', plugin=PLUGIN)
    reader.wait()
    assert [s.image.name for s in reader.dock.readout.sources] == ['mr', 'pet']
