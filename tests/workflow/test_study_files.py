"""Finding cases and results in files named as people name them."""

from pathlib import Path

import pytest

from napari_nsst_fusion import FusionError
from napari_nsst_fusion.io.formats.registry import stem_of
from napari_nsst_fusion.workflow.cases import Case
from napari_nsst_fusion.workflow.study.results import files_by_case
from napari_nsst_fusion.workflow.study.sources import cases_in


@pytest.fixture
def found(tmp_path):
    def found(names, folders=''):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        cases, others = cases_in([tmp_path / f for f in folders.split(' ')])
        counts = {str(case): len(case.sources) for case in cases}
        return counts, [path.name for path in others]

    return found


@pytest.mark.parametrize(
    ('names', 'folders', 'cases'),
    [
        ('1_ct.png 1_mri.png 2_CT.PNG 02_mri.jpg', '', '02 1'),
        ('ct_a.png ct_b.png ct_c.png mr_a.png mr_b.png mr_c.png', '', 'a b c'),
        ('x-01-A.jpg x-01-B.jpg x-02-A.jpg x-02-B.jpg', '', 'x-01 x-02'),
        ('c01_1.tif c01_2.tif c02_1.tif c02_2.tif', '', 'c01 c02'),
        ('IR1.bmp VIS1.bmp IR2.bmp VIS2.bmp', '', '1 2'),
        ('1A.png 1B.png 2A.png 2B.png', '', '1 2'),
        ('1_t1.nii 1_t2.nii 2_t1.nii 2_t2.nii', '', '1 2'),
        ('p1/ct.nii.gz p1/pet.nii.gz p2/ct.nii.gz p2/pet.nii.gz', '', 'p1 p2'),
        ('ir/1.png ir/2.png vi/1.png vi/2.png', '', '1 2'),
        ('CT/1_ct.png CT/2_ct.png MR/MR1.png MR/MR2.png', 'CT MR', '1 2'),
        ('a/CT/1.png a/MR/1.png b/PET/1.png b/MR/1.png', '', 'a/1 b/1'),
        ('CT/a/1.png CT/b/2.png MR/a/1.png MR/b/2.png', 'CT MR', 'a/1 b/2'),
        ('a/1_ct.png a/1_mr.png b/1_ct.png b/1_pet.png', 'a b', 'a/1 b/1'),
    ],
)
def test_layouts_of_sources(found, names, folders, cases):
    assert found(names, folders) == (dict.fromkeys(cases.split(), 2), [])


def test_more_sources_than_patients_are_not_taken_for_the_cases(found):
    names = 'p1/t1.nii p1/t2.nii p1/pd.nii p2/t1.nii p2/t2.nii p2/pd.nii'
    assert found(names, '') == ({'p1': 3, 'p2': 3}, [])


def test_files_that_are_no_source_are_named(found):
    names = '1_ct.png 1_mr.png 1_pet.png 1_mask.png 2_ct.png ._1_t1.png 1.txt'
    assert found(names) == ({'1': 3}, ['1_mask.png', '2_ct.png'])


@pytest.mark.parametrize(
    ('names', 'cause'),
    [
        ('a_x.png a_y.png b_x.png b_y.png', 'more than one way'),
        (' '.join(f'{n}.png' for n in range(9)), 'do not show'),
        ('notes.txt', 'holds no images'),
    ],
)
def test_doubtful_sources_are_refused(found, names, cause):
    with pytest.raises(FusionError, match=cause):
        found(names)


def matched(cases, names):
    parts = (case.rpartition('/') for case in cases.split())
    cases = [Case(name, 0, (), group=group) for group, _, name in parts]
    paths = map(Path, names.split())
    files = files_by_case(
        cases, {p: str(p.parent / stem_of(p)) for p in paths}
    )
    return {path.as_posix(): str(case) for case, path in files.items()}


@pytest.mark.parametrize(
    ('cases', 'names'),
    [
        ('1 10 11', '001.png 010.png 011.png'),
        ('1 2 3', '1_v2.png 2_v2.png 3_v2.png'),
        ('1 2 3', 'U2Fusion_1.bmp U2Fusion_2.bmp U2Fusion_3.bmp'),
        ('lytro-01 lytro-02', 'F1.png F2.png'),
        ('sub-01_ses-2 sub-02_ses-1', 'sub01_ses2_f.nii.gz sub02_ses1.nii'),
        ('p1 p2', 'p1/fused.nii.gz p2/fused.ome.zarr'),
        ('1 b001', '1.png B001.png'),
        ('t1-t2/1 ct-mri/1', 'T1_T2/1.png ct-mri_1_ct.png'),
        ('a/7 b/8', '7.png 8.png'),
    ],
)
def test_names_of_results(cases, names):
    expected = dict(zip(names.split(), cases.split(), strict=True))
    assert matched(cases, names) == expected


def test_a_stranger_does_not_stand_in_for_a_missing_case():
    assert matched('1 2 3', '1_v2.png 3_v2.png 7_v2.png') == {
        '1_v2.png': '1',
        '3_v2.png': '3',
    }


@pytest.mark.parametrize(
    ('cases', 'names', 'cause'),
    [
        ('a/1 b/1', '1.png', 'could be case a/1 or b/1'),
        ('1 2', '1.png 1_map.png', 'Both .* match case 1'),
    ],
)
def test_doubtful_results_are_refused(cases, names, cause):
    with pytest.raises(FusionError, match=cause):
        matched(cases, names)
