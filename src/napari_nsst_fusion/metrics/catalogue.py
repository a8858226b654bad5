"""What each metric is called, what it tells, and how far to trust it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import FusionError


@dataclass(frozen=True)
class Metric:
    """What a table needs to show a metric."""

    label: str
    help: str
    higher_is_better: bool = True


METRICS: dict[str, Metric] = {
    'qabf': Metric(
        'Q AB/F',
        "How much of the sources' edges reaches the result, from 0 to 0.975 "
        '(a perfect copy). Bendeş, who calls it QoE, found it among the most '
        'reliable for multi-focus and multi-sensor fusion. It does not notice '
        'a small lost finding, so check spots kept too.',
    ),
    'mi': Metric(
        'MI',
        'Mutual information between the result and a source, in bits, '
        'averaged over the sources. It rewards copying one source: Bendeş '
        'found that it ranks multi-focus results backwards.',
    ),
    'mi_sum': Metric(
        'MI sum',
        'Mutual information in bits, summed over the sources as Bendeş does. '
        'He found that it ranks multi-focus results backwards.',
    ),
    'ssim': Metric(
        'SSIM',
        'Structural similarity to a source, at most 1, averaged over the '
        'sources. Bendeş found it reliable, except that it overrates a copy '
        'of one source. Black background scores 1, so mask it out.',
    ),
    'ssim_sum': Metric(
        'SSIM sum',
        'Structural similarity, summed over the sources as Bendeş does. He '
        'found it reliable, except that it overrates a copy of one source.',
    ),
    'psnr': Metric(
        'PSNR',
        'Closeness to the sources in dB. The pixel mean always scores best, '
        'so a higher value does not mean a better fusion.',
    ),
    'entropy': Metric(
        'Entropy',
        "Spread of the result's grey levels, from 0 to 8 bits. It ignores "
        'the sources, and noise raises it.',
    ),
    'std': Metric(
        'STD',
        "The result's contrast, in grey levels of 0 to 255. Bendeş found "
        'that it follows sharpness in multi-focus fusion. It ignores the '
        'sources.',
    ),
    'sf': Metric(
        'SF',
        'Spatial frequency: the RMS difference between neighbouring pixels '
        'of the result. It ignores the sources, and noise raises it. It '
        "ranked Bendeş's multi-focus results backwards, though not ours.",
    ),
    'scd': Metric(
        'SCD',
        'Sum of the correlations of differences: how much each source '
        'contributes, at most 1 for each. Bendeş found it among the most '
        'reliable. It is undefined when the result equals one of two sources.',
    ),
    'nabf': Metric(
        'N AB/F',
        'Artefacts: edges that are stronger in the result than in any source, '
        'from 0 to 1. Lower is better, but a blurred result scores well too.',
        higher_is_better=False,
    ),
}

#: These test a method on changed sources, and each gives its worst case.
CHECKS: dict[str, Metric] = {
    'false_relief': Metric(
        'False relief',
        'The rim or band that is drawn where two even tissues meet, as a '
        'share of their step. Lower is better; under 0.1 it is hard to see.',
        higher_is_better=False,
    ),
    'step_kept': Metric(
        'Step kept',
        'How much of the step between two tissues is kept. At 0, tissues '
        'that differ in a source look the same.',
    ),
    'spots_kept': Metric(
        'Spots kept',
        'How much of a small bright or dark finding in one source reaches '
        'the result, from 0 to 1.',
    ),
    'uptake_kept': Metric(
        'Uptake kept',
        "How much of a change in a functional source reaches the result's "
        'brightness, from 0 to 1.',
    ),
}

#: These need outlines. Each is a ratio to that of the best single source.
FINDINGS: dict[str, Metric] = {
    'finding_difference': Metric(
        'Finding step',
        'The colour distance from an outlined finding to the tissue around '
        'it, over that in the best source.',
    ),
    'finding_contrast': Metric(
        'Finding contrast',
        'How far an outlined finding stands out from the variation of the '
        'tissue around it. Over 1, it is plainer than in any one source.',
    ),
    'finding_dice': Metric(
        'Finding Dice',
        'How well colour alone picks the outlined findings out of all tissue, '
        'over that in the best source. It is low if they look like fluid.',
    ),
}


class Scores(dict[str, float]):
    """Values by metric. `reasons` says why any of them is not finite."""

    def __init__(self, values: Any = (), reasons: Any = ()) -> None:
        super().__init__(values)
        self.reasons: dict[str, str] = dict(reasons)

    @classmethod
    def undefined(cls, keys: Collection[str], reason: str) -> Scores:
        return cls(dict.fromkeys(keys, math.nan), dict.fromkeys(keys, reason))

    def joined(self, other: Scores) -> Scores:
        return Scores(self | other, self.reasons | other.reasons)


class SliceScores(dict[tuple[int, ...], Scores]):
    """Scores by plane. `pooled` holds those of all planes together."""

    def __init__(
        self, planes: Iterable[tuple[tuple[int, ...], Scores]], pooled: Scores
    ) -> None:
        super().__init__(planes)
        self.pooled = pooled


#: Each is slower than the rest together, so computed only when they are named.
ON_REQUEST: dict[str, Metric] = {
    'vif': Metric(
        'VIF',
        "Visual information fidelity: the share of a source's information "
        'that can be read from the result, averaged over the sources. A copy '
        'scores 1, and added contrast can score more.',
    ),
    'ms_ssim': Metric(
        'MS-SSIM',
        'Structural similarity over five scales, from 0 to 1, averaged over '
        'the sources. Black background scores 1, so mask it out.',
    ),
    'qy': Metric(
        'Q Y',
        "Yang's structural similarity, at most 1: to both sources where they "
        'agree, and to the closer one elsewhere. It rewards copying one '
        'source.',
    ),
    'qcb': Metric(
        'Q CB',
        "Chen and Blum's share of the visible local contrast that is kept, "
        'from 0 to 1. Black background counts as much as tissue, so mask it '
        'out.',
    ),
}
ALL_METRICS = METRICS | ON_REQUEST


def checked_keys(metrics: Iterable[str] | None) -> tuple[str, ...]:
    if metrics is None:
        return tuple(METRICS)
    keys = (metrics,) if isinstance(metrics, str) else tuple(metrics)
    for key in keys:
        if key not in ALL_METRICS:
            raise FusionError(
                f'Unknown metric {key!r}; choose from '
                f'{", ".join(ALL_METRICS)}.'
            )
    return keys
