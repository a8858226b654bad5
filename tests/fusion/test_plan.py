"""Each fact is found once, and users can add to the methods."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from source_imports import PACKAGE, ROOT, imports

import napari_nsst_fusion as nf
from napari_nsst_fusion.cli import main
from napari_nsst_fusion.fusion import plan
from napari_nsst_fusion.fusion.outline import outline
from napari_nsst_fusion.methods import Method
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.transform.borders import without_margins
from napari_nsst_fusion.workflow.cases import Case, CaseSource
from napari_nsst_fusion.workflow.study.scoring import Scoring


@pytest.fixture(scope='module')
def scans():
    t1, _, _, pet = head_phantom(spacing=6)
    return [replace(scan, metadata={}) for scan in (t1, pet)]


def unreadable(image):
    def fail(block):
        raise AssertionError('a voxel was read')

    lazy = da.from_array(image.data).map_blocks(fail, meta=image.data[:0])
    return replace(image, data=lazy)


def test_one_call_samples_once(scans):
    stages = []
    with nf.execution(progress=lambda *step: stages.append(step)):
        result = nf.fuse_images(scans, three_plane=True, denoise=False)
    assert result.recipe.roles == ('anatomical', 'functional')
    assert stages.count(('Sampling', 0.0)) == 1


def test_every_interface_tells_of_a_misplaced_source(tmp_path, capsys):
    from napari.layers import Image

    t1, t2, _, _ = head_phantom(spacing=4)
    t2 = replace(t2, affine=t2.affine + 20 * np.eye(4, k=3))
    paths = [str(tmp_path / name) for name in ('t1.nii', 't2.nii')]
    for path, scan in zip(paths, (t1, t2), strict=True):
        nf.write(path, scan)
    with pytest.warns(nf.FusionWarning, match='possibly misaligned'):
        assert nf.fuse_images([t1, t2], preset='overlay').alignment[1].suspect
    layers = [Image(t1.data), Image(t2.data, translate=(0, 0, 5))]
    with pytest.warns(nf.FusionWarning, match='possibly misaligned'):
        nf.fuse_layers(layers, preset='overlay')
    main(['fuse', *paths, '-o', str(tmp_path / 'f.nii'), '--preset=overlay'])
    assert 'possibly misaligned' in capsys.readouterr().err
    case = Case('head', 0, tuple(CaseSource('', Path(p)) for p in paths))
    _, notes = Scoring(['entropy'], ['overlay']).scores(case, {}, None)
    assert any('possibly misaligned' in note for note in notes)


def test_the_engine_has_no_import_circle():
    inside = f'{PACKAGE}.fusion.'
    needs = defaultdict(set)
    for module, name in imports():
        if module.startswith('fusion.') and name.startswith(inside):
            module = f'{PACKAGE}.{module}'.removesuffix('.__init__')
            needs[module].add(name.rpartition('.')[0])
    assert len([*TopologicalSorter(needs).static_order()]) > 10


def test_the_outline_reads_no_voxel(scans):
    recipe = nf.Recipe(registration='rigid')
    grid = outline(list(map(unreadable, scans[::-1])), recipe).layout.grid
    assert (grid.shape, grid.axes) == (scans[0].shape, scans[0].axes)
    np.testing.assert_array_equal(grid.affine, scans[0].affine)


def test_what_was_found_is_reused_only_while_it_holds(scans):
    found = plan.plan(scans, nf.Recipe()).recipe
    assert nf.Recipe(weights=[1, 2]).reusing(found).roles == found.roles
    reused = nf.Recipe(limits=[(0, 9), None]).reusing(found)
    assert reused.limits == ((0, 9), found.limits[1])
    assert nf.Recipe(method='focus').reusing(found).roles is None


def test_arrays_may_have_more_axes_than_an_image(rng):
    a, b = rng.random((2, 2, 1, 2, 1, 2, 16, 16))
    fused = nf.fuse([a, b], preset='paper')
    flat = nf.fuse(
        [a.reshape(8, 16, 16), b.reshape(8, 16, 16)], preset='paper'
    )
    np.testing.assert_allclose(fused, flat.reshape(a.shape), atol=1e-6)


OK = np.random.default_rng(0).random((16, 16))
FAR = np.eye(4) + 99 * np.eye(4, k=3)


def image(data, *place):
    return nf.SpatialImage(data, *place)


@pytest.mark.parametrize(
    'call',
    [
        lambda: nf.fuse([OK, OK * np.nan], limits=[(0, 1), None]),
        lambda: nf.fuse([OK, [[1], [2, 3]]]),
        lambda: nf.fuse([OK, OK.astype(complex)]),
        lambda: nf.fuse([OK, OK * 1e300], preset='focus'),
        lambda: nf.fuse_images([image(OK, np.eye(4)), image(OK, FAR)]),
        lambda: nf.fuse_images([image(OK, np.eye(4)), image(OK[1:])]),
        lambda: nf.fuse_images(
            [image(OK), image(0 * OK)], registration='rigid'
        ),
        lambda: nf.fuse_images(
            [image(OK), image(np.zeros((16, 16, 4)), None, 'yxs')]
        ),
        lambda: nf.score_images(
            [image(OK, np.eye(4)), image(OK, FAR)], image(OK, np.eye(4))
        ),
    ],
)
def test_a_message_names_the_second_source_as_source_2(call):
    with pytest.raises(nf.FusionError, match='^Source 2 '):
        call()


def strongest(bands, scale):
    return np.take_along_axis(bands, abs(bands).argmax(0)[None], 0)[0]


def test_a_registered_rule_serves_arrays_files_and_scores(
    rng, tmp_path, rules
):
    a, b = rng.random((2, 40, 40), np.float32)
    nf.register_rule('strongest', strongest, help='keeps the largest')
    built_in = nf.fuse([a, b], rule='absolute-max', preset='paper')
    own = nf.fuse([da.from_array(a), b], rule='strongest', preset='paper')
    assert abs(own.compute() - built_in).mean() < 1e-3

    paths = [str(tmp_path / f'{name}.nii') for name in 'abf']
    for path, data in zip(paths, (a, b), strict=False):
        nf.write(path, nf.SpatialImage(data, np.eye(4), 'xy'))
    assert main(['fuse', *paths[:2], '-qo', paths[2], '--rule=strongest']) == 0
    *sources, fused = map(nf.read, paths)
    scores = nf.score_images(sources, fused)
    del rules['strongest']
    assert nf.score_images(sources, fused) == scores


def test_a_registered_method_needs_only_a_block_function(rng, rules):
    class Minimum(Method):
        keeps_units = True

        def fuse_block(self, blocks, margins, labelled):
            return np.minimum(*blocks)[without_margins(margins)]

    nf.register_method('minimum', Minimum)
    a, b = 100 * rng.random((2, 700, 700), np.float32)
    np.testing.assert_array_equal(
        nf.fuse([a, b], method='minimum'), np.minimum(a, b)
    )


@pytest.mark.parametrize('preset', ['multimodal', 'paper'])
def test_a_registered_low_band_rule_is_followed(rules, preset):
    nf.register_lowpass('mine', lambda lows, weights, sources: lows.max(0))
    fused = [
        nf.fuse([OK, OK.T], preset=preset, lowpass=name)
        for name in ('mine', 'max', 'mean')
    ]
    np.testing.assert_allclose(fused[0], fused[1], atol=1e-6)
    assert abs(fused[0] - fused[2]).max() > 1e-3


INSTALLED = """
import sys
from napari_nsst_fusion.options import OPTIONS
assert 'comes from extra' in OPTIONS['rule'].help
assert not {'extra', 'numpy'} & set(sys.modules)
import numpy as np, napari_nsst_fusion as nf
a, b = np.random.default_rng(0).random((2, 16, 16))
plain = dict(preset='paper', denoise=False, limits=(0, 1))
fused = nf.fuse([a, b], rule='mean', lowpass='middle', **plain)
assert np.allclose(fused, (a + b) / 2, atol=1e-5)
nf.fuse([a, b], method='broken')
"""


def test_an_installed_package_adds_rules_and_methods(tmp_path):
    (tmp_path / 'extra.py').write_text('mean = lambda each, *_: each.mean(0)')
    (tmp_path / 'extra-1.dist-info').mkdir()
    (tmp_path / 'extra-1.dist-info' / 'entry_points.txt').write_text(
        f'[{PACKAGE}.rule]\nmean = extra:mean\n'
        f'[{PACKAGE}.lowpass]\nmiddle = extra:mean\n'
        f'[{PACKAGE}.method]\nbroken = extra:missing\n'
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = subprocess.run(
        [sys.executable, '-c', INSTALLED],
        env=os.environ | {'PYTHONPATH': path},
        capture_output=True,
        text=True,
    )
    assert "FusionError: 'broken' comes from extra, and cannot" in run.stderr


def test_a_faulty_rule_is_named(rules):
    with pytest.raises(nf.FusionError, match='built-in'):
        nf.register_rule('guided', strongest)
    nf.register_rule('all', lambda bands, scale: bands)
    with pytest.raises(nf.FusionError, match="rule 'all' returned shape"):
        nf.fuse([OK, OK.T], rule='all')


def test_only_the_methods_know_focus_by_name():
    asks = re.compile(r"""(==|!=| in) \(?['"]focus['"]|is_focus""")
    files = (ROOT / 'src' / PACKAGE).rglob('*.py')
    assert [f.name for f in files if asks.search(f.read_text('utf-8'))] == []


def test_the_tools_do_not_import_their_dock():
    tools = [pair for pair in imports() if '.fusion.tools.' in pair[0]]
    assert tools
    assert [pair for pair in tools if '.fusion.dock' in pair[1]] == []
