"""The estimates of many fits, and their inference, as arrays in the caller's order."""

from functools import cached_property

import numpy as np

from fastols._core.tables.arrays import read_only
from fastols._covariance.covariance import critical_value, t_statistics
from fastols._groups.many_results import Results
from fastols._inference.term_names import Names
from fastols._inputs.schema import Schema
from fastols._results.fit_inference import Coefficient
from fastols._windows.effective_rows import Decayed, DecayedDegrees, degrees_of


class ManyEstimates:
    """The part of `Fits` that needs no keys and no rows."""

    _results: Results
    _schema: Schema
    _decayed: Decayed | None

    __iter__ = None  # or else Python would iterate by fits[0], fits[1] and so on

    @property
    def _of_rows(self) -> np.ndarray | None:
        """Which of the distinct fits each of the caller's is, or -1; None if they are the same."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self._results.fits if self._of_rows is None else len(self._of_rows)

    def _in_order(self, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
        """Move a last axis over the distinct fits to the front, with one entry for each fit."""
        if (of_rows := self._of_rows) is None:
            values = values[..., : self._results.fits]
        elif not values.size:
            values = np.full((*values.shape[:-1], len(of_rows)), blank, values.dtype)
        else:
            values = values.take(of_rows, axis=-1, mode="wrap")
            values[..., self._rows_without_fit] = blank
        return np.moveaxis(values, -1, 0) if values.ndim > 1 else values

    @cached_property
    def _rows_without_fit(self) -> np.ndarray:
        return np.flatnonzero(np.less(self._of_rows, 0))  # type: ignore[arg-type]

    def _per_target(self, values: np.ndarray) -> np.ndarray:
        return read_only(self._in_order(values[0] if self._schema.one_target else values))

    def _by_term(self, values: np.ndarray) -> np.ndarray:
        """Reshape to (targets, terms, fits and padding). Term 0 is there with no intercept too."""
        return values.reshape(self._results.targets, 1 + self._width, -1)

    def _per_term(self, values: np.ndarray) -> np.ndarray:
        return self._per_target(values[:, 1 - self._schema.intercept :])

    def _where_known(self, values: np.ndarray) -> np.ndarray:
        """The values, with NaN where a fit lacks the levels that would determine them."""
        unknown = self._results.unknown
        return np.where(unknown != 0, np.nan, values) if len(unknown) else values

    @property
    def _width(self) -> int:
        return self._results.terms - 1

    @cached_property
    def _ranks(self) -> np.ndarray:
        results = self._results
        ranks = self._width + self._schema.intercept - results.shortfall
        return np.where(np.isnan(results.r2[0]), 0, ranks)[: results.fits]

    @cached_property
    def _degrees(self) -> DecayedDegrees:
        nobs = self._results.nobs[0, : self._results.fits]
        return degrees_of(nobs, self._ranks, self._decayed)

    @cached_property
    def _params(self) -> np.ndarray:
        return self._per_target(self._where_known(self._by_term(self._results.params)))

    @property
    def terms(self) -> tuple[str, ...]:
        """The names along the last axis of `params`: an added intercept, then the features."""
        return self._schema.terms(self._width)

    @property
    def params(self) -> np.ndarray:
        """The estimates, aligned with `terms`; NaN for a level that a fit's rows lack."""
        return self._params[..., 1 - self._schema.intercept :]

    @cached_property
    def stderr(self) -> np.ndarray:
        """The standard errors, under `cov_type`; NaN for what a fit cannot estimate."""
        if self._schema.penalty:
            raise ValueError("a ridge fit has no standard errors")
        errors = self._where_known(self._by_term(self._results.stderr))
        if self._decayed:
            errors = errors[..., : self._results.fits] * self._degrees.on_errors
        return self._per_term(errors)

    @property
    def tvalues(self) -> np.ndarray:
        """`params / stderr`; NaN where a perfect fit leaves both no more than rounding errors."""
        return t_statistics(self.params, self.stderr, self._rounding)

    @property
    def _rounding(self) -> np.ndarray:
        return self._per_term(self._by_term(self._results.rounding))

    @property
    def _identified_params(self) -> np.ndarray:
        """The estimates, with NaN for any that dependent columns leave undetermined."""
        if not self._results.is_flagged:
            return self.params
        return np.where(np.isnan(self._rounding), np.nan, self.params)

    @cached_property
    def df_resid(self) -> np.ndarray:
        """The residual degrees of freedom. With a half-life, those of the effective rows."""
        return read_only(self._in_order(self._degrees.df_resid))

    def _pvalues(self, tvalues: np.ndarray) -> np.ndarray:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.df_resid, -np.abs(tvalues).T).T)

    @property
    def pvalues(self) -> np.ndarray:
        """Two-sided, from t with `df_resid` degrees of freedom."""
        return self._pvalues(self.tvalues)

    def _half_widths(self, stderr: np.ndarray, level: float) -> np.ndarray:
        df, places = np.unique(self.df_resid, return_inverse=True)
        return np.asarray((critical_value(df, level)[places] * stderr.T).T)

    def conf_int(self, *, level: float = 0.95) -> np.ndarray:
        """The lower and upper limit of each of `params`, on a new last axis."""
        half = self._half_widths(self.stderr, level)
        return np.stack([self.params - half, self.params + half], axis=-1)

    def __getitem__(self, term: str) -> Coefficient:
        """One of `terms`, by name: as `Fit` gives it, but each field has a value for each fit."""
        j = Names(self.terms).place(term, KeyError)
        estimates = self._identified_params[..., j].copy()
        stderr = estimates * np.nan if self._schema.penalty else self.stderr[..., j].copy()
        tvalues = t_statistics(estimates, stderr, self._rounding[..., j])
        half = self._half_widths(stderr, 0.95)
        pvalues = self._pvalues(tvalues)
        return Coefficient(estimates, stderr, tvalues, pvalues, estimates - half, estimates + half)

    def __contains__(self, term: object) -> bool:
        return isinstance(term, str) and bool(Names(self.terms).matches(term))

    @property
    def coef(self) -> np.ndarray:
        """The coefficients of the features."""
        return self._params[..., 1:]

    @property
    def intercept(self) -> np.ndarray:
        """The intercepts; 0 if none was added."""
        return self._params[..., 0]

    @cached_property
    def sigma(self) -> np.ndarray:
        """The residual standard deviations."""
        sigma = self._results.sigma[:, : self._results.fits]
        return self._per_target(sigma * self._degrees.on_sigma if self._decayed else sigma)

    @cached_property
    def r2(self) -> np.ndarray:
        """R², as `Fit.r2` defines it."""
        return self._per_target(self._results.r2)

    @cached_property
    def nobs(self) -> np.ndarray:
        """The number of rows in each fit."""
        return read_only(self._in_order(self._results.nobs[0].astype(np.int64), blank=0))

    @cached_property
    def rank(self) -> np.ndarray:
        """The number of independent terms; 0 where there is no fit."""
        return read_only(self._in_order(self._ranks, blank=0))
