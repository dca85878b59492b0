"""One feature, four ways: the race between a Python loop and compiled vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastols._api.textbook_loop import loop
from fastols._core.checks import checked_model
from fastols._core.tables.table import Table
from fastols._inputs.frames.sources import as_source
from fastols._results.line import LABELS, Line
from fastols._solvers.routes import solve_table

_SumProducts = Callable[[np.ndarray, np.ndarray, float, float], tuple[float, float]]


def _vectorized(x: np.ndarray, y: np.ndarray, x_mean: float, y_mean: float) -> tuple[float, float]:
    return (x - x_mean).dot(y - y_mean), (x - x_mean).dot(x - x_mean)


_TEXTBOOK: dict[str, _SumProducts] = {
    "loop": loop.py_func,  # type: ignore[attr-defined]
    "vectorized": _vectorized,
    "jit_loop": loop,
}
SIMPLE_METHODS = (*_TEXTBOOK, "jit_vectorized")
_MODEL = checked_model()


def _by_textbook(table: Table, sums: _SumProducts) -> Line | None:
    """The textbook formula, or None on data that it cannot be trusted with."""
    assert table.X is not None
    assert table.y is not None
    x = table.X.owner[0]
    y = table.y.owner[0]
    if not (table.view.pair_size == 8 and isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        _, x, y = table.values()
    x = x.reshape(-1)
    y = y.reshape(-1)
    with np.errstate(all="ignore"):
        x_mean = float(np.mean(x))
        y_mean = float(np.mean(y))
        covariation, variation = map(float, sums(x, y, x_mean, y_mean))
    if not (1e-200 < variation < 1e200 and 1e-200 < abs(covariation) < 1e200):
        return None
    slope = covariation / variation
    spread = math.sqrt(variation / table.rows)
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
    if method not in SIMPLE_METHODS:
        raise ValueError(f"method must be one of {', '.join(SIMPLE_METHODS)}, not {method!r}")
    table = Table(as_source(x, "x"), as_source(y, "y"), labels=LABELS)
    if table.terms != 2 or table.columns != 3:
        raise ValueError("x and y must be one column each; for more, use fastols.ols")
    table.require_rows()
    if method in _TEXTBOOK and (line := _by_textbook(table, _TEXTBOOK[method])):
        return line
    return _by_ols(table)


def _by_ols(table: Table) -> Line:
    solution = solve_table(table, _MODEL)
    if solution.rank < 2:
        raise ValueError("x is constant, so no one line fits best")
    intercept, slope = solution.params[0].tolist()
    _, x_scale, y_scale = solution.scaling.scales[:3].tolist()
    _, x_shift, y_shift = solution.scaling.shifts[:3].tolist()
    point = x_shift / x_scale, (y_shift + solution.slopes.item(0, 0)) / y_scale
    return Line(slope, intercept, point)
