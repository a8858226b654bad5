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
from ..workflow.comparison import Comparison, compare_images
from ..workflow.comparison.findings_kept import findings_of
from ..workflow.comparison.plane_numbers import plane_numbers, stepping_axes
from ..workflow.comparison.result_checks import ITSELF, checks_of
from .options import data_range, read_sources
from .terminal import running


def run(args: Namespace) -> None:
    rows: list[dict[str, Any]] = []
    with running(args):
        sources = read_sources(args)
        mask = io.read(args.mask) if args.mask else None
        images = [io.read(path) for path in args.fused]
        comparisons = [
            compare_images(
                sources,
                fused,
                data_range=data_range(args.data_range),
                mask=mask,
                plane_axes=args.plane_axes,
                stack_axis=args.stack_axis,
            )
            for fused in images
        ]
        keys = CHECKS if args.checks else ['spots_kept'] * args.spots_kept
        checks = [
            checks_of(comparison, keys, controls=args.controls and not number)
            for number, comparison in enumerate(comparisons)
            if keys
        ] or [defaultdict(Scores)] * len(comparisons)
        if args.checks and mask is not None:
            for number, comparison in enumerate(comparisons):
                others = (
                    comparison.controls() if len(checks[number]) > 1 else {}
                )
                for name, found in findings_of(comparison, others).items():
                    checks[number][name] = found.joined(checks[number][name])
        scored = [
            (path, comparison, own[ITSELF])
            for path, comparison, own in zip(
                args.fused, comparisons, checks, strict=True
            )
        ]
        if args.controls:
            controls = comparisons[0].controls().items()
            scored += [
                (name, each, checks[0][name]) for name, each in controls
            ]
        for name, comparison, checked in scored:
            whole, slices = _scores(comparison, args)
            whole = (
                checked.joined(whole) if args.checks else whole.joined(checked)
            )
            rows += _rows(name, whole, slices)
    print(table.FORMATS[args.format](rows), end='')


def _scores(
    comparison: Comparison, args: Namespace
) -> tuple[Scores, list[tuple[dict[str, int], Scores]]]:
    """Return the pooled scores, and each slice's with its index."""
    if not args.per_slice:
        return comparison.score(args.metrics), []
    scores = comparison.score_slices(args.metrics)
    numbers, listed = plane_numbers(comparison), list(scores.values())
    axes = stepping_axes(numbers.data)
    index = [slice(None) if a in axes else 0 for a in range(numbers.data.ndim)]
    letters = [numbers.axes[axis] for axis in axes]
    return scores.pooled, [
        (dict(zip(letters, place, strict=True)), listed[number])
        for place, number in np.ndenumerate(numbers.data[*index])
        if place
    ]


def _rows(
    name: str, whole: Scores, slices: list[tuple[dict[str, int], Scores]]
) -> Iterator[dict[str, Any]]:
    axes = slices[0][0] if slices else ()
    yield table.row(whole, fused=name, **dict.fromkeys(axes, 'all'))
    for index, scores in slices:
        yield table.row(scores, fused=name, **index)
