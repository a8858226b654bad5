"""Whether outlined findings are plainer in a result than in any one source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import FusionError
from ...fusion.result import FusionResult
from ...image import ImageLike
from ...io.labels import together
from ...lazy.execution import compute, report
from ...methods import method_for
from ...methods.automatic_scale import CT_CURVE, CT_CURVE_BESIDE_MR
from ...methods.scale import normalised, source_values
from ...metrics import Scores
from ...metrics.catalogue import FINDINGS
from ...metrics.findings import Findings, grown
from ...options import Curve, Pair
from ...statistics.tissue import typical_tissue
from ..regions import (
    drawn_on,
    on_result,
    read_regions,
    sources_of,
    transform_of,
)
from . import ITSELF, Comparison, compare_result

#: The arrays are held whole, as a finding may span any number of planes.
MAX_VOXELS = 2**27
#: Values under this share of typical tissue's, in every source, are air.
_AIR = 0.1
#: The body's outer voxels are partly air.
_RIM = 2
_WHITE_PERCENTILE = 99.9
_Scale = tuple[Pair, Curve | None] | None


def findings_kept(result: FusionResult, mask: ImageLike) -> Scores:
    """Return how plain outlined findings are in a result, against its sources.

    Each score is a ratio to that of the best source, shown alone in a window
    that suits it. Over 1, the fusion shows the findings better than any one.

    Parameters
    ----------
    result : FusionResult
    mask : image or path
        Not zero inside the findings, or any `regions` of `measure`. It may lie
        on any grid, and follows the transform of its scan.

    Returns
    -------
    dict
        'finding_difference' is the colour distance from a finding to the
        tissue 2 to 4 voxels around it, and 'finding_contrast' is that over the
        spread of the same tissue. Both are medians over the findings.
        'finding_dice' is how well their colour alone picks them out.

    Examples
    --------
    >>> import napari_nsst_fusion as nf
    >>> mask = np.pad(np.ones((8, 8)), 28)
    >>> noises = np.random.default_rng(0).normal(0, 0.05, (2, 64, 64))
    >>> scans = [nf.SpatialImage(0.4 + 0.2 * mask + n) for n in noises]
    >>> result = nf.fuse_images(scans, preset='overlay', limits=(0, 0.8))
    >>> findings_kept(result, mask)['finding_contrast'] > 1.2
    True
    """
    sources = sources_of(result)
    mask = together(read_regions(mask, [source.image for source in sources]))
    if transform_of(drawn_on(mask, sources)) is not None:
        mask = on_result(mask, sources)
    return findings_of(compare_result(result, mask=mask))[ITSELF]


def with_findings(
    scores: Scores, result: FusionResult, mask: ImageLike
) -> Scores:
    """Add `findings_kept` to scores; as NaN with a reason, if it refuses."""
    try:
        return scores.joined(findings_kept(result, mask))
    except FusionError as error:
        return scores.joined(Scores.undefined(FINDINGS, str(error)))


def findings_of(
    comparison: Comparison, others: dict[str, Comparison] | None = None
) -> dict[str, Scores]:
    """Score a masked comparison and `others` of the same sources."""
    if comparison.fused.size > MAX_VOXELS:
        raise FusionError(
            f'Findings are scored in up to {MAX_VOXELS:,} values; crop the '
            'scans around them.'
        )
    mask, *sources = compute(
        comparison.mask, *comparison.unit_sources(), stage='Checking'
    )
    shape = np.broadcast_shapes(mask.shape, *(s.shape[:-1] for s in sources))

    def whole(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, (*shape, array.shape[-1]))

    sources, scales = zip(
        *map(_shown_alone, sources, _scales(comparison)), strict=True
    )
    sources, mask = list(map(whole, sources)), np.broadcast_to(mask, shape)
    findings = Findings(mask, _tissue(sources, scales, comparison.roles))
    alone: list[np.ndarray] = []
    for source, scale in zip(sources, scales, strict=True):
        report('Checking', len(alone) / len(sources))
        white = np.percentile(source[findings.tissue], _WHITE_PERCENTILE)
        values, white = (
            _linear(v, scale) for v in (source[findings.voxels], [white])
        )
        alone.append(findings.plainness(values / max(white[0], 1e-6)))
    scored = {}
    for name, each in ({ITSELF: comparison} | (others or {})).items():
        (fused,) = compute(each.unit_fused(), stage='Checking')
        plainness = findings.plainness(whole(fused)[findings.voxels])
        ratios = plainness / np.max(alone, axis=0)
        scored[name] = Scores(zip(FINDINGS, ratios.tolist(), strict=True))
    return scored


def _scales(comparison: Comparison) -> Sequence[_Scale]:
    recipe, count = comparison.recipe, len(comparison.sources)
    if recipe is None or method_for(recipe).keeps_units:
        return [None] * count
    return recipe.scales(count)


def _shown_alone(levels: np.ndarray, scale: _Scale) -> tuple[Any, _Scale]:
    """Return levels and any curve to undo; a CT gets its usual one instead."""
    if not scale or scale[1] in (None, CT_CURVE):
        return levels, None
    if scale[1] == CT_CURVE_BESIDE_MR:
        values = source_values(levels, *scale)
        return normalised(values, scale[0], CT_CURVE), None
    return levels, scale


def _linear(levels: Any, scale: _Scale) -> np.ndarray:
    return source_values(levels, *scale) - scale[0][0] if scale else levels


def _tissue(
    sources: Sequence[np.ndarray],
    scales: Sequence[_Scale],
    roles: Sequence[str],
) -> np.ndarray:
    """Return the inside of the body, where every source has data."""
    from scipy import ndimage

    body = np.zeros(sources[0].shape[:-1], bool)
    known = ~body
    for source, scale, role in zip(sources, scales, roles, strict=True):
        grey = source[..., 0] if source.shape[-1] == 1 else source.mean(-1)
        known &= np.isfinite(grey)
        if role == 'anatomical' or 'anatomical' not in roles:
            sample = _linear(grey.flat[:: grey.size // 2**14 | 1], scale)
            if (sample := sample[sample > 0]).size:
                air = np.array([_AIR * typical_tissue(sample)[0]], 'f4')
                body |= grey > (
                    normalised(air + scale[0][0], *scale) if scale else air
                )
    # Air that is joined to the border is outside. This fills holes, quickly.
    spaces, _ = ndimage.label(np.pad(~body, 1, constant_values=True))
    outside = spaces[(slice(1, -1),) * body.ndim] == 1
    return known & ~grown(outside, _RIM)
