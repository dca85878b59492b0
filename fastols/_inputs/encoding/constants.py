"""Finding the constants of a formula's splines, polynomials and scalings, from the fitted rows."""

import numpy as np

from fastols._core.design import Design
from fastols._core.tables.dummies import columns_between
from fastols._core.tables.table import Table, fitted_rows
from fastols._formula.expressions import Fitted
from fastols._formula.formulas import Constants, Formula
from fastols._formula.spreads import Spread
from fastols._formula.terms import Variable
from fastols._inputs.keys.keys import Keys

WRITE_THEM_OUT = (
    "write the constants out, as in bs(x, knots=[30, 50], lower_bound=18, upper_bound=90), "
    "scale(x, center=40, scale=12) or poly(x, 2, raw=True)"
)


def arguments_of(calls: list[Fitted]) -> list[str]:
    """The texts of the arguments whose values some call needs."""
    return list(dict.fromkeys(call.argument_text for call in calls if call.transform.needs_rows))


def formula_of_arguments(formula: Formula, drops: bool) -> Formula:
    """A formula whose first terms are `arguments_of` this one's, and that `drops` the same rows."""
    calls = formula.fitted_calls
    texts = [*arguments_of(calls), *(call.argument_text for call in calls if drops)]
    variables = [Variable(f"I({text})", is_column=False) for text in texts]
    variables += [each for each in formula.variables if drops and not each.expression.basis]
    terms = tuple((variable,) for variable in dict.fromkeys(variables))
    return Formula(None, formula.targets, terms, intercept=False, absorbed=formula.absorbed)


def spreads_in(count: int, table: Table, keys: list[Keys]) -> list[Spread]:
    """The values that the fitted rows have in a table's first features."""
    assert table.X is not None
    arguments = Table(columns_between(table.X, 0, count), None, table.weights, table.drops)
    columns = arguments.values()[1:]
    if table.weights or not np.isfinite(columns).all():
        Design(arguments).survey()  # raises for a bad value
    if (flags := fitted_rows(table)) is None:
        return list(map(Spread, columns))
    counts = None if table.counts is None else table.counts[flags]
    return [Spread(column[flags], counts) for column in columns]


def _constants(call: Fitted, spread: Spread) -> tuple[float, ...]:
    if call.transform.needs_rows and not len(spread.values):
        raise ValueError("there are no rows to fit: none is complete and has a weight above 0")
    try:
        return tuple(call.transform.constants(spread).tolist())
    except ValueError as error:
        raise ValueError(f"the formula's term {call.text!r} {error}") from None


def constants_of(calls: list[Fitted], spreads: dict[str, Spread]) -> Constants:
    """The calls' constants, given the spreads of `arguments_of` them."""
    nothing = Spread(np.empty(0))
    return tuple(
        (call.text, _constants(call, spreads.get(call.argument_text, nothing))) for call in calls
    )
