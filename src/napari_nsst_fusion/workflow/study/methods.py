"""Comparing methods, from folders of sources and of results."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from ...errors import FusionError, FusionWarning, Keyword
from ...lazy.execution import execution, report
from ...metrics import table
from ..batch.folder import RECORDS_NAME, BatchFolder
from ..cases import Case
from .results import files_by_case, names_in
from .scoring import Scoring
from .sources import MASK_WORDS, words_of
from .summary import Summary, listed, summarised


def compare_methods(
    cases: Sequence[Case],
    results: Mapping[str, Path],
    scoring: Scoring,
    *,
    masks: Path | None = None,
    baseline: str | None = None,
) -> tuple[pd.DataFrame, Summary]:
    """Return the scores of each case and method, and their summary.

    `results` holds a folder for each method's name. The paired tests are
    against `baseline`, by default the first preset or else the first folder.
    """
    methods = [*scoring.presets, *results]
    baseline = _checked_baseline(methods, baseline)
    for name, count in Counter(map(str, cases)).items():
        if count > 1:
            raise FusionError(f'{count} cases are called {name}; rename them.')
    files = {name: _files(cases, folder) for name, folder in results.items()}
    mask_files = _masks(cases, masks) if masks else {}
    rows, doubts = [], defaultdict[str, list[Case]](list)
    most: Counter[str] = Counter()
    for case in cases:
        most[case.group] = max(most[case.group], len(case.sources))
    for number, case in enumerate(cases):
        report('Comparing', number / len(cases))
        if len(case.sources) < most[case.group]:
            doubts['These cases have fewer sources than their group'] += [case]
        made = {name: by[case] for name, by in files.items() if case in by}
        if not made and not scoring.presets:
            doubts['No method has a result, so the case is left out'] += [case]
            continue
        try:
            with execution(progress=lambda *_: None):
                scores, notes = scoring.scores(
                    case, made, mask_files.get(case)
                )
        except FusionError as error:
            raise FusionError(f'Case {case}: ', *error.args) from None
        for note in notes:
            doubts[note].append(case)
        rows += [
            table.row(each, group=case.group, case=case.name, method=method)
            for method, each in scores.items()
        ]
    frame = pd.DataFrame(rows)
    # A control that fits only some cases must not cost the others.
    has_all = frame.groupby(['group', 'method'])['case'].transform('size')
    has_all = has_all == frame.groupby('group')['case'].transform('nunique')
    shown = frame[has_all | frame['method'].isin(methods)]
    summary = summarised(shown, scoring.metrics, methods, baseline)
    for note, where in doubts.items():
        _warn(f'{note}: {listed(where)}.')
    for note in summary.notes:
        _warn(note)
    if summary.table.empty:
        raise FusionError(
            'No case has a result from every method; add the missing files, '
            'or compare fewer methods.'
        )
    return frame, summary


def _checked_baseline(methods: list[str], baseline: str | None) -> str:
    if not methods:
        raise FusionError(
            'There is nothing to compare; give ',
            *(Keyword('results'), ', ', Keyword('presets'), ' or both.'),
        )
    for name in methods:
        if methods.count(name) > 1:
            raise FusionError(
                f'Two methods are called {name}; give each its own name.'
            )
    if baseline not in (None, *methods):
        raise FusionError(
            Keyword('baseline', baseline),
            f' is no method; choose from {", ".join(methods)}.',
        )
    return baseline or methods[0]


def _files(cases: Sequence[Case], folder: Path) -> dict[Case, Path]:
    # A batch's folder holds source maps and outdated results too.
    is_batch = (folder / RECORDS_NAME).is_dir()
    batch = BatchFolder(folder.absolute())
    paths = batch.results(cases) if is_batch else names_in(folder)
    if not (found := files_by_case(cases, paths)):
        raise FusionError(
            f'No result in {folder} is named after a case, such as '
            f'{cases[0].name}; check the folder.'
        )
    if others := sorted(set(paths) - set(found.values())):
        _warn(f'These files match no case: {listed(others)}.')
    return found


def _masks(cases: Sequence[Case], folder: Path) -> dict[Case, Path]:
    paths = names_in(folder)
    # Masks often lie beside the sources.
    named = {
        p: name
        for p, name in paths.items()
        if MASK_WORDS & {*words_of(p.name)}
    }
    found = files_by_case(cases, named or paths)
    if lacking := [case for case in cases if case not in found]:
        raise FusionError(
            f'{folder} has no mask for {listed(lacking)}; add one for each.'
        )
    return found


def _warn(note: str) -> None:
    warnings.warn(FusionWarning(note), stacklevel=3)
