"""A summary as text, CSV, Markdown or LaTeX, in which names stay text."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ...metrics import table
from ...metrics.catalogue import ALL_METRICS
from .summary import Summary

SIGNIFICANCE = 0.05
_LATEX_SIGNS = {sign: f'\\{sign}' for sign in '#$%&_{}'} | {
    '\\': r'\textbackslash{}',
    '~': r'\textasciitilde{}',
    '^': r'\textasciicircum{}',
    '<': r'\textless{}',
    '>': r'\textgreater{}',
    '|': r'\textbar{}',
    '"': r'\texttt{"}',
    '`': r'\textasciigrave{}',
    # Bare, these would join their neighbours or the end of the row above.
    **{sign: f'{{{sign}}}' for sign in '[]*'},
    '-': '-{}',
}


@dataclass(frozen=True)
class _Style:
    """How a format spells the parts of a cell."""

    escape: Callable[[str], str]
    best: str
    significant: str
    plus_minus: str = ' ± '
    minus: str = '-'
    up_down: tuple[str, str] = ('↑', '↓')
    labels: Mapping[str, str] = field(default_factory=dict)

    def text(self, name: str) -> str:
        printable = ''.join(c if c.isprintable() else ' ' for c in name)
        return self.escape(printable)


_PLAIN = _Style(str, '{}', '{} *', ' +- ', up_down=('', ''))
_MARKDOWN = _Style(
    lambda text: re.sub(r'[\\`*_\[\]<>|&~$#]', r'\\\g<0>', text),
    '**{}**',
    '{} †',
)
_LATEX = _Style(
    lambda text: text.translate(str.maketrans(_LATEX_SIGNS)),
    r'\textbf{{{}}}',
    r'{}\rlap{{$^\dagger$}}',
    r'$\pm$',
    '$-$',
    (r'$\uparrow$', r'$\downarrow$'),
    {
        'qabf': '$Q^{AB/F}$',
        'nabf': '$N^{AB/F}$',
        'qy': '$Q_Y$',
        'qcb': '$Q_{CB}$',
    },
)


def to_csv(frame: pd.DataFrame) -> str:
    """Return every column at full precision, empty where it is undefined."""
    cells = frame.astype(object).where(frame.notna(), None)
    return table.to_csv(cells.to_dict('records'))


def to_text(summary: Summary) -> str:
    header, parts = _header(summary, _PLAIN), []
    for title, rows in _groups(summary, _PLAIN):
        entries = [dict(zip(header, row, strict=True)) for row in rows]
        parts.append(f'{title}\n{table.to_text(entries)}')
    return '\n'.join([*parts, _legend(summary, _PLAIN) + '\n'])


def to_markdown(summary: Summary) -> str:
    header = _header(summary, _MARKDOWN)
    rows = [['Group', *header], [':--', ':--', *['--:'] * len(header[1:])]]
    for title, cells in _groups(summary, _MARKDOWN):
        rows += [['' if n else title, *row] for n, row in enumerate(cells)]
    lines = ''.join(f'| {" | ".join(row)} |\n' for row in rows)
    return f'{lines}\n{_caption(summary, _MARKDOWN)}\n'


def to_latex(summary: Summary) -> str:
    """Return a table to input into a document. It needs no package."""
    header = _header(summary, _LATEX)
    across = rf'\multicolumn{{{len(header)}}}{{@{{}}l}}'
    lines = [
        r'\begin{table*}',
        r'\centering',
        rf'\caption[Fusion metrics]{{{_caption(summary, _LATEX)}}}',
        r'\smallskip\scriptsize\setlength{\tabcolsep}{3.5pt}',
        r'\renewcommand{\arraystretch}{1.2}',
        rf'\begin{{tabular}}{{@{{}}l{"c" * len(header[1:])}@{{}}}}',
        r'\hline',
        r'\rule{0pt}{3ex}' + ' & '.join(header) + r' \\',
    ]
    for title, rows in _groups(summary, _LATEX):
        lines += [
            r'\hline',
            rf'{across}{{\textit{{{title}}}}} \\',
            *(' & '.join(row) + r' \\' for row in rows),
        ]
    lines += [r'\hline', r'\end{tabular}', r'\end{table*}', '']
    return '\n'.join(lines)


FORMATS: dict[str, Callable[[Summary], str]] = {
    'table': to_text,
    'csv': lambda summary: to_csv(summary.table),
    'markdown': to_markdown,
    'latex': to_latex,
}
FORMAT_BY_SUFFIX = {'.csv': 'csv', '.md': 'markdown', '.tex': 'latex'}


def _header(summary: Summary, style: _Style) -> list[str]:
    labels = (
        style.labels.get(key, ALL_METRICS[key].label)
        + ' '
        + style.up_down[not ALL_METRICS[key].higher_is_better]
        for key in summary.table['metric'].unique()
    )
    return ['Method', *map(str.strip, labels), 'Rank']


def _groups(
    summary: Summary, style: _Style
) -> Iterator[tuple[str, list[list[str]]]]:
    """Give each group's title, and the cells of each of its methods."""
    for group, rows in summary.table.groupby('group', sort=False):
        columns = [
            list(_column(part, key, style))
            for key, part in rows.groupby('metric', sort=False)
        ]
        ranks = rows.groupby('method', sort=False)['mean_rank'].mean()
        count = f'n = {rows["n"].max()}'
        yield (
            f'{style.text(group)} ({count})' if group else count,
            [
                [style.text(method), *cells, _number(rank, 2, style)]
                for (method, rank), *cells in zip(
                    ranks.items(), *columns, strict=True
                )
            ],
        )


def _column(rows: pd.DataFrame, key: str, style: _Style) -> Iterator[str]:
    digits = 2 if rows['mean'].abs().max() >= 10 else 3
    sign = 1 if ALL_METRICS[key].higher_is_better else -1
    best = (sign * rows['mean']).max()
    row: Any
    for row in rows.itertuples():
        cell = _number(row.mean, digits, style)
        if sign * row.mean == best and len(rows) > 1:
            cell = style.best.format(cell)
        if row.n > 1:
            cell += style.plus_minus + _number(row.sd, digits, style)
        is_significant = row.p_holm < SIGNIFICANCE
        yield style.significant.format(cell) if is_significant else cell


def _number(value: float, digits: int, style: _Style) -> str:
    if math.isnan(value):
        return 'n/a'
    return f'{value:z.{digits}f}'.replace('-', style.minus)


def _legend(summary: Summary, style: _Style) -> str:
    mark = style.significant.format('').replace(r'\rlap', '').strip()
    return (
        'Mean and standard deviation over n cases. Rank is the mean over '
        f'cases and metrics, where 1 is best. {mark} marks a difference from '
        f'{style.text(summary.baseline)} (two-sided Wilcoxon signed-rank '
        f'test, Holm-corrected within each group, at level {SIGNIFICANCE}).'
    )


def _caption(summary: Summary, style: _Style) -> str:
    notes = map(style.text, summary.notes)
    return ' '.join([_legend(summary, style), 'The best is bold.', *notes])
