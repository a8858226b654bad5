"""Figures: which way round they are, and what their bars say."""

import sys
from dataclasses import replace

import dask.array as da
import matplotlib
import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from pytest import approx

import napari_nsst_fusion as nf
from napari_nsst_fusion.workflow.figures.figure import save_figure

#: On the patient's left, in front, and high up.
SPOT = (-10, 12, 9)


@pytest.fixture(scope='module')
def result():
    affine = np.diag([2.0, 2, 3, 1])
    affine[:3, 3] = -20, -24, -15
    mr, pet = np.full((21, 25, 11), 0.4), np.zeros((21, 25, 11))
    pet[4:7, 17:20, 7:10] = 8
    scans = [
        nf.SpatialImage(data, affine, 'xyz', name=name, metadata=metadata)
        for data, name, metadata in (
            (mr, 'MR', {'space': 'RAS'}),
            (pet, 'PET', {'space': 'RAS', 'value_units': 'SUV'}),
        )
    ]
    return nf.fuse_images(
        scans,
        limits=[(0, 1), (0, 40)],
        curves=[None, ((0, 0), (6, 0.6))],
        roles=['anatomical', 'functional'],
        colormap='inferno',
    )


def panels(page):
    return [axes for axes in page.axes if axes.get_xlim() != (0, 1)]


def bars(page):
    return {a.get_title(): a for a in page.axes if a not in panels(page)}


def pixels(axes):
    return np.asarray(axes.images[0].get_array())


def texts(axes):
    return [text.get_text() for text in axes.texts]


def ticks(axes):
    labels = (label.get_text() for label in axes.get_xticklabels())
    return dict(zip(labels, axes.get_xticks(), strict=True))


def with_images(result, change):
    sources = tuple(map(change, result.sources))
    return replace(result, image=change(result.image), sources=sources)


@pytest.mark.parametrize(
    ('order', 'flipped'), [('xyz', ''), ('zxy', 'x'), ('yzx', 'yz')]
)
def test_a_scan_is_shown_as_radiologists_read_it(result, order, flipped):
    stored = with_images(
        result, lambda i: i.rearranged(order + 's' * i.is_colour, flipped)
    )
    page = nf.figure(stored, point='hottest')
    shown = panels(page)
    assert [a.get_title() for a in shown[:3]] == ['MR', 'PET', 'fused']
    assert [a.get_ylabel() for a in shown[::3]] == [
        *('z = 9 mm', 'y = 12 mm', 'x = -10 mm')
    ]
    expected = {'RLAP': (6, 15), 'RLSI': (2, 15), 'APSI': (2, 6)}
    for axes, (marks, place) in zip(
        shown[1::3], expected.items(), strict=True
    ):
        assert ''.join(texts(axes)) == marks
        assert tuple(np.argwhere(pixels(axes)[..., 0]).mean(axis=0)) == place


def test_all_planes_have_the_scale_of_the_bar(result):
    shown = panels(nf.figure(result))
    steps = [np.diag(a.transData.get_affine().get_matrix())[:2] for a in shown]
    assert np.ravel(steps) == approx(steps[0][0])
    assert shown[-1].images[0].get_extent() == [-25, 25, -16.5, 16.5]
    (line,) = shown[-1].lines
    dots = np.ptp(line.get_transform().transform(line.get_xydata())[:, 0])
    assert texts(shown[-1])[-1] == '10 mm'
    assert dots / steps[0][0] == approx(10)


def test_the_bars_give_the_values_that_the_panels_show(result):
    page = nf.figure(result, plane='axial', point=SPOT)
    grey, colour = (bars(page)[t] for t in ('PET (SUV)', 'fused: PET (SUV)'))
    for bar in grey, colour:
        assert (ticks(bar)['6'], ticks(bar)['40']) == approx((0.6, 1))
    _, pet, fused = (pixels(axes) / 255 for axes in panels(page))
    row = round(255 * pet[6, 15, 0])
    # An SUV of 8 lies in the compressed part, short of a line's 0.8.
    assert 0.7 < row / 255 < 0.8
    assert pet[6, 15] == approx(pixels(grey)[0, row], abs=0.005)
    # So small a spot is lighter than the bar, in the same hue.
    hue = rgb_to_hsv(pixels(colour)[0, row])[0]
    assert rgb_to_hsv(fused[6, 15])[0] == approx(hue, abs=0.01)
    assert fused[20, 2] == approx(pixels(colour)[0, 0], abs=0.02)


@pytest.mark.parametrize('preset', ['multimodal', 'overlay'])
def test_the_bar_of_broad_uptake_among_three_sources(preset):
    images = [nf.SpatialImage(np.full((8, 8), v)) for v in (0.4, 0.6, 0.4)]
    fused = nf.fuse_images(
        images,
        preset=preset,
        limits=(0, 1),
        roles=['anatomical', 'functional', 'anatomical'],
        colormap='hot',
    )
    bar = bars(nf.figure(fused))['fused: source 2']
    assert fused.image.data[4, 4] == approx(pixels(bar)[0, 153], abs=0.005)


def test_channels_have_one_colour_in_every_panel(rng):
    data = rng.random((2, 16, 16)) * [[[1]], [[0]]]
    about = {'channel_colours': ['FF0000', '0000FF']}
    image = nf.SpatialImage(data, axes='cyx', metadata=about)
    page = nf.figure(nf.fuse_images([image, image]))
    for axes in panels(page):
        assert pixels(axes).any(axis=(0, 1)).tolist() == [True, False, False]


def test_a_lightbox_computes_only_its_planes(result):
    seen = set()

    def note(block, block_id=None):
        seen.add(block_id[2])
        return block

    def lazy(image):
        data = da.from_array(image.data, {2: 1})
        return replace(image, data=data.map_blocks(note, meta=data._meta))

    page = nf.figure(with_images(result, lazy), slices=3, sources=[1])
    assert seen == {1, 5, 9}
    assert [a.get_ylabel() for a in panels(page)[::3]] == ['PET', 'fused']
    assert panels(page)[2].get_title() == 'z = 12 mm'


def test_pictures_keep_their_way_up_and_get_no_marks(rng):
    grey, colour = rng.random((20, 30)), rng.random((20, 30, 3))
    images = [nf.SpatialImage(grey), nf.SpatialImage(colour, axes='yxs')]
    fused = nf.fuse_images(images, limits=(0, 1))
    page = nf.figure(fused)
    first, second, last = panels(page)
    assert pixels(first)[..., 1] == approx(255 * grey, abs=0.51)
    assert pixels(second) == approx(255 * colour, abs=0.51)
    assert (texts(last), [*bars(page)]) == ([], ['source 1'])


def test_a_stack_shows_three_slices_and_its_channels(rng):
    data = rng.random((2, 8, 2, 24, 24)) * [[[100]], [[4000]]]
    about = {'channel_names': ['DNA', 'GFP'], 'value_units': 'counts'}
    affine = np.diag([0.2, 0.2, 0.5, 1])[:, [2, 1, 0, 3]]
    stack = nf.SpatialImage(data, affine, 'tzcyx', 'um', 'cell', about)
    fused = nf.fuse_images(stack, preset='focus')
    page = nf.figure(fused, frame={'t': 1})
    assert [a.get_title() for a in panels(page)] == [
        *('cell 3', 'cell 5', 'cell 7', 'fused')
    ]
    assert texts(panels(page)[-1]) == ['1 µm']
    assert [*bars(page)] == ['DNA (counts)', 'GFP (counts)']
    assert page.texts[0].get_text() == 'time point 2 of 2'
    green = pixels(panels(page)[0])[..., 1]
    assert np.corrcoef(green.ravel(), data[1, 2, 1].ravel())[0, 1] > 0.99
    assert [*bars(nf.figure(fused, frame={'c': 1}))] == ['GFP (counts)']


def test_missing_data_is_not_black_and_huge_planes_are_averaged(result):
    data = np.tile([[0.0, 1.0]], (4, 2400))
    data[:, :2] = np.nan
    image = nf.SpatialImage(data, metadata={'value_range': (0, 1)})
    (axes,) = panels(nf.figure(replace(result, image=image, sources=())))
    assert pixels(axes).shape == (4, 2400, 3)
    assert pixels(axes)[0, :2].tolist() == [[24, 40, 72], [128] * 3]


def test_names_stay_text_and_matplotlib_as_it_was(result, tmp_path):
    had_pyplot = 'matplotlib.pyplot' in sys.modules
    with matplotlib.rc_context({'text.usetex': True}):
        before = matplotlib.rcParams.copy()
        page = nf.figure(result, plane='axial', names=[r'$\no_{$', '<b>&'])
        save_figure(page, tmp_path / 'a.svg', overwrite=False)
        assert dict.__eq__(matplotlib.rcParams, before)
    svg = (tmp_path / 'a.svg').read_text('utf-8')
    assert r'>$\no_{$<' in svg
    assert '>&lt;b&gt;&amp;<' in svg
    assert ('matplotlib.pyplot' in sys.modules) == had_pyplot


@pytest.mark.parametrize(
    ('options', 'remedy'),
    [
        ({'plane': 'top'}, 'give axial or'),
        ({'slices': 0}, '1 or more'),
        ({'slices': 3, 'point': SPOT}, 'not both'),
        ({'point': (0, 0, 99)}, 'its middle is 0 0 0'),
        ({'point': (0, 0)}, 'x, y and z'),
        ({'frame': {'t': 1}}, 'none for this result'),
        ({'sources': [2]}, '0 to 1'),
        ({'names': ['a']}, 'each of the 2'),
        ({'width': 2100}, 'inches'),
    ],
)
def test_refusals(result, options, remedy):
    with pytest.raises(nf.FusionError, match=remedy):
        nf.figure(result, **options)
