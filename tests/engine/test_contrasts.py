"""MR contrasts share a scale, on which a lesion stays plain."""

from dataclasses import replace

import numpy as np
import pytest
from engine_scenes import disc, field, noisy
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.oklab import to_oklab
from napari_nsst_fusion.workflow.legend import tint_swatches

SHAPE = (128, 128)
BRAIN, FLUID = disc(SHAPE, 44), disc(SHAPE, 9, (64, 48))
LESION, SCALP = disc(SHAPE, 7, (50, 78)), disc(SHAPE, 58) & ~disc(SHAPE, 51)
CORTEX = BRAIN & ~disc(SHAPE, 38)
WHITE = disc(SHAPE, 6, (84, 72))
#: Lesion, fluid, cortex, white matter and scalp.
VALUES = {
    't1': (300, 90, 320, 450, 1300),
    't2': (620, 1100, 450, 340, 900),
    'flair': (420, 30, 310, 260, 110),
}


def brain(*names, scalp=False, gain=1.0):
    places = LESION, FLUID, CORTEX, BRAIN, SCALP & scalp
    scans = []
    for name in names or VALUES:
        seed, even = (
            len(name) + int(name == 't2'),
            np.select(places, VALUES[name]),
        )
        data = ndimage.gaussian_filter(even * 1.0, 0.7)
        data *= gain * (1 + 0.05 * field(seed, 1.5, SHAPE))
        scans.append(nf.SpatialImage(data, np.eye(4), name=name))
    return scans


def colour_of(result, where):
    inner = ndimage.binary_erosion(where, iterations=2)
    return to_oklab(np.atleast_3d(result.image.data)[inner] * np.ones(3)).mean(
        0
    )


def distance(first, second):
    return np.linalg.norm(first - second)


def test_each_tissue_has_its_own_colour_and_the_lesion_is_the_lightest():
    result = nf.fuse_images(brain())
    lesion, *others = colours = [
        colour_of(result, where) for where in (LESION, FLUID, CORTEX, WHITE)
    ]
    for i, first in enumerate(colours):
        assert all(distance(first, other) > 0.06 for other in colours[:i])
    assert all(lesion[0] > other[0] + 0.1 for other in others)


@pytest.mark.parametrize('names', [('t1', 'flair'), ('t1', 't2')])
def test_a_lesion_that_is_dark_in_t1_is_not_cancelled(names):
    result = nf.fuse_images(brain(*names), grey=True)
    assert colour_of(result, LESION)[0] > colour_of(result, WHITE)[0] + 0.15


def test_a_protocol_looks_alike_with_any_gain_scalp_order_or_hot_vessel():
    plain = nf.fuse_images(brain())
    other = brain('flair', 't1', 't2', scalp=True, gain=7)
    other[1].data[30:33, 60:63] *= 6
    other = nf.fuse_images(other)
    for where in LESION, FLUID, CORTEX, WHITE:
        assert (
            distance(colour_of(plain, where), colour_of(other, where)) < 0.03
        )


def test_air_is_black_where_resampling_left_negative_values():
    scans = brain()
    for scan in scans:
        scan.data[disc(SHAPE, 48) & ~disc(SHAPE, 46)] = -40
    assert nf.fuse_images(scans).image.data[~disc(SHAPE, 49)].max() < 1e-3


def test_a_structure_that_is_dark_in_every_contrast_still_shows():
    scans = brain()
    for scan in scans:
        scan.data[70:90, 60:70] *= 0.5
        scan.data[70:90, 70:80] *= 0.1
    grey = nf.fuse_images(scans, grey=True).image.data
    assert grey[80, 65] > grey[80, 75] + 0.04


def test_a_bright_lesion_keeps_its_inner_structure():
    scans = brain('t2', 'flair')
    for scan in scans:
        scan.data[LESION] *= 1.2
        scan.data[48:53, 76:81] *= 1.5
    grey = nf.fuse_images(scans, grey=True).image.data
    assert 0.9 < grey[50, 73] < grey[50, 78] - 0.005


def test_a_missing_contrast_gives_tissue_no_false_colour():
    scans = brain()
    whole = colour_of(nf.fuse_images(scans), WHITE)
    scans[2].data[70:] = np.nan
    assert distance(colour_of(nf.fuse_images(scans), WHITE), whole) < 0.04


def test_noisy_contrasts_are_denoised_before_they_are_blended():
    clean = nf.fuse_images(brain(), grey=True)
    scans = [
        replace(scan, data=noisy(scan.data, 30, seed))
        for seed, scan in enumerate(brain())
    ]
    kept, removed = (
        nf.fuse_images(scans, recipe=clean.recipe, denoise=on).image.data
        for on in (False, True)
    )
    errors = [(own - clean.image.data)[BRAIN].std() for own in (kept, removed)]
    assert errors[1] < 0.8 * errors[0]


def test_an_mr_alone_keeps_its_ratios_whichever_tissue_is_commonest():
    pet = nf.SpatialImage(1 + 9.0 * LESION, np.eye(4), name='pet')
    for muscle in disc(SHAPE, 20), disc(SHAPE, 38):
        limb = np.select([muscle, disc(SHAPE, 58)], [300, 900.0])
        limb *= 1 + 0.02 * field(0, 2, SHAPE)
        t1 = nf.SpatialImage(limb, np.eye(4), name='t1')
        shown = nf.fuse_images([t1, pet]).sources[0].data
        assert shown[64, [64, 112]] == pytest.approx([0.25, 0.74], abs=0.05)


def test_the_key_shows_the_hue_of_each_contrast():
    result = nf.fuse_images(brain('flair', 't2', 't1'))
    fluid = colour_of(result, FLUID)[1:]
    swatches = tint_swatches(result.recipe).values()
    likeness = [to_oklab(bar.colours)[0, 1:] @ fluid for bar in swatches]
    assert np.argmax(likeness) == 1


def test_the_source_map_names_the_contrast_that_stands_out():
    labels = nf.fuse_images(brain(), source_map=True).source_map.data
    assert (labels[64, 48], labels[0, 0]) == (2, 0)


@pytest.mark.parametrize('grey', [False, True])
def test_real_lesions_are_plainer_than_in_any_one_scan(real_data, grey):
    for folder in sorted(real_data.glob('findings/*')):
        *scans, mask = (
            nf.read(folder / f'{name}.nii.gz') for name in (*VALUES, 'mask')
        )
        result = nf.fuse_images(scans, lazy=False, grey=grey)
        kept = nf.findings_kept(result, mask)
        assert kept['finding_contrast'] > (1 if grey else 1.1), folder.name
        assert kept['finding_dice'] > 0.8, folder.name
