"""CZI, LIF, ND2 and DeltaVision, beside their own libraries."""

import pickle
import re
import struct
import sys

import imagecodecs
import liffile
import mrc
import nd2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pylibCZIrw import czi
from skimage.registration import phase_cross_correlation
from vendor_files import add, lif_series, write_lif, write_nd2

import napari_nsst_fusion as nf

TIME, POSITIONS, STACK = 1, 2, 4
UNTIMED = ['dStart', 'dPeriod', 'dDuration']
UNTIMED += [f'd{kind}PeriodDiff' for kind in ('Avg', 'Min', 'Max')]


@pytest.fixture
def vendor(real_data):
    return real_data / 'formats' / 'vendor'


def offsets(images):
    return [(i.affine - images[0].affine)[:3, 3] for i in images]


def write_czi(path, data, compression=None, **scales):
    """Write (t, z, y, x, sample)."""
    with czi.create_czi(str(path), compression_options=compression) as file:
        for t, z in np.ndindex(data.shape[:2]):
            file.write(data[t, z].copy(), plane={'T': t, 'Z': z})
        file.write_metadata(**scales)
    return path


@pytest.mark.parametrize(
    'compression',
    [None, 'zstd0:ExplicitLevel=1', 'zstd1:PreProcess=HiLoByteUnpack'],
)
@pytest.mark.parametrize('samples', [1, 3])
def test_a_czi_keeps_its_planes_and_colours(
    tmp_path, rng, compression, samples, large_files
):
    data = rng.integers(0, 9999, (2, 3, 40, 36, samples), 'u2')
    image = nf.read(write_czi(tmp_path / 'a.czi', data, compression))
    assert image.axes == 'tzyx' + 's' * (samples > 1)
    assert not image.has_geometry
    rgb = data[..., ::-1].squeeze()
    assert_array_equal(pickle.loads(pickle.dumps(image.data)), rgb)
    assert_array_equal(image.data[1, 1:, 5:9, 20:], rgb[1, 1:, 5:9, 20:])


def with_compression(path, code):
    entry = rb'(DV.{4}.{8}\0{4})\0{4}'
    packed = struct.pack('<i', code)
    raw = re.sub(entry, lambda m: m[1] + packed, path.read_bytes(), flags=re.S)
    path.write_bytes(raw)


@pytest.mark.parametrize('dtype', ['u1', 'u2'])
def test_jpeg_xr_has_the_colours_that_zeiss_reads(tmp_path, dtype):
    colour = np.full((32, 32, 3), (200, 90, 10), dtype)
    # Zeiss marks 8-bit streams as BGR, in the last byte of the format's GUID.
    packed = imagecodecs.jpegxr_encode(colour).replace(b'\xc9\r', b'\xc9\f', 1)
    stored = np.frombuffer(packed.ljust(colour.nbytes, b'\0'), dtype)
    path = write_czi(tmp_path / 'a.czi', stored.reshape(1, 1, 32, 32, 3))
    with_compression(path, 4)
    with czi.open_czi(str(path)) as file:
        rgb = file.read()[..., ::-1]
    assert sorted(rgb[0, 0]) == [10, 90, 200]
    assert_array_equal(nf.read(path).data, rgb)


def test_an_unknown_compression_is_not_called_damage(tmp_path):
    path = write_czi(tmp_path / 'a.czi', np.ones((1, 1, 8, 8, 1), 'u1'))
    with_compression(path, 104)
    with pytest.raises(nf.FusionError, match='kind.*compression 104'):
        nf.read(path)


@pytest.mark.parametrize(
    ('letter', 'word'),
    [('V', 'view'), ('I', 'illumination'), ('H', 'phase'), ('B', 'block')],
)
def test_light_sheet_views_are_images_that_fuse(tmp_path, rng, letter, word):
    data = rng.integers(0, 999, (3, 4, 16, 16, 1), 'u2')
    path = write_czi(tmp_path / 'a.czi', data, scale_x=1e-6, scale_z=2e-6)
    raw = re.sub(
        rb'T(\0{3}.\0{3}\x01\0{3})',
        letter.encode() + rb'\1',
        path.read_bytes(),
    )
    path.write_bytes(raw)
    views = nf.read_all(path)
    assert [view.name for view in views] == [f'{word} {n}' for n in (1, 2, 3)]
    assert_array_equal([view.data for view in views], data[..., 0])
    assert nf.fuse_images(views, preset='views').image.shape == (4, 16, 16)


def test_no_z_step_is_invented(tmp_path):
    data = np.ones((1, 3, 8, 8, 1), 'u1')
    sizes = {'x': 0.5, 'y': 0.5}
    for path in (
        write_czi(tmp_path / 'a.czi', data, scale_x=5e-7, scale_y=5e-7),
        write_lif(
            tmp_path / 'a.lif', lif_series(data[0, ..., 0], 'zyx', sizes)
        ),
        write_nd2(
            tmp_path / 'a.nd2', data[0, ..., None], [(STACK, {'uiCount': 3})]
        ),
    ):
        image = nf.read(path)
        assert (image.units, image.metadata['z_step_unknown']) == ('um', True)


def test_real_czi_files_are_what_zeiss_reads(real_data, vendor):
    path = real_data / 'microscopy' / 'xyz__multiple_images.czi'
    with czi.open_czi(str(path)) as file:
        for scene, image in enumerate(nf.read_all(path)):
            plane = file.read(plane={'Z': 1}, scene=scene)
            assert_array_equal(image.data[1], plane[..., 0])
            assert_allclose(image.spacing, [0.3, 0.19564, 0.19564], rtol=1e-4)
    *_, last = tiles = nf.read_all(vendor / 'tiles_z.czi')
    assert [tile.axes for tile in tiles] == ['czyx'] * 4
    assert last.metadata['channel_names'] == ['Ch1', 'T PMT']
    assert last.metadata['channel_colours'] == ['00FF00', 'FFFFFF']
    corner = (last.affine[:2, 3] / last.spacing[1]).round().astype(int)
    with czi.open_czi(str(vendor / 'tiles_z.czi')) as file:
        plane = file.read((*corner, 256, 256), plane={'C': 1, 'Z': 1})
    assert_array_equal(last.data[1, 1], plane[..., 0])


def test_the_tiles_of_a_real_mosaic_agree_where_they_overlap(real_data):
    left, right = nf.read_all(real_data / 'microscopy' / 'mosaic_test.czi')
    shift = round(offsets([left, right])[1][0] / left.spacing[1])
    shared = left.data[:, shift:], right.data[:, : left.shape[1] - shift]
    error, *_ = phase_cross_correlation(*map(np.asarray, shared))
    # The stage itself is off by seven pixels.
    assert abs(error).max() < 10


@pytest.mark.parametrize(
    ('name', 'axes'),
    [
        ('xz-example', ['tczx', 'czyx', 'czx']),
        ('LeicaLASX_wavelength-sweep_example', ['cyx', 'cyx', 'tczyx']),
    ],
)
def test_real_lif_files_are_what_liffile_reads(vendor, name, axes):
    images = nf.read_all(vendor / f'{name}.lif')
    assert [image.axes for image in images] == axes
    with liffile.LifFile(vendor / f'{name}.lif') as file:
        for image, series in zip(images, file.images, strict=True):
            stored = ''.join(series.dims).lower().replace('λ', 'c')
            assert image.name == series.name
            assert_array_equal(image.rearranged(stored).data, series.asarray())
            letters = image.spatial_letters.upper()
            steps = [np.diff(series.coords[a])[0] * 1e6 for a in letters]
            assert_allclose(image.spacing, steps)


def test_the_channels_of_a_sweep_are_named_by_wavelength(vendor):
    sweep = nf.read(
        vendor / 'LeicaLASX_wavelength-sweep_example.lif', series=0
    )
    assert sweep.metadata['channel_names'][::19] == ['550 nm', '740 nm']


# Each tile holds the same test pattern, so its overlaps cannot match.
@pytest.mark.filterwarnings('ignore:.* matches its neighbours best')
def test_a_real_lif_tile_scan_is_placed_and_fuses(vendor):
    tiles = nf.read_all(vendor / 'PR2729.lif')
    stored = liffile.imread(vendor / 'PR2729.lif')
    assert_array_equal(
        [t.data for t in tiles], stored.transpose(1, 0, 3, 2, 4, 5)
    )
    assert_allclose(offsets(tiles)[3], [132.8125, 132.8125, 0], atol=1e-3)
    assert tiles[0].metadata['time_step'] == pytest.approx(8.271)
    options = {'preset': 'views', 'registration': 'none', 'lazy': True}
    fused = nf.fuse_images(tiles, **options).image
    assert fused.shape[-1] in (97, 98)


def test_a_leica_colour_camera_with_padded_rows(tmp_path, rng, large_files):
    bgr = rng.integers(0, 255, (3, 40, 40, 3), 'u1')[:, :, :37]
    image = nf.read(write_lif(tmp_path / 'a.lif', lif_series(bgr, 'zyxs')))
    assert (image.axes, image.units) == ('zyxs', 'pixel')
    assert_array_equal(image.data, bgr[..., ::-1])


def test_leica_rotations_and_namesakes_are_all_read(tmp_path, rng):
    data = rng.integers(0, 999, (2, 3, 2, 8, 9), 'u2')
    twins = [lif_series(data, 'rzcyx') for _ in range(2)]
    images = nf.read_all(write_lif(tmp_path / 'a.lif', *twins))
    assert [image.name for image in images] == 2 * [
        'series rotation 1',
        'series rotation 2',
    ]
    assert_array_equal(images[3].data, data[1].swapaxes(0, 1))


def test_a_leica_stage_is_turned_to_the_image(tmp_path):
    series = lif_series(
        np.ones((2, 3, 8, 8), 'u1'),
        'mzyx',
        {'x': 1, 'y': 1, 'z': -2},
        tiles=[(100, 200, 50), (106, 201, 54)],
        SwapXY=1,
        FlipY=1,
    )
    tiles = nf.read_all(write_lif(tmp_path / 'a.lif', series))
    assert_allclose(offsets(tiles)[1], [1, -6, -4])


def test_a_series_that_cannot_be_read_costs_no_other(tmp_path):
    plane = np.ones((8, 8), 'u1')
    unsaved = lif_series(plane, 'yx', name='unsaved')[0], b''
    path = write_lif(tmp_path / 'a.lif', unsaved, lif_series(plane, 'yx'))
    with pytest.warns(nf.FusionWarning, match='unsaved .*not all of its'):
        assert nf.read(path).name == 'series'
    counts = lif_series(plane, 'yx')
    counts[0].remove(counts[0][0])
    add(counts[0], 'Data/SingleMoleculeDetection', IsImage='true')
    with pytest.raises(nf.FusionError, match='kind .*photon counts'):
        nf.read(write_lif(path, counts))


@pytest.mark.parametrize(
    ('name', 'axes', 'spacing', 'seconds'),
    [
        ('zstack', 'zyx', [6, 0.32339, 0.32339], None),
        ('timelapse', 'tyx', [0.325, 0.325], 0.50016),
    ],
)
def test_real_nd2_files_are_what_nd2_reads(
    vendor, name, axes, spacing, seconds
):
    path = vendor / f'example-{name}.nd2'
    image = nf.read(path)
    assert image.axes == axes
    assert_array_equal(
        pickle.loads(pickle.dumps(image.data)), nd2.imread(path)
    )
    assert_allclose(image.spacing, spacing, rtol=1e-5)
    assert image.metadata.get('time_step') == pytest.approx(seconds)


def positions(*places):
    points = {
        f'i{number}': dict(
            zip(('dPosX', 'dPosY', 'dPosZ'), map(float, place), strict=True)
        )
        for number, place in enumerate(places)
    }
    return POSITIONS, {'bUseZ': 1, 'Points': points}


def test_nd2_tiles_under_a_turned_camera_fuse(tmp_path, rng):
    specimen = rng.integers(0, 255, (48, 48), 'u1')
    corners = [(0, 0), (0, 16), (16, 0), (16, 16)]
    tiles = np.array([specimen[y : y + 32, x : x + 32] for y, x in corners])
    # A quarter turn and then a stage whose y is reversed, as real files have.
    places = [(900 - y / 2, 700 - x / 2, x) for y, x in corners]
    path = write_nd2(
        tmp_path / 'a.nd2',
        tiles[..., None, None],
        [positions(*places)],
        device={'m_iXOrientation0': 1, 'm_iYOrientation0': -1},
        dStgLgCT11=0.0,
        dStgLgCT12=-1.0,
        dStgLgCT21=1.0,
        dStgLgCT22=0.0,
    )
    fused = nf.fuse_images(nf.read_all(path), preset='views', denoise=False)
    assert_allclose(fused.image.data, specimen, atol=1)


@pytest.mark.parametrize('samples', [1, 3])
def test_nd2_loops_channels_and_colours_are_kept(tmp_path, rng, samples):
    data = rng.integers(0, 255, (2, 2, 3, 8, 12, 2, samples), 'u1')
    loops = [
        (TIME, {'uiCount': 2} | dict.fromkeys(UNTIMED, 0.0)),
        positions((0, 0, 10), (4, 0, 13)),
        (STACK, {'uiCount': 3, 'dZStep': 2.0}),
    ]
    frames = data.reshape(-1, *data.shape[3:])
    images = nf.read_all(write_nd2(tmp_path / 'a.nd2', frames, loops))
    expected = data[..., ::-1].transpose(1, 0, 5, 2, 3, 4, 6).squeeze()
    assert_array_equal([image.data for image in images], expected)
    assert_allclose(offsets(images)[1], [4, 0, 3])
    assert images[1].metadata['time_step'] == 1.5
    assert images[1].metadata['channel_names'] == ['dye 0', 'dye 1']


def test_tiles_that_cannot_be_placed_say_so(tmp_path):
    tiles = np.ones((2, 8, 8, 1, 1), 'u1')
    loops = [positions((0, 0, 0), (4, 0, 0))]
    for path in (
        write_nd2(tmp_path / 'a.nd2', tiles, loops, bCalibrated=0),
        write_lif(tmp_path / 'a.lif', lif_series(tiles.squeeze(), 'myx')),
    ):
        with pytest.warns(nf.FusionWarning, match='lie on one another'):
            assert [i.units for i in nf.read_all(path)] == ['pixel'] * 2


def test_a_deltavision_stack_is_what_mrc_reads(tmp_path, rng):
    path, data = tmp_path / 'a.dv', rng.integers(0, 999, (5, 2, 8, 9), 'u2')
    header = {'dxyz': (0.1, 0.1, 0.5)}
    mrc.save(data, str(path), zAxisOrder='zw', metadata=header)
    image = nf.read(path)
    assert (image.axes, image.units) == ('czyx', 'um')
    assert_allclose(image.spacing, [0.5, 0.1, 0.1], rtol=1e-6)
    assert_array_equal(image.data, data.swapaxes(0, 1))


@pytest.mark.parametrize('share', [0.001, 0.5, 0.99])
@pytest.mark.parametrize(
    'name', ['PR2729.lif', 'example-zstack.nd2', 'tiles_z.czi']
)
def test_a_cut_file_is_called_damaged(vendor, tmp_path, name, share):
    raw = (vendor / name).read_bytes()
    (tmp_path / name).write_bytes(raw[: int(share * len(raw))])
    with pytest.raises(nf.FusionError, match='truncated or damaged'):
        nf.read_all(tmp_path / name)


def test_without_its_library_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'nd2', None)
    (tmp_path / 'a.nd2').write_bytes(b'any')
    with pytest.raises(nf.FusionError, match=r'nsst-fusion\[microscopy\]'):
        nf.read(tmp_path / 'a.nd2')
