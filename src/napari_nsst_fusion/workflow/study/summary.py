"""Means, ranks and paired tests, always over the same cases for all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ...metrics.catalogue import ALL_METRICS

#: The name of the group that pools the others.
POOLED = 'all groups'
_NAMES_IN_A_NOTE = 20


@dataclass(frozen=True, eq=False)
class Summary:
    """A comparison of methods.

    Attributes
    ----------
    table : DataFrame
        A row for each `group`, `method` and `metric`, with `n` cases, their
        `mean`, sample deviation `sd` and `mean_rank` (1 is best); the mean
        `difference` from the `baseline` method, the `p` of a two-sided
        Wilcoxon signed-rank test, and `p_holm`, which is corrected for all
        the tests in the group.
    notes : tuple of str
        Which cases were left out, and why.
    """

    table: pd.DataFrame
    baseline: str
    notes: tuple[str, ...]


def summarised(
    scores: pd.DataFrame,
    metrics: Sequence[str],
    methods: Sequence[str],
    baseline: str,
) -> Summary:
    """Summarise rows that each hold a `group`, `case`, `method` and scores.

    A group that lacks one of `methods` gets a note. Others in the rows, the
    controls, are shown wherever they occur.
    """
    shown = list(dict.fromkeys([*methods, *scores['method']]))
    scores = scores.replace([np.inf, -np.inf], np.nan)
    groups, notes = {}, []
    for group, rows in scores.groupby('group', sort=False):
        where = f' in {group}' if group else ''
        cases = rows['case'].unique()
        has = {m: set(rows['case'][rows['method'] == m]) for m in methods}
        for method, done in has.items():
            if not done:
                notes.append(f'{method} has no results{where}.')
            elif lacking := [case for case in cases if case not in done]:
                notes.append(
                    f'{method} lacks {listed(lacking)}{where}; left out for '
                    'every method.'
                )
        common = set.intersection(*filter(None, has.values()))
        groups[group] = rows = rows[rows['case'].isin(common)]
        for metric in metrics:
            if len(undefined := rows['case'][rows[metric].isna()].unique()):
                notes.append(
                    f'{ALL_METRICS[metric].label} is undefined for a method '
                    f'on {listed(undefined)}{where}; left out of that column '
                    'for every method.'
                )
    if len(groups) > 1:
        everywhere = set(shown).intersection(
            *(rows['method'] for rows in groups.values() if len(rows))
        )
        pooled = pd.concat(groups.values())
        groups[POOLED] = pooled[pooled['method'].isin(everywhere)]
    tables = []
    for group, rows in groups.items():
        if present := sorted(set(rows['method']), key=shown.index):
            table = pd.DataFrame(_rows(rows, metrics, present, baseline))
            table.insert(0, 'group', group)
            tables.append(table.assign(p_holm=holm(table['p'])))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return Summary(table, baseline, tuple(notes))


def _rows(
    scores: pd.DataFrame,
    metrics: Sequence[str],
    methods: Sequence[str],
    baseline: str,
) -> Iterator[dict[str, object]]:
    wide = scores.set_index(['group', 'case', 'method']).unstack('method')
    for metric in metrics:
        values = wide[metric].dropna().astype(float)
        higher_is_better = ALL_METRICS[metric].higher_is_better
        ranks = values.rank(axis=1, ascending=not higher_is_better)
        for method in methods:
            differences = pd.Series(dtype=float)
            if method != baseline and baseline in methods:
                differences = values[method] - values[baseline]
            yield {
                'method': method,
                'metric': metric,
                'n': len(values),
                'mean': values[method].mean(),
                'sd': values[method].std(),
                'mean_rank': ranks[method].mean(),
                'baseline': baseline,
                'difference': differences.mean(),
                'p': _wilcoxon(differences.to_numpy()),
            }


def _wilcoxon(differences: np.ndarray) -> float:
    if len(differences) < 2:
        return np.nan
    # scipy drops zeros too, but then counts sign patterns one by one.
    differences = differences[differences != 0]
    return stats.wilcoxon(differences).pvalue if len(differences) else 1.0


def holm(p: pd.Series) -> pd.Series:
    """Correct p-values by Holm's step-down method, passing over NaN.

    Examples
    --------
    >>> holm(pd.Series([0.04, 0.01, np.nan, 0.03])).round(2).tolist()
    [0.06, 0.03, nan, 0.06]
    """
    rising = p.dropna().sort_values()
    scaled = rising * np.arange(len(rising), 0, -1)
    return scaled.cummax().clip(upper=1).reindex(p.index)


def listed(names: Sequence[object]) -> str:
    more = len(names) - _NAMES_IN_A_NOTE
    shown = ', '.join(map(str, names[:_NAMES_IN_A_NOTE]))
    return f'{shown} and {more} more' if more > 0 else shown
