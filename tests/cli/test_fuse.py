import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main, terminal
from napari_nsst_fusion.errors import Keyword
from napari_nsst_fusion.metrics import METRICS
from napari_nsst_fusion.options import OPTIONS
from napari_nsst_fusion.workflow import files


def voxels(path):
    return np.asarray(nf.read(path).data)


def recipe_in(path):
    return nf.Recipe.from_dict(nf.read(path).metadata['recipe'])


def modules_loaded_by(*arguments):
    script = (
        'import runpy, sys\n'
        'try: runpy.run_module("napari_nsst_fusion", run_name="__main__")\n'
        'finally: print(*sys.modules, file=sys.stderr)'
    )
    finished = subprocess.run(
        [sys.executable, '-c', script, *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(finished.stderr.split())


@pytest.fixture
def no_fusing(monkeypatch):
    monkeypatch.setattr(files, 'fuse_sources', lambda *a, **k: pytest.fail())


def test_the_command_gives_what_python_gives(run):
    finished = run('fuse t1.nii pet.nii -o fused.nii.gz')
    expected = nf.fuse_images([nf.read('t1.nii'), nf.read('pet.nii')])
    saved = nib.load('fused.nii.gz')
    rgb = np.stack([np.asarray(saved.dataobj)[own] for own in 'RGB'], -1)
    assert np.allclose(rgb, 255 * expected.image.data, atol=0.501)
    assert np.allclose(saved.affine, nib.load('t1.nii').affine)
    assert 'pet.nii: functional' in finished.err
    assert finished.out == ''


def test_fusing_loads_neither_qt_nor_napari():
    loaded = modules_loaded_by('fuse', 't1.nii', 'pet.nii', '-o', 'out.nii')
    assert Path('out.nii').exists()
    assert not loaded & {'napari', 'qtpy', 'PyQt6', 'PySide6', 'SimpleITK'}
    # nibabel itself imports pydicom.
    assert not loaded & {'highdicom', 'matplotlib'}


def test_help_loads_no_numerical_library():
    assert not modules_loaded_by('fuse', '--help') & {'numpy', 'dask', 'tqdm'}


@pytest.mark.parametrize('command', ['fuse', 'batch'])
def test_every_option_has_a_flag(command, capsys):
    with pytest.raises(SystemExit, match='0'):
        main([command, '--help'])
    text = capsys.readouterr().out
    assert all(f'--{name.replace("_", "-")}' in text for name in OPTIONS)


def test_flags_reach_the_recipe(run):
    run(
        'fuse ct.nii t1.nii pet.nii -o out.nii --preset paper --no-denoise '
        '--directions 2 4 --limits -1.6e2 240 auto 0 4e4 --weights 1 auto 2 '
        '--roles auto anatomical functional --reference 1 --quiet'
    )
    assert recipe_in('out.nii').for_other_sources() == nf.Recipe(
        'paper',
        denoise=False,
        directions=(2, 4),
        limits=[(-160, 240), None, (0, 4e4)],
        weights=[1, None, 2],
        roles=[None, 'anatomical', 'functional'],
        reference=1,
    )


@pytest.mark.parametrize('stored', ['first.json', 'first.nii'])
def test_a_recipe_keeps_choices_and_finds_the_rest_afresh(run, stored):
    run(
        'fuse ct.nii pet.nii -o first.nii --limits brain auto '
        '--directions 2 2 --save-recipe first.json'
    )
    run(f'fuse ct.nii t1.nii -o second.nii --recipe {stored} --no-denoise')
    first, second = recipe_in('first.nii'), recipe_in('second.nii')
    assert first == nf.Recipe.load('first.json')
    assert second.limits[0] == (0, 80)
    assert second.limits[1][1] < 2000 < first.limits[1][1]
    assert (second.directions, second.denoise) == ((2, 2), False)


def test_transforms_are_exported_and_imported(run, head):
    shift = np.eye(4)
    shift[:3, 3] = 9, -6, 0
    nf.write(
        'moved.nii', replace(head['t2'], affine=shift @ head['t2'].affine)
    )
    run(
        'fuse t1.nii moved.nii -o a.nii --registration rigid '
        '--save-transforms none moved.tfm'
    )
    in_lps = sitk.ReadTransform('moved.tfm').TransformPoint((0, 0, 0))
    assert np.allclose(in_lps, (-9, 6, 0), atol=2)
    run('fuse t1.nii moved.nii -o b.nii --transforms none moved.tfm')
    assert np.allclose(voxels('a.nii'), voxels('b.nii'), atol=1e-3)


@pytest.mark.parametrize('start', ['z180', 'rough.tfm'])
def test_registration_refines_a_start(run, head, start):
    turn = np.diag([-1.0, -1, 1, 1])
    nf.geometry.write_transform('rough.tfm', turn)
    turn[:3, 3] = 9, -6, 0
    nf.write('back.nii', replace(head['t2'], affine=turn @ head['t2'].affine))
    run(
        'fuse t1.nii back.nii -o a.nii --registration rigid '
        f'--starts none {start}'
    )
    _, matrix = nf.read('a.nii').metadata['recipe']['transforms']
    assert np.allclose(np.array(matrix)[:3, :3], turn[:3, :3], atol=0.05)
    assert np.allclose(np.array(matrix)[:3, 3], turn[:3, 3], atol=2)


def test_a_stack_gives_its_bit_depth_and_a_depth_map(run, rng):
    stack = np.full((2, 64, 96), 128, np.uint8)
    stack[0, :, :48], stack[1, :, 48:] = rng.integers(0, 255, (2, 64, 48))
    tifffile.imwrite('stack.tif', stack, photometric='minisblack')
    fused = run(
        'fuse stack.tif -o sharp.png --preset focus --stack-axis 0 '
        '--source-map depth.png --scores'
    )
    assert fused.out == run('score stack.tif --fused sharp.png').out
    assert voxels('sharp.png').dtype == np.uint8
    assert (voxels('depth.png')[:, :32] == 1).all()
    assert (voxels('depth.png')[:, 64:] == 2).all()


def test_series_are_chosen_for_each_source(run, refused, rng):
    with tifffile.TiffWriter('both.ome.tif') as file:
        for name in ('red', 'green'):
            file.write(rng.random((20, 24), 'f4'), metadata={'Name': name})
    command = 'fuse both.ome.tif both.ome.tif -o out.tif'
    assert 'green' in refused(command)
    assert '1 values for 2 sources' in refused(f'{command} --series red')
    run(f'{command} --series 1 1 --no-denoise --limits 0 1')
    green = nf.read('both.ome.tif', series=1).data
    assert np.allclose(voxels('out.tif'), green, atol=1e-4)


def test_a_stopped_run_to_zarr_resumes(run, refused, rng):
    for name in 'ab':
        nf.write(
            f'{name}.tif', nf.SpatialImage(rng.random((6, 256, 256), 'f4'))
        )

    def interrupt(stage, fraction):
        if any(Path().glob('*.partial/*/0/c/*/*/*')):
            raise KeyboardInterrupt

    command = 'fuse a.tif b.tif -o out.ome.zarr --workers 1'
    with nf.execution(progress=interrupt):
        assert 'interrupted' in run(command, 130).err
    assert not Path('out.ome.zarr').exists()
    assert 'recipe' in refused(f'{command} --no-denoise')
    run(command)
    run('fuse a.tif b.tif -o whole.ome.tif')
    assert np.allclose(
        voxels('out.ome.zarr'), voxels('whole.ome.tif'), 0, 1e-5
    )


@pytest.mark.parametrize('output', ['out.nii', 'out.ome.zarr'])
def test_printed_scores_are_those_of_the_saved_file(run, output):
    fused = run(f'fuse t1.nii pet.nii -o {output} --scores json')
    scored = run(f'score t1.nii pet.nii --fused {output} --format json')
    (row,) = json.loads(fused.out)
    (again,) = json.loads(scored.out)
    for key in METRICS:
        assert row[key] == pytest.approx(again[key], rel=1e-3), key
    assert 0.3 < row['qabf'] < 1


def test_what_is_too_big_for_memory_streams(run, monkeypatch):
    run('fuse t1.nii pet.nii -o held.nii')
    monkeypatch.setattr(files, 'MAX_BYTES_IN_MEMORY', 0)
    monkeypatch.setattr('napari_nsst_fusion.methods.base.MIN_BLOCK_PIXELS', 1)
    run('fuse t1.nii pet.nii -o streamed.nii')
    assert np.allclose(voxels('held.nii'), voxels('streamed.nii'), atol=1e-5)


def test_a_cluster_gives_the_same_result(run):
    distributed = pytest.importorskip('distributed')
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol='tcp',
        host='127.0.0.1',
        dashboard_address=None,
    ) as cluster:
        address = cluster.scheduler_address
        run(f'fuse t1.nii pet.nii -o there.nii --scheduler {address}')
        assert cluster.scheduler.n_tasks > 0
    run('fuse t1.nii pet.nii -o here.nii')
    assert np.array_equal(voxels('there.nii'), voxels('here.nii'))


def test_progress_shows_on_a_terminal_unless_quiet(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, 'isatty', lambda: True)
    assert '%|' in run('fuse t1.nii t2.nii -o a.nii').err
    assert run('fuse t1.nii t2.nii -o b.nii -q').err == ''


@pytest.mark.filterwarnings('default')
def test_what_a_format_loses_is_one_line(run, head):
    nf.write('plane.nii', replace(head['t1'], data=head['t1'].data[9:10]))
    lines = run('fuse plane.nii t2.nii -o out.png -q').err.splitlines()
    assert lines
    assert all(line.startswith('nsst-fusion: warning: ') for line in lines)


@pytest.mark.parametrize('flag', ['-o', '--source-map', '--save-recipe'])
def test_nothing_is_overwritten_unless_told(run, refused, flag):
    Path('old.nii').write_text('precious')
    command = f'fuse t1.nii t2.nii -o new.nii {flag} old.nii'
    assert '--overwrite' in refused(command)
    assert Path('old.nii').read_text() == 'precious'
    run(f'{command} --overwrite')
    assert Path('old.nii').stat().st_size > 100


@pytest.mark.parametrize(
    ('sources', 'outputs'),
    [
        ('t1.nii t2.nii', '-o t2.nii'),
        ('t1.nii t2.nii', '-o frames/../t2.nii'),
        ('t1.nii t2.nii', '-o symbolic.nii'),
        ('t1.nii symbolic.nii', '-o t2.nii'),
        ('t1.nii t2.nii', '-o hard.nii'),
        ('t1.nii t2.nii', '-o out.nii --source-map t1.nii'),
        ('t1.nii pair.hdr', '-o out.nii --save-recipe pair.img'),
        ('frames', '-o frames/new.png'),
        ('frames', '-o linked.png'),
        ('t1.nii folder.dcm/inner.nii', '-o folder.dcm'),
        ('t1.nii t2.nii --recipe r.json', '-o out.nii --save-recipe r.json'),
    ],
)
def test_an_input_is_never_overwritten(refused, no_fusing, sources, outputs):
    os.symlink('t2.nii', 'symbolic.nii')
    os.link('t2.nii', 'hard.nii')
    nib.save(nib.load('t2.nii'), 'pair.hdr')
    nf.Recipe().save('r.json')
    for path in map(Path, ('linked.png', 'folder.dcm/inner.nii')):
        path.parent.mkdir(exist_ok=True)
        path.write_text('precious')
    Path('frames').mkdir()
    os.symlink('../linked.png', 'frames/1.png')
    assert 'the input' in refused(f'fuse {sources} {outputs} --overwrite')


@pytest.mark.parametrize(
    ('outputs', 'cause'),
    [
        ('-o nowhere/out.nii', 'no folder'),
        ('-o out.xyz', '.nii.gz'),
        ('-o out.nii --source-map out.nii', 'another output'),
        ('-o out.nii --save-recipe nowhere/r.json', 'no folder'),
        ('-o out.nii --save-transforms none a.tfm', '--registration'),
        ('-o out.nii --registration rigid --save-transforms a.tfm', '2 sou'),
        ('-o out.nii --registration rigid --save-transforms none a.x', '.tfm'),
    ],
)
def test_a_bad_output_is_found_first(refused, no_fusing, outputs, cause):
    assert cause in refused(f'fuse t1.nii t2.nii {outputs}')


@pytest.mark.parametrize(
    ('arguments', 'status', 'cause'),
    [
        ('t1.nii', 1, 'two'),
        ('t1.nii missing.nii', 1, 'missing.nii does not exist'),
        ('t1.nii cut.nii', 1, 'cut.nii'),
        ('t1.nii far.nii', 1, '--registration rigid'),
        ('t1.nii t2.nii --limits 5', 1, 'pairs'),
        ('t1.nii t2.nii --limits 5 1', 1, 'low < high'),
        ('t1.nii t2.nii --directions 3', 1, 'even'),
        ('t1.nii t2.nii --recipe missing.json', 1, 'missing.json'),
        ('t1.nii t2.nii --recipe t1.nii', 1, 'no recipe'),
        ('t1.nii t2.nii --recipe r.json --preset paper', 2, 'not allowed'),
        ('--limits 0 1 t1.nii t2.nii', 2, 'before the options'),
        ('t1.nii t2.nii --denoize', 2, '--denoize'),
        ('t1.nii t2.nii --workers 0', 2, '1 or more'),
    ],
)
def test_bad_input_gets_one_line(refused, head, arguments, status, cause):
    Path('cut.nii').write_bytes(Path('t2.nii').read_bytes()[:2000])
    far = head['t2'].affine.copy()
    far[0, 3] += 1000
    nf.write('far.nii', replace(head['t2'], affine=far))
    assert cause in refused(f'fuse {arguments} -o out.nii', status)
    assert not Path('out.nii').exists()


def test_a_bug_shows_its_traceback_only_when_asked(run, monkeypatch):
    monkeypatch.setattr(files, 'fuse_sources', lambda *a, **k: 1 / 0)
    assert '--debug' in run('fuse t1.nii t2.nii -o out.nii', 1).err
    with pytest.raises(ZeroDivisionError):
        run('fuse t1.nii t2.nii -o out.nii --debug')


def test_keywords_in_messages_become_flags_and_paths_stay():
    rigid = Keyword('registration', 'rigid')
    error = nf.FusionError(
        'a stack_axis=1.nii: use ', rigid, ' or ', Keyword('overwrite', True)
    )
    assert str(error).endswith("use registration='rigid' or overwrite=True")
    assert terminal.describe(error) == (
        'a stack_axis=1.nii: use --registration rigid or --overwrite'
    )


def test_gui_without_a_display_says_so(refused, monkeypatch):
    monkeypatch.setattr(sys, 'platform', 'linux')
    for name in ('DISPLAY', 'WAYLAND_DISPLAY', 'QT_QPA_PLATFORM'):
        monkeypatch.delenv(name, raising=False)
    assert 'no display' in refused('gui --sample')


def test_a_colormap_with_nothing_to_colour_is_reported(run):
    command = 'fuse t1.nii {0}.nii -o {0}.ome.tif --colormap hot --quiet'
    assert '--roles' in run(command.format('t2')).err
    assert '--roles' not in run(command.format('pet')).err


def test_a_source_map_is_never_saved_as_jpeg(refused):
    line = refused('fuse t1.nii t2.nii -o out.nii --source-map map.JPG')
    assert 'write .png' in line


def test_tints_and_curves_reach_the_recipe(run):
    def fused(flags):
        run(f'fuse t1.nii ct.nii -qo f.ome.tif --overwrite {flags}')
        image = nf.read('f.ome.tif')
        return image.is_colour, nf.Recipe.from_dict(image.metadata['recipe'])

    colour, recipe = fused('--tints auto --no-auto-curves')
    assert (colour, recipe.tints, recipe.curves) == (True, ('auto',), None)
    colour, recipe = fused('--tints none red --curves auto "(-20,0.1,90,0.8)"')
    assert (colour, recipe.tints) == (True, (None, 'red'))
    assert recipe.curves[1] == ((-20, 0.1), (90, 0.8))
    assert 'curves.0' in recipe.automatic


@pytest.mark.parametrize('axes', ['YX', 'ZYX'])
def test_a_tile_scan_is_one_command(tmp_path, monkeypatch, axes):
    import tifffile

    monkeypatch.chdir(tmp_path)
    scene = np.random.default_rng(0).integers(0, 999, (40, 70), 'u2')
    count = len(axes) - 1
    with tifffile.TiffWriter('scan.ome.tif') as file:
        for left in (0, 30):
            planes = np.squeeze([scene[:, left : left + 40]] * count)
            place = {'PositionX': [left] * count}
            place['PositionXUnit'] = ['µm'] * count
            fields = {'axes': axes, 'Plane': place, 'PhysicalSizeX': 1}
            file.write(planes, metadata=fields)
    assert not main(['fuse', 'scan.ome.tif', '-oall.tif', '--preset=focus'])
    np.testing.assert_array_equal(nf.read('all.tif').data, scene)
