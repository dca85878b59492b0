"""Multiplying a formula's operators out into terms.

formulaic's own expansion silently skips what it cannot apply, as in `y ~ x - z`, and its time
grows exponentially with a power. So only its syntax tree is used.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, compress, product
from typing import Any, NamedTuple

from fastols._formula.expressions import Column, Expression, columns_in, parse_expression
from fastols._formula.quoting import Hidden

MOST_TERMS = 2**14  # from one product or power, such as all the pairs of 180 columns
PARTS = 'Its parts are as in "y ~ x + [endogenous ~ instrument] | firm + state:month".'
_AS_ARITHMETIC = {":": "*", "^": "**"}


class Variable(NamedTuple):
    name: str
    is_column: bool = True  # if not, the name is an expression

    @property
    def expression(self) -> Expression:
        return Expression(Column(self.name)) if self.is_column else parse_expression(self.name)


Term = tuple[Variable, ...]
INTERCEPT: Term = ()


def name_of(term: Term) -> str:
    """The term as it is written, where `i(f, x)` stands for its x too."""
    implied = set(map(multiplier_of, term))
    return ":".join(variable.name for variable in term if variable not in implied)


def multiplier_of(variable: Variable) -> Variable | None:
    """The x of `i(f, x)`."""
    if (text := variable.expression.times) is None:
        return None
    expression = parse_expression(text)
    is_column = expression.bare_column is not None and not expression.is_categorical
    return Variable(str(expression.bare_column)) if is_column else Variable(text, is_column=False)


def parts_of(term: Term, splitting: frozenset[Variable]) -> Iterator[Term]:
    """Expand a term into products, taking each `splitting` variable as 1 plus its contrasts."""
    choices = [(True, False) if variable in splitting else (True,) for variable in term]
    return (tuple(compress(term, kept)) for kept in product(*choices))


class Summand(NamedTuple):
    node: Any
    is_removed: bool = False


def operator_of(node: Any) -> str | None:
    """The operator symbol of a node of formulaic's tree; None for a leaf."""
    return node.operator.symbol if hasattr(node, "operator") else None


def summands_of(node: Any) -> list[Summand]:
    """What a sum adds and removes, in order. There may be thousands, so it does not recurse."""
    found = []
    while operator_of(node) in ("+", "-"):
        found.append(Summand(node.args[-1], is_removed=operator_of(node) == "-"))
        if len(node.args) == 1:
            return found[::-1]
        node = node.args[0]
    return [Summand(node), *reversed(found)]


def _is_number(node: Any) -> bool:
    return operator_of(node) is None and node.kind.value == "value"


def _is_one(node: Any) -> bool:
    return _is_number(node) and node.token == "1"


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """The terms without repeats. `a:b` and `b:a` are one term, which keeps its first spelling."""
    found: dict[frozenset[Variable], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _joined(first: Term, second: Term) -> Term:
    return tuple(dict.fromkeys(first + second))


class Expansion:
    """Gives the terms of any part of one formula. A `.` stands for the `columns`."""

    def __init__(self, text: str, hidden: Hidden, columns: Sequence[str]) -> None:
        self._text = text
        self._hidden = hidden
        self._columns = columns
        self._dots = 0  # how many `.` have been expanded so far

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"the formula {self._text!r} {cause}")

    def _written(self, node: Any, as_arithmetic: bool = False) -> str:
        if (symbol := operator_of(node)) is None:
            return self._hidden.revealed(node.token)
        operands = []
        for place, operand in enumerate(node.args):
            written = self._written(operand, as_arithmetic)
            if operator_of(operand) not in (None, "."):
                gap = operand.operator.precedence - node.operator.precedence
                written = f"({written})" if gap < 0 or (gap == 0 and place) else written
            operands.append(written)
        symbol = _AS_ARITHMETIC.get(symbol, symbol) if as_arithmetic else symbol
        if len(operands) < 2:
            return symbol + "".join(operands)
        return (symbol if symbol == ":" else f" {symbol} ").join(operands)

    def in_arithmetic(self, node: Any) -> str:
        """The hint for an error where a formula's operators were probably meant as arithmetic."""
        return f"For arithmetic, write I({self._written(node, as_arithmetic=True)})"

    def _variable(self, leaf: Any) -> Variable:
        quoted = self._hidden.quoted.get(leaf.token)
        if quoted and not quoted.is_name:
            raise self.refusal(f"has the bare text {quoted.spelling}. Put a name in backticks")
        if _is_number(leaf):
            raise self.refusal(
                f"has the bare number {leaf.token}. Write arithmetic in I(), as in "
                f"I(x + {leaf.token}), and a name that looks like a number in backticks"
            )
        if leaf.kind.value == "name":
            return Variable(quoted.value if quoted else leaf.token)
        name = self._hidden.revealed(leaf.token)
        parse_expression(name)  # raises for a bad one
        return Variable(name, is_column=False)

    def _term(self, leaf: Any) -> Term:
        variable = self._variable(leaf)
        return (variable, times) if (times := multiplier_of(variable)) else (variable,)

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        if len(left) * len(right) <= 16 * MOST_TERMS:  # or else even finding repeats is slow
            terms = _distinct(_joined(first, second) for first in left for second in right)
            if len(terms) <= MOST_TERMS:
                return terms
        raise self.refusal(f"multiplies out to too many terms: the limit is {MOST_TERMS:,}")

    def _operand(self, node: Any, parent: Any) -> list[Term]:
        if _is_number(node) or INTERCEPT in (terms := self.terms(node)):
            raise ValueError(
                f"the formula's term {self._written(parent)!r} has a bare number. "
                f"{self.in_arithmetic(parent)}. Put a name that looks like a number in backticks"
            )
        return terms

    def _changes_nothing(self, node: Any) -> ValueError:
        return self.refusal(
            f"has {self._written(node)} outside I(), where it would change nothing. "
            f"{self.in_arithmetic(node)}"
        )

    def _power(self, node: Any) -> list[Term]:
        base, exponent = node.args
        dots = self._dots
        terms = self._operand(base, node)
        is_count = _is_number(exponent) and exponent.token.isdigit() and int(exponent.token)
        if not is_count or (len(terms) == 1 and dots == self._dots):
            raise self._changes_nothing(node)
        return reduce(self._crossed, [terms] * min(int(exponent.token), len(terms)) or [[]])

    def _product(self, node: Any) -> list[Term]:
        symbol = operator_of(node)
        dots = self._dots
        left, right = (self._operand(operand, node) for operand in node.args)
        if symbol == ":":
            return self._crossed(left, right)
        if left == right and len(left) == 1 and dots == self._dots:
            raise self._changes_nothing(node)
        if symbol == "*":
            return _distinct(left + right + self._crossed(left, right))
        outer, nested = (left, right) if symbol == "/" else (right, left)
        # A base that is named has no column, so its own part of what is nested needs a term.
        whole = reduce(_joined, outer, INTERCEPT)
        named = frozenset(variable for variable in whole if variable.expression.bases)
        return _distinct(outer + self._crossed(list(parts_of(whole, named)), nested))

    def _may_be_absent(self, term: Term, others: Iterable[Term], is_after_dot: bool) -> bool:
        """Whether removing a term that is not there still does what was meant.

        A `.` may have left the column out already, and has no terms until the columns are known.
        In `log(x) - x`, the minus only says that x is no term of its own.
        """
        is_column = len(term) == 1 and term[0].is_column
        if is_after_dot:
            return is_column or not self._columns
        used = (columns_in(variable.expression.root) for other in others for variable in other)
        return is_column and term[0].name in chain.from_iterable(used)

    def sum_of(self, summands: list[Summand]) -> list[Term]:
        dots = self._dots
        terms: dict[frozenset[Variable], Term] = {}
        for node, is_removed in summands:
            is_after_dot = self._dots > dots
            for term in self.terms(node):
                if not is_removed:
                    terms.setdefault(frozenset(term), term)
                elif terms.pop(frozenset(term), None) is None:
                    is_repeated = term == INTERCEPT and _is_one(summands[0].node)
                    if not (is_repeated or self._may_be_absent(term, terms.values(), is_after_dot)):
                        raise self.refusal(
                            f"removes {name_of(term) or 1}, which is not among the terms before "
                            "the minus. For a difference, write it as in I(a - b)"
                        )
        return list(terms.values())

    def terms(self, node: Any) -> list[Term]:
        match operator_of(node):
            case None:
                return [INTERCEPT if _is_one(node) else self._term(node)]
            case ".":
                self._dots += 1
                return [(Variable(name),) for name in dict.fromkeys(self._columns)]
            case "+" | "-":
                return self.sum_of(summands_of(node))
            case "**" | "^":
                return self._power(node)
            case "*" | ":" | "/" | "in":
                return self._product(node)
            case "~":
                raise self.refusal(
                    "has a [ ] out of place. It can only be added, so write products inside it"
                )
        raise self.refusal(f"has a | out of place. {PARTS}")
