"""Reading the factors whose effects are absorbed: their columns, and each row's level."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastols._core.tables.table import Table
from fastols._formula.terms import Term, Variable
from fastols._inputs.encoding.variables import Frame
from fastols._inputs.frames.names import column_names, lists_names, names_columns, pick
from fastols._inputs.frames.table_shapes import is_column
from fastols._inputs.keys.codes import recode
from fastols._inputs.keys.key_sets import KeySet
from fastols._inputs.keys.keys import check_keys, crossed, key_columns, key_names, keys_in
from fastols._threads import map_on_threads

LABEL = "absorb"


@dataclass(slots=True)
class Factor:
    """Row i has the level `codes[i]` of the `levels`, or none if that is -1."""

    term: Term  # its columns; several make a combined key
    codes: np.ndarray  # int32
    levels: KeySet
    has_nulls: bool

    def recoded(self, places: np.ndarray, levels: KeySet) -> "Factor":
        """The factor with level i renumbered to `places[i]` of `levels`; -1 makes it missing."""
        codes = recode(self.codes, np.append(-1, places).astype(np.int32), lowest=-1)
        has_nulls = self.has_nulls or bool((places < 0).any())
        return replace(self, codes=codes, levels=levels, has_nulls=has_nulls)

    def among(self, levels: KeySet) -> "Factor":
        return self.recoded(levels.places_of(self.levels), levels)


class KeyColumns(NamedTuple):
    """A factor's columns, before its levels are numbered."""

    term: Term
    columns: list[Any]


def _named_term(item: Any, present: list[Any] | None) -> Term:
    """The term for one factor, given as a name, a list of names, or names joined by colons."""
    names = list(item) if lists_names(item, present or ()) else [item]
    if isinstance(item, str) and item not in map(str, present or ()):
        names = item.split(":")
    return tuple(Variable(str(name)) for name in names)


def named_terms(absorb: Any, present: list[Any] | None) -> list[Term] | None:
    """The factors that `absorb` names among the columns `present`; None if it holds their keys."""
    if not names_columns(absorb):
        return None
    items = list(absorb) if lists_names(absorb, present or ()) else [absorb]
    if any(is_column(item) and not (lists_names(item) and _are_names(item)) for item in items):
        return None
    return [_named_term(item, present) for item in items]


def _are_names(item: Any) -> bool:
    return isinstance(item, list | tuple) and not any(map(is_column, item))


def _key_column(variable: Variable, data: Any) -> Any:
    if (name := variable.expression.bare_column) is not None:
        return key_columns([name], data, LABEL)[0][0]
    return Frame(data, [variable], LABEL).as_keys(variable)


def key_columns_in(data: Any, terms: Iterable[Term]) -> list[KeyColumns]:
    return [KeyColumns(term, [_key_column(v, data) for v in term]) for term in terms]


def _groups(absorb: Any, data: Any) -> Iterator[tuple[list[Any], list[str | None]]]:
    """Each factor's columns and their names. A list or tuple of columns is a combined key."""

    def is_combined(item: Any) -> bool:
        if not isinstance(item, list | tuple) or not item:
            return False
        return is_column(item[0]) or (data is not None and isinstance(item, tuple))

    if isinstance(absorb, list | tuple) and any(map(is_combined, absorb)):
        for item in absorb:
            yield key_columns(list(item) if is_combined(item) else [item], data, LABEL)
    else:
        for column, name in zip(*key_columns(absorb, data, LABEL), strict=True):
            yield [column], [name]


def is_derived(column: Any, name: str, data: Any) -> bool:
    """Whether a series has the name of one of the data's columns, but other values."""
    if not hasattr(column, "equals") or name not in map(str, column_names(data) or ()):
        return False
    (own,) = pick(data, [name], LABEL)
    return type(own) is type(column) and not column.equals(own)


def given_columns(absorb: Any, data: Any) -> list[KeyColumns]:
    """The factors that `absorb` names in `data`, or holds. Unnamed columns become f0, f1, ..."""
    if data is not None and (terms := named_terms(absorb, key_names(data))) is not None:
        return key_columns_in(data, terms)
    numbers = count()

    def variable(column: Any, name: str | None) -> Variable:
        is_named = name is not None and not is_derived(column, name, data)
        return Variable(str(name) if is_named else f"f{next(numbers)}")

    groups = _groups(absorb, data)
    return [KeyColumns(tuple(map(variable, columns, names)), columns) for columns, names in groups]


def _read_factor(table: Table, given: KeyColumns) -> Factor:
    term, columns = given
    if not columns:
        raise ValueError(f"{LABEL} has a factor with no columns")
    parts = [keys_in(column, LABEL, in_order=False) for column in columns]
    for variable, column, keys in zip(term, columns, parts, strict=True):
        check_keys(column, keys, variable.name, table, LABEL)
    if len(parts) == 1:
        return Factor(
            term, parts[0].codes, KeySet(parts[0].values, types=parts[0].types), parts[0].has_nulls
        )
    both = crossed(parts)
    levels = KeySet(
        *(part.values[both.values[:, j]] for j, part in enumerate(parts)), types=both.types
    )
    return Factor(term, both.codes.astype(np.int32), levels, both.has_nulls)


def read_factors(given: list[KeyColumns], table: Table) -> list[Factor]:
    """Number each factor's levels. A null raises, unless the table drops missing rows."""
    return map_on_threads(partial(_read_factor, table), given, table.rows)
