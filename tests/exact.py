"""Least squares in rational arithmetic. It never imports fastols."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def _as_integers(column):
    """A column's stored values as integers over one denominator."""
    fractions = [Fraction(value) for value in np.asarray(column).tolist()]
    denominator = max(f.denominator for f in fractions)
    return [f.numerator * (denominator // f.denominator) for f in fractions], denominator


def _gram(columns, weights):
    numerators, denominators = zip(*map(_as_integers, columns), strict=True)
    A, (w, per) = np.array(numerators, dtype=object), _as_integers(weights)
    products = (A * np.array(w, dtype=object)) @ A.T
    return products * Fraction(1, per) / np.outer(*[np.array(denominators, dtype=object)] * 2)


def _reduce(matrix, size):
    """Fraction-free Gauss-Jordan on a semidefinite matrix. Returns it reduced, and its pivots."""
    common = math.lcm(*(Fraction(value).denominator for value in matrix.flat))
    M = np.array([[int(value * common) for value in row] for row in matrix], dtype=object)
    pivots, previous = [], 1
    for j in range(size):
        if M[j, j]:
            row = M[j].copy()
            M = (M * row[j] - np.outer(M[:, j], row)) // previous
            M[j], previous = row, row[j]
            pivots.append(j)
    return M * Fraction(1, previous), pivots


def _root(value):
    """The square root of a fraction that may be out of a float's range."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** half), half)


@dataclass
class Exact:
    coef: np.ndarray
    intercept: float
    rank: int
    residual_norm: float
    spreads: np.ndarray  # of the features
    target_spread: float
    stderr: np.ndarray | None

    @property
    def rss(self):
        return self.residual_norm**2

    def error(self, coef):
        """The largest error in a scaled coefficient, relative to the largest of those or of y."""
        size = max([self.target_spread, *np.abs(self.coef * self.spreads)])
        return np.abs((coef - self.coef) * self.spreads).max(initial=0) / size


def solve(X, y, weights=None, intercept=True, ridge=0, errors=False):
    """The minimum-norm answer. X is an array, or a tuple of columns of different dtypes."""
    columns = list(X) if isinstance(X, tuple) else list(np.asarray(X).reshape(len(y), -1).T)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    p, G = len(columns), _gram([np.ones(len(y)), *columns, y], weights)
    total, means = G[0, 0], G[0, 1:] / G[0, 0] * int(intercept)
    C = G[1:, 1:] - total * np.outer(means, means)
    identity = np.eye(p, dtype=int).astype(object)
    system = [C[:p, :p] + Fraction(ridge) * identity, C[:p, p:], identity[:, : p * errors]]
    M, pivots = _reduce(np.hstack(system), p) if p else (np.zeros((0, 1), object), [])
    b, free = M[:, p], [j for j in range(p) if j not in pivots]
    if free:
        N = identity[:, free] - M[:, free]
        b = b - N @ _reduce(np.column_stack([N.T @ N, N.T @ b]), len(free))[0][:, -1]
    rss = C[p, p] - 2 * b @ C[:p, p] + b @ C[:p, :p] @ b
    rank, stderr = len(pivots) + int(intercept), None
    if errors:
        inverse, variance = M[:, p + 1 :], rss / (int((weights > 0).sum()) - rank)
        first = [1 / total + means[:p] @ inverse @ means[:p]] * int(intercept)
        stderr = np.array([_root(variance * v) for v in [*first, *inverse.diagonal()]])
    spreads = np.array([_root(v / total) for v in C.diagonal()])
    constant = float(means[p] - means[:p] @ b)
    return Exact(b.astype(float), constant, rank, _root(rss), spreads[:p], spreads[p], stderr)


def conditioned(rng, n, p, condition):
    """Centred columns of about unit spread, whose singular values span `condition`."""
    Z = rng.standard_normal((n, p))
    U, V = np.linalg.qr(Z - Z.mean(axis=0))[0], np.linalg.qr(rng.standard_normal((p, p)))[0]
    return U * np.geomspace(1, 1 / condition, p) @ V * math.sqrt(n)
