"""Files and recipes that each release wrote still open whole.

Format 1 is from commit 64d06f9, and 2 from f594674. An archive holds made-up
sources, a result from each writer, recipes, what that commit read back from
them, and the programs of its manual.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.colour import luma
from napari_nsst_fusion.methods.colour_maps import colour_table, looked_up

ARCHIVES = {n: Path(__file__).with_name(f'format-{n}.zip') for n in (1, 2)}
AS_READ = {
    (version, name): then
    for version, archive in ARCHIVES.items()
    for name, then in json.loads(
        zipfile.Path(archive, 'as-read.json').read_text()
    ).items()
}
#: The sources are unrelated patterns, so no alignment fits them.
made_up = pytest.mark.filterwarnings('ignore:.* possibly misaligned')
MR_PET, MR_T2 = ['mr.nii.gz', 'pet.nii.gz'], ['mr.nii.gz', 't2.nii.gz']
SOURCES = {
    (1, 'multimodal.json'): MR_PET,
    (1, 'paper.json'): MR_PET,
    (1, 'focus.json'): ['stack.ome.tif'],
    (2, 'grey.json'): MR_PET,
    (2, 'colour.json'): MR_PET,
    (2, 'tints.json'): MR_T2,
    (2, 'paper.json'): MR_PET,
    (2, 'overlay.json'): MR_PET,
    (2, 'views.json'): MR_T2,
    (2, 'focus.json'): ['stack.ome.tif'],
}


@pytest.fixture(scope='module')
def folders(tmp_path_factory):
    folders = {n: tmp_path_factory.mktemp(f'format-{n}') for n in ARCHIVES}
    for version, folder in folders.items():
        shutil.unpack_archive(ARCHIVES[version], folder)
    return folders


def values_in(folder, name):
    with np.load(folder / 'values.npz') as stored:
        return stored[name]


def assert_keeps(recipe, stored):
    kept = recipe.to_dict()
    if stored.get('accept_frames'):
        # It is now marked as given for the recipe's own scans.
        kept['automatic'].remove('accept_frames')
    if stored['rule'] in ('focus', 'views', 'overlay'):
        # These were rules, with options for shearlets that did nothing.
        unused = 'rule', 'directions', 'lowpass', 'noise_model', 'colour'
        stored = stored | {'method': stored['rule']} | dict.fromkeys(unused)
    for option in stored.keys() - {'format_version'}:
        assert kept[option] == stored[option], option


@pytest.mark.parametrize(('version', 'name'), AS_READ)
def test_an_output_opens_as_it_did(folders, version, name):
    image, then = nf.read(folders[version] / name), AS_READ[version, name]
    values = values_in(folders[version], name)
    assert (image.axes, image.units) == (then['axes'], then['units'])
    assert image.has_geometry == then['has_geometry']
    np.testing.assert_allclose(image.affine, then['affine'], atol=1e-6)
    # JPEG decoders may round differently.
    tolerance = 1 if name.endswith('.jpg') else 0
    assert image.data.dtype == values.dtype
    np.testing.assert_allclose(
        np.asarray(image.data, float), values, rtol=0, atol=tolerance
    )
    metadata = dict(then['metadata'])
    recipe = nf.Recipe.from_dict(image.metadata['recipe'])
    assert_keeps(recipe, metadata.pop('recipe'))
    assert {key: image.metadata[key] for key in metadata} == metadata


@pytest.mark.parametrize(('version', 'name'), SOURCES)
@pytest.mark.filterwarnings('ignore:.* reaches beyond the result')
@made_up
def test_a_recipe_opens_and_fuses(folders, version, name):
    folder = folders[version]
    recipe = nf.Recipe.load(folder / name)
    stored = json.loads((folder / name).read_text())
    assert_keeps(recipe, stored)
    sources = [nf.read(folder / source) for source in SOURCES[version, name]]
    result = nf.fuse_images(sources, recipe=recipe, lazy=False)
    assert result.recipe.limits == recipe.limits
    assert np.ptp(result.image.data) > 0
    coloured = recipe.colormap or recipe.tints or recipe.method == 'overlay'
    assert result.image.is_colour == bool(coloured)


@made_up
def test_the_paper_recipe_gives_the_same_brightness(folders):
    folder = folders[1]
    recipe = nf.Recipe.load(folder / 'paper.json')
    sources = [nf.read(folder / name) for name in MR_PET]
    result = nf.fuse_images(sources, recipe=recipe, colormap=None, lazy=False)
    # That commit's colouring made the brightest channel this much of it.
    table = colour_table(recipe.colormap)
    colour = looked_up(table, np.nan_to_num(result.sources[1].data))
    grey, lift = result.image.data, colour.max(axis=-1) - luma(colour)
    top = grey + lift * (1 - grey) * np.minimum(2 * grey, 1)
    then = values_in(folder, 'paper.json')
    np.testing.assert_allclose(top, then.max(-1), atol=1e-4)


@pytest.mark.parametrize(('version', 'qabf'), [(1, 0.44695), (2, 0.46688)])
def test_a_stored_result_is_scored_on_its_own_scale(folders, version, qabf):
    folder = folders[version]
    sources = [nf.read(folder / name) for name in MR_PET]
    fused = nf.read(folder / 'grey.nii.gz')
    scores = nf.score_images(sources, fused)
    assert scores == pytest.approx(nf.score_images(sources[::-1], fused))
    assert scores['qabf'] == pytest.approx(qabf, abs=1e-4)
