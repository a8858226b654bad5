from dataclasses import replace

import numpy as np
import pytest
from geometry.test_registration import miss, motion, pair

import napari_nsst_fusion as nf
from napari_nsst_fusion.fusion.plan import plan

CUBE = (30, 30, 30)


def found(images, **options):
    recipe = nf.Recipe('views', **{'registration': 'rigid'} | options)
    return plan(images, recipe).recipe


@pytest.mark.parametrize(
    ('starts', 'reference'),
    [
        ([None, 'y90'], 0),
        (['Y-45', ' y45.0'], 0),
        ([None, motion([0, 90, 0], [500, 0, 0])], 1),
    ],
)
def test_a_rough_start_is_refined(starts, reference):
    offset = motion([3, 95, 0], [504, 3, -2])
    images = pair(CUBE, offset)
    recipe = found(images, starts=starts, reference=reference)
    matrix = np.array(recipe.transforms[1 - reference])
    matrix = np.linalg.inv(matrix) if reference else matrix
    assert miss(matrix, offset, images[0]) < 0.5


def test_a_recipe_keeps_the_start_apart_from_what_was_found():
    fixed, moving = pair((90, 80), offset := motion([0, 0, 175], [4, 3, 0]))
    moving = replace(moving, affine=moving.affine_in('um'), units='um')
    recipe = found([fixed, moving], starts=[None, 'z180'])
    assert miss(np.array(recipe.transforms[1]), offset, fixed) < 0.5
    stored = nf.Recipe.from_json(recipe.to_json())
    assert plan([fixed, moving], stored).recipe == recipe
    asked = stored.for_other_sources()
    assert (asked.starts, asked.transforms) == ((None, 'z180'), None)
    another = asked.replace(starts=[None, 'z90'])
    assert another.reusing(recipe).transforms is None


def test_a_start_from_a_file_is_in_millimetres(tmp_path):
    offset = motion([0, 0, 175], [4, 3, 0])
    images = [replace(i, units='um') for i in pair((90, 80), offset)]
    nf.write_transform(tmp_path / 'a.tfm', motion([0, 0, 180], [0.004, 0, 0]))
    recipe = found(
        images, starts=[None, nf.read_transform(tmp_path / 'a.tfm')]
    )
    assert miss(np.array(recipe.transforms[1]), offset, images[0]) < 0.5
    assert nf.Recipe.from_json(recipe.to_json()).starts[1].world.units == 'mm'


def test_a_source_with_a_transform_is_not_registered_from_its_start():
    images = pair((90, 80), np.eye(4))
    given = motion([0, 0, 0], [6, 0, 0])
    recipe = found(images, starts=[None, 'z90'], transforms=[None, given])
    np.testing.assert_array_equal(recipe.transforms[1], given)


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ({'starts': [None, '90']}, 'axis and degrees'),
        ({'starts': [None, 'ynan']}, 'axis and degrees'),
        ({'starts': ['z90']}, '1 entries for 2'),
        ({'starts': [None, 'y90']}, 'out of itself'),
        (
            {'starts': [None, 'z90'], 'registration': 'none'},
            'add registration',
        ),
    ],
)
def test_a_start_that_cannot_serve_is_refused(options, cause):
    with pytest.raises(nf.FusionError, match=cause):
        found(pair((40, 40), np.eye(4)), **options)
