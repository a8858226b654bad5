"""The libraries that work on an array, wherever it lives."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

#: A NumPy, dask or CuPy array.
Array = Any


def on_gpu(array: Array) -> bool:
    return hasattr(array, '__cuda_array_interface__')


def library(array: Array) -> Any:
    """Return `numpy` or `cupy`."""
    return importlib.import_module('cupy') if on_gpu(array) else np


def fft_module(array: Array) -> Any:
    """Return `scipy.fft`, or CuPy's counterpart."""
    package = 'cupyx.scipy' if on_gpu(array) else 'scipy'
    return importlib.import_module(f'{package}.fft')


def ndimage_module(array: Array) -> Any:
    """Return `scipy.ndimage`, or CuPy's counterpart."""
    package = 'cupyx.scipy' if on_gpu(array) else 'scipy'
    return importlib.import_module(f'{package}.ndimage')


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)
