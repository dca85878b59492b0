"""Robust errors and influence in rational arithmetic. It never imports fastols.

X has full rank, and is an array or a tuple of columns. Rows of weight 0 are absent.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from gmpy2 import mpq as Fraction

from tests.exact import _reduce, _root
from tests.exact_eigenvalues import positive_part


def _fractions(column):
    return np.array([Fraction(value) for value in np.asarray(column).tolist()], dtype=object)


def _identity(size):
    return np.eye(size, dtype=int).astype(object)


def _cluster_products(pulls, keys):
    sums = {}
    for key, pull in zip(keys, pulls, strict=True):
        sums[key] = sums.get(key, 0) + pull
    totals = np.array(list(sums.values()))
    return totals.T @ totals * Fraction(len(sums), len(sums) - 1)


def inflation(cov):
    """The trace of the inverse of its correlations; infinite if it is singular."""
    size = len(cov)
    solved, pivots = _reduce(np.hstack([cov, _identity(size)]), size)
    if len(pivots) < size:
        return np.inf
    return float(min(abs(solved[:, size:].diagonal() @ cov.diagonal()), 10**99))


def smallest(own, alone):
    """Of a statistic under several cluster keys, and those under each alone.

    A repair that leaves the covariance singular makes `own` NaN, or huge and of either sign.
    """
    return float(np.min([*alone, np.nan_to_num(abs(own), nan=np.inf)]))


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
    centring: np.ndarray  # maps the estimates to those of the centred terms
    mean_squares: np.ndarray  # of those terms
    absorbed: int = 0  # the degrees of freedom of effects that are out of the columns already

    @property
    def df(self):
        return len(self.weights) - len(self.params) - self.absorbed

    @property
    def rss(self):
        return self.weights @ self.residuals**2

    def cov(self, cov_type="classical", clusters=None, lags=None):
        """The covariance of the estimates, as fractions. `clusters` is (n,) or (n, ways)."""
        n = len(self.weights)
        pulls = self.shares * self.residuals[:, None]
        if cov_type == "classical":
            return self.bread * self.rss / self.df
        if cov_type == "cluster":
            return self.repaired(self.unrepaired_cov(clusters))
        if cov_type in ("HC2", "HC3"):
            power = 1 if cov_type == "HC2" else 2
            factors = np.array([0 if h == 1 else (1 - h) ** -power for h in self.leverage], object)
            return (pulls.T * factors) @ pulls
        total = pulls.T @ pulls
        for lag in range(1, min(lags or 0, n - 1) + 1):
            lagged = pulls[lag:].T @ pulls[:-lag]
            total = total + (lagged + lagged.T) * (1 - Fraction(lag, lags + 1))
        return total * Fraction(n, self.df) if cov_type == "HC1" else total

    def unrepaired_cov(self, clusters):
        """The ways of clustering, less their pairs, plus their triples, and so on."""
        pulls = self.shares * self.residuals[:, None]
        keys = np.asarray(clusters).reshape(len(self.kept), -1)[self.kept]
        total = 0
        for size in range(1, keys.shape[1] + 1):
            for ways in combinations(keys.T.tolist(), size):
                total = total - (-1) ** size * _cluster_products(pulls, zip(*ways, strict=True))
        return total * Fraction(len(self.weights) - 1, self.df)

    def repaired(self, cov):
        """With the negative eigenvalues set to 0 on the centred, scaled terms."""
        centred = positive_part(self.centring @ cov @ self.centring.T, self.mean_squares)
        back = 2 * _identity(len(cov)) - self.centring
        return back @ centred @ back.T

    def stderr(self, cov_type="classical", clusters=None, lags=None):
        """NaN for a clustered variance in which real residuals cancel."""
        variances = self.cov(cov_type, clusters, lags).diagonal()
        errors = np.array([_root(abs(variance)) for variance in variances])
        if cov_type == "cluster":
            is_zero = self.unrepaired_cov(clusters).diagonal() == 0
            errors[is_zero & (self.cov("HC0").diagonal() > 0)] = np.nan
        return errors

    def statistic(self, first, cov):
        """F for the estimates from `first` on, whose covariance is `cov`."""
        tested = self.params[first:]
        solved, pivots = _reduce(np.column_stack([cov, tested]), len(tested))
        return float(tested @ solved[:, -1] / len(tested)) if len(pivots) == len(tested) else np.nan

    def wald(self, first, cov_type="classical", clusters=None, lags=None):
        """F for "the estimates from `first` on are 0"; NaN if their covariance is singular.

        That of several estimates is no larger than under any one cluster key.
        """
        own = self.statistic(first, self.cov(cov_type, clusters, lags)[first:, first:])
        if np.ndim(clusters) < 2 or len(self.params) - first == 1:
            return own
        return smallest(own, [self.wald(first, cov_type, key) for key in np.asarray(clusters).T])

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


def _centring(A, weights, is_centred):
    """A constant column, if there is one, takes the others' means."""
    centring = _identity(A.shape[1])
    means = weights @ A / weights.sum()
    mean_squares = weights @ A**2 / weights.sum()
    for j in np.flatnonzero((mean_squares == means**2) & is_centred):
        centring[j] = means / means[j]
        mean_squares -= means**2
        mean_squares[j] = means[j] ** 2
    return centring, mean_squares


def regress(X, y, weights=None, intercept=True, *, anchors=True):
    """With `anchors`, a constant column stands in for an absent intercept."""
    columns = list(X) if isinstance(X, tuple) else list(np.asarray(X).reshape(len(y), -1).T)
    w = _fractions(np.ones(len(y)) if weights is None else weights)
    kept = w > 0
    columns = [np.ones(len(y))] * bool(intercept) + columns
    A = np.column_stack([_fractions(np.asarray(column)[kept]) for column in columns])
    observed = _fractions(np.asarray(y)[kept])
    weighted = A * w[kept, None]
    terms = len(columns)
    solved, pivots = _reduce(np.hstack([weighted.T @ A, _identity(terms)]), terms)
    assert len(pivots) == terms, "the columns are dependent"
    bread = solved[:, terms:]
    shares = weighted @ bread
    params = observed @ shares
    leverage = (shares * A).sum(axis=1)
    residuals = observed - A @ params
    scaling = _centring(A, w[kept], intercept or anchors)
    return Regression(kept, w[kept], params, bread, shares, residuals, leverage, *scaling)


def fitted_values(X, y, weights=None, intercept=True):
    """As fractions, and 0 in the rows that are absent."""
    fit = regress(X, y, weights, intercept)
    fitted = np.zeros(len(y), object)
    fitted[fit.kept] = _fractions(np.asarray(y)[fit.kept]) - fit.residuals
    return fitted


def two_stages(exogenous, endogenous, instruments, y, weights=None, intercept=True):
    """Two-stage least squares, from three tuples of columns."""
    fitted = [fitted_values(exogenous + instruments, x, weights, intercept) for x in endogenous]
    second = regress((*exogenous, *fitted), y, weights, intercept)
    residuals = second.residuals
    for x, guess, slope in zip(endogenous, fitted, second.params[-len(fitted) :], strict=True):
        residuals = residuals - slope * (_fractions(x[second.kept]) - guess[second.kept])
    real = regress(exogenous + endogenous, y, weights, intercept, anchors=False)
    return replace(
        second, residuals=residuals, centring=real.centring, mean_squares=real.mean_squares
    )
