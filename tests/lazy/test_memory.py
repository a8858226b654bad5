import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from counting_stores import CountingStore

import napari_nsst_fusion as nf
from napari_nsst_fusion.lazy import regions, spill
from napari_nsst_fusion.lazy.execution import compute, execution
from napari_nsst_fusion.lazy.memory import as_dask, in_memory
from napari_nsst_fusion.methods.focus import method


@pytest.mark.parametrize('held_bytes', [2**8, 2**12, 2**24])
def test_regions_hold_the_right_values_and_read_once(
    rng, monkeypatch, held_bytes
):
    monkeypatch.setattr(regions, '_MAX_HELD_BYTES', held_bytes)
    values = rng.random((9, 20, 17), np.float32)
    for _ in range(12):
        stored, wanted = rng.integers(2, 18, (2, 3)).tolist()
        halos = rng.integers(0, 3, 3).tolist()
        store = CountingStore(values, stored)
        lazy, views = compute(
            *(as_dask(a, wanted, halos=halos) for a in (store.lazy, values))
        )
        np.testing.assert_array_equal(lazy, views)
        assert (store.reads == 1).all()


def test_halos_end_at_the_border_and_empty_chunks_do_no_harm():
    lazy = da.arange(6, chunks=((0, 2, 0, 4),))
    (values,) = compute(as_dask(lazy, 2, halos=[1]))
    assert values.tolist() == [0, 1, 2, 1, 2, 3, 4, 3, 4, 5]


def peak_bytes(lazy):
    tracemalloc.start()
    try:
        with execution(workers=1):
            compute(lazy)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def crossed(monkeypatch):
    """A 32 MiB array cut across its chunks, so that all of it must wait."""
    monkeypatch.setattr(spill, 'MAX_CACHED_BYTES', 2**20)
    monkeypatch.setattr(regions, '_MAX_HELD_BYTES', 2**21)
    values = np.arange(2**22, dtype=float).reshape(32, 256, 512)
    store = CountingStore(values, (1, 256, 512))
    return store, as_dask(store.lazy.T, (8, -1, -1)), values.T


def test_what_must_wait_goes_to_disk_and_comes_back(crossed, tmp_path):
    store, lazy, expected = crossed
    with dask.config.set(temporary_directory=tmp_path):
        peak = peak_bytes(lazy.sum(axis=(1, 2)))
    assert peak < expected.nbytes / 3
    assert (store.reads == 1).all()
    assert not any(tmp_path.iterdir())
    np.testing.assert_array_equal(*in_memory(lazy, stage=''), expected)


def test_no_room_for_working_data_is_a_clear_error(crossed, tmp_path):
    with (
        dask.config.set(temporary_directory=tmp_path / 'absent'),
        pytest.raises(
            nf.FusionError, match='working data in .*absent.*TMPDIR'
        ),
    ):
        compute(crossed[1].sum())


def test_arrays_already_in_memory_never_go_to_disk(crossed, tmp_path):
    values = crossed[2]
    lazy = as_dask(as_dask(values, (-1, -1, 1)).T.T, (512, 128, 1))
    with dask.config.set(temporary_directory=tmp_path / 'absent'):
        np.testing.assert_array_equal(*compute(lazy), values)


@pytest.mark.parametrize('shift', [0, 60])
def test_sources_merged_in_pairs_give_the_same(
    shift, scans, tile_side, monkeypatch
):
    tile_side(64)
    images = []
    for n, frame in enumerate(scans(5, 64, 100)[0]):
        affine = np.eye(4)
        affine[1, 3] = n * shift
        images.append(nf.SpatialImage(da.from_array(frame), affine, 'yx'))

    def fused():
        result = nf.fuse_images(images, preset='focus', source_map=True)
        return compute(result.image.data, result.source_map.data)

    paired = fused()
    monkeypatch.setattr(method, '_MAX_LEAF_BYTES', 0)
    assert paired[0].shape == (64, 100 + 4 * shift)
    np.testing.assert_array_equal(paired, fused())


def test_a_focus_stack_takes_no_more_memory_for_more_slices(
    scans, tile_side, monkeypatch
):
    # Large enough that the graph, which does grow, is a small part.
    tile_side(200)
    # All that is held is scaled down with the tiles.
    monkeypatch.setattr(method, '_MAX_LEAF_BYTES', 2**21)
    stack = da.from_array(scans(48, 400, 400)[0], (1, -1, -1))
    short, long = (
        nf.fuse(stack[:count], preset='focus', stack_axis=0)
        for count in (12, 48)
    )
    expected = compute(short)
    monkeypatch.setattr(spill, 'MAX_CACHED_BYTES', 2**22)
    np.testing.assert_array_equal(compute(short), expected)
    assert peak_bytes(long) < 1.25 * peak_bytes(short)
