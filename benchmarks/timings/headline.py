"""Both shearlet presets beside the fastest peer, on real images."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from unittest import mock

import datasets
import numpy as np
from numba.core.codegen import get_host_cpu_features

import napari_nsst_fusion as nf

from . import peers, scenes
from .meters import best_times, milliseconds, one_thread, size

PRESETS = ('paper', 'multimodal')
ROUNDS = 8
#: The least that most laptops have; numba reads it as it is imported.
AVX2 = {'NUMBA_CPU_NAME': 'x86-64-v3', 'NUMBA_CPU_FEATURES': ''}


def volumes():
    """Return pairs of volumes by name, in planes of 256 or 1024 pixels."""
    atlas = datasets.atlas_pairs().values()
    frames = [datasets.load(f'focus/pcb/pcb_00{n}.jpg') for n in (2, 5)]
    return {
        'atlas scans': list(map(np.stack, zip(*atlas, strict=True))),
        'photographs': [_cut(frame, 256) for frame in frames],
        'made-up, with noise': scenes.sources((48, 256, 256)),
        'large photographs': [_cut(frame, 1024, 512) for frame in frames],
        'large, made-up, with noise': scenes.sources((6, 1024, 1024)),
    }


def _cut(frame, side, step=None):
    windows = np.lib.stride_tricks.sliding_window_view(frame, (side, side))
    return windows[:: step or side, :: step or side].reshape(-1, side, side)


def _repeat(job, count):
    for _ in range(count):
        job()


def seconds_per_plane():
    found = {}
    with one_thread():
        for name, pair in volumes().items():
            count, side, _ = pair[0].shape
            jobs = {p: partial(nf.fuse, pair, preset=p) for p in PRESETS}
            # A short job finds a quiet spell more easily, so the peer's is
            # repeated to last about as long as ours.
            peer, repeats = peers.alpha_transform(side), max(count // 6, 1)
            jobs['peer'] = partial(_repeat, peer, repeats)
            times = best_times(jobs, ROUNDS)
            own = [times[preset] / count for preset in PRESETS]
            found[name, size(pair[0].shape)] = times['peer'] / repeats, *own
    return found


def measure():
    runs = {'own': {}}
    if '+avx512f' in get_host_cpu_features():
        runs = {'AVX2': AVX2, 'AVX-512': {}}
    for vectors, settings in runs.items():
        with (
            mock.patch.dict(os.environ, settings),
            ProcessPoolExecutor(1, get_context('spawn')) as fresh,
        ):
            found = fresh.submit(seconds_per_plane).result()
        for (name, shape), (peer, *own) in found.items():
            yield {
                'Vectors': vectors,
                'Pair': f'{name}, {shape}',
                'Peer, ms a plane': milliseconds(peer),
            } | {
                f'`{preset}`, times as fast': f'{peer / seconds:.1f}'
                for preset, seconds in zip(PRESETS, own, strict=True)
            }
