"""The regression on all the dummies, in rational arithmetic. It never imports fastols."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from gmpy2 import mpq as Fraction
from scipy.linalg import null_space

from tests import exact, exact_inference
from tests.exact_inference import _fractions


def without_singletons(factors, is_fitted):
    """Flags the rows that are left once those alone in a level are dropped, again and again."""
    while True:
        is_left = is_fitted.copy()
        for keys in factors:
            counts = Counter(keys[is_fitted].tolist())
            is_left &= np.array([counts[key] > 1 for key in keys.tolist()])
        if (is_left == is_fitted).all():
            return is_left
        is_fitted = is_left


def _dummies(keys):
    return (keys[:, None] == np.unique(keys)).astype(float)


def counted_degrees(factors):
    """Their levels, less the rank of all the relations between two factors' dummies.

    That is the documented count, unless four or more factors each share parts with several others.
    """
    blocks = list(map(_dummies, factors))
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    relations = [np.zeros((len(owners), 1))]
    for j, k in combinations(range(len(blocks)), 2):
        null = null_space(np.hstack([blocks[j], blocks[k]]), rcond=1e-9)
        relations.append(np.eye(len(owners))[:, np.isin(owners, [j, k])] @ null)
    return len(owners) - int(np.linalg.matrix_rank(np.hstack(relations), tol=1e-9))


def _is_within(keys, groups):
    """Whether all the rows of each key are in one group."""
    return len({*zip(keys, groups, strict=True)}) == len({*keys})


def clustered_degrees(factors, clusters):
    """Factors count unless they are nested in a column of `clusters`, or another contains them."""
    counted = [
        own
        for own in factors
        if not any(_is_within(own, way) for way in clusters.T.tolist())
        and not any(_is_within(other, own) and not _is_within(own, other) for other in factors)
    ]
    return counted_degrees(counted) if counted else 1


@dataclass
class _WithEffects(exact_inference.Regression):
    free_effects: int = 0

    @property
    def df(self):
        return super().df - self.free_effects


class DummyRegression:
    """X is (n, p) or a tuple of columns. Results are for the rows that are `kept`."""

    def __init__(self, X, y, factors, weights=None):
        weights = np.ones(len(y)) if weights is None else np.asarray(weights)
        self.kept = without_singletons(factors, weights > 0)
        self.nobs = int(self.kept.sum())
        self.singletons = int((weights > 0).sum()) - self.nobs
        self.weights = weights[self.kept]
        self.codes = [np.unique(keys[self.kept], return_inverse=True)[1] for keys in factors]
        self.raw = [np.asarray(column)[self.kept] for column in (*exact._columns(X, len(y)), y)]

    @cached_property
    def absorbed(self):
        return counted_degrees(self.codes)

    @cached_property
    def within(self):
        """The features and then y, each less its least-squares fit on the dummies."""
        firsts = np.cumsum([0, *(own.max() + 1 for own in self.codes)])
        rows = np.column_stack(self.codes) + firsts[:-1]
        levels = firsts[-1]
        values = np.column_stack([_fractions(column) for column in self.raw])
        equations = np.zeros((levels, levels + len(self.raw)), object)
        for own, weight, row in zip(rows, _fractions(self.weights), values, strict=True):
            equations[np.ix_(own, own)] += weight
            equations[own, levels:] += weight * row
        effects = exact._reduce(equations, levels)[0][:, levels:]
        return tuple((values - effects[rows].sum(axis=1)).T)

    def solve(self, ridge=0):
        *X, y = self.within
        return exact.solve(tuple(X), y, self.weights, intercept=False, ridge=ridge, errors=True)

    @cached_property
    def answer(self):
        return self.solve()

    @property
    def df_resid(self):
        return max(self.nobs - self.answer.rank - self.absorbed, 0)

    @property
    def r2(self):
        total = exact.solve((), self.raw[-1], self.weights).total_norm
        return 1 - (self.answer.residual_norm / total) ** 2 if total else 1.0

    @cached_property
    def regression(self):
        """At full rank. Its leverage is that of the whole model if there is one factor."""
        *X, y = self.within
        found = exact_inference.regress(tuple(X), y, self.weights, intercept=False)
        totals = Counter()
        for level, weight in zip(self.codes[0], found.weights, strict=True):
            totals[level] += weight
        found.leverage += found.weights / [totals[level] for level in self.codes[0]]
        return _WithEffects(**vars(found), free_effects=self.absorbed)

    def cov(self, cov_type="classical", clusters=None, lags=None):
        if clusters is None:
            return self.regression.cov(cov_type, lags=lags)
        clusters = np.reshape(clusters, (len(self.kept), -1))[self.kept]
        df = self.df_resid
        factor = Fraction(df, df + self.absorbed - clustered_degrees(self.codes, clusters))
        return self.regression.cov(cov_type, clusters) * factor

    def stderr(self, **options):
        return np.array([exact._root(variance) for variance in self.cov(**options).diagonal()])

    def influence(self):
        """As `exact_inference.Regression.influence`, with one factor."""
        measures = self.regression.influence()
        measures[2] *= self.answer.rank / (self.answer.rank + self.absorbed)
        return measures

    @property
    def residuals(self):
        return self.regression.residuals.astype(float)


def assert_same_fit(fit, truth):
    """The first promise on the within columns, the counts, and the sums of squares."""
    answer = truth.answer
    assert answer.error(fit.coef) <= 1e-11
    assert fit.nobs == truth.nobs
    assert fit.n_singletons == truth.singletons
    assert fit.rank == answer.rank
    assert fit.df_resid == truth.df_resid
    np.testing.assert_allclose([fit.r2, fit.r2_within], [truth.r2, answer.r2], rtol=0, atol=1e-9)
    if truth.df_resid and answer.residual_norm:
        np.testing.assert_allclose(fit.sigma, answer.residual_norm / truth.df_resid**0.5, rtol=1e-8)
