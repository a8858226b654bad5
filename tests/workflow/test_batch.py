import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.geometry import write_transform
from napari_nsst_fusion.workflow import batch, batch_folder
from napari_nsst_fusion.workflow.batch import run_batch
from napari_nsst_fusion.workflow.cases import read_cases

CLEAN = 'case,source1,source2\n007,a.nii,sub/é b.nii\n'
HEADER = 'case,source1,source2,output\n'


@pytest.fixture
def study(tmp_path, rng):
    folder = tmp_path / 'study'
    folder.mkdir()
    for name, top in {'a': 1e2, 'b': 1e3, 'c': 1e4}.items():
        write_scan(folder / f'{name}.nii', top * rng.random((3, 20, 24), 'f4'))
    return folder


def write_scan(path, data):
    nf.write(path, nf.SpatialImage(data, np.eye(4)[:, [2, 1, 0, 3]]))


def cases_from(folder, text, **options):
    (folder / 'cases.csv').write_bytes(text.encode())
    return read_cases(folder / 'cases.csv', **options)


def statuses(study, rows, recipe=None, **options):
    cases = cases_from(study, HEADER + rows)
    outcomes = run_batch(cases, study / 'out', recipe, **options)
    return [outcome.error or outcome.status for outcome in outcomes]


def table_of(study):
    with open(study / 'out/metrics.csv', encoding='utf-8-sig') as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    'text',
    [
        CLEAN,
        '\ufeff' + CLEAN.replace(',', ';').replace('\n', '\r\n'),
        CLEAN.replace(',', '\t').replace('\n', '\r'),
        'sep=;\n' + CLEAN.replace(',', ';'),
        'Cases of 2024,,\n\n' + CLEAN + ',,\n\n',
        'CASE , Source 1,SOURCE_2,\n007 , a.nii, "sub/é b.nii",\n',
        'age;Source2;case;source1\n61,5;sub\\é b.nii;007;"""a.nii"""',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (case,) = cases_from(tmp_path, text)
    assert case.name == '007'
    assert [source.path for source in case.sources] == [
        tmp_path / 'a.nii',
        tmp_path / 'sub' / 'é b.nii',
    ]


def test_named_columns_with_series(tmp_path):
    text = 'case,PET,PET series,mask,T1\nx,study,PT,m.nii,t1.nii\n'
    (case,) = cases_from(tmp_path, text, columns=['t1', 'Pet'])
    assert [(s.path.name, s.series) for s in case.sources] == [
        ('t1.nii', None),
        ('study', 'PT'),
    ]


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'no "case" column'),
        ('case,source1,source2\n', 'no cases'),
        ('case,t1,pet\nx,a,b\n', 'only case, t1, pet'),
        ('case,source1,source1\nx,a,b\n', '2 columns named "source1"'),
        ('case,source1,source2\n\nx,a,b,c\n', 'Line 3 .* more cells'),
        ('case,source1,source2\nx,"a,b\ny,a,b\n', 'Line 2 .* quotes'),
    ],
)
def test_an_unusable_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(nf.FusionError, match=cause):
        cases_from(tmp_path, text)


def test_bad_cases_do_not_stop_the_others(study):
    (study / 'cut.nii').write_bytes((study / 'a.nii').read_bytes()[:500])
    found = statuses(
        study,
        'cut,a.nii,cut.nii\nblank,a.nii,\n,a.nii,b.nii\n../up,a.nii,b.nii\n'
        'Twin,a.nii,b.nii\ntwin,a.nii,c.nii\n=1+1,a.nii,b.nii\n',
    )
    causes = ['cut.nii', 'no source2', 'no case', 'slash', 'shares', 'shares']
    assert all(map(str.__contains__, found, causes))
    assert found[-1] == 'fused'
    *failed, good = table_of(study)
    relative = [error.replace(str(study), '..') for error in found]
    assert [row['error'] for row in failed] == relative[:-1]
    assert good['case'] == "'=1+1"
    fused = np.asarray(nf.read(study / 'out/=1+1.nii.gz').data)
    assert float(good['std']) == pytest.approx(255 * fused.std(), rel=1e-4)


def test_one_patients_ranges_are_not_used_for_the_next(study):
    found = nf.fuse_images([nf.read(study / 'a.nii')] * 2).recipe
    statuses(study, 'x,b.nii,c.nii\n', found)
    limits = nf.read(study / 'out/x.nii.gz').metadata['recipe']['limits']
    assert [high for _, high in limits] == pytest.approx([1e3, 1e4], rel=0.01)


def test_finished_cases_are_skipped_also_after_a_move(study, monkeypatch):
    rows = 'x,a.nii,b.nii\ny,a.nii,c.nii,mine/y.ome.zarr\n'
    assert statuses(study, rows) == ['fused', 'fused']
    first = table_of(study)
    study = Path(shutil.move(study, study.with_name('moved')))
    assert statuses(study, rows, overwrite=True) == ['skipped', 'skipped']
    assert table_of(study) == first
    (study / 'out/x.nii.gz').unlink()
    assert statuses(study, rows) == ['fused', 'skipped']


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        ('recipe', 'recipe changed'),
        ('order', 'sources changed'),
        ('voxels', 'sources changed'),
        ('output', 'exists'),
    ],
)
def test_a_change_is_neither_skipped_nor_overwritten(study, change, cause):
    statuses(study, 'x,a.nii,b.nii\n')
    output = study / 'out/x.nii.gz'
    if change in ('voxels', 'output'):
        path = output if change == 'output' else study / 'b.nii'
        write_scan(path, np.ones((3, 20, 24), 'f4'))
    rows = 'x,b.nii,a.nii\n' if change == 'order' else 'x,a.nii,b.nii\n'
    recipe = nf.Recipe('paper' if change == 'recipe' else 'multimodal')
    before = output.read_bytes()
    assert cause in statuses(study, rows, recipe)[0]
    assert output.read_bytes() == before
    assert statuses(study, rows, recipe, overwrite=True) == ['fused']
    assert output.read_bytes() != before


def test_a_run_stopped_while_scoring_finishes_next_time(study, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch, 'score_file', stop)
        statuses(study, 'x,a.nii,b.nii\n')
    assert statuses(study, 'x,a.nii,b.nii\n') == ['fused']


def test_no_case_overwrites_anothers_source_or_result(study):
    before = (study / 'c.nii').read_bytes()
    found = statuses(
        study,
        'x,a.nii,b.nii,c.nii\ny,a.nii,c.nii,y.nii\nz,a.nii,b.nii,y.nii\n',
        overwrite=True,
    )
    assert 'would overwrite the input' in found[0]
    assert found[1] == 'fused'
    assert 'another output' in found[2]
    assert (study / 'c.nii').read_bytes() == before


def test_a_table_that_is_not_ours_is_kept(study):
    (study / 'out').mkdir()
    (study / 'out/metrics.csv').write_text('precious')
    for _ in range(2):
        with pytest.raises(nf.FusionError, match='exists'):
            statuses(study, 'x,a.nii,b.nii\n')


def test_each_case_may_have_its_own_transform(study):
    shift = np.eye(4)
    shift[0, 3] = 2
    write_transform(study / 'b.tfm', shift)
    text = 'case,source1,source2,source2 transform\nx,a.nii,b.nii,b.tfm\n'
    with pytest.raises(nf.FusionError, match="one case's transforms"):
        statuses(study, 'x,a.nii,b.nii', nf.Recipe(transforms=[None, shift]))
    run_batch(cases_from(study, text), study / 'out', suffix='nrrd')
    recipe = nf.read(study / 'out/x.nrrd').metadata['recipe']
    assert np.allclose(recipe['transforms'][1], shift)


def test_a_second_list_keeps_earlier_rows_and_added_columns(study):
    statuses(study, '=x,a.nii,b.nii\ny,a.nii,c.nii\n')
    table = study / 'out/metrics.csv'
    header, *lines = table.read_text('utf-8-sig').splitlines()
    lines = [f'{header},group', *(f'{line},-1' for line in lines)]
    table.write_text('\r\n'.join(lines), 'utf-8-sig', newline='')
    first = table_of(study)
    for overwrite in (False, True):
        statuses(study, 'y,a.nii,c.nii\nz,b.nii,c.nii\n', overwrite=overwrite)
        *kept, added = table_of(study)
        assert (kept, added['case'], added['group']) == (first, 'z', '')


def test_a_table_saved_in_another_form_is_not_replaced_unasked(study):
    statuses(study, 'x,a.nii,b.nii\n')
    table = study / 'out/metrics.csv'
    table.write_bytes(saved := table.read_bytes().replace(b',', b';'))
    with pytest.raises(nf.FusionError, match='another form'):
        statuses(study, 'y,a.nii,c.nii\n')
    assert table.read_bytes() == saved


def test_the_table_holds_no_absolute_path(study):
    statuses(study, 'x,a.nii,gone/b.nii\ny,a.nii,b.nii,a.nii\n')
    errors = [row['error'] for row in table_of(study)]
    assert '../gone/b.nii' in errors[0]
    assert all(error and str(study.parent) not in error for error in errors)


@pytest.mark.parametrize('damage', [b'', b'{"scores"', b'[1]', b'\xff', b'{}'])
def test_a_damaged_record_is_as_none(study, damage):
    statuses(study, 'x,a.nii,b.nii\n')
    (record,) = (study / 'out' / batch_folder.RECORDS_NAME).iterdir()
    record.write_bytes(damage)
    assert 'exists' in statuses(study, 'x,a.nii,b.nii\n')[0]
    assert statuses(study, 'x,a.nii,b.nii\n', overwrite=True) == ['fused']


def test_an_interrupted_batch_keeps_its_finished_rows(study):
    def stop(outcome):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        statuses(study, 'x,a.nii,b.nii\ny,a.nii,c.nii\n', on_case=stop)
    assert [row['case'] for row in table_of(study)] == ['x']


def test_a_loss_that_cases_share_is_told_once(study):
    recipe = nf.Recipe(colormap='hot', roles=('anatomical', 'functional'))
    with pytest.warns(nf.LossWarning, match='rounded') as caught:
        done = statuses(study, 'x,a.nii,b.nii\ny,a.nii,c.nii\n', recipe)
    assert (done, len(caught)) == (['fused'] * 2, 1)
