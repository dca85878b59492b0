"""The expressions in a formula. Python parses them, but only the listed operations ever run."""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from fastols._formula.functions import (
    FUNCTIONS,
    GIVE_TRUTHS,
    KEEP_INTEGERS,
    NEED_EXACT_VALUES,
    OPERATORS,
    PARTIAL_DERIVATIVES,
    STEPS,
    WHERE,
)
from fastols._formula.quoting import Hidden
from fastols._formula.splines import BSpline, NaturalSpline
from fastols._formula.transforms import Basis, Polynomial, Scale, Transform, centring
from fastols._wording import counted

_TREATMENTS = {"Treatment": "reference", "contr.treatment": "base"}  # and the keyword of each
_TRANSFORMS: dict[str | None, Callable[..., Transform]] = {
    "bs": BSpline,
    "cr": NaturalSpline,
    "ns": NaturalSpline,
    "poly": Polynomial,
    "center": centring,
    "scale": Scale,
}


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


class Fitted(NamedTuple):
    """A call of a transform, whose constants come from the fitted rows."""

    transform: Transform
    argument: "Node"
    text: str  # of the whole call; its constants are kept under it
    argument_text: str


Node = float | Column | Threshold | Operation | Fitted


class Expression(NamedTuple):
    root: Node
    is_categorical: bool = False  # whether it is wrapped in C() or i()
    bases: tuple[Any, ...] = ()  # the levels that those name, which have no column
    label: str | None = None  # for i(), what its columns are named after
    times: str | None = None  # for i(), the text of the variable that multiplies it

    @property
    def bare_column(self) -> str | None:
        """The column's name if the expression is just a column, like `g` or `C(g)`; else None."""
        root = self.root
        return root.name if isinstance(root, Column) and root.compared_with is None else None

    @property
    def is_comparison(self) -> bool:
        if isinstance(self.root, Column):
            return self.root.compared_with is not None
        return isinstance(self.root, Operation) and self.root.function in GIVE_TRUTHS

    @property
    def basis(self) -> Basis | None:
        """The transform, if it gives several columns."""
        transform = self.root.transform if isinstance(self.root, Fitted) else None
        return transform if isinstance(transform, Basis) else None


def nodes_in(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Fitted):
        yield from nodes_in(node.argument)
    elif isinstance(node, Operation):
        for operand in node.operands:
            yield from nodes_in(operand)


def columns_in(node: Node) -> Iterator[str]:
    return (each.name for each in nodes_in(node) if isinstance(each, Column))


def fitted_in(node: Node) -> list[Fitted]:
    return [each for each in nodes_in(node) if isinstance(each, Fitted)]


def varies_smoothly(node: Node, name: str) -> bool:
    """Whether an expression depends on a column other than through comparisons and steps."""
    if isinstance(node, Operation):
        operands = node.operands if node.function in PARTIAL_DERIVATIVES else ()
        return any(varies_smoothly(operand, name) for operand in operands)
    return (
        varies_smoothly(node.argument, name) if isinstance(node, Fitted) else node == Column(name)
    )


def has_jump(node: Node, name: str) -> bool:
    """Whether a column is in a comparison, a step or the condition of a `where`."""
    operations = (each for each in nodes_in(node) if isinstance(each, Operation))
    deciding = (
        operand
        for function, operands in operations
        for operand in (operands if function in STEPS else operands[:1] * (function is WHERE))
    )
    return any(name in columns_in(operand) for operand in deciding)


def keeps_integers(node: Node) -> bool:
    """Whether NumPy would give integers, if the columns held integers."""
    if isinstance(node, Operation):
        return node.function in KEEP_INTEGERS and all(map(keeps_integers, node.operands))
    return isinstance(node, Column) or (isinstance(node, float) and node.is_integer())


def needs_exact_values(node: Node) -> bool:
    """Whether an expression has ==, != or %, whose result a rounded integer can change wholly."""
    operations = (each for each in nodes_in(node) if isinstance(each, Operation))
    return any(each.function in NEED_EXACT_VALUES for each in operations)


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
        revealed = ast.Name(quoted.value) if quoted.is_name else ast.Constant(quoted.value)
        return ast.copy_location(revealed, node)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.hidden = Hidden(text)

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"the formula's term {self.text!r} {cause}")

    def _written(self, node: ast.expr) -> str:
        segment = ast.get_source_segment(self.hidden.text, node) or ""
        return self.hidden.revealed(ast.unparse(ast.parse(f"({segment})")))

    def parse(self) -> Expression:
        top = _Revealer(self.hidden).visit(ast.parse(self.hidden.text, mode="eval").body)
        name = _dotted(top.func) if isinstance(top, ast.Call) else None
        if name in ("C", "factor"):
            expression = self._categorical(top)
        else:
            expression = self._indicators(top) if name == "i" else Expression(self._node(top))
        for call in fitted_in(expression.root):
            is_whole_term = call is expression.root and name in _TRANSFORMS
            is_misplaced = isinstance(call.transform, Basis) and not is_whole_term
            if is_misplaced or expression.is_categorical or fitted_in(call.argument):
                raise self.refusal(f"has {call.text} where it cannot be. Make it a term of its own")
        return expression

    def _categorical(self, call: ast.Call) -> Expression:
        coding = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        keywords = {keyword.arg for keyword in call.keywords}
        if not call.args or len(coding) > 1 or keywords - {"contrasts"}:
            raise self.refusal('must be like C(g) or C(g, Treatment("base"))')
        bases = self._bases(coding[0]) if coding else ()
        return Expression(self._node(call.args[0]), is_categorical=True, bases=bases)

    def _bases(self, coding: ast.expr) -> tuple[Any, ...]:
        call = coding if isinstance(coding, ast.Call) else ast.Call(coding, [], [])
        keyword = _TREATMENTS.get(_dotted(call.func) or "")
        given = [*call.args, *(each.value for each in call.keywords)]
        if not keyword or len(given) > 1 or any(each.arg != keyword for each in call.keywords):
            raise self.refusal('has a coding other than Treatment("base"), the only one there is')
        return self._levels(given)

    def _levels(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        cause = "must name its base level by a number or a quoted text"
        levels = [self._literal(node, cause) for node in nodes]
        if not all(isinstance(level, str | int | float | None) for level in levels):
            raise self.refusal(cause)
        return tuple(dict.fromkeys(level for level in levels if level is not None))

    def _indicators(self, call: ast.Call) -> Expression:
        named = {keyword.arg: keyword.value for keyword in call.keywords}
        ref = named.pop("ref", ast.Constant(None))
        arguments = call.args + ([named.pop("x")] if "x" in named else [])
        if named or not call.args or len(arguments) > 2:
            raise self.refusal("must be like i(year), i(year, ref=2019) or i(year, x, ref=2019)")
        values, *times = arguments
        if times and not any(isinstance(each, ast.Name) for each in ast.walk(times[0])):
            raise self.refusal("multiplies by a constant. Name a reference level with ref=")
        return Expression(
            root=self._node(values),
            is_categorical=True,
            bases=self._levels(ref.elts if isinstance(ref, ast.List | ast.Tuple) else [ref]),
            label=_dotted(values) or self._written(values),
            times=self._written(times[0]) if times else None,
        )

    def _literal(self, node: ast.expr, cause: str) -> Any:
        try:
            value = ast.literal_eval(node)
        except (ValueError, TypeError):
            raise self.refusal(cause) from None
        return tuple(value) if isinstance(value, list) else value

    def _fitted(self, call: ast.Call) -> Fitted:
        literal = partial(self._literal, cause="must have its options written out, as in df=5")
        kind = _TRANSFORMS[_dotted(call.func)]
        options = list(map(literal, call.args[1:]))
        named: Any = {keyword.arg: literal(keyword.value) for keyword in call.keywords}
        try:
            transform = kind(*options, **named)
        except TypeError:
            known = ", ".join(signature(kind).parameters)
            raise self.refusal(f"takes a column, and then only the options {known}") from None
        except ValueError as error:
            raise self.refusal(str(error)) from None
        argument = call.args[0]
        return Fitted(transform, self._node(argument), self._written(call), self._written(argument))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        for column, other in ((left, right), (right, left)):
            is_text = isinstance(other, ast.Constant) and isinstance(other.value, str)
            if is_text and (name := _dotted(column)) and isinstance(operator, ast.Eq | ast.NotEq):
                equal = Column(name, ast.literal_eval(other))
                is_equal = isinstance(operator, ast.Eq)
                return equal if is_equal else Operation(OPERATORS[ast.Invert], (equal,))
        function, (first, second) = self._operation(operator, left, right)
        return Operation(function, (_beside(first, second), _beside(second, first)))

    def _operation(self, operator: ast.AST, *operands: ast.expr) -> Operation:
        if isinstance(operator, ast.BitXor):
            raise self.refusal("has a ^. Write a power with **, as in I(x**2)")
        if type(operator) not in OPERATORS:
            raise self._unknown()
        return Operation(OPERATORS[type(operator)], tuple(map(self._node, operands)))

    def _node(self, node: ast.expr) -> Node:
        match node:
            case ast.Attribute(ast.Name("np"), "pi"):
                return np.pi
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
                return reduce(lambda a, b: Operation(OPERATORS[ast.BitAnd], (a, b)), each)
            case ast.Call(function, [_, *_]) if _dotted(function) in _TRANSFORMS:
                return self._fitted(node)
            case ast.Call(ast.Name("I"), [argument], []):
                return Operation(np.positive, (self._node(argument),))
            case ast.Call(function, arguments, []):
                return self._call((_dotted(function) or "").removeprefix("np."), arguments)
        raise self._unknown()

    def _call(self, name: str, arguments: list[ast.expr]) -> Operation:
        if (function := FUNCTIONS.get((name, len(arguments)))) is None:
            for known, count in FUNCTIONS:
                if known == name:
                    raise self.refusal(
                        f"is not supported: {name} takes {counted(count, 'argument')}"
                    )
            raise self._unknown()
        if name == "clip" and any(getattr(each, "value", 0) is None for each in arguments[1:]):
            raise self.refusal("clips on one side. Write that with np.minimum or np.maximum")
        return Operation(function, tuple(map(self._node, arguments)))

    def _unknown(self) -> ValueError:
        names = ", ".join(map(str, ["I", "C", "i", *_TRANSFORMS, *(name for name, _ in FUNCTIONS)]))
        return self.refusal(
            "is not supported. A formula runs no Python code: it has names, numbers, arithmetic, "
            f"comparisons, {names}. Add anything else to the data as a column"
        )


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    parser = _Parser(text)
    try:
        return parser.parse()
    except (SyntaxError, OverflowError, RecursionError, MemoryError) as error:
        raise parser.refusal(f"cannot be read: {error}") from None
