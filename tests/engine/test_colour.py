from itertools import combinations

import numpy as np
import pytest
from engine_scenes import anatomy, disc, uptake
from scipy import ndimage
from skimage.color import rgb2hsv, rgb2lab

import napari_nsst_fusion as nf
from napari_nsst_fusion.methods.colour import luma
from napari_nsst_fusion.methods.colour_maps import colour_table
from napari_nsst_fusion.methods.oklab import to_oklab
from napari_nsst_fusion.workflow.legend import colour_bar, uptake_colours

ROLES = ['anatomical', 'functional']
MAPS = ['inferno', 'hot', 'viridis', 'jet', 'green']
#: Linear RGB as it is seen with no red cones, and with no green ones; Machado,
#: Oliveira and Fernandes (2009).
COLOUR_VISION = [
    np.eye(3),
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
]


def fuse(sources, **options):
    return nf.fuse(sources, limits=(0, 1), **options)


@pytest.mark.parametrize('colormap', MAPS)
def test_more_uptake_is_never_darker_and_none_is_grey(colormap):
    tissue, level = np.meshgrid(np.linspace(0, 1, 6), np.linspace(0, 1, 21))
    planes = [
        np.tile(values[..., None, None], (2, 2)) for values in (tissue, level)
    ]
    shown = fuse(planes, roles=ROLES, colormap=colormap)[:, :, 0, 0]
    # Tissue that is all but white must give up some light to show a colour.
    assert np.diff(to_oklab(shown[:, :3])[..., 0], axis=0).min() > 0
    assert np.ptp(shown[10:, -1], axis=-1).min() > 0.1
    assert np.ptp(shown[:2], axis=-1).max() < 1e-6


@pytest.mark.filterwarnings('ignore:colormap has no effect')
def test_a_colormap_colours_uptake_alone():
    scan = anatomy() * disc((128, 128), 55)
    hot = 0.6 * ndimage.gaussian_filter(1.0 * disc((128, 128), 12), 4)
    fused = fuse([scan, hot], colormap='inferno')
    chroma = np.ptp(fused, axis=-1)
    assert chroma[60:68, 60:68].min() > 0.25
    assert chroma[~disc((128, 128), 32)].max() < 0.02
    assert not fused[:4, :4].any()
    assert fuse([scan, anatomy(1)], colormap='inferno').ndim == 2


def test_an_unknown_colour_is_named():
    with pytest.raises(nf.FusionError, match="colormap 'infrno'"):
        fuse([anatomy(), uptake()], colormap='infrno')
    with pytest.raises(nf.FusionError, match="colour 'ornge'"):
        fuse([anatomy(), uptake()], tints=['ornge', None])


@pytest.mark.parametrize('saved_as_rgb', [False, True])
def test_false_colour_keeps_its_hue_and_shows_the_grey_detail(saved_as_rgb):
    level = uptake()
    colour = np.dstack([np.ones_like(level), level, 0 * level])
    scan = anatomy()
    given = np.dstack([scan] * 3) if saved_as_rgb else scan
    fused = fuse([given, colour], channel_axis=-1)
    hue, saturation, _ = np.moveaxis(rgb2hsv(fused), -1, 0)
    np.testing.assert_allclose(hue, rgb2hsv(colour)[..., 0], atol=1e-3)
    assert np.median(saturation) > 0.5
    assert np.corrcoef(luma(fused).ravel(), scan.ravel())[0, 1] > 0.8


@pytest.mark.parametrize('preset', ['multimodal', 'overlay'])
def test_the_legend_gives_the_colours_of_the_result(preset):
    values = np.array([0, *[1] * 12, 3, 8, 90])
    pet = np.tile(values[:, None, None], (16, 16))
    images = [nf.SpatialImage(a) for a in (pet, np.full(pet.shape, 0.4))]
    result = nf.fuse_images(
        images,
        preset=preset,
        colormap='hot',
        limits=[None, (0, 1)],
        roles=ROLES[::-1],
        weights=[0.8, 1],
    )
    assert result.recipe.curves[0]
    np.testing.assert_allclose(
        uptake_colours(result.recipe, 0, values),
        result.image.data[:, 8, 8],
        atol=1e-4,
    )


def test_tints_add_only_hue():
    sources = [anatomy(), anatomy(1)]
    tinted = fuse(sources, tints=['red', 'blue'])
    grey = np.dstack([fuse(sources)] * 3)
    assert abs(to_oklab(tinted) - to_oklab(grey))[..., 0].max() < 0.02
    lead = sources[0] - sources[1]
    redder = tinted[..., 0] - tinted[..., 2]
    assert redder[lead > 0.4].min() > 0 > redder[lead < -0.4].max()
    alike = fuse([anatomy()] * 3, tints='auto')
    assert np.ptp(alike, axis=-1).max() < 1e-5
    with pytest.warns(nf.FusionWarning, match='two or more anatomical'):
        assert fuse([anatomy(), uptake()], tints='auto').ndim == 2


@pytest.mark.parametrize('count', [2, 3])
def test_automatic_tints_tell_tissues_apart_with_any_colour_vision(count):
    # White matter, grey matter, fluid and a lesion, in T1, T2 and FLAIR.
    tissues = np.array(
        [[0.6, 0.45, 0.15, 0.4], [0.25, 0.4, 0.9, 0.6], [0.4, 0.5, 0.05, 0.9]]
    )
    sources = [*np.tile(tissues[:count, :, None, None], (2, 2))]
    shown = fuse(sources, tints='auto', roles=ROLES[:1] * count)[:, 0, 0]
    for cones in COLOUR_VISION:
        seen = (shown**2.2 @ np.transpose(cones)).clip(0, 1) ** (1 / 2.2)
        pairs = combinations(rgb2lab(seen), 2)
        assert min(np.linalg.norm(a - b) for a, b in pairs) > 10


@pytest.mark.parametrize('colormap', [None, 'inferno', 'coolwarm'])
@pytest.mark.parametrize('threshold', [0, 3])
def test_a_signed_map_is_warm_above_zero_and_cool_below(colormap, threshold):
    blobs = [disc((128, 128), 8, (64, x)) * 1.0 for x in (40, 88)]
    scores = ndimage.gaussian_filter(9 * blobs[0] - 5 * blobs[1], 3)
    scores[abs(scores) < max(threshold, 0.01)] = 0
    images = [nf.SpatialImage(a, np.eye(4)) for a in (anatomy(), scores)]
    result = nf.fuse_images(images, colormap=colormap)
    warm, cool = result.image.data[64, [40, 88]]
    assert warm[0] > warm[2] + 0.25
    assert cool[2] > cool[0] + 0.2
    far = ndimage.distance_transform_edt(scores == 0) > 14
    np.testing.assert_allclose(
        result.image.data[far].T, [result.sources[0].data[far]] * 3, atol=1e-3
    )
    bar = colour_bar(result.recipe, 1)
    assert bar.ticks[0] <= -5 < 5 <= bar.ticks[-1]
    assert 0 in bar.ticks
    assert bar.colours[[0, -1]].argmax(axis=1).tolist() == [2, 0]


def test_the_overlay_is_an_alpha_blend():
    scan, hot = anatomy(), uptake()
    hot[:, :10] = np.nan
    table = colour_table('inferno')
    colours = table[(np.nan_to_num(hot) * (len(table) - 1)).astype(int)]
    shown = fuse([scan, hot], preset='overlay', weights=[0.7, 0.3])
    expected = 0.7 * scan[..., None] + 0.3 * colours
    expected[:, :10] = scan[:, :10, None]
    np.testing.assert_allclose(shown, expected, atol=1e-5)
    plain = fuse([scan, anatomy(1)], preset='overlay')
    np.testing.assert_allclose(plain, (scan + anatomy(1)) / 2, atol=1e-6)
