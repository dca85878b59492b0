"""The wild cluster bootstrap of one restriction, with the null imposed.

A draw multiplies each cluster's restricted residuals by a random weight, refits, and takes the
clustered t. All of that is linear in the *miss*: the estimate less the value under test, in
classical standard errors. So five numbers give a draw's t under any null, and the interval is found
with the same draws.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastols._covariance.cov_types import Clustered
from fastols._covariance.covariance import Covariance
from fastols._covariance.jackknife.cluster_products import (
    ClusterProducts,
    Refittable,
    cluster_products,
)
from fastols._covariance.matrix_products import product
from fastols._covariance.regression import Regression
from fastols._inference.combinations import combination_table
from fastols._inference.restrictions import Restrictions, centred, scaled

_FEWEST_FOR_SIGNS = 12  # clusters; fewer have too few patterns of two signs
_SIGNS = np.array([-1.0, 1.0])
_WEBB = np.sqrt([1.5, 1, 0.5, 0.5, 1, 1.5]) * np.repeat(_SIGNS, 3)
_PIECE_WEIGHTS = 2**18
_TIE = 1e-9  # numbers this close are equal but for rounding
_CANCELLED = 1e-20  # of the classical variance: a clustered one this small is rounding
_FARTHEST = 2.0**30  # clustered standard errors from the estimate, where a limit is infinite
_HALVINGS = 44


class BootstrapTest(NamedTuple):
    """A bootstrap's test, and the values that it does not reject. With k targets, each is (k,)."""

    statistic: Any  # t, under clustered errors
    pvalue: Any
    lower: Any
    upper: Any


class _Clusters(NamedTuple):
    """One target's restricted scores are `scores + miss * growth`, both (clusters, coordinates)."""

    direction: np.ndarray  # the unit vector that is tested
    scores: np.ndarray
    growth: np.ndarray


class _Draws(NamedTuple):
    """Each draw's estimate and clustered variance, as polynomials in the miss: (powers, draws)."""

    estimates: np.ndarray
    variances: np.ndarray

    def pvalue(self, miss: float, variance: float) -> float:
        """The share of the draws whose t is as far from 0 as `miss / √variance`."""
        estimates = self.estimates[0] + miss * self.estimates[1]
        variances = self.variances[0] + miss * (self.variances[1] + miss * self.variances[2])
        least = (1 - _TIE) * miss * miss / variance
        return float(np.count_nonzero(estimates * estimates >= least * variances) / len(estimates))


def _polynomials(weights: np.ndarray, clusters: _Clusters) -> np.ndarray:
    """The rows of `_Draws`, for a row of `weights` for each draw."""
    direction, scores, growth = clusters
    estimates = []
    pulls = []
    for part in (scores, growth):
        moves = product(weights, part)
        estimates.append(np.einsum("de,e->d", moves, direction))
        pulls.append(weights * np.einsum("ge,e->g", part, direction) - product(moves, growth.T))
    fixed, growing = pulls
    repeats_sample = (weights == weights[:, :1]).all(axis=1)
    fixed[repeats_sample] = growing[repeats_sample] = 0  # so that such a draw always counts
    pairs = (fixed, fixed), (fixed, 2 * growing), (growing, growing)
    return np.array([*estimates, *(np.einsum("dg,dg->d", *pair) for pair in pairs)])


def _draw(clusters: _Clusters, draws: int, seed: int) -> _Draws:
    count = len(clusters.scores)
    points = _SIGNS if count >= _FEWEST_FOR_SIGNS else _WEBB
    rng = np.random.default_rng(seed)
    step = max(_PIECE_WEIGHTS // count, 16)
    sizes = ((min(step, draws - done), count) for done in range(0, draws, step))
    weights = (points[rng.integers(len(points), size=size)] for size in sizes)
    rows = np.hstack([_polynomials(each, clusters) for each in weights])
    return _Draws(rows[:2], rows[2:])


def _last_accepted(accepts: Callable[[float], bool], step: float) -> float:
    """Go out from 0 in the direction of `step`, to where `accepts` ends."""
    inside = 0.0
    outside = step
    while accepts(outside):
        if outside / step > _FARTHEST:
            return outside * np.inf
        inside, outside = outside, 2 * outside
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if accepts(middle) else (inside, middle)
    return inside


def _test(clusters: _Clusters, miss: float, draws: int, seed: int, level: float) -> list[float]:
    """t without its small-sample factor, p, and the misses at the lower and the upper limit."""
    variance = float((np.einsum("ge,e->g", clusters.scores, clusters.direction) ** 2).sum())
    if not variance > _CANCELLED or np.isnan(miss):
        return [np.nan] * 4
    drawn = _draw(clusters, draws, seed)

    def accepts(other_miss: float) -> bool:
        return drawn.pvalue(other_miss, variance) + level > 1 + _TIE

    error = variance**0.5
    limits = [_last_accepted(accepts, step) for step in (error, -error)]
    return [miss / error, drawn.pvalue(miss, variance), *limits]


def _growth(products: ClusterProducts, direction: np.ndarray) -> np.ndarray:
    """Each cluster's share of the identity matrix of coordinates, times the direction."""
    along = np.einsum("ec,e->c", products.whitening, direction)
    rows = products.places[: len(along)]
    growth = np.array([np.einsum("gc,c->g", products.sums[:, row], along) for row in rows])
    return product(growth.T, products.whitening.T)


def bootstrap(
    fitted: Regression,
    refittable: Refittable,
    given: Restrictions,
    draws: int,
    seed: int,
    level: float,
) -> tuple[BootstrapTest, int]:
    """Test one restriction on the fitted terms, for each target. Also count the clusters."""
    regression = refittable.regression
    solution = regression.solution
    bread = regression.bread
    if bread is None or not bread.size or not fitted.df_resid:
        return BootstrapTest(*np.full((4, len(solution.rss)), np.nan)), 0
    dummies = bread.terms - fitted.slopes.shape[1]
    given = given._replace(matrix=np.pad(given.matrix, ((0, 0), (0, dummies))))
    classical = combination_table(solution, Covariance(regression, None), given)
    products = cluster_products(refittable)
    rows = product(centred(scaled(given, solution), solution).matrix, bread.whitening.T)
    with np.errstate(invalid="ignore", divide="ignore"):
        direction = rows[0] / np.linalg.norm(rows)
        growth = _growth(products, direction)
        found = []
        for t, sigma in enumerate(np.sqrt(regression.residual_variance)):
            scores = product(
                products.sums[:, products.places[bread.size + t]], products.whitening.T
            )
            clusters = _Clusters(direction, scores / sigma, growth)
            found.append(_test(clusters, classical["t"][t, 0], draws, seed, level))
    statistics, pvalues, *misses = np.transpose(found)
    count = len(growth)
    kind = Clustered()
    factor = kind.correction(fitted.nobs, fitted.df_resid + fitted.nested)
    factor *= kind.key_correction(count)
    centre = classical["estimate"][:, 0] + given.values[0]
    limits = (centre - each * classical["stderr"][:, 0] for each in misses)
    return BootstrapTest(statistics / np.sqrt(factor), pvalues, *limits), count
