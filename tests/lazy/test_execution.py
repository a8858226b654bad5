import os
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from counting_stores import CountingStore
from dask.cache import Cache
from dask.diagnostics import Profiler

import napari_nsst_fusion as nf
from napari_nsst_fusion.errors import Cancelled
from napari_nsst_fusion.lazy.execution import compute, execution, report
from napari_nsst_fusion.lazy.memory import in_memory


@pytest.mark.parametrize('kind', [np.asarray, da.from_array])
def test_progress_rises_to_the_end_on_the_callers_thread(scans, kind):
    fractions, threads = defaultdict(list), set()

    def progress(stage, fraction):
        fractions[stage].append(fraction)
        threads.add(threading.current_thread())

    first, second = scans(32, 256, 256)
    with execution(progress=progress, workers=2):
        fused = nf.fuse([kind(first), second], limits=(0, 1))
        if kind is not np.asarray:
            compute(fused, stage='Fusing')
    seen = fractions['Fusing']
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)
    assert len(set(seen)) >= 8
    assert threads == {threading.current_thread()}


def test_a_deep_stack_of_small_planes_shows_its_progress():
    stack = np.random.default_rng(0).integers(0, 255, (40, 512, 512), 'u1')
    seen = []
    with execution(progress=lambda *told: seen.append(told)):
        nf.fuse(list(stack), preset='focus')
    assert len({done for stage, done in seen if stage == 'Fusing'}) > 10


@pytest.mark.parametrize('stage', ['Finding ranges', 'Fusing'])
def test_cancel_stops_within_a_few_planes(scans, stage):
    stores = [
        CountingStore(np.broadcast_to(plane, (200, 256, 256)), (1, 256, 256))
        for plane in scans(256, 256)
    ]
    limits = (0, 1) if stage == 'Fusing' else None
    cancel, threads = threading.Event(), threading.active_count()

    def progress(name, fraction):
        if name == stage and fraction > 0.01:
            cancel.set()

    with (
        execution(progress=progress, cancel=cancel, workers=2),
        pytest.raises(Cancelled),
    ):
        lazy = nf.fuse([store.lazy for store in stores], limits=limits)
        compute(lazy, stage='Fusing')
    assert max(store.reads.sum() for store in stores) < 20
    assert threading.active_count() <= threads


def test_results_computed_together_share_their_reads(rng):
    values = rng.random((6, 4))
    store = CountingStore(values, (2, 4))
    low, plain, whole, row = compute(
        store.lazy.min(), 7, store.lazy, store.lazy[3]
    )
    assert (low, plain) == (values.min(), 7)
    np.testing.assert_array_equal(whole, values)
    np.testing.assert_array_equal(row, values[3])
    assert (store.reads == 1).all()


def test_an_active_client_is_used_and_gives_the_threaded_result(
    scans, tile_side
):
    distributed = pytest.importorskip('distributed')
    tile_side(80)
    sources = scans(2, 150, 140)
    expected = nf.fuse(sources)
    with distributed.Client(
        processes=False,
        protocol='tcp://',
        host='127.0.0.1',
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={'dashboard_address': '127.0.0.1:0'},
    ) as client:

        def tasks_run():
            workers = client.cluster.workers.values()
            return sum(worker.state.executed_count for worker in workers)

        nf.fuse(sources, scheduler='threads')
        assert tasks_run() == 0
        np.testing.assert_array_equal(nf.fuse(sources), expected)
        assert tasks_run() > 0
        lazy = [da.from_array(source, (2, 64, 64)) for source in sources]
        np.testing.assert_array_equal(*compute(nf.fuse(lazy)), expected)


@pytest.mark.parametrize('setting', [{'workers': 0}, {'scheduler': 'fast'}])
def test_bad_settings_are_named(setting):
    with pytest.raises(nf.FusionError, match=f'{next(iter(setting))}='):
        nf.fuse(np.ones((2, 8, 8)), **setting)


def test_an_array_made_in_many_steps_fuses(scans):
    first, second = scans(2, 32, 32)
    lazy = da.from_array(second, (1, 32, 32))
    for _ in range(600):
        lazy = -lazy
    (fused,) = compute(nf.fuse([first, lazy], limits=(0, 1)))
    np.testing.assert_array_equal(
        fused, nf.fuse([first, second], limits=(0, 1))
    )


def test_fusing_inside_a_clusters_only_thread(scans):
    distributed = pytest.importorskip('distributed')
    sources = scans(3, 256, 256)
    expected = nf.fuse(sources)
    with distributed.Client(
        processes=False,
        protocol='tcp://',
        host='127.0.0.1',
        n_workers=1,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={'dashboard_address': '127.0.0.1:0'},
    ) as client:
        fused = client.submit(nf.fuse, sources).result(timeout=30)
    np.testing.assert_array_equal(fused, expected)


def test_dasks_configured_scheduler_is_used():
    def where_it_ran(block):
        return np.array([[os.getpid(), threading.get_ident()]])

    lazy = da.zeros((4, 2), chunks=(1, 2), dtype=int).map_blocks(where_it_ran)

    def places(**settings):
        with dask.config.set(settings):
            return set(map(tuple, *in_memory(lazy, stage='')))

    here = os.getpid(), threading.get_ident()
    assert here not in places(num_workers=2)
    assert places(scheduler='synchronous') == places(num_workers=1) == {here}
    with ThreadPoolExecutor(1) as pool:
        there = os.getpid(), pool.submit(threading.get_ident).result()
        assert places(pool=pool) == places(scheduler=pool) == {there}
    ((process, _),) = places(scheduler='processes', num_workers=1)
    assert process != os.getpid()


def test_a_task_on_the_callers_thread_reports_no_progress_of_its_own():
    def reading(block):
        report('Inner', 1)
        return block

    lazy, stages = da.ones(4, chunks=2).map_blocks(reading), set()
    with execution(workers=1, progress=lambda stage, _: stages.add(stage)):
        in_memory(lazy, stage='Outer')
    assert stages == {'Outer'}


def test_callbacks_see_our_tasks_but_a_global_cache_does_not(scans):
    class Untouchable(Cache):
        def __init__(self):
            pass

        def _start(self, graph):
            raise AssertionError('The cache was used.')

    with Profiler() as profiler, Untouchable():
        nf.fuse(scans(12, 256, 256))
    assert len(profiler.results) >= 3
