"""Choosing the detail of padded planes, band by band."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ...device.arrays import library
from ...image import Array
from ...transform.bands import (
    complex_buffer,
    synthesise,
)
from ...transform.bank import Window
from .bands import Bands
from .guided import GuidedEnergyMax
from .guided_stream import stream_guided
from .rules import DetailRule, EnergyMax, credit
from .streaming import stream_energy_max

if TYPE_CHECKING:
    from .method import Shearlet


#: Quicker ways for the CPU, which may decline.
STREAMS: dict[type[DetailRule], Callable[..., DetailRule | None]] = {
    EnergyMax: stream_energy_max,
    GuidedEnergyMax: stream_guided,
}


def fuse_detail(
    bands: Bands, method: Shearlet, shares: Array | None
) -> tuple[Array, DetailRule]:
    """Return the spectra of the fused detail, and the rule that chose it.

    The energy that each source supplies is added to `shares`, if given.
    """
    xp, shape, kind = library(bands.spectra), bands.spectra.shape, method.rule
    windows = bands.bank.bands
    fused = complex_buffer(shape[1:], xp)
    stream = STREAMS.get(kind)
    if rule := stream and stream(bands, method.sources, fused, shares):
        return fused, rule
    fused.fill(0)
    guides: dict[int, Array] = {}

    def shown() -> Iterator[Array]:
        for number in bands.guides(kind):
            guides[number] = bands.filled(number)
            yield guides[number]

    rule = kind(shown(), method.sources)
    # The last guide is the likeliest to be in the cache still.
    for number in [
        *reversed(guides),
        *(n for n in range(len(windows)) if n not in guides),
    ]:
        window = windows[number]
        _choose(
            guides.pop(number) if guides else bands.filled(number),
            window,
            rule,
            fused,
            shares,
        )
    return fused, rule


def _choose(
    offered: Array,
    window: Window,
    rule: DetailRule,
    fused: Array,
    shares: Array | None,
) -> None:
    # Choosing overwrites the first source's band.
    first = offered[0] if shares is None else offered[0].copy()
    rule.choose(offered, window.scale)
    if shares is not None:
        for share, own in zip(shares, [first, *offered[1:]], strict=True):
            credit(share.ravel(), own.ravel(), offered[0].ravel())
    synthesise(offered[0], window, fused)
