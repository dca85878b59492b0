"""The tables of marginal effects and of the analysis of variance."""

from typing import Any, NamedTuple

import numpy as np

from fastols._core.tables.arrays import Source
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._errors import warn
from fastols._formula.formulas import Formula
from fastols._formula.terms import name_of
from fastols._inference.margins import Groups, mean_effects
from fastols._inference.restrictions import Restrictions
from fastols._inference.term_names import formula_terms
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.encoding.raw_rows import RawRows, as_frame
from fastols._inputs.frames.names import backend_of, column_names
from fastols._inputs.frames.new_frames import Coded, make_frame
from fastols._inputs.keys.keys import Keys, crossed, null_rows, read_keys
from fastols._results.fit_inference import FitInference
from fastols._solvers.routes import design_of
from fastols._wording import counted


class _Grouping(NamedTuple):
    groups: Groups
    keys: list[tuple[str, Coded]]  # the columns of keys, with a row for each group


def _grouping(table: Table, data: Any, by: Any) -> _Grouping:
    design_of(table).survey()  # raises for a bad value or weight
    weights = as_doubles(table.weights) if table.weights else np.ones(table.rows)
    columns, names = ([], []) if by is None else read_keys(by, data, table, "by")
    if (is_kept := fitted_rows(table.without_rows(null_rows(columns)))) is not None:
        weights = np.where(is_kept, weights, 0.0)
    if not weights.any():
        raise ValueError("there are no rows to average over: none is complete and has a weight")
    keys = crossed(columns) if columns else Keys(np.zeros(table.rows, int), np.zeros((1, 0)))
    codes = keys.codes.clip(0)
    totals = np.bincount(codes, weights, len(keys.values))
    present = keys.values[totals > 0]
    shares = weights / np.where(totals > 0, totals, 1.0)[codes]
    places = (np.cumsum(totals > 0) - 1).clip(0)
    labels = [
        (name or "key", Coded(present[:, j], column.values, column.types[0].own))
        for j, (name, column) in enumerate(zip(names, columns, strict=True))
    ]
    return _Grouping(Groups(places[codes], shares, len(present)), labels)


def _encoding_of(fit: FitInference) -> Encoding:
    if fit._schema.encoding is None and fit.feature_names is None:
        raise TypeError("margins needs a fit of named columns. Here each slope is its own effect")
    return fit._schema.encoding or Encoding(Formula.of_columns(fit.feature_names or (), True), {})


def _count_missing(rows: RawRows) -> int:
    return 0 if rows.missing is None else int(rows.missing.sum())


def margins_frame(
    fit: FitInference, data: Any, columns: list[str], by: Any, weights: Source | None
) -> Any:
    encoding = _encoding_of(fit)
    if isinstance(data, str):
        raise TypeError("margins takes the data first, and then the column's name")
    if absorbed := set(columns).intersection(fit._absorbed_columns):
        raise ValueError(
            f"{min(absorbed)!r} is absorbed, so its effect has no standard error. Move it before "
            "the |, in C()"
        )
    data = as_frame(data, encoding)
    drops = fit._schema.drops
    rows = RawRows.like_fitted(encoding, data, drops)
    incomplete = _count_missing(rows)
    rows.note_unseen(encoding, weights, "nan" if drops else "raise", ". Leave such rows out")
    if unseen := _count_missing(rows) - incomplete:
        warn(
            f"margins left out {counted(unseen, 'row')} with a level that was not fitted.",
            UserWarning,
        )
    table = Table(rows.features(encoding), None, weights, drops)
    table.require_rows()
    groups, keys = _grouping(table, data if column_names(data) else None, by)
    effects: dict[str, np.ndarray] = {}
    for column in columns:
        effects |= mean_effects(rows, encoding, column, groups)
    matrix = np.vstack([np.empty((0, fit._width)), *effects.values()])
    targets = len(fit._solution.rss)
    zeros = np.zeros((len(matrix), targets))
    numbers = fit._combination_table(Restrictions(np.pad(matrix, ((0, 0), (1, 0))), zeros))
    repeats = targets * len(effects)
    keys = [(name, each._replace(codes=np.tile(each.codes, repeats))) for name, each in keys]
    found = fit._table_columns(np.repeat(list(effects), groups.size), numbers, keys)
    return make_frame(found, None, backend_of(data) or fit._schema.backend)


def anova_frame(fit: FitInference, backend: str | None) -> Any:
    fit._require_errors()
    schema = fit._schema
    if schema.encoding:
        terms = [term for term, columns in formula_terms(schema).items() if columns]
        names = list(map(name_of, terms))
        tests = list(map(fit._test_of_term, terms))
    else:
        names = list(fit.terms[schema.intercept :])
        tests = list(map(fit._test_of_term, range(schema.intercept, len(fit.terms))))
    shape = len(tests), len(fit._solution.rss)
    statistics = np.reshape([test.statistic for test in tests], shape).T
    degrees = np.broadcast_to(np.array([test.df for test in tests], int), statistics.shape)
    has_squares = fit._robust is None and fit._instruments is None
    variances = np.reshape(fit.sigma, (-1, 1)) ** 2 if has_squares else np.nan
    numbers = {
        "sum_sq": statistics * degrees * variances,
        "df": degrees,
        "statistic": statistics,
        "pvalue": np.reshape([test.pvalue for test in tests], shape).T,
    }
    return make_frame(fit._table_columns(names, numbers), backend, schema.backend)
