"""The regression table, as text and as HTML."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

_HEADINGS = {"stderr": "std err", "p": "P>|t|", "lower": "[2.5%", "upper": "97.5%]"}
_FORMATS = {"t": ".2f", "p": ".3g"}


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
    rows: list[list[str]]  # the first is the headings
    notes: list[str]

    def text(self) -> str:
        from rich.cells import cell_len

        widths = [max(map(cell_len, column)) for column in zip(*self.rows, strict=True)]
        lines = []
        for name, *numbers in self.rows:
            cells = [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=True)]
            lines.append("  ".join([name + " " * (widths[0] - cell_len(name)), *cells]))
        rule = "-" * cell_len(lines[0])
        return "\n".join([self.title, rule, lines[0], rule, *lines[1:], rule, *self.notes])

    def html(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            rest = "".join(
                f'<{tag} style="text-align: right">{escape(c)}</{tag}>' for c in cells[1:]
            )
            return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{rest}</tr>'

        body = "".join(row(cells, "td") for cells in self.rows[1:])
        return (  # the classes keep a notebook from reading $ as mathematics
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p>"
            f"<table><thead>{row(self.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(escape, self.notes))}</p></div>"
        )


def _printable(name: str) -> str:
    """Control characters would break the table, or drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def _notes(fit: Any, t: int) -> list[str]:
    def of(name: str) -> float:
        return float(np.atleast_1d(getattr(fit, name))[t])

    uncentred = "" if fit._solution.is_centred else " (uncentred)"
    notes = [
        f"R²{uncentred} {of('r2'):.4f}, adjusted {of('adj_r2'):.4f}; "
        f"sigma {of('sigma'):.4g} on {fit.df_resid:,} degrees of freedom"
    ]
    if fit._has_errors:
        robust = fit._robust
        errors = fit.cov_type
        if robust and robust.groups:
            errors += f" ({' and '.join(f'{count:,}' for count in robust.groups)} clusters)"
        elif robust and robust.cov_type.lags is not None:
            errors += f" ({robust.cov_type.lags} lags)"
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
    if dependent := fit._solution.dependent:
        names = ", ".join(_printable(fit.terms[j - 1 + fit._schema.intercept]) for j in dependent)
        notes.append(f"Dependent columns (rank {fit.rank} of {len(fit.terms)}): {names}")
    return notes


def summarise(fit: Any) -> Report:
    """The summary of a `Fit`, with a section for each target."""
    columns = fit._coefficient_table()
    sections = []
    method = "Weighted least squares" if fit._schema.weighted else "Least squares"
    dropped = f" ({fit.n_dropped:,} dropped)" * bool(fit.n_dropped)
    for t, target in enumerate(fit._schema.targets(len(columns["estimate"]))):
        rows = [["", *(_HEADINGS.get(name, name) for name in columns)]]
        for j, term in enumerate(fit.terms):
            numbers = (
                format(values[t, j], _FORMATS.get(name, ".6g")) for name, values in columns.items()
            )
            rows.append([_printable(term), *numbers])
        title = f"{method} of {_printable(target)} on {fit.nobs:,} rows{dropped}"
        sections.append(_Section(title, rows, _notes(fit, t)))
    summary = Report("\n\n".join(section.text() for section in sections))
    summary.html = "".join(section.html() for section in sections)
    return summary
