"""Finding a fit's terms by the names that a user types."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

from fastols._formula.terms import Term, name_of
from fastols._inputs.schema import Schema

_SPACE_BESIDE_SIGN = re.compile(r"\s*([^\w\s])\s*")
_COLON_OUTSIDE_LEVEL = re.compile(r":(?![^\[]*\])")
_LEVEL = re.compile(r"\[[^\]]*\]")
_MOST_LISTED = 10


def _loosely(name: str) -> tuple[str, ...]:
    """A key for matching a name regardless of its spacing, quotes and order of factors."""
    bare = _SPACE_BESIDE_SIGN.sub(r"\1", name.replace("`", "").replace('"', "'").strip())
    return tuple(sorted(_COLON_OUTSIDE_LEVEL.split(bare)))


class Names:
    """Looks up a name's position. `place` refuses a name that occurs more than once."""

    def __init__(self, names: Iterable[str], kind: str = "term") -> None:
        self.kind = kind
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
        if nearest and "[" in name and _LEVEL.sub("", name) == _LEVEL.sub("", nearest[0]):
            return (
                f"Its levels are written as in {nearest[0]!r}. A base has no term, and counts as 0"
            )
        if nearest:
            return f"Did you mean {nearest[0]!r}?"
        listed = ", ".join(map(repr, list(self.places)[:_MOST_LISTED]))
        return f"The {self.kind}s are {listed}" + ", ..." * (len(self.places) > _MOST_LISTED)

    def place(self, name: str, error: type[Exception] = ValueError) -> int:
        if not isinstance(name, str):
            raise TypeError(f"a {self.kind} is given by its name, not by {name!r}")
        places = self.matches(name)
        if not places:
            raise error(f"the fit has no {self.kind} named {name!r}. {self._hint(name)}")
        if len(places) > 1:
            raise error(f"the fit has several {self.kind}s named {name!r}")
        return places[0]


def formula_terms(schema: Schema) -> dict[Term, list[int]]:
    """Each term of the formula, or each listed column, with its columns' places in `Fit.terms`."""
    by_term = schema.encoding.columns_by_term() if schema.encoding else {}
    return {term: [schema.intercept + j for j in columns] for term, columns in by_term.items()}


def find_term(name: str, schema: Schema, columns: Names) -> Term | int:
    """The formula term of this name, or else one column's position.

    `g` may mean `C(g, ...)`, or else `i(g, x)` if nothing has that name.
    """
    terms = schema.encoding.formula.terms if schema.encoding else ()
    by_name = {name_of(term): term for term in terms}
    for term in terms:
        bare = ":".join(variable.expression.bare_column or variable.name for variable in term)
        by_name.setdefault(bare, term)
    for term in terms:
        if (label := term[0].expression.label) and label not in columns.places:
            by_name.setdefault(label, term)
    known = [*by_name, *(each for each in columns.places if each not in by_name)]
    name = known[Names(known).place(name)]
    return by_name[name] if name in by_name else columns.place(name)
