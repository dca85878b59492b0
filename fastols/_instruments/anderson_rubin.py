"""Anderson and Rubin's confidence set: each b for which the instruments do not explain y - b x.

With u the fit's residuals, y - b x is u - t x for some step t, apart from the exogenous terms. The
instruments' estimates are linear in t and their covariance is quadratic, so one regression of the
three targets u, x and u + x gives the F test at every t.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastols._covariance.conditioning import SINGULAR
from fastols._covariance.covariance import Covariance
from fastols._inference.hypotheses import among_coordinates, from_meat
from fastols._inference.restrictions import Restrictions
from fastols._inference.term_tests import estimable_among
from fastols._inference.wald import has_too_few_clusters, wald_form

Interval = tuple[float, float]


class _Wald(NamedTuple):
    """The tested estimates and their covariance, as polynomials in the step."""

    estimates: np.ndarray  # (2, instruments)
    covariances: np.ndarray  # (3, instruments, instruments)

    def at(self, step: float) -> tuple[float, float]:
        """The statistic, and its covariance's smallest over its largest eigenvalue."""
        estimates = self.estimates[0] + step * self.estimates[1]
        matrix = self.covariances[0] + step * (self.covariances[1] + step * self.covariances[2])
        (statistic,), (ratio,) = wald_form(estimates[None], matrix[None])
        return statistic, ratio

    def near_crossings(self, critical: float) -> np.ndarray:
        """Steps that include every one where the statistic is `critical`, in order.

        There `critical * covariance - outer(estimates)` is singular: a quadratic eigenproblem.
        """
        from scipy.linalg import eigvals

        fixed, moving = self.estimates
        mixed = np.outer(fixed, moving)
        outers = [np.outer(fixed, fixed), mixed + mixed.T, np.outer(moving, moving)]
        constant, linear, square = self.covariances - np.array(outers) / critical
        one = np.eye(len(fixed))
        left = np.block([[0 * one, one], [-constant, -linear]])
        right = np.block([[one, 0 * one], [0 * one, square]])
        steps = eigvals(left, right).real
        return np.unique(steps[np.isfinite(steps)])


def _wald_of(covariance: Covariance, tested: np.ndarray) -> _Wald:
    solution = covariance.regression.solution
    zeros = Restrictions(tested, np.zeros((len(tested), 3)))
    directions, estimates = among_coordinates(covariance, zeros)
    if covariance.robust is None:
        matrices = np.multiply.outer(covariance.regression.residual_variance, np.eye(len(tested)))
    else:
        matrices = from_meat(covariance, covariance.robust, directions).matrix
    units = solution.target_scales[0] / solution.target_scales / np.sqrt(matrices[0].trace())
    of_u, of_x, of_both = matrices * units[:, None, None] ** 2
    estimates = estimates * units[:, None]
    return _Wald(
        np.array([estimates[0], -estimates[1]]), np.array([of_u, of_u + of_x - of_both, of_x])
    )


def accepted_steps(covariance: Covariance, first: int, level: float) -> list[Interval]:
    """The intervals of steps at which the terms from the `first` on pass the F test of being 0."""
    from scipy.optimize import brentq
    from scipy.special import fdtri

    solution = covariance.regression.solution
    tested = np.eye(solution.moments.terms)[first:]
    if len(solution.null):
        tested, _ = estimable_among(covariance, tested, tested[:0])
    with np.errstate(divide="ignore", invalid="ignore"):
        wald = _wald_of(covariance, tested)
        if has_too_few_clusters(covariance, len(tested)) or not wald.at(0)[1] > SINGULAR:
            raise ValueError(
                f"the {len(tested)} instruments cannot be tested, since their covariance is "
                'singular, as with too few clusters. Use fewer of them, or cov_type="HC1"'
            )
    critical = len(tested) * fdtri(len(tested), covariance.df, level)

    def excess(step: float) -> float:
        return wald.at(step)[0] - critical

    near = wald.near_crossings(critical)
    reach = 1 + 2 * np.abs(near).max(initial=0)
    probes = [-reach, *(near[1:] + near[:-1]) / 2, reach]
    is_accepted = [excess(step) <= 0 for step in probes]
    ends = [-np.inf] * int(is_accepted[0])
    for between, sides in zip(pairwise(probes), pairwise(is_accepted), strict=True):
        if sides[0] != sides[1]:
            ends.append(brentq(excess, *between, xtol=1e-15, maxiter=500))
    ends += [np.inf] * int(is_accepted[-1])
    return list(zip(ends[::2], ends[1::2], strict=True))
