"""A recipe's values follow their sources, and blank windows are reported."""

import itertools
import json
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.fusion.matching import scan_digests
from napari_nsst_fusion.fusion.plan import plan
from napari_nsst_fusion.plugin.phantom import head_phantom

SOFT, HOT = (-160, 240), (0, 15)


@pytest.fixture(scope='module')
def scans():
    """With no modality or name, as other programs' NIfTI files may be."""
    t1, t2, ct, pet = head_phantom(spacing=6)
    named = {'t1': t1, 't2': t2, 'ct': ct, 'pet': pet}
    return {k: replace(i, name='', metadata={}) for k, i in named.items()}


def other_patient(image):
    return replace(image, data=np.roll(image.data, 1, axis=0))


def stored(images, **options):
    recipe = plan(images, nf.Recipe(**options)).recipe
    return nf.Recipe.from_json(recipe.to_json())


def test_the_same_scans_give_the_same_result_in_any_order(scans):
    images = [scans[name] for name in ('t1', 't2', 'pet')]
    shift = np.eye(4) + 4 * np.eye(4, k=3)
    first = nf.fuse_images(
        images, weights=[1, 3, 2], transforms=[None, shift, None]
    )
    assert list(first.recipe.made_for.scans) == scan_digests(images)
    for order in itertools.islice(itertools.permutations(images), 1, None, 2):
        again = nf.fuse_images(order, recipe=first.recipe)
        np.testing.assert_allclose(
            again.image.data, first.image.data, atol=1e-6
        )
        assert nf.score_images(order, first.image) == pytest.approx(
            nf.score_images(images, first.image)
        )


def test_a_matched_recipe_records_the_new_order(scans):
    images = [scans['t1'], scans['pet']]
    recipe = stored(images, weights=[1, 2])
    swapped = stored(images[::-1], weights=[2, 1])
    assert plan(images[::-1], recipe).recipe.made_for == swapped.made_for


def test_another_patient_is_matched_by_kind(scans):
    recipe = stored(
        [scans['ct'], scans['pet']], limits=[SOFT, HOT], reference=1
    )
    others = [other_patient(scans[name]) for name in ('pet', 'ct')]
    found = plan(others, recipe.for_other_sources()).recipe
    assert (found.limits, found.reference) == ((HOT, SOFT), 0)


def test_contrasts_are_told_apart_by_name(scans):
    t1, t2 = (replace(scans[n], name=f'sub-01_{n}w') for n in ('t1', 't2'))
    recipe = stored([t1, t2], weights=[1, 3]).for_other_sources()
    assert plan(list(map(other_patient, (t2, t1))), recipe).recipe.weights == (
        3,
        1,
    )


def test_values_given_beside_a_recipe_go_by_position(scans):
    recipe = stored(
        [scans['ct'], scans['pet']], limits=[SOFT, HOT], weights=[1, 2]
    )
    changed = recipe.replace(limits=[(0, 9), SOFT])
    found = plan([scans['pet'], scans['ct']], changed).recipe
    assert (found.limits, found.weights) == (((0, 9), SOFT), (2, 1))


def test_a_window_for_another_kind_of_scan_is_refused(scans):
    recipe = stored([scans['ct'], scans['pet']], limits=[SOFT, None])
    with pytest.raises(
        nf.FusionError, match='set for a CT, and Source 1 seems'
    ):
        plan([scans['t1'], scans['pet']], recipe.for_other_sources())


def test_a_recipe_of_version_1_is_matched_by_its_roles(scans):
    old = {
        'format_version': 1,
        'limits': [[0, 100], HOT],
        'roles': ['anatomical', 'functional'],
        'automatic': ['roles.0', 'roles.1'],
    }
    recipe = nf.Recipe.from_dict(old).for_other_sources()
    pet = replace(scans['pet'], name='fdg')
    assert plan([pet, scans['ct']], recipe).recipe.limits == (
        HOT,
        (0, 100),
    )


def test_the_command_matches_a_files_recipe(scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nf.write('a.nii', scans['ct']), nf.write('b.nii', scans['pet'])
    for command in (
        'fuse a.nii b.nii -qo x.nii --limits soft-tissue 0 15',
        'fuse b.nii a.nii -qo y.nii --recipe x.nii',
    ):
        assert main(command.split()) == 0
    np.testing.assert_allclose(
        nf.read('y.nii').data, nf.read('x.nii').data, atol=1e-6
    )


@pytest.mark.parametrize(
    'made_for', [3, {'kinds': 1}, {'kinds': [], 'options': ['x']}]
)
def test_a_damaged_record_of_sources_is_named(made_for):
    with pytest.raises(nf.FusionError, match='made_for'):
        nf.Recipe.from_json(json.dumps({'made_for': made_for}))


@pytest.mark.parametrize(
    ('limits', 'shade'), [((2, 3), 'black'), ((-2, -1), 'white')]
)
def test_limits_that_leave_a_source_blank_are_reported(rng, limits, shade):
    a, b = rng.random((2, 24, 24))
    with pytest.warns(nf.FusionWarning, match=f'^Source 2 .* all {shade}'):
        nf.fuse([a, b], limits=[None, limits])


def test_a_finding_that_the_sample_misses_is_not_called_blank(rng):
    a, b = rng.random((2, 80, 16, 16))
    b[0, 3, 3] = 2.5
    fused = nf.fuse([a, da.from_array(b)], limits=[None, (2, 3)])
    assert fused.shape == a.shape
