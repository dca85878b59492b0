"""The jackknife's covariance: (G - 1) / G times the products of the *moves* of G clusters.

A cluster's move is the change in the estimates when its rows are left out. It solves the normal
equations of the other rows' residuals, which are the whole's less the cluster's own.
"""

import numpy as np

from fastols._core.solving.problem import UNIT_ROUNDOFF
from fastols._covariance.cov_types import CovType
from fastols._covariance.covariance import UNMOVED, Robust
from fastols._covariance.jackknife.cluster_products import (
    ClusterProducts,
    Refittable,
    cluster_products,
)
from fastols._covariance.jackknife.product_kernels import solve_without_each
from fastols._covariance.jackknife.refits import refits_without
from fastols._covariance.matrix_products import diagonals, own_products, product, row_norms
from fastols._covariance.regression import Regression
from fastols._covariance.rounding import MOST_ROUNDING
from fastols._jit.chunks import share
from fastols._threads import get_num_threads

_CHUNK_WORK = 2**22  # multiplications
_LEAST_SLACK = 1e-5


def _subtracted_moves(products: ClusterProducts) -> tuple[np.ndarray, np.ndarray]:
    """(targets, clusters, summed columns), and the clusters for which subtraction is too coarse."""
    sums = products.sums
    height, size = products.places.shape
    whole = sums.sum(axis=0)[products.places]
    whole[size:] = 0  # the residuals are at right angles to the terms
    pivots = products.whitening.diagonal() ** -2.0
    moves = np.empty((height - size, len(sums), size))
    slacks = np.empty(len(sums))
    chunk = 8 * max(_CHUNK_WORK // (8 * height * size * size), 1)
    threads = get_num_threads()
    arguments = chunk, sums, products.places, whole, pivots, moves, slacks
    share(solve_without_each, range(-(-len(sums) // chunk)), threads, arguments, wave=16 * threads)
    least = max(UNIT_ROUNDOFF * products.condition**2 / MOST_ROUNDING, _LEAST_SLACK)
    return moves, np.flatnonzero(~(slacks > least))


def _to_fitted_slopes(fitted: Regression, refitted: Regression) -> np.ndarray:
    """The map from the refitted level and slopes to the fit's, which are the first of them."""
    solution = fitted.solution
    terms = solution.moments.terms
    ratios = refitted.scaling.scales[:terms] / fitted.scaling.scales[:terms]
    ratios[0] = solution.has_intercept
    return np.asarray(np.eye(terms, refitted.solution.moments.terms) * ratios[:, None])


def jackknife(fitted: Regression, cov_type: CovType, refittable: Refittable) -> Robust:
    refitted = refittable.regression
    bread = fitted.bread
    assert bread is not None
    assert refitted.bread is not None
    products = cluster_products(refittable)
    moves, coarse = _subtracted_moves(products)
    to_slopes = product(
        bread.onto_basis(_to_fitted_slopes(fitted, refitted)), products.from_terms.T
    )
    to_estimates = bread.as_estimates(to_slopes)
    to_coordinates = bread.as_coordinates(to_slopes)

    lost = [np.empty((0, refitted.bread.size))]
    for g, refit in zip(coarse, refits_without(coarse, products, refitted.bread), strict=True):
        moves[:, g] = product(refit.moves, products.whitening)
        lost.append(refit.lost)
    directions = product(product(np.vstack(lost), products.whitening), to_coordinates.T)
    directions *= np.sqrt(refitted.scaling.scales[0] / fitted.scaling.scales[0])
    directions = directions[row_norms(directions) > UNMOVED]

    count = moves.shape[1]
    ratios = fitted.solution.target_scales / refitted.solution.target_scales
    factors = ((count - 1) / count * ratios**2)[:, None, None]
    meat, covariance = (
        factors * np.array([own_products(product(each, matrix.T)) for each in moves])
        for matrix in (to_coordinates, to_estimates)
    )
    return Robust(
        cov_type,
        meat,
        (count,),
        variances=diagonals(covariance).copy(),
        covariance=covariance,
        lost=directions if len(directions) else None,
    )
