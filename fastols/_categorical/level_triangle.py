"""The QR triangle of an X that has dummies, with Householder steps on the other columns alone.

Dummies are seldom ill-conditioned, so Cholesky can factor them. They are projected out of every
other column twice, since once leaves too much rounding. The few residual columns then go to QR.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastols._categorical.dummy_layout import DummyLayout
from fastols._core.design import Design
from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky, invert
from fastols._core.linalg.factor import RFactor, empty_factor, solve_normal_equations
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.reading.scaling import SPARE_COLUMNS
from fastols._core.solving.rank import without_skipped
from fastols._core.solving.solution import SOLVED
from fastols._core.solving.solve import CHOLESKY_LIMIT, check_rows, read_gram
from fastols._core.summaries.moments import Moments, mean_log_weight
from fastols._core.summaries.settling import settle
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.dummies import side_by_side
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._errors import require_memory

_MOST_LOG_WEIGHT = math.log(1e6)  # past this, the heaviest row's rounding would swamp the others
_MOST_OTHERS = 1 / 4  # of the columns; with more, little is saved


class _DummiesAlone:
    """The intercept and the dummies, unshifted, and the factor of those that are independent."""

    def __init__(self, layout: DummyLayout, weights: Source | None, design_of: Callable) -> None:
        table = layout.table
        assert table.X is not None
        dummies = side_by_side(list(layout.dummies.values()), table.rows)
        self._X = replace(dummies, missing=table.X.missing)
        self._weights = weights
        self._drops = table.drops
        self._design_of = design_of
        design = self._beside(None)
        products = design.gram(design.plain_scaling()).products
        self.factor = factor = without_skipped(cholesky(products, SMALLEST_PIVOT))
        self.basis = factor.order[: factor.terms]
        squares = products.matrix.diagonal()
        skipped = factor.order[factor.terms :]
        terms = np.append(0, layout.dummy_terms)  # in the whole table
        self.terms = terms[self.basis]
        self.skipped_terms = terms[skipped[squares[skipped] > 0]]
        inverse = invert(factor).matrix[: factor.terms, : factor.terms]
        self.bound = np.einsum("ij,ij,i->", inverse, inverse, squares[self.basis])

    def _beside(self, columns: np.ndarray | None) -> Design:
        targets = None if columns is None else from_array(columns.T, "y")
        design: Design = self._design_of(Table(self._X, targets, self._weights, self._drops))
        return design

    def taken_out(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Regress each column on the independent dummies; return the coefficients and residuals."""
        design = self._beside(columns)
        table = design.table
        scaling = design.plain_scaling()
        products = design.gram(scaling).products.matrix[table.terms : table.columns]
        coefficients = np.ascontiguousarray(products[:, self.basis])
        solve_normal_equations(self.factor, coefficients)
        slopes = np.zeros((len(columns), table.terms))
        slopes[:, self.basis] = coefficients
        return coefficients, design.apply(scaling, slopes)


def _triangle_rows(columns: np.ndarray, weights: Source | None, drops: bool) -> np.ndarray:
    """R transposed, unscaled and unshifted: row j stands for `columns[j]` in cross-products."""
    triangle = Design(Table(from_array(columns.T, "X"), None, weights, drops)).triangle()
    size = len(columns) + 1
    scales = triangle.scaling.scales
    matrix = triangle.factor.matrix[:size, :size].copy()
    matrix[:, 0] += matrix[0, 0] * triangle.scaling.shifts[:size]
    return np.asarray(matrix[1:] / scales[1:size, None] / math.sqrt(scales[0]))


def _scaled_weights(layout: DummyLayout, scale: float) -> Source | None:
    """The scaled weights, with 0 for dropped rows, which the dummies alone would not reveal."""
    table = layout.table
    if (fitted := fitted_rows(layout.plain_side.table)) is None:
        return None
    weights = as_doubles(table.weights) * scale if table.weights else 1.0
    return from_array(np.where(fitted, weights, 0.0), "weights")


def _has_even_weights(moments: Moments) -> bool:
    return math.log(moments.heaviest) - mean_log_weight(moments) <= _MOST_LOG_WEIGHT


def triangle_by_levels(design: Design, layout: DummyLayout, design_of: Callable) -> Triangle | None:
    """The design's triangle; None if this shortcut would be inaccurate or save little.

    `design_of` makes a design for another table.
    """
    table = design.table
    gram = settle(design, read_gram)
    scaling = gram.scaling
    is_sound = check_rows(gram.moments) == SOLVED and _has_even_weights(gram.moments)
    if not is_sound or layout.side_for(scaling) is None:
        return None
    weights = _scaled_weights(layout, scaling.scales[0])
    dummies = _DummiesAlone(layout, weights, design_of)
    side = layout.side_with(dummies.skipped_terms.tolist())
    others = side.columns[1:]
    if not dummies.bound <= CHOLESKY_LIMIT or len(others) > _MOST_OTHERS * table.columns:
        return None
    require_memory(2 * len(others) * table.rows, "QR with dummies", "Fit the rows as a stream.")
    first, left = dummies.taken_out(side.table.values(side.scaling_within(scaling))[1:])
    second, left = dummies.taken_out(left)
    rank = len(dummies.terms)
    rows = RFactor(
        terms=rank + len(side.columns),
        unexplained=table.columns,
        matrix=(table.columns, -(-(rank + len(side.columns)) // SPARE_COLUMNS) * SPARE_COLUMNS),
    )
    own = dummies.factor.matrix[:rank, :rank]
    rows.matrix[dummies.terms, :rank] = own
    rows.matrix[dummies.terms, 0] -= own[0, 0] * scaling.shifts[dummies.terms]
    rows.matrix[others, :rank] = np.einsum("jk,ki->ji", first + second, own)
    rows.matrix[others, rank : rows.terms] = _triangle_rows(left, weights, table.drops)
    factor = empty_factor(table.terms, table.columns)
    fold_in_factor(factor, rows)
    return Triangle(scaling=scaling, moments=gram.moments, factor=factor)
