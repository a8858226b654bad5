import errno
import gzip
import json
import struct
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from napari_nsst_fusion import FusionError, SpatialImage, io
from napari_nsst_fusion.io import faults

DATA = np.random.default_rng(0).integers(0, 255, (6, 40, 50), np.uint8)


def by_itk(packed):
    return lambda path: sitk.WriteImage(
        sitk.GetImageFromArray(DATA), path, packed
    )


def by_tifffile(**options):
    return lambda path: tifffile.imwrite(path, DATA, **options)


def by_pillow(path):
    first, *others = map(Image.fromarray, DATA)
    many = {'save_all': True, 'append_images': others}
    first.save(path, **(many if path.suffix in ('.tif', '.gif') else {}))


MAKERS = {
    'a.nii': by_itk(False),
    'a.nii.gz': by_itk(True),
    'a.mgz': lambda path: nib.MGHImage(DATA, np.eye(4)).to_filename(path),
    'raw.nrrd': by_itk(False),
    'gzip.nrrd': by_itk(True),
    'raw.mha': by_itk(False),
    'zlib.mha': by_itk(True),
    'shaped.tif': by_tifffile(),
    'bare.tif': by_tifffile(metadata=None),
    'lzw.tif': by_tifffile(compression='lzw'),
    'bare_lzw.tif': by_tifffile(compression='lzw', metadata=None),
    'imagej.tif': by_tifffile(imagej=True),
    'a.ome.tif': by_tifffile(compression='zlib'),
    'pillow.tif': by_pillow,
    'a.png': by_pillow,
    'a.jpg': by_pillow,
    'a.gif': by_pillow,
}


def assert_refused(path, message):
    with pytest.raises(FusionError, match=message) as caught:
        io.read(path)
    assert path.name in str(caught.value)
    assert '\n' not in str(caught.value)


@pytest.mark.parametrize('name', MAKERS)
def test_truncation_is_found_on_opening(tmp_path, capfd, name):
    path = tmp_path / name
    MAKERS[name](path)
    whole = path.read_bytes()
    for share in (0, 0.002, 0.3, 0.52, 0.9):
        path.write_bytes(whole[: int(len(whole) * share)])
        assert_refused(path, 'truncated or damaged')
    assert capfd.readouterr().err == ''


@pytest.mark.parametrize(
    'name', ['a.nii.gz', 'gzip.nrrd', 'zlib.mha', 'a.mgz']
)
def test_a_large_truncated_stream_fails_in_one_line(
    tmp_path, large_files, name
):
    path = tmp_path / name
    MAKERS[name](path)
    path.write_bytes(path.read_bytes()[:-3000])
    lazy = io.read(path).data
    for _ in range(2):
        with pytest.raises(FusionError, match='truncated or damaged'):
            lazy.compute()


@pytest.mark.parametrize(
    'name', ['a.nii.gz', 'zlib.mha', 'a.ome.tif', 'a.png']
)
def test_altered_compressed_bytes_are_noticed(tmp_path, name):
    path = tmp_path / name
    MAKERS[name](path)
    stored = bytearray(path.read_bytes())
    stored[1500] ^= 0x55
    path.write_bytes(stored)
    with pytest.raises(FusionError, match='truncated or damaged'):
        np.asarray(io.read(path).data)


def test_a_zarr_chunk_that_is_cut_or_gone(save):
    path = save('a.zarr', SpatialImage(DATA))
    chunk = path / '0/c/0/0/0'
    chunk.write_bytes(chunk.read_bytes()[:500])
    with pytest.raises(FusionError, match='truncated or damaged'):
        io.read(path).data.compute()
    chunk.unlink()
    assert_refused(path, 'chunks are missing')


@pytest.mark.parametrize('side', [2000, 32767])
def test_absurd_sizes_are_refused_before_any_allocation(tmp_path, side):
    header = nib.Nifti1Header()
    header.set_data_shape((side,) * 3)
    sizes = f'{side} {side} {side}'
    files = {
        'a.nii': header.binaryblock + bytes(99),
        'a.nii.gz': gzip.compress(header.binaryblock + bytes(99)),
        'a.nrrd': f'NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\n'
        'encoding: gzip\n\nx'.encode(),
        'a.mha': f'DimSize = {sizes}\nElementType = MET_FLOAT\n'
        'ElementDataFile = LOCAL\nx'.encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert_refused(tmp_path / name, 'claims')


def test_absurd_pictures_and_stores(tmp_path, save):
    by_pillow(tmp_path / 'a.png')
    png = bytearray((tmp_path / 'a.png').read_bytes())
    png[16:24] = struct.pack('>II', 10**6, 10**6)
    png[29:33] = struct.pack('>I', zlib.crc32(png[12:29]))
    (tmp_path / 'a.png').write_bytes(png)
    tifffile.imwrite(
        tmp_path / 'a.tif', DATA[0], compression='zlib', metadata=None
    )
    with tifffile.TiffFile(tmp_path / 'a.tif', mode='r+') as tiff:
        for tag in ('ImageWidth', 'ImageLength'):
            tiff.pages[0].tags[tag].overwrite(2**31)
    described = save('a.zarr', SpatialImage(DATA)) / '0/zarr.json'
    described.write_text(
        json.dumps(json.loads(described.read_text()) | {'shape': [10**9] * 3})
    )
    for name in ('a.png', 'a.tif', 'a.zarr'):
        assert_refused(tmp_path / name, 'past the limit')


def test_things_that_are_no_images(tmp_path):
    assert_refused(tmp_path / 'absent.nii', 'does not exist')
    assert_refused(tmp_path, 'holds no DICOM, Zarr or pictures')
    (tmp_path / 'notes.txt').write_text('hello')
    assert_refused(tmp_path / 'notes.txt', 'no known format')
    assert not io.can_read(tmp_path / 'notes.txt')
    nib.Nifti1Image(np.ones((2, 2, 2), 'c8'), np.eye(4)).to_filename(
        tmp_path / 'complex.nii'
    )
    assert_refused(tmp_path / 'complex.nii', 'magnitude')
    flat = nib.Nifti1Image(DATA, None)
    flat.header.set_sform(np.diag([1, 0, 1, 1]), 1)
    flat.to_filename(tmp_path / 'flat.nii')
    assert_refused(tmp_path / 'flat.nii', 'invertible')


@pytest.mark.parametrize('suffix', io.READ_SUFFIXES)
def test_a_web_page_under_any_name(tmp_path, suffix):
    (tmp_path / f'a{suffix}').write_text('<html>Not found</html>\n' * 99)
    with pytest.raises(FusionError):
        io.read(tmp_path / f'a{suffix}')


def test_a_codec_that_is_lacking_is_not_called_damage(tmp_path):
    tifffile.imwrite(tmp_path / 'a.tif', np.ones((8, 8), 'u1'))
    with tifffile.TiffFile(tmp_path / 'a.tif', mode='r+') as file:
        file.pages[0].tags['Compression'].overwrite(32909)
    with pytest.raises(FusionError, match='of a kind .*PIXARLOG'):
        np.asarray(io.read(tmp_path / 'a.tif').data)


def test_a_failing_disk_is_not_called_damage(tmp_path):
    with (
        pytest.raises(FusionError, match='check its disk or connection'),
        faults.reading(tmp_path),
    ):
        raise OSError(errno.EIO, 'Input/output error')
