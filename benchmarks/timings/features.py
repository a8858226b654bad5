"""Each kind of fusion through each interface, and the transform alone."""

import tempfile
from functools import partial
from unittest import mock

import numpy as np
import scipy.fft

import napari_nsst_fusion as nf
from napari_nsst_fusion.transform import bands
from napari_nsst_fusion.transform.bank import filter_bank
from napari_nsst_fusion.transform.fft import panels
from napari_nsst_fusion.transform.fft.library_fft import LibraryFft

from . import interfaces, scenes
from .meters import best_times, cost, milliseconds, peak_megabytes, size

PLANE, VOLUME, PHOTO = (509, 521), (181, 217, 181), (1536, 2048)
OVERLAY = {'colormap': 'inferno', 'roles': ['anatomical', 'functional']}
#: What is fused, the shape and number of the sources, and the options.
CASES = [
    ('`multimodal`', (256, 256), 2, {}),
    ('`multimodal`', PLANE, 2, {}),
    ('`multimodal`', PLANE, 5, {}),
    ('`multimodal`', VOLUME, 2, {}),
    ('`multimodal`, colour map', VOLUME, 2, OVERLAY),
    ('`multimodal`, three planes', (91, 109, 91), 2, {'three_plane': True}),
    ('`multimodal`, RGB', PHOTO, 2, {'colour': True}),
    ('`paper`', PLANE, 2, {'preset': 'paper'}),
    ('`paper`', VOLUME, 2, {'preset': 'paper'}),
    ('`focus`', PLANE, 2, {'preset': 'focus'}),
    ('`focus`, RGB', PHOTO, 5, {'preset': 'focus', 'colour': True}),
]


def fusion():
    for name, shape, count, options in CASES:
        is_stack = options.get('preset') == 'focus'
        make = scenes.frames if is_stack else scenes.sources
        sources = make(shape, count, options.get('colour', False))
        jobs = {
            'Arrays': interfaces.arrays(sources, **options),
            'dask': interfaces.dask(sources, **options),
            'Layers': interfaces.layers(sources, **options),
        }
        peaks = {}
        for door, job in jobs.items():
            job()
            peaks[door] = peak_megabytes(job)
        with tempfile.TemporaryDirectory() as folder:
            words = interfaces.command_arguments(folder, sources, **options)
            peaks['Command'] = interfaces.command_megabytes(words)
            jobs['Command'] = partial(
                interfaces.run, interfaces.COMMAND, *words
            )
            seconds = best_times(jobs, rounds=2)
        yield {'Fusion': name, 'Sources': f'{count} of {size(shape)}'} | {
            f'{door}, ms (MB)': f'{milliseconds(seconds[door])} ({peak})'
            for door, peak in peaks.items()
        }


def transform():
    for shape in ((256, 256), PLANE, (1024, 1024)):
        (plane,) = scenes.sources(shape, 1)
        jobs = {
            '`nsst`': partial(nf.nsst, plane),
            '`insst`': partial(nf.insst, nf.nsst(plane)),
        }
        for name, job in jobs.items():
            yield {'Call': name, 'Plane': size(shape), **cost(job)}


def band_fft():
    """Take a pair to the 16 bands and back, with either FFT."""
    for side in (panels.fast_length(n) for n in (280, 540)):
        planes = np.array(scenes.sources((side, side)))
        # Past the cache, as a bank's layout decides which FFT it gets.
        make_bank = partial(filter_bank.__wrapped__, (side, side), (6, 10))
        banks = {'Compiled, ms': make_bank()}
        with mock.patch(
            f'{filter_bank.__module__}.fft_under',
            LibraryFft,
        ):
            banks['scipy.fft path, ms'] = make_bank()
        jobs = {n: partial(round_trip, planes, b) for n, b in banks.items()}
        jobs['Its FFTs alone, ms'] = partial(
            bare_ffts, planes.astype(np.complex64), 16
        )
        seconds = best_times(jobs, rounds=7)
        yield {'Padded plane': size((side, side))} | {
            name: milliseconds(taken) for name, taken in seconds.items()
        }


def bare_ffts(planes, band_count):
    """What no code on scipy.fft could beat without skipping part of an FFT."""
    spectra = scipy.fft.fft2(planes, norm='ortho')
    for _ in range(band_count):
        scipy.fft.ifft2(spectra, norm='ortho', overwrite_x=True)
        scipy.fft.fft2(spectra[0], norm='ortho', overwrite_x=True)


def round_trip(planes, bank):
    spectra = bands.spectra_of(planes, bank.whole)
    fused = bands.zero_spectra(planes[0])
    for window in bank.bands:
        bands.synthesise(bands.band_of(spectra, window)[0], window, fused)
    return fused
