"""``nsst-fusion compare``."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from .. import io
from ..errors import FusionError
from ..workflow.cases import Case
from ..workflow.outputs import OutputGuard, check_plain_file
from ..workflow.patterns import cases_from
from ..workflow.study import tables
from ..workflow.study.methods import compare_methods
from ..workflow.study.scoring import Scoring
from ..workflow.study.sources import cases_in
from ..workflow.study.summary import listed
from .batch import with_flags
from .options import data_range
from .terminal import running, say


def run(args: Namespace) -> None:
    results = _named_folders(args.results)
    masks = args.masks and Path(args.masks).expanduser()
    cases = _cases(args, [*results.values(), *filter(None, [masks])])
    _check_outputs(args, cases)
    if not args.quiet:
        example = ' + '.join(str(source.path) for source in cases[0].sources)
        say(f'case 1 of {len(cases)} is {cases[0]}: {example}')
    scoring = Scoring(
        list(dict.fromkeys(args.metrics)),
        args.presets,
        args.controls,
        data_range(args.data_range),
        args.luminance,
    )
    with running(args):
        scores, summary = compare_methods(
            cases, results, scoring, masks=masks, baseline=args.baseline
        )
    texts = {
        path: tables.FORMATS[_format_of(path)](summary) for path in args.output
    }
    if args.save_scores:
        texts[args.save_scores] = tables.to_csv(scores)
    for path, text in texts.items():
        io.atomic.write_text(path, text, overwrite=args.overwrite)
        if not args.quiet:
            say(f'wrote {path}')
    if args.format or not args.output:
        print(tables.FORMATS[args.format or 'table'](summary), end='')


def _named_folders(words: list[str]) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for word in words:
        name, _, text = word.partition('=')
        if not (name and text) or Path(word).exists():
            name, text = Path(word).expanduser().absolute().name, word
        if name in folders:
            raise FusionError(
                f'Two methods are called {name}; name each, as in '
                f'--results NAME={text}.'
            )
        folders[name] = Path(text).expanduser()
    return folders


def _cases(args: Namespace, skipped: list[Path]) -> list[Case]:
    paths = [Path(word).expanduser() for word in args.cases]
    if all(path.is_dir() for path in paths):
        cases, others = cases_in(paths, skipped)
        if others:
            say(f'warning: These files are no source: {listed(others)}.')
    else:
        cases = cases_from(args.cases, args.columns, args.encoding)
    for case in filter(lambda case: case.fault, cases):
        say(f'warning: Case {case} is left out. {case.fault}')
    if not (whole := [with_flags(c, args) for c in cases if not c.fault]):
        raise FusionError('No case has all its sources; check the paths.')
    return whole


def _check_outputs(args: Namespace, cases: list[Case]) -> None:
    guard = OutputGuard(path for case in cases for path in case.inputs)
    if args.save_scores and not args.save_scores.lower().endswith('.csv'):
        raise FusionError(f'{args.save_scores} is no CSV; end it with .csv.')
    for path in filter(None, (*args.output, args.save_scores)):
        _format_of(path)
        guard.claim(path)
        check_plain_file(path, overwrite=args.overwrite)


def _format_of(path: str) -> str:
    if found := tables.FORMAT_BY_SUFFIX.get(Path(path).suffix.lower()):
        return found
    endings = ' '.join(tables.FORMAT_BY_SUFFIX)
    raise FusionError(f'{path} is no name for a table; end it with {endings}.')
