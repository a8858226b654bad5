import base64
import io
import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_nsst_fusion as nf
from napari_nsst_fusion.workflow import files
from napari_nsst_fusion.workflow.batch import run_batch
from napari_nsst_fusion.workflow.batch.report.doubts import doubts_of
from napari_nsst_fusion.workflow.batch.report.paths import without_folders
from napari_nsst_fusion.workflow.batch.report.pictures import pictures
from napari_nsst_fusion.workflow.cases import Case, CaseSource
from napari_nsst_fusion.workflow.legend import uptake_colours


@pytest.fixture
def case(tmp_path, texture):
    """Write a case's two planes, the second moved by some millimetres."""
    plane = texture(48, 64, blur=2)

    def make(name, ending='.nii', shift=0, **metadata):
        sources = []
        for number, values in enumerate([plane, (1 - plane) ** 2]):
            path = tmp_path / f'{number}-{shift}{ending}'
            affine = np.eye(4)[:, [1, 0, 2, 3]]
            affine[0, 3] = number * shift
            levels = (255 * values).astype('u1')
            if not path.exists():
                where = None if ending == '.png' else affine
                nf.write(
                    path, nf.SpatialImage(levels, where, metadata=metadata)
                )
            sources.append(CaseSource(f'source{number}', path))
        return Case(name, 1, tuple(sources))

    return make


def sections(folder):
    page = (folder / 'report.html').read_text('utf-8')
    found = re.findall('<h2>(.*?) <span.*?>(.*?)</span></h2>(.*?)</sec', page)
    return {unescape(name): (state, rest) for name, state, rest in found}


def decoded(jpeg):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))))


def test_doubtful_cases_come_first_and_earlier_ones_stay(case, tmp_path):
    out, name = tmp_path / 'out', '=<img src=x onerror=f()>&'
    run_batch([replace(case(name), output=tmp_path / 'a.nii'), case('b')], out)
    lost = Case('lost', 1, (CaseSource('source1', tmp_path / 'gone.nii'),) * 2)
    outcomes = run_batch([case('b'), case('off', shift=6), lost], out)
    assert [o.status for o in outcomes] == ['skipped', 'fused', 'failed']
    shown = sections(out)
    assert [(name, state) for name, (state, _) in shown.items()] == [
        ('lost', 'failed'),
        ('off', 'doubtful'),
        (name, 'fused'),
        ('b', 'fused'),
    ]
    assert 'possibly misaligned by 6 mm' in shown['off'][1]
    # 58 of the 64 columns still overlap.
    assert '91% used, fills 91%' in shown['off'][1]
    assert outcomes[1].scores['used'] == '1.00 0.91'
    for _, rest in shown[name], shown['b']:
        assert rest.count('data:image/jpeg') == 2
        assert f'{outcomes[0].scores["qabf"]:.3f}' in rest
        assert 'anatomical' in rest
        assert '0 to 255' in rest
    page = (out / 'report.html').read_text('utf-8')
    assert str(tmp_path) not in page
    assert not re.search('<script|<img src=x|https?:', page)


@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.LossWarning')
def test_uptake_gets_a_colour_bar_in_its_values(case, tmp_path):
    recipe = nf.Recipe(
        colormap='hot', roles=('anatomical', 'functional'), limits=(0, 200)
    )
    run_batch([case('a')], tmp_path / 'out', recipe)
    _, page = sections(tmp_path / 'out')['a']
    (bar,) = re.findall('Colour bar: 1-0.*?</figure>', page)
    colour = uptake_colours(recipe, 1, 200)
    assert f'#{np.uint8(np.rint(255 * colour)).tobytes().hex()})' in bar
    assert 'left: 50.0%">100<' in bar


@pytest.mark.parametrize(
    ('text', 'expected'),
    [
        ('/home/me/a b/x.nii is bad', 'x.nii is bad'),
        ('See ../../me/scans/x.raw.', 'See x.raw.'),
        (r"denied: 'C:\\Users\\me\\x.nii'", "denied: 'x.nii'"),
        (r'\\server\share\x.nii is bad', 'x.nii is bad'),
        ('Q AB/F is 1 / 2 in g/ml/s', 'Q AB/F is 1 / 2 in g/ml/s'),
    ],
)
def test_messages_lose_their_folders(text, expected):
    assert without_folders(text, [Path('/home/me/a b/y.nii')]) == expected


def test_a_report_of_ones_own_is_kept(case, tmp_path, error_of):
    run_batch([case('a')], tmp_path / 'out')
    (tmp_path / 'out/report.html').write_text('mine')
    assert 'exists' in error_of(run_batch, [case('a')], tmp_path / 'out')
    assert (tmp_path / 'out/report.html').read_text() == 'mine'


@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.LossWarning')
@pytest.mark.parametrize(
    ('ending', 'metadata', 'expected'),
    [
        ('.nrrd', {}, '.nii.gz'),
        ('.png', {}, '.png'),
        ('.tif', {}, '.ome.tif'),
        ('.ome.tif', {'space': 'RAS'}, '.nii.gz'),
        ('.ome.zarr', {}, '.ome.zarr'),
    ],
)
def test_results_get_a_format_that_suits(
    case, tmp_path, ending, metadata, expected
):
    (outcome,) = run_batch([case('a', ending, **metadata)], tmp_path / 'out')
    assert outcome.output == tmp_path / 'out' / f'a{expected}', outcome.error
    assert 'data:image/jpeg' in sections(tmp_path / 'out')['a'][1]


def test_source_maps_are_added_but_replace_nothing(case, tmp_path):
    def status(**options):
        (outcome,) = run_batch([case('a')], tmp_path / 'out', **options)
        return outcome.error or outcome.status

    path = tmp_path / 'out/a-sources.nii.gz'
    assert status() == 'fused'
    path.write_text('mine')
    assert 'exists' in status(source_maps=True)
    path.unlink()
    assert status(source_maps=True) == 'fused'
    assert set(np.unique(nf.read(path).data)) == {1, 2}
    assert status(source_maps=True) == status() == 'skipped'


def test_a_streamed_result_is_drawn_as_a_held_one(case, tmp_path, monkeypatch):
    run_batch([case('a')], tmp_path / 'held', suffix='.nrrd')
    monkeypatch.setattr(files, 'is_resumable', lambda _: True)
    run_batch([case('a')], tmp_path / 'streamed', suffix='.nrrd')
    assert sections(tmp_path / 'streamed') == sections(tmp_path / 'held')


def test_planes_have_true_proportions_and_marks():
    data = np.zeros((20, 20, 10), 'f4')
    data[10:, 10:, 5:] = 1  # Right, anterior and superior.
    scan = nf.SpatialImage(
        data, np.diag([1, 1, 4, 1]), 'xyz', metadata={'space': 'RAS'}
    )
    fused, overlay = pictures(
        scan.rearranged('zxy', 'x'), [scan, scan], (15, 15, 30)
    )
    assert [p.left + p.top for p in fused] == ['RA', 'RS', 'AS']
    for picture, height in zip(fused, (120, 240, 240), strict=True):
        grey = decoded(picture.jpeg)[..., 0]
        assert grey.shape == (height, 120)
        assert grey[10, 10] > 240 > 15 > max(grey[-10, 10], grey[10, -10])
    red, green, _ = decoded(overlay[0].jpeg)[20].astype(int).T
    assert abs((red - green).argmax() - 60) <= 2


def test_a_case_unlike_the_others_is_doubtful():
    def entry(score, role='functional'):
        sources = [{'role': 'anatomical'}, {'role': role}]
        summary = {'sources': sources, 'notes': ['An option has no effect.']}
        return {'scores': {'qabf': score}, 'summary': summary}

    usual = [entry(score) for score in (0.6, 0.6, 0.6, 0.58, 0.9)]
    *fine, low, swapped = doubts_of([*usual, entry(0.3), entry(0.6, 'other')])
    assert not any(fine)
    assert 'far below' in low[0]
    assert 'in most cases' in swapped[0]
