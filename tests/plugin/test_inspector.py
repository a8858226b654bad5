import dask.array as da
import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.docks.bands import dock as inspector_module
from napari_nsst_fusion.statistics.goodness import fit_band


@pytest.fixture
def inspector(viewer):
    return viewer.window.add_plugin_dock_widget(
        'napari-nsst-fusion', 'Band inspector'
    )[1]


@pytest.fixture
def settle(qtbot, inspector):
    return lambda: qtbot.waitUntil(lambda: inspector.idle, timeout=60_000)


def test_bands_follow_the_sliders(viewer, inspector, settle, rng):
    volume = rng.standard_t(3, (5, 40, 48)).astype('f4')
    source = viewer.add_image(
        da.from_array(volume, (1, -1, -1)),
        scale=(3, 1, 2),
        translate=(7, -4, 9),
        units=('mm',) * 3,
        contrast_limits=(-3, 3),
    )
    inspector.directions.value = '2, 4'
    inspector.show_bands.value = True
    settle()
    viewer.dims.set_point((0, 1), (4, 7 + 3 * 3))
    settle()
    expected = nf.nsst(volume[3], directions=(2, 4))
    layer = inspector.layer
    assert layer.data.shape == (7, 1, 40, 48)
    assert viewer.dims.axis_labels[0] == 'band'
    assert np.allclose(layer.data[0, 0], expected.lowpass)
    assert np.allclose(layer.data[3:, 0], expected.bands[1].real)
    assert np.allclose(
        layer.data_to_world((4, 0, 5, 6))[1:], source.data_to_world((3, 5, 6))
    )
    assert inspector.status.text() == 'Scale 2 of 2, direction 2 of 4'
    histogram, *curves = inspector.plot.listDataItems()
    fit = fit_band(expected.bands[1][1].real)
    assert np.allclose(histogram.yData, fit.observed)
    for curve, (name, found) in zip(curves, fit.fits.items(), strict=True):
        assert np.allclose(curve.yData, found.expected)
        assert name in inspector.legend.text()

    inspector.part.chosen = 'Magnitude'
    settle()
    assert np.allclose(layer.data[3:, 0], abs(expected.bands[1]))

    viewer.dims.order = 0, 3, 1, 2
    viewer.dims.set_point(3, 9 + 2 * 10)
    settle()
    lowpass = nf.nsst(volume[..., 10], directions=(2, 4)).lowpass
    assert np.allclose(inspector.layer.data[0, ..., 0], lowpass)

    viewer.layers.remove(source)
    settle()
    assert not viewer.layers


def test_awkward_layers_and_settings(
    viewer, inspector, settle, rng, monkeypatch
):
    monkeypatch.setattr(inspector_module, 'MAX_SIDE', 32)
    picture = rng.random((40, 48, 3))
    picture[10:14, 10:14] = np.nan
    viewer.add_image(picture, rgb=True, contrast_limits=(0, 1))
    flat = viewer.add_image(np.zeros((3, 20, 20)), name='flat')
    inspector.show_bands.value = True
    settle()
    assert inspector.source.chosen is flat
    assert 'more detail' in inspector.fit_note.text()

    inspector.source.chosen = viewer.layers[0]
    settle()
    assert inspector.layer.data.shape[1:] == (1, 32, 32)
    assert np.isfinite(inspector.layer.data).all()
    assert inspector.layer.data_to_world((0, 0, 0, 0))[2:] == (4, 8)
    assert inspector.fit is not None

    viewer.layers.remove(inspector.layer)
    settle()
    assert not inspector.show_bands.value

    inspector.directions.value = '3 x'
    inspector.show_bands.value = True
    settle()
    assert 'even numbers' in inspector.status.text()
    assert inspector.layer is None
