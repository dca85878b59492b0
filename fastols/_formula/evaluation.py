"""Computing an expression in float64, and the rounding error it inherits from its columns.

`log(x)` of a float32 column is no more precise than x is. The rank rule has to know that, or it
would take the rounding in dependent columns for a real difference between them.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._formula.expressions import Column, Fitted, Node, Operation, Threshold
from fastols._formula.functions import PARTIAL_DERIVATIVES, STEPS

_SAMPLED_ROWS = 1024  # the rounding is only needed to within a factor of 2
_LARGE = 0.9  # the quantile of errors and of values that stands for their norm


class ColumnReader(Protocol):
    """A frame's columns by name. `numbers` and `equals` give float64, with NaN where missing."""

    constants: dict[str, tuple[float, ...]]  # of each `Fitted` call, by its text

    def numbers(self, name: str) -> np.ndarray: ...
    def equals(self, name: str, text: str) -> np.ndarray: ...
    def as_stored(self, name: str, number: float) -> float: ...
    def roundoff(self, name: str) -> float: ...


def _sampled(values: Any) -> Any:
    return values[:: 1 + len(values) // _SAMPLED_ROWS] if np.ndim(values) else values


def _rounding_of(values: Any, roundoff: float) -> Any:
    """Each value's rounding error. Whole numbers count as exact, unless it would reach 1/16."""
    errors = np.abs(values) * roundoff
    return np.where((values == np.rint(values)) & (errors < 1 / 16), 0.0, errors)


def precision_of(roundoffs: Iterable[float]) -> int:
    """The number of correct bits in a product of numbers with these relative errors."""
    return max(round(-math.log2(max(math.hypot(*roundoffs), UNIT_ROUNDOFF))), 1)


class Computed(NamedTuple):
    values: Any
    errors: Any = 0.0  # the absolute rounding errors, at the rows that `_sampled` picks
    coarsest: float = 0.0  # the largest roundoff of the columns that it was computed from

    def roundoff(self) -> float:
        """The relative error, as a ratio of high quantiles so that rows near a pole do not rule."""
        values, errors = np.broadcast_arrays(_sampled(self.values), self.errors)
        counts = np.isfinite(values) & np.isfinite(errors) & (values != 0)
        if not counts.any():
            return self.coarsest
        large = int(_LARGE * counts.sum())
        return float(np.sort(errors[counts])[large] / np.sort(np.abs(values[counts]))[large])


def _carried_errors(function: Callable, operands: list[Computed]) -> Any:
    """A result's errors: how far each operand's error moves it, and its own rounding."""
    if function in STEPS:
        return operands[0].errors if function is np.mod else 0.0
    points = [_sampled(operand.values) for operand in operands]
    result = function(*points)
    errors = _rounding_of(result, UNIT_ROUNDOFF)
    for place, operand in enumerate(operands):
        moved = [*points[:place], points[place] + operand.errors, *points[place + 1 :]]
        errors = np.hypot(errors, function(*moved) - result)
    return errors


def _as_operation(call: Fitted, columns: ColumnReader) -> Operation:
    """A call of `center` or `scale`. Until it has constants, it only shows where it is missing."""
    if call.text not in columns.constants:
        return Operation(np.add, (Operation(np.multiply, (call.argument, 0.0)), 1.0))
    center, scale = columns.constants[call.text]
    return Operation(np.divide, (Operation(np.subtract, (call.argument, center)), scale))


def compute(node: Node, columns: ColumnReader) -> Computed:
    node = _as_operation(node, columns) if isinstance(node, Fitted) else node
    if isinstance(node, Operation):
        operands = [compute(operand, columns) for operand in node.operands]
        values = node.function(*(operand.values for operand in operands))
        coarsest = max(operand.coarsest for operand in operands)
        return Computed(values, _carried_errors(node.function, operands), coarsest)
    if isinstance(node, Threshold):
        return Computed(columns.as_stored(node.column, node.number))
    if not isinstance(node, Column):
        return Computed(node)
    if node.compared_with is not None:
        return Computed(columns.equals(node.name, node.compared_with))
    values = columns.numbers(node.name)
    roundoff = max(columns.roundoff(node.name), UNIT_ROUNDOFF)
    return Computed(values, _rounding_of(_sampled(values), roundoff), roundoff)


def differentiate(node: Node, columns: ColumnReader, name: str) -> tuple[Any, Any]:
    """An expression's values, and their derivatives by the column of this name."""
    node = _as_operation(node, columns) if isinstance(node, Fitted) else node
    if not isinstance(node, Operation):
        return np.asarray(compute(node, columns).values), float(node == Column(name))
    values, slopes = zip(
        *(differentiate(each, columns, name) for each in node.operands), strict=True
    )
    total: Any = 0.0
    if node.function in PARTIAL_DERIVATIVES:
        for factor, slope in zip(PARTIAL_DERIVATIVES[node.function](*values), slopes, strict=True):
            total = total + np.where((slope == 0) | (factor == 0), 0.0, factor * slope)
    return node.function(*values), total
