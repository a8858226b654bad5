"""The dock's Figure button."""

import numpy as np
from plugin.scans import PLUGIN, mr, pet

import napari_nsst_fusion as nf


def test_figures_of_a_new_and_a_reopened_result(use, viewer_model, tmp_path):
    user, file = use(viewer_model, mr(), pet()), tmp_path / 'a.svg'
    user.press('Figure…', file)
    assert 'press Fuse first' in user.status
    user.fuse()
    # napari's first axis runs towards the feet.
    layer = viewer_model.layers.selection.active
    height = -layer.data_to_world((3, 0, 0))[0]
    viewer_model.dims.set_point(0, -height)
    user.press('Figure…', file)
    assert user.status == 'Saved a.svg.'
    assert f'>z = {height:g} mm<' in file.read_text('utf-8')
    user.press('Figure…', tmp_path / 'a.doc')
    assert '.png .pdf .svg' in user.status

    user.press('Save…', tmp_path / 'out.ome.tif')
    # A warning as well would be an error here.
    assert user.status.startswith('Saved out.ome.tif. OME-TIFF has no')
    viewer_model.open(tmp_path / 'out.ome.tif', plugin=PLUGIN)
    user.dock.figures.layout.native.setCurrentText('Lightbox')
    user.press('Figure…', file)
    assert file.read_text('utf-8').count('>z = ') == 6


def test_channel_layers_are_drawn_together(use, viewer_model, rng, tmp_path):
    about = {'channel_names': ['DNA', 'GFP']}
    data = rng.integers(0, 999, (4, 2, 24, 24), np.uint16)
    stack = nf.SpatialImage(data, axes='zcyx', metadata=about)
    nf.write(tmp_path / 'cell.ome.tif', stack)
    viewer_model.open(tmp_path / 'cell.ome.tif', plugin=PLUGIN)
    user = use(viewer_model)
    user.fuse()
    user.press('Figure…', tmp_path / 'a.svg')
    svg = (tmp_path / 'a.svg').read_text('utf-8')
    assert ('DNA<' in svg, 'GFP<' in svg) == (True, True)
