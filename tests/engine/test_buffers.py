from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np

from napari_nsst_fusion.compiled.buffers import CACHE_LINE, work_array


def in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_view_keeps_its_memory_from_other_arrays(rng):
    def churn():
        views = []
        for step in range(300):
            array = work_array((2, int(rng.integers(1, 500))), np.float32)
            assert array.ctypes.data % CACHE_LINE == 0
            views.append(array[1].view(np.uint8))
            del array
            assert not any(
                np.shares_memory(*p) for p in combinations(views, 2)
            )
            if step % 50 == 49:
                views.clear()
            elif len(views) > 6:
                del views[rng.integers(7)]

    in_new_thread(churn)


def test_memory_serves_again_though_some_array_is_always_held():
    def places():
        held, seen = [work_array((100,), np.float32)], []
        for _ in range(20):
            held = [held[-1], work_array((1000,), np.float32)]
            seen.append(held[-1].base.base.obj)
        return seen

    *_, third_last, second_last, last = in_new_thread(places)
    assert np.shares_memory(last, second_last)
    assert np.shares_memory(last, third_last)


def test_memory_serves_again_for_arrays_of_other_sizes():
    def places():
        work_array((1000,), np.complex64)
        start = work_array((1000,), np.complex64).ctypes.data
        parts = [work_array((512,), np.float32, zeroed=True) for _ in range(3)]
        assert not np.any(parts)
        return [part.ctypes.data - start for part in parts]

    assert in_new_thread(places) == [0, 2048, 4096]
