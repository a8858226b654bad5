"""Fuse with every preset, to compare one system's results with another's.

`save FOLDER` writes sources and this system's results. `compare FOLDER` fuses
the same files elsewhere, and fails if a result differs.
"""

import argparse
import platform
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import napari_nsst_fusion as nf
from napari_nsst_fusion.options import PRESETS
from napari_nsst_fusion.plugin.phantom import head_phantom

SOURCES = {
    'multimodal': ['t1', 't2', 'pet'],
    'paper': ['t1', 'ct'],
    'overlay': ['t1', 'pet'],
    'focus': ['near', 'far'],
    'views': ['axial', 'coronal'],
}
#: A quarter of a step of an 8-bit picture, as a share of the result's range.
TOLERANCE = 1e-3


def write_sources(folder: Path) -> None:
    images = {image.name.lower(): image for image in head_phantom(spacing=4)}
    t1 = images['t1']
    sharp = np.asarray(t1.data, np.float32)
    soft = gaussian_filter(sharp, (0, 2, 2))
    is_left = np.arange(sharp.shape[-1]) < sharp.shape[-1] // 2
    made = {
        'near': np.where(is_left, sharp, soft),
        'far': np.where(is_left, soft, sharp),
        'axial': gaussian_filter(sharp, (2, 0, 0)),
        'coronal': gaussian_filter(sharp, (0, 2, 0)),
    }
    for name, data in made.items():
        images[name] = nf.SpatialImage(data, t1.affine, t1.axes)
    for name, image in images.items():
        nf.write(folder / f'{name}.nii.gz', image)


def fused(folder: Path, preset: str) -> np.ndarray:
    sources = [nf.read(folder / f'{name}.nii.gz') for name in SOURCES[preset]]
    return np.asarray(nf.fuse_images(sources, preset=preset).image.data)


def save(folder: Path) -> None:
    assert set(SOURCES) == set(PRESETS), 'a preset has no sources here'
    folder.mkdir()
    write_sources(folder)
    for preset in SOURCES:
        np.save(folder / f'{preset}.npy', fused(folder, preset))


def compare(folder: Path) -> None:
    differences = {}
    for preset in SOURCES:
        expected = np.load(folder / f'{preset}.npy')
        difference = np.abs(fused(folder, preset) - expected).max()
        differences[preset] = difference / np.ptp(expected)
    for preset, difference in differences.items():
        print(
            f'{sys.platform} {platform.machine()}: {preset} differs by '
            f'{difference:.1e} of its range'
        )
    assert all(value <= TOLERANCE for value in differences.values())


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('action', choices=['save', 'compare'])
    parser.add_argument('folder', type=Path)
    arguments = parser.parse_args()
    {'save': save, 'compare': compare}[arguments.action](arguments.folder)
