"""What docs/accuracy.md allows an answer to be. It never imports fastols."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from gmpy2 import mpq as Fraction

from tests.exact import Exact

ROUNDOFF = 2.0**-53
NOISE_FLOOR = 2.0**-47
FIRST_PROMISE = 1e-11
SURE_CONDITION = 1e9  # beyond it, a warning may stand in for the first promise
EIGHT_DIGITS = 1e-8  # of standard errors, and so of sigma
ERRORS_CONDITION = 1e6  # standard errors are promised up to here
HOUSEHOLDER = 1e-15  # the factor in the second promise
STREAM_WARNS = 1e-6
DESCENT_TOL = 1e-10
DESCENT_CONDITION = 1e4  # beyond it, descent may not converge, or not notice a direction
ABOUT = 10  # the room for a figure that the docs give as "about", or as an estimate


class Promise(Enum):
    IN_MEMORY = auto()
    ONE_PASS = auto()
    ITERATED = auto()  # conjugate gradients that a direct entry point chose for sparse X
    DESCENT = auto()


def noise_of(X, centred):
    """The most that storing a column hides, as a share of its spread."""
    roundoff = np.finfo(X.dtype).eps / 2 if X.dtype.kind == "f" else 0
    sizes = np.abs(X).max(axis=0)
    spreads = (X - X[0]).std(axis=0) if centred else sizes
    return (roundoff * sizes[spreads > 0] / spreads[spreads > 0]).max(initial=NOISE_FLOOR)


def noise_within(X, within):
    """The same, as a share of what absorbed effects leave."""
    roundoff = np.finfo(X.dtype).eps / 2 if X.dtype.kind == "f" else 0
    floors = NOISE_FLOOR * np.ptp(X.astype(object), axis=0).astype(float)
    noises = np.maximum(roundoff * np.abs(X).max(axis=0), floors)
    left = np.abs(within).mean(axis=0).astype(float)
    return (noises[left > 0] / left[left > 0]).max(initial=NOISE_FLOOR)


def _at_right_angles(norm, other):
    """How much longer a vector gets when one at right angles to it is added."""
    return math.hypot(norm, other) - norm


@dataclass
class Allowance:
    """How far each result may be from `truth`. All follow from the bound on the coefficients."""

    truth: Exact
    promise: Promise
    ridge: float

    @cached_property
    def _second_promise(self):
        """To QR, a ridge's penalty is a residual like any other."""
        t = self.truth
        left = math.hypot(t.residual_norm, *(math.sqrt(self.ridge) * t.coef))
        share = left / (t.target_spread * math.sqrt(t.total_weight)) if left else 0
        return HOUSEHOLDER * (t.condition + t.condition**2 * share)

    @cached_property
    def scaled_coef(self):
        """In each coefficient times its column's spread, if there was no warning."""
        bounds = {
            Promise.ONE_PASS: max(FIRST_PROMISE, ABOUT * min(self._second_promise, STREAM_WARNS)),
            Promise.DESCENT: ABOUT * DESCENT_TOL,
        }
        return bounds.get(self.promise, FIRST_PROMISE) * self.truth.size

    def may_warn(self, estimator):
        """Estimators warn whenever they may miss the first promise, also on batches."""
        if self.promise is Promise.ONE_PASS:
            limit = FIRST_PROMISE if estimator else STREAM_WARNS
            return ABOUT**2 * self._second_promise > limit
        if self.promise is Promise.DESCENT:
            return self.truth.condition > DESCENT_CONDITION
        return self.promise is Promise.ITERATED or self.truth.condition > SURE_CONDITION

    @cached_property
    def coef(self):
        """A column with no spread is scaled by its value, and a column of zeros must get 0."""
        t = self.truth
        scales = np.where(t.spreads > 0, t.spreads, np.abs(t.means.astype(float)))
        return self.scaled_coef / np.where(scales > 0, scales, np.inf)

    def predictions(self, X, expected):
        """What the coefficients' errors add up to, that far from the means; and the last bits."""
        cells = np.array([[Fraction(value) for value in row] for row in X.tolist()], object)
        distances = np.abs((cells - self.truth.means).astype(float))
        return self.scaled_coef + distances @ self.coef + 4 * ROUNDOFF * np.abs(expected)

    @cached_property
    def _residual_noise(self):
        """The norm of the residuals that a perfect fit may be left with."""
        t = self.truth
        direct = self.promise in (Promise.IN_MEMORY, Promise.ONE_PASS)
        per_term = ABOUT * HOUSEHOLDER * t.size if direct else self.scaled_coef
        return per_term * math.sqrt(t.total_weight * (len(t.coef) + 1))

    @cached_property
    def _residual_error(self):
        """Wrong coefficients move the residuals sideways, but one pass can also stretch them."""
        norm = self.truth.residual_norm
        # Under a ridge the rss is not at its minimum, and follows the coefficients in first order.
        pulled = math.sqrt(2 * self.ridge * np.abs(self.truth.coef) @ self.coef)
        if self.promise is Promise.ONE_PASS:
            return _at_right_angles(norm, pulled) + self._residual_noise
        return _at_right_angles(norm, pulled + self._residual_noise)

    @property
    def residual_norm(self):
        return EIGHT_DIGITS * self.truth.residual_norm + self._residual_error

    @property
    def _root_df(self):
        return math.sqrt(max(self.truth.nobs - self.truth.rank, 1))

    @property
    def sigma(self):
        return self.residual_norm / self._root_df

    @property
    def r2(self):
        t = self.truth
        if not t.total_norm:
            return FIRST_PROMISE
        moved = self.residual_norm / t.total_norm
        return FIRST_PROMISE + moved * (2 * t.residual_norm / t.total_norm + moved)

    def stderr(self, expected, cov):
        """Robust errors follow each residual, and a cluster adds up the errors of its rows."""
        if cov == "classical":
            error = self._residual_error / self._root_df
        elif cov in ("cluster", "two-way"):
            error = self._residual_noise
        else:
            error = self._residual_noise / self._root_df
        return EIGHT_DIGITS * expected + self.truth.unit_stderr * error
