"""The GPU's way through the engine, with NumPy standing in for CuPy.

Like CuPy's, the stand-in's arrays refuse to mix with NumPy's, or to become one
unasked. That says nothing about CuPy itself or about a card.
"""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
from engine_scenes import anatomy, noisy, psnr, uptake
from numpy.lib.mixins import NDArrayOperatorsMixin

import napari_nsst_fusion as nf
from napari_nsst_fusion import device


class OnDevice(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None
    waits = 0

    def __init__(self, values):
        self.values = np.asarray(values)

    def get(self):
        OnDevice.waits += 1
        return self.values.copy()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self.values)

    def __array__(self, *_, **__):
        raise TypeError('An array on the device was taken for one of NumPy.')

    def __getattr__(self, name):
        if name.startswith('_'):
            raise AttributeError(name)
        return on_device(getattr(self.values, name))

    def __getitem__(self, index):
        return on_device(self.values.__getitem__)(index)

    def __setitem__(self, index, values):
        on_device(self.values.__setitem__)(index, values)

    def __array_ufunc__(self, ufunc, method, *given, **named):
        return on_device(getattr(ufunc, method))(*given, **named)

    def __array_function__(self, function, _, given, named):
        return on_device(function)(*given, **named)


def unwrapped(value):
    assert not isinstance(value, np.ndarray), 'a host array'
    if isinstance(value, list | tuple):
        return type(value)(map(unwrapped, value))
    return value.values if isinstance(value, OnDevice) else value


def on_device(value):
    """Return an array, or a function of arrays, as CuPy would have it."""
    if isinstance(value, np.ndarray | np.generic):
        return OnDevice(value)
    if isinstance(value, type) or not callable(value):
        return value
    return lambda *given, **named: on_device(
        value(*unwrapped(given), **{k: unwrapped(v) for k, v in named.items()})
    )


class Library:
    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        return on_device(getattr(self.module, name))

    def asarray(self, values, dtype=None):
        return OnDevice(np.array(getattr(values, 'values', values), dtype))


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
    monkeypatch.setattr(device, '_gpu_fault', lambda: None)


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


def test_named_contrasts_and_their_map_agree_with_the_cpu():
    scans = [
        nf.SpatialImage(1000 * noisy(anatomy(seed), seed=seed), name=name)
        for seed, name in enumerate(['t1', 'flair'])
    ]
    found, expected = (
        nf.fuse_images(scans, source_map=True, device=name).compute()
        for name in ('gpu', 'cpu')
    )
    assert psnr(found.image.data, expected.image.data) > 60
    assert (found.source_map.data == expected.source_map.data).mean() > 0.99


@pytest.mark.parametrize('preset', ['multimodal', 'focus'])
def test_arrays_on_the_device_give_one_there(preset):
    pair = sources(3)
    fused = nf.fuse([*map(OnDevice, pair)], preset=preset).get()
    assert psnr(*np.nan_to_num([fused, nf.fuse(pair, preset=preset)])) > 60


def test_the_transform_stays_on_the_device():
    found = nf.nsst(OnDevice(plane := anatomy()))
    np.testing.assert_allclose(nf.insst(found).get(), plane, atol=1e-5)


@pytest.mark.parametrize('preset', ['focus', 'views', 'overlay'])
def test_other_methods_run_on_the_cpu_and_say_so(preset):
    pair = sources(3)
    with pytest.warns(nf.FusionWarning, match=f'{preset}, .* on the CPU'):
        fused = nf.fuse(pair, preset=preset, device='gpu')
    np.testing.assert_array_equal(fused, nf.fuse(pair, preset=preset))
