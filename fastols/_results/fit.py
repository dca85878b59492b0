"""The result of a linear fit: estimates, inference, and the ways out."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastols import _rows
from fastols._designs.choice import design_of
from fastols._inference import influence, intervals, units
from fastols._inference.covariance import Covariance
from fastols._inference.f_test import overall_f_test
from fastols._inference.hypotheses import linear_test
from fastols._inference.robust.result import Robust
from fastols._inference.wald import FTest
from fastols._inputs.encoding.reading import as_columns
from fastols._inputs.sources import column_names
from fastols._inputs.table import Table, as_doubles
from fastols._results import single_target, storage, text
from fastols._results.estimates import FitEstimates
from fastols._results.frames import make_frame
from fastols._results.hypothesis import read_hypothesis
from fastols._results.names import Names, columns_of_term
from fastols._results.side_by_side import MaketablesPlugin

_METHODS = {"nnls": "non-negative least squares"}  # what errors call a solver that is no descent


class Coefficient(NamedTuple):
    """One row of the regression table, with 95% limits. With k targets, each field is (k,)."""

    estimate: Any
    stderr: Any
    t: Any
    p: Any
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitEstimates, MaketablesPlugin):
    """A fitted linear model. It is frozen and picklable, and keeps no reference to the rows.

    With a `y` of k columns, estimates gain a first axis of length k. Inference is computed on first
    use. It is NaN for what cannot be estimated, and raises after a ridge or gradient descent.
    """

    _robust: Robust | None = None

    __iter__ = None  # or else Python would iterate by fit[0], fit[1] and so on

    @cached_property
    def _names(self) -> Names:
        return Names(self.terms)

    @property
    def _is_identified(self) -> np.ndarray:
        """Flags the `terms` whose estimate is the same in every least-squares solution."""
        return ~np.isnan(units.estimate_factors(self._solution)[0, 1 - self._schema.intercept :])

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
    def df_test(self) -> int:
        """The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters."""
        return self._covariance.df

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided, from t with `df_test` degrees of freedom."""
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

    def __getitem__(self, term: str) -> Coefficient:
        """One of `terms`, by name. Without standard errors, all but its estimate are NaN."""
        j = self._names.place(term, KeyError)
        columns = self._coefficient_table()
        unknown = np.full_like(columns["estimate"], np.nan)
        found = (columns.get(name, unknown)[:, j].copy() for name in Coefficient._fields)
        return Coefficient(*map(self._per_target, found))

    def __contains__(self, term: object) -> bool:
        return isinstance(term, str) and bool(self._names.matches(term))

    def test(self, R: Any, q: Any = None) -> FTest:
        """The F test of linear restrictions, under the fit's `cov_type`, for each target.

        Parameters
        ----------
        R : str, or array of shape (restrictions, terms)
            Equations in the names of `terms`, such as "educ = 0.1, exper + tenure = 0". Or the
            matrix in `R @ params = q`.
        q : number or array of shape (restrictions,) or (targets, restrictions), default 0

        Returns
        -------
        A record of `statistic`, `pvalue`, `df` and `df_denom`. A restriction that follows from the
        others does not count in `df`. The first two are NaN if a restriction is not estimable, or
        their covariance is singular.
        """
        covariance = self._covariance
        given = read_hypothesis(R, q, self._names, np.atleast_2d(self.params).shape)
        if not self._schema.intercept:
            given = given._replace(matrix=np.pad(given.matrix, ((0, 0), (1, 0))))
        found = linear_test(covariance, given)
        return found._replace(
            statistic=self._per_target(found.statistic), pvalue=self._per_target(found.pvalue)
        )

    def test_term(self, term: str) -> FTest:
        """`test` that all of a term's columns are 0, such as the dummies of "region" or "a:b"."""
        columns = columns_of_term(term, self._schema, self._names)
        return self.test(np.equal.outer(columns, range(len(self.terms))))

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

    def _new_weights(self, X: Any, features: Table, weights: Any) -> np.ndarray:
        if isinstance(weights, int | float | np.number):
            weights = np.full(features.rows, weights)
        source = _rows.weights_of(as_columns(X), weights)
        assert source is not None
        table = Table(features.X, None, source, features.drops)
        if table.rows:
            design_of(table).survey()  # raises for a bad weight
        return as_doubles(source)

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction", weights: Any = None
    ) -> np.ndarray:
        """Lower and upper limits, (n, 2) or (n, k, 2).

        They hold a new observation for "prediction", and the mean for "confidence". A new
        observation has the variance `sigma ** 2 / weights`. Those are one number, one for each row
        or the name of a column of X, and by default 1.
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
        features = self._features(X)
        weights = 1.0 if weights is None else self._new_weights(X, features, weights)
        design = design_of(features)
        of_new_rows = weights if kind == "prediction" else None
        half = self._per_row(intervals.half_widths(design, self._covariance, level, of_new_rows))
        centre = self._per_row(design.apply(self._solution.scaling, self._solution.slopes))
        return np.stack([centre - half, centre + half], axis=-1)

    def _weights_in(self, X: Any) -> str | None:
        """The name of the fitted weights, if the frame X has them."""
        name = self._schema.weights_name
        return name if name in (column_names(X) or ()) else None

    def influence(self, X: Any, y: Any = None, *, weights: Any = None) -> influence.Influence:
        """The leverage, studentised residuals and Cook's distance of the fitted rows."""
        weights = self._weights_in(X) if weights is None else weights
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

    def to_list(self) -> list["Fit"]:
        """A fit for each target. This is how maketables gives each a column."""
        if self._schema.one_target:
            return [self]
        targets = len(self._solution.rss)
        return [
            Fit(
                single_target.solution_of_target(self._solution, t),
                single_target.schema_of_target(self._schema, t, targets),
                self._robust and single_target.robust_of_target(self._robust, t),
            )
            for t in range(targets)
        ]

    def summary(self, *, full: bool = False) -> text.Report:
        """The regression table: text that also shows as HTML in a notebook.

        A long table is folded, mainly by leaving out levels, unless it is to be `full`.
        """
        return text.summarise(self, full)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, for `fastols.load`. On failure an existing file stays whole."""
        storage.write(path, self._solution, self._schema, self._robust)

    def __repr__(self) -> str:
        quality = f"r2={self.r2:.4f}" if self._schema.one_target else f"targets={len(self.r2)}"
        return f"Fit(nobs={self.nobs}, features={self._width}, {quality}, solver={self.solver!r})"


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It predicts and reports the same bits."""
    return Fit(*storage.read(path))
