"""Speed and accuracy of resampling, registration, its check, and DICOM.

    python benchmarks/alignment.py [search brain warp limb far check pet focus]
    python benchmarks/speed.py alignment    # speed

All but resampling need the real data in $NSST_FUSION_DATA, and 'brain' and
'warp' need itk-elastix, which the project does not depend on.
"""

import os
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import datasets
import imageio.v3 as iio
import misplaced
import numpy as np
import SimpleITK as sitk
from misplaced import error, motion, placed, scan, tissue_points
from scipy import ndimage
from skimage.registration import phase_cross_correlation
from timings.meters import cost, one_thread, size

import napari_nsst_fusion as nf
from napari_nsst_fusion import geometry
from napari_nsst_fusion.geometry.alignment import align, lay_out
from napari_nsst_fusion.geometry.registration.pyramid import centre, shrunk
from napari_nsst_fusion.lazy import memory
from napari_nsst_fusion.spatial.warps import mapped

TRIALS = 120
BRAINS = 18
PET_OFFSETS = 3


def measure():
    with one_thread():
        for case, job in resampling():
            yield {'One thread': case, **cost(job)}
        if os.environ.get('NSST_FUSION_DATA'):
            for case, job in chain(registration(), dicom()):
                yield {'One thread': case, **cost(job, rounds=2)}


def in_memory(image):
    return replace(
        image, data=memory.in_memory(image.data, stage='Reading')[0]
    )


def resampling():
    rng = np.random.default_rng(0)

    def volume(shape, step):
        affine = np.eye(4)[:, [2, 1, 0, 3]] * [step, step, step, 1]
        return nf.SpatialImage(rng.random(shape, np.float32), affine)

    fine, coarse = volume((160, 256, 256), 1), volume((40, 64, 64), 4)
    tilt = motion((8, 5, 3), (1, 2, 3), centre(fine))
    for case, image, target, transform in [
        ('4 mm onto 1 mm', coarse, fine, None),
        ('1 mm onto 4 mm', fine, coarse, None),
        ('1 mm, tilted by 10 degrees', fine, fine, tilt),
    ]:
        yield (
            f'Resample {size(image.shape)}, {case}',
            partial(resampled, image, target, transform),
        )


def resampled(image, reference, transform):
    return in_memory(geometry.resample(image, reference, transform=transform))


def registration():
    t1, t2 = head_scans()
    tilted = motion((8, 5, 3), (6, 8, 0), centre(t2)) @ t2.affine
    yield (
        'Register ms01 T2 to T1, 10 mm and 10 degrees apart',
        partial(geometry.register, replace(t2, affine=tilted), t1),
    )
    frames = focus_stack()
    yield (
        f'Align {len(frames)} frames of {size(frames[0].shape)}',
        partial(aligned_frames, frames),
    )


def head_scans():
    folder = datasets.folder() / 'volumes' / 'ms01'
    return [in_memory(nf.read(folder / f't{n}.nii.gz')) for n in (1, 2)]


def focus_stack():
    files = sorted((datasets.folder() / 'focus' / 'pcb').glob('*.jpg'))
    return [nf.SpatialImage(iio.imread(f), axes='yxs') for f in files]


def timed(function, *arguments, **keywords):
    with one_thread():
        start = time.process_time()
        return function(*arguments, **keywords), time.process_time() - start


def outcome(reference, image, truth, points):
    """Return the mean error, infinite if refused, and whether it was told."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter('always', nf.FusionWarning)
        try:
            found = nf.register(image, reference)
        except nf.FusionError:
            return np.inf, True
    return error(found, truth, points), bool(told)


def summary(outcomes):
    errors, told = np.transpose(outcomes)
    taken, wrong = errors[errors < np.inf], errors > 5
    return (
        f'{(~wrong).sum()} of {len(errors)} within 5 mm, '
        f'{len(errors) - len(taken)} refused, '
        f'{told[errors < np.inf].sum():.0f} warned of, '
        f'{(wrong & (told == 0)).sum()} wrong in silence; median '
        f'{np.median(taken):.2f} mm, worst {taken.max():.1f}'
    )


def print_search():
    outcomes = {kind: [] for kind in misplaced.KINDS}
    for number in range(1000, 1000 + TRIALS):
        kind, *trial = misplaced.trial(number)
        outcomes[kind].append(outcome(*trial))
    outcomes['all'] = list(chain(*outcomes.values()))
    for kind, each in outcomes.items():
        print(f'{kind}: {summary(each)}')


def elastix(image, reference, *stages):
    """Return the displacement of each voxel of the reference, and the time."""
    import itk

    def as_itk(scan):
        made = itk.image_from_array(np.ascontiguousarray(scan.data.T, 'f4'))
        made.SetSpacing(scan.spacing)
        made.SetOrigin(scan.affine[:3, 3])
        made.SetDirection(
            np.ascontiguousarray(scan.affine[:3, :3] / scan.spacing)
        )
        return made

    settings = itk.ParameterObject.New()
    for stage in stages:
        entries = settings.GetDefaultParameterMap(stage)
        entries['WriteResultImage'] = ['false']
        entries['AutomaticTransformInitialization'] = ['true']
        settings.AddParameterMap(entries)
    fixed, moving = as_itk(reference), as_itk(image)
    run = itk.ElastixRegistrationMethod.New(
        fixed, moving, parameter_object=settings, number_of_threads=1
    )
    _, seconds = timed(run.Update)
    with tempfile.TemporaryDirectory() as folder:
        field = itk.transformix_deformation_field(
            moving, run.GetTransformParameterObject(), output_directory=folder
        )
    return itk.array_from_image(field).transpose(2, 1, 0, 3), seconds


def at_2_mm(image):
    small = shrunk(image, 2).rearranged('xyz')
    return replace(small, data=np.nan_to_num(small.data))


def print_brain():
    """Compare with elastix, from up to 30 degrees and 50 mm apart."""
    pairs, rows = [list(map(at_2_mm, p)) for p in misplaced.heads()], []
    nf.register(*pairs[0])
    for number in range(BRAINS):
        t1, other = pairs[number % len(pairs)]
        truth = misplaced.offset(other, 30, 50, np.random.default_rng(number))
        image, points = placed(other, truth), tissue_points(t1)
        found, ours = timed(nf.register, image, t1)
        field, theirs = elastix(image, t1, 'rigid')
        voxels = np.linalg.solve(t1.affine, points)[:3].round().astype(int)
        miss = field[tuple(voxels)] - (truth @ points - points)[:3].T
        rows.append(
            [
                error(found, truth, points),
                ours,
                np.linalg.norm(miss, axis=1).mean(),
                theirs,
            ]
        )
    print_beside_elastix('Rigid brains', rows)


def print_beside_elastix(title, rows):
    columns = np.transpose(rows).reshape(2, 2, -1)
    for name, (errors, seconds) in zip(
        ('ours', 'elastix'), columns, strict=True
    ):
        print(
            f'{title}, {name}: median {np.median(errors):.2f} mm, worst '
            f'{errors.max():.2f}; {np.median(seconds):.2f} s of CPU time'
        )


def print_warp():
    """Compare with elastix, on warps that no constant was set on."""
    names = 'mni152/t2', 'ms26/flair', 'mni152/pd', 'glioma6692/t2'
    rows = []
    for number, name in enumerate(names):
        t1, other = (
            at_2_mm(scan(n)) for n in (name.split('/')[0] + '/t1', name)
        )
        size = (15, 25) if number < 2 else (10, 20)
        image, starts, ends = misplaced.bent(
            t1, other, *size, np.random.default_rng(500 + number)
        )
        if not number:
            nf.register(image, t1, 'deformable')
        found, ours = timed(nf.register, image, t1, 'deformable')
        field, theirs = elastix(image, t1, 'rigid', 'bspline')
        voxels = mapped(np.linalg.inv(t1.affine), starts).T
        moves = [
            ndimage.map_coordinates(f, voxels, order=1)
            for f in np.moveaxis(field, -1, 0)
        ]
        misses = starts, mapped(found, starts), starts + np.transpose(moves)
        before, *after = np.linalg.norm(misses - ends, axis=-1).mean(axis=1)
        print(f'{name}: {before:.2f} mm; ours, elastix:', np.round(after, 2))
        rows.append([after[0], ours, after[1], theirs])
    print_beside_elastix('Warped brains', rows)


def print_limb():
    """Give the Dice of fat in a T1 and a CT, and the tumour's volume."""
    rows = []
    for t1, ct, tumour in patients('t1', 'ct', 'ct_tumour_mask'):
        with warnings.catch_warnings(action='ignore'):
            fits = [
                nf.register(ct, t1, m) for m in ('none', 'rigid', 'deformable')
            ]
        fat, row = t1.data > 0.62 * np.percentile(t1.data, 97), []
        for fit in fits:
            values = resampled(ct, t1, fit).data
            own, other = (
                fat & np.isfinite(values),
                (values > -300) & (values < -35),
            )
            row.append(2 * (own & other).sum() / (own.sum() + other.sum()))
        # On the CT's grid, since a T1 may not hold all of the tumour.
        volumes = [np.nansum(resampled(tumour, ct, f).data) for f in fits[::2]]
        rows.append([*row, volumes[1] / volumes[0]])
    print('Dice as scanned, rigid and deformable; ratio of tumour volumes')
    print(np.round(rows, 3), 'mean', np.mean(rows, axis=0).round(3))


def print_far():
    """Move each CT 223 mm from its T1, and compare with the fit from near."""
    away = motion((0, 0, 0), (-60, 45, -210), np.zeros(3))
    for starts in None, [None, 'z0']:
        misses = []
        for t1, ct in patients('t1', 'ct'):
            fuse = partial(nf.fuse_images, registration='rigid', lazy=True)
            with warnings.catch_warnings(action='ignore'):
                near = away @ nf.register(ct, t1)
                try:
                    recipe = fuse([t1, placed(ct, away)], starts=starts).recipe
                except nf.FusionError:
                    continue
            misses.append(error(recipe.transforms[1], near, tissue_points(t1)))
        print(f'starts={starts}: {len(misses)} fitted,', np.round(misses, 1))


def patients(*names):
    """Return scans of each sarcoma patient, whose PET fits the CT."""
    folders = sorted((datasets.folder() / 'volumes').glob('sts*'))
    return [[scan(f'{f.name}/{name}') for name in names] for f in folders]


def directions(count, seed):
    ways = np.random.default_rng(seed).normal(size=(count, 3))
    return ways / np.linalg.norm(ways, axis=1, keepdims=True)


def displaced(image, shift, rotation_degrees=(0, 0, 0)):
    offset = motion(rotation_degrees, shift, centre(image))
    return replace(image, affine=offset @ image.affine)


def print_check():
    """Count the flagged scans, along the axes and in 20 other directions."""

    def count(pairs):
        flags = [nf.check_alignment(pair)[1].suspect for pair in pairs]
        return f'{sum(flags)} of {len(flags)}'

    ways = [*np.eye(3), *-np.eye(3), *directions(20, 1)]
    scans, (t1, t2) = patients('ct', 'pet'), head_scans()
    pets = [[ct, displaced(pet, 20 * w)] for ct, pet in scans for w in ways]
    heads = [
        [t1, displaced(t2, 8 * way, 5 * axis)]
        for way, axis in zip(ways, directions(len(ways), 2), strict=True)
    ]
    print(f'PETs flagged: {count(scans)} unmoved, {count(pets)} moved 20 mm')
    print(
        f'ms01 T2 flagged: {count([[t1, t2]])} unmoved, {count(heads)} moved '
        '8 mm and 5 degrees'
    )
    nf.fuse_images(scans[0])
    shares = [
        timed(nf.check_alignment, pair)[1] / timed(nf.fuse_images, pair)[1]
        for pair in [*scans, [t1, t2]]
    ]
    print('CPU time of the check, in % of fusing:', np.round(shares, 3) * 100)


def print_pet():
    """Give the mean distance from where the scanner put each PET."""
    for length in 0, 30:
        outcomes = [
            outcome(
                ct,
                displaced(pet, shift),
                motion((0, 0, 0), shift, np.zeros(3)),
                tissue_points(ct),
            )
            for seed, (ct, pet) in enumerate(patients('ct', 'pet'))
            for shift in length
            * directions(PET_OFFSETS if length else 1, seed)
        ]
        print(f'PETs moved by {length} mm: {summary(outcomes)}')


def aligned_frames(frames):
    return align(lay_out(frames, registration='scale-shift', coplanar=True))


def focus_shifts():
    """Return the pixels between neighbouring frames, before and after."""
    frames = focus_stack()
    aligned = aligned_frames(frames)
    return [
        [residual_shift(a, b) for a, b in pairwise(map(np.asarray, arrays))]
        for arrays in ([f.data for f in frames], aligned.arrays)
    ]


def residual_shift(first, second, side=128, count=12):
    """Median shift of the tiles that match best, at whatever shift.

    Elsewhere one frame is out of focus, and its rings match by accident.
    """
    a, b = (
        ndimage.gaussian_laplace(frame[..., 1].astype(np.float32), 2)
        for frame in (first, second)
    )
    tiles = [
        np.s_[y : y + side, x : x + side]
        for y in range(side, a.shape[0] - 2 * side + 1, side)
        for x in range(side, a.shape[1] - 2 * side + 1, side)
    ]
    window = np.outer(np.hanning(side), np.hanning(side))
    matches = [
        phase_cross_correlation(
            a[tile] * window,
            b[tile] * window,
            upsample_factor=50,
            normalization=None,
        )
        for tile in tiles
    ]
    best = sorted(matches, key=lambda match: match[1])[:count]
    return np.median([np.hypot(*shift) for shift, *_ in best])


def dicom():
    source = nf.read(datasets.folder() / 'formats/dicom/ct_tilt/01.dcm')
    volume = nf.SpatialImage(
        np.broadcast_to(np.asarray(source.data), (300, 512, 512)),
        source.affine[:, [2, 0, 1, 3]],
        metadata=source.metadata,
    )

    def read_with_itk():
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path))
        return sitk.ReadImage(files)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, 'series.dcm')
        write = partial(nf.write, path, volume)
        yield 'Write 300 DICOM slices of 512x512', write
        yield 'Read them', lambda: in_memory(nf.read(path))
        yield 'Read them with SimpleITK (memory not seen)', read_with_itk


def print_focus():
    before, after = np.round(focus_shifts(), 2)
    print(
        f'Focus stack, px between neighbours: {before} before, {after} after'
    )


if __name__ == '__main__':
    parts = {
        'search': print_search,
        'warp': print_warp,
        'limb': print_limb,
        'far': print_far,
        'check': print_check,
        'pet': print_pet,
        'brain': print_brain,
        'focus': print_focus,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
