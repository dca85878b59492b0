"""From the arguments of a fit to its table, encoding text and categories on the way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastols._core.tables.arrays import NotEncodedError, Source
from fastols._core.tables.bad_values import refuse_uneven_gaps
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._formula.formulas import (
    Coding,
    Constants,
    Formula,
    bare_names,
    column_names_in,
    columns_of_terms,
    is_formula,
    parse_formula,
)
from fastols._formula.terms import Term
from fastols._inputs.arguments import check_missing, read_argument, read_table
from fastols._inputs.checksums import Checksum
from fastols._inputs.counts import counted_weights
from fastols._inputs.encoding.constants import (
    arguments_of,
    constants_of,
    formula_of_arguments,
    spreads_in,
)
from fastols._inputs.encoding.encodings import Encoding
from fastols._inputs.encoding.raw_rows import RawRows, targets_in
from fastols._inputs.factors import (
    Factor,
    given_columns,
    is_derived,
    key_columns_in,
    named_terms,
    read_factors,
)
from fastols._inputs.frames.names import (
    column_names,
    is_a,
    lists_names,
    locate,
    names_columns,
    own_name,
    resolve,
)
from fastols._inputs.frames.new_frames import Coded
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.keys.key_sets import KeySet
from fastols._inputs.keys.keys import Keys, combined, key_names, null_rows, read_keys
from fastols._inputs.schema import NamedKeys
from fastols._inputs.times.times import Times, read_times


def _as_texts(names: Iterable[Any]) -> list[Any]:
    return [_as_texts(name) if lists_names(name) else str(name) for name in names]


@dataclass(slots=True)
class Request:
    """The arguments of a fit that say which rows it is about."""

    X: Any
    y: Any
    data: Any
    weights: Any
    keys: Any  # those of clusters, groups or times
    missing: str
    intercept: bool = True
    keys_label: str = "clusters"
    reads_keys: bool = True
    is_batch: bool = False
    absorb: Any = None
    unit: Any = None  # whose series the `keys` are the times of
    times: Times | None = None  # those of a rolling fit
    coding: Coding = "contrasts"
    other_formulas: tuple[str, ...] = ()  # whose terms are read beside those of X
    counts: Any = None  # how many equal rows each row stands for
    constants: Constants | None = None  # of the formula's fitted calls, once they are known
    reads_arguments: bool = False  # whether to read the arguments of those calls, to find them
    is_read_again: bool = False  # if so, its table has a checksum
    # Set for reading the rows again, once known. A row with any other level counts as missing.
    encoding: Encoding | None = None
    levels: Sequence[KeySet] = ()

    def __post_init__(self) -> None:
        self.X = from_records(self.X)
        self.data = from_records(self.data)

    def set_error_keys(self, clusters: Any = None, on: Any = None, unit: Any = None) -> None:
        """Set the keys by which a robust covariance adds up the rows."""
        self.keys = clusters if on is None else on
        self.keys_label = "clusters" if on is None else "on"
        self.unit = unit

    @property
    def named_keys(self) -> NamedKeys:
        """The arguments of `set_error_keys` that name columns."""
        given = {self.keys_label: self.keys, "unit": self.unit}
        return {
            label: _as_texts(value if lists_names(value) else [value])
            for label, value in given.items()
            if value is not None and self.data is not None and named_terms(value, None)
        }

    @property
    def formula(self) -> Formula | None:
        """The parsed formula, or None. A `.` in it is not expanded to any columns."""
        return parse_formula(self.X) if is_formula(self.X, self.y) else None

    @property
    def absorbs(self) -> bool:
        formula = self.formula
        return self.absorb is not None or (formula is not None and bool(formula.absorbed))

    @property
    def has_intercept(self) -> bool:
        """Whether the fit has an intercept, which either the option or the formula can remove."""
        formula = self.formula
        return self.intercept and (formula is None or formula.intercept)

    def read(self) -> tuple[Table, list[Keys]]:
        table, keys = self._read()
        if self.reads_keys or self.keys is None:
            if self.times is not None:
                self.times.require_rows_of(table)
            refuse_uneven_gaps(table, self.times.nulls if self.times else None)
        return table, keys

    def _read(self) -> tuple[Table, list[Keys]]:
        if is_formula(self.X, self.y):
            return self._read_formula()
        if self.y is None:
            raise TypeError('y is missing. Pass it, or a formula such as "y ~ x" with data=')
        if isinstance(self.X, str) and "~" in self.X and self.data is None:
            raise TypeError("a formula takes no y. Pass its frame by name, as data=")
        if self.encoding is None:
            try:
                table = read_table(self.X, self.y, self.data, self._weights(), self.missing)
            except NotEncodedError:
                if not self._raw_columns():
                    raise
            else:
                keys = self.keys_for(table)
                factors = self._factors(table)
                checksum = self._checksum(table, keys, factors)
                factors = self._among_levels(factors)
                table = table.without_rows(null_rows([*keys, *factors]), factors)
                table.checksum = checksum
                return table, keys
        data, names = self._raw_columns() or ({}, [])
        y = read_argument(self.y, self.data, "y")
        return self._encode(Formula.of_columns(names, self.intercept or self.absorbs), data, y)

    def _weights(self) -> Source | None:
        """The rows' weights, times any counts."""
        weights = None
        if self.weights is not None:
            weights = read_argument(self.weights, self.data, "weights")
        if self.counts is None:
            return weights
        counts = read_argument(self.counts, self.data, "counts")
        return counted_weights(weights, counts, check_missing(self.missing))

    def read_without_keys(self) -> Table:
        """The table, for a caller that reads the keys itself.

        Keys are still read if dropping a row with a null key could remove a level, or a row that
        only some targets lack.
        """
        table, _ = replace(self, reads_keys=False).read()
        if not table.drops or self.keys is None:
            return table
        has_levels = table.X and table.X.encoding and table.X.encoding.levels
        has_targets = table.columns > table.terms + 1
        return self.read()[0] if has_levels or has_targets else table

    def keys_for(self, table: Table) -> list[Keys]:
        """The keys of a table's rows. Any units come before their times."""
        if self.keys is None or not self.reads_keys:
            return []
        label = self.keys_label
        if ways := self._combined_ways(key_names(self.data)):
            return [
                combined(read_keys(columns_of_terms([way]), self.data, table, label)[0])
                for way in ways
            ]
        keys = read_keys(self.keys, self.data, table, label)[0]
        if label == "on":
            if len(keys) > 1:
                raise ValueError(f"on must be one column, not {len(keys)}")
            if not any(is_a(each, "pandas", "Period") for each in keys[0].values[:1]):
                read_times(keys[0].values, None)  # raises for text, which may not sort as times do
        if self.unit is not None:
            unit = self._unit_columns(key_names(self.data))
            keys.insert(0, combined(read_keys(unit, self.data, table, "unit")[0]))
        return keys

    def _unit_columns(self, present: list[Any] | None) -> Any:
        """The argument `unit`, with any names that it joins, as in "firm:plant", taken apart."""
        terms = self._combined_terms(self.unit, present)
        return columns_of_terms(terms) if terms else self.unit

    def _combined_ways(self, present: list[Any] | None) -> list[Term]:
        """The `_combined_terms` of the clustering dimensions."""
        return [] if self.keys_label in ("by", "on") else self._combined_terms(self.keys, present)

    def _combined_terms(self, argument: Any, present: list[Any] | None) -> list[Term]:
        """The keys that an argument names if any combines columns, as "state:year"; else []."""
        if argument is None or self.data is None:
            return []
        terms = named_terms(argument, present) or []
        return terms if any(len(term) > 1 for term in terms) else []

    def _factors(self, table: Table) -> list[Factor]:
        formula = self.formula
        given = key_columns_in(self.data, formula.absorbed) if formula else []
        if self.absorb is not None:
            given += given_columns(self.absorb, self.data)
            if not given:
                raise ValueError("absorb names no columns")
        return read_factors(given, table)

    def _among_levels(self, factors: list[Factor]) -> list[Factor]:
        return list(map(Factor.among, factors, self.levels)) if self.levels else factors

    def _checksum(
        self, numbers: Table, keys: list[Keys], factors: list[Factor], rows: RawRows | None = None
    ) -> Checksum | None:
        """A checksum of the rows as they came, since final codes depend on the known levels."""
        if not self.is_read_again:
            return None
        coded = {f"key {j}": Coded(each.codes, each.values) for j, each in enumerate(keys)}
        for j, factor in enumerate(factors):
            for k, part in enumerate(factor.levels.parts):
                coded[f"factor {j}, part {k}"] = Coded(factor.codes, part)
        for variable, each in rows.categories.items() if rows else ():
            coded[f"levels of {variable.name}"] = Coded(each.found.codes, each.found.values)
        return Checksum.of(numbers, coded)

    @property
    def weights_name(self) -> str | None:
        return self.weights if isinstance(self.weights, str) else None

    @property
    def counts_name(self) -> str | None:
        if isinstance(self.counts, str):
            return self.counts
        name = own_name(self.counts)
        is_column = name in (column_names(self.data) or ())
        return name if name and is_column and not is_derived(self.counts, name, self.data) else None

    def _raw_columns(self) -> tuple[Any, list[Any]] | None:
        """A frame that holds X, and the names of X's columns in it; None if there is none."""
        X = self.X
        if X is not None and self.data is not None and names_columns(X):
            return self.data, list(X) if lists_names(X, column_names(self.data) or ()) else [X]
        if (names := column_names(X)) is not None:
            return X, names
        is_nested = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) > 0
        if X is None or is_nested or getattr(X, "ndim", 1) != 1:
            return None
        name = own_name(X) or "x0"
        return {name: X}, [name]

    def _without_groups(self, present: list[Any]) -> list[Any]:
        """The columns `present`, less the keys that a `.` leaves out: all but clusters."""
        if isinstance(self.counts, str):
            present = [name for name in present if name != self.counts]
        if self.times is not None:
            present = [name for name in present if str(name) != self.times.name]
        for argument in (self.absorb, self.unit):
            if argument is not None:
                named = columns_of_terms(named_terms(argument, present) or ())
                present = [name for name in present if str(name) not in named]
        if self.keys_label == "clusters" or self.keys is None or not names_columns(self.keys):
            return present
        if ways := self._combined_ways(present):
            return [name for name in present if str(name) not in columns_of_terms(ways)]
        keys = list(self.keys) if lists_names(self.keys, present) else [self.keys]
        return [name for name in present if name not in keys]

    def _read_formula(self) -> tuple[Table, list[Keys]]:
        if (present := column_names(self.data)) is None:
            kind = type(self.data).__name__
            raise TypeError(f"a formula needs data=, a frame or a dict of columns, not {kind}")
        if self.constants is None and not self.reads_arguments:
            self.find_constants(self.spreads_in_memory)
        formulas = []
        for text in (self.X, *self.other_formulas):
            if "-" in text:
                locate(key_names(self.data), bare_names(text), "the formula")
            formula = parse_formula(text, self._without_groups(present))
            spans_constant = (self.intercept and formula.intercept) or self.absorbs
            formulas.append(
                formula._replace(intercept=spans_constant, constants=self.constants or ())
            )
        formula = Formula.joining(formulas)
        if self.reads_arguments:
            formula = formula_of_arguments(formula, self.missing == "drop")
        y = targets_in(self.data, formula.targets, formula.constants)
        return self._encode(formula, self.data, y)

    def find_constants(self, spreads_of: Callable[["Request", Any], Any]) -> None:
        """Set the `constants`. If they need rows, `spreads_of` applies a measure to a request's."""
        texts = (self.X, *self.other_formulas) if self.formula else ()
        calls = Formula.joining(list(map(parse_formula, texts))).fitted_calls if texts else []
        spreads = {}
        if arguments := arguments_of(calls):
            probe = replace(self, reads_arguments=True, is_read_again=False, reads_keys=True)
            found = spreads_of(probe, partial(spreads_in, len(arguments)))
            spreads = dict(zip(arguments, found, strict=True)) if found else {}
        self.constants = constants_of(calls, spreads)

    @staticmethod
    def spreads_in_memory(probe: "Request", measure: Any) -> Any:
        return measure(*probe.read())

    def _encode(self, formula: Formula, data: Any, y: Source) -> tuple[Table, list[Keys]]:
        drops = check_missing(self.missing)
        weights = self._weights()
        if encoding := self.encoding:
            rows = RawRows.like_fitted(encoding, data, drops=True)
        else:
            formula = formula._replace(coding=self.coding)
            rows = RawRows.to_fit(formula, data, drops)
        keys: list[Keys] = []
        factors: list[Factor] = []
        fitted: np.ndarray | None = None  # each row's weight in the fit
        checksum = None
        if drops or weights or self.keys is not None or self.absorbs or self.is_read_again:
            numbers = rows.numbers_alone()
            unencoded = Table(numbers, y, weights, drops)
            keys = self.keys_for(unencoded)
            factors = self._factors(unencoded)
            checksum = self._checksum(unencoded, keys, factors, rows)
            factors = self._among_levels(factors)
            rows.drop(null_rows([*keys, *factors]))
            if self.times is not None:
                self.times.require_rows_of(unencoded)
                rows.drop(self.times.nulls)
            if rows.categories and not encoding:
                numbers = replace(numbers, missing=rows.missing)
                if (flags := fitted_rows(Table(numbers, y, weights, drops))) is not None:
                    fitted = np.where(flags, as_doubles(weights) if weights else 1.0, 0.0)
        if encoding:
            rows.note_unseen(encoding, weights, "nan")
        else:
            encoding = rows.find_encoding(formula, fitted, self.is_batch)
        features = rows.features(encoding)
        drops = drops or features.missing is not None  # no kernel may be given an unknown level
        table = Table(features, y, weights, drops, factors=factors)
        table.checksum = checksum
        return table, keys

    def named_columns(self, present: Iterable[Any] | None = None) -> list[Any]:
        """The columns to read, once each, checked against those `present` if they are known."""
        known = [] if present is None else list(present)
        arguments = {"X": self.X, "y": self.y, "weights": self.weights, self.keys_label: self.keys}
        arguments["counts"] = self.counts
        arguments["unit"] = self._unit_columns(None if present is None else known)
        if ways := self._combined_ways(None if present is None else known):
            arguments[self.keys_label] = columns_of_terms(ways)
        if self.absorb is not None:
            terms = named_terms(self.absorb, None if present is None else known)
            arguments["absorb"] = np.empty(0) if terms is None else columns_of_terms(terms)
        if is_formula(self.X, self.y):
            texts = self.X, *self.other_formulas
            formula = Formula.joining([parse_formula(text, known) for text in texts])
            arguments["the formula"] = columns_of_terms(formula.absorbed)
            bare = [name for text in texts for name in bare_names(text)]
            arguments["X"] = column_names_in(formula.variables) + bare
            arguments["y"] = column_names_in(formula.targets)
        names: list[Any] = []
        for label, value in arguments.items():
            if value is None and label != "y":
                continue
            if value is None or not names_columns(value):
                raise TypeError(f"with a stream as data, {label} must name its columns")
            listed = list(value) if lists_names(value, known) else [value]
            names += listed if present is None else resolve(known, listed, label)
        wanted = dict.fromkeys(names)
        return [name for name in dict.fromkeys(known or names) if name in wanted]
