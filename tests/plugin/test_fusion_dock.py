"""The dock's behaviour. Tests that need no canvas use a ViewerModel."""

import threading
import time
import warnings
from dataclasses import replace

import dask.array as da
import nibabel
import numpy as np
import pytest
from napari.layers import Labels
from plugin.dock_user import TIMEOUT
from plugin.scans import (
    PLUGIN,
    as_layer,
    focus_stack,
    mr,
    pet,
    save,
)
from qtpy.QtCore import QPointF
from qtpy.QtGui import QEnterEvent
from qtpy.QtWidgets import QApplication, QMenu, QTableView

import napari_nsst_fusion as nf
from napari_nsst_fusion import geometry
from napari_nsst_fusion.options import CT_WINDOWS, OPTIONS, PRESETS
from napari_nsst_fusion.plugin import gui
from napari_nsst_fusion.plugin.docks.fusion import slices
from napari_nsst_fusion.plugin.layers import job
from napari_nsst_fusion.plugin.layers.conversion import layer_to_image


@pytest.fixture
def user(use, viewer_model):
    return use(viewer_model, mr(), pet())


@pytest.fixture
def slow_mr():
    """A lazy MR whose slices are slow to read while `.slow` is set."""
    slow = threading.Event()

    def read(block):
        time.sleep(0.03 * slow.is_set())
        return block

    image = mr((40, 48, 60))
    lazy = da.from_array(image.data, (40, 48, 1)).map_blocks(read)
    yield replace(image, data=lazy), slow
    slow.clear()


def shown(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def on_screen(layer, viewer):
    index = np.round(layer.world_to_data(viewer.dims.point)).astype(int)
    axis = viewer.dims.order[0]
    return np.asarray(layer.data).take(index[axis], axis=axis)


def test_open_preview_fuse_score_save_and_reopen(viewer, use, tmp_path, qtbot):
    user = use(viewer)
    _, metrics = viewer.window.add_plugin_dock_widget(PLUGIN, 'Fusion metrics')
    paths = [save(i, tmp_path / f'{i.name}.nii.gz') for i in (mr(), pet())]
    sources = viewer.open(paths, plugin=PLUGIN)
    before = [layer.data.copy() for layer in sources]
    assert user.preview().shape == (48, 40, 3)
    assert user.rows[1].role.value == 'functional (auto)'
    assert user.dock.bar.estimate.text().startswith('10×48×40 RGB')

    fused = user.fuse()
    assert shown(viewer) == ['mr + pet']
    assert all(
        np.array_equal(a.data, b) for a, b in zip(sources, before, strict=True)
    )
    qtbot.waitUntil(lambda: 'mr + pet' in table_text(metrics), timeout=TIMEOUT)

    (path,) = fused.save(str(tmp_path / 'fused.nii.gz'), plugin=PLUGIN)
    np.testing.assert_allclose(
        nibabel.load(path).affine, mr().affine, atol=1e-4
    )
    (reopened,) = viewer.open(path, plugin=PLUGIN)
    np.testing.assert_allclose(
        reopened.extent.world, fused.extent.world, atol=1e-3
    )
    assert reopened.metadata['recipe'] == fused.metadata['recipe']


def table_text(widget):
    model = widget.findChild(QTableView).model()
    return [
        model.index(row, column).data()
        for row in range(model.rowCount())
        for column in range(model.columnCount())
    ]


def test_cancel_scroll_and_delete_during_a_run(viewer, use, slow_mr):
    image, slow = slow_mr
    user = use(viewer, image, pet())
    expected = nf.fuse_layers(viewer.layers[:2], colormap='inferno')[0].data
    user.dock.view.chosen = None
    user.rows[0].range.chosen = None
    viewer.layers['mr'].name = 'lazy'
    slow.set()
    user.start_a_run()
    user.press('Cancel')
    assert (user.status, len(viewer.layers)) == ('Cancelled.', 2)

    user.start_a_run()
    for step in range(0, 60, 6):
        viewer.dims.set_current_step(0, step)
        QApplication.processEvents()
    viewer.layers.remove('pet')
    slow.clear()
    user.wait()
    np.testing.assert_allclose(
        viewer.layers['lazy + pet'].data, expected, atol=1e-5
    )
    assert "'pet' was deleted" in user.status


def test_closing_the_dock_stops_a_run(viewer, use, slow_mr, qtbot):
    image, slow = slow_mr
    user = use(viewer, image, pet())
    viewer.layers['mr'].name = 'lazy'
    slow.set()
    user.start_a_run()
    viewer.window.remove_dock_widget(user.dock)
    user.wait()
    viewer.add_image(np.eye(4))
    viewer.dims.set_current_step(0, 3)
    assert [layer.name for layer in viewer.layers] == ['lazy', 'pet', 'Image']


def test_the_sample_opens_fused_with_its_docks(
    make_napari_viewer, monkeypatch, qtbot
):
    from napari_nsst_fusion.plugin import phantom, sample

    monkeypatch.setattr(
        sample, 'head_phantom', lambda: phantom.head_phantom(4)
    )
    monkeypatch.setattr('napari.Viewer', lambda **k: window)
    window = make_napari_viewer(show=True)
    viewer = gui.open_viewer(sample=True)
    dock = viewer.window.dock_widgets[f'Fusion ({PLUGIN})']
    qtbot.waitUntil(lambda: dock.idle, timeout=TIMEOUT)
    assert viewer.layers[-1].name == 'T1 + PET'
    assert viewer.layers[-1].rgb
    assert len(viewer.window.dock_widgets) == 3

    layers_menu = viewer.window.layers_menu.findChildren(QMenu)
    offering = {
        menu.title()
        for menu in layers_menu
        if any(
            action.text().startswith('Fusion (') for action in menu.actions()
        )
    }
    assert offering == {'Filter', 'Register', 'Project'}

    dock.options.details.toggleButton().click()
    for theme in ('dark', 'light'):
        viewer.theme = theme
        needed = dock.window().minimumSizeHint()
        assert needed.width() <= 1366
        # A title bar and a task bar take the rest of 768 pixels.
        assert needed.height() <= 700
    red, _, blue = viewer.screenshot(flash=False)[..., :3].astype(int).T
    assert (red > blue + 60).any()


def test_without_a_display_the_gui_says_so(monkeypatch):
    monkeypatch.setattr('sys.platform', 'linux')
    for name in ('DISPLAY', 'WAYLAND_DISPLAY', 'QT_QPA_PLATFORM'):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(nf.FusionError, match='no display'):
        gui.open_viewer()


def test_the_preview_is_that_slice_of_the_result(user):
    viewer = user.viewer
    user.rows[1].weight.value = 2
    user.rows[0].range.chosen = 'contrast limits'
    viewer.layers['mr'].contrast_limits = (300, 700)
    user.dock.options['denoise'] = False
    previews = {}
    for order, step in [((0, 1, 2), 3), ((0, 1, 2), 7), ((1, 0, 2), 30)]:
        viewer.dims.order = order
        viewer.dims.set_current_step(order[0], step)
        previews[order, viewer.dims.point] = user.preview()
    fused = user.fuse()
    recipe = fused.metadata['nsst_fusion']['recipe']
    assert (recipe.limits[0], recipe.weights[1]) == ((300, 700), 2)
    for (viewer.dims.order, viewer.dims.point), seen in previews.items():
        np.testing.assert_allclose(seen, on_screen(fused, viewer), atol=1e-5)


def test_the_dock_says_when_it_waits_for_a_compiler(user):
    from numba.core import event

    shown = threading.Event()

    def compile_slowly():
        with event.trigger_event('numba:compile'):
            return shown.wait(30)

    user.dock.runner.progressed.connect(
        lambda stage, _: stage.startswith('Compiling') and shown.set()
    )
    user.dock.run(compile_slowly, lambda _: None)
    user.wait()
    assert shown.is_set()


def test_the_default_colour_map_is_no_cause_for_a_note(use, viewer_model):
    user = use(viewer_model, mr(), replace(mr(), name='other mr'))
    user.fuse()
    assert 'no effect' not in user.status


def test_only_the_options_of_the_method_are_shown(user):
    lowpass = user.dock.options.widgets['lowpass'].native
    assert not lowpass.isHidden()
    user.dock.options['preset'] = 'views'
    user.wait()
    assert lowpass.isHidden()


def test_the_preview_gives_way_to_the_result_until_a_change(user):
    first = user.preview()
    user.fuse()
    assert shown(user.viewer) == ['mr + pet']
    user.dock.options['colormap'] = 'viridis'
    assert np.abs(user.preview() - first).max() > 0.1
    assert shown(user.viewer) == ['mr + pet', 'Preview (fused)']
    user.layers.pop()
    user.wait()
    assert (user.dock.view.chosen, len(user.layers)) == (None, 3)


def test_the_preview_follows_time(use, viewer_model):
    uptake = pet()
    dynamic = replace(
        uptake,
        data=np.stack([uptake.data * gain for gain in (0.1, 0.5, 1)], -1),
        axes='xyzt',
    )
    user = use(viewer_model, mr(), dynamic)
    previews = []
    for frame in range(3):
        viewer_model.dims.point = (frame, -1.5, 0, 0)
        previews.append(user.preview())
    fused = user.fuse()
    assert fused.axis_labels == ('t', 'axial', 'coronal', 'sagittal')
    np.testing.assert_allclose(previews, fused.data[:, 4], atol=1e-5)


def test_a_view_too_costly_to_preview_says_so_until_it_changes(
    user, monkeypatch
):
    monkeypatch.setattr(slices, 'MAX_PREVIEW_PIXELS', 48 * 40)
    user.viewer.dims.order = (1, 0, 2)
    user.wait()
    assert 'too much' in user.status
    assert shown(user.viewer) == ['mr', 'pet']
    user.viewer.dims.order = (0, 1, 2)
    user.wait()
    assert (user.status, shown(user.viewer)[2:]) == ('', ['Preview (fused)'])


def test_registration_runs_once_for_previews_and_the_run(user, monkeypatch):
    calls = []

    def register_all(images, reference, transforms, **_):
        calls.extend(t for t in transforms[1:] if t is None)
        return [None, np.eye(4) + np.eye(4, k=3) * 5]

    monkeypatch.setattr(geometry.alignment, 'register_all', register_all)
    user.dock.options['registration'] = 'rigid'
    user.wait()
    user.rows[0].weight.value = 2
    user.fuse()
    assert len(calls) == 1
    assert not user.layers['pet aligned'].visible


def test_two_anatomical_sources_stay_grey(use, viewer_model):
    ct = replace(mr(seed=1), name='ct', metadata={'modality': 'CT'})
    user = use(viewer_model, mr(), ct)
    assert 'RGB' not in user.dock.bar.estimate.text()
    assert not user.fuse().rgb


def test_the_alignment_checks_show_a_shift(use, viewer_model):
    user = use(viewer_model, mr(), replace(mr(), name='again'))
    user.dock.view.chosen = 'overlay'
    assert np.ptp(user.preview(), axis=-1).max() < 1e-6
    user.dock.view.chosen = 'checkerboard'
    agreeing = user.preview()
    moved = user.layers['again']
    moved.translate = moved.translate + [0, 3, 0]
    changed = np.abs(user.preview() - agreeing) > 1e-6
    assert 0.45 < changed.mean() <= 0.5
    user.dock.view.chosen = 'overlay'
    assert np.ptp(user.preview(), axis=-1).max() > 0.2


def test_renaming_reordering_and_deleting_never_swap_a_source(user):
    first, second = (row.layer for row in user.rows)
    user.viewer.add_layer(as_layer(replace(mr(seed=2), name='other')))
    first.name, second.name = 'was mr', 'mr'
    user.layers.move(0, len(user.layers))
    assert [row.layer for row in user.rows] == [first, second]
    assert [row.layer_box.value for row in user.rows] == ['was mr', 'mr']

    user.layers.remove(second)
    user.viewer.add_layer(as_layer(mr()))
    user.press('Fuse')
    assert user.rows[1].layer is None
    assert "'mr' was deleted" in user.status
    assert user.dock.preview.layer is None


def test_rows_keep_their_settings_as_they_move(user):
    assert user.dock.options.widgets['reference'].value == 'mr (auto)'
    user.rows[1].weight.value = 3
    user.wait()
    user.dock.options['reference'] = user.rows[1]
    user.press('↑', within=user.rows[1])
    recipe = user.dock.settings.job().recipe
    assert (recipe.weights, recipe.reference) == ((3, None), 0)

    user.viewer.add_layer(as_layer(replace(mr(seed=2), name='flair')))
    user.layers.select_all()
    user.press('Use selected')
    assert [row.layer.name for row in user.rows] == ['mr', 'pet', 'flair']
    assert user.dock.settings.job().recipe.weights == (None, 3, None)
    user.press('✕', within=user.rows[0])
    assert user.fuse().name == 'pet + flair'


def test_the_next_case_fills_the_rows_once_the_last_is_closed(user):
    user.layers.clear()
    user.wait()
    assert user.status.startswith('Open two')
    for image in (mr(seed=5), pet()):
        user.viewer.add_layer(as_layer(image))
    assert user.preview().any()
    assert user.fuse().name == 'mr + pet'


def test_frames_opened_together_all_get_rows(use, viewer_model, tmp_path):
    user = use(viewer_model)
    user.dock.options['preset'] = 'focus'
    for number, frame in enumerate(focus_stack()[0]):
        np.save(tmp_path / f'{number}.npy', frame)
    viewer_model.open(sorted(tmp_path.iterdir()), plugin='napari')
    assert user.fuse().name == '0 + 1 + 2'


@pytest.mark.parametrize('dock_first', [False, True])
def test_scans_opened_together_all_get_rows_but_a_mask_gets_none(
    use, viewer_model, tmp_path, dock_first
):
    names = ['t1', 't2', 'tumour', 'flair']
    images = [mr(seed=seed) for seed in range(4)]
    inside = np.zeros(images[2].shape, 'f4')
    inside[5:15, 5:15, 5:15] = 1
    images[2] = replace(images[2], data=inside, metadata={'space': 'RAS'})
    paths = [tmp_path / f'{name}.nii' for name in names]
    for path, image in zip(paths, images, strict=True):
        nf.write(path, image)
    user = use(viewer_model) if dock_first else None
    for path in paths:
        viewer_model.open(path, plugin='napari-nsst-fusion')
    user = user or use(viewer_model)
    assert [row.layer.name for row in user.rows] == ['t1', 't2', 'flair']
    assert isinstance(viewer_model.layers['tumour'], Labels)


def test_ct_windows_are_offered_for_ct_alone(use, viewer_model):
    ct = mr(seed=1)
    ct = replace(ct, name='ct', metadata=ct.metadata | {'modality': 'CT'})
    user = use(viewer_model, ct, mr())
    assert 'CT bone' not in user.rows[1].range.choices
    user.rows[0].range.value = 'CT bone'
    assert user.dock.settings.job().recipe.limits == (CT_WINDOWS['bone'], None)


def test_mr_contrasts_are_tinted_until_that_is_turned_off(use, viewer_model):
    user = use(viewer_model, mr(), replace(mr(seed=1), name='t2'))
    assert user.preview().shape == (48, 40, 3)
    assert user.fuse().metadata['recipe']['tints'] == ['auto', 'auto']
    user.dock.options.widgets['grey'].value = True
    assert not user.fuse().rgb


def test_every_option_has_a_widget_and_presets_set_them(user):
    options = user.dock.options
    shared = {n for n, o in OPTIONS.items() if not o.per_source}
    assert set(options.widgets) == shared - {'channel_axis'} | {'tints'}
    assert all(widget.tooltip for widget in options.widgets.values())
    for preset in PRESETS:
        options['preset'] = preset
        recipe = user.dock.settings.job().recipe.replace(colormap=None)
        assert recipe == nf.Recipe(preset)


def test_a_rule_registered_while_the_dock_is_open_can_be_chosen(user, rules):
    nf.register_rule('first', lambda bands, scale: bands[0], help='is blind')
    before = user.preview()
    QApplication.sendEvent(user.dock, QEnterEvent(*[QPointF()] * 3))
    widget = user.dock.options.widgets['rule']
    assert 'first is blind' in widget.tooltip
    widget.value = 'first'
    assert np.abs(user.preview() - before).max() > 0.01
    assert user.fuse().metadata['recipe']['rule'] == 'first'


def test_the_device_reaches_the_engine(user):
    if 'gpu' in user.dock.settings.device.choices:
        pytest.skip('a GPU may be at hand, so nothing would be refused')
    user.dock.settings.device.admit('gpu', 'gpu')
    user.press('Fuse')
    assert 'gpu' in user.status.lower()
    assert shown(user.viewer) == ['mr', 'pet']


def test_a_mistyped_option_is_one_sentence(user):
    user.dock.options['directions'] = '4, five'
    user.press('Fuse')
    assert user.status.startswith('"Directions: 4, five" is not valid')
    user.dock.options['directions'] = '4 6'
    assert user.fuse().metadata['recipe']['directions'] == [4, 6]


def test_a_focus_stack_from_one_layer_and_its_map_on_another(
    use, viewer_model
):
    stack, sharp = focus_stack()
    viewer_model.add_image(stack, name='cells')
    user = use(viewer_model)
    assert user.dock.options['preset'] == 'focus'
    user.dock.settings.source_map.value = True
    fused = user.fuse()
    assert np.corrcoef(fused.data.ravel(), sharp.ravel())[0, 1] > 0.95
    assert fused.data.dtype == np.uint16
    assert isinstance(depth := user.layers[-1], Labels)

    depth.data[:8] = 3
    other = np.ones_like(stack) * [[[10]], [[20]], [[30]]]
    viewer_model.add_image(other, name='nuclei')
    assert user.rows[1].layer is None
    user.rows[0].layer_box.value = 'nuclei'
    user.press('Apply')
    np.testing.assert_allclose(user.layers[-1].data[[1, 30], 10], [30, 10])


def test_a_result_too_big_for_memory_goes_to_a_store(
    user, tmp_path, monkeypatch
):
    expected = user.preview()
    monkeypatch.setattr(job, '_SHARE_OF_FREE_MEMORY', 0)
    user.dock.on_change()
    user.wait()
    assert 'OME-Zarr' in user.dock.bar.estimate.text()
    fused = user.fuse(tmp_path / 'big')
    assert (tmp_path / 'big.ome.zarr').is_dir()
    assert 'OME-Zarr has no field for a flipped' in user.status
    stored = on_screen(
        as_layer(nf.read(tmp_path / 'big.ome.zarr')), user.viewer
    )
    np.testing.assert_allclose(stored, expected, atol=1e-5)
    assert isinstance(fused.data, da.Array)
    user.press('Copy as Python')
    assert "output='fused.ome.zarr'" in QApplication.clipboard().text()


def test_another_readers_layers_are_reported_and_reopened(
    use, viewer_model, tmp_path
):
    paths = [save(i, tmp_path / f'{i.name}.nii') for i in (mr(), pet())]
    viewer_model.open(paths, plugin='napari')
    user = use(viewer_model)
    user.press('Fuse')
    assert "disagrees with the file's header" in user.status
    assert len(user.layers) == 2
    user.press('Reopen')
    expected = nf.fuse_images(list(map(nf.read, paths)), colormap='inferno')
    np.testing.assert_allclose(
        layer_to_image(user.fuse()).data, expected.image.data, atol=1e-5
    )
    assert shown(user.viewer) == ['mr + pet']


def test_transforms_are_imported_and_exported(user, tmp_path):
    shift = np.eye(4) + np.eye(4, k=3) * 6
    geometry.write_transform(tmp_path / 'in.tfm', shift)
    user.press('Import', tmp_path / 'in.tfm')
    by_file = user.preview()
    user.press('Clear')
    assert np.abs(user.preview() - by_file).max() > 0.1

    # The same by hand: the PET moves 6 mm to the patient's left.
    uptake = user.layers['pet']
    uptake.translate = uptake.translate + [0, 0, 6]
    np.testing.assert_allclose(user.preview(), by_file, atol=1e-4)
    user.press('Export', tmp_path / 'out.tfm')
    exported = geometry.read_transform(tmp_path / 'out.tfm')
    np.testing.assert_allclose(exported, shift, atol=1e-9)


def test_transform_files_are_in_millimetres_for_any_layers(user, tmp_path):
    shift = np.eye(4) + np.eye(4, k=3) * 0.006
    geometry.write_transform(tmp_path / 'in.tfm', shift)
    with warnings.catch_warnings(action='ignore'):
        for name in ('mr', 'pet'):
            user.layers[name].units = 'um'
    user.press('Import', tmp_path / 'in.tfm')
    by_file = user.preview()
    user.press('Export', tmp_path / 'out.tfm')
    exported = geometry.read_transform(tmp_path / 'out.tfm')
    np.testing.assert_allclose(exported, shift, atol=1e-9)
    user.press('Clear')
    uptake = user.layers['pet']
    uptake.translate = uptake.translate + [0, 0, 6]
    np.testing.assert_allclose(user.preview(), by_file, atol=1e-4)


def test_a_start_is_typed_or_imported(user, tmp_path, qtbot):
    def recipe():
        return user.dock.settings.job().recipe

    box = user.dock.transforms.start
    qtbot.keyClicks(box.native, 'Z 3\r')
    assert (recipe().starts, recipe().registration) == ((None, 'z3'), 'rigid')
    assert box.value == 'z3'
    shift = np.eye(4) + np.eye(4, k=3) * 6
    geometry.write_transform(tmp_path / 'rough.tfm', shift)
    user.press('File', tmp_path / 'rough.tfm')
    np.testing.assert_allclose(recipe().starts[1], shift)
    assert recipe().transforms is None
    user.press('Clear')
    assert recipe().starts is None


def test_a_recipe_carries_settings_but_not_found_values(user, tmp_path):
    options = user.dock.options
    options['preset'], options['colormap'] = 'paper', 'cividis'
    options.widgets['plane_axes'].value = 'coronal'
    user.rows[1].apply('functional', (0.5, 12.25), None, 1.234, None)
    chosen = user.dock.settings.job().recipe
    assert chosen.plane_axes == (0, 2)
    fused = user.fuse()
    user.press('Save recipe', tmp_path / 'recipe.json')
    assert nf.Recipe.load(tmp_path / 'recipe.json').limits[0] is not None

    for button in ('Load recipe', "Take the selected result's"):
        options['preset'], options['plane_axes'] = 'multimodal', None
        user.rows[1].apply(None, None, None, None, None)
        user.layers.selection.active = fused
        user.press(button, tmp_path / 'recipe.json')
        assert user.dock.settings.job().recipe == chosen


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('{"weights": [1, 2, 3], "preset": "paper"}', '3 entries'),
        ('{', 'JSON'),
    ],
)
def test_a_recipe_that_does_not_fit_changes_nothing(
    user, tmp_path, text, message
):
    before = user.dock.settings.job()
    (tmp_path / 'recipe.json').write_text(text)
    user.press('Load recipe', tmp_path / 'recipe.json')
    assert message in user.status
    assert user.dock.settings.job() == before


def test_copied_python_repeats_the_run(use, viewer_model, tmp_path):
    folder = tmp_path / "it's é; print(1)"
    folder.mkdir()
    paths = [save(i, folder / f'{i.name}.nii') for i in (mr(), pet())]
    layers = viewer_model.open(paths, plugin=PLUGIN)
    user = use(viewer_model)
    user.rows[1].weight.value = 1.5
    fused = layer_to_image(user.fuse())
    user.press('Copy as Python')
    exec(QApplication.clipboard().text(), names := {})
    np.testing.assert_allclose(
        names['result'].image.data, fused.data, atol=1e-5
    )

    layers[0].name = "x']; raise SystemExit #\n\\"
    layers[1].translate = layers[1].translate + 2
    fused = user.fuse()
    user.press('Copy as Python')
    exec(QApplication.clipboard().text(), names := {'viewer': viewer_model})
    np.testing.assert_array_equal(names['layers'][0].data, fused.data)


@pytest.mark.parametrize('has_room', [True, False])
def test_an_edit_in_place_does_not_reach_a_run(
    use, viewer_model, slow_mr, has_room, monkeypatch
):
    image, slow = slow_mr
    user = use(viewer_model, image, pet())
    expected = nf.fuse_layers(user.layers[:2], colormap='inferno')[0].data
    if not has_room:
        nbytes = user.layers['pet'].data.nbytes
        monkeypatch.setattr(job, 'has_room_for', lambda size: size != nbytes)
    user.layers['mr'].name = 'lazy'
    slow.set()
    user.start_a_run()
    user.layers['pet'].data[...] = 0
    slow.clear()
    user.wait()
    if has_room:
        fused = user.layers['lazy + pet'].data
        np.testing.assert_allclose(fused, expected, atol=1e-5)
    else:
        assert "'pet' was edited during the run" in user.status


def test_an_edit_in_place_reaches_the_next_run_and_its_script(
    use, viewer_model, tmp_path
):
    paths = [save(i, tmp_path / f'{i.name}.nii') for i in (mr(), pet())]
    layers = viewer_model.open(paths, plugin=PLUGIN)
    user = use(viewer_model)
    before = user.fuse().metadata['recipe']['limits']
    layers[1].data[...] *= 2
    fused = user.fuse()
    assert fused.metadata['recipe']['limits'][1][1] == 2 * before[1][1]
    user.press('Copy as Python')
    exec(QApplication.clipboard().text(), names := {'viewer': viewer_model})
    np.testing.assert_array_equal(names['layers'][0].data, fused.data)


def test_consent_to_different_patients_ends_with_the_sources(user):
    user.dock.options['accept_patients'] = True
    assert user.dock.settings.job().recipe.accept_patients
    user.rows[1].set_layer(user.viewer.add_layer(as_layer(mr(seed=3))))
    assert not user.dock.settings.job().recipe.accept_patients


def test_a_loaded_recipe_follows_its_sources_into_another_order(
    user, tmp_path
):
    user.dock.view.chosen = None
    user.rows[1].weight.value = 3
    user.press('Save recipe', tmp_path / 'recipe.json')
    user.rows[1].weight.value = 1
    user.press('↑', within=user.rows[1])
    user.press('Load recipe', tmp_path / 'recipe.json')
    assert user.rows[0].layer.name == 'pet'
    assert user.dock.settings.job().recipe.weights == (3, None)


def test_choices_for_some_scans_do_not_outlive_them(user):
    user.dock.view.chosen = None
    options = user.dock.options
    options['registration'], options['grid'] = 'rigid', 'union'
    user.rows[0].role.chosen = 'functional'
    user.wait()
    for row, kept in zip(user.rows, ('rigid', 'none'), strict=True):
        options['accept_frames'] = options['suv'] = True
        row.set_layer(user.viewer.add_layer(as_layer(mr(seed=3))))
        recipe = user.dock.settings.job().recipe
        assert (recipe.registration, recipe.accept_frames) == (kept, False)
    assert (recipe.suv, recipe.grid, recipe.roles) == (False, None, None)


def test_consent_holds_from_the_preview_to_the_run(user):
    for number, row in enumerate(user.rows):
        row.layer.metadata['frame_of_reference'] = f'1.{number}'
        row.layer_changed.emit()
    user.wait()
    assert 'different DICOM frames' in user.status
    user.dock.options['accept_frames'] = True
    user.preview()
    assert 'accept_frames' in user.fuse().metadata['recipe']['automatic']


def test_a_recipe_gets_its_ending_and_replaces_nothing_unasked(user, tmp_path):
    user.press('Save recipe', tmp_path / 'mine')
    assert user.status == 'Saved mine.json.'
    user.press('Save recipe', tmp_path / 'mine')
    assert 'mine.json exists' in user.status
