"""The QR triangle of an X that has dummies, with Householder steps on the other columns alone.

Dummies are seldom ill-conditioned, so Cholesky can factor them. They are then projected out of the
other columns: within the cross-products where that loses few digits, and else on the rows. What
is left of the rows is projected once more, since once leaves too much rounding.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols._categorical.dummy_layout import DummyLayout
from fastols._core.design import Design
from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky, invert
from fastols._core.linalg.factor import RFactor, empty_factor, solve_normal_equations
from fastols._core.linalg.householder import fold_in_factor
from fastols._core.linalg.products import Products, empty_products
from fastols._core.reading.scaling import SPARE_COLUMNS
from fastols._core.solving.batch_triangles import MOST_LOSS
from fastols._core.solving.rank import without_skipped
from fastols._core.solving.solution import SOLVED
from fastols._core.solving.solve import CHOLESKY_LIMIT, check_rows
from fastols._core.summaries.gram import Gram
from fastols._core.summaries.moments import Moments, mean_log_weight
from fastols._core.summaries.triangle import Triangle
from fastols._core.tables.arrays import Source, from_array
from fastols._core.tables.dummies import Dummies, side_by_side
from fastols._core.tables.table import Table, as_doubles, fitted_rows
from fastols._errors import require_memory

_MOST_LOG_WEIGHT = math.log(1e6)  # past this, the heaviest row's rounding would swamp the others
_MOST_OTHERS = 1 / 4  # of the columns; with more, little is saved
_WELL_CONDITIONED = 3e4  # of the dummies' bound; up to here one projection keeps 12 digits
_ROUNDING = 2.0**-44  # of a sum of cross-products, at most


def _products_of(matrix: np.ndarray, squares: np.ndarray) -> Products:
    columns, terms = matrix.shape
    products = empty_products(terms, columns)
    products.matrix[:columns, :terms] = matrix
    products.squares[:] = squares
    return products


class _CrossProducts:
    """A Gram matrix with both its halves, and with no shift on the `dummies`."""

    def __init__(self, gram: Gram, dummies: np.ndarray) -> None:
        terms = gram.products.terms
        self.squares = gram.products.squares.copy()
        self.matrix = matrix = np.tril(gram.products.matrix[: len(self.squares), :terms])
        matrix[:terms] += np.tril(matrix[:terms], -1).T
        for j in dummies[gram.scaling.shifts[dummies] != 0]:
            matrix[j] += gram.scaling.shifts[j] * matrix[0]
            matrix[:, j] += gram.scaling.shifts[j] * matrix[:, 0]
        self.squares[:terms] = matrix.diagonal()


class _Projection(NamedTuple):
    coefficients: np.ndarray  # (other columns, independent dummies)
    rest: RFactor | None  # of what is left of those columns; None if cross-products lose it


class _DummiesAlone:
    """The intercept and the dummies, and the factor of those that are independent."""

    def __init__(self, layout: DummyLayout, products: _CrossProducts) -> None:
        self._layout = layout
        self._all_terms = terms = np.append(0, layout.dummy_terms)
        self._products = products.matrix[terms][:, terms]
        squares = products.squares[terms]
        factor = cholesky(_products_of(self._products, squares), SMALLEST_PIVOT)
        self._factor = factor = without_skipped(factor)
        rank = factor.terms
        self.basis = factor.order[:rank]  # the independent ones, among the intercept and dummies
        self._skipped = factor.order[rank:][squares[factor.order[rank:]] > 0]
        self._squares = squares[self.basis]
        self.terms = terms[self.basis]  # in the whole table
        self.skipped_terms = terms[self._skipped]
        self.r_transposed = factor.matrix[:rank, :rank]
        inverse = invert(factor).matrix[:rank, :rank]
        self.bound = np.einsum("ij,ij,i->", inverse, inverse, self._squares)

    def _solved(self, products: np.ndarray) -> np.ndarray:
        coefficients = np.array(products, order="C")
        solve_normal_equations(self._factor, coefficients)
        return coefficients

    def exact_sums(self, lightest: float) -> tuple[np.ndarray, np.ndarray]:
        """Which skipped dummies are sums of whole multiples of the others, and those multiples.

        On any row where such a sum is wrong it is off by 1 or more, which its squares would show.
        """
        sets = self._layout.dummies.values()
        is_plain = np.repeat([each.multipliers is None for each in sets], [s.width for s in sets])
        multiples = self._solved(self._products[self._skipped][:, self.basis]).round()
        errors = np.zeros((len(multiples), len(self._products)))
        errors[:, self.basis] = multiples
        errors[np.arange(len(errors)), self._skipped] = -1
        squares = (np.einsum("ki,ij->kj", errors, self._products) * errors).sum(axis=1)
        sizes = (np.abs(errors) * np.sqrt(self._products.diagonal())).sum(axis=1) ** 2
        is_exact = (squares + _ROUNDING * sizes < lightest) & ~errors[:, 1:][:, ~is_plain].any(1)
        return is_exact, multiples[is_exact]

    def projected(
        self, products: _CrossProducts, terms: np.ndarray, others: np.ndarray
    ) -> _Projection:
        """Regress the `others` on the independent dummies, which are `terms` in the products."""
        features = np.count_nonzero(others < products.matrix.shape[1])
        beside = products.matrix[others][:, terms]
        coefficients = self._solved(beside)
        squares = products.squares[others]
        left = products.matrix[others][:, others[:features]]
        left -= np.einsum("ik,jk->ij", coefficients, beside[:features])
        left_squares = squares - (coefficients * beside).sum(axis=1)
        rest = cholesky(_products_of(left, left_squares), SMALLEST_PIVOT)
        is_sound = not rest.skipped and self._loss(rest, coefficients, squares) <= MOST_LOSS
        return _Projection(coefficients, rest if is_sound else None)

    def _loss(self, rest: RFactor, coefficients: np.ndarray, squares: np.ndarray) -> float:
        """The squares that cancel to leave each column's residual, over those of that residual."""
        features = rest.terms
        inverse = invert(rest).matrix[:features, :features]
        parts = np.eye(len(squares))  # row k: the multiples of the columns in k's residual
        parts[:features, :features] = inverse.T
        explained = rest.matrix[features : len(squares), :features]
        parts[features:, :features] = -np.einsum("ti,ji->tj", explained, inverse)
        of_dummies = np.einsum("kj,ji->ki", parts, coefficients)
        sizes = (parts**2 * squares).sum(axis=1) + (of_dummies**2 * self._squares).sum(axis=1)
        with np.errstate(all="ignore"):
            of_targets = sizes[features:] / rest.unexplained[features:]
        return float(np.max(np.append(of_targets, sizes[:features].sum())))

    def spread_out(self, coefficients: np.ndarray) -> np.ndarray:
        """The coefficients for the intercept and all the dummies, with 0 for the skipped ones."""
        slopes = np.zeros((len(coefficients), len(self._all_terms)))
        slopes[:, self.basis] = coefficients
        return slopes


class _Rows(NamedTuple):
    """The dummies' rows, to set beside other columns, which are given as (columns, rows)."""

    layout: DummyLayout
    weights: Source | None
    design_of: Callable[[Table], Design]

    def _beside(self, columns: np.ndarray, features: int) -> Design:
        table = self.layout.table
        assert table.X is not None
        parts: list[Source | Dummies] = list(self.layout.dummies.values())
        parts += [from_array(columns[:features].T, "X")] if features else []
        X = replace(side_by_side(parts, table.rows), missing=table.X.missing)
        y = from_array(columns[features:].T, "y") if features < len(columns) else None
        return self.design_of(Table(X, y, self.weights, table.drops))

    def residuals(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        design = self._beside(columns, 0)
        return design.apply(design.plain_scaling(), slopes)

    def products(self, columns: np.ndarray, features: int) -> _CrossProducts:
        design = self._beside(columns, features)
        return _CrossProducts(design.gram(design.plain_scaling()), np.empty(0, int))

    def householder(self, columns: np.ndarray) -> RFactor:
        """Rows, unscaled and unshifted, that have the columns' cross-products."""
        table = Table(from_array(columns.T, "X"), None, self.weights, self.layout.table.drops)
        triangle = Design(table).triangle()
        size = len(columns) + 1
        scales = triangle.scaling.scales
        matrix = triangle.factor.matrix[:size, :size].copy()
        matrix[:, 0] += matrix[0, 0] * triangle.scaling.shifts[:size]
        rows = RFactor(terms=size, unexplained=len(columns), matrix=(len(columns), size))
        rows.matrix[:] = matrix[1:] / scales[1:size, None] / math.sqrt(scales[0])
        return rows


def _scaled_weights(layout: DummyLayout, scale: float) -> np.ndarray | None:
    """The scaled weights, with 0 for dropped rows, which the dummies alone would not reveal."""
    table = layout.table
    if (fitted := fitted_rows(layout.plain_side.table)) is None:
        return None
    return np.where(fitted, as_doubles(table.weights) * scale if table.weights else 1.0, 0.0)


def _has_even_weights(moments: Moments) -> bool:
    return math.log(moments.heaviest) - mean_log_weight(moments) <= _MOST_LOG_WEIGHT


def triangle_by_levels(
    layout: DummyLayout, gram: Gram, by_qr: bool, design_of: Callable[[Table], Design]
) -> Triangle | None:
    """The triangle of a table with this Gram matrix; None if it would be inaccurate or save little.

    Unless `by_qr`, cross-products stand in for Householder steps where they are as good.
    """
    table = layout.table
    scaling = gram.scaling
    is_sound = check_rows(gram.moments) == SOLVED and _has_even_weights(gram.moments)
    if not is_sound or layout.side_for(scaling) is None:
        return None
    weights = _scaled_weights(layout, scaling.scales[0])
    products = _CrossProducts(gram, layout.dummy_terms)
    dummies = _DummiesAlone(layout, products)
    lightest = 1.0 if weights is None else weights.min(where=weights > 0, initial=np.inf)
    is_sum, multiples = dummies.exact_sums(lightest)
    doubtful = dummies.skipped_terms[~is_sum]
    side = layout.side_with(doubtful.tolist())
    others = side.columns[1:]
    if not dummies.bound <= CHOLESKY_LIMIT or len(others) > _MOST_OTHERS * table.columns:
        return None
    coefficients, rest = dummies.projected(products, dummies.terms, others)
    if by_qr or rest is None or dummies.bound > _WELL_CONDITIONED:
        require_memory(2 * len(others) * table.rows, "QR with dummies", "Fit the rows as a stream.")
        rows = _Rows(layout, None if weights is None else from_array(weights, "weights"), design_of)
        unshifted = side.scaling_within(scaling)
        unshifted.shifts[len(side.terms) - len(doubtful) : len(side.terms)] = 0
        left = rows.residuals(side.table.values(unshifted)[1:], dummies.spread_out(coefficients))
        after = 1 + len(layout.dummy_terms) + np.arange(len(others))
        products = rows.products(left, len(side.terms) - 1)
        more, rest = dummies.projected(products, dummies.basis, after)
        coefficients += more
        if by_qr or rest is None or len(doubtful):
            rest = rows.householder(rows.residuals(left, dummies.spread_out(more)))
    dependent = np.append(dummies.skipped_terms[is_sum], others)
    factor = _joined(layout, gram, dummies, dependent, np.vstack([multiples, coefficients]), rest)
    return Triangle(scaling=scaling, moments=gram.moments, factor=factor)


def _joined(
    layout: DummyLayout,
    gram: Gram,
    dummies: _DummiesAlone,
    columns: np.ndarray,
    coefficients: np.ndarray,
    rest: RFactor,
) -> RFactor:
    """The whole factor. `columns` have these coefficients, and the last of them that `rest`."""
    table = layout.table
    rank = len(dummies.terms)
    count = rank + rest.terms
    shape = table.columns, -(-count // SPARE_COLUMNS) * SPARE_COLUMNS
    rows = RFactor(terms=count, unexplained=table.columns, matrix=shape)
    own = dummies.r_transposed
    rows.matrix[dummies.terms, :rank] = own
    rows.matrix[columns, :rank] = np.einsum("jk,ki->ji", coefficients, own)
    rows.matrix[layout.dummy_terms, 0] -= own[0, 0] * gram.scaling.shifts[layout.dummy_terms]
    others = columns[len(columns) - len(rest.unexplained) :]
    rows.matrix[others, rank:count] = rest.matrix[: len(others), : rest.terms]
    rows.unexplained[others] = rest.unexplained
    factor = empty_factor(table.terms, table.columns)
    fold_in_factor(factor, rows)
    return factor
