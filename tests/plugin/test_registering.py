"""Lining scans up from the dock."""

from dataclasses import replace

import numpy as np
import pytest
from fusion.test_guided_registration import SHIFT, split_pair
from geometry.test_registration import hybrid, miss, motion, pair
from geometry.test_warps import PLANE, bent_pair, points_of, wavy
from napari.layers import Labels
from plugin.scans import as_layer
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.layers.conversion import (
    FUSION_KEY,
    image_to_layer_data,
    layer_to_image,
)


def named(images):
    return [replace(i, name=n) for i, n in zip(images, 'abc', strict=False)]


def transforms_of(layer):
    return layer.metadata[FUSION_KEY]['recipe'].transforms


def painted(image, region):
    mask = replace(image, data=region.astype('u1'), name='drawn')
    data, keywords, _ = image_to_layer_data(mask, labels=True)
    return Labels(data, **keywords)


def test_a_doubt_comes_with_a_button_that_ends_it(use, viewer_model):
    offset = motion([0, 0, 0], [12, 0, 0])
    images = named(pair(PLANE, offset))
    user = use(viewer_model, *images)
    button = user.dock.registering.button.native
    assert button.isHidden()
    user.fuse()
    assert 'misaligned' in user.status
    assert '=' not in user.status
    assert not button.isHidden()
    user.press('Register and fuse')
    assert 'aligned after a move of 12 mm' in user.status
    assert button.isHidden()
    found = transforms_of(user.layers.selection.active)[1]
    assert miss(np.array(found), offset, images[0]) < 0.5


def test_a_loose_fit_of_anatomy_comes_with_a_button_that_bends(
    use, viewer_model
):
    fixed, moving = pair(PLANE, np.eye(4))
    warp = wavy(np.eye(4), plane=True, size=0.7)
    bent = np.nan_to_num(nf.resample(fixed, fixed, transform=warp).data)
    bent = ndimage.gaussian_filter(bent, 2)
    user = use(viewer_model, *named([replace(fixed, data=bent), moving]))
    user.dock.options['registration'] = 'rigid'
    user.fuse()
    assert user.status.count('fitted only to about') == 1
    user.press('Bend to fit')
    assert 'changes volumes by' in user.status


def test_a_refusal_does_too_and_a_leader_follows_its_layer(use, viewer_model):
    _, scans = hybrid(('1', '2', '3'))
    user = use(viewer_model, *named(scans))
    user.dock.sources.use([user.layers[name] for name in 'abc'])
    user.wait()
    assert '"Accept different frames of reference"' in user.status
    assert not user.dock.registering.button.native.isHidden()
    tool = user.dock.transforms
    tool.source.chosen = user.rows[2]
    tool.leader.chosen = user.layers['b']
    user.press('↑', within=user.rows[2])
    assert user.dock.settings.job().recipe.moves_with == (None, 2, None)
    _, pet, ct = transforms_of(user.fuse())
    assert pet == ct
    assert "'c' and 'b' are aligned after" in user.status
    user.press('✕', within=user.rows[2], wait=False)
    assert user.dock.settings.job().recipe.moves_with is None


def test_a_labels_layer_says_where_the_fit_is_judged(
    use, viewer_model, tmp_path
):
    images, region = split_pair()
    user = use(viewer_model, *named(images))
    drawn = viewer_model.add_layer(painted(images[0], 0 * region))
    user.dock.registering.region.chosen = drawn
    user.wait()
    assert 'The region is empty' in user.status
    drawn.data_setitem(painted(images[0], region).data.nonzero(), 1)
    user.wait()
    assert user.status == ''
    found = transforms_of(user.fuse())[1]
    assert miss(np.array(found), SHIFT, images[0]) < 0.5
    asked = user.dock.settings.job().recipe
    user.press('Save recipe', tmp_path / 'r.json')
    user.layers.remove(drawn)
    assert user.dock.settings.job().recipe.registration_region is None
    user.press('Load recipe', tmp_path / 'r.json')
    assert user.dock.settings.job().recipe == asked
    user.press('Copy as Python')
    scope = {'viewer': viewer_model}
    exec(QApplication.clipboard().text(), scope)
    assert transforms_of(scope['layers'][0])[1] == found


def test_fuse_layers_takes_a_labels_layer_as_the_region():
    images, region = split_pair()
    fused, *_ = nf.fuse_layers(
        map(as_layer, named(images)),
        registration='rigid',
        registration_region=painted(images[0], region),
    )
    assert miss(np.array(transforms_of(fused)[1]), SHIFT, images[0]) < 0.5


def test_a_warp_is_shown_exported_and_imported(use, viewer_model, tmp_path):
    fixed, moving, _ = bent_pair(PLANE)
    user = use(viewer_model, *named([fixed, moving]))
    user.dock.options['registration'] = 'deformable'
    warp = transforms_of(user.fuse())[1]
    assert 'changes volumes by' in user.status
    assert not user.layers['b aligned'].visible
    change = layer_to_image(user.layers['b volume change (%)'])
    ratios = warp.volume_ratios(points_of(change))
    np.testing.assert_allclose(change.data, 100 * ratios - 100, atol=0.01)
    extents = change.spacing * change.shape, fixed.spacing * fixed.shape
    assert extents[0] == pytest.approx(extents[1])

    user.press('Export', tmp_path / 'warp')
    user.dock.options['registration'] = 'none'
    user.press('Import', tmp_path / 'warp.nii.gz')
    points = points_of(fixed)
    imported = transforms_of(user.fuse())[1]
    np.testing.assert_allclose(imported(points), warp(points), atol=0.05)
