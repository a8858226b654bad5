"""Tiles and views that each cover a part of the result."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.fusion.plan import plan
from napari_nsst_fusion.fusion.run import run
from napari_nsst_fusion.fusion.windows import windowed
from napari_nsst_fusion.lazy import chunks
from napari_nsst_fusion.lazy.graphs import Subgraph
from napari_nsst_fusion.methods.shearlet.method import Shearlet
from napari_nsst_fusion.methods.views.method import Views
from napari_nsst_fusion.workflow.comparison import compare_result


def texture(*shape):
    noise = np.random.default_rng(0).normal(size=shape)
    smooth = ndimage.gaussian_filter(noise, 1.2)
    return (1000 + 100 * smooth / smooth.std()).astype(np.float32)


def placed(data, start, steps=1, **about):
    count = len(start)
    affine = np.eye(4)
    affine[:3, :3] = np.eye(3)[:, [*range(count)[::-1], 2][:3]]
    affine[:count, 3] = start[::-1]
    affine[:, :count] *= steps
    return nf.SpatialImage(data, affine, 'zyx'[-count:], 'um', **about)


def tiles_of(scene, shape, *starts):
    return [
        placed(scene[*map(slice, at, np.add(at, shape))], at) for at in starts
    ]


def psnr(image, truth):
    return 20 * np.log10(np.ptp(truth) / (np.std(image - truth) + 1e-9))


def test_a_chain_of_tiles_gives_the_whole_scene():
    scene = texture(40, 150)
    tiles = tiles_of(scene, (40, 60), (0, 45), (0, 90), (0, 0))
    result = nf.fuse_images(tiles, preset='focus', source_map=True)
    np.testing.assert_allclose(result.image.data, scene, rtol=1e-5)
    np.testing.assert_allclose(result.image.affine, tiles[2].affine)
    assert result.source_map.data[20, [0, 75, 149]].tolist() == [3, 1, 2]
    assert result.recipe.grid == 'union'
    assert result.recipe.for_other_sources().grid is None


@pytest.mark.filterwarnings('ignore:Source 2 reaches beyond')
@pytest.mark.parametrize('preset', ['focus', 'views', 'multimodal', 'paper'])
def test_either_grid_can_be_chosen(preset):
    views = tiles_of(texture(40, 24, 24), (24, 24, 24), (0, 0, 0), (16, 0, 0))
    usual = 40 if preset in ('focus', 'views') else 24
    for grid, planes in {None: usual, 'union': 40, 'reference': 24}.items():
        fused = nf.fuse_images(views, preset=preset, grid=grid).image.data
        assert fused.shape == (planes, 24, 24)
        assert np.isfinite(fused).all()


def test_a_recipe_of_version_1_keeps_the_reference_grid():
    tiles = tiles_of(texture(40, 100), (40, 60), (0, 0), (0, 40))
    stored = json.dumps({'format_version': 1, 'preset': 'focus'})
    with pytest.warns(nf.FusionWarning, match="grid='union'"):
        result = nf.fuse_images(tiles, recipe=nf.Recipe.from_json(stored))
    assert result.image.shape == (40, 60)


def test_moved_frames_keep_the_reference_grid_unless_asked():
    scene, shift = texture(40, 70), np.eye(4)
    shift[0, 3] = -10
    frames = [placed(scene[:, :50], (0, 0)), placed(scene[:, 10:], (0, 0))]
    options = {'preset': 'focus', 'transforms': [None, shift]}
    with pytest.warns(nf.FusionWarning, match='reaches beyond'):
        assert nf.fuse_images(frames, **options).image.shape == (40, 50)
    whole = nf.fuse_images(frames, grid='union', **options).image.data
    np.testing.assert_allclose(whole, scene, rtol=1e-5)


def test_a_tile_that_joins_no_other_is_refused():
    scene = texture(20, 100)
    abutting = tiles_of(scene, (20, 30), (0, 0), (0, 30))
    fused = nf.fuse_images(abutting, preset='focus').image.data
    np.testing.assert_array_equal(fused, scene[:, :60])
    with pytest.raises(nf.FusionError, match=r'Source 3 and .* not overlap'):
        nf.fuse_images(
            abutting + tiles_of(scene, (20, 30), (0, 70)), preset='focus'
        )


def test_views_get_the_finest_voxels_along_each_axis():
    scene = texture(24, 24, 24)
    scans = [
        placed(scene.reshape(6, 4, 24, 24).mean(1), (1.5, 0, 0), (4, 1, 1)),
        placed(scene.reshape(24, 6, 4, 24).mean(2), (0, 1.5, 0), (1, 4, 1)),
    ]
    result = nf.fuse_images(scans, preset='views')
    assert result.image.shape == scene.shape
    np.testing.assert_allclose(
        result.image.affine, placed(scene, (0, 0, 0)).affine
    )
    again = nf.fuse_images(scans, **result.recipe.options())
    assert again.image.shape == scene.shape
    own = nf.fuse_images(scans, preset='views', reference=1)
    assert own.image.shape == (24, 6, 24)


def row_of(scene, count, gains=1, size=60, step=40):
    starts = [(0, step * n) for n in range(count)]
    tiles = tiles_of(scene, (len(scene), size), *starts)
    gains = np.broadcast_to(gains, count)
    pairs = zip(tiles, gains, strict=True)
    return [replace(tile, data=tile.data * gain) for tile, gain in pairs]


def test_tiles_keep_their_values_outside_the_overlaps():
    tiles = row_of(texture(48, 140), 3, [1, 1.25, 0.8])
    result = nf.fuse_images(tiles, preset='focus')
    for tile, start, stop in (0, 0, 40), (1, 20, 40), (2, 20, 60):
        np.testing.assert_allclose(
            result.image.data[:, 40 * tile :][:, start:stop],
            tiles[tile].data[:, start:stop],
            rtol=1e-6,
        )
    assert 'brightness_factors' not in result.image.metadata


@pytest.mark.parametrize('preset', ['focus', 'views'])
def test_a_brighter_tile_is_matched_on_request(preset):
    scene = texture(64, 100)
    tiles = row_of(scene, 2, [1, 1.25])
    with pytest.warns(nf.FusionWarning, match='2 was multiplied by 0.80'):
        result = nf.fuse_images(tiles, preset=preset, match_exposure=True)
    np.testing.assert_allclose(
        result.image.data.mean(0), scene.mean(0), rtol=0.01
    )


def test_shading_in_every_tile_adds_up_to_no_ramp():
    gains = np.where(np.arange(9) == 4, 1.3, 1)
    tiles = row_of(texture(48, 380), 9, gains)[::-1]
    shaded = [replace(t, data=t.data * np.linspace(1, 0.8, 60)) for t in tiles]
    with pytest.warns(nf.FusionWarning, match='Source 5 was multiplied'):
        result = nf.fuse_images(shaded, preset='focus', match_exposure=True)
    found = np.ravel(result.image.metadata['brightness_factors'])
    np.testing.assert_allclose(found * gains, 1, atol=0.02)


def test_views_are_matched_channel_by_channel(tmp_path):
    scene = np.array([texture(48, 70), texture(48, 70)[::-1]])
    views = [
        nf.SpatialImage(data, placed(data[0], (0, x)).affine, 'cyx', 'um')
        for data, x in (
            (scene[..., :60], 0),
            (scene[..., 10:] * [[[1]], [[2]]], 10),
        )
    ]
    with pytest.warns(nf.FusionWarning, match='multiplied by 1.00, 0.50'):
        fused = nf.fuse_images(views, preset='views').image
    np.testing.assert_allclose(fused.data.mean(1), scene.mean(1), rtol=0.01)
    nf.write(tmp_path / 'fused.ome.tif', fused)
    stored = nf.read(tmp_path / 'fused.ome.tif').metadata['brightness_factors']
    np.testing.assert_allclose(stored, [[1, 1], [1, 0.5]], atol=0.01)


@pytest.mark.parametrize('preset', ['focus', 'views'])
def test_calibrated_values_are_feathered_and_not_scaled(preset):
    scene = texture(64, 400)
    tiles = [
        placed(data, (0, x), metadata={'value_units': 'SUV'})
        for data, x in ((scene[:, :240], 0), (scene[:, 160:] * 1.25, 160))
    ]
    fused = nf.fuse_images(
        tiles, preset=preset, match_exposure=True
    ).image.data
    ratio = fused.mean(0) / scene.mean(0)
    assert ratio[[0, -1]] == pytest.approx([1, 1.25], rel=0.01)
    assert abs(ratio[4:] / ratio[:-4] - 1).max() < 0.05


@pytest.mark.parametrize('preset', ['focus', 'views'])
def test_blocks_see_only_their_tiles_and_agree_with_the_whole(
    preset, monkeypatch
):
    scene, noise = texture(300, 420), np.random.default_rng(1)
    starts = (0, 0), (0, 130), (0, 260), (140, 260)
    tiles = [
        replace(tile, data=tile.data + noise.normal(0, 10, tile.shape))
        for tile in tiles_of(scene, (160, 160), *starts)
    ]
    whole = nf.fuse_images(tiles, preset=preset).image.data
    monkeypatch.setattr(chunks, 'MAX_PLANE_PIXELS', 80**2)
    monkeypatch.setattr(chunks, 'TILE_SIDE', 80)
    lazy = nf.fuse_images(tiles, preset=preset, lazy=True, source_map=True)
    data = lazy.image.data
    corner = Subgraph(data.dask, [(data.name, 0, 0)], None).tasks
    assert len({key[0] for key in corner if 'cut-' in key[0]}) in (1, 2)
    result, covered = lazy.compute(), np.isfinite(whole)
    np.testing.assert_array_equal(np.isfinite(result.image.data), covered)
    np.testing.assert_array_equal(result.source_map.data > 0, covered)
    assert psnr(result.image.data[covered], whole[covered]) > 55


def test_a_method_gets_four_sources_however_many_tiles(monkeypatch):
    counts, fuse = [], Views.fuse_block
    monkeypatch.setattr(
        Views,
        'fuse_block',
        lambda *a: counts.append(len(a[1])) or fuse(*a),
    )
    starts = 20 * np.array(list(np.ndindex(6, 6)))
    tiles = tiles_of(texture(126, 126), (26, 26), *starts)
    result = nf.fuse_images(tiles, preset='views', source_map=True)
    assert counts == [4]
    middles = result.source_map.data[13::20, 13::20]
    assert middles.ravel().tolist() == list(range(1, 37))


def test_a_window_of_a_mosaic_may_miss_most_tiles():
    scene = texture(48, 220)
    planned = plan(row_of(scene, 5), nf.Recipe('focus'))
    part = run(windowed(planned, ((5, 40), (10, 70)))).image.data
    np.testing.assert_allclose(part.compute(), scene[5:40, 10:70], rtol=1e-5)


def test_leaving_out_absent_sources_does_not_change_paper(monkeypatch):
    tiles = tiles_of(texture(64, 420), (64, 160), (0, 0), (0, 130), (0, 260))
    monkeypatch.setattr(chunks, 'MAX_PLANE_PIXELS', 80**2)
    monkeypatch.setattr(chunks, 'TILE_SIDE', 80)
    options = {'preset': 'paper', 'grid': 'union', 'lazy': True}
    sparse = nf.fuse_images(tiles, **options).image.data
    corner = Subgraph(sparse.dask, [(sparse.name, 0, 0)], None).tasks
    assert len({key[0] for key in corner if 'resample' in key[0]}) <= 2
    monkeypatch.setattr(Shearlet, 'fuses_subsets', False)
    dense = nf.fuse_images(tiles, **options).image.data
    assert psnr(sparse.compute(), dense.compute()) > 55


def test_focus_takes_the_sharper_tile_in_an_overlap():
    scene = texture(64, 200)
    left, right = tiles_of(scene, (64, 130), (0, 0), (0, 70))
    right = replace(right, data=ndimage.gaussian_filter(right.data, 2))
    fused = nf.fuse_images([left, right], preset='focus').image.data
    assert psnr(fused[:, 70:125], scene[:, 70:125]) > 45


def misplaced(scene):
    """Return 3x3 tiles of a scene, whose headers are a few pixels off."""
    errors = np.random.default_rng(2).integers(-3, 4, (9, 2))
    errors[0] = 0
    starts = 56 * np.array(list(np.ndindex(3, 3)))
    tiles = tiles_of(scene, (80, 80), *starts)
    pairs = zip(tiles, starts + errors, strict=True)
    return [placed(tile.data, start) for tile, start in pairs]


def test_misplaced_tiles_are_moved_whole():
    tiles = misplaced(scene := texture(192, 192))
    with pytest.warns(nf.FusionWarning, match='8 of 9 tiles were moved'):
        result = nf.fuse_images(tiles, preset='focus')
    np.testing.assert_allclose(result.image.data, scene, rtol=1e-3)
    np.testing.assert_allclose(result.image.affine, tiles[0].affine)
    again = nf.fuse_images(tiles, **result.recipe.options())
    np.testing.assert_array_equal(again.image.data, result.image.data)
    assert result.recipe.for_other_sources().transforms is None


@pytest.mark.filterwarnings('ignore:To match their overlaps')
def test_one_false_match_moves_no_tile_astray():
    tiles = misplaced(scene := texture(192, 192))
    # What the middle tile shares with only its right neighbour has crept.
    data = tiles[4].data.copy()
    data[:, 56:] = np.roll(data[:, 56:], 7, axis=0)
    tiles[4] = replace(tiles[4], data=data)
    fused = nf.fuse_images(tiles, preset='views').image.data
    assert psnr(fused[:, :100], scene[:, :100]) > 35


def test_tiles_stay_where_the_recipe_puts_them():
    tiles = misplaced(texture(192, 192))
    with pytest.warns(nf.FusionWarning, match='pixels from where it lies'):
        result = nf.fuse_images(tiles, preset='focus', registration='none')
    assert not any(result.recipe.transforms)


def test_noise_alone_moves_no_tile():
    noise = np.random.default_rng(3).poisson(5, (9, 80, 80)).astype('u2')
    pairs = zip(misplaced(texture(192, 192)), noise, strict=True)
    tiles = [replace(tile, data=own) for tile, own in pairs]
    assert not any(nf.fuse_images(tiles, preset='focus').recipe.transforms)


@pytest.mark.parametrize('lazy', [False, True])
def test_a_tile_scan_of_stacks_is_projected_and_joined(lazy):
    scene, tiles = texture(48, 140), []
    for sharp, (left, depth) in enumerate([(0, 0), (40, 0), (80, 10)]):
        planes = [
            ndimage.gaussian_filter(scene, 2 * abs(z - sharp - 1))
            for z in range(5)
        ]
        stack = np.array(planes)[..., left : left + 60]
        tiles.append(placed(stack, (depth, 0, left), (2, 1, 1)))
    result = nf.fuse_images(tiles, preset='focus', height_map=True, lazy=lazy)
    result = result.compute()
    assert psnr(result.image.data, scene) > 40
    heights = np.nanmedian(result.height_map.data[:, [20, 70, 120]], axis=0)
    np.testing.assert_allclose(heights, [2, 4, 16], atol=0.3)
    assert result.recipe.stack_axis == 'z'
    again = nf.fuse_images(tiles, recipe=result.recipe)
    np.testing.assert_array_equal(again.image.data, result.image.data)
    volume = nf.fuse_images(tiles[:2], preset='focus', plane_axes='yx')
    assert volume.image.shape == (5, 48, 100)


def test_slices_of_a_stack_on_a_drifting_stage_keep_their_brightness():
    scene = texture(64, 66)
    dim = ndimage.gaussian_filter(scene[:, :64], 2) / 2
    slices = [placed(dim, (0, 0)), placed(scene[:, 2:], (0, 2))]
    fused = nf.fuse_images(slices, preset='focus').image.data
    assert psnr(fused[:, 4:], scene[:, 4:]) > 45


def test_a_mosaic_keeps_its_tiles_lazy_and_can_be_scored():
    scene = texture(40, 240)
    tiles = tiles_of(scene, (40, 50), *((0, x) for x in range(0, 191, 38)))
    result = nf.fuse_images(tiles, preset='focus')
    assert not isinstance(result.sources[5].data, np.ndarray)
    np.testing.assert_array_equal(
        result.sources[5].data[:, 190:], tiles[5].data
    )
    ends = scene.min(), scene.max()
    ideal = nf.score([scene, scene], scene, data_range=ends)['qabf']
    from_result = compare_result(result).score()['qabf']
    from_images = nf.score_images(tiles, result.image)['qabf']
    assert [from_result, from_images] == pytest.approx([ideal] * 2, abs=1e-3)
