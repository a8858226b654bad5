"""The experiments of Jabason et al. (2019), on the public data we have.

    python benchmarks/jabason.py [fits] [rules] [noise] [pairs] [many] [sweep]

Runs the named studies, or all, and rewrites their tables and charts in
papers.md. Only `sweep` measures time.
"""

import argparse
import itertools
from functools import partial

import baselines
import datasets
import numpy as np
from reporting import best_seconds, chart, publish_chart, publish_table

import napari_nsst_fusion as nf
from napari_nsst_fusion.metrics import METRICS
from napari_nsst_fusion.statistics import goodness
from napari_nsst_fusion.workflow.comparison.checks import spots_kept

KEYS = ('psnr', 'ssim', 'mi', 'entropy', 'qabf')
LABELS = [METRICS[key].label for key in KEYS]
KINDS = {
    't1-t2': 'T1 + T2',
    'ct-mri': 'MR + CT',
    'pet-mri': 'MR + PET',
    'spect-mri': 'MR + SPECT',
}
FAMILIES = (goodness.GAUSSIAN, goodness.STUDENT)
publish = partial(publish_table, 'papers.md')


def ours(sources, preset='paper', **options):
    colour = any(source.ndim == 3 for source in sources)
    return nf.fuse(
        sources,
        preset=preset,
        limits=(0, 1),
        channel_axis=-1 if colour else None,
        **options,
    )


def methods(others):
    return {
        '`paper`': ours,
        '`multimodal`': partial(ours, preset='multimodal'),
        **{n: partial(baselines.per_channel, m) for n, m in others.items()},
    }


def as_saved(fused):
    """Published scores come from 8-bit pictures."""
    return np.rint(np.clip(fused, 0, 1) * 255).astype(np.uint8)


def scored(sources, fused):
    return list(nf.score(sources, as_saved(fused), metrics=KEYS).values())


def scores_of(method, cases):
    return np.array([scored(sources, method(sources)) for sources in cases])


def marked(rows):
    """Put the highest number of each column in bold."""
    best = np.max(rows, axis=0)
    return [
        [
            f'**{v:.3f}**' if v == top else v
            for v, top in zip(row, best, strict=True)
        ]
        for row in rows
    ]


def fits():
    """Table 1 and the P-P plots of Figure 7."""
    pet = datasets.atlas_pairs(['pet-mri']).values()
    spect = datasets.atlas_pairs(['spect-mri']).values()
    images = {
        'MR': [mr for mr, _ in (*pet, *spect)],
        'PET': [image for _, image in pet],
        'SPECT': [image for _, image in spect],
    }
    figure, axes = chart(3, 4, size=(8, 5.4), sharex=True, sharey=True)
    header, columns, wins = ['Scale', 'Direction'], [], []
    for row, (name, planes) in zip(axes, images.items(), strict=True):
        fitted = [
            [goodness.fit_band(band).fits for band in _band_samples(plane)]
            for plane in planes
        ]
        divergence, likelihood = (
            np.array(
                [
                    [
                        [getattr(band[f], measure) for f in FAMILIES]
                        for band in bands
                    ]
                    for bands in fitted
                ]
            )
            for measure in ('divergence', 'log_likelihood')
        )
        header += [f'{name} GG', f'{name} t']
        columns.append(divergence.mean(axis=0))
        closer, likelier = np.diff(divergence) < 0, np.diff(likelihood) > 0
        wins.append(
            [name, closer.size, int(closer.sum()), int(likelier.sum())]
        )
        samples = _band_samples(planes[0])
        for axis, band in zip(row, (6, 8, 11, 13), strict=True):
            _draw_pp(axis, samples[band], fitted[0][band])
            axis.set_title(f'{name}, fine direction {band - 5}', fontsize=9)
    axes[0, 0].legend(fontsize=7, frameon=False)
    figure.supxlabel('empirical probability')
    figure.supylabel('fitted probability')
    publish_chart(figure, 'jabason-pp')
    bands = [('coarse', n + 1) for n in range(6)]
    bands += [('fine', n + 1) for n in range(10)]
    rows = [
        [*band, *(f'{value:.4f}' for value in values)]
        for band, values in zip(bands, np.hstack(columns), strict=True)
    ]
    publish('fits', header, rows)
    publish(
        'fit-wins', ['Images', 'Bands', 't is closer', 't is likelier'], wins
    )


def _bands(plane):
    return np.concatenate(nf.nsst(plane, directions=(6, 10)).bands)


def _band_samples(plane):
    return [goodness.band_samples(band, plane) for band in _bands(plane)]


def _draw_pp(axis, samples, fitted):
    shares = np.linspace(0, 1, 201)
    values = np.quantile(samples, shares)
    axis.plot(shares, shares, ':', color='grey')
    for family in FAMILIES:
        axis.plot(
            shares, fitted[family].distribution.cdf(values), label=family
        )


def rules():
    """Table 2, and the energy that energy-max gains."""
    rows = []
    for kind, name in KINDS.items():
        cases = datasets.atlas_pairs([kind], grey=False).values()
        gains = list(map(_energy_gain, datasets.atlas_pairs([kind]).values()))
        before = scores_of(partial(ours, rule='absolute-max'), cases)
        after = scores_of(partial(ours, rule='energy-max'), cases)
        changes = [
            f'{change.mean():+.3f} ({(change > 0).sum()})'
            for change in (after - before).T
        ]
        gain = f'{np.mean(gains):.1f} ({min(gains):.1f} to {max(gains):.1f})'
        rows.append([name, len(cases), gain, *changes])
    publish('rules', ['Sources', 'Pairs', 'Energy gain, %', *LABELS], rows)


def _energy_gain(sources):
    bands = np.array([_bands(source) for source in sources], np.complex128)
    by_part = sum(
        (part**2).max(axis=0).sum() for part in (bands.real, bands.imag)
    )
    return 100 * (by_part / (abs(bands) ** 2).max(axis=0).sum() - 1)


def noise():
    """Table 4: 40 % non-uniformity, with 1, 5 and 9 % Rician noise."""
    rng = np.random.default_rng(0)
    clean = [_shaded(source, rng) for source in datasets.brainweb()]
    compared = methods(baselines.COMPARATORS)
    rows = []
    for percent in (1, 5, 9):
        noisy = [_rician(source, percent / 100, rng) for source in clean]
        values = []
        for method in compared.values():
            fused = method(noisy)
            steady = nf.score([as_saved(method(clean))], as_saved(fused))
            values.append(
                [
                    *scored(noisy, fused),
                    scored(clean, fused)[-1],
                    steady['psnr'],
                ]
            )
        rows += [
            [f'{percent} %', name, *row]
            for name, row in zip(compared, marked(values), strict=True)
        ]
    extra = ['Q AB/F, clean', 'PSNR, own clean']
    publish('noise', ['Noise', 'Method', *LABELS, *extra], rows)


def _shaded(image, rng):
    """Multiply by a smooth field that spans 0.8 to 1.2 over the head."""
    y, x = (np.linspace(-1, 1, length) for length in image.shape)
    field = np.polynomial.polynomial.polygrid2d(y, x, rng.normal(size=(3, 3)))
    head = field[image > 0.1]
    field = np.interp(field, (head.min(), head.max()), (0.8, 1.2))
    # Scaled down to leave room for the field and the noise.
    return (0.7 * image * field).astype(np.float32)


def _rician(image, share, rng):
    """The noise is a share of the brightest tissue, as in BrainWeb."""
    sigma = share * np.quantile(image, 0.95)
    real, imaginary = rng.normal(0, sigma, (2, *image.shape))
    return np.hypot(image + real, imaginary).clip(0, 1).astype(np.float32)


def pairs():
    """Tables 5 to 10 and Figure 17."""
    compared = methods(baselines.COMPARATORS | baselines.CONTROLS)
    figure, axes = chart(
        1, len(KINDS), size=(9, 3.2), sharex=True, sharey=True
    )
    colours = ['C1'] * 2 + ['C0'] * len(baselines.COMPARATORS)
    colours += ['grey'] * len(baselines.CONTROLS)
    wins = []
    for axis, (kind, title) in zip(axes, KINDS.items(), strict=True):
        cases = datasets.atlas_pairs([kind], grey=False).values()
        scores = {name: scores_of(m, cases) for name, m in compared.items()}
        means = [values.mean(axis=0) for values in scores.values()]
        rows = [
            [n, *row] for n, row in zip(scores, marked(means), strict=True)
        ]
        publish(kind, [title, *LABELS], rows)
        rival = np.max(
            [scores[name] for name in baselines.COMPARATORS], axis=0
        )
        ahead = (scores['`paper`'] > rival).sum(axis=0)
        wins.append([title, len(cases), *ahead.tolist()])
        names = [name.strip('`') for name in scores]
        axis.barh(names, [row[-1] for row in means], color=colours)
        axis.set(title=title, xlabel='Q AB/F', xlim=(0, 1))
    axes[0].invert_yaxis()
    publish_chart(figure, 'jabason-pairs')
    publish('wins', ['Sources', 'Pairs', *LABELS], wins)


def many():
    """Tables 11 to 13: three and four sources."""
    slices = datasets.atlas_multi(grey=False)
    mr = [slices[name] for name in ('t1gad', 't2', 'pd')]
    rows = []
    for count, extra in ((2, 0), (3, 0), (1, 1), (2, 1), (3, 1)):
        cases = [
            [*chosen, *[slices['spect']] * extra]
            for chosen in itertools.combinations(mr, count)
        ]
        name = f'{count} MR' + ' + SPECT' * extra
        rows.append([name, len(cases), *scores_of(ours, cases).mean(axis=0)])
    publish('many', ['Sources', 'Combinations', *LABELS], rows)


def sweep():
    """The trade between scales, directions and time that the paper leaves."""
    cases = list(datasets.atlas_pairs().values())[::2]
    volumes = list(np.stack(cases * 2, axis=1))

    def measure(directions):
        method = partial(ours, directions=directions, workers=1)
        quality = scores_of(method, cases)[:, -1].mean()
        seconds = best_seconds(partial(method, volumes))
        return np.array([quality, spots_kept(*cases, fuse=method), seconds])

    published = measure((6, 10))
    unit = np.array([1, 1, published[-1]])
    figure, axes = chart(1, 2, sharex=True)
    counts, rows = (2, 4, 8, 16), []
    for scales in range(1, 6):
        results = np.array([measure((n,) * scales) / unit for n in counts])
        rows.append([scales, *map(_sweep_cell, results)])
        for axis, values in zip(axes, results.T, strict=False):
            axis.plot(results[:, -1], values, 'o-', label=f'{scales}')
    for axis, value, label in zip(
        axes, published, ('Q AB/F', 'spots kept'), strict=False
    ):
        axis.plot(1, value, 'k*', markersize=11, label='(6, 10)')
        axis.set(xlabel='time relative to (6, 10)', ylabel=label)
    figure.legend(handles=axes[0].lines, title='scales', loc='outside right')
    publish_chart(figure, 'jabason-sweep')
    rows.append(['(6, 10)', _sweep_cell(published / unit), '', '', ''])
    publish('sweep', ['Scales', *(f'{n} directions' for n in counts)], rows)


def _sweep_cell(result):
    return '{:.3f}, {:.2f}, {:.1f}x'.format(*result)


if __name__ == '__main__':
    studies = {f.__name__: f for f in (fits, rules, noise, pairs, many, sweep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        'studies', nargs='*', choices=[*studies, 'all'], default='all'
    )
    chosen = parser.parse_args().studies
    for name, study in studies.items():
        if name in chosen or 'all' in chosen:
            study()
