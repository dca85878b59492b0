"""A fit's absorbed effects: as frames, and added to the predictions of new rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastols._core.design import Design
from fastols._core.reading.scaling import Scaling
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.table import Table, as_doubles
from fastols._effects.absorbing import absorb_table
from fastols._effects.components import most_components
from fastols._effects.fitted_effects import Effects, FactorEffects
from fastols._errors import BadValueError
from fastols._formula.formulas import columns_of_terms
from fastols._formula.terms import name_of
from fastols._inputs.encoding.unseen import (
    Coefficients,
    Unseen,
    lacks_level_weights,
)
from fastols._inputs.factors import Factor, KeyColumns, given_columns, key_columns_in, read_factors
from fastols._inputs.frames.names import column_names, is_a
from fastols._inputs.frames.new_frames import Coded, make_frame
from fastols._inputs.frames.sources import refuse_lazy_frame
from fastols._inputs.frames.table_shapes import as_columns
from fastols._inputs.keys.key_sets import KeySet
from fastols._inputs.keys.keys import factorize, key_names, null_rows
from fastols._inputs.schema import Schema
from fastols._solvers.routes import design_to_predict
from fastols._solvers.samples import TableSample


def _key_columns(effects: Effects, X: Any, absorb: Any) -> list[KeyColumns]:
    """Each factor's keys: from `absorb`, by name or as the last factors, and the rest from X."""
    terms = [factor.term for factor in effects.factors]
    names = columns_of_terms(terms)
    is_row = is_a(X, "pandas", "Series") and all(name in X.index for name in names)
    frame = as_columns(X.to_dict() if is_row else X)
    if column_names(frame) is None:
        refuse_lazy_frame(frame, "X")
        frame = None
    given = [] if absorb is None else given_columns(absorb, frame)
    places = [terms.index(each.term) for each in given if each.term in terms]
    if len(set(places)) < len(given):
        places = list(range(len(terms) - len(given), len(terms)))
    found = dict(zip(places, given, strict=True))
    others = {k: term for k, term in enumerate(terms) if k not in found}
    wanted = columns_of_terms(others.values())
    if set(wanted) <= set(map(str, key_names(frame))):
        found |= zip(others, key_columns_in(frame, others.values()), strict=True)
    if {k: len(each.columns) for k, each in found.items()} != dict(enumerate(map(len, terms))):
        raise TypeError(
            f"this fit absorbed {effects.names}. Pass a frame that has those columns, or "
            "the rows' keys as absorb="
        )
    return [found[k] for k in range(len(terms))]


def new_factors(
    effects: Effects, X: Any, absorb: Any, drops: bool, unseen: Unseen | None
) -> list[Factor]:
    """Each factor of new rows, coded by the fitted levels. One more code stands for the average."""
    given = _key_columns(effects, X, absorb)
    index = X.index if is_a(X, "pandas", "DataFrame") else None
    rows = Source(len(given[0].columns[0]), 0, False, [], None, index=index)
    factors = read_factors(given, Table(rows, None, drops=drops))
    pairs = zip(factors, effects.factors, strict=True)
    return [_among_fitted(new, fitted, unseen) for new, fitted in pairs]


def _among_fitted(new: Factor, fitted: FactorEffects, unseen: Unseen | None) -> Factor:
    name = repr(name_of(new.term))
    places = fitted.levels.places_of_new(new.levels, name)
    if unseen == "average":
        if fitted.weights is None:
            raise lacks_level_weights()
        places[places < 0] = len(fitted.levels)
    if unseen == "raise" and (rows := np.append(places < 0, False)[new.codes]).any():
        row = int(rows.argmax())
        key = ":".join(str(part[new.codes[row]]) for part in new.levels.parts)
        raise BadValueError(
            f"X has the level {key!r}, which has no effect,", row, f", column {name}"
        )
    return new.recoded(places, fitted.levels)


def counted_rows(factors: list[Factor], weights: Source | None) -> Source | None:
    """New rows' weights, with 0 for a row that has no effects. Its unseen categories then pass."""
    if (lacking := null_rows(factors)) is None or (weights and weights.rows != len(lacking)):
        return weights
    return from_array(np.where(lacking, 0.0, as_doubles(weights) if weights else 1.0), "weights")


def _mean_effects(fitted: FactorEffects, labels: np.ndarray) -> np.ndarray:
    """The weighted mean effects of the levels of each label, (labels, targets)."""
    assert fitted.weights is not None
    sums = [np.bincount(labels, fitted.weights * each) for each in fitted.values.T]
    with np.errstate(invalid="ignore"):
        return np.asarray((sums / np.bincount(labels, fitted.weights)).T)


def _row_effects(effects: Effects, factors: Sequence[Factor]) -> np.ndarray:
    """Each row's sum of effects, (targets, rows); NaN for unknown or unconnected levels.

    Effects compare only within a component, so an average is over that of the row's other level.
    """
    codes = [new.codes for new in factors]
    are_new = [own == len(each.values) for own, each in zip(codes, effects.factors, strict=True)]
    parts = []
    for fitted, new, is_new in zip(effects.factors, factors, are_new, strict=True):
        parts.append(fitted.values.take(new.codes, axis=0, mode="clip"))
        if is_new.any():
            parts[-1][is_new] = _mean_effects(fitted, np.zeros(len(fitted.values), int))
        if new.has_nulls:
            parts[-1][new.codes < 0] = np.nan
    for (j, k), _, labels in sorted(effects.pairs, key=lambda pair: pair.size):
        if labels is not None:
            first, second = (
                each.take(codes[f], mode="clip") for each, f in zip(labels, (j, k), strict=True)
            )
            parts[j][(first != second) & ~are_new[j] & ~are_new[k]] = np.nan
            for f, other, own, theirs in ((j, k, labels[0], second), (k, j, labels[1], first)):
                if (rows := are_new[f] & ~are_new[other]).any():
                    parts[f][rows] = _mean_effects(effects.factors[f], own)[theirs[rows]]
    return np.asarray(sum(parts)).T


def at_origins(scaling: Scaling, effects: Effects) -> Scaling:
    """The within columns' scaling, with the shifts that suit raw rows."""
    scaling = scaling.copy()
    columns = slice(1, 1 + len(effects.origins))
    scaling.shifts[columns] = effects.origins * scaling.scales[columns]
    return scaling


def apply_with_effects(table: Table, coefficients: Coefficients, effects: Effects) -> np.ndarray:
    """Predictions as (targets, rows), or residuals if the table has targets."""
    values = design_to_predict(table).apply(coefficients.scaling, coefficients.slopes)
    (np.subtract if table.y else np.add)(values, _row_effects(effects, table.factors), out=values)
    return values


def within_design(table: Table, nobs: int) -> Design:
    """Absorb the effects again, for `influence`. Raises unless the rows are the fitted ones."""
    absorbed = absorb_table(table.without_rows(null_rows(table.factors), table.factors))
    if (absorbed.raw.repeats or absorbed.solution.moments).nobs != nobs:
        raise ValueError(
            "with absorbed effects, influence needs all the fitted rows, and no others"
        )
    assert isinstance(absorbed.within, TableSample)
    return absorbed.within.rows.design


def _in_order(levels: KeySet) -> np.ndarray:
    return np.lexsort([factorize(part, "").codes for part in reversed(levels.parts)])


class EffectFrames(Mapping[str, Any]):
    """A frame for each factor, by its name: the keys in order, and their effects."""

    def __init__(self, effects: Effects, coef: np.ndarray, schema: Schema) -> None:
        self._effects = effects
        self._coef = coef
        self._schema = schema
        self._places = {name: k for k, name in enumerate(effects.names)}

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        return [_in_order(factor.levels) for factor in self._effects.factors]

    @cached_property
    def _values(self) -> list[np.ndarray]:
        """The effects as shown: the first factor has the constant, and others start from 0."""
        factors = self._effects.factors
        origins = self._effects.origins
        values = [factor.values.copy() for factor in factors]
        for k in reversed(range(1, len(factors))):
            pair = most_components(self._effects.pairs, k)
            j = pair.factors[0]
            theirs, own = pair.labels or (np.zeros(len(values[each]), int) for each in (j, k))
            labels, firsts = np.unique(own[self._orders[k]], return_index=True)
            bases = values[k][self._orders[k][firsts]]
            values[k] -= bases[np.searchsorted(labels, own)]
            values[j] += bases[np.searchsorted(labels, theirs)]
        width = self._coef.shape[1]
        values[0] += origins[width:] - np.einsum("tj,j->t", self._coef, origins[:width])
        return values

    def __getitem__(self, name: str) -> Any:
        if name not in self._places:
            raise KeyError(f"the fit absorbed {list(self)}, and not {name!r}")
        k = self._places[name]
        term, levels, *_ = self._effects.factors[k]
        order = self._orders[k]
        keys = [
            (variable.name, Coded(order, part, key_type.own))
            for variable, part, key_type in zip(term, levels.parts, levels.types, strict=True)
        ]
        values = self._values[k][order].T
        targets = self._schema.targets(len(values))
        names = ["effect"] if self._schema.one_target else [f"effect_{each}" for each in targets]
        return make_frame([*keys, *zip(names, values, strict=True)], None, self._schema.backend)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        sizes = (len(factor.levels) for factor in self._effects.factors)
        listed = (f"{name!r}: {size:,} levels" for name, size in zip(self, sizes, strict=True))
        return f"Effects({', '.join(listed)})"
