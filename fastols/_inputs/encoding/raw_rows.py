"""Encoding a frame's rows as X: rows to fit, which decide the levels, and new rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastols._core.tables.arrays import Source
from fastols._core.tables.bad_values import missing_value
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import as_doubles
from fastols._errors import BadValueError
from fastols._formula.evaluation import precision_of
from fastols._formula.formulas import Formula, column_names_in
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

Values = dict[Variable, Source | Categories]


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
        frame = Frame(data, formula.variables, "X")
        return cls(data, frame, {v: frame.as_it_is(v) for v in formula.variables}, drops)

    @classmethod
    def like_fitted(cls, encoding: Encoding, data: Any, drops: bool) -> "RawRows":
        variables = encoding.formula.variables
        frame = Frame(data, variables, "X")
        values: Values = {
            v: frame.as_categories(v) if v in encoding.levels else frame.as_numbers(v)
            for v in variables
        }
        return cls(data, frame, values, drops)

    @cached_property
    def keys(self) -> dict[Variable, dict[int, Key]]:
        """Each categorical variable's key for each code. Lazy, so too many levels raise first."""
        return {variable: each.keys() for variable, each in self.categories.items()}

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
        return self._source(list(self.numbers.values()), tuple(v.name for v in self.numbers))

    def find_encoding(
        self, formula: Formula, fitted: np.ndarray | None, is_batch: bool
    ) -> Encoding:
        levels = {v: each.levels(v.name, fitted, is_batch) for v, each in self.categories.items()}
        encoding = Encoding(formula, levels, keeps_bases=is_batch)
        encoding.require_few_columns()
        return encoding if is_batch else encoding.finished()

    def note_unseen(self, encoding: Encoding, weights: Source | None, unseen: Unseen) -> None:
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
                hint = '. To predict it anyway, pass unseen="average" or unseen="nan"'
                problem = f"X has the level {value!r}, which no fitted row had,"
                raise BadValueError(problem, row, f", column {variable.name!r}{hint}")
            if rows.any() and self.drops:
                self.drop(rows)
            elif rows.any():
                self.unseen = rows if self.unseen is None else self.unseen | rows

    def _product(self, variables: list[Variable]) -> np.ndarray:
        first, *others = (as_doubles(self.numbers[variable]) for variable in variables)
        with np.errstate(all="ignore"):
            for other in others:
                # Infinity times 0 would pass for a missing value.
                is_infinite = np.isinf(first) | np.isinf(other)
                first = np.where(is_infinite, np.inf, first * other)
        return np.ascontiguousarray(first)

    def _precision(self, variables: list[Variable]) -> int:
        """The number of correct bits in the product of these numeric variables."""
        return precision_of(roundoff_of(self.numbers[variable]) for variable in variables)

    def _multipliers(self, variables: list[Variable]) -> np.ndarray:
        """The product of numeric variables that multiplies an interaction's dummies; all finite."""
        values = self._product(variables)
        if not np.isfinite(values).all():
            name = ":".join(variable.name for variable in variables)
            if (is_infinite := np.isinf(values)).any():
                row = int(is_infinite.argmax())
                raise BadValueError("X has infinity", row, f", column {name!r}")
            self._note_missing(np.isnan(values), name)
            values[np.isnan(values)] = 0.0
        return values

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
        numeric = [variable for variable in interaction.variables if variable in self.numbers]
        if not numeric:
            return Dummies(codes, None, width)
        return Dummies(codes, self._multipliers(numeric), width, precision=self._precision(numeric))

    def _part(self, encoding: Encoding, interaction: Interaction) -> Source | Dummies:
        variables = list(interaction.variables)
        if not self.categories.keys().isdisjoint(variables):
            return self._dummies(encoding, interaction)
        if len(variables) == 1:
            return self.numbers[variables[0]]
        return with_precision(self._product(variables), self._precision(variables))

    def features(self, encoding: Encoding) -> Source:
        parts = [self._part(encoding, interaction) for interaction in encoding.interactions]
        source = self._source(parts, encoding.names)
        return replace(source, missing=self.missing, unseen=self.unseen, encoding=encoding)


def targets_in(data: Any, variables: tuple[Variable, ...]) -> Source:
    frame = Frame(data, list(variables), "y")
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
