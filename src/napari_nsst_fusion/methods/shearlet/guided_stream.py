"""The guided rule on bands that pass by eight columns at a time.

It uses the kernels of the stored bands, on panels that are in a fast cache and
hold their real and imaginary parts apart. Only the guides are kept, from one
sweep that sums their energies to a second that chooses.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import float32 as f32

from ...device.kernels import borrowed, compiled, inlined
from ...device.simd import SPLIT, VECTOR_LENGTH
from ...statistics.local_shrinkage import (
    PANEL_SPARES,
    LocalShrinkage,
    shrink_panel,
    start_panels,
)
from ...transform.buffers import scratch, work_array
from ...transform.fft.panels import forward, inverse
from ...transform.fft.vector_fft import (
    fetch_columns,
    forward_rows,
    inverse_rows,
    put_columns,
    tables_among,
    workspace,
)
from ...transform.panel_order import in_panels, in_rows, panel_shape
from ..base import Source
from .guided import GuidedEnergyMax, keep_favoured
from .rules import credit
from .salience import add_guide, anatomy_pairs

if TYPE_CHECKING:
    from ...statistics.model import Denoiser
    from .bands import Bands


def stream_guided(
    bands: Bands,
    sources: Sequence[Source],
    fused: np.ndarray,
    shares: np.ndarray | None,
) -> GuidedEnergyMax | None:
    """Add all bands to `fused`, or return None if this way does not suit."""
    bank, (count, *shape) = bands.bank, bands.spectra.shape
    levels = _levels(tuple(bands.denoisers), len(bank.bands))
    if levels is None:
        return None

    def zeros(maps: int) -> np.ndarray:
        return work_array(panel_shape((maps, *shape)), f32, zeroed=True)

    pairs, guides = anatomy_pairs(sources), bands.guides(GuidedEnergyMax)
    sums, changes = zeros(count + len(pairs)), zeros(2 * len(bands.noisy))
    supplied = zeros(0 if shares is None else count)
    weights = np.broadcast_to(bands.weights, (count, *shape))
    planes, panels, _, size = sums.shape
    sweep = partial(
        _sweep,
        bands.spectra,
        fused,
        bank.joined,
        np.array([window.scale for window in bank.bands]),
        (guides[0], guides[-1] + 1),
        pairs,
        levels,
        np.searchsorted(bands.noisy, range(count)),
        in_panels(weights if bands.muted else weights[:0]),
        changes,
        supplied,
        work_array((len(guides), planes, panels, count, 2, size), f32),
        work_array((3, count, 2, size), f32),
        work_array((count, PANEL_SPARES, size), f32),
    )
    sweep(sums, scratch(count * bank.room_bytes), False)
    rule = GuidedEnergyMax((), sources, in_rows(sums))
    del sums
    advantages = in_panels(rule.advantages.reshape(-1, *shape))
    sweep(advantages, scratch(count * bank.room_bytes), True)
    del sweep, advantages
    bands.changes = in_rows(changes).reshape(-1, 2, *shape)
    if shares is not None:
        shares += in_rows(supplied)
    return rule


@lru_cache(maxsize=16)
def _levels(
    denoisers: tuple[Denoiser | None, ...], bands: int
) -> np.ndarray | None:
    """Return them by band and source; None if any shrinks in another way."""
    levels = np.zeros((bands, len(denoisers), 3), f32)
    for i, denoiser in enumerate(denoisers):
        for number, own in enumerate(denoiser.bands if denoiser else ()):
            if isinstance(own, LocalShrinkage):
                levels[number, i] = own.levels
            elif own:
                return None
    return levels


@compiled
def _sweep(
    spectra: Any,
    fused: Any,
    joined: Any,
    scales: Any,
    guides: tuple[int, int],
    pairs: Any,
    levels: Any,
    places: Any,
    weights: Any,
    changes: Any,
    supplied: Any,
    kept: Any,
    passing: Any,
    spares: Any,
    maps: Any,
    room: Any,
    choosing: bool,
) -> None:
    """Choose by the advantages in `maps`, or else add the guides to it."""
    spectra, joined, pairs, levels, weights, changes = borrowed(
        (spectra, joined, pairs, levels, weights, changes)
    )
    supplied, kept, passing, spares, maps, room = borrowed(
        (supplied, kept, passing, spares, maps, room)
    )
    count, planes, height, width = spectra.shape
    for plane, number in np.ndindex(planes, len(scales)):
        is_guide = guides[0] <= number < guides[1]
        if not (is_guide or choosing):
            continue
        fresh = count if is_guide != choosing else 0
        tables = tables_among(joined, number)
        strips, down, across = tables
        works, middles = workspace(room, tables, count)
        work, tops = works[0], strips[0]
        ring = kept[number - guides[0], plane] if is_guide else passing[:2]
        for i in range(fresh):
            spectrum = spectra[i, plane].view(SPLIT)
            inverse_rows(spectrum, strips, across, work, middles[i])
        last = width // VECTOR_LENGTH - 1
        for panel in range(-1, last + 1):
            offered = ring[panel % len(ring)]
            for i in range(fresh):
                # Shrinkage looks into the next panel.
                noisy = levels[number, i, 0] > 0
                ahead = min(panel + noisy, last)
                following = ring[ahead % len(ring), i]
                if 0 <= panel + noisy <= last:
                    x = ahead * VECTOR_LENGTH
                    fetch_columns(middles[i], x, tops, height, work)
                    inverse(work, down, following, 0, VECTOR_LENGTH)
                if noisy and panel < 0:
                    start_panels(following, spares[i])
                elif noisy:
                    place = 2 * places[i] + min(scales[number], 1)
                    shrink_panel(
                        offered[i],
                        following,
                        panel,
                        changes[plane, panel, place],
                        levels[number, i],
                        spares[i],
                    )
                if weights.size and panel >= 0:
                    _weigh(offered[i], weights[plane, panel, i])
            if panel < 0:
                continue
            if not choosing:
                add_guide(maps[plane, panel], offered, pairs)
                continue
            shares, first = supplied[plane, panel], passing[2, 0]
            if shares.size:
                _copy(first.ravel(), offered[0].ravel())
            keep_favoured(offered, maps[plane, panel], scales[number])
            for i in range(len(shares)):
                credit(shares[i], offered[i] if i else first, offered[0])
            forward(offered[0], 0, VECTOR_LENGTH, down, work)
            put_columns(work, tops, middles[0], panel * VECTOR_LENGTH)
        if choosing:
            spectrum = fused[plane].view(SPLIT)
            forward_rows(middles[0], strips, across, work, spectrum, True)


@inlined
def _weigh(parts: Any, weights: Any) -> None:
    for i in range(weights.size):
        parts[0, i] *= weights[i]
        parts[1, i] *= weights[i]


@inlined
def _copy(target: Any, values: Any) -> None:
    for i in range(values.size):
        target[i] = values[i]
