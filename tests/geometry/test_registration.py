from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from geometry.markers import grid_affine, phantom, world_points
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_nsst_fusion as nf
from napari_nsst_fusion import FusionError, Recipe, SpatialImage, geometry
from napari_nsst_fusion.fusion.plan import plan
from napari_nsst_fusion.geometry.groups import leaders


def motion(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    matrix[:3, 3] = shift
    return matrix


def miss(found, truth, image):
    points = world_points((found - truth) @ image.affine, image.shape[:3])
    return np.linalg.norm(points, axis=-1).mean()


def tissue(shape, contrast):
    """One random body, whose look `contrast` sets."""
    noise = np.random.default_rng(1).normal(size=shape)
    field = ndimage.gaussian_filter(noise, 3)
    affine = grid_affine(3 * np.eye(3), (*shape, 1)[:3])
    inside = np.linalg.norm(world_points(affine, shape), axis=-1) < 1.4 * min(
        shape
    )
    data = inside * contrast(field / field.std())
    return SpatialImage(data, affine, 'xyz'[: len(shape)])


def pair(shape, offset):
    fixed, moving = (
        tissue(shape, lambda f: f + 4),
        tissue(shape, lambda f: 5 - f),
    )
    return fixed, replace(moving, affine=offset @ moving.affine)


@pytest.mark.parametrize(
    ('shape', 'offset', 'units'),
    [
        ((34, 34, 34), motion([6, -8, 0], [0, 6, 8]), 'mm'),
        ((34, 34, 34), motion([0, 6, 8], [400, -90, 8]), 'm'),
        ((34, 34, 34), motion([100, -120, 40], [0, 300, 8]), 'mm'),
        ((90, 80), motion([0, 0, -10], [-8, 6, 0]), 'um'),
        ((90, 80), motion([0, 0, 170], [-8, 6, 0]), 'mm'),
    ],
)
def test_rigid_registration_recovers_an_offset(shape, offset, units):
    fixed, moving = pair(shape, offset)
    moving = replace(moving, affine=moving.affine_in(units), units=units)
    assert miss(geometry.register(moving, fixed), offset, fixed) < 0.5


def test_a_short_scan_is_found_at_the_end_of_a_long_one(rng):
    offset = motion([5, 0, 9], [20, 0, -250])
    fixed, moving = pair((30, 30, 30), offset)
    rest = 5 + ndimage.gaussian_filter(rng.normal(0, 30, (30, 30, 120)), 3)
    long = replace(moving, data=np.dstack([moving.data, rest]))
    assert miss(geometry.register(long, fixed), offset, fixed) < 0.5
    assert miss(np.linalg.inv(nf.register(fixed, long)), offset, fixed) < 0.5


@pytest.mark.parametrize('shape', [(30, 30, 30), (90, 80)])
def test_affine_registration_recovers_scale_and_shear(shape):
    offset = motion([0, 0, 6], [4, -5, 0])
    offset[:2, :2] @= [[1.1, 0.06], [0, 0.93]]
    fixed, moving = pair(shape, offset)
    matrix = geometry.register(moving, fixed, method='affine')
    assert miss(matrix, offset, fixed) < 0.7


def test_registration_is_seeded_and_kept_in_the_recipe():
    images = pair((90, 80), motion([0, 0, 5], [4, 2, 0]))
    first, again = (
        plan(images, Recipe(registration='rigid')) for _ in range(2)
    )
    assert first.recipe == again.recipe
    assert first.recipe.transforms[0] is None
    blank = [replace(image, data=image.data * 0) for image in images]
    assert plan(blank, first.recipe).recipe == first.recipe
    with pytest.raises(FusionError, match='is blank'):
        plan(blank, first.recipe.for_other_sources())


def test_ms01_agrees_with_its_supplied_transforms(real_data):
    folder = real_data / 'volumes' / 'ms01'
    t1, t2 = (nf.read(folder / f't{n}.nii.gz') for n in (1, 2))
    to_t1, to_t2 = (
        geometry.read_transform(folder / f't{n}_to_flair.txt') for n in (1, 2)
    )
    offset = motion([6, 0, -8], [8, -6, 0])
    found = geometry.register(replace(t2, affine=offset @ t2.affine), t1)
    assert miss(found, offset @ to_t2 @ np.linalg.inv(to_t1), t1) < 1


def test_a_breathing_focus_stack_aligns_to_a_fraction_of_a_pixel(rng):
    scene = sum(
        s * ndimage.gaussian_filter(rng.normal(size=(240, 320)), s)
        for s in (1, 4, 9)
    )
    frames, truths = [], []
    for step in range(-1, 3):
        scale, shift = 1 + 0.012 * step, np.array([9.3, -5.6]) * step
        frame = ndimage.affine_transform(
            scene, [1 / scale] * 2, -shift[::-1] / scale, mode='reflect'
        )
        frame = ndimage.gaussian_filter(frame, abs(step)) * (1 + 0.1 * step)
        frames.append(SpatialImage(frame[..., None] * [1, 2, 1], axes='yxs'))
        truths.append(motion([0, 0, 0], [*shift, 0]) * [scale, scale, 1, 1])
    recipe = Recipe('focus', registration='scale-shift', reference=1)
    found = plan(frames, recipe).recipe.transforms
    for index in 0, 2, 3:
        assert (
            miss(np.array(found[index]), truths[index], SpatialImage(scene))
            < 0.1
        )


def test_frames_that_turn_and_zoom_align_to_a_fraction_of_a_pixel(rng):
    scene = ndimage.gaussian_filter(rng.normal(size=(200, 260)), 2)
    frames, truths = [], []
    for step in range(3):
        truth = motion([0, 0, 0.8 * step], [2.5 * step, -4 * step, 0])
        truth[:2, :2] *= 1 + 0.01 * step
        back = np.linalg.inv(truth)[[1, 0]]
        frame = ndimage.affine_transform(
            scene, back[:, [1, 0]], back[:, 3], mode='reflect'
        )
        frames.append(SpatialImage(ndimage.gaussian_filter(frame, step)))
        truths.append(truth)
    recipe = Recipe('focus', registration='similarity', reference=0)
    found = plan(frames, recipe).recipe.transforms
    for index in 1, 2:
        assert miss(np.array(found[index]), truths[index], frames[0]) < 0.1


def test_a_deep_aligned_stack_is_left_as_it_is(rng):
    scene = ndimage.gaussian_filter(rng.normal(size=(96, 120)), 3) > 0
    blurs = [ndimage.gaussian_filter(scene * 1.0, n / 3) for n in range(30)]
    away = abs(np.arange(30)[:, None, None] - np.arange(120) // 4)
    stack = np.take_along_axis(np.array(blurs), away, 0)
    image = SpatialImage(stack + rng.normal(0, 0.01, stack.shape))
    recipe = Recipe('focus', registration='similarity', stack_axis=0)
    assert plan(image, recipe).alignment.resampled == ()


def test_unrelated_frames_are_refused(rng):
    a, b = (SpatialImage(rng.random((200, 200))) for _ in range(2))
    with pytest.raises(FusionError, match='Could not register'):
        geometry.register(a, b, method='scale-shift')


def test_methods_refuse_what_they_are_not_for():
    with pytest.raises(FusionError, match='for planes'):
        geometry.register(phantom(), phantom(), method='scale-shift')
    with pytest.raises(FusionError, match='two volumes'):
        geometry.register(tissue((20, 20), abs), phantom())


@pytest.mark.parametrize('name', ['a.tfm', 'é b.TXT', 'a.mat', 'a.h5'])
def test_transform_files_round_trip(name, tmp_path):
    matrix = motion([5, 9, -20], [1, 2, 3]) * [1.1, 1, 0.9, 1]
    geometry.write_transform(tmp_path / name, matrix)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    np.testing.assert_allclose(
        geometry.read_transform(tmp_path / name), matrix, atol=1e-9
    )


def test_an_itk_transform_moves_an_image_as_itk_does(tmp_path):
    image = phantom()
    nf.write(tmp_path / 'a.nii', image)
    transform = sitk.Euler3DTransform((3, -4, 5), 0.1, 0.2, -0.3, (2, -3, 1))
    sitk.WriteTransform(transform, tmp_path / 'a.tfm')
    theirs = sitk.Resample(
        sitk.ReadImage(tmp_path / 'a.nii'), transform, sitk.sitkBSpline
    )
    matrix = geometry.read_transform(tmp_path / 'a.tfm')
    ours = geometry.resample(image, image, transform=matrix).data.compute()
    np.testing.assert_allclose(
        np.nan_to_num(ours), sitk.GetArrayFromImage(theirs).T, atol=0.03
    )


def test_unusable_transform_files_name_the_cause(tmp_path):
    sitk.WriteTransform(sitk.BSplineTransform(3), tmp_path / 'warp.tfm')
    np.savetxt(tmp_path / 'flirt.txt', np.eye(4))
    for name, cause in [
        ('warp.tfm', 'deformable'),
        ('flirt.txt', 'FSL matrix'),
        ('none.tfm', 'does not exist'),
    ]:
        with pytest.raises(FusionError, match=cause):
            geometry.read_transform(tmp_path / name)


def test_a_transform_between_pictures_is_not_mirrored(tmp_path):
    sitk.WriteTransform(
        sitk.TranslationTransform(2, (3, 5)), tmp_path / 'a.tfm'
    )
    matrix = geometry.read_transform(tmp_path / 'a.tfm', space='picture')
    np.testing.assert_allclose(matrix, motion([0, 0, 0], [3, 5, 0]))


def hybrid(frames):
    """Return an MR, and a CT and its blurred PET that lie elsewhere."""
    offset = motion([0, 0, 30], [60, -20, 0])
    mr, ct = pair((90, 80), offset)
    pet = replace(ct, data=ndimage.gaussian_filter(ct.data**2, 3))
    return offset, [
        replace(i, metadata={'modality': kind, 'frame_of_reference': frame})
        for i, kind, frame in zip(
            (mr, ct, pet), ('MR', 'CT', 'PT'), frames, strict=True
        )
    ]


@pytest.mark.parametrize('frames', [('1', '2', '2'), (None,) * 3])
@pytest.mark.parametrize('starts', [None, [None, 'z25', None]])
def test_a_pet_moves_with_its_ct(frames, starts):
    offset, scans = hybrid(frames)
    result = nf.fuse_images(
        scans, registration='rigid', starts=starts, lazy=True
    )
    _, ct, pet = result.recipe.transforms
    assert ct == pet
    assert miss(np.array(ct), offset, scans[0]) < 0.5
    assert str(result.alignment[2]) == str(result.alignment[1])


def test_a_pet_that_gives_the_grid_is_stood_in_for_by_its_ct():
    offset, scans = hybrid(('1', '2', '2'))
    result = nf.fuse_images(
        scans, registration='rigid', reference=2, lazy=True
    )
    mr, ct, _ = result.recipe.transforms
    np.testing.assert_array_equal(ct, np.eye(4))
    assert miss(np.linalg.inv(mr), offset, scans[0]) < 0.5


def test_leaders_can_be_chosen_but_not_in_a_circle():
    _, scans = hybrid(('1', '2', '2'))
    assert leaders(scans, [None, 0, None]) == [0, 0, 0]
    assert leaders(scans, [None, None, 2]) == [0, 1, 2]
    with pytest.raises(FusionError, match='not in a circle'):
        leaders(scans, [1, 0, None])
