"""Which of a sandwich's variances are *in doubt*: their estimated rounding error is too large."""

import numpy as np

from fastols._covariance.matrix_products import product, row_norms
from fastols._covariance.regression import Regression
from fastols._covariance.rounding import Rounding, Variances, flag_doubts
from fastols._covariance.sandwich.plan import Sandwich, SandwichPlan


def doubts_of(
    sandwich: Sandwich,
    regression: Regression,
    plan: SandwichPlan,
    sums: np.ndarray | None = None,
) -> np.ndarray:
    """Flags the terms whose standard error may lack its eighth digit, for any target.

    The variances may go on past the terms, to those of some `sums`: (sums, coordinates).
    """
    bread = plan.bread
    values, magnitudes, noises = sandwich.variances
    noises = np.maximum(noises, sandwich.leverage.noises)
    noises = np.maximum(noises, np.sqrt(regression.solution.rss / regression.nobs))
    residual_gain = 0.0 if plan.residuals_of else 1 + float(sandwich.leverage.odds) ** 0.5
    rounding = bread.rounding
    from_scores = bread.from_scores
    if sums is not None:
        from_scores = np.vstack([from_scores, product(sums, bread.whitening)])
        rounding = Rounding(
            sizes=np.append(rounding.sizes[: bread.terms], np.zeros(len(sums))),
            unit_errors=np.append(rounding.unit_errors, row_norms(sums)),
            of_residuals=rounding.of_residuals,
        )
    doubts = np.zeros(len(from_scores), np.uint8)
    flag_doubts(
        Variances(values, magnitudes, noises),
        rounding,
        from_scores,
        residual_gain,
        bread.is_from_cross_products,
        doubts,
    )
    return doubts.view(bool)
