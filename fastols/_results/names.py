"""Finding a fit's terms by the names that a user types."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

from fastols._inputs.encoding.formulas import name_of
from fastols._inputs.schema import Schema

_SPACE_BESIDE_SIGN = re.compile(r"\s*([^\w\s])\s*")
_COLON_OUTSIDE_LEVEL = re.compile(r":(?![^\[]*\])")
_MOST_LISTED = 10


def _loosely(name: str) -> tuple[str, ...]:
    """What is left of a name whatever its spacing, its quotes and the order of its factors."""
    bare = _SPACE_BESIDE_SIGN.sub(r"\1", name.replace("`", "").replace('"', "'").strip())
    return tuple(sorted(_COLON_OUTSIDE_LEVEL.split(bare)))


class Names:
    """Names in order. Several may be the same, and then none of them can be found."""

    def __init__(self, names: Iterable[str]) -> None:
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self.places.setdefault(name, []).append(place)

    @cached_property
    def _loose_places(self) -> dict[tuple[str, ...], list[int]]:
        found: dict[tuple[str, ...], list[int]] = {}
        for name, places in self.places.items():
            found.setdefault(_loosely(name), []).extend(places)
        return found

    def matches(self, name: str) -> list[int]:
        return (
            self.places.get(name)
            or self.places.get(name.removeprefix("`").removesuffix("`"))
            or self._loose_places.get(_loosely(name), [])
        )

    def _hint(self, name: str) -> str:
        nearest = get_close_matches(name, self.places, 1)
        levels = [each for each in self.places if each.startswith(f"{name}[")]
        if levels:
            return f"It has a column for each level, such as {levels[0]!r}; test_term tests all"
        if nearest:
            return f"Did you mean {nearest[0]!r}?"
        listed = ", ".join(map(repr, list(self.places)[:_MOST_LISTED]))
        return f"The terms are {listed}" + ", ..." * (len(self.places) > _MOST_LISTED)

    def place(self, name: str, error: type[Exception] = ValueError) -> int:
        if not isinstance(name, str):
            raise TypeError(f"a term is given by its name, not by {name!r}")
        places = self.matches(name)
        if not places:
            raise error(f"the fit has no term named {name!r}. {self._hint(name)}")
        if len(places) > 1:
            raise error(f"the fit has several terms named {name!r}")
        return places[0]


def formula_terms(schema: Schema) -> dict[str, list[int]]:
    """Each term of the formula, or each listed column, with its columns' places in `Fit.terms`."""
    if schema.encoding is None:
        return {}
    found: dict[str, list[int]] = {name_of(term): [] for term in schema.encoding.formula.terms}
    for variables, columns in schema.encoding.columns_by_term().items():
        found[":".join(variables)] += [schema.intercept + j for j in columns]
    return found


def columns_of_term(name: str, schema: Schema, terms: Names) -> list[int]:
    """The places of a formula's term, or of one column. `g` may stand for `C(g, ...)`."""
    groups = formula_terms(schema)
    for term in schema.encoding.formula.terms if schema.encoding else ():
        bare = ":".join(variable.expression.bare_column or variable.name for variable in term)
        groups.setdefault(bare, groups[name_of(term)])
    known = [*groups, *(each for each in terms.places if each not in groups)]
    name = known[Names(known).place(name)]
    columns = groups[name] if name in groups else [terms.place(name)]
    if not columns:
        raise ValueError(f"the term {name!r} has no column to test: it has only its base level")
    return columns
