"""Microscope stacks and photographs: channels, profiles and folders."""

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms
from scipy import ndimage

import napari_nsst_fusion as nf

Tag = ExifTags.Base
CHANNELS = {
    'channel_names': ['DAPI', 'α-tubulin'],
    'channel_colours': ['0000FF', 'FF8000'],
    'channel_ranges': [[1.0, 20.0], [5.0, 900.0]],
    'time_step': 30.0,
}
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile('sRGB')).tobytes()


def hyperstack():
    data = np.random.default_rng(0).integers(0, 999, (2, 2, 3, 8, 9), 'u2')
    affine = np.array(
        [[0, 0, 0.3, 7], [0, 0.25, 0, -2], [1.5, 0, 0, 3], [0, 0, 0, 1]]
    )
    return nf.SpatialImage(data, affine, 'tczyx', 'um', metadata=CHANNELS)


def photograph():
    noise = np.random.default_rng(0).normal(size=(24, 32, 3))
    smooth = ndimage.gaussian_filter(noise, (2, 2, 0))
    return (128 + 30 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize('ending', ['.tif', '.ome.tif', '.ome.zarr'])
def test_channels_and_calibration_come_back(tmp_path, ending):
    image, path = hyperstack(), tmp_path / f'stack{ending}'
    nf.write(path, image)
    back = nf.read(path).rearranged('tczyx')
    np.testing.assert_array_equal(back.data, image.data)
    np.testing.assert_allclose(back.affine, image.affine)
    assert {key: back.metadata[key] for key in CHANNELS} == CHANNELS


def test_a_plain_tif_is_a_hyperstack_in_imagejs_own_fields(tmp_path):
    nf.write(tmp_path / 'a.tif', hyperstack())
    with tifffile.TiffFile(tmp_path / 'a.tif') as file:
        fields, data = file.imagej_metadata, file.asarray()
        assert file.series[0].axes == 'TZCYX'
        resolution = file.pages[0].get_resolution()
    assert resolution == pytest.approx((1 / 0.3, 4))
    assert (fields['spacing'], fields['unit']) == (1.5, 'micron')
    assert list(fields['LUTs'][1][:, -1]) == [255, 128, 0]
    # Without our note, as Fiji would write it.
    kept = ('LUTs', 'Labels', 'Ranges', 'finterval')
    metadata = {key: fields[key] for key in kept} | {'axes': 'TZCYX'}
    tifffile.imwrite(tmp_path / 'b.tif', data, imagej=True, metadata=metadata)
    back = nf.read(tmp_path / 'b.tif').metadata
    assert {key: back[key] for key in CHANNELS} == CHANNELS


def test_what_imagej_cannot_hold_stays_ome(tmp_path):
    data = np.arange(-6, 6, dtype=np.int32).reshape(3, 4)
    nf.write(tmp_path / 'a.tif', nf.SpatialImage(data))
    with tifffile.TiffFile(tmp_path / 'a.tif') as file:
        assert file.is_ome
        np.testing.assert_array_equal(file.asarray(), data)


@pytest.mark.filterwarnings('ignore::napari_nsst_fusion.io.LossWarning')
@pytest.mark.parametrize('ending', ['.jpg', '.png', '.tif', '.ome.tif'])
def test_profile_and_camera_are_kept_without_the_place(tmp_path, ending):
    exif = Image.Exif()
    exif[Tag.Model] = 'Macro 5'
    exif[ExifTags.IFD.Exif] = {
        Tag.FNumber: 2.8,
        Tag.BodySerialNumber: 'S77123',
    }
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: 'WGS-84'}
    Image.fromarray(photograph()).save(
        tmp_path / 'in.jpg', exif=exif, icc_profile=PROFILE
    )
    path = tmp_path / f'out{ending}'
    nf.write(path, nf.read(tmp_path / 'in.jpg'))
    with Image.open(path) as picture:
        assert picture.info['icc_profile'] == PROFILE
        assert picture.getexif()[Tag.Model] == 'Macro 5'
    assert nf.read(path).metadata['camera'] == {
        'Model': 'Macro 5',
        'FNumber': 2.8,
    }
    assert b'WGS-84' not in path.read_bytes()
    assert b'S77123' not in path.read_bytes()


@pytest.mark.parametrize(
    ('tag', 'turns'), [(3, 0), (6, 0), (8, 0), (3, 2), (6, 1)]
)
def test_a_frame_with_another_orientation_tag_lines_up(tmp_path, tag, turns):
    """With no turns the tag is wrong; with some, the pixels need it."""
    pixels, exif = photograph(), Image.Exif()
    exif[Tag.Orientation] = tag
    Image.fromarray(pixels).save(tmp_path / '1.png')
    Image.fromarray(np.rot90(pixels, turns)).save(
        tmp_path / '2.png', exif=exif
    )
    np.testing.assert_array_equal(nf.read(tmp_path).data, [pixels, pixels])


def save_numbered(folder, names):
    for value, name in enumerate(names):
        tifffile.imwrite(folder / f'{name}.tif', np.full((4, 5), value, 'u1'))


@pytest.mark.parametrize('wells', [('A1', 'A2'), ('A1', 'B1'), ('GFP', 'RFP')])
def test_a_folder_gives_a_stack_for_each_well_or_channel(tmp_path, wells):
    save_numbered(tmp_path, [f'{w}_z{z}' for z in (1, 2, 10) for w in wells])
    stacks = {i.name: list(i.data[:, 0, 0]) for i in nf.read_all(tmp_path)}
    assert stacks == {wells[0]: [0, 2, 4], wells[1]: [1, 3, 5]}
    with pytest.raises(nf.FusionError, match='several images'):
        nf.read(tmp_path)


def test_the_z_step_of_a_folder_is_never_relied_on(tmp_path):
    planes = np.random.default_rng(0).integers(0, 999, (4, 32, 32), 'u2')
    pixels = {'imagej': True, 'resolution': (5, 5)}
    (folder := tmp_path / 'planes').mkdir()
    for z, plane in enumerate(planes):
        tifffile.imwrite(
            folder / f'{z}.tif', plane, metadata={'unit': 'um'}, **pixels
        )
    fields = {'unit': 'um', 'spacing': 2, 'axes': 'ZYX'}
    tifffile.imwrite(tmp_path / 'a.tif', planes, metadata=fields, **pixels)
    guessed, known = nf.read(folder), nf.read(tmp_path / 'a.tif')
    for stack, units in (guessed, 'plane'), (known, 'um'):
        heights = nf.fuse_images(stack, preset='focus', height_map=True)
        assert heights.height_map.metadata['value_units'] == units
    assert nf.fuse_images([guessed, guessed]).image.shape == planes.shape
    with pytest.raises(nf.FusionError, match='how far apart'):
        nf.fuse_images([known, guessed])


def test_a_folder_that_names_no_depth_among_its_numbers_is_refused(tmp_path):
    save_numbered(tmp_path, ['s1_1', 's1_2', 's2_1', 's2_2'])
    with pytest.raises(nf.FusionError, match='s1_1.tif to s2_2.tif'):
        nf.read_all(tmp_path)
