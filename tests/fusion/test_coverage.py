"""Sources that reach beyond the result, or cannot lie where headers say."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.fusion import coverage
from napari_nsst_fusion.fusion.plan import plan


def scan(data, step, modality, start=0.0):
    affine = np.diag([step, step, step, 1.0])
    affine[:3, 3] = step / 2
    affine[2, 3] += start
    about = {'name': modality, 'metadata': {'modality': modality}}
    return nf.SpatialImage(data.astype(np.float32), affine, 'xyz', **about)


@pytest.fixture
def mr():
    return scan(np.random.default_rng(0).random((16, 16, 16)), 1, 'MR')


def pet_with(inside=1.0, outside=0.0, spot=None):
    """Return a PET of which the first 8 of 20 planes lie on the MR."""
    data = np.full((8, 8, 20), outside)
    data[2:6, 2:6, :8], data[0, 0] = inside, 0
    if spot is not None:
        data[4, 4, spot] = 9
    return scan(data, 2, 'PT')


def test_empty_margins_are_counted_and_not_warned_of(mr):
    result = nf.fuse_images([mr, pet_with(spot=3)])
    used = [own.used for own in result.coverage]
    assert used == pytest.approx([1, 0.4], abs=0.005)
    assert result.coverage[1].signal == 1
    assert not result.notes


@pytest.mark.parametrize('limits', [None, (0, 5)])
@pytest.mark.parametrize('lazy', [False, True])
def test_the_hottest_uptake_is_missed(mr, lazy, limits):
    pet = pet_with(spot=15)
    if lazy:
        pet = replace(pet, data=da.from_array(pet.data, 4))
    with pytest.warns(nf.FusionWarning, match="hottest uptake.*grid='union'"):
        result = nf.fuse_images([mr, pet], limits=[None, limits])
    assert result.coverage[1].loses_peak


def test_the_union_loses_nothing(mr):
    result = nf.fuse_images([mr, pet_with(spot=15)], grid='union', grey=True)
    assert [own.used for own in result.coverage] == [1, 1]
    assert np.nanmax(result.image.data[..., 30:32]) > 0.9


def test_coverage_shares_the_pass_for_ranges(mr, monkeypatch):
    monkeypatch.setattr(coverage, '_SMALL', 0)
    reads, pet = [], pet_with(spot=15)

    def counted(block):
        reads.append(block.shape)
        return block

    data = da.from_array(pet.data, 4).map_blocks(counted, meta=pet.data)
    sources = [mr, replace(pet, data=data)]
    assert plan(sources, nf.Recipe()).coverage[1].loses_peak
    with_ranges = len(reads)
    planned = plan(sources, nf.Recipe(limits=(0, 5)))
    assert 2 * with_ranges - len(reads) == data.npartitions
    assert '60% of it is left out' in str(planned.notes[0])


def test_the_command_says_how_much_was_used(mr, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ('mr.nii', 'pet.nii', 'o.nii')]
    nf.write(paths[0], mr)
    nf.write(paths[1], pet_with(outside=1.0))
    assert main(['fuse', *paths[:2], '-o', paths[2]]) == 0
    said = ' '.join(''.join(capsys.readouterr()).split())
    for words in ('40% used', '60% of its signal', '--grid union'):
        assert words in said


@pytest.mark.parametrize('step', [0.001, 0.004, 1000])
def test_a_header_in_the_wrong_unit_is_refused(mr, step):
    with pytest.raises(nf.FusionError, match='correct the units'):
        nf.fuse_images([mr, scan(mr.data, step, 'CT')])


def test_a_slide_fuses_with_a_scan_a_hundred_times_coarser():
    values = np.random.default_rng(0).random((2, 64, 64))
    images = [
        nf.SpatialImage(data, np.diag([step, step, 1, 1]), 'xy')
        for data, step in zip(values, (0.01, 1), strict=True)
    ]
    with pytest.warns(nf.FusionWarning, match='Source 2 reaches beyond'):
        assert nf.fuse_images(images).image.shape == (64, 64)
