"""Warps, leaders and regions as options of a fusion."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from geometry.test_registration import hybrid, miss, motion, pair
from geometry.test_warps import PLANE, bent_pair, points_of, wavy

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.geometry import Warp
from napari_nsst_fusion.workflow.batch import run_batch
from napari_nsst_fusion.workflow.cases import read_cases
from napari_nsst_fusion.workflow.measuring import originals

SHIFT = motion([0, 0, 0], [0, 12, 0])


def split_pair():
    """Return two images, and a region in which the second is shifted."""
    fixed, moving = pair(PLANE, np.eye(4))
    moving.data[45:] = np.roll(moving.data[45:], 4, axis=1)
    return [fixed, moving], np.indices(PLANE)[0] > 50


@pytest.fixture(scope='module')
def bent():
    fixed, moving, truth = bent_pair(PLANE)
    result = nf.fuse_images([fixed, moving], registration='deformable')
    return result, truth


def test_a_fusion_undoes_a_bend_and_its_recipe_repeats_it(bent):
    result, truth = bent
    fixed, warp = result.inputs[0], result.recipe.transforms[1]
    points = points_of(fixed)[fixed.data > 1]
    assert np.linalg.norm(warp(points) - truth(points), axis=1).mean() < 1.5
    assert 'changes volumes by' in str(result.alignment[1])
    stored = nf.Recipe.from_json(result.recipe.to_json())
    assert stored == result.recipe
    again = nf.fuse_images(result.inputs, recipe=stored)
    np.testing.assert_array_equal(again.image.data, result.image.data)
    assert stored.for_other_sources().transforms is None


def test_another_registration_replaces_the_fit_in_a_results_recipe(bent):
    recipe = bent[0].recipe
    assert recipe.replace(registration='rigid').transforms is None
    for kept in 'deformable', 'none':
        assert recipe.replace(registration=kept).transforms[1]


@pytest.mark.parametrize(
    'name', ['a.nii.gz', 'a.nrrd', 'a.ome.tif', 'a.ome.zarr', 'a.png', 'a.jpg']
)
@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.LossWarning')
def test_a_file_gives_the_warp_back(bent, name, tmp_path):
    nf.write(tmp_path / name, bent[0].image)
    stored = nf.read(tmp_path / name).metadata['recipe']
    assert nf.Recipe.from_dict(stored) == bent[0].recipe


@pytest.mark.parametrize('name', ['a.nii', 'a.ome.tif', 'a.png'])
def test_a_recipe_too_long_for_a_file_is_left_out_aloud(bent, name, tmp_path):
    def read_back(length):
        image = bent[0].image
        long = image.metadata | {'recipe': {'transforms': 'A' * length}}
        losses = nf.write(tmp_path / name, replace(image, metadata=long))
        return nf.read(tmp_path / name).metadata, ' '.join(losses)

    with warnings.catch_warnings(action='ignore', category=nf.LossWarning):
        kept, _ = read_back(7_900_000)
        rest, losses = read_back(8_100_000)
    assert kept.keys() - rest.keys() == {'recipe'}
    assert losses.count('The recipe takes 8.1 MB, and is left out') == 1


def test_values_are_read_from_the_voxels_that_the_warp_leads_to(bent):
    result, _ = bent
    fixed, moving = result.inputs
    source = originals(result.image, result.inputs, result.recipe)[1]
    there = result.recipe.transforms[1](points_of(fixed)[30, 52])
    i, j, *_ = np.linalg.solve(moving.affine, [*there, 1]).round().astype(int)
    assert source.value_at((30, 52)) == moving.data[i, j]
    peak = source.hottest()
    assert source.value_at(peak.voxel) == peak.value == moving.data.max()


@pytest.mark.filterwarnings('ignore:The transform of')
def test_a_union_holds_all_that_a_warp_bends_outwards():
    fixed, moving = pair(PLANE, np.eye(4))
    warp = wavy(np.eye(4), plane=True)
    result = nf.fuse_images(
        [fixed, moving], transforms=[None, warp], grid='union'
    )
    known = np.isfinite(result.sources[1].data)
    assert known.sum() == pytest.approx(moving.data.size, rel=0.05)
    assert not (known[[0, -1]].any() or known[:, [0, -1]].any())


def test_a_region_is_kept_in_the_recipe_and_decides_the_fit():
    images, region = split_pair()
    placed = replace(images[0], data=region).rearranged('yx', 'x')
    for mask in region, placed:
        recipe = nf.Recipe(registration='rigid', registration_region=mask)
        stored = nf.Recipe.from_json(recipe.to_json())
        assert stored == recipe
        result = nf.fuse_images(images, recipe=stored, lazy=True)
        found = np.array(result.recipe.transforms[1])
        assert miss(found, SHIFT, images[0]) < 0.5


def test_a_source_takes_its_leaders_transform_in_any_order():
    offset, (mr, ct, _) = hybrid((None,) * 3)
    blank = replace(ct, data=np.eye(*PLANE), metadata={})
    result = nf.fuse_images(
        [ct, blank, mr],
        registration='rigid',
        reference=2,
        moves_with=[None, 0, None],
        lazy=True,
    )
    recipe = result.recipe.for_other_sources()
    again = nf.fuse_images([blank, mr, ct], recipe=recipe, lazy=True).recipe
    assert again.moves_with == (2, None, None)
    assert again.transforms[0] == again.transforms[2]
    assert miss(np.array(again.transforms[0]), offset, mr) < 0.5
    given = nf.fuse_images(
        [mr, ct, ct], transforms=[None, offset, None], moves_with=[0, 1, 1]
    )
    np.testing.assert_array_equal(given.recipe.transforms[2], offset)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'moves_with': [None, 0]}, 'no transform to pass on'),
        ({'moves_with': [None, 2], 'registration': 'rigid'}, 'from 0 to 1'),
        ({'moves_with': [1, 0], 'registration': 'rigid'}, 'circle'),
        ({'moves_with': [0, 0], 'registration': 'similarity'}, 'not apply'),
        ({'registration_region': 'mask.nii'}, 'give a mask'),
        ({'registration_region': np.ones((3, 3))}, 'has shape'),
        ({'registration_region': {'voxels': 'AA'}}, 'give a mask'),
        ({'starts': [None, wavy(np.eye(4))]}, 'a 4x4 matrix'),
    ],
)
def test_options_that_cannot_be_followed_are_refused(options, message):
    with pytest.raises(nf.FusionError, match=message):
        nf.fuse_images(pair(PLANE, np.eye(4)), **options)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `fuse` on two images, and gives the transform in its result."""
    monkeypatch.chdir(tmp_path)

    def run(images, flags):
        for name, image in zip('ab', images, strict=True):
            nf.write(f'{name}.nii', image, overwrite=True)
        words = f'fuse a.nii b.nii -qo c.nii --overwrite {flags}'
        assert main(words.split()) == 0
        stored = nf.read('c.nii').metadata['recipe']
        return nf.Recipe.from_dict(stored).transforms[1]

    return run


def test_the_command_saves_and_takes_a_warp(command, capsys):
    fixed, moving, _ = bent_pair(PLANE)
    flags = '--registration deformable --save-transforms none w'
    found = command([fixed, moving], f'{flags}.nii.gz')
    given = command([fixed, moving], '--transforms none w.nii.gz')
    assert isinstance(given, Warp)
    points = points_of(fixed)
    np.testing.assert_allclose(given(points), found(points), atol=0.05)
    assert main(f'fuse a.nii b.nii -o d.nii {flags}.tfm'.split()) == 1
    assert 'cannot hold a warp' in capsys.readouterr().err


def test_a_batch_takes_a_region_and_fails_a_case_that_does_not_fit(
    tmp_path, monkeypatch, rng
):
    monkeypatch.chdir(tmp_path)
    (fixed, moving), region = split_pair()
    noise = rng.random(PLANE)
    files = {'a': fixed.data, 'b': moving.data, 'mask': region, 'no': noise}
    for name, data in files.items():
        nf.write(f'{name}.nii', replace(fixed, data=data))
    (tmp_path / 'cases.csv').write_text(
        'case,source1,source2,registration region\n'
        'x,a.nii,b.nii,mask.nii\ny,a.nii,no.nii,\n'
    )
    recipe = nf.Recipe(registration='rigid')
    fitted, failed = run_batch(read_cases('cases.csv'), 'out', recipe)
    stored = nf.Recipe.from_dict(nf.read(fitted.output).metadata['recipe'])
    assert miss(np.array(stored.transforms[1]), SHIFT, fixed) < 0.5
    assert (failed.status, failed.output) == ('failed', None)
    assert 'Could not register' in failed.error
    with pytest.raises(nf.FusionError, match="one case's registration_reg"):
        run_batch([], 'out', stored)


def test_the_command_takes_a_region_and_an_fsl_matrix(command):
    images, region = split_pair()
    nf.write('mask.nii', replace(images[0], data=region))
    flags = '--registration-region mask.nii --moves-with auto 1'
    found = command(
        images,
        f'{flags} --registration rigid --save-transforms none t.fsl.mat',
    )
    assert miss(np.array(found), SHIFT, images[0]) < 0.5
    assert np.loadtxt('t.fsl.mat').shape == (4, 4)
    given = command(images, f'{flags} --transforms none t.fsl.mat')
    np.testing.assert_allclose(given, found, atol=1e-6)
