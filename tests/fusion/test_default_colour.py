"""Scans are coloured by default in every interface, and pictures are not."""

from dataclasses import replace

import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion import cli, io
from napari_nsst_fusion.workflow.files import fuse_to_file


def unnamed(image):
    return replace(image, name='', metadata={'space': 'RAS'})


@pytest.mark.parametrize('pair', [(0, 3), (2, 3), (0, 1)])
def test_scans_are_coloured_unless_grey_is_asked_for(phantom, pair):
    scans = [unnamed(phantom[index]) for index in pair]
    result = nf.fuse_images(scans)
    assert np.nanmax(np.ptp(result.image.data, axis=-1)) > 0.2
    assert result.recipe.for_other_sources() == nf.Recipe()
    for options in {}, {'recipe': result.recipe}:
        assert not nf.fuse_images(scans, grey=True, **options).image.is_colour


def test_what_stays_grey(phantom):
    t1, t2, ct, pet = phantom
    pictures = [
        nf.SpatialImage((255 * plane / plane.max()).astype('u1'), name=name)
        for plane, name in ((t1.data[..., 12], 't1'), (t2.data[..., 12], 't2'))
    ]
    stored = nf.Recipe.from_dict({'format_version': 2})
    results = [
        nf.fuse_images(pictures),
        nf.fuse_images([t1, ct]),
        nf.fuse_images([t1, pet], preset='paper'),
        nf.fuse_images([t1, pet], recipe=stored),
    ]
    assert not any(result.image.is_colour for result in results)
    assert nf.fuse([t1.data, t2.data]).shape == t1.shape
    assert nf.fuse_images(
        [t1, pet], recipe=stored, colormap='hot'
    ).image.is_colour


@pytest.mark.parametrize('preset', ['multimodal', 'paper', 'overlay'])
def test_grey_gives_one_channel_of_colour_pictures_too(rng, preset):
    pictures = [
        nf.SpatialImage(p, axes='yxs') for p in rng.random((2, 20, 20, 3))
    ]
    assert (
        nf.fuse_images(pictures, preset=preset, grey=True).image.axes == 'yx'
    )


def test_the_command_colours_and_scores_findings(phantom, tmp_path, capsys):
    t1, _, _, pet = phantom
    hot = replace(pet, data=pet.data > 0.6 * pet.data.max())
    paths = [str(tmp_path / f'{n}.nii') for n in ('t1', 'pet', 'mask', 'out')]
    for path, image in zip(paths, (t1, pet, hot), strict=False):
        nf.write(path, image)
    *sources, mask, out = paths
    for flags, colour in (['--grey'], False), (['--overwrite'], True):
        assert not cli.main(['fuse', *sources, '-qo', out, *flags])
        assert nf.read(out).is_colour == colour
    score = ['score', *sources, '--fused', out, '--checks', '--mask', mask]
    assert not cli.main([*score, '--format', 'csv'])
    assert 'finding_contrast' in capsys.readouterr().out


def test_a_format_without_colour_names_the_option(
    phantom, tmp_path, monkeypatch
):
    def check_holds(image):
        if image.is_colour:
            raise nf.FusionError('It holds no colour.')

    grey_only = replace(io.FORMATS['NIfTI'], check_holds=check_holds)
    monkeypatch.setitem(io.FORMATS, 'NIfTI', grey_only)
    with pytest.raises(nf.FusionError, match='no colour.*grey=True'):
        fuse_to_file(phantom[:2], nf.Recipe(), tmp_path / 'fused.nii')
