"""Arrays in main memory and on a GPU, which are NumPy's and CuPy's."""

from __future__ import annotations

import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .errors import FusionError, Keyword

#: A NumPy, dask or CuPy array.
Array = Any
#: Held while a batch is on the card, since one is sized to fill it.
ONE_BATCH = threading.Lock()
#: Spectra, bands and FFT workspace, with room to spare.
_BYTES_PER_SOURCE_PIXEL = 256


def on_gpu(array: Array) -> bool:
    return hasattr(array, '__cuda_array_interface__')


def library(array: Array) -> Any:
    """Return `numpy` or `cupy`."""
    return import_module('cupy') if on_gpu(array) else np


def scipy_module(name: str, array: Array) -> Any:
    """Return a module of SciPy, such as 'fft', or CuPy's counterpart."""
    package = 'cupyx.scipy' if on_gpu(array) else 'scipy'
    return import_module(f'{package}.{name}')


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def available_devices() -> tuple[str, ...]:
    """Return the values of `device` that this installation may serve."""
    return ('cpu', 'gpu') if find_spec('cupy') else ('cpu',)


def require_gpu() -> Any:
    """Return `cupy`, or say what keeps the GPU from being used."""
    if fault := _gpu_fault():
        raise FusionError(f'{fault}, or use ', Keyword('device', 'cpu'), '.')
    return import_module('cupy')


def batch_pixels(sources: int) -> int:
    """Return how many pixels of each source to work on at once."""
    _, total = require_gpu().cuda.runtime.memGetInfo()
    return total // 2 // (_BYTES_PER_SOURCE_PIXEL * sources)


def _gpu_fault() -> str | None:
    if 'gpu' not in available_devices():
        return 'The GPU needs CuPy; install the "gpu" extra'
    try:
        # With no card this raises, as it does with no driver.
        import_module('cupy').cuda.runtime.getDeviceCount()
    except RuntimeError:
        return 'CuPy finds no usable GPU; check the driver with nvidia-smi'
    try:
        import_module('cupy.cuda.cufft')
    except (ImportError, OSError, RuntimeError):
        return 'CuPy finds no cuFFT library; install the "gpu" extra'
    return None
