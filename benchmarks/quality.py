"""How well the presets fuse, beside their peers.

    python benchmarks/quality.py [lesions tumours atlas colour noise volumes]

prints the tables of quality.md and writes them into it.
"""

import sys
import warnings
from dataclasses import replace
from functools import partial

import datasets
import numpy as np
from baselines import COMPARATORS, CONTROLS
from reporting import publish_table
from scipy import ndimage

import napari_nsst_fusion as nf

publish = partial(publish_table, 'quality.md')
#: Limits that leave room for noise, so that none of it is clipped.
WIDE = (-0.5, 1.5)


def fuse(sources, **options):
    return nf.fuse(sources, **{'limits': (0, 1)} | options)


def psnr(first, second):
    return -10 * np.log10(np.mean((first - second) ** 2))


def edges(pairs, method):
    return np.mean(
        [
            nf.score(p, np.clip(method(p), 0, 1), metrics='qabf')['qabf']
            for p in pairs
        ]
    )


def as_options(method):
    """Give our own fusion as options, so that a check holds it steady."""
    if getattr(method, 'func', method) is fuse:
        return getattr(method, 'keywords', {})
    return {'fuse': method}


def flair_times_t2(result, scans):
    """Return a result with the product that MS studies use as its picture."""
    t2, flair = (np.asarray(scan.data, 'f4').clip(0) for scan in scans[1:])
    product = t2 * flair
    product /= np.percentile(product[product > 0], 99.9)
    return replace(
        result, image=replace(result.image, data=product.clip(0, 1))
    )


def lesions():
    """T1, T2 and FLAIR of each patient, against the best of the three."""
    folders, rows = sorted((datasets.folder() / 'findings').iterdir()), {}
    for folder in folders:
        *scans, mask = (
            nf.read(folder / f'{name}.nii.gz')
            for name in ('t1', 't2', 'flair', 'mask')
        )
        fused = partial(nf.fuse_images, scans, lazy=False)
        results = {
            '**`multimodal`**': fused(),
            '`multimodal`, `grey=True`': (grey := fused(grey=True)),
            'FLAIR times T2': flair_times_t2(grey, scans),
            '`overlay`': fused(preset='overlay', auto_curves=False),
            '`paper`': fused(preset='paper'),
        }
        for name, result in results.items():
            kept = nf.findings_kept(result, mask)
            scores = kept['finding_contrast'], kept['finding_dice']
            rows.setdefault(name, []).append(scores)
    publish(
        'lesions',
        ['Contrast (Dice)', *(folder.name for folder in folders), 'Mean'],
        [
            [name, *(f'{a:.2f} ({b:.2f})' for a, b in [*own, np.mean(own, 0)])]
            for name, own in rows.items()
        ],
    )


def tumours():
    """The Dice of each sarcoma in colour, against that of the best source."""
    folders, rows = sorted((datasets.folder() / 'volumes').glob('sts*')), []
    for name in ('ct', 't1'):
        rows.append([f'{name.upper()} + PET'])
        for folder in folders:
            *scans, mask = (
                nf.read(folder / f'{own}.nii.gz')
                for own in (name, 'pet', 'ct_tumour_mask')
            )
            with warnings.catch_warnings(action='ignore'):
                result = nf.fuse_images(scans, reference=0, lazy=False)
            kept = nf.findings_kept(result, mask)
            rows[-1].append(f'{kept["finding_dice"]:.2f}')
    publish('tumours', ['Dice', *(folder.name for folder in folders)], rows)


def anatomy():
    """Each sarcoma's contrast in a T1 with a CT that is bent onto it."""
    folders, row = sorted((datasets.folder() / 'volumes').glob('sts*')), []
    for folder in folders:
        *scans, mask = (
            folder / f'{name}.nii.gz'
            for name in ('t1', 'ct', 'ct_tumour_mask')
        )
        with warnings.catch_warnings(action='ignore'):
            result = nf.fuse_images(
                scans, reference=0, registration='deformable'
            )
        row.append(f'{nf.findings_kept(result, mask)["finding_contrast"]:.2f}')
    header = ['Contrast', *(folder.name for folder in folders)]
    publish('anatomy', header, [['T1 + CT', *row]])


def atlas():
    pairs = list(datasets.atlas_pairs().values())
    methods = {
        '**`multimodal`**': (fuse, pairs),
        '`multimodal`, `denoise=False`': (partial(fuse, denoise=False), pairs),
        '`paper`': (partial(fuse, preset='paper'), pairs),
    }
    laplacian = {k: m for k, m in COMPARATORS.items() if 'Laplacian' in k}
    methods |= {k: (m, pairs) for k, m in (CONTROLS | laplacian).items()}
    rows = [
        [
            name,
            edges(own, method),
            nf.spots_kept(*own, **as_options(method), limits=(0, 1)),
            nf.false_relief(fuse=method),
        ]
        for name, (method, own) in methods.items()
    ]
    header = ['Method', 'Q^AB/F', 'Spots kept', 'False relief']
    publish('atlas', header, rows)


def colour():
    def score(pair, preset):
        axis = -1 if max(map(np.ndim, pair)) == 3 else None
        fused = fuse(pair, preset=preset, channel_axis=axis)
        return nf.score(pair, fused, channel_axis=axis, metrics='qabf')['qabf']

    groups = [
        list(datasets.atlas_pairs([kind], grey=False).values())
        for kind in datasets.ATLAS_KINDS
    ]
    rows = []
    for preset in ('multimodal', 'paper', 'overlay'):
        scores = [[score(pair, preset) for pair in own] for own in groups]
        means = map(np.mean, [*scores, np.concatenate(scores)])
        rows.append([f'`{preset}`', *means])
    publish('colour', ['Q^AB/F', 'CT', 'PET', 'SPECT', 'All 40'], rows)


def spoilt(kind, source, rng):
    def white(shape=source.shape):
        return rng.normal(0, 0.05, shape)

    if kind == 'Rician':
        return np.hypot(source + white(), white())
    if kind == 'Gaussian, background masked':
        head = ndimage.gaussian_filter(source, 2) > 0.08
        return source + white() * ndimage.binary_fill_holes(head)
    if kind == 'Gaussian, enlarged twice beforehand':
        return source + ndimage.zoom(
            white(np.array(source.shape) // 2), 2, order=1
        )
    return source + white()


def fuse_unclipped(sources, **options):
    return (
        fuse(sources, limits=WIDE, **options) * (WIDE[1] - WIDE[0]) + WIDE[0]
    )


def fuse_from_coarser_grid(sources, **options):
    mri = nf.SpatialImage(ndimage.zoom(sources[0], 2, order=1), np.eye(4))
    other = nf.SpatialImage(sources[1], np.diag([2, 2, 1, 1]))
    fused = nf.fuse_images(
        [mri, other], limits=WIDE, grey=True, **options
    ).image.data
    return fused * (WIDE[1] - WIDE[0]) + WIDE[0]


def noise():
    pairs = list(datasets.atlas_pairs().values())
    rng = np.random.default_rng(0)
    kinds = [
        'Gaussian',
        'Rician',
        'Gaussian, background masked',
        'Gaussian, enlarged twice beforehand',
    ]
    cases = [
        (
            kind,
            fuse_unclipped,
            [[spoilt(kind, s, rng) for s in p] for p in pairs],
        )
        for kind in kinds
    ]
    coarse = [[mri, spoilt('Gaussian', other, rng)] for mri, other in pairs]
    cases.append(
        (
            'Gaussian, on a source that we resample',
            fuse_from_coarser_grid,
            coarse,
        )
    )
    rows = []
    for kind, method, noisy_pairs in cases:
        scores = []
        for clean, noisy in zip(pairs, noisy_pairs, strict=True):
            expected = method(clean, denoise=False)
            scores.append(
                [
                    psnr(method(noisy, denoise=on), expected)
                    for on in (False, True)
                ]
            )
        rows.append(
            [kind, *(f'{value:.1f}' for value in np.mean(scores, axis=0))]
        )
    publish(
        'noise', ['5 % noise', '`denoise=False` (dB)', 'Default (dB)'], rows
    )

    methods = [partial(fuse, denoise=on) for on in (False, True)]
    rows = [['Q^AB/F', *(f'{edges(pairs, method):.4f}' for method in methods)]]
    for index, name in enumerate(['the MRI', 'the other source']):
        kept = [
            np.mean([faint_spots_kept(p, index, m) for p in pairs])
            for m in methods
        ]
        rows.append([f'Faint spots kept, in {name}', *kept])
    publish('clean', ['On clean scans', '`denoise=False`', 'Default'], rows)


def faint_spots_kept(pair, index, method):
    source = pair[index]
    centres = np.zeros_like(source)
    centres[10::20, 10::20] = 1
    centres *= (source > 0.1) & (ndimage.maximum_filter(source, 5) < 0.75)
    spots = ndimage.gaussian_filter(centres, 1) * 2 * np.pi * 0.05
    marked = [s + spots * (i == index) for i, s in enumerate(pair)]
    return ((method(marked) - method(pair)) * spots).sum() / (spots**2).sum()


def volumes():
    folder = datasets.folder() / 'volumes/sts002'
    pet = nf.read(folder / 'pet.nii.gz')
    rows = []
    for name in ('ct', 't1'):
        scan = nf.read(folder / f'{name}.nii.gz')
        arrays = [np.asarray(i.data).T for i in (scan, nf.resample(pet, scan))]
        result = nf.fuse_images([nf.SpatialImage(array) for array in arrays])
        fused = result.image.data
        sources = np.nan_to_num([source.data for source in result.sources])
        empty = ndimage.maximum_filter(sources.sum(axis=0), 5) < 0.03
        rows.append(
            [
                f'{name.upper()} + PET',
                f'{sources.max(axis=0)[empty].mean():.4f}',
                f'{fused[empty].mean():.4f}',
                stripes(sources.max(axis=0)),
                stripes(fused),
            ]
        )
    header = [
        'Pair',
        'Background, brighter source',
        'Background, fused',
        'Stripes, pixel maximum',
        'Stripes, fused',
    ]
    publish('volumes', header, rows)


def stripes(volume):
    """Return the roughness across planes, where each is blurred by 4 px."""
    smooth = ndimage.gaussian_filter(volume, (0, 4, 4))
    return f'{np.sqrt(np.mean(np.diff(smooth, 2, axis=0) ** 2)):.4f}'


if __name__ == '__main__':
    studies = {
        study.__name__: study
        for study in (lesions, tumours, anatomy, atlas, colour, noise, volumes)
    }
    for name in sys.argv[1:] or studies:
        studies[name]()
