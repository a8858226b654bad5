"""Projecting images that have a z axis."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main


def stack(axes='tczyx'):
    """Channel c is sharp in plane 1 + 2c; also the sharp picture."""
    sharp = np.random.default_rng(0).random((2, 2, 32, 40), np.float32)
    data = np.stack([ndimage.gaussian_filter(sharp, (0, 0, 2, 2))] * 4, axis=2)
    data[:, 0, 1], data[:, 1, 3] = sharp[:, 0], sharp[:, 1]
    affine = np.diag([0.5, 0.5, 2, 1])[:, [2, 1, 0, 3]]
    metadata = {'channel_colours': ['0000FF', '00FF00'], 'time_step': 5.0}
    image = nf.SpatialImage(data, affine, 'tczyx', 'um', metadata=metadata)
    return image.rearranged(axes), sharp


@pytest.mark.parametrize('axes', ['tczyx', 'tzcyx', 'xyztc'])
def test_focus_projects_every_channel_and_time_along_z(axes):
    image, sharp = stack(axes)
    result = nf.fuse_images(image, preset='focus')
    fused = result.image.rearranged('tcyx')
    assert abs(fused.data - sharp).mean() < 0.02
    assert fused.metadata.items() >= image.metadata.items()
    assert result.recipe.stack_axis == 'z'
    assert result.recipe.for_other_sources().stack_axis is None


@pytest.mark.parametrize(('axis', 'letter'), [(2, 'c'), (3, 'y'), (-1, 'x')])
def test_a_number_along_channels_or_across_the_plane_is_refused(axis, letter):
    image, _ = stack('tzcyx')
    with pytest.raises(nf.FusionError, match=f"'{letter}' axis of 'tzcyx'"):
        nf.fuse_images(image, preset='focus', stack_axis=axis)


@pytest.mark.parametrize(
    ('axis', 'left'), [(1, 'tcyx'), (0, 'czyx'), ('c', 'tzyx'), ('Z', 'tcyx')]
)
def test_other_numbers_and_any_letter_are_followed(axis, left):
    image, _ = stack('tzcyx')
    result = nf.fuse_images(image, preset='focus', stack_axis=axis, lazy=True)
    assert sorted(result.image.axes) == sorted(left)


@pytest.mark.parametrize('wrap', [np.asarray, da.from_array])
def test_each_channel_of_an_array_finds_its_own_focus(wrap):
    image, sharp = stack()
    fused = nf.fuse(
        wrap(image.data), preset='focus', stack_axis=2, channel_axis=1
    )
    assert abs(np.asarray(fused) - sharp).mean() < 0.02


def test_a_range_leaves_other_slices_out_and_is_scored_alike():
    image, sharp = stack()
    result = nf.fuse_images(image, preset='focus', stack_range=(2, 4))
    errors = abs(result.image.data - sharp).mean(axis=(0, 2, 3))
    assert errors[1] < 0.02 < 0.15 < errors[0]
    assert nf.score_images([image], result.image)['qabf'] == pytest.approx(
        nf.score_result(result)['qabf']
    )
    with pytest.raises(nf.FusionError, match="past the stack's 4 slices"):
        nf.fuse_images(image, preset='focus', stack_range=(2, 5))


def test_a_plane_by_name_is_the_same_in_any_storage_order():
    volume = stack()[0].sliced('t').sliced('c')
    pair = [volume, replace(volume, data=volume.data[::-1])]
    numbered = nf.fuse_images(pair, preset='focus', plane_axes=(0, 2)).image
    pair = [image.rearranged('yxz') for image in pair]
    named = nf.fuse_images(pair, preset='focus', plane_axes='zx').image
    np.testing.assert_array_equal(named.rearranged('zyx').data, numbered.data)
    with pytest.raises(nf.FusionError, match='axes have no names'):
        nf.fuse(volume.data, preset='focus', stack_axis='z')


def test_frames_keep_their_profile_and_lose_a_stray_orientation():
    sharp = stack()[1][0, 0]
    about = {'icc_profile': b'any', 'camera': {'Model': 'Macro 5'}}
    frames = [
        nf.SpatialImage(ndimage.gaussian_filter(sharp, 1), metadata=about),
        nf.SpatialImage(
            sharp[::-1, ::-1], metadata=about | {'orientation': 3}
        ),
    ]
    fused = nf.fuse_images(frames, preset='focus').image
    assert abs(fused.data - sharp).mean() < 0.02
    assert fused.metadata.items() >= about.items()


def test_the_command_line_projects_and_scores_by_name(tmp_path, capsys):
    image, sharp = stack()
    source, output = (str(tmp_path / f'{n}.ome.tif') for n in ('in', 'out'))
    nf.write(source, image)
    assert not main(['fuse', source, '-o', output, '--preset', 'focus'])
    assert abs(nf.read(output).data - sharp).mean() < 0.02
    named = ['--stack-axis', 'z', '--plane-axes', 'y', 'x']
    assert not main(['score', source, '--fused', output, *named])
    assert 'out.ome.tif' in capsys.readouterr().out


def hand_held(count=3):
    """Return sharp frames of one scene, each two pixels further along."""
    noise = np.random.default_rng(0).normal(size=(96, 140))
    scene = ndimage.gaussian_filter(noise, 1.5)
    scene = (128 + 30 * scene / scene.std()).clip(0, 255).astype('u1')
    return [scene[:, 2 * n : 2 * n + 128] for n in range(count)]


def test_separate_photographs_are_aligned_unasked(tmp_path):
    frames = [nf.SpatialImage(frame) for frame in hand_held()]
    for number, frame in enumerate(frames):
        nf.write(tmp_path / f'{number}.png', frame)
    for sources in frames, nf.read(tmp_path):
        result = nf.fuse_images(sources, preset='focus')
        assert result.recipe.transforms[2][0][3] == pytest.approx(-4, abs=0.1)
        assert np.std(result.image.data - frames[0].data) < 1
        assert result.recipe.for_other_sources().registration is None


def test_one_file_and_older_recipes_are_not_aligned():
    stack = nf.SpatialImage(np.array(hand_held()))
    assert not nf.fuse_images(stack, preset='focus').recipe.registers
    older = nf.Recipe.from_dict({'format_version': 2, 'preset': 'focus'})
    frames = [nf.SpatialImage(frame) for frame in hand_held()]
    assert not nf.fuse_images(frames, recipe=older).recipe.registers


def test_a_blank_photograph_leaves_the_others_aligned():
    frames = [nf.SpatialImage(frame) for frame in hand_held(2)]
    frames.append(nf.SpatialImage(np.zeros_like(frames[0].data)))
    with pytest.warns(nf.FusionWarning, match='Source 3 could not be aligned'):
        recipe = nf.fuse_images(frames, preset='focus').recipe
    assert recipe.transforms[1][0][3] == pytest.approx(-2, abs=0.1)
    with pytest.raises(nf.FusionError, match='Source 3 is blank'):
        nf.fuse_images(frames, preset='focus', registration='similarity')


@pytest.mark.parametrize('lazy', [False, True])
def test_transparency_is_kept(lazy):
    grey = hand_held(1)[0]
    alphas = np.zeros((2, *grey.shape), 'u1')
    alphas[0, :, :40], alphas[1, :, 20:80] = 255, 100
    stack = np.array([np.dstack([grey] * 3 + [alpha]) for alpha in alphas])
    image = nf.SpatialImage(stack, axes='zyxs')
    fused = nf.fuse_images(image, preset='focus', lazy=lazy).image.data
    np.testing.assert_array_equal(fused[..., 3], alphas.max(axis=0))
    np.testing.assert_allclose(fused[:, :80, 0], grey[:, :80], atol=1e-3)
    assert not fused[:, 80:].any()
