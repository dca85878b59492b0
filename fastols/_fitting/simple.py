"""One feature, four ways: the race between a Python loop and compiled vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._inputs.sources import as_source
from fastols._inputs.table import Table
from fastols._kernels.blocks import SCALE, SHIFT
from fastols._kernels.textbook import loop
from fastols._results.line import Line
from fastols._solvers.auto import SMALL, solve_table
from fastols._solvers.model import Model
from fastols._summaries.passes import summarise

Sums = Callable[[np.ndarray, np.ndarray, float, float], tuple[float, float]]


def _vectorized(x: np.ndarray, y: np.ndarray, x_mean: float, y_mean: float) -> tuple[float, float]:
    return (x - x_mean).dot(y - y_mean), (x - x_mean).dot(x - x_mean)


_TEXTBOOK: dict[str, Sums] = {
    "loop": loop.py_func,  # type: ignore[attr-defined]
    "vectorized": _vectorized,
    "jit_loop": loop,
}
METHODS = (*_TEXTBOOK, "jit_vectorized")
_MODEL = Model()


def _by_textbook(table: Table, sums: Sums) -> Line | None:
    """The textbook formula, or None on data that it cannot be trusted with."""
    assert table.X is not None
    assert table.y is not None
    x, y = table.X.owner[0], table.y.owner[0]
    if not (table.is_plain_pair and isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        _, x, y = table.copy()
    x, y = x.reshape(-1), y.reshape(-1)
    with np.errstate(all="ignore"):
        x_mean, y_mean = float(np.mean(x)), float(np.mean(y))
        covariation, variation = map(float, sums(x, y, x_mean, y_mean))
    if not (1e-200 < variation < 1e200 and 1e-200 < abs(covariation) < 1e200):
        return None
    slope, spread = covariation / variation, math.sqrt(variation / table.rows)
    # Rounded means, or integers rounded on conversion, matter once an offset dwarfs the spread.
    if abs(x_mean) > 1e6 * spread or abs(y_mean) > 1e9 * spread * abs(slope):
        return None
    return Line(slope, y_mean - slope * x_mean, (x_mean, y_mean))


def simple(x: Any, y: Any, method: str = "jit_vectorized") -> Line:
    """Fit the least-squares line through points.

    Parameters
    ----------
    x, y : vectors
        Anything that `ols` takes, with one column each.
    method : {"jit_vectorized", "jit_loop", "vectorized", "loop"}
        Compiled with SIMD and threads, the textbook loop compiled, NumPy, or that loop in pure
        Python. Where an offset or a magnitude would break the textbook formula, the last three
        hand the data to the first.

    Examples
    --------
    >>> simple([1, 2, 3, 4, 5], [1, 3, 2, 3, 5])
    Line(slope=0.8, intercept=0.4)
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    table = Table(as_source(x, "x"), as_source(y, "y"), labels=("x", "y", "weights"))
    if table.terms != 2 or table.columns != 3:
        raise ValueError("x and y must be one column each; for more, use fastols.ols")
    table.require_rows()
    if method in _TEXTBOOK and (line := _by_textbook(table, _TEXTBOOK[method])):
        return line
    return _in_one_pass(table) or _carefully(table)


def _in_one_pass(table: Table) -> Line | None:
    """The line from the sums of `ols`, or None where `auto` would do more than divide them."""
    if table.rows * table.columns <= SMALL:
        return None
    summary = summarise(table, triangular=False)
    (x_scale, y_scale), (x0, y0), (roundoff, _) = summary.units[:, 1:3].tolist()
    _, (_, x_offset, y_offset), (n, variation, _) = summary.moments.tolist()
    clear = 100 * roundoff * (x0 + x_offset)
    if x_scale != 1 or y_scale != 1 or variation <= n * max(clear**2, x_offset**2 / 16):
        return None
    slope = (summary.matrix.item(2, 1) - n * x_offset * y_offset) / variation
    level = y0 + (y_offset - slope * x_offset)
    return Line(slope, level - slope * x0, (x0, level))


def _carefully(table: Table) -> Line:
    solution = solve_table(table, _MODEL)
    if solution.rank < 2:
        raise ValueError("x is constant, so no one line fits best")
    (intercept, slope), units = solution.params.tolist()[0], solution.units
    level = (units.item(SHIFT, 2) + solution.slopes.item(0)) / units.item(SCALE, 2)
    return Line(slope, intercept, (units.item(SHIFT, 1) / units.item(SCALE, 1), level))
