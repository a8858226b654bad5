"""The GPU's way through the engine, with NumPy standing in for CuPy.

It shows that the reference mixes no host array with the device's. It says
nothing about CuPy itself or about a card.
"""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
from engine_scenes import anatomy, noisy, psnr, uptake

import napari_nsst_fusion as nf
from napari_nsst_fusion.device import gpu
from napari_nsst_fusion.lazy import tiling
from napari_nsst_fusion.methods.shearlet import planes


class OnDevice(np.ndarray):
    __cuda_array_interface__ = None
    waits = 0

    def get(self):
        OnDevice.waits += 1
        return np.array(self)

    def __bool__(self):
        return bool(self.get())

    def tolist(self):
        return self.get().tolist()

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
        outputs = {} if out is None else {'out': on_host(out)}
        result = getattr(ufunc, method)(*on_host(inputs), **outputs, **options)
        return on_device(result)


def on_host(values):
    arrays = [v for v in values if isinstance(v, np.ndarray)]
    assert all(isinstance(a, OnDevice) for a in arrays), 'a host array'
    return tuple(
        np.asarray(v) if isinstance(v, OnDevice) else v for v in values
    )


def on_device(result):
    if isinstance(result, np.ndarray | np.generic):
        return np.asarray(result).view(OnDevice)
    if isinstance(result, list | tuple):
        return [*map(on_device, result)]
    return result


class Library:
    """Gives a module's functions, with their results on the device."""

    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        function = getattr(self.module, name)
        if isinstance(function, type) or not callable(function):
            return function
        return lambda *given, **named: on_device(function(*given, **named))


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    cupy = Library(np)
    cupy.cuda = SimpleNamespace(
        runtime=SimpleNamespace(memGetInfo=lambda: (2**32, 2**32))
    )
    monkeypatch.setitem(sys.modules, 'cupy', cupy)
    monkeypatch.setitem(sys.modules, 'cupyx.scipy.fft', Library(scipy.fft))
    ndimage = Library(scipy.ndimage)
    monkeypatch.setitem(sys.modules, 'cupyx.scipy.ndimage', ndimage)
    for module in (gpu, tiling, planes):
        monkeypatch.setattr(module, 'require_gpu', lambda: cupy)


def sources(depth):
    pair = [
        noisy(np.stack([make(seed, (48, 64)) for seed in range(depth)]))
        for make in (anatomy, uptake)
    ]
    for number, plane in enumerate(pair[1]):
        plane[:, 50 - number % 3 :] = np.nan
    pair[0][:, :5] = pair[1][:, :3] = np.nan
    return pair


@pytest.mark.parametrize(
    'options',
    [
        {'preset': 'paper'},
        {'roles': ['anatomical'] * 2},
        {'roles': ['anatomical', 'functional'], 'colormap': 'inferno'},
    ],
)
def test_it_agrees_with_the_cpu_and_waits_alike_for_any_depth(options):
    waits = []
    for depth in (3, 9):
        pair, OnDevice.waits = sources(depth), 0
        fused = nf.fuse(pair, device='gpu', **options)
        waits.append(OnDevice.waits)
        expected = nf.fuse(pair, **options)
        np.testing.assert_array_equal(np.isnan(fused), np.isnan(expected))
        assert psnr(*np.nan_to_num([fused, expected])) > 60
    assert 0 < waits[0] == waits[1]
