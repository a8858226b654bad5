"""``nsst-fusion batch``."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..workflow.batch import FAILED, Outcome, run_batch
from ..workflow.batch_folder import REPORT_NAME, TABLE_NAME
from ..workflow.cases import Case
from ..workflow.patterns import cases_from
from .options import per_source, recipe_from, recipe_inputs
from .terminal import describe, running, say


def run(args: Namespace) -> int:
    recipe = recipe_from(args)
    cases, tables = cases_from(args.cases, args.columns, args.encoding)
    cases = [_with_defaults(case, args) for case in cases]
    counts: Counter[str] = Counter()

    def show(outcome: Outcome) -> None:
        counts[outcome.status] += 1
        if outcome.status == FAILED or not args.quiet:
            name = outcome.case.name or f'line {outcome.case.line}'
            cause = f': {describe(outcome.cause)}' if outcome.cause else ''
            say(
                f'[{counts.total()}/{len(cases)}] {name} {outcome.status}'
                f'{cause}'
            )
        notes = ' '.join(map(describe, outcome.notes))
        if notes := notes or outcome.scores.get('warnings', ''):
            say(f'warning: {outcome.case.name}: {notes}')

    with running(args):
        run_batch(
            cases,
            args.output,
            recipe,
            suffix=args.suffix,
            source_maps=args.source_maps,
            overwrite=args.overwrite,
            device=args.device,
            protect=[*tables, *recipe_inputs(args)],
            on_case=show,
        )
    if counts[FAILED] or not args.quiet:
        summary = ', '.join(f'{n} {status}' for status, n in counts.items())
        table = Path(args.output, TABLE_NAME)
        say(f'{summary}; see {table.with_name(REPORT_NAME)} and {table}')
    return 1 if counts[FAILED] else 0


def _with_defaults(case: Case, args: Namespace) -> Case:
    """Give each source the flags' series and transform, if it has none."""
    paths = per_source(args.transforms, case.sources, '--transforms')
    chosen = per_source(args.series, case.sources, '--series')
    sources = (
        replace(
            source,
            series=source.series or series,
            transform=source.transform or (path and Path(path).absolute()),
        )
        for source, path, series in zip(
            case.sources, paths, chosen, strict=True
        )
    )
    return replace(case, sources=tuple(sources))
