"""Sources of each kind, small and large, as images, files and layers.

No constant of the package was tuned on these seeds and sizes.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from napari.layers import Layer
from pydicom import Dataset, FileMetaDataset, uid
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.image import index_affine
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.plugin.reader import source_layers

from . import scenes


@dataclass
class Case:
    """Sources in memory, and a folder for their files and for results."""

    images: list
    folder: Path

    @property
    def megavoxels(self):
        return sum(math.prod(i.spatial_shape) for i in self.images) / 1e6

    @property
    def suffix(self):
        return '.nii' if 'space' in self.images[0].metadata else '.ome.tif'

    @cached_property
    def paths(self):
        """Those of the sources, which are saved uncompressed."""
        return [
            image.metadata.get('path')
            or self.saved(f'{n}{self.suffix}', image)
            for n, image in enumerate(self.images)
        ]

    def saved(self, name, image):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        nf.write(path, image)
        return str(path)

    def layers(self):
        made = (new for image in self.images for new in source_layers(image))
        return [Layer.create(*layer) for layer in made]


@cache
def _head(large):
    scans = head_phantom(1.3 if large else 3.7, seed=11)
    return {scan.name: scan for scan in scans}


def mr_pair(large, folder):
    return [_head(large)[name] for name in ('T1', 'T2')]


def ct_and_pet(large, folder):
    return [_head(large)[name] for name in ('CT', 'PET')]


def moved_pair(large, folder):
    t1, t2 = mr_pair(large, folder)
    move = np.eye(4)
    move[:3] += [[0.04, 0.05, 0, 3], [-0.05, 0, 0.02, -4], [0, 0, -0.03, 2]]
    return [t1, replace(t2, affine=move @ t2.affine)]


def overlapping_slabs(large, folder):
    """Return the lower two thirds of one scan, and the upper of another."""
    t1, t2 = mr_pair(large, folder)
    third = len(t1.data) // 3
    affine = t2.affine.copy()
    affine[:, 3] = affine @ (third, 0, 0, 1)
    return [
        replace(t1, data=t1.data[:-third]),
        replace(t2, data=t2.data[third:], affine=affine),
    ]


def ct_and_dicom_pet(large, folder):
    ct, pet = ct_and_pet(large, folder)
    tracer = Dataset()
    tracer.RadiopharmaceuticalStartTime = '100000'
    tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = 3e8, 6586
    step = abs(pet.affine[:3, :3]).max()
    header = {
        'SOPClassUID': uid.PositronEmissionTomographyImageStorage,
        'SeriesInstanceUID': uid.generate_uid(),
        'Modality': 'PT',
        'Units': 'BQML',
        'CorrectedImage': ['ATTN', 'DECY'],
        'DecayCorrection': 'ADMIN',
        'PatientWeight': 70,
        'RadiopharmaceuticalInformationSequence': [tracer],
        'PixelSpacing': [round(step, 4)] * 2,
        # The phantom's axes point right and forward.
        'ImageOrientationPatient': [-1, 0, 0, 0, -1, 0],
    }
    (series := folder / 'pet').mkdir()
    for z, plane in enumerate(pet.data):
        place = (pet.affine @ (z, 0, 0, 1))[:3] * (-1, -1, 1)
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.set_pixel_data(plane.astype(np.uint16), 'MONOCHROME2', 16)
        file.update(header | {'ImagePositionPatient': [*place.round(4)]})
        file.save_as(series / f'{z}.dcm', enforce_file_format=True)
    pet = nf.read(series)
    return [ct, replace(pet, data=np.asarray(pet.data))]


def views(large, folder):
    (scene,) = scenes.sources((93, 150, 170) if large else (27, 50, 60), 1)
    return [
        _counts(ndimage.gaussian_filter1d(scene, 2, axis), 'zyx')
        for axis in (0, 2)
    ]


def tiles(large, folder):
    return tile_scan(5, 430, 370) if large else tile_scan(2, 190, 160)


def tile_scan(across, side, step):
    (scene,) = scenes.sources((step * across + side,) * 2, 1)
    return [
        _counts(scene[y : y + side, x : x + side], 'yx', (y, x))
        for y, x in step * np.argwhere(np.ones((across, across)))
    ]


def stack(large, folder):
    """Return a z-stack of two channels that is sharp on a slope."""
    depth, *shape = (23, 610, 700) if large else (9, 150, 170)
    sharp = np.stack(scenes.sources(shape))
    blurred = ndimage.gaussian_filter(sharp, 3, axes=(1, 2))
    offsets = np.linspace(0, depth, shape[1]) - np.c_[:depth]
    share = np.exp(-(offsets**2), dtype=np.float32)[:, None]
    planes = blurred[:, None] + share * (sharp - blurred)[:, None]
    return [_counts(planes, 'czyx')]


def photographs(large, folder):
    """Return RGB frames that turn and zoom a little."""
    (scene,) = scenes.sources((950, 1270) if large else (230, 310), 1, True)
    frames = []
    for n in range(4):
        turn = (1 + 0.004 * n) * np.exp(0.003j * n)
        matrix = [[turn.real, turn.imag], [-turn.imag, turn.real]]
        planes = [
            ndimage.affine_transform(plane, matrix, order=1, mode='mirror')
            for plane in np.moveaxis(scene, -1, 0)
        ]
        frames.append(nf.SpatialImage(np.dstack(planes), axes='yxs'))
    return frames


def pictures(large, folder):
    planes = scenes.sources((950, 1270) if large else (230, 310))
    return [nf.SpatialImage(plane) for plane in planes]


def _counts(levels, axes, corner=(0, 0)):
    affine = index_affine(axes.removeprefix('c'))
    affine[:2, 3] = corner[::-1]
    values = (4000 * levels).astype(np.uint16)
    return nf.SpatialImage(values, affine, axes, units='um')
