"""Encoding a frame's rows as X: rows to fit, which decide the levels, and new rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fastols._core.tables.arrays import Source
from fastols._core.tables.bad_values import missing_value
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import Table, as_doubles
from fastols._errors import BadValueError
from fastols._formula.evaluation import precision_of
from fastols._formula.formulas import Constants, Formula, column_names_in
from fastols._formula.interactions import Interaction
from fastols._formula.terms import Variable
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.encoding.unseen import AVERAGE, Unseen
from fastols._inputs.encoding.variables import Categories, Frame, roundoff_of, with_precision
from fastols._inputs.frames.names import backend_of, column_names, is_a
from fastols._inputs.frames.sources import refuse_lazy_frame
from fastols._inputs.frames.table_shapes import as_columns
from fastols._inputs.keys.levels import Key
from fastols._inputs.keys.unlike_keys import refuse_two_spellings

_NO_COLUMN = -(2**20)  # added to the offsets of other levels, it leaves the sum negative
_TO_PREDICT = '. To predict it anyway, pass unseen="average" or unseen="nan"'

Values = dict[Variable, Source | Categories]


class _Factor(NamedTuple):
    values: np.ndarray
    bits: int  # how many of their leading bits are correct


def _product(factors: Sequence[_Factor]) -> _Factor:
    first, *others = (factor.values for factor in factors)
    with np.errstate(all="ignore"):
        for other in others:
            # Infinity times 0 would pass for a missing value.
            is_infinite = np.isinf(first) | np.isinf(other)
            first = np.where(is_infinite, np.inf, first * other)
    bits = precision_of(2.0**-factor.bits for factor in factors)
    return _Factor(np.ascontiguousarray(first), bits)


class RawRows:
    """A formula's variables in a frame, before they are encoded."""

    def __init__(self, data: Any, frame: Frame, values: Values, drops: bool) -> None:
        self.frame = frame
        self.backend = backend_of(data)
        self.drops = drops
        self.numbers = {v: each for v, each in values.items() if isinstance(each, Source)}
        self.categories = {v: each for v, each in values.items() if isinstance(each, Categories)}
        self.missing: np.ndarray | None = None  # flags rows whose dummies are not known
        self.unseen: np.ndarray | None = None  # flags rows to predict as NaN, where none is dropped
        for variable, each in self.categories.items():
            self._note_missing(each.rows_with(each.is_null, True), variable.name)

    @classmethod
    def to_fit(cls, formula: Formula, data: Any, drops: bool) -> "RawRows":
        frame = Frame(data, formula.variables, "X", formula.constants)
        return cls(data, frame, {v: frame.as_it_is(v) for v in formula.variables}, drops)

    @classmethod
    def like_fitted(cls, encoding: Encoding, data: Any, drops: bool) -> "RawRows":
        variables = encoding.formula.variables
        frame = Frame(data, variables, "X", encoding.formula.constants)
        values: Values = {
            v: frame.as_categories(v) if v in encoding.levels else frame.as_numbers(v)
            for v in variables
        }
        return cls(data, frame, values, drops)

    @cached_property
    def keys(self) -> dict[Variable, dict[int, Key]]:
        """Each categorical variable's key for each code. Lazy, so too many levels raise first."""
        return {variable: each.keys() for variable, each in self.categories.items()}

    def with_numbers(self, variable: Variable, values: Source) -> "RawRows":
        changed = copy(self)
        changed.numbers = self.numbers | {variable: values}
        return changed

    def drop(self, rows: np.ndarray | None) -> None:
        if rows is not None:
            self.missing = rows if self.missing is None else self.missing | rows

    def _note_missing(self, rows: np.ndarray | None, name: str) -> None:
        if rows is not None and not self.drops:
            raise missing_value("X", int(rows.argmax()), f", column {name!r}")
        self.drop(rows)

    def _source(self, parts: list[Source | Dummies], names: tuple[str, ...]) -> Source:
        return side_by_side(parts, self.frame.rows, names, self.frame.index, self.backend)

    def numbers_alone(self) -> Source:
        names = tuple(v.name for v, each in self.numbers.items() for _ in range(each.width))
        return self._source(list(self.numbers.values()), names)

    def find_encoding(
        self, formula: Formula, fitted: np.ndarray | None, is_batch: bool
    ) -> Encoding:
        levels = {v: each.levels(v.name, fitted, is_batch) for v, each in self.categories.items()}
        encoding = Encoding(formula, levels, keeps_bases=is_batch)
        encoding.require_few_columns()
        return encoding if is_batch else encoding.finished()

    def note_unseen(
        self, encoding: Encoding, weights: Source | None, unseen: Unseen, hint: str = _TO_PREDICT
    ) -> None:
        """Deal with each level that no fitted row had, unless its rows' weight is 0."""
        for variable, each in self.categories.items():
            known = encoding.levels[variable].labels
            each.key_type.joined(
                encoding.levels[variable].key_type, repr(variable.name)
            )  # may raise
            is_unseen = np.zeros_like(each.is_null)
            for code, key in self.keys[variable].items():
                is_unseen[code] = key not in known
            if (rows := each.rows_with(is_unseen, False)) is None:
                continue
            if weights is not None and weights.rows == len(rows):
                rows &= as_doubles(weights) != 0
            if rows.any():
                refuse_two_spellings(
                    [*(known.keys() - {AVERAGE}), *self.keys[variable].values()],
                    repr(variable.name),
                )
            if unseen == "average":
                self.keys[variable] |= dict.fromkeys(np.flatnonzero(is_unseen).tolist(), AVERAGE)
                continue
            if rows.any() and unseen == "raise":
                row = int(rows.argmax())
                (value,) = each.values_at(each.found.codes[row : row + 1])
                problem = f"X has the level {value!r}, which no fitted row had,"
                raise BadValueError(problem, row, f", column {variable.name!r}{hint}")
            if rows.any() and self.drops:
                self.drop(rows)
            elif rows.any():
                self.unseen = rows if self.unseen is None else self.unseen | rows

    def _factors(
        self, encoding: Encoding, interaction: Interaction, variable: Variable
    ) -> list[_Factor]:
        """Each column that a numeric variable has in an interaction."""
        source = self.numbers[variable]
        bits = precision_of([roundoff_of(source)])
        values = Table(None, source).values()[1:]
        kept = len(encoding.coded_levels(interaction, variable))
        return [_Factor(column, bits) for column in values[len(values) - kept :]]

    def _finite(self, values: np.ndarray, variables: list[Variable]) -> np.ndarray:
        """The product of numeric variables, made fit to multiply dummies."""
        if np.isfinite(values).all():
            return values
        name = ":".join(variable.name for variable in variables)
        if (is_infinite := np.isinf(values)).any():
            raise BadValueError("X has infinity", int(is_infinite.argmax()), f", column {name!r}")
        self._note_missing(np.isnan(values), name)
        return np.nan_to_num(values)

    def _dummies(self, encoding: Encoding, interaction: Interaction) -> Dummies:
        codes = None
        width = 1
        for variable in filter(self.categories.__contains__, interaction.variables):
            levels = encoding.coded_levels(interaction, variable)
            is_first = codes is None
            offsets = {key: place * width + is_first for place, key in enumerate(levels)}
            otherwise = 0 if is_first else _NO_COLUMN
            own = self.categories[variable].coded(self.keys[variable], offsets, otherwise)
            codes = own if codes is None else np.maximum(codes + own, 0) * (codes > 0)
            width *= len(levels)
        assert codes is not None
        return Dummies(codes, None, width)

    def parts(self, encoding: Encoding, interaction: Interaction) -> list[Source | Dummies]:
        """An interaction's columns."""
        numeric = [v for v in encoding.slowest_first(interaction) if v in self.numbers]
        if not numeric:
            return [self._dummies(encoding, interaction)]
        if len(interaction.variables) == 1 and (encoding.keeps_bases or not interaction.omit_base):
            return [self.numbers[numeric[0]]]
        choices = product(*(self._factors(encoding, interaction, v) for v in numeric))
        products = [_product(factors[::-1]) for factors in choices]
        if len(numeric) == len(interaction.variables):
            return [with_precision(*each) for each in products]
        dummies = self._dummies(encoding, interaction)
        return [
            dummies._replace(multipliers=self._finite(values, numeric[::-1]), precision=bits)
            for values, bits in products
        ]

    def features(self, encoding: Encoding) -> Source:
        parts = [part for each in encoding.interactions for part in self.parts(encoding, each)]
        source = self._source(parts, encoding.names)
        return replace(source, missing=self.missing, unseen=self.unseen, encoding=encoding)


def targets_in(data: Any, variables: tuple[Variable, ...], constants: Constants) -> Source:
    frame = Frame(data, list(variables), "y", constants)
    parts: list[Source | Dummies] = [frame.as_numbers(variable) for variable in variables]
    names = tuple(variable.name for variable in variables)
    source = side_by_side(parts, frame.rows, names, frame.index, backend_of(data))
    source.vector = len(variables) == 1
    return source


def as_frame(X: Any, encoding: Encoding) -> Any:
    """New rows as a frame. One row may be a dict or a pandas series, and one column a vector."""
    names = column_names_in(encoding.formula.variables)
    if is_a(X, "pandas", "Series") and all(name in X.index for name in names):
        X = X.to_dict()
    elif column_names(X) is None:
        refuse_lazy_frame(X, "X")
        if len(names) != 1 or getattr(X, "ndim", 1) > 1:
            raise TypeError(f"X must be a frame or a dict with the columns {names}")
        X = {names[0]: X}
    return as_columns(X)
