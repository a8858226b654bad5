"""Bendeş's test of the metrics, on two series of known quality.

    python benchmarks/bendes.py

Needs no data. Rewrites its table and charts in papers.md.
"""

import numpy as np
from reporting import chart, publish_chart, publish_table
from scipy import ndimage

import napari_nsst_fusion as nf
from napari_nsst_fusion.metrics import METRICS

KEYS = (
    'ssim_sum',
    'mi_sum',
    'qabf',
    'sf',
    'std',
    'scd',
    'psnr',
    'entropy',
    'nabf',
)
SIDE, SCENES = 256, 20
STEPS = ('A', 'B', '1', '2', '3', '4')


def multi_focus(rng):
    """Each source has two of four quadrants blurred.

    The candidates are the sources, and then images with 3, 2, 1 and none of
    the quadrants blurred.
    """
    sharp = np.full((SIDE, SIDE), 128.0)
    y, x = np.indices(sharp.shape)
    for _ in range(300):
        row, column = rng.uniform(0, SIDE, 2)
        disc = np.hypot(y - row, x - column) < rng.uniform(3, 16)
        sharp[disc] = rng.uniform(30, 225)
    blurred = ndimage.gaussian_filter(sharp, rng.uniform(1.5, 3))
    quadrant = 2 * (y >= SIDE // 2) + (x >= SIDE // 2)

    def with_blurred(*quadrants):
        return np.where(np.isin(quadrant, quadrants), blurred, sharp)

    a, b = with_blurred(0, 2), with_blurred(1, 3)
    better = [with_blurred(*range(count)) for count in (3, 2, 1, 0)]
    return [a, b, *better]


def multi_sensor(rng):
    """One source sees 16 horizontal lines, and the other 16 vertical ones.

    The candidates are the sources, and then images with a quarter, a half,
    three quarters and all of the lines of each.
    """
    order, width = rng.permutation(16), rng.integers(1, 5)

    def lines(count):
        plane = np.zeros((SIDE, SIDE))
        for line in order[:count]:
            plane[16 * line + 6 :][:width] = 255
        return plane

    better = [np.maximum(lines(n), lines(n).T) for n in (4, 8, 12, 16)]
    return [lines(16), lines(16).T, *better]


SERIES = {'multi-focus': multi_focus, 'multi-sensor': multi_sensor}


def merits(images):
    """Return (metric, candidate) scores, signed so that higher is better."""
    images = np.rint(images).astype(np.uint8)
    scores = [nf.score(images[:2], fused, metrics=KEYS) for fused in images]
    return np.array(
        [
            [
                s[key] if METRICS[key].higher_is_better else -s[key]
                for s in scores
            ]
            for key in KEYS
        ]
    )


def draw_series(scenes):
    figure, axes = chart(2, 6, size=(8, 3))
    for row, (name, images) in zip(axes, scenes.items(), strict=True):
        for axis, step, image in zip(row, STEPS, images, strict=True):
            axis.imshow(image, cmap='gray', vmin=0, vmax=255)
            axis.set(xticks=[], yticks=[], title=step)
        row[0].set_ylabel(name)
    publish_chart(figure, 'bendes-series')


def draw_scores(results):
    figure, axes = chart(2, len(KEYS), size=(10, 3), sharex=True, sharey=True)
    for row, (name, values) in zip(axes, results.items(), strict=True):
        low = np.nanmin(values, axis=2, keepdims=True)
        span = np.nanmax(values, axis=2, keepdims=True) - low
        curves = ((values - low) / np.where(span, span, 1)).mean(axis=0)
        for axis, key, curve in zip(row, KEYS, curves, strict=True):
            axis.plot(STEPS[:2], curve[:2], 'o', color='grey', markersize=4)
            axis.plot(STEPS[2:], curve[2:], 'o-', markersize=4)
            axis.set(title=METRICS[key].label, yticks=[0, 1])
            axis.tick_params('x', labelsize=7)
        row[0].set(ylabel=name, yticklabels=['worst', 'best'])
    publish_chart(figure, 'bendes-scores')


def main():
    rng = np.random.default_rng(0)
    results = {
        name: np.array([merits(make(rng)) for _ in range(SCENES)])
        for name, make in SERIES.items()
    }
    header, columns = ['Metric'], []
    for name, values in results.items():
        header += [f'{name}: in order', f'{name}: ideal best']
        columns += [
            (np.diff(values[..., 2:]) > 0).all(axis=2),
            values[..., -1] > np.nanmax(values[..., :-1], axis=2),
        ]
    counts = np.sum(columns, axis=1).T.tolist()
    rows = [[METRICS[k].label, *n] for k, n in zip(KEYS, counts, strict=True)]
    publish_table('papers.md', 'bendes', header, rows)
    draw_series({name: make(rng) for name, make in SERIES.items()})
    draw_scores(results)


if __name__ == '__main__':
    main()
