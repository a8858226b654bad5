"""The guided rule on bands that pass by eight columns at a time.

It uses the kernels of the stored bands, on panels that are in a fast cache and
hold their real and imaginary parts apart. Only one plane's guides are kept,
from a sweep that sums their energies to a second that chooses.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from ...device.kernels import borrowed, compiled, inlined, pasted
from ...device.simd import SPLIT, VECTOR_LENGTH
from ...statistics.local_shrinkage import (
    PANEL_SPARES,
    LocalShrinkage,
    shrink_panel,
)
from ...transform.bands import complex_buffer
from ...transform.bank import gaussian_window
from ...transform.buffers import scratch, work_array
from ...transform.fft.panels import forward, inverse
from ...transform.fft.vector_fft import (
    Joined,
    Tables,
    fetch_columns,
    forward_rows,
    inverse_rows,
    put_columns,
    real_filter,
    tables_among,
    workspace,
)
from ...transform.panel_order import (
    PanelWeights,
    in_rows,
    panels_like,
    reorder,
    weigh,
)
from ..base import Source
from .guided import GuidedEnergyMax, keep_favoured
from .rules import credit
from .salience import (
    COMMON_SIGMA,
    SURROUND_SIGMA,
    Salience,
    add_guide,
    anatomy_pairs,
    find_common,
    rank_all,
)

if TYPE_CHECKING:
    from ...statistics.model import Denoiser
    from .bands import Bands


class _Sweep(NamedTuple):
    """What both sweeps use. Real maps are in panel order."""

    spectra: np.ndarray
    fused: np.ndarray
    windows: Joined
    scales: np.ndarray
    #: The number of the first guide band, and that after the last.
    guides: tuple[int, int]
    pairs: np.ndarray
    #: By band and source; 0 where there is no shrinkage.
    levels: np.ndarray
    #: One plane's sums of guides, and then its advantages.
    maps: np.ndarray
    weights: PanelWeights
    #: These two have no maps if they are not needed.
    changes: np.ndarray
    supplied: np.ndarray
    #: The source that the first of the changes belongs to.
    first_noisy: int
    #: By guide, panel and source.
    kept: np.ndarray
    #: Two panels of each source for the other bands, and one for a copy.
    passing: np.ndarray
    spares: np.ndarray


class _Steering(NamedTuple):
    """What turns a plane's sums into its salience, between the sweeps."""

    #: These hold all planes.
    gain: np.ndarray
    common: np.ndarray
    #: As (map, 1, y, x).
    sums: np.ndarray
    #: A plane for each source, and one to spare.
    surrounds: np.ndarray
    spectra: np.ndarray
    #: For the common share, and for the surroundings.
    blurs: tuple[Tables, Tables]


def stream_guided(
    bands: Bands,
    sources: Sequence[Source],
    fused: np.ndarray,
    shares: np.ndarray | None,
) -> GuidedEnergyMax | None:
    """Fill `fused` from all bands; return None if this way does not suit."""
    bank, (count, *shape) = bands.bank, bands.spectra.shape
    levels = _levels(tuple(bands.denoisers), len(bank.bands))
    if levels is None or bank.joined is None:
        return None
    pairs, guides = anatomy_pairs(sources), bands.guides(GuidedEnergyMax)
    sides = shape[1], shape[2]
    maps = panels_like(count + len(pairs), (1, *sides))
    changes = panels_like(2 * len(bands.noisy), shape)
    supplied = panels_like(0 if shares is None else count, shape)
    _, panels, _, size = maps.shape
    sweep = _Sweep(
        bands.spectra,
        fused,
        bank.joined,
        np.array([window.scale for window in bank.bands]),
        (guides[0], guides[-1] + 1),
        pairs,
        levels,
        maps,
        bands.panel_weights(),
        changes,
        supplied,
        bands.noisy.start,
        work_array((len(guides), panels, count, 2, size), f32),
        work_array((3, count, 2, size), f32),
        work_array((count, PANEL_SPARES, size), f32),
    )
    gain, common = work_array((2, *shape), f32)
    steering = _Steering(
        gain,
        common,
        work_array((count + len(pairs), 1, *sides), f32),
        work_array((count + 1, *sides), f32),
        complex_buffer((count, *sides), np),
        _blurs(sides),
    )
    _run(sweep, steering, scratch(count * bank.room_bytes))
    # The guides' memory serves what follows.
    del sweep, steering
    if bands.noisy:
        bands.changes = in_rows(changes).reshape(2, -1, *shape)
    if shares is not None:
        shares += in_rows(supplied)
    salience = Salience(None, gain.ravel(), common.ravel())
    return GuidedEnergyMax((), sources, salience)


def _blurs(shape: tuple[int, int]) -> Any:
    sigmas = COMMON_SIGMA, SURROUND_SIGMA
    ffts: list[Any] = [gaussian_window(shape, s, np).fft for s in sigmas]
    return tuple(fft.tables for fft in ffts)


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
def _run(given: _Sweep, between: _Steering, room: Any) -> None:
    sweep, steering, room = borrowed((given, between, room))
    sums, count = steering.sums, len(sweep.spectra)
    for plane, turn in np.ndindex(len(sweep.fused), 2):
        choosing = turn == 1
        if choosing:
            _steer(steering, plane, sweep.pairs, room)
            reorder(sweep.maps, sums[1:count], choosing)
            sweep.fused[plane].ravel()[:] = 0
        else:
            for total in (
                sweep.maps[0],
                sweep.changes[plane],
                sweep.supplied[plane],
            ):
                total.ravel()[:] = 0
        _sweep_plane(sweep, plane, room, choosing)
        if not choosing:
            reorder(sweep.maps, sums, choosing)


@pasted
def _steer(steering: _Steering, plane: int, pairs: Any, room: Any) -> None:
    """Take the steps of `salience_of`, without a return to Python."""
    gain, common, sums, surrounds, spectra, blurs = steering
    count, share = len(spectra), common[plane : plane + 1]
    flat, spare = sums.reshape(len(sums), -1), surrounds[count].ravel()
    find_common(share.ravel(), spare, flat[:count], flat[count:], pairs)
    if len(pairs):
        real_filter(share, share, spectra, blurs[0], room)
    energies, surrounds = flat[:count], surrounds[:count]
    real_filter(
        energies.reshape(surrounds.shape), surrounds, spectra, blurs[1], room
    )
    rank_all(
        energies, surrounds.reshape(count, -1), spare, gain[plane].ravel()
    )


@pasted
def _sweep_plane(sweep: _Sweep, plane: int, room: Any, choosing: bool) -> None:
    """Choose by the advantages in the maps, or else add up the sums there."""
    for number in range(len(sweep.scales)):
        guide = number - sweep.guides[0]
        is_guide = guide >= 0 and number < sweep.guides[1]
        if not (is_guide or choosing):
            continue
        # Guides are analysed in the first sweep, and the others in the second.
        sources = range(len(sweep.spectra) * (is_guide != choosing))
        ring = sweep.kept[guide] if is_guide else sweep.passing[:2]
        tables = tables_among(sweep.windows, number)
        strips, down, across = tables
        works, middles = workspace(room, tables, len(sweep.spectra))
        work = works[0]
        for i in sources:
            spectrum = sweep.spectra[i, plane].view(SPLIT)
            inverse_rows(spectrum, strips, across, work, middles[i])
        for panel in range(sweep.maps.shape[1]):
            for i in sources:
                at = number, i, plane, panel
                _offer(sweep, at, tables, middles[i], work, ring)
            offered, own = ring[panel % len(ring)], sweep.maps[0, panel]
            if not choosing:
                add_guide(own, offered, sweep.pairs)
                continue
            shares, first = sweep.supplied[plane, panel], sweep.passing[2, 0]
            if shares.size:
                _copy(first.ravel(), offered[0].ravel())
            keep_favoured(offered, own, sweep.scales[number])
            for i in range(len(shares)):
                credit(shares[i], offered[i] if i else first, offered[0])
            forward(offered[0], 0, VECTOR_LENGTH, down, work)
            put_columns(work, strips[0], middles[0], panel * VECTOR_LENGTH)
        if choosing:
            spectrum = sweep.fused[plane].view(SPLIT)
            forward_rows(middles[0], strips, across, work, spectrum, choosing)


@pasted
def _offer(
    sweep: _Sweep, at: Any, tables: Tables, middle: Any, work: Any, ring: Any
) -> None:
    """Leave one source's denoised and weighted panel in the ring."""
    number, i, plane, panel = at
    levels, height = sweep.levels[number, i], sweep.spectra.shape[2]
    noisy = levels[0] > 0
    # Shrinkage looks into the next panel, so that is made a turn early.
    ahead = min(panel + noisy, sweep.maps.shape[1] - 1)
    for due in range(panel + noisy if panel else 0, ahead + 1):
        fetch_columns(middle, due * VECTOR_LENGTH, tables[0][0], height, work)
        inverse(work, tables[1], ring[due % len(ring), i], 0, VECTOR_LENGTH)
    parts = ring[panel % len(ring), i]
    if noisy:
        changes = sweep.changes[plane, panel]
        coarse = min(sweep.scales[number], 1) * len(changes) // 2
        change = changes[coarse + i - sweep.first_noisy]
        following = ring[ahead % len(ring), i]
        shrink_panel(parts, following, panel, change, levels, sweep.spares[i])
    weigh(parts, sweep.weights, i, plane, panel)


@inlined
def _copy(target: Any, values: Any) -> None:
    for i in range(values.size):
        target[i] = values[i]
