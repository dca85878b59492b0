"""What a fit by instruments says about them: their strength, and whether they agree."""

from typing import Any, NamedTuple

import numpy as np

from fastols._covariance.covariance import Covariance
from fastols._inference.hypotheses import linear_test
from fastols._inference.restrictions import Restrictions
from fastols._inference.wald import smallest_statistic

WEAK_F = 10  # the rule of thumb of Staiger and Stock (1997)


class ChiSquareTest(NamedTuple):
    """With k targets, `statistic` and `pvalue` are (k,)."""

    statistic: Any
    pvalue: Any
    df: int


class Instruments(NamedTuple):
    names: tuple[str, ...]  # of the columns that were used
    first_stage_f: np.ndarray  # for each endogenous column; they are the last of the terms
    sargan: np.ndarray  # for each target
    spare: int  # the degrees of freedom of that
    is_first_repaired: bool  # whether a first stage's covariance had negative eigenvalues

    def overidentification(self) -> ChiSquareTest:
        from scipy.special import chdtrc

        return ChiSquareTest(self.sargan, chdtrc(self.spare, self.sargan), self.spare)


def first_stage_f(first: Covariance, tested: list[int]) -> np.ndarray:
    """For each endogenous column, the F that these terms are all 0."""
    targets, terms = first.regression.slopes.shape
    if not tested:
        return np.full(targets, np.nan)
    zeros = Restrictions(np.eye(terms)[tested], np.zeros((len(tested), targets)))
    # No t is reported for an instrument, so even a lone one is judged under each cluster key too.
    statistic = smallest_statistic(lambda each: linear_test(each, zeros).statistic, first)
    # Residuals of nothing but rounding have no robust covariance, and the instruments are perfect.
    is_perfect = np.sqrt(first.regression.solution.rss) <= first.bread.rounding.of_coordinates
    if is_perfect.any():
        classical = linear_test(Covariance(first.regression, None), zeros).statistic
        statistic[is_perfect] = classical[is_perfect]
    return np.asarray(statistic)


def sargan(nobs: int, explained: np.ndarray, rss: np.ndarray, spare: int) -> np.ndarray:
    """n times the R² of the residuals on the instruments."""
    return np.asarray(nobs * explained / np.where((rss > 0) & (spare > 0), rss, np.nan))
