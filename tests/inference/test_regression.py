"""Inference uses the parts that it is handed, which need not be those of plain least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastols._designs.dense import Design
from fastols._inference.cov_types import CovType
from fastols._inference.covariance import Covariance
from fastols._inference.regression import Regression
from fastols._inference.robust.route import robust_of_table
from fastols._inputs.table import read_table
from fastols._solvers.auto import solve_table
from fastols._solvers.model import checked_model


def hc1(columns, residuals, df_resid):
    pulls = np.linalg.pinv(columns) * residuals
    return pulls @ pulls.T * len(residuals) / df_resid


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_absorbed_effects_cost_degrees_of_freedom(rng, cov_type):
    dummies = np.eye(8)[np.arange(80) % 8]
    values = rng.standard_normal((80, 3))
    within = values - dummies @ np.linalg.lstsq(dummies, values)[0]
    X = within[:, :2]
    y = within[:, 2]
    table = read_table(X, y)
    regression = Regression.of(solve_table(table, checked_model(intercept=False)))
    regression = regression._replace(df_resid=70)
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    robust = None
    expected = np.linalg.inv(X.T @ X) * (residuals @ residuals) / 70
    if cov_type == "HC1":
        robust = robust_of_table(regression, CovType("HC1"), table, [])
        expected = hc1(X, residuals, 70)
    covariance = Covariance(regression, robust)
    assert covariance.df == 70
    assert_allclose(covariance.matrix[0, 1:, 1:], expected, rtol=1e-10)


def test_scores_from_fitted_regressors_and_residuals_from_real_ones(rng):
    instrument, shared, noise = rng.standard_normal((3, 200))
    x = instrument + shared
    y = 1 + 2 * x + shared + noise
    first_slope, first_intercept = np.polyfit(instrument, x, 1)
    fitted = first_intercept + first_slope * instrument
    second = solve_table(read_table(fitted, y), checked_model())
    intercept, slope = second.params[0]
    table = read_table(np.column_stack([x, instrument]), y)
    regression = Regression.of(second)._replace(
        scaling=Design(table).plain_scaling(),
        slopes=np.array([[intercept, slope, 0]]),
        score_columns=np.array(
            [[1, 0, 0], [first_intercept - second.scaling.shifts[1], 0, first_slope]]
        ),
    )
    robust = robust_of_table(regression, CovType("HC1"), table, [])
    expected = hc1(np.column_stack([np.ones(200), fitted]), y - intercept - slope * x, 198)
    assert_allclose(Covariance(regression, robust).matrix[0], expected, rtol=1e-10)
