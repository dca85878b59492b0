"""What formulaic, exact fractions and statsmodels make of a formula. It never imports fastols."""

from dataclasses import dataclass
from functools import cached_property

import formulaic
import numpy as np
import pandas as pd
import scipy.stats
import statsmodels.api as sm

from tests import exact

FIRST_PROMISE = 1e-11
LAGS = 3

# The options of `ols`. The clusters are columns of the frame.
COVARIANCES = {
    **{name: {"cov_type": name} for name in ("classical", "HC0", "HC1", "HC2", "HC3")},
    "cluster": {"cov_type": "cluster", "clusters": ["firm"]},
    "two-way": {"cov_type": "cluster", "clusters": ["firm", "day"]},
    "HAC": {"cov_type": "HAC", "lags": LAGS},
}


def _with_used_levels(frame, keeps_order):
    names = frame.select_dtypes("category")
    if not keeps_order:
        return frame.astype(dict.fromkeys(names, object))
    return frame.assign(**{name: frame[name].cat.remove_unused_categories() for name in names})


def categorical(values, coding=None):
    """formulaic's C(), but a base that is named never has a column."""
    if not isinstance(base := getattr(coding, "base", None), str | int):
        return formulaic.transforms.C(values, coding)
    dummies = pd.get_dummies(values, dtype=float).drop(columns=base)
    return {f"T.{level}": dummy for level, dummy in dummies.items()}


@dataclass
class Reference:
    """The fit of `rows`, which are only those that count."""

    formula: str
    rows: pd.DataFrame
    weights_name: str | None = None
    keeps_order: bool = True
    has_every_level: bool = False  # as under a ridge

    @cached_property
    def _matrices(self):
        rows = _with_used_levels(self.rows, self.keeps_order)
        return formulaic.model_matrix(
            self.formula,
            rows,
            context={"C": categorical},
            na_action="raise",
            ensure_full_rank=not self.has_every_level,
        )

    @property
    def terms(self):
        return tuple("intercept" if name == "Intercept" else name for name in self._matrices.rhs)

    @property
    def has_intercept(self):
        return self.terms[0] == "intercept"

    @cached_property
    def design(self):
        return self._matrices.rhs.to_numpy(float)

    @cached_property
    def Y(self):
        return self._matrices.lhs.to_numpy(float)

    @property
    def weights(self):
        name = self.weights_name
        return self.rows[name].to_numpy(float) if name else np.ones(len(self.rows))

    def exact(self, target=0, **options):
        X = self.design[:, self.has_intercept :]
        return exact.solve(X, self.Y[:, target], self.weights, self.has_intercept, **options)

    def statsmodels(self, cov="classical", target=0):
        options = COVARIANCES[cov]
        keywords = {"maxlags": LAGS} if cov == "HAC" else {}
        if clusters := options.get("clusters"):
            codes = [pd.factorize(self.rows[name])[0] for name in clusters]
            keywords = {"groups": np.column_stack(codes).squeeze()}
        cov_type = "nonrobust" if cov == "classical" else options["cov_type"]
        model = sm.WLS(self.Y[:, target], self.design, self.weights)
        results = model.fit(cov_type=cov_type, cov_kwds=keywords, use_t=True)
        if cov == "two-way":
            results._results.cov_params_default = self._repaired(results.cov_params())
        return results

    def _repaired(self, cov):
        """Without negative eigenvalues, as the covariance of the centred and scaled terms."""
        means = np.average(self.design, axis=0, weights=self.weights) * self.has_intercept
        to_scaled = np.diag(np.sqrt(np.average((self.design - means) ** 2, 0, self.weights)))
        if self.has_intercept:
            to_scaled[0] = means
        values, vectors = np.linalg.eigh(to_scaled @ cov @ to_scaled.T)
        lacking = np.linalg.solve(to_scaled, vectors * np.sqrt(-values.clip(max=0)))
        return cov + lacking @ lacking.T

    def influence(self):
        """Leverage, studentised residuals and Cook's distance."""
        roots = np.sqrt(self.weights)
        found = sm.OLS(self.Y[:, 0] * roots, self.design * roots[:, None]).fit().get_influence()
        return found.hat_matrix_diag, found.resid_studentized_internal, found.cooks_distance[0]

    def intervals(self, results, kind):
        """At 95%, for rows of their fitted weights, with the degrees of freedom of the tests."""
        predicted = results.get_prediction(self.design, weights=self.weights)
        errors = predicted.se_obs if kind == "prediction" else predicted.se_mean
        half = scipy.stats.t.ppf(0.975, getattr(results, "df_resid_inference", results.df_resid))
        return predicted.predicted_mean[:, None] + np.outer(half * errors, [-1, 1])


def assert_exact(truth, coef, intercept):
    """The first promise, and what follows from it for the intercept."""
    assert truth.error(coef) <= FIRST_PROMISE
    varies = truth.spreads > 0
    reach = 1 + np.abs(truth.means.astype(float)[varies] / truth.spreads[varies]).sum()
    allowed = FIRST_PROMISE * truth.size * reach + 1e-15 * abs(truth.intercept)
    assert abs(intercept - truth.intercept) <= allowed


def assert_fits(fit, reference, **options):
    """The fit has formulaic's terms, and the exact estimates."""
    assert fit.terms == reference.terms
    assert fit.nobs == len(reference.rows)
    intercepts = np.atleast_1d(fit.intercept)
    for target, coef in enumerate(np.atleast_2d(fit.coef)):
        assert_exact(reference.exact(target, **options), coef, intercepts[target])


def assert_errors(fit, reference, cov="classical"):
    for target, stderr in enumerate(np.atleast_2d(fit.stderr)):
        results = reference.statsmodels(cov, target)
        np.testing.assert_allclose(stderr, results.bse, rtol=1e-8)
        pvalues = np.atleast_2d(fit.pvalues)[target]
        np.testing.assert_allclose(pvalues, results.pvalues, rtol=1e-6, atol=1e-12)
