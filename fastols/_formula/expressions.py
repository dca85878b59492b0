"""The expressions in a formula. Python parses them, but only the listed operations ever run."""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastols._formula.quoting import Hidden

_MATH = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")
_FUNCTIONS = {f"{prefix}{name}": getattr(np, name) for name in _MATH for prefix in ("", "np.")}
_FUNCTIONS["I"] = np.positive
_TREATMENTS = {"Treatment": "reference", "contr.treatment": "base"}  # and the keyword of each


def _keeping_nan(operation: Callable, left: Any, right: Any) -> np.ndarray:
    """Apply a power or a comparison, keeping any NaN, which they could turn into a number."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, operation(left, right))


_OPERATORS: dict[type, Callable] = {
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: partial(_keeping_nan, np.power),
    ast.Eq: partial(_keeping_nan, np.equal),
    ast.NotEq: partial(_keeping_nan, np.not_equal),
    ast.Lt: partial(_keeping_nan, np.less),
    ast.LtE: partial(_keeping_nan, np.less_equal),
    ast.Gt: partial(_keeping_nan, np.greater),
    ast.GtE: partial(_keeping_nan, np.greater_equal),
}
_ON_INTEGERS = {_OPERATORS[ast.Pow], np.positive, np.negative, np.abs}
_ON_INTEGERS |= {np.add, np.subtract, np.multiply, np.floor_divide, np.mod}
_STEP_OPERATORS = ast.FloorDiv, ast.Mod, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE
STEPS = {_OPERATORS[operator] for operator in _STEP_OPERATORS}  # the functions that jump


class Column(NamedTuple):
    name: str
    compared_with: str | None = None  # if so, the value is whether the column equals this text


class Threshold(NamedTuple):
    """A number that a column is compared with. It is rounded to that column's type, as in NumPy."""

    number: float
    column: str


class Operation(NamedTuple):
    function: Callable
    operands: tuple["Node", ...]


Node = float | Column | Threshold | Operation


class Expression(NamedTuple):
    root: Node
    is_categorical: bool = False  # whether it is wrapped in C()
    base: Any = None  # the level that C() names
    is_comparison: bool = False

    @property
    def bare_column(self) -> str | None:
        """The column's name if the expression is just a column, like `g` or `C(g)`; else None."""
        root = self.root
        return root.name if isinstance(root, Column) and root.compared_with is None else None


def columns_in(node: Node) -> Iterator[str]:
    if isinstance(node, Column):
        yield node.name
    elif isinstance(node, Operation):
        for operand in node.operands:
            yield from columns_in(operand)


def keeps_integers(node: Node) -> bool:
    """Whether NumPy would give integers, if the columns held integers."""
    if isinstance(node, Operation):
        return node.function in _ON_INTEGERS and all(map(keeps_integers, node.operands))
    return isinstance(node, Column) or (isinstance(node, float) and node.is_integer())


def needs_exact_values(node: Node) -> bool:
    """Whether an expression has ==, != or %, whose result a rounded integer can change wholly."""
    if not isinstance(node, Operation):
        return False
    is_exacting = node.function in [_OPERATORS[each] for each in (ast.Eq, ast.NotEq, ast.Mod)]
    return is_exacting or any(map(needs_exact_values, node.operands))


def _dotted(node: ast.expr) -> str | None:
    """The text of a name such as `np.log` or `Solar.R`; None for any other node."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _beside(node: Node, other: Node) -> Node:
    if isinstance(node, float) and isinstance(other, Column):
        return Threshold(node, other.name)
    return node


class _Revealer(ast.NodeTransformer):
    """Puts the quoted names and texts back into a syntax tree parsed from `Hidden.text`."""

    def __init__(self, hidden: Hidden) -> None:
        self.quoted = hidden.quoted

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if (quoted := self.quoted.get(node.id)) is None:
            return node
        return ast.Name(quoted.value) if quoted.is_name else ast.Constant(quoted.value)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"the formula's term {self.text!r} {cause}")

    def parse(self) -> Expression:
        hidden = Hidden(self.text)
        top = _Revealer(hidden).visit(ast.parse(hidden.text, mode="eval").body)
        if not (isinstance(top, ast.Call) and _dotted(top.func) == "C"):
            return Expression(self._node(top))
        coding = [*top.args[1:], *(keyword.value for keyword in top.keywords)]
        keywords = {keyword.arg for keyword in top.keywords}
        if not top.args or len(coding) > 1 or keywords - {"contrasts"}:
            raise self.refusal('must be like C(g) or C(g, Treatment("base"))')
        values = top.args[0]
        base = self._base(coding[0]) if coding else None
        return Expression(self._node(values), True, base, isinstance(values, ast.Compare))

    def _base(self, coding: ast.expr) -> Any:
        call = coding if isinstance(coding, ast.Call) else ast.Call(coding, [], [])
        keyword = _TREATMENTS.get(_dotted(call.func) or "")
        given = [*call.args, *(each.value for each in call.keywords)]
        if not keyword or len(given) > 1 or any(each.arg != keyword for each in call.keywords):
            raise self.refusal('has a coding other than Treatment("base"), the only one there is')
        sign = 1
        value = given[0] if given else ast.Constant(None)
        if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
            sign = -1
            value = value.operand
        if not isinstance(value, ast.Constant):
            raise self.refusal("must name its base level by a number or a quoted text")
        return sign * value.value if isinstance(value.value, int | float) else value.value

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        for column, other in ((left, right), (right, left)):
            is_text = isinstance(other, ast.Constant) and isinstance(other.value, str)
            if is_text and (name := _dotted(column)) and isinstance(operator, ast.Eq | ast.NotEq):
                equal = Column(name, ast.literal_eval(other))
                return (
                    equal if isinstance(operator, ast.Eq) else Operation(np.subtract, (1.0, equal))
                )
        function, (first, second) = self._operation(operator, left, right)
        return Operation(function, (_beside(first, second), _beside(second, first)))

    def _operation(self, operator: ast.AST, *operands: ast.expr) -> Operation:
        if isinstance(operator, ast.BitXor):
            raise self.refusal("has a ^. Write a power with **, as in I(x**2)")
        if type(operator) not in _OPERATORS:
            raise self._unknown()
        return Operation(_OPERATORS[type(operator)], tuple(map(self._node, operands)))

    def _node(self, node: ast.expr) -> Node:
        match node:
            case ast.Name() | ast.Attribute() if name := _dotted(node):
                return Column(name)
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -float(number)
            case ast.UnaryOp(operator, operand):
                return self._operation(operator, operand)
            case ast.BinOp(left, operator, right):
                return self._operation(operator, left, right)
            case ast.Compare(first, operators, others):
                each = map(self._comparison, [first, *others], operators, others)
                return reduce(lambda a, b: Operation(np.multiply, (a, b)), each)
            case ast.Call(function, [argument], []) if (name := _dotted(function)) in _FUNCTIONS:
                return Operation(_FUNCTIONS[name], (self._node(argument),))
        raise self._unknown()

    def _unknown(self) -> ValueError:
        return self.refusal(
            "is not supported. A formula runs no Python code: it has names, numbers, arithmetic, "
            f"comparisons, I, C, {', '.join(_MATH)}. Add anything else to the data as a column"
        )


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    parser = _Parser(text)
    try:
        return parser.parse()
    except (SyntaxError, OverflowError, RecursionError, MemoryError) as error:
        raise parser.refusal(f"cannot be read: {error}") from None
