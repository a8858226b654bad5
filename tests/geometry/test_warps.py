import json
import threading
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import SimpleITK as sitk
from geometry.markers import world_points
from geometry.test_registration import miss, motion, pair

import napari_nsst_fusion as nf
from napari_nsst_fusion.errors import Cancelled
from napari_nsst_fusion.geometry import Warp
from napari_nsst_fusion.geometry.registration import deformable
from napari_nsst_fusion.lazy.execution import execution
from napari_nsst_fusion.spatial.warps import mapped_back

VOLUME, PLANE = (34, 34, 34), (90, 80)


def wavy(matrix, plane=False, size=0.25):
    shifts = size * np.random.default_rng(3).normal(size=(9, 9, 9, 3))
    if plane:
        shifts = shifts[:, :, :1] * (1, 1, 0)
    lattice = motion([0, 0, 0], [-4, -4, 0 if plane else -4]) * 30
    lattice[3, 3] = 1
    return Warp(matrix, lattice, shifts)


def points_of(image):
    return world_points(image.affine, image.shape[:3])


def bent_pair(shape):
    """Return two images, and the warp from the first to the second."""
    fixed, moving = pair(shape, np.eye(4))
    warp = wavy(np.eye(4), len(shape) == 2)
    bent = np.nan_to_num(
        nf.resample(fixed, fixed, transform=warp).data.compute()
    )
    offset = motion([0, 0, 20], [30, -8, 0])
    moving = replace(moving, affine=offset @ moving.affine)
    return replace(fixed, data=bent), moving, offset @ warp


@pytest.mark.parametrize('shape', [VOLUME, PLANE])
def test_a_bend_is_undone_and_its_change_of_volume_is_told(shape):
    fixed, moving, truth = bent_pair(shape)
    found = nf.register(moving, fixed, 'deformable')
    points = points_of(fixed)[fixed.data > 1]
    assert np.linalg.norm(found(points) - truth(points), axis=1).mean() < 1.5
    check = nf.check_alignment([fixed, moving], transforms=[None, found])[1]
    assert 0.25 < check.volume_ratios[0] < 1 < check.volume_ratios[1]
    assert 'aligned after' in str(check)
    assert 'changes volumes by -' in str(check)


def test_a_warp_that_gains_nothing_is_left_out():
    offset = motion([0, 0, 5], [9, 0, 0])
    fixed, moving = pair(PLANE, offset)
    assert miss(nf.register(moving, fixed, 'deformable'), offset, fixed) < 0.5


def test_an_affine_fit_tells_its_change_of_volume():
    images = pair(PLANE, np.diag([1.1, 1, 1, 1]))
    check = nf.fuse_images(images, registration='affine').alignment[1]
    assert check.volume_ratios == pytest.approx((1.1, 1.1), abs=0.01)


def test_a_warp_that_would_fold_is_weakened(rng):
    warp, points = wavy(np.eye(4), size=1.5), rng.uniform(-150, 150, (9000, 3))
    assert warp.volume_ratios(points).min() < 0
    assert deformable._unfolded(warp).volume_ratios(points).min() > 0.1


def test_a_region_says_which_of_two_parts_is_fitted():
    fixed, moving = pair(PLANE, np.eye(4))
    data = moving.data.copy()
    data[45:] = np.roll(data[45:], 4, axis=1)
    moving = replace(moving, data=data)
    region = np.indices(PLANE)[0] > 50
    found = nf.register(moving, fixed, region=region)
    assert miss(found, motion([0, 0, 0], [0, 12, 0]), fixed) < 0.5
    other = replace(fixed, data=region[::-1])
    assert (
        miss(nf.register(moving, fixed, region=other), np.eye(4), fixed) < 0.5
    )
    with pytest.raises(nf.FusionError, match='The region is empty'):
        nf.register(moving, fixed, region=0 * region)
    with pytest.raises(nf.FusionError, match='within the region, is blank'):
        nf.register(moving, fixed, region=np.indices(PLANE).sum(axis=0) < 9)
    with pytest.raises(nf.FusionError, match='The region has shape'):
        nf.register(moving, fixed, region=region.T)


def test_a_warp_reports_progress_and_can_be_cancelled():
    fixed, moving, _ = bent_pair(PLANE)
    cancel = threading.Event()

    def progress(stage, fraction):
        if 'warp' in stage and fraction > 0.1:
            cancel.set()

    with execution(progress=progress, cancel=cancel), pytest.raises(Cancelled):
        nf.register(moving, fixed, 'deformable')


def test_chunks_are_resampled_from_where_the_warp_maps_points():
    grid, _ = pair(VOLUME, np.eye(4))
    warp, points = wavy(motion([4, 0, 9], [3, 1, -2])), points_of(grid)
    ramp = replace(grid, data=da.from_array(points[..., 0], 7))
    ramp = replace(ramp, affine=ramp.affine_in('um'), units='um')
    values = nf.resample(
        ramp.rearranged('zxy', 'x'), grid, transform=warp
    ).data
    inside = (abs(warp(points)) < 43).all(axis=-1)
    np.testing.assert_allclose(
        values.compute()[inside], warp(points)[inside, 0], atol=0.01
    )
    np.testing.assert_array_equal(values[20, 9:], values.compute()[20, 9:])


def test_points_are_mapped_back_through_a_warp(rng):
    # It bends as much as a registration ever may.
    warp = deformable._unfolded(wavy(motion([4, 0, 9], [3, 1, -2]), size=1))
    points = rng.uniform(-200, 200, (500, 3))
    np.testing.assert_allclose(
        mapped_back(warp, warp(points)), points, atol=0.02
    )


def test_a_warp_is_stored_exactly():
    warp = wavy(motion([4, 0, 9], [3, 1, -2]))
    stored = json.loads(json.dumps(warp.to_dict()))
    assert {Warp.from_dict(stored)} == {warp}
    np.testing.assert_array_equal(Warp.from_dict(stored).shifts, warp.shifts)
    with pytest.raises(nf.FusionError, match='damaged'):
        Warp.from_dict(stored | {'shifts': stored['shifts'][:-40]})


@pytest.mark.parametrize(
    ('name', 'shape'),
    [('w.nii.gz', VOLUME), ('w.nrrd', VOLUME), ('w.mha', PLANE)],
)
def test_itk_applies_an_exported_warp_as_we_do(name, shape, tmp_path):
    count = len(shape)
    grid, _ = pair(shape, np.eye(4))
    grid = replace(grid, affine=motion([0, 0, 12], [5, 0, 0]) @ grid.affine)
    warp = wavy(motion([0, 0, 40], [300, 1, 0]), count == 2)
    nf.write_transform(tmp_path / name, warp, reference=grid)
    field = sitk.ReadImage(tmp_path / name, sitk.sitkVectorFloat64)
    theirs = sitk.DisplacementFieldTransform(field)
    points, lps = points_of(grid).reshape(-1, 3)[::41], np.array([-1, -1, 1])
    ends = [theirs.TransformPoint(p[:count]) for p in (points * lps).tolist()]
    np.testing.assert_allclose(
        ends, (warp(points) * lps)[:, :count], atol=0.01
    )
    again = nf.read_transform(tmp_path / name)
    np.testing.assert_allclose(again(points), warp(points), atol=0.05)
    with pytest.raises(nf.FusionError, match='cannot hold a warp'):
        nf.write_transform(tmp_path / 'w.tfm', warp)


def test_an_itk_b_spline_is_read_on_its_reference(tmp_path, rng):
    grid, _ = pair(VOLUME, np.eye(4))
    nf.write(tmp_path / 'a.nii', grid)
    spline = sitk.BSplineTransformInitializer(
        sitk.ReadImage(tmp_path / 'a.nii'), [2] * 3
    )
    spline.SetParameters(rng.normal(0, 8, 375).tolist())
    sitk.WriteTransform(spline, tmp_path / 'b.tfm')
    warp = nf.read_transform(tmp_path / 'b.tfm', reference=grid)
    theirs = np.multiply(spline.TransformPoint((-7, 20, 11)), (-1, -1, 1))
    np.testing.assert_allclose(warp((7, -20, 11)), theirs, atol=0.02)
    with pytest.raises(nf.FusionError, match='displacement field'):
        nf.read_transform(tmp_path / 'a.nii')


@pytest.mark.parametrize('handedness', [1, -1])
def test_an_fsl_matrix_counts_from_the_corner_on_the_right(
    handedness, tmp_path
):
    affine = motion([0, 0, 0], [7, 8, 9]) @ np.diag([2 * handedness, 2, 2, 1])
    reference = nf.SpatialImage(np.zeros((11, 6, 6)), affine, 'xyz')
    image = nf.SpatialImage(np.zeros((9, 9, 9)), np.diag([-1, 1, 1, 1]), 'xyz')
    images = {'reference': reference, 'image': image}
    flirt = motion([0, 0, 0], [4, 2, 0])
    np.savetxt(tmp_path / 'a.mat', flirt)
    matrix = nf.read_transform(tmp_path / 'a.mat', **images)
    # The image's first voxel goes 4 mm to the left of the rightmost voxels.
    voxel = 8 if handedness == 1 else 2
    np.testing.assert_allclose(
        matrix @ affine @ (voxel, 1, 0, 1), (0, 0, 0, 1), atol=1e-9
    )
    nf.write_transform(tmp_path / 'b.fsl.mat', matrix, **images)
    np.testing.assert_allclose(
        np.loadtxt(tmp_path / 'b.fsl.mat'), flirt, atol=1e-9
    )
