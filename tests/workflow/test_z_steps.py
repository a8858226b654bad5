"""Heights have a length only where a file states its z step."""

import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.plugin.reader import read_layers

SHARP = np.random.default_rng(0).random((32, 32), 'f4')
STACK = np.array([ndimage.gaussian_filter(SHARP, s) for s in (2, 1, 0, 1)])


def ome_tiff(folder, step):
    sizes = {'PhysicalSizeX': 0.2, 'PhysicalSizeY': 0.2}
    sizes |= {'PhysicalSizeZ': step} if step else {}
    path, fields = folder / 'a.ome.tif', {'axes': 'ZYX', **sizes}
    tifffile.imwrite(path, STACK, photometric='minisblack', metadata=fields)
    return path


def imagej(folder, step):
    fields = {'axes': 'ZYX', 'unit': 'um'}
    fields |= {'spacing': step} if step else {}
    path = folder / 'a.tif'
    tifffile.imwrite(
        path, STACK, imagej=True, resolution=(5, 5), metadata=fields
    )
    return path


def ome_zarr(folder, step):
    axes = [{'name': a, 'type': 'space', 'unit': 'micrometer'} for a in 'zyx']
    if not step:
        del axes[0]['unit']
    scale = {'type': 'scale', 'scale': [step or 1, 0.2, 0.2]}
    level = {'path': '0', 'coordinateTransformations': [scale]}
    group = zarr.create_group(path := folder / 'a.zarr', zarr_format=2)
    group.attrs['multiscales'] = [{'axes': axes, 'datasets': [level]}]
    group.create_array('0', data=STACK)
    return path


def nrrd(folder, step):
    header = (
        'NRRD0004\ntype: float\ndimension: 3\nsizes: 32 32 4\nencoding: raw\n'
        f'endian: little\nspacings: 0.2 0.2 {step or "nan"}\n\n'
    )
    (path := folder / 'a.nrrd').write_bytes(header.encode() + STACK.tobytes())
    return path


def metaimage(folder, step):
    header = (
        'NDims = 3\nDimSize = 32 32 4\nOffset = 0 0 0\n'
        + f'ElementSpacing = 0.2 0.2 {step}\n' * bool(step)
        + 'ElementType = MET_FLOAT\nElementDataFile = LOCAL\n'
    )
    (path := folder / 'a.mha').write_bytes(header.encode() + STACK.tobytes())
    return path


def nifti(folder, step):
    import nibabel

    image = nibabel.Nifti1Image(STACK.T, None)
    stored = bytearray(image.to_bytes())
    pixdim = image.header.template_dtype.fields['pixdim'][1]
    np.frombuffer(stored, 'f4', 4, pixdim)[1:] = 0.2, 0.2, step
    (path := folder / 'a.nii').write_bytes(stored)
    return path


def height_of(image):
    found = nf.fuse_images(image, preset='focus', height_map=True, lazy=False)
    heights = found.height_map
    is_length = heights.metadata['value_units'] != 'plane'
    return round(float(np.nanmedian(heights.data))), is_length


@pytest.mark.parametrize(
    'write', [ome_tiff, imagej, ome_zarr, nrrd, metaimage, nifti]
)
@pytest.mark.parametrize(('step', 'height'), [(0, (2, False)), (3, (6, True))])
def test_heights_count_planes_unless_a_step_is_stated(
    tmp_path, write, step, height
):
    assert height_of(nf.read(write(tmp_path, step))) == height


@pytest.mark.parametrize('suffix', ['ome.tif', 'tif', 'ome.zarr', 'nrrd'])
def test_saving_a_fused_stack_makes_no_step_of_a_guess(tmp_path, suffix):
    stack = nf.read(ome_tiff(tmp_path, 0))
    fused = nf.fuse_images([stack, stack], preset='views', denoise=False)
    nf.write(tmp_path / f'b.{suffix}', fused.image)
    assert height_of(nf.read(tmp_path / f'b.{suffix}')) == (2, False)


def test_a_step_that_is_given_to_the_layer_counts(tmp_path):
    from napari.layers import Layer

    from napari_nsst_fusion.plugin.layers.conversion import layer_to_image

    layer = Layer.create(*read_layers(str(ome_tiff(tmp_path, 0)))[0])
    assert height_of(layer_to_image(layer)) == (2, False)
    layer.scale = 3, *layer.scale[1:]
    assert height_of(layer_to_image(layer)) == (6, True)
