"""Pictures of a fit's rows: its line through them, and their residuals."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastols._core.tables.arrays import Source
from fastols._core.tables.table import Table, as_doubles
from fastols._errors import require_extra
from fastols._formula.formulas import column_names_in
from fastols._formula.terms import Variable
from fastols._inputs.encoding.raw_rows import as_frame
from fastols._inputs.encoding.variables import Frame
from fastols._inputs.frames.table_shapes import from_records
from fastols._inputs.new_rows import raw_features_of, weights_of
from fastols._results.fit import Fit
from fastols._wording import printable
from fastols.plot._canvas import AS_TYPED, LINE, POINTS, as_fit, axes_or_new, name_axes

_MOST_POINTS = 5000  # more would hide each other, so their density is drawn
_CELLS = 160  # along each side of a density
_GRID = 100  # points along a line


class _Observed(NamedTuple):
    """One target on the rows to draw. Residuals are NaN for rows that were not fitted."""

    name: str
    actual: np.ndarray
    residuals: np.ndarray
    labels: Any  # the pandas index, or None


def _observe(result: Fit, X: Any, y: Any, weights: Any, absorb: Any, target: int) -> _Observed:
    table = result._observed(X, y, weights, absorb)
    assert table.y is not None
    residuals = result._apply(table)[target]
    if table.weights:
        residuals[as_doubles(table.weights) == 0] = np.nan
    name = table.y.names[target] if table.y.names else "y"
    return _Observed(name, Table(None, table.y).values()[1 + target], residuals, table.index)


def _only_column(result: Fit, X: Any) -> tuple[str, np.ndarray] | None:
    """The name and values of the column of numbers that all terms come from, if there is one."""
    encoding = result._schema.encoding
    if result._effects:
        return None
    if encoding is None or encoding.is_plain:
        if result.coef.shape[-1] != 1:
            return None
        features = raw_features_of(X, result._schema, 1)
        return (result.feature_names or features.names or ["x"])[0], as_doubles(features)
    names = column_names_in(encoding.formula.variables)
    if len(names) != 1 or encoding.levels:
        return None
    column = Variable(names[0])
    values = Frame(as_frame(X, encoding), [column], "X").as_it_is(column)
    return (column.name, as_doubles(values)) if isinstance(values, Source) else None


def _of_target(values: np.ndarray, result: Fit, target: int) -> np.ndarray:
    """One target's part of an array with a row for each row of data."""
    return values if result.coef.ndim == 1 else values[:, target]


def _with_target(result: Any, target: int) -> Fit:
    """The Fit itself or an estimator's, which must have this target."""
    count = len(np.atleast_2d(as_fit(result).coef))
    if not 0 <= target < count:
        raise ValueError(f"target must be from 0 to {count - 1}, not {target}")
    return as_fit(result)


def _has_errors(result: Fit) -> bool:
    return result._regression.bread is not None


def _cells(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's cell, and the cells' edges."""
    low = values.min()
    high = values.max()
    margin = ((high - low) or abs(low) or 1.0) / 50
    edges = np.linspace(low - margin, high + margin, _CELLS + 1)
    cells = ((values - edges[0]) / (edges[-1] - edges[0]) * _CELLS).astype(np.intp)
    return cells.clip(0, _CELLS - 1), edges


def _cloud(ax: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Draw the finite points, or their density, and return the range of their x."""
    finite = np.isfinite(x) & np.isfinite(y)
    x = x[finite]
    y = y[finite]
    if len(x) <= _MOST_POINTS:
        size = np.clip(8000 / max(len(x), 1), 4, 30)
        ax.scatter(x, y, s=size, color=POINTS, alpha=0.6, linewidths=0, zorder=1.5)
    else:
        colors = require_extra("matplotlib.colors", "plot")
        columns, x_edges = _cells(x)
        rows, y_edges = _cells(y)
        counts = np.bincount(rows * _CELLS + columns, minlength=_CELLS**2).reshape(_CELLS, -1)
        # The palest shade is far from white, so that a lone outlier still shows.
        shades = colors.LinearSegmentedColormap.from_list("density", ["#8dbbdf", "#06234a"])
        ax.pcolormesh(
            x_edges,
            y_edges,
            np.ma.masked_equal(counts, 0),
            cmap=shades,
            norm="log",
            rasterized=True,
        )
        ax.use_sticky_edges = False
    return np.array([x.min(), x.max()]) if len(x) else np.zeros(2)


def _spread_sample(values: np.ndarray) -> np.ndarray:
    """Some of the values, spread both along the axis and among the rows.

    A formula need not be defined between them, so its curve is drawn through these.
    """
    ordered = np.unique(values[np.isfinite(values)])
    if len(ordered) <= _GRID:
        return ordered
    along_axis = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], _GRID))
    among_rows = np.linspace(0, len(ordered) - 1, _GRID).astype(np.intp)
    return ordered[np.union1d(along_axis, among_rows)]


def _mean_weight(result: Fit, X: Any) -> float:
    """The mean weight of the rows in X, if it has that column, or else of the fitted rows."""
    if weights := weights_of(X, result._weights_in(X)):
        values = as_doubles(weights)
        if (values > 0).any():
            return float(values[values > 0].mean())
    solution = result._solution
    return float(solution.moments.weight / solution.scaling.scales[0] / result.nobs)


def _as_rows(grid: np.ndarray, result: Fit) -> np.ndarray:
    """As a vector, it could pass for one row of all the columns that a search picked from."""
    return grid[:, None] if result._schema.picked else grid


def _band(ax: Any, result: Fit, grid: np.ndarray, target: int, level: float, weight: float) -> None:
    rows = _as_rows(grid, result)
    for kind, alpha in (("prediction", 0.12), ("confidence", 0.35)):
        bounds = result.predict_interval(rows, level=level, kind=kind, weights=weight)
        low, high = _of_target(bounds, result, target).T
        label = f"{100 * level:g}% {kind} band"
        if kind == "prediction" and result._schema.weighted:
            label += ", at the mean weight"
        ax.fill_between(grid, low, high, color=LINE, alpha=alpha, linewidth=0, label=label)


def fit(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    absorb: Any = None,
    ax: Any = None,
    level: float | None = 0.95,
    target: int = 0,
) -> Any:
    """Draw the points and the line, or with several features the predicted against the actual.

    A formula in one column of numbers, such as "y ~ x + I(x**2)", is drawn as a curve. A fit with
    absorbed effects has no one line, so its predictions are drawn.

    Parameters
    ----------
    fit : Fit, or a fitted linear estimator of fastols
    X, y : the rows to draw. More than 5,000 are drawn as a density.
        Without `y`, it is found in the frame X by its name or its formula.
    absorb : optional
        The rows' keys, for absorbed factors that are not columns of X.
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    level : float or None
        That of the line's confidence and prediction bands. None leaves them out, as does a fit
        without standard errors.
    target : int
        Which column of `y` to draw.

    Returns
    -------
    matplotlib Axes
    """
    result = _with_target(fit, target)
    X = from_records(X)
    if level is not None and not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, or None, not {level!r}")
    name, actual, residuals, _ = _observe(result, X, y, result._weights_in(X), absorb, target)
    ax = axes_or_new(ax)
    if column := _only_column(result, X):
        x_name, x = column
        x = np.where(np.isnan(residuals), np.nan, x)
        lowest, highest = _cloud(ax, x, actual)
        is_curve = result._schema.needs_encoding
        grid = _spread_sample(x) if is_curve else np.linspace(lowest, highest, _GRID)
        line = _of_target(result.predict(_as_rows(grid, result)), result, target)
        ax.plot(grid, line, color=LINE, label="fit")
        if level is not None and _has_errors(result):
            _band(ax, result, grid, target, level, _mean_weight(result, X))
        name_axes(ax, x_name, name)
        rising = bool((line[-1:] >= line[:1]).all())
    else:
        ends = _cloud(ax, actual, actual - residuals)
        rising = True
        ax.plot(ends, ends, color=LINE, label="predicted = actual")
        name_axes(ax, f"actual {name}", f"predicted {name}")
    ax.legend(loc="upper left" if rising else "upper right", fontsize="small")
    return ax


def _quantiles(ax: Any, residuals: np.ndarray) -> None:
    ordered = np.sort(residuals[np.isfinite(residuals)])
    n = len(ordered)
    ranks = np.arange(n)
    if n > _MOST_POINTS:  # evenly along the axis, which keeps every point of the tails
        spaced = ndtr(np.linspace(1, -1, _MOST_POINTS // 2) * ndtri(0.5 / n))
        ranks = np.unique((spaced * n).astype(np.intp))
    normal = ndtri((ranks + 0.5) / n)
    _cloud(ax, normal, ordered[ranks])
    if n:
        lower = ordered[n // 4]
        upper = ordered[n - 1 - n // 4]
        ends = normal[[0, -1]]
        ax.plot(ends, (lower + upper + (upper - lower) / ndtri(0.75) * ends) / 2, color=LINE)
    ax.set_title("Normal Q-Q")
    name_axes(ax, "normal quantile", "residual")


def _row_label(index: Any, row: int) -> str:
    if index is None:
        return str(row)
    parts = (index.get_level_values(i)[[row]].astype(str)[0] for i in range(index.nlevels))
    return printable(", ".join(map(str, parts)))


def _leverages(ax: Any, influence: Any, result: Fit, target: int, index: Any) -> None:
    leverage = influence.leverage
    studentized = _of_target(influence.studentized, result, target)
    _cloud(ax, leverage, studentized)
    ax.margins(y=0.1)  # room for the labels
    ax.axhline(0, color=LINE)
    distances = np.nan_to_num(_of_target(influence.cooks_distance, result, target), posinf=0)
    count = min(3, len(distances))
    ringed = np.argpartition(-distances, count - 1)[:count]
    for place, row in enumerate(ringed[np.argsort(studentized[ringed])]):
        if distances[row] > 0:
            point = leverage[row], studentized[row]
            ax.scatter(*point, s=50, facecolors="none", edgecolors="C3")
            side, align = (-6, "right") if point[0] > sum(ax.get_xlim()) / 2 else (6, "left")
            label = _row_label(index, row)
            offset = side, 10 * place - 14  # a line apart, in case the points are close
            ax.annotate(label, point, offset, textcoords="offset points", ha=align, **AS_TYPED)
    ax.set_title("Leverage (most influential rows ringed)")
    ax.locator_params(axis="x", nbins=5)
    name_axes(ax, "leverage", "studentised residual")


def diagnostics(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    absorb: Any = None,
    axes: Any = None,
    weights: Any = None,
    target: int = 0,
) -> np.ndarray:
    """Draw the residuals against the fitted values, their normal quantiles and their leverages.

    The third panel labels the three rows of largest Cook's distance, by their pandas index or else
    their position. It is left out if `axes` are only two, and for a fit without standard errors,
    with instruments or with several absorbed factors.

    Parameters
    ----------
    fit : Fit, or a fitted linear estimator of fastols
    X, y : the rows that were fitted. More than 5,000 are drawn as a density.
        Without `y`, it is found in the frame X by its name or its formula.
    absorb : optional
        The rows' keys, for absorbed factors that are not columns of X.
    axes : two or three matplotlib Axes, optional
        By default, those of a new figure.
    weights : optional
        Those of a weighted fit, which has no third panel without them. By default, the column of
        X that the fit named as its weights.
    target : int
        Which column of `y` to draw.

    Returns
    -------
    array of the matplotlib Axes that were drawn on
    """
    result = _with_target(fit, target)
    X = from_records(X)
    weights = result._weights_in(X) if weights is None else weights
    if axes is not None and np.size(axes) < 2:
        raise ValueError("axes must be two or three matplotlib Axes")
    _, actual, residuals, index = _observe(result, X, y, weights, absorb, target)
    weighable = weights is not None or not result._schema.weighted
    weighable &= result._counts_in(X) is not None or not result._schema.is_counted
    can_draw = _has_errors(result) and result._has_influence and weighable
    wanted = can_draw and (axes is None or np.size(axes) > 2)
    influence = result.influence(X, y, weights=weights, absorb=absorb) if wanted else None
    panels = 2 if influence is None else 3
    if axes is None:
        axes = axes_or_new(None, ncols=panels, figsize=(4.4 * panels, 4))
    axes = np.ravel(axes)[:panels]
    _cloud(axes[0], actual - residuals, residuals)
    axes[0].axhline(0, color=LINE)
    axes[0].set_title("Residuals")
    name_axes(axes[0], "fitted value", "residual")
    _quantiles(axes[1], residuals)
    if influence is not None:
        _leverages(axes[2], influence, result, target, index)
    return axes
