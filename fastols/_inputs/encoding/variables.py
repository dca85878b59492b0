"""The values of a formula's variables in one frame."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastols._core.reading.remainders import LARGEST_EXACT
from fastols._core.reading.scaling import plain_scaling
from fastols._core.tables.arrays import NotEncodedError, Source, from_array, not_numeric
from fastols._core.tables.table import Table, as_doubles, check_indexes
from fastols._errors import BadValueError, require_memory
from fastols._formula.evaluation import Computed, compute, differentiate, precision_of
from fastols._formula.expressions import Fitted, Node, keeps_integers, needs_exact_values
from fastols._formula.formulas import Constants, column_names_in
from fastols._formula.terms import Variable
from fastols._inputs.encoding.encodings import MOST_COLUMNS, too_many_levels
from fastols._inputs.encoding.unparsed import may_be_unparsed, refuse_unparsed
from fastols._inputs.frames.names import backend_of, is_a
from fastols._inputs.frames.plain_frames import pick_values
from fastols._inputs.frames.sources import as_source, column_label
from fastols._inputs.frames.table_shapes import with_index_levels
from fastols._inputs.keys.codes import present_codes, recode, weights_by_code
from fastols._inputs.keys.distinct import Distinct, distinct, null_flags
from fastols._inputs.keys.key_types import KeyType
from fastols._inputs.keys.levels import Key, Levels, in_order, key_of, label_of
from fastols._inputs.keys.unlike_keys import refuse_rounded_integers

_BASIS_BITS = 50  # a basis's columns are sums of several rounded products


class Categories(NamedTuple):
    """A categorical variable's value in each row."""

    found: Distinct
    is_null: np.ndarray  # for each distinct value
    is_text: bool  # whether it is categorical only for holding text, not by its dtype or a C()
    is_dictionary: bool  # whether it came as an Arrow array
    key_type: KeyType

    def rows_with(self, flags: np.ndarray, for_null: bool) -> np.ndarray | None:
        """Flags the rows whose value is flagged, and code -1 if `for_null`; None if none is."""
        codes = self.found.codes
        if not flags.any() and not (for_null and codes.min(initial=0) < 0):
            return None
        rows = np.append(flags, for_null)[codes]
        return rows if rows.any() else None

    def values_at(self, places: np.ndarray) -> list[Any]:
        values = self.found.values[places]
        return list(values) if values.dtype.kind in "mM" else list(values.tolist())

    def keys(self) -> dict[int, Key]:
        """The key of each code that a row has."""
        present = present_codes(self.found.codes, len(self.is_null))
        (places,) = np.nonzero(present & ~self.is_null)
        return dict(zip(places.tolist(), map(key_of, self.values_at(places)), strict=True))

    def levels(self, name: str, weights: np.ndarray | None, is_batch: bool) -> Levels:
        """The levels of the rows of positive weight, or of all rows. None of them may be null."""
        totals = weights_by_code(self.found.codes, len(self.is_null), weights)
        (places,) = np.nonzero(totals)
        if len(places) > MOST_COLUMNS + 1:
            if self.is_text:  # unparsed numbers or dates get a more helpful error
                some = places[:: len(places) // MOST_COLUMNS]
                refuse_unparsed(Counter(map(key_of, self.values_at(some))), name)
            raise too_many_levels(name, len(places), len(places) - 1)
        values = self.values_at(places)
        keys = list(map(key_of, values))
        texts = [label_of(value, self.key_type.has_zone) for value in values]
        labels = dict(zip(keys, texts, strict=True))
        declared = text_rows = None
        if self.is_text and (is_batch or any(map(may_be_unparsed, keys))):
            rows = totals if weights is None else np.bincount(self.found.codes[weights > 0])
            text_rows = Counter(dict(zip(keys, rows[places].astype(int).tolist(), strict=True)))
        if not self.found.is_declared:
            labels = {key: labels[key] for key in in_order(labels)}
        elif is_batch:
            declared = tuple(map(key_of, self.values_at(~self.is_null)))
        by_key = dict(zip(keys, totals[places].tolist(), strict=True))
        return Levels(labels, self.key_type, by_key, declared, self.is_dictionary, text_rows)

    def coded(self, keys: dict[int, Key], numbers: dict[Key, int], otherwise: int) -> np.ndarray:
        """Each row's `numbers[key]`, or `otherwise`, as int32. `keys` comes from `keys()`."""
        lookup = np.full(len(self.is_null) + 1, otherwise, np.int32)
        lookup[[code + 1 for code in keys]] = [numbers.get(key, otherwise) for key in keys.values()]
        return recode(self.found.codes, lookup, lowest=-1)


def _are_partly_labelled(categories: np.ndarray) -> bool:
    """Whether categories mix text and other types, as Stata's partly labelled numbers do."""
    kinds = set(map(type, categories)) if categories.dtype.kind == "O" else set()
    return str in kinds and len(kinds) > 1


def roundoff_of(vector: Source) -> float:
    """The relative precision of a column's values; 0 for integers."""
    table = Table(None, vector)  # which must outlive its view
    return float(plain_scaling(table.view).roundoff[1])


def with_precision(values: np.ndarray, bits: int) -> Source:
    """Describe computed values, of which only the leading `bits` are correct."""
    source = from_array(values, "X")
    source.pieces = [piece._replace(precision=bits) for piece in source.pieces]
    return source


def _one_column(variable: Variable) -> Node:
    """A variable's expression, or that of the argument of its basis."""
    root = variable.expression.root
    return root.argument if variable.expression.basis and isinstance(root, Fitted) else root


class Frame:
    """The columns that some variables use. They all have the same rows."""

    def __init__(
        self, frame: Any, variables: list[Variable], label: str, constants: Constants = ()
    ) -> None:
        self.constants = dict(constants)
        names = column_names_in(variables)
        frame = with_index_levels(frame, names)
        self.label = label
        self.columns = dict(zip(names, pick_values(frame, names, label), strict=True))
        is_dict = isinstance(frame, Mapping)
        self.rows = _rows_of_dict(frame, self.columns, label) if is_dict else len(frame)
        self.index = frame.index if is_a(frame, "pandas", "DataFrame") else None
        for name, column in self.columns.items() if is_dict else ():
            if is_a(column, "pandas", "Series"):
                check_indexes(self.index, column.index, column_label(label, name))
                self.index = column.index

    def _source(self, name: str) -> Source:
        source = as_source(self.columns[name], column_label(self.label, name))
        if not source.vector:
            raise ValueError(f"{column_label(self.label, name)} must be a vector")
        return source

    def _categories(self, column: Any, name: str, is_forced: bool) -> Categories:
        label = column_label(self.label, name)
        found = distinct(column, label)
        refuse_rounded_integers(found.values, label)
        dtype = getattr(column, "dtype", None)
        is_typed = found.is_declared or is_a(dtype, "polars", "Categorical")
        is_text = not is_forced and (not is_typed or _are_partly_labelled(found.values))
        is_dictionary = backend_of(column) == "pyarrow"
        # Levels are shown as text, so need no dtype to be restored to.
        key_type = KeyType.of(column, found.values, label)._replace(own=None)
        return Categories(found, null_flags(found.values), is_text, is_dictionary, key_type)

    def numbers(self, name: str) -> np.ndarray:
        return as_doubles(self._source(name))

    def roundoff(self, name: str) -> float:
        return roundoff_of(self._source(name))

    def as_stored(self, name: str, number: float) -> float:
        narrow: Any = {2.0**-24: np.float32, 2.0**-11: np.float16}.get(self.roundoff(name), float)
        return float(narrow(number))

    def _refuse_rounded_integers(self, variable: Variable) -> None:
        for name in column_names_in([variable]):
            with suppress(NotEncodedError):
                if not self.roundoff(name) and (np.abs(self.numbers(name)) > LARGEST_EXACT).any():
                    raise ValueError(
                        f"{variable.name} is computed in float64, which rounds the integers in "
                        f"{name!r}. Add it to the data as a column"
                    )

    def equals(self, name: str, text: str) -> np.ndarray:
        categories = self._categories(self.columns[name], name, True)
        keys = categories.keys()
        if not all(isinstance(key, str) for key in keys.values()):
            raise TypeError(f"{column_label(self.label, name)} is not text, so cannot be {text!r}")
        answers = categories.coded(keys, {key: key == text for key in keys.values()}, -1)
        return np.where(answers < 0, np.nan, answers)

    def _computed(self, variable: Variable) -> Computed:
        """The values of an expression, or of the argument of its basis."""
        if needs_exact_values(variable.expression.root):
            self._refuse_rounded_integers(variable)
        with np.errstate(all="ignore"):
            computed = compute(_one_column(variable), self)
        values = np.broadcast_to(computed.values, self.rows)
        return computed._replace(values=np.ascontiguousarray(values, np.float64))

    def _basis(self, variable: Variable, x: np.ndarray, derivative: bool = False) -> np.ndarray:
        call = variable.expression.root
        basis = variable.expression.basis
        assert isinstance(call, Fitted)
        assert basis is not None
        if (is_infinite := np.isinf(x)).any():  # which a basis would turn into a missing value
            where = f", column {variable.name!r}"
            raise BadValueError(f"{self.label} has infinity", int(is_infinite.argmax()), where)
        require_memory(self.rows * len(basis.numbers), variable.name, "Fit the rows as a stream.")
        with np.errstate(all="ignore"):
            return basis.columns(x, np.array(self.constants[call.text]), derivative)

    def derivatives(self, variable: Variable, name: str, wanted: np.ndarray) -> Source:
        """The derivatives of a variable's columns by the column `name`; 0 in unwanted rows."""
        with np.errstate(all="ignore"):
            values, slopes = differentiate(_one_column(variable), self, name)
            slopes = np.where(wanted, slopes, 0.0)
            if (is_bad := ~np.isfinite(slopes)).any():
                raise BadValueError(f"{variable.name} has no slope", int(is_bad.argmax()), "")
            if variable.expression.basis:
                values = np.where(wanted, values, 0.0)
                slopes = (self._basis(variable, values, derivative=True) * slopes).T
        return from_array(slopes, self.label)

    def as_numbers(self, variable: Variable) -> Source:
        try:
            if variable.is_column:
                return self._source(variable.name)
            computed = self._computed(variable)
            bits = precision_of([computed.roundoff()])
            if variable.expression.basis is None:
                return with_precision(computed.values, bits)
            return with_precision(self._basis(variable, computed.values).T, min(bits, _BASIS_BITS))
        except NotEncodedError:
            names = column_names_in([variable])
            where = column_label(self.label, names[0] if len(names) == 1 else variable.name)
            raise not_numeric(where, "text or categories where numbers belong") from None

    def _gives_integers(self, variable: Variable) -> bool:
        """Whether an expression gives integers, so that its levels are named 199 and not 199.0."""
        if not keeps_integers(variable.expression.root):
            return False
        sources = map(self._source, column_names_in([variable]))
        return not any(piece.precision for source in sources for piece in source.pieces)

    def as_keys(self, variable: Variable) -> np.ndarray:
        """The values of an expression, in the type that its levels should have."""
        values = self._computed(variable).values
        if variable.expression.is_comparison:
            return np.ma.array(values > 0, mask=np.isnan(values))
        if self._gives_integers(variable) and not (np.abs(values) >= 2**63).any():
            return np.ma.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))
        return values

    def as_categories(self, variable: Variable) -> Categories:
        expression = variable.expression
        if (name := expression.bare_column) is not None:
            return self._categories(self.columns[name], name, expression.is_categorical)
        return self._categories(self.as_keys(variable), variable.name, True)

    def as_it_is(self, variable: Variable) -> Source | Categories:
        """Categories for text, for a categorical type and for C(); else numbers."""
        if variable.expression.is_categorical:
            return self.as_categories(variable)
        if not variable.is_column:
            return self.as_numbers(variable)
        try:
            return self._source(variable.name)
        except NotEncodedError:
            return self.as_categories(variable)


def _rows_of_dict(frame: Any, columns: dict[str, Any], label: str) -> int:
    rows = len(next(iter((columns or frame).values()), ()))
    for name, column in columns.items():
        if len(column) != rows:
            raise ValueError(f"{column_label(label, name)} must have {rows} rows, like the first")
    return rows
