"""Tests that need the fitted rows again: the bootstrap's, and Anderson and Rubin's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastols._core.checks import checked_model
from fastols._core.solving.solution import Solution
from fastols._core.tables.arrays import from_array
from fastols._core.tables.table import Table
from fastols._covariance.cov_types import Clustered, CovType, require_few_keys
from fastols._covariance.covariance import Covariance, checked_level
from fastols._covariance.regression import Regression
from fastols._effects.estimation import Estimated, estimate
from fastols._inference import units
from fastols._inference.bootstrap import BootstrapTest, bootstrap
from fastols._inference.combinations import combination_table
from fastols._inference.restrictions import Restrictions
from fastols._inputs.frames.names import column_names
from fastols._inputs.keys.keys import null_rows
from fastols._inputs.request import Request
from fastols._instruments.anderson_rubin import Interval, accepted_steps
from fastols._instruments.diagnostics import first_stage_f
from fastols._instruments.stage_rows import as_scaled_from
from fastols._results.fit_inference import FitInference
from fastols._solvers.routes import design_of, design_to_predict
from fastols._solvers.samples import TableSample

_SAME_NORM = 1e-6  # residuals whose norms are this close are taken to be the same
_ROUNDING = 1e-9  # of the targets' norms, which a perfect fit's residuals may differ by
_MOST_DRAWS = 10**7


class GivenRows(NamedTuple):
    """What a caller gave as a fit's rows."""

    fit: FitInference
    X: Any
    table: Table
    keys: dict[str, Any]  # the arguments clusters, on and unit; None for one that was left out

    @property
    def _frame(self) -> Any:
        return None if column_names(self.X) is None else self.X

    def _key(self, label: str) -> Any:
        """An argument of keys, or else the columns that it named in the fit."""
        if self.keys[label] is not None:
            return self.keys[label]
        names = (self.fit._schema.named_keys or {}).get(label)
        if names is None or self._frame is None:
            raise ValueError(f"this test needs each row's key: pass those as {label}=")
        return [tuple(name) if isinstance(name, list) else name for name in names]

    def refit(self, table: Table, cov_type: CovType | None, method: str) -> Estimated:
        """Fit a table of these rows by least squares, with the fit's intercept or effects."""
        needed = cov_type.keys if cov_type else ()
        if unused := [k for k, value in self.keys.items() if value is not None and k not in needed]:
            raise TypeError(f"this fit's errors take no {unused[0]}=. Fit again with it")
        request = Request(None, None, self._frame, None, None, "raise")
        request.set_error_keys(**{label: self._key(label) for label in needed})
        if "clusters" in needed:
            require_few_keys(request.keys, request.data, method)
        table.require_rows()
        keys = request.keys_for(table)
        table = table.without_rows(null_rows([*keys, *table.factors]), table.factors)
        solution = self.fit._solution
        model = checked_model(
            self.fit._schema.intercept, adopts_constant=bool(solution.constant_term)
        )
        return estimate(TableSample(None, design_of(table), keys), model, cov_type)

    def require_fitted(self, refitted: Solution, method: str, *pairs: Sequence[np.ndarray]) -> None:
        """Raise unless the rows are as many as the fit had, and each pair of norms agrees.

        The norms are in the targets' units, with those from these rows first.
        """
        fit = self.fit
        solution = fit._solution
        rounding = _ROUNDING * np.sqrt(solution.moments.squares[solution.moments.terms :])
        margin = units.unscale_sigma(solution, _SAME_NORM * np.sqrt(solution.rss) + rounding)
        count = refitted.moments.nobs
        if count != fit.nobs:
            problem = f"the fit had {fit.nobs:,}, and these are {count:,}"
        elif any((np.abs(found - own) > margin).any() for found, own in pairs):
            problem = "these have other values"
        else:
            return
        raise _other_rows(method, problem)


def _other_rows(method: str, problem: str) -> ValueError:
    return ValueError(f"{method} needs the rows that were fitted, but {problem}")


def _tested_coordinates(
    regressions: Sequence[Regression], given: Restrictions
) -> Sequence[np.ndarray]:
    """Each regression's estimate of the tested sum, in the units of the targets' norms.

    Both are divided by the last one's standard error where σ is 1.
    """
    sums = given._replace(values=np.zeros_like(given.values))
    tables = [
        combination_table(each.solution, Covariance(each, None), sums) for each in regressions
    ]
    sigma = units.unscale_sigma(
        regressions[-1].solution, np.sqrt(regressions[-1].residual_variance)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return [table["estimate"][:, 0] * sigma / tables[-1]["stderr"][:, 0] for table in tables]


def _residual_norms(solution: Solution) -> np.ndarray:
    return units.unscale_sigma(solution, np.sqrt(solution.rss))


def _target_norms(solution: Solution, about_zero: bool = False) -> np.ndarray:
    moments = solution.moments
    means = moments.offsets + solution.scaling.shifts[: len(moments.offsets)]
    squares = moments.squares + about_zero * moments.weight * means**2
    return units.unscale_sigma(solution, np.sqrt(squares[moments.terms :]))


def _checked_whole(value: Any, label: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{label} must be a whole number, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{label} must be from {least} to {most:,}, not {value}")
    return int(value)


def bootstrap_test(
    rows: GivenRows, given: Restrictions, draws: Any, seed: Any, level: float
) -> BootstrapTest:
    if len(given.matrix) != 1:
        raise ValueError(
            f"bootstrap_test takes one restriction, not {len(given.matrix)}. For several, use "
            'test under cov_type="jackknife"'
        )
    if not given.matrix.any():
        raise ValueError("the hypothesis restricts no term")
    draws = _checked_whole(draws, "draws", 1, _MOST_DRAWS)
    seed = _checked_whole(seed, "seed", 0, 2**64)
    if (draws + 1) * (1 - checked_level(level)) < 1 - 1e-9:
        raise ValueError(f"{draws} draws are too few for the level {level}. Use thousands")
    refitted = rows.refit(rows.table, Clustered(), "bootstrap_test")
    both = refitted.solution, rows.fit._solution
    pairs = ([norms(each) for each in both] for norms in (_residual_norms, _target_norms))
    tested = _tested_coordinates([refitted.regression, rows.fit._covariance.regression], given)
    rows.require_fitted(refitted.solution, "bootstrap_test", tested, *pairs)
    test, count = bootstrap(refitted.regression, refitted.refittable(), given, draws, seed, level)
    robust = rows.fit._robust
    if count and robust and rows.keys["clusters"] is None and count != robust.cluster_counts[0]:
        problem = f"it had {robust.cluster_counts[0]:,} clusters, and these have {count:,}"
        raise _other_rows("bootstrap_test", problem)
    return test


def _endogenous_values(fit: FitInference, table: Table) -> np.ndarray:
    """The last feature, less an origin that the intercept or the effects make up for."""
    terms = table.terms
    scaling = as_scaled_from(fit._fitted_coefficients.scaling, terms)
    picking = np.eye(1, terms, terms - 1) / scaling.scales[terms - 1]
    design = design_to_predict(Table(table.X, None, drops=table.drops))
    return np.asarray(design.apply(scaling, picking)[0])


def _is_as_strong(fit: FitInference, strength: float) -> bool:
    """Whether a first stage's F is the fit's. Huge ones are rounding, and NaN decides nothing."""
    found, own = 1 / (1 + np.array([strength, fit.first_stage_f[0]]))
    return not abs(found - own) > 1e-4 * own + 1e-9


def anderson_rubin(
    rows: GivenRows, first: FitInference, features: Table, level: float
) -> list[Interval]:
    """`features` are those of the `first` stage, for the same rows."""
    fit = rows.fit
    checked_level(level)
    slope, error, *_ = map(np.ravel, fit._row_of(fit._coefficient_table(), -1))
    if np.isnan(slope[0]) or not first.df_resid:
        return [(-np.inf, np.inf)]
    # A step of this size in the slope changes the residuals by about as much as they are.
    with np.errstate(divide="ignore", invalid="ignore"):
        step = np.fmin(np.divide(fit.sigma, first.sigma), np.sqrt(fit.nobs) * error)[0]
    if not step:  # a perfect fit
        return [(float(slope[0]), float(slope[0]))]
    (residuals,) = fit._apply(rows.table)
    moved = step * _endogenous_values(fit, rows.table)
    targets = from_array(np.array([residuals, moved, residuals + moved]).T, "y")
    drops = features.drops or bool(null_rows(features.factors) is not None)
    table = Table(features.X, targets, features.weights, drops, factors=features.factors)

    cov_type = fit._robust.cov_type if fit._robust else None
    refitted = rows.refit(table, cov_type, "anderson_rubin")
    norms = _target_norms(refitted.solution, about_zero=True)[:1], _residual_norms(fit._solution)
    rows.require_fitted(refitted.solution, "anderson_rubin", norms)
    covariance = Covariance(refitted.regression, refitted.errors(cov_type))
    tested = list(range(fit._width, refitted.solution.moments.terms))
    if not _is_as_strong(fit, first_stage_f(covariance, tested)[1]):
        raise _other_rows("anderson_rubin", "these have other instruments, keys or order")
    ends = slope[0] + step * np.array(accepted_steps(covariance, fit._width, level))
    return list(map(tuple, ends.tolist()))
