"""ITK transforms with images in any units, and with pictures."""

import ast
import pickle
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main

# These transforms move a spot away from its twin, to see where it goes.
pytestmark = pytest.mark.filterwarnings('ignore:The transform of')

SHAPE, SPOT = (16, 16, 4), (8, 9, 2)
#: Two voxels along ITK's x and one along its y, in millimetres.
SHIFT = (0.05, 0.025, 0.0)
#: Where the spot is found once that shift is applied.
MOVED = {'RAS': (10, 10, 2), 'picture': (6, 8, 2)}


def image(space='RAS', units='um'):
    data = np.zeros(SHAPE, np.float32)
    data[SPOT] = 1
    step = {'um': 25, 'mm': 0.025}[units]
    affine = np.diag([step, step, step, 1])
    return nf.SpatialImage(
        data, affine, 'xyz', units, metadata={'space': space}
    )


def spot(found):
    return np.unravel_index(np.nanargmax(np.asarray(found.data)), SHAPE)


def shift_in(path):
    return sitk.ReadTransform(str(path)).TransformPoint((0, 0, 0))


@pytest.fixture
def itk_file(tmp_path):
    path = tmp_path / 'shift.tfm'
    sitk.WriteTransform(sitk.TranslationTransform(3, SHIFT), str(path))
    return path


@pytest.mark.parametrize('units', ['um', 'mm'])
@pytest.mark.parametrize('space', ['RAS', 'picture'])
def test_a_file_means_what_it_means_to_itk(itk_file, space, units):
    scan = image(space, units)
    matrix = nf.read_transform(itk_file)
    assert spot(nf.resample(scan, scan, transform=matrix)) == MOVED[space]
    recipe = nf.Recipe(transforms=[None, matrix])
    stored = nf.Recipe.from_json(recipe.to_json())
    for same in (
        matrix,
        nf.read_transform(itk_file, space=space),
        pickle.loads(pickle.dumps(np.linalg.inv(np.linalg.inv(matrix)))),
        pickle.loads(pickle.dumps(stored)).transforms[1],
        ast.literal_eval(repr(recipe.transforms[1])),
    ):
        result = nf.fuse_images([scan, scan], transforms=[None, same])
        assert spot(result.sources[1]) == MOVED[space]
        copy = itk_file.with_name('copy.tfm')
        nf.write_transform(copy, result.recipe.transforms[1])
        assert shift_in(copy) == pytest.approx(SHIFT)


@pytest.mark.parametrize(('space', 'sign'), [('RAS', -1), ('picture', 1)])
def test_a_plain_matrix_is_in_the_references_units(tmp_path, space, sign):
    matrix, path = np.eye(4), tmp_path / 'a.tfm'
    matrix[:2, 3] = sign * 50, sign * 25
    stored = {'format_version': 1, 'transforms': [None, matrix.tolist()]}
    result = nf.fuse_images(
        [image(space)] * 2, **nf.Recipe.from_dict(stored).options()
    )
    assert spot(result.sources[1]) == MOVED[space]
    reloaded = nf.Recipe.from_dict(result.image.metadata['recipe'])
    np.testing.assert_array_equal(reloaded.transforms[1], matrix)
    nf.write_transform(path, reloaded.transforms[1])
    assert shift_in(path) == pytest.approx(SHIFT)
    nf.write_transform(path, matrix, space=space, units='um')
    assert shift_in(path) == pytest.approx(SHIFT)


def test_the_command_converts_both_ways(itk_file, monkeypatch):
    monkeypatch.chdir(itk_file.parent)
    nf.write('a.nii', image())
    command = (
        'fuse a.nii a.nii -qo b.nii --limits 0 1 --source-map map.nii '
        '--transforms none shift.tfm --save-transforms none copy.tfm'
    )
    assert main(command.split()) == 0
    assert nf.read('map.nii').data[MOVED['RAS']] == 2
    assert shift_in('copy.tfm') == pytest.approx(SHIFT)


def test_a_picture_is_not_mixed_with_a_scan_by_guessing(itk_file):
    scan, picture = image(), image('picture')
    for options in {}, {'registration': 'rigid'}:
        with pytest.raises(nf.FusionError, match='2 is a picture.*accept_fr'):
            nf.fuse_images([scan, picture], **options)
    with pytest.raises(nf.FusionError, match='The image is a picture'):
        nf.resample(picture, scan)
    as_it_lies = nf.fuse_images([scan, picture], accept_frames=True)
    assert spot(as_it_lies.sources[1]) == SPOT

    # ITK would give a scan of the picture's voxels this affine.
    converted = replace(scan, affine=np.diag([-25, -25, 25, 1]))
    matrix = nf.read_transform(itk_file)
    result = nf.fuse_images([converted, picture], transforms=[None, matrix])
    assert spot(result.sources[1]) == MOVED['picture']


def test_a_picture_without_geometry_joins_a_scans_space():
    bare = nf.SpatialImage(
        image().data, axes='xyz', metadata={'space': 'picture'}
    )
    assert nf.fuse_images([bare, image()]).image.metadata['space'] == 'RAS'
