"""The cheapest route to robust standard errors with 8 digits.

One pass in float64 does for ordinary data. Where its own estimate of its error says otherwise, it
is repeated with exact residuals, and the variances still in doubt come from the rows' pulls.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from fastols._designs.fitted_rows import FittedRows
from fastols._designs.inference.plan import Sandwich, SandwichPlan
from fastols._designs.inference.scores import find_clusters, merge_scores
from fastols._inference.bread import Bread
from fastols._inference.cov_types import CovType
from fastols._inference.exact.combinations import Refiner
from fastols._inference.exact.high_leverage import singleton_terms
from fastols._inference.exact.residuals import ExactResiduals
from fastols._inference.regression import Regression
from fastols._inference.robust import pulls
from fastols._inference.robust.repair import repaired
from fastols._inference.robust.result import Robust
from fastols._kernels.inference.rounding import Variances, flag_doubts


def robust_errors(regression: Regression, cov_type: CovType, rows: FittedRows) -> Robust:
    if not regression.has_errors:
        raise ValueError(
            "a sparse fit this wide is by gradient descent, and has no standard errors"
        )
    bread = regression.bread
    if bread is None or not bread.size or not regression.df_resid:
        return _without_errors(regression, cov_type, rows)
    plan = _plan(regression, bread, cov_type)
    sandwich = rows.sandwich(plan)
    get_refiner = cache(partial(Refiner, regression, rows))
    robust = _accurate(sandwich, regression, cov_type, plan, get_refiner)
    if not sandwich.by_key:
        return robust
    by_key = []
    for k, alone in enumerate(sandwich.by_key):
        own_plan = plan._replace(used_keys=slice(k, k + 1))
        found = _accurate(alone, regression, cov_type, own_plan, get_refiner)
        # Fewer absorbed factors may be nested in this key than in all of them together.
        nested = regression.nested_by_key[k] if regression.nested_by_key else 0
        correction = cov_type.correction(regression.nobs, regression.df_resid + nested)
        by_key.append(found.times(correction / plan.correction))
    return repaired(robust, regression)._replace(by_key=tuple(by_key))


def _accurate(
    sandwich: Sandwich,
    regression: Regression,
    cov_type: CovType,
    plan: SandwichPlan,
    get_refiner: Callable[[], Refiner],
) -> Robust:
    """The covariance of a sandwich in float64, which is made again if its digits are in doubt."""
    is_doubtful = _doubts(sandwich, regression, plan).any()
    if not is_doubtful and not sandwich.high_count:
        return _conclude(sandwich, cov_type)
    refiner = get_refiner()
    singletons = singleton_terms(refiner, sandwich.high_count)
    if not is_doubtful and sandwich.high_count == len(singletons):
        return _conclude(sandwich, cov_type)
    if cov_type.power:
        exact = ExactResiduals.with_slack(refiner, sandwich.high_count, singletons)
    else:
        exact = ExactResiduals(refiner.residuals)
    return _from_exact_residuals(refiner, cov_type, plan._replace(residuals_of=exact.of_batch))


def _plan(regression: Regression, bread: Bread, cov_type: CovType) -> SandwichPlan:
    return SandwichPlan(
        bread=bread,
        scaling=regression.scaling,
        slopes=regression.slopes,
        power=cov_type.power,
        lags=cov_type.lags or 0,
        correction=cov_type.correction(regression.nobs, regression.df_resid + regression.nested),
        residuals_of=None,
    )


def _without_errors(regression: Regression, cov_type: CovType, rows: FittedRows) -> Robust:
    """Nothing can be estimated, but the clusters are still counted and checked."""
    groups = ()
    if cov_type.name == "cluster":
        groups = rows.read(find_clusters, merge_scores).meat(1.0).groups
    size = regression.bread.size if regression.bread else 1
    return Robust(cov_type, np.full((len(regression.slopes), size, size), np.nan), groups)


def _doubts(sandwich: Sandwich, regression: Regression, plan: SandwichPlan) -> np.ndarray:
    """Flags the terms whose standard error may lack its eighth digit, for any target."""
    bread = plan.bread
    values, magnitudes, noises = sandwich.variances
    noises = np.maximum(noises, np.sqrt(regression.solution.rss / regression.nobs))
    residual_gain = 0.0 if plan.residuals_of else 1 + float(sandwich.odds) ** 0.5
    doubts = np.zeros(bread.terms, np.uint8)
    flag_doubts(
        Variances(values, magnitudes, noises),
        bread.rounding,
        bread.from_scores,
        residual_gain,
        bread.is_from_cross_products,
        doubts,
    )
    return doubts.view(bool)


def _conclude(sandwich: Sandwich, cov_type: CovType) -> Robust:
    variances = sandwich.variances.values
    return Robust(cov_type, sandwich.meat, sandwich.groups, sandwich.is_whitened, variances)


def _from_exact_residuals(refiner: Refiner, cov_type: CovType, plan: SandwichPlan) -> Robust:
    sandwich = refiner.rows.sandwich(plan)
    doubts = _doubts(sandwich, refiner.regression, plan)
    if doubts.sum() > pulls.MOST_PULLS:
        doubts &= ~_settle_zeros(sandwich, refiner, plan)
    robust = _conclude(sandwich, cov_type)
    return pulls.redo_variances(robust, doubts, refiner, plan) if doubts.any() else robust


def _settle_zeros(sandwich: Sandwich, refiner: Refiner, plan: SandwichPlan) -> np.ndarray:
    """Flags the variances that are plainly 0, and so need no pulls.

    Either no row pulls on the estimate, or the pulls cancel in each cluster, which makes it NaN.
    """
    if not sandwich.groups:
        return np.asarray(~sandwich.variances.magnitudes.any(axis=0))
    regression = refiner.regression
    single = refiner.rows.sandwich(plan._replace(correction=1.0, used_keys=slice(0)))
    untouched = ~single.variances.magnitudes.any(axis=0)
    rounding = pulls.cancellation(regression.nobs, sandwich.groups) * single.variances.values
    cancelled = (sandwich.variances.magnitudes < rounding).all(axis=0)
    cancelled &= ~_doubts(single, regression, plan)
    sandwich.variances.values[:, cancelled] = np.nan
    return np.asarray(untouched | cancelled)
