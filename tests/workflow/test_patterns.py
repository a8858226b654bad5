from pathlib import Path

import pytest

from napari_nsst_fusion.workflow.patterns import cases_from, find_cases

T1 = 'sub-{subject}/anat/sub-{subject}_T1w.nii.gz'
PET = 'sub-{subject}/ses-{session}/pet/*_pet.nii.gz'


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return make


def found(*patterns):
    return {
        case.name: case.fault or [source.path.name for source in case.sources]
        for case in find_cases(patterns)
    }


def test_bids_sessions_share_a_scan_and_gaps_are_faults(files):
    files(
        'sub-01/anat/sub-01_T1w.nii.gz',
        'sub-01/anat/sub-02_T1w.nii.gz',
        'sub-01/ses-a/pet/one_pet.nii.gz',
        'sub-01/ses-a/pet/._one_pet.nii.gz',
        'sub-01/ses-b/pet/two_pet.nii.gz',
        'sub-01/ses-c/pet/run-1_pet.nii.gz',
        'sub-01/ses-c/pet/run-2_pet.nii.gz',
        'sub-02/ses-a/pet/alone_pet.nii.gz',
        'sub-03/anat/sub-03_T1w.nii.gz',
    )
    cases = found(T1, PET)
    assert list(cases) == ['01_a', '01_b', '01_c', '02_a', '03']
    assert cases['01_a'] == ['sub-01_T1w.nii.gz', 'one_pet.nii.gz']
    assert cases['01_b'] == ['sub-01_T1w.nii.gz', 'two_pet.nii.gz']
    assert 'Source 2 could be any of 2 files' in cases['01_c']
    assert 'Source 1 has no file' in cases['02_a']
    assert 'Source 2 has no file' in cases['03']


def test_a_plate_in_a_folder_with_signs_of_its_own(files):
    files(
        *(
            f'é [1]+/day/{w}_s{s}_w{c}.tif'
            for w, s in ('A1', 'B2')
            for c in '12'
        )
    )
    assert found(
        *(f'./é [1]+/**/{{well}}_s{{site}}_w{c}.tif' for c in '21')
    ) == {
        'A_1': ['A_s1_w2.tif', 'A_s1_w1.tif'],
        'B_2': ['B_s2_w2.tif', 'B_s2_w1.tif'],
    }


def test_a_folder_or_an_atlas_can_be_a_source(files, tmp_path):
    files('scans/x/1.dcm', 'atlas.nii')
    assert found(tmp_path / 'scans/{case}/', 'atlas.nii') == {
        'x': ['x', 'atlas.nii']
    }


@pytest.mark.parametrize(
    ('patterns', 'cause'),
    [
        (['*_a.tif', '*_b.tif'], 'named part'),
        (['{x}_a.tif', '{y}_b.tif'], 'all of {x}, {y}'),
        (['{x}_a.tif', '{x}_c.tif'], 'No file matches {x}_c.tif'),
    ],
)
def test_bad_patterns_name_the_cause(files, error_of, patterns, cause):
    files('1_a.tif', '1_b.tif')
    assert cause in error_of(find_cases, patterns)


def test_a_table_may_have_braces_in_its_name(files):
    files('A1.tif')
    Path('{old}.csv').write_text('case,source1\nx,A1.tif\n')
    assert [case.name for case in cases_from(['{old}.csv'])] == ['x']
    assert [case.name for case in cases_from(['{well}.tif'])] == ['A1']


@pytest.mark.parametrize(
    ('patterns', 'names', 'whole'),
    [
        ('{s}*_mr {s}*_pet', '01_mr 02_a_pet 11_mr 11_a_pet', '11'),
        ('{s}_mr {s}*_pet', '1_mr 11_pet 1a_pet 2_mr 2_x_pet', '2'),
        ('*{s}_mr *{s}_pet', '11_mr 21_pet 31_mr day_31_pet', '31'),
        ('{s}_*.a {s}_*.b', 'p_1_mr.a p_2_ct.b p_3_mr.a p_3_ct.b', 'p_3'),
        ('{s}_mr {s}_{t}_pet', 'p_mr p_1_mr p_1_a_pet', 'p_1_a'),
        ('{s}_mr {s}{t}_pet', '1_mr 11a_pet 2_mr 2b_pet', '2_b'),
        ('a{s}.* b{s}.*', 'a1.nii.gz b1.nii.gz', '1'),
    ],
)
def test_no_name_is_cut_short(files, patterns, names, whole):
    files(*names.split())
    (case,) = (c for c in find_cases(patterns.split()) if not c.fault)
    assert case.name == whole
    subject = whole.removesuffix('_a').removesuffix('_b')
    assert all(subject in source.path.name for source in case.sources)
