"""Making a multiway covariance positive semidefinite (Cameron, Gelbach and Miller 2011).

Such a covariance has parts subtracted, so it can have negative eigenvalues. They are zeroed for the
*standardised* terms (centred, over their spreads), so that no column's units or offset matter. That
matrix is never formed, since its small eigenvalues may be below the rounding of its large ones.
"""

from typing import NamedTuple

import numpy as np

from fastols._core.solving.dependences import by_last_term
from fastols._core.solving.solution import Solution
from fastols._covariance.bread import Bread
from fastols._covariance.conditioning import REGULAR
from fastols._covariance.covariance import Covariance, Robust
from fastols._covariance.matrix_products import product
from fastols._covariance.regression import Regression

_ROUNDING = 1e-10  # of the largest eigenvalue


class _Core(NamedTuple):
    """The covariance in a well-scaled basis, with the maps from that basis."""

    matrix: np.ndarray
    to_coordinates: np.ndarray
    to_estimates: np.ndarray
    eigenvalues: np.ndarray

    @classmethod
    def of(
        cls, matrix: np.ndarray, to_coordinates: np.ndarray, to_estimates: np.ndarray
    ) -> "_Core":
        return cls(matrix, to_coordinates, to_estimates, np.linalg.eigvalsh(matrix))

    @property
    def is_indefinite(self) -> bool:
        return bool(self.eigenvalues[0] < -_ROUNDING * self.eigenvalues[-1])

    def regularity(self) -> tuple[int, float]:
        """How many eigenvalues exceed rounding, and the least of those over the largest."""
        sizes = np.abs(self.eigenvalues)
        clear = sizes[sizes > _ROUNDING * sizes.max()] / sizes.max()
        return len(clear), clear.min(initial=1)


def _best_core(bread: Bread, meat: np.ndarray, matrix: np.ndarray | None) -> _Core:
    """The meat, or the estimates' correlations if more regular, as is common with unequal noise."""
    core = _Core.of(meat, np.eye(bread.size), bread.from_coordinates)
    if matrix is None:
        return core
    errors = np.nan_to_num(np.sqrt(np.abs(matrix.diagonal())))
    (terms,) = np.nonzero(errors)
    if len(terms) != bread.size:
        return core
    correlations = matrix[np.ix_(terms, terms)] / errors[terms] / errors[terms, None]
    to_coordinates = np.linalg.inv(bread.from_coordinates[terms]) * errors[terms]
    other = _Core.of(correlations, to_coordinates, np.diag(errors)[:, terms])
    return max(core, other, key=_Core.regularity)


def _on_first_terms(solution: Solution, slopes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Restate the slopes on the basis that leaves out the last term of each dependence."""
    rows = np.zeros((len(sizes), slopes.shape[1]))
    rows[solution.basis[1:]] = slopes
    is_kept = np.arange(len(sizes)) > 0
    for last, shares in by_last_term(solution, sizes):
        rows -= np.outer(shares, rows[last])
        is_kept[last] = False
    return np.asarray(rows[is_kept])


def _to_scaled_terms(solution: Solution, bread: Bread) -> np.ndarray:
    """The map from the coordinates to the estimates of the standardised terms."""
    sizes = np.sqrt(solution.moments.squares) if solution.has_intercept else bread.rounding.sizes
    slopes = bread.whitening.T[bread.slope_terms] * sizes[bread.slope_terms, None]
    if solution.is_dependent:
        slopes = _on_first_terms(solution, slopes, sizes[: bread.terms])
    return np.vstack([np.eye(int(solution.has_intercept), bread.size), slopes])


def _positive_roots(matrix: np.ndarray, to_scaled: np.ndarray) -> np.ndarray:
    """B such that B B' is `matrix` less the negative eigenvalues that it has after `to_scaled`."""
    from scipy.linalg import eigh, qr, solve_triangular

    triangle, order = qr(to_scaled, mode="r", pivoting=True)
    # This has the standardised covariance's eigenvalues, and entries that shrink down its diagonal.
    graded = product(product(triangle, matrix[np.ix_(order, order)]), triangle.T)
    is_steep = (triangle[-1, -1] / triangle[0, 0]) ** 2 < REGULAR
    # Only the slow driver gives the small eigenvalues of such a matrix their own digits.
    values, vectors = eigh(graded, driver="ev" if is_steep else "evd")
    roots = solve_triangular(triangle, vectors * np.sqrt(values.clip(0)))
    return np.asarray(roots[np.argsort(order)])


def _positive_part(covariance: Covariance, robust: Robust, t: int) -> list[np.ndarray] | None:
    """Target t's repaired meat and covariance; None if it has no negative eigenvalue to remove."""
    assert robust.variances is not None
    meat = covariance.meat[t]
    present = np.abs(np.sign(robust.variances[t]))  # a variance of 0 or NaN stays so
    if not (np.isfinite(meat).all() and (present > 0).any()):
        return None
    bread = covariance.bread
    core = _best_core(bread, meat, None if robust.covariance is None else robust.covariance[t])
    if not core.is_indefinite:
        return None
    to_scaled = product(
        _to_scaled_terms(covariance.regression.solution, bread), core.to_coordinates
    )
    roots = _positive_roots(core.matrix, to_scaled)
    of_coordinates = product(core.to_coordinates, roots)
    of_estimates = product(core.to_estimates, roots) * present[:, None]
    return [product(each, each.T) for each in (of_coordinates, of_estimates)]


def repaired(robust: Robust, regression: Regression) -> Robust:
    """The covariance with its negative eigenvalues set to 0."""
    if robust.variances is None:
        return robust
    covariance = Covariance(regression, robust)
    parts = [_positive_part(covariance, robust, t) for t in range(len(robust.meat))]
    if not any(parts):
        return robust
    meat = covariance.meat.copy()
    variances = robust.variances.copy()
    matrix = None if robust.covariance is None else robust.covariance.copy()
    for t, part in enumerate(parts):
        if part is None:
            continue
        meat[t], of_estimates = part
        variances[t] = of_estimates.diagonal()
        if matrix is not None:
            matrix[t] = of_estimates
    is_repaired = tuple(map(bool, parts))
    return Robust(
        robust.cov_type, meat, robust.cluster_counts, True, variances, matrix, is_repaired
    )
