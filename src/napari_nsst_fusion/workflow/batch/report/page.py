"""The report's HTML. It is built as a tree, so that text stays text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

from ....metrics import METRICS
from ....metrics.catalogue import FINDINGS
from .doubts import Entry, doubts_of, shared_notes
from .pictures import Picture

_START = '<!DOCTYPE html>\n<!-- A report by napari-nsst-fusion -->\n'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_HEADLINE_METRICS = 'qabf', 'ssim', 'mi'
_MOST_ROWS = 60
_STATES = 'failed', 'doubtful', 'fused'
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { max-width: 96em; margin: 1.5em auto; padding: 0 1em }
h2, td, li, figcaption { overflow-wrap: anywhere }
h2 { margin: .4em 0 }
section { border-top: 1px solid #8886; margin-top: 1.5em; break-inside: avoid }
table { border-collapse: collapse; margin: .6em 0 }
th, td { padding: .15em 1.2em .15em 0; text-align: left; vertical-align: top }
th { white-space: nowrap; border-bottom: 1px solid #8886 }
.scroll { overflow-x: auto }
.short { white-space: nowrap; font-variant-numeric: tabular-nums }
.state { font-size: .85rem; font-weight: 600; padding: .1em .6em;
  border-radius: 1em; white-space: nowrap; vertical-align: middle }
.failed { background: #b3261e; color: white }
.doubtful { background: #ffc83d; color: black }
.fused { background: #8883 }
.figures, .planes { display: flex; flex-wrap: wrap; gap: 4px }
.figures { gap: .6em 1.2em }
figure { margin: 0 }
.planes { align-items: center; background: black; width: fit-content }
.planes div { position: relative; color: #ff6; font-size: 12px }
.planes img { display: block; max-width: 100% }
.planes b { position: absolute; text-shadow: 0 0 3px black, 0 0 3px black }
.outline { border: 2px solid; padding: 0 .4em; margin-right: .5em }
.left { left: 2px; top: 46% }
.top { left: 48%; top: 0 }
.colour-bar { position: relative; width: 20em; height: 1em; font-size: 12px;
  margin: .6em 1.5em 2em .5em; outline: 1px solid #8886;
  print-color-adjust: exact }
.colour-bar span { position: absolute; top: 100%; translate: -50% }
"""


class _Case(NamedTuple):
    state: str
    entry: Entry
    doubts: list[str]


def report_page(entries: Sequence[Entry]) -> str:
    """Return the page, with failed and then doubtful cases first."""
    cases = sorted(
        (
            _Case(_STATES[0 if e.get('error') else 1 if d else 2], e, d)
            for e, d in zip(entries, doubts_of(entries), strict=True)
        ),
        key=lambda case: (
            _STATES.index(case.state),
            not case.entry['summary'].get('misaligned'),
        ),
    )
    states = [case.state for case in cases]
    head = _tag(
        'head',
        _tag('meta', charset='utf-8'),
        Element(
            'meta', {'http-equiv': 'Content-Security-Policy'}, content=_POLICY
        ),
        Element('meta', name='viewport', content='width=device-width'),
        _tag('title', 'Fusion report'),
        _tag('style', _STYLE),
    )
    body = _tag(
        'body',
        _tag('h1', 'Fusion report'),
        _tag(
            'p',
            f'Cases: {len(cases)}. Failed: {states.count("failed")}. '
            f'Doubtful: {states.count("doubtful")}. The red edges of the '
            'reference should follow the anatomy under them. Blue is where a '
            'source has no data.',
        ),
        *(_tag('p', f'In every case: {n}') for n in shared_notes(entries)),
        _overview(cases),
        *(_section(number, case) for number, case in enumerate(cases, 1)),
    )
    page = _tag('html', head, body, lang='en')
    return _START + tostring(page, 'unicode', method='html')


def is_report(path: Path) -> bool:
    """Whether a file is one of these pages, and not somebody's own."""
    if not path.is_file():
        return False
    with path.open(encoding='utf-8', errors='replace') as file:
        return file.read(len(_START)) == _START


def _overview(cases: Sequence[_Case]) -> Element:
    labels = (METRICS[key].label for key in _HEADLINE_METRICS)
    return _table(
        ['Case', 'State', *labels, 'Why'],
        (
            [
                _tag('a', entry['case'] or '(no name)', href=f'#case{number}'),
                _tag('span', state, kind=f'state {state}'),
                *(_number(entry['scores'].get(k)) for k in _HEADLINE_METRICS),
                ' '.join(doubts),
            ]
            for number, (state, entry, doubts) in enumerate(cases, 1)
        ),
    )


def _section(number: int, case: _Case) -> Element:
    entry, state = case.entry, case.state
    summary, scores = entry['summary'], entry['scores']
    badge = _tag('span', state, kind=f'state {state}')
    title = _tag('h2', f'{entry["case"]} ', badge)
    section = _tag('section', title, id=f'case{number}')
    if case.doubts:
        section.append(_tag('ul', *(_tag('li', d) for d in case.doubts)))
    figures = [_figure(*figure) for figure in summary.get('figures', ())]
    for bar in summary.get('bars', ()):
        figures[0].extend(_bar(*bar))
    section.append(_tag('div', *figures, kind='figures'))
    if outlines := summary.get('outlines'):
        keys = (
            _tag('span', name, kind='outline', style=f'border-color: {colour}')
            for name, colour in outlines
        )
        section.append(_tag('p', 'Outlined: ', *keys))
    if rows := entry.get('measured'):
        cells = (map(_cell, row.values()) for row in rows[:_MOST_ROWS])
        section.append(_table(rows[0], cells))
        if len(rows) > _MOST_ROWS:
            section.append(_tag('p', f'regions.csv has all {len(rows)} rows.'))
    if sources := summary.get('sources'):
        headings = 'Source', 'Role', 'Range', 'Coverage', 'Alignment'
        section.append(_table(headings, map(_source_row, sources)))
    if shown := {k: m for k, m in (METRICS | FINDINGS).items() if k in scores}:
        labels = [metric.label for metric in shown.values()]
        section.append(_table(labels, [[_number(scores[k]) for k in shown]]))
    if output := entry.get('output'):
        notes = ' '.join([entry['notes'], *summary.get('losses', ())])
        section.append(_tag('p', f'Result: {Path(output).name}. {notes}'))
    return section


def _source_row(source: dict[str, Any]) -> list[Any]:
    low, high = source['limits']
    digits = 3 - math.floor(math.log10(high - low))
    low, high = (f'{round(end, digits) + 0.0:.12g}' for end in (low, high))
    return [
        source['name'],
        _tag('span', source['role'] or '', kind='short'),
        _tag('span', f'{low} to {high} {source["units"]}', kind='short'),
        _tag('span', source['coverage'], kind='short'),
        source['alignment'],
    ]


def _figure(caption: str, pictures: Iterable[Sequence[str]]) -> Element:
    planes = (
        _tag(
            'div',
            _tag(
                'img',
                src=f'data:image/jpeg;base64,{picture.jpeg}',
                alt=f'{picture.plane} plane',
                title=picture.plane,
            ),
            _tag('b', picture.left, kind='left'),
            _tag('b', picture.top, kind='top'),
        )
        for picture in map(Picture._make, pictures)
    )
    row = _tag('div', *planes, kind='planes')
    return _tag('figure', _tag('figcaption', caption), row)


def _bar(
    title: str, colours: Sequence[str], ticks: Iterable[Sequence[float]]
) -> list[Element]:
    labels = (
        _tag('span', f'{value:.12g}', style=f'left: {place:.1%}')
        for value, place in ticks
    )
    style = f'background: linear-gradient(to right, {", ".join(colours)})'
    bar = _tag('div', *labels, kind='colour-bar', style=style)
    return [_tag('div', f'Colour bar: {title}'), bar]


def _table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> Element:
    table = _tag(
        'table',
        _tag('tr', *(_tag('th', heading) for heading in headings)),
        *(_tag('tr', *(_tag('td', cell) for cell in row)) for row in rows),
    )
    return _tag('div', table, kind='scroll')


def _cell(value: Any) -> Element | str:
    if isinstance(value, float):
        return _number(value)
    return '' if value is None else str(value)


def _number(value: float | None) -> Element:
    text = '' if value is None or math.isnan(value) else f'{value:.3f}'
    return _tag('span', text, kind='short')


def _tag(
    name: str, *content: str | Element, kind: str = '', **attributes: str
) -> Element:
    """Make an element of text and then children; `kind` is its class."""
    element = Element(name, attributes | ({'class': kind} if kind else {}))
    element.text = ''.join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if isinstance(part, Element))
    return element
