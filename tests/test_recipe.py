import copy
import dataclasses
import json
import pickle

import numpy as np
import pytest

from napari_nsst_fusion import FusionError, Recipe, fuse, fuse_images
from napari_nsst_fusion.options import OPTIONS, PRESETS

#: As release 0.1 stored it. Later releases must open it, so never edit it.
FORMAT_1 = """{
  "format_version": 1,
  "preset": "multimodal",
  "directions": [2, 2, 2, 4],
  "rule": "guided",
  "lowpass": "blend",
  "denoise": true,
  "noise_model": "noise-aware",
  "colour": "keep-hue",
  "colormap": "inferno",
  "limits": [[0.0, 80.0], [0.0, 21.7]],
  "roles": ["anatomical", "functional"],
  "weights": [null, 2.0],
  "plane_axes": [0, 1],
  "three_plane": false,
  "channel_axis": null,
  "stack_axis": null,
  "reference": 0,
  "registration": "rigid",
  "transforms": [null, [[1, 0, 0, 4.5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]],
  "accept_frames": false,
  "automatic": ["limits.1", "plane_axes", "reference", "roles.0", "transforms.1"]
}
"""  # noqa: E501


@pytest.fixture
def stored():
    return Recipe.from_json(FORMAT_1)


def test_a_format_1_recipe_opens_whole(stored):
    kept = stored.to_dict() | {'format_version': 1}
    assert kept.items() >= json.loads(FORMAT_1).items()


@pytest.mark.parametrize('documented', [Recipe, fuse, fuse_images])
def test_every_option_is_documented(documented):
    for name, option in OPTIONS.items():
        assert f'\n{name} : {option.allowed}\n' in documented.__doc__


def test_wishes_are_kept_apart_from_what_was_found(stored):
    assert stored.wishes['limits'] == ((0, 80), None)
    assert stored.found.values['limits'] == (None, (0, 21.7))
    assert stored.limits == ((0, 80), (0, 21.7))


def test_only_the_shearlet_method_has_bands():
    focus = Recipe('focus')
    assert focus.directions is focus.rule is focus.lowpass is None
    assert Recipe('paper').replace(preset='focus') == focus
    assert focus.replace(method='shearlet').rule == 'guided'
    assert Recipe(rule='focus').method == 'focus'


def test_an_earlier_recipe_names_its_method_by_its_rule():
    then = {'format_version': 2, 'preset': 'focus', 'directions': [2, 2]}
    focus = Recipe.from_dict(then | {'rule': 'focus'})
    assert (focus.method, focus.directions) == ('focus', None)
    bands = Recipe.from_dict(then | {'rule': 'energy-max'})
    assert (bands.method, bands.directions) == ('shearlet', (2, 2))


def test_found_values_stay_with_their_scans(stored):
    other = stored.for_other_sources()
    assert other.limits == ((0, 80), None)
    assert other.roles == (None, 'functional')
    assert other.transforms is other.reference is other.plane_axes is None
    assert (other.registration, other.automatic) == ('rigid', ())


def test_copies_are_equal_and_hash_alike(stored, tmp_path):
    stored.save(tmp_path / 'é.json')
    copies = [
        Recipe.load(tmp_path / 'é.json'),
        Recipe.from_dict(stored.to_dict()),
        pickle.loads(pickle.dumps(stored)),
        copy.deepcopy(stored),
        dataclasses.replace(stored),
        stored.replace(),
    ]
    assert {stored, *copies} == {stored}
    assert stored != stored.replace(denoise=False)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stored.denoise = False


def test_numpy_values_make_the_same_recipe():
    recipe = Recipe(
        directions=np.array([4, 8]),
        denoise=np.False_,
        limits=np.float32([0, 80]),
        reference=np.int64(1),
    )
    plain = Recipe(
        directions=[4, 8], denoise=False, limits='brain', reference=1
    )
    assert recipe.to_json() == plain.to_json()


@pytest.mark.parametrize('replace', [Recipe.replace, dataclasses.replace])
def test_a_value_that_is_replaced_counts_as_chosen(stored, replace):
    other = replace(stored, limits=[(0, 1), (0, 9)]).for_other_sources()
    assert other.limits == ((0, 1), (0, 9))
    assert other.transforms is None


@pytest.mark.parametrize('replace', [Recipe.replace, dataclasses.replace])
def test_another_preset_brings_its_values(stored, replace):
    paper = replace(stored, preset='paper', directions=[4])
    expected = PRESETS['paper'] | {'directions': (4,), 'limits': stored.limits}
    assert paper.options().items() >= expected.items()


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_a_recipe_typed_in_any_editor(tmp_path, encoding):
    path = tmp_path / 'recipe.json'
    path.write_text('{"preset": "paper",\r\n"denoise": false}', encoding)
    assert Recipe.load(path) == Recipe('paper', denoise=False)


@pytest.mark.parametrize(
    ('name', 'value'),
    [
        ('directions', (3,)),
        ('directions', 6),
        ('directions', (2,) * 9),
        ('denoise', 'false'),
        ('rule', 'best'),
        ('limits', (1, 1)),
        ('limits', (0, np.inf)),
        ('limits', (None, 5)),
        ('limits', 'liver'),
        ('limits', np.zeros((90, 90))),
        ('roles', 'functional'),
        ('roles', []),
        ('weights', [1, 0]),
        ('weights', {1: 2, 2: 1}),
        ('plane_axes', (1, 1)),
        ('stack_axis', True),
        ('reference', 0.5),
        ('transforms', [None, np.eye(3)]),
        ('transforms', [None, np.diag([1, 0, 1, 1])]),
        ('transforms', [None, np.eye(4) + np.eye(4, k=-3)]),
    ],
)
def test_a_bad_value_gets_one_short_line(name, value):
    with pytest.raises(FusionError, match=f'^{name}=.{{,120}} is not valid; '):
        Recipe(**{name: value})


@pytest.mark.parametrize(
    ('text', 'words'),
    [
        (FORMAT_1[:90], 'not valid JSON'),
        (b'\xff\xd8\xff', 'not valid JSON'),
        ('[]', 'JSON object'),
        ('{"format_version": 4}', 'upgrade'),
        ('{"denoize": true}', "did you mean 'denoise'"),
        ('{"self": 1}', 'Unknown option'),
        ('{"wishes": 1}', 'Unknown option'),
        ('{"automatic": "limits"}', 'automatic'),
        ('{"automatic": [3]}', 'automatic'),
    ],
)
def test_a_bad_file_is_named(text, words):
    with pytest.raises(FusionError, match=words):
        Recipe.from_json(text)
