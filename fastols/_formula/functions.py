"""The functions and operators that an expression may use, and their derivatives."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def _keeping_nan(operation: Callable, left: Any, right: Any) -> np.ndarray:
    """Apply a power or a comparison, keeping any NaN, which they could turn into a number."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, operation(left, right))


def _truths(values: Any) -> Any:
    if np.any(np.abs(values * (values - 1)) > 0):
        raise ValueError(
            "in a formula, &, | and ~ take only true and false. Put each comparison in "
            "parentheses, as in I((a > 1) & (b < 2))"
        )
    return values


def _both(left: Any, right: Any) -> Any:
    return np.minimum(_truths(left), _truths(right))


def _either(left: Any, right: Any) -> Any:
    return np.maximum(_truths(left), _truths(right))


def _negated(values: Any) -> Any:
    return 1 - _truths(values)


def _where(condition: Any, if_true: Any, if_false: Any) -> np.ndarray:
    return np.where(np.isnan(condition), np.nan, np.where(condition, if_true, if_false))


_power = partial(_keeping_nan, np.power)
_COMPARISONS: dict[type, Callable] = {
    ast.Eq: partial(_keeping_nan, np.equal),
    ast.NotEq: partial(_keeping_nan, np.not_equal),
    ast.Lt: partial(_keeping_nan, np.less),
    ast.LtE: partial(_keeping_nan, np.less_equal),
    ast.Gt: partial(_keeping_nan, np.greater),
    ast.GtE: partial(_keeping_nan, np.greater_equal),
}
_LOGIC: dict[type, Callable] = {ast.BitAnd: _both, ast.BitOr: _either, ast.Invert: _negated}
OPERATORS: dict[type, Callable] = {
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _power,
    **_COMPARISONS,
    **_LOGIC,
}

_OF_ONE = "log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos", "arcsinh", "floor"
# Each function by its name and its number of arguments. A name may also start with "np.".
FUNCTIONS: dict[tuple[str, int], Callable] = {
    **{(name, 1): getattr(np, name) for name in _OF_ONE},
    ("power", 2): _power,
    ("minimum", 2): np.minimum,
    ("maximum", 2): np.maximum,
    ("clip", 3): np.clip,
    ("where", 3): _where,
}

WHERE = _where
GIVE_TRUTHS = {*_COMPARISONS.values(), *_LOGIC.values()}
STEPS = {*GIVE_TRUTHS, np.floor, np.floor_divide, np.mod}  # the functions that jump
NEED_EXACT_VALUES = {_COMPARISONS[ast.Eq], _COMPARISONS[ast.NotEq], np.mod}
KEEP_INTEGERS = {_power, np.positive, np.negative, np.abs, np.minimum, np.maximum, np.clip}
KEEP_INTEGERS |= {np.add, np.subtract, np.multiply, np.floor_divide, np.mod}

# The derivative by each operand. At a kink it is that of one side. Other `STEPS` have 0.
PARTIAL_DERIVATIVES: dict[Callable, Callable[..., list[Any]]] = {
    np.positive: lambda a: [1],
    np.negative: lambda a: [-1],
    np.add: lambda a, b: [1, 1],
    np.subtract: lambda a, b: [1, -1],
    np.multiply: lambda a, b: [b, a],
    np.divide: lambda a, b: [1 / b, -a / b / b],
    np.mod: lambda a, b: [1, -(a // b)],
    _power: lambda a, b: [b * a ** (b - (b != 0)), np.log(a) * a**b],
    np.log: lambda a: [1 / a],
    np.log1p: lambda a: [1 / (1 + a)],
    np.log2: lambda a: [1 / a / np.log(2)],
    np.log10: lambda a: [1 / a / np.log(10)],
    np.exp: lambda a: [np.exp(a)],
    np.sqrt: lambda a: [0.5 / np.sqrt(a)],
    np.abs: lambda a: [np.sign(a)],
    np.sin: lambda a: [np.cos(a)],
    np.cos: lambda a: [-np.sin(a)],
    np.arcsinh: lambda a: [1 / np.hypot(1, a)],
    np.minimum: lambda a, b: [a <= b, a > b],
    np.maximum: lambda a, b: [a >= b, a < b],
    np.clip: lambda a, low, high: [(low <= a) & (a <= high), a < low, a > high],
    _where: lambda condition, a, b: [0, condition != 0, condition == 0],
}
