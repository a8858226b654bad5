"""Time every reader and writer, on a small image and on a large one.

python benchmarks/speed.py files
"""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import mrc
import nibabel as nib
import nrrd
import numpy as np
import SimpleITK as sitk
import tifffile
import zarr
from bioio import BioImage
from PIL import Image
from pylibCZIrw import czi
from scipy import ndimage
from timings.meters import best_times, milliseconds, peak_megabytes, size

from napari_nsst_fusion import SpatialImage, io
from napari_nsst_fusion.io.layout import arranged
from napari_nsst_fusion.lazy.memory import in_memory

#: Shapes of a float32 volume and of an 8-bit RGB picture.
SIZES = [((48, 128, 128), (256, 256)), ((181, 217, 181), (1536, 2048))]


def scan(shape):
    """Structure and noise in an empty margin, to compress as scans do."""
    rng = np.random.default_rng(0)
    data = rng.standard_normal(shape, np.float32) * 0.02
    coarse = rng.random((16, 16), np.float32)
    data += ndimage.zoom(coarse, np.divide(shape[-2:], 16), order=1)
    y, x = np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    return data.clip(0, 1) * (x * x + y * y < 0.8)


def save_nibabel(path, data):
    kind = nib.MGHImage if path.suffix == '.mgz' else nib.Nifti1Image
    kind(data.T, np.eye(4)).to_filename(path)


def load_nibabel(path):
    return np.asarray(nib.load(path, mmap=False).dataobj)


def save_minc(path, data):
    with h5py.File(path, 'w') as file:
        for axis in 'xyz':
            file.create_group(f'minc-2.0/dimensions/{axis}space')
        group = file.create_group('minc-2.0/image/0')
        group.update({'image': data, 'image-min': 0, 'image-max': 1})
        group['image'].attrs['dimorder'] = np.bytes_('zspace,yspace,xspace')


def save_itk(path, data):
    sitk.WriteImage(sitk.GetImageFromArray(data), path, useCompression=True)


def load_itk(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def save_czi(path, data):
    with czi.create_czi(str(path)) as file:
        for z, plane in enumerate(data):
            file.write(plane[..., None], plane={'Z': z})


def load_bioio(path):
    return BioImage(path).data


def load_pillow(path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def save_folder(path, data):
    path.mkdir(exist_ok=True)
    for number, plane in enumerate((data * 255).astype(np.uint8)):
        Image.fromarray(plane).save(
            path / f'{number:04}.png', compress_level=1
        )


def load_folder(path):
    return np.stack([load_pillow(file) for file in sorted(path.iterdir())])


NIBABEL = 'nibabel', save_nibabel, load_nibabel
PILLOW = (
    'Pillow',
    lambda path, data: Image.fromarray(data).save(path, quality=95),
    load_pillow,
)
#: File name: whether we write it, and the peer with its writer and reader.
FORMATS = {
    'a.nii': (True, *NIBABEL),
    'a.nii.gz': (True, *NIBABEL),
    'a.mgz': (False, *NIBABEL),
    'a.mnc': (False, 'nibabel', save_minc, load_nibabel),
    'a.nrrd': (
        True,
        'pynrrd',
        lambda path, data: nrrd.write(str(path), data.T, compression_level=1),
        lambda path: nrrd.read(str(path)),
    ),
    'a.mha': (False, 'SimpleITK', save_itk, load_itk),
    'a.ome.tif': (True, 'tifffile', tifffile.imwrite, tifffile.imread),
    'zlib.tif': (
        False,
        'tifffile',
        partial(
            tifffile.imwrite, compression='zlib', compressionargs={'level': 1}
        ),
        tifffile.imread,
    ),
    'a.ome.zarr': (
        True,
        'zarr',
        lambda path, data: zarr.create_array(path, data=data, overwrite=True),
        lambda path: zarr.open_group(path, mode='r')['0'][:],
    ),
    'a.czi': (False, 'bioio', save_czi, load_bioio),
    'a.dv': (
        False,
        'bioio',
        lambda path, data: mrc.save(data, str(path)),
        load_bioio,
    ),
    'a.png': (True, *PILLOW),
    'a.jpg': (True, *PILLOW),
    'a.gif': (False, *PILLOW),
    'folder': (False, 'Pillow', save_folder, load_folder),
}


def load(path):
    """Read in the order of the file, as the peers do and as fusion does."""
    image = arranged(io.read(path), 'zyxs')
    return in_memory(image.data, stage='Reading')


def measure():
    for volume_shape, picture_shape in SIZES:
        volume = SpatialImage(scan(volume_shape), np.eye(4)[:, [2, 1, 0, 3]])
        colour = np.moveaxis(scan((3, *picture_shape)) * 255, 0, -1)
        picture = SpatialImage(colour.astype(np.uint8, order='C'), axes='yxs')
        for name in FORMATS:
            is_picture = name.endswith(('.png', '.jpg', '.gif'))
            with tempfile.TemporaryDirectory() as folder:
                image = picture if is_picture else volume
                yield one_format(Path(folder, name), image)


def one_format(path, image):
    is_written, peer, peer_save, peer_load = FORMATS[path.name]
    if is_written:
        writing = beside_peer(
            partial(io.write, path, image),
            partial(
                peer_save, path.with_name(f'peer_{path.name}'), image.data
            ),
        )
    else:
        writing = '', ''
        peer_save(path, image.data)
    reading = beside_peer(partial(load, path), partial(peer_load, path))
    return {
        'Format': path.name.removeprefix('a'),
        'Shape': size(image.shape),
        'Peer': peer,
        'Read, ms (MB)': reading[0],
        'Peer reads, ms': reading[1],
        'Write, ms (MB)': writing[0],
        'Peer writes, ms': writing[1],
    }


def beside_peer(ours, theirs):
    times = best_times({'ours': ours, 'theirs': theirs}).values()
    own_time, peer_time = map(milliseconds, times)
    return f'{own_time} ({peak_megabytes(ours)})', peer_time
