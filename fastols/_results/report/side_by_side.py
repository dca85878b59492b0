"""Fits side by side, through maketables. It reads attributes, so fastols never imports it."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._errors import require_extra
from fastols._inputs.frames.new_frames import distinct_names
from fastols._results.report.remarks import describe_errors
from fastols._wording import printable

_COLUMNS = {"b": "estimate", "se": "stderr", "t": "t", "p": "p", "ci95l": "lower", "ci95u": "upper"}

_STATISTICS: dict[str, Callable[[Any], Any]] = {
    "N": lambda fit: fit.nobs,
    "r2": lambda fit: fit.r2,
    "adj_r2": lambda fit: fit.adj_r2,
    "r2_within": lambda fit: fit.r2_within if fit._effects else None,
    "rmse": lambda fit: math.sqrt(fit.rss / fit.nobs),
    "df_model": lambda fit: fit._parameters - fit._is_centred,
    "df_resid": lambda fit: fit.df_resid,
}
_STATISTICS_WITH_ERRORS: dict[str, Callable[[Any], Any]] = {
    "fvalue": lambda fit: fit.fvalue,
    "f_pvalue": lambda fit: fit.f_pvalue,
    "aic": lambda fit: None if fit._instruments else fit.aic,
    "bic": lambda fit: None if fit._instruments else fit.bic,
    "ll": lambda fit: None if fit._instruments else fit._parameters - fit.aic / 2,
    "fstat_1st": lambda fit: float(fit.first_stage_f.min()) if fit._instruments else None,
    "se_type": describe_errors,
    "n_clusters": lambda fit: (
        min(fit._robust.cluster_counts)
        if fit._robust and fit._robust.cov_type.is_clustered
        else None
    ),
}

_PLUS = "\N{FULLWIDTH PLUS SIGN}"  # maketables would split a factor's name at a real one

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at the start of a row, these would extend its \\
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        _PLUS: "+",
    }
)


class MaketablesPlugin:
    """What maketables reads from a `Fit`. It splits a fit of several targets with `to_list`."""

    @property
    def __maketables_coef_table__(self: Any) -> Any:
        (fit,) = self.to_list()
        found = fit._coefficient_table()
        unknown = np.full_like(found["estimate"], np.nan)
        columns = {theirs: found.get(ours, unknown)[0] for theirs, ours in _COLUMNS.items()}
        if fit._has_errors:
            columns["ci90l"], columns["ci90u"] = fit.conf_int(level=0.9).T
        intercept = ["Intercept"] * fit._schema.intercept  # as maketables calls that of others
        features = map(printable, fit.terms[len(intercept) :])
        names = distinct_names([*intercept, *features])  # rows are matched by name
        pandas = require_extra("pandas")
        dtype = float if names else object  # maketables cannot format an empty column of floats
        return pandas.DataFrame(columns, pandas.Index(names, name="Coefficient"), dtype=dtype)

    @property
    def __maketables_depvar__(self: Any) -> str:
        return printable(self._schema.targets(1)[0])

    @property
    def __maketables_fixef_string__(self: Any) -> str | None:
        if self._effects is None:
            return None
        names = (printable(name).strip().replace("+", _PLUS) for name in self._effects.names)
        joined = "+".join(names)
        return "0+" if joined == "0" else joined  # a bare 0 would mean none

    @property
    def __maketables_vcov_info__(self: Any) -> dict[str, Any]:
        return {"vcov_type": self.cov_type if self._has_errors else None, "clustervar": None}

    def __maketables_stat__(self: Any, key: str) -> Any:
        known = _STATISTICS | (_STATISTICS_WITH_ERRORS if self._has_errors else {})
        return known[key](self) if key in known else None


def _as_latex(label: Any) -> str:
    return str(label).translate(_LATEX)


def to_latex(table: Any, **options: Any) -> str:
    """A table of maketables as LaTeX, with the names of its rows and columns as plain text.

    Its own `make("tex")` escapes nothing, so there a name with `_`, `&` or `%` breaks the document,
    and one with a backslash runs as a command. The `options` go to `make`.
    """
    escaped = copy.copy(table)
    escaped.df = table.df.rename(index=_as_latex, columns=_as_latex)
    return str(escaped.make("tex", **options))
