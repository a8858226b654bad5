"""Whether outlined findings are plainer in a result than in any one source."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import FusionError
from ...fusion.result import FusionResult
from ...image import ImageLike
from ...io.labels import together
from ...lazy.execution import compute, report
from ...methods import method_for
from ...methods.automatic_scale import CT_CURVE
from ...methods.scale import source_values
from ...metrics import Scores
from ...metrics.catalogue import FINDINGS
from ...metrics.findings import Findings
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

    sources = [whole(each) for each in _linear(sources, comparison)]
    mask = np.broadcast_to(mask, shape)
    tissue = _tissue(sources, comparison.roles)
    findings = Findings(mask, tissue)
    alone: list[np.ndarray] = []
    for source in sources:
        report('Checking', len(alone) / len(sources))
        white = np.percentile(source[tissue], _WHITE_PERCENTILE)
        alone.append(findings.plainness(source / max(white, 1e-6)))
    scored = {}
    for name, each in ({ITSELF: comparison} | (others or {})).items():
        (fused,) = compute(each.unit_fused(), stage='Checking')
        ratios = findings.plainness(whole(fused)) / np.max(alone, axis=0)
        scored[name] = Scores(zip(FINDINGS, ratios.tolist(), strict=True))
    return scored


def _linear(
    sources: Sequence[np.ndarray], comparison: Comparison
) -> list[np.ndarray]:
    """Undo the curves, which are part of the fusion. A CT keeps its window."""
    recipe = comparison.recipe
    if recipe is None or method_for(recipe).keeps_units:
        return list(sources)
    return [
        source
        if curve in (None, CT_CURVE)
        else (source_values(source, limits, curve) - limits[0]).astype('f4')
        for source, (limits, curve) in zip(
            sources, recipe.scales(len(sources)), strict=True
        )
    ]


def _tissue(sources: Sequence[np.ndarray], roles: Sequence[str]) -> np.ndarray:
    """Return the inside of the body, where every source has data."""
    from scipy import ndimage

    body = np.zeros(sources[0].shape[:-1], bool)
    for source, role in zip(sources, roles, strict=True):
        grey = source.mean(axis=-1)
        is_anatomy = role == 'anatomical' or 'anatomical' not in roles
        if is_anatomy and (grey > 0).any():
            body |= grey > _AIR * typical_tissue(grey[grey > 0])[0]
    body = ndimage.binary_erosion(
        ndimage.binary_fill_holes(body), iterations=_RIM, border_value=True
    )
    for source in sources:
        body &= np.isfinite(source).all(axis=-1)
    return body
