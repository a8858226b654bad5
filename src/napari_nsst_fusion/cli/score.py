"""``nsst-fusion score``."""

from __future__ import annotations

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import io
from ..metrics import Scores, table
from ..metrics.catalogue import CHECKS
from ..workflow.comparison import (
    ITSELF,
    Comparison,
    compare_images,
    stepping_axes,
)
from ..workflow.comparison.checks import checks_of
from ..workflow.comparison.findings_kept import findings_of
from .options import data_range, read_sources
from .terminal import running


def run(args: Namespace) -> None:
    with running(args):
        sources = read_sources(args)
        mask = io.read(args.mask) if args.mask else None
        comparisons = [
            compare_images(
                sources,
                io.read(path),
                data_range=data_range(args.data_range),
                mask=mask,
                plane_axes=args.plane_axes,
                stack_axis=args.stack_axis,
            )
            for path in args.fused
        ]
        first, *others = comparisons
        controls = first.controls() if args.controls else {}
        checks = _checks(first, controls, args)
        scored = [(args.fused[0], first, checks[ITSELF])]
        for path, other in zip(args.fused[1:], others, strict=True):
            scored.append((path, other, _checks(other, {}, args)[ITSELF]))
        scored += [(name, controls[name], checks[name]) for name in controls]
        rows = [row for each in scored for row in _rows(*each, args)]
    print(table.FORMATS[args.format](rows), end='')


def _checks(
    comparison: Comparison, controls: dict[str, Comparison], args: Namespace
) -> dict[str, Scores]:
    """Return the checks that were asked for, of a file and its controls."""
    keys = CHECKS if args.checks else ['spots_kept'] * args.spots_kept
    if not keys:
        return defaultdict(Scores)
    checks = checks_of(comparison, keys, controls=bool(controls))
    if args.checks and args.mask:
        for name, found in findings_of(comparison, controls).items():
            checks[name] = found.joined(checks[name])
    return checks


def _scores(
    comparison: Comparison, args: Namespace
) -> tuple[Scores, list[tuple[dict[str, int], Scores]]]:
    """Return the pooled scores, and each slice's with its index."""
    if not args.per_slice:
        return comparison.score(args.metrics), []
    scores = comparison.score_slices(args.metrics)
    numbers, listed = comparison.plane_numbers(), list(scores.values())
    axes = stepping_axes(numbers.data)
    index = [slice(None) if a in axes else 0 for a in range(numbers.data.ndim)]
    letters = [numbers.axes[axis] for axis in axes]
    return scores.pooled, [
        (dict(zip(letters, place, strict=True)), listed[number])
        for place, number in np.ndenumerate(numbers.data[*index])
        if place
    ]


def _rows(
    name: str, comparison: Comparison, checks: Scores, args: Namespace
) -> Iterator[dict[str, Any]]:
    whole, slices = _scores(comparison, args)
    whole = checks.joined(whole) if args.checks else whole.joined(checks)
    axes = slices[0][0] if slices else ()
    yield table.row(whole, fused=name, **dict.fromkeys(axes, 'all'))
    for index, scores in slices:
        yield table.row(scores, fused=name, **index)
