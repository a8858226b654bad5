import numba
import numpy as np
import pytest

from napari_nsst_fusion.compiled import simd


@pytest.mark.parametrize('has_avx2', [False, True])
def test_lookups_agree_with_numpy(rng, monkeypatch, has_avx2):
    monkeypatch.setattr(simd, 'HAS_AVX2', has_avx2)

    @numba.njit
    def look_up(table, places):
        found = simd.looked_up(table, 1, simd.load(places, 0))
        simd.store(places, 0, found)

    table = rng.random((2, 8), np.float32)
    places = rng.permutation(np.arange(0, 8, 0.5, dtype=np.float32))
    expected = table[1, places.astype(int)]
    look_up(table, places.view(simd.SPLIT))
    np.testing.assert_array_equal(places, expected)


def test_other_numbers_are_refused():
    with pytest.raises(TypeError, match='float64'):
        numba.njit(lambda array: simd.clear(array, 0))(np.ones(8))
