"""A formula as lists of variables. formulaic parses it, and computes nothing."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from fastols._inputs.encoding.expressions import Column, Expression, columns_in, parse_expression

_HIGHLIGHT = re.compile("\x1b\\[[0-9;]*m")
_ONE = "1\N{INVISIBLE SEPARATOR}"  # formulaic would take a column named 1 for the intercept


class Variable(NamedTuple):
    name: str
    is_column: bool = True  # if not, the name is an expression

    @property
    def expression(self) -> Expression:
        return Expression(Column(self.name)) if self.is_column else parse_expression(self.name)


Term = tuple[Variable, ...]


def column_names_in(variables: Iterable[Variable]) -> list[str]:
    """Once each, in order."""
    return list(dict.fromkeys(name for v in variables for name in columns_in(v.expression.root)))


class Formula(NamedTuple):
    text: str | None  # None if the user only listed columns
    targets: tuple[Variable, ...]  # none if y was given separately
    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def of_columns(cls, names: Iterable[Hashable], intercept: bool) -> "Formula":
        return cls(None, (), tuple((Variable(str(name)),) for name in names), intercept)

    @property
    def variables(self) -> list[Variable]:
        """Those of the terms, once each."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term))


def is_formula(X: Any, y: Any) -> bool:
    return y is None and isinstance(X, str)


def _parsed(text: str, available: tuple[str, ...]) -> Any:
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    try:
        return formulaic.Formula(
            text.replace("`1`", f"`{_ONE}`"),
            _parser=DefaultFormulaParser(feature_flags={"all"}),
            _context={
                "__formulaic_variables_available__": [_ONE if n == "1" else n for n in available]
            },
        )
    except formulaic.errors.FormulaicError as error:
        cause, _, place = _HIGHLIGHT.sub("", str(error)).partition("\n\n")
        marked = place.replace("⧛", " >>>").replace("⧚", "<<< ").strip()
        raise ValueError(f"the formula {marked or text!r} cannot be read: {cause}") from None
    except (SyntaxError, RecursionError, MemoryError, LookupError, TypeError) as error:
        raise ValueError(
            f"the formula {text!r} cannot be read ({error}). Put a name with spaces or signs in "
            "backticks, and add anything that needs Python code to the data as a column"
        ) from None


def _term(parsed: Any) -> Term:
    variables = []
    for factor in parsed.factors:
        method = factor.eval_method.value
        if method == "literal":
            raise ValueError(
                f"the formula's term {str(parsed)!r} has a bare number. Write arithmetic in I(), "
                "and a name that looks like a number in backticks"
            )
        variables.append(Variable(factor.expr.replace(_ONE, "1"), is_column=method == "lookup"))
    column_names_in(variables)  # raises for a bad expression
    return tuple(variables)


def _is_intercept(parsed: Any) -> bool:
    return [(f.expr, f.eval_method.value) for f in parsed.factors] == [("1", "literal")]


@lru_cache(maxsize=256)
def _parse(text: str, available: tuple[str, ...]) -> Formula:
    from formulaic import SimpleFormula

    parsed = _parsed(text, available)
    if isinstance(parsed, SimpleFormula) or not hasattr(parsed, "lhs"):
        raise ValueError(f'{text!r} is not a formula such as "y ~ x + z". If it is X, pass y too')
    if not isinstance(parsed.lhs, SimpleFormula) or not isinstance(parsed.rhs, SimpleFormula):
        raise ValueError(f"the formula {text!r} has several parts, but | and [ ] are not supported")
    targets = [_term(term) for term in parsed.lhs]
    if not targets or any(len(t) > 1 or t[0].expression.is_categorical for t in targets):
        raise ValueError(f"the left of the formula {text!r} must be numbers, joined only by +")
    terms = tuple(_term(term) for term in parsed.rhs if not _is_intercept(term))
    intercept = any(map(_is_intercept, parsed.rhs))
    return Formula(text, tuple(target for (target,) in targets), terms, intercept)


@lru_cache(maxsize=256)
def bare_names(text: str) -> list[str]:
    """The columns that a formula names outside expressions, also those that it only removes."""
    from formulaic.parser.algos import tokenize

    named = (token for token in tokenize(text) if token.kind and token.kind.value == "name")
    return [token.token for token in named if token.token != "."]


def parse_formula(text: str, present: Iterable[Hashable] = ()) -> Formula:
    """A `.` stands for the columns `present` that are not on the left."""
    return _parse(text, tuple(map(str, present)) if "." in text else ())
