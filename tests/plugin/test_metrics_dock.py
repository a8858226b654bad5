import csv
import threading
from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Layer
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QApplication

import napari_nsst_fusion as nf
from napari_nsst_fusion.lazy.execution import report
from napari_nsst_fusion.metrics import METRICS
from napari_nsst_fusion.metrics.catalogue import CHECKS
from napari_nsst_fusion.plugin.docks.metrics import dock as dock_module
from napari_nsst_fusion.plugin.docks.metrics import runs
from napari_nsst_fusion.plugin.docks.metrics.dock import SLICE
from napari_nsst_fusion.plugin.docks.metrics.table import COLUMNS
from napari_nsst_fusion.plugin.layers.conversion import image_to_layer_data
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.workflow.comparison.scores import score_result


@pytest.fixture(scope='module')
def scans():
    t1, _, _, pet = head_phantom(spacing=6)
    # Stored as NIfTI stores it, so that no two orders of axes agree.
    t1 = replace(
        t1, data=t1.data.T, axes='xyz', affine=t1.affine[:, [2, 1, 0, 3]]
    )
    return t1, pet


@pytest.fixture
def dock(viewer):
    return viewer.window.add_plugin_dock_widget(
        'napari-nsst-fusion', 'Fusion metrics'
    )[1]


@pytest.fixture
def sources(viewer, scans):
    return [
        viewer.add_layer(Layer.create(*image_to_layer_data(image)))
        for image in scans
    ]


@pytest.fixture
def fused(viewer, sources):
    return nf.fuse_layers(
        sources, viewer=viewer, grey=True, auto_curves=False
    )[0]


@pytest.fixture
def settled(qtbot, dock):
    """Wait for the dock, and give its exported rows by layer."""

    def settled():
        qtbot.waitUntil(lambda: dock.idle, timeout=60_000)
        rows = csv.DictReader(dock.table.exported().splitlines())
        return {row['layer']: row for row in rows}

    return settled


def std_of(values):
    return pytest.approx(255 * float(np.std(values)), rel=1e-4)


def column_of(dock, key):
    table = dock.table
    return [table.item(n, COLUMNS.index(key)) for n in range(table.rowCount())]


def test_each_run_gets_a_row_beside_shared_controls(
    viewer, sources, fused, dock, settled
):
    paper = nf.fuse_layers(sources, viewer=viewer, preset='paper')[0]
    paper.name = 'as published'
    rows = settled()
    controls = ['pixel mean', 'pixel maximum', 'overlay']
    assert [*rows] == [fused.name, paper.name, *controls]
    assert dock.table.rowCount() == 5
    expected = score_result(fused.metadata['nsst_fusion']['result'])
    for key in METRICS:
        assert float(rows[fused.name][key]) == pytest.approx(expected[key])
    assert rows[paper.name]['settings'] == 'paper'

    for key, best in {'qabf': max, 'nabf': min}.items():
        values = [
            round(float(rows[layer.name][key]), 3) for layer in (fused, paper)
        ]
        marked = [cell.font().bold() for cell in column_of(dock, key)]
        assert marked == [v == best(values) for v in values] + [False] * 3
    assert COLUMNS[4:8] == tuple(CHECKS)
    spots = {name: float(row['spots_kept']) for name, row in rows.items()}
    assert spots['pixel mean'] == pytest.approx(0.5, abs=0.01)
    assert spots['pixel maximum'] < spots[fused.name]
    marked = [cell.font().bold() for cell in column_of(dock, 'spots_kept')]
    assert marked == [max(spots.values()) - v < 5e-4 for v in spots.values()]
    dock.table.sortByColumn(COLUMNS.index('std'), Qt.SortOrder.AscendingOrder)
    values = [float(row['std']) for row in settled().values()]
    assert values == sorted(values)
    assert dock.table.editTriggers() == dock.table.EditTrigger.NoEditTriggers
    for number in range(len(COLUMNS)):
        assert len(dock.table.horizontalHeaderItem(number).toolTip()) > 40

    viewer.layers.remove(paper)
    assert paper.name not in settled()


def test_the_slice_in_view_and_the_plot(qtbot, viewer, fused, dock, settled):
    dock.scope.chosen = SLICE
    dock.plotted.chosen = 'std'
    viewer.dims.order = 1, 0, 2
    viewer.dims.set_point(1, fused.data_to_world((0, 11, 0))[1])
    assert float(settled()[fused.name]['std']) == std_of(fused.data[:, 11])

    viewer.window._qt_window.show()
    qtbot.waitExposed(dock.plot)
    steps, values = dock.plot.listDataItems()[0].getData()
    assert values == pytest.approx(255 * fused.data.std(axis=(1, 2)), 1e-4)
    view = dock.plot.getViewBox()
    target = view.mapViewToScene(QPointF(steps[5], values.mean()))
    qtbot.mouseClick(
        dock.plot.viewport(),
        Qt.MouseButton.LeftButton,
        pos=dock.plot.mapFromScene(target),
    )
    assert viewer.dims.displayed == (1, 2)
    row = settled()[fused.name]
    assert float(row['std']) == std_of(fused.data[5])
    assert row['scope'] == f'slice axial {viewer.dims.current_step[0]}'


def test_a_labels_layer_adds_how_plain_its_findings_are(
    viewer, sources, fused, dock, settled
):
    column = COLUMNS.index('finding_contrast')
    assert 'finding_contrast' not in settled()[fused.name]
    assert dock.table.isColumnHidden(column)
    result = fused.metadata['nsst_fusion']['result']
    hot = replace(result.image, data=np.uint8(result.sources[1].data > 0.6))
    viewer.add_layer(Layer.create(*image_to_layer_data(hot, labels=True)))
    del viewer.layers[-1].metadata['recipe']
    dock.refresh()
    expected = nf.findings_kept(result, hot)['finding_contrast']
    rows = settled()
    assert float(rows[fused.name]['finding_contrast']) == pytest.approx(
        expected
    )
    assert float(rows['overlay']['finding_contrast']) > 0
    assert not dock.table.isColumnHidden(column)


def test_labels_and_shapes_limit_the_score(viewer, fused, dock, settled):
    place = {
        key: getattr(fused, key) for key in ('scale', 'translate', 'units')
    }
    labels = viewer.add_labels(np.zeros(fused.data.shape, 'u1'), **place)
    settled()
    dock.region.chosen = labels
    row = settled()[fused.name]
    assert row['std'] == 'nan'
    assert row['notes']
    labels.brush_size = 15
    labels.paint((6, 14, 12), 3)
    inside = fused.data[labels.data > 0]
    assert float(settled()[fused.name]['std']) == std_of(inside)

    corners = [(4, 5.5, 3.5), (4, 5.5, 20.5), (4, 17.5, 20.5), (4, 17.5, 3.5)]
    shapes = viewer.add_shapes(
        [[1000 * np.array(fused.data_to_world(c)) for c in corners]],
        shape_type='rectangle',
        units=('um',) * 3,
    )
    settled()
    dock.region.chosen = shapes
    row = settled()[fused.name]
    assert float(row['std']) == std_of(fused.data[4, 6:18, 4:21])
    assert row['region'] == shapes.name

    viewer.layers.remove(shapes)
    assert float(settled()[fused.name]['std']) == std_of(fused.data)


def test_any_layer_is_scored_and_its_name_stays_text(
    viewer, dock, settled, rng, tmp_path
):
    a, b = rng.integers(0, 256, (2, 40, 48, 3), np.uint8)
    for name, data in {'a': a, 'b': b, '=1+1': np.maximum(a, b)}.items():
        viewer.add_image(data, name=name, rgb=True)
    dock.pick_layer()
    dock.picker.confirm.native.click()
    expected = nf.score([a, b], np.maximum(a, b))
    assert float(settled()["'=1+1"]['qabf']) == pytest.approx(expected['qabf'])
    assert column_of(dock, 'layer')[0].text() == '=1+1'

    dock.export(tmp_path / 'scores.csv')
    lines = (tmp_path / 'scores.csv').read_text('utf-8-sig').splitlines()
    assert lines[1].startswith('\'=1+1,"a, b"')
    dock.table.selectRow(0)
    dock.table.copy()
    _, copied = QApplication.clipboard().text().splitlines()
    assert copied.startswith("'=1+1\ta, b\t")
    dock.export(tmp_path / 'nowhere' / 'scores.csv')
    assert 'nowhere' in dock.status.text()

    shapes = viewer.add_shapes([[20, 24], [10.2, 15.2]], shape_type='ellipse')
    settled()
    dock.region.chosen = shapes
    y, x = np.mgrid[:40, :48]
    inside = np.hypot((y - 20) / 10.2, (x - 24) / 15.2) < 1
    expected = np.maximum(a, b)[inside].std(axis=0).mean()
    assert float(settled()["'=1+1"]['std']) == pytest.approx(expected, 1e-3)

    odd = viewer.add_image(np.ones((9, 9)), name='odd')
    dock.region.chosen = None
    dock.score_layer(odd, list(viewer.layers)[:2])
    assert 'shape' in settled()['odd']['notes']
    assert dock.status.text().startswith('odd: ')


def test_another_tools_volume_keeps_one_scale(viewer, dock, settled, rng):
    depth = np.arange(1, 6)[:, None, None]
    a, b = (depth * rng.integers(0, 900, (2, 5, 20, 24))).astype('i2')
    sources = [viewer.add_image(a), viewer.add_image(b)]
    other = viewer.add_image(a + b, name='other')
    dock.score_layer(other, sources)
    whole = float(settled()['other']['std'])
    dock.scope.chosen = SLICE
    for z in (0, 4):
        viewer.dims.set_point(0, z)
        expected = whole * other.data[z].std() / other.data.std()
        assert float(settled()['other']['std']) == pytest.approx(
            expected, 1e-3
        )


def test_a_huge_result_is_scored_by_the_slice(
    viewer, sources, dock, settled, monkeypatch
):
    monkeypatch.setattr(dock_module, 'MAX_UNASKED_PIXELS', 1000)
    fused = nf.fuse_layers(sources, viewer=viewer)[0]
    assert settled()[fused.name]['scope'].startswith('slice')
    assert dock.runs[0].volume is None


@pytest.mark.parametrize('action', ['delete', 'close'])
def test_scoring_is_off_the_gui_thread_and_stops(
    qtbot, viewer, sources, dock, monkeypatch, action
):
    threads, stopped = [], threading.Event()

    def endless(request):
        threads.append(threading.current_thread())
        try:
            while not stopped.wait(0.005):
                report('Scoring', 0.5)
        finally:
            stopped.set()

    monkeypatch.setattr(runs.Scoring, 'score_volume', endless)
    fused = nf.fuse_layers(sources, viewer=viewer)[0]
    qtbot.waitUntil(lambda: dock.status.text().endswith('50%'))
    if action == 'delete':
        viewer.layers.remove(fused)
    else:
        viewer.window.remove_dock_widget(dock)
        qtbot.addWidget(dock)
        nf.fuse_layers(sources, viewer=viewer)
    qtbot.waitUntil(lambda: stopped.is_set() and dock.idle)
    (thread,) = threads
    assert thread is not threading.main_thread()
