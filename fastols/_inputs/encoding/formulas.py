"""A formula as lists of variables. formulaic parses it, and computes nothing."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from fastols._inputs.encoding.expressions import Column, Expression, columns_in, parse_expression

_HIGHLIGHT = re.compile("\x1b\\[[0-9;]*m")
_ONE = "1\N{INVISIBLE SEPARATOR}"  # formulaic would take a column named 1 for the intercept
_PARTS = 'Its parts are as in "y ~ x + [endogenous ~ instrument] | firm + state:month".'


class Variable(NamedTuple):
    name: str
    is_column: bool = True  # if not, the name is an expression

    @property
    def expression(self) -> Expression:
        return Expression(Column(self.name)) if self.is_column else parse_expression(self.name)


Term = tuple[Variable, ...]


def name_of(term: Term) -> str:
    return ":".join(variable.name for variable in term)


def column_names_in(variables: Iterable[Variable]) -> list[str]:
    """Once each, in order."""
    return list(dict.fromkeys(name for v in variables for name in columns_in(v.expression.root)))


class Formula(NamedTuple):
    text: str | None  # None if the user only listed columns
    targets: tuple[Variable, ...]  # none if y was given separately
    terms: tuple[Term, ...]
    intercept: bool
    endogenous: int = 0  # how many of the last terms are
    instruments: tuple[Term, ...] = ()
    absorbed: tuple[Term, ...] = ()

    @classmethod
    def of_columns(cls, names: Iterable[Hashable], intercept: bool) -> "Formula":
        return cls(None, (), tuple((Variable(str(name)),) for name in names), intercept)

    @property
    def variables(self) -> list[Variable]:
        """Those of the terms and the instruments, once each."""
        return list(dict.fromkeys(v for term in self.terms + self.instruments for v in term))

    @property
    def exogenous(self) -> tuple[Term, ...]:
        return self.terms[: len(self.terms) - self.endogenous]


def is_formula(X: Any, y: Any) -> bool:
    return y is None and isinstance(X, str)


def _parsed(text: str, available: tuple[str, ...], ordering: str = "degree") -> Any:
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    try:
        return formulaic.Formula(
            text.replace("`1`", f"`{_ONE}`"),
            _parser=DefaultFormulaParser(feature_flags={"all"}),
            _ordering=ordering,
            _context={
                "__formulaic_variables_available__": [_ONE if n == "1" else n for n in available]
            },
        )
    except formulaic.errors.FormulaicError as error:
        cause, _, place = _HIGHLIGHT.sub("", str(error)).partition("\n\n")
        marked = place.replace("⧛", " >>>").replace("⧚", "<<< ").strip()
        hint = f" {_PARTS}" if "|" in text else ""
        if "^" in text.partition("|")[2]:
            cause = "a combined key is written a:b, not a^b."
        raise ValueError(f"the formula {marked or text!r} cannot be read: {cause}{hint}") from None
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


def _is_simple(parsed: Any) -> bool:
    from formulaic import SimpleFormula

    return isinstance(parsed, SimpleFormula)


def _terms(parsed: Any, text: str) -> tuple[Term, ...]:
    """formulaic adds a term for each endogenous one, which has that as its `origin`."""
    if not _is_simple(parsed):
        raise ValueError(f"the formula {text!r} has a | or a [ ] out of place. {_PARTS}")
    return tuple(_term(term) for term in parsed if not (_is_intercept(term) or term.origin))


def _as_key(variable: Variable) -> Variable:
    """A factor is categorical in any case, so `C(g)` is just `g`."""
    expression = variable.expression
    if expression.base is not None:
        raise ValueError(f"{variable.name}: an absorbed factor has no base level to choose")
    return variable if expression.bare_column is None else Variable(expression.bare_column)


def _absorbed(text: str, available: tuple[str, ...]) -> tuple[Term, ...]:
    """They keep the order in which they were written."""
    _, *parts = _parsed(text, available, ordering="none").rhs
    if len(parts) > 1 or not (terms := _terms(parts[0], text)):
        raise ValueError(f"the formula {text!r} must have one |, with factors after it. {_PARTS}")
    return tuple(tuple(map(_as_key, term)) for term in terms)


def _with_stages(formula: Formula, stages: Any, text: str) -> Formula:
    endogenous = dict.fromkeys(term for stage in stages for term in _terms(stage.lhs, text))
    instruments = dict.fromkeys(term for stage in stages for term in _terms(stage.rhs, text))
    if not endogenous:
        raise ValueError(f"the formula {text!r} has no endogenous term in its [ ]. {_PARTS}")
    if any((target,) in instruments for target in formula.targets):
        raise ValueError(f"the formula {text!r} has a target among its instruments")
    stand_ins = {f"{name_of(term)}_hat" for term in endogenous}
    for term in formula.terms:
        if term in endogenous:
            raise ValueError(f"{name_of(term)!r} is both endogenous and outside the [ ]")
        if any(each.name in stand_ins and each.name not in text for each in term):
            raise ValueError(f"the [ ] in {text!r} can only be added. Write products inside it")
    return formula._replace(
        terms=(*formula.terms, *endogenous),
        endogenous=len(endogenous),
        instruments=tuple(instruments),
    )


def _refuse_lone_powers(text: str) -> None:
    """A power crosses terms with each other, so that of one variable would be just the variable."""
    from formulaic.parser.algos import tokenize

    for base, operator in pairwise(tokenize(text)):
        is_variable = base.kind and base.kind.value in ("name", "python") and base.token != "."
        if is_variable and operator.token in ("**", "^"):
            raise ValueError(
                f"the formula {text!r} has a power of {base.token} outside I(), where it would "
                "change nothing. Write it as in I(x**2)"
            )


@lru_cache(maxsize=256)
def _parse(text: str, available: tuple[str, ...]) -> Formula:
    parsed = _parsed(text, available)
    _refuse_lone_powers(text)
    if _is_simple(parsed) or not hasattr(parsed, "lhs"):
        raise ValueError(f'{text!r} is not a formula such as "y ~ x + z". If it is X, pass y too')
    targets = _terms(parsed.lhs, text)
    is_numbers = all(len(t) == 1 and not t[0].expression.is_categorical for t in targets)
    if not (targets and is_numbers) or len(targets) < len(parsed.lhs):
        raise ValueError(f"the left of the formula {text!r} must be numbers, joined only by +")
    has_bar = isinstance(parsed.rhs, tuple)
    right = parsed.rhs[0] if has_bar else parsed.rhs
    stages = getattr(right, "deps", ())
    root = right.root if stages else right
    formula = Formula(
        text=text,
        targets=tuple(target for (target,) in targets),
        terms=_terms(root, text),
        intercept=any(map(_is_intercept, root)),
        absorbed=_absorbed(text, available) if has_bar else (),
    )
    return _with_stages(formula, stages, text) if stages else formula


@lru_cache(maxsize=256)
def bare_names(text: str) -> list[str]:
    """The columns that a formula names outside expressions, also those that it only removes."""
    from formulaic.parser.algos import tokenize

    named = (token for token in tokenize(text) if token.kind and token.kind.value == "name")
    return [token.token for token in named if token.token != "."]


def parse_formula(text: str, present: Iterable[Hashable] = ()) -> Formula:
    """A `.` stands for the columns `present` that are not on the left, in [ ] or after the |."""
    formula = _parse(text, ())
    if "." not in text:
        return formula
    others = formula.terms[len(formula.exogenous) :] + formula.instruments + formula.absorbed
    taken = column_names_in(variable for term in others for variable in term)
    return _parse(text, tuple(name for name in map(str, present) if name not in taken))
