"""What `rolling` and `grouped` share: rows in order of their keys, and room for many results."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastols._core.checks import require_terms
from fastols._core.design import Design
from fastols._core.solving.problem import Model
from fastols._core.tables.arrays import read_only
from fastols._core.tables.table import Table
from fastols._errors import AccuracyWarning, RankWarning, require_memory, warn
from fastols._groups.lacking_levels import PLAIN, TermKinds
from fastols._groups.many_results import DEPENDENT, INEXACT, OVERFLOWED, Results
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.keys.codes import sort_positions
from fastols._inputs.keys.keys import Keys, combined, read_keys
from fastols._inputs.request import Request
from fastols._inputs.schema import Schema
from fastols._inputs.times.sorted_times import is_in_order
from fastols._inputs.times.times import Times
from fastols._jit.chunks import share
from fastols._solvers.copies import reordered
from fastols._solvers.routes import design_of
from fastols._threads import get_num_threads

_MOST_ROWS = 2**62
_FEW_VALUES = 2**12  # a table this small is fitted before a helper thread wakes
_WAVE_WORK = 2**24  # rows times terms squared for a thread between returns to Python


def model_for(request: Request, model: Model) -> Model:
    """The model with the request's intercept. Refuses absorbed effects and instruments."""
    if (formula := request.formula) is not None and (formula.absorbed or formula.endogenous):
        raise ValueError("only ols and iv take a formula with | or [ ]. For dummies, use C()")
    return model._replace(intercept=request.has_intercept)


def read_table_and_model(request: Request, model: Model) -> tuple[Table, Model]:
    """The table of a request whose rows are in memory, and its model."""
    model = model_for(request, model)
    table = request.read_without_keys()
    require_terms(model, table.terms)
    return table, model


def share_fits(kernel: Callable, chunks: int, table: Table, *arguments: Any) -> None:
    """Run a kernel's chunks of a table's rows on threads."""
    threads = get_num_threads() if chunks > 1 and table.rows * table.columns > _FEW_VALUES else 1
    wave = threads * max(1, chunks * _WAVE_WORK // (table.rows * table.terms**2))
    share(kernel, range(chunks), threads, (table.view, *arguments), wave=wave, owner=table)


def checked_row_count(value: Any, label: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{label} must be a whole number of rows, not {value!r}")
    if value < 1:
        raise ValueError(f"{label} must be at least 1, not {value}")
    if value > _MOST_ROWS:
        raise ValueError(f"{label} is too large: it must be at most 2**62 rows")
    return operator.index(value)


@dataclass(frozen=True)
class SortedRows:
    """The rows of key k are those from `bounds[k]` to `bounds[k + 1]` of `table`.

    With `times`, each key's rows are in time order. Rows with a null key or time come last.
    """

    table: Table  # a copy, unless the input was in order
    bounds: np.ndarray
    positions: np.ndarray  # where each row of the input went; empty if none moved
    keys: Keys | None
    key_names: tuple[str | None, ...]
    times: Times | None = None  # of the rows up to `bounds[-1]`


def _moved(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    if not len(positions):
        return values
    moved = np.empty_like(values)
    moved[positions] = values
    return read_only(moved)


def _sort_by_time(keys: Keys | None, times: Times) -> tuple[np.ndarray, np.ndarray, Times]:
    """The bounds, positions and times of `SortedRows`. Ties keep their order."""
    rows = len(times.values)
    codes = keys.codes if keys else np.zeros(rows, np.int64)
    count = len(keys.values) if keys else 1
    if times.nulls is not None:
        codes = np.where(times.nulls, -1, codes)
    bounds = np.array([0, rows])
    positions = np.empty(0, np.int64)
    if keys or times.nulls is not None:
        bounds, positions = sort_positions(codes, count)
    values = _moved(times.values, positions)
    if not is_in_order(values, bounds):
        by_time = np.argsort(times.values, kind="stable")
        _, places = sort_positions(codes[by_time], count)
        positions = np.empty_like(by_time)
        positions[by_time] = places if len(places) else np.arange(rows)
        values = _moved(times.values, positions)
    return bounds, positions, replace(times, values=values[: bounds[-1]], nulls=None)


def sort_by_keys(table: Table, by: Any, data: Any, times: Times | None = None) -> SortedRows:
    """Sort a table's rows by key and then time. Raises for a bad value, so no kernel need do so."""
    table.require_rows()
    keys = None
    names: list[str | None] = []
    bounds = np.array([0, table.rows])
    positions = np.empty(0, np.int64)
    if by is not None:
        columns, names = read_keys(by, data, table, "by")
        keys = combined(columns)
    if times is not None:
        times.require_rows_of(table)
        bounds, positions, times = _sort_by_time(keys, times)
    elif keys is not None:
        bounds, positions = sort_positions(keys.codes, len(keys.values))
    if len(positions):
        table = reordered(table, positions)
    else:
        design_of(table).survey()
    return SortedRows(table, bounds, positions, keys, tuple(names), times)


def _term_kinds(encoding: Encoding | None, terms: int) -> TermKinds:
    kinds = TermKinds(families=terms, categories=terms, is_complete=terms)
    if encoding is None or not encoding.levels:
        return kinds
    bits = {variable: 1 << place % 62 for place, variable in enumerate(encoding.levels)}
    families: dict[frozenset, int] = {frozenset(): PLAIN}
    for j, column in enumerate(encoding.columns, 1):
        each = column.interaction
        numbers = frozenset(part for part in column.identity if part[0] not in bits)
        kinds.families[j] = families.setdefault(numbers, len(families))
        kinds.categories[j] = sum({bits.get(variable, 0) for variable in each.variables})
        kinds.is_complete[j] = kinds.categories[j] and each.omit_base.isdisjoint(bits)
    return kinds


def _count_spare_dummies(schema: Schema) -> int:
    """How many more columns a ridge has than a plain fit, which leaves out the base levels."""
    encoding = schema.encoding
    if encoding is None or not schema.penalty:
        return 0
    plain = replace(encoding, formula=encoding.formula._replace(coding="contrasts"))
    return len(encoding.names) - len(plain.names)


def empty_results(
    schema: Schema, terms: int, targets: int, fits: int, min_rows: int | None
) -> Results:
    """Allocate results. By default a fit needs a row per term, except for levels that it lacks."""
    kinds = _term_kinds(schema.encoding, terms)
    dummies = int(np.count_nonzero(kinds.categories))
    room = fits + -fits % 8
    require_memory(room * targets * (2 * terms + 4), f"{fits:,} fits", "Fit fewer at once.")
    per_target = targets, room
    per_term = targets * terms, room
    return Results(
        fits=fits,
        terms=terms,
        targets=targets,
        min_rows=min_rows or max(terms - dummies - (not schema.intercept), 1),
        needs_row_per_term=min_rows is None and dummies > 0,
        spare_dummies=_count_spare_dummies(schema),
        kinds=kinds,
        shortfall=room,
        flags=room,
        nobs=(1, room),
        sigma=per_target,
        r2=per_target,
        remainders=per_target,
        params=per_term,
        stderr=per_term,
        rounding=per_term,
        unknown=(terms if dummies else 0, room),
    )


def warn_of_many(results: Results, table: Table | None, noun: str, undersized: int = 0) -> None:
    """Give one warning of each kind, with the number of fits affected. A stream has no `table`."""
    flags = results.flags[np.flatnonzero(results.flags)] if results.is_flagged else np.empty(0, int)
    if table is not None and (flags & OVERFLOWED).any():
        Design(table).refuse_bad_value()
    opening = f"Of {results.fits:,} {noun},"
    notes = []
    if undersized:
        fewer = "rows than terms" if results.needs_row_per_term else f"than {results.min_rows} rows"
        notes.append(f"{undersized:,} have fewer {fewer}, and give NaN")
    if dependent := np.count_nonzero(flags & DEPENDENT):
        notes.append(f"{dependent:,} have dependent columns, and give the minimum norm")
    if notes:
        warn(f"{opening} {'; '.join(notes)}. See Fits.rank.", RankWarning)
    if inexact := np.count_nonzero(flags & INEXACT):
        warn(
            f"{opening} {inexact:,} are so ill-conditioned that their coefficients may have few "
            "correct digits. Drop or combine nearly dependent columns, or add a ridge.",
            AccuracyWarning,
        )
