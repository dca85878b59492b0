"""Parsing a formula into lists of variables. formulaic supplies only the syntax tree."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from fastols._formula.expressions import Fitted, columns_in, fitted_in
from fastols._formula.quoting import Hidden
from fastols._formula.terms import (
    INTERCEPT,
    PARTS,
    Expansion,
    Term,
    Variable,
    multiplier_of,
    name_of,
    operator_of,
    summands_of,
)

_HIGHLIGHT = re.compile("\x1b\\[[0-9;]*m")

# Which levels have a column. Under "contrasts" a base has one only where the terms need it to span
# all levels, and under "every level" it always has, but under both a base that is named has none.
# "spanning" is like "contrasts", whether or not a base is named; saved fits of version 2 have it.
# "every part" has each column that any few of the terms could have, under any other coding.
Coding = Literal["contrasts", "every level", "spanning", "every part"]


def coding_under(ridge: float) -> Coding:
    """A penalty gives every level a column, so that none is special."""
    return "every level" if ridge else "contrasts"


def column_names_in(variables: Iterable[Variable]) -> list[str]:
    """The names of the columns that the variables use, once each and in order."""
    return list(dict.fromkeys(name for v in variables for name in columns_in(v.expression.root)))


def columns_of_terms(terms: Iterable[Term]) -> list[str]:
    return column_names_in(variable for term in terms for variable in term)


Constants = tuple[tuple[str, tuple[float, ...]], ...]  # of each `Fitted` call, after its text


class Formula(NamedTuple):
    text: str | None  # None if the user only listed columns
    targets: tuple[Variable, ...]  # none if y was given separately
    terms: tuple[Term, ...]
    intercept: bool
    endogenous: int = 0  # how many of the last terms are endogenous
    instruments: tuple[Term, ...] = ()
    absorbed: tuple[Term, ...] = ()
    coding: Coding = "contrasts"
    alternatives: tuple["Formula", ...] = ()  # if it only joins the terms of these
    constants: Constants = ()

    @classmethod
    def of_columns(cls, names: Iterable[Hashable], intercept: bool) -> "Formula":
        return cls(None, (), tuple((Variable(str(name)),) for name in names), intercept)

    @classmethod
    def joining(cls, formulas: list["Formula"]) -> "Formula":
        """A formula with all the terms of some that have the same targets."""
        if len(formulas) == 1:
            return formulas[0]
        terms = dict.fromkeys(term for formula in formulas for term in formula.terms)
        return formulas[0]._replace(terms=tuple(terms), alternatives=tuple(formulas))

    @property
    def variables(self) -> list[Variable]:
        """The variables of the terms and the instruments, once each."""
        return list(dict.fromkeys(v for term in self.terms + self.instruments for v in term))

    @property
    def exogenous(self) -> tuple[Term, ...]:
        return self.terms[: len(self.terms) - self.endogenous]

    @property
    def fitted_calls(self) -> list[Fitted]:
        """The calls that take constants from the rows, once each."""
        roots = (
            each.expression.root for each in [*self.targets, *self.variables] if not each.is_column
        )
        return list({call.text: call for root in roots for call in fitted_in(root)}.values())


def _spelled(term: Term) -> str:
    def quoted(variable: Variable) -> Variable:
        name = variable.name
        if not variable.is_column or name.isidentifier() or variable in map(multiplier_of, term):
            return variable
        return Variable(f"Q({name!r})" if "`" in name else f"`{name}`")

    return name_of(tuple(map(quoted, term)))


def formula_text(target: Variable, terms: Iterable[Term], intercept: bool) -> str:
    summands = ["0"] * (not intercept) + list(map(_spelled, terms))
    return f"{_spelled((target,))} ~ {' + '.join(summands) or 1}"


def product_of(term: Term) -> Variable:
    """One variable that equals a term of numbers."""
    factors = " * ".join(_spelled((variable,)) for variable in term)
    return term[0] if len(term) == 1 else Variable(f"I({factors})", is_column=False)


def is_formula(X: Any, y: Any) -> bool:
    return y is None and isinstance(X, str)


def _syntax_tree(text: str, hidden: Hidden) -> Any:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if "^" in hidden.text.partition("|")[2]:
        raise ValueError(f"the formula {text!r} cannot be read: a combined key is a:b, not a^b")
    try:
        return DefaultFormulaParser(feature_flags={"all"}).get_ast(hidden.text)
    except FormulaicError as error:
        cause, _, place = hidden.revealed(_HIGHLIGHT.sub("", str(error))).partition("\n\n")
        marked = " ".join(place.replace("⧛", " >>>").replace("⧚", "<<< ").split())
        hint = f" {PARTS}" if "|" in hidden.text else ""
        raise ValueError(f"the formula {marked or text!r} cannot be read: {cause}{hint}") from None


def _by_degree(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Sort terms into single variables, then pairs and so on, leaving out the intercept."""
    return tuple(sorted(filter(None, terms), key=len))


def _is_sum_of_leaves(node: Any) -> bool:
    if operator_of(node) == "+":
        return all(
            not each.is_removed and _is_sum_of_leaves(each.node) for each in summands_of(node)
        )
    return operator_of(node) is None and node.kind.value != "value"


def _targets(left: Any, expansion: Expansion) -> tuple[Variable, ...]:
    rule = "must be numbers, joined only by +"
    if not _is_sum_of_leaves(left):
        is_arithmetic = operator_of(left) not in (None, "|", ".")
        rule += f". {expansion.in_arithmetic(left)}" if is_arithmetic else ""
    else:
        targets = tuple(term[0] for term in expansion.terms(left))
        if not any(each.expression.is_categorical or each.expression.basis for each in targets):
            return targets
    raise ValueError(f"the left of {expansion.refusal(rule)}")


def _as_key(variable: Variable) -> Variable:
    """The variable as an absorbed factor, which is always categorical, so `C(g)` is just `g`."""
    expression = variable.expression
    if expression.bases:
        raise ValueError(f"{variable.name}: an absorbed factor has no base level to choose")
    if expression.times or fitted_in(expression.root):
        raise ValueError(f"{variable.name} cannot be absorbed. Move it before the |")
    return variable if expression.bare_column is None else Variable(expression.bare_column)


def _absorbed(node: Any, expansion: Expansion) -> tuple[Term, ...]:
    """The absorbed factors after the |, in the order in which they were written."""
    if operator_of(node) == "|" or not (terms := list(filter(None, expansion.terms(node)))):
        raise expansion.refusal(f"must have one |, with factors after it. {PARTS}")
    return tuple(tuple(map(_as_key, term)) for term in terms)


def _with_stages(formula: Formula, stages: list[Any], expansion: Expansion) -> Formula:
    endogenous: dict[Term, None] = {}
    instruments: dict[Term, None] = {}
    for stage in stages:
        left, right = map(expansion.terms, stage.args)
        if formula.intercept and INTERCEPT not in right:
            raise expansion.refusal("removes the intercept in its [ ]. Both stages share one")
        endogenous |= dict.fromkeys(_by_degree(left))
        instruments |= dict.fromkeys(_by_degree(right))
    if not endogenous:
        raise expansion.refusal(f"has no endogenous term in its [ ]. {PARTS}")
    if any((target,) in instruments for target in formula.targets):
        raise expansion.refusal("has a target among its instruments")
    for term in formula.terms:
        if term in endogenous:
            raise ValueError(f"{name_of(term)!r} is both endogenous and outside the [ ]")
    return formula._replace(
        terms=(*formula.terms, *endogenous),
        endogenous=len(endogenous),
        instruments=tuple(instruments),
    )


def _formula_of(text: str, columns: tuple[str, ...]) -> Formula:
    hidden = Hidden(text)
    tree = _syntax_tree(text, hidden)
    if operator_of(tree) != "~" or len(tree.args) < 2:
        raise ValueError(f'{text!r} is not a formula such as "y ~ x + z". If it is X, pass y too')
    expansion = Expansion(text, hidden, columns)
    left, right = tree.args
    targets = _targets(left, expansion)
    right, after_bar = right.args if operator_of(right) == "|" else (right, None)
    summands = summands_of(right)
    stages = [each for each in summands if operator_of(each.node) == "~" and not each.is_removed]
    terms = expansion.sum_of([each for each in summands if each not in stages])
    formula = Formula(
        text=text,
        targets=targets,
        terms=_by_degree(terms),
        intercept=INTERCEPT in terms,
        absorbed=() if after_bar is None else _absorbed(after_bar, expansion),
    )
    return _with_stages(formula, [each.node for each in stages], expansion) if stages else formula


@lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    try:
        return _formula_of(text, columns)
    except (SyntaxError, RecursionError, MemoryError, LookupError, TypeError) as error:
        raise ValueError(
            f"the formula {text!r} cannot be read ({error}). Put a name with spaces or signs in "
            "backticks, and add anything that needs Python code to the data as a column"
        ) from None


@lru_cache(maxsize=256)
def bare_names(text: str) -> list[str]:
    """The columns that a formula names outside expressions, also those that it only removes."""
    from formulaic.parser.algos import tokenize

    hidden = Hidden(text)
    names = (
        each.token for each in tokenize(hidden.text) if each.kind and each.kind.value == "name"
    )
    return [hidden.quoted[n].value if n in hidden.quoted else n for n in names if n != "."]


def parse_formula(text: str, present: Iterable[Hashable] = ()) -> Formula:
    """Parse a formula. A `.` means the columns `present` not on the left, in [ ] or after |."""
    formula = _parse(text, ())
    if "." not in text:
        return formula
    others = formula.terms[len(formula.exogenous) :] + formula.instruments + formula.absorbed
    taken = columns_of_terms([formula.targets, *others])
    return _parse(text, tuple(name for name in map(str, present) if name not in taken))
