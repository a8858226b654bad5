import numpy as np
import pytest
from engine_scenes import anatomy, disc, noisy
from scipy import ndimage, stats

from napari_nsst_fusion.statistics.deconvolution import fit_noisy_student_t
from napari_nsst_fusion.statistics.histogram import Histogram
from napari_nsst_fusion.statistics.model import paper_denoiser
from napari_nsst_fusion.statistics.noise import correlated_noise, white_noise
from napari_nsst_fusion.statistics.shrinkage import MapShrinkage
from napari_nsst_fusion.statistics.student import StudentT, fit_student_t
from napari_nsst_fusion.transform.bank import filter_bank


def histogram_of(samples):
    pairs = samples.astype('f4').view('c8')
    return Histogram.of(pairs, np.arange(pairs.size))


@pytest.mark.parametrize('dof', [1.3, 3, 10])
def test_the_fit_agrees_with_scipy(rng, dof):
    samples = stats.t.rvs(dof, 0.002, 0.01, size=8000, random_state=rng)
    expected = stats.t.fit(samples, dof, loc=0.002, scale=0.01)
    np.testing.assert_allclose(fit_student_t(samples), expected, rtol=2e-3)
    binned = fit_student_t(
        *histogram_of(samples).weighted_values(), tolerance=1e-3
    )
    np.testing.assert_allclose(binned, expected, rtol=0.02)


def test_the_fit_stays_within_bounds(rng):
    assert fit_student_t(rng.uniform(size=2000)).dof == 100
    assert (
        fit_student_t(stats.t.rvs(0.4, size=2000, random_state=rng)).dof == 1
    )
    assert fit_student_t(np.r_[np.zeros(900), rng.normal(size=100)]).scale > 0
    assert fit_student_t(np.full(8, 2.0)) == (100, 2, 0)


@pytest.mark.parametrize(('dof', 'scale'), [(1.5, 0.005), (3, 0.02)])
def test_the_noise_aware_fit_sees_through_noise(rng, dof, scale):
    clean = stats.t.rvs(dof, 0, scale, size=100_000, random_state=rng)
    samples = clean + rng.normal(0, 0.02, clean.size)
    prior = fit_noisy_student_t(histogram_of(samples), 0.02)
    assert prior.dof == pytest.approx(dof, rel=0.2)
    assert prior.scale == pytest.approx(scale, rel=0.2)
    assert fit_student_t(samples).scale > 1.3 * scale


@pytest.mark.parametrize(
    ('dof', 'scale', 'three_roots'),
    [
        (1, 1, False),
        (3, 1, False),
        (100, 1, False),
        (2, 30, False),
        (1, 0.51, False),
        (1, 0.45, True),
        (1, 0.1, True),
        (3, 0.01, True),
        (100, 0.1, True),
    ],
)
def test_shrinkage_minimises_the_posterior_cost(dof, scale, three_roots):
    noise, location = 0.02, 0.004
    seen = np.linspace(-25, 25, 602) * noise
    trials = np.linspace(-26, 26, 26_001) * noise + location
    cost = (seen[:, None] - trials) ** 2 / (2 * noise**2)
    cost -= stats.t.logpdf(trials, dof, location, scale * noise)
    dips = (cost[:, 1:-1] < cost[:, :-2]) & (cost[:, 1:-1] < cost[:, 2:])
    assert (dips.sum(axis=1).max() == 2) == three_roots

    prior = StudentT(dof, location, scale * noise)
    band = seen.astype('f4').view('c8')
    estimates = MapShrinkage(prior, noise).shrunk(band).view('f4')
    np.testing.assert_allclose(
        estimates, trials[cost.argmin(axis=1)], atol=0.01 * noise
    )


@pytest.mark.parametrize('scale', [0.01, 0.5, 1, 300])
def test_whole_vectors_shrink_as_single_numbers_do(rng, scale):
    seen = rng.standard_cauchy(2 * 1041).astype('f4')
    seen[:3] = 0, 1e9, -1e9
    shrinkage = MapShrinkage(StudentT(1, 0.1, scale), 1.0)
    singly, by_vector = (
        shrinkage.shrunk(own.view('c8')).view('f4')
        for own in (seen, seen[:-2])
    )
    np.testing.assert_allclose(by_vector, singly[:-2], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(by_vector[1:3], seen[1:3], rtol=1e-5)


def test_the_median_estimate_reads_noise_and_not_masked_background():
    planes = noisy(np.full((1, 128, 128), 0.5)).astype('f4')
    planes *= disc((128, 128), 45)
    gain = filter_bank((160, 160), (6, 10)).bands[-1].noise_gain
    assert paper_denoiser(planes, (6, 10)).bands[
        -1
    ].noise / gain == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize('kind', ['white', 'masked', 'missing', 'rician'])
def test_quiet_blocks_give_the_noise_level(kind):
    inside = disc((192, 192), 70)
    head = anatomy(shape=(192, 192)) * inside
    plane = {
        'white': noisy(head),
        'masked': noisy(head) * inside,
        'missing': np.where(inside, noisy(head), np.nan),
        'rician': np.hypot(noisy(head), noisy(0 * head, seed=1)),
    }[kind]
    assert white_noise(plane[None].astype('f4')) == pytest.approx(
        0.05, rel=0.12
    )


def test_clean_anatomy_has_no_noise_to_remove():
    planes = anatomy()[None]
    assert white_noise(planes) < 0.5 / 255
    assert correlated_noise(planes) is None


def test_smoothed_noise_is_found_in_the_background(rng):
    inside = disc((256, 256), 80)
    noise = ndimage.zoom(rng.normal(0, 0.05, (128, 128)), 2, order=1)
    sample = correlated_noise(
        (anatomy(shape=(256, 256)) * inside + noise)[None]
    )
    assert sample.where[0][~inside].mean() > 0.3
    assert sample.where[0][inside].mean() < 0.01
