import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import napari_nsst_fusion as nf
from napari_nsst_fusion.geometry import write_transform
from napari_nsst_fusion.workflow import batch
from napari_nsst_fusion.workflow.batch import folder as batch_folder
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


@pytest.mark.parametrize(
    'heading', ['PET transform', 'Source 2 Transform', 'transform_source2']
)
def test_a_transform_column_is_known_by_name_or_place(tmp_path, heading):
    text = (
        f'case,t1,pet,{heading},ct,ct transform,outcome,weight,series date\n'
        'x,a,b,b.tfm,c,c.tfm,well,70,2020\n'
    )
    (case,) = cases_from(tmp_path, text, columns=['t1', 'pet'])
    assert [s.transform for s in case.sources] == [None, tmp_path / 'b.tfm']


@pytest.mark.parametrize(
    ('heading', 'cell'),
    [
        ('transform', 'b.txt'),
        ('source3 transform', 'b.txt'),
        ('source2 tranform', 'b.txt'),
        ('moved by', 'b.tfm'),
        ('series', 'PT'),
        ('sourse3', 'c.nii'),
        ('source3 file', 'c.nii'),
        ('source2 weight', '2'),
        ('Output file', 'x.nii'),
    ],
)
def test_a_column_that_looks_meant_is_refused(tmp_path, heading, cell):
    text = f'case,source1,source2,{heading}\nx,a,b,\ny,a,b,{cell}\n'
    with pytest.raises(nf.FusionError, match=f'"{heading}" .* not be used'):
        cases_from(tmp_path, text)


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
    relative = [error.replace(f'{study}{os.sep}', '') for error in found]
    assert [row['error'] for row in failed] == relative[:-1]
    assert good['case'] == "'=1+1"
    fused = np.asarray(nf.read(study / 'out/=1+1.nii.gz').data)
    spread = fused.std(axis=(0, 1, 2)).mean()
    assert float(good['std']) == pytest.approx(spread, rel=1e-4)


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
    assert statuses(study, rows) == ['skipped', 'skipped']
    assert table_of(study) == first
    (study / 'out/x.nii.gz').unlink()
    assert statuses(study, rows) == ['fused', 'skipped']
    assert statuses(study, rows, overwrite=True) == ['fused', 'fused']


RULE = """
import numpy as np
from functools import partial
from numba import njit
from napari_nsst_fusion.methods.shearlet.rules import DetailRule
GAINS = {'fine': np.array([1.0]), 'names': {'a', 'b', 'c'}}
@njit
def gained(band, gain):
    return band * gain
def mean(bands, scale, power=2):
    return gained(bands.mean(axis=0), GAINS['fine'][0]) / power
function = partial(mean, power=3)
class Rule(DetailRule):
    def choose(self, bands, scale):
        super().__init__([])
        bands[0] = function(bands, scale)
"""


def test_a_rules_token_follows_all_that_it_uses(tmp_path):
    edits = [('', '')] * 2 + [
        ('[1.0]', '[2.0]'),
        ('band * gain', 'band + gain'),
        ('power=3', 'power=4'),
        ('.mean(', '.max('),
    ]
    script = (
        'import importlib, sys, napari_nsst_fusion as nf\n'
        'from napari_nsst_fusion.workflow.rule_code import rule_token\n'
        'for folder in sys.argv[1:]:\n'
        '    sys.path.insert(0, folder); sys.modules.pop("mine", None)\n'
        '    mine = importlib.import_module("mine")\n'
        '    nf.register_rule("f", mine.function)\n'
        '    nf.register_method("c", mine.Rule)\n'
        '    f, c = nf.Recipe(rule="f"), nf.Recipe(method="c")\n'
        '    print(rule_token(f), rule_token(c))'
    )
    folders = [tmp_path / str(n) for n in range(len(edits))]
    for folder, edit in zip(folders, edits, strict=True):
        folder.mkdir()
        (folder / 'mine.py').write_text(RULE.replace(*edit))
    first, others = (
        subprocess.check_output([sys.executable, '-c', script, *some]).split()
        for some in (folders[:1], folders[1:])
    )
    assert first == others[:2]
    assert len(set(others)) == len(others) == 10


def test_an_edited_rule_outdates_its_results(study, rules):
    def status(gain):
        nf.register_rule('mine', lambda bands, scale: gain * bands[0])
        return statuses(study, 'x,a.nii,b.nii\n', nf.Recipe(rule='mine'))[0]

    assert [status(1), status(1)] == ['fused', 'skipped']
    assert "rule's code changed" in status(2)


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


@pytest.mark.parametrize('overwrite', [False, True])
def test_the_table_survives_a_spreadsheet(study, overwrite):
    rows = '007,a.nii,b.nii\n7,a.nii,c.nii\n1-2,b.nii,c.nii\n08,a.nii,no.nii\n'
    statuses(study, rows)
    first = table_of(study)
    lines = [['Group', *first[0], '']]
    for name, row in zip(['7', '7', '02-Jan', '8'], first, strict=True):
        edited = row | {'case': name, 'qabf': '0,5', 'notes': 'mine'}
        lines.insert(1, [f'of {row["case"]}', *edited.values(), '1,5'])
    lines.append(['', 'mean'])
    with open(study / 'out/metrics.csv', 'w', newline='') as file:
        csv.writer(file, delimiter=';').writerows(lines)
    statuses(study, '7,a.nii,c.nii\n08,a.nii,no.nii\n', overwrite=overwrite)
    *cases, mean = table_of(study)
    assert cases[::-1] == [
        row | {'Group': f'of {row["case"]}', 'notes': 'mine', '': '1,5'}
        for row in first
    ]
    assert mean['case'] == 'mean'
    assert 'Cases: 4.' in (study / 'out/report.html').read_text('utf-8')


def test_rows_from_before_records_held_them_are_replaced(study):
    statuses(study, '007,a.nii,b.nii\n')
    (path,) = (study / 'out' / batch_folder.RECORDS_NAME).iterdir()
    path.write_text(path.read_text().replace('"row"', '"other"'))
    table = study / 'out/metrics.csv'
    table.write_bytes(table.read_bytes().replace(b'007,', b'7,'))
    statuses(study, '007,a.nii,b.nii\n')
    assert [row['case'] for row in table_of(study)] == ['007']


def test_an_unreadable_table_is_kept_even_with_overwrite(study):
    statuses(study, 'é,a.nii,b.nii\n')
    table = study / 'out/metrics.csv'
    table.write_bytes(saved := table.read_text('utf-8-sig').encode('cp1252'))
    with pytest.raises(nf.FusionError, match='CSV UTF-8'):
        statuses(study, 'y,a.nii,c.nii\n', overwrite=True)
    assert table.read_bytes() == saved


@pytest.mark.skipif(os.name != 'nt', reason='only Windows locks open files')
def test_a_file_that_is_open_elsewhere_is_reported_as_such(study):
    import _winapi

    statuses(study, 'x,a.nii,b.nii\n')
    with open(study / 'out/x.nii.gz', 'rb'):
        (error,) = statuses(study, 'x,a.nii,b.nii\n', overwrite=True)
    assert 'x.nii.gz is open in another program' in error
    # As Excel holds it: others may read, but not write.
    table = str(study / 'out/metrics.csv')
    handle = _winapi.CreateFile(table, _winapi.GENERIC_READ, 1, 0, 3, 0, 0)
    with pytest.raises(nf.FusionError, match='open in another program'):
        statuses(study, 'y,a.nii,b.nii\n')
    _winapi.CloseHandle(handle)
    assert not (study / 'out/y.nii.gz').exists()


def test_warnings_reach_the_row_and_the_report_without_folders(study):
    private = study / 'Jane Doe' / 'scans'
    private.mkdir(parents=True)
    scan = nibabel.Nifti1Image(
        nibabel.load(study / 'b.nii').dataobj, np.eye(4)
    )
    scan.set_qform(np.diag([2, 2, 2, 1]), code=1)
    nibabel.save(scan, private / 'odd.nii')
    (private / 'cut.nii').write_bytes(b'cut')
    odd, cut = private / 'odd.nii', private / 'cut.nii'
    rows = f'x,a.nii,{odd}\ny,{odd},{cut}\n'
    for status in 'fused', 'skipped':
        x, y = run_batch(cases_from(study, HEADER + rows), study / 'out')
        assert (x.status, y.status) == (status, 'failed')
        assert 'qform' in str(x.notes[0])
        assert table_of(study)[1]['error'].startswith('cut.nii is')
        for name, count in ('metrics.csv', 2), ('report.html', 4):
            text = (study / 'out' / name).read_text('utf-8')
            assert text.count('qform of odd.nii disagree') == count
            assert 'Doe' not in text
            assert study.parent.name not in text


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
    for name in 'abc':
        plane = nf.read(study / f'{name}.nii').data[..., 0]
        nf.write(study / f'{name}.tif', nf.SpatialImage(plane))
    rows, recipe = 'x,a.tif,b.tif\ny,a.tif,c.tif\n', nf.Recipe(grey=True)
    with pytest.warns(nf.LossWarning, match='rounded') as caught:
        done = statuses(study, rows, recipe, suffix='.png')
    assert (done, len(caught)) == (['fused'] * 2, 1)
    assert all('rounded' in row['warnings'] for row in table_of(study))
    page = (study / 'out/report.html').read_text('utf-8')
    assert (page.count('rounded'), page.count('Doubtful: 0')) == (2, 1)
