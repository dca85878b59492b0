"""The cheapest route to robust standard errors with 8 digits.

One float64 pass is enough for ordinary data. A variance is *in doubt* if its estimated rounding
error is too large. If nearly dependent columns or a near-perfect fit are the cause, the rows are
recast to have neither: see `exact/recast.py`. Else the pass is repeated with exact residuals, and
any variance still in doubt is summed from each row's *pull* on it: see `exact/pulls.py`.
"""

from collections.abc import Callable

import numpy as np

from fastols._covariance.bread import Bread
from fastols._covariance.cov_types import HC0, CovType
from fastols._covariance.covariance import Robust
from fastols._covariance.exact import pulls
from fastols._covariance.exact.combinations import Refiner
from fastols._covariance.exact.high_leverage import singleton_terms
from fastols._covariance.exact.recast import recast_sandwich
from fastols._covariance.exact.residuals import ExactResiduals
from fastols._covariance.jackknife.cluster_products import Refittable
from fastols._covariance.jackknife.jackknife import jackknife
from fastols._covariance.regression import Regression
from fastols._covariance.repair import repaired
from fastols._covariance.rounding import MOST_ROUNDING
from fastols._covariance.sandwich.doubts import doubts_of
from fastols._covariance.sandwich.plan import Sandwich, SandwichPlan
from fastols._covariance.sandwich.sandwich import read_sandwich
from fastols._covariance.sandwich.scores import find_clusters, merge_scores
from fastols._solvers.fitted_rows import FittedRows

_CANCELLED = (10 * MOST_ROUNDING) ** 2  # of a variance whose root has 8 digits


def robust_errors(
    regression: Regression,
    cov_type: CovType,
    rows: FittedRows,
    to_refit: Callable[[], Refittable] | None = None,
) -> Robust:
    """`to_refit` gives the model that a jackknife refits, if that is not the regression itself."""
    if not regression.has_errors:
        raise ValueError(
            "a sparse fit this wide is by gradient descent, and has no standard errors"
        )
    bread = regression.bread
    if bread is None or not bread.size or not regression.df_resid:
        return _without_errors(regression, cov_type, rows)
    if cov_type.refits:
        return jackknife(
            regression, cov_type, to_refit() if to_refit else Refittable(regression, rows)
        )
    plan = _plan(regression, bread, cov_type, rows)
    refiner = Refiner(regression, rows)
    sandwich, is_doubtful = _quickest_sandwich(refiner, rows, plan)
    if is_doubtful or sandwich.leverage.high_count:
        robust = _refined(sandwich, is_doubtful, refiner, cov_type, plan)
    else:
        one_way = tuple(_clear_part(each, sandwich, cov_type) for each in sandwich.one_way)
        robust = _conclude(sandwich, cov_type)._replace(one_way=one_way)
    if not robust.one_way:
        return robust
    return repaired(robust, regression)._replace(one_way=_corrected(robust, regression))


def _quickest_sandwich(
    refiner: Refiner, rows: FittedRows, plan: SandwichPlan
) -> tuple[Sandwich, bool]:
    """The sandwich of the rows or of their recast ones, and whether it is in doubt."""
    recasts_first = plan.has_dummies and plan.must_whiten and plan.cov_type.can_sum_by_level
    if recasts_first and (recast := recast_sandwich(refiner, plan)):
        return recast, False
    sandwich = read_sandwich(rows, plan)
    is_doubtful = bool(doubts_of(sandwich, refiner.regression, plan).any())
    if is_doubtful and not recasts_first and (recast := recast_sandwich(refiner, plan)):
        return recast, False
    return sandwich, is_doubtful


def _refined(
    sandwich: Sandwich, is_doubtful: bool, refiner: Refiner, cov_type: CovType, plan: SandwichPlan
) -> Robust:
    """The covariance where the float64 sandwich is in doubt, or left out rows of high leverage."""
    singletons = singleton_terms(refiner, sandwich.leverage.high_count)
    if not is_doubtful and sandwich.leverage.high_count == len(singletons):
        return _conclude(sandwich, cov_type)
    if cov_type.leverage_power:
        exact = ExactResiduals.with_slack(refiner, sandwich.leverage.high_count, singletons)
    else:
        exact = ExactResiduals(refiner.residuals())
    plan = plan._replace(residuals_of=exact.of_batch)
    sandwich = read_sandwich(refiner.rows, plan)
    one_way = tuple(
        _with_pulls(each, refiner, cov_type, plan._replace(used_keys=slice(k, k + 1)))
        for k, each in enumerate(sandwich.one_way)
    )
    return _with_pulls(sandwich, refiner, cov_type, plan)._replace(one_way=one_way)


def _clear_part(alone: Sandwich, whole: Sandwich, cov_type: CovType) -> Robust:
    """The covariance under one key alone, where the `whole` multiway one is not in doubt.

    A much smaller variance here has fewer digits, which is harmless: tests use the least statistic.
    One below the whole's rounding has cancelled, as for the key's own dummies, and becomes NaN.
    """
    variances = alone.variances.values
    variances[variances < _CANCELLED * whole.variances.magnitudes] = np.nan
    return _conclude(alone, cov_type)


def _corrected(robust: Robust, regression: Regression) -> tuple[Robust, ...]:
    """The covariances under each key alone, each with the correction that it would have alone.

    Factors that are nested in any key cost no degrees of freedom, but alone only its own do not.
    """
    if not regression.nested_by_key:
        return robust.one_way

    def correction(nested: int) -> float:
        return robust.cov_type.correction(regression.nobs, regression.df_resid + nested)

    return tuple(
        alone.times(correction(nested) / correction(regression.nested))
        for alone, nested in zip(robust.one_way, regression.nested_by_key, strict=True)
    )


def _plan(
    regression: Regression, bread: Bread, cov_type: CovType, rows: FittedRows
) -> SandwichPlan:
    return SandwichPlan(
        bread=bread,
        scaling=regression.scaling,
        slopes=regression.slopes,
        cov_type=cov_type,
        correction=cov_type.correction(regression.nobs, regression.df_resid + regression.nested),
        residuals_of=None,
        has_dummies=rows.has_dummies,
    )


def _without_errors(regression: Regression, cov_type: CovType, rows: FittedRows) -> Robust:
    """A covariance of NaN, for a fit that can estimate none. Clusters are counted and checked."""
    cluster_counts: tuple[int, ...] = ()
    if cov_type.keys:
        cluster_counts = cov_type.meat(rows.read(find_clusters, merge_scores), 1.0).cluster_counts
    size = regression.bread.size if regression.bread else 1
    return Robust(cov_type, np.full((len(regression.slopes), size, size), np.nan), cluster_counts)


def _conclude(sandwich: Sandwich, cov_type: CovType) -> Robust:
    variances = sandwich.variances.values
    return Robust(cov_type, sandwich.meat, sandwich.cluster_counts, sandwich.is_whitened, variances)


def _with_pulls(
    sandwich: Sandwich, refiner: Refiner, cov_type: CovType, plan: SandwichPlan
) -> Robust:
    """The covariance from a sandwich of exact residuals, redoing doubtful variances by pulls."""
    doubts = doubts_of(sandwich, refiner.regression, plan)
    if doubts.sum() > pulls.MOST_PULLS:
        doubts &= ~_settle_zeros(sandwich, refiner, plan)
    robust = _conclude(sandwich, cov_type)
    return pulls.redo_variances(robust, doubts, refiner, plan) if doubts.any() else robust


def _settle_zeros(sandwich: Sandwich, refiner: Refiner, plan: SandwichPlan) -> np.ndarray:
    """Flags the variances that are plainly 0, and so need no pulls.

    Either no row pulls on the estimate, or the pulls cancel in each cluster, which makes it NaN.
    """
    if not sandwich.cluster_counts:
        return np.asarray(~sandwich.variances.magnitudes.any(axis=0))
    regression = refiner.regression
    unclustered = plan._replace(cov_type=HC0(), correction=1.0, used_keys=slice(0))
    single = read_sandwich(refiner.rows, unclustered)
    untouched = ~single.variances.magnitudes.any(axis=0)
    rounding = (
        pulls.cancellation(regression.nobs, sandwich.cluster_counts) * single.variances.values
    )
    cancelled = (sandwich.variances.magnitudes < rounding).all(axis=0)
    cancelled &= ~doubts_of(single, regression, plan)
    sandwich.variances.values[:, cancelled] = np.nan
    return np.asarray(untouched | cancelled)
