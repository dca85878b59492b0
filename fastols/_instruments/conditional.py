"""The regressions behind Sanderson and Windmeijer's conditional F.

Each endogenous column has the others taken from it, in the shares that two-stage least squares
gives. The F asks whether the instruments explain anything of the *rest*.
"""

import numpy as np

from fastols._core.solving.solution import Solution, find_params
from fastols._core.summaries.triangle import Triangle
from fastols._covariance.covariance import Covariance
from fastols._covariance.matrix_products import product, row_norms
from fastols._inference.hypotheses import among_coordinates
from fastols._inference.restrictions import Restrictions
from fastols._instruments.stage_rows import ColumnRoles

_DEPENDENT = 1e-11  # a share of the norm, below which the other columns' predictions repeat


def rest_shares(first: Covariance, tested: list[int]) -> np.ndarray:
    """(rests, endogenous columns): how much of each scaled column is in each rest."""
    count, terms = first.regression.slopes.shape
    zeros = Restrictions(np.eye(terms)[tested], np.zeros((len(tested), count)))
    _, explained = among_coordinates(first, zeros)
    norms = np.where(explained.any(axis=1), row_norms(explained), 1.0)
    shares = np.eye(count)
    for j in range(count):
        others = np.arange(count) != j
        unit_columns = explained[others].T / norms[others]
        shares[j, others] = (
            -np.linalg.lstsq(unit_columns, explained[j], _DEPENDENT)[0] / norms[others]
        )
    return shares


def solution_of_rests(
    first: Solution, shares: np.ndarray, triangle: Triangle, columns: ColumnRoles
) -> Solution:
    """The first stage with the rests for targets, each in the scaling of its own column."""
    rests = first.copy()
    rests.slopes[:] = product(shares, first.slopes)
    rests.coordinates[:] = product(shares, first.coordinates)
    find_params(rests)
    terms = columns.instruments.stop
    residuals = np.zeros((len(shares), terms))
    residuals[:, [0, *columns.exogenous, *columns.instruments]] = -rests.slopes
    residuals[:, columns.endogenous] = shares
    if not first.has_intercept:  # the solution's columns then have no shifts, and the triangle's do
        residuals[:, 0] += np.einsum("tj,j->t", residuals, triangle.scaling.shifts[:terms])
    rests.rss[:] = row_norms(product(residuals, triangle.factor.matrix[:terms, :terms])) ** 2
    return rests
