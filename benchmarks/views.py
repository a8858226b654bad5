"""Compare the views preset with multiview-stitcher, in quality and in time.

Run `python benchmarks/views.py [quality] [speed]`, with NSST_FUSION_DATA set.
It rewrites the tables of views.md, and exits with 1 if the preset is not
twice as fast as content-based fusion. `--pictures FOLDER` saves a slice of
each scene's views and results.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import datasets
import numpy as np
from multiview_stitcher import (
    fusion,
    param_utils,
    spatial_image_utils,
    weights,
)
from reporting import best_seconds, chart, publish_table
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation

import napari_nsst_fusion as nf

Z, Y, X = np.eye(3)
NOISE = 0.02
#: A camera's offset, since deconvolution needs positive values.
DARK = 0.1
TIMED_SIDE = 192
#: Deconvolution brightens the faces of a volume, so they are not scored.
SCORED = (slice(8, -8),) * 3


def read(path):
    volume = np.asarray(nf.read(datasets.folder() / path).data, np.float32)
    return volume / volume.max()


def rods(rng, side=90, count=90):
    volume = np.zeros((side,) * 3, np.float32)
    for ends in rng.uniform(0, side - 1, (count, 2, 3)):
        steps = int(2 * np.linalg.norm(ends[1] - ends[0]))
        volume[*np.linspace(*ends, steps).astype(int).T] = 1
    volume = ndimage.gaussian_filter(volume, 1)
    return volume / volume.max()


def beads(rng, side=80, count=300):
    volume = np.zeros((side,) * 3, np.float32)
    volume[*rng.integers(0, side, (3, count))] = rng.uniform(0.3, 1, count)
    volume = ndimage.gaussian_filter(volume, 1.2)
    return volume / volume.max()


def blur(direction, sigma):
    """Return a Gaussian point-spread function, long in one direction."""
    direction = direction / np.linalg.norm(direction)
    radii = np.ceil(3 * sigma * abs(direction)).astype(int)
    offsets = np.moveaxis(np.indices(2 * radii + 1), 0, -1) - radii
    along = offsets @ direction
    across = (offsets**2).sum(axis=-1) - along**2
    psf = np.exp(-(along**2) / (2 * sigma**2) - 4 * across)
    return psf / psf.sum()


def slab(direction, voxels):
    """Return the profile of a thick slice."""
    return np.ones(np.where(direction, voxels, 1)) / voxels


def seen(truth, psf):
    padded = np.pad(truth, [(n // 2,) * 2 for n in psf.shape], 'symmetric')
    return signal.fftconvolve(padded, psf, 'valid').astype(np.float32)


def scenes():
    """Give each scene's name, truth, views and point-spread functions."""
    rng = np.random.default_rng(7)
    three = [blur(axis, 2.2) for axis in (Z, Y, X)]
    two = [blur(axis, 3) for axis in (Z, X)]
    brain, lines = read('volumes/mni152/t1.nii'), rods(rng)
    nuclei = read('microscopy/nuclei.tif')[:, 130:242, 20:132]
    nuclei = ndimage.gaussian_filter(nuclei, 1)
    nuclei = np.minimum(nuclei / np.quantile(nuclei, 0.999), 1)
    angles = np.radians([0, 60, 120])
    for name, truth, psfs in (
        ('Brain, 3 views', brain, three),
        ('Brain, 2 views', brain, two),
        ('Rods, 3 views', lines, three),
        ('Rods, 2 views', lines, two),
        ('Rods, 2 views, little noise', lines, two),
        ('Nuclei, 2 views', nuclei, two),
        (
            'Beads, 3 views 60° apart',
            beads(rng),
            [blur(np.cos(a) * Z + np.sin(a) * X, 3) for a in angles],
        ),
    ):
        truth = truth + DARK
        views = [seen(truth, psf) for psf in psfs]
        level = NOISE / 10 if 'little noise' in name else NOISE
        noise = rng.normal(0, level, (len(views), *truth.shape))
        yield name, truth, list(np.float32(views + noise)), psfs

    truth, psfs = read('volumes/mni152/t2.nii') + DARK, []
    views = []
    for axis, direction in enumerate((Z, Y, X)):
        psfs.append(slab(direction, 3))
        kept = np.arange(0, truth.shape[axis], 3)
        slices = seen(truth, psfs[-1]).take(kept, axis)
        slices += rng.normal(0, NOISE, slices.shape)
        steps = 1 / np.where(direction, 3, 1)
        views.append(
            ndimage.affine_transform(
                slices, np.diag(steps), 0, truth.shape, order=1, mode='nearest'
            )
        )
    yield 'T2, 3 scans with thick slices', truth, views, psfs

    depth = np.linspace(0, 1, nuclei.shape[-1], dtype=np.float32)
    haze = ndimage.gaussian_filter(nuclei, 3)
    lit = [nuclei + (haze - nuclei) * d**2 + DARK for d in (depth, 1 - depth)]
    views = [np.float32(rng.poisson(500 * view) / 500) for view in lit]
    yield 'Nuclei, lit from two sides', nuclei + DARK, views, None


def by_stitcher(views, affines=None, **options):
    """`affines` lead from each view's (z, y, x) to the first one's."""
    images = [
        spatial_image_utils.get_sim_from_array(
            view,
            dims=list('zyx'),
            affine=param_utils.affine_to_xaffine(affine),
            transform_key='key',
        )
        for view, affine in zip(
            views, affines or [np.eye(4)] * len(views), strict=True
        )
    ]
    fused = fusion.fuse(
        images,
        transform_key='key',
        output_origin=dict.fromkeys('zyx', 0),
        output_shape=dict(zip('zyx', views[0].shape, strict=True)),
        output_chunksize=256,
        **options,
    )
    return fused.values.squeeze()


def by_preset(views, affines=None):
    to_xyz = np.eye(4)[[2, 1, 0, 3]]
    images = [
        nf.SpatialImage(view, to_xyz @ affine)
        for view, affine in zip(
            views, affines or [np.eye(4)] * len(views), strict=True
        )
    ]
    # The same voxels as above, though a turned view reaches beyond them.
    with warnings.catch_warnings(action='ignore', category=nf.FusionWarning):
        result = nf.fuse_images(
            images, preset='views', reference=0, grid='reference', lazy=False
        )
    return result.image.data


def deconvolved(views, psfs):
    return by_stitcher(
        views,
        fusion_func=fusion.multi_view_deconvolution,
        fusion_func_kwargs={'psfs': psfs},
    )


content_based = partial(by_stitcher, weights_func=weights.content_based)


def quality(pictures):
    rows = []
    for name, truth, views, psfs in scenes():
        ways = {'Content-based': content_based, 'views': by_preset}
        if psfs:
            ways['Deconvolution'] = partial(deconvolved, psfs=psfs)
        by_preset([view[:20, :20, :20] for view in views])
        row, shown = [name], {'Truth': truth, 'First view': views[0]}
        shown['Last view'] = views[-1]
        for way, fuse in ways.items():
            start = time.process_time()
            shown[way] = fuse(views)
            seconds = time.process_time() - start
            psnr = -10 * np.log10(np.mean((shown[way] - truth)[SCORED] ** 2))
            row.append(f'{psnr:.1f} dB, {seconds:.2f} s')
        rows.append(row + [''] * (not psfs))
        if pictures:
            draw(shown, pictures / f'{name}.png')
    header = ['Scene', 'Content-based', '`views`', 'Deconvolution']
    publish_table('views.md', 'quality', header, rows)


def draw(volumes, path):
    figure, panels = chart(2, 3, size=(13, 9))
    truth = volumes['Truth']
    middle = 8 + truth[SCORED].std(axis=(0, 2)).argmax()
    for panel in panels.flat:
        panel.set_axis_off()
    for panel, (title, volume) in zip(
        panels.flat, volumes.items(), strict=False
    ):
        top = truth[:, middle].max()
        panel.imshow(volume[:, middle], 'gray', vmin=0, vmax=top)
        panel.set_title(title)
    figure.savefig(path, dpi=100)


def speed():
    """Return whether the preset is at least twice as fast in each case."""
    rng = np.random.default_rng(0)
    truth = rods(rng, TIMED_SIDE, 400)
    views = [
        rng.poisson(100 + 1000 * seen(truth, blur(axis, 3))).astype(np.uint16)
        for axis in (Z, X)
    ]
    turned, centre = np.eye(4), np.full(3, (TIMED_SIDE - 1) / 2)
    turned[:3, :3] = Rotation.from_euler('y', 45, degrees=True).as_matrix()
    turned[:3, 3] = centre - turned[:3, :3] @ centre
    ours_inside = partial(by_stitcher, fusion_func=nf.StitcherFusion('u2'))
    rows, met = [], True
    for case, affines in (
        ('On one grid', None),
        ('One turned by 45°', [np.eye(4), turned]),
    ):
        theirs, ours, inside = (
            best_seconds(partial(fuse, views, affines))
            for fuse in (content_based, by_preset, ours_inside)
        )
        times = [f'{seconds:.2f}' for seconds in (theirs, ours, inside)]
        rows.append([case, *times, f'{theirs / ours:.1f}'])
        met &= theirs >= 2 * ours
    header = ['Views', 'Content-based, s', '`views`, s', '`StitcherFusion`, s']
    publish_table('views.md', 'speed', [*header, '`views` is faster by'], rows)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('studies', nargs='*', help='quality speed')
    parser.add_argument('--pictures', type=Path, metavar='FOLDER')
    args = parser.parse_args()
    studies = args.studies or ['quality', 'speed']
    if unknown := set(studies) - {'quality', 'speed'}:
        parser.error(f'no such study: {" ".join(unknown)}')
    with dask.config.set(scheduler='synchronous'), nf.execution(workers=1):
        if 'quality' in studies:
            quality(args.pictures)
        sys.exit('speed' in studies and not speed())


if __name__ == '__main__':
    main()
