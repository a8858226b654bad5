from dataclasses import replace

import numpy as np
import oracle
import pytest
from engine_scenes import anatomy

import napari_nsst_fusion as nf
from napari_nsst_fusion.transform.bands import (
    band_of,
    planes_of,
    spectra_of,
    synthesise,
    zero_spectra,
)
from napari_nsst_fusion.transform.bank import filter_bank
from napari_nsst_fusion.transform.borders import mirror_padded
from napari_nsst_fusion.transform.fft.library_fft import LibraryFft
from napari_nsst_fusion.transform.holes import filled

SHAPES = [(1, 1), (1, 9), (2, 2), (3, 5), (31, 37), (33, 48), (60, 64)]
DIRECTIONS = [(6, 10), (2,), (4, 2, 8, 16)]


@pytest.mark.parametrize('directions', DIRECTIONS)
@pytest.mark.parametrize('shape', SHAPES)
def test_the_plane_comes_back_and_its_energy_is_kept(rng, shape, directions):
    plane = rng.random(shape)
    found = nf.nsst(plane, directions=directions)
    assert [scale.shape for scale in found.bands] == [
        (count, *shape) for count in directions
    ]
    assert found.bands[0].dtype == np.complex64
    np.testing.assert_allclose(nf.insst(found), plane, atol=1e-5)
    energy = sum(
        (abs(part) ** 2).sum() for part in [found.lowpass, *found.bands]
    )
    assert energy == pytest.approx((plane**2).sum(), rel=1e-5)


@pytest.mark.parametrize(
    'shape', [(20, 36), (21, 17), (8, 8), (9, 50), (5, 12)]
)
def test_bands_are_those_of_the_oracle(rng, shape):
    plane = rng.random(shape)
    mirrored = np.pad(plane, [(0, n) for n in shape], 'symmetric')
    low, bank = oracle.windows(mirrored.shape, (6, 10))
    found = nf.nsst(plane)
    for ours, window in zip(
        [found.lowpass, *found.bands], [low, *bank], strict=True
    ):
        theirs = np.fft.ifft2(np.fft.fft2(mirrored) * window)
        np.testing.assert_allclose(
            ours, theirs[..., : shape[0], : shape[1]], atol=1e-5
        )


@pytest.mark.parametrize('shape', [(21, 17), (9, 50), (5, 12)])
def test_the_inverse_is_the_adjoint_for_changed_bands(rng, shape):
    plane = rng.normal(size=shape)
    found = nf.nsst(plane)
    given = [
        rng.normal(size=b.shape) + 1j * rng.normal(size=b.shape)
        for b in found.bands
    ]
    low = rng.normal(size=shape)
    among_bands = sum(
        map(np.vdot, [found.lowpass, *found.bands], [low, *given])
    )
    restored = nf.insst(replace(found, lowpass=low, bands=given))
    assert np.vdot(plane, restored) == pytest.approx(
        among_bands.real, abs=1e-3
    )


def test_a_shifted_plane_gives_shifted_bands():
    plane = np.pad(anatomy(shape=(40, 40)), 76)
    here, there = nf.nsst(plane), nf.nsst(np.roll(plane, (3, 5), (0, 1)))
    for first, second in zip(here.bands, there.bands, strict=True):
        np.testing.assert_allclose(
            first[:, 60:130, 60:130], second[:, 63:133, 65:135], atol=1e-4
        )


@pytest.mark.parametrize(
    ('along_y', 'along_x', 'scale', 'direction'),
    [
        (0, 0.75, 1, 0),
        (0.75, 0, 1, 5),
        (0.3, 0.75, 1, 1),
        (0.75, -0.3, 1, 6),
        (0, 0.36, 0, 0),
        (0.36, 0.24, 0, 2),
        (0.24, -0.36, 0, 5),
    ],
)
def test_a_grating_lands_in_its_band(along_y, along_x, scale, direction):
    y, x = np.indices((96, 96))
    grating = np.cos(np.pi * (along_y * y + along_x * x))
    inner = [abs(bands[:, 32:64, 32:64]) for bands in nf.nsst(grating).bands]
    total = sum((bands**2).sum() for bands in inner)
    expected = inner[scale][direction]
    assert (expected**2).sum() > 0.75 * total
    # An analytic band's magnitude is the envelope, free of the wave itself.
    assert np.ptp(expected) < 0.05 * expected.mean()


def test_borders_do_not_wrap_around():
    plane = np.zeros((64, 64))
    plane[:, :4] = 1
    assert abs(nf.nsst(plane).bands[-1][..., -8:]).max() < 1e-3


@pytest.mark.parametrize('shape', [(1, 1), (3, 50), (70, 9)])
def test_padding_is_numpys_symmetric(rng, shape):
    planes = rng.random((2, *shape), np.float32)
    (padded,), (_, *inside) = mirror_padded([planes], 16)
    widths = [
        (part.start, length - part.stop)
        for part, length in zip(inside, padded.shape[1:], strict=True)
    ]
    expected = np.pad(planes, [(0, 0), *widths], 'symmetric')
    np.testing.assert_array_equal(padded, expected)


def test_planes_are_filled_each_from_its_own_values():
    planes = np.arange(24, dtype='f4').reshape(4, 2, 3)
    planes[:2, :, 0] = planes[2] = np.nan
    expected = [[1, 1, 2], [7, 7, 8], [0, 0, 0], [18, 19, 20]]
    np.testing.assert_array_equal(filled(planes)[:, 0], expected)


@pytest.mark.parametrize(
    'shape',
    [
        (16, 24),
        (40, 72),
        (120, 256),
        (200, 216),
        (8, 16),
    ],
)
def test_the_compiled_ffts_equal_scipy(rng, monkeypatch, shape):
    planes = rng.random((3, *shape), np.float32)

    def through_every_band():
        bank = filter_bank.__wrapped__(shape, (4, 6))
        spectra, total = spectra_of(planes, bank.whole), zero_spectra(planes)
        for window in bank.bands:
            band = band_of(spectra, window)
            yield band.copy()
            yield planes_of(spectra, window)
            band[...] = abs(band.real) + 1j * band.imag
            synthesise(band.imag, window, total)
            synthesise(band, window, total)
        yield band_of(total, bank.whole)

    fast = list(through_every_band())
    monkeypatch.setattr(
        f'{filter_bank.__module__}.fft_under',
        LibraryFft,
    )
    np.testing.assert_allclose(fast, list(through_every_band()), atol=2e-6)


@pytest.mark.parametrize(
    ('plane', 'options', 'cause'),
    [
        (np.zeros((4, 4, 4)), {}, 'one plane'),
        (np.zeros((0, 4)), {}, 'one plane'),
        (np.full((4, 4), np.nan), {}, 'NaN'),
        (np.zeros((4, 4)), {'directions': (3,)}, 'even'),
        (np.zeros((4, 4)), {'directions': ()}, 'even'),
    ],
)
def test_bad_input_names_its_cause(plane, options, cause):
    with pytest.raises(nf.FusionError, match=cause):
        nf.nsst(plane, **options)
