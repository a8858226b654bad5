from dataclasses import replace

import numpy as np
import pytest

import napari_nsst_fusion as nf

MASK = nf.SpatialImage(np.pad(np.ones((12, 12)), 42))


def averaged(*heights):
    rng = np.random.default_rng(0)
    scans = [
        nf.SpatialImage(rng.normal(0.5 + h * MASK.data, 0.08)) for h in heights
    ]
    roles = ['anatomical'] * len(scans)
    return nf.fuse_images(scans, preset='overlay', limits=(0, 1), roles=roles)


def test_averaging_four_scans_about_doubles_the_contrast():
    kept = nf.findings_kept(averaged(*[0.2] * 4), MASK)
    assert kept['finding_contrast'] == pytest.approx(2, rel=0.15)
    assert kept['finding_dice'] > 1.2


def test_a_finding_that_cancels_is_not_kept():
    assert max(nf.findings_kept(averaged(0.3, -0.3), MASK).values()) < 0.15


def test_colour_counts():
    result = averaged(0.3, -0.3)
    rgb = np.dstack([result.image.data] * 3)
    rgb[MASK.data > 0] += 0.3, -0.1, -0.2
    coloured = replace(
        result, image=replace(result.image, data=rgb, axes='yxs')
    )
    assert nf.findings_kept(coloured, MASK)['finding_dice'] >= 1


@pytest.mark.parametrize('data', [0 * MASK.data, 1 + MASK.data])
def test_a_mask_with_no_finding_is_refused(data):
    with pytest.raises(nf.FusionError, match='outlines no finding'):
        nf.findings_kept(averaged(0.2, 0.2), nf.SpatialImage(data))
