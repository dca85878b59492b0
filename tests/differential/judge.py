"""Run a case, and list the promises that its answer breaks."""

import math
import warnings
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

import fastols
from tests.differential import truth as oracle
from tests.differential.categories import CATEGORIES
from tests.differential.entries import ENTRIES, RIDGES
from tests.differential.problems import build, within
from tests.differential.promises import (
    ABOUT,
    DESCENT_CONDITION,
    EIGHT_DIGITS,
    ERRORS_CONDITION,
    Allowance,
    Promise,
    noise_of,
    noise_within,
)
from tests.formulas.passes import forced

_CHOLESKY_SURE = 1000  # up to this condition, solver="cholesky" has no reason to refuse
_DIGITS_OF_F = 1e-3  # with a larger error, it may be NaN


def _differences(name, actual, expected, allowed):
    """The worst value that is out of bounds, if any. NaN must meet NaN."""
    actual, expected, allowed = map(np.ravel, np.broadcast_arrays(actual, expected, allowed))
    with np.errstate(all="ignore"):
        gaps = np.abs(actual - expected)
        wrong = ~(gaps <= allowed) & ~(np.isnan(actual) & np.isnan(expected))
        excess = np.where(wrong, np.nan_to_num(gaps / allowed, nan=np.inf), 0)
    if wrong.any():
        i = excess.argmax()
        yield name, f"[{i}] is {actual[i]:.17g}, not {expected[i]:.17g} ± {allowed[i]:.1e}"


def _constant_as_intercept(problem, answer, place):
    """The same problem and answer, with the constant column at `place` made the intercept."""
    X = problem.small.X
    constant = float(X[0, place])
    small = replace(problem.small, X=np.delete(X, place, axis=1))
    stderr = answer.stderr
    if stderr is not None:
        stderr = np.column_stack([stderr[:, place] * abs(constant), np.delete(stderr, place, 1)])
    return replace(problem, small=small), replace(
        answer,
        coef=np.delete(answer.coef, place, axis=1),
        intercept=answer.intercept + answer.coef[:, place] * constant,
        stderr=stderr,
    )


class Trial:
    """A case, its answer and its warnings, beside the truth."""

    def __init__(self, case):
        self.case = case
        self.entry = ENTRIES[case.entry]
        self.ridge = RIDGES[case.ridge]
        self.problem = build(case)
        self.intercept = case.intercept
        self.answer = self.error = None
        passes = forced("by level") if case.by_level else nullcontext()
        with passes, warnings.catch_warnings(record=True, action="always") as caught:
            try:
                self.answer = self.entry.run(case, self.problem)
            except Exception as error:
                self.error = error
        self.warnings = [warning.category for warning in caught]
        self.given = self.problem.small
        self.absorbs = self.given.absorbed is not None
        if self.absorbs:
            self.problem = within(self.problem)
            self.intercept = False
        never_anchors = self.entry.estimator or self.entry.instruments
        anchors = self.answer and not (case.intercept or self.ridge or never_anchors)
        if anchors and (place := oracle.lone_constant(self.problem)) is not None:
            self.problem, self.answer = _constant_as_intercept(self.problem, self.answer, place)
            self.intercept = True
        truths = [
            oracle.solve(self.problem, t, self.intercept, self.ridge) for t in range(case.targets)
        ]
        self.truth = truths[0]
        full_rank = len(self.truth.coef) + self.intercept + self.problem.absorbed_degrees
        lacking, self.unknown = self._lacking_cells()
        self.dependent = self.truth.rank < full_rank - lacking
        self.allowances = [Allowance(truth, self.promise, self.ridge) for truth in truths]

    def _lacking_cells(self):
        """The rank that one of many fits loses quietly, and flags for its NaN estimates."""
        features = len(self.truth.coef)
        kind = CATEGORIES[self.case.categories]
        if self.ridge or not (self.entry.many and kind and kind.may_lack_cells):
            return 0, np.zeros(1 + features, bool)
        dummies = self.given.X.shape[1] - self.problem.raw.X.shape[1]
        return oracle.lacking_cells(self.problem, features - dummies, self.case.intercept)

    @property
    def promise(self):
        entry = self.entry
        if entry.promise is Promise.IN_MEMORY and self.answer and self.answer.iterated:
            return Promise.ITERATED
        return entry.promise

    def faults(self):
        """Pairs of what is wrong, and how."""
        if self.error:
            yield from self._of_error()
            return
        yield from _differences("nobs", self.answer.nobs, self.truth.nobs, 0)
        if self._rounding_hides_a_column():
            if not {fastols.RankWarning, fastols.AccuracyWarning} & set(self.warnings):
                yield "rank", "a column that rounding hides was dropped with no warning"
            return
        yield from self._of_rank()
        yield from self._of_warnings()
        unnoticed = self.promise is Promise.DESCENT and self.truth.condition > DESCENT_CONDITION
        if fastols.AccuracyWarning not in self.warnings and not unnoticed:
            for target, allowance in enumerate(self.allowances):
                yield from self._of_estimates(target, allowance)
                yield from self._of_quality(target, allowance)
                yield from self._of_standard_errors(target, allowance)

    def _of_error(self):
        hard = self.dependent or self.truth.condition > _CHOLESKY_SURE
        refused = isinstance(self.error, ValueError) and '"qr"' in str(self.error)
        if not (self.case.solver == "cholesky" and hard and refused):
            yield type(self.error).__name__, str(self.error)

    def _rounding_hides_a_column(self):
        """Whether the rank is lower than the exact one, and the rule for rank allows that."""
        X = self.problem.small.X
        noise = noise_within(self.given.X, X) if self.absorbs else noise_of(X, self.intercept)
        noise *= 4 * (X.shape[1] + 1)
        hidden = noise * self.truth.condition * math.sqrt(self.problem.blocks) > 1
        return hidden and self.answer.rank < self.truth.rank and not self.ridge

    def _of_rank(self):
        if self.ridge:
            return
        rank = min(self.answer.rank, self.truth.rank) if self.answer.iterated else self.answer.rank
        yield from _differences("rank", rank, self.truth.rank, 0)

    def _may_doubt_dependence(self):
        """Whether an estimator cannot tell an exact dependence from one that rounding makes."""
        has_fine_detail = "times" in self.case.features or self.case.weights == "one heavy"
        return has_fine_detail or self.truth.condition > ERRORS_CONDITION

    def _of_warnings(self):
        known = (fastols.RankWarning, fastols.AccuracyWarning)
        for category in set(self.warnings).difference(known):
            yield category.__name__, "was not expected"
        count = self.warnings.count(fastols.RankWarning)
        expected = int(self.dependent and not self.entry.estimator)
        most = int(self.dependent and self._may_doubt_dependence()) or expected
        most *= 1 + self.entry.instruments
        if count > most or (count < expected and not self.answer.iterated):
            yield "RankWarning", f"came {count} times, not {expected}"
        hard = any(allowance.may_warn(self.entry.estimator) for allowance in self.allowances)
        if self.absorbs and self.given.absorbed.shape[1] > 1:
            hard |= self.case.weights == "one heavy"  # the effects may not converge
        if fastols.AccuracyWarning in self.warnings and not (hard or self.entry.other_fits):
            yield "AccuracyWarning", f"came at a condition of {self.truth.condition:.1e}"

    def _of_estimates(self, target, allowance):
        truth = allowance.truth
        if not (self.promise is Promise.DESCENT and self.dependent):  # it has another norm
            params = np.where(self.unknown, np.nan, np.r_[truth.intercept, truth.coef])
            yield from _differences("coef", self.answer.coef[target], params[1:], allowance.coef)
            actual = self.answer.intercept[target]
            allowed = allowance.predictions(np.zeros((1, len(truth.coef))), truth.intercept)
            yield from _differences("intercept", actual, params[0], allowed)
        actual = self.answer.predictions[target]
        X = self.problem.probes()[-len(actual) :]
        expected = truth.predict(tuple(X.T))
        allowed = allowance.predictions(X, expected)
        if self.absorbs:
            effects, doubt = self._effects_in_predictions(target, truth)
            expected += effects
            allowed += doubt
        yield from _differences("predictions", actual, expected, allowed)

    def _effects_in_predictions(self, target, truth):
        """What they add to those of the within columns, and how far off that may be."""
        y = self.given.Y[:, target].astype(float)
        effects = y - self.problem.small.Y[:, target].astype(float)
        ranges = np.ptp(self.given.X.astype(object), axis=0).astype(float)
        size = np.ptp(y) + ranges @ np.abs(truth.coef)
        return effects, EIGHT_DIGITS * size + 4 * np.spacing(np.abs(y).max())

    def _of_quality(self, target, allowance):
        truth = allowance.truth
        answer = self.answer
        if answer.rss is not None:
            norm = np.sqrt(answer.rss[target])
            yield from _differences("√rss", norm, truth.residual_norm, allowance.residual_norm)
        if answer.sigma is not None:
            # No rank is promised after a ridge, so sigma need only agree with the one given.
            sigma = replace(truth, rank=answer.rank).sigma if self.ridge else truth.sigma
            yield from _differences("sigma", answer.sigma[target], sigma, allowance.sigma)
        # Blocks of times add up to a constant within the noise floor, which may centre R².
        if self.intercept or self.problem.blocks == 1 or "times" not in self.case.features:
            yield from _differences("r2", answer.r2[target], truth.r2, allowance.r2)

    def _of_standard_errors(self, target, allowance):
        truth = allowance.truth
        cov = self.case.cov
        if self.answer.stderr is None or truth.condition > ERRORS_CONDITION:
            return
        expected = truth.stderr
        if cov != "classical":
            expected = oracle.robust_errors(self.problem, target, self.intercept, cov, truth)
        allowed = allowance.stderr(expected, cov)
        yield from _differences("stderr", self.answer.stderr[target], expected, allowed)
        has_constant = self.intercept or self.absorbs  # else the terms may add up to one
        if self.answer.fvalue is not None and has_constant and not self.dependent:
            with np.errstate(all="ignore"):
                yield from self._of_f(target, np.max(allowed / expected, initial=0))

    def _of_f(self, target, error):
        """`error` is the relative one of the standard errors. F may lose more of its digits."""
        if not self.problem.small.X.shape[1]:
            return
        expected, inflation = oracle.clustered_f(
            self.problem, target, self.intercept, self.case.cov
        )
        if (share := ABOUT * error * inflation) < _DIGITS_OF_F:
            yield from _differences(
                "F", self.answer.fvalue[target], expected, share * (1 + expected)
            )


def faults_of(case):
    """What is wrong, by name."""
    return dict(Trial(case).faults())
