import pickle

import dask.array as da
import numpy as np
import pytest
from counting_stores import CountingStore

import napari_nsst_fusion as nf
from napari_nsst_fusion.lazy.execution import compute
from napari_nsst_fusion.methods.shearlet.method import Shearlet
from napari_nsst_fusion.options import PRESETS
from napari_nsst_fusion.workflow.comparison.scores import score_images
from napari_nsst_fusion.workflow.files import fuse_to_file, score_file


@pytest.mark.parametrize(
    'chunks',
    [(1, 150, 140), (6, 150, 140), (4, 32, 32), (6, 150, 3), (5, 77, 13)],
)
def test_any_chunks_give_one_result_and_are_read_three_times(
    scans, tile_side, chunks
):
    tile_side(80)
    sources = scans(6, 150, 140)
    stores = [CountingStore(source, chunks) for source in sources]
    (fused,) = compute(nf.fuse([store.lazy for store in stores]))
    np.testing.assert_array_equal(fused, nf.fuse(sources))
    # For the range, for the sample, and to fuse.
    assert max(store.reads.max() for store in stores) <= 3


@pytest.mark.parametrize('preset', PRESETS)
def test_dask_alone_computes_the_same_result(scans, tile_side, preset):
    tile_side(80)
    sources = scans(2, 150, 140)
    lazy = [da.from_array(source, (2, 50, 33)) for source in sources]
    np.testing.assert_array_equal(
        nf.fuse(lazy, preset=preset).compute(), nf.fuse(sources, preset=preset)
    )


def planes(scans, count):
    return [
        CountingStore(np.broadcast_to(plane, (count, 256, 256)), (1, 256, 256))
        for plane in scans(256, 256)
    ]


def test_ranges_take_one_pass_and_no_more(scans):
    given, found = planes(scans, 30), planes(scans, 30)
    nf.fuse([store.lazy for store in given], limits=(0, 1))
    nf.fuse([store.lazy for store in found])
    for sample, both in zip(given, found, strict=True):
        np.testing.assert_array_equal(both.reads, sample.reads + 1)


@pytest.mark.parametrize('count', [30, 1000])
def test_a_slice_costs_only_itself_and_the_sample(scans, count):
    stores = planes(scans, count)
    fused = nf.fuse([store.lazy for store in stores], limits=(0, 1))
    for store in stores:
        assert store.reads.sum() <= 6
        store.reads[:] = 0
    assert fused[17].compute().shape == (256, 256)
    for store in stores:
        assert store.reads[17] == store.reads.sum() == 1


def test_a_tile_costs_only_the_chunks_around_it(scans):
    stores = [
        CountingStore(np.broadcast_to(row[0], (4, 2048, 2048)), (2, 256, 256))
        for row in scans(8, 2048)
    ]
    fused = nf.fuse([store.lazy for store in stores], limits=(0, 1))
    stores[0].reads[:] = 0
    compute(fused[3, :100, :100])
    assert stores[0].reads[1, :3, :3].sum() == stores[0].reads.sum() == 9


@pytest.mark.parametrize('preset', PRESETS)
@pytest.mark.parametrize('chunks', [(1, 1024, 1024), (64, 64, 64)])
def test_graphs_stay_small(preset, chunks):
    sources = [
        da.full((64, 1024, 1024), value, dtype='f4', chunks=chunks)
        for value in (0.3, 0.6)
    ]
    fused = nf.fuse(sources, preset=preset, limits=(0, 1))
    given = {key for source in sources for key in source.dask}
    own = {key: task for key, task in fused.dask.items() if key not in given}
    tiles = fused.size / 512**2
    # The tiles of focus are larger, and gathered from chunks in more steps.
    assert len(own) < (40 if preset == 'focus' else 30) * tiles
    # One filter of a tile's bank would take a megabyte.
    assert len(pickle.dumps(own)) < 10_000 * tiles
    assert max(len(pickle.dumps(task)) for task in own.values()) < 100_000


@pytest.mark.parametrize('preset', [p for p in PRESETS if p != 'overlay'])
@pytest.mark.parametrize('case', ['grey', 'missing', 'colour', 'colormap'])
def test_tiles_agree_with_the_whole_plane(scans, tile_side, preset, case):
    sources, options = scans(400, 380), {'preset': preset}
    if case == 'missing':
        y, x = np.ogrid[:400, :380]
        sources[0][np.hypot(y - 150, x - 150) < 55] = np.nan
        sources[1][y + x > 560] = np.nan
    elif case == 'colour':
        sources[1] = np.stack([sources[1], *scans(400, 380)], axis=-1)
        options['channel_axis'] = -1
    elif case == 'colormap' and preset not in ('focus', 'views'):
        options |= {'colormap': 'hot', 'roles': ['anatomical', 'functional']}
    elif case == 'colormap':
        sources.append(scans(400, 380)[0])
    whole = nf.fuse(sources, **options)
    tile_side(200)
    tiled = nf.fuse(sources, **options)
    assert not np.array_equal(tiled, whole)
    assert np.mean((tiled - whole) ** 2) < 10**-5.5


@pytest.mark.parametrize('colormap', [None, 'hot'])
def test_a_streamed_source_map_needs_no_second_fusion(
    scans, tmp_path, monkeypatch, colormap
):
    images = list(map(nf.SpatialImage, scans(3, 256, 256)))
    recipe = nf.Recipe(colormap=colormap, roles=['anatomical', 'functional'])
    expected = nf.fuse_images(images, recipe=recipe, source_map=True)
    calls, original = [], Shearlet.fuse_block

    def counted(*arguments, **options):
        calls.append(None)
        return original(*arguments, **options)

    monkeypatch.setattr(Shearlet, 'fuse_block', counted)
    paths = tmp_path / 'fused.zarr', tmp_path / 'map.zarr'
    fuse_to_file(images, recipe, paths[0], source_map=paths[1])
    assert len(calls) == 3
    assert set(tmp_path.iterdir()) == set(paths)
    for path, image in zip(
        paths, (expected.image, expected.source_map), strict=True
    ):
        np.testing.assert_array_equal(nf.read(path).data, image.data)


def test_a_stack_stored_in_reverse_gives_the_same_picture(scans):
    stack, _ = scans(5, 48, 48)
    forward, backward = (
        nf.fuse(slices, preset='focus', stack_axis=0)
        for slices in (stack, stack[::-1])
    )
    np.testing.assert_array_equal(forward, backward)


def test_scoring_a_streamed_result_takes_one_more_pass(scans, tmp_path):
    first, second = scans(4, 64, 64)
    stores = [CountingStore(a, (2, 32, 32)) for a in (first, 9 * second)]
    images = [nf.SpatialImage(store.lazy) for store in stores]
    result = fuse_to_file(images, nf.Recipe(), path := tmp_path / 'a.zarr')
    before = stores[0].reads.copy()
    scores = score_file(images, result, path)
    np.testing.assert_array_equal(stores[0].reads, before + 1)
    assert scores == pytest.approx(score_images(images, nf.read(path)))


def test_a_tilted_source_is_read_once(scans):
    values, _ = scans(24, 40, 40)
    store, tilt = CountingStore(values, (4, 8, 8)), np.eye(4)
    tilt[1:3, 1:3] = [[0.98, -0.2], [0.2, 0.98]]
    grid = nf.SpatialImage(values, np.eye(4))
    lazy, expected = compute(
        *(
            nf.resample(nf.SpatialImage(data, tilt), grid).data
            for data in (store.lazy, values)
        )
    )
    np.testing.assert_array_equal(lazy, expected)
    assert store.reads.max() == 1
