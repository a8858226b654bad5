"""Compile every kernel for CUDA, which needs numba-cuda but no card."""

import gc
import importlib
import pkgutil
import sys
import warnings
from unittest import mock

import numpy as np
from napari_nsst_fusion.methods.shearlet.detail import STREAMS
from numba import cuda

import napari_nsst_fusion as nf
from napari_nsst_fusion.compiled.kernels import Kernel
from napari_nsst_fusion.device.gpu import shared_among_threads
from napari_nsst_fusion.options import PRESETS
from napari_nsst_fusion.plugin.phantom import head_phantom
from napari_nsst_fusion.statistics.rician import RicianFloor
from napari_nsst_fusion.statistics.shrinkage import MapShrinkage
from napari_nsst_fusion.statistics.student import StudentT

AMPERE = (8, 0)


def call_every_kernel() -> None:
    """Fuse on the CPU, which shows the types that each kernel is given."""
    rng = np.random.default_rng(0)
    scans = head_phantom(spacing=6)
    noisy = [0.5 + rng.normal(0, 0.05, (96, 96)) for _ in range(2)]
    for preset in PRESETS:
        nf.fuse_images(scans, preset=preset, source_map=True)
        nf.fuse(noisy, preset=preset)
    nf.fuse(noisy, weights=[1, 0.5])
    nf.fuse(noisy, rule='absolute-max')
    nf.fuse([noisy[0], np.where(np.eye(96), np.nan, noisy[1])])
    RicianFloor(0, 0.1).remove(np.ones((1, 32, 32), np.float32))
    # A GPU stores its bands, which the CPU mostly streams.
    with mock.patch.dict(STREAMS, clear=True):
        nf.fuse_images(scans, source_map=True)
        nf.fuse(noisy)
    # The CPU takes this way only for what does not fill its vectors.
    MapShrinkage(StudentT(3, 0, 1), 1).apply(np.ones(1, np.complex64))
    frames = rng.random((3, 32, 32, 3))
    images = [nf.SpatialImage(frame, axes='yxs') for frame in frames]
    nf.fuse_images(images)


def main() -> None:
    warnings.simplefilter('ignore', nf.FusionWarning)
    for module in pkgutil.walk_packages(nf.__path__, f'{nf.__name__}.'):
        if '.plugin' not in module.name and '__main__' not in module.name:
            importlib.import_module(module.name)
    call_every_kernel()
    kernels = [each for each in gc.get_objects() if type(each) is Kernel]
    for kernel in kernels:
        if not kernel.on_cpu.signatures:
            sys.exit(f'Add a fusion that calls {kernel.function.__name__}.')
        for types in kernel.on_cpu.signatures:
            shared = shared_among_threads(kernel.function)
            cuda.compile_ptx(shared, types, cc=AMPERE)
    print(f'{len(kernels)} kernels compile for CUDA.')


if __name__ == '__main__':
    # Device functions ask the card what to compile for.
    card = mock.Mock(compute_capability=AMPERE)
    with mock.patch('numba.cuda.dispatcher.get_current_device', lambda: card):
        main()
