"""How well, and how fast, the `focus` preset projects stacks.

    python benchmarks/focus.py [STUDY ...]

prints the tables of focus.md and writes them into it. The studies are
photographs, fluorescence, puncta, faults, heights and speed.
"""

import sys
import time
from functools import partial

import datasets
import focus_scenes as scenes
import imageio.v3 as iio
import numpy as np
from baselines import CONTROLS
from reporting import publish_table
from scipy import ndimage
from skimage import data, feature
from timings.meters import one_thread

import napari_nsst_fusion as nf

publish = partial(publish_table, 'focus.md')
PHOTONS = (1000, 100, 20)


def focus(stack):
    return nf.fuse(list(stack), preset='focus')


def focusweave(stack, top=1):
    """Run it at 16 bits, with the value `top` as white."""
    return CONTROLS['focusweave']([frame / top for frame in stack]) * top


PROJECTIONS = {
    '`focus`': focus,
    'focusweave, as recorded': partial(focusweave, top=65535),
    'focusweave, stretched': lambda stack: focusweave(stack, stack.max()),
    'maximum': lambda stack: stack.max(axis=0),
}


def psnr(picture, truth, peak=1):
    return 10 * np.log10(peak**2 / np.mean((picture - truth) ** 2))


def mean_row(name, scores, digits=1):
    return [name, *(f'{v:.{digits}f}' for v in np.mean(scores, axis=0))]


def photographs():
    methods = {
        '`focus`': focus,
        'focusweave': focusweave,
        'guided filter': CONTROLS['guided filter'],
    }
    edges = [
        [
            nf.score(pair, np.clip(method(pair), 0, 1), metrics='qabf')['qabf']
            for method in methods.values()
        ]
        for pair in datasets.lytro().values()
    ]
    rows = [mean_row('Lytro pairs, Q^AB/F', edges, 4)]
    truths = [
        data.coins() / 255,
        data.cat().mean(axis=2) / 255,
        data.brick() / 255,
        data.coffee().mean(axis=2) / 255,
    ]
    rng = np.random.default_rng(0)
    for frames, relief in [
        (2, 'terraces'),
        (5, 'terraces'),
        (6, 'hills'),
        (10, 'slope'),
    ]:
        scores = []
        for truth in truths:
            stack = list(scenes.photographs(truth, frames, relief, rng))
            scores.append([psnr(m(stack), truth) for m in methods.values()])
        rows.append(mean_row(f'{frames} frames of {relief}, dB', scores))
    publish('photographs', ['', *methods], rows)


def specimens(photons):
    """Yield noisy stacks, each with its sharp picture and its depth."""
    rng = np.random.default_rng(1)
    for specimen in (
        scenes.filaments(rng),
        scenes.filaments(rng),
        data.grass()[:256, :256],
        data.gravel()[:256, :256],
    ):
        yield scenes.fluorescence(specimen, photons, rng)


def fluorescence():
    rows = [
        mean_row(
            f'{photons} photons, dB',
            [
                [psnr(m(stack), sharp, photons) for m in PROJECTIONS.values()]
                for stack, sharp, _ in specimens(photons)
            ],
        )
        for photons in PHOTONS
    ]
    publish('fluorescence', ['', *PROJECTIONS], rows)


def puncta():
    rng, rows = np.random.default_rng(1), []
    for count, brightness in (400, 1500), (400, 150):
        stack, sharp, places = scenes.puncta(count, brightness, rng)
        cases = [(stack, scenes.contrast(sharp, places), places)]
        name = f'{count} made-up puncta of up to {brightness} photons'
        rows.append([name, *_lost(cases, scenes.contrast)])

    def smoothed_contrast(picture, places):
        smooth = ndimage.gaussian_filter(picture.astype(float), 1)
        return scenes.contrast(smooth, places)

    image = nf.read(datasets.folder() / 'microscopy/xyzc_16bit__spots.tif')
    cases = []
    for channel in range(image.length('c')):
        stack = np.asarray(image.sliced('c', channel).data)
        brightest = stack.max(axis=0)
        places = _spots_in(brightest.astype(float))
        cases.append((stack, smoothed_contrast(brightest, places), places))
    name = f'{sum(len(true) for _, true, _ in cases)} spots of a real stack'
    rows.append([name, *_lost(cases, smoothed_contrast)])
    publish('puncta', ['Under half contrast', *PROJECTIONS], rows)


def _spots_in(picture):
    """Find the peaks that stand five deviations above the background."""
    blobs = np.subtract(*(ndimage.gaussian_filter(picture, s) for s in (1, 3)))
    deviation = 1.48 * np.median(abs(blobs - np.median(blobs)))
    peaks = feature.peak_local_max(
        blobs, 2, threshold_abs=5 * deviation, exclude_border=False
    )
    return tuple(peaks.T)


def _lost(cases, contrast):
    for method in PROJECTIONS.values():
        yield sum(
            int((contrast(method(stack), places) < true / 2).sum())
            for stack, true, places in cases
        )


def faults():
    envelopes, nuclei = (
        np.asarray(nf.read(datasets.folder() / 'microscopy' / name).data)
        for name in (
            'xyz_nuclear_envelope_drosophila.tif',
            'xyz_8bit__nuclei_autothresh.tif',
        )
    )
    smooth = ndimage.gaussian_filter(nuclei.astype(float), 1.5)
    z, y, x = feature.peak_local_max(
        smooth, 2, threshold_abs=12, exclude_border=False
    ).T
    middles = ndimage.uniform_filter(nuclei.astype(float), (1, 5, 5))[z, y, x]
    peaks, lost = ['False peaks'], [f'Lost or hollow, of {len(z)} nuclei']
    for method in PROJECTIONS.values():
        peaks.append(_peaks_in(method(envelopes).astype(float)))
        kept = ndimage.uniform_filter(method(nuclei).astype(float), 5)[y, x]
        lost.append(int((kept < middles / 2).sum()))
    publish('faults', ['', *PROJECTIONS], [peaks, lost])


def _peaks_in(picture):
    """Count the peaks that stand five deviations above the median around."""
    rise = ndimage.gaussian_filter(picture, 0.7)
    rise -= ndimage.median_filter(picture, 7)
    deviation = 1.4826 * np.median(abs(rise - np.median(rise)))
    tops = rise == ndimage.maximum_filter(rise, 5)
    return int((rise[tops] > 5 * deviation).sum())


def heights():
    rows = []
    for photons in PHOTONS:
        errors, filled, empty = [], [], []
        for stack, sharp, depth in specimens(photons):
            image = nf.SpatialImage(stack)
            result = nf.fuse_images(image, preset='focus', height_map=True)
            found = np.isfinite(result.height_map.data)
            light = (sharp - scenes.OFFSET) / photons
            errors.extend((result.height_map.data - depth)[found])
            filled.extend(found[light > 0.01])
            empty.extend(found[ndimage.maximum_filter(light, 15) < 1e-4])
        rows.append(
            [
                f'{photons} photons',
                f'{np.sqrt(np.mean(np.square(errors))):.2f}',
                *(f'{np.mean(share):.1%}' for share in (filled, empty)),
            ]
        )
    header = [
        '',
        'RMS error, planes',
        'Specimen with a height',
        'Background with a height',
    ]
    publish('heights', header, rows)


def _picture_alone(images, registration):
    """Leave the aligned frames lazy, as the dock and the command line do."""
    result = nf.fuse_images(
        images, preset='focus', registration=registration, lazy=True
    )
    return result.compute(sources=())


def _processor_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def speed():
    import focusweave as peer

    rows = []
    for name in 'pcb', 'algae':
        paths = sorted((datasets.folder() / 'focus' / name).iterdir())[:6]
        frames = list(map(iio.imread, paths))
        images = [nf.SpatialImage(frame, axes='yxs') for frame in frames]
        for registration in 'none', 'similarity':
            config = peer.FocusStackConfig(
                images=frames, no_align=registration == 'none', workers=1
            )
            jobs = (
                partial(_picture_alone, images, registration),
                partial(peer.run, config),
            )
            with one_thread():
                runs = [list(map(_processor_seconds, jobs)) for _ in range(3)]
            ours, theirs = np.min(runs, axis=0)
            seconds = (f'{value:.2f}' for value in (ours, theirs))
            rows.append(
                [f'`{name}`', registration, *seconds, f'{theirs / ours:.1f}']
            )
    header = ['Stack', 'Registration', '`focus`, s', 'focusweave, s', 'Ratio']
    publish('speed', header, rows)


if __name__ == '__main__':
    studies = {
        study.__name__: study
        for study in (
            photographs,
            fluorescence,
            puncta,
            faults,
            heights,
            speed,
        )
    }
    for name in sys.argv[1:] or studies:
        studies[name]()
