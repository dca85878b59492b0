"""The regression table, as text and as HTML."""

import re
import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from fastols._results.names import formula_terms

_HEADINGS = {"stderr": "std err", "p": "P>|t|", "lower": "[2.5%", "upper": "97.5%]"}
_FORMATS = {"t": ".2f", "p": ".3g"}

_SHORT_TABLE = 40  # rows; up to here nothing is folded
_MANY_LEVELS = 10  # a term with more columns is folded
_LEVELS_SHOWN = 3
_LONG_TABLE = 100  # rows; if more are left, all but `_SHORT_TABLE` of them are folded
_NAMES_SHOWN = 10
_FORMULA_SHOWN = 300  # letters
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
class _Section:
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

        subtitles = "".join(f"<br>{escape(subtitle)}" for subtitle in self.subtitles)
        body = "".join(map(line, self.rows))
        return (  # the classes keep a notebook from reading $ as mathematics
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong>{subtitles}</p>"
            f"<table><thead>{line(self.headings, 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(escape, self.notes))}</p></div>"
        )


def printable(name: str) -> str:
    """Control characters would break the table, or drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def describe_errors(fit: Any) -> str:
    robust = fit._robust
    if robust and robust.groups:
        return f"{fit.cov_type} ({' and '.join(f'{count:,}' for count in robust.groups)} clusters)"
    if robust and robust.cov_type.lags is not None:
        return f"{fit.cov_type} ({robust.cov_type.lags} lags)"
    return str(fit.cov_type)


def _describe_dependence(fit: Any, full: bool) -> str:
    terms = fit.terms
    dependent = fit._solution.dependent
    shown = dependent if full else dependent[:_NAMES_SHOWN]
    names = ", ".join(printable(terms[j - 1 + fit._schema.intercept]) for j in shown)
    more = f" and {len(dependent) - len(shown):,} more" if shown != dependent else ""
    return f"Dependent columns (rank {fit.rank} of {len(terms)}): {names}{more}"


def _describe_formula(fit: Any, full: bool) -> list[str]:
    encoding = fit._schema.encoding
    if encoding is None or encoding.formula.text is None:
        return []
    formula = printable(re.sub(r"\s*\n\s*", " ", encoding.formula.text.strip()))
    if len(formula) > _FORMULA_SHOWN and not full:
        formula = f"{formula[:_FORMULA_SHOWN]} ..."
    return [f"Formula: {formula}"]


def _notes(fit: Any, t: int, full: bool) -> list[str]:
    def of(name: str) -> float:
        return float(np.atleast_1d(getattr(fit, name))[t])

    uncentred = "" if fit._solution.is_centred else " (uncentred)"
    notes = [
        f"R²{uncentred} {of('r2'):.4f}, adjusted {of('adj_r2'):.4f}; "
        f"sigma {of('sigma'):.4g} on {fit.df_resid:,} degrees of freedom"
    ]
    if fit._has_errors:
        errors = describe_errors(fit)
        notes.append(
            f"F {of('fvalue'):.4g} (p {of('f_pvalue'):.3g}); "
            f"AIC {of('aic'):.6g}; BIC {of('bic'):.6g}"
        )
        notes.append(
            f"Errors: {errors}; solver: {fit.solver}; condition number {fit.scaled_condition:.3g}"
        )
    else:
        ridge = f"; ridge {fit._schema.ridge:g}" * bool(fit._schema.ridge)
        notes.append(f"Solver: {fit.solver}{ridge}; no standard errors")
    if fit._solution.is_dependent:
        notes.append(_describe_dependence(fit, full))
    return notes


def _folded(fit: Any) -> list[int | str]:
    """The places of the terms to show, with a remark for each run that is left out."""
    count = len(fit.terms)
    rows: dict[int, int | str] = {j: j for j in range(count)}
    for name, columns in formula_terms(fit._schema).items():
        if count > _SHORT_TABLE and len(columns) > _MANY_LEVELS:
            hidden = columns[_LEVELS_SHOWN:]
            rows[hidden[0]] = f"... {len(hidden):,} more of {printable(name)}"
            for j in hidden[1:]:
                del rows[j]
    if len(rows) <= _LONG_TABLE:
        return list(rows.values())
    first_hidden = list(rows)[_SHORT_TABLE]
    return [*list(rows.values())[:_SHORT_TABLE], f"... {count - first_hidden:,} more terms"]


def _rows(fit: Any, columns: dict[str, np.ndarray], t: int, shown: list[int | str]) -> list[Row]:
    terms = fit.terms
    is_identified = fit._is_identified

    def cells(j: int) -> list[str]:
        if not is_identified[j]:
            return ["not identified"] + [""] * (len(columns) - 1)
        return [format(values[t, j], _FORMATS.get(name, ".6g")) for name, values in columns.items()]

    return [j if isinstance(j, str) else [printable(terms[j]), *cells(j)] for j in shown]


def summarise(fit: Any, full: bool) -> Report:
    """The summary of a `Fit`, with a section for each target."""
    columns = fit._coefficient_table()
    every_term: list[int | str] = list(range(len(fit.terms)))
    shown = every_term if full else _folded(fit)
    hint = [f"summary(full=True) shows all {len(every_term):,} terms"] * (shown != every_term)
    method = "Weighted least squares" if fit._schema.weighted else "Least squares"
    dropped = f" ({fit.n_dropped:,} dropped)" * bool(fit.n_dropped)
    sections = [
        _Section(
            title=f"{method} of {printable(target)} on {fit.nobs:,} rows{dropped}",
            subtitles=_describe_formula(fit, full),
            headings=["", *(_HEADINGS.get(name, name) for name in columns)],
            rows=_rows(fit, columns, t, shown),
            notes=_notes(fit, t, full) + hint,
        )
        for t, target in enumerate(fit._schema.targets(len(columns["estimate"])))
    ]
    summary = Report("\n\n".join(section.text() for section in sections))
    summary.html = "".join(section.html() for section in sections)
    return summary
