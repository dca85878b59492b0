"""The answer of least norm, in the data's own units, when columns are dependent.

`links` holds coefficients on a basis: a row for each target, then one for each dependent column.
`places` gives the table's column for each term of that basis, and then for each of those rows.
"""

import numpy as np

from fastols._core.linalg.cholesky import SMALLEST_PIVOT, cholesky
from fastols._core.linalg.factor import RFactor, solve_normal_equations
from fastols._core.linalg.products import add_block_products, as_block, empty_products
from fastols._core.solving.error_estimates import Factorisation
from fastols._jit.decorators import kernel, routine, tuned_kernel
from fastols._jit.memory import zero_matrix
from fastols._jit.structs import Indexes, Matrix, Struct

_LARGEST_LINK = 4.0  # in original units; larger ones would make the projection ill-conditioned


class _Tableau(Struct):
    targets: int
    places: Indexes
    links: Matrix


@routine
def _exchange(tableau: _Tableau, t: int, j: int) -> None:
    """Swap row t's column into the basis for term j: a Gauss-Jordan step that keeps zeros exact."""
    links = tableau.links
    pivot = links[t, j]
    links[t, j] = -1.0
    for i in range(links.shape[1]):
        links[t, i] /= -pivot
    for row in range(len(links)):
        weight = links[row, j]
        if row != t and weight != 0:
            links[row, j] = 0.0
            for i in range(links.shape[1]):
                updated = links[row, i] + weight * links[t, i]
                links[row, i] = updated if abs(updated) > 1e-13 * abs(links[row, i]) else 0.0
    places = tableau.places
    own = links.shape[1] + t
    places[j], places[own] = places[own], places[j]


@routine
def _original_link(tableau: _Tableau, scales: np.ndarray, t: int, j: int) -> float:
    link = tableau.links[t, j]
    own = tableau.places[tableau.links.shape[1] + t]
    return link * (scales[tableau.places[j]] / scales[own]) if link else 0.0


@routine
def _prefer_large_terms(tableau: _Tableau, scales: np.ndarray) -> None:
    """Exchange until no dependent column is a large multiple of a term."""
    is_settled = False
    while not is_settled:
        is_settled = True
        for t in range(tableau.targets, len(tableau.links)):
            best = 0
            largest = _LARGEST_LINK
            for j in range(1, tableau.links.shape[1]):
                if abs(_original_link(tableau, scales, t, j)) > largest:
                    best = j
                    largest = abs(_original_link(tableau, scales, t, j))
            if best:
                _exchange(tableau, t, best)
                is_settled = False


@kernel
def _factor_plus_identity(matrix: np.ndarray) -> RFactor:
    """The Cholesky factor of I + M M'."""
    products = empty_products(len(matrix), len(matrix))
    add_block_products(products, as_block(matrix))
    for j in range(len(matrix)):
        products.matrix[j, j] += 1.0
    return cholesky(products, SMALLEST_PIVOT)


@tuned_kernel
def _find_shares(tableau: _Tableau, scales: np.ndarray, shares: np.ndarray) -> None:
    """Set `shares[t]` to the z that minimises ‖b - T'z‖² + ‖z‖², by the smaller of TT' and T'T.

    b is target t's row of `links` and T the dependent columns' rows, for unscaled features.
    """
    targets, dependents = shares.shape
    terms = tableau.links.shape[1]
    are_few = dependents <= terms
    stored = zero_matrix(dependents, terms) if are_few else zero_matrix(terms, dependents)
    original = stored if are_few else stored.T
    b = zero_matrix(targets, terms)
    for j in range(1, terms):
        for d in range(dependents):
            original[d, j] = _original_link(tableau, scales, targets + d, j)
        for t in range(targets):
            b[t, j] = tableau.links[t, j] * scales[tableau.places[j]]
    factor = _factor_plus_identity(stored)
    if not are_few:
        solve_normal_equations(factor, b)
    for t in range(targets):
        for d in range(dependents):
            for j in range(1, terms):
                shares[t, d] += original[d, j] * b[t, j]
    if are_few:
        solve_normal_equations(factor, shares)


@routine
def _spread(tableau: _Tableau, scales: np.ndarray, shares: np.ndarray, slopes: np.ndarray) -> None:
    links = tableau.links
    terms = links.shape[1]
    targets, dependents = shares.shape
    for t in range(targets):
        for d in range(dependents):
            place = tableau.places[terms + targets + d]
            share = slopes[t, place] = shares[t, d] / scales[place] + 0.0  # not -0
            for j in range(terms):
                links[t, j] -= share * links[targets + d, j]
        for j in range(terms):
            slopes[t, tableau.places[j]] = links[t, j]


@tuned_kernel
def spread_over_dependents(factored: Factorisation, slopes: np.ndarray) -> None:
    """Fill `slopes`, (targets, terms), with the least-norm solution. Call `cut_noise` first."""
    high = factored.estimates.high
    order = factored.factor.order
    scales = factored.problem.scaling.scales
    tableau = _Tableau(places=len(order), links=high.shape)
    tableau.targets = len(slopes)
    for j in range(len(order)):
        tableau.places[j] = order[j]
    for t in range(len(high)):
        for j in range(high.shape[1]):
            tableau.links[t, j] = high[t, j]
    _prefer_large_terms(tableau, scales)
    shares = zero_matrix(len(slopes), len(high) - len(slopes))
    _find_shares(tableau, scales, shares)
    _spread(tableau, scales, shares, slopes)
