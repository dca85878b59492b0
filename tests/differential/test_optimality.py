"""Lassos meet their optimality conditions, in exact fractions, on every kind of case."""

from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq as Fraction

import fastols
from tests.differential.cases import draw
from tests.differential.entries import arguments_of
from tests.differential.problems import build, generator
from tests.differential.sizes import SIZES

SEEDS_FOR_EACH = 5  # of `--seeds`


def pytest_generate_tests(metafunc):
    start, stop = map(int, metafunc.config.getoption("seeds").split(":"))
    metafunc.parametrize("seed", range(start, stop, SEEDS_FOR_EACH))


def _fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values).astype(object))


def _root(square):
    halvings = (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    return Fraction(float(square / Fraction(4) ** halvings) ** 0.5) * Fraction(2) ** halvings


def _fit(case, rows, l1_ratio, rng):
    """A fit, its alpha, and whether its columns were standardised."""
    arguments, _ = arguments_of(case, rows)
    if case.entry == "cross_validate":
        options = {"weights": rows.weights, "intercept": case.intercept, "missing": case.missing}
        search = {"search": "lasso", "l1_ratio": l1_ratio, "alphas": 4, "folds": 2}
        cv = fastols.cross_validate(**arguments, **options, **search)
        place = rng.integers(4)
        return cv[place], cv.to_frame("pandas").alpha[place], True
    options = {"l1_ratio": l1_ratio, "fit_intercept": case.intercept}
    every_row = np.arange(len(rows))
    search = fastols.ElasticNetCV(cv=[(every_row, every_row)], **options)
    alpha = search.fit(*arguments.values(), rows.weights).alphas_[rng.integers(100)]
    one = fastols.ElasticNet(alpha, **options).fit(*arguments.values(), rows.weights)
    return (
        (one.result_, alpha, False)
        if rng.random() < 0.5
        else (search.result_, search.alpha_, False)
    )


@pytest.mark.filterwarnings("ignore::fastols.AccuracyWarning")
def test_the_optimality_conditions_hold(seed):
    case = draw(seed, entry=["cross_validate", "estimator"][seed // SEEDS_FOR_EACH % 2])
    case = replace(
        case, targets=1, ridge="plain", size=case.size if SIZES[case.size].is_stack else "small"
    )
    problem = build(case)
    rng = generator(case, "penalty")
    l1_ratio = float(rng.choice([1, 0.5]))
    fit, alpha, is_standardised = _fit(case, problem.rows, l1_ratio, rng)
    small = problem.small
    w = _fractions(np.ones(len(small)) if small.weights is None else small.weights)
    w /= w.sum()
    X, y = (each - w @ each * case.intercept for each in map(_fractions, (small.X, small.y)))
    coef = _fractions(fit.coef)
    spreads = np.array([_root(w @ column**2) for column in X.T])
    size = max(_root(w @ y**2), *abs(coef * spreads))
    gradient = w * (y - X @ coef) @ X
    for j, name in enumerate(fit.terms[case.intercept :]):
        is_dummy = all("[" in part for part in name.split(":"))
        unit = spreads[j] if is_standardised and not is_dummy else 1
        l1 = Fraction(alpha) * Fraction(l1_ratio) * unit
        pull = gradient[j] - Fraction(alpha) * Fraction(1 - l1_ratio) * unit**2 * coef[j]
        breach = abs(pull - l1 * np.sign(coef[j])) if coef[j] else abs(pull) - l1
        assert breach <= Fraction(1e-9) * size * spreads[j], (case, name)
