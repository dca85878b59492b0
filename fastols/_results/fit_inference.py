"""A fit's standard errors, tests and information criteria."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastols._core.checks import SOLVERS
from fastols._core.tables.arrays import read_only
from fastols._covariance.covariance import Covariance, Robust
from fastols._covariance.matrix_products import estimate_factors
from fastols._formula.terms import Term, name_of
from fastols._inference import units
from fastols._inference.combinations import combination_table
from fastols._inference.f_test import overall_f_test
from fastols._inference.hypotheses import linear_test
from fastols._inference.hypothesis_text import read_combination, read_hypothesis
from fastols._inference.restrictions import Restrictions
from fastols._inference.term_names import Names, find_term, formula_terms
from fastols._inference.term_tests import term_test
from fastols._inference.wald import FTest
from fastols._instruments.diagnostics import ChiSquareTest, Instruments
from fastols._results.fit_estimates import FitEstimates

_SOLVER_WORDS = {
    "nnls": "non-negative least squares"
}  # what errors call a solver that is no descent


class Coefficient(NamedTuple):
    """One row of the regression table, with 95% limits. With k targets, each field is (k,)."""

    estimate: Any
    stderr: Any
    t: Any
    p: Any
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False, repr=False)
class FitInference(FitEstimates):
    """The part of `Fit` that reports on its terms, and reads no rows."""

    _robust: Robust | None = None

    __iter__ = None  # or else Python would iterate by fit[0], fit[1] and so on

    @cached_property
    def _names(self) -> Names:
        return Names(self.terms)

    @property
    def _is_identified(self) -> np.ndarray:
        """Flags the `terms` whose estimate is the same in every least-squares solution."""
        return ~np.isnan(estimate_factors(self._solution)[0, 1 - self._schema.intercept :])

    @property
    def _is_centred(self) -> bool:
        return self._solution.is_centred or self._effects is not None

    @property
    def _parameters(self) -> int:
        return self.rank + self._regression.absorbed

    @property
    def _has_errors(self) -> bool:
        return self._regression.has_errors and not self._schema.penalty

    def _require_errors(self) -> None:
        if not self._has_errors:
            iterated = _SOLVER_WORDS.get(self.solver, "gradient descent")
            penalty = self._schema.penalty
            method = penalty.method if penalty else iterated
            if not penalty and self.solver in SOLVERS:
                raise ValueError(
                    "this fit was saved with inference=False, so it has no standard errors"
                )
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
        """The degrees of freedom of t and F: `df_resid`, or the clusters or times less 1."""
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
        ratio = (self.nobs - self._is_centred) / self.df_resid if self.df_resid else np.nan
        return self._per_target(1 - (1 - self._r2) * ratio)

    @property
    def fvalue(self) -> Any:
        """F for "no feature matters"; the Wald statistic under a robust `cov_type`."""
        return self._per_target(self._f_test.statistic)

    @property
    def f_pvalue(self) -> Any:
        """The p-value of `fvalue`."""
        return self._per_target(self._f_test.pvalue)

    def _require_instruments(self) -> Instruments:
        if self._instruments is None:
            raise AttributeError("only a fit by fastols.iv has instruments to test")
        return self._instruments

    @property
    def first_stage_f(self) -> np.ndarray:
        """For each endogenous term, the F of the instruments under the fit's `cov_type`.

        Those terms are the last of `terms`.
        """
        return read_only(self._require_instruments().first_stage_f)

    @property
    def conditional_f(self) -> np.ndarray:
        """Like `first_stage_f`, for what the instruments explain beyond the other endogenous terms.

        This is Sanderson and Windmeijer's F. With one endogenous term the two are the same.
        """
        if (statistics := self._require_instruments().conditional_f) is None:
            raise ValueError("this fit was saved by fastols 0.2, with no conditional F. Fit again")
        return read_only(statistics)

    @property
    def overidentification(self) -> ChiSquareTest:
        """Sargan's test that the instruments agree: a record of `statistic`, `pvalue` and `df`.

        The first two are NaN if there are no more instruments than endogenous terms.
        """
        statistic, pvalue, df = self._require_instruments().overidentification()
        return ChiSquareTest(self._per_target(statistic), self._per_target(pvalue), df)

    def __getitem__(self, term: str) -> Coefficient:
        """One of `terms`, by name. It is all NaN if dependent columns leave it unidentified.

        Without standard errors, all but its estimate are NaN.
        """
        j = self._names.place(term, KeyError)
        return self._row_of(self._coefficient_table(), j)

    def _row_of(self, table: dict[str, np.ndarray], j: int) -> Coefficient:
        unknown = np.full_like(table["estimate"], np.nan)
        found = (table.get(name, unknown)[:, j].copy() for name in Coefficient._fields)
        return Coefficient(*map(self._per_target, found))

    def __contains__(self, term: object) -> bool:
        return isinstance(term, str) and bool(self._names.matches(term))

    def _on_all_terms(self, given: Restrictions) -> Restrictions:
        """Restrictions on `terms`, with a column for the intercept even if none was fitted."""
        padding = (0, 0), (1 - self._schema.intercept, 0)
        return given._replace(matrix=np.pad(given.matrix, padding))

    def _combination_table(self, given: Restrictions) -> dict[str, np.ndarray]:
        covariance = self._covariance if self._has_errors else None
        return combination_table(self._solution, covariance, given)

    def estimate(self, combination: Any) -> Coefficient:
        """A sum of the terms, such as "educ + educ:black", with its error under `cov_type`.

        It may also be given as a multiplier for each of `terms`. The result is like that of
        `fit["educ"]`, and NaN if dependent columns leave the sum unidentified.
        """
        given = read_combination(combination, self._names, np.atleast_2d(self.params).shape)
        return self._row_of(self._combination_table(self._on_all_terms(given)), 0)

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
        return self._test_per_target(linear_test(covariance, self._on_all_terms(given)))

    def _test_per_target(self, test: FTest) -> FTest:
        statistic = self._per_target(test.statistic)
        return test._replace(statistic=statistic, pvalue=self._per_target(test.pvalue))

    def test_term(self, term: str) -> FTest:
        """`test` that a term of the formula, such as "region" or "a:b", adds nothing.

        It is the Type II test: the term is compared with those that do not contain it, so no
        choice of base levels matters. Any one of `terms` can be tested too.
        """
        return self._test_of_term(find_term(term, self._schema, self._names))

    def _test_of_term(self, term: Term | int) -> FTest:
        encoding = self._schema.encoding
        if encoding is None or isinstance(term, int):
            return self._test_columns([term])
        if not (columns := formula_terms(self._schema)[term]):
            name = name_of(term)
            raise ValueError(f"the term {name!r} has no column to test: it has only its base level")
        test = term_test(self._covariance, encoding, term)
        return self._test_per_target(test) if test else self._test_columns(columns)

    def _test_columns(self, columns: list[Any]) -> FTest:
        return self.test(np.equal.outer(columns, range(len(self.terms))))

    def _criterion(self, cost: float) -> Any:
        self._require_errors()
        logs = units.unscale_log_rss(self._solution) + np.log(2 * np.pi / self.nobs)
        criterion = self.nobs * (logs + 1) + cost * self._parameters
        return self._per_target(criterion * np.nan if self._instruments else criterion)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, counting `rank` and any effects; NaN with instruments."""
        return self._criterion(2.0)

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, counting `rank` and any effects; NaN with instruments."""
        return self._criterion(np.log(self.nobs))

    def _coefficient_table(self) -> dict[str, np.ndarray]:
        """Columns of shape (targets, terms). An estimate that is not unique is NaN."""
        columns = {"estimate": np.where(self._is_identified, self.params, np.nan)}
        if self._has_errors:
            limits = self.conf_int()
            columns |= {"stderr": self.stderr, "t": self.tvalues, "p": self.pvalues}
            columns |= {"lower": limits[..., 0], "upper": limits[..., 1]}
        return {name: np.atleast_2d(values) for name, values in columns.items()}

    def _table_columns(
        self, terms: Any, numbers: dict[str, np.ndarray], keys: Iterable[tuple[str, Any]] = ()
    ) -> list[tuple[str, Any]]:
        """The columns of a frame with a row for each target and term."""
        targets = self._schema.targets(len(self._solution.rss))
        labels = [
            ("target", np.repeat(targets, len(terms))),
            ("term", np.tile(terms, len(targets))),
        ]
        flat = [(name, values.ravel()) for name, values in numbers.items()]
        return [*labels[self._schema.one_target :], *keys, *flat]
