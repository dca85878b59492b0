"""Robust errors and influence in rational arithmetic. It never imports fastols.

X has full rank, and is an array or a tuple of columns. Rows of weight 0 are absent.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tests.exact import _reduce, _root


def _fractions(column):
    return np.array([Fraction(value) for value in np.asarray(column).tolist()], dtype=object)


def _roots(values):
    """NaN for a negative value, and for None, which stands for no value."""
    return np.array([np.nan if value is None or value < 0 else _root(value) for value in values])


def _cluster_products(pulls, keys):
    sums = {}
    for key, pull in zip(keys, pulls, strict=True):
        sums[key] = sums.get(key, 0) + pull
    totals = np.array(list(sums.values()))
    return totals.T @ totals * Fraction(len(sums), len(sums) - 1)


@dataclass
class Regression:
    """An exact fit. Arrays hold fractions, for the rows that are `kept`."""

    kept: np.ndarray
    weights: np.ndarray
    params: np.ndarray
    bread: np.ndarray  # (X'WX)⁻¹
    shares: np.ndarray  # (rows, terms): the estimates are `y @ shares`
    residuals: np.ndarray
    leverage: np.ndarray

    @property
    def df(self):
        return len(self.weights) - len(self.params)

    @property
    def rss(self):
        return self.weights @ self.residuals**2

    def cov(self, cov_type="classical", clusters=None, lags=None):
        """The covariance of the estimates, as fractions. `clusters` is (n,) or (n, 2)."""
        n = len(self.weights)
        pulls = self.shares * self.residuals[:, None]
        if cov_type == "classical":
            return self.bread * self.rss / self.df
        if cov_type == "cluster":
            return self._clustered(pulls, clusters) * Fraction(n - 1, self.df)
        if cov_type in ("HC2", "HC3"):
            power = 1 if cov_type == "HC2" else 2
            factors = np.array([0 if h == 1 else (1 - h) ** -power for h in self.leverage], object)
            return (pulls.T * factors) @ pulls
        total = pulls.T @ pulls
        for lag in range(1, min(lags or 0, n - 1) + 1):
            lagged = pulls[lag:].T @ pulls[:-lag]
            total = total + (lagged + lagged.T) * (1 - Fraction(lag, lags + 1))
        return total * Fraction(n, self.df) if cov_type == "HC1" else total

    def _clustered(self, pulls, clusters):
        keys = np.asarray(clusters).reshape(len(self.kept), -1)[self.kept]
        total = sum(_cluster_products(pulls, way.tolist()) for way in keys.T)
        if keys.shape[1] == 2:
            total = total - _cluster_products(pulls, map(tuple, keys.tolist()))
        return total

    def stderr(self, cov_type="classical", clusters=None, lags=None):
        """NaN for a negative variance, and for a clustered one in which real residuals cancel."""
        variances = self.cov(cov_type, clusters, lags).diagonal()
        errors = _roots(variances)
        if cov_type == "cluster":
            errors[(variances == 0) & (self.cov("HC0").diagonal() > 0)] = np.nan
        return errors

    def wald(self, first, cov_type="classical", clusters=None, lags=None):
        """F for "the estimates from `first` on are 0"; NaN if their covariance is singular."""
        tested = self.params[first:]
        cov = self.cov(cov_type, clusters, lags)[first:, first:]
        solved, pivots = _reduce(np.column_stack([cov, tested]), len(tested))
        return float(tested @ solved[:, -1] / len(tested)) if len(pivots) == len(tested) else np.nan

    def influence(self):
        """Leverage, studentised residual, Cook's distance and the external studentised residual.

        The shape is (4, kept rows). The last three are NaN at a leverage of 1.
        """
        out = np.full((4, len(self.weights)), np.nan)
        out[0] = self.leverage.astype(float)
        rss = self.rss
        for i, (w, r, h) in enumerate(
            zip(self.weights, self.residuals, self.leverage, strict=True)
        ):
            if h == 1 or rss == 0:
                continue
            sign = -1 if r < 0 else 1
            drop = w * r * r / (1 - h)  # in the rss, when the row is left out
            out[1, i] = sign * _root(drop * self.df / rss)
            out[2, i] = drop * self.df / rss * h / (1 - h) / len(self.params)
            if self.df > 1:
                rest = (rss - drop) / (self.df - 1)
                out[3, i] = sign * (_root(drop / rest) if rest else np.inf)
        return out


def regress(X, y, weights=None, intercept=True):
    columns = list(X) if isinstance(X, tuple) else list(np.asarray(X).reshape(len(y), -1).T)
    w = _fractions(np.ones(len(y)) if weights is None else weights)
    kept = w > 0
    columns = [np.ones(len(y))] * bool(intercept) + columns
    A = np.column_stack([_fractions(np.asarray(column)[kept]) for column in columns])
    observed = _fractions(np.asarray(y)[kept])
    weighted = A * w[kept, None]
    terms = len(columns)
    identity = np.eye(terms, dtype=int).astype(object)
    solved, pivots = _reduce(np.hstack([weighted.T @ A, identity]), terms)
    assert len(pivots) == terms, "the columns are dependent"
    bread = solved[:, terms:]
    shares = weighted @ bread
    params = observed @ shares
    leverage = (shares * A).sum(axis=1)
    return Regression(kept, w[kept], params, bread, shares, observed - A @ params, leverage)
