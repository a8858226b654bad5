import itertools

import dask.array as da
import numpy as np
import pytest

from napari_nsst_fusion import FusionError, SpatialImage
from napari_nsst_fusion.statistics import ranges
from napari_nsst_fusion.statistics.ranges import automatic_limits


def limits(source):
    return tuple(automatic_limits([source])[0])


@pytest.fixture
def tissue(rng):
    values = rng.uniform(10, 100, (12, 16, 20)).astype(np.float32)
    values[:2, :2, :2], values[-2:, -2:, -2:] = 10, 100
    return values


def test_eight_bits_keep_their_whole_range(tissue):
    assert limits(tissue.astype(np.uint8)) == (0, 255)
    assert limits(tissue.astype(np.uint16)) == (10, 100)


@pytest.mark.parametrize('padding', [-2000, -3024, -32768])
def test_ct_padding_is_known_by_the_air_above_it(tissue, padding):
    ct = tissue.astype(np.int16)
    ct[3], ct[4] = -1024, padding
    assert limits(ct) == (-1024, 100)
    assert limits(da.from_array(ct, (1, 16, 20))) == (-1024, 100)


def test_ct_padding_is_known_by_metadata(tissue):
    tissue[4] = -1200
    assert limits(tissue) == (-1200, 100)
    ct = SpatialImage(tissue, metadata={'padding_value': -1200})
    assert limits(ct) == (10, 100)


def test_low_values_without_air_are_data(tissue):
    tissue[4] = -2000
    assert limits(tissue) == (-2000, 100)


@pytest.mark.parametrize('fault', [60000, -60000])
def test_a_lone_voxel_is_ignored(tissue, fault):
    tissue[5, 6, 7] = fault
    assert limits(tissue) == (10, 100)


def test_a_cameras_hot_pixel_is_ignored_in_every_plane(tissue):
    tissue[:, 6, 7] = 60000
    assert limits(tissue) == limits(tissue.T) == (10, 100)


@pytest.mark.parametrize('order', list(itertools.permutations(range(3))))
def test_pieces_in_threads_find_what_the_whole_has(tissue, order, monkeypatch):
    monkeypatch.setattr(ranges, '_PIECE_VOXELS', 100)
    monkeypatch.setattr(ranges, '_PIECES_AT_ONCE', 5)
    tissue[:, 6, 7], tissue[7:9, 2:4, 2:4] = 60000, -500
    assert limits(tissue.transpose(order)[::-1]) == (-500, 100)


def test_one_point_on_black_is_the_whole_picture():
    picture = np.zeros((16, 16))
    picture[5, 5] = 9
    assert limits(picture) == (0, 9)


def test_a_small_lesion_is_kept(tissue):
    z, y, x = np.ogrid[-5:7, -6:10, -7:13]
    tissue += 2000 * np.exp(-(z * z + y * y + x * x) / 2)
    assert limits(tissue) == (tissue.min(), tissue.max())


def test_nan_and_infinities_are_left_out(tissue):
    tissue[3], tissue[5, 5], tissue[6, 6] = np.nan, np.inf, -np.inf
    assert limits(tissue) == limits(da.from_array(tissue, 4)) == (10, 100)
    with pytest.raises(FusionError, match='Source 2 has no finite values'):
        automatic_limits([tissue, tissue * np.nan])


@pytest.mark.parametrize('value', [0, 7, -3e9, 1e30])
def test_a_constant_source_becomes_black(value):
    low, high = np.float32(limits(np.full((8, 8), value, np.float32)))
    assert low == np.float32(value) < high


@pytest.mark.parametrize('feature', ['none', 'lone', 'pair', 'lesion'])
def test_chunks_and_storage_order_change_nothing(rng, feature):
    values = rng.uniform(10, 100, (12, 16, 20)).astype(np.float32)
    spot = {
        'none': np.s_[:0],
        'lone': np.s_[5, 7, 7],
        'pair': np.s_[5, 7:9, 7],
        'lesion': np.s_[5:7, 7:9, 7:9],
    }
    values[spot[feature]] = 5000
    variants = [np.asfortranarray(values), values[::-1, :, ::-1]]
    for order in itertools.permutations(range(3)):
        variants.append(values.transpose(order).copy())
    for chunks in [(1, 16, 20), (6, 8, 8), (12, 16, 1), (3, 4, 4)]:
        variants.append(da.from_array(values, chunks))
    assert set(map(tuple, automatic_limits(variants))) == {limits(values)}
