"""``nsst-fusion batch``."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..workflow.batch import FAILED, Outcome, run_batch, tally
from ..workflow.batch.folder import REPORT_NAME, TABLE_NAME
from ..workflow.cases import Case
from ..workflow.patterns import cases_from
from .options import or_unset, per_source, recipe_from, recipe_inputs
from .terminal import describe, running, say


def run(args: Namespace) -> int:
    recipe = recipe_from(args)
    if args.registration_region:
        recipe = recipe.replace(registration_region=None)
    cases = cases_from(args.cases, args.columns, args.encoding)
    cases = [with_flags(case, args) for case in cases]
    done: list[Outcome] = []

    def show(outcome: Outcome) -> None:
        done.append(outcome)
        name = outcome.case.name or f'line {outcome.case.line}'
        if outcome.cause or not args.quiet:
            cause = f': {describe(outcome.cause)}' if outcome.cause else ''
            say(f'[{len(done)}/{len(cases)}] {name} {outcome.status}{cause}')
        if outcome.notes:
            say(f'warning: {name}: {" ".join(map(describe, outcome.notes))}')

    with running(args):
        run_batch(
            cases,
            args.output,
            recipe,
            suffix=args.suffix,
            source_maps=args.source_maps,
            regions=args.regions,
            overwrite=args.overwrite,
            device=args.device,
            protect=recipe_inputs(args),
            on_case=show,
        )
    failed = any(outcome.status == FAILED for outcome in done)
    if failed or not args.quiet:
        table = Path(args.output, TABLE_NAME)
        say(f'{tally(done)}; see {table.with_name(REPORT_NAME)} and {table}')
    return int(failed)


def with_flags(case: Case, args: Namespace) -> Case:
    """Give a case the flags' series, transforms and region, if it has none."""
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
    flagged = or_unset(Path)(args.registration_region or 'none')
    region = case.registration_region or (flagged and flagged.absolute())
    return replace(case, sources=tuple(sources), registration_region=region)
