"""Pairs of scans with a known fit, misplaced in ways that defeat a search."""

from dataclasses import replace
from functools import cache

import datasets
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_nsst_fusion as nf
from napari_nsst_fusion.geometry.registration.pyramid import centre
from napari_nsst_fusion.spatial.warps import mapped

KINDS = ('any turn', 'far origin', 'slab', 'small box', 'long PET')


@cache
def scan(name):
    image = nf.read(next(datasets.folder().glob(f'*/{name}.nii*')))
    return replace(image, data=np.asarray(image.data, np.float32))


@cache
def heads():
    """Return pairs of a T1 and another scan that lies where it fits."""
    folder = datasets.folder() / 'volumes' / 'ms01'
    to_t1, to_t2 = (
        np.asarray(nf.read_transform(folder / f't{n}_to_flair.txt'))
        for n in (1, 2)
    )
    t1, t2, flair = (scan(f'ms01/{n}') for n in ('t1', 't2', 'flair'))
    return [
        (t1, placed(t2, to_t1 @ np.linalg.inv(to_t2))),
        (scan('mni152/t1'), scan('mni152/t2')),
        (t1, placed(flair, to_t1)),
        (scan('ms19/t1'), scan('ms19/t2')),
        (scan('mni152/t1'), scan('mni152/pd')),
        (scan('glioma6692/t1'), scan('glioma6692/flair')),
    ]


def placed(image, matrix):
    return replace(image, affine=matrix @ image.affine)


def motion(rotation_degrees, shift, about):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_degrees, True).as_matrix()
    matrix[:3, 3] = about - matrix[:3, :3] @ about + shift
    return matrix


def offset(image, degrees, millimetres, rng):
    """Return a motion of up to so much, about the middle of an image."""
    axis, way = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    turn, shift = rng.random(2) * (degrees, millimetres)
    return motion(turn * axis, shift * way, centre(image))


def tissue_points(image):
    voxels = np.argwhere(image.data > image.data.mean())
    voxels = voxels[:: len(voxels) // 2000 + 1]
    return image.affine @ np.c_[voxels, np.ones(len(voxels))].T


def cut(image, sides, rng):
    """Return a box of so many mm, within 30 mm of the tissue's middle."""
    middle = tissue_points(image).mean(axis=1)
    middle[:3] += rng.uniform(-30, 30, 3)
    middle = np.linalg.solve(image.affine, middle)[:3]
    half = np.divide(sides, 2 * image.spacing)
    first, stop = (
        np.clip([middle - half, middle + half], 0, image.shape)
        .round()
        .astype(int)
    )
    affine = image.affine.copy()
    affine[:, 3] = affine @ (*first, 1)
    data = image.data[tuple(map(slice, first, stop))]
    return replace(image, data=data, affine=affine)


def long_pet(t1, rng):
    """Return uptake in the MNI head, above 30 to 80 cm of a made-up body."""
    grey = np.exp(-(((t1.data - 0.55) / 0.13) ** 2))
    x, y, z = np.ogrid[-1:1:91j, -1:1:109j, -1:1:91j]
    in_skull = x**2 / 0.6 + y**2 / 0.7 + (z + 0.1) ** 2 / 0.65 < 1
    head = 0.5 * (t1.data > 0.15) + in_skull * (4 * grey + (t1.data > 0.7))
    length = rng.integers(150, 400)
    x, y, z = np.ogrid[-90:91, -54:55, :length]
    neck = z > length - 40
    body = np.where(neck, np.hypot(x, y + 6) < 28, np.hypot(x / 1.8, y) < 47)
    organs = ndimage.zoom(
        rng.normal(size=(8, 5, 12)), np.divide(body.shape, (8, 5, 12)), order=1
    )
    body = body * (0.7 + 4 * (organs > 1) * ~neck)
    pet = np.dstack([body, np.pad(head, [(45, 45), (0, 0), (0, 0)])])
    pet = ndimage.gaussian_filter(pet, 1.5)[::2, ::2, ::2]
    pet += 0.15 * np.sqrt(pet) * rng.normal(size=pet.shape)
    grid = np.diag([2.0, 2, 2, 1])
    grid[:3, 3] = -45, 0, -length
    return replace(t1, data=pet.astype(np.float32), affine=t1.affine @ grid)


def bent(reference, other, largest, width, rng):
    """Return `other` warped, and true pairs of points: reference's, its own.

    The shifts are noise blurred over `width` mm, and up to `largest` mm long.
    """
    step = reference.spacing[0]
    tissue = ndimage.binary_erosion(
        reference.data > reference.data.mean(), iterations=2
    )
    noise = rng.normal(size=(3, *(np.array(reference.shape) // 3 + 40)))
    noise = ndimage.gaussian_filter(noise, width / step / 3, axes=(1, 2, 3))
    voxels = np.indices(reference.shape)
    shifts = np.array(
        [ndimage.map_coordinates(n, voxels / 3 + 20, order=1) for n in noise]
    )
    origins = (
        voxels
        + shifts
        * largest
        / step
        / np.linalg.norm(shifts, axis=0)[tissue].max()
    )
    data = ndimage.map_coordinates(
        other.data, origins, order=1, mode='nearest'
    )
    ends = (v[:, tissue].T[::20] for v in (origins, voxels))
    return replace(other, data=data), *(
        mapped(reference.affine, v) for v in ends
    )


def trial(number):
    """Return a kind, a reference, an image, the true fit, and points."""
    rng, kind = np.random.default_rng(number), KINDS[number % len(KINDS)]
    reference, image = heads()[number // len(KINDS) % len(heads())]
    if kind == 'slab':
        image = cut(
            image, rng.permutation([rng.uniform(20, 50), 600, 600]), rng
        )
    elif kind == 'small box':
        image = cut(image, rng.uniform(50, 90, 3), rng)
    points = tissue_points(image)
    if kind == 'long PET':
        reference = scan('mni152/t1')
        image, points = long_pet(reference, rng), tissue_points(reference)
    turned = kind == 'any turn' or (
        kind != 'far origin' and rng.random() < 1 / 3
    )
    truth = offset(
        image, 180 if turned else 25, 50 if kind == 'any turn' else 500, rng
    )
    image = placed(image, truth)
    if rng.random() < 0.3:
        return kind, image, reference, np.linalg.inv(truth), truth @ points
    return kind, reference, image, truth, points


def error(found, truth, points):
    return np.linalg.norm((np.asarray(found) - truth) @ points, axis=0).mean()
