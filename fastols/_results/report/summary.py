"""The regression table, as text and as HTML."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from fastols._formula.terms import name_of
from fastols._inference.term_names import formula_terms
from fastols._results.report.remarks import notes, subtitles, title
from fastols._wording import p_value_text, printable

_HEADINGS = {"stderr": "std err", "p": "P>|t|", "lower": "[2.5%", "upper": "97.5%]"}
_FORMATS: dict[str, Callable[[float], str]] = {"t": "{:.2f}".format, "p": p_value_text}

_SHORT_TABLE = 40  # rows; up to here nothing is folded
_MANY_LEVELS = 10  # a term with more columns is folded
_LEVELS_SHOWN = 3
_LONG_TABLE = 100  # rows; if more are left, all but `_SHORT_TABLE` of them are folded
_LINE_WIDTH = 100  # of notes, unless the table is wider

Row = list[str] | str  # its cells, or a remark that spans them


class Report(str):
    """A string that a notebook shows as a table."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


@dataclass
class Section:
    title: str
    subtitles: list[str]
    headings: list[str]
    rows: list[Row]
    notes: list[str]

    def text(self) -> str:
        from rich.cells import cell_len

        cells = [self.headings, *(row for row in self.rows if isinstance(row, list))]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

        def line(row: Row) -> str:
            if isinstance(row, str):
                return row
            name, *numbers = row
            padded = [n.rjust(width) for n, width in zip(numbers, widths[1:], strict=True)]
            return "  ".join([name + " " * (widths[0] - cell_len(name)), *padded]).rstrip()

        headings = line(self.headings)
        rule = "-" * cell_len(headings)
        width = max(len(rule), _LINE_WIDTH)
        fill = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False).fill
        table = [rule, headings, rule, *map(line, self.rows), rule]
        return "\n".join([self.title, *map(fill, self.subtitles), *table, *map(fill, self.notes)])

    def html(self) -> str:
        def line(row: Row, tag: str = "td") -> str:
            if isinstance(row, str):
                span = f'colspan="{len(self.headings)}" style="text-align: left"'
                return f"<tr><td {span}>{escape(row)}</td></tr>"
            rest = "".join(f'<{tag} style="text-align: right">{escape(c)}</{tag}>' for c in row[1:])
            return f'<tr><th style="text-align: left">{escape(row[0])}</th>{rest}</tr>'

        lines = "".join(f"<br>{escape(subtitle)}" for subtitle in self.subtitles)
        body = "".join(map(line, self.rows))
        return (  # the classes keep a notebook from reading $ as mathematics
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong>{lines}</p>"
            f"<table><thead>{line(self.headings, 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(escape, self.notes))}</p></div>"
        )


def _folded(fit: Any) -> list[int | str]:
    """The places of the terms to show, with a remark for each run that is left out."""
    count = len(fit.terms)
    rows: dict[int, int | str] = {j: j for j in range(count)}
    events: set[int] = set()  # the columns of i(), which are what the user came to see
    for term, columns in formula_terms(fit._schema).items():
        if any(variable.expression.label for variable in term):
            events.update(columns)
        elif count > _SHORT_TABLE and len(columns) > _MANY_LEVELS:
            hidden = columns[_LEVELS_SHOWN:]
            rows[hidden[0]] = f"... {len(hidden):,} more of {printable(name_of(term))}"
            for j in hidden[1:]:
                del rows[j]
    others = [j for j in rows if j not in events]
    if len(others) <= _LONG_TABLE:
        return list(rows.values())
    first_hidden = others[_SHORT_TABLE]
    shown = [row for j, row in rows.items() if j < first_hidden or j in events]
    return [*shown, f"... {len(set(range(first_hidden, count)) - events):,} more terms"]


def _rows(fit: Any, columns: dict[str, np.ndarray], t: int, shown: list[int | str]) -> list[Row]:
    terms = fit.terms
    is_identified = fit._is_identified

    def cells(j: int) -> list[str]:
        if not is_identified[j]:
            return ["not identified"] + [""] * (len(columns) - 1)
        return [
            _FORMATS.get(name, "{:.6g}".format)(values[t, j]) for name, values in columns.items()
        ]

    return [j if isinstance(j, str) else [printable(terms[j]), *cells(j)] for j in shown]


def summarise(fit: Any, full: bool) -> Report:
    """The summary of a `Fit`, with a section for each target."""
    columns = fit._coefficient_table()
    every_term: list[int | str] = list(range(len(fit.terms)))
    shown = every_term if full else _folded(fit)
    hint = [f"summary(full=True) shows all {len(every_term):,} terms"] * (shown != every_term)
    sections = [
        Section(
            title=title(fit, target),
            subtitles=subtitles(fit, full),
            headings=["", *(_HEADINGS.get(name, name) for name in columns)],
            rows=_rows(fit, columns, t, shown) or ["no terms, only absorbed effects"],
            notes=notes(fit, t, full) + hint,
        )
        for t, target in enumerate(fit._schema.targets(len(columns["estimate"])))
    ]
    summary = Report("\n\n".join(section.text() for section in sections))
    summary.html = "".join(section.html() for section in sections)
    return summary
