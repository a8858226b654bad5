"""``nsst-fusion compare``."""

import io
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main


@pytest.fixture
def pairs(rng):
    """Write three cases to scans/, and their pixel maximum to theirs/."""
    noise = ndimage.gaussian_filter(rng.random((3, 2, 32, 32)), 1, axes=(2, 3))
    pairs = np.uint8(noise * 255)
    for folder in 'scans', 'theirs':
        Path(folder).mkdir()
    for number, pair in enumerate(pairs, 1):
        iio.imwrite(f'scans/p{number}_t1.png', pair[0])
        iio.imwrite(f'scans/p{number}_t2.png', pair[1])
        iio.imwrite(f'theirs/P0{number}-fused.png', pair.max(axis=0))
    return pairs


def test_folders_to_tables(run, refused, pairs):
    command = (
        'compare scans --results theirs --presets paper --controls -q '
        '--metrics qabf qy -o t.csv t.tex t.md --save-scores each.csv'
    )
    assert vars(run(command)) == {'status': 0, 'out': '', 'err': ''}
    each = pd.read_csv('each.csv').set_index(['method', 'case'])['qabf']
    theirs = [nf.score([*pair], pair.max(axis=0))['qabf'] for pair in pairs]
    ours = np.uint8(np.rint(255 * nf.fuse([*pairs[0]], preset='paper')))
    assert each['paper', 'p1'] == approx(nf.score([*pairs[0]], ours)['qabf'])
    table = pd.read_csv('t.csv').set_index(['metric', 'method'])['mean']
    assert [*table['qy'].index] == [
        *('paper', 'theirs', 'pixel mean', 'pixel maximum')
    ]
    for method in 'theirs', 'pixel maximum':
        assert table['qabf', method] == approx(np.mean(theirs))
    assert Path('t.tex').read_text('utf-8').startswith(r'\begin{table*}')
    assert Path('t.md').read_text('utf-8').startswith('| Group | Method |')
    assert '--overwrite' in refused(command)


def test_a_missing_result_is_named(run, pairs):
    Path('theirs/P02-fused.png').rename('theirs/P09-fused.png')
    finished = run('compare scans --results "My net=theirs" --presets paper')
    assert 'My net lacks p2;' in finished.err
    assert 'match no case: theirs' in finished.err
    assert finished.out.startswith('n = 2\n')


def test_patterns_and_masks(run, pairs):
    mask = np.tri(32, dtype='u1')
    for number in 1, 2, 3:
        iio.imwrite(f'scans/p{number}_mask.png', mask)
    run(
        'compare scans/{id}_t1.png scans/{id}_t2.png --results theirs '
        '--masks scans --save-scores each.csv'
    )
    expected = nf.score([*pairs[0]], pairs[0].max(axis=0), mask=mask)
    assert pd.read_csv('each.csv')['ssim'][0] == approx(expected['ssim'])


def test_every_method_is_scored_on_one_scale(run):
    for folder in 'ours', 'theirs', 'study', 'study/p1':
        Path(folder).mkdir()
    for name in 'ct', 'pet':
        Path(f'{name}.nii').rename(f'study/p1/{name}.nii')
    run(
        'fuse study/p1/pet.nii study/p1/ct.nii -o ours/p1.nii --preset paper '
        '--limits 0 10 -160 240'
    )
    ours = nf.read('ours/p1.nii')
    nf.write('theirs/p1.nii', ours.holding(100 * ours.data, ours.axes))
    command = 'compare study -q --results ours theirs --metrics scd'
    assert 'Case p1: theirs:' in run(command, 1).err
    ranges = '--data-range -160 240 0 10 0 100'
    assert not run(f'{command} {ranges} --presets paper -o t.csv').err
    paper, *others = pd.read_csv('t.csv')['mean']
    assert others == approx([paper] * 2, abs=1e-4)
    assert (
        'ours was fused from other' in run(f'{command} --data-range own').err
    )


@pytest.mark.parametrize('flags', ['', '--data-range 0 255'])
def test_each_result_is_scored_in_its_own_range(run, pairs, flags):
    forms = {
        'unit': lambda picture: np.float32(picture / 255),
        'signed': lambda picture: np.float32(picture / 127.5 - 1),
        'levels': np.float32,
        'deep': lambda picture: np.uint16(picture) * 257,
    }
    for number, pair in enumerate(pairs, 1):
        picture = pair.max(axis=0)
        picture[0, 0] = 0
        iio.imwrite(f'theirs/P0{number}-fused.png', picture)
        for name, form in forms.items():
            Path(name).mkdir(exist_ok=True)
            iio.imwrite(f'{name}/{number}.tif', form(picture))
    command = f'compare scans --results theirs {" ".join(forms)} -o t.csv'
    said = run(f'{command} --metrics qabf ssim {flags}').err
    assert 'deep was taken to run from 0 to 65535' in said
    assert not pd.read_csv('t.csv')['difference'].dropna().any()


@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.LossWarning')
@pytest.mark.parametrize(
    ('cases', 'flags', 'compared'),
    [
        ('scans/p{n}_t1.png scans/p{n}_t2.png', '--source-maps', 'scans'),
        ('cases.csv', '', 'cases.csv'),
    ],
)
def test_a_preset_ties_with_its_batch(run, pairs, cases, flags, compared):
    nf.write_transform('moved.tfm', np.eye(4) + 6 * np.eye(4, k=3))
    Path('cases.csv').write_text(
        'case,source1,source2,source2 transform,output\n'
        'Ann,ct.nii,pet.nii,,elsewhere/x.nii\nBo,t1.nii,t2.nii,moved.tfm,\n'
    )
    run(f'batch {cases} -o out {flags}')
    command = f'compare {compared} --results out --presets multimodal -q'
    assert not run(f'{command} --metrics qabf ssim -o t.csv').err
    table = pd.read_csv('t.csv').query('method == "out"')
    batch = pd.read_csv('out/metrics.csv')[['qabf', 'ssim']].mean()
    assert table['mean'].tolist() == approx(batch.tolist(), abs=0.01)
    assert (table['difference'].tolist(), min(table['n'])) == (
        [0, 0],
        3 - (cases == compared),
    )


def test_colour_can_be_scored_on_luminance(run, pairs):
    colour = np.moveaxis(pairs[:, 0], 0, -1)
    iio.imwrite('theirs/P01-fused.png', colour)
    run('compare scans --results theirs --luminance --save-scores each.csv')
    grey = colour @ [0.299, 0.587, 0.114]
    expected = nf.score([*pairs[0]], grey, data_range=255)['ssim']
    assert pd.read_csv('each.csv')['ssim'][0] == approx(expected, abs=1e-3)


def test_redirected_output_is_utf_8(pairs, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), 'cp1252', write_through=True)
    monkeypatch.setattr(sys, 'stdout', stream)
    command = 'compare scans --results theirs --format markdown'
    assert not main(command.split())
    assert '↑' in stream.buffer.getvalue().decode()


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        ('', 'give --results, --presets or both'),
        ('--results theirs --baseline ours', 'choose from theirs'),
        ('--results paper=theirs --presets paper', 'Two methods'),
        ('--results nowhere', 'is no folder'),
        ('--results .', 'match case p1'),
        ('--results theirs -o t.xlsx', 'end it with .csv .md .tex'),
    ],
)
def test_refusals(refused, pairs, flags, cause):
    assert cause in refused(f'compare scans -q {flags}')


def test_results_that_are_named_after_no_case(refused, pairs):
    for path, name in zip([*Path('theirs').iterdir()], 'xyz', strict=True):
        path.rename(path.with_stem(name))
    error = refused('compare scans --results theirs -q')
    assert 'No result in theirs is named after a case, such as p1' in error
