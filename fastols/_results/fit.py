"""The result of a linear fit: estimates, inference, and the ways out."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastols._designs.sparse import design_of
from fastols._inference import influence, intervals, units
from fastols._inference.covariance import Covariance
from fastols._inference.f_test import FTest, overall_f_test
from fastols._inference.robust.result import Robust
from fastols._results import storage, text
from fastols._results.estimates import FitEstimates
from fastols._results.frames import make_frame

_METHODS = {"nnls": "non-negative least squares"}  # what errors call a solver that is no descent


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitEstimates):
    """A fitted linear model. It is frozen and picklable, and keeps no reference to the rows.

    With a `y` of k columns, estimates gain a first axis of length k. Inference is computed on first
    use. It is NaN for what cannot be estimated, and raises after a ridge or gradient descent.
    """

    _robust: Robust | None = None

    @property
    def _has_errors(self) -> bool:
        return self._regression.has_errors and not self._schema.ridge

    def _require_errors(self) -> None:
        if not self._has_errors:
            iterated = _METHODS.get(self.solver, "gradient descent")
            method = "a ridge" if self._schema.ridge else iterated
            raise ValueError(f"a fit by {method} has no standard errors, intervals or tests")

    @cached_property
    def _covariance(self) -> Covariance:
        self._require_errors()
        return Covariance(self._regression, self._robust)

    @cached_property
    def _f_test(self) -> FTest:
        return overall_f_test(self._covariance)

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._robust.cov_type.name if self._robust else "classical"

    @property
    def stderr(self) -> np.ndarray:
        """The standard errors, aligned with `terms`."""
        return self._per_term(self._covariance.stderr)

    @property
    def tvalues(self) -> np.ndarray:
        """`params / stderr`; NaN where both are 0 to within the fit's rounding error."""
        return self._per_term(self._covariance.tvalues).copy()

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided, from t with `df_resid` degrees of freedom, or one less than the clusters."""
        return self._covariance.pvalues(self.tvalues)

    @property
    def cov(self) -> np.ndarray:
        """The covariance matrix of `params`."""
        return self._per_term(self._covariance.matrix[:, 1 - self._schema.intercept :])

    def conf_int(self, *, level: float = 0.95) -> np.ndarray:
        """The lower and upper limit of each of `params`, on a new last axis."""
        half = self._covariance.critical_value(level) * self.stderr
        return np.stack([self.params - half, self.params + half], axis=-1)

    @property
    def sigma(self) -> Any:
        """The residual standard deviation, at weight 1."""
        sigma = np.sqrt(self._regression.residual_variance)
        return self._per_target(units.unscale_sigma(self._solution, sigma))

    @property
    def adj_r2(self) -> Any:
        """R², adjusted for the degrees of freedom."""
        ratio = (self.nobs - self._solution.is_centred) / self.df_resid if self.df_resid else np.nan
        return self._per_target(1 - (1 - self._r2) * ratio)

    @property
    def fvalue(self) -> Any:
        """F for "no feature matters"; the Wald statistic under a robust `cov_type`."""
        return self._per_target(self._f_test.statistic)

    @property
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        return self._per_target(self._f_test.pvalue)

    def _criterion(self, cost: float) -> Any:
        self._require_errors()
        logs = units.unscale_log_rss(self._solution) + np.log(2 * np.pi / self.nobs)
        return self._per_target(self.nobs * (logs + 1) + cost * self.rank)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, counting `rank` parameters."""
        return self._criterion(2.0)

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, counting `rank` parameters."""
        return self._criterion(np.log(self.nobs))

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction"
    ) -> np.ndarray:
        """Lower and upper limits, (n, 2) or (n, k, 2).

        They hold a new observation of weight 1 for "prediction", and the mean for "confidence".
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
        design = design_of(self._features(X))
        half = self._per_row(
            intervals.half_widths(design, self._covariance, level, kind == "prediction")
        )
        centre = self._per_row(design.apply(self._solution.scaling, self._solution.slopes))
        return np.stack([centre - half, centre + half], axis=-1)

    def influence(self, X: Any, y: Any, *, weights: Any = None) -> influence.Influence:
        """The leverage, studentised residuals and Cook's distance of the fitted rows."""
        if self._schema.weighted and weights is None:
            raise ValueError("this fit has weights: pass them as weights=")
        table = self._observed(X, y, weights)
        self._require_errors()
        design = design_of(table)
        if table.weights and table.rows:
            design.survey()
        leverage, *others = influence.influence(design, self._regression)
        return influence.Influence(leverage, *map(self._per_row, others))

    def _coefficient_table(self) -> dict[str, np.ndarray]:
        """Columns of shape (targets, terms)."""
        columns = {"estimate": self.params}
        if self._has_errors:
            limits = self.conf_int()
            columns |= {"stderr": self.stderr, "t": self.tvalues, "p": self.pvalues}
            columns |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        return {name: np.atleast_2d(values) for name, values in columns.items()}

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each term, with 95% limits, in "pandas", "polars" or "pyarrow".

        The default is the library that the input came in, else pandas.
        """
        targets = self._schema.targets(len(self._solution.rss))
        terms = self.terms
        labels = [
            ("target", np.repeat(targets, len(terms))),
            ("term", np.tile(terms, len(targets))),
        ]
        numbers = [(name, values.ravel()) for name, values in self._coefficient_table().items()]
        return make_frame(
            labels[self._schema.one_target :] + numbers, backend, self._schema.backend
        )

    def summary(self) -> text.Report:
        """The regression table: text that also shows as HTML in a notebook."""
        return text.summarise(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, for `fastols.load`. On failure an existing file stays whole."""
        storage.write(path, self._solution, self._schema, self._robust)

    def __repr__(self) -> str:
        quality = f"r2={self.r2:.4f}" if self._schema.one_target else f"targets={len(self.r2)}"
        return f"Fit(nobs={self.nobs}, features={self._width}, {quality}, solver={self.solver!r})"


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It predicts and reports the same bits."""
    return Fit(*storage.read(path))
