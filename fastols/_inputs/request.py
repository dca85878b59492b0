"""From the arguments of a fit to its table, encoding text and categories on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastols._inputs.arrays import NotEncodedError, Source
from fastols._inputs.encoding.columns import Encoding
from fastols._inputs.encoding.formulas import (
    Formula,
    bare_names,
    column_names_in,
    is_formula,
    parse_formula,
)
from fastols._inputs.encoding.reading import RawRows, targets_in
from fastols._inputs.keys import Keys, null_rows, read_keys, without_null_keys
from fastols._inputs.sources import column_names, is_names, locate, names_columns, resolve
from fastols._inputs.table import Table, check_missing, fitted_rows, read_argument, read_table


@dataclass(slots=True)
class Request:
    """The arguments of a fit that say which rows it is about."""

    X: Any
    y: Any
    data: Any
    weights: Any
    keys: Any  # those of clusters or groups
    missing: str
    intercept: bool = True
    keys_label: str = "clusters"
    reads_keys: bool = True
    is_batch: bool = False
    encoding: Encoding | None = None  # once it is known, for reading batches again

    @property
    def has_intercept(self) -> bool:
        """A formula can also remove it."""
        is_removed = is_formula(self.X, self.y) and not parse_formula(self.X).intercept
        return self.intercept and not is_removed

    def read(self) -> tuple[Table, list[Keys]]:
        if is_formula(self.X, self.y):
            return self._read_formula()
        if self.y is None:
            raise TypeError('y is missing. Pass it, or a formula such as "y ~ x" with data=')
        if isinstance(self.X, str) and "~" in self.X and self.data is None:
            raise TypeError("a formula takes no y. Pass its frame by name, as data=")
        if self.encoding is None:
            try:
                table = read_table(self.X, self.y, self.data, self.weights, self.missing)
            except NotEncodedError:
                if not self._raw_columns():
                    raise
            else:
                keys = self._keys(table)
                return without_null_keys(table, keys), keys
        data, names = self._raw_columns() or ({}, [])
        y = read_argument(self.y, self.data, "y")
        return self._encode(Formula.of_columns(names, self.intercept), data, y)

    def read_without_keys(self) -> Table:
        """For a caller that reads the keys itself. They still decide which levels have a row."""
        table, _ = replace(self, reads_keys=False).read()
        has_levels = table.X and table.X.encoding and table.X.encoding.levels
        return self.read()[0] if has_levels and table.drops and self.keys is not None else table

    def _keys(self, table: Table) -> list[Keys]:
        if self.keys is None or not self.reads_keys:
            return []
        return read_keys(self.keys, self.data, table, self.keys_label)[0]

    @property
    def weights_name(self) -> str | None:
        return self.weights if isinstance(self.weights, str) else None

    def _raw_columns(self) -> tuple[Any, list[Any]] | None:
        """A frame that has X, and the names of its columns there; None if it is no such thing."""
        X = self.X
        if X is not None and self.data is not None and names_columns(X):
            return self.data, list(X) if is_names(X, column_names(self.data) or ()) else [X]
        if (names := column_names(X)) is not None:
            return X, names
        is_nested = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) > 0
        if X is None or is_nested or getattr(X, "ndim", 1) != 1:
            return None
        name = getattr(X, "name", None) or "x0"
        return {name: X}, [name]

    def _without_groups(self, present: list[Any]) -> list[Any]:
        """What a `.` stands for leaves out `by`, which is constant in each fit."""
        if self.keys_label != "by" or self.keys is None or not names_columns(self.keys):
            return present
        keys = list(self.keys) if is_names(self.keys, present) else [self.keys]
        return [name for name in present if name not in keys]

    def _read_formula(self) -> tuple[Table, list[Keys]]:
        if (present := column_names(self.data)) is None:
            kind = type(self.data).__name__
            raise TypeError(f"a formula needs data=, a frame or a dict of columns, not {kind}")
        if "-" in self.X:
            locate(present, bare_names(self.X), "the formula")
        formula = parse_formula(self.X, self._without_groups(present))
        formula = formula._replace(intercept=self.has_intercept)
        return self._encode(formula, self.data, targets_in(self.data, formula.targets))

    def _encode(self, formula: Formula, data: Any, y: Source) -> tuple[Table, list[Keys]]:
        drops = check_missing(self.missing)
        weights = None
        if self.weights is not None:
            weights = read_argument(self.weights, self.data, "weights")
        if encoding := self.encoding:
            rows = RawRows.like_fitted(encoding, data, drops)
        else:
            rows = RawRows.to_fit(formula, data, drops)
        keys: list[Keys] = []
        fitted: np.ndarray | None = None
        if drops or weights or self.keys is not None:
            numbers = rows.numbers_alone()
            keys = self._keys(Table(numbers, y, weights, drops))
            rows.drop(null_rows(keys))
            if rows.categories and not encoding:
                numbers = replace(numbers, missing=rows.missing)
                fitted = fitted_rows(Table(numbers, y, weights, drops))
        if encoding:
            rows.note_unseen(encoding, weights)
        else:
            encoding = rows.find_encoding(formula, fitted, self.is_batch)
        return Table(rows.features(encoding), y, weights, drops), keys

    def named_columns(self, present: Iterable[Any] | None = None) -> list[Any]:
        """The columns to read, once each, checked against those `present` if they are known."""
        known = [] if present is None else list(present)
        arguments = {"X": self.X, "y": self.y, "weights": self.weights, self.keys_label: self.keys}
        if is_formula(self.X, self.y):
            formula = parse_formula(self.X, known)
            arguments["X"] = column_names_in(formula.variables) + bare_names(self.X)
            arguments["y"] = column_names_in(formula.targets)
        names: list[Any] = []
        for label, value in arguments.items():
            if value is None and label != "y":
                continue
            if value is None or not names_columns(value):
                raise TypeError(f"with a stream as data, {label} must name its columns")
            listed = list(value) if is_names(value, known) else [value]
            names += listed if present is None else resolve(known, listed, label)
        wanted = dict.fromkeys(names)
        return [name for name in dict.fromkeys(known or names) if name in wanted]
