"""Least squares in rational arithmetic. It never imports fastols.

GMP's fractions are many times as fast as Python's.
"""

import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import lcm, mpz
from gmpy2 import mpq as Fraction


def _as_integers(column):
    """A column's stored values as integers over one denominator."""
    ratios = [value.as_integer_ratio() for value in np.asarray(column).tolist()]
    denominator = math.lcm(*{below for _, below in ratios})
    return [above * (denominator // below) for above, below in ratios], denominator


def _columns(X, rows):
    return list(X) if isinstance(X, tuple) else list(np.asarray(X).reshape(rows, -1).T)


def _gram(columns, weights, copies):
    numerators, denominators = zip(*map(_as_integers, columns), strict=True)
    A, (w, per) = np.array(numerators, dtype=object), _as_integers(weights)
    products = (A * (np.array(w, dtype=object) * copies.astype(object))) @ A.T
    return products * Fraction(1, per) / np.outer(*[np.array(denominators, dtype=object)] * 2)


def _reduce(matrix, size):
    """Fraction-free Gauss-Jordan on a semidefinite matrix. Returns it reduced, and its pivots."""
    common = lcm(*(Fraction(value).denominator for value in matrix.flat))
    M = np.array([[mpz(value * common) for value in row] for row in matrix], dtype=object)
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
    nobs: int
    residual_norm: float
    total_norm: float  # of y: about its mean if the model can fit a constant, else about 0
    basis: list[int]  # features that are independent, and span them all
    means: np.ndarray  # of the features, unrounded; 0 without an intercept
    spreads: np.ndarray  # of the features
    target_spread: float
    total_weight: Fraction
    fractions: np.ndarray  # the intercept and the coefficients, unrounded
    unit_stderr: np.ndarray | None = None  # if sigma were 1; NaN for terms with no estimate
    condition: float | None = None  # of the centred, scaled features that are independent

    @property
    def rss(self):
        return self.residual_norm**2

    @property
    def sigma(self):
        spare = self.nobs - self.rank
        return self.residual_norm / math.sqrt(spare) if spare > 0 else math.nan

    @property
    def stderr(self):
        return self.sigma * self.unit_stderr

    @property
    def r2(self):
        return 1 - (self.residual_norm / self.total_norm) ** 2 if self.total_norm else 1.0

    @property
    def size(self):
        """The largest scaled coefficient, or the spread of y."""
        return max([self.target_spread, *np.abs(self.coef * self.spreads)])

    def error(self, coef):
        """The largest error in a scaled coefficient, relative to `size`."""
        return np.abs((coef - self.coef) * self.spreads).max(initial=0) / self.size

    def predict(self, columns):
        """The predictions for a tuple of columns."""
        cells = np.array([[Fraction(value) for value in c.tolist()] for c in columns], object)
        return (self.fractions[0] + self.fractions[1:] @ cells).astype(float)


def _lone_constant(G):
    """Which feature is the only one that is constant and not 0, as a mask."""
    sums = G[0, 1:-1]
    constant = (G.diagonal()[1:-1] * G[0, 0] == sums * sums) & (sums != 0)
    return constant & (constant.sum() == 1)


def _fits_constant(G):
    """Whether some sum of the features is 1 in every row."""
    order = [*range(1, len(G) - 1), 0]
    return len(order) - 1 not in _reduce(G[np.ix_(order, order)], len(order))[1]


def _condition(C, inverse):
    """From the largest eigenvalues of the correlations and their inverse, which rounding spares."""
    roots = np.array([Fraction(_root(v)) for v in C.diagonal()], object)
    scales = np.outer(roots, roots)
    norms = [np.linalg.norm(M.astype(float), 2) for M in (C / scales, inverse * scales)]
    return math.sqrt(math.prod(norms))


def _unit_errors(inverse, null_space, means, total, varies):
    """Of the intercept and the coefficients. A term that a dependence can move has none.

    A feature that never `varies` is held at 0, and so does not move the intercept.
    """
    factors = [1 / total + means @ inverse @ means, *inverse.diagonal()]
    moves = np.vstack([(means * varies) @ null_space, null_space]).astype(bool).any(axis=1)
    return np.where(moves, np.nan, [_root(factor) for factor in factors])


def solve(X, y, weights=None, intercept=True, ridge=0, errors=False, *, anchors=False, copies=1):
    """The minimum-norm answer. X is an array, or a tuple of columns of different dtypes.

    `errors` adds `stderr` and `condition`. With `anchors`, a lone constant column stands in for an
    absent intercept, and is left out of the norm. `copies` says how often each row occurs.
    """
    columns = _columns(X, len(y))
    weights = np.ones(len(y)) if weights is None else np.asarray(weights)
    copies = np.broadcast_to(copies, len(y))
    p = len(columns)
    G = _gram([np.ones(len(y)), *columns, y], weights, copies)
    total = G[0, 0]
    means = G[0, 1:] / total * int(intercept)
    C = G[1:, 1:] - total * np.outer(means, means)

    identity = np.eye(p, dtype=int).astype(object)
    penalised = C[:p, :p] + Fraction(ridge) * identity
    system = np.hstack([penalised, C[:p, p:], identity[:, : p * errors]])
    M, pivots = _reduce(system, p) if p else (np.zeros((0, 1), object), [])
    free = [j for j in range(p) if j not in pivots]
    M[free] = 0
    b = M[:, p]
    null_space = identity[:, free] - M[:, free]
    if free:
        in_norm = ~_lone_constant(G) if anchors and not intercept else slice(None)
        N = null_space[in_norm]
        normal_equations = np.column_stack([N.T @ N, N.T @ b[in_norm]])
        b = b - null_space @ _reduce(normal_equations, len(free))[0][:, -1]

    rss = C[p, p] - 2 * b @ C[:p, p] + b @ C[:p, :p] @ b
    centred = intercept or (not ridge and _fits_constant(G))
    tss = G[-1, -1] - G[0, -1] ** 2 / total * int(centred)
    spreads = np.array([_root(v / total) for v in C.diagonal()])
    constant = means[p] - means[:p] @ b
    answer = Exact(
        coef=b.astype(float),
        intercept=float(constant),
        rank=len(pivots) + int(intercept),
        nobs=int(copies[weights > 0].sum()),
        residual_norm=_root(rss),
        total_norm=_root(tss),
        basis=pivots,
        means=means[:p],
        spreads=spreads[:p],
        target_spread=spreads[p],
        total_weight=total,
        fractions=np.array([constant, *b], object),
    )
    if errors:
        inverse = M[:, p + 1 :]
        basis = np.ix_(pivots, pivots)
        answer.condition = _condition(penalised[basis], inverse[basis]) if pivots else 1.0
        unit_errors = _unit_errors(inverse, null_space, means[:p], total, spreads[:p] > 0)
        answer.unit_stderr = unit_errors[1 - intercept :]
    return answer


def conditioned(rng, n, p, condition):
    """Centred columns of about unit spread, whose singular values span `condition`."""
    Z = rng.standard_normal((n, p))
    U, V = np.linalg.qr(Z - Z.mean(axis=0))[0], np.linalg.qr(rng.standard_normal((p, p)))[0]
    return U * np.geomspace(1, 1 / condition, p) @ V * math.sqrt(n)
